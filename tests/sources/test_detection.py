import json
import shutil
from pathlib import Path
from unittest import mock
from xml.dom import minidom

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

from datakiln import KilnError
from datakiln.core.images import jpeg
from datakiln.sources.detection.annotations import read_text
from tests.test_docs import blocks, example_datasets
from tests.tools.detection import CLASSES, scenes, write
from tests.tools.pictures import encoded, save
from tests.tools.project import ROOT

FORMATS = ["npz", "parquet", "tfds", "webdataset"]
LAYOUTS = ["coco", "yolo", "voc"]
COCO_FILE = Path("set/annotations/instances_train2017.json")


def built(project, dataset, **options):
    project.configure(datasets={"d": dataset | options})
    outcome = project.build("d_train")
    return project.open("d", "train"), outcome.output


def train(layout):
    return write(layout, "set", {"train": scenes("train")})


def by_pycocotools():
    from pycocotools.coco import COCO

    coco = COCO(COCO_FILE)
    for image in coco.imgs.values():
        objects = coco.loadAnns(coco.getAnnIds(image["id"]))
        corners = [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in objects)]
        names = [coco.cats[each["category_id"]]["name"] for each in objects]
        extra = {"objects/is_crowd": [bool(o["iscrowd"]) for o in objects], "image_id": image["id"]}
        yield "set/train2017", image["file_name"], corners, names, extra


def by_loadtxt():
    names = yaml.safe_load(Path("set/data.yaml").read_text())["names"]
    for file in sorted(Path("set/labels/train").iterdir()):
        path = f"images/train/{file.stem}.png"
        rows = np.loadtxt(file, ndmin=2) if file.stat().st_size else np.zeros((0, 5))
        corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
        size = Image.open(f"set/{path}").size
        yield "set", path, corners * np.tile(size, 2), [names[k] for k in rows[:, 0]], {}


def by_minidom():
    def child(node, tag):
        return next(each for each in node.childNodes if each.nodeName == tag)

    for name in Path("set/ImageSets/Main/train.txt").read_text().split():
        objects = minidom.parse(f"set/Annotations/{name}.xml").getElementsByTagName("object")
        corners = [[int(n.firstChild.data) for n in child(o, "bndbox").childNodes] for o in objects]
        names = [child(each, "name").firstChild.data for each in objects]
        flags = [child(each, "difficult").firstChild.data == "1" for each in objects]
        yield "set", f"JPEGImages/{name}.png", corners, names, {"objects/is_difficult": flags}


@pytest.mark.parametrize(
    ("layout", "oracle"), [("coco", by_pycocotools), ("yolo", by_loadtxt), ("voc", by_minidom)]
)
def test_every_format_agrees_with_an_independent_reader(project, layout, oracle):
    _, output = built(project, write(layout, "set"), formats=FORMATS)
    assert "warning" not in output
    expected = list(oracle())
    assert {len(names) for _, _, _, names, _ in expected} == {0, 1, 2, 3}
    for name in FORMATS:
        data = project.open("d", "train", format=name)
        assert data.schema["objects/label"].class_names == tuple(CLASSES)
        for record, (root, path, corners, names, extra) in zip(data, expected, strict=True):
            image = Image.open(f"{root}/{path}")
            assert record["path"] == path
            assert np.array_equal(record["image"], image)
            pixels = record["objects/bbox"][:, [1, 0, 3, 2]] * np.tile(image.size, 2)
            np.testing.assert_allclose(pixels, np.reshape(corners, (-1, 4)), atol=1e-3)
            assert [CLASSES[label] for label in record["objects/label"]] == names
            assert {key: record[key].tolist() for key in extra} == extra


def painted_box(image):
    """Where the one red patch lies, as (ymin, xmin, ymax, xmax) in pixels."""
    rows, columns = np.nonzero((image[..., 0] > 127) & (image[..., 1] < 127))
    return np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])


