"""Sets that lie in archives. Planning looks at the archive, and only the scan at what it holds."""

import os
from collections.abc import Mapping

from datakiln.core.errors import KilnError
from datakiln.core.system.archives import archive_of
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.parallel import process_map
from datakiln.sources.base import Scan

_USUAL_BYTES = 160_000


def member_of(path: str) -> str:
    """For an input's name: where in an archive a path leads. Another place there is other data."""
    archive = archive_of(path)
    return f" {os.path.relpath(path, archive)}" if archive else ""


def packed_extent(archive: str) -> tuple[int, int]:
    size = os.path.getsize(archive)
    return size // _USUAL_BYTES + 1, size


def digests_of(paths: Mapping[str, str], scan: Scan) -> dict[str, str]:
    return dict(zip(paths, process_map(hash_file, list(paths.values()), scan.threads), strict=True))


def unplanned(path: object, splits: str) -> KilnError:
    return KilnError(
        f"{path} is in an archive, whose splits planning cannot see. Write `splits: {splits}`."
    )
