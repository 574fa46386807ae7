"""Roles for fields that come without any: those of TFDS, and those of format version 1.

Nothing else in datakiln reads a meaning from a field's name.
"""

import dataclasses
import re

import numpy as np

from datakiln.core.schema import Field, Role, Schema

_IDENTIFIER = re.compile(r"(.*[_/])?(id|idx|index|uid|uuid|guid|path|file_?name)|tfds_id", re.I)
_TARGET = re.compile(r"labels?|targets?", re.I)
_MASKS = {"mask", "segmentation"}
_MASK_IMAGES = _MASKS | {"annotation", "instance", "label", "panoptic", "semantic", "trimap"}
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_MEDIA = ("image", "audio", "video")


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
    if _IDENTIFIER.fullmatch(name):
        return "identifier"
    if _TARGET.fullmatch(name) or field.kind == "boxes":
        return "target"
    # Beside media, numbers are annotations. In a table, a label is a categorical column.
    beside_media = any(other.kind in _MEDIA for other in schema.values())
    if beside_media and field.kind in ("label", "tensor"):
        return "target"
    return "target" if field.kind == "label" and "text" in schema else "content"


def _is_clrs(schema: Schema) -> bool:
    inputs = [name for name in schema if name.startswith("input_") and name not in _TOKENS]
    return bool(inputs) and any(name.startswith("output_") for name in schema)


def _is_mask(name: str, field: Field) -> bool:
    words = {word.removesuffix("s") for word in re.findall("[a-z]+", name.lower())}
    if field.kind == "tensor":
        return len(field.shape) >= 2 and bool(words & _MASKS)
    if field.kind != "image":
        return False
    if field.meta.get("mask") or field.class_names:
        return True
    return np.dtype(field.dtype).kind in "iub" and bool(words & _MASK_IMAGES)
