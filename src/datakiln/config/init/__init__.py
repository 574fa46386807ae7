"""`datakiln init PATH`: a short config for the data that lies at a path."""

import os
import re
from pathlib import Path

import yaml

from datakiln.config.check import check_config
from datakiln.config.init import annotated, folders, tables
from datakiln.config.init.contents import Contents, Guess
from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system.archives import without_ending

_FOLDERS = Folders(Path("results"), Path("downloads"), "results/figures")
"""Those of a config that names none."""

# Annotations come first, since their images alone would also pass for a dataset.
_RECOGNISERS = (
    annotated.yolo,
    annotated.coco,
    annotated.voc,
    tables.naming_files,
    folders.samples,
    tables.rows,
)


def config_for(path: str) -> tuple[str, str]:
    """Look at the data at a path.

    Args:
        path: A folder, an archive or a file.

    Returns:
        The text of a config.yaml that builds the data, and a few words for what it is.

    Raises:
        KilnError: With what lies there, if that does not tell how to read it.

    Example:
        `config_for("photos/")` gives a config with `source: images`, and `images in 2 classes`.
    """
    contents = Contents(path, _FOLDERS)
    try:
        guess = next(filter(None, (recognise(contents) for recognise in _RECOGNISERS)), None)
    except KilnError as error:
        raise KilnError(f"{contents.summary} No config was written, because {error}") from None
    if guess is None:
        raise KilnError(
            f"{contents.summary} That is no layout that datakiln knows, so no config was written. "
            "`datakiln init` without a path writes a starter config, and `source: python` reads "
            "any files."
        )
    name = _name(path)
    try:
        check_config({"datasets": {name: guess.options}})
    except KilnError:  # the name is one of the workflow's own, such as `report`
        check_config({"datasets": {(name := f"my_{name}"): guess.options}})
    return _text(name, guess), guess.what


def _name(path: str) -> str:
    base = without_ending(os.path.basename(os.path.abspath(path)))
    stem = base if os.path.isdir(path) else base.partition(".")[0]
    return re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:60] or "data"


def _text(name: str, guess: Guess) -> str:
    hints = list(guess.hints)
    if guess.is_one_split:
        hints.append("holdout: {val: 0.2}")
    options = yaml.safe_dump(guess.options, sort_keys=False, allow_unicode=True, width=1000)
    lines = [*options.splitlines(), *(f"# {hint}" for hint in hints)]
    key = yaml.safe_dump({name: None}).removesuffix(" null\n")
    return f"datasets:\n  {key}\n" + "".join(f"    {line}\n" for line in lines)
