"""An image file's size and EXIF orientation, which tell where its boxes lie."""

from typing import NamedTuple

from datakiln.core.images import jpeg, photo
from datakiln.core.images.form import Form
from datakiln.sources.images.survey import survey

_START_BYTES = 1 << 17


class Measures(NamedTuple):
    """The sizes are those of the upright image."""

    width: int = 1
    height: int = 1
    orientation: int = 1
    packed_bytes: int = 0
    file_bytes: int = 0
    is_dark: int = False


def measure(max_pixels: int, form: Form, path: str) -> list[int]:
    """A `Measures` as a list, which JSON can hold."""
    found = survey(path, max_pixels, form)
    is_dark = found.is_dim and not form.range
    return list(Measures(*_upright(path, form), found.weight, found.size, is_dark))


def _upright(path: str, form: Form) -> tuple[int, int, int]:
    with open(path, "rb") as file:
        start = file.read(_START_BYTES)
        if (header := jpeg.header(start)) and not jpeg.may_have_exif(start):
            return header.width, header.height, 1
        with photo.opened(file) as image:
            is_jpeg, size = image.format in ("JPEG", "MPO"), image.size
            orientation = photo.orientation(image)
        if orientation < 5:
            return *size, orientation
        if is_jpeg:
            return size[1], size[0], orientation
        file.seek(0)  # formats differ in which size they report
        height, width = photo.decode(file.read(), (0, 0, 0), form).shape[:2]
        return width, height, orientation
