"""The true length of a WAV whose writer could not go back to put it in the header."""

import re

from datakiln.core.audio.errors import TRUNCATED, BadAudio

_UNKNOWN = 0x7FFF0000
"""Such a writer puts 0, the length of its first block, or at least this."""
_CHUNK = re.compile(rb"[ -~]{4}")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_STRAY_BYTES = 256


def is_wav(data: bytes, at: int = 0) -> bool:
    return data.startswith(b"RIFF", at) and data.startswith(b"WAVE", at + 8)


def recordings(data: bytes) -> list[bytes]:
    """Each of the files that were joined into this one, with true lengths."""
    found: list[bytes] = []
    at = 0
    while is_wav(data, at):
        start = at + 12
        while start < len(data) and not data.startswith(b"data", start):
            start += 8 + (size := _size(data, start)) + size % 2
        if (sound := start + 8) > len(data):
            return [*found, data[at:]]
        stated_end = at + 8 + _size(data, at)
        end = _end_of_sound(data, sound, stated_end)
        lengths = (min(n, 0xFFFFFFFF).to_bytes(4, "little") for n in (end - at - 8, end - sound))
        whole, own = lengths
        found.append(b"".join([b"RIFF", whole, data[at + 8 : start + 4], own, data[sound:end]]))
        at = max(end, stated_end)
    return found


def _size(data: bytes, chunk: int) -> int:
    return int.from_bytes(data[chunk + 4 : chunk + 8], "little")


def _end_of_sound(data: bytes, start: int, stated_end: int) -> int:
    size = _size(data, start - 8)
    end, after = start + size, start + size + size % 2
    if size >= _UNKNOWN:
        return len(data)
    if end > len(data):
        raise BadAudio(TRUNCATED)
    is_chunk = _CHUNK.match(data, after) and after + 8 + _size(data, after) <= len(data)
    if is_chunk or data.startswith(_TAGS, end):
        return end
    goes_on = stated_end <= after and len(data[end:].rstrip(b"\0")) > _STRAY_BYTES
    return len(data) if goes_on or not size else end
