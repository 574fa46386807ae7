"""Dates, which become ISO text so that they sort in the order of time."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import arrow
from datakiln.core.errors import KilnError
from datakiln.core.schema import text_field
from datakiln.sources.tables.kinds.base import Cells, Converter, Seen, Settled, example
from datakiln.sources.tables.kinds.plain import distinct, spelled

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_PIECE = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +)?{_PIECE}([-/., ]+){_PIECE}[-/., ]+{_PIECE}"
    r"\.?(?:[t, ]+(.+))?",
    re.ASCII,
)
_TIME = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) *([ap]m)? *(z|utc|gmt)? *([-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_MISSING = ("", "na", "n/a", "nan", "nat", "null", "none")
_LONGEST = 80
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")
_ISO = r"^[1-9]\d{3}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?$"
_COUNT = re.compile(r"-?\d{9,}(\.\d*)?")
"""Seconds or the like since 1970, whose first digits `fromisoformat` would take for a date."""


class Date(Converter):
    def __init__(self, name: str, format: str | None, choice: str | None = None) -> None:
        super().__init__(name, choice)
        self._format = format

    def convert(self, values: Any, cells: Cells) -> Any:
        if pa.types.is_timestamp(values.type) and values.type.tz:
            values = values.cast(pa.timestamp(values.type.unit, "UTC"))
        texts = spelled(values, self.name, cells)
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            return pc.replace_substring(texts, " ", "T")
        if not self._format and _are_iso(texts):
            return pc.replace_substring(pc.replace_substring(texts, " ", "T"), "T00:00:00", "")
        spellings, codes = distinct(texts)
        day_first = self._format is not None or self._day_first(spellings, codes, cells)
        dates = [self._as_iso(cell.strip(), day_first) for cell in spellings]
        for at in np.flatnonzero(np.array([date is None for date in dates], bool)[codes]):
            cell = spellings[codes[at]]
            self.fault(cells, at, cell, self._problem(cell.strip()))
        return pa.array([date or "" for date in dates], pa.string()).take(arrow.from_numpy(codes))

    def _day_first(self, spellings: list[str], codes: Any, cells: Cells) -> bool:
        orders = [_order(cell) if len(cell) < _LONGEST else None for cell in spellings]
        for order in set(filter(None, orders)) - self.facts["examples"].keys():
            code = orders.index(order)
            self.facts["examples"][order] = [spellings[code], int(cells.lines[codes == code][0])]
        self.facts["examples"] = dict(sorted(self.facts["examples"].items()))
        first = self.choice or ("month" if "month" in self.facts["examples"] else "day")
        if any(orders):
            self.assume(first)
        return first == "day"

    def _problem(self, cell: str) -> str:
        if self._format:
            return f"is not {self._format}"
        if _COUNT.fullmatch(cell):
            return "is a number with no unit, not a date. The kind int64 keeps its order"
        return "is no date with a year of four digits. If it is a date, set `format`"

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        day, month, doubt = (example(seen, order) for order in ("day", "month", "doubt"))
        cure = 'Set its `format`, as to "%d/%m/%Y" or "%m/%d/%Y".'
        if day and month:
            raise KilnError(
                f"the {self.name} {day} starts with the day, and {month} with the month. {cure}"
            )
        if doubt and not (day or month):
            raise KilnError(
                f"the {self.name} {doubt} may start with the day or with the month. {cure}"
            )
        return Settled(text_field(), "month" if month else "day")

    def _as_iso(self, cell: str, day_first: bool) -> str | None:
        if len(cell) >= _LONGEST or (not self._format and _COUNT.fullmatch(cell)):
            return None
        if cell.lower() in _MISSING:
            return ""
        try:
            if self._format:
                moment = datetime.datetime.strptime(cell, self._format)
            else:
                moment = _parse(cell, day_first)
            moment = moment.astimezone(datetime.UTC) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            return None
        if (finer := _NANOSECONDS.search(cell)) and int(finer[1]):
            iso = moment.isoformat(timespec="microseconds")
            return f"{iso[:26]}{finer[1]:0<3}{iso[26:]}"
        return moment.isoformat().removesuffix("T00:00:00")


def _are_iso(texts: Any) -> bool:
    """Whether all are dates that exist, in the spelling that they should get."""
    if not pc.all(pc.match_substring_regex(texts, _ISO)).as_py():
        return False
    try:
        texts.cast(pa.timestamp("s"))
    except pa.ArrowInvalid:
        return False
    return True


def _order(cell: str) -> str | None:
    """What starts a date that ends in its year. In a `dotted` one, that is the day by custom."""
    found = _DATE.fullmatch(cell.strip().lower())
    if not found:
        return None
    first, mark, second, year, _ = found.groups()
    if len(year) != 4 or not (first + second + year).isdigit():
        return None
    low, high = sorted([int(first), int(second)])
    if not 0 < low <= 12 or high > 31 or low == high:
        return None
    if high > 12:
        return "day" if int(first) == high else "month"
    return "dotted" if mark.strip() == "." else "doubt"


def _parse(cell: str, day_first: bool) -> datetime.datetime:
    """Raises ValueError."""
    found = _DATE.fullmatch(cell.lower())
    if not found:
        return datetime.datetime.fromisoformat(cell)
    first, _, second, third, time = found.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif second in _MONTHS or (day_first and first not in _MONTHS):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) != 4:
        raise ValueError(cell)
    date = datetime.date(int(year), _MONTHS.get(month) or int(month), int(day))
    return datetime.datetime.combine(date, _time(time) if time else datetime.time())


def _time(text: str) -> datetime.time:
    found = _TIME.fullmatch(text)
    if not found or (found[3] and not 0 < int(found[1]) <= 12):
        raise ValueError(text)
    hours, rest, half, utc, offset = found.groups()
    hour = int(hours) % 12 + (12 if half == "pm" else 0) if half else int(hours)
    return datetime.time.fromisoformat(f"{hour:02}{rest}{offset or ('Z' if utc else '')}")
