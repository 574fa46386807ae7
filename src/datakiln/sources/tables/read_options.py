"""How a source wants its tables read."""

import dataclasses
import os
import re
import urllib.parse
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from datakiln.core.schema import Json, Role
from datakiln.sources.tables import paths
from datakiln.sources.tables.cells import Request
from datakiln.sources.tables.identifiers import identifiers, rises_in_all

_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Wanted(NamedTuple):
    """A field that the config declares."""

    option: str
    """What asks for its column."""
    kind: str
    role: Role | None
    """None if its name has to tell."""
    format: str | None = None
    required: bool = False
    """Whether a row is bad if this text is empty."""


@dataclasses.dataclass(frozen=True)
class Reading:
    """All that shapes a file's rows, but for what the other files decide."""

    request: Request = dataclasses.field(default_factory=Request)
    fields: Mapping[str, Wanted] = dataclasses.field(default_factory=dict)
    """Empty for every column."""
    keep: tuple[str | int, ...] = ()
    """The columns that are identifiers and text, where every column is read."""
    decimal: str | None = None
    compose: bool = False
    group: str | int | None = None
    """The field or column that holds the groups, unless the request has one for them."""


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the other files decide."""

    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The field of each column that an earlier file spells otherwise."""
    json_type: Any = None
    columns: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    """Each converter's choice, by field."""


@dataclasses.dataclass(frozen=True)
class Input:
    """One table among a source's inputs."""

    file: paths.TableFile
    key: str = ""
    """Its name in `Source.inputs`, or that of its archive."""
    member: str = ""
    """Its name below the folder of that archive which `path` names."""
    archive: str | None = None

    @property
    def path_in_archive(self) -> str:
        """What tells it from the other tables that have its archive's digest."""
        return os.path.relpath(self.file.given, self.archive) if self.archive else ""

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that Hive keeps in the names of folders below `path`, as in `year=2020/`."""
        folders = f"{self.key}/{self.member}".rstrip("/").split("/")[1:-1]
        found = filter(None, map(_PARTITION.fullmatch, folders))
        pairs = (map(urllib.parse.unquote, each.groups()) for each in found)
        return {name: "" if value == _NO_PARTITION else value for name, value in pairs}


def inputs_in(entry: paths.Entry) -> list[Input]:
    if entry.listing is None:
        return [Input(paths.TableFile(entry.path, entry.given), entry.key, "", entry.archive)]
    found = []
    for name in paths.tables_in(entry.listing):
        file = paths.TableFile(entry.listing.files[name], os.path.join(entry.given, name))
        found.append(
            Input(file, entry.key, name, entry.archive)
            if entry.archive
            else Input(file, entry.key + name)
        )
    return found


def inputs_of(entries: Mapping[str, list[paths.Entry]]) -> dict[str, list[Input]]:
    """Each split's tables in order, with the names that messages give them."""
    found = {}
    for split, files in paths.table_files(entries).items():
        known = {each.file.given: each for entry in entries[split] for each in inputs_in(entry)}
        found[split] = [dataclasses.replace(known[file.given], file=file) for file in files]
    return found


def roles_of(
    given: Mapping[str, Role | None], scalars: Collection[str], files: Sequence[Json]
) -> dict[str, Role]:
    """Each field's role, from the facts of these `files`. Only `scalars` can be identifiers."""
    first = next(iter(given), "")
    spans = [facts.get("columns", {}).get(first, {}).get("span") for facts in files]
    rises = rises_in_all(first, spans, sum(facts["rows"] for facts in files))
    named = identifiers(given.keys(), first if rises else None) & set(scalars)
    roles = {n: role or ("identifier" if n in named else "content") for n, role in given.items()}
    return roles if "content" in roles.values() else {n: r or "content" for n, r in given.items()}
