"""JSON Lines, and a JSON array of objects.

Python's json reads the first objects, and any chunk that Arrow refuses. Arrow is told each type
that was seen so far and guesses none, since it would take strings for dates.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from datakiln.core import arrow
from datakiln.core.columns import batched
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables import json_types
from datakiln.sources.tables.cells import (
    HEAD_ROWS,
    Block,
    Empty,
    OpenTable,
    Request,
    Unreadable,
    fold,
    locate_nested,
    several_values,
    undecoded,
)
from datakiln.sources.tables.chunks import Utf8File
from datakiln.sources.tables.json_values import LONG, Value, first_of, of_array, of_lines
from datakiln.sources.tables.leaves import leaves

_BLOCK_ROWS = 20_000
_LONG_INT = r"[-:,\[ ]\d{16,}[,}\] ]"


def read(file: Utf8File, suffix: str, request: Request) -> OpenTable:
    is_array = file.reader()(4096).lstrip().startswith(b"[")
    items = of_array(file) if is_array else []
    head = items[:HEAD_ROWS] if is_array else first_of(file.chunks())
    objects = [value for _, value, _ in head if isinstance(value, dict)]
    if not any(objects):
        problem = Unreadable if head else Empty
        raise problem('holds no JSON objects. Give one a line, as in {"text": "Fine."}.')
    alone = suffix == ".json" and not is_array and len(head) == 1 and not request.columns
    if alone and any(isinstance(value, dict | list) for value in objects[0].values()):
        raise Unreadable(
            "is one JSON object, which may hold a whole table. Give an array of objects or one "
            'object a line, as pandas does with orient="records". If it is one row, end its name '
            "in .jsonl."
        )
    rows = _Rows(objects, request)
    rows.block(head, learn_only=True)
    if is_array:
        blocks: Iterator[Block] = map(rows.block, batched(items, bool, _BLOCK_ROWS, _BLOCK_ROWS))
    else:
        blocks = rows.blocks(file.chunks())
    inner = {key: way for key, (_, way) in rows.ways.items() if way}
    return OpenTable(blocks, "item" if is_array else "line", inner=inner, json_types=rows.used)


class _Rows:
    """Turns objects into blocks, and keeps the type of all that it has seen."""

    def __init__(self, head: list[dict[str, Any]], request: Request) -> None:
        self._request = request
        self._fold = functools.lru_cache(4096)(fold)
        self.ways = locate_nested(self._column_names(head), request)
        self._names = {key: name for key, (name, _) in self.ways.items()}
        self._folded = {self._fold(name): name for name in self._names.values()}
        self._single = [key for key in request.single if key in self.ways and not self.ways[key][1]]
        self._type: dict[str, Any] = dict.fromkeys(self._names)
        """By the keys of `Block.columns`."""
        if request.json_type:
            given = request.json_type
            self._type |= {
                key: given[key] for key in given if key in self.ways or not request.columns
            }
            self._names = {key: self._names.get(key, key) for key in self._type}
        self.used: list[Any] = []

    def _column_names(self, head: list[dict[str, Any]]) -> list[str]:
        """Spellings of a key are one column, unless an object has several of them."""
        spellings: dict[str, list[str]] = {}
        for key in dict.fromkeys(itertools.chain.from_iterable(head)):
            if not UNDECODED.search(key):
                spellings.setdefault(self._fold(key), []).append(key)
        names = []
        for keys in spellings.values():
            if len(keys) > 1 and any(len(each.keys() & keys) > 1 for each in head):
                names += keys
            else:
                names += [key for key in keys if key in self._request.columns.values()] or keys[:1]
        return names

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[Block]:
        line = 1
        for chunk in chunks:
            if block := self._by_arrow(chunk, line):
                del chunk
                line += len(block.lines)
                yield block
                continue
            lines = chunk.splitlines()
            del chunk
            for start in range(0, len(lines), _BLOCK_ROWS):
                yield self.block(of_lines(lines[start : start + _BLOCK_ROWS], line + start))
            line += len(lines)

    def _by_arrow(self, chunk: bytes, first: int) -> Block | None:
        """The block, if each line is an object with nothing new in it."""
        codes = np.frombuffer(chunk, np.uint8)
        starts = np.flatnonzero(codes[:-1] == ord("\n")) + 1
        if np.diff(starts, prepend=0, append=len(chunk)).max() > LONG:
            return None
        types = {self._names[key]: kind for key, kind in self._type.items()}
        alike = all(types[self._names[key]] == kind for key, kind in self._type.items())
        if not alike or chunk[:1] != b"{" or (codes[starts] != ord("{")).any():
            return None
        # Arrow would pass over new keys within the requested columns, too.
        skips = bool(self._request.columns) and "{" not in repr(list(types.values()))
        try:
            schema = pa.schema(json_types.arrow_type(types))
            if self._request.columns and not skips:
                schema = self._with_others(schema, chunk)
            table = pyarrow.json.read_json(
                pa.BufferReader(chunk),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=schema, unexpected_field_behavior="ignore" if skips else "error"
                ),
            )
            # Older releases of Arrow give a broken array for a list of nulls.
            table.validate(full=not chunk.isascii())
        except (pa.ArrowException, UnicodeError, RecursionError):
            return None
        found = {name: table[name] for name in types}
        gaps = [name for name, column in found.items() if column.null_count]
        if len(table) != len(starts) + 1 or any(self._names[k] in gaps for k in self._required):
            return None
        if skips and any(_spelled_otherwise(name, chunk) for name in gaps):
            return None
        whole = {
            n: c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for n, c in found.items()
        }
        if any(map(_may_be_rounded, whole.values())) and _count(_LONG_INT, chunk):
            return None
        self._note_type()
        columns = {key: whole[name] for key, name in self._names.items()}
        return Block(np.arange(first, first + len(table)), columns, {})

    def _with_others(self, schema: Any, chunk: bytes) -> Any:
        """The schema with the columns that are not requested, as the first lines have them."""
        others: Any = {}
        for _, value, _ in first_of([chunk]):
            if isinstance(value, dict):
                rest = {key: value[key] for key in value if self._fold(key) not in self._folded}
                try:
                    others = json_types.merged(others, json_types.type_of(rest))
                except Unreadable:
                    return schema
        return pa.schema([*schema, *json_types.arrow_type(others)])

    @property
    def _required(self) -> list[str]:
        return [key for key in self._request.required if key in self._names]

    def block(self, values: Iterable[Value], learn_only: bool = False) -> Block:
        rows: dict[int, dict[str, Any]] = {}
        faults = {}
        kind, required = self._type, self._required
        for number, value, suspect in values:
            row = self._row(value, suspect, required)
            if isinstance(row, str):
                faults[number] = row
                continue
            try:
                kind = json_types.merged(kind, json_types.type_of(row))
                rows[number] = row
            except RecursionError:
                faults[number] = f"it is nested over {json_types.DEEPEST} levels deep"
        self._type = kind | {
            key: json_types.spelled_out(kind[key]) for key in self._request.texts if key in kind
        }
        self._names = {key: self._names.get(key, key) for key in self._type}
        if learn_only:
            return Block(np.zeros(0, np.int64), {}, {})
        self._note_type()
        columns = {
            key: json_types.to_arrow([row.get(key) for row in rows.values()], each)
            for key, each in self._type.items()
        }
        return Block(np.fromiter(rows, np.int64, len(rows)), columns, faults)

    def _note_type(self) -> None:
        if self._type not in self.used[-1:]:
            self.used.append(self._type)

    def _row(self, value: Any, suspect: bool, required: list[str]) -> dict[str, Any] | str:
        """The values by the keys of `Block.columns`, or the reason why there are none."""
        if isinstance(value, json.JSONDecodeError):
            return f"not valid JSON: {value.msg.removesuffix(' at')} at column {value.colno}"
        if not isinstance(value, dict):
            return "not a JSON object"
        row = {key: value[name] for key, name in self._names.items() if name in value}
        if len(row) < len(self._names) or (not self._request.columns and len(row) < len(value)):
            row = self._respelled(value)
        for key in required:
            if key not in row:
                return f"no key {self._names[key]!r}; it has {list(value)[:40]}"
        for key in self._single:
            if isinstance(row.get(key), list | dict):
                return several_values(self._names[key])
        for key, item in row.items() if suspect else ():
            if UNDECODED.search(json.dumps([key, item], ensure_ascii=False, default=len)):
                return undecoded(UNDECODED.sub("?", self._names.get(key, key)))
        return row

    def _respelled(self, value: dict[str, Any]) -> dict[str, Any]:
        known, named = set(self._names.values()), {}
        for key, item in value.items():
            usual = key if key in known else self._folded.get(self._fold(key), key)
            named[key if usual in value else usual] = item
        if not self._request.columns:
            return named
        return {key: named[name] for key, name in self._names.items() if name in named}


def _spelled_otherwise(name: str, chunk: bytes) -> bool:
    """Whether some line has a key that differs from this one in its case or spacing."""
    letters = (f"\\x{{{ord(letter):x}}}" for letter in fold(name))
    pattern = '(?i)"[ _-]*' + "[ _-]*".join(letters) + r'[ _-]*"\s*:'
    return _count(pattern, chunk) > chunk.count(
        json.dumps(name, ensure_ascii=False).encode() + b":"
    )


def _may_be_rounded(column: Any) -> bool:
    floats = (leaf.values for leaf in leaves(column) if leaf.values.type == pa.float64())
    return any((np.abs(arrow.numbers(each)) >= json_types.EXACT).any() for each in floats)


def _count(pattern: str, chunk: bytes) -> int:
    """Arrow's regular expressions are many times quicker than Python's."""
    buffers = [None, pa.py_buffer(np.array([0, len(chunk)], np.int32)), pa.py_buffer(chunk)]
    text = pa.Array.from_buffers(pa.string(), 1, buffers)
    return int(pc.count_substring_regex(text, pattern)[0].as_py())
