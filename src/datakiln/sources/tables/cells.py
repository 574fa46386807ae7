"""What is asked of a table, what it gives, and how columns are found by name."""

import dataclasses
import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import Array
from datakiln.core.system.charsets import UNDECODED

Grid: TypeAlias = Sequence[tuple[int, list[str]]]
"""The first rows of a table that are not empty, with their numbers."""

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

LONGEST_CELL = 64 << 20
"""In characters."""
LONGEST_ROW = 128 << 20
"""In bytes: of a line, of a row of Parquet, or of a file that is one text."""
HUGE_CELL = "a cell has over 64 million characters"

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?"})
"""What stands for no value among numbers, in lower case."""

GROUP = "holdout.group_by"
"""The option that asks for a column which reaches no record."""

_DISTINCT = ("text", "text_pair", "label")
"""The options of which no two can mean the same column."""
_NO_LABELS = " If there are no labels, set `label: none`, or list the split in `unlabelled`."


@dataclasses.dataclass(frozen=True)
class Request:
    """The columns to read. Of the other facts, None means that the file has to tell."""

    columns: Mapping[str, str | int] = dataclasses.field(default_factory=dict)
    """Each column's name or number, by the option that asks for it. Empty for every column."""
    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | Literal["'"] | None = None
    sheet: str | None = None
    required: tuple[str, ...] = ()
    """The options whose key every JSON object must have."""
    single: tuple[str, ...] = ()
    """The options whose values must be no lists or objects."""
    texts: tuple[str, ...] = ()
    """The columns that are wanted as the file spells them, by their keys in `Block.columns`."""
    json_type: Any = None
    """What all of a dataset's JSON files hold together, once that is known."""

    @functools.cached_property
    def folded_names(self) -> list[str]:
        return [fold(column) for column in self.columns.values() if isinstance(column, str)]

    @property
    def by_name(self) -> bool:
        return any(isinstance(column, str) for column in self.columns.values())


class Block(NamedTuple):
    """Some of a file's rows. Empty rows are left out."""

    lines: Array
    """The number of each row's line, row or item, from 1."""
    columns: dict[str, Any]
    """Arrow arrays, by the option that asks for each, or by name if every column is read."""
    faults: dict[int, str]
    """Why rows are bad, by their numbers. Such a row may or may not be among `lines`."""


@dataclasses.dataclass
class OpenTable:
    """All but `blocks` and `unit` is complete only once the blocks are read."""

    blocks: Iterator[Block]
    unit: str = "line"
    notes: list[str] = dataclasses.field(default_factory=list)
    delimiter: str | None = None
    """None in a file whose values have types."""
    class_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """What the file itself calls the numbers in a column."""
    inner: dict[str, str] = dataclasses.field(default_factory=dict)
    """The way within a nested column, for each option that asks for one as `meta/title` does."""
    index: list[str] = dataclasses.field(default_factory=list)
    """The first columns, if the header gives them no names."""
    json_types: list[Any] = dataclasses.field(default_factory=list)
    """Each type by which blocks of JSON were read."""
    is_workbook: bool = False
    floats: set[str] = dataclasses.field(default_factory=set)
    """Set between blocks: the columns of CSV that may come as float64, which is quicker."""


class Unreadable(KilnError):
    """What is wrong with a file, worded to follow its name."""


class Empty(Unreadable):
    """A file that holds nothing, not even a header."""


def fold(name: str) -> str:
    """A column's name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def matches(names: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column] if column < len(names) else []
    exact = [at for at, name in enumerate(names) if name == column]
    folded = fold(column)
    return exact or [
        at for at, name in enumerate(names) if len(name) < 999 and fold(name) == folded
    ]


def names_found(names: Sequence[str], request: Request) -> int:
    """How many of the columns that are requested by name a row holds."""
    held = {fold(name) for name in names if len(name) < 999}
    return sum(name in held for name in request.folded_names)


def locate(names: Sequence[str], request: Request, where: str = "") -> list[int]:
    """The position of each requested column among these names."""
    if not request.columns:
        return list(range(len(names)))
    has = f"Its columns{where} are {listed(names)}."
    positions: list[int] = []
    for option, column in request.columns.items():
        found = matches(names, column)
        if not found and any(map(UNDECODED.search, names)):
            raise Unreadable("has a header that cannot be decoded. Check `encoding`.")
        if not found:
            otherwise = _NO_LABELS if option == "label" else ""
            if len(names) == 1 and " " in names[0].strip():
                otherwise = ' If a space divides the cells, set `delimiter: " "`.'
            raise Unreadable(
                f"has no column {column!r}. {has} Set `{option}` to one of these.{otherwise}"
            )
        if len(found) > 1:
            raise Unreadable(
                f"has {len(found)} columns called {column!r}. {has} "
                f"Set `{option}` to the number of one."
            )
        if found[0] in positions and option in _DISTINCT:
            other = list(request.columns)[positions.index(found[0])]
            raise Unreadable(f"has one column for `{other}` and `{option}`. {has} Choose two.")
        positions += found
    return positions


def locate_nested(names: Sequence[str], request: Request) -> dict[str, tuple[str, str]]:
    """For each key of `Block.columns`, its column's name and the way within that column."""
    if not request.columns:
        return {name: (name, "") for name in names}
    ways = {name: (name, "") for name in names}
    for column in request.columns.values():
        if isinstance(column, str) and not matches(names, column):
            outer, _, inner = column.partition("/")
            for at in matches(names, outer)[:1]:
                ways[column] = (names[at], inner)
    found = list(ways)
    positions = locate(found, request)
    return {key: ways[found[at]] for key, at in zip(request.columns, positions, strict=True)}


def listed(names: Sequence[str]) -> str:
    return abridge([f"{at} {name[:40]!r}" for at, name in enumerate(names)], 40)


def called_twice(name: str) -> Unreadable:
    return Unreadable(
        f"has several columns called {name!r}. Rename them, or choose among them in `columns`."
    )


def undecoded(name: str) -> str:
    return f"the {name} has bytes that are no characters. Check `encoding`"


def several_values(name: str) -> str:
    return f"the column {name!r} holds several values, not one"


def as_text(value: object) -> str:
    """A typed value as a person would have typed it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.timetz() == datetime.time():
        return value.date().isoformat()
    return str(value)
