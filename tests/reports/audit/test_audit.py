"""The audit as part of a build."""

import html
import json
import re
import shutil
import subprocess
import sys
import traceback

import pytest
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.reports.audit import signatures
from tests.tools.planted import altered, encoded, fashion, photo_crops, plant, write

PASSED = "results/d/audit.passed"
AUDIT = "results/d/audit.json"
TRAIN = ["good film,pos", "bad film,neg", "fine acting,pos", "dull plot,neg"]


def texts(project, train, test, **options):
    for name, lines in (("train", train), ("test", test)):
        (project.root / f"{name}.csv").write_text("\n".join(["text,label", *lines]))
    paths = {"train": "train.csv", "test": "test.csv"}
    dataset = {"source": "text", "path": paths, "text": "text", "label": "label"}
    return project.configure(datasets={"d": dataset | options})


def images(project, **options):
    dataset = {"source": "images", "path": {"train": "in/train", "test": "in/test"}}
    return project.configure(datasets={"d": dataset | options})


def findings(project):
    return json.loads((project.root / AUDIT).read_text())["findings"]


def leaks(project, match):
    found = (f for f in findings(project) if (f["check"], f.get("match")) == ("leakage", match))
    return {tuple(pair) for finding in found for pair in finding["paths"]}


@pytest.mark.slow
def test_finds_copies_planted_across_splits_of_real_images(project, fashion_mnist):
    planted = plant(project.root / "in", map(Image.fromarray, fashion(fashion_mnist, 2000)[0]))
    output = images(project).build(AUDIT).output
    assert [len(pairs) for pairs in planted.values()] == [100, 100]
    assert leaks(project, "exact") == planted["exact"]
    assert len(leaks(project, "near") & planted["near"]) >= 95
    assert len(leaks(project, "near") - planted["near"]) <= 2
    assert "leakage: 100 of 600 samples in test have an exact copy in train" in output


def test_finds_copies_after_resize_and_normalising(project):
    for number, photo in enumerate(photo_crops(30)):
        write(project.root / f"in/train/{number}.png", encoded(photo, compress_level=1))
        if number < 10:
            write(project.root / f"in/test/{number}.png", altered(photo, number)[0])
    images(project, resize={"size": 96, "dtype": "float16", "normalize": True}).build(AUDIT)
    assert leaks(project, "near") == {(f"{k}.png", f"{k}.png") for k in range(10)}


def test_reports_each_kind_of_finding(project):
    train = [*TRAIN, "good film,pos", "dull plot,pos", *(f"note {k},other" for k in range(12))]
    texts(project, train, ["bad film,neg", "Fine  acting!,pos", "new,pos"]).build(AUDIT)
    within = "in the same split"
    assert [(f["message"], f.get("pairs")) for f in findings(project)] == [
        ("1 of 3 samples in test has an exact copy in train", [[1, 0]]),
        ("1 of 3 samples in test has a near copy in train", [[2, 1]]),
        (f"1 of 18 samples in train has an exact copy with another label {within}", [[3, 5]]),
        (f"2 of 18 samples in train have an exact copy {within}", [[0, 4], [3, 5]]),
        ("test has no sample of 'other'", None),
        ("train has 12 samples of 'other' but 2 of 'neg'", None),
    ]


def test_a_clean_dataset_passes_in_silence(project):
    strict = {"fail_on": ["leakage", "duplicates", "label_conflicts", "missing_classes"]}
    outcome = texts(project, TRAIN, ["great,pos", "awful,neg"], audit=strict).build(AUDIT)
    assert findings(project) == []
    assert "audit" not in outcome.output
    assert project.build(AUDIT).jobs == []


@pytest.mark.slow
def test_fail_on_fails_every_build_until_the_leak_is_gone(project):
    texts(project, TRAIN, ["bad film,neg", "great,pos"], audit={"fail_on": ["leakage"]})
    for _ in range(2):
        outcome = project.snakemake()
        assert not outcome.ok
        assert "1 of 2 samples in test has an exact copy in train" in outcome.output
        assert "Traceback" not in outcome.output
    assert outcome.ran("audit_dataset") == []
    assert project.build("report").ran("write_report") == ["report"]
    assert "fails the build" in (project.results / "report.html").read_text()
    texts(project, TRAIN, ["awful,neg", "great,pos"], audit={"fail_on": ["leakage"]}).build()


@pytest.mark.slow
def test_a_rule_can_wait_for_the_audit_and_not_run_again_after_each(project):
    (project.root / "Snakefile").write_text(
        "import datakiln\n\ninclude: datakiln.SNAKEFILE\n\nrule train:\n"
        f'    input: ancient("{PASSED}")\n    output: "model"\n'
        '    shell: "echo | tee -a runs model"'
    )
    command = [sys.executable, "-m", "snakemake", "model", "--cores", "1"]
    for test, passes in (("great,pos", True), ("awful,neg", True), ("bad film,neg", False)):
        outcome = texts(project, TRAIN, [test], audit={"fail_on": ["leakage"]}).run(command)
        assert (outcome.ok, outcome.ran("check_audit")) == (passes, ["d/audit"]), outcome.output
        assert (project.root / "runs").read_text() == "\n"


