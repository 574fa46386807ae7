"""One small set of images with boxes, written in each of the three layouts."""

import json
from pathlib import Path

import numpy as np

from tests.tools.pictures import picture, save

CLASSES = ["ball", "kite", "stop sign"]
COLOURS = [(255, 0, 0), (0, 0, 255), (0, 255, 0)]
CATEGORY_IDS = [3, 7, 90]


def scenes(split, count=6, scale=1):
    """By name: the pixels, and each object's class, left, top, right, bottom and flag."""
    random, found = np.random.default_rng(len(split)), {}
    for number in range(count):
        height, width = (32 + 8 * (number % 3)) * scale, (64 - 16 * (number % 2)) * scale
        pixels, objects = picture(number + 10 * len(split), height, width) // 3 + 90, []
        for k in range(number % 4):
            left, top, across, down = (
                random.integers([1, 1, 6, 6], [30, 16, 16, 16]) * scale
            ).tolist()
            label = (number + k) % 3
            pixels[top : top + down, left : left + across] = COLOURS[label]
            objects.append((label, left, top, left + across, top + down, k == 1))
        found[f"{split}{number}"] = (pixels, objects)
    return found


def coco_file(found):
    images, annotations = [], []
    for number, (name, (pixels, objects)) in enumerate(found.items()):
        size = {"height": pixels.shape[0], "width": pixels.shape[1]}
        images.append({"id": 100 - number, "file_name": f"{name}.png", **size})
        for label, left, top, right, bottom, flag in objects:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": 100 - number,
                "category_id": CATEGORY_IDS[label],
                "bbox": [left, top, right - left, bottom - top],
                "iscrowd": int(flag),
                "segmentation": [[left, top, right, top, right, bottom]],
            }
            annotations.append(annotation)
    categories = [{"id": CATEGORY_IDS[k], "name": CLASSES[k]} for k in (2, 0, 1)]
    annotations.sort(key=lambda annotation: annotation["bbox"])
    return {"images": images, "annotations": annotations, "categories": categories}


def voc_file(name, size, objects):
    parts = [
        f"<object><name>{CLASSES[label]}</name><difficult>{int(flag)}</difficult>"
        "<part><name>string</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
        "</bndbox></object>\n"
        for label, left, top, right, bottom, flag in objects
    ]
    return (
        f"<annotation>\n<filename>{name}</filename>\n<size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>\n{''.join(parts)}</annotation>\n"
    )


def yolo_file(size, objects):
    width, height = size
    return "".join(
        f"{label} {(left + right) / 2 / width:.6f} {(top + bottom) / 2 / height:.6f} "
        f"{(right - left) / width:.6f} {(bottom - top) / height:.6f}\n"
        for label, left, top, right, bottom, _ in objects
    )


def write(layout, folder, splits=None):
    """Gives the dataset's config."""
    folder, splits = Path(folder), splits or {split: scenes(split) for split in ("train", "val")}
    for split, found in splits.items():
        for name, (pixels, objects) in found.items():
            images = {"coco": f"{split}2017", "yolo": f"images/{split}", "voc": "JPEGImages"}
            save(folder / images[layout] / f"{name}.png", pixels)
            size = pixels.shape[1::-1]
            if layout == "voc":
                xml = voc_file(f"{name}.png", size, objects)
                save(folder / f"Annotations/{name}.xml", xml.encode())
            if layout == "yolo":
                save(folder / f"labels/{split}/{name}.txt", yolo_file(size, objects).encode())
        if layout == "coco":
            save(
                folder / f"annotations/instances_{split}2017.json",
                json.dumps(coco_file(found)).encode(),
            )
        if layout == "voc":
            save(folder / f"ImageSets/Main/{split}.txt", "\n".join(found).encode())
    if layout == "coco":
        return {
            "source": "coco",
            "path": {split: str(folder / f"{split}2017") for split in splits},
            "annotations": {s: str(folder / f"annotations/instances_{s}2017.json") for s in splits},
        }
    if layout == "yolo":
        lines = [f"{split}: images/{split}" for split in splits]
        lines += ["test:", "names:", *(f"  {k}: {name}" for k, name in enumerate(CLASSES))]
        save(folder / "data.yaml", "\n".join(lines).encode())
    return {"source": layout, "path": str(folder / "data.yaml" if layout == "yolo" else folder)}
