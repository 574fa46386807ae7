"""Turns Pydantic's errors into places and cures."""

import dataclasses
import difflib
import re
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pydantic

from datakiln.core.errors import closest, plural, suggest

Location: TypeAlias = tuple[str, ...]

_MOST_SHOWN = 100


@dataclasses.dataclass(frozen=True)
class Problem:
    at: Location
    message: str


def describe(problems: Sequence[Problem], origin: str, lines: Mapping[Location, int]) -> str:
    """All problems in one message, in the order of the file."""

    def line_of(problem: Problem) -> int:
        parents = (problem.at[:size] for size in range(len(problem.at), 0, -1))
        return next((lines[parent] for parent in parents if parent in lines), 0)

    report = [f"{origin} has {plural(len(problems), 'problem')}:"]
    for problem in sorted(problems, key=line_of)[:_MOST_SHOWN]:
        line = f"line {line_of(problem)}: " if line_of(problem) else ""
        place = f"{'.'.join(problem.at)}: " if problem.at else ""
        report.append(f"  {line}{place}{problem.message}")
    if len(problems) > _MOST_SHOWN:
        report.append(f"  and {len(problems) - _MOST_SHOWN:,} more")
    return "\n".join(report)


def explain(
    error: pydantic.ValidationError,
    model: type[pydantic.BaseModel],
    data: Any,
    at: Location,
    siblings: Iterable[str] = (),
) -> list[Problem]:
    """One problem for each place. `siblings` are further keys that are valid at the top."""
    found: dict[Location, list[Any]] = {}
    for detail in error.errors():
        found.setdefault(_place(detail, data), []).append(detail)
    problems: list[Problem] = []
    parents = {place[:size] for place in found for size in range(len(place))}
    for place, details in found.items():
        # A union fails once for each member. The member that got furthest is the one meant.
        if place in parents and all(_is_about_type(detail) for detail in details):
            continue
        keys = _keys_at(model, place[:-1]) | dict.fromkeys(siblings if len(place) == 1 else (), "")
        problems.append(Problem((*at, *place), _message(details, place, keys)))
    return problems


def _place(detail: Any, data: Any) -> Location:
    """The error's location in the user's data, without the names of unions' members."""
    place = []
    for step in detail["loc"]:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            data = data[step]
            place.append(str(step))
    if detail["type"] == "missing":
        place.append(str(detail["loc"][-1]))
    return tuple(place)


def _is_about_type(detail: Any) -> bool:
    return bool(detail["type"].endswith("_type") or detail["type"] == "literal_error")


def _message(details: list[Any], place: Location, keys: Mapping[str, str]) -> str:
    details = [detail for detail in details if not _is_about_type(detail)] or details
    first = details[0]
    if first["type"] in ("extra_forbidden", "invalid_key"):
        advice = suggest(place[-1], keys)
        return advice if closest(place[-1], keys) else f"unknown key: {advice}"
    if first["type"] == "missing":
        return f"is required: add it. {keys.get(place[-1], '')}".strip()
    if (
        place
        and place[-1] not in keys
        and difflib.get_close_matches(place[-1], [*keys], cutoff=0.75)
    ):
        return suggest(place[-1], keys)  # a misspelt key of a model that takes any name
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    wanted = " or ".join(dict.fromkeys(_wanted(detail) for detail in details))
    message = f"should be {wanted}, not {_shown(first['input'])}"
    literals = [each["ctx"]["expected"] for each in details if each["type"] == "literal_error"]
    choices = re.findall(r"'([^']+)'", " ".join(literals))
    if closest(first["input"], choices):
        return f"{message}: {suggest(first['input'], choices)}"
    return message


_WANTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list, as in [a, b]",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
    "too_short": "a longer list",
    "too_long": "a shorter list",
}


def _wanted(detail: Any) -> str:
    return _WANTED.get(detail["type"]) or re.sub(r"^\w+ should (be )?", "", detail["msg"])


def _shown(value: Any) -> str:
    if value is None:
        return "empty"
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _keys_at(model: type[pydantic.BaseModel], place: Location) -> dict[str, str]:
    """The keys of the models that may stand at a place, each with its description."""
    models = [model]
    for step in place:
        fields = [each.model_fields[step] for each in models if step in each.model_fields]
        if fields:  # any other step is a list's index or a name of the user's choosing
            models = [found for field in fields for found in models_in(field.annotation)]
    return {
        field.alias or name: field.description or ""
        for each in models
        for name, field in each.model_fields.items()
    }


def models_in(annotation: Any) -> Iterator[type[pydantic.BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)
