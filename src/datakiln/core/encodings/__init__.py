"""Values that travel as bytes.

Each module here exports `decode(values: Sequence[bytes], field: Field) -> Column`, which takes a
flat list of values and gives one array if they share a shape by the schema, else a list.
"""

from datakiln.core import columns, discovery
from datakiln.core.schema import Batch, Column, Field, Schema


def decode_column(column: Column, field: Field) -> Column:
    """A column as a reader gets it. One that is already decoded is returned as it is."""
    encoding = field.encoding or ("image" if field.kind == "image" else None)
    if encoding is None or not isinstance(column, list):
        return column
    leaves, lengths = columns.flatten(column, field.depth)
    if not leaves or not isinstance(leaves[0], bytes):
        return column
    decoded: Column = discovery.member("encodings", encoding, "decode")(leaves, field)
    return columns.unflatten(list(decoded), lengths) if lengths else decoded


def decode_batch(batch: Batch, schema: Schema) -> Batch:
    return {name: decode_column(column, schema[name]) for name, column in batch.items()}