def turned_set(layout, frame, kind, orientations=range(1, 9)):
    stored = np.zeros((48, 80, 3), np.uint8)
    stored[8:24, 16:40] = (255, 0, 0)
    files, found = {}, {}
    for orientation in orientations:
        exif = Image.Exif()
        exif[274] = orientation
        files[f"t{orientation}.png"] = encoded(stored, kind, exif=exif)
        tagged = Image.fromarray(stored)
        tagged.getexif()[274] = orientation
        shown = stored if frame == "stored" else np.asarray(ImageOps.exif_transpose(tagged))
        top, left, bottom, right = painted_box(shown).tolist()
        found[f"t{orientation}"] = (shown, [(0, left, top, right, bottom, False)])
    dataset = write(layout, "set", {"train": found})
    for file in Path("set").rglob("*.png"):
        file.write_bytes(files[file.name])
    return dataset


@pytest.mark.parametrize(
    ("layout", "frame", "kind", "options"),
    [
        ("coco", "stored", "JPEG", {}),
        ("coco", "upright", "JPEG", {}),
        ("coco", "stored", "TIFF", {}),
        ("coco", "stored", "JPEG", {"resize": {"size": 64}}),
        ("voc", "stored", "PNG", {}),
        ("voc", "upright", "WEBP", {"resize": {"size": 64, "mode": "stretch"}}),
        ("yolo", "upright", "JPEG", {}),
        ("yolo", "stored", "JPEG", {"boxes_on": "stored"}),
    ],
)
def test_boxes_stay_on_their_objects_through_exif_and_resize(project, layout, frame, kind, options):
    data, output = built(project, turned_set(layout, frame, kind), **options)
    assert len(data) == 8
    for record in data:
        box = record["objects/bbox"][0] * np.tile(record["image"].shape[:2], 2)
        np.testing.assert_allclose(box, painted_box(record["image"]), atol=1.1)
    assert ("boxes_on" in output) == (layout == "yolo" and not options)


def test_a_half_turn_alone_is_a_doubt(project):
    dataset = turned_set("coco", "stored", "JPEG", [1, 3])
    with pytest.raises(KilnError, match=r"EXIF turns t3\.png.*`boxes_on: stored`"):
        built(project, dataset)
    record = built(project, dataset, boxes_on="stored")[0][1]
    assert (record["objects/bbox"][0] * [48, 80, 48, 80]).round().tolist() == [24, 40, 40, 64]


def test_a_size_that_the_boxes_contradict_is_a_doubt(project):
    dataset = turned_set("coco", "upright", "JPEG", [8])
    edit_coco(lambda content: content["images"][0].update(width=80, height=48))
    with pytest.raises(KilnError, match="fit only if the annotated width and height are swapped"):
        built(project, dataset)
    (record,) = built(project, dataset, boxes_on="upright")[0]
    box = record["objects/bbox"][0] * [80, 48, 80, 48]
    np.testing.assert_allclose(box, painted_box(record["image"]), atol=1.1)


def edit_coco(change):
    content = json.loads(COCO_FILE.read_text())
    change(content)
    COCO_FILE.write_text(json.dumps(content))


def annotate(**changes):
    good = {"image_id": 100, "category_id": 3, "bbox": [1, 1, 5, 5]}
    return lambda: edit_coco(lambda content: content["annotations"].append(good | changes))


def replace(path, old, new):
    return lambda: Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def put(path, text):
    return lambda: save(path, text.encode())


XML, LABELS = "set/Annotations/train1.xml", "set/labels/train/train1.txt"


