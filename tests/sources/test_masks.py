"""`masks:` beside `source: images`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.sources.images.pairs import File, pair
from tests.tools.pictures import encoded, picture, save


def ids(number, height=24, width=36):
    mask = np.zeros((height, width), np.uint8)
    mask[2:9, 3 : 9 + number] = 1 + number
    return mask


def write(root, image="images/{}.jpg", mask="masks/{}.png", numbers=range(3)):
    for number in numbers:
        save(root / image.format(number), picture(number))
        save(root / mask.format(number), ids(number))


def build(project, split="train", **options):
    dataset = {"source": "images", "path": "images", "masks": "masks"} | options
    outcome = project.configure(datasets={"d": dataset}).build(f"d_{split}")
    return project.open("d", split), outcome.output


def assert_paired(dataset, numbers=range(3)):
    assert len(dataset) == len(numbers)
    for record, number in zip(dataset, numbers, strict=True):
        assert str(number) in record["path"]
        np.testing.assert_array_equal(record["mask"], ids(number)[..., None])


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["a.jpg", "b.jpg"], ["a.png", "b.tif"]),
        (["1.jpg", "10.jpg"], ["1_mask.png", "10_mask.png"]),
        (["a.jpg", "b.jpg"], ["a-seg.png", "b_Segmentation.PNG"]),
        (["a.jpg", "b.jpg"], ["a.jpg.png", "mask_b.png"]),
        (["a.jpg", "a_mask.jpg"], ["a.png", "a_mask.png"]),
        (["a.jpg", "a_mask.jpg"], ["a_gt.png", "a_mask.png"]),
        (["A.JPG", "caf\u00e9.jpg"], ["a.png", "cafe\u0301.png"]),
        (["image_1.png", "img2.png"], ["mask_1.png", "label2.png"]),
        (["ulm/u_1_leftImg8bit.png"], ["ulm/u_1_gtFine_labelIds.png"]),
        (["p1/1.jpg", "p2/1.jpg"], ["p1/1.png", "p2/1.png"]),
        (["p1/images/1.jpg", "p2/images/1.jpg"], ["p1/masks/1.png", "p2/masks/1.png"]),
        (["cat/a.jpg", "dog/b.jpg"], ["a.png", "b.png"]),
        (["a.jpg", "later/b.jpg"], ["a.png", "b.png"]),
        (["t_0000_img.png", "t_0001_img.png"], ["t_0000_mask.png", "t_0001_mask.png"]),
    ],
)
def test_files_pair_by_their_stems(images, masks):
    found = pair([File("", name) for name in images], [File("", name) for name in masks[::-1]])
    assert found.masks == {at: len(masks) - 1 - at for at in range(len(images))}


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["a.jpg", "a.png"], ["a.png"]),
        (["a.jpg"], ["a_mask.png", "a_seg.png"]),
        (["cat/a.jpg", "dog/a.jpg"], ["a.png"]),
        (["p1/a.jpg", "p2/b.jpg"], ["p2/a.png", "p1/b.png"]),
        (["1.jpg"], ["01.png", "1_2.png"]),
    ],
)
def test_no_pair_is_guessed(images, masks):
    assert not pair([File("", name) for name in images], [File("", name) for name in masks]).masks


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("images/{}.jpg", "masks/{}_mask.png", {}),
        ("images/{}.jpg", "images/{}_mask.png", {"masks": "images"}),
        ("images/{}.jpg", "images/gt/{}.png", {"masks": "images/gt"}),
        ("masks/raw/{}.jpg", "masks/{}.png", {"path": "masks/raw"}),
    ],
)
def test_each_record_has_its_mask_wherever_the_folder_lies(project, image, mask, options):
    write(project.root, image, mask)
    dataset, said = build(project, **options)
    assert list(dataset.schema) == ["image", "mask", "path"]
    assert dataset.schema["mask"].role == "mask"
    assert_paired(dataset)
    assert dataset.manifests[0].warnings == [], said


def test_archives_and_splits(project):
    write(project.root / "set", "images/train/{}.jpg", "masks/train/{}.png")
    write(project.root / "set", "images/test/{}.jpg", "masks/test/{}.png", [2, 3])
    shutil.make_archive("set", "zip", "set")
    path = {split: f"set.zip/images/{split}" for split in ("train", "test")}
    for masks in ("set.zip/masks", {split: f"set/masks/{split}" for split in path}):
        assert_paired(build(project, "test", path=path, masks=masks)[0], [2, 3])


def test_a_file_without_a_good_partner_is_a_bad_input(project):
    write(project.root, numbers=range(6))
    (project.root / "masks/1.png").rename("masks/9.png")
    save("masks/2.png", ids(2, 20, 20))
    save("masks/3.png", b"no image")
    save("masks/4.png", picture())
    save("masks/notes.txt", b"ids")
    with pytest.raises(KilnError, match=r"1\.jpg: it has no mask"):
        build(project)
    dataset, _ = build(project, on_error="skip")
    assert_paired(dataset, [0, 5])
    reasons = {each["input"]: each["reason"] for each in dataset.manifests[0].rejected}
    assert reasons.keys() == {"1.jpg", "2.jpg", "3.jpg", "4.jpg", "masks/9.png"}
    assert "20x20" in reasons["2.jpg"] and "colours" in reasons["4.jpg"]


def test_names_that_never_agree_are_explained(project):
    write(project.root, mask="masks/x{}y.png")
    with pytest.raises(KilnError, match=r"no mask in masks is named after an image.*x0y"):
        build(project, on_error="skip")


def test_ids_survive_palettes_depth_and_resize(project):
    write(project.root)
    shown = Image.fromarray(ids(1)).convert("P")
    shown.putpalette([0, 0, 0, 9, 9, 9, 200, 0, 0])
    save("masks/1.png", encoded(shown))
    save("masks/2.png", ids(2).astype(np.uint16) * 1000)
    dataset, _ = build(project, resize={"size": 16}, mask_colours="ignore")
    assert [np.unique(record["mask"]).tolist() for record in dataset] == [[0, 1], [0, 2], [0, 3000]]


def test_a_mask_on_the_stored_pixels_turns_with_its_photo(project):
    write(project.root)
    exif = Image.Exif()
    exif[274] = 6
    save("images/0.jpg", encoded(picture(0), "JPEG", exif=exif))
    record = build(project)[0][0]
    assert record["image"].shape == (36, 24, 3)
    np.testing.assert_array_equal(record["mask"][..., 0], np.rot90(ids(0), -1))


def test_an_edited_mask_is_rebuilt_and_keeps_its_split(project):
    write(project.root, numbers=range(10))
    before, _ = build(project, "val", holdout={"val": 0.3})
    paths = [record["path"] for record in before]
    save("masks/" + paths[0].replace("jpg", "png"), ids(20))
    after, _ = build(project, "val", holdout={"val": 0.3})
    assert sorted(record["path"] for record in after) == sorted(paths)
    assert [record["mask"].max() for record in after if record["path"] == paths[0]] == [21]


@pytest.mark.slow
def test_a_split_may_have_no_masks(project):
    write(project.root, numbers=range(4))
    save("test/9.jpg", picture(9))
    options = {"path": {"train": "images", "test": "test"}, "resize": {"size": 16}}
    with pytest.raises(KilnError, match=r'any image of test.*`masks: {train: "masks"}`'):
        build(project, **options)
    with pytest.raises(KilnError, match="a split 'trian' that `path` has not"):
        build(project, masks={"trian": "masks"}, **options)
    val, _ = build(project, "val", masks={"train": "masks"}, holdout={"val": 1}, **options)
    project.build("d")
    assert val[0]["mask"].shape == (16, 16, 1)
    assert list(project.open("d", "test")[0]) == ["image", "path", "scale"]
    save("late/9.png", ids(9))
    test, _ = build(project, "test", masks={"train": "masks", "test": "late"}, **options)
    assert test[0]["mask"].max() == 10
