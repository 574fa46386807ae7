"""`source: images`, built and read back."""

import builtins
import io
import os
import shutil
import sys
import tarfile
import unicodedata

import numpy as np
import pytest
import yaml
from PIL import Image, ImageFile

from datakiln.core.errors import KilnError
from datakiln.core.images import jpeg
from datakiln.sources.images import inventory
from tests.tools.pictures import distance, encoded, noise, picture, save
from tests.tools.project import tree

JPEG = encoded(picture(), "JPEG")


def fill(folder, *names):
    for number, name in enumerate(names):
        save(f"{folder}/{name}", picture(number))


def configure(project, **options):
    dataset = {"source": "images", "path": "in", "formats": ["npz"], "shuffle": False} | options
    return project.configure(datasets={"photos": dataset})


def build(project, split="train", **options):
    configure(project, **options).build(f"photos_{split}")
    return project.open("photos", split)


def paths(dataset):
    return [record["path"] for record in dataset]


def classes(dataset):
    return {record["path"]: dataset.class_names[record["label"]] for record in dataset}


def test_every_ending_and_depth_is_read_in_one_order(project):
    names = ["A.JPG", "b.jpeg", "c.webp", "d/e/f.bmp", "d/g.tif", "h.png"]
    for name in reversed(names):
        save(f"in/{name}", picture(names.index(name)))
    save("in/i.jpg", encoded(picture(6), "PNG"))
    save("in/no ending", encoded(picture(7), "JPEG"))
    dataset = build(project, labels="none")
    assert paths(dataset) == [*names, "i.jpg", "no ending"]
    assert list(dataset.schema) == ["image", "path"]
    for number, record in enumerate(dataset):
        assert distance(record["image"], picture(number)) < 7


@pytest.mark.parametrize("format", ["npz", "webdataset", "parquet"])
def test_odd_names_are_kept(project, format):
    names = ["a.jpg", "a.png", "train.png", "v1.2 (copy).jpg", 'it\'s "x".png', "$HOME {x}.png"]
    names += ["é 猫.png", "line\nbreak.png", "back\\xe9.png"]
    fill("in/$ {class}.1", *names)
    save(os.fsdecode(b"in/caf\xe9/\xff.png"), picture(99))
    dataset = build(project, formats=[format])
    expected = {f"$ {{class}}.1/{name}": "$ {class}.1" for name in names}
    assert classes(dataset) == expected | {"caf\\xe9/\\xff.png": "caf\\xe9"}
    np.testing.assert_array_equal(dataset[-1]["image"], picture(99))


def test_accents_give_the_same_order_and_classes_however_they_are_stored(project):
    for split, form in (("train", "NFC"), ("test", "NFD")):
        fill(split, unicodedata.normalize(form, "é/a.png"), "f/a.png")
    path = {"train": "train", "test": "test"}
    train, test = (build(project, split, path=path) for split in path)
    assert train.class_names == test.class_names == ["f", "é"]
    assert [r["label"] for r in train] == [r["label"] for r in test] == [0, 1]


def test_clutter_is_counted_and_is_never_a_class(project):
    fill("in", "cat/a.jpg", "dog/a.jpg", ".ipynb_checkpoints/a.jpg", "__MACOSX/cat/a.jpg")
    for name in (".DS_Store", "cat/._a.jpg", "dog/Thumbs.db", "notes/a.txt", "LICENSE"):
        save(f"in/{name}", b"not an image")
    dataset = build(project)
    assert classes(dataset) == {"cat/a.jpg": "cat", "dog/a.jpg": "dog"}
    (manifest,) = dataset.manifests
    assert manifest.about["ignored"] == {"clutter": 5, "not_images": 2}
    assert "2 files ignored as not images: LICENSE, notes/a.txt" in manifest.warnings
    save("in/dog/.DS_Store", b"more")
    assert project.build("photos_train").jobs == []


def test_ordinary_files_reach_the_shard_byte_for_byte(project):
    files = [save("in/a.jpg", JPEG), save("in/b.png", encoded(picture(), compress_level=9))]
    build(project, formats=["webdataset"])
    with tarfile.open(project.results / "photos/webdataset/train/train-0.tar") as tar:
        for name, file in zip(("000000.jpg", "000001.jpg"), files, strict=True):
            assert tar.extractfile(name).read() == file.read_bytes()


