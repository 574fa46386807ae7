"""TFRecord shards with the metadata that TensorFlow Datasets opens, made without TensorFlow."""

import array
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, ClassVar

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest, SplitId
from datakiln.core.schema import Array, Batch, Column, Field, Json, Schema, class_names_of
from datakiln.formats.base import Format
from datakiln.formats.tfds import declare, tfrecord
from datakiln.formats.tfds.data_dir import INFO
from datakiln.formats.tfds.dataset import FEATURES, TEMPLATE, shard_numbers
from datakiln.formats.tfds.example import decode_examples
from datakiln.formats.tfds.serialise import encode_examples

TFDS_VERSION = "1.0.0"
_FILES = ("image", "wide_png")
"""The encodings whose values are image files."""
_RESERVED_SPLITS = {"all": "all_samples"}
_CHUNK_BYTES = 4 << 20
"""Decoded at a time: little enough to stay in the processor's cache while it is packed."""


class TfdsFormat(Format):
    """A TFDS data_dir.

    TFDS keeps a config's splits in one folder. Here each has a folder of its own within that one,
    so that it can be swapped in alone, and the shared metadata points there. Independent splits
    may differ in their features, so each is a TFDS config that has one split.
    """

    version = 1
    suffix: ClassVar[str] = ".tfrecord"
    read_rank: ClassVar[int] = 30

    def folder(self, split_id: SplitId) -> str:
        return _home(split_id) if split_id.independent else f"{_home(split_id)}/{split_id.split}"

    def shard_name(self, split_id: SplitId, number: int, total: int) -> str:
        return _shard_prefix(split_id) + shard_numbers(number, total)["SHARD_X_OF_Y"]

    def owns(self, split_id: SplitId, file_name: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(_shard_prefix(split_id))}\d+-of-\d+", file_name))

    def gives_back(self, field: Field) -> bool:
        return field.encoding is None or _keeps_files(field)

    def write(
        self,
        file: BinaryIO,
        schema: Schema,
        batches: Iterable[Batch],
        first: int,
        scratch: Path | None = None,
    ) -> None:
        features = declare.stored_features(schema)
        step = max(1, _CHUNK_BYTES // (1 + sum(field.nbytes for field in schema.values())))
        for batch in batches:
            for start in range(0, columns.count(batch), step):
                part = columns.part(batch, start, start + step)
                chunk = {name: _storable(part[name], field) for name, field in schema.items()}
                for payload in encode_examples(chunk, features):
                    file.write(tfrecord.frame(payload))

    def open(self, file: BinaryIO, schema: Schema, samples: int) -> "_TfdsReader":
        return _TfdsReader(file, schema, samples)

    def extras(self, manifest: Manifest) -> dict[str, bytes]:
        return _metadata([manifest], TEMPLATE) if manifest.split_id.independent else {}

    def index(self, manifests: Sequence[Manifest]) -> dict[str, bytes]:
        if not manifests or manifests[0].split_id.independent:
            return {}
        # Splits differ in schema only midway through a rebuild.
        alike = [each for each in manifests if each.schema == manifests[0].schema]
        files = _metadata(alike, f"{{SPLIT}}/{TEMPLATE}")
        return {f"{_home(alike[0].split_id)}/{name}": data for name, data in files.items()}


class _TfdsReader:
    def __init__(self, file: BinaryIO, schema: Schema, samples: int) -> None:
        self._file, self._schema = file, schema
        self._features = declare.stored_features(schema)
        self._offsets = array.array("q", [0])
        self.nbytes = samples * self._offsets.itemsize

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        features = {name: self._features[name] for name in fields}
        try:
            payloads = [tfrecord.read(self._file.fileno(), self._offset(r)) for r in rows.tolist()]
            batch = decode_examples(payloads, features, "strict")
        except ValueError as error:
            raise KilnError(
                f"{self._file.name} is damaged: {error}. Run `datakiln verify`, then build again."
            ) from None
        return {name: _as_declared(column, self._schema[name]) for name, column in batch.items()}

    def _offset(self, row: int) -> int:
        if (absent := row + 1 - len(self._offsets)) > 0:
            later = tfrecord.offsets(self._file.fileno(), self._offsets[-1])
            self._offsets.extend(itertools.islice(later, 1, 1 + absent))
            if len(self._offsets) <= row:
                raise ValueError(f"it ends after {len(self._offsets):,} records")
        return self._offsets[row]


def _keeps_files(field: Field) -> bool:
    """TFDS cannot decode WebP, so those pixels are stored as PNG."""
    usual = field.encoding in _FILES and field.meta.get("file_format") != "webp"
    return usual and declare.stored_as_image(field)


def _storable(column: Column, field: Field) -> Column:
    """Pictures as files, and all else decoded."""
    if not declare.stored_as_image(field):
        return decode_column(column, field)
    from datakiln.core.encodings.image import encode_png

    if field.encoding and not _keeps_files(field):
        column = decode_column(column, field)
    return columns.map_leaves(
        lambda leaf: leaf if isinstance(leaf, bytes) else encode_png(leaf), column, field.depth
    )


def _as_declared(column: Column, field: Field) -> Column:
    """Decode the picture files that the caller would not know for what they are."""
    known = field.encoding in _FILES or (field.kind == "image" and field.encoding is None)
    if known or not declare.stored_as_image(field):
        return column
    return decode_column(column, Field("image", field.dtype, field.shape, field.depth))


def tfds_name(split_id: SplitId) -> str:
    """The dataset's name as `tfds.load` takes it: snake case that starts with a letter."""
    name = split_id.catalogue_name or split_id.dataset
    # These are the two steps by which tfds.load rewrites a name before it looks for its folder.
    name = re.sub("([^-])([A-Z][a-z0-9]+)", r"\1_\2", name)
    name = re.sub("([a-z0-9])([A-Z])", r"\1_\2", name).lower().replace("-", "_")
    return name if name[0].isalpha() else f"dataset_{name}"


def _config(split_id: SplitId) -> str | None:
    if split_id.independent:
        return "_".join(filter(None, (split_id.config, split_id.split)))
    return split_id.config


def _home(split_id: SplitId) -> str:
    """The folder of dataset_info.json."""
    return "/".join(filter(None, (tfds_name(split_id), _config(split_id), TFDS_VERSION)))


def _shard_prefix(split_id: SplitId) -> str:
    return f"{tfds_name(split_id)}-{split_id.split}.tfrecord-"


def _metadata(manifests: Sequence[Manifest], template: str) -> dict[str, bytes]:
    first = manifests[0]
    splits = [
        {
            "name": _RESERVED_SPLITS.get(manifest.split_id.split, manifest.split_id.split),
            "numBytes": str(manifest.size - manifest.samples * (tfrecord.HEADER + tfrecord.FOOTER)),
            "shardLengths": [str(shard.samples) for shard in manifest.shards],
            "filepathTemplate": template.replace("{SPLIT}", manifest.split_id.split)
            if manifest.split_id.split in _RESERVED_SPLITS
            else template,
        }
        for manifest in sorted(manifests, key=lambda manifest: manifest.split_id.split)
    ]
    about = {key: fact for key, fact in first.about.items() if isinstance(fact, str)}
    info = {
        "name": tfds_name(first.split_id),
        "configName": _config(first.split_id),
        "version": TFDS_VERSION,
        "fileFormat": "tfrecord",
        "description": about.get("description"),
        "citation": about.get("citation"),
        "location": {"urls": [about["url"]]} if "url" in about else None,
        "redistributionInfo": {"license": about["license"]} if "license" in about else None,
        "supervisedKeys": _supervised_keys(first.schema),
        # Without this TFDS interleaves shards. With it, it refuses the usual shuffle_files=True.
        "disableShuffling": first.split_id.independent and len(first.shards) > 1,
        "splits": splits,
    }
    return {
        INFO: _json({key: value for key, value in info.items() if value}),
        FEATURES: _json(declare.features_spec(first.schema)),
        **declare.label_files(first.schema),
    }


def _supervised_keys(schema: Schema) -> Json | None:
    inputs = [name for name in ("image", "text") if name in schema]
    if not inputs or class_names_of(schema) is None:
        return None
    return {"tuple": {"items": [{"featureKey": inputs[0]}, {"featureKey": "label"}]}}


def _json(data: Json) -> bytes:
    return (json.dumps(data, indent=2, sort_keys=True) + "\n").encode()


FORMAT = TfdsFormat()
