"""What the names of fields tell: roles for those of TFDS, Hugging Face and format version 1,
and which fields of any source may lie on an image.

No other module reads a meaning into a name that the manual does not define.
"""

import dataclasses
import re

import numpy as np

from datakiln.core.schema import MEDIA, Field, Role, Schema

GUESSED_SOURCES = ("tfds", "huggingface")

_IDENTIFIER = re.compile(r"(?P<of>.*[_/])?(id|idx|index|uid|uuid|guid|path|file_?name)", re.I)
_TARGET = re.compile(r"labels?|targets?", re.I)
_MASKS = {"mask", "segmentation", "seg", "segmap", "labelmap"}
_MASK_IMAGES = _MASKS | {"annotation", "instance", "label", "panoptic", "semantic", "trimap"}
_MAYBE_MASK_IMAGES = _MASK_IMAGES | {"target", "gt", "truth", "id", "clas", "classe", "y"}
_PLACES = re.compile(
    r"(b|bnd|bounding|gt)?boxe?|o?bb|keypoint|kpt?|polygon|rle|wkt|geometry|xyxy|xywh"
)
"""Words that speak of positions, whatever the field's type."""
_MANY_PLACES = re.compile(
    r"landmark|joint|point|pt|poly|contour|outline|corner|quad|rect|roi|coord(inate)?|cent(er|re)"
    r"|centroid|vertice|position|location|pose|skeleton|pixel|segmentation|region|lane|xy|yx"
)
"""Words that do so for an array or a text. One number of that name is a count or a score."""
_ACROSS = re.compile(r"c?x(min|max|c|cent(er|re))?|(min|max)x|left|col")
_DOWN = re.compile(r"c?y(min|max|c|cent(er|re))?|(min|max)y|top|row")
_FAR_SIDES = {"right", "bottom"}
_NO_PLACES = re.compile(
    r"id|num|count|score|conf(idence)?|prob|logit|label|clas|classe|category|name|type|area"
    r"|visib(le|ility)|vi|size|shape|scale|offset|embedding|feature|colou?r|attribute|tag|hot"
    r"|action|state|caption|crowd|iscrowd|difficult|truncated|occluded|attention"
)
"""As the last word of a name, these say that it holds something else, as `box_score` does."""
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_QUESTION = re.compile("question|query|hypothesis|prompt", re.I)

# The manual's name for each part of a sample, and the other names that it commonly has.
_ARRAY_PARTS = {
    "edge_index": "edge_?(index|list)|edges$",
    "adjacency": "adj|pair_mask",
    "senders": "senders",
    "receivers": "receivers",
    "node_feat": "node_?feat|atoms$|nodes$",
    "points": r"(\b|_)(pc|points?|positions?|cloud|xyz|vertices)(\b|_)",
}
_PROSE = re.compile(
    r"(\b|_)(text|sentence|documents?|question|context|passage|premise|hypothesis|input|tokens"
    r"|answers?|translation)(\b|_)|_body",
    re.I,
)
_READING_ORDER = {
    "title|instruction": 0,
    "context|passage|premise|article|document|sentence|source|^text$|input": 1,
    _QUESTION.pattern: 2,
    "answer|target|summary|highlights|output": 4,
}
"""TFDS sorts its fields by name, which would put an answer before its question."""
_OTHER = 3
"""The place in that order of any other field."""
# The names that RLDS gives to the parts of a step.
_TOPICS = ("reward", "action", "observation|state")
_BOOKKEEPING = re.compile("is_(first|last|terminal)|discount|embedding|terminate")


def guess_roles(schema: Schema) -> Schema:
    data = [field for name, field in schema.items() if not _IDENTIFIER.fullmatch(name)]
    has_media = any(field.kind in MEDIA for field in data)
    is_table = all(f.kind in ("tensor", "label") and not f.shape and not f.depth for f in data)
    has_text, is_clrs = any(field.kind == "text" for field in schema.values()), _is_clrs(schema)
    found = {}
    for name, field in schema.items():
        role, meta = _role(name, field, schema, has_media, is_table), field.meta
        if name in _TOKENS and has_text:
            role = "derived"
            if name == "attention_mask" and field.kind == "tensor" and not field.depth:
                meta = {**meta, "token_mask": True}
        elif is_clrs:
            role = "content" if name.startswith("input_") else "target"
        found[name] = dataclasses.replace(field, role=role, meta=meta)
    return found


def _role(name: str, field: Field, schema: Schema, has_media: bool, is_table: bool) -> Role:
    if is_named_as_mask(name, field):
        return "mask"
    if _is_identifier(name, field, is_table):
        return "identifier"
    if _TARGET.fullmatch(name) or field.kind == "boxes":
        return "target"
    # Beside media, all but a question is an annotation.
    if field.kind not in MEDIA and has_media:
        asks = field.kind == "text" and _QUESTION.search(name)
        return "content" if asks else "target"
    # In a table, a label is a categorical column.
    return "target" if field.kind == "label" and "text" in schema else "content"


def _is_identifier(name: str, field: Field, is_table: bool) -> bool:
    """`image_id` names an image. In a table of numbers, `user_id` and `uv_index` are the data."""
    match = _IDENTIFIER.fullmatch(name)
    if not match or len(field.shape) > 1:  # not a graph's `edge_index`
        return False
    return not (match["of"] and is_table)


