"""Seeded noise, for measuring a model's speed without any data."""

import math
from typing import Literal, Self

import numpy as np
import pydantic

from datakiln.core.images.form import Range
from datakiln.core.images.geometry import Size
from datakiln.core.options import Estimate, Folders, Seed
from datakiln.core.schema import Array, Batch, Field, Schema
from datakiln.core.work import Work
from datakiln.sources.base import Layout, Scan, Source

_ROWS = 1 << 20


class RandomImages(Source):
    """RGB images of uniform noise, from black to white."""

    version = 1
    holds = frozenset({"image"})
    shard_samples = 1000

    count: int = pydantic.Field(ge=1, le=100_000_000, description="How many images to make.")
    size: Size = pydantic.Field(
        description="WIDTHxHEIGHT as in 640x480, [height, width], or one number for a square."
    )
    dtype: Literal["uint8", "float16", "float32"] = pydantic.Field(
        "uint8", description="The type of the values."
    )
    range: Range = pydantic.Field(
        [0, 255], description="The [least, largest] value, as in `[0, 1]` for floats."
    )
    seed: Seed = pydantic.Field(0, description="An image depends on this and its number alone.")

    @pydantic.model_validator(mode="after")
    def _range_fits(self) -> Self:
        if self.dtype == "uint8":
            if self.range != [0, 255]:
                raise ValueError("`range` is for floats: set dtype to float16 or float32")
        elif max(map(abs, self.range)) > float(np.finfo(self.dtype).max):
            raise ValueError(f"{self.dtype} cannot hold this `range`: narrow it")
        return self

    @property
    def _field(self) -> Field:
        ends = [int(end) if end == int(end) else end for end in self.range]
        meta = {} if self.dtype == "uint8" else {"range": ends}
        return Field("image", self.dtype, (*self.size, 3), meta=meta)

    def layout(self, folders: Folders) -> Layout:
        return {None: ("train",)}

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        one = self._field.nbytes
        size = self.count * one
        seconds = self.count * 30e-6 + size / 1e9
        return Estimate(self.count, 0.1, seconds, 300 + 4 * one // 10**6, size, size)

    def scan(self, scan: Scan) -> None:
        scan.declare("train", {"image": self._field})
        for start in range(0, self.count, _ROWS):
            scan.add("train", {"_number": np.arange(start, min(start + _ROWS, self.count))})

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        images = np.empty((len(rows["_number"]), *self.size, 3), self.dtype)
        for image, number in zip(images, rows["_number"], strict=True):
            image[...] = self._noise(int(number), image.size).reshape(image.shape)
        return rows | {"image": images}

    def _noise(self, number: int, values: int) -> Array:
        # NumPy promises a bit generator's raw stream for ever, but not that of its distributions.
        whole = np.dtype("u1" if self.dtype == "uint8" else "<u2")
        words = np.random.PCG64([self.seed, number]).random_raw(
            math.ceil(values * whole.itemsize / 8)
        )
        levels: Array = words.astype("<u8", copy=False).view(whole)[:values]
        if self.dtype == "uint8":
            return levels
        low, high = self.range
        return (levels / np.float32(65535 / (high - low)) + np.float32(low)).clip(low, high)


SOURCE = RandomImages
