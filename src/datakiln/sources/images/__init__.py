"""Image files: folders or archives of them, perhaps for each split, or one file."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import pydantic

from datakiln.core.errors import KilnError, suggest
from datakiln.core.images.form import Colour, Form, Range, reads_heic
from datakiln.core.options import Estimate, Folders, LocalPath, Name
from datakiln.core.schema import Batch, Json, Schema
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.walk import folder_of, locate
from datakiln.core.work import Work
from datakiln.sources._folders.entries import PathEntry
from datakiln.sources._folders.source import Candidates, FolderSource, loose_files
from datakiln.sources._overlays import Overlaid
from datakiln.sources.base import Scan
from datakiln.sources.images import files

_Level = Annotated[int, pydantic.Field(ge=0, le=255)]
_MOST_PIXELS = 178_000_000
"""Pillow, and so most readers, open nothing larger."""
_MASKS = "masks of "
"""Starts the names of the masks among the inputs. No split's name has a space."""


class Images(Overlaid, FolderSource):
    """Photos or other image files, upright, and by default as 8-bit RGB."""

    version = 2
    holds = frozenset({"image", "label", "text"})
    not_in_recipe = frozenset({"path", "masks"})

    masks: LocalPath | dict[Name, LocalPath] | None = pydantic.Field(
        None,
        description="The folder or archive with a mask for each image, or one for each split that "
        "has masks. The mask of `a.jpg` is `a.png`, `a_mask.png` or the like.",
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

    @pydantic.model_validator(mode="after")
    def _masks_fit(self) -> Self:
        if self.masks == {}:
            raise ValueError("name at least one split in `masks`, as in {train: masks/train}")
        for split in self.masks if isinstance(self.masks, dict) else ():
            if split not in self.split_paths:
                hint = suggest(split, self.split_paths)
                raise ValueError(f"`masks` has a split {split!r} that `path` has not: {hint}")
        if self.masks is None and (self.positions or self.drawn_on or self.mask_colours):
            raise ValueError("`positions`, `drawn_on` and `mask_colours` need `masks`: add it")
        if self.masks is not None and self.pages == "all":
            raise ValueError("`masks` pairs whole files, so it cannot go with `pages: all`")
        return self

    def recipe_options(self) -> Json:
        return super().recipe_options() | ({"masks": True} if self.masks else {})

    @property
    def _mask_entries(self) -> dict[str, PathEntry]:
        """By split. Splits that share a folder share the entry of the first."""
        masks, first = self.masks, dict[str, PathEntry]()
        paths = masks if isinstance(masks, dict) else dict.fromkeys(self.split_paths, masks or "")
        return {
            split: first.setdefault(os.path.normpath(path), PathEntry(_MASKS + split, path, ""))
            for split, path in paths.items()
            if path
        }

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

    def find(self, path: str, folders: Folders) -> Candidates:
        return files.find(path, folders)

    def inputs(self, folders: Folders, config: str | None) -> dict[str, str]:
        for entry in self.entries:
            if self.repeat > 1 and (archive_of(entry.path) or os.path.isdir(entry.path)):
                raise KilnError(
                    f"`repeat` is for one file, and {entry.path} holds many. Remove it: to repeat "
                    "a folder's images, read them with `feed(..., sample_repeats=N)`."
                )
        paths = super().inputs(folders, config)
        for split, entry in self._mask_entries.items():
            if not os.path.exists(archive_of(entry.path) or entry.path):
                raise KilnError(
                    f"there is no folder {entry.path}. Check `masks`: a relative path starts at "
                    f"{os.getcwd()}."
                )
            paths |= self.inputs_at(entry.path, entry.key(""), folders)
            paths[f"{_MASKS}{split} are the {entry.split}"] = ""
        if not reads_heic() and any(map(files.named_as_heic, paths)):
            paths["without pillow-heif"] = ""  # so that installing it brings in what was skipped
        return paths

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        count, size, packed = self.extent(folders, split)
        samples, size = count * self.repeat, size * self.repeat
        for_masks = samples * 3e-3 if self.masks else 0
        return Estimate(
            samples,
            scan_seconds=0.5 + count * 50e-6 + packed / 20e6 + for_masks / 2,
            load_seconds=samples * 50e-6
            + size / (300e6 if self._form.trusted else 60e6)
            + for_masks,
            memory_mb=600 + count // 700,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        from datakiln.sources.images.inventory import survey_photos
        from datakiln.sources.images.masks import survey_masks

        photos = {name: path for name, path in files.items() if not name.startswith(_MASKS)}
        survey_photos(scan, loose_files(photos, scan.digests), self.max_pixels, self._form)
        if masks := {name: path for name, path in files.items() if name not in photos}:
            survey_masks(scan, loose_files(masks, scan.digests), self.max_pixels)

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.images.inventory import ImageInventory

        inventory = ImageInventory(self, scan, self.max_pixels, self._form, self._background)
        if self.masks:
            inventory.add_masks(self._mask_entries, self.overlays())
        inventory.hand_over(self.repeat)
        inventory.check_range()

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        if not self.masks or "mask" not in schema:
            return self._with_photos(rows, work)
        from datakiln.core.overlays import masks
        from datakiln.sources.images.masks import MASK, MASK_DIGEST, MASK_NAME

        entries, names = self._mask_entries, rows[MASK_NAME]
        roots = {s: folder_of(unpack(entries[s].path, work.folders)) for s in set(rows["_split"])}
        paths = [locate(roots[split], n) for split, n in zip(rows["_split"], names, strict=True)]
        found = list(zip(paths, rows[MASK_DIGEST], strict=True))
        stored, bad = masks.load(found, schema[MASK], work.threads)
        reasons = {row: f"its mask {names[row]}: {reason}" for row, reason in bad.items()}
        batch = self._with_photos(work.reject(rows | {MASK: stored}, reasons), work)
        return self.upright(batch, schema, work)

    def _with_photos(self, rows: Batch, work: Work) -> Batch:
        from datakiln.core.images.stored import StoredPhoto, pack_each

        background, form = self._background, self._form
        photos = [
            StoredPhoto(path, digest, background, form)
            for path, digest in zip(self.locate(rows, work.folders), rows["_digest"], strict=True)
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