@pytest.mark.parametrize(
    ("layout", "damage", "message", "left"),
    [
        ("coco", annotate(bbox=[70, 1, 5, 5]), r"train0.png: the box from \(70, 1\) .* outside", 5),
        ("coco", annotate(bbox=[9, 9, -5, 5]), "negative size", 5),
        ("coco", annotate(bbox=[1, 1, float("nan"), 5]), "is no box", 5),
        ("coco", annotate(bbox=[1, 1]), r"annotations\[7\] .* has the bbox \[1, 1\]", 5),
        ("coco", annotate(category_id=4), "category_id 4, which is not among", 5),
        ("coco", annotate(image_id=5), "no image has its image_id, 5", 6),
        ("coco", replace(COCO_FILE, '"width": 64', '"width": 128'), "annotated at 128x32", 5),
        ("coco", replace(COCO_FILE, "train0.png", "../val2017/x.png"), "holds no such image", 5),
        ("coco", put("set/train2017/train2.png", "text"), "train2.png: no image", 5),
        ("yolo", put(LABELS, "3 .5 .5 .1 .1"), "train1.txt: line 1 has the class 3", 5),
        ("yolo", put(LABELS, "\n0 0,5 0,5 0,1 0,1"), "line 2 is not numbers", 5),
        ("yolo", put(LABELS, "0 .5 .5 .1 .1 .9"), "line 1 is not `class x y", 5),
        ("yolo", put(LABELS, "0 20 20 8 8"), "outside the image", 5),
        ("yolo", put(LABELS, "0 .5 .5 20 8"), "not pixels", 5),
        ("yolo", put(LABELS, "0 .5 .5 .2 .2 .5 .5 2"), r"`kpt_shape: \[1, 3\]`", 5),
        ("yolo", lambda: Path(LABELS).rename("set/labels/train1.txt"), "move or rename", 5),
        ("coco", annotate(bbox=[0.1, 0.1, 0.5, 0.5]), "`normalized: true`", 5),
        ("coco", annotate(bbox=[9, 9, 20, 20], area=121), "two corners", 5),
        ("coco", annotate(bbox_mode=0, segmentation=[[1, 1, 9, 1, 9, 9]]), "two corners", 5),
        ("coco", annotate(angle=0.4), "rotated by its `angle`", 5),
        ("coco", annotate(keypoints=[1, 2, 3, 4]), "has the keypoints", 5),
        ("coco", annotate(segmentation=[[1, 2, 3, 4, 5, "x"]]), "has a segmentation", 5),
        ("coco", annotate(segmentation=[[1, 2, 3, 4, 5, 1e12]]), "far outside", 5),
        ("coco", annotate(segmentation=[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]), "from 0 to 1", 5),
        ("coco", annotate(segmentation={"size": [32, 64], "counts": [9]}), "sound RLE", 5),
        ("coco", annotate(segmentation={"size": [32, 64], "counts": "~"}), "sound RLE", 5),
        ("coco", annotate(segmentation={"size": [2, 3], "counts": [6]}), "a mask is 3x2", 5),
        ("voc", replace(XML, "</annotation>", ""), "train1.xml: it is not XML", 5),
        ("voc", replace(XML, "<ymax>", "<ymax>x"), "<ymax> holds 'x", 5),
        ("voc", replace(XML, "kite", "bird"), "'bird' is not in `class_names`", 5),
        ("voc", Path("set/JPEGImages/train1.png").unlink, "train1.xml: there is no image", 5),
        ("voc", Path(XML).unlink, "train1: there is no XML file", 5),
    ],
)
def test_a_bad_annotation_is_reported_and_can_be_skipped(project, layout, damage, message, left):
    dataset = train(layout) | ({"class_names": CLASSES} if layout == "voc" else {})
    damage()
    with pytest.raises(KilnError, match=f"(?s)1 input cannot be used.*{message}"):
        built(project, dataset)
    assert len(built(project, dataset, on_error="skip")[0]) == left


def test_what_is_changed_or_passed_over_is_noted(project):
    dataset = train("coco")
    annotate(bbox=[32, -4, 40, 20])()
    annotate(bbox=[3, 3, 0, 2], image_id=99)()
    shutil.copy("set/train2017/train0.png", "set/train2017/extra.png")
    data, output = built(project, dataset)
    assert data[0]["objects/bbox"].tolist() == [[0, 0.5, 0.5, 1]]
    assert "1 image with a box that was clipped to the image: train0.png" in output
    assert "1 image with a box that has no area: train1.png" in output
    assert "1 image ignored as not in the annotations: extra.png" in output


