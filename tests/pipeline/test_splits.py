import json

import numpy as np
import pytest
from PIL import Image

from datakiln import KilnError
from datakiln.pipeline.verify import verify
from tests.tools.samples import notes, texts, write_notes


@pytest.fixture
def build(project):
    write_notes(project.root / "notes.csv")
    return lambda **options: project.configure(datasets={"notes": notes(**options)}).build()


def shard_sizes(dataset):
    return [shard.samples for shard in dataset.manifests[0].shards]


def test_shard_size_and_shard_count(project, build):
    build(shard_size=15)
    assert shard_sizes(project.open("notes")) == [15, 15, 10]
    build(shards=6)
    assert shard_sizes(project.open("notes")) == [7, 7, 7, 7, 6, 6]
    assert "fill only 40 of 50 shards" in build(shards=50).output


def test_a_class_too_small_stays_in_train_and_is_named(project, build):
    with (project.root / "notes.csv").open("a") as file:
        file.write("alone,unicorn,nobody\n")
    assert "kept whole in train: 'unicorn'" in build(holdout={"val": 0.25}).output
    assert "alone" in texts(project.open("notes"))
    assert project.open("notes", "val").manifests[0].class_counts == [5, 5, 0]


def test_an_empty_split_is_an_error(project, build):
    with pytest.raises(KilnError, match="holdout leaves train empty"):
        build(holdout={"val": 0.99})


def test_shards_sorted_by_class_warn_and_shuffle_mixes_them(project, build):
    rows = [f"row {k},{'ab'[k // 20]}" for k in range(40)]
    (project.root / "notes.csv").write_text("\n".join(["text,label", *rows]))
    assert "shuffle: true" in build(shard_size=10).output
    assert "warning" not in build(shard_size=10, shuffle=True).output
    assert all(len(shard.class_counts) == 2 for shard in project.open("notes").manifests[0].shards)


