"""Every guess that datakiln makes from a field's name.

`guess_roles` serves fields that come without roles: those of TFDS, and those of format version 1.
`suggests` only chooses how a figure shows a field. No data depends on it.
"""

import dataclasses
import re

import numpy as np

from datakiln.core.schema import MEDIA, Field, Role, Schema

_IDENTIFIER = re.compile(r"(.*[_/])?(id|idx|index|uid|uuid|guid|path|file_?name)", re.I)
_TARGET = re.compile(r"labels?|targets?", re.I)
_MASKS = {"mask", "segmentation"}
_MASK_IMAGES = _MASKS | {"annotation", "instance", "label", "panoptic", "semantic", "trimap"}
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_TOPICS = {
    "main image": "^image$",
    "colour array": "im(a?g|$)|rgb|pixel|frame|depth|mask|seg",
    "grey array": "(image|depth)$",
    "frames": "frames|video",
    "point cloud": r"(\b|_)(pc|points?|positions?|cloud|xyz|vertices)(\b|_)",
    "edge list": "edge_?(index|list)|edges$",
    "adjacency": "adj|pair_mask",
    "senders": "senders",
    "receivers": "receivers",
    "node features": "node_?feat|atoms$|nodes$",
    "class": "label$",
    "rating": "^score$",
    "reference": r"(\b|_)(id|idx|uid|guid|url|key|path|file_?name)s?$",
    "prose": r"(\b|_)(text|sentence|body|documents?|question)(\b|_)",
    "title": "title",
    "context": "context|passage|premise|article|document|source|^text$|input",
    "question": "question|query|hypothesis|prompt",
    "answer": "answer|target|summary|highlights|output",
    "languages": "(^|/)language$",
    "translations": "(^|/)translation$",
    "token mask": "^attention_mask$",
    "instruction": "instruction",
    "reward": "reward",
    "action": "action",
    "observation": "observation|state",
    "bookkeeping": "is_(first|last|terminal)|discount|embedding|terminate",
}


def suggests(name: str, topic: str) -> bool:
    """Whether a field's name is one that datasets often use for this topic."""
    return re.search(_TOPICS[topic], name, re.I) is not None


def guess_roles(schema: Schema) -> Schema:
    return {
        name: dataclasses.replace(field, role=_role(name, field, schema))
        for name, field in schema.items()
    }


def _role(name: str, field: Field, schema: Schema) -> Role:
    if name in _TOKENS and any(other.kind == "text" for other in schema.values()):
        return "derived"
    if _is_clrs(schema):
        return "content" if name.startswith("input_") else "target"
    if _is_mask(name, field):
        return "mask"
    if _IDENTIFIER.fullmatch(name) and len(field.shape) < 2:  # not a graph's `edge_index`
        return "identifier"
    if _TARGET.fullmatch(name) or field.kind == "boxes":
        return "target"
    # Beside media, all but a question is an annotation.
    if field.kind not in MEDIA and any(other.kind in MEDIA for other in schema.values()):
        asks = field.kind == "text" and suggests(name, "question")
        return "content" if asks else "target"
    # In a table, a label is a categorical column.
    return "target" if field.kind == "label" and "text" in schema else "content"


def _is_clrs(schema: Schema) -> bool:
    inputs = [name for name in schema if name.startswith("input_") and name not in _TOKENS]
    outputs = [name for name in schema if name.startswith("output_")]
    return "lengths" in schema and bool(inputs) and bool(outputs)


def _is_mask(name: str, field: Field) -> bool:
    words = {word.removesuffix("s") for word in re.findall("[a-z]+", name.lower())}
    if field.kind == "tensor":
        return len(field.shape) >= 2 and bool(words & _MASKS)
    if field.kind != "image":
        return False
    if field.meta.get("mask") or field.class_names:
        return True
    return np.dtype(field.dtype).kind in "iub" and bool(words & _MASK_IMAGES)