def test_changing_fail_on_does_not_audit_again(project):
    test = ["Bad film!,neg", "great,pos"]
    texts(project, TRAIN, test).build(AUDIT)
    outcome = texts(project, TRAIN, test, audit={"fail_on": ["exact_leakage"]}).build(PASSED)
    assert outcome.jobs == ["check_audit: d/audit"]
    with pytest.raises(KilnError, match="near copy"):
        texts(project, TRAIN, test, audit={"fail_on": ["leakage"]}).build(PASSED)


def test_fields_choose_what_is_compared(project):
    texts(project, TRAIN, ["great,pos", "awful,neg"], audit={"fields": ["label"]}).build(AUDIT)
    assert findings(project)[0]["message"] == "2 of 2 samples in test have an exact copy in train"


def test_audit_false_writes_nothing(project):
    assert texts(project, TRAIN, TRAIN, audit=False).build().ran("audit_dataset") == []
    assert not (project.root / AUDIT).exists()


def test_only_a_changed_shard_is_read_again(project, monkeypatch):
    photos = [encoded(photo, "JPEG") for photo in photo_crops(24)]
    for number, photo in enumerate(photos):
        write(project.root / f"in/{'train' if number < 20 else 'test'}/{number:02}.jpg", photo)
    images(project, shard_size=4).build(AUDIT)
    signed, sign = [], signatures.sign
    monkeypatch.setattr(signatures, "sign", lambda *args: signed.append(args[0]) or sign(*args))
    write(project.root / "in/train/07.jpg", photos[23])
    project.build(AUDIT)
    assert [len(batch["image"]) for batch in signed] == [4]
    assert leaks(project, "exact") == {("07.jpg", "23.jpg")}
    assert len(list(project.root.glob(".snakemake/datakiln/audit/d/*"))) == 6


def test_ranges_of_shards_are_signed_in_jobs_of_their_own(project, monkeypatch):
    train = [f"note {k},{'xy'[k % 2]}" for k in range(20)]
    texts(project, train, ["Note 3!,y", "note 18,x"], shard_size=4)
    assert project.build(AUDIT).ran("sign_shards") == []
    whole = (project.root / AUDIT).read_bytes()
    assert len(findings(project)) == 2
    shutil.rmtree(project.root / ".snakemake/datakiln/audit")
    (project.root / AUDIT).unlink()

    signers, sign = [], signatures.sign

    def recorded(*args):
        called = {frame.name for frame in traceback.extract_stack()}
        signers.extend(called & {"sign_shards", "audit_dataset"})
        return sign(*args)

    monkeypatch.setattr(signatures, "sign", recorded)
    texts(project, train, ["Note 3!,y", "note 18,x"], shard_size=4, resources={"jobs": 3})
    assert len(project.build(AUDIT).ran("sign_shards")) == 3
    assert signers == ["sign_shards"] * 6
    assert (project.root / AUDIT).read_bytes() == whole


@pytest.mark.slow
def test_snakemake_signs_ranges_once_and_only_for_a_stale_audit(project):
    texts(project, TRAIN, TRAIN[:1], shard_size=2, resources={"jobs": 2}).build("d_train")
    outcome = project.snakemake(AUDIT)
    assert outcome.ran("sign_shards") == [f"d/audit, range {k} of 2" for k in (1, 2)]
    assert [found["check"] for found in findings(project)][:1] == ["leakage"]
    assert project.snakemake(AUDIT).jobs == []


def boxes(project, **splits):
    """A YOLO dataset with a picture for each list of class numbers."""
    photos = photo_crops(sum(map(len, splits.values())))
    for split, pictures in splits.items():
        for k, classes in enumerate(pictures):
            write(project.root / f"in/images/{split}/{k}.jpg", encoded(next(photos), "JPEG"))
            lines = [f"{each} 0.5 0.5 0.{n + 1} 0.2\n" for n, each in enumerate(classes)]
            write(project.root / f"in/labels/{split}/{k}.txt", "".join(lines).encode())
    lists = "".join(f"{split}: images/{split}\n" for split in splits)
    (project.root / "in/data.yaml").write_text(f"{lists}names: [car, bus, van, tram]\n")
    return {"source": "yolo", "path": "in/data.yaml", "shard_size": 5}


@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_the_classes_of_boxes_are_checked(project, format):
    dataset = boxes(project, train=[[0, 0]] * 11 + [[0, 2, 2], []], val=[[0, 1], [2]])
    project.configure(datasets={"d": dataset | {"formats": [format]}}).build(AUDIT)
    assert [f["message"] for f in findings(project) if "classes" in f] == [
        "train has no sample of 'bus' in objects/label",
        "train has 12 samples of 'car' but 1 of 'van' in objects/label",
    ]


def test_a_class_that_no_split_has_is_no_finding(project):
    texts(project, TRAIN, ["great,pos", "awful,neg"], class_names=["neg", "gone", "pos"])
    project.build(AUDIT)
    assert "gone" in project.open("d").class_names
    assert findings(project) == []


