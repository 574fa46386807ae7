"""Takes the nested columns of a `datasets.Dataset` apart into fields."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import columns
from datakiln.core.schema import UNLABELLED, Array, Column, Field, label_field, text_field

_FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclasses.dataclass
class Leaf:
    """Values of one type, with the structs and lists around them."""

    steps: tuple[str | None, ...]
    """The way to them: a name for each struct, and None for each list."""
    sizes: list[int | None]
    """The length of each of those lists, if it is fixed."""
    type: Any
    feature: Any
    missing: int = 0
    missing_lists: int = 0

    @property
    def name(self) -> str:
        return "/".join(step for step in self.steps if step is not None)

    @property
    def is_file(self) -> bool:
        return bool(self.type == _FILE and not isinstance(self.feature, dict))

    def note_gaps(self, table: pa.Table) -> None:
        """Call this on all rows before asking for the field, which must be able to hold them."""
        values, _, gaps = self._descend(table)
        self.missing += values.null_count
        self.missing_lists += sum(gaps)
        self.sizes = [None if gap else size for size, gap in zip(self.sizes, gaps, strict=True)]

    def field(self) -> Field:
        """Values of one shape gain an axis for a list. Any others gain a level."""
        field = self._single()
        for size in reversed(self.sizes):
            if field.dense:
                field = dataclasses.replace(field, shape=(size, *field.shape))
            else:
                field = dataclasses.replace(field, depth=field.depth + 1)
        return field

    def _single(self) -> Field:
        if isinstance(self.feature, datasets.ClassLabel):
            return label_field(self.feature.names)
        if self.is_file:
            field = Field("bytes", "bytes")
            if isinstance(self.feature, datasets.Image):
                field = Field("image", "uint8", (None, None, 3), encoding="image")
            elif isinstance(self.feature, datasets.Audio):
                field = Field("audio", "float32", (None,))
            optional = dataclasses.replace(field, depth=1, meta={"optional": True})
            return optional if self.missing else field
        if pa.types.is_floating(self.type):
            return Field("tensor", np.dtype(self.type.to_pandas_dtype()).name)
        if pa.types.is_integer(self.type) or pa.types.is_boolean(self.type):
            dtype = "float64" if self.missing else np.dtype(self.type.to_pandas_dtype()).name
            return Field("tensor", dtype)
        return Field("bytes", "bytes") if "binary" in str(self.type) else text_field()

    def gap_note(self) -> str | None:
        """What has become of the values that are None."""
        field, notes = self._single(), []
        if self.missing and field.kind != "label":
            now = "are NaN" if field.kind == "tensor" else "are empty"
            now = "make it a list of no value or one" if self.is_file else now
            notes.append(f"{self.missing:,} missing values, which {now}")
        if self.missing_lists:
            notes.append(f"{self.missing_lists:,} missing lists, which are empty")
        return f"{self.name} has {', and '.join(notes)}" if notes else None

    def read(self, table: pa.Table) -> tuple[Column, list[Array]]:
        """The values of all rows end to end, and the lengths of the lists that hold them."""
        values, lengths, _ = self._descend(table)
        field = self._single()
        if self.is_file:
            present = [np.asarray(values.is_valid(), np.int64)] if self.missing else []
            return values.drop_null().to_pylist(), lengths + present
        if field.dtype == "str":
            return values.cast(pa.large_string()).fill_null("").to_pylist(), lengths
        if field.dtype == "bytes":
            return values.cast(pa.large_binary()).fill_null(b"").to_pylist(), lengths
        if field.kind == "label":
            values = values.fill_null(UNLABELLED)
        values = values.cast(pa.from_numpy_dtype(np.dtype(field.dtype)))
        return np.asarray(values.to_numpy(zero_copy_only=False)), lengths

    def nest(self, values: Any, lengths: list[Array]) -> Column:
        """The column of what `read` gave."""
        depth = self.field().depth
        for level in reversed(range(depth, len(lengths))):
            values = columns.group(values, lengths[level], self.sizes[level])
        column: Column = columns.unflatten(values, lengths[:depth]) if depth else values
        return column

    def _descend(self, table: pa.Table) -> tuple[Any, list[Array], list[int]]:
        values, lengths, gaps = _plain(table[self.steps[0]].combine_chunks()), [], []
        for step in self.steps[1:]:
            if step is None:
                lengths.append(np.asarray(pc.list_value_length(values).fill_null(0), np.int64))
                gaps.append(values.null_count)
                values = _plain(values.flatten())
            else:
                values = _plain(values.flatten()[values.type.get_field_index(step)])
        return values, lengths, gaps


def _plain(values: Any) -> Any:
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def leaves_of(features: Any) -> list[Leaf]:
    schema = features.arrow_schema
    return [leaf for f in schema for leaf in _walk((f.name,), [], f.type, features[f.name])]


def _walk(
    steps: tuple[str | None, ...], sizes: list[int | None], kind: Any, feature: Any
) -> Iterator[Leaf]:
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    here = Leaf(steps, sizes, kind, feature)
    if shape := getattr(feature, "shape", None):  # Array2D and the like
        element = datasets.Value(feature.dtype)
        yield Leaf((*steps, *[None] * len(shape)), [*sizes, *shape], element.pa_type, element)
    elif pa.types.is_struct(kind) and not here.is_file:
        for child in kind:
            inner = feature[child.name] if isinstance(feature, dict) else None
            yield from _walk((*steps, child.name), sizes, child.type, inner)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        size, inner = getattr(kind, "list_size", None), getattr(feature, "feature", None)
        yield from _walk((*steps, None), [*sizes, size], kind.value_type, inner)
    else:
        yield here
