"""Datasets that grow: what a rebuild takes over, what stays in place, and what it says."""

import random
import shutil
import tarfile

import pytest
from PIL import Image

from datakiln import KilnError
from datakiln.core.images.stored import StoredPhoto
from datakiln.pipeline import shard_size
from datakiln.pipeline.diff import diff
from datakiln.pipeline.samples import sample_names
from tests.tools.pictures import picture, save
from tests.tools.project import Project, tree
from tests.tools.samples import notes, texts, write_notes

FORMATS = ["npz", "webdataset", "parquet", "tfds"]
SPLITS = ["photos_train", "photos_val"]


def photos(project, **options):
    base = {"source": "images", "path": "photos", "holdout": {"val": 0.3}, "audit": False}
    return project.configure(datasets={"photos": base | options})


def add(project, numbers):
    for k in numbers:
        save(project.root / f"photos/{['cat', 'dog'][k % 2]}/{k}.jpg", picture(k))


@pytest.fixture
def read(monkeypatch):
    """The name of each photo that a build reads to make a record."""
    names, original = [], StoredPhoto.read
    monkeypatch.setattr(StoredPhoto, "read", lambda p: names.append(p.path) or original(p))
    return names


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"shard_size": 5, "resize": {"size": 8}},
        {"shard_size": 4},
        {"stable": True, "shards": 3, "resize": {"size": 8, "dtype": "float32"}},
    ],
)
def test_any_history_gives_the_bytes_of_a_build_from_nothing(project, tmp_path, options):
    draw = random.Random(0)
    add(project, range(20))
    photos(project, formats=FORMATS, **options).build(*SPLITS)
    for step in range(4):
        removed, edited, renamed = draw.sample(sorted(project.root.glob("photos/*/*")), 3)
        removed.unlink()
        save(edited, picture(100 + step, 20 + step, 30))
        moved = project.root / f"photos/{draw.choice(['ant', 'cat', 'dog'])}/moved{step}.jpg"
        moved.parent.mkdir(exist_ok=True)
        renamed.rename(moved)
        add(project, [draw.randrange(200, 1000) for _ in range(draw.randrange(3))])
        project.build(*SPLITS)
        anew = Project(tmp_path / f"anew{step}")
        shutil.copytree(project.root / "photos", anew.root / "photos")
        (anew.results / "photos").mkdir(parents=True)
        shutil.copy(project.results / "photos/datakiln.lock", anew.results / "photos")
        photos(anew, formats=FORMATS, **options).build(*SPLITS)
        assert tree(project.results) == tree(anew.results)


@pytest.mark.parametrize("formats", [FORMATS, *([name] for name in FORMATS)])
def test_only_new_photos_are_read_and_only_once_for_all_formats(project, read, formats):
    add(project, range(20))
    photos(project, formats=formats, resize={"size": 8}, shard_size=4).build(*SPLITS)
    assert len(read) == 20
    add(project, [20, 21])
    (project.root / "photos/ant").mkdir()
    (project.root / "photos/cat/0.jpg").rename(project.root / "photos/ant/renamed.jpg")
    project.build(*SPLITS)
    assert sorted(read[20:]) == ["photos/cat/20.jpg", "photos/dog/21.jpg"]


@pytest.mark.parametrize(
    "steps",
    [
        {"resize": {"shorter_side": 60}},
        {"resize": {"shorter_side": 60, "dtype": "float32"}},
        {"resize": {"shorter_side": 90}, "encode": {"format": "png"}},
        {"encode": {"format": "png"}},
    ],
)
def test_shards_of_photos_are_capped_whatever_the_steps(project, monkeypatch, steps):
    monkeypatch.setattr(shard_size, "SHARD_BYTES", cap := 100_000)
    for k in range(30):
        save(project.root / f"photos/{k}.jpg", picture(k, 60, 80))
    photos(project, holdout=None, **steps).build("photos_train")
    sizes = [shard.size for shard in project.open("photos").manifests[0].shards]
    assert len(sizes) > 1 and cap / 4 < max(sizes) < 1.5 * cap