def test_coco_s_splits_share_classes_by_name_and_may_lie_in_archives(project):
    write("coco", "set")
    edit_coco(lambda content: [c.update(name=c["name"].upper()) for c in content["categories"][:1]])
    shutil.make_archive("all", "zip", "set")
    dataset = {
        "source": "coco",
        "path": {split: f"all.zip/{split}2017" for split in ("train", "val")},
        "annotations": {s: f"all.zip/annotations/instances_{s}2017.json" for s in ("train", "val")},
    }
    data, output = built(project, dataset)
    assert data.schema["objects/label"].class_names == ("ball", "kite", "STOP SIGN")
    assert "were merged as" in output
    project.build("d_val")
    assert sorted(project.open("d", "val")[3]["objects/label"]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("layout", "kind", "path"), [("yolo", "zip", "all.zip/data.yaml"), ("voc", "tar", "all.tar")]
)
def test_yolo_and_voc_in_an_archive_read_as_their_folders(project, layout, kind, path):
    def records(data):
        return [{name: np.asarray(value).tolist() for name, value in r.items()} for r in data]

    expected = records(built(project, write(layout, "set"))[0])
    if layout == "yolo":  # a folder that exists here, and that the archive must not lead to
        replace("set/data.yaml", "train:", f"path: {Path('set').resolve()}\ntrain:")()
    shutil.make_archive("all", kind, ".", "set")
    put(LABELS, "0 .5 .5 .1 .1")() if layout == "yolo" else replace(XML, "kite", "ball")()
    dataset = {"source": layout, "path": path}
    assert records(built(project, dataset)[0]) == expected
    assert project.build("d_train").jobs == []
    assert project.build("d_val").ran("build_split") == ["d/val as npz"]
    shutil.make_archive("all", kind, ".", "set")
    assert built(project, dataset)[0][1]["objects/label"].tolist() == [0]
    assert expected[1]["objects/label"] == [1]


def test_a_set_in_an_archive_is_named_as_the_config_names_it(project):
    write("voc", "kit/2012", {"train": scenes("train")})
    shutil.make_archive("voc", "tar", ".", "kit")
    with pytest.raises(KilnError, match=r"Write `path: voc\.tar/2012`"):
        built(project, {"source": "voc", "path": "voc.tar"})
    assert len(built(project, {"source": "voc", "path": "voc.tar/2012"})[0]) == 6
    train("yolo")
    replace("set/data.yaml", "images/train", str(Path("set/images/train").resolve()))()
    shutil.make_archive("yolo", "zip", "set")
    with pytest.raises(KilnError, match="leads out of its archive"):
        built(project, {"source": "yolo", "path": "yolo.zip/data.yaml"})


def test_large_jpegs_are_decoded_at_a_smaller_scale(project):
    dataset = write("coco", "set", {"train": scenes("train", scale=8)})
    for file in Path("set").rglob("*.png"):
        file.write_bytes(encoded(np.asarray(Image.open(file)), "JPEG"))
    with mock.patch.object(jpeg, "decode", wraps=jpeg.decode) as decode:
        built(project, dataset, resize={"shorter_side": 16})
    assert {call.args[2:] for call in decode.call_args_list} == {(8,)}


def test_yolo_as_other_tools_write_it(project):
    train("yolo")
    Path("set/train").mkdir()
    for kind in ("images", "labels"):
        Path(f"set/{kind}/train").rename(f"set/train/{kind}")
    Path("set/train/labels/train0.txt").unlink()
    save("set/train/labels/classes.txt", b"no\n007\nc\n")
    save("set/train/labels/train1.txt", b"\xef\xbb\xbf1 .25 .5 .75 .25 .5 .75\r\n")
    save("set/val.txt", b"./train/images/train1.png\r\n")
    text = "path: /content/x\ntrain: ../train/images\nval: val.txt\nnc: 3\nnames: [no, 007, c]"
    save("set/data.yaml", text.encode())
    data, output = built(project, {"source": "yolo", "path": "set/data.yaml"})
    assert data.schema["objects/label"].class_names == ("no", "007", "c")
    assert "1 image with no file of labels" in output
    project.build("d_val")
    (record,) = project.open("d", "val")
    assert record["objects/bbox"].tolist() == [[0.25, 0.25, 0.75, 0.75]]


