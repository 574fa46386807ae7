"""`datakiln init PATH` writes a config that builds the data there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from datakiln.cli import main
from tests.tools import detection
from tests.tools.pictures import picture, save
from tests.tools.sounds import save_tone


def init(project, path, split="train"):
    """The dataset's options, and one of its splits, built."""
    assert main(["init", path]) == 0
    [(name, options)] = yaml.safe_load(Path("config.yaml").read_text())["datasets"].items()
    project.build(f"{name}_{split}")
    return options, project.open(name, split)


def images(*names):
    for number, name in enumerate(names):
        is_mask = "mask" in name and "no_mask" not in name and name.endswith("png")
        save(name, np.full((24, 36), number, np.uint8) if is_mask else picture(number))


@pytest.mark.parametrize("path", ["My photos", "My photos.zip", "."])
def test_class_folders(project, path):
    images(*(f"My photos/all/{kind}/{n}.jpg" for kind in ("mask", "no_mask") for n in kind))
    if path.endswith("zip"):
        shutil.make_archive("My photos", "zip", "My photos")
    assert init(project, path)[1].class_names == ["mask", "no_mask"]


def test_split_folders(project):
    images("a/Train/cat/1.jpg", "a/Train/dog/2.jpg", "a/valid/dog/3.jpg", "a/test/images/4.jpg")
    options, val = init(project, "a/", "val")
    assert options["path"] == {"train": "a/Train", "val": "a/valid", "test": "a/test/images"}
    assert val.class_names[val[0]["label"]] == "dog"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{n}.jpg", "masks/{n}.png"),
        ("p{n}/{n}.jpg", "p{n}/{n}_mask.png"),
        ("{split}/images/{n}.jpg", "{split}/masks/{n}.png"),
        ("images/{split}/{n}.jpg", "masks/{n}.png"),
    ],
)
def test_images_with_masks(project, image, mask):
    splits = enumerate(["train", "train", "test", "test"])
    images(*(f"a/{each}".format(n=n, split=split) for n, split in splits for each in (image, mask)))
    _, dataset = init(project, "a")
    assert [r["mask"].max() for r in dataset] == [1, 3, 5, 7][: 2 if "split" in image else 4]


@pytest.mark.parametrize(
    ("masks", "test"), [("train/masks", "0"), ("train_masks", "0"), ("masks", "9")]
)
def test_a_test_set_without_masks(project, masks, test):
    images("a/train/images/0.jpg", f"a/{masks}/0.png", f"a/test/images/{test}.jpg")
    options, dataset = init(project, "a", "test")
    assert (options["masks"], list(dataset.schema)) == ({"train": f"a/{masks}"}, ["image", "path"])


def test_masks_in_jpeg(project):
    mask = np.zeros((96, 144), np.uint8)
    mask[10:50, 20:70] = 255
    save("a/images/1.jpg", picture(1, 96, 144))
    save("a/masks/1.jpg", mask)
    np.testing.assert_array_equal(init(project, "a")[1][0]["mask"][..., 0], mask // 255)


def test_photos_of_a_class_called_mask_are_no_masks(project):
    for number, name in enumerate(["mask/1", "mask/2", "bare/1", "bare/2"]):
        save(f"a/{name}.png", picture(number))
    assert init(project, "a")[1].class_names == ["bare", "mask"]


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("path", ["report", "report.zip"])
def test_detection_sets(project, layout, path):
    detection.write(layout, "report/inner")
    shutil.make_archive("report", "zip", "report")
    options, dataset = init(project, path, "val")
    assert options["source"] == layout
    assert [len(record["objects/bbox"]) for record in dataset] == [0, 1, 2, 3, 0, 1]


def test_coco_files_beside_images_that_are_numbered_alike(project):
    for split, count in {"train": 3, "valid": 2}.items():
        found = dict(enumerate(detection.scenes(split, count).values()))
        for name, (pixels, _) in found.items():
            save(f"a/{split}/{name}.png", pixels)
        save(f"a/{split}/_annotations.coco.json", json.dumps(detection.coco_file(found)).encode())
    assert init(project, "a")[0]["path"] == {"train": "a/train", "val": "a/valid"}


def test_one_coco_file(project):
    file = detection.write("coco", "a")["annotations"]["val"]
    assert init(project, file)[0]["path"] == "a/val2017"


@pytest.mark.slow
def test_recordings(project):
    pytest.importorskip("soundfile"), pytest.importorskip("soxr")
    for number in range(4):
        save_tone(f"a/{('yes', 'no')[number % 2]}/{number}.wav", 300 + number)
    options, dataset = init(project, "a")
    assert (options["source"], dataset.class_names) == ("audio", ["no", "yes"])


def test_folders_of_texts(project):
    for name in ("train/pos/1", "train/neg/2", "test/3", "README"):
        save(f"a/{name}.txt", name.encode())
    assert init(project, "a")[1].class_names == ["neg", "pos"]


def test_tables_of_texts_for_each_split(project):
    save("a/train.csv", b"id;Review;Sentiment\n1;what a fine film;pos\n2;not worth the time;neg\n")
    save("a/test.csv", b"id;Review;Sentiment\n3;one to see again;pos\n")
    options, test = init(project, "a", "test")
    assert (options["source"], test[0]["text"], test[0]["label"]) == ("text", "one to see again", 1)


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Oh"}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Oh"}]},
        {"instruction": "Hi", "input": "", "output": "Oh"},
        {"prompt": "Hi", "chosen": "Oh", "rejected": "No"},
    ],
)
def test_chats(project, row):
    save("a/part-1.jsonl", json.dumps(row).encode())
    save("a/part-2.jsonl", json.dumps(row).replace("Hi", "Yo").encode())
    save("tokenizer/config.json", b'{"size": 5}')
    options, dataset = init(project, ".")
    assert (options, len(dataset)) == ({"source": "chat", "path": "a"}, 2)


