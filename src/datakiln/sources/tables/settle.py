"""Settles one schema for all files, from their facts. A file that does not fit is parsed again."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.schema import Json, Role, Schema
from datakiln.sources.tables import json_types
from datakiln.sources.tables.cells import fold, matches
from datakiln.sources.tables.kinds.base import Converter, Seen
from datakiln.sources.tables.leaves import nested
from datakiln.sources.tables.options import field_name
from datakiln.sources.tables.parse import converter_for, widest
from datakiln.sources.tables.read_options import Choices, Input, Reading, roles_of


@dataclasses.dataclass
class Parsed:
    source: Input
    reading: Reading
    facts: Json
    choices: Choices = dataclasses.field(default_factory=Choices)

    @property
    def where(self) -> str:
        """What comes before a row's number in its name."""
        return f"{self.source.file.shown or self.source.file.given} {self.facts['unit']} "

    @property
    def columns(self) -> dict[str, Json]:
        found: dict[str, Json] = self.facts["columns"]
        return found

    @property
    def tops(self) -> list[str]:
        """The fields of its columns, before these are taken apart."""
        return list(dict.fromkeys(column["top"] for column in self.columns.values()))


def settle(
    files: Sequence[Parsed], parse: Callable[[Parsed], Json], alike: bool = True
) -> tuple[Schema, list[str]]:
    """The schema and notes. `parse` reads a file again by its `choices`, and gives its facts.

    Unless the files must be `alike`, a column that some lack is empty there.
    """

    def again(file: Parsed, **choices: object) -> None:
        file.choices = dataclasses.replace(file.choices, **choices)  # type: ignore[arg-type]
        file.facts = parse(file)

    files = [file for file in files if file.facts["rows"]]
    if not files:
        return {}, []
    notes = list(_widen_json(files, again))
    if not files[0].reading.fields:
        _match_names(files, again)
        if alike:
            _check_columns(files)
    columns = {name: _Column(name, files) for name in _leaves(files)}
    marks = {mark for column in columns.values() for mark in column.converter.marks(column.seen)}
    settled = {name: each.converter.settle(each.seen, marks) for name, each in columns.items()}
    given: dict[str, Role | None] = {name: each.role for name, each in columns.items()}
    scalars = [name for name, each in columns.items() if not each.sizes]
    roles = roles_of(given, scalars, [file.facts for file in files])
    schema = {
        name: dataclasses.replace(nested(each.field, columns[name].sizes), role=roles[name])
        for name, each in settled.items()
    }
    for file in files:
        own = [name for name in file.columns if name in columns]
        if not all(columns[n].converter.fits(file.columns[n], settled[n].choice) for n in own):
            again(file, columns={name: settled[name].choice for name in own})
    return schema, notes + [note for each in settled.values() for note in each.notes]


class _Column:
    """One field in all files."""

    def __init__(self, name: str, files: Sequence[Parsed]) -> None:
        having = [file for file in files if name in file.columns]
        facts = [file.columns[name] for file in having]
        first = max(facts, key=lambda each: each["kind"] == "classes")
        self.converter: Converter = converter_for(name, first, having[0].reading)
        self.role: Role | None = first["role"]
        self.sizes = functools.reduce(widest, (each["sizes"] for each in facts))
        filled = [file for file in having if file.columns[name]["found"]]
        for file in filled if first["kind"] != "labels" else ():
            if len(file.columns[name]["sizes"]) != len(self.sizes):
                raise KilnError(
                    f"{name} holds lists in some files, and not the same in "
                    f"{file.source.file.given}. Export them alike, or leave it out of `columns`."
                )
        gaps = sum(each["rows"] for each in facts) < sum(file.facts["rows"] for file in files)
        if gaps:
            self.sizes = [None] * len(self.sizes)
        self.seen = []
        for file, each in zip(having, facts, strict=True):
            # A missing list is an empty one, and so no gap among the values.
            is_gap = each.get("gaps") and each["null_depth"] in (-1, len(self.sizes))
            self.seen.append(Seen(file.where, each | {"gaps": is_gap or (gaps and not self.sizes)}))


def _leaves(files: Sequence[Parsed]) -> list[str]:
    """In the order of their columns, and without the nulls that turned out to be objects."""
    columns = [(name, each) for file in files for name, each in file.columns.items()]
    found = {name for name, each in columns if each["found"]}
    tops = {name: each["top"] for name, each in columns}
    inner = {name[:at] for name in tops for at, letter in enumerate(name) if letter == "/"}
    declared = [name for file in files for name in file.reading.fields]
    order = {top: at for at, top in enumerate(dict.fromkeys([*declared, *tops.values()]))}
    names = [name for name in tops if name in found or name not in inner]
    return sorted(names, key=lambda name: order[tops[name]])


def _widen_json(files: Sequence[Parsed], again: Callable[..., None]) -> Iterator[str]:
    """Makes all blocks of JSON agree on what is text, and on the keys of objects in lists."""
    final: Json = {}
    for file in files:
        for used in file.facts["json_types"][-1:]:
            for key, kind in used.items():
                final[key] = json_types.merged(final.get(key), kind)
    for file in files:
        used = file.facts["json_types"]
        if not all(json_types.reads_alike(each, final) for each in used):
            again(file, json_type={key: final[key] for key in used[-1]})
    tops = {c["key"]: c["top"] for file in files for c in file.columns.values() if not c["kind"]}
    mixed = [(tops[key], *rest) for key, *rest in json_types.mixed_fields(final) if key in tops]
    if mixed:
        yield (
            f"Values of {abridge(['/'.join(path) for path in mixed])} differ in type, and so are "
            "text: a string as it is, and any other value as its JSON."
        )


def _match_names(files: Sequence[Parsed], again: Callable[..., None]) -> None:
    """Gives each column the spelling that it has in the first file."""
    known: dict[str, None] = {}
    for file in files:
        tops = dict.fromkeys(file.tops)
        spelled = {fold(name): name for name in known if name not in tops}
        names = {n: spelled[fold(n)] for n in tops if n not in known and fold(n) in spelled}
        if names:
            again(file, names=names)
        known |= dict.fromkeys(file.tops)


def _check_columns(files: Sequence[Parsed]) -> None:
    """A file lacks no column, unless it is a key that JSON objects leave out here and there."""
    needed: dict[str, Parsed] = {}
    for file in files:
        for column in file.columns.values():
            always = column["rows"] == file.facts["rows"] and column["null_depth"] < 0
            if always or not file.facts["json_types"]:
                needed.setdefault(column["top"], file)
    for file in files:
        tops = file.tops
        if odd := sorted(needed.keys() - set(tops)):
            pair = [f.source.file.given for f in files if f is file or f is needed[odd[0]]]
            raise KilnError(
                f"only one of {pair[0]} and {pair[1]} has the columns {abridge(odd)}. Choose the "
                "fields in `columns`, and list a split without targets in `unlabelled`."
            )
    keys = list(dict.fromkeys(each["key"] for file in files for each in file.columns.values()))
    for kept in files[0].reading.keep:
        if not matches(keys, kept):
            advice = suggest(field_name(kept), keys)
            raise KilnError(
                f"`keep`: {files[0].source.file.given} has no column {kept!r}: {advice}"
            )
