"""Whatever lies on an image stays on its object, through EXIF and `resize`, from every source."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from datakiln import KilnError
from datakiln.core.overlays.fields import doubtful
from datakiln.core.overlays.layouts import LAYOUTS
from datakiln.core.schema import Field, text_field
from tests.tools.detection import CLASSES, voc_file
from tests.tools.pictures import encoded, save

OBJECTS = 2
"""Each is a rectangle in a channel of its own, with a point that shows in the third."""


class Scene:
    """A photo that EXIF turns, with its objects as they lie on the frame that was annotated."""

    def __init__(self, random, name, frame, orientation):
        self.name = name
        height, width = random.permutation([random.integers(60, 80), random.integers(90, 120)])
        pixels = np.zeros((height, width, 3), np.uint8)
        for channel in range(OBJECTS):
            top, left = random.integers(0, [height - 24, width // 2 - 24])
            left += channel * width // 2
            down, across = random.integers(14, 24, 2)
            pixels[top : top + down, left : left + across, channel] = 255
            pixels[top + 1 : top + 8, left + 2 : left + 9, 2] = 255
        exif = Image.Exif()
        exif[274] = orientation
        kind = random.choice(["PNG", "TIFF", "WEBP"])
        self.file = encoded(pixels, kind, exif=exif, lossless=True)
        if frame == "upright":
            picture = Image.fromarray(pixels)
            picture.getexif()[274] = orientation
            pixels = np.asarray(ImageOps.exif_transpose(picture))
        self.size = pixels.shape[1::-1]
        self.masks = np.moveaxis(pixels[..., :OBJECTS] // 255, 2, 0)
        self.ids = self.masks[0] * 3 + self.masks[1] * 9
        self.boxes = np.array([extent(mask) for mask in self.masks], float)
        self.points = np.array(
            [np.argwhere(m & pixels[..., 2]).mean(0)[::-1] + 0.5 for m in self.masks]
        )
        self.outlines = self.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]

    def written(self, layout):
        """The boxes or the points, in a layout of `positions`."""
        size = self.size if layout.startswith("rel_") else 1
        start, end = self.boxes[:, :2] / size, self.boxes[:, 2:] / size
        points, seen = self.points / size, np.full((OBJECTS, 1), 2)
        return np.hstack(
            {
                "xyxy": [start, end],
                "yxyx": [start[:, ::-1], end[:, ::-1]],
                "xywh": [start, end - start],
                "cxcywh": [(start + end) / 2, end - start],
                "xy": [points],
                "yx": [points[:, ::-1]],
                "xyv": [points, seen],
                "yxv": [points[:, ::-1], seen],
            }[layout.removeprefix("rel_")]
        )


def extent(mask):
    rows, columns = np.nonzero(np.squeeze(mask))
    return [int(n) for n in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


def in_pixels(values, layout, size):
    """Rows of left, top, right and bottom; or of x and y, with NaN for a point that is unseen."""
    order = layout.removeprefix("rel_")
    rows = np.array(values, float).reshape(OBJECTS, -1)
    if order.endswith("v"):
        rows = np.where(rows[:, 2:] > 0, rows[:, :2], np.nan)
    pairs = rows.reshape(OBJECTS, -1, 2)[..., :: -1 if order[0] == "y" else 1]
    if order == "cxcywh":
        pairs[:, 0] -= pairs[:, 1] / 2
    if order.endswith("wh"):
        pairs[:, 1] += pairs[:, 0]
    return (pairs * (size if layout.startswith("rel_") else 1)).reshape(OBJECTS, -1)


def as_coco(scenes, frame, *_):
    images, notes = [], []
    for number, scene in enumerate(scenes):
        save(f"set/{scene.name}", scene.file)
        size = dict(zip(["width", "height"], scene.size, strict=True))
        images.append({"id": number, "file_name": scene.name, **size})
        rle = coco_mask.encode(np.asfortranarray(scene.masks[1]))
        shapes = [[scene.outlines[0].tolist()], rle | {"counts": rle["counts"].decode()}]
        for shape, box, point in zip(shapes, *map(scene.written, ["xywh", "xyv"]), strict=True):
            note = {"bbox": box.tolist(), "keypoints": point.tolist(), "segmentation": shape}
            notes.append({"image_id": number, "category_id": 1, **note})
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "x"}]}
    Path("coco.json").write_text(json.dumps(content))
    return {"source": "coco", "path": "set", "annotations": "coco.json"}


def as_yolo(scenes, frame, *_, poses=False):
    for scene in scenes:
        save(f"set/images/{scene.name}", scene.file)
        rows = scene.outlines / np.tile(scene.size, 4)
        if poses:
            rows = np.hstack([scene.written("rel_cxcywh"), scene.written("rel_xyv")])
        np.savetxt(save(f"set/labels/{scene.name[:-4]}.txt", b""), np.insert(rows, 0, 0, axis=1))
    save("set/data.yaml", b"train: images\nnames: [x]\n" + b"kpt_shape: [1, 3]" * poses)
    return {"source": "yolo", "path": "set"} | ({"boxes_on": frame} if frame == "stored" else {})


def as_yolo_poses(*arguments):
    return as_yolo(*arguments, poses=True)


def as_voc(scenes, frame, *_):
    for scene in scenes:
        save(f"set/{scene.name}", scene.file)
        xml = voc_file(scene.name, scene.size, [(0, *box, False) for box in scene.boxes])
        save(f"set/{scene.name[:-4]}.xml", xml.encode())
    return {"source": "voc", "path": "set", "class_names": CLASSES}


def own(records, **options):
    Path("records.pickle").write_bytes(pickle.dumps(records))
    code = "import pickle\ndef records(split):\n    with open('records.pickle', 'rb') as file:\n"
    Path("mine.py").write_text(code + "        return pickle.load(file)\n")
    return {
        "source": "python",
        "function": "mine.py:records",
        "inputs": ["records.pickle"],
    } | options


def as_python(scenes, frame, boxes, points):
    records = [
        {"image": scene.file, "mask": Image.fromarray(scene.ids), "objects": objects}
        for scene in scenes
        for objects in [{"bbox": scene.written(boxes), "keypoints": scene.written(points)}]
    ]
    for record, scene in zip(records, scenes, strict=True):
        record["objects"]["mask"] = scene.masks
    return own(records, positions={"objects/bbox": boxes, "objects/keypoints": points})


SIDES = "a, b, c, d"


def as_table(scenes, frame, boxes, points):
    """A column for each number of the first box, and the points as text."""
    lines = ["image,mask,a,b,c,d,keypoints"]
    for scene in scenes:
        save(scene.name, scene.file), save(f"mask{scene.name}", scene.ids)
        cells = [scene.name, f"mask{scene.name}", *scene.written(boxes)[0]]
        lines.append(",".join(map(str, cells)) + f',"{scene.written(points).tolist()}"')
    Path("set.csv").write_text("\n".join(lines))
    columns = {"image": "image", "mask": "mask", **dict.fromkeys("abcd", "float32")}
    return {
        "source": "table",
        "path": "set.csv",
        "columns": columns | {"objects_keypoints": {"from": "keypoints", "kind": "text"}},
        "positions": {SIDES: boxes, "objects_keypoints": points},
    }


def as_hugging_face(scenes, frame, boxes, points):
    import datasets

    rows = {
        "image": [{"bytes": scene.file, "path": None} for scene in scenes],
        "mask": [{"bytes": encoded(scene.ids), "path": None} for scene in scenes],
        "objects": [
            {"bbox": scene.written(boxes).tolist(), "keypoints": scene.written(points).tolist()}
            for scene in scenes
        ],
    }
    data = datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image())
    datasets.DatasetDict(train=data.cast_column("mask", datasets.Image())).save_to_disk("set")
    positions = {"objects/bbox": boxes, "objects/keypoints": points}
    return {"source": "huggingface", "path": "set", "positions": positions}


WRITERS = {
    as_coco: {"bbox", "keypoints", "masks"},
    as_yolo: {"bbox", "masks"},
    as_yolo_poses: {"bbox", "keypoints"},
    as_voc: {"bbox"},
    as_python: {"bbox", "keypoints", "masks", "ids"},
    as_table: {"bbox", "keypoints", "ids"},
    as_hugging_face: {"bbox", "keypoints", "ids"},
}
"""With what each has to deliver."""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
def test_every_box_point_and_mask_is_found_on_its_object(project, write, seed):
    random = np.random.default_rng([seed, list(WRITERS).index(write)])
    frame = "upright" if seed == 4 else "stored"
    orientations = random.permutation(8) + 1
    scenes = [Scene(random, f"{n}.png", frame, int(each)) for n, each in enumerate(orientations)]
    is_box = {layout: len(layout.removeprefix("rel_")) > 3 for layout in LAYOUTS}
    layouts = [str(random.choice([n for n in LAYOUTS if is_box[n] == want])) for want in (1, 0)]
    dataset = write(scenes, frame, *layouts)
    size = random.integers(70, 160, 2).tolist()
    resizes = [{"size": size, "mode": mode} for mode in ("letterbox", "stretch", "center_crop")]
    resize = [*resizes, {"shorter_side": size[0]}, None][(seed + len(write.__name__)) % 5]
    project.configure(datasets={"d": dataset | ({"resize": resize} if resize else {})})
    project.build("d_train")
    boxes, points = layouts if "positions" in dataset else ("rel_yxyx", "rel_yxv")
    records = list(project.open("d", "train"))
    assert len(records) == len(scenes)
    found = [check(record, boxes, points) for record in records]
    assert set().union(*found) == WRITERS[write]


def check(record, box_layout, point_layout):
    """Hold all that a record has against its pixels, and tell what there was to check."""
    seen, checked = record["image"] > 127, set()
    size = np.array(seen.shape[1::-1])
    record = {name.replace("objects_", "objects/"): value for name, value in record.items()}
    rows = record.get("objects/bbox", [[record.get(side) for side in "abcd"]] * OBJECTS)
    boxes = in_pixels(rows, box_layout, size)
    for k in range(OBJECTS):
        painted = seen[..., k]
        if "objects/bbox" in record or k == 0:
            checked.add("bbox")
            if painted.any():
                np.testing.assert_allclose(boxes[k], extent(painted), atol=1.6)
            else:  # a crop has cut it off
                assert (boxes[k, 2:] - boxes[k, :2]).min() < 1.6
        if "objects/keypoints" in record:
            point = in_pixels(record["objects/keypoints"], point_layout, size)[k]
            if ((point >= 0) & (point < size)).all():
                checked.add("keypoints")
                assert seen[int(point[1]), int(point[0]), [k, 2]].all()
            else:  # so the greater part of its mark is gone too
                assert (seen[..., 2] & painted).sum() < 0.65 * 49 * (size.max() / 60) ** 2
        if "objects/mask" in record:
            checked.add("masks")
            assert covers(np.squeeze(record["objects/mask"][k]) == 1, painted)
        if "mask" in record:
            checked.add("ids")
            assert set(np.unique(record["mask"])) <= {0, 3, 9}
            assert covers(record["mask"][..., 0] == (3, 9)[k], painted)
    return checked


def covers(mask, painted):
    """Whether they differ only along the rim."""
    if not (mask.any() and painted.any()):
        thin = mask if mask.any() else painted
        return not thin.any() or min(thin.any(0).sum(), thin.any(1).sum()) <= 1
    left, top, right, bottom = extent(mask)
    is_solid = mask[top:bottom, left:right].all()
    return is_solid and np.abs(np.subtract(extent(mask), extent(painted))).max() <= 1


def built(project, dataset, **options):
    project.configure(datasets={"d": dataset | options}).build("d_train")
    return list(project.open("d", "train"))


def scene(orientation):
    return Scene(np.random.default_rng(0), "a.png", "stored", orientation)


def tensor(*shape, depth=0):
    return Field("tensor", "float32", shape, depth)


@pytest.mark.parametrize(
    ("fields", "asks"),
    [
        (dict.fromkeys(["x1", "y1", "xMax", "yMax"], tensor()), True),
        (dict.fromkeys(["left", "top", "right", "bottom"], tensor()), True),
        (dict.fromkeys(["nose_x", "nose_y", "bbox_0"], tensor()), True),
        ({"where": tensor(None, 2), "target": tensor(4), "joints": tensor(51)}, True),
        ({"objects/segmentation": tensor(None, depth=2), "mask": tensor(None, depth=1)}, True),
        (dict.fromkeys(["bbox", "EncodedPixels", "landmarks"], text_field()), True),
        ({"gt": Field("image", "uint8", (None, None, 1))}, True),
        (dict.fromkeys(["y", "age", "width", "height", "points", "box_score"], tensor()), False),
        ({"embedding": tensor(4), "objects/area": tensor(2), "signal": tensor(9)}, False),
        (dict.fromkeys(["caption", "landmark", "location", "inbox"], text_field()), False),
    ],
)
def test_what_may_hold_positions(fields, asks):
    assert doubtful(fields) == (list(fields) if asks else [])


def test_resize_asks_for_a_kind_and_takes_it(project):
    it = scene(1)
    record = {"image": it.file, "spots": it.points, "depth": it.ids / 2, "tint": np.ones(4)}
    dataset, resize = own([record]), {"size": [50, 70], "mode": "stretch"}
    with pytest.raises(KilnError, match=r"`positions: \{spots: KIND, tint: KIND\}`"):
        built(project, dataset, resize=resize)
    positions = {"spots": "xy", "tint": "none"}
    with pytest.raises(KilnError, match="depth may lie on the image"):
        built(project, dataset, resize=resize | {"positions": positions})
    (after,) = built(project, dataset, resize=resize | {"positions": positions | {"depth": "mask"}})
    np.testing.assert_allclose(after["spots"], it.points / it.size * [70, 50])
    assert covers(after["depth"] == 1.5, after["image"][..., 0] > 127)
    assert after["tint"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("values", "positions", "message"),
    [
        ({"bbox": np.ones(4)}, {"box": "xyxy"}, "did you mean bbox"),
        ({"bbox": np.ones(5)}, {"bbox": "xyxy"}, "xyxy takes 4 numbers, and bbox gives 5"),
        ({"bbox": "1, 2, x, 4"}, {"bbox": "xyxy"}, "is not 4 numbers for each xyxy"),
        ({"bbox": np.ones(4)}, {"bbox": "mask"}, "no value for each pixel"),
        ({"mask": np.ones((9, 200))}, {}, "its mask is 200x9, and cannot lie on an image"),
        ({"mask": Image.new("L", (200, 9))}, {}, "its mask is 200x9, and cannot lie on an image"),
    ],
)
def test_what_cannot_follow_is_refused(project, values, positions, message):
    dataset = own([{"image": scene(1).file, **values}])
    with pytest.raises(KilnError, match=message):
        built(project, dataset, resize={"size": 8, "positions": positions})


def test_a_turned_photo_asks_how_it_was_annotated(project):
    it = scene(3)
    dataset = own([{"image": it.file, "bbox": it.boxes, "parts": it.masks}])
    with pytest.raises(KilnError, match="bbox, parts may lie on it"):
        built(project, dataset)
    assert np.array_equal(built(project, dataset, drawn_on="upright")[0]["bbox"], it.boxes)
    dataset |= {"positions": {"bbox": "xyxy"}, "fields": {"parts": "mask"}}
    with pytest.raises(KilnError, match="nothing tells how parts, bbox was drawn"):
        built(project, dataset)
    (record,) = built(project, dataset, drawn_on="stored")
    painted = extent(record["image"][..., 1])
    assert record["bbox"][1].round().tolist() == extent(record["parts"][1]) == painted


def test_a_mask_with_its_own_orientation_is_turned_once(project):
    it, exif = scene(3), Image.Exif()
    exif[274] = 3
    dataset = own([{"image": it.file, "m": encoded(it.ids, exif=exif)}], fields={"m": "mask"})
    (record,) = built(project, dataset, drawn_on="stored")
    assert extent(record["m"] == 3) == extent(record["image"][..., 0])


def with_palette(ids, *colours):
    picture = Image.fromarray(np.array([ids], np.uint8))
    picture.putpalette(b"".join(bytes.fromhex(colour) for colour in colours))
    return encoded(picture)


@pytest.mark.parametrize(
    ("files", "colours"),
    [
        (
            [with_palette([0, 1], "000000", "ff0000"), with_palette([1, 0], "ff0000", "000000")],
            "ff0000",
        ),
        ([encoded(np.uint8([[0, 7]])), with_palette([0, 1], "000000", "070707")], "070707"),
        ([encoded(np.uint8([[0, 255]])), encoded(np.array([[False, True]]))], "ffffff"),
        ([encoded(np.uint8([[0, 255]]), "JPEG")], "ffffff"),
    ],
)
def test_one_colour_has_one_id(project, files, colours):
    dataset = own([{"mask": file} for file in files], fields={"mask": "mask"})
    with pytest.raises(KilnError, match=f'`mask_colours: \\["#000000", "#{colours}"\\]`'):
        built(project, dataset)
    records = built(project, dataset, mask_colours=["#000000", f"#{colours}"])
    assert [record["mask"].ravel().tolist() for record in records] == [[0, 1]] * len(files)


def test_boxes_in_nested_json_follow_their_photo(project):
    it = scene(6)
    save("a.png", it.file)
    objects = [{"bbox": box} for box in it.written("xywh").astype(int).tolist()]
    Path("set.jsonl").write_text(json.dumps({"image": "a.png", "objects": objects}))
    columns = {"image": "image", "bbox": {"from": "objects/bbox", "kind": "int64"}}
    dataset = {"source": "table", "path": "set.jsonl", "columns": columns, "drawn_on": "stored"}
    (record,) = built(project, dataset, positions={"bbox": "xywh"}, resize={"size": 99})
    assert check(record | {"objects/bbox": record["bbox"]}, "xywh", None) == {"bbox"}


def test_a_column_of_photos_is_not_made_a_mask_after_it_was_read(project):
    dataset = as_table([scene(1)], "stored", "xyxy", "xy")
    dataset["columns"]["mask"], dataset["positions"]["mask"] = "image", "mask"
    with pytest.raises(KilnError, match="give it `kind: mask`"):
        built(project, dataset)


@pytest.mark.parametrize(
    ("name", "value", "asks"),
    [
        ("y", "np.arange(10.0) + 5", True),
        ("label", "[10.0, 10, 40, 30]", True),
        ("parts", "Image.fromarray(np.uint8(np.indices((40, 80))[1] // 7 % 2 * 5))", True),
        ("heatmap", "np.ones((3, 10, 20))", True),
        ("segmentation", "{'size': [40, 80], 'counts': 'abc'}", True),
        ("y", "np.full(10, 0.1)", False),
        ("vector", "np.arange(10.0) - 5", False),
        ("input_ids", "np.arange(10)", False),
        ("infrared", "Image.linear_gradient('L')", False),
    ],
)
def test_values_that_look_like_positions_or_ids_are_asked_about(project, name, value, asks):
    (project.root / "mine.py").write_text(
        "import numpy as np\nfrom PIL import Image\n"
        f"def all(split): yield {{'image': Image.new('RGB', (80, 40)), '{name}': {value}}}"
    )
    dataset = {"source": "python", "function": "mine.py:all", "resize": {"size": 13}}
    if asks:
        with pytest.raises(KilnError, match=f"{name}.* may lie on the image"):
            project.configure(datasets={"d": dataset}).build("d_train")
        field = "segmentation/counts" if name == "segmentation" else name
        dataset["resize"]["positions"] = {field: "none"}
    project.configure(datasets={"d": dataset}).build("d_train")
    assert project.open("d")[0]["image"].shape == (13, 13, 3)
