import collections
import itertools
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold, train_test_split

import datakiln
from datakiln.config import check_config
from datakiln.core.errors import KilnError
from datakiln.pipeline.fold_methods import evenly
from datakiln.reports.audit.folds import fold_leaks
from tests.tools.pictures import picture, save
from tests.tools.project import tree


def rows(start, stop, patients=None):
    """Each as its text, its class and its patient."""
    classes = "aaabbc"
    return [
        (f"note {n}", classes[n % 6], f"p{n % (patients or 10**6)}") for n in range(start, stop)
    ]


def build(project, lines, **options):
    header = "text,label,patient"
    Path("notes.csv").write_text("\n".join([header, *map(",".join, lines)]) + "\n")
    columns = {"text": "text", "label": "label"}
    dataset = {"source": "text", "path": "notes.csv", **columns, "folds": 5, "audit": False}
    project.configure(datasets={"d": dataset | options})
    return project.build("d_train")


def texts(project, split="train", **options):
    return [record["text"] for record in project.open("d", split, **options)]


def folds(project, count=5):
    return {text: k for k in range(count) for text in texts(project, "val", fold=k)}


@pytest.mark.parametrize("seed", [0, 7])
def test_a_first_build_equals_scikit_learn(project, seed):
    lines = rows(0, 83)
    build(project, lines, holdout={"test": 0.2, "seed": seed}, shard_size=9)
    names, labels = (np.array(column) for column in list(zip(*lines, strict=True))[:2])
    x, _, y, _ = train_test_split(names, labels, test_size=0.2, stratify=labels, random_state=seed)
    for k, (train, val) in enumerate(
        StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y)
    ):
        assert texts(project, "train", fold=k) == list(x[train])
        assert texts(project, "val", fold=k) == list(x[val])


def test_without_classes_it_equals_k_fold_and_shuffle_changes_no_fold(project):
    build(project, rows(0, 23), label="none", shuffle=True)
    splits = KFold(5, shuffle=True, random_state=0).split(range(23))
    assert folds(project) == {f"note {n}": k for k, (_, val) in enumerate(splits) for n in val}


def test_each_sample_is_stored_once(project):
    build(project, rows(0, 40), folds=None, holdout={"test": 0.2})
    before = project.open("d").manifests[0].shards
    build(project, rows(0, 40), holdout={"test": 0.2})
    assert project.open("d").manifests[0].shards == before


def unevenness(chosen, labels):
    shares = [
        np.bincount(chosen[labels == c], minlength=5) / (labels == c).sum() for c in set(labels)
    ]
    return np.std(shares, axis=1).mean()


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("count", [6, 9, 14, 30, 80, 450])
def test_groups_stay_whole_and_classes_are_as_even_as_with_scikit_learn(count):
    for seed in range(6 if count < 80 else 1):
        random = np.random.RandomState(seed)
        groups = np.repeat(np.arange(count), random.geometric(0.2, count) + 1)
        labels = random.randint(0, 3, count)[groups] if seed % 2 else random.poisson(1, len(groups))
        ours, theirs = evenly(groups, labels, np.full(len(groups), -1), 5, seed), groups * 0
        for k, (_, val) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups)):
            theirs[val] = k
        assert len(set(zip(groups, ours, strict=True))) == count
        assert set(ours) == set(range(5))
        assert unevenness(ours, labels) <= unevenness(theirs, labels) + 1e-9


def test_growth_moves_nothing_and_keeps_the_classes_even(project):
    build(project, rows(0, 31))
    first = folds(project)
    build(project, rows(10, 50))
    build(project, rows(0, 90)[::-1])
    now = folds(project)
    assert first.items() <= now.items()
    counts = collections.Counter((label, now[text]) for text, label, _ in rows(0, 90))
    for label, share in (("a", 9), ("b", 6), ("c", 3)):
        assert all(abs(counts[label, k] - share) <= 1 for k in range(5))


def test_new_members_join_their_group_even_if_it_has_been_away(project):
    holdout = {"group_by": "patient"}
    build(project, rows(0, 36, 12), holdout=holdout)
    before = folds(project)
    build(project, rows(36, 100, 12), holdout=holdout)
    assert folds(project) == {f"note {n}": before[f"note {n % 12}"] for n in range(36, 100)}


