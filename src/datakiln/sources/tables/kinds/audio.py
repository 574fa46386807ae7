"""Audio files, as float32 samples from -1 to 1 at one rate."""

import collections
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from datakiln.core.audio import clip
from datakiln.core.audio.errors import BadAudio
from datakiln.core.errors import abridge
from datakiln.core.schema import Field, Json
from datakiln.core.system.inputs import read_as_hashed
from datakiln.sources._surveys import BadFile
from datakiln.sources.base import Scan
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root


class Clips(NamedFiles):
    def __init__(self, name: str, roots: Mapping[str, Root], suffix: str, scan: Scan) -> None:
        super().__init__(name, roots, suffix, scan, _survey)
        self._rates: collections.Counter[int] = collections.Counter()
        self._channels: set[int] = set()

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        self._rates = collections.Counter(each["rate"] for each in surveys.values())
        self._channels = {each["channels"] for each in surveys.values()}
        return clip.field_for(self._rates, self._channels)

    def notes(self) -> Iterable[str]:
        if len(self._rates) > 1:
            rates = [f"{count:,} at {rate:,} Hz" for rate, count in self._rates.most_common()]
            yield (
                f"The clips of {self.name} differ in sample rate ({abridge(rates, 5)}). All are "
                f"resampled to {max(self._rates):,} Hz."
            )
        if len(self._channels) > 1:
            yield f"The clips of {self.name} have {abridge(sorted(self._channels))} channels."


def _survey(path: str) -> Json:
    try:
        clip.check_size(os.path.getsize(path))
        facts = clip.survey(Path(path).read_bytes())
    except BadAudio as error:
        raise BadFile(str(error)) from None
    return {"bytes": facts.nbytes(facts.rate), "rate": facts.rate, "channels": facts.channels}


def load(files: Sequence[tuple[str, str]], field: Field) -> tuple[list[Any], dict[int, str]]:
    """The samples of each file, given by path and digest, and by position why any is bad."""
    clips: list[Any] = [None] * len(files)
    bad = {}
    for row, file in enumerate(files):
        try:
            clips[row] = clip.decode(read_as_hashed(*file), field)
        except BadAudio as error:
            bad[row] = str(error)
    return clips, bad
