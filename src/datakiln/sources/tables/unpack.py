"""Opens a file that may be compressed, and bounds what it may unpack to."""

import gzip
import io
import re
from typing import IO, Any

PACKED = (".gz", ".zst", ".zstd")

_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
"""How a frame starts: one of data, or one to skip, as pzstd writes first."""
_BLOCK = 1 << 20


def plain_name(name: str) -> str:
    """A file's name in lower case, without the ending of its compression."""
    lower = name.lower()
    return lower.rpartition(".")[0] if lower.endswith(PACKED) else lower


def open_unpacked(path: str) -> IO[bytes]:
    with open(path, "rb") as file:
        magic = file.read(4)
    if _ZSTANDARD.match(magic):
        return io.BufferedReader(_Zstandard(path), _BLOCK)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(path)  # type: ignore[return-value]
    return open(path, "rb")


def has_long_run(file: IO[bytes], ends: bytes, limit: int) -> bool:
    """Whether more than `limit` bytes in a row are none of `ends`. It stops at the first such."""
    run = 0
    while block := file.read(min(limit, _BLOCK)):
        firsts = [at for at in map(block.find, ends) if at >= 0]
        if run + min(firsts, default=len(block)) > limit:
            return True
        run = len(block) - 1 - max(map(block.rfind, ends)) if firsts else run + len(block)
    return False


class _Zstandard(io.RawIOBase):
    """Arrow's stream, which notices a cut file but cannot seek. This seeks by starting again."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._start()

    def _start(self) -> None:
        import pyarrow as pa

        self._stream = pa.CompressedInputStream(open(self._path, "rb"), "zstd")  # noqa: SIM115
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            while self.read(_BLOCK):
                pass
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            self._stream.close()
            self._start()
        while self._position < target and self.read(min(_BLOCK, target - self._position)):
            pass
        return self._position

    def close(self) -> None:
        self._stream.close()
        super().close()
