"""What else in a record is tied to an image's pixels: masks and boxes."""

import numpy as np

from datakiln.core.errors import KilnError, some
from datakiln.core.images.geometry import Fit
from datakiln.core.schema import Array, Field, Schema

_BOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH")


def image_under_boxes(schema: Schema) -> list[str]:
    """The images that a record's boxes may refer to. Raises KilnError if boxes cannot follow."""
    boxes = [name for name, field in schema.items() if field.kind == "boxes"]
    if not boxes:
        return []
    for name in boxes:
        if _format(schema[name]) not in _BOX_FORMATS or np.dtype(schema[name].dtype).kind != "f":
            raise _refusal(f"the boxes in {name} are not floats in one of {some(_BOX_FORMATS)}")
    images = {name: field for name, field in schema.items() if field.kind == "image"}
    if any(field.kind == "video" for field in schema.values()):
        raise _refusal(f"the boxes in {some(boxes)} may belong to a video, which is not resized")
    photos = [name for name, field in images.items() if field.role != "mask"] or list(images)
    if any(images[name].depth for name in photos):
        raise _refusal(
            f"it cannot tell to which image of a sequence the boxes in {some(boxes)} belong"
        )
    return photos


def refuse_pixel_tensors(schema: Schema) -> None:
    """Refuse what lies over an image pixel by pixel, but is not itself declared as an image."""
    for name, field in schema.items():
        if field.kind == "tensor" and (field.meta.get("flow") or field.role == "mask"):
            raise _refusal(f"{name} is a tensor, and would no longer line up with its image")


def move_boxes(boxes: Array, field: Field, fit: Fit) -> Array:
    """Boxes over the resized image, in their own format. One that is cut off wholly is empty."""
    form = _format(field)
    corners = np.array(boxes, np.float64)
    if form == "XYWH":
        corners[..., 2:] += corners[..., :2]
    axes = (fit.rows, fit.columns) if "YXYX" in form else (fit.columns, fit.rows)
    for first, axis in enumerate(axes):
        before, after = (axis.original, axis.frame) if form.startswith("REL") else (1, 1)
        corners[..., first::2] = axis.move(corners[..., first::2] * before) / after
    if form == "XYWH":
        corners[..., 2:] -= corners[..., :2]
    return corners.astype(field.dtype)


def _format(field: Field) -> str:
    return str(field.meta.get("format", "REL_YXYX"))


def _refusal(reason: str) -> KilnError:
    return KilnError(
        f"`resize` cannot apply: {reason}. Remove `resize`, and resize while training."
    )
