"""Image files, read as `source: images` reads them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from datakiln.core.errors import abridge
from datakiln.core.images.form import Form
from datakiln.core.images.stored import StoredPhoto, pack_each
from datakiln.core.overlays.frames import photo_geometry
from datakiln.core.schema import Field, Json
from datakiln.core.work import Work
from datakiln.sources.base import Scan
from datakiln.sources.images.survey import survey
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root

_WHITE = (255, 255, 255)


class Photos(NamedFiles):
    def __init__(
        self, name: str, roots: Mapping[str, Root], options: ColumnOptions, scan: Scan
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
            self._notes.append(f"Files of {self.name} ({abridge(names, 5)}) {what}.")

    def notes(self) -> Iterable[str]:
        return self._notes


def _form(options: ColumnOptions) -> Form:
    span = (options.range[0], options.range[1]) if options.range else None
    return Form(options.dtype, options.channels, span, first_page=options.pages == "first")


def _survey(form: Form, max_pixels: int, path: str) -> Json:
    found = survey(path, max_pixels, form)
    with open(path, "rb") as file:
        *size, orientation = photo_geometry(file)
    return {"bytes": found.weight, "span": found.span, "size": size, "orientation": orientation}


def load(
    files: Sequence[tuple[str, str]], options: ColumnOptions, work: Work
) -> tuple[list[Any], dict[int, str]]:
    """The value of each file, given by path and digest, and by position why any is bad."""
    photos = [StoredPhoto(path, digest, _WHITE, _form(options)) for path, digest in files]
    if work.images_as == "pixels":
        return photos, {}
    return pack_each(photos, work.threads, work.checked)
