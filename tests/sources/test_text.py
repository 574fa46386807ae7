import collections
import functools
import gzip
import json
import shutil
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datakiln.core.errors import KilnError
from datakiln.sources.tables import folder, parquet, parse
from datakiln.sources.tables.kinds import plain


def pairs(dataset):
    names = [*(dataset.class_names or ()), None]
    return [(record["text"], names[record["label"]]) for record in dataset]


def table(*labels):
    return "text,label\n" + "".join(f"t{n},{label}\n" for n, label in enumerate(labels))


def labels(dataset):
    return [label for _, label in pairs(dataset)]


def notes(dataset):
    return "\n".join(dataset.manifests[0].warnings)


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def test_rows_keep_their_order_and_their_strings(build):
    dataset = build("text,label\nNA,null\n007,None\nnull,NA\n")
    assert pairs(dataset) == [("NA", "null"), ("007", "None"), ("null", "NA")]
    assert list(dataset.schema) == ["text", "label"]
    assert notes(dataset) == ""


def test_numbers_are_in_numeric_order(build):
    dataset = build(table(10, 2, 1, -1, "2.0"))
    assert dataset.class_names == ["-1", "1", "2", "10"]
    assert labels(dataset) == ["10", "2", "1", "-1", "2"]


def test_spellings_of_one_label_are_merged_with_a_note(build):
    dataset = build(table("Good", "good", " good ", "C", "C++", "cafe\u0301", "café"))
    assert dataset.class_names == ["C", "C++", "café", "good"]
    assert labels(dataset) == ["good"] * 3 + ["C", "C++", "café", "café"]
    assert "' good ', 'Good', 'good' were merged as 'good'" in notes(dataset)


def test_class_names_set_the_order_and_can_keep_cases_apart(build):
    dataset = build(table("a", "A", "Z", 0), class_names=["z", "a", "A"])
    assert [record["label"] for record in dataset] == [1, 2, 0, 0]
    with pytest.raises(KilnError, match=r"line 3: the label '3' is not in `class_names`"):
        build(table(0, 3), class_names=["x", "y", "z"])
    with pytest.raises(KilnError, match=r"line 2: the label '0' is not in"):
        build(table(0, 1), class_names=[1, 2])


def test_labels_that_do_not_count_from_zero_are_not_shifted_silently(build):
    names = ["bad", "fair", "good"]
    with pytest.raises(KilnError, match="Some labels in train are -1"):
        build(table(-1, 0, 1), class_names=names)
    assert labels(build(class_names=names, label_map={-1: "bad", 0: "fair", 1: "good"})) == names
    assert labels(build(class_names=names, label_map={-1: None})) == [None, "bad", "fair"]
    with pytest.raises(KilnError, match="No label is 0, so 1 may be 'bad' or 'fair'"):
        build(table(1, 2, 3), class_names=names, on_error="skip")


def test_a_label_map_renames_merges_and_unlabels(build):
    mapping = {1: "bad", 2: "bad", False: "good", "?": None, "": None, "tpyo": "bad"}
    dataset = build(table(1, 2, "FALSE", "?", "", "other"), label_map=mapping)
    assert labels(dataset) == ["bad", "bad", "good", None, None, "other"]
    assert "tpyo" in notes(dataset)


def test_a_label_column_that_is_no_label_is_refused(build):
    with pytest.raises(KilnError, match="Check `label`"):
        build(table(*range(60)))


def test_unlabelled_text_and_pairs(build):
    dataset = build("id,a,b\n1,first,second\n", text=1, text_pair="B", label="none")
    assert list(dataset) == [{"text": "first", "text_pair": "second"}]
    assert dataset.class_names is None