def test_voc_with_xml_files_beside_the_images(project):
    expected = [record["objects/bbox"].tolist() for record in built(project, train("voc"))[0]]
    replace("set/Annotations/train2.xml", "stop sign", " stop\u00a0sign")()
    Path("flat").mkdir()
    for file in [*Path("set").rglob("*.png"), *Path("set").rglob("*.xml")]:
        file.rename(f"flat/{file.name}")
    data, _ = built(project, {"source": "voc", "path": {"train": "flat"}})
    assert data.schema["objects/label"].class_names == tuple(CLASSES)
    assert [record["objects/bbox"].tolist() for record in data] == expected


@pytest.mark.parametrize(
    ("layout", "damage", "message"),
    [
        ("coco", put(COCO_FILE, '{"images": ['), "line 1, column 13: not JSON"),
        ("coco", put(COCO_FILE, "[]"), "not of results"),
        ("coco", put(COCO_FILE, "[" * 200_000), "nested too deeply"),
        ("coco", replace(COCO_FILE, '"file_name"', '"name"'), r"images\[0\] needs"),
        ("coco", replace(COCO_FILE, "kite", ""), "'' is no name for a class"),
        ("voc", put("set/ImageSets/Main/train.txt", ""), "train has no usable samples"),
        ("coco", COCO_FILE.unlink, "there is no file"),
        ("coco", lambda: (COCO_FILE.unlink(), COCO_FILE.mkdir()), "is a folder"),
        ("yolo", replace("set/data.yaml", "2: stop", "3: stop"), "with no gap"),
        ("yolo", replace("set/data.yaml", "2: stop", "1: stop"), "given twice"),
        ("yolo", put("set/data.yaml", "a: &a [*a]"), "an alias stands inside"),
        ("yolo", lambda: shutil.rmtree("set/labels"), "no image of .* has a file of labels"),
        ("yolo", Path("set/data.yaml").unlink, "cannot read"),
        ("voc", lambda: shutil.move("set/Annotations", "set/2012/Annotations"), "path: set/2012"),
    ],
)
def test_a_set_that_cannot_be_read_is_explained(project, layout, damage, message):
    dataset = train(layout)
    damage()
    with pytest.raises(KilnError, match=message):
        built(project, dataset)


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        ("coco", annotate(image_id=99)),
        ("yolo", put(LABELS, "0 .5 .5 .1 .1\n0 .5 .5 .2 .2")),
        ("voc", replace(XML, "<name>kite", "<name>ball")),
    ],
)
def test_an_edited_annotation_rebuilds(project, layout, change):
    dataset = train(layout)
    before = built(project, dataset)[0][1]["objects/label"].tolist()
    assert project.build("d_train").jobs == []
    change()
    assert built(project, dataset)[0][1]["objects/label"].tolist() != before


def test_the_page_s_example_datasets_run(project):
    for layout, folder in zip(LAYOUTS, ["coco", "pets", "VOCdevkit/VOC2012"], strict=True):
        write(layout, folder)
    page = ROOT / "docs/detection.md"
    datasets = example_datasets(*LAYOUTS)
    assert [dataset["source"] for dataset in datasets.values()] == LAYOUTS
    project.configure(datasets=datasets).build(*(f"{name}_train" for name in datasets))
    names = {}
    exec(blocks(page, "python")[0], names)
    assert names["corners"].shape == (len(names["labels"]), 4) == (3, 4)


def test_a_12_bit_image_needs_a_range(project):
    dataset = train("yolo")
    save("set/images/train/train0.png", np.full((8, 8), 4095, np.uint16))
    with pytest.raises(KilnError, match="nearly black"):
        built(project, dataset)
    data, output = built(project, dataset, range=[0, 4095])
    assert "nearly black" not in output
    assert data[0]["image"].min() == 255


def test_a_guessed_encoding_of_class_names_is_said(tmp_path, capfd):
    (tmp_path / "data.yaml").write_bytes("names: [kočka, pes]\n".encode("cp1250"))
    read_text(str(tmp_path / "data.yaml"), 100)
    assert "read as Windows-1250, with words such as kočka" in capfd.readouterr().err
