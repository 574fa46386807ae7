"""A chat's fields, such as `messages/role`, lie in one column of objects, as TRL reads them."""

import numpy as np
import pyarrow as pa

from datakiln.core import arrow, chats
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field, Schema


def key_of(name: str, field: Field) -> str | None:
    """The field's key in its column's objects; None if it has a column of its own."""
    is_list = field.dtype == "str" and field.depth == 1
    return name.partition("/")[2] or None if is_list and chats.is_chat_field(field) else None


def column_of(name: str, field: Field) -> str:
    """The name of the column that holds a field."""
    return name.partition("/")[0] if key_of(name, field) else name


def column_type(schema: Schema, column: str) -> pa.DataType:
    """Hugging Face gives a value of the JSON type as the object that it spells."""
    keys = [key_of(name, f) for name, f in schema.items() if column_of(name, f) == column]
    members = [(key, pa.json_() if key in chats.JSON_KEYS else pa.string()) for key in keys]
    return pa.list_(pa.struct(members))


def joined(column: str, lists: dict[str, pa.Array]) -> pa.Array:
    """One list of objects from a list for each key. A key that a message lacks is null."""
    first, members = next(iter(lists.values())), []
    for key, array in lists.items():
        if not array.offsets.equals(first.offsets):
            raise KilnError(
                f"{column}/{key} and {column}/{next(iter(lists))} differ in length in some sample. "
                "A step that adds or removes messages has to give all of their lists."
            )
        values = array.values
        if key not in ("role", "content"):
            is_given = np.packbits(arrow.row_sizes(values) > 0, bitorder="little")
            buffers = [pa.py_buffer(is_given), *values.buffers()[1:]]
            values = pa.Array.from_buffers(pa.string(), len(values), buffers)
        is_json = key in chats.JSON_KEYS
        members.append(pa.ExtensionArray.from_storage(pa.json_(), values) if is_json else values)
    return pa.ListArray.from_arrays(first.offsets, pa.StructArray.from_arrays(members, list(lists)))


def member(array: pa.Array, key: str) -> pa.Array:
    """The inverse of `joined`, for one key."""
    values = array.values.field(key)
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    texts = (
        arrow.from_bytes(arrow.byte_strings(values)).view(pa.string())
        if values.null_count
        else values
    )
    return pa.ListArray.from_arrays(array.offsets, texts)