def test_splits_share_their_classes(build, project):
    files = {"a.csv": table("x", "z"), "b.tsv": "label\ttext\nz\tq\ny\tr\n", "c.csv": "text\ns\n"}
    lay_out(project.root, files)
    path = {"train": "a.csv", "val": "b.tsv", "test": "c.csv"}
    with pytest.raises(KilnError, match=r"c\.csv has no column 'label'.*`unlabelled`"):
        build(path=path)
    assert [record["label"] for record in build(path=path, unlabelled=["test"])] == [0, 2]
    assert pairs(project.open("d", ["val", "test"])) == [("q", "z"), ("r", "y"), ("s", None)]
    assert not project.open("d", "test").manifests[0].labelled


def test_a_split_of_only_minus_one_is_unlabelled(build, project):
    lay_out(project.root, {"a.csv": table(0, 1), "b.csv": table(-1, -1)})
    dataset = build(path={"train": "a.csv", "test": "b.csv"})
    assert dataset.class_names == ["0", "1"]
    assert labels(project.open("d", "test")) == [None, None]
    assert "Every label in test is -1" in notes(dataset)


def test_bad_rows_are_all_named_or_skipped_and_listed(build):
    content = "text,label\nfine é é,x\nshort\n  ,x\nno label,\n".encode() + b"\xff,x\nlast,y\n"
    build = functools.partial(build, encoding="utf-8")
    expected = {
        "data.csv line 3": "too few cells: 1 of 2",
        "data.csv line 4": "the text is empty",
        "data.csv line 5": "the label is empty",
        "data.csv line 6": "the text has bytes that are no characters. Check `encoding`",
    }
    with pytest.raises(KilnError) as error:
        build(content)
    assert all(f"{name}: {reason}" in str(error.value) for name, reason in expected.items())
    dataset = build(content, on_error="skip")
    assert pairs(dataset) == [("fine é é", "x"), ("last", "y")]
    assert {r["input"]: r["reason"] for r in dataset.manifests[0].rejected} == expected


def test_a_text_changes_only_if_asked(build):
    apart = unicodedata.normalize("NFD", "café\xa0au\xa0lait\r\n")
    dataset = build(f'text,label\r\n"{apart}",x\r\n')
    assert (dataset[0]["text"], notes(dataset)) == (apart, "")
    assert build(compose=True)[0]["text"] == "café\xa0au\xa0lait\r\n"


def test_class_folders(build, project):
    files = {
        "docs/pos/b.TXT": "Two\r\nlines\r\n".encode("utf-16"),
        "docs/pos/deep/a $1.txt": "café\n".encode("cp1252"),
        "docs/neg/a.txt": "007",
        "docs/neg/._a.txt": b"\0\5",
        "docs/neg/scan.pdf": "%PDF",
        "docs/.ipynb_checkpoints/a.txt": "old",
    }
    lay_out(project.root, files)
    dataset = build(path="docs")
    assert pairs(dataset) == [("007", "neg"), ("Two\r\nlines", "pos"), ("café", "pos")]
    assert dataset[2]["path"] == "pos/deep/a $1.txt"
    assert "neg/scan.pdf" in notes(dataset)
    assert dataset.manifests[0].about["ignored"] == {"clutter": 2, "not_text": 1}
    assert project.build("d_train").jobs == []

    lay_out(project.root, {"docs/pos/deep/empty.txt": "\n", "docs/loose.txt": "a"})
    (project.root / "docs/neg/link.txt").symlink_to("gone")
    with pytest.raises(KilnError, match=r"(?s)broken link.*no class folder.*text is empty"):
        build(path="docs")
    assert len(build(path="docs", label="none", on_error="skip")) == 4


def test_our_own_parquet_reads_back_with_its_class_names(build, project):
    first = pairs(build(table("z", "a", "z"), class_names=["z", "a"]))
    shard = (project.results / "d/parquet/train/train-0.parquet").read_bytes()
    dataset = build(shard, "copy.parquet")
    assert (pairs(dataset), dataset.class_names) == (first, ["z", "a"])