def test_splits_share_their_label_numbers(project):
    fill("a", "1/x.png", "10/x.png")
    fill("b", "2/x.png", "10/x.png")
    fill("c", "x.png")
    path = {"train": "a", "val": "b", "test": "c"}
    train, val, test = (build(project, split, path=path) for split in path)
    assert train.class_names == val.class_names == ["1", "2", "10"]
    assert classes(train) == {"1/x.png": "1", "10/x.png": "10"}
    assert classes(val) == {"2/x.png": "2", "10/x.png": "10"}
    assert test[0]["label"] == -1
    assert not test.manifests[0].labelled


def test_a_holdout_reads_from_the_training_folder(project):
    fill("a", *(f"{name}/{number}.png" for name in "xy" for number in range(5)))
    fill("b", "x/0.png")
    val = build(project, "val", path={"train": "a", "test": "b"}, holdout={"val": 0.4})
    assert sorted(classes(val).values()) == ["x", "x", "y", "y"]
    for record in val:
        np.testing.assert_array_equal(record["image"], Image.open(f"a/{record['path']}"))


BAD = {
    "cut.jpg": "truncated",
    "cut.png": "truncated",
    "empty.jpg": "empty",
    "phone.heic": "damaged",
    "drawing.svg": "convert it",
    "camera.NEF": "raw file",
    "page.jpg": "web page",
    "huge.png": "more than 5,000 pixels",
    "gone.jpg": "broken link",
    "self.jpg": "link loop",
    "up": "link loop",
    "pipe.jpg": "not a file",
}


@pytest.fixture
def bad_folder(project):
    fill("in", "a.jpg", "z.jpg")
    save("in/cut.jpg", JPEG[:-40])
    save("in/cut.png", encoded(picture())[:-40])
    save("in/empty.jpg", b"")
    save("in/phone.heic", b"\0\0\0\x18ftypheic" + bytes(99))
    save(
        "in/drawing.svg",
        b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><circle r="4"/></svg>',
    )
    save("in/camera.NEF", encoded(picture(), "TIFF"))
    save("in/page.jpg", b"<!DOCTYPE html><p>Not found")
    save("in/huge.png", picture(0, 100, 100))
    for name, target in (("gone.jpg", "nowhere"), ("self.jpg", "self.jpg"), ("up", "..")):
        os.symlink(target, f"in/{name}")
    os.mkfifo("in/pipe.jpg")


