"""Outlines and keypoints against pycocotools, and the exports of labelling programs as they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from datakiln import KilnError
from datakiln.core import discovery
from datakiln.core.encodings.image import decode_image
from datakiln.core.schema import Field
from datakiln.sources.detection import outlines
from tests.tools.detection import voc_file
from tests.tools.pictures import picture, save

# pycocotools.mask.decode asks NumPy for a copy in an old way.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

LINE = "0 0.3125 0.5 0.375 0.5\n"
BOX = [0.25, 0.125, 0.75, 0.5]
XML = voc_file("gone.jpg", (80, 40), [(0, 10, 10, 40, 30, False)])


def lay_out(files):
    """Each file's text, or None for an image of 80x40."""
    for number, (name, text) in enumerate(files.items()):
        save(f"set/{name}", picture(number, 40, 80) if text is None else text.encode())


def stems(project, source, splits, path="set"):
    """The stems of each split's images, having checked that each has its box."""
    project.configure(datasets={"d": {"source": source, "path": path}})
    project.build(*(f"d_{split}" for split in splits))
    found = {}
    for split in splits:
        records = list(project.open("d", split))
        assert [r["objects/bbox"].tolist() for r in records] == [[BOX]] * len(records)
        found[split] = "".join(sorted(Path(record["path"]).stem for record in records))
    return found


def coco(project, objects, names=("a.png",), **options):
    images = [
        {"id": n, "file_name": name, "width": 80, "height": 40} for n, name in enumerate(names)
    ]
    notes = [{"id": n, "image_id": 0, "category_id": 1} | each for n, each in enumerate(objects)]
    categories = [
        {"id": 1, "name": "fish", "keypoints": ["head", "tail"]},
        {"id": 2, "name": "net"},
    ]
    content = {"images": images, "annotations": notes, "categories": categories}
    Path("coco.json").write_text(json.dumps(content))
    dataset = {"source": "coco", "path": "set", "annotations": "coco.json", **options}
    project.configure(datasets={"d": dataset}).build("d_train")
    return project.open("d", "train")


def compressed(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return rle | {"counts": rle["counts"].decode()}


@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(1, 40), st.floats(0, 1))
def test_any_rle_reads_as_pycocotools_wrote_it(seed, height, width, share):
    mask = np.random.default_rng(seed).random((height, width)) < share**4
    shape = outlines.of_coco(rle := compressed(mask))
    (file,) = outlines.masks_of(outlines.pack([shape], (width, height), True, 1))
    assert np.array_equal(decode_image(file, Field("image", "uint8", (None, None))), mask)
    left, top, right, bottom = outlines.box_around(shape)
    assert [left, top, right - left, bottom - top] == coco_mask.toBbox(rle).tolist()


def test_every_format_has_the_masks_and_keypoints_of_pycocotools(project):
    lay_out({"a.png": None, "b.png": None})
    random = np.random.default_rng(0)
    shapes = [
        [(random.random((n, 2)) * [80, 40]).round(1).ravel().tolist() for n in parts]
        for parts in ([3], [9], [4, 5])
    ]
    shapes += [
        compressed(random.random((40, 80)) < 0.3),
        {"size": [40, 80], "counts": [45, 9, 3146]},
    ]
    objects = [{"bbox": [1, 1, 9, 9], "segmentation": each, "category_id": 2} for each in shapes]
    objects[1] |= {"category_id": 1, "keypoints": [20, 10, 2, 0, 0, 0]}
    objects[2] |= {"category_id": 1, "keypoints": [60, 30, 1, 200, 4, 2]}
    formats = discovery.names("formats")
    coco(project, objects, ["a.png", "b.png"], formats=list(formats))
    oracle = COCO("coco.json")
    expected = [oracle.annToMask(each)[..., None] for each in oracle.anns.values()]
    points = np.zeros((5, 2, 3))
    points[1, 0], points[2, 0] = (0.25, 0.25, 2), (0.75, 0.75, 1)
    for name in set(formats) & {"npz", "parquet", "tfds", "webdataset"}:
        full, empty = data = project.open("d", "train", format=name)
        np.testing.assert_array_equal(full["objects/mask"], expected)
        np.testing.assert_array_equal(full["objects/keypoints"], points)
        assert (len(empty["objects/mask"]), empty["objects/keypoints"].shape) == (0, (0, 2, 3))
        assert data.schema["objects/keypoints"].meta["names"] == ["head", "tail"]
        assert "objects/has_mask" not in data.schema


