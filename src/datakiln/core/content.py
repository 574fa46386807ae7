"""Which fields say what a sample is, and not what it is called or what a model should answer."""

from collections.abc import Sequence

from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Schema


def content_fields(schema: Schema, chosen: Sequence[str] | None = None) -> list[str]:
    """The fields in which two samples must agree to be copies, sorted by name.

    Where no field has the role `content`, all count, or else any two samples would be copies.
    """
    for name in chosen or ():
        if name not in schema:
            raise KilnError(f"audit.fields: there is no field {name!r}; {suggest(name, schema)}")
    content = [name for name, field in schema.items() if field.role == "content"]
    return sorted(set(chosen or content or schema))


def identifier_field(schema: Schema) -> str | None:
    """The first text that names each sample, such as the path of its file."""
    for name, field in schema.items():
        if field.role == "identifier" and field.kind == "text" and not field.depth:
            return name
    return None
