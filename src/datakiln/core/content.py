"""Which fields say what a sample is, and not what it is called or what a model should answer."""

import re
from collections.abc import Sequence

from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Schema

MEDIA = ("image", "audio", "video")
_IDENTIFIER = re.compile(r"(.*[_/])?(id|idx|index|uid|uuid|guid|path|file_?name)|tfds_id", re.I)
_ANSWER = re.compile(r"labels?|targets?|(.*[_/])?(mask|segmentation)s?", re.I)
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")


def content_fields(schema: Schema, chosen: Sequence[str] | None = None) -> list[str]:
    """The fields in which two samples must agree to be copies, sorted by name."""
    for name in chosen or ():
        if name not in schema:
            raise KilnError(f"audit.fields: there is no field {name!r}; {suggest(name, schema)}")
    return sorted(set(chosen or _default(schema)))


def _default(schema: Schema) -> list[str]:
    if any(name.startswith("output_") for name in schema):
        inputs = [n for n in schema if n.startswith("input_") and n not in _TOKENS]
        if inputs:
            return inputs
    data = [n for n in schema if not _IDENTIFIER.fullmatch(n) and not _ANSWER.fullmatch(n)]
    media = [n for n in data if schema[n].kind in MEDIA and not schema[n].meta.get("mask")]
    untokenized = [name for name in data if name not in _TOKENS]
    # Categorical columns of a table are labels by kind, but beside `text` a label is an answer.
    if "text" in untokenized:
        untokenized = [name for name in untokenized if schema[name].kind != "label"]
    return media or untokenized or data or list(schema)