@pytest.mark.slow
def test_hugging_face_opens_the_folder_with_its_splits(build, project, tmp_path):
    import datasets

    train = build(table(*"ab" * 10), holdout={"val": 0.2, "test": 0.1}, shard_size=5)
    project.build("d")
    found = datasets.load_dataset(str(project.results / "d/parquet"), cache_dir=tmp_path / "cache")
    assert found.num_rows == {"train": 14, "validation": 4, "test": 2}
    assert found["test"].features["label"].names == ["a", "b"]
    assert list(found["train"]) == list(train)


def test_rows_sorted_by_label_give_balanced_splits_and_mixed_shards(build, project):
    build(table(*["neg"] * 200, *["pos"] * 200), holdout={"val": 0.2}, shard_size=40)
    project.build("d_val")
    for split, each in (("train", 160), ("val", 40)):
        manifest = project.open("d", split).manifests[0]
        assert manifest.class_counts == [each, each]
        assert all(
            min(shard.class_counts[0], shard.class_counts[1]) >= 10 for shard in manifest.shards
        )


def test_a_group_stays_on_one_side(build, project):
    lines = "".join(
        f"{n % 10}-{n},{'xy'[n // 50]},writer {n % 10}{' ' * (n % 3)}\n" for n in range(100)
    )
    build("text,label,Author\n" + lines, holdout={"val": 0.3, "group_by": "author"})
    project.build("d_val")
    authors = [
        collections.Counter(r["text"][0] for r in project.open("d", s)) for s in ("train", "val")
    ]
    assert authors[1] and set((authors[0] | authors[1]).values()) == {10}
    assert not authors[0].keys() & authors[1].keys()
    with pytest.raises(KilnError, match=r"2 'Author'.*`holdout\.group_by`"):
        build(holdout={"val": 0.3, "group_by": "writer"})


def test_an_edit_rebuilds_and_a_move_does_not(build, project):
    build(table("x", "y"))
    assert labels(build(table("y", "x"))) == ["y", "x"]
    (project.root / "moved").mkdir()
    moved = (project.root / "data.csv").rename(project.root / "moved/data.csv")
    project.configure(
        datasets={"d": {"source": "text", "path": str(moved), "formats": ["parquet"]}}
    )
    assert project.build("d_train").jobs == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "absent.csv"}, "no file or folder absent.csv"),
        ({"path": "bare"}, "holds no .txt files and no tables, only a.pdf"),
        ({"path": "*.tsv"}, r"no file matches \*\.tsv"),
        ({"path": ["data.csv", "*.csv"]}, "data.csv twice"),
        ({"keep": ["text"]}, "a second 'text'"),
        ({"keep": ["id"]}, r"no column 'id'.*`keep\.0`"),
        ({"path": {"train": "data.csv", "test": "docs"}}, "mixes tables and folders"),
        ({"path": "docs", "sheet": "a"}, "`sheet` is for tables"),
        ({"text": -1}, "counted from 0"),
        ({"text": "label"}, "one column for `text` and `label`"),
        ({"encoding": "utf-9"}, "no encoding"),
        ({"delimiter": "::"}, "one character"),
        ({"header": False}, "as numbers"),
        ({"class_names": ["a", "a"]}, "each class once"),
        ({"label": "none", "class_names": ["a"]}, "remove `class_names`"),
        ({"unlabelled": ["trian"]}, "did you mean train"),
        ({}, "no rows below its header"),
    ],
)
def test_mistakes_name_their_cure(build, project, options, message):
    lay_out(project.root, {"bare/a.pdf": "%PDF", "docs/x/a.txt": "a"})
    with pytest.raises(KilnError, match=message):
        build("text,label\n", **options)


