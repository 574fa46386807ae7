import pytest

from datakiln import KilnError
from tests.tools.pictures import picture, save
from tests.tools.samples import notes, write_notes

FORMATS = ["npz", "webdataset", "parquet", "tfds"]


def labelled(dataset, field):
    return [(record[field], dataset.class_names[record["label"]]) for record in dataset]


@pytest.mark.slow
def test_classes_merge_by_name_and_an_edit_flows_through_snakemake(project):
    (project.root / "a.csv").write_text("text,label\none,cat\ntwo,dog\n")
    (project.root / "b.csv").write_text("text,label\nthree,ant\nfour,dog\n")
    merged = {"source": "datasets", "from": ["a", "b"], "formats": FORMATS}
    sources = {"a": notes(path="a.csv"), "b": notes(path={"train": "b.csv", "test": "a.csv"})}
    project.configure(datasets={"both": merged} | sources).build("both_train", "both_test")
    expected = [("one", "cat"), ("two", "dog"), ("three", "ant"), ("four", "dog")]
    for format in FORMATS:
        assert labelled(project.open("both", format=format), "text") == expected
    assert labelled(project.open("both", "test"), "text") == expected[:2]
    (project.root / "a.csv").write_text("text,label\nfive,cat\nsix,dog\n")
    outcome = project.snakemake("both_train")
    assert outcome.ok, outcome.output
    assert project.open("both")[0]["text"] == "five"
    assert project.build("both_train").jobs == []


def test_photos_of_other_sizes_stay_their_files_and_take_steps(project):
    save(project.root / "a/cat/1.jpg", picture(1))
    save(project.root / "b/ant/2.png", picture(2, 10, 12))
    datasets = {name: {"source": "images", "path": name, "labels": "folders"} for name in "ab"}
    datasets["both"] = {"source": "datasets", "from": ["a", "b"]}
    datasets["small"] = {"source": "datasets", "from": "both", "resize": {"size": 4}}
    project.configure(datasets=datasets).build("small_train")
    files = project.open("both").read([0, 1], decode=False)["image"]
    assert files == [(project.root / name).read_bytes() for name in ("a/cat/1.jpg", "b/ant/2.png")]
    assert labelled(project.open("small"), "path") == [("cat/1.jpg", "cat"), ("ant/2.png", "ant")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"x": "y", "y": "x"}, "is made from itself: . from . from ."),
        ({"x": ["notes", "notes"]}, "names notes twice"),
        ({"x": "notse"}, "did you mean notes"),
        ({"x": ["notes", "noise"]}, "only one has image, label, text"),
    ],
)
def test_what_cannot_be_merged_is_refused(project, names, message):
    write_notes(project.root / "notes.csv")
    datasets = {"notes": notes(), "noise": {"source": "random_images", "count": 2, "size": 4}}
    datasets |= {name: {"source": "datasets", "from": others} for name, others in names.items()}
    with pytest.raises(KilnError, match=message):
        project.configure(datasets=datasets).build("x")


def test_classes_merge_by_name_in_every_label_field(project):
    tags = {"spring": [["rain", "Wind"], ["sun"], []], "winter": [["snow", "wind"], ["ice"]]}
    code = "def records(split, rows):\n    return [{'text': str(r), 'tags': r} for r in rows]\n"
    (project.root / "prep.py").write_text(code)
    shared = {"source": "python", "function": "prep.py:records", "fields": {"tags": "labels"}}
    datasets = {name: shared | {"args": {"rows": rows}} for name, rows in tags.items()}
    datasets["year"] = {"source": "datasets", "from": list(tags)}
    project.configure(datasets=datasets).build("year_train")
    year = project.open("year")
    names = year.schema["tags"].class_names
    found = [[names[tag] for tag in record["tags"]] for record in year]
    assert found == [*tags["spring"], ["snow", "Wind"], ["ice"]]


@pytest.mark.slow
def test_two_tokenizers_never_share_a_field_even_through_a_third_dataset(project):
    (project.root / "a.csv").write_text("text,label\ngood,up\nbad,down\n")
    datasets = {}
    for name, words in {"old": "good bad", "same": "good bad", "new": "bad good"}.items():
        vocabulary = f"[PAD] [UNK] [CLS] [SEP] {words}".replace(" ", "\n")
        (project.root / f"{name}.txt").write_text(vocabulary)
        datasets[name] = notes(path="a.csv", tokenize={"tokenizer": f"{name}.txt", "max_length": 3})
    datasets["both"] = {"source": "datasets", "from": ["old", "same"]}
    datasets["more"] = {"source": "datasets", "from": ["both", "old"]}
    datasets["mixed"] = {"source": "datasets", "from": ["both", "new"]}
    project.configure(datasets=datasets).build("more_train")
    assert [record["input_ids"][1] for record in project.open("more")] == [4, 5] * 3
    with pytest.raises(KilnError, match=r"both and new cannot be merged.*same tokenizer"):
        project.build("mixed_train")


def test_ids_of_an_unknown_tokenizer_merge_only_if_the_config_vouches_for_them(project):
    (project.root / "a.jsonl").write_text('{"input_ids": [4, 5]}\n')
    datasets = {name: {"source": "table", "path": "a.jsonl"} for name in ("one", "two")}
    datasets["both"] = {"source": "datasets", "from": ["one", "two"]}
    with pytest.raises(KilnError, match=r"one and two cannot be merged.*`same_tokenizer: true`"):
        project.configure(datasets=datasets).build("both_train")
    datasets["both"]["same_tokenizer"] = True
    project.configure(datasets=datasets).build("both_train")
    assert len(project.open("both")) == 2
