"""Levels of folders that are not the classes."""

import pytest

from datakiln.core.errors import KilnError
from datakiln.sources._class_folders import Tree, check_class_folders


def tree(root, folders, others=""):
    return Tree(root, [f"{name}/0.jpg" for name in folders.split()], others.split())


def check(folders, others=""):
    return check_class_folders({"train": [tree("in", folders, others)]})


@pytest.mark.parametrize(
    ("folders", "others", "cure"),
    [
        ("train/a test/a", "", 'path: {test: "in/test", train: "in/train"}'),
        ("val dev", "", 'path: {dev: "in/dev", val: "in/val"}'),
        (
            "seg_train/a seg_train/b seg_test/a seg_test/b",
            "",
            '{test: "in/seg_test", train: "in/seg_train"}',
        ),
        ("TrainSet/a TrainSet/b TestSet/a TestSet/b pred", "", 'pred: "in/pred"'),
        ("cat dog testing/cat testing/dog", "", "testing look like splits"),
        ("cat dog my_test/Cat", "", "my_test look like splits"),
        ("cat dog test_unlabeled", "", "test_unlabeled look like splits"),
        ("cat dog trainval/cat", "", "trainval look like splits"),
        ("train test_night misc", "", "may be splits or classes"),
        ("train unlabeled extra", "", "train look like splits"),
        ("cat dog val", "", "val look like splits"),
        ("cat dog hold-out", "", "hold-out look like splits"),
        ("Train_set/a Train_set/b Test_set examples", "", 'test: "in/Test_set"'),
        ("chest_train chest_test examples", "", 'test: "in/chest_test"'),
        ("train/a train/b unlabelled", "", 'train: "in/train"'),
        ("a/cat a/dog b/cat b/dog", "", 'path: ["in/a", "in/b"]'),
        ("train/a train/b test_hard/c/d misc", "", 'train: "in/train"'),
        ("PetImages/cat PetImages/dog", "", 'path: "in/PetImages"'),
        ("x/y/cat x/y/dog", "", 'path: "in/x/y"'),
        ("x/train x/test", "", 'train: "in/x/train"'),
        ("images masks", "", '`masks: "in/masks"`'),
        ("train train_masks test", "", '`path: "in/train"` and `masks'),
        ("JPEGImages SegmentationClass", "Annotations/0.xml", '`source: voc` and `path: "in"`'),
        ("VOC/JPEGImages", "VOC/Annotations/0.xml", '`source: voc` and `path: "in/VOC"`'),
        ("images/train images/val", "labels/train/0.txt my.yaml", 'path: "in/my.yaml"'),
        ("train/images valid/images", "train/labels/0.txt", "source: yolo"),
        (
            "train2017 val2017",
            "annotations/captions_val2017.json annotations/instances_val2017.json",
            'val: "in/annotations/instances_val2017.json"',
        ),
        ("images", "annotations.json", 'path: {train: "in/images"}'),
    ],
)
def test_what_is_surely_wrong_is_refused_with_its_cure(folders, others, cure):
    with pytest.raises(KilnError, match="labels: folders") as error:
        check(folders, others)
    assert cure in str(error.value)


def test_a_single_class_gets_a_warning():
    (warning,) = check("cat")
    assert "the only class is the folder cat" in warning


@pytest.mark.parametrize(
    "folders",
    [
        "cat dog",
        "car train",
        "freight_train steam_train",
        "car/sedan car/van train/steam train/diesel",
        "beaker test_tube",
        "train test_tube car",
        "bullet_train test_tube",
        "steam_train blood_test a b c d e f g h",
        "valid invalid",
        "dev ops",
        "contest interval latest",
        "mask no_mask",
        "face mask",
        "n01/images n02/images",
        "cat/2020 cat/2021 dog/2019 dog/2020",
    ],
)
def test_ordinary_classes_pass(folders):
    assert check(folders, "annotations.json labels/a.txt") == []


def test_a_split_whose_only_folder_is_no_class_is_refused():
    splits = {"train": [tree("t", "n01/images n02/images")], "val": [tree("v", "images")]}
    with pytest.raises(KilnError, match=r'path: \{train: "t", val: "v/images"\}.*`label: none`'):
        check_class_folders(splits, "label")
    assert check_class_folders(splits | {"val": [tree("v", "n01/a n01/b")]}) == []
