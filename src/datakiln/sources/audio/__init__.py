"""Audio files: folders or archives of them, perhaps for each split, or one file."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pydantic

from datakiln.core.audio.errors import BadAudio
from datakiln.core.audio.resampler import RATE, resample
from datakiln.core.errors import require
from datakiln.core.options import Estimate, Folders
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.inputs import read_as_hashed
from datakiln.core.work import Work
from datakiln.sources._folders.source import Candidates, FolderSource, loose_files
from datakiln.sources.audio import files
from datakiln.sources.base import Scan


class Audio(FolderSource):
    """Recordings, as float32 samples from -1 to 1 at one rate."""

    version = 1
    holds = frozenset({"audio", "label", "text"})

    channels: Literal[1] | None = pydantic.Field(
        None, description="`1` gives each clip the mean of its channels. By default all are kept."
    )

    def find(self, path: str, folders: Folders) -> Candidates:
        return files.find(path, folders)

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        count, size, packed = self.extent(folders, split)
        return Estimate(
            count,
            scan_seconds=0.5 + count * 150e-6 + size / 500e6 + packed / 20e6,
            load_seconds=count * 200e-6 + size / 100e6,
            memory_mb=600 + count // 700,
            stored_bytes=2 * size,
            decoded_bytes=2 * size,
        )

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        _require_libraries()
        from datakiln.sources.audio.inventory import survey_clips

        survey_clips(scan, loose_files(files, scan.digests))

    def scan(self, scan: Scan) -> None:
        _require_libraries()
        from datakiln.sources.audio.inventory import ClipInventory

        ClipInventory(self, scan, is_mono=self.channels == 1).hand_over()

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.core.audio import clip

        field, paths = schema["audio"], self.locate(rows, work.folders)
        clips: list[Any] = [None] * len(paths)
        rates = np.full(len(paths), field.meta["sample_rate"], np.int64)
        bad = {}
        for row, file in enumerate(zip(paths, rows["_digest"], strict=True)):
            try:
                samples, rate = clip.read(read_as_hashed(*file), is_mono=len(field.shape) == 1)
                if work.takes_any_rate:
                    clips[row], rates[row] = samples, rate
                else:
                    clips[row] = resample(samples, rate, field.meta["sample_rate"])
            except BadAudio as error:
                bad[row] = str(error)
        own = {RATE + "audio": rates} if work.takes_any_rate else {}
        return work.reject(rows | {"audio": clips} | own, bad)


def _require_libraries() -> None:
    for module in ("soundfile", "soxr"):
        require(module, "audio", "`source: audio`")


SOURCE = Audio
