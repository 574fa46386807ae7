"""Divides a record into a model's inputs and its targets."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.schema import LABEL, Record, Role, Schema
from datakiln.reader.records import Records

Names: TypeAlias = str | Sequence[str]
"""One field, which gives its value, or several, which give a dict."""


@dataclasses.dataclass(frozen=True)
class Pairs:
    inputs: Names
    targets: Names

    @classmethod
    def of(cls, dataset: Records, names: bool | tuple[Names, Names]) -> "Pairs":
        """The fields that are named, or else those that have the roles."""
        schema = dataset.schema
        if isinstance(names, bool):
            names = _by_role(schema, "content"), _by_role(schema, "target", "mask")
        pairs = cls(*names)
        for name in pairs.fields:
            if name not in schema:
                raise KilnError(f"there is no field {name!r}: {suggest(name, schema)}")
        for manifest in dataset.manifests if LABEL in _listed(pairs.targets) else ():
            if manifest.class_names and not manifest.labelled:
                raise KilnError(f"{manifest.split_id} has no labels, so leave out supervised=.")
        return pairs

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([*_listed(self.inputs), *_listed(self.targets)]))

    def take(self, record: Record) -> tuple[Any, Any]:
        return _values(record, self.inputs), _values(record, self.targets)


def _by_role(schema: Schema, *roles: Role) -> Names:
    names = [name for name, field in schema.items() if field.role in roles]
    if not names:
        raise KilnError(
            f"No field has the role {roles[0]}. Pass supervised=(inputs, targets), with names from "
            f"{abridge(list(schema))}."
        )
    return names[0] if len(names) == 1 else names


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _values(record: Record, names: Names) -> Any:
    return record[names] if isinstance(names, str) else {name: record[name] for name in names}
