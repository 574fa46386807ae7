"""Where the workflow's own files lie."""

import contextlib
from pathlib import Path

from datakiln.fingerprint import digest

_PACKAGE = Path(__file__).resolve().parent


def workflow_folder() -> Path:
    """Inside the package if that came from a wheel, else at the root of the checkout."""
    inside = _PACKAGE / "_workflow"
    return inside if inside.is_dir() else _PACKAGE.parent.parent


def import_folder(state: Path) -> Path:
    """A folder for PYTHONPATH that has this package, and none of the libraries beside it."""
    folder = state.absolute() / "import" / digest(str(_PACKAGE))[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder
