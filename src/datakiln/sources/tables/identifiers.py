"""Tells by their names which columns only name a row.

Values play no part, or a sample's key could change as a table grows.
"""

import re
from collections.abc import Collection

from datakiln.sources.tables.cells import fold

_OF_A_ROW = "(?:row|record|sample|example|entry|doc|document|unique)"
_PLAIN = re.compile(
    rf"id|idx|index|uid|uuid|guid|unnamed:\d+|(?:index)?level0|indexlevel\d+"
    rf"|{_OF_A_ROW}(?:id|idx|index|no|num|number)"
)
"""Among them what pandas calls an index that has no name."""
_OF_SOMETHING = re.compile(r"(.+?)(?:[ _-]+(?i:id|uid|uuid|idx)|(?<=[a-z])I[dD])")
_PROSE = re.compile(
    "(text|sentence|review|comment|tweet|content|body|question|prompt|message|caption)s?[12]?$"
)


def identifiers(names: Collection[str]) -> set[str]:
    """`review_id` is one beside `review` or any prose. Beside a rating, `user_id` is the data."""
    own = {name: name.rpartition("/")[2] for name in names}
    folded = set(map(fold, own.values()))
    has_prose = any(map(_PROSE.search, folded))
    found = set()
    for name, last in own.items():
        of = _OF_SOMETHING.fullmatch(last)
        if _PLAIN.fullmatch(fold(last)) or (of and (has_prose or fold(of[1]) in folded)):
            found.add(name)
    return found