def named_parquet(path, numbers, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    texts = [f"t{n}" for n in range(len(numbers))]
    pq.write_table(pa.table({"text": texts, "label": numbers}, metadata=metadata), path)


@pytest.mark.parametrize(
    ("options", "names", "expected"),
    [
        ({"class_names": ["neg", "pos"]}, ["neg", "pos"], ["neg", "pos", None]),
        ({"label_map": {"pos": "good", "neg": "bad"}}, ["good", "bad"], ["bad", "good", None]),
        ({"label_map": {-1: None}}, ["pos", "neg"], ["neg", "pos", None]),
        ({"label_map": {-1: "odd"}}, ["pos", "neg", "odd"], ["neg", "pos", "odd"]),
        ({"label_map": {0: "good"}}, ["good", "neg"], ["neg", "good", None]),
        ({"label_map": {0: "good", 1: "bad"}}, ["bad", "good"], ["bad", "good", None]),
        (
            {"label_map": {"pos": "a"}, "class_names": ["neg", "a"]},
            ["neg", "a"],
            ["neg", "a", None],
        ),
    ],
)
def test_names_stored_in_parquet_outlive_the_options(build, options, names, expected):
    named_parquet("hf.parquet", [1, 0, -1], ["pos", "neg"])
    dataset = build(path="hf.parquet", **options)
    assert (dataset.class_names, labels(dataset), notes(dataset)) == (names, expected, "")


def test_stored_names_that_differ(build):
    named_parquet("a.parquet", [1, 0], ["pos", "neg"])
    named_parquet("b.parquet", [1, 0], ["neg", "pos"])
    with pytest.raises(
        KilnError, match="calls its classes pos, neg, and `class_names` has no, yes"
    ):
        build(path="a.parquet", class_names=["no", "yes"])
    with pytest.raises(KilnError, match="the label 'neg' is not in `class_names`"):
        build(path="a.parquet", class_names=["bad", "pos"])
    with pytest.raises(KilnError, match="unlike the file before it"):
        build(path="*.parquet")
    both = build(path="*.parquet", class_names=["neg", "pos"])
    assert labels(both) == ["neg", "pos", "pos", "neg"]


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ([0, 1, 2, 0, 1, 2, -1], "`label_map: {-1: null}`"),
        ([0, 1] * 5 + [-1], "`label_map: {-1: null}`"),
        (["['rust']", "\"['rust', 'scab']\""], "hold several values"),
        (["rust", "scab", "rust|scab"], "hold several values"),
        ([3.8, 4, 2.5], "look like scores"),
        (["It was not at all good", "We would go there again"], "look like free text"),
        ([-1, 0, 1] * 2, None),
        ([-2, -1, 0, 1, 2, 2], None),
        ([-1, 1, 1, 1, 1], None),
        (["good", "very good", "[deleted]"], None),
    ],
)
def test_what_is_no_class_is_refused(build, values, note):
    if note:
        with pytest.raises(KilnError, match=note):
            build(table(*values))
    else:
        assert notes(build(table(*values))) == ""


def test_class_names_settle_a_doubt(build):
    assert notes(build(table(0.5, 1.5), class_names=[0.5, 1.5])) == ""


def test_a_text_file_in_utf32_needs_no_mark(build, project):
    lay_out(project.root, {"u32/a/a.txt": "plain words\n".encode("utf-32-le")})
    assert build(path="u32")[0]["text"] == "plain words"


def test_files_with_no_ending_a_readme_and_an_empty_class(build, project):
    lay_out(
        project.root, {"news/cars/101": "a car", "news/space/102": "a star", "news/README": "."}
    )
    assert pairs(build(path="news")) == [("a car", "cars"), ("a star", "space")]
    lay_out(project.root, {"bbc/README.TXT": ".", "bbc/a/1.txt": "x", "bbc/c/1.txt": "y"})
    dataset = build(path="bbc")
    assert (pairs(dataset), notes(dataset)) == ([("x", "a"), ("y", "c")], "")
    assert dataset.manifests[0].about["ignored"]["not_text"] == 1
    (project.root / "bbc/b").mkdir()
    assert "hold no texts, and so give no class: b." in notes(build(path="bbc"))


