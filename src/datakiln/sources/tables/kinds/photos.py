"""Image files, read as `source: images` reads them."""

import functools
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

from PIL import Image

from datakiln.core.errors import some
from datakiln.core.images import jpeg, photo, png
from datakiln.core.images.form import Form
from datakiln.core.images.stored import StoredPhoto, pack_each
from datakiln.core.schema import Field, Json
from datakiln.core.work import Work
from datakiln.sources.base import Scan
from datakiln.sources.images.survey import survey
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root

_WHITE = (255, 255, 255)
_START_BYTES = 1 << 17


class Photos(NamedFiles):
    def __init__(
        self, name: str, roots: Mapping[str, Root], options: ColumnOptions, scan: Scan, sized: bool
    ) -> None:
        self._form = _form(options)
        look = functools.partial(_survey, self._form, options.max_pixels)
        super().__init__(name, roots, options.suffix, scan, look)
        self._notes: list[str] = []

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        form = self._form
        spans = {name: each["span"] for name, each in surveys.items() if each["span"]}
        if form.range:
            low, high = form.range
            cut = [name for name, (least, most) in spans.items() if least < low or most > high]
            self._note(cut, "have values outside `range`, which become black or white")
        return form.field(_WHITE)

    def _note(self, names: list[str], what: str) -> None:
        if names:
            self._notes.append(f"Files of {self.name} ({some(names, 5)}) {what}.")

    def notes(self) -> Iterable[str]:
        return self._notes


def _form(options: ColumnOptions) -> Form:
    span = (options.range[0], options.range[1]) if options.range else None
    return Form(options.dtype, options.channels, span)


def _survey(form: Form, max_pixels: int, path: str) -> Json:
    found = survey(path, max_pixels, form)
    facts: Json = {"bytes": found.weight, "span": found.span}
    with open(path, "rb") as file:
        return facts | _placement(file)


def _placement(file: BinaryIO) -> Json:
    """The upright `size` as width and height, and the `orientation`, which masks must follow."""
    start = file.read(_START_BYTES)
    if (header := jpeg.header(start)) and not jpeg.may_have_exif(start):
        return {"size": [header.width, header.height], "orientation": 1}
    is_unturned = False
    if start.startswith(png.START):  # Pillow would decode it to find no EXIF
        data = png.without_huge_metadata(start + file.read())
        file, is_unturned = io.BytesIO(data), not png.may_have_exif(data)
    with photo.opened(file) as image:
        orientation = 1 if is_unturned else photo.orientation(image)
        swapped = orientation > 4 and image.format != "TIFF"  # Pillow has turned a TIFF's size
        size = [image.height, image.width] if swapped else [image.width, image.height]
    return {"size": size, "orientation": orientation}


def upright_size(image: Image.Image) -> list[int]:
    """The width and height. Pillow has turned a TIFF's, and would decode a PNG to find no EXIF."""
    as_it_is = image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info)
    swapped = not as_it_is and photo.orientation(image) > 4
    return [image.height, image.width] if swapped else [image.width, image.height]


def load(
    files: Sequence[tuple[str, str]], options: ColumnOptions, work: Work
) -> tuple[list[Any], dict[int, str]]:
    """The value of each file, given by path and digest, and by position why any is bad."""
    photos = [StoredPhoto(path, digest, _WHITE, _form(options)) for path, digest in files]
    if work.images_as == "pixels":
        return photos, {}
    return pack_each(photos, work.threads, work.checked)
