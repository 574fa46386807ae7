"""What a record holds, and the column batches in which records travel."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Column: TypeAlias = Array | list[Any]
"""One field of N samples: an array of N rows if `Field.dense`, else a list of N values."""
Batch: TypeAlias = dict[str, Column]
Record: TypeAlias = dict[str, Any]
Json: TypeAlias = dict[str, Any]

Kind: TypeAlias = Literal["tensor", "label", "text", "bytes", "image", "boxes", "audio", "video"]

Role: TypeAlias = Literal["content", "target", "identifier", "mask", "derived"]
"""What a field is for.

- `content` says what a sample is. Two samples are copies where all of it agrees.
- `target` is what a model should answer.
- `identifier` names the sample.
- `mask` is a target that lies over an image, with an id for each pixel.
- `derived` is computed from other fields, as tokens are.
"""

MEDIA: tuple[Kind, ...] = ("image", "audio", "video")

LABEL = "label"
"""The field under which a source gives each sample's class. Manifests count its values."""

IMAGE = "image"
"""The field under which a source gives each sample's image, or the main one of several."""

UNLABELLED = -1
"""The value of a label field in a sample that has no class."""


@dataclasses.dataclass(frozen=True)
class Field:
    """One field of a record, as a reader gets it. Nested names are joined by `/`.

    Examples:
        >>> Field("tensor", "float32", shape=(3,)).dense
        True
        >>> Field("image", "uint8", shape=(None, None, 3)).dense
        False
    """

    kind: Kind
    dtype: str
    """A NumPy dtype's name, or `str` for text and `bytes` for bytes."""
    shape: tuple[int | None, ...] = ()
    """Of one value, with None where values differ. An image is (height, width, channels)."""
    depth: int = 0
    """How many levels of lists wrap the values: 1 for a sequence of texts or of ragged rows."""
    encoding: str | None = None
    """If set, values travel as bytes, which the module of this name in `encodings` decodes."""
    class_names: tuple[str, ...] | None = None
    meta: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Further facts that JSON can hold, such as a sample rate."""
    role: Role = dataclasses.field(default="content", compare=False)
    """Not compared, since it changes nothing in how values are stored."""

    @property
    def fixed(self) -> bool:
        """Whether every decoded value is an array of the same shape."""
        return self.depth == 0 and self.dtype not in ("str", "bytes") and None not in self.shape

    @property
    def dense(self) -> bool:
        """Whether the field's columns travel as single arrays."""
        return self.fixed and self.encoding is None

    @property
    def nbytes(self) -> int:
        """The size of one decoded value, or 0 where values differ."""
        if not self.fixed:
            return 0
        return math.prod(size or 0 for size in self.shape) * np.dtype(self.dtype).itemsize

    def to_json(self) -> Json:
        data: Json = {"kind": self.kind, "dtype": self.dtype, "shape": list(self.shape)}
        optional = {
            "depth": self.depth,
            "encoding": self.encoding,
            "class_names": list(self.class_names or ()),
            "meta": dict(self.meta),
            "role": self.role,
        }
        return data | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_json(cls, data: Json) -> "Field":
        names = tuple(data.get("class_names", ())) or None
        values: Json = data | {"shape": tuple(data["shape"]), "class_names": names}
        return cls(**values)


Schema: TypeAlias = dict[str, Field]


def text_field(role: Role = "content") -> Field:
    return Field("text", "str", role=role)


def label_field(class_names: Any) -> Field:
    names = tuple(str(name) for name in class_names)
    return Field("label", "int64", class_names=names, role="target")


def class_names_of(schema: Schema) -> tuple[str, ...] | None:
    """The names of the classes, if each record has one class under `label`."""
    label = schema.get(LABEL)
    if label is None or label.kind != "label" or label.shape or label.depth:
        return None
    return label.class_names


def schema_to_json(schema: Schema) -> Json:
    return {name: field.to_json() for name, field in schema.items()}


def schema_from_json(data: Json) -> Schema:
    return {name: Field.from_json(field) for name, field in data.items()}
