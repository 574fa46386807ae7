"""One split's annotations as a layout's reader found them, and as scanned rows hold them."""

import array
import contextlib
import dataclasses
import os
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.schema import Batch, Column, Schema
from datakiln.core.system.charsets import Garbled, decode
from datakiln.core.system.inputs import read_as_hashed
from datakiln.core.system.progress import say
from datakiln.sources.base import Scan

Frame = Literal["stored", "upright"]

GROUP = "objects/"
MASK, KEYPOINTS, HAS_MASK = (GROUP + name for name in ("mask", "keypoints", "has_mask"))


class AnnotatedImage(NamedTuple):
    """An image that the annotations speak of."""

    name: str
    file: str
    digest: str
    size: tuple[float, float] | None = None
    """The width and height, if the annotations give them."""


@dataclasses.dataclass
class Annotations:
    flag_names: tuple[str, ...] = ()
    in_pixels: bool = True
    """Otherwise corners run from 0 to 1."""
    images: list[AnnotatedImage] = dataclasses.field(default_factory=list)
    bad: dict[int, str] = dataclasses.field(default_factory=dict)
    """Why an image, by its position, cannot be used."""
    orphans: dict[str, str] = dataclasses.field(default_factory=dict)
    """What is wrong with annotations that belong to no image, by their names."""
    ids: list[Any] | None = None
    objects: "array.array[float]" = dataclasses.field(default_factory=lambda: array.array("d"))
    """For each: its image's position, its class, left, top, right, bottom, and its flags."""
    shapes: list[bytes] = dataclasses.field(default_factory=list)
    """Each object's, as `outlines` makes them. It is empty for one that has only a box."""
    points: dict[int, "array.array[float]"] = dataclasses.field(default_factory=dict)
    """By an object's position: the x, y and visibility of its keypoints."""
    point_names: tuple[str, ...] = ()
    is_unlabelled: bool = False

    def add(self, row: Sequence[float], shape: bytes = b"", points: Sequence[float] = ()) -> None:
        """Add an object, whose `row` is as in `objects`."""
        if points:
            self.points[len(self.shapes)] = array.array("d", points)
        self.objects.extend(row)
        self.shapes.append(shape)

    def table(self) -> np.ndarray[Any, Any]:
        """The objects as rows, which share their memory."""
        return np.frombuffer(self.objects, np.float64).reshape(-1, 6 + len(self.flag_names))


def object_type(schema: Schema) -> np.dtype[Any]:
    """A row's objects are scanned as one run of bytes, which is far quicker than several arrays."""
    fields = {name: field for name, field in schema.items() if name.startswith(GROUP)}
    fields.pop(MASK, None)
    return np.dtype([(name, field.dtype, field.shape[1:]) for name, field in fields.items()])


def unpack_objects(packed: Column, schema: Schema) -> Batch:
    dtype = object_type(schema)
    rows = [np.frombuffer(data, dtype) for data in packed]
    return {name: [row[name].copy() for row in rows] for name in dtype.names or ()}


def read_hashed(path: str, digest: str, most_bytes: int = 100 * 10**6) -> bytes:
    """A file of annotations. Raises ValueError with a reason."""
    if not digest:
        raise ValueError("it cannot be read: check its permissions")
    with contextlib.suppress(OSError):  # reading it says what is wrong
        if os.path.getsize(path) > most_bytes:
            raise ValueError(f"it is larger than {most_bytes // 10**6:,} MB")
    return read_as_hashed(path, digest)


def read_text(path: str, most_bytes: int = 10**9) -> str:
    """A file that planning reads, such as a list of images."""
    try:
        if os.path.getsize(path) > most_bytes:
            raise KilnError(
                f"{path} is larger than {most_bytes // 10**6:,} MB. Is it the right file?"
            )
        with open(path, "rb") as file:
            decoded, guess = decode(file)
            text = decoded.read()
    except OSError as error:
        raise KilnError(
            f"cannot read {path}: {error.strerror}. A relative path starts at {os.getcwd()}."
        ) from None
    except Garbled as error:
        raise KilnError(f"{path}: {error}. Correct it, and save it as UTF-8.") from None
    if "\0" in text:
        raise KilnError(f"{path} is not text. Is it the right file?")
    if guess:
        say(f"{path} was {guess}. If that is wrong, save it as UTF-8.")
    return text


def class_name(given: object) -> str:
    """One spelling for names that look alike. Raises ValueError if it is no name."""
    name = " ".join(unicodedata.normalize("NFC", str(given)).split())
    if not name or any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise ValueError(f"{name[:60]!r} is no name for a class")
    return name


def note(scan: Scan, noun: str, what: str, names: Sequence[str]) -> None:
    if names:
        scan.warn(f"{plural(len(names), noun)} {what}: {abridge(names, 5)}")