def test_a_damaged_audit_or_cache_is_made_again_byte_for_byte(project):
    texts(project, TRAIN, TRAIN[:2]).build(AUDIT)
    before = (project.root / AUDIT).read_bytes()
    for file in (project.root / AUDIT, *project.root.glob(".snakemake/datakiln/audit/d/*")):
        file.write_bytes(file.read_bytes()[:20])
    assert project.build(AUDIT).jobs == ["audit_dataset: d/audit"]
    assert (project.root / AUDIT).read_bytes() == before
    assert str(project.root).encode() not in before
    shutil.rmtree(project.root / ".snakemake")
    assert project.build(AUDIT).jobs == []


@pytest.mark.parametrize("format", ["npz", "webdataset", "parquet", "tfds"])
def test_clrs_is_compared_by_its_inputs_in_every_format(project, format):
    splits = {
        "train": {"samples": 6, "length": 5, "seed": 1},
        "val": {"samples": 2, "length": 5, "seed": 1},
        "test": {"samples": 2, "length": 8, "seed": 1},
    }
    clrs = {"source": "clrs", "algorithms": ["minimum", "bubble_sort"], "splits": splits}
    project.configure(datasets={"d": clrs | {"formats": [format]}}).build(AUDIT)
    audit = json.loads((project.root / AUDIT).read_text())
    assert audit["compared"][0]["fields"] == ["input_key", "input_pos"]
    assert sorted(finding["message"] for finding in audit["findings"]) == [
        f"2 of 2 samples in {name}/val have an exact copy in {name}/train"
        for name in ("bubble_sort", "minimum")
    ]


def test_planning_imports_nothing_heavy():
    code = (
        "import sys, datakiln.workflow.kiln;"
        "print([m for m in ('PIL', 'jinja2', 'matplotlib', 'pyarrow') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("copy", "named", "options"),
    [
        ("bad film", "Set `dedupe: true`", {"dedupe": True}),
        ("Review: bad film", "Set `dedupe: near`", {"dedupe": "near"}),
    ],
)
def test_a_finding_names_the_option_that_cures_it(project, copy, named, options):
    test = [f"{copy},neg", "great,pos"]
    assert f"copy in train. {named}" in texts(project, TRAIN, test).build(AUDIT).output
    texts(project, TRAIN, test, **options).build(AUDIT)
    assert findings(project) == []


def test_the_cure_depends_on_where_the_splits_come_from(project):
    train, test = [f"bad film{'!' * k},neg" for k in range(4)], ["great,pos", "great,pos"]
    texts(project, train, test, holdout={"val": 0.5}).build(AUDIT)
    cures = {tuple(f["splits"]): f["cure"] for f in findings(project) if "pairs" in f}
    assert cures["train", "val"] == "Set `dedupe: near` or `holdout: {copies: together}`"
    assert cures["val", "val"] == "Set `dedupe: near`"
    assert "`exclude`" in cures["test", "test"]


def test_the_reports_lines_for_exclude_clear_the_findings(project):
    photos = [encoded(photo, "JPEG") for photo in photo_crops(4)]
    for name, number in [
        ("train/0", 0),
        ("train/1", 1),
        ("train/2", 1),
        ("test/3", 0),
        ("test/4", 3),
    ]:
        write(project.root / f"in/{name} &.jpg", photos[number])
    images(project).build("report")
    page = (project.results / "report.html").read_text()
    lines = map(html.unescape, re.findall('<pre class="exclude">(.*?)</pre>', page, re.S))
    (project.root / "bad.txt").write_text("\n".join(lines))
    images(project, exclude="bad.txt").build(AUDIT)
    assert findings(project) == []
    assert [len(project.open("d", split)) for split in ("train", "test")] == [2, 1]


def test_the_reports_lines_for_exclude_reach_only_their_own_config(project):
    splits = {"train": {"samples": 12, "length": 3, "seed": 1}}
    dataset = {"source": "clrs", "algorithms": ["bfs", "minimum"], "splits": splits}
    project.configure(datasets={"d": dataset | {"formats": ["npz"]}}).build("report")
    page = (project.results / "report.html").read_text()
    (listed,) = map(html.unescape, re.findall('<pre class="exclude">(.*?)</pre>', page, re.S))
    assert all(line.startswith("bfs: sample ") for line in listed.splitlines())
    (project.root / "bad.txt").write_text(f"{listed}\nsample 0 of the source's train\n")
    project.configure(datasets={"d": dataset | {"formats": ["npz"], "exclude": "bad.txt"}}).build()
    sizes = [len(project.open("d", config=config)) for config in ("bfs", "minimum")]
    assert sizes == [11 - len(listed.splitlines()), 11]


def test_which_targets_fail_on_stops(project):
    texts(project, TRAIN, ["bad film,neg", "great,pos"], audit={"fail_on": ["leakage"]})
    project.build("d_train", AUDIT, "report")
    assert [found["check"] for found in findings(project)] == ["leakage"]
    for target in ("d", "all", PASSED):
        with pytest.raises(KilnError, match="fail_on forbids"):
            project.build(target)
    assert not (project.root / PASSED).exists()
