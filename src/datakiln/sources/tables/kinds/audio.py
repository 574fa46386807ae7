"""Audio files, as float32 samples from -1 to 1."""

import collections
import contextlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np
import soundfile

from datakiln.core.errors import some
from datakiln.core.schema import Batch, Field, Json
from datakiln.core.system.inputs import read_as_hashed
from datakiln.sources._surveys import BadFile
from datakiln.sources.base import Scan
from datakiln.sources.tables.kinds.base import Part
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root

_MOST_SAMPLES = 1 << 27
_TRUNCATED = "truncated: the file ends before the sound does"
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
"""What libsndfile logs of a file that is shorter than it says, before it reads what is there."""
_UNKNOWN_LENGTH = 0x7FFF0000
"""A program that streams a file cannot go back to write its length, and puts at least this."""


class Clips(NamedFiles):
    def __init__(self, name: str, roots: Mapping[str, Root], suffix: str, scan: Scan) -> None:
        super().__init__(name, roots, suffix, scan, _survey)
        self._rates: collections.Counter[int] = collections.Counter()
        self._channels: set[int] = set()

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        self._rates.update(each["rate"] for each in surveys.values())
        self._channels = {each["channels"] for each in surveys.values()}
        meta = {"sample_rate": min(self._rates)} if len(self._rates) == 1 else {}
        if self._channels <= {1}:
            return Field("audio", "float32", (None,), meta=meta)
        channels = min(self._channels) if len(self._channels) == 1 else None
        return Field("audio", "float32", (None, channels), meta=meta)

    def further_fields(self) -> dict[str, Field]:
        rate = Field("tensor", "int32", role="derived")
        return {f"{self.name}_rate": rate} if len(self._rates) > 1 else {}

    def convert(self, learned: list[str], part: Part) -> Batch:
        surveys = self.surveys(learned, part.split)
        rates = np.array([0 if isinstance(s, str) else s["rate"] for s in surveys], np.int32)
        return super().convert(learned, part) | dict.fromkeys(self.further_fields(), rates)

    def notes(self) -> Iterable[str]:
        if len(self._rates) > 1:
            rates = [f"{count:,} at {rate:,} Hz" for rate, count in self._rates.most_common()]
            yield (
                f"The clips of {self.name} differ in sample rate ({some(rates, 5)}). None is "
                f"resampled, and each record has its own in {self.name}_rate."
            )
        if len(self._channels) > 1:
            yield f"The clips of {self.name} have {some(sorted(self._channels))} channels."


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    try:
        with soundfile.SoundFile(file) as clip:
            if not clip.frames:
                raise BadFile("it holds no sound")
            if clip.frames * clip.channels > _MOST_SAMPLES:
                raise BadFile(f"over {_MOST_SAMPLES:,} samples, or no known length: cut it up")
            short = _SHORT_DATA.search(clip.extra_info)
            if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
                raise BadFile(_TRUNCATED)
            yield clip
    except soundfile.LibsndfileError as error:
        raise BadFile(
            f"damaged, or not WAV, FLAC, Ogg, MP3 or the like ({error.error_string.rstrip('.')})"
        ) from None


def _survey(path: str) -> Json:
    # By descriptor, so that soundfile goes by the content and not by the file's ending.
    with open(os.open(path, os.O_RDONLY), "rb") as file, _opened(file) as clip:
        size = 4 * clip.frames * clip.channels
        return {"bytes": size, "rate": clip.samplerate, "channels": clip.channels}


def load(files: Sequence[tuple[str, str]], field: Field) -> tuple[list[Any], dict[int, str]]:
    """The samples of each file, given by path and digest, and by position why any is bad."""
    clips: list[Any] = [None] * len(files)
    bad = {}
    for row, file in enumerate(files):
        try:
            with _opened(io.BytesIO(read_as_hashed(*file))) as clip:
                clips[row] = clip.read(clip.frames, "float32", always_2d=len(field.shape) > 1)
                # An MP3's length may be only an estimate.
                if len(clips[row]) < clip.frames * (0.9 if clip.format == "MP3" else 1):
                    raise BadFile(_TRUNCATED)
        except BadFile as error:
            bad[row] = str(error)
    return clips, bad
