"""The true length of an MP3, from its frames.

libsndfile stops at the length that the first frame states. Where that states none, it estimates one
from the file's size and that frame's bit rate, which is wrong if the bit rate varies.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from datakiln.core.audio.errors import TRUNCATED, BadAudio

_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
"""By the header's code for MPEG 1, 2 and 2.5."""
_KILOBITS = {
    # By whether it is MPEG 1, and by layer.
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class _Header(NamedTuple):
    size: int
    samples: int
    sound: tuple[int, bool]
    """The sample rate, and whether it is mono."""
    tag_at: int
    """Where a frame that only describes the others says so."""


def recordings(data: bytes) -> list[tuple[bytes, int | None]]:
    """Each of the files that were joined into this one, and its samples unless it states them.

    Empty if this is no MP3, or one of a free bit rate.
    """
    groups: list[list[tuple[bytes, _Header]]] = []
    for frame, header in _frames(data):
        if not groups or _is_tag(frame, header) or header.sound != groups[-1][0][1].sound:
            groups.append([])
        groups[-1].append((frame, header))
    return [_recording(group) for group in groups]


def _is_tag(frame: bytes, header: _Header) -> bool:
    return frame.startswith((b"Xing", b"Info"), header.tag_at)


def _recording(group: list[tuple[bytes, _Header]]) -> tuple[bytes, int | None]:
    frames, header = [frame for frame, _ in group], group[0][1]
    if _is_tag(frames[0], header):
        tag = frames[0][header.tag_at :]
        stated = int.from_bytes(tag[8:12]) if int.from_bytes(tag[4:8]) & 1 else 0
        if stated > len(frames):  # some encoders count the tag's own frame
            raise BadAudio(TRUNCATED)
        if stated == len(frames) - 1:
            return b"".join(frames), None
        del frames[0]
    # The padding is never decoded. It only lifts the estimate above the truth.
    room = (len(frames) + 1) * (max(map(len, frames), default=0) + 1)
    return b"".join(frames).ljust(room, b"\0"), len(frames) * header.samples


def _frames(data: bytes) -> Iterator[tuple[bytes, _Header]]:
    """All whole frames. Tags, and the part of a frame with which a stream began, are left out."""
    at, in_step = 0, False
    while 0 <= at < len(data):
        header = _header(data[at : at + 4])
        if header and at + header.size <= len(data) and (in_step or _starts_run(data, at, header)):
            yield data[at : at + header.size], header
            at, in_step = at + header.size, True
        elif data.startswith(b"ID3", at):
            size = functools.reduce(lambda high, low: high << 7 | low, data[at + 6 : at + 10], 0)
            at += 10 + size
        else:
            at, in_step = data.find(b"\xff", at + 1), False


def _starts_run(data: bytes, at: int, first: _Header) -> bool:
    """Other data looks like a header now and then, but not like several in a row."""
    for _ in range(4):
        header = _header(data[at : at + 4])
        if not header or header.sound != first.sound:
            return False
        at += header.size
    return True


@functools.lru_cache(1024)
def _header(start: bytes) -> _Header | None:
    bits = int.from_bytes(start)
    version, layer = bits >> 19 & 3, 4 - (bits >> 17 & 3)
    speed, rate_code, padding = bits >> 12 & 15, bits >> 10 & 3, bits >> 9 & 1
    if bits >> 21 != 0x7FF or version == 1 or layer in (1, 4) or speed in (0, 15) or rate_code == 3:
        return None
    rate, is_first, is_mono = _RATES[version][rate_code], version == 3, bits >> 6 & 3 == 3
    samples = 1152 if is_first or layer == 2 else 576
    size = samples * 125 * _KILOBITS[is_first, layer][speed - 1] // rate + padding
    side_information = (17 if is_mono else 32) if is_first else (9 if is_mono else 17)
    return _Header(size, samples, (rate, is_mono), 4 + side_information)