def test_a_rotated_box_and_an_outline_alone_get_the_box_around_them(project):
    lay_out({"a.png": None})
    objects = [
        {"bbox": [25, 15, 30, 10], "attributes": {"rotation": 90.0}, "segmentation": []},
        {"segmentation": [[10, 10, 40, 10, 40, 30]]},
        {"bbox": [10, 10, 30, 20]},
        {"bbox": [20, 18, 40, 4], "attributes": {"rotation": 30}},
    ]
    (record,) = coco(project, objects)
    assert record["objects/bbox"][:3].tolist() == [[5 / 40, 35 / 80, 35 / 40, 45 / 80], BOX, BOX]
    assert record["objects/has_mask"].tolist() == [True, True, False, True]
    upright, _, none, slanted = record["objects/mask"]
    assert (upright[5:35, 35:45].sum(), upright.sum(), none.sum()) == (300, 300, 0)
    assert slanted[28, 54] and not slanted[12, 54]  # clockwise, as the image is shown
    assert "objects/mask" not in coco(project, objects, masks=False).schema


def test_numbers_that_were_written_as_text(project):
    lay_out({"a.png": None})
    outline = ["10", "10", "40", "10", "40", "30", "10", "30"]
    (record,) = coco(project, [{"bbox": ["10", "10", "30", "20"], "segmentation": [outline]}])
    assert (record["objects/bbox"].tolist(), record["objects/mask"][0].sum()) == ([BOX], 600)


def test_boxes_from_0_to_1(project):
    lay_out({"a.png": None})
    (record,) = coco(project, [{"bbox": [0.125, 0.25, 0.375, 0.5]}], normalized=True)
    assert record["objects/bbox"].tolist() == [BOX]


def test_label_studio_s_file_names(project):
    lay_out(dict.fromkeys(["images/1f-a.png", "images/b c.png", "images/d.png"]))
    names = ["/data/upload/3/1f-a.png", "/data/local-files/?d=in/b%20c.png", "images\\3/d.png"]
    paths = [record["path"] for record in coco(project, [{"bbox": [1, 1, 5, 5]}], names)]
    assert paths == ["images/1f-a.png", "images/b c.png", "images/d.png"]
    for names, message in [(["x/d.png", "y/d.png"], "it may be"), (["val/d.png"], "no such image")]:
        with pytest.raises(KilnError, match=message):
            coco(project, [], names)


def pairs(**folders):
    """By stem: an image in this folder, with its labels where YOLO looks for them."""
    files = {}
    for stem, folder in folders.items():
        files[f"{folder}/{stem}.png"] = None
        files[f"{folder.replace('images', 'labels', 1)}/{stem}.txt"] = LINE
    return files


ROBOFLOW = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [x]"
YOLO_EXPORTS = {
    "cvat": pairs(a="obj_train_data", b="obj_valid_data")
    | {
        "obj.data": "classes = 1\r\nTrain = data/Train.txt\r\nvalid = data/valid.txt\r\n"
        "names = data/obj.names\r\nbackup = backup/\r\n",
        "obj.names": "x\n",
        "Train.txt": "data/obj_train_data/a.png\n",
        "valid.txt": "data/obj_valid_data/b.png\n",
    },
    "cvat for ultralytics": pairs(a="images/Train/images", b="images/Validation")
    | {
        "data.yaml": "Train: Train.txt\nValidation: Validation.txt\nnames: {0: x}\npath: .",
        "Train.txt": "data/images/Train/images/a.png",
        "Validation.txt": "data/images/Validation/b.png",
    },
    "roboflow": pairs(a="train/images", b="valid/images") | {"data.yaml": ROBOFLOW},
    "colab": pairs(a="train/images", b="valid/images")
    | {"data.yaml": "train: /content/x/train/images\nval: C:\\x\\valid\\images\nnames: [x]"},
    "classes alone": pairs(a="images/train", b="images/val") | {"classes.txt": "x"},
}


