"""How a field lies in a Parquet column: a list for each level and each axis, around its values."""

import json

import numpy as np
import pyarrow as pa

from datakiln.core.encodings.image import fits_png
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field, Json, Schema
from datakiln.formats.parquet import messages

IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
"""The type that Hugging Face gives an image."""

EMPTY_SHAPES = "datakiln.empty_shapes"
"""The footer's key for what nested lists cannot tell, such as the 5 in a shape of (0, 5).

It holds JSON: the shape by field, by row group and by the value's position in the group.
"""


def stored_as_image(field: Field) -> bool:
    """Whether the values are stored as image files."""
    if field.encoding:
        return field.encoding == "image"
    return field.kind == "image" and fits_png(field)


def is_numeric(field: Field) -> bool:
    return field.dtype not in ("str", "bytes") and not stored_as_image(field)


def axes(field: Field) -> tuple[int | None, ...]:
    """The length of each level of lists, outermost first; None where it is not fixed."""
    shape = field.shape if is_numeric(field) else ()
    # Arrow cannot read back a fixed length of 0.
    return (None,) * field.depth + tuple(size or None for size in shape)


def value_type(field: Field) -> pa.DataType:
    if stored_as_image(field):
        return IMAGE
    if field.dtype in ("str", "bytes"):
        return pa.string() if field.dtype == "str" else pa.binary()
    return pa.from_numpy_dtype(np.dtype(field.dtype))


def arrow_schema(schema: Schema) -> pa.Schema:
    features = {name: found for name, field in schema.items() if (found := _feature(field))}
    types = {}
    for name, field in schema.items():
        column = messages.column_of(name, field)
        is_own = column == name
        types[column] = (
            _column_type(name, field) if is_own else messages.column_type(schema, column)
        )
    return pa.schema(
        list(types.items()),
        {"huggingface": json.dumps({"info": {"features": features}})},
    )


def _column_type(name: str, field: Field) -> pa.DataType:
    if is_numeric(field) and np.dtype(field.dtype).kind not in "biuf":
        raise KilnError(f"Parquet has no type for {name}, which is {field.dtype}. Use npz.")
    found = value_type(field)
    for size in reversed(axes(field)):
        found = pa.list_(found, size or -1)
    return found


def _feature(field: Field) -> Json | None:
    """What Hugging Face cannot tell from a column's type. It refuses class names that repeat."""
    names = field.class_names
    feature: Json
    if stored_as_image(field):
        feature = {"_type": "Image"}
    elif field.kind == "label" and names and len(set(names)) == len(names):
        feature = {"_type": "ClassLabel", "names": names}
    else:
        return None
    for size in reversed(axes(field)):
        feature = {"_type": "Sequence", "feature": feature, "length": size or -1}
    return feature
