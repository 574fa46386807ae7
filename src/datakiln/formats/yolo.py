"""Ultralytics' layout: a data.yaml, and for each split a folder of images and one of labels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import yaml

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Batch, Json, Schema
from datakiln.formats._detection import DetectionFormat
from datakiln.formats._detection.fields import ObjectFields

if TYPE_CHECKING:
    from datakiln.formats._detection.scenes import Object

_OTHER_NAMES_OF_VAL = ("validation", "valid", "dev")


class Yolo(DetectionFormat):
    version = 2
    # Ultralytics trusts its cache while the files' names and total size are the same.
    trainer_caches = frozenset({"labels.cache"})

    def check(self, schema: Schema) -> list[str]:
        fields = ObjectFields.of(schema)
        if not (fields.points and fields.masks):
            return []
        return [
            "a line of YOLO holds keypoints or an outline, so its labels have only the keypoints. "
            "The format `coco` holds both."
        ]

    def export(self, schema: Schema, batches: Iterable[Batch]) -> Iterator[tuple[str, bytes]]:
        from datakiln.formats._detection.scenes import scenes

        fields = ObjectFields.of(schema)
        as_outlines = bool(fields.masks and not fields.points)
        for scene in scenes(schema, batches, with_masks=as_outlines):
            size = scene.width, scene.height
            lines = [_line(each, size, as_outlines) for each in scene.objects]
            yield f"images/{scene.stem}.{scene.ending}", scene.file
            yield f"labels/{scene.stem}.txt", "".join(lines).encode()

    def index(self, manifests: Sequence[Manifest]) -> dict[str, bytes]:
        """It has no `path`, so that its folders start beside it wherever it is moved."""
        fields = ObjectFields.of(manifests[0].schema)
        splits = [manifest.split_id.split for manifest in manifests]
        val = next((name for name in ("val", *_OTHER_NAMES_OF_VAL) if name in splits), None)
        data: Json = {"val" if split == val else split: f"{split}/images" for split in splits}
        if fields.points:
            data["kpt_shape"] = [fields.point_count, 3]
        data |= {"nc": len(fields.class_names), "names": dict(enumerate(fields.class_names))}
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        config = manifests[0].split_id.config
        return {f"{config}/data.yaml" if config else "data.yaml": text.encode()}


def _line(found: "Object", size: tuple[int, int], as_outline: bool) -> str:
    if as_outline:
        from datakiln.formats._detection import outlines

        # Ultralytics reads all lines of a file as outlines if any is one.
        polygon = found.box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        if found.mask is not None:
            whole = outlines.joined(outlines.polygons_of(found.mask))
            polygon = outlines.spanning(whole, found.box)
        numbers = (polygon / size).ravel()
    else:
        low, high = found.box[:2] / size, found.box[2:] / size
        numbers = np.concatenate([(low + high) / 2, high - low])
        if found.points is not None:
            numbers = np.append(numbers, found.points / (*size, 1))
    texts = (f"{each:.6f}".rstrip("0").rstrip(".") for each in numbers.tolist())
    return f"{found.label} {' '.join(texts)}\n"


FORMAT = Yolo()
