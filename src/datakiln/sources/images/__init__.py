"""Image files: folders or archives of them, perhaps for each split, or one file."""

import collections
import functools
import os
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from datakiln.core.errors import KilnError, abridge
from datakiln.core.images.form import Colour, Form, Range, reads_heic
from datakiln.core.options import Estimate, Folders, LocalPath, Name
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.walk import folder_of, locate
from datakiln.core.work import Work
from datakiln.sources.base import Layout, Scan, Source
from datakiln.sources.images import files
from datakiln.sources.images.entries import PathEntry, entries_of, refuse_overlap

_Level = Annotated[int, pydantic.Field(ge=0, le=255)]
_MOST_PIXELS = 178_000_000
"""Pillow, and so most readers, open nothing larger."""
_USUAL_BYTES = 100_000


def _as_folder_name(name: Any) -> Any:
    return unicodedata.normalize("NFC", str(name)) if type(name) in (int, str) else name


_ClassName = Annotated[
    str, pydantic.BeforeValidator(_as_folder_name, json_schema_input_type=str | int)
]
_Paths = LocalPath | list[LocalPath]


class Images(Source):
    """Photos or other image files, upright, and by default as 8-bit RGB."""

    version = 2
    holds = frozenset({"image", "label", "text"})
    not_in_recipe = frozenset({"path"})
    shard_samples = 1000

    path: _Paths | dict[Name, _Paths] = pydantic.Field(
        description="A folder, or a zip or tar archive, read at every depth; a list of those; a "
        "mapping of splits to those; or one image."
    )
    labels: Literal["folders", "none"] | None = pydantic.Field(
        None,
        description="`folders` makes each top folder a class. By default that is so if any image "
        "lies in a folder, and the folders do not look like something else.",
    )
    class_names: list[_ClassName] | None = pydantic.Field(
        None,
        min_length=1,
        description="The class folders in the order of their numbers, which then never change.",
    )
    repeat: int = pydantic.Field(
        1, ge=1, le=10_000_000, description="How many samples to make of a `path` that is one file."
    )
    dtype: Literal["uint8", "uint16"] = pydantic.Field(
        "uint8", description="`uint16` keeps the depth of 16-bit files."
    )
    channels: Literal[1, 3, 4] = pydantic.Field(3, description="Grey, RGB, or RGB with alpha.")
    range: Range | None = pydantic.Field(
        None,
        description="The values of [black, white] in files of more than 8 bits, as in `[0, 4095]`.",
    )
    pages: Literal["first", "all"] | None = pydantic.Field(
        None,
        description="For a TIFF of several pages, or an animation: `all` makes a sample of each, "
        "and `first` keeps only the first. By default such a file is a bad input.",
    )
    background: list[_Level] = pydantic.Field(
        [255, 255, 255],
        min_length=3,
        max_length=3,
        description="The [red, green, blue] on which transparent images are blended.",
    )
    check: Literal["full", "headers"] = pydantic.Field(
        "full",
        description="`full` decodes every file to find damage. `headers` is quicker, and looks "
        "only at the two ends of a file that is packed as it is.",
    )
    max_pixels: int = pydantic.Field(
        80_000_000,
        ge=1,
        le=_MOST_PIXELS,
        description="An image with more pixels is a bad input, and is never decoded.",
    )

    @pydantic.field_validator("path")
    @classmethod
    def _names_each_once(cls, path: Any) -> Any:
        if path == {}:
            raise ValueError("name at least one split, as in {train: photos/train}")
        for paths in path.values() if isinstance(path, dict) else [path]:
            if not paths:
                raise ValueError("list at least one folder")
            if isinstance(paths, list):
                refuse_overlap(paths)
        return path

    @pydantic.model_validator(mode="after")
    def _classes_make_sense(self) -> Self:
        if self.class_names and self.labels == "none":
            raise ValueError("with `labels: none` there are no classes: remove `class_names`")
        counts = collections.Counter(self.class_names or ())
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"`class_names` has {abridge(twice)} twice: list each class once")
        return self

    @property
    def _splits(self) -> Mapping[str, str | list[str]]:
        return self.path if isinstance(self.path, dict) else {"train": self.path}

    @functools.cached_property
    def _entries(self) -> list[PathEntry]:
        return [each for split, paths in self._splits.items() for each in entries_of(split, paths)]

    @property
    def _form(self) -> Form:
        span = (self.range[0], self.range[1]) if self.range else None
        return Form(
            self.dtype,
            self.channels,
            span,
            trusted=self.check == "headers",
            first_page=self.pages == "first",
            all_pages=self.pages == "all",
        )

    @property
    def _background(self) -> Colour:
        red, green, blue = self.background
        return red, green, blue

    @functools.cached_property
    def _listings(self) -> dict[PathEntry, files.Candidates]:
        """What `inputs` last found. A scan has to work from the very files that were hashed."""
        return {}

    def _listing(self, entry: PathEntry, folders: Folders) -> files.Candidates | None:
        """None for an archive, which only the scan opens."""
        if archive_of(entry.path):
            return None
        return self._listings.get(entry) or files.find(entry.path, folders)

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self._splits)}

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths: dict[str, str] = {}
        for entry in self._entries:
            archive = archive_of(entry.path)
            if self.repeat > 1 and (archive or os.path.isdir(entry.path)):
                raise KilnError(
                    f"`repeat` is for one file, and {entry.path} holds many. Remove it: to repeat "
                    "a folder's images, read them with `feed(..., sample_repeats=N)`."
                )
            if archive:
                paths[entry.key(os.path.relpath(entry.path, archive))] = archive
            else:
                found = self._listings[entry] = files.find(entry.path, folders)
                start = entry.key("")
                paths |= {start + name: path for name, path in found.files.items()}
                paths |= {start + name: "" for name in found.problems}
        if not reads_heic() and any(map(files.named_as_heic, paths)):
            paths["without pillow-heif"] = ""  # so that installing it brings in what was skipped
        return paths

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        count = size = packed = 0
        for entry in self._entries:
            if entry.split != split:
                continue
            if found := self._listing(entry, folders):
                count += len(found.files)
                size += len(found.files) * files.mean_size(list(found.files.values()))
            else:
                packed += os.path.getsize(archive_of(entry.path) or entry.path)
        count += -(-packed // _USUAL_BYTES)
        samples, size = count * self.repeat, (size + packed) * self.repeat
        return Estimate(
            samples,
            scan_seconds=0.5 + count * 50e-6 + packed / 20e6,
            load_seconds=samples * 50e-6 + size / (300e6 if self._form.trusted else 60e6),
            memory_mb=600 + count // 700,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        from datakiln.sources.images.inventory import survey_photos

        archives = {archive_of(entry.path) for entry in self._entries}
        photos = {scan.digests[name]: path for name, path in files.items() if path not in archives}
        survey_photos(scan, photos, self.max_pixels, self._form)

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.images.inventory import Inventory

        listings = {entry: self._listing(entry, scan.folders) for entry in self._entries}
        inventory = Inventory(scan, listings, self.max_pixels, self._form)
        inventory.hand_over(self.labels, self.class_names, self.repeat, self._background)

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.core.images.stored import StoredPhoto, pack_each

        keys = list(zip(rows["_split"], rows["_prefix"], strict=True))
        needed = set(keys)
        roots = {
            (split, prefix): folder_of(unpack(path, work.folders))
            for split, path, prefix in self._entries
            if (split, prefix) in needed
        }
        background, form = self._background, self._form
        photos = [
            StoredPhoto(locate(roots[key], path.removeprefix(key[1])), digest, background, form)
            for key, path, digest in zip(keys, rows["path"], rows["_digest"], strict=True)
        ]
        if form.all_pages:
            photos = [
                photo if photo.digest == whole else photo._replace(page=int(page))
                for photo, page, whole in zip(photos, rows["page"], rows["_file/path"], strict=True)
            ]
        if work.images_as == "pixels":
            # The step calls each on a thread of its own, so that only a few are ever in memory.
            return rows | {"image": photos}
        packed, bad = pack_each(photos, work.threads, work.checked)
        return work.reject(rows | {"image": packed}, bad)


SOURCE = Images
