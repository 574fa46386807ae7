"""Fields from a pattern on each file's path."""

import pytest

from datakiln.core.errors import KilnError
from tests.tools.detection import write
from tests.tools.pictures import picture, save

PATTERN = r"(?P<patient>p\d+)_(?P<day>[\d-]+)_(?P<label>[a-z]+)"


def write_scans(root, patients=range(6)):
    for patient in patients:
        for day, label in enumerate(["well", "ill"], 1):
            name = f"scans/site{patient % 2}/p{patient}_2024-0{patient + 1}-0{day}_{label}.png"
            save(root / name, picture(2 * patient + day))


def build(project, *splits, **options):
    dataset = {"source": "images", "path": "scans", "from_path": PATTERN} | options
    project.configure(datasets={"d": dataset}).build(*(f"d_{s}" for s in splits or ["train"]))
    return [project.open("d", split) for split in splits or ["train"]]


def test_each_group_is_a_field_and_label_is_the_class(project):
    write_scans(project.root)
    [dataset] = build(project)
    assert dataset.class_names == ["ill", "well"]
    assert dataset.schema["patient"].role == "identifier"
    for record in dataset:
        name = f"{record['patient']}_{record['day']}_{dataset.class_names[record['label']]}.png"
        assert record["path"].endswith(name)
    [listed] = build(project, class_names=["well", "ill"])
    assert [each["label"] for each in listed] == [1 - each["label"] for each in dataset]


def test_a_field_serves_group_by_and_by(project):
    write_scans(project.root)
    splits = build(project, "train", "test", holdout={"test": 0.33, "group_by": "patient"})
    train, test = ({record["patient"] for record in each} for each in splits)
    assert len(test) == 2 and len(train) == 4
    [test] = build(project, "test", holdout={"test": 2, "by": "day"})
    assert {record["day"] for record in test} == {"2024-06-01", "2024-06-02"}


def test_folders_stay_the_classes_without_a_label_group(project):
    write_scans(project.root)
    [dataset] = build(project, from_path=r"(?P<patient>p\d+)_")
    assert dataset.class_names == ["site0", "site1"]
    assert build(project)[0].class_names == ["ill", "well"]


def test_a_new_class_takes_the_next_number(project):
    write_scans(project.root)
    build(project)
    save("scans/p9_2025-01-01_cured.png", picture(99))
    [dataset] = build(project)
    assert dataset.class_names == ["ill", "well", "cured"]
    assert all(dataset.class_names[each["label"]] in each["path"] for each in dataset)


def test_a_file_that_does_not_match_is_a_bad_input(project):
    write_scans(project.root)
    save("scans/site0/stray.png", picture(99))
    with pytest.raises(KilnError, match=r"site0/stray\.png: `from_path` does not match"):
        build(project)
    [dataset] = build(project, on_error="skip", class_names=["well"])
    assert len(dataset) == 6 and len(dataset.manifests[0].rejected) == 7


def test_folders_of_texts(project):
    for number in range(4):
        save(f"notes/{number}_{('pos', 'neg')[number % 2]}.txt", f"note {number}".encode())
    [dataset] = build(project, source="text", path="notes", from_path=r"_(?P<label>\w+)\.")
    assert [dataset.class_names[each["label"]] for each in dataset] == ["pos", "neg"] * 2


@pytest.mark.parametrize("source", ["text", "table"])
def test_rows_go_by_the_path_of_their_table(project, source):
    for number, name in enumerate(["en/a b.csv", "de/b.csv", "en/c.csv", "de/d.csv"]):
        save(f"tables/{name}", f"text,n\nfirst {number},1\nsecond {number},2\n".encode())
    options = {"from_path": r"(?P<label>\w+)/(?P<book>.+)\.csv", "path": "tables"}
    holdout = {"test": 0.5, "group_by": "book"}
    train, test = build(project, "train", "test", source=source, holdout=holdout, **options)
    found = {(r["book"], train.class_names[r["label"]], r["text"][-1]) for r in (*train, *test)}
    assert found == {("a b", "en", "0"), ("b", "de", "1"), ("c", "en", "2"), ("d", "de", "3")}
    assert not {each["book"] for each in train} & {each["book"] for each in test}


def test_a_table_that_names_files_goes_by_those(project):
    write_scans(project.root)
    names = sorted(str(path) for path in (project.root / "scans").glob("*/*"))
    save("list.csv", "\n".join(["file", *names]).encode())
    columns = {"image": {"from": "file", "kind": "image", "root": "scans"}}
    holdout = {"test": 0.33, "group_by": "patient"}
    [test] = build(
        project, "test", source="table", path="list.csv", columns=columns, holdout=holdout
    )
    assert len(test) == 4 and len({record["patient"] for record in test}) == 2


def test_detection_sets(project):
    [dataset] = build(project, **write("coco", "set"), from_path=r"(?P<scene>\d+)\.png")
    assert [record["scene"] for record in dataset] == list("012345")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "no regular expression"),
        (r"p\d+", "name a group"),
        ("(?P<_split>.)", "cannot name a field"),
        ("(?P<image>.)", "makes image, which the records have already"),
    ],
)
def test_a_wrong_pattern_is_explained(project, pattern, message):
    write_scans(project.root)
    with pytest.raises(KilnError, match=message):
        build(project, from_path=pattern)
