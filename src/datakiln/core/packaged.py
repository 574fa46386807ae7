"""Where the workflow's own files lie."""

import contextlib
from pathlib import Path

from datakiln.core.fingerprint import digest

_PACKAGE = Path(__file__).resolve().parents[1]

WORKFLOW = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parents[1]
"""Inside the package if that came from a wheel, else the root of the checkout."""

SNAKEFILE = str(WORKFLOW / "Snakefile")
"""For the `snakefile:` of a Snakemake module."""


def import_folder(state: Path) -> Path:
    """A folder for PYTHONPATH that has this package, and none of the libraries beside it."""
    folder = state.absolute() / "import" / digest(str(_PACKAGE))[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder
