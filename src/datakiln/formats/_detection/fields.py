"""Which fields of a schema hold an image and its objects."""

from typing import NamedTuple

from datakiln.core.errors import KilnError, abridge
from datakiln.core.overlays import fields
from datakiln.core.overlays.fields import Group
from datakiln.core.schema import Schema

_FORMATS = "the formats `yolo` and `coco`"


class ObjectFields(NamedTuple):
    image: str
    boxes: Group
    label: str
    class_names: tuple[str, ...]
    masks: str | None
    points: Group | None
    point_count: int
    crowd: str | None

    @classmethod
    def of(cls, schema: Schema) -> "ObjectFields":
        """Raises KilnError unless the records are images with boxes and their classes."""
        groups = fields.groups_of(schema)
        photos = [name for name in fields.photos_of(schema) if not schema[name].depth]
        boxes = [group for group in groups if group.layout.is_box]
        if not photos or len(boxes) != 1:
            raise KilnError(
                f"{_FORMATS} are for an image with one field of boxes, and the records have "
                f"{abridge(list(schema))}. Choose another format, or name the boxes in `positions`."
            )
        if schema[photos[0]].dtype != "uint8":
            raise KilnError(
                f"{_FORMATS} hold 8-bit images, and {photos[0]} is {schema[photos[0]].dtype}. "
                "Remove `dtype` and `normalize`: their trainers do that."
            )
        prefix = boxes[0].names[0].rpartition("/")[0]
        own = {name: f for name, f in schema.items() if name.rpartition("/")[0] == prefix}
        labels = [name for name, field in own.items() if field.kind == "label"]
        labels.sort(key=lambda name: name.rpartition("/")[2] not in ("label", "labels", "category"))
        if not labels or not (class_names := own[labels[0]].class_names):
            raise KilnError(
                f"{_FORMATS} need the class of each box, and no field beside "
                f"{abridge(boxes[0].names)} is a label with class names. Add one."
            )
        stacks = [
            name
            for name in fields.masks_of(own)
            if own[name].depth or (own[name].kind == "tensor" and fields.rows_axis(own[name]))
        ]
        points = [
            group
            for group in groups
            if not group.layout.is_box and group.names[0] in own
            if len(shape := own[group.names[0]].shape) == 3 and shape[1]
        ]
        crowd = [name for name in own if name.rpartition("/")[2] in ("is_crowd", "iscrowd")]
        return cls(
            photos[0],
            boxes[0],
            labels[0],
            class_names,
            next(iter(stacks), None),
            next(iter(points), None),
            (own[points[0].names[0]].shape[1] or 0) if points else 0,
            next(iter(crowd), None),
        )
