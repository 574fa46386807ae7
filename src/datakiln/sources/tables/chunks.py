"""A text file as UTF-8, in pieces that end where a line does."""

import codecs
from collections.abc import Callable, Iterator
from typing import IO

from datakiln.sources.tables.cells import LONGEST_ROW, Unreadable

CHUNK_BYTES = 2 << 20


def line_end(data: bytes, before: int | None = None) -> int:
    """Where the last whole line ends, or 0. A CR at the very end may be half of a CRLF."""
    stop = len(data) if before is None else before
    newline = data.rfind(b"\n", 0, stop) + 1
    return max(newline, data.rfind(b"\r", newline, min(stop, len(data) - 1)) + 1)


def as_str(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


class Utf8File:
    """Bytes that were no characters in the file's own encoding are none in UTF-8 either."""

    def __init__(self, file: IO[bytes], codec: str) -> None:
        self._file, self._codec = file, codec

    def reader(self, skip: int = 0) -> Callable[[int], bytes]:
        """Starts again, `skip` bytes of UTF-8 after any byte-order mark. Sizes are roughly kept."""
        self._file.seek(0)
        if self._codec in ("utf-8", "utf-8-sig"):
            self._file.read(skip + (len(codecs.BOM_UTF8) if self._codec == "utf-8-sig" else 0))
            return self._file.read
        decoder = codecs.getincrementaldecoder(self._codec)("surrogateescape")

        def read(size: int) -> bytes:
            nonlocal skip
            while True:
                raw = self._file.read(size)
                data = decoder.decode(raw, final=not raw).encode(errors="surrogatepass")
                data, skip = data[skip:], max(0, skip - len(data))
                if data or not raw:
                    return data

        return read

    def chunks(
        self, skip: int = 0, cut: Callable[[bytes], int] = line_end, scale: int = 1
    ) -> Iterator[bytes]:
        """`cut` gives the last place at which a chunk may end, or 0 if there is none yet."""
        read, rest = self.reader(skip), b""
        while True:
            held = len(rest)
            rest += read(max(1, min(max(CHUNK_BYTES * scale, held), LONGEST_ROW + 2 - held)))
            if len(rest) == held:
                break
            end = cut(rest)
            if not end and len(rest) > LONGEST_ROW + 1 and not (end := line_end(rest)):
                raise Unreadable(f"has a line of over {LONGEST_ROW >> 20} MB. Give one row a line.")
            if end:
                ready, rest = [rest[:end]], rest[end:]
                yield ready.pop()  # so that a huge one is not held here too
        if rest:
            yield rest
