"""An image file that the scan has vouched for."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from datakiln.core.errors import KilnError
from datakiln.core.images import jpeg, pages, photo, thumbnails
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import RGB, Colour, Form
from datakiln.core.schema import Array
from datakiln.core.system.inputs import changed, read_as_hashed
from datakiln.core.system.walk import folder_of, locate, printable


class StoredPhoto(NamedTuple):
    path: str
    digest: str
    background: Colour
    form: Form = RGB
    page: int | None = None
    """Of a file with several. The digest is then that of the page, so the rest need not be read."""

    def pixels(self) -> Array:
        return photo.decode(self.read(), self.background, self.form)

    def __call__(self) -> Array:
        """A step that gets the photo itself, and not just `pixels`, may decode it smaller."""
        return self.pixels()

    def read(self) -> bytes:
        if self.page is None:
            return read_as_hashed(self.path, self.digest)
        try:
            data, digest = _read_page(self.path, self.page)
        except (OSError, BadImage):
            raise changed(self.path) from None
        if digest != self.digest:
            raise changed(self.path)
        return data

    @property
    def short_digest(self) -> int:
        return int.from_bytes(bytes.fromhex(self.digest)[:8], "little")

    def thumbnail(self) -> Array | None:
        """Of a usual JPEG, upright, from a decode at a small scale. None for any other file."""
        data = self.read()
        with contextlib.suppress(BadImage):  # `pixels` decides what counts as damage
            if self.form.dtype == "uint8" and (grey := thumbnails.decode_jpeg(data)) is not None:
                return thumbnails.of_greys([photo.turn(grey, photo.jpeg_orientation(data))])
        return None


def _read_page(path: str, page: int) -> tuple[bytes, str]:
    with open(path, "rb") as file, photo.opened(file) as image:
        return pages.as_file(image, page)


def pack_each(
    photos: Sequence[StoredPhoto], threads: int, checked: CheckedPhotos | None
) -> tuple[list[bytes | None], dict[int, str]]:
    """The file to store for each photo, and by position why any is bad.

    With `checked`, the decode that looks for damage in a JPEG also gives its thumbnail.
    """
    greys: dict[int, Array] = {}

    def pack(stored: StoredPhoto) -> bytes:
        digest = stored.short_digest

        def verify(data: bytes, found: jpeg.Header) -> bool:
            if checked and checked.thumbnail(digest) is not None:
                return True
            if checked and (grey := thumbnails.decode_jpeg(data)) is not None:
                greys[digest] = grey
                return True
            return jpeg.verify(data, found)

        return photo.pack(stored.read(), stored.background, stored.form, verify)

    packed = attempt_each(pack, photos, threads)
    if checked:
        checked.add(dict(zip(greys, thumbnails.of_greys(list(greys.values())), strict=True)))
    return packed


def read_original(
    root: str, name: str, background: Colour, span: Sequence[float] | None, page: int = 0
) -> Array:
    """The upright pixels of the file that a record's `path` names. `span` is its `range`."""
    path = locate(folder_of(root), name)
    form = RGB._replace(range=(span[0], span[1]) if span else None, first_page=True)
    try:
        data = _read_page(path, page)[0] if page else Path(path).read_bytes()
        return photo.decode(data, background, form).copy()
    except OSError as error:
        raise KilnError(
            f"cannot read the original {printable(path)}: {error.strerror}. `originals` must be "
            "the split's `path` in the config."
        ) from None
    except BadImage as error:
        raise KilnError(f"cannot read the original {printable(path)}: {error}.") from None