@pytest.mark.slow
def test_one_error_names_every_bad_file(project, bad_folder):
    outcome = configure(project, max_pixels=5000).snakemake("photos_train")
    assert not outcome.ok
    assert "Traceback" not in outcome.output
    for name, reason in BAD.items():
        assert any(f"{name}: " in line and reason in line for line in outcome.output.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("resize", [{}, {"resize": {"size": 8}}])
def test_skipped_files_are_listed(project, bad_folder, resize):
    big = encoded(noise((70, 70, 3)), "JPEG")
    save("in/hole.jpg", big[:1000] + big[2000:])
    dataset = build(project, max_pixels=5000, on_error="skip", **resize)
    assert paths(dataset) == ["a.jpg", "z.jpg"]
    rejected = {entry["input"]: entry["reason"] for entry in dataset.manifests[0].rejected}
    assert rejected.keys() == {*BAD, "hole.jpg"}
    assert all(reason in rejected[name] for name, reason in BAD.items())


@pytest.mark.parametrize("resize", [{}, {"resize": {"size": 8}}])
def test_damage_that_only_decoding_shows_fails_the_build(project, resize):
    big = encoded(noise((70, 70, 3)), "JPEG")
    save("in/hole.jpg", big[:1000] + big[2000:])
    fill("in", "a.jpg")
    with pytest.raises(KilnError, match=r"hole\.jpg: damaged"):
        build(project, **resize)
    assert not (project.results / "photos/npz/train").exists()


def test_links_to_files_and_folders_are_followed(project):
    fill("store", "cats/a.png", "b.png")
    os.makedirs("in/dog")
    os.symlink("../store/cats", "in/cat")
    os.symlink("../../store/b.png", "in/dog/b.png")
    assert classes(build(project)) == {"cat/a.png": "cat", "dog/b.png": "dog"}


def test_a_change_deep_in_the_folder_rebuilds(project):
    fill("in", "x/deep/er/a.bmp", "y/b.png")
    build(project)
    file = project.root / "in/x/deep/er/a.bmp"
    before = file.stat()
    save(file, picture(7))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(build(project)[0]["image"], picture(7))
    fill("in", "x/deep/er/c.png")
    assert len(build(project)) == 3
    file.unlink()
    assert paths(build(project)) == ["x/deep/er/c.png", "y/b.png"]
    os.symlink("nowhere", "in/y/gone.png")
    with pytest.raises(KilnError, match="broken link"):
        build(project)


def test_nothing_is_opened_when_nothing_changed(project, monkeypatch):
    fill("in", "a.png", "b.png")
    for _ in range(3):  # a file written in the clock's last tick is hashed once more
        build(project)
    opened, real = [], builtins.open

    def spy(file, *arguments, **options):
        opened.append(str(file))
        return real(file, *arguments, **options)

    monkeypatch.setattr(builtins, "open", spy)
    assert project.build("photos_train").jobs == []
    assert not [name for name in opened if name.endswith(".png")]
    save("in/a.png", picture(5))
    project.build("photos_train")
    assert "in/a.png" in opened


def test_each_photo_is_decoded_once_and_an_edit_decodes_only_that_one(project, monkeypatch):
    fill("in", *(f"{number}.jpg" for number in range(6)))
    calls, real = [], jpeg.simplejpeg.decode_jpeg
    monkeypatch.setattr(
        jpeg.simplejpeg, "decode_jpeg", lambda *a, **k: calls.append(a) or real(*a, **k)
    )
    build(project, resize={"size": 8}, shard_size=2)
    assert len(calls) == 6
    save("in/3.jpg", picture(77))
    build(project, resize={"size": 8}, shard_size=2)
    assert len(calls) == 7


def test_a_file_that_changes_after_the_scan_is_not_packed(project, monkeypatch):
    fill("in", "a.png")
    real = inventory.Inventory.hand_over
    with monkeypatch.context() as patch:
        patch.setattr(
            inventory.Inventory, "hand_over", lambda *a: (real(*a), save("in/a.png", picture(9)))
        )
        with pytest.raises(KilnError, match=r"a\.png changed during the build"):
            build(project, on_error="skip")
    np.testing.assert_array_equal(build(project)[0]["image"], picture(9))


def test_the_bytes_depend_on_neither_place_nor_cores(project):
    fill("in", *(f"{name}/{number}.jpg" for name in "xy" for number in range(9)))
    options = {"resize": {"size": 300}, "shuffle": True, "shard_size": 7}
    build(project, **options)
    first = tree(project.results / "photos")
    shutil.rmtree(project.results)
    moved = shutil.move("in", project.root.parent / "elsewhere")
    configure(project, path=str(moved), resources={"threads": 2}, **options)
    project.build("photos_train", cores=2)
    assert tree(project.results / "photos") == first


def test_the_output_is_no_input_when_it_lies_in_the_folder(project):
    fill(".", "a.png")
    build(project, path=".")
    save("results/figures/photos.png", picture(3))
    assert project.build("photos_train").jobs == []


def test_one_file_is_repeated(project):
    save("in/a.jpg", JPEG)
    dataset = build(project, path="in/a.jpg", repeat=5, resize={"size": 18})
    assert paths(dataset) == ["a.jpg"] * 5
    assert [record["scale"] for record in dataset] == [2] * 5


def test_further_frames_are_refused(project):
    frames = [Image.fromarray(picture(number)) for number in range(3)]
    save("in/Cat/a.tif", encoded(frames[0], "TIFF", save_all=True, append_images=frames[1:]))
    with pytest.raises(KilnError, match=r"Cat/a\.tif: it has 3 pages"):
        build(project)


def test_a_stray_space_makes_no_other_class(project):
    fill("in", "Cat/a.png", "cat /b.png", "dog/c.png")
    dataset = build(project)
    assert dataset.class_names == ["Cat", "dog"]
    assert "'Cat', 'cat ' were merged as 'Cat'" in warnings_of(dataset)


def test_the_background_is_stated_and_used(project):
    save("in/a.png", np.zeros((2, 2, 4), np.uint8))
    for options in ({}, {"resize": {"size": 2}}):
        dataset = build(project, background=[1, 2, 3], **options)
        assert dataset.schema["image"].meta["background"] == [1, 2, 3]
        assert dataset[0]["image"][0, 0].tolist() == [1, 2, 3]
        stored = dataset.read([0], decode=False)["image"][0]
        assert options or Image.open(io.BytesIO(stored)).mode == "RGB"


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "cannot list the folder in: No such file"),
        ([".a.png"], {}, r"in holds no images, only \.a\.png"),
        (["a.png"], {"labels": "folders"}, "no class folders"),
        (["a.png", "x/b.png"], {}, r"a\.png: not in a class folder"),
        (["train/x/a.png", "val/x/a.png"], {}, r'path: \{train: "in/train", val: "in/val"\}'),
        (["s_train/x/a.png", "s_test/x/a.png"], {}, "look like splits"),
        (["Pets/x/a.png", "Pets/y/a.png"], {}, 'path: "in/Pets"'),
        (["cat/a.png", "dog/a.png"], {"class_names": ["cat", "dogs"]}, "did you mean dogs"),
        (["x/a.png"], {"class_names": ["x", "x"]}, "x twice"),
        (["x/a.png"], {"class_names": ["x"], "labels": "none"}, "remove `class_names`"),
        (["a.png"], {"class_names": ["x"]}, "no class folders"),
        (["a.png"], {"range": [9, 1]}, "lower value first"),
        (["a.png"], {"path": []}, "at least one folder"),
        (["x/a.png"], {"path": ["in/x", "in"]}, "in holds in/x already"),
        (["a.png"], {"repeat": 2}, "`repeat` is for one file"),
        (["a.png"], {"background": [0, 0, 256]}, "background"),
        (["a.png"], {"path": {}}, "name at least one split"),
    ],
)
def test_mistakes_are_explained(project, names, options, message):
    fill("in", *names)
    with pytest.raises(KilnError, match=message):
        build(project, **options)


