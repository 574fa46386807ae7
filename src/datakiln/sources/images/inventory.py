"""The scan of image folders."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from datakiln.core.images.errors import BadImage, NotAnImage
from datakiln.core.images.form import Colour, Form, reads_heic
from datakiln.core.overlays.frames import Overlays
from datakiln.core.schema import IMAGE, Batch, Field, Schema
from datakiln.core.system.inputs import changed, hash_file
from datakiln.core.system.parallel import process_map
from datakiln.formats.base import EXTENSION
from datakiln.sources._folders.entries import PathEntry
from datakiln.sources._folders.inventory import Folder, Inventory
from datakiln.sources._folders.source import FolderSource
from datakiln.sources.base import Scan
from datakiln.sources.images import files
from datakiln.sources.images.masks import MASK, MaskPairs
from datakiln.sources.images.survey import AS_PIXELS, Survey, survey


class ImageInventory(Inventory):
    noun = "images"

    def __init__(
        self, source: FolderSource, scan: Scan, max_pixels: int, form: Form, background: Colour
    ) -> None:
        super().__init__(source, scan)
        self._max_pixels, self._form, self._background = max_pixels, form, background
        self._masks: MaskPairs | None = None

    def add_masks(self, entries: Mapping[str, PathEntry], overlays: Overlays) -> None:
        """Give each image a mask from its split's entry, if the split has one."""
        found = {each: Folder.of(each, self._source, self.scan) for each in set(entries.values())}
        roots = {split: found[entry] for split, entry in entries.items()}
        self._masks = MaskPairs(self.scan, self.folders, roots, self._max_pixels, overlays)

    def look_through(self, folder: Folder) -> None:
        surveys = survey_photos(self.scan, folder.paths, self._max_pixels, self._form)
        for name, digest in folder.digests.items():
            found = surveys[digest]
            if not isinstance(found, dict):
                folder.samples[name] = Survey._make(found)
            elif found["image"] or files.named_as_image(name) or folder.is_one_file:
                folder.bad[name] = found["reason"]
            else:
                folder.others.append(name)

    def schema(self, listed: Schema) -> Schema:
        field = self._form.field(self._background)
        # With no colour JPEG among them, the files have always been named `.png` in a shard.
        if not any(image.plain and image.colour_jpeg for image in self.surveys().values()):
            field = dataclasses.replace(field, meta={**field.meta, EXTENSION: "png"})
        schema = self._masks.settle({IMAGE: field}) if self._masks else {IMAGE: field}
        page = {"page": Field("tensor", "int64", role="identifier")}
        return schema | listed | (page if self._form.all_pages else {})

    def schema_of(self, split: str, schema: Schema) -> Schema:
        # An empty mask would pass for the truth, and a model could be scored against it.
        has_masks = self._masks and split in self._masks.splits
        return {name: field for name, field in schema.items() if has_masks or name != MASK}

    def columns(self, folder: Folder, names: list[str]) -> Batch:
        images, as_files = [folder.samples[name] for name in names], self.scan.images_as == "files"
        return {
            "_bytes": np.array([i.weight if as_files else AS_PIXELS for i in images], np.int64),
            "_file_bytes": np.array([image.size for image in images], np.int64),
            **(self._masks.columns(folder, names) if self._masks else {}),
        }

    def rows(self, folder: Folder, names: list[str], numbers: Mapping[str, int]) -> Batch:
        if not self._form.all_pages:
            return super().rows(folder, names, numbers)
        pages = [
            (name, *page) for name in names for page in folder.samples[name].pages or [(0, "")]
        ]
        rows = super().rows(folder, [name for name, _, _ in pages], numbers)
        return rows | {
            "page": np.array([number for _, number, _ in pages], np.int64),
            "_file/path": rows["_digest"],  # which keeps a file's pages in one split
            "_digest": [digest or folder.digests[name] for name, _, digest in pages],
        }

    def check_range(self) -> None:
        if self._form.range:
            low, high = self._form.range
            spans = {name: image.span for name, image in self.surveys().items() if image.span}
            cut = [name for name, (least, most) in spans.items() if least < low or most > high]
            self.note("with values outside `range`, which become black or white", cut)


def survey_photos(
    scan: Scan, paths: Mapping[str, str], max_pixels: int, form: Form
) -> dict[str, Any]:
    """By digest, as `paths` are. Each is remembered with whether HEIC could be read then."""

    def compute(keys: list[str]) -> list[Any]:
        wanted = [(paths[key[1:]], key[1:]) for key in keys]
        return list(process_map(functools.partial(_judge, max_pixels, form), wanted, scan.threads))

    mark = "+" if reads_heic() else "-"
    return dict(zip(paths, scan.remember([mark + each for each in paths], compute), strict=True))


def _judge(max_pixels: int, form: Form, file: tuple[str, str]) -> Any:
    """A file's survey or its fault, as JSON."""
    path, digest = file
    try:
        return tuple(survey(path, max_pixels, form))
    except OSError as error:
        raise changed(path, error) from None
    except BadImage as error:
        if hash_file(path) != digest:
            raise changed(path) from None
        return {"reason": str(error), "image": not isinstance(error, NotAnImage)}
