"""Tells which columns only name a row. In doubt one is content, so that `dedupe` keeps rows."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from datakiln.sources.tables.cells import fold

_OF_A_ROW = "(?:row|record|sample|example|entry|doc|document|unique)"
_PLAIN = re.compile(
    rf"id|idx|index|uid|uuid|guid|rownames?|unnamed:\d[\d.]*|(?:index)?level0|indexlevel\d+"
    rf"|{_OF_A_ROW}(?:id|idx|index|no|num|number)"
)
"""Among them what pandas calls an index that has no name."""
_OF_SOMETHING = re.compile(r"(.+?)(?:[ ._-]+(?i:id|uid|uuid|idx)|(?<=[a-z])I[dD])")
_COUNTER = re.compile(
    r"#|ix|pk|row|line|obs|seq|serial|record|sample|case|entry|n[or]\.?"
    r"|(?:s|sl|sr|serial|seq|line|obs|case|lfd)\.?(?:no|nr|num|number)\.?"
)
_NUMBERED = re.compile(
    r"(.+?)(?:[ ._-]+(?i:id|no|nr|number|key)|(?<=[a-z])(?:I[dD]|No|Nr|Number|Key))\.?"
)
_PROSE = re.compile(
    "(?:.*(?:text|sentence|review|comment|tweet|question|prompt|message|caption)|content|body)"
    "s?[12]?"
)
_CLASS = re.compile(".*(?:label|class|category|target|topic|intent|sentiment|tag|type|answer)")
_RATING = re.compile(".*(?:rating|stars)s?")
_FEWEST_ROWS, _LONGEST = 3, 200


def identifiers(names: Collection[str], rising: str | None = None) -> set[str]:
    """`review_id` is one beside `review` or any prose. Beside a rating, `user_id` is the data.

    `rising` is the first column, if each of its values is above the one before.
    """
    own = {name: name.rpartition("/")[2] for name in names}
    folded = set(map(fold, own.values()))
    has_prose, has_rating = (any(map(each.fullmatch, folded)) for each in (_PROSE, _RATING))

    def names_the_row(thing: str, by_its_values: bool) -> bool:
        is_data = _CLASS.fullmatch(thing) or (has_rating and not _PROSE.fullmatch(thing))
        return (has_prose or by_its_values) and not is_data

    found = set()
    for name, last in own.items():
        of, numbered = _OF_SOMETHING.fullmatch(last), _NUMBERED.fullmatch(last)
        if _PLAIN.fullmatch(fold(last)) or (name == rising and _COUNTER.fullmatch(fold(last))):
            found.add(name)
        if of and (fold(of[1]) in folded or names_the_row(fold(of[1]), False)):
            found.add(name)
        if (
            numbered
            and name == rising
            and len(names) > 2
            and names_the_row(fold(numbered[1]), True)
        ):
            found.add(name)
    return found


def may_count_rows(name: str) -> bool:
    """Whether a column's values decide if it is an identifier. Those of `step` or `day` do not."""
    last = name.rpartition("/")[2]
    return bool(_COUNTER.fullmatch(fold(last)) or _NUMBERED.fullmatch(last))


def risen(span: list[Any] | None, values: Any) -> list[Any] | None:
    """The first and the last value, for as long as each is above the one before; else None."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if span is None or not len(values):
        return span
    if values.null_count or not (pa.types.is_integer(values.type) or values.type == pa.string()):
        return None
    first, last = values[0].as_py(), values[-1].as_py()
    if isinstance(last, str) and len(first + last) > _LONGEST:
        return None
    if span and (type(first) is not type(span[1]) or first <= span[1]):
        return None
    rises = len(values) == 1 or pc.all(pc.less(values[:-1], values[1:])).as_py()
    return [span[0] if span else first, last] if rises else None


def rises_in_all(name: str, spans: Sequence[list[Any] | None], rows: int) -> bool:
    """Whether a column rises in each file, and no two files share a value."""
    known = [span for span in spans if span]
    if (
        rows < _FEWEST_ROWS
        or not known
        or len(known) < len(spans)
        or len({type(s[0]) for s in known}) > 1
    ):
        return False
    if isinstance(known[0][0], str) and not _NUMBERED.fullmatch(name):
        return False  # a sorted `seq` or `entry` of words is the data
    return all(one[1] < other[0] for one, other in itertools.pairwise(sorted(known)))
