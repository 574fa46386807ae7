"""Turns one file of chats into a part."""

import contextlib
import itertools
import json
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from datakiln.core import arrow, chats
from datakiln.core.parts import PartWriter
from datakiln.core.schema import Json
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables import json_values
from datakiln.sources.tables.cells import Block, OpenTable, Request, as_text, fold, undecoded
from datakiln.sources.tables.chunks import Utf8File
from datakiln.sources.tables.conversations import (
    Broken,
    conversations_of,
    tools_of,
    with_own_columns,
)
from datakiln.sources.tables.files import EmptyFile, open_table
from datakiln.sources.tables.read_options import Input

_BLOCK_ROWS = 2000
_OBJECTS = ""
"""The only column of a block of JSON."""


class _Chat(NamedTuple):
    line: int
    conversations: dict[str, list[Json]]
    cells: dict[str, str]


class ChatFile:
    """Reads the chats of one table.

    Args:
        renamed: The file's column for each name that the layouts use.
        kept: The file's column for each further field of text.
    """

    def __init__(
        self,
        source: Input,
        request: Request,
        renamed: Mapping[Any, str | int],
        kept: Mapping[str, str | int],
        compose: bool,
    ) -> None:
        self._source, self._request, self._compose = source, request, compose
        self._renamed, self._kept = renamed, kept
        self._groups: tuple[str, ...] = ()
        self._used: set[str] = set()
        self._bad: list[tuple[int, str]] = []

    def parse(self, writer: PartWriter) -> Json:
        """Add the good rows, and give the part's facts."""
        file, unit, notes = self._source.file, "line", []
        try:
            with open_table(file.path, self._request, file.given, _read_json) as table:
                for block in table.blocks:
                    self._bad += block.faults.items()
                    if found := list(self._chats(block)):
                        writer.add(self._to_arrow(found))
                unit, notes = table.unit, table.notes
        except EmptyFile:
            pass
        writer.content = ["_content"]
        facts = {"unit": unit, "notes": notes, "bad": sorted(self._bad)}
        return facts | {"groups": self._groups, "used": sorted(self._used)}

    def _chats(self, block: Block) -> Iterator[_Chat]:
        for line, row in zip(block.lines.tolist(), _rows(block), strict=True):
            if line in block.faults:
                continue
            try:
                yield self._chat(line, self._source.partitions | row if self._kept else row)
            except Broken as error:
                self._bad.append((line, str(error)))

    def _chat(self, line: int, given: Json) -> _Chat:
        row = {key.strip().lower(): value for key, value in given.items()}
        if self._renamed:
            own = {name: _cell(given, column) for name, column in self._renamed.items()}
            row = with_own_columns(row, own)
        found, tools = conversations_of(row), tools_of(row)
        cells = {name: as_text(_cell(given, column)) for name, column in self._kept.items()}
        if "_group" in cells and not cells["_group"].strip():
            raise Broken("it has no value in the column that `holdout.group_by` names")
        self._groups = self._groups or tuple(found)
        if self._groups != tuple(found):
            raise Broken("the file mixes chats and preference pairs. Make a dataset of each")
        for message in itertools.chain(*found.values()) if self._compose else ():
            message["content"] = unicodedata.normalize("NFC", message["content"])
        return _Chat(line, found, cells | {chats.TOOLS: _json(tools)})

    def _to_arrow(self, found: list[_Chat]) -> pa.RecordBatch:
        """Every key has its column, so that a row stays the same when another file brings one."""
        arrays, contents = {}, [xxhash.xxh3_128() for _ in found]
        for group in self._groups:
            each = [chat.conversations[group] for chat in found]
            messages = [_cells(m) if len(m) > 2 else m for turns in each for m in turns]
            used = set(itertools.chain.from_iterable(messages))
            bounds = arrow.from_numpy(arrow.short_offsets(list(map(len, each))))
            empty = arrow.from_texts([""] * len(messages))
            for key in chats.KEYS:
                texts = [message.get(key, "") for message in messages] if key in used else None
                values = empty if texts is None else arrow.from_texts(texts)
                arrays[f"{group}/{key}"] = pa.ListArray.from_arrays(bounds, values)
            self._used |= {f"{group}/{key}" for key in used}
            for content, turns in zip(contents, each, strict=True):
                content.update("\1".join(map(_identity, turns)).encode() + b"\2")
        for name in found[0].cells:
            arrays[name] = arrow.from_texts([chat.cells[name] for chat in found])
        if any(chat.cells[chats.TOOLS] != "null" for chat in found):
            self._used.add(chats.TOOLS)
        for content, chat in zip(contents, found, strict=True):
            content.update(chat.cells[chats.TOOLS].encode())
        arrays["_content"] = arrow.from_texts([f"#{each.hexdigest()}" for each in contents])
        arrays["_line"] = arrow.from_numpy(np.array([chat.line for chat in found]))
        return pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))