def _is_clrs(schema: Schema) -> bool:
    inputs = [name for name in schema if name.startswith("input_") and name not in _TOKENS]
    outputs = [name for name in schema if name.startswith("output_")]
    return "lengths" in schema and bool(inputs) and bool(outputs)


def _words(name: str) -> list[str]:
    """In lower case, without a plural's `s`."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return [word.lower().removesuffix("s") or "s" for word in words]


def is_named_as_mask(name: str, field: Field) -> bool:
    words = set(_words(name))
    if field.kind == "tensor":
        return len(field.shape) >= 2 and bool(words & _MASKS) and "attention" not in words
    if field.kind != "image":
        return False
    if field.meta.get("mask") or field.class_names:
        return True
    return np.dtype(field.dtype).kind in "iub" and bool(words & _MASK_IMAGES)


def picture_is_mask(name: str, has_one_channel: bool) -> bool:
    """For a user's picture. One in colours that is called `label` may be what a model restores."""
    return bool(set(_words(name)) & (_MASK_IMAGES if has_one_channel else _MASKS))


def may_hold_positions(schema: Schema) -> list[str]:
    """The fields whose names or shapes are those of boxes, points or masks."""
    numbers = [n for n, f in schema.items() if f.kind == "tensor" and f.dtype != "bool"]
    across, down = (
        [name for name in numbers if any(map(axis.fullmatch, _words(name)))]
        for axis in (_ACROSS, _DOWN)
    )
    # Alone, `y` is a target.
    far = [name for name in numbers if _FAR_SIDES & set(_words(name))]
    coordinates = {*across, *down, *far} if across and down else set()
    return [n for n, field in schema.items() if n in coordinates or _may_lie_on_image(n, field)]


def _may_lie_on_image(name: str, field: Field) -> bool:
    words = _words(name)
    if field.kind == "image":
        names = _MAYBE_MASK_IMAGES if field.shape[2:] in ((), (1,)) else _MASKS
        return np.dtype(field.dtype).kind in "iub" and bool(names & set(words))
    if field.kind not in ("tensor", "text", "bytes") or field.dtype == "bool":
        return False
    if words[-1:] == ["count"] and name.endswith("counts") and {*_MASKS, "rle"} & set(words):
        return True  # COCO's run-length encoding
    if field.role == "identifier" or (words and _NO_PLACES.fullmatch(words[-1])):
        return False
    is_array = field.kind == "tensor" and bool(field.shape or field.depth)
    # A text or a number under `landmark` names one, and under `landmarks` it places them.
    is_plural = bool(re.search(r"s[^a-z]*$|segmentation", name, re.I)) and field.kind != "tensor"
    if any(
        _PLACES.fullmatch(w) or (_MANY_PLACES.fullmatch(w) and (is_array or is_plural))
        for w in words
    ):
        return True
    has_rows = len(field.shape) + field.depth > 1
    if has_rows and {*_MASKS, "heatmap"} & set(words):
        return True
    widths = (2, 3, 4) if has_rows else (2, 4)
    is_narrow = bool(field.shape) and field.shape[-1] in widths and len(field.shape) < 4
    return field.kind == "tensor" and is_narrow and not field.meta.get("episode")


def names_something_else(name: str, field: Field) -> bool:
    """Whether a field is known to hold no positions. A `label` of floats is no class."""
    last = "".join(_words(name)[-1:])
    if last == "label" and field.dtype.startswith("float"):
        return False
    return (
        field.role in ("identifier", "derived")
        or last == "token"
        or bool(_NO_PLACES.fullmatch(last))
    )


def guess_for_figures(schema: Schema) -> Schema:
    """The fields in the order of showing, with what else their names tell. None of it is stored."""
    schema = {name: _for_figures(name, field, schema) for name, field in schema.items()}
    steps = [n for n, f in schema.items() if f.meta.get("episode") and f.role != "derived"]
    signals = [n for n in steps if schema[n].kind != "text" and len(schema[n].shape) < 3]
    firsts = [next((n for n in signals if re.search(topic, n)), None) for topic in _TOPICS]
    in_order = sorted(schema, key=lambda name: _place(name, schema[name]))
    return {name: schema[name] for name in [*firsts, *in_order] if name is not None}


def _place(name: str, field: Field) -> int:
    places = [place for words, place in _READING_ORDER.items() if re.search(words, name, re.I)]
    return max(places) if places and field.kind == "text" else _OTHER


def _for_figures(name: str, field: Field, schema: Schema) -> Field:
    meta, kind, role = dict(field.meta), field.kind, field.role
    if kind == "image" and field.depth and re.search("frames|video", name):
        kind = "video"
    elif meta.get("episode") and _BOOKKEEPING.search(name):
        role = "derived"
    elif kind == "tensor" and name == "score":
        role = "target"
    elif kind == "tensor":
        for part, names in _ARRAY_PARTS.items():
            if re.search(names, name, re.I):
                meta.setdefault("part", part)
    elif kind == "text" and (_PROSE.search(name) or "language" in meta):
        meta["part"] = "text"
        languages = schema.get(beside := name.removesuffix("translation") + "language")
        if languages and languages.kind == "text" and languages.depth == field.depth == 1:
            meta["languages_in"] = beside
    return dataclasses.replace(field, kind=kind, role=role, meta=meta)
