"""Turns a features.json into fields, and into what it takes to decode each."""

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from datakiln.core.schema import Field, Json, Kind

Shape: TypeAlias = tuple[int | None, ...]


@dataclasses.dataclass(frozen=True)
class Feature:
    """A leaf of TFDS's feature tree: what a reader gets, and how an example stores it."""

    field: Field
    dtype: str
    """Of a stored leaf: a NumPy dtype's name, or `string`."""
    shape: Shape = ()
    packing: str = "none"
    """`bytes` or `zlib` where each leaf's memory is stored as one string."""
    levels: Shape = ()
    """The lengths of the sequences around the leaf, outermost first."""
    optional: bool = False
    surely_text: bool = False
    """A plain string tensor, unlike a Text, may turn out to hold binary data."""

    @property
    def stores_shape(self) -> bool:
        return self.shape.count(None) > 1

    @property
    def loses_lengths(self) -> bool:
        """Whether TFDS ran a sequence's members together. It cannot read them back itself."""
        return self.levels == (None,) and None in self.shape and self.packing == "none"


def parse_features(spec: Json, folder: Path | None = None) -> dict[str, Feature]:
    """The leaves of a feature tree in any of its JSON forms. `folder` has the label files."""
    leaves = _walk(spec, _Position(folder))
    return {name or "value": feature for name, feature in leaves}


def label_file(keys: tuple[str, ...]) -> str:
    """The name of the file that lists the classes of the feature at these keys."""
    return f"{'-'.join(key.replace('/', '.') for key in keys)}.labels.txt"


@dataclasses.dataclass(frozen=True)
class _Position:
    folder: Path | None
    keys: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "/".join(self.keys)

    def child(self, key: str) -> "_Position":
        return _Position(self.folder, (*self.keys, key))

    def class_names(self, count: int) -> tuple[str, ...] | None:
        path = self.folder and self.folder / label_file(self.keys)
        if path and path.is_file():
            lines = path.read_text("utf-8-sig", errors="replace").split("\n")
            names = tuple(filter(None, map(str.strip, lines)))
            if count in (0, len(names)):
                return names or None
        return tuple(map(str, range(count))) or None


_Leaves: TypeAlias = Iterator[tuple[str, Feature]]
_BY_CONTENT = {
    "features_dict": "FeaturesDict",
    "sequence": "Sequence",
    "tensor": "Tensor",
    "class_label": "ClassLabel",
    "image": "Image",
    "video": "Video",
    "audio": "Audio",
    "bounding_box": "BBoxFeature",
    "text": "Text",
    "translation": "Translation",
}


def _snake_keys(content: Json) -> Json:
    return {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in content.items()}


def _normalise(spec: Json) -> tuple[str, Json]:
    """A node's connector and options. A user's subclass counts as the connector it is stored as."""
    if "type" in spec:
        name, content = spec["type"].rpartition(".")[2], spec["content"]
        content = json.loads(content) if isinstance(content, str) else content
        if proto := spec.get("proto_cls"):
            stem = proto.rpartition(".")[2].removesuffix("Feature")
            return _normalise({"python_class_name": name, stem[0].lower() + stem[1:]: content})
        return name, {"features": content} if name == "FeaturesDict" else content
    node = _snake_keys(spec)
    name = node.get("python_class_name", "").rpartition(".")[2]
    if "json_feature" in node:
        return _normalise({"type": name, "content": node["json_feature"].get("json", "{}")})
    for key, connector in _BY_CONTENT.items():
        if key in node:
            return name if name == "Dataset" else connector, _snake_keys(node[key])
    return name, {}


def _walk(spec: Json, at: _Position) -> _Leaves:
    connector, content = _normalise(spec)
    if connector == "FeaturesDict":
        for key, child in sorted(content.get("features", {}).items()):
            yield from _walk(child, at.child(key))
    elif "feature" in content:
        meta = {"episode": at.name} if connector == "Dataset" else {}
        length = None if meta else _size(content.get("length", 0))
        for name, feature in _walk(content["feature"], at):
            yield name, sequence_of(_with_meta(feature, **meta), length)
    elif connector.startswith("Translation"):
        variable = connector != "Translation" or content.get("variable_languages_per_example")
        for key in ("language", "translation") if variable else sorted(content["languages"]):
            text = sequence_of(_TEXT, None) if variable else _with_meta(_TEXT, language=key)
            yield at.child(key).name, text
    else:
        yield at.name, _leaf(connector, content, at)


