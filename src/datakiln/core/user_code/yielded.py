"""Files whose paths a user's function gives as values."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.schema import Record, Schema
from datakiln.core.user_code.fields import FieldOptions

_HOLD_NO_PATH = frozenset({str, bytes, int, float, bool, np.ndarray})


def image_fields(given: Mapping[str, FieldOptions], before: Schema) -> dict[str, bool]:
    """The fields in which a path stands for an image, each with whether text does too."""
    kinds: dict[str, str] = {name: field.kind for name, field in before.items()}
    kinds |= {name: each.kind for name, each in given.items() if each.kind}
    found = {name: True for name, kind in kinds.items() if kind in ("image", "mask")}
    return found if "image" in kinds else {"image": False} | found


def with_images_read(record: Record, fields: Mapping[str, bool]) -> Record:
    """Call it before the function goes on, which may write its next image to the same file."""
    for name, text_too in fields.items():
        if name in record:
            record[name] = _read(record[name], text_too)
    return record


def _read(value: Any, text_too: bool) -> Any:
    if isinstance(value, list):
        return [_read(item, text_too) for item in value]
    if isinstance(value, Path) or (text_too and isinstance(value, str)):
        with contextlib.suppress(OSError, ValueError):  # storing it will say what is wrong
            return Path(value).read_bytes()
    return value


def names_file(value: Any) -> bool:
    """Whether a value is a text that is the path of a file, or a list that starts with one."""
    if isinstance(value, list):
        return bool(value) and names_file(value[0])
    return isinstance(value, str) and len(value) < 4096 and os.path.isfile(value)


def texts_as_paths(value: Any) -> list[Path]:
    texts = value if isinstance(value, list) else [value]
    return [Path(text) for text in texts if isinstance(text, str) and 0 < len(text) < 4096]


def paths_in(values: list[Any]) -> list[Path]:
    """Among plain values."""
    if _HOLD_NO_PATH.issuperset(map(type, values)):
        return []
    inner = [path for value in values if isinstance(value, list) for path in paths_in(value)]
    return [value for value in values if isinstance(value, Path)] + inner
