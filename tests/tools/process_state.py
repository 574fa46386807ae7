"""What a library could change for the whole process. Run as a script, it imports every module."""

import ast
import atexit
import csv
import gc
import importlib
import logging
import os
import signal
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

from PIL import Image, ImageFile

HEAVY = ("datasets", "tensorflow", "tensorflow_datasets", "torch", "transformers")
INCLUDED = {str(Path(__file__).parents[2] / name) for name in ("", "rules")}
"""Snakemake puts the folder of each file that it includes on `sys.path`."""


def state():
    umask = os.umask(0)
    os.umask(umask)
    return {
        "atexit": atexit._ncallbacks(),
        "csv": csv.field_size_limit(),
        "environment": dict(os.environ),
        "folders": (os.getcwd(), tempfile.gettempdir(), umask),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "imports": (set(sys.path) - INCLUDED, list(sys.meta_path), sys.dont_write_bytecode),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "signals": [signal.getsignal(each) for each in signal.Signals],
        "streams": (sys.stdout, sys.stderr, sys.excepthook),
        "warnings": list(warnings.filters),
    }


def changed_since(before):
    return [name for name, now in state().items() if now != before[name]]


def import_libraries(file):
    """What another library does when it is imported is not ours to judge."""
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            name = getattr(node, "module", None) or node.names[0].name
            if name.partition(".")[0] in HEAVY:
                sys.modules[name] = mock.MagicMock()
            elif not name.startswith("datakiln"):
                exec(ast.unparse(node), {})


if __name__ == "__main__":
    package = Path(sys.argv[1])
    files = [file for file in sorted(package.rglob("*.py")) if file.stem != "__main__"]
    for file in files:
        import_libraries(file)
    before = state()
    for file in files:
        parts = file.relative_to(package.parent).with_suffix("").parts
        importlib.import_module(".".join(parts).removesuffix(".__init__"))
    print(len(files), changed_since(before))