def test_copies_share_a_fold_unless_they_may_be_apart(project):
    lines = rows(0, 20) + rows(0, 1) * 9
    build(project, lines)
    assert sum("note 0" in texts(project, "val", fold=k) for k in range(5)) == 1
    assert "dealt anew" in build(project, lines, holdout={"copies": "apart", "seed": 1}).output
    assert sum("note 0" in texts(project, "val", fold=k) for k in range(5)) > 1


def test_a_copy_that_ties_two_folds_moves_the_smaller_side(project):
    holdout, lines = {"group_by": "patient"}, rows(0, 21, 10)
    build(project, lines, holdout=holdout)
    before = folds(project)
    other = next(n for n in range(10) if before[f"note {n}"] != before["note 0"])
    outcome = build(project, [*lines, ("note 0", "a", f"p{other}")], holdout=holdout)
    assert "2 samples changed folds" in outcome.output
    moved = dict.fromkeys([f"note {other}", f"note {other + 10}"], before["note 0"])
    assert folds(project) == before | moved


def test_the_lock_file_alone_gives_the_same_bytes_and_so_do_the_splits_alone(project):
    options = {"lock": "d.lock", "holdout": {"group_by": "patient"}}
    build(project, rows(0, 30, 9), **options)
    build(project, rows(0, 60, 17), **options)
    grown, before = tree(project.results / "d/npz"), folds(project)
    shutil.rmtree(project.results)
    build(project, rows(0, 60, 17), **options)
    assert tree(project.results / "d/npz") == grown
    Path("d.lock").unlink()
    build(project, rows(0, 70, 17)[:60] + rows(90, 95), **options)
    assert before.items() <= folds(project).items()


def test_photos_keep_their_folds_when_edited_and_a_bad_one_shifts_none(project):
    for n in range(12):
        save(f"photos/{'ab'[n % 2]}/{n}.png", picture(n))
    options = {"source": "images", "path": "photos", "folds": 3, "on_error": "skip"}
    project.configure(datasets={"d": options}).build("d_train")

    def by_path():
        return {r["path"]: k for k in range(3) for r in project.open("d", "val", fold=k)}

    before = by_path()
    for n in (2, 3, 5):
        save(f"photos/{'ab'[n % 2]}/{n}.png", picture(100 + n))
    data = Path("photos/a/0.png").read_bytes()
    Path("photos/a/0.png").write_bytes(data[:100] + bytes(8) + data[108:])
    project.build("d_train")
    assert by_path() == {path: k for path, k in before.items() if path != "a/0.png"}


@pytest.mark.parametrize("format", ["npz", "parquet", "webdataset"])
def test_a_fold_reads_like_any_split(project, format):
    build(project, rows(0, 50), holdout={"test": 0.2}, formats=[format], shard_size=3)
    project.build("d_test")
    train, wanted = project.open("d", fold=np.int64(1)), texts(project, fold=1)
    assert "d/train of fold 1: 32 samples" in repr(train)
    assert list(train.read([31, 0, 5, 5])["text"]) == [wanted[k] for k in (31, 0, 5, 5)]
    assert sorted(t for b in train.batches(7, shuffle=True) for t in b["text"]) == sorted(wanted)
    assert pickle.loads(pickle.dumps(train))[-1]["text"] == wanted[-1]
    assert texts(project, "train[25%:50%]", fold=1) == wanted[8:16]
    assert sorted(texts(project, "train+val", fold=1)) == sorted(texts(project))
    assert texts(project, "test", fold=1) == texts(project, "test")
    assert len({project.open("d", fold=k).fingerprint for k in (None, 0, 1)}) == 3
    with pytest.raises(KilnError, match="no fold 5: they are 0 to 4"):
        project.open("d", "test", fold=5)


@pytest.mark.slow
def test_each_fold_is_a_target_that_changes_only_with_train(project):
    holdout = {"test": 0.3, "group_by": "patient"}
    build(project, rows(0, 40, 10), holdout=holdout)
    assert project.build("results/d/folds/2.json").jobs == ["describe_fold: d/folds/2"]
    project.build("d")
    before = tree(project.results / "d/folds")
    assert sorted(before) == [f"{k}.json" for k in range(5)]
    assert json.loads(Path("results/d/folds/2.json").read_text())["fold"] == 2
    held = int(texts(project, "test")[0].split()[1]) % 10
    build(project, [*rows(0, 40, 10), ("new", "a", f"p{held}")], holdout=holdout)
    assert not project.build("d").ran("describe_fold")
    assert tree(project.results / "d/folds") == before
    assert "dealt anew" in build(project, rows(0, 40, 10), holdout=holdout, folds=3).output
    project.build("d")
    after = tree(project.results / "d/folds")
    assert len(after) == 3
    assert not after.items() & before.items()