def warnings_of(dataset):
    return "\n".join(dataset.manifests[0].warnings)


def test_explicit_labels_settle_what_folders_are(project):
    fill("in", "train/a.png", "test/a.png")
    assert build(project, labels="folders").class_names == ["test", "train"]
    assert build(project, class_names=["train", "test"]).class_names == ["train", "test"]


def test_tiny_imagenet_builds_with_the_path_that_is_offered(project):
    fill("tiny", "train/n01/images/0.png", "train/n02/images/0.png", "val/images/0.png")
    with pytest.raises(KilnError) as error:
        build(project, path={"train": "tiny/train", "val": "tiny/val"})
    offered = yaml.safe_load(str(error.value).split("`")[1])
    val = build(project, "val", **offered)
    assert (val.class_names, val[0]["label"]) == (["n01", "n02"], -1)


def test_an_empty_class_warns_and_class_names_keep_its_number(project):
    fill("in", "1/a.png", "3/a.png")
    os.mkdir("in/2")
    assert "the folders 2 hold no images" in warnings_of(build(project))
    dataset = build(project, class_names=[3, 2, 1])
    assert [record["label"] for record in dataset] == [2, 0]
    assert "the classes 2 of `class_names` have no images" in warnings_of(dataset)


def test_twelve_bit_images_are_refused_until_an_option_settles_them(project):
    values = np.linspace(0, 4095, 64).astype(np.uint16).reshape(8, 8)
    for name, image in {"a.png": values, "b.tif": values // 4, "full.png": values * 16}.items():
        save(f"in/{name}", image)
    with pytest.raises(KilnError, match=r"(?s)a\.png.*`range.*b\.tif"):
        build(project)
    spread = build(project, range=[0, 4095])
    assert [record["image"].max() for record in spread] == [255, 64, 255]
    assert warnings_of(spread).endswith("become black or white: full.png")


@pytest.mark.parametrize("channels", [1, 3])
def test_depth_is_kept_in_every_format(project, channels):
    values = np.linspace(0, 4095, 64).astype(np.uint16).reshape(8, 8, 1)
    save("in/a.png", values[..., 0])
    formats = ["npz", "webdataset", "parquet", "tfds"]
    build(project, dtype="uint16", channels=channels, formats=formats)
    for format in formats:
        dataset = project.open("photos", "train", format=format)
        np.testing.assert_array_equal(dataset[0]["image"], values.repeat(channels, 2), strict=True)
        assert not warnings_of(dataset)


def test_a_grey_jpeg_stays_one_and_reads_as_rgb(project):
    file = save("in/a.jpg", picture()[..., 0])
    formats = ["npz", "webdataset", "parquet", "tfds"]
    build(project, formats=formats)
    for format in formats:
        dataset = project.open("photos", "train", format=format)
        assert dataset.read([0], decode=False)["image"] == [file.read_bytes()]
        np.testing.assert_array_equal(dataset[0]["image"], Image.open(file).convert("RGB"))


@pytest.mark.slow
def test_heic_files_that_were_skipped_come_in_with_the_extra(project, monkeypatch):
    import pillow_heif

    fill("in", "a.png")
    pillow_heif.from_pillow(Image.fromarray(picture(3))).save("in/b.HEIC", quality=95)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        (rejected,) = build(project, on_error="skip").manifests[0].rejected
    assert "pip install pillow-heif" in rejected["reason"]
    assert distance(build(project, on_error="skip")[1]["image"], picture(3)) < 7


def test_checking_headers_decodes_nothing_and_still_finds_a_cut_file(project, monkeypatch):
    fill("in", "a.jpg", "b.png")
    with monkeypatch.context() as patch:
        patch.setattr(jpeg.simplejpeg, "decode_jpeg", None)
        patch.setattr(ImageFile.ImageFile, "load", None)
        assert len(build(project, check="headers")) == 2
    save("in/cut.jpg", JPEG[:-40])
    with pytest.raises(KilnError, match=r"cut\.jpg: truncated"):
        build(project, check="headers")


@pytest.mark.parametrize("steps", [{}, {"resize": {"shorter_side": 8}}])
def test_a_jpeg_with_stray_bytes_comes_in_with_the_option_that_is_offered(project, steps):
    save("in/clean.jpg", JPEG)
    save("in/junk.jpg", JPEG[:-2] + b"junk" * 60 + JPEG[-2:])
    with pytest.raises(KilnError, match=r"junk\.jpg: .*`check: headers`"):
        build(project, **steps)
    clean, junk = build(project, check="headers", **steps)
    np.testing.assert_array_equal(junk["image"], clean["image"])


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_the_shards_of_its_folder(project, kind):
    fill("in", "cat/a.jpg", "dog/b.png", "dog/c.webp")
    shard = project.results / "photos/npz/train/train-0.npz"
    build(project)
    expected = shard.read_bytes()
    shutil.rmtree(project.results)
    archive = shutil.make_archive("photos", kind, ".", "in")
    build(project, path=archive)
    assert shard.read_bytes() == expected
    shutil.rmtree("downloads")
    assert project.build("photos_train").jobs == []
    assert not os.path.exists("downloads/unpacked")
    fill("in", "cat/new.jpg")
    assert len(build(project, path=shutil.make_archive("photos", kind, ".", "in"))) == 4


def test_splits_may_lie_in_one_archive(project):
    fill("in", "train/x/a.png", "train/y/a.png", "test/y/a.png")
    shutil.make_archive("all", "zip", "in")
    with pytest.raises(KilnError) as error:
        build(project, path="all.zip")
    offered = yaml.safe_load(str(error.value).split("`")[1])
    assert classes(build(project, "test", **offered)) == {"y/a.png": "y"}


@pytest.mark.parametrize("ending", [".zip", ".tar.gz", ""])
def test_each_entry_of_a_list_may_be_a_class(project, ending):
    fill("cat", "0.png", "1.png")
    fill("dog", "0.png")
    fill("new", "0.png")
    for name in ("cat", "dog"):
        shutil.make_archive(name, "zip", name)
        shutil.make_archive(name, "gztar", ".", name)
    path = {"train": [f"dog{ending}", f"cat{ending}"], "test": "new"}
    dataset = build(project, path=path)
    assert "label" not in dataset.schema
    assert "cat, dog the classes, set `labels: folders`" in dataset.manifests[0].warnings[0]
    assert not build(project, path=path, labels="none").manifests[0].warnings
    names = {f"cat{ending}/0.png": "cat", f"cat{ending}/1.png": "cat", f"dog{ending}/0.png": "dog"}
    assert classes(build(project, path=path, labels="folders")) == names
    dataset = build(project, path=path, class_names=["dog", "cat"])
    assert (classes(dataset), dataset.class_names) == (names, ["dog", "cat"])
    assert build(project, "test", path=path, labels="folders")[0]["label"] == -1


def test_a_list_merges_classes_and_keeps_names_apart(project):
    fill("in", "2023/p/cat/a.png", "2024/p/cat/a.png", "more/dog/a.png", "more/cat/a.png")
    shutil.make_archive("in/more", "tar", "in/more")
    dataset = build(project, path=["in/2024/p", "in/2023/p", "in/more.tar"])
    numbers = {"2023/p/cat": 0, "2024/p/cat": 1, "more.tar/cat": 3, "more.tar/dog": 2}
    assert classes(dataset) == {f"{name}/a.png": name[-3:] for name in numbers}
    for record, number in zip(dataset, numbers.values(), strict=True):
        np.testing.assert_array_equal(record["image"], picture(number))
