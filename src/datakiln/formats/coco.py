"""COCO's layout: for each split, a folder of images and one JSON file with their objects."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from datakiln.core.schema import Array, Batch, Json, Schema
from datakiln.formats._detection import DetectionFormat
from datakiln.formats._detection.fields import ObjectFields

if TYPE_CHECKING:
    from datakiln.formats._detection.scenes import Object


class Coco(DetectionFormat):
    version = 2

    def export(self, schema: Schema, batches: Iterable[Batch]) -> Iterator[tuple[str, bytes]]:
        from datakiln.formats._detection.scenes import scenes

        fields = ObjectFields.of(schema)
        images: list[Json] = []
        given_ids: list[Any] = []
        objects: list[tuple[int, str]] = []  # as text, which takes a fraction of the memory
        for scene in scenes(schema, batches):
            name = f"{scene.stem}.{scene.ending}"
            objects += [(len(images), _json(_annotation(each, fields))) for each in scene.objects]
            images.append({"file_name": name, "width": scene.width, "height": scene.height})
            given_ids.append(scene.record.get("image_id"))
            yield f"images/{name}", scene.file
        ids = _image_ids(given_ids)
        head = {
            "info": {},  # pycocotools cannot score results without it
            "licenses": [],
            "categories": _categories(fields, schema),
            "images": [{"id": number} | each for number, each in zip(ids, images, strict=True)],
        }
        annotations = ",\n".join(
            f'{{"id":{number},"image_id":{ids[image]},{text[1:]}'
            for number, (image, text) in enumerate(objects, 1)
        )
        yield "annotations.json", f'{_json(head)[:-1]},"annotations":[\n{annotations}]}}\n'.encode()


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _image_ids(given: list[Any]) -> list[int]:
    """The source's own if they are distinct numbers, so that results compare with its file."""
    if all(isinstance(each, np.integer) for each in given) and len(set(given)) == len(given):
        return [int(each) for each in given]
    return list(range(1, len(given) + 1))


def _categories(fields: ObjectFields, schema: Schema) -> list[Json]:
    """Their ids start at 1, since trainers keep 0 for the background."""
    shared: Json = {"supercategory": "none"}
    if fields.points:
        names = schema[fields.points.names[0]].meta.get("names")
        numbers = [str(number) for number in range(fields.point_count)]
        shared |= {"keypoints": names or numbers, "skeleton": []}
    return [{"id": k, "name": name} | shared for k, name in enumerate(fields.class_names, 1)]


def _annotation(found: "Object", fields: ObjectFields) -> Json:
    size = found.box[2:] - found.box[:2]
    area = size.prod() if found.mask is None else np.count_nonzero(found.mask)
    entry: Json = {
        "category_id": found.label + 1,
        "bbox": np.append(found.box[:2], size).round(2).tolist(),
        "area": round(float(area), 2),
        "iscrowd": int(found.is_crowd),
    }
    if fields.masks:
        entry["segmentation"] = _segmentation(found.mask, found.is_crowd)
    if found.points is not None:
        rows = found.points.round(2).tolist()
        entry["keypoints"] = [number for x, y, seen in rows for number in (x, y, int(seen))]
        entry["num_keypoints"] = int(np.count_nonzero(found.points[:, 2]))
    return entry


def _segmentation(mask: Array | None, is_crowd: bool) -> Any:
    """Runs for a crowd and polygons for any other object, as trainers expect."""
    from datakiln.formats._detection.outlines import polygons_of

    if mask is None:
        return []
    if not is_crowd:
        return [polygon.ravel().tolist() for polygon in polygons_of(mask)]
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    counts = np.diff(edges, prepend=0, append=mask.size)
    return {"size": list(mask.shape), "counts": counts.tolist()}


FORMAT = Coco()
