"""Takes the nested columns of `datasets` apart into their leaves."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core.schema import Array

FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_MOST_KEYS = 64
"""Objects with more keys than this among them are mappings, not records."""


class Found(NamedTuple):
    values: Any
    """Those of all rows, end to end."""
    lengths: list[Array]
    """Of the lists around them, from the outermost."""
    missing_lists: int


@dataclasses.dataclass(frozen=True)
class Leaf:
    """Values of one type, with the structs and lists around them."""

    name: str
    steps: tuple[str | None, ...]
    """The way to them: a name for each struct, and None for each list."""
    sizes: tuple[int | None, ...]
    """The length of each of those lists, if it is fixed."""
    type: Any
    feature: Any
    key: str | None = None
    """In a `Json` feature of objects: the one whose values these are."""

    @property
    def is_file(self) -> bool:
        return bool(getattr(self.feature, "pa_type", None) == FILE)

    @property
    def is_json(self) -> bool:
        return type(self.feature).__name__ == "Json"  # which `datasets` 4.0 lacks

    @property
    def class_names(self) -> list[str] | None:
        return self.feature.names if isinstance(self.feature, datasets.ClassLabel) else None

    def find(self, table: pa.Table) -> Found:
        """What the table lacks is null."""
        first, lengths, gaps = self.steps[0], [], 0
        values = table[first].combine_chunks() if first in table.schema.names else None
        values = pa.nulls(len(table)) if values is None else _plain(values)
        for step in self.steps[1:]:
            if values.type == pa.null():
                if step is None:
                    lengths.append(np.zeros(len(values), np.int64))
                    values, gaps = pa.nulls(0), gaps + len(values)
            elif step is None:
                lengths.append(np.asarray(pc.list_value_length(values).fill_null(0), np.int64))
                values, gaps = _plain(values.flatten()), gaps + values.null_count
            elif (index := values.type.get_field_index(step)) >= 0:
                values = _plain(values.flatten()[index])
            else:
                values = pa.nulls(len(values))
        return Found(values, lengths, gaps)

    def texts(self, values: Any) -> Any:
        """Of a `Json` feature: a string as it is, and any other value as its JSON."""
        texts = []
        for stored in values.to_pylist():
            value = _decoded(stored)
            if self.key is not None:
                value = (value or {}).get(self.key)
                stored = json.dumps(value, ensure_ascii=False)
            texts.append(value if value is None or isinstance(value, str) else stored)
        return pa.array(texts, pa.large_string())


def _plain(values: Any) -> Any:
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def _decoded(stored: str | None) -> Any:
    try:
        return None if stored is None else json.loads(stored)
    except (ValueError, RecursionError):
        return stored


def with_keys(leaf: Leaf, tables: Iterable[pa.Table]) -> list[Leaf]:
    """`datasets` stores objects as JSON where their keys differ, as the messages of chats do."""
    keys: dict[str, None] = {}
    for table in tables:
        for value in map(_decoded, leaf.find(table).values.drop_null().to_pylist()):
            if not isinstance(value, dict | None) or len(keys) > _MOST_KEYS:
                return [leaf]
            keys |= dict.fromkeys(value or ())
    return [dataclasses.replace(leaf, name=f"{leaf.name}/{k}", key=k) for k in keys] or [leaf]


def leaves_of(features: Any) -> list[Leaf]:
    schema = features.arrow_schema
    return [leaf for f in schema for leaf in _walk((f.name,), (), f.type, features[f.name])]


def _walk(
    steps: tuple[str | None, ...], sizes: tuple[int | None, ...], kind: Any, feature: Any
) -> Iterator[Leaf]:
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    name = "/".join(step for step in steps if step is not None)
    here = Leaf(name, steps, sizes, kind, feature)
    if shape := getattr(feature, "shape", None):  # Array2D and the like
        element, lists = datasets.Value(feature.dtype), [None] * len(shape)
        yield Leaf(name, (*steps, *lists), (*sizes, *shape), element.pa_type, element)
    elif pa.types.is_struct(kind) and not here.is_file:
        for child in kind:
            inner = feature[child.name] if isinstance(feature, dict) else None
            yield from _walk((*steps, child.name), sizes, child.type, inner)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        size, inner = getattr(kind, "list_size", None), getattr(feature, "feature", None)
        yield from _walk((*steps, None), (*sizes, size), kind.value_type, inner)
    else:
        yield here
