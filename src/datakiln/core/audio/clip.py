"""Reads an audio file to its end, as float32 samples from -1 to 1."""

import contextlib
import io
import re
import wave
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import soundfile

from datakiln.core.audio import mp3, ogg, wav
from datakiln.core.audio.errors import MOST_SAMPLES, TOO_LONG, TRUNCATED, BadAudio
from datakiln.core.schema import Array, Field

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
    is_pcm16: bool = False
    """Whether `data` is just the samples, as those of most WAV files are."""


def check_size(size: int) -> None:
    """Refuses a file that is not worth reading into memory."""
    if size > 9 * MOST_SAMPLES:
        raise BadAudio(TOO_LONG)


def survey(data: bytes) -> Facts:
    """Raises BadAudio. Damage in the middle of a file shows only when it is decoded."""
    return _joined(_recordings(data))


def field_for(rates: Collection[int], channels: Collection[int]) -> Field:
    """The field for clips that have these. At the highest rate, none loses any of its sound."""
    meta = {"sample_rate": max(rates)} if rates else {}
    if set(channels) <= {1}:
        return Field("audio", "float32", (None,), meta=meta)
    return Field(
        "audio", "float32", (None, min(channels) if len(channels) == 1 else None), meta=meta
    )


def read(data: bytes, is_mono: bool) -> tuple[Array, int]:
    """The samples, and their own rate. If `is_mono`, they are the mean of the channels."""
    recordings = _recordings(data)
    facts, parts = _joined(recordings), list(map(_samples, recordings))
    samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if is_mono:
        samples = samples[:, 0] if facts.channels == 1 else samples.mean(axis=1)
    return samples, facts.rate


def decode(data: bytes, field: Field) -> Array:
    """At the field's `sample_rate`. A field with no axis of channels gets their mean."""
    (samples, own_rate), rate = read(data, len(field.shape) == 1), field.meta["sample_rate"]
    if samples.size * rate > MOST_SAMPLES * own_rate:
        raise BadAudio(f"at {rate:,} Hz it has {TOO_LONG}")
    if own_rate != rate:
        from scipy.signal import resample_poly

        samples = resample_poly(samples, rate, own_rate)
    return np.asarray(samples, np.float32)


def _samples(recording: _Recording) -> Array:
    if recording.is_pcm16:
        whole = np.frombuffer(recording.data, np.int16).reshape(-1, recording.facts.channels)
        return np.multiply(whole, np.float32(1 / 32768), dtype=np.float32)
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
    if frames * facts.channels > MOST_SAMPLES:
        raise BadAudio(TOO_LONG)
    return facts


def _recordings(data: bytes) -> list[_Recording]:
    """libsndfile reads only the first of several files that were joined, and trusts its header."""
    found = []
    for part, frames in _parts(data):
        if plain := _pcm16(part):
            found.append(plain)
        elif frames != 0:
            with _opened(part) as file:
                short = _SHORT_DATA.search(file.extra_info)
                if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
                    raise BadAudio(TRUNCATED)
                facts = Facts(file.samplerate, file.channels, frames or file.frames)
            found.append(_Recording(part, facts))
    return found


def _pcm16(data: bytes) -> _Recording | None:
    """libsndfile gives the same samples, but takes longer to open a short clip than to read it."""
    with (
        contextlib.suppress(wave.Error, EOFError, RuntimeError),
        wave.open(io.BytesIO(data)) as file,
    ):
        facts = Facts(file.getframerate(), file.getnchannels(), file.getnframes())
        if file.getsampwidth() == 2 and 0 < facts.rate < 1 << 31 and facts.channels <= 2:
            samples = file.readframes(facts.frames)
            if len(samples) == 2 * facts.channels * facts.frames:
                return _Recording(samples, facts, is_pcm16=True)
    return None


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
