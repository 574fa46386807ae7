"""Image files: a folder, a folder for each split, or one file."""

import functools
import os
from collections.abc import Mapping
from typing import Annotated, Literal

import pydantic

from datakiln.core.errors import KilnError
from datakiln.core.images.attempts import attempt_each
from datakiln.core.options import Estimate, Folders, LocalPath, Name
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.walk import folder_of, locate
from datakiln.core.work import Work
from datakiln.sources.base import Layout, Scan, Source
from datakiln.sources.images import files

_Level = Annotated[int, pydantic.Field(ge=0, le=255)]
_MOST_PIXELS = 178_000_000
"""Pillow, and so most readers, open nothing larger."""


class Images(Source):
    """Photos or other image files, as upright 8-bit RGB."""

    version = 1
    holds = frozenset({"image", "label", "text"})
    not_in_recipe = frozenset({"path"})
    shard_samples = 1000

    path: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="A folder, read at every depth; a mapping of splits to folders; or one file."
    )
    labels: Literal["folders", "none"] | None = pydantic.Field(
        None,
        description="`folders` makes each top folder a class. By default that is so if any image "
        "lies in a folder.",
    )
    repeat: int = pydantic.Field(
        1, ge=1, le=10_000_000, description="How many samples to make of a `path` that is one file."
    )
    background: list[_Level] = pydantic.Field(
        [255, 255, 255],
        min_length=3,
        max_length=3,
        description="The [red, green, blue] on which transparent images are blended.",
    )
    max_pixels: int = pydantic.Field(
        80_000_000,
        ge=1,
        le=_MOST_PIXELS,
        description="An image with more pixels is a bad input, and is never decoded.",
    )

    @pydantic.field_validator("path")
    @classmethod
    def _names_a_split(cls, path: str | dict[str, str]) -> str | dict[str, str]:
        if not path:
            raise ValueError("name at least one split, as in {train: photos/train}")
        return path

    @property
    def roots(self) -> dict[str, str]:
        return self.path if isinstance(self.path, dict) else {"train": self.path}

    @functools.cached_property
    def _listings(self) -> dict[str, files.Candidates]:
        """What `inputs` last found. A scan has to work from the very files that were hashed."""
        return {}

    def _listing(self, split: str, folders: Folders) -> files.Candidates:
        return self._listings.get(split) or files.find(self.roots[split], folders)

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self.roots)}

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths: dict[str, str] = {}
        for split, root in self.roots.items():
            if self.repeat > 1 and os.path.isdir(root):
                raise KilnError(
                    f"`repeat` is for one file, and {root} is a folder. Remove it: to repeat a "
                    "folder's images, read them with `feed(..., sample_repeats=N)`."
                )
            found = self._listings[split] = files.find(root, folders)
            paths |= {f"{split}/{name}": path for name, path in found.files.items()}
            paths |= {f"{split}/{name}": "" for name in found.problems}
        return paths

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        paths = list(self._listing(split, folders).files.values())
        samples = len(paths) * self.repeat
        size = samples * files.mean_size(paths)
        return Estimate(
            samples,
            scan_seconds=0.5 + len(paths) * 50e-6,
            load_seconds=samples * 50e-6 + size / 60e6,
            memory_mb=600 + len(paths) // 700,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.images.inventory import Inventory

        listings = {split: self._listing(split, scan.folders) for split in self.roots}
        inventory = Inventory(scan, listings, self.max_pixels)
        inventory.hand_over(self.labels, self.repeat, self.background)

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.core.images.stored import StoredPhoto

        roots = {split: folder_of(root) for split, root in self.roots.items()}
        red, green, blue = self.background
        photos = [
            StoredPhoto(locate(roots[split], name), digest, (red, green, blue))
            for split, name, digest in zip(
                rows["_split"], rows["path"], rows["_digest"], strict=True
            )
        ]
        if work.images_as == "pixels":
            # The step calls each on a thread of its own, so that only a few are ever in memory.
            return rows | {"image": [photo.pixels for photo in photos]}
        packed, bad = attempt_each(StoredPhoto.packed, photos, work.threads)
        return work.reject(rows | {"image": packed}, bad)


SOURCE = Images
