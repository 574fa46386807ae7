"""Reads YAML without its traps: repeated keys, and words that turn into other things."""

import io
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from datakiln.config.problems import Location, Problem
from datakiln.core.errors import KilnError
from datakiln.core.system.charsets import UNDECODED, Garbled, decode
from datakiln.core.system.progress import say
from datakiln.core.system.yaml_limits import MOST_BYTES, check_limits

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Keeps `no`, `007`, `12:30` and dates as text, and reads `1e-3` as a number."""

    yaml_implicit_resolvers: ClassVar = {
        None: [(_TAG + tag, re.compile(f"(?:{form})$")) for tag, form in _SCALARS.items()]
    }


def read_yaml(path: Path) -> tuple[Any, dict[Location, int], list[Problem]]:
    """A file's content, the line of each key, and its repeated keys."""
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise KilnError(f"There is no {path} here. `datakiln init` writes a starter.") from None
    except OSError as error:
        raise KilnError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise KilnError(f"{path} is larger than {MOST_BYTES // 10**6} MB. Is it really a config?")
    lines: dict[Location, int] = {}
    problems: list[Problem] = []
    text = _text(path, data)
    try:
        check_limits(str(path), yaml.parse(text, _Loader))
        loader = _Loader(text)
        root = loader.get_single_node()
        _survey(root, (), lines, problems, set())
        return (loader.construct_document(root) if root else None), lines, problems
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise KilnError(f"{path}{place}: {error.problem}. {_cure(text)}") from None
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise KilnError(f"{path} is not UTF-8 text ({reason}). Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError) as error:  # how PyYAML's constructors fail
        reason = str(error)[:100]
        raise KilnError(f"{path} has a value that cannot be read ({reason}). Quote it.") from None


def _text(path: Path, data: bytes) -> str:
    try:
        decoded, guess = decode(io.BytesIO(data))
    except Garbled as error:
        raise KilnError(f"{path} cannot be decoded: {error}. Save it as UTF-8.") from None
    text = decoded.read()
    if bad := UNDECODED.search(text):
        line = text.count("\n", 0, bad.start()) + 1
        raise KilnError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.")
    if guess:
        say(f"{path} was {guess}. If that is wrong, save it as UTF-8.")
    return text


def _cure(text: str) -> str:
    """What pasting from a web page leaves behind is hard to see, so it is looked for."""
    for number, line in enumerate(text.splitlines(), 1):
        if "\N{NO-BREAK SPACE}" in line.partition("#")[0]:
            return f"Line {number} has a no-break space: type a plain one."
        if line.startswith("```"):
            return f"Line {number} is a Markdown fence: delete it."
    return "Indent with spaces, not tabs, and quote text that holds `: ` or starts with a symbol."


def _survey(
    node: Any, at: Location, lines: dict[Location, int], problems: list[Problem], seen: set[int]
) -> None:
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            _survey(item, (*at, str(number)), lines, problems, seen)
    elif isinstance(node, yaml.MappingNode):
        here: dict[str, int] = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in here and name != "<<":
                cure = f"is given twice, on lines {here[name]} and {line}: keep one"
                problems.append(Problem((*at, name), cure))
            here[name] = lines[(*at, name)] = line
            _survey(value, (*at, name), lines, problems, seen)
