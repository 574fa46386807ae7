"""Reads an audio file to its end, as float32 samples from -1 to 1."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import soundfile

from datakiln.core.audio import mp3, ogg, wav
from datakiln.core.audio.errors import TRUNCATED, BadAudio
from datakiln.core.schema import Array, Field

_MOST_SAMPLES = 1 << 27
_TOO_LONG = f"over {_MOST_SAMPLES:,} samples: cut it up"
_NO_LENGTH = 1 << 62
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
"""What libsndfile logs of a file that is shorter than it says, before it reads what is there."""
_UNKNOWN_LENGTH = 0x7F000000
"""A program that streams a file cannot go back to write its length, and puts at least this."""


class Facts(NamedTuple):
    rate: int
    channels: int
    frames: int

    def nbytes(self, rate: int) -> int:
        """Once it is decoded at this rate."""
        return 4 * self.channels * self.frames * rate // self.rate


class _Recording(NamedTuple):
    data: bytes
    facts: Facts


def check_size(size: int) -> None:
    """Refuses a file that is not worth reading into memory."""
    if size > 9 * _MOST_SAMPLES:
        raise BadAudio(_TOO_LONG)


def survey(data: bytes) -> Facts:
    """Raises BadAudio. Damage in the middle of a file shows only when it is decoded."""
    return _joined(_recordings(data))


def decode(data: bytes, field: Field) -> Array:
    """At the field's `sample_rate`. A field with no axis of channels gets their mean."""
    recordings, rate = _recordings(data), field.meta["sample_rate"]
    facts = _joined(recordings)
    if facts.nbytes(rate) > 4 * _MOST_SAMPLES:
        raise BadAudio(f"at {rate:,} Hz it has {_TOO_LONG}")
    parts = list(map(_samples, recordings))
    samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if len(field.shape) == 1:
        samples = samples[:, 0] if facts.channels == 1 else samples.mean(axis=1)
    if facts.rate != rate:
        from scipy.signal import resample_poly

        samples = resample_poly(samples, rate, facts.rate)
    return np.asarray(samples, np.float32)


def _samples(recording: _Recording) -> Array:
    with _opened(recording.data) as file:
        samples: Array = file.read(recording.facts.frames, "float32", always_2d=True)
        # An MP3 of a free bit rate has only an estimate of its length.
        if len(samples) < recording.facts.frames * (0.9 if file.format == "MP3" else 1):
            raise BadAudio(TRUNCATED)
    return samples


def _joined(recordings: list[_Recording]) -> Facts:
    frames = sum(each.facts.frames for each in recordings)
    if not frames:
        raise BadAudio("it holds no sound")
    if len({each.facts[:2] for each in recordings}) > 1:
        raise BadAudio("it joins recordings that differ in rate or channels: save each on its own")
    facts = recordings[0].facts._replace(frames=frames)
    if frames >= _NO_LENGTH:
        raise BadAudio("it does not state its length: save it again")
    if frames * facts.channels > _MOST_SAMPLES:
        raise BadAudio(_TOO_LONG)
    return facts


def _recordings(data: bytes) -> list[_Recording]:
    """libsndfile reads only the first of several files that were joined, and trusts its header."""
    found = []
    for part, frames in _parts(data):
        if frames != 0:
            with _opened(part) as file:
                short = _SHORT_DATA.search(file.extra_info)
                if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
                    raise BadAudio(TRUNCATED)
                facts = Facts(file.samplerate, file.channels, frames or file.frames)
            found.append(_Recording(part, facts))
    return found


def _parts(data: bytes) -> list[tuple[bytes, int | None]]:
    if wav.is_wav(data):
        return [(part, None) for part in wav.recordings(data)]
    if data.startswith(ogg.START):
        return [(part, None) for part in ogg.recordings(data)]
    if not data.startswith((b"ID3", b"\xff")):
        with contextlib.suppress(BadAudio), _opened(data):
            return [(data, None)]
    return mp3.recordings(data) or [(data, None)]


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise BadAudio(
            f"damaged, or not WAV, FLAC, Ogg, MP3 or the like ({error.error_string.rstrip('.')})"
        ) from None
