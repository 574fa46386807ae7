"""An image file's size and EXIF orientation, which tell where its boxes lie."""

from typing import NamedTuple

from datakiln.core.images.form import Form
from datakiln.core.overlays.frames import photo_geometry
from datakiln.sources.images.survey import survey


class Measures(NamedTuple):
    """The sizes are those of the upright image."""

    width: int = 1
    height: int = 1
    orientation: int = 1
    packed_bytes: int = 0
    file_bytes: int = 0


def measure(max_pixels: int, form: Form, path: str) -> list[int]:
    """A `Measures` as a list, which JSON can hold."""
    found = survey(path, max_pixels, form)
    with open(path, "rb") as file:
        return list(Measures(*photo_geometry(file), found.weight, found.size))
