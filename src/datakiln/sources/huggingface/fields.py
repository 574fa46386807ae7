"""One field for each leaf, which holds its values from all files of all splits."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Audio, Image

from datakiln.core import arrow, columns
from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import UNLABELLED, Array, Column, Field, label_field, text_field
from datakiln.sources._spellings import Lookup, with_classes
from datakiln.sources.huggingface.leaves import Found, Leaf
from datakiln.sources.huggingface.parts import Part
from datakiln.sources.tables.kinds.base import Cells
from datakiln.sources.tables.kinds.plain import spelled
from datakiln.sources.tables.leaves import nested

_IGNORED = -100
"""The label that PyTorch's losses pass over."""
_EXACT = 1 << 53
"""A float64 holds every whole number up to this."""


def join(parts: Sequence[Part], declared: Sequence[Leaf]) -> list["Joined"]:
    """`declared` are the leaves of the card's features."""
    having: dict[str, dict[Part, Leaf]] = {}
    for part in parts:
        if having and part.leaves and not any(leaf.name in having for leaf in part.leaves):
            raise KilnError(
                f"{part.name} has none of the columns of {parts[0].name}. If it holds no rows of "
                "the dataset, name it in `ignore`."
            )
        for leaf in part.leaves:
            having.setdefault(leaf.name, {})[part] = leaf
    card = {leaf.name: leaf for leaf in declared}
    order = {name: at for at, name in enumerate(card)}
    outer = {name[:at] for name in having for at, letter in enumerate(name) if letter == "/"}
    return [
        Joined(having[name], card.get(name))
        for name in sorted(having, key=lambda name: order.get(name, len(order)))
        if name not in outer or any(leaf.type != pa.null() for leaf in having[name].values())
    ]