def _leaf(connector: str, content: Json, at: _Position) -> Feature:
    match connector:
        case "Text":
            return tensor("int64", (None,)) if content.get("use_encoder") else _TEXT
        case "ClassLabel":
            names = at.class_names(int(content.get("num_classes") or 0))
            field = Field("label" if names else "tensor", "int64", class_names=names)
            return Feature(field, "int64")
        case "BBoxFeature":
            layout = content.get("bbox_format") or "REL_YXYX"
            return _with_meta(tensor("float32", (4,), kind="boxes"), format=layout)
        case "Image" | "LabeledImage":
            return _image(content, _shape(content) or (None, None, 3), at)
        case "Video":
            length, *frame = _shape(content) or (None, None, None, 3)
            return sequence_of(_image(content, tuple(frame), at, "video"), length)
        case "Audio":
            return _audio(content)
    if "dtype" not in content:
        raise ValueError(f"feature {at.name!r} is a {connector}, which only its own code can read")
    plain = tensor(content["dtype"], _shape(content), content.get("encoding") or "none")
    if not content.get("optional"):
        return plain
    listed = _with_field(_with_meta(plain, optional=True), depth=plain.field.depth + 1)
    return dataclasses.replace(listed, optional=True)


def _size(size: Any) -> int | None:
    return None if size is None or int(size) < 0 else int(size)


def _shape(content: Json) -> Shape:
    shape = content.get("shape") or ()
    return tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))


def _with_field(feature: Feature, **changes: Any) -> Feature:
    return dataclasses.replace(feature, field=dataclasses.replace(feature.field, **changes))


def _with_meta(feature: Feature, **meta: Any) -> Feature:
    return _with_field(feature, meta={**feature.field.meta, **meta})


_TEXT = Feature(Field("text", "str"), "string", surely_text=True)


def tensor(dtype: str, shape: Shape = (), packing: str = "none", kind: Kind = "tensor") -> Feature:
    if dtype in ("string", "object", "str"):
        return Feature(Field("text", "str", depth=len(shape)), "string", shape)
    # NumPy has no bfloat16, and float32 holds each of its values.
    loaded = "float32" if dtype == "bfloat16" else np.dtype(dtype).name
    return Feature(Field(kind, loaded, shape), dtype, shape, packing.lower())


def _image(content: Json, shape: Shape, at: _Position, kind: Kind = "image") -> Feature:
    dtype = content.get("dtype") or "uint8"
    wide = dtype == "float32" or (dtype == "uint16" and shape[-1] != 1)
    feature = Feature(Field(kind, dtype, shape, encoding="wide_png" if wide else "image"), "string")
    if "label" in content:
        count = int(_snake_keys(content["label"]).get("num_classes", 0))
        feature = _with_field(feature, class_names=at.class_names(count))
    return _with_meta(feature, mask=True) if content.get("use_colormap") else feature


def _audio(content: Json) -> Feature:
    rate = int(content.get("sample_rate") or 0)
    meta: Json = {"sample_rate": rate} if rate else {}
    packing = content.get("encoding") or "none"
    if content.get("lazy_decode"):
        meta |= {"file_format": content.get("file_format")}
        return Feature(Field("audio", "bytes", meta=meta), "string")
    return _with_meta(tensor(content["dtype"], _shape(content), packing, "audio"), **meta)


def sequence_of(feature: Feature, length: int | None) -> Feature:
    """Values of one shape gain an axis. Any others gain a level of lists."""
    if feature.optional:  # TFDS cannot write a gap in a sequence
        meta = {key: value for key, value in feature.field.meta.items() if key != "optional"}
        feature = _with_field(feature, depth=feature.field.depth - 1, meta=meta)
    field = feature.field
    feature = dataclasses.replace(feature, levels=(length, *feature.levels), optional=False)
    if field.dense:
        return _with_field(feature, shape=(length, *field.shape))
    return _with_field(feature, depth=field.depth + 1)
