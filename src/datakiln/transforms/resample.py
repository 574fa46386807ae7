"""Brings audio to one sample rate."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pydantic

from datakiln.core import columns
from datakiln.core.audio.errors import BadAudio
from datakiln.core.audio.resampler import RATE, resample
from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError, abridge, require
from datakiln.core.options import Estimate
from datakiln.core.schema import Batch, Field, Schema
from datakiln.core.work import Work
from datakiln.transforms.base import Transform


class Resample(Transform):
    """Gives every audio field this sample rate, with soxr at its high quality."""

    version = 1
    acts_on = "audio"
    main_option = "rate"
    takes_any_rate = True

    rate: int = pydantic.Field(ge=100, le=768_000, description="Samples a second, as in `16000`.")

    def estimate(self, before: Estimate) -> Estimate:
        seconds = before.samples * 100e-6 + before.decoded_bytes / 300e6
        return dataclasses.replace(before, load_seconds=before.load_seconds + seconds)

    def output_schema(self, schema: Schema) -> Schema:
        require("soxr", "audio", "`resample`")
        if not (names := _audio_fields(schema)):
            raise KilnError(f"`resample` finds no audio among {abridge(list(schema))}. Remove it.")
        return schema | {name: self._resampled(name, schema[name]) for name in names}

    def _resampled(self, name: str, field: Field) -> Field:
        if field.dtype in ("bytes", "str", "bool") or len(field.shape) not in (1, 2):
            raise KilnError(
                f"`resample` cannot apply to {name}, which holds no decoded samples. Decode it "
                "with a `map` first."
            )
        if not field.meta.get("sample_rate"):
            raise KilnError(
                f"`resample` does not know the rate of {name}. Give it to a `map` before, as in "
                f"`fields: {{{name}: {{kind: audio, sample_rate: 44100}}}}`."
            )
        meta, shape = {**field.meta, "sample_rate": self.rate}, (None, *field.shape[1:])
        return dataclasses.replace(field, shape=shape, encoding=None, meta=meta)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        result, bad = dict(batch), {}
        for name in _audio_fields(schema):
            field, clips = schema[name], decode_column(batch[name], schema[name])
            rates = result.pop(RATE + name, [field.meta["sample_rate"]] * len(clips))
            values: list[Any] = [None] * len(clips)
            for row, (value, rate) in enumerate(zip(clips, rates, strict=True)):
                change = functools.partial(self._resample, int(rate))
                try:
                    [values[row]] = columns.map_leaves(change, [value], field.depth)
                except BadAudio as error:
                    bad[row] = str(error)
            result[name] = values
        return work.reject(result, bad)

    def _resample(self, rate: int, samples: Any) -> Any:
        return resample(np.asarray(samples), rate, self.rate)


def _audio_fields(schema: Schema) -> list[str]:
    return [name for name, field in schema.items() if field.kind == "audio"]


TRANSFORM = Resample