def holds_chats(path: str, name: str) -> bool:
    """Whether most of a table's first rows are chats. With a `label`, they are for a classifier."""
    with open_table(path, Request(), name, _read_json) as table:
        rows = [row for block in itertools.islice(table.blocks, 1) for row in _rows(block)[:100]]
    found = 0
    for given in rows:
        row = {k.strip().lower(): v for k, v in given.items()} if isinstance(given, dict) else {}
        with contextlib.suppress(Broken):
            found += bool(conversations_of(row)) and "label" not in row
    return 2 * found > len(rows)


def _identity(message: Json) -> str:
    said = f"{message['role']}\0{message['content']}"
    return said if len(message) == 2 else said + json.dumps(message, sort_keys=True, default=str)


def _cell(row: Json, column: str | int) -> Any:
    if isinstance(column, int):
        return next(itertools.islice(row.values(), column, None), None)
    if column in row:
        return row[column]
    outer, _, inner = column.partition("/")
    if inner and isinstance(row.get(outer), dict):
        return _cell(row[outer], inner)
    return next((value for key, value in row.items() if fold(key) == fold(column)), None)


def _cells(message: Json) -> dict[str, str]:
    """A message's keys as texts."""
    cells = {key: message[key] for key in chats.TEXT_KEYS if isinstance(message.get(key), str)}
    cells |= {key: _json(message[key]) for key in ("tool_calls", "weight") if key in message}
    other = {key: value for key, value in message.items() if key not in cells}
    return cells | {"other": _json(other)} if other else cells


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_as_json)


def _as_json(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)


def _rows(block: Block) -> list[Json]:
    if isinstance(objects := block.columns.get(_OBJECTS), list):
        return objects
    cells = zip(*(column.to_pylist() for column in block.columns.values()), strict=True)
    return [_without_nulls(dict(zip(block.columns, row, strict=True))) for row in cells]


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object all the keys that any has."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _read_json(file: Utf8File, suffix: str, request: Request) -> OpenTable:
    """Objects as they are. Columns of one type would change the arguments of tool calls."""
    is_array = file.reader()(4096).lstrip().startswith(b"[")
    values = iter(json_values.of_array(file) if is_array else _lines(file))
    batches = iter(lambda: list(itertools.islice(values, _BLOCK_ROWS)), [])
    return OpenTable(map(_block, batches), "item" if is_array else "line")


def _lines(file: Utf8File) -> Iterator[json_values.Value]:
    first = 1
    for chunk in file.chunks():
        lines = chunk.splitlines()
        yield from json_values.of_lines(lines, first)
        first += len(lines)


def _block(values: list[json_values.Value]) -> Block:
    faults = {}
    for number, value, suspect in values:
        if isinstance(value, json.JSONDecodeError):
            why = value.msg.removesuffix(" at")
            faults[number] = f"not valid JSON: {why} at column {value.colno}"
        elif not isinstance(value, dict):
            faults[number] = "not a JSON object"
        elif suspect and UNDECODED.search(_json(value)):
            faults[number] = undecoded("chat")
    lines = np.array([each.number for each in values])
    return Block(lines, {_OBJECTS: [each.value for each in values]}, faults)
