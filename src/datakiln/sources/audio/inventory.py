"""The scan of folders of recordings."""

import collections
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from datakiln.core.audio import clip
from datakiln.core.audio.errors import BadAudio
from datakiln.core.errors import abridge
from datakiln.core.schema import Batch, Schema
from datakiln.sources._folders.inventory import Folder, Inventory
from datakiln.sources._folders.source import FolderSource
from datakiln.sources._surveys import BadFile, survey_files
from datakiln.sources.base import Scan


class ClipInventory(Inventory):
    noun = "recordings"

    def __init__(self, source: FolderSource, scan: Scan, is_mono: bool) -> None:
        super().__init__(source, scan)
        self._is_mono = is_mono

    def look_through(self, folder: Folder) -> None:
        surveys = survey_clips(self.scan, folder.paths)
        for name, digest in folder.digests.items():
            if isinstance(survey := surveys[digest], str):
                folder.bad[name] = survey
            else:
                folder.samples[name] = clip.Facts._make(survey)

    def schema(self, listed: Schema) -> Schema:
        clips = self.surveys().values()
        rates = collections.Counter(each.rate for each in clips)
        channels = {1} if self._is_mono else {each.channels for each in clips}
        if len(rates) > 1 and not self.scan.takes_any_rate:
            counts = [f"{count:,} at {rate:,} Hz" for rate, count in rates.most_common()]
            self.scan.warn(
                f"the clips differ in sample rate ({abridge(counts, 5)}), so all are resampled to "
                f"{max(rates):,} Hz. To choose the rate, add `steps: [{{resample: 16000}}]`."
            )
        if len(channels) > 1:
            self.scan.warn(
                f"the clips have {abridge(sorted(channels))} channels, and keep them. For one "
                "channel each, set `channels: 1`."
            )
        return {"audio": clip.field_for(rates, channels)} | listed

    def columns(self, folder: Folder, names: list[str]) -> Batch:
        # At the clip's own rate, so that no other clip changes its row.
        clips = [folder.samples[name] for name in names]
        sizes = np.array([each.nbytes(each.rate) for each in clips], np.int64)
        return {"_bytes": sizes, "_file_bytes": sizes}


def survey_clips(scan: Scan, paths: Mapping[str, str]) -> dict[str, Any]:
    """By digest, as `paths` are: each file's `clip.Facts`, or as text why it is bad."""
    return survey_files(scan, paths, _survey)


def _survey(path: str) -> list[int]:
    try:
        with open(path, "rb", buffering=0) as file:
            clip.check_size(os.fstat(file.fileno()).st_size)
            return list(clip.survey(file.read()))
    except BadAudio as error:
        raise BadFile(str(error)) from None
