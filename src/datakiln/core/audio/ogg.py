"""The recordings in an Ogg file, of which libsndfile reads only the first."""

import itertools

from datakiln.core.audio.errors import TRUNCATED, BadAudio

START = b"OggS"
_HEADER, _BEGINS = 27, 0b10


def recordings(data: bytes) -> list[bytes]:
    starts, at, began = [0], 0, True
    while data.startswith(START, at) and at + _HEADER <= len(data):
        # Tracks that play together all begin before any goes on.
        if (begins := bool(data[at + 5] & _BEGINS)) and not began:
            starts.append(at)
        lengths, began = at + _HEADER, begins
        at = lengths + data[lengths - 1] + sum(data[lengths : lengths + data[lengths - 1]])
    if at > len(data) or data.startswith(START, at):
        raise BadAudio(TRUNCATED)
    if data.find(START, at) > 0:
        raise BadAudio("damaged: some of its pages are lost")
    return [data[start:end] for start, end in itertools.pairwise([*starts, len(data)])]