def test_splits_are_not_taken_for_classes(build, project):
    lay_out(project.root, {f"imdb/{s}/{c}/1.txt": c for s in ("train", "test") for c in "ab"})
    with pytest.raises(KilnError, match=r"look like splits.*`label: folders`"):
        build(path="imdb")
    assert build(path="imdb", label="folders").class_names == ["test", "train"]


def test_a_table_edited_after_it_was_hashed_is_not_fresh(build, project, monkeypatch):
    def edit_first(*arguments):
        (project.root / "data.csv").write_text(table("y", "x"))
        return open_table(*arguments)

    open_table = parse.open_table
    with monkeypatch.context() as patch:
        patch.setattr(parse, "open_table", edit_first)
        with pytest.raises(KilnError, match=r"data\.csv changed during the build"):
            build(table("x", "y"))
    assert labels(build(table("x", "y"))) == ["x", "y"]


def test_many_files_come_in_a_fixed_order(build, project):
    files = {
        "parts/b.jsonl.zst": pa.compress(b'{"text": "b", "label": "x"}', "zstd", asbytes=True),
        "parts/a.csv.gz": gzip.compress(b"label,text\ny,a\n"),
        "parts/deep/c.tsv": "text\tlabel\nc\tx\n",
        "parts/d.csv": "",
    }
    lay_out(project.root, files)
    expected = [("a", "y"), ("b", "x"), ("c", "x")]
    for path in ("parts", "parts/*", "parts/**/*.*"):
        dataset = build(path=path)
        assert (pairs(dataset), notes(dataset)) == (expected, "These files have no rows: d.csv.")
    listed = ["parts/deep", "parts/[ab]*"]
    assert pairs(build(path=listed)) == [expected[2], *expected[:2]]
    assert pairs(build(path=listed[::-1])) == expected
    lay_out(project.root, {"parts/a2.csv": "text,label\nnew,x\nshort\n"})
    with pytest.raises(KilnError, match=r"a2\.csv line 3: too few"):
        build(path=listed[::-1])


def test_a_glob_leaves_the_output_alone(build, project):
    named_parquet("a.parquet", [0, 1], ["x", "y"])
    build(path="**/*.parquet")
    assert project.build("d_train").jobs == []


@pytest.mark.parametrize(("kind", "ending"), [("zip", "zip"), ("gztar", "tar.gz")])
def test_an_archive_reads_like_its_folder(build, project, kind, ending):
    lay_out(project.root, {f"set/{s}/{c}/1.txt": s + c for s in ("one", "two") for c in "ab"})
    shutil.make_archive("packed", kind, ".", "set")
    for inner in ("one", "two"):
        expected = list(build(path=f"set/{inner}"))
        assert list(build(path=f"packed.{ending}/{inner}")) == expected
    assert project.build("d_train").jobs == []


def test_keep_carries_columns_as_they_are(build):
    lines = ['{"_id": "007", "text": "a", "label": 1, "n": 1.50}', '{"text": "b", "label": 2}']
    dataset = build("\n".join(lines), "a.jsonl", keep=["_id", "n"])
    assert [(record["id"], record["n"]) for record in dataset] == [("007", "1.50"), ("", "")]
    assert dataset.schema["id"].role == "identifier"


def test_huge_parquet_cells_and_text_files_are_refused(build, project, monkeypatch):
    monkeypatch.setattr(plain, "LONGEST_CELL", 500)
    for module in (folder, parquet):
        monkeypatch.setattr(module, "LONGEST_ROW", 5000)
    lay_out(project.root, {"texts/a/1.txt": "x" * 5001, "texts/b/1.txt": "x" * 5000})
    with pytest.raises(KilnError, match=r"1 input .*\n.*a/1\.txt: it has over"):
        build(path="texts")
    for size, message in [(501, "row 1: a cell has over"), (5001, "a.parquet has a row of over")]:
        data = {"text": ["x" * size], "label": ["a"], "unread": ["y" * 9000]}
        pq.write_table(pa.table(data), "a.parquet")
        with pytest.raises(KilnError, match=message):
            build(path="a.parquet")
