"""`relabel`."""

import pytest

from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest
from datakiln.pipeline.relabel import read_fixes
from tests.tools.pictures import picture, save
from tests.tools.project import Project, tree

NOTES = {"source": "text", "path": "a.csv", "holdout": {"test": 0.3}}


def notes(project, fixes, **options):
    rows = [f"note {k},{['cat', 'dog'][k % 2]}" for k in range(40)]
    (project.root / "a.csv").write_text("\n".join(["text,label", *rows]))
    if fixes is not None:
        (project.root / "fixes.csv").write_text(fixes)
        options["relabel"] = "fixes.csv"
    project.configure(datasets={"d": NOTES | options}).build("d_train", "d_test")
    found = {}
    for split in ("train", "test"):
        data = project.open("d", split)
        found |= {record["text"]: (split, data.class_names[record["label"]]) for record in data}
    return found


@pytest.mark.parametrize("options", [{}, {"limit": 30}])
def test_labels_change_and_no_sample_moves_with_or_without_a_lock(project, tmp_path, options):
    before = notes(project, None, **options)
    fixes = "name,label\n" + "".join(f"a.csv line {k + 2},dog\n" for k in range(12))
    expected = {
        text: (split, "dog" if int(text.split()[1]) < 12 else label)
        for text, (split, label) in before.items()
    }
    assert expected != before
    assert notes(project, fixes, **options) == expected
    assert notes(Project(tmp_path / "fresh"), fixes, **options) == expected
    assert notes(project, None, **options) == before


def test_the_manifest_lists_each_change_and_the_files_stay(project):
    for number in range(4):
        save(project.root / f"in/{'ab'[number % 2]}/{number}.png", picture(number))
    (project.root / "fixes.csv").write_text("a/0.png,b\nb/1.png,b\na/2.png,b\n")
    (project.root / "out.txt").write_text("a/2.png\n")
    dataset = {"source": "images", "path": "in", "relabel": "fixes.csv", "exclude": "out.txt"}
    before = tree(project.root / "in")
    project.configure(datasets={"d": dataset}).build("d_train")
    manifest = Manifest.read(project.results / "d/npz/train")
    (change,) = manifest.relabelled
    assert change.pop("input").endswith("a/0.png") and change == {"from": "a", "to": "b"}
    assert manifest.class_counts == [0, 3] and tree(project.root / "in") == before
    assert project.build("d_train").jobs == []
    (project.root / "fixes.csv").write_text("b/1.png,a\n")
    project.build("d_train")
    assert [record["label"] for record in project.open("d", "train")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("fixes", "message"),
    [
        ("a.csv line 99,dog", "fixes.csv: no sample has the name a.csv line 99"),
        ("a.csv line 2,dogg", "'dogg', which is no class: did you mean dog"),
        ("a.csv line 2", "fixes.csv line 1: give two cells"),
        ("a.csv line 2,dog\na.csv line 2,cat", "line 2: a.csv line 2 already has the label 'dog'"),
        ('"a.csv line 2,dog', "fixes.csv line 1"),
    ],
)
def test_a_wrong_line_is_an_error(project, fixes, message):
    with pytest.raises(KilnError, match=message):
        notes(project, fixes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("gap", [",", ", ", ";", "\t"])
def test_the_file_reads_alike_however_it_was_saved(tmp_path, encoding, gap):
    text = f"Name{gap}Label\r\n\"é,1.jpg\"{gap}'-1\r\n\r\n'=a.jpg{gap}'tis\r\n"
    (tmp_path / "f.csv").write_bytes(text.encode(encoding))
    assert read_fixes(str(tmp_path / "f.csv")) == {"é,1.jpg": "-1", "=a.jpg": "'tis"}


@pytest.mark.parametrize(
    "text",
    [
        "label,name\ndog,a.jpg\n",
        "File name,old label,New label,note\na.jpg,cat,dog\n",
        "path,should be\na.jpg,dog\n",
        ",a.jpg,dog,\n,,,\n",
        "sep=;\nname;label\na.jpg;dog\n",
        "Fixes,\n\nname,label\na.jpg,dog\n",
    ],
)
def test_a_spreadsheet_may_have_a_title_and_other_columns(tmp_path, text):
    (tmp_path / "f.csv").write_text(text)
    assert read_fixes(str(tmp_path / "f.csv")) == {"a.jpg": "dog"}


def test_configs_that_share_a_sample_cannot_give_it_two_labels(project):
    fixes = "a: a.csv line 2,dog\nb: a.csv line 2,cat"
    with pytest.raises(KilnError, match="line 2 is given both 'dog' and 'cat'"):
        notes(project, fixes, configs={"a": {}, "b": {}})


@pytest.mark.parametrize("dedupe", [True, "near"])
def test_with_dedupe_no_sample_moves_and_no_copy_returns(project, tmp_path, dedupe):
    def built(project, fixes):
        rows = [f"note {k},{['cat', 'dog'][k % 2]}" for k in range(40)]
        copies = ["note 0,dog", "note 1,cat", "note 2,cat"]
        (project.root / "a.csv").write_text("\n".join(["text,label", *rows, *copies]))
        (project.root / "f.csv").write_text(fixes)
        options = {"dedupe": dedupe, "relabel": "f.csv"}
        project.configure(datasets={"d": NOTES | options}).build("d_train", "d_test")
        each = ((split, r) for split in ("train", "test") for r in project.open("d", split))
        return [(split, r["text"], int(r["label"])) for split, r in each]

    before = built(project, "")
    assert len(before) == 42
    expected = [
        (split, text, 1 if text == "note 2" else label)
        for split, text, label in before
        if (text, label) != ("note 0", 1)
    ]
    fixes = "a.csv line 42,cat\na.csv line 4,dog\n"
    assert sorted(built(Project(tmp_path / "fresh"), fixes)) == sorted(expected)
    assert sorted(built(project, fixes)) == sorted(expected)
    rejected = project.open("d", "train").manifests[0].rejected
    assert {entry["input"] for entry in rejected} == {"a.csv line 42", "a.csv line 44"}
