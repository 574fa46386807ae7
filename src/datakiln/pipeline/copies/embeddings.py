"""What a model makes of each sample, kept under the digest of the sample's content."""

import contextlib
import dataclasses
import functools
import hashlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datakiln.config.audit_model import AuditModel, require_extra
from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.hashes import ABSENT, Lookup
from datakiln.core.images.errors import BadImage
from datakiln.core.images.thumbnails import displayable
from datakiln.core.options import Folders
from datakiln.core.schema import Array, Batch, Schema
from datakiln.core.system.store import remove_tree, write_file
from datakiln.pipeline.copies import alignment
from datakiln.pipeline.copies.scratch import chunks
from datakiln.pipeline.copies.signatures import picture_field, sketched_fields, whole_texts
from datakiln.pipeline.job import STATE, CacheFolder, model_cache

if TYPE_CHECKING:
    from PIL import Image

    from datakiln.pipeline.copies.encoder import Encoder

_VERSION = 1
_IMAGES_AT_ONCE = 16
_SAVED_AT_ONCE = (256, 4096)
"""Images, and texts. A job that is killed loses no more."""
_LARGEST = 1024
"""Pixels on a side, which is more than a model looks at."""


@dataclasses.dataclass
class Embedder:
    """The model of one dataset, which is loaded only if a sample is new to the cache."""

    model: AuditModel
    folders: Folders
    dataset: str
    threads: int = 1
    _encoders: dict[bool, "Encoder"] = dataclasses.field(default_factory=dict)
    _stores: dict[str, "Embeddings"] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _cache(self) -> Path:
        require_extra()
        name = digest([_VERSION, self.model.digest(self.folders, model_cache(self.dataset))])[:20]
        folder = STATE / CacheFolder.EMBEDDINGS / self.dataset / name
        for of_another_model in set(folder.parent.glob("*")) - {folder}:
            remove_tree(of_another_model)
        return folder

    def embeddings(self, schema: Schema, fields: Sequence[str]) -> "Embeddings":
        """Of the samples that are compared by these fields."""
        picture = picture_field(schema, fields)
        name = digest([fields, picture])[:20]
        if name not in self._stores:
            # A JPEG is known by its bytes, which are the same whether it is read in colour or grey.
            is_grey = picture and schema[picture].shape[2:] in ((), (1,))
            folder = self._cache / (f"{name}-grey" if is_grey else name)
            self._stores[name] = Embeddings(folder, schema, fields, self._encoder)
        self._stores[name].schema = schema  # that of another split may encode an image otherwise
        return self._stores[name]

    def _encoder(self, of_images: bool) -> "Encoder":
        from datakiln.pipeline.copies.encoder import Encoder

        if of_images not in self._encoders:
            folder = self.model.folder(self.folders)
            self._encoders[of_images] = Encoder(folder, of_images, self.threads)
        return self._encoders[of_images]


