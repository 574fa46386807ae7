"""An image file that the scan has vouched for."""

import hashlib
from typing import NamedTuple

from datakiln.core.errors import KilnError
from datakiln.core.images import photo
from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import RGB, Colour, Form
from datakiln.core.schema import Array
from datakiln.core.system.walk import folder_of, locate, printable


class StoredPhoto(NamedTuple):
    path: str
    digest: str
    background: Colour
    form: Form = RGB

    def pixels(self) -> Array:
        return photo.decode(self.read(), self.background, self.form)

    def __call__(self) -> Array:
        """A step that gets the photo itself, and not just `pixels`, may decode it smaller."""
        return self.pixels()

    def packed(self) -> bytes:
        return photo.pack(self.read(), self.background, self.form)

    def read(self) -> bytes:
        """The bytes that the fingerprint stands for. Other bytes would be kept for ever."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                data = file.read()
        except OSError as error:
            raise changed(self.path, error) from None
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise changed(self.path)
        return data


def changed(path: str, error: OSError | None = None) -> KilnError:
    detail = f" ({error.strerror})" if error else ""
    return KilnError(f"{printable(path)} changed during the build{detail}. Run it again.")


def read_original(root: str, name: str, background: Colour) -> Array:
    """The upright pixels of the file that a record's `path` names."""
    path = locate(folder_of(root), name)
    try:
        with open(path, "rb") as file:
            return photo.decode(file.read(), background).copy()
    except OSError as error:
        raise KilnError(
            f"cannot read the original {printable(path)}: {error.strerror}. `originals` must be "
            "the split's `path` in the config."
        ) from None
    except BadImage as error:
        raise KilnError(f"cannot read the original {printable(path)}: {error}.") from None
