"""Keeps some of the fields."""

from typing import Any

import pydantic

from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Batch, Schema
from datakiln.core.work import Work
from datakiln.transforms.base import Transform


class Select(Transform):
    """Keeps only these fields. A group's name, such as `messages`, keeps all that are in it."""

    version = 1
    main_option = "fields"

    fields: list[str] = pydantic.Field(min_length=1, description="The fields to keep.")

    @pydantic.field_validator("fields", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    def output_schema(self, schema: Schema) -> Schema:
        kept: Schema = {}
        for wanted in self.fields:
            own = {name: f for name, f in schema.items() if f"{name}/".startswith(f"{wanted}/")}
            if not own:
                raise KilnError(f"`select` names no field {wanted!r}: {suggest(wanted, schema)}")
            kept |= own
        return kept

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        kept = self.output_schema(schema)
        return {name: batch[name] for name in batch if name in kept or name.startswith("_")}


TRANSFORM = Select