class Embeddings:
    """Has a record for each `exact` of a signature.

    A record has a `vector` of length one, whether the model saw the `whole` sample, and for an
    image a small grey `picture`.
    """

    def __init__(
        self,
        folder: Path,
        schema: Schema,
        fields: Sequence[str],
        encoder: Callable[[bool], "Encoder"],
    ) -> None:
        self._folder, self.schema, self._encoder = folder, schema, encoder
        self._image = picture_field(schema, fields)
        self.fields = [self._image] if self._image else sketched_fields(schema, fields)
        """Those that the model sees."""
        if not self.fields:
            raise KilnError(
                f"audit.model embeds an image or a text, and {', '.join(fields[:5])} is neither. "
                "Remove `audit.model`, or choose other `audit.fields`."
            )
        self._parts: list[Array] = []
        for file in sorted(folder.glob("[!.]*")):
            with contextlib.suppress(OSError, ValueError):
                if hashlib.sha256(file.read_bytes()).hexdigest() == file.name:
                    self._parts.append(np.load(file, "r"))
        self._saved, self._added = self._lookup(), set[int]()

    def _lookup(self) -> Lookup:
        return Lookup(np.concatenate([np.empty(0, np.uint64), *(p["key"] for p in self._parts)]))

    def fill(self, signatures: Array, read: Callable[[Array], Batch]) -> None:
        """Embed the samples that are new. `read` gives the `fields` of some of these places."""
        keys, first = np.unique(signatures["exact"], return_index=True)
        is_new = (self._saved.find(keys) == ABSENT) & ~signatures["unreadable"][first]
        new = np.sort([at for at in first[is_new] if signatures["exact"][at] not in self._added])
        for part in chunks(len(new), _SAVED_AT_ONCE[not self._image]):
            places = new[part]
            if self._image:
                batches = (read(places[some]) for some in chunks(len(places), _IMAGES_AT_ONCE))
                records = np.concatenate([self._of_images(batch[self._image]) for batch in batches])
            else:
                records = self._of_texts(read(places))
            records["key"] = signatures["exact"][places]
            self._save(records)

    def _of_images(self, column: Any) -> Array:
        from PIL import Image

        images = [self._as_image(value) for value in column]
        vectors = self._encoder(True).images(
            [each or Image.new("RGB", (32, 32)) for each in images]
        )
        records = _records(vectors, alignment.SIDE)
        for record, image in zip(records, images, strict=True):
            if image:
                grey = image.convert("L").resize((alignment.SIDE,) * 2, Image.Resampling.BILINEAR)
                record["picture"], record["whole"] = np.asarray(grey), True
        return records

    def _as_image(self, value: Any) -> "Image.Image | None":
        from PIL import Image

        field = self.schema[self.fields[0]]
        try:
            value = value() if callable(value) else value
            pixels = decode_column([value], field)[0] if isinstance(value, bytes) else value
            image = Image.fromarray(displayable(np.asarray(pixels)[None], field)[0]).convert("RGB")
        except (BadImage, KilnError, OSError, ValueError):
            return None  # whether such a file may be in a dataset is for its source to say
        image.thumbnail((_LARGEST, _LARGEST))
        # A sliver shows nothing, and a model that scales its shorter side would make it huge.
        return image if min(image.size) >= 4 and max(image.size) <= 20 * min(image.size) else None

    def _of_texts(self, batch: Batch) -> Array:
        each = (whole_texts(batch[name], self.schema[name].depth) for name in self.fields)
        texts = ["\n".join(parts) for parts in zip(*each, strict=True)]
        vectors, whole = self._encoder(False).texts(texts)
        records = _records(vectors, 0)
        records["whole"] = whole
        return records

    def _save(self, records: Array) -> None:
        """A file is named by its digest, which shows damage."""
        np.save(data := io.BytesIO(), records)
        file = self._folder / hashlib.sha256(data.getvalue()).hexdigest()
        write_file(file, data.getvalue())
        self._parts.append(np.load(file, "r"))
        self._added.update(records["key"].tolist())

    def read(self, keys: Array, part: str) -> Array:
        """One part of the records of samples that `fill` has seen."""
        if self._added:
            self._saved, self._added = self._lookup(), set()
        places = self._saved.find(keys)
        assert (places != ABSENT).all(), "a sample was not embedded"
        starts = np.cumsum([0, *map(len, self._parts)])
        found, order = np.empty(len(keys), self._parts[0].dtype[part]), np.argsort(places)
        bounds = places[order].searchsorted(starts)
        for number in np.flatnonzero(np.diff(bounds)):
            own = order[bounds[number] : bounds[number + 1]]
            found[own] = self._parts[number][part][places[own] - starts[number]]
        return found


def _records(vectors: Array, side: int) -> Array:
    parts = [("key", "<u8"), ("vector", "<f2", vectors.shape[1:]), ("whole", "?")]
    records = np.zeros(len(vectors), [*parts, ("picture", "u1", (side, side))])
    records["vector"] = np.nan_to_num(vectors)
    return records
