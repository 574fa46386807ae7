"""Dates, which become ISO text so that they sort in the order of time."""

import datetime
import re

from datakiln.core.errors import KilnError
from datakiln.core.schema import Batch, Field, text_field
from datakiln.sources.tables.kinds.base import Part, Reader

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


class Date(Reader):
    def __init__(self, name: str, format: str | None) -> None:
        super().__init__(name)
        self._format, self._day_first = format, True
        self._examples: dict[str, str] = {}
        """A cell for each thing that `_order` says."""

    def learn(self, cells: list[str], part: Part) -> list[str]:
        if self._format:
            return cells
        for cell, where in zip(cells, part.where, strict=True):
            order = _order(cell) if len(cell) < _LONGEST else None
            if order and order not in self._examples:
                self._examples[order] = f"{cell!r} in {where}"
        return cells

    def settle(self) -> Field:
        shown = self._examples.keys() & {"day", "month"}
        cure = 'Set its `format`, as to "%d/%m/%Y" or "%m/%d/%Y".'
        if len(shown) > 1:
            raise KilnError(
                f"the {self.name} {self._examples['day']} starts with the day, and "
                f"{self._examples['month']} with the month. {cure}"
            )
        if not shown and "doubt" in self._examples:
            raise KilnError(
                f"the {self.name} {self._examples['doubt']} may start with the day or with the "
                f"month. {cure}"
            )
        self._day_first = "month" not in shown
        return text_field()

    def convert(self, learned: list[str], part: Part) -> Batch:
        known = {cell: self._as_iso(cell.strip()) for cell in set(learned)}
        problem = "is no date with a year of four digits. If it is a date, set `format`"
        for row, cell in enumerate(learned):
            if known[cell] is None:
                self.fault(part, row, cell, f"is not {self._format}" if self._format else problem)
        return {self.name: [known[cell] or "" for cell in learned]}

    def _as_iso(self, cell: str) -> str | None:
        if len(cell) >= _LONGEST:
            return None
        if cell.lower() in _MISSING:
            return ""
        try:
            if self._format:
                moment = datetime.datetime.strptime(cell, self._format)
            else:
                moment = _parse(cell, self._day_first)
            if moment.tzinfo:
                return moment.astimezone(datetime.UTC).isoformat()
        except (ValueError, OverflowError):
            return None
        return moment.isoformat().removesuffix("T00:00:00")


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
