"""Reduces each sample to a record of a fixed size, by which its copies are found."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.images.errors import BadImage
from datakiln.core.images.thumbnails import THUMBNAIL, thumbnails
from datakiln.core.schema import (
    LABEL,
    UNLABELLED,
    Array,
    Batch,
    Column,
    Field,
    Schema,
    class_names_of,
)
from datakiln.pipeline.copies.digests import digest_column, mix
from datakiln.pipeline.copies.images import outline
from datakiln.pipeline.copies.sketches import sketch, sketch_parts
from datakiln.pipeline.copies.words import split_words

_MOST_SKETCHED = 4


def signature_type(schema: Schema, fields: Sequence[str]) -> np.dtype[Any]:
    """`exact` is equal for copies, and `plain` however their texts are written.

    Near copies have a similar `thumbnail`, or similar sketches and the same `numbers`, and are
    equal in the `rest`. `wording` is the `plain` of each text that has sketches.
    """
    parts: list[Any] = [(name, "<u8") for name in ("exact", "plain", "rest")]
    parts += [("label", "<i8"), ("unreadable", "?")]
    if picture_field(schema, fields):
        parts.append(("thumbnail", THUMBNAIL))
    if sketched := sketched_fields(schema, fields):
        parts += [("numbers", "<u8"), ("wording", "<u8", (len(sketched),))]
        parts += sketch_parts(len(sketched))
    return np.dtype(parts)


def sign(
    batch: Batch,
    schema: Schema,
    fields: Sequence[str],
    threads: int = 1,
    checked: CheckedPhotos | None = None,
    near: bool = False,
) -> Array:
    """The signatures of a batch that holds `fields`, and perhaps `label`.

    An image may be a file's bytes, an array, or a function that gives one. A row whose function
    raises BadImage matches nothing. If `near` copies will be sought, they include the photos
    whose pixels alone are equal, so a JPEG need not be decoded at its full size.
    """
    signatures = np.zeros(columns.count(batch), signature_type(schema, fields))
    if not len(signatures):
        return signatures
    signatures["label"] = batch.get(LABEL, UNLABELLED) if class_names_of(schema) else UNLABELLED
    picture, sketched = picture_field(schema, fields), sketched_fields(schema, fields)
    for name in fields:
        field, column = schema[name], batch[name]
        if field.kind == "image" and not field.depth and any(map(callable, column)):
            exact, small, unreadable = _look_at_each(
                column, field, threads, quick=near and name == picture
            )
            signatures["unreadable"] |= unreadable
        else:
            exact = digest_column(column)
            small = None
            if name == picture:
                small = _recall_thumbnails(column, exact, field, threads, checked)
        plain = exact
        if field.dtype == "str":
            words = split_words(whole_texts(column, field.depth))
            plain = np.where(words.counts > 0, mix(words.letters, words.numbers), exact)
        signatures["exact"] = mix(signatures["exact"], exact)
        signatures["plain"] = mix(signatures["plain"], plain)
        if name == picture:
            signatures["thumbnail"] = small
        elif name in sketched:
            signatures["numbers"] = mix(signatures["numbers"], words.numbers)
            for part, values in (sketch(words) | {"wording": plain}).items():
                signatures[part][:, sketched.index(name)] = values
        else:
            signatures["rest"] = mix(signatures["rest"], plain)
    return signatures


def whole_texts(column: Column, depth: int) -> list[str]:
    """A list of texts, such as a chat's messages, reads as one text."""
    texts, lengths = columns.flatten(column, depth)
    for level in reversed(lengths):
        texts = ["\n".join(each) for each in columns.split(texts, level)]
    return texts


def _recall_thumbnails(
    images: Column, digests: Array, field: Field, threads: int, checked: CheckedPhotos | None
) -> Array:
    """Only the files that have no thumbnail in `checked` are decoded."""
    if checked is None or field.encoding != "image" or isinstance(images, np.ndarray):
        return _thumbnails(images, field, threads)
    known = [checked.thumbnail(digest) for digest in digests.tolist()]
    others = [image for image, small in zip(images, known, strict=True) if small is None]
    made = iter(thumbnails(others, field, threads))
    return np.array([next(made) if small is None else small for small in known], THUMBNAIL)


def _thumbnails(images: Column, field: Field, threads: int) -> Array:
    pixels = images if field.encoding in (None, "image") else decode_column(images, field)
    return thumbnails(pixels, field, threads)


def _look_at_each(images: Column, field: Field, threads: int, quick: bool) -> list[Any]:
    """Digests, thumbnails, and which cannot be read. Each thread holds one image at a time."""
    from datakiln.core.images.stored import StoredPhoto

    def look(image: Any) -> tuple[Array, Array, list[bool]]:
        small = image.thumbnail() if quick and isinstance(image, StoredPhoto) else None
        if small is not None and not outline(small, np.arange(1))["flat"][0]:
            return np.array([image.short_digest], np.uint64), small, [False]
        try:
            loaded = [image() if callable(image) else image]
        except BadImage:
            return np.zeros(1, np.uint64), np.zeros(1, THUMBNAIL), [True]
        return digest_column(loaded), _thumbnails(loaded, field, 1), [False]

    with ThreadPoolExecutor(threads) as pool:
        return [np.concatenate(part) for part in zip(*pool.map(look, images), strict=True)]


def picture_field(schema: Schema, fields: Sequence[str]) -> str | None:
    """The field in which to look for near copies: the first image, one in colour if possible."""
    images = [name for name in fields if schema[name].kind == "image" and not schema[name].depth]
    images = [name for name in images if len(schema[name].shape) in (2, 3)]
    return min(images, key=lambda name: schema[name].shape[2:] != (3,), default=None)


def sketched_fields(schema: Schema, fields: Sequence[str]) -> list[str]:
    """The texts in which near copies may differ. Beside an image, one word makes a new question."""
    names = [name for name in fields if schema[name].dtype == "str"]
    return [] if picture_field(schema, fields) else names[:_MOST_SKETCHED]