@pytest.mark.parametrize("path", ["set", "set.zip"])
@pytest.mark.parametrize("name", YOLO_EXPORTS)
def test_a_yolo_export_builds_as_it_is(project, name, path):
    lay_out(YOLO_EXPORTS[name])
    shutil.make_archive("set", "zip", "set")
    assert stems(project, "yolo", ["train", "val"], path) == {"train": "a", "val": "b"}


def test_a_few_labels_may_lack_their_image_and_many_may_not(project):
    strays = {f"labels/{stem}.txt": LINE for stem in "yz"}
    lay_out(pairs(a="images") | strays | {"classes.txt": "x"})
    project.configure(datasets={"d": {"source": "yolo", "path": "set"}})
    assert "2 files of labels ignored as without an image" in project.build("d_train").output
    lay_out({"labels/x.txt": LINE})
    with pytest.raises(KilnError, match="one of 3 files of labels with no image"):
        project.build("d_train")


def test_no_key_and_no_folder_of_labels_goes_missing(project):
    keys = "train: images/train\ntesting: images/later\nextra: images/more\nnames: [x]"
    lay_out(pairs(a="images/train", b="images/later", c="images/more") | {"data.yaml": keys})
    with pytest.raises(KilnError, match=r"`splits: \[train, test, extra\]`"):
        stems(project, "yolo", ["train"])
    dataset = {"source": "yolo", "path": "set", "splits": ["train", "test", "extra"]}
    project.configure(datasets={"d": dataset}).build("d_extra")
    assert project.open("d", "extra")[0]["objects/bbox"].tolist() == [BOX]
    Path("set/labels/later").rename("set/labels/test")
    with pytest.raises(KilnError, match=r"no image of test has .* no image has labels/test/b\.txt"):
        project.build("d_test")
    project.configure(datasets={"d": dataset | {"unlabelled": ["test"]}}).build("d_test")
    assert project.open("d", "test")[0]["objects/bbox"].shape == (0, 4)


def test_poses_without_visibility_are_not_taken_for_outlines(project):
    lay_out(pairs(a="images") | {"labels/a.txt": f"{LINE[:-1]} .25 .5 .375 .625 0 0"})
    lay_out({"data.yaml": "train: images\nnames: [x]"})
    with pytest.raises(KilnError, match="add `kpt_shape`"):
        stems(project, "yolo", ["train"])
    lay_out({"data.yaml": "train: images\nnames: [x]\nkpt_shape: [3, 2]"})
    stems(project, "yolo", ["train"])
    points = project.open("d")[0]["objects/keypoints"]
    assert points.tolist() == [[[0.5, 0.25, 2], [0.625, 0.375, 2], [0, 0, 0]]]


def voc(images, annotations, names="ab"):
    files = {f"{images}/{stem}.png": None for stem in names}
    return files | {f"{annotations}/{stem}.xml": XML for stem in names}