class Joined:
    def __init__(self, leaves: dict[Part, Leaf], declared: Leaf | None) -> None:
        self._leaves = {p: leaf for p, leaf in leaves.items() if leaf.type != pa.null()}
        own = list(self._leaves.values()) or [max(leaves.values(), key=lambda x: len(x.sizes))]
        self._usual, self.name = own[0], own[0].name
        if declared and len(declared.sizes) != len(own[0].sizes):
            declared = None
        # Where some file says what its values are, the plain ones of the others are the same.
        leaf = next((x for x in own if x.is_file or x.class_names), own[0])
        if declared and (declared.is_file or not leaf.is_file) and declared.type != pa.null():
            leaf = declared if declared.class_names or not leaf.class_names else leaf
        self.feature, self.is_file = leaf.feature, leaf.is_file
        self._type = self._common_type(leaf, leaf is declared)
        self._sizes = list(leaf.sizes)
        self._names, self._numbers = self._classes(declared)
        self._missing = self._missing_lists = 0
        self._is_long = False

    def _common_type(self, leaf: Leaf, declared: bool) -> Any:
        try:
            if len({len(each.sizes) for each in self._leaves.values()}) > 1:
                raise pa.ArrowInvalid("only some are lists")
            if declared or leaf.is_file or leaf.class_names or not self._leaves:
                return leaf.type
            schemas = [pa.schema([("value", each.type)]) for each in self._leaves.values()]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            kinds = {(str(x.type), len(x.sizes)): part.name for part, x in self._leaves.items()}
            raise KilnError(
                f"{abridge(list(kinds.values()))} differ in the type of {self.name}. Export them "
                "alike, or make a dataset of each with `splits`."
            ) from None

    def _classes(self, declared: Leaf | None) -> tuple[tuple[str, ...], dict[Part, Array]]:
        """Their names, and the number that each stored one stands for. They match by name."""
        stored = {part: x.class_names for part, x in self._leaves.items() if x.class_names}
        named = {part: names for part, names in stored.items() if not _are_numbers(names)}
        names = tuple(declared.class_names or ()) if declared else ()
        if named and _are_numbers(names):
            names = ()
        stated, numbers = names, {}
        for part, own in named.items():
            names, found = with_classes(names, own) if names else (tuple(own), range(len(own)))
            if stated and names != stated:
                raise KilnError(
                    f"{part.name} calls the classes of {self.name} {abridge(own)}, and the card "
                    f"{abridge(stated)}. Correct `dataset_info` in the card."
                )
            numbers[part] = np.array(found, np.int64)
        count = max(map(len, stored.values()), default=0)
        return names or tuple(map(str, range(count))), numbers

    def _find(self, part: Part, table: pa.Table) -> Found:
        leaf = self._leaves.get(part, self._usual)
        found = leaf.find(table)
        values = leaf.texts(found.values) if leaf.is_json else found.values
        is_number = arrow.is_number(self._type) and not self._names
        if arrow.is_string(values.type) and (self.is_file or self._names or is_number):
            values = pc.if_else(pc.equal(values, ""), None, values)  # an empty cell
            values = pc.utf8_trim_whitespace(values).cast(self._type) if is_number else values
        return found._replace(values=values)

    def survey(self, part: Part, table: pa.Table) -> None:
        """Call this on all rows before asking for the field, which must be able to hold them."""
        values, lengths, missing_lists = self._find(part, table)
        self._missing += values.null_count
        self._missing_lists += missing_lists
        pairs = zip(self._sizes, lengths, strict=True)
        self._sizes = [size if (found == size).all() else None for size, found in pairs]
        if pa.types.is_integer(values.type) and values.null_count < len(values):
            least, most = pc.min_max(values).as_py().values()
            self._is_long |= max(-least, most) > _EXACT

    @property
    def _is_optional(self) -> bool:
        """Whether each value becomes a list of none or one, since nothing can stand for a gap."""
        is_long = self._is_long and pa.types.is_integer(self._type) and not self._names
        return bool(self._missing and (self.is_file or is_long))

    def field(self) -> Field:
        field = self._single()
        if self._is_optional:
            field = dataclasses.replace(field, depth=1, meta={"optional": True})
        return nested(field, self._sizes)

    def _single(self) -> Field:
        if self._names:
            return label_field(self._names)
        if isinstance(self.feature, Image):
            return Field("image", "uint8", (None, None, 3), encoding="image")
        if isinstance(self.feature, Audio):
            return Field("audio", "float32", (None,))
        if self.is_file or "binary" in str(self._type):
            return Field("bytes", "bytes")
        is_whole = pa.types.is_integer(self._type) or pa.types.is_boolean(self._type)
        if is_whole and self._missing and not self._is_optional:
            return Field("tensor", "float64")
        if is_whole or pa.types.is_floating(self._type):
            return Field("tensor", np.dtype(self._type.to_pandas_dtype()).name)
        return text_field()

    def gap_note(self) -> str | None:
        """What has become of the values that are None."""
        field, notes = self._single(), []
        if self._missing and field.kind != "label":
            now = "are NaN" if field.kind == "tensor" else "are empty"
            now = "make it a list of no value or one" if self._is_optional else now
            notes.append(f"{self._missing:,} missing values, which {now}")
        if self._missing_lists:
            notes.append(f"{self._missing_lists:,} missing lists, which are empty")
        return f"{self.name} has {', and '.join(notes)}" if notes else None

    def read(self, part: Part, table: pa.Table) -> tuple[Column, list[Array], dict[int, str]]:
        """The values of all rows end to end, the lengths of their lists, and why any is bad."""
        values, lengths, _ = self._find(part, table)
        field = self._single()
        if self._is_optional:
            lengths, values = (
                [*lengths, np.asarray(values.is_valid(), np.int64)],
                values.drop_null(),
            )
        if self.is_file:
            cells = values.to_pylist()
            return [c if isinstance(c, dict) else {"path": str(c)} for c in cells], lengths, {}
        if self._names:
            labels, bad = self._labels(part, values)
            return labels, lengths, bad
        if pa.types.is_duration(values.type):  # whose count alone does not tell its unit
            values = spelled(values, self.name, Cells(np.arange(len(values)), {}, None))
        if field.dtype == "str":
            return values.cast(pa.large_string()).fill_null("").to_pylist(), lengths, {}
        if field.dtype == "bytes":
            return values.cast(pa.large_binary()).fill_null(b"").to_pylist(), lengths, {}
        values = values.cast(pa.from_numpy_dtype(np.dtype(field.dtype)))
        return np.asarray(values.to_numpy(zero_copy_only=False)), lengths, {}

    def _labels(self, part: Part, values: Any) -> tuple[Array, dict[int, str]]:
        numbers = self._numbers.get(part, np.arange(len(self._names)))
        if arrow.is_string(values.type):
            cells, find = values.to_pylist(), Lookup(self._names).find
            known = {cell: _number(cell, find(cell), len(numbers)) for cell in set(cells) - {None}}
            stored = np.array([known.get(cell, UNLABELLED) for cell in cells], np.int64)
        else:
            stored = np.asarray(values.cast(pa.int64()).fill_null(UNLABELLED))
        stored = np.where(stored == _IGNORED, UNLABELLED, stored)
        wrong = (stored < UNLABELLED) | (stored >= len(numbers))
        bad = {
            at: f"is {values[at].as_py()!r}, and there are {len(numbers)} classes"
            f" ({abridge(self._names, 5)})"
            for at in np.flatnonzero(wrong).tolist()
        }
        return np.append(numbers, UNLABELLED)[np.where(wrong, UNLABELLED, stored)], bad

    def nest(self, values: Any, lengths: list[Array]) -> Column:
        """The column of what `read` gave."""
        depth = self.field().depth
        for level in reversed(range(depth, len(lengths))):
            values = columns.group(values, lengths[level], self._sizes[level])
        column: Column = columns.unflatten(values, lengths[:depth]) if depth else values
        return column


def _are_numbers(names: Sequence[str]) -> bool:
    """Such are the names of a `ClassLabel` that was given only a count."""
    return all(name == str(number) for number, name in enumerate(names))


def _number(cell: str, found: int | None, classes: int) -> int:
    """A cell has a class's name or its number. Any other gets one that is out of range."""
    if found is not None:
        return found
    return int(cell) if re.fullmatch(r"\s*-?[0-9]{1,9}\s*", cell) else classes
