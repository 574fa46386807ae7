"""Describes a schema as TFDS features, choosing for each field a connector that loses nothing."""

import dataclasses

from datakiln.core.schema import Field, Json, Schema
from datakiln.formats.tfds.features import Feature, Shape, label_file, parse_features

_CLASSES = {
    "featuresDict": "features_dict.FeaturesDict",
    "sequence": "sequence_feature.Sequence",
    "tensor": "tensor_feature.Tensor",
    "text": "text_feature.Text",
    "classLabel": "class_label_feature.ClassLabel",
    "image": "image_feature.Image",
    "video": "video_feature.Video",
    "audio": "audio_feature.Audio",
    "boundingBox": "bounding_boxes.BBoxFeature",
}


def features_spec(schema: Schema) -> Json:
    """The content of features.json."""
    return nest({keys: _spec(schema[name]) for name, keys in _keys(schema).items()})


def stored_features(schema: Schema) -> dict[str, Feature]:
    """How each field lies in an example."""
    return {
        name: dataclasses.replace(parse_features(_spec(field))["value"], field=field)
        for name, field in schema.items()
    }


def label_files(schema: Schema) -> dict[str, bytes]:
    """The lists of class names. TFDS numbers the classes where its lines cannot hold the names."""
    files = {}
    for name, keys in _keys(schema).items():
        names = [" ".join(each.splitlines()).strip() for each in schema[name].class_names or ()]
        if names and all(names) and len(set(names)) == len(names):
            files[label_file(keys)] = "".join(f"{each}\n" for each in names).encode()
    return files


def stored_as_image(field: Field) -> bool:
    """Whether the field's values are stored as image files."""
    if field.kind not in ("image", "video") or len(field.shape) != 3:
        return False
    if field.shape[-1] not in (None, 1, 3, 4):  # TensorFlow decodes no other
        return False
    if field.kind == "image" and field.encoding in ("image", "wide_png"):
        return field.dtype in ("uint8", "uint16") or field.encoding == "wide_png"
    return field.dtype == "uint8" and field.shape[-1] is not None


def _keys(schema: Schema) -> dict[str, tuple[str, ...]]:
    """Each field's path through nested dicts. Nothing nests under a name that is itself a field."""
    paths = {name: tuple(name.split("/")) for name in schema}
    parents = {path[:end] for path in paths.values() for end in range(1, len(path))}
    if parents & set(paths.values()) or not all(map(all, paths.values())):
        return {name: (name,) for name in schema}
    return paths


def nest(specs: dict[tuple[str, ...], Json]) -> Json:
    """Features in nested dicts, from the keys that lead to each."""
    groups: dict[str, dict[tuple[str, ...], Json]] = {}
    for keys, spec in specs.items():
        groups.setdefault(keys[0], {})[keys[1:]] = spec
    features = {key: group.get(()) or nest(group) for key, group in groups.items()}
    return _node("featuresDict", features=features)


def _node(connector: str, **content: object) -> Json:
    name = f"tensorflow_datasets.core.features.{_CLASSES[connector]}"
    return {"pythonClassName": name, connector: content}


def _dimensions(shape: Shape) -> Json:
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}


def _spec(field: Field) -> Json:
    if field.kind == "video" and field.depth == 1 and stored_as_image(field):
        shape = _dimensions((None, *field.shape))
        return _node("video", shape=shape, dtype=field.dtype, encodingFormat="png")
    spec, axes = _leaf(field)
    # TFDS cannot parse nested sequences of which only the outermost varies in length.
    for length in (None,) * (field.depth + len(axes)) if field.depth else axes:
        spec = _node("sequence", feature=spec, length=str(-1 if length is None else length))
    return spec


def _leaf(field: Field) -> tuple[Json, Shape]:
    """The innermost connector, and the leading axes of a value that it leaves to sequences."""
    shape = field.shape
    if field.dtype == "str":
        return _node("text"), ()
    if field.dtype == "bytes":
        return _node("tensor", shape={}, dtype="string", encoding="none"), ()
    if stored_as_image(field):
        mask = bool(field.meta.get("mask")) and shape[-1] == 1 and field.dtype != "float32"
        return _node("image", shape=_dimensions(shape), dtype=field.dtype, useColormap=mask), ()
    if 0 in shape or None in shape[1:]:
        return _tensor(field, tuple(size or None for size in shape)), ()
    if field.kind == "label" and field.class_names and field.dtype == "int64" and len(shape) < 2:
        return _node("classLabel", numClasses=str(len(field.class_names))), shape
    if field.kind == "boxes" and field.dtype == "float32" and shape[-1:] == (4,) and len(shape) < 3:
        layout = field.meta.get("format", "REL_YXYX")
        box = _node("boundingBox", shape=_dimensions((4,)), dtype="float32", bboxFormat=layout)
        return box, shape[:-1]
    if field.depth and None in shape:
        return _tensor(field, shape[1:]), (None,)
    return _tensor(field, shape), ()


def _tensor(field: Field, shape: Shape) -> Json:
    # An example's floats have 32 bits, and its lists do not record more than one unknown size.
    wide = field.dtype == "float64" or field.dtype.startswith("complex")
    packed = wide or shape.count(None) > 1 or (field.depth > 0 and None in shape)
    dtype = field.meta.get("tfds_dtype", field.dtype) if not packed else field.dtype
    if packed and dtype == "uint32":  # which TensorFlow cannot unpack
        dtype = "int64"
    content = {"shape": _dimensions(shape), "dtype": dtype}
    if field.kind == "audio" and not packed and len(shape) in (1, 2):
        rate = str(field.meta.get("sample_rate", 0))
        return _node("audio", **content, sampleRate=rate, encoding="NONE")
    return _node("tensor", **content, encoding="bytes" if packed else "none")
