"""Roles for fields that come without any: those of TFDS, Hugging Face and format version 1."""

import dataclasses
import re

import numpy as np

from datakiln.core.schema import MEDIA, Field, Role, Schema

_IDENTIFIER = re.compile(r"(?P<of>.*[_/])?(id|idx|index|uid|uuid|guid|path|file_?name)", re.I)
_TARGET = re.compile(r"labels?|targets?", re.I)
_MASKS = {"mask", "segmentation"}
_MASK_IMAGES = _MASKS | {"annotation", "instance", "label", "panoptic", "semantic", "trimap"}
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_QUESTION = re.compile("question|query|hypothesis|prompt", re.I)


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
    if _is_mask(name, field):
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


def _is_mask(name: str, field: Field) -> bool:
    words = {word.removesuffix("s") for word in re.findall("[a-z]+", name.lower())}
    if field.kind == "tensor":
        return len(field.shape) >= 2 and bool(words & _MASKS)
    if field.kind != "image":
        return False
    if field.meta.get("mask") or field.class_names:
        return True
    return np.dtype(field.dtype).kind in "iub" and bool(words & _MASK_IMAGES)
