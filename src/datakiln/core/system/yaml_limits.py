"""Measures YAML before it is built. Aliases let a few lines stand for billions of values."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import yaml

from datakiln.core.errors import KilnError

MOST_BYTES = 10_000_000
MOST_VALUES = 500_000
MOST_LEVELS = 50


@dataclasses.dataclass
class _Size:
    """Of one value, with each alias in it written out."""

    values: int = 1
    characters: int = 0
    levels: int = 0


def check_limits(file: str, events: Iterable[Any]) -> None:
    total = _Size(values=0)
    anchors: dict[str | None, _Size] = {}
    unclosed: list[tuple[str | None, _Size]] = []
    for event in events:
        size, problem = _Size(), None
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, _Size(total.values, total.characters, levels=1)))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            characters = total.characters - start.characters
            anchors[anchor] = _Size(total.values - start.values, characters, start.levels)
            size = _Size(values=0, levels=start.levels)
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = _Size(characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, size)
            if any(anchor == event.anchor for anchor, _ in unclosed):
                problem = "an alias stands inside the value that it names. Remove it"
        else:
            continue
        total.values += size.values
        total.characters += size.characters
        if unclosed and size.levels:
            parent = unclosed[-1][1]
            parent.levels = max(parent.levels, size.levels + 1)
        if len(unclosed) + size.levels > MOST_LEVELS:
            problem = f"values are nested more than {MOST_LEVELS} deep. Flatten them"
        if total.values > MOST_VALUES or total.characters > MOST_BYTES:
            problem = (
                f"with its aliases written out, it has more than {MOST_VALUES:,} values or "
                f"{MOST_BYTES // 10**6} MB. Make it smaller"
            )
        if problem:
            raise KilnError(f"{file}, line {event.start_mark.line + 1}: {problem}.")