def test_a_split_that_was_cut_under_another_cap_is_fresh_and_then_cut_anew(project, monkeypatch):
    add(project, range(10))
    photos(project, resize={"size": 8}, formats=["npz"], holdout=None).build("photos_train")
    (shard,) = project.results.glob("photos/npz/train/*.npz")
    monkeypatch.setattr(shard_size, "SHARD_BYTES", 800)
    assert not project.build("photos_train").jobs
    shard.write_bytes(b"cut")
    project.build("photos_train")
    rebuilt = tree(shard.parent)
    assert len(project.open("photos").manifests[0].shards) > 1
    shutil.rmtree(project.results)
    project.build("photos_train")
    assert tree(shard.parent) == rebuilt


def test_a_flipped_bit_is_not_taken_over(project, tmp_path):
    add(project, range(10))
    photos(project, resize={"size": 8}, formats=["webdataset"], holdout=None).build("photos_train")
    shard = project.results / "photos/webdataset/train/train-0.tar"
    data = bytearray(shard.read_bytes())
    data[data.index(b"P6") + 50] ^= 1
    shard.write_bytes(data)
    add(project, [10])
    project.build("photos_train")
    rebuilt = tree(project.results)
    shutil.rmtree(project.results / "photos")
    project.build("photos_train")
    assert tree(project.results) == rebuilt


@pytest.mark.parametrize("format", FORMATS)
def test_under_stable_one_sample_changes_one_shard(project, format):
    options = notes(stable=True, shards=4, holdout={"val": 0.3}, formats=[format])
    project.configure(datasets={"notes": options})

    def shards(rows):
        write_notes(project.root / "notes.csv", rows)
        output = project.build("notes_train", "notes_val").output
        opened = project.open("notes", ["train", "val"]).manifests
        return [shard for manifest in opened for shard in manifest.shards], output

    before, _ = shards(400)
    assert all(50 < shard.samples < 95 and len(shard.class_counts) == 2 for shard in before[:4])
    after, output = shards(401)
    assert sum(old.sha256 != new.sha256 for old, new in zip(before, after, strict=True)) == 1
    assert "changed in notes: 1 added to " in output and "moved" not in output


def test_under_stable_copies_get_keys_of_their_own_in_an_order_of_their_own(project):
    rows = [f"note {k % 4},{'abc'[k % 3]}\n" for k in range(12)]
    project.configure(datasets={"notes": notes(stable=True, shards=1, formats=["webdataset"])})
    shard, built = project.results / "notes/webdataset/train/train-0.tar", []
    for order in (rows, rows[::-1]):
        (project.root / "notes.csv").write_text("".join(["text,label\n", *order]))
        output = project.build("notes_train").output
        built.append(shard.read_bytes())
    assert built[0] == built[1] and "changed in" not in output
    with tarfile.open(shard) as file:
        keys = [name.removesuffix(".txt") for name in file.getnames() if name.endswith(".txt")]
    assert keys == [key + end for key in keys[::3] for end in ("", "-2", "-3")]


def test_a_rebuild_says_what_changed(project):
    add(project, range(30))
    photos(project).build()
    add(project, range(30, 35))
    (project.root / "photos/cat/2.jpg").unlink()
    (project.root / "photos/ant").mkdir()
    (project.root / "photos/cat/0.jpg").rename(project.root / "photos/ant/0.jpg")
    output = project.build().output
    assert "added to train" in output and "1 relabelled, 1 removed from" in output
    assert "moved" not in output.replace("removed", "") and "class numbers" not in output
    held = set(sample_names(project.results / "photos/npz/val"))
    names = ["ant", "cat", "dog"]
    output = photos(project, holdout={"val": 0.3, "seed": 1}, class_names=names).build().output
    moved = held & set(sample_names(project.results / "photos/npz/train"))
    assert f"{len(moved)} moved from val to train" in output and "dealt anew" in output
    assert f"{len(moved)} held-out samples moved into train" in output
    assert (
        "class numbers changed: 'cat' from 0 to 1, 'dog' from 1 to 2, 'ant' from 2 to 0" in output
    )


def test_under_skip_a_rebuild_that_loses_most_samples_keeps_the_old_output(project):
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes(on_error="skip")}).build()
    before = texts(project.open("notes"))
    write_notes(project.root / "notes.csv", 10)
    with pytest.raises(KilnError, match="only 10 of its 40 samples are left"):
        project.build()
    assert texts(project.open("notes")) == before


