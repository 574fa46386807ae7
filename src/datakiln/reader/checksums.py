"""The checksums that S3 and Google Cloud Storage keep of their files."""

import base64
import functools
import hashlib
from pathlib import Path

from datakiln.core.schema import Json

_PART_BYTES = 50 << 20
"""Of an upload by s3fs. S3's ETag of a file that came in parts is the MD5 of their MD5s."""
_md5 = functools.partial(hashlib.md5, usedforsecurity=False)


def store_vouches(entry: Json, file: Path, sha256: str) -> bool:
    """Whether `file` has this SHA-256, and an entry of a store's listing has the file's checksum.

    False proves nothing: a store may keep none, or compute it in another way.
    """
    stated = str(entry.get("md5Hash") or entry.get("ETag") or "").strip('"')
    if not stated or not file.is_file():
        return False
    own, whole, parts = hashlib.sha256(), _md5(), []
    with file.open("rb") as content:
        while part := content.read(_PART_BYTES):
            own.update(part)
            if "-" in stated:
                parts.append(_md5(part).digest())
            else:
                whole.update(part)
    in_parts = f"{_md5(b''.join(parts)).hexdigest()}-{len(parts)}"
    plain = (whole.hexdigest(), base64.b64encode(whole.digest()).decode())
    return own.hexdigest() == sha256 and stated in (in_parts, *plain)
