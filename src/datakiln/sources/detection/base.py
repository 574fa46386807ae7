"""What the three layouts share: their options, and turning rows into records."""

import abc
import functools
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import pydantic

from datakiln.core.images.form import Form, Pages, Range
from datakiln.core.options import Estimate, Folders, Name
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.walk import locate
from datakiln.core.work import Work
from datakiln.sources._folders.source import mean_size
from datakiln.sources._from_path import FromPath
from datakiln.sources.base import Scan
from datakiln.sources.detection.annotations import (
    MASK,
    Annotations,
    Frame,
    class_name,
    unpack_objects,
)

BACKGROUND = (255, 255, 255)


def _each_once(names: list[str | int]) -> list[str | int]:
    if len(set(map(class_name, names))) < len(names):
        raise ValueError("a class is named twice: remove one")
    return [class_name(name) for name in names]


ClassNames = Annotated[
    list[str | int], pydantic.Field(min_length=1), pydantic.AfterValidator(_each_once)
]

Unlabelled = Annotated[
    list[Name], pydantic.Field(description="The splits that have no annotations, as in `[test]`.")
]
Normalized = Annotated[
    bool, pydantic.Field(description="Whether positions run from 0 to 1, and are not in pixels.")
]


def extent_of(paths: list[str]) -> tuple[int, int]:
    return len(paths), len(paths) * mean_size(paths)


class Detection(FromPath):
    version = 2
    holds = frozenset({"image", "boxes", "label", "text", "tensor"})
    not_in_recipe = frozenset({"path"})
    shard_samples = 1000

    usual_frame: ClassVar[Frame | None] = None
    """How the layout's own tools show a photo that EXIF turns, if they agree."""

    boxes_on: Literal["stored", "upright"] | None = pydantic.Field(
        None,
        description="For photos that EXIF turns: whether the boxes were drawn on the pixels as "
        "stored, or on the upright photo. By default the annotations' sizes tell.",
    )
    masks: bool | None = pydantic.Field(
        None,
        description="`false` leaves out `objects/mask`, which is quicker. By default it is there "
        "if any object has an outline.",
    )
    range: Range | None = pydantic.Field(
        None,
        description="The values of [black, white] in files of more than 8 bits, as in `[0, 4095]`.",
    )
    pages: Pages = None
    max_pixels: int = pydantic.Field(
        80_000_000,
        ge=1,
        le=178_000_000,
        description="An image with more pixels is a bad input, and is never decoded.",
    )

    @property
    def _form(self) -> Form:
        span = (self.range[0], self.range[1]) if self.range else None
        return Form(range=span, first_page=self.pages == "first")

    @abc.abstractmethod
    def root(self, split: str, folders: Folders) -> str:
        """The folder at which a split's `path` values start."""

    @abc.abstractmethod
    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        """Roughly how many images a split has, and how many bytes they take."""

    @abc.abstractmethod
    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        """Each split's annotations, and the class names."""

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        count, size = self.extent(split, folders)
        return Estimate(
            count,
            scan_seconds=0.5 + count * 250e-6,
            load_seconds=count * 100e-6 + size / 60e6,
            memory_mb=600 + count // 80,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.detection.inventory import hand_over
        from datakiln.sources.detection.measures import measure

        splits, names = self.read(scan)
        measure_file = functools.partial(measure, self.max_pixels, self._form)
        hand_over(scan, splits, names, measure_file, self.boxes_on, self.usual_frame)

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.core.images.attempts import attempt_each
        from datakiln.core.images.stored import StoredPhoto, pack_each
        from datakiln.sources.detection.outlines import masks_of

        roots = {split: self.root(split, work.folders) for split in set(rows["_split"])}
        photos = [
            StoredPhoto(locate(roots[split], name), digest, BACKGROUND, self._form)
            for split, name, digest in zip(
                rows["_split"], rows["path"], rows["_digest"], strict=True
            )
        ]
        rows = rows | unpack_objects(rows["_objects"], schema)
        bad: dict[int, str] = {}
        if MASK in schema:
            rows[MASK], bad = attempt_each(masks_of, list(rows["_shapes"]), work.threads)
        if work.images_as == "pixels":
            return work.reject(rows | {"image": photos}, bad)
        packed, damaged = pack_each(photos, work.threads, work.checked)
        return work.reject(rows | {"image": packed}, bad | damaged)