def test_a_table_of_numbers(project):
    save("2024.csv", b"petal length,zip,species\n1.5,007,iris\n,010,rose\n")
    _, dataset = init(project, "2024.csv")
    assert dataset.class_names == ["iris", "rose"]
    assert list(dataset[0].values()) == [1.5, "007", 0]


@pytest.mark.parametrize(
    ("values", "field", "absent"), [(("0", "1"), "label", -1), (("0.5", "7.25"), "outcome", np.nan)]
)
def test_the_column_that_a_test_set_lacks_is_the_target(project, values, field, absent):
    save("a/train.csv", "outcome,age\n{},22\n{},38\n".format(*values).encode())
    save("a/test.csv", b"age\n34\n")
    save("a/more.csv", b"age\n35\n")
    _, test = init(project, "a", "test")
    np.testing.assert_equal(test[0], {field: absent, "age": 34})
    assert "# Not read: 'more.csv'" in Path("config.yaml").read_text()


def test_a_column_of_splits_is_not_packed_into_train(project, capsys):
    save("a.csv", b"x,Usage\n1,Training\n2,PublicTest\n")
    assert main(["init", "a.csv"]) == 1
    assert "Usage of a.csv names each row's split" in capsys.readouterr().err


def test_a_table_that_names_images(project):
    images("a/train/x.jpg", "a/train/y.jpg", "a/test/x.jpg")
    save("a/train.csv", b"id,age,diagnosis\nx,31,well\ny,54,ill\n")
    save("a/test.csv", b"id,age\nx,40\n")
    save("a/sample_submission.csv", b"id,diagnosis\nx,ill\n")
    options, dataset = init(project, "a")
    assert options["columns"]["image"]["root"] == {"train": "a/train", "test": "a/test"}
    assert [(r["path"], r["label"]) for r in dataset] == [("x.jpg", 1), ("y.jpg", 0)]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (["x.nii", "b/y.nii", "z.mat"], "2 .nii files, 1 .mat file, and the folders b"),
        (["images/1.jpg", "labels/1.txt"], "labels/1.txt seem to annotate"),
        (["1.jpg", "2.wav"], "both images and recordings"),
        (["cat/train/1.jpg", "cat/test/2.jpg", "dog/train/3.jpg"], "named like another split"),
        ([], "no file or folder a"),
    ],
)
def test_where_it_cannot_tell_it_says_what_it_saw(project, capsys, files, said):
    for name in files:
        save(f"a/{name}", b"x")
    assert main(["init", "a"]) == 1
    assert said in capsys.readouterr().err
    assert not Path("config.yaml").exists()


def test_a_config_that_is_there_is_kept(project, capsys):
    images("a/1.jpg")
    save("config.yaml", b"mine")
    assert main(["init", "a"]) == 1
    assert "source: images" in capsys.readouterr().err
    assert Path("config.yaml").read_text() == "mine"
