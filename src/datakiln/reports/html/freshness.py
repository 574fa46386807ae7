"""Tells whether a report shows what is on disk. Planning imports this, so it is light."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST
from datakiln.core.schema import Json
from datakiln.reports import versions


def current_fingerprint(datasets: Sequence[Json], figures: Sequence[Json]) -> str:
    files = [
        *(f"{split}/{MANIFEST}" for dataset in datasets for split in dataset["splits"]),
        *(dataset["audit"] for dataset in datasets if dataset["audit"]),
        *(figure["path"] for figure in figures),
    ]
    contents = [hashlib.sha256(read_if_there(file) or b"").hexdigest() for file in files]
    return digest([versions.HTML, datasets, figures, contents])


def stored_fingerprint(path: Path) -> str | None:
    """The fingerprint is the page's last line, so a page that was cut short has none."""
    found = re.search(rb"<!-- fingerprint (\w+) -->\s*$", (read_if_there(str(path)) or b"")[-100:])
    return found[1].decode() if found else None


def read_if_there(path: str) -> bytes | None:
    """A local file, or one in a bucket."""
    try:
        if "://" not in path:
            return Path(path).read_bytes()
        import fsspec

        files, name = fsspec.url_to_fs(path)
        return bytes(files.cat_file(name))
    except FileNotFoundError:
        return None