USUAL = voc("JPEGImages", "Annotations")
VOC_EXPORTS = {
    "no Main": USUAL | {"ImageSets/train.txt": "a", "ImageSets/val.txt": "b"},
    "cvat": USUAL | {"ImageSets/Main/Train.txt": "a", "ImageSets/Main/Validation.txt": "b"},
    "lists of classes": USUAL
    | {f"ImageSets/Main/{name}.txt": text for name, text in [("train", "a"), ("val", "b")]}
    | {"ImageSets/Main/trainval.txt": "a\nb", "ImageSets/Main/train_val.txt": "b -1"},
    "lists of paths": voc("pics", "annots") | {"train.txt": "pics/a.png", "valid.txt": "b.png"},
    "roboflow": voc("train", "train", "a") | voc("valid", "valid", "b"),
    "splits outside": voc("train/img", "train/xml", "a") | voc("val/img", "val/xml", "b"),
    "splits inside": voc("images/train", "xmls/train", "a") | voc("images/val", "xmls/val", "b"),
}


@pytest.mark.parametrize("name", VOC_EXPORTS)
def test_a_voc_export_builds_as_it_is(project, name):
    lay_out(VOC_EXPORTS[name])
    assert stems(project, "voc", ["train", "val"]) == {"train": "a", "val": "b"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (USUAL | {"ImageSets/Main/holdout.txt": "b"}, "`splits: {holdout: holdout}`"),
        (USUAL | {"ImageSets/train.txt": "a", "ImageSets/dev.txt": "b"}, "train: train, dev: dev"),
        (voc("test", "test", "a") | voc("rest", "rest", "b"), "rest/b.xml lies in none"),
        (voc("img", "first") | voc("img", "second"), "several XML files for img/a.png"),
    ],
)
def test_a_voc_split_is_never_lost_or_mixed_into_train(project, files, message):
    lay_out(files)
    project.configure(datasets={"d": {"source": "voc", "path": "set"}})
    with pytest.raises(KilnError, match=message):
        project.build("d")


@pytest.mark.parametrize(
    "shape",
    [
        "<robndbox><cx>25</cx><cy>20</cy><w>20</w><h>30</h><angle>1.57079633</angle></robndbox>",
        "<bndbox><xmin>15</xmin><ymin>5</ymin><xmax>35</xmax><ymax>35</ymax></bndbox><attributes>"
        "<attribute><name>rotation</name><value>270.0</value></attribute></attributes>",
        "<polygon><x1>10</x1><y1>10</y1><x2>40</x2><y2>10</y2><x3>40</x3><y3>30</y3><x4>10</x4>"
        "<y4>30</y4></polygon>",
    ],
)
def test_voc_s_rotated_boxes_and_polygons(project, shape):
    xml = f"<annotation><object><name>x</name>{shape}</object></annotation>"
    lay_out({"a.png": None, "a.xml": xml})
    stems(project, "voc", ["train"])
    (mask,) = project.open("d")[0]["objects/mask"]
    assert mask.sum() == mask[10:30, 10:40].sum() == 600


def test_xml_in_a_code_page_is_read_unless_a_class_is_in_doubt(project):
    def classes(start, name):
        box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
        text = (
            f"<annotation><path>文件夹</path><object><name>{name}</name>{box}</object></annotation>"
        )
        save("set/a.xml", (start + text).encode("gbk"))
        project.configure(datasets={"d": {"source": "voc", "path": "set"}}).build("d_train")
        return project.open("d").schema["objects/label"].class_names

    lay_out({"a.png": None})
    assert classes("", "cat") == ("cat",)
    assert classes('<?xml version="1.0" encoding="GB2312"?>', "狗") == ("狗",)
    with pytest.raises(KilnError, match=r"a\.xml: it is not XML in UTF-8"):
        classes("", "狗")


@pytest.mark.parametrize(
    "content",
    [b"train: [", "names: [café, Müller, größe]\n# été à Orléans\n".encode() + b"# caf\xe9\n"],
)
def test_a_fault_in_a_folders_data_yaml_names_the_file(project, content):
    save("set/data.yaml", content)
    with pytest.raises(KilnError, match=r"set/data\.yaml[:,] (line 1|read as)"):
        project.configure(datasets={"d": {"source": "yolo", "path": "set"}}).build("d_train")
