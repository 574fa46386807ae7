"""Turns one file into typed Arrow batches, and tells what it saw in it.

The facts of a file are JSON. Those of all files settle the schema, without any row being read.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import arrow
from datakiln.core.schema import Json, Role
from datakiln.sources.tables.cells import (
    GROUP,
    Block,
    OpenTable,
    Unreadable,
    called_twice,
    fold,
    matches,
    several_values,
)
from datakiln.sources.tables.fields import FILES, LABELS, NUMBERS
from datakiln.sources.tables.files import EmptyFile, open_table
from datakiln.sources.tables.identifiers import may_count_rows, risen
from datakiln.sources.tables.kinds.base import Cells, Converter
from datakiln.sources.tables.kinds.dates import Date
from datakiln.sources.tables.kinds.numbers import Number
from datakiln.sources.tables.kinds.plain import Bool, Text
from datakiln.sources.tables.kinds.undeclared import TEXT, StoredClasses, Undeclared
from datakiln.sources.tables.leaves import Leaf, leaves
from datakiln.sources.tables.options import field_name
from datakiln.sources.tables.read_options import Choices, Input, Reading, Wanted, roles_of

LINE = "_line"

_MOST_LISTS = {"label": 0, "labels": 1} | dict.fromkeys(FILES, 0)


def converter_for(name: str, facts: Json, reading: Reading, choice: str | None = None) -> Converter:
    """`facts` has the column's `kind`, and whatever else `Parser` says of it."""
    kind = facts["kind"]
    if kind in NUMBERS:
        return Number(name, kind, reading.decimal, choice)
    if kind == "date":
        return Date(name, facts["format"], choice)
    if kind == "bool":
        return Bool(name)
    if kind == "classes":
        return StoredClasses(name, facts["class_names"])
    text = Text(name, reading.compose and kind in ("text", None), facts["required"])
    return text if kind else Undeclared(name, reading.decimal, text, choice)


def content_of(facts: Json) -> list[str]:
    """The fields that would be content if this file were the only one."""
    columns = facts.get("columns", {})
    given = {name: each["role"] for name, each in columns.items()}
    roles = roles_of(given, [name for name, each in columns.items() if not each["sizes"]], [facts])
    return [name for name, role in roles.items() if role == "content"]


