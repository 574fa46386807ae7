"""The folders into which archives are unpacked, which a clean-up or a user may have touched."""

import os
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import remove_tree
from datakiln.core.system.walk import UNPACKED


def home_of(archive: str, downloads: Path) -> Path:
    """It holds one folder, which is renamed into place when it is whole."""
    return downloads / UNPACKED / digest(os.path.realpath(archive))[:16]


def discard_if_touched(archive: str, downloads: Path) -> None:
    """Any file that was edited, added or removed leaves a date later than that of the renaming."""
    home = home_of(archive, downloads)
    if home.is_dir():
        with Locks(downloads).hold(f"unpacking {home.name}"):
            if home.is_dir() and _has_newer(str(home), home.stat().st_mtime_ns):
                remove_tree(home)


def _has_newer(folder: str, moment: int) -> bool:
    with os.scandir(folder) as entries:
        return any(
            each.stat(follow_symlinks=False).st_mtime_ns > moment
            or (each.is_dir(follow_symlinks=False) and _has_newer(each.path, moment))
            for each in entries
        )