def test_what_cannot_be_folded_is_refused(project):
    with pytest.raises(KilnError, match="only 4 groups for 5 folds"):
        build(project, rows(0, 40, 4), holdout={"group_by": "patient"})
    with pytest.raises(KilnError, match="only 3 samples for 5 folds"):
        build(project, rows(2, 5))
    build(project, rows(0, 7))
    assert set(folds(project).values()) == set(range(5))
    build(project, rows(0, 7), folds=None)
    with pytest.raises(KilnError, match="has no folds"):
        datakiln.open("results/d", fold=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds: should be greater than or equal to 2"),
        ({"holdout": {"group_by": "x"}}, "name a split and its fraction"),
        ({"holdout": {"folds": 5}}, "write `folds` beside it"),
        ({"folds": 5, "path": {"test": "x"}}, "needs a split named train"),
    ],
)
def test_a_mistaken_config_is_explained(options, message):
    with pytest.raises(KilnError, match=message):
        check_config({"datasets": {"d": {"source": "images", "path": "x"} | options}})


@pytest.mark.slow
def test_the_audit_and_the_report_compare_the_folds(project):
    for n in range(12):
        save(f"photos/a/{n}.png", picture(n, 48, 64))
    for n in range(6):
        save(f"photos/a/{n}.jpg", picture(n, 48, 64))
    save("photos/rare/0.png", picture(99, 48, 64))

    def audited(**options):
        dataset = {"source": "images", "path": "photos", "folds": 3} | options
        project.configure(datasets={"d": dataset}).build("report")
        findings = json.loads(Path("results/d/audit.json").read_text())["findings"]
        fold = {r["path"]: k for k in range(3) for r in project.open("d", "val", fold=k)}
        apart = [n for n in range(6) if fold[f"a/{n}.png"] != fold[f"a/{n}.jpg"]]
        return findings, [f for f in findings if f["check"] == "leakage"], apart, fold

    findings, (leak,), apart, fold = audited()
    assert sorted(map(sorted, leak["paths"])) == [[f"a/{n}.jpg", f"a/{n}.png"] for n in apart]
    assert (
        f"{len(apart)} of 19 samples in train have a near copy in another fold" == leak["message"]
    )
    assert "copies: together" in leak["cure"]
    assert leak["message"] in Path("results/report.html").read_text()
    missing = [f["message"] for f in findings if f["check"] == "missing_classes"]
    others = sorted({0, 1, 2} - {fold["rare/0.png"]})
    assert missing == [f"fold {k} has no sample of 'rare'" for k in others]
    assert audited(holdout={"copies": "together"})[1:3] == ([], [])


def test_every_sample_with_a_copy_in_an_earlier_fold_is_found():
    for seed in range(50):
        random = np.random.RandomState(seed)
        _, first, which = np.unique(random.randint(0, 12, 20), True, True)
        contents, near = first[which], random.choice(first, (3, 2))
        near, fold = near[near[:, 0] != near[:, 1]], random.randint(0, 3, 15)
        kinds = {(c, c): "exact" for c in first.tolist()}
        kinds |= {pair: "near" for a, b in near.tolist() for pair in ((a, b), (b, a))}
        wanted, found = {}, {}
        for a, b in itertools.product(range(15), repeat=2):
            if fold[a] < fold[b] and (kind := kinds.get((contents[a], contents[b]))):
                wanted[b] = min(kind, wanted.get(b, kind))
        for finding in fold_leaks(np.arange(20), contents, near, fold):
            for a, b in finding["pairs"].tolist():
                assert fold[a] < fold[b]
                assert kinds[contents[a], contents[b]] == finding["match"]
                found[b] = finding["match"]
        assert found == wanted


def test_the_pieces_of_a_built_split_tell_the_folds_of_a_lost_lock_file(project):
    Path("prep.py").write_text(
        "def twice(record):\n    return [{'text': record['text'] + end} for end in '.!']\n"
    )
    steps = [{"flat_map": "prep.py:twice"}]
    build(project, rows(0, 20), steps=steps)
    before = folds(project)
    Path("results/d/datakiln.lock").unlink()
    build(project, rows(0, 27), steps=steps)
    assert before.items() <= folds(project).items()