@pytest.mark.parametrize("method", ["random", "hash"])
def test_an_author_stays_on_one_side(project, build, method):
    build(holdout={"val": 0.4, "group_by": "author", "method": method})
    train, val = (
        {int(text.split()[-1]) // 4 for text in texts(project.open("notes", split))}
        for split in ("train", "val")
    )
    assert (train | val, train & val) == (set(range(10)), set())


def test_a_pattern_on_the_path_groups_images(project):
    (project.root / "scans").mkdir()
    for k in range(24):
        Image.new("RGB", (4, 4), (k, 0, 0)).save(project.root / f"scans/p{k // 3}_{k}.png")

    def build(pattern):
        holdout = {"val": 0.25, "group_by": pattern}
        scans = {"source": "images", "path": "scans", "holdout": holdout}
        project.configure(datasets={"scans": scans}).build("scans_val")

    build(r"(p\d+)_")
    patients = [record["path"].split("_")[0] for record in project.open("scans", "val")]
    assert sorted(map(patients.count, set(patients))) == [3, 3]
    with pytest.raises(KilnError, match=r"does not match p7_21\.png"):
        build(r"p([0-6])_")


def test_no_sample_changes_split_under_hash_when_rows_are_added(project, build):
    holdout = {"val": 0.3, "method": "hash"}
    build(holdout=holdout)
    before = {split: set(texts(project.open("notes", split))) for split in ("train", "val")}
    header, *rows = (project.root / "notes.csv").read_text().splitlines()
    new = [f"new {k},{'0a'[k % 2]},x" for k in range(30)]
    (project.root / "notes.csv").write_text("\n".join([header, *new, *reversed(rows)]))
    build(holdout=holdout)
    for split, members in before.items():
        assert members < set(texts(project.open("notes", split)))


def test_dedupe_removes_copies_from_train_alone_and_lists_each(project, build):
    (project.root / "a.csv").write_text("text,label\none,x\ntwo,y\none,x\nleak,x\n")
    (project.root / "b.csv").write_text("text,label\nleak,x\nleak,x\nthree,y\n")
    outcome = build(path={"train": "a.csv", "test": "b.csv"}, dedupe=True)
    assert texts(project.open("notes")) == ["one", "two"]
    assert texts(project.open("notes", "test")) == ["leak", "leak", "three"]
    first, second = project.open("notes").manifests[0].rejected
    assert "line 4" in first["input"] and "line 2" in first["reason"]
    assert "line 5" in second["input"] and "which is in test" in second["reason"]
    assert "2 left out" in outcome.output


@pytest.mark.parametrize(("audit", "kept"), [(True, 12), ({"fields": ["nodes"]}, 1)])
def test_dedupe_compares_all_content_or_the_audit_s_fields(project, audit, kept):
    (project.root / "graphs.py").write_text(
        "import numpy as np\n"
        "def records(split):\n"
        "    for k in [*range(12), 3]:\n"
        "        yield {'nodes': np.ones((13, 2)), 'edge_index': np.array([[0], [k + 1]])}\n"
    )
    graphs = {"source": "python", "function": "graphs.py:records", "formats": ["npz"]}
    project.configure(datasets={"g": graphs | {"dedupe": True, "audit": audit}}).build("g_train")
    assert len(project.open("g")) == kept


def test_what_the_config_no_longer_declares_goes_and_a_user_s_files_stay(project, build):
    build(holdout={"val": 0.2}, formats=["npz", "webdataset", "tfds"], kubeflow=True)
    folder = project.results / "notes"
    for split in ("train", "val"):
        (folder / f"npz/{split}/README").write_text("mine")
    (folder / "npz/train").rename(folder / "npz/train.kept")
    build(holdout={"val": 0.2}, formats=["npz", "webdataset", "tfds"], kubeflow=True)
    for name in ("README", "__meta__/README"):
        (folder / "npz/train" / name).write_text("mine")
    build(shards=2)
    files = {str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file()}
    assert {name for name in files if "train.kept" not in name} == {
        ".written/configs-default.json",
        ".written/figures-notes.png",
        ".written/notes-croissant.json",
        ".written/project",
        "configs/default.json",
        "croissant.json",
        "datakiln.lock",
        "splits/train.npz.json",
        "npz/train/README",
        "npz/train/__meta__/README",
        "npz/train/__meta__/manifest.json",
        "npz/train/__meta__/samples.index",
        "npz/train/train-0.npz",
        "npz/train/train-1.npz",
        "npz/val/README",
    }
    assert (folder / "npz/train.kept/train-0.npz").exists()
    assert len(project.open("notes")) == 40


def test_only_the_shard_with_an_edited_row_is_written_again(project, build):
    def inodes():
        return [
            path.stat().st_ino for path in sorted(project.results.glob("notes/npz/train/*.npz"))
        ]

    build(shard_size=10)
    before, source = inodes(), project.root / "notes.csv"
    source.write_text(source.read_text().replace("note number 25", "edited"))
    build(shard_size=10)
    assert (np.array(before) == inodes()).tolist() == [True, True, False, True]
    assert project.open("notes")[25]["text"] == "edited"


def test_verify_notices_a_lost_manifest_and_a_wrong_index(project, build):
    build(formats=["tfds", "npz"])
    assert "intact" in verify(project.results)
    (project.results / "notes/npz/train/__meta__/manifest.json").unlink()
    (project.results / "notes/tfds/notes/1.0.0/dataset_info.json").write_text("{}")
    with pytest.raises(
        KilnError, match=r"manifest.json is missing.*\n.*dataset_info.json does not"
    ):
        verify(project.results)
    build(formats=["tfds", "npz"])
    assert "intact" in verify(project.results)


def test_kubeflow_metadata_counts_the_training_set_before_the_split(project, build):
    build(holdout={"val": 0.2}, kubeflow=True)
    build(holdout={"val": 0.3}, kubeflow=True)
    places, counts = json.loads(
        (project.results / "notes/mlpipeline-ui-metadata.json").read_text()
    )["outputs"]
    assert counts == {
        "storage": "inline",
        "type": "markdown",
        "source": '```json\n{\n    "A": 20,\n    "B": 20,\n    "TOTAL_COUNT": 40\n}\n```',
    }
    assert json.loads(places["source"].strip("`").removeprefix("json")) == {
        "output": {
            "dataset_download_path": "results/notes/npz",
            "mlpipeline_ui_metadata": "results/notes/mlpipeline-ui-metadata.json",
        }
    }