@pytest.mark.slow
def test_a_copy_keeps_a_version_and_diff_names_what_changed_since(project):
    add(project, range(10))
    photos(project, stable=True, holdout=None, formats=["npz", "tfds"]).build("photos_train")
    assert project.datakiln("copy", "results/photos", "may").ok
    assert "the same samples" in diff("may", "results/photos", False)[0]
    add(project, [10])
    (project.root / "photos/cat/2.jpg").unlink()
    (project.root / "photos/cat/0.jpg").rename(project.root / "photos/dog/0.jpg")
    project.build("photos_train")
    assert project.datakiln("diff", "may", "results/photos", "--names").output.splitlines() == [
        "1 added to train, 1 relabelled, 1 removed from train",
        "  added to train: cat/10.jpg",
        "  relabelled: dog/0.jpg (cat to dog)",
        "  removed from train: cat/2.jpg",
    ]


def test_a_user_s_map_is_called_once_for_each_new_sample(project):
    code = "def mark(record):\n    print(record['text'], file=open('calls', 'a'))\n"
    (project.root / "prep.py").write_text(f"{code}    return {{'size': len(record['text'])}}\n")
    options = notes(holdout={"val": 0.3}, steps=[{"map": "prep.py:mark"}], formats=FORMATS)
    project.configure(datasets={"notes": options})
    for rows in (100, 110):
        write_notes(project.root / "notes.csv", rows)
        project.build("notes_train", "notes_val")
        calls = (project.root / "calls").read_text().splitlines()
        assert sorted(calls) == sorted(f"note number {k}" for k in range(rows))


def test_a_class_that_a_map_names_gets_its_new_number(project):
    (project.root / "prep.py").write_text("def relabel(record):\n    return {'label': 'c'}\n")
    project.configure(datasets={"notes": notes(steps=[{"map": "prep.py:relabel"}])})
    for classes in ("aacc", "aaccbb"):
        rows = [f"note {k},{name}\n" for k, name in enumerate(classes)]
        (project.root / "notes.csv").write_text("".join(["text,label\n", *rows]))
        project.build("notes_train")
        dataset = project.open("notes")
        assert {dataset.class_names[record["label"]] for record in dataset} == {"c"}


def masked(project, masks, **options):
    """A table of one picture for each of these masks."""
    rows = ["image,mask\n"]
    for k, mask in enumerate(masks):
        save(project.root / f"files/{k}.png", picture(k, 6, 6))
        mask.save(project.root / f"files/mask{k}.png")
        rows.append(f"{k}.png,mask{k}.png\n")
    (project.root / "files/table.csv").write_text("".join(rows))
    table = {"source": "table", "path": "files/table.csv", "audit": False}
    columns = {"image": "image", "mask": "mask"}
    project.configure(datasets={"d": table | {"columns": columns} | options}).build("d_train")
    return project.open("d")


def test_masks_are_made_again_when_a_new_one_adds_a_channel(project):
    masks = [Image.new(mode, (6, 6), "red") for mode in ("RGB", "RGBA")]
    masked(project, masks[:1], formats=["webdataset"])
    masked(project, masks, formats=["webdataset"])
    rebuilt = tree(project.results)
    shutil.rmtree(project.results / "d")
    project.build("d_train")
    assert tree(project.results) == rebuilt


def test_a_label_that_is_no_class_goes_through_the_steps(project):
    (project.root / "prep.py").write_text(
        "import numpy as np\n"
        "def records(split):\n"
        "    for size in (8, 12):\n"
        "        mask = np.full((size, size), int(open('value').read()), 'u1')\n"
        "        yield {'image': np.ones((size, size, 3), 'u1'), 'label': mask}\n"
    )
    options = {"source": "python", "function": "prep.py:records", "inputs": ["value"]}
    options |= {"fields": {"label": "mask"}, "resize": {"shorter_side": 4}}
    project.configure(datasets={"d": options})
    for value in (1, 2):
        (project.root / "value").write_text(str(value))
        project.build("d_train")
        assert project.open("d")[0]["label"].squeeze().tolist() == [[value] * 4] * 4


def test_an_edited_mask_is_a_change(project):
    masked(project, [Image.new("L", (6, 6), 1)] * 2)
    shutil.copytree(project.results / "d", project.root / "may")
    dataset = masked(project, [Image.new("L", (6, 6), value) for value in (1, 2)])
    assert [record["mask"].max() for record in dataset] == [1, 2]
    first, second = diff("may", "results/d", True)
    assert first == "1 with other values" and second.endswith("line 3")
