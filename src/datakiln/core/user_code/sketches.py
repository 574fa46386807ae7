"""A sketch is a few words of JSON that hold all that `learn_field` takes from a plain value."""

import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datakiln.core.conform import Mismatch
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import LABEL, Field
from datakiln.core.user_code import pictures
from datakiln.core.user_code.field_types import is_mask_picture
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.values import NUMBERS, PilImage, leaves_of


def sketch(name: str, value: Any, given: FieldOptions | None, before: Field | None) -> Any:
    kind = (given and given.kind) or (before and ("mask" if before.role == "mask" else before.kind))
    if not kind and (shown := [v for v in leaves_of(value)[0] if isinstance(v, PilImage)]):
        kind = "mask" if is_mask_picture(name, shown[0]) else None
    return _sketch(value, name == LABEL or kind in ("label", "labels"), kind == "mask")


def _sketch(value: Any, may_be_class: bool, is_mask: bool) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        items = (_sketch(item, may_be_class, is_mask) for item in value)
        return list({json.dumps(item): item for item in items}.values())
    if isinstance(value, (*NUMBERS, np.ndarray)):
        array = np.asarray(value)
        return {"dtype": array.dtype.str, "shape": list(array.shape)}
    if is_mask or isinstance(value, PilImage):
        with contextlib.suppress(Mismatch, BadImage):
            return {"mode": Image.fromarray(_one_pixel(value, is_mask)).mode}
    if isinstance(value, str):
        return value if may_be_class else ""
    return {"type": "bytes" if isinstance(value, bytes) else "path"}


def _one_pixel(image: Any, is_mask: bool) -> Any:
    pixel = pictures.pixels_of(image, is_mask)[:1, :1]
    return pixel[..., 0] if pixel.shape[2] == 1 else pixel


def stand_in(sketched: Any) -> Any:
    """A plain value that shows the same field as the one that was sketched."""
    if isinstance(sketched, list):
        return [stand_in(item) for item in sketched]
    if not isinstance(sketched, dict):
        return sketched
    if "dtype" in sketched:
        return np.broadcast_to(np.zeros((), sketched["dtype"]), sketched["shape"])[()]
    if "mode" in sketched:
        return PilImage(Image.new(sketched["mode"], (1, 1)))
    return b"" if sketched["type"] == "bytes" else Path()
