"""The formats that detectors' trainers read."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from datakiln.config import load_config
from datakiln.core.errors import KilnError
from datakiln.formats._detection import outlines
from datakiln.pipeline.verify import verify
from datakiln.reader.copier import copy
from datakiln.workflow.clean import clean
from tests.tools.compare import assert_same
from tests.tools.detection import CLASSES, coco_file, scenes, write
from tests.tools.pictures import picture, pixels, save

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def build(project, name, options, *formats, splits=("train",)):
    project.configure(datasets={name: options | {"formats": list(formats)}})
    project.build(*(f"{name}_{split}" for split in splits))
    return project.results / name


def boxes_in(file):
    """By each image's stem: its objects' class names and boxes, as pycocotools reads them."""
    coco = COCO(file)
    return {
        Path(image["file_name"]).stem: [
            (coco.cats[each["category_id"]]["name"], each["bbox"]) for each in coco.imgToAnns[key]
        ]
        for key, image in coco.imgs.items()
    }


def assert_same_boxes(found, expected, within):
    assert found.keys() == expected.keys()
    for stem, objects in expected.items():
        assert [name for name, _ in found[stem]] == [name for name, _ in objects]
        for (_, ours), (_, theirs) in zip(found[stem], objects, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=within)


@pytest.mark.parametrize("masks", [False, True])
def test_coco_to_yolo_and_back_keeps_every_box(project, masks):
    options = write("coco", "set", {"train": scenes("train", 12, scale=9), "val": scenes("val")})
    first = build(project, "a", options | {"masks": masks}, "yolo", splits=["train", "val"])
    back = {"source": "yolo", "path": str(first / "yolo/data.yaml")}
    second = build(project, "b", back, "coco", splits=["train", "val"])
    for split, file in options["annotations"].items():
        found = boxes_in(second / f"coco/{split}/annotations.json")
        assert_same_boxes(found, boxes_in(file), within=0.02)
    assert project.open("b", "train").manifests[0].warnings == []
    if masks:
        ours, theirs = (project.open(name, "train") for name in "ba")
        by_name = {Path(record["path"]).name: record["objects/mask"] for record in ours}
        for record in theirs:
            assert_same(by_name[record["path"]], record["objects/mask"])


def test_pycocotools_gets_the_masks_keypoints_and_ids(project):
    content = coco_file(found := scenes("train", 8))
    for each in content["annotations"]:
        each["keypoints"] = [*each["bbox"][:2], 2, 0, 0, 0, 20.5, 3.25, 1]
    for each in content["categories"]:
        each["keypoints"] = ["head", "hand", "foot"]
    options = write("coco", "set", {"train": found})
    save(options["annotations"]["train"], json.dumps(content).encode())
    folder = build(project, "d", options, "coco", "yolo")
    ours, theirs = (
        COCO(folder / "coco/train/annotations.json"),
        COCO(options["annotations"]["train"]),
    )
    assert ours.imgs == theirs.imgs
    assert ours.cats[1] | {"id": 3} == theirs.cats[3] | {"supercategory": "none", "skeleton": []}
    for key, image in theirs.imgs.items():
        file = folder / "coco/train/images" / image["file_name"]
        assert file.read_bytes() == Path("set/train2017", image["file_name"]).read_bytes()
        for new, old in zip(ours.imgToAnns[key], theirs.imgToAnns[key], strict=True):
            np.testing.assert_array_equal(ours.annToMask(new), theirs.annToMask(old))
            assert (new["keypoints"], new["iscrowd"]) == (old["keypoints"], old["iscrowd"])
            assert (new["area"], new["num_keypoints"]) == (theirs.annToMask(old).sum(), 2)
    assert "only the keypoints" in project.open("d", format="yolo").manifests[0].warnings[-1]
    build(project, "back", {"source": "yolo", "path": str(folder / "yolo")}, "npz")
    for new, old in zip(project.open("back"), project.open("d"), strict=True):
        np.testing.assert_allclose(new["objects/keypoints"], old["objects/keypoints"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("masks", [False, True])
def test_an_independent_reader_loads_yolo(project, masks):
    supervision = pytest.importorskip("supervision")
    found = scenes("train", 8, scale=3)
    root = build(project, "d", write("coco", "set", {"train": found}) | {"masks": masks}, "yolo")
    places = (str(root / "yolo" / name) for name in ("train/images", "train/labels", "data.yaml"))
    dataset = supervision.DetectionDataset.from_yolo(*places)
    assert dataset.classes == CLASSES and len(dataset) == len(found)
    for path, image, detections in dataset:
        expected, objects = found[Path(path).stem]
        np.testing.assert_array_equal(image[..., ::-1], expected)
        rows = sorted(np.column_stack([detections.class_id, detections.xyxy]).round().tolist())
        assert rows == sorted(list(each[:5]) for each in objects)
        assert (detections.mask is not None) == (masks and bool(objects))


@settings(max_examples=50)
@given(arrays.arrays(bool, (9, 11)).filter(np.any))
def test_outlines_fill_their_mask_exactly(mask):
    def filled(polygons):
        runs = coco_masks.frPyObjects([each.ravel().tolist() for each in polygons], *mask.shape)
        return coco_masks.decode(coco_masks.merge(runs))

    polygons = outlines.polygons_of(mask)
    np.testing.assert_array_equal(filled(polygons), mask)
    whole = outlines.spanning(outlines.joined(polygons), np.array([0.0, 0, 11, 9]))
    np.testing.assert_array_equal(filled([whole]), mask)
    assert [*whole.min(axis=0), *whole.max(axis=0)] == [0, 0, 11, 9]


def test_a_holdout_becomes_the_splits_of_the_data_yaml(project):
    options = write("voc", "set", {"train": scenes("train", 12)}) | {"holdout": {"valid": 0.25}}
    root = build(project, "d", options, "yolo", splits=["train", "valid"]) / "yolo"
    data = yaml.safe_load((root / "data.yaml").read_text())
    names = dict(enumerate(CLASSES))
    assert data == {"train": "train/images", "val": "valid/images", "nc": 3, "names": names}
    train, val = ({file.name for file in (root / data[key]).iterdir()} for key in ("train", "val"))
    assert (len(train | val), len(val)) == (12, 3)


def test_boxes_follow_a_resize_and_a_crop_drops_what_it_cuts_off(project):
    image = picture(0, 20, 60)
    objects = [(0, 25, 5, 35, 15, False), (1, 0, 0, 10, 10, False)]
    options = write("voc", "set", {"train": {"a": (image, objects)}})
    root = build(project, "d", options | {"resize": {"size": 10, "mode": "center_crop"}}, "yolo")
    assert (root / "yolo/train/labels/a.txt").read_text() == "0 0.5 0.5 0.5 0.5\n"
    assert pixels((root / "yolo/train/images/a.png").read_bytes()).shape == (10, 10, 3)


def test_files_of_one_name_stay_apart(project):
    names = ["x/a", "y/a", "y/A", "y/a-2", "y/$(b) ;", "y/z:?", "y/हिंदी 100%"]
    found = {name: (picture(k), [(0, 1, 1, 9 + k, 9, False)]) for k, name in enumerate(names)}
    root = build(project, "d", write("coco", "set", {"train": found}), "coco")
    written = boxes_in(root / "coco/train/annotations.json")
    assert [(stem, each[0][1][2]) for stem, each in written.items()] == [
        *(("a", 8), ("a-2", 9), ("A-3", 10), ("a-2-2", 11), ("$(b) ;", 12)),
        *(("z_", 13), ("हिंदी 100%", 14)),
    ]


def test_names_of_classes_stay_text(project):
    names = ["no", "007", 'a: "b" #\u200d\U0001f642']
    options = write("yolo", "set", {"train": scenes("train")})
    save("set/data.yaml", yaml.safe_dump({"train": "images/train", "names": names}).encode())
    root = build(project, "d", options, "yolo")
    assert list(yaml.safe_load((root / "yolo/data.yaml").read_bytes())["names"].values()) == names


def test_the_files_are_checked_copied_and_rebuilt(project):
    options = write("yolo", "set", {"train": scenes("train")})
    root = build(project, "d", options, "yolo")
    copy(str(root), "kept")
    assert "intact" in verify(Path("kept")) and Path("kept/yolo/data.yaml").exists()
    labels = root / "yolo/train/labels/train1.txt"
    text = labels.read_text()
    labels.write_text("9" + text[1:])
    with pytest.raises(KilnError, match=r"train1\.txt does not match"):
        verify(root)
    for each in (root, Path("kept")):
        save(each / "yolo/train/labels.cache", b"of the old labels")
        save(each / "yolo/train/images/mine.npy", b"mine")
    for name in ("images/train/train2.png", "labels/train/train2.txt"):
        Path("set", name).unlink()
    build(project, "d", options, "yolo")
    assert labels.read_text() == text and "intact" in verify(root)
    copy(str(root), "kept")
    for split in (root / "yolo/train", Path("kept/yolo/train")):
        assert not list(split.glob("*/train2.*")) and (split / "images/mine.npy").exists()
        assert [file.name for file in split.glob("labels.cache*")] == ["labels.cache.old-1"]


def test_clean_leaves_no_folder_behind(project):
    root = build(project, "d", write("yolo", "set"), "yolo", "coco")
    clean(load_config(), "d")
    assert not root.exists()


def test_records_that_trainers_cannot_read_are_refused(project):
    options = write("coco", "set")
    with pytest.raises(KilnError, match="one field of boxes"):
        build(project, "d", {"source": "images", "path": "set/train2017"}, "yolo")
    with pytest.raises(KilnError, match="8-bit images"):
        build(project, "d", options | {"resize": {"size": 8, "normalize": True}}, "coco")