class Parser:
    def __init__(self, source: Input, reading: Reading, choices: Choices) -> None:
        self._source, self._reading, self._choices = source, reading, choices
        self._wanted = {each.option: (name, each) for name, each in reading.fields.items()}
        self._converters: dict[str, Converter] = {}
        self._group = Text("group", required=True)
        self._columns: dict[str, Json] = {}
        self._bad: list[tuple[int, str]] = []
        self._rows = 0
        self.facts: Json = {"rows": 0, "bad": [], "notes": [], "columns": {}}
        """Complete once the batches are read."""

    def parse(self, add: Callable[[Any], None]) -> Json:
        for batch in self.batches():
            add(batch)
        return self.facts

    def batches(self) -> Iterator[Any]:
        """Without the bad rows. A column that has nothing but nulls may be absent."""
        file, request = self._source.file, self._reading.request
        constants = self._partitions()
        kept = [column for column in self._reading.keep if isinstance(column, str)]
        as_text = [name for name, choice in self._choices.columns.items() if choice == TEXT]
        request = dataclasses.replace(
            request,
            columns={key: each for key, each in request.columns.items() if key not in constants},
            texts=(*request.texts, *kept, *as_text),
            json_type=self._choices.json_type,
        )
        try:
            with open_table(file.path, request, file.given) as table:
                for block in table.blocks:
                    batch = self._convert(block, table, constants) if len(block.lines) else None
                    self._bad += sorted(block.faults.items())
                    del block
                    if batch:
                        yield batch
                    del batch
                self._check_inner(table)
        except EmptyFile as error:
            self.facts["empty"] = str(error).removeprefix(file.given)
            return
        self.facts = {
            "rows": self._rows,
            "bad": self._bad,
            "notes": table.notes,
            "columns": {n: c | self._converters[n].facts for n, c in self._columns.items()},
            "unit": table.unit,
            "class_names": table.class_names,
            "json_types": table.json_types,
        }

    def _partitions(self) -> dict[str, str]:
        """By their keys in `Block.columns`."""
        found, request = self._source.partitions, self._reading.request
        if not request.columns:
            return found
        folded = {fold(name): value for name, value in found.items()}
        names = {key: fold(each) for key, each in request.columns.items() if isinstance(each, str)}
        return {key: folded[name] for key, name in names.items() if name in folded}

    def _check_inner(self, table: OpenTable) -> None:
        found = {each["key"] for each in self._columns.values() if each["found"]}
        for key in table.inner.keys() & self._wanted.keys() - found if self._rows else ():
            column = self._reading.request.columns[key]
            raise Unreadable(f"has no column {column!r}. Set `{key}` to one that it has.")

    def _convert(self, block: Block, table: OpenTable, constants: dict[str, str]) -> Any:
        count, found = len(block.lines), {}
        self._rows += count
        own = set(map(fold, block.columns)) if constants else set()
        given = [(key, column, table.delimiter) for key, column in block.columns.items()]
        given += [(k, pa.repeat(v, count), ",") for k, v in constants.items() if fold(k) not in own]
        keys = [key for key, _, _ in given]
        kept = {at for column in self._reading.keep for at in matches(keys, column)}
        for at, (key, column, delimiter) in enumerate(given):
            cells = Cells(block.lines, block.faults, delimiter, table.is_workbook)
            if self._wanted and key not in self._wanted:
                if key == GROUP:
                    found["_group"] = self._groups(_within(column, table.inner.get(key))[0], cells)
                continue
            top, wanted = self._field_of(key, at in kept, table)
            for leaf in _within(column, table.inner.get(key)):
                name = "/".join([top, *leaf.path])
                if wanted.required or wanted.kind in _MOST_LISTS:
                    name, leaf = top, self._single(leaf, wanted, cells)
                if self._columns.get(name, {"key": key})["key"] != key:
                    raise called_twice(name)
                if (values := self._values(name, top, wanted, leaf, cells, table)) is not None:
                    found[name] = values
                if self._is_group(name, at):
                    found["_group"] = self._groups(leaf, cells)
        if table.delimiter is not None:
            self._offer_floats(table, block)
        found[LINE] = arrow.from_numpy(block.lines)
        batch = pa.RecordBatch.from_arrays(list(found.values()), names=list(found))
        if block.faults:
            return batch.filter(arrow.from_numpy(~np.isin(block.lines, list(block.faults))))
        return batch

    def _offer_floats(self, table: OpenTable, block: Block) -> None:
        """A column of groups needs its spelling."""
        table.floats.clear()
        for at, (name, facts) in enumerate(self._columns.items()):
            if self._converters[name].takes_floats and not self._is_group(name, at):
                table.floats.update({facts["key"]} & block.columns.keys())

    def _field_of(self, key: str, kept: bool, table: OpenTable) -> tuple[str, Wanted]:
        if self._wanted:
            name, wanted = self._wanted[key]
            is_index = key in table.index and not wanted.role
            return name, wanted._replace(role="identifier") if is_index else wanted
        role: Role | None = "identifier" if kept or key in table.index else None
        kind = "text" if kept else "classes" if key in table.class_names else ""
        name = field_name(key)
        return self._choices.names.get(name, name), Wanted(
            key, kind, "target" if kind == "classes" else role
        )

    def _single(self, leaf: Leaf, wanted: Wanted, cells: Cells) -> Leaf:
        """The leaf of a kind that cannot be nested. If it is, every row is bad."""
        if not leaf.path and len(leaf.levels) <= _MOST_LISTS.get(wanted.kind, 0):
            return leaf
        reason = several_values(str(self._reading.request.columns[wanted.option]))
        for at in range(len(cells.lines)):
            cells.fault(at, reason)
        return Leaf((), pa.nulls(len(cells.lines)), ())

    def _values(
        self, name: str, top: str, wanted: Wanted, leaf: Leaf, cells: Cells, table: OpenTable
    ) -> Any:
        sizes = [level.size for level in leaf.levels]
        if name not in self._columns:
            facts: Json = {"key": wanted.option, "top": top, "role": wanted.role, "rows": 0}
            facts |= {"kind": wanted.kind or None, "format": wanted.format, "sizes": sizes}
            facts |= {"required": wanted.required, "found": False, "null_depth": -1}
            facts["span"] = [] if not wanted.role and may_count_rows(name) else None
            if wanted.kind == "classes":
                facts["class_names"] = table.class_names[wanted.option]
            choice = self._choices.columns.get(name)
            self._columns[name] = facts
            self._converters[name] = converter_for(name, facts, self._reading, choice)
        facts, is_null = self._columns[name], leaf.values.type == pa.null()
        facts["rows"] += len(cells.lines)
        if leaf.values.null_count:
            facts["null_depth"] = max(facts["null_depth"], len(sizes))
        facts["sizes"] = widest(facts["sizes"], sizes)
        facts["found"] |= not is_null
        inner = cells._replace(lines=leaf.spread(cells.lines))
        values = self._converters[name].convert(leaf.values, inner)
        facts["span"] = risen(facts["span"], values)
        # A null may turn out to stand for a list, and an empty list for one of lists.
        if is_null and not (leaf.levels and len(values)) and wanted.kind not in (*LABELS, *FILES):
            return None
        return leaf.nest(values)

    def _is_group(self, name: str, position: int) -> bool:
        group = self._reading.group
        if isinstance(group, int):
            return group == position
        return group is not None and (
            name == group or (not self._wanted and fold(name) == fold(group))
        )

    def _groups(self, leaf: Leaf, cells: Cells) -> Any:
        if leaf.levels or (leaf.path and self._reading.group is None):
            raise Unreadable(f"has several values a row in the column that `{GROUP}` names.")
        return pc.utf8_trim_whitespace(self._group.convert(leaf.values, cells))


def widest(one: list[int | None], other: list[int | None]) -> list[int | None]:
    """The sizes of the lists that hold both. Where one has fewer levels, it has only nulls."""
    if len(one) != len(other):
        return [None] * max(len(one), len(other))
    return [size if size == same else None for size, same in zip(one, other, strict=True)]


def _within(column: Any, way: str | None) -> list[Leaf]:
    """A column's leaves, or those at the end of a way such as `title` or `author/name`."""
    found = list(leaves(column))
    if way:
        steps = tuple(way.split("/"))
        inner = [leaf for leaf in found if leaf.path[: len(steps)] == steps]
        found = [leaf._replace(path=leaf.path[len(steps) :]) for leaf in inner]
    return found or [Leaf((), pa.nulls(len(column)), ())]
