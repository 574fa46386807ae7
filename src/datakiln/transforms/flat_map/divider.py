"""Calls a `flat_map`'s function, and stores its pieces as a `map` would store its results."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import MEDIA, Batch, Json, Record, Schema
from datakiln.core.user_code import USER_ERRORS, UserFunction, explain
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.records import is_packed, records
from datakiln.core.user_code.sketches import sketch
from datakiln.core.user_code.values import BadField, plain
from datakiln.core.work import PIECES, ROW, Work, name_of
from datakiln.transforms.map.calls import Calls, is_same
from datakiln.transforms.map.classes import with_known_classes
from datakiln.transforms.map.first_results import learn_schema
from datakiln.transforms.map.results import merge

_SKETCHED = 64
"""How many pieces of each first sample show the schema."""
_STORED_AT_ONCE = 256
_ID = re.compile(r"(^|[_/])id$")

_Divided = tuple[int, list[Record]]
"""A row, and the plain values of each of its pieces."""


class Divider:
    """Divides the rows of one batch."""

    def __init__(
        self,
        function: UserFunction,
        args: Json,
        given: Mapping[str, FieldOptions],
        batch: Batch,
        schema: Schema,
    ) -> None:
        self._function, self._args, self._given = function, args, given
        self._batch, self._schema = batch, schema
        self._calls = Calls(function, args, None, batch, schema, given)
        self._bad: dict[int, str] = {}
        self._has_media = any(map(is_packed, schema.values()))

    def apply(self, work: Work) -> Batch:
        """The rows that have pieces, with those under `PIECES`."""
        with self._function.running() as function:
            return self._stored(self._divided(function), work.after, work)

    def learn(self, work: Work) -> tuple[Batch, Schema]:
        """As `Transform.learn`. Pixels take much memory, so pieces with any are made again."""
        divided = []
        with self._function.running() as function:
            for row, pieces in self._divided(function):
                if pieces:
                    work.sketches[int(self._batch[ROW][row])] = self._sketches(row, pieces)
                if not pieces or not self._has_media:
                    divided.append((row, pieces))
        sketches = [
            {"before": work.sketches[row]["before"], "new": new}
            for row in sorted(work.sketches)
            for new in work.sketches[row]["pieces"]
        ]
        schema, name = self._schema, self._function.name
        after = learn_schema(name, schema, sketches, self._given) if sketches else schema
        after = with_known_classes(after, schema, self._given, work.known_classes)
        after = _with_content(schema, after, {key for each in sketches for key in each["new"]})
        return self._stored(divided, after, work), after

    def _sketches(self, row: int, pieces: list[Record]) -> Json:
        def sketched(values: Record) -> Json:
            return {n: sketch(n, v, self._given.get(n), schema.get(n)) for n, v in values.items()}

        schema = self._schema
        ((_, record),) = records(columns.take(self._batch, [row]), schema, {})
        old = {name: plain(value) for name, value in record.items()}
        new = [
            {name: v for name, v in piece.items() if not (name in old and is_same(v, old[name]))}
            for piece in pieces[:_SKETCHED]
        ]
        return {"before": sketched(old), "pieces": list(map(sketched, new))}

    def _divided(self, function: Any) -> Iterator[_Divided]:
        name = self._function.name
        for row, record in records(self._batch, self._schema, self._bad):
            originals = dict(record)
            try:
                pieces = [
                    self._changes(piece, originals)
                    for piece in _as_pieces(function(record, **self._args))
                ]
            except (BadField, _WrongResult) as error:
                raise KilnError(f"{name}, for {name_of(self._batch, row)}: {error}.") from None
            except USER_ERRORS as error:
                self._bad[row] = f"{name} raised {explain(error)}"
            else:
                yield row, pieces

    def _changes(self, piece: Any, originals: Record) -> Record:
        """Copied, since a generator may go on to change what it has yielded."""
        if not isinstance(piece, Mapping):
            raise _WrongResult(
                f"a piece is of type {type(piece).__name__}. Give a dict of fields for each, as "
                'in {"text": paragraph}'
            )
        new = {
            name: value.copy() if isinstance(value, np.ndarray) else value
            for name, value in piece.items()
            if not (isinstance(value, str) and value is originals.get(name))
        }
        return self._calls.plain_values(new)

    def _stored(self, divided: Iterable[_Divided], after: Schema, work: Work) -> Batch:
        stored: dict[int, list[Any]] = {}
        empty, most = [], 1 if self._has_media else _STORED_AT_ONCE
        for group in columns.batched(divided, lambda each: len(each[1]), _STORED_AT_ONCE, most):
            empty += [row for row, pieces in group if not pieces]
            if group := [each for each in group if each[1]]:
                stored |= self._store(group, after, work)
        work.changed = {PIECES}
        work.reject(self._batch, self._bad)
        work.leave_out(self._batch, dict.fromkeys(empty, f"{self._function.name} gave no pieces"))
        rows = [row for row in stored if row not in self._bad]
        return columns.take(self._batch, rows) | {PIECES: [stored[row] for row in rows]}

    def _store(self, group: list[_Divided], after: Schema, work: Work) -> dict[int, list[Any]]:
        parents = [row for row, pieces in group for _ in pieces]
        pieces = [piece for _, own in group for piece in own]
        repeated = columns.take(self._batch, parents)
        calls = Calls(self._function, self._args, None, repeated, self._schema, self._given)
        results = (([at], {n: [v] for n, v in piece.items()}) for at, piece in enumerate(pieces))
        own = dataclasses.replace(work, dropped=[])
        merged = merge(calls, results, after, self._given, own)
        if calls.bad:  # a sample is divided whole or not at all
            self._bad |= {parents[at]: reason for at, reason in calls.bad.items()}
            rest = [each for each in group if each[0] not in self._bad]
            return self._store(rest, after, work) if rest else {}
        names = sorted(own.changed & after.keys())
        bounds = columns.offsets([len(each) for _, each in group]).tolist()
        return {
            row: [str(stop - start), *([name, merged[name][start:stop]] for name in names)]
            for (row, _), start, stop in zip(group, bounds, bounds[1:], strict=False)
        }


class _WrongResult(Exception):
    """A mistake in the function, which no sample is to blame for."""


def _as_pieces(result: Any) -> Iterable[Any]:
    if isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable):
        kind = "None" if result is None else f"a value of type {type(result).__name__}"
        raise _WrongResult(f"it returned {kind}. Yield a dict for each piece, or return a list")
    return result


def _with_content(before: Schema, after: Schema, given: set[str]) -> Schema:
    """What tells the pieces of a sample apart is content, or they would all be copies."""
    new = [name for name, field in after.items() if name not in before and field.role == "derived"]
    main = [
        name
        for name in new
        if (after[name].kind in ("text", *MEDIA) or after[name].shape) and not _ID.search(name)
    ]
    if not (main or any(name in before and after[name].role == "content" for name in given)):
        main = new
    return after | {name: dataclasses.replace(after[name], role="content") for name in main}
