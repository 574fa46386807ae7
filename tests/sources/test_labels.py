"""Which labels are one class, which are several, and which are none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakiln.core.errors import KilnError
from datakiln.sources.tables.labels import Labels
from tests.tools.pictures import picture, save


def settle(*splits, class_names=None, label_map=None):
    """The class of each label, given the samples that each has in each split."""
    labels = Labels(class_names, label_map or {})
    for split, sizes in enumerate(splits):
        labels.count(str(split), {labels.number(label): size for label, size in sizes.items()})
    names, classes, _ = labels.settle()
    return {label: names[classes[labels.number(label)]] for sizes in splits for label in sizes}


@pytest.mark.parametrize(
    ("splits", "classes"),
    [
        ([{"mW": 20, "MW": 20, "mV": 20, "MV": 20}], "MV MW mV mW"),
        ([{"meV": 1, "MeV": 1}], "MeV meV"),
        ([{"Cat": 9, "A": 9}, {"cat": 8, "a": 8}], "A Cat"),
        ([{"good": 90, "Good": 3, "GOOD.": 1, "bad": 50}], "bad good"),
        ([{"Yes": 30, "yes": 20, "No": 30, "no": 20}], "No Yes"),
    ],
)
def test_case_is_kept_only_where_it_has_a_meaning(splits, classes):
    assert sorted(set(settle(*splits).values())) == classes.split()


@pytest.mark.parametrize(
    "splits",
    [
        [{"Polish": 20, "polish": 20, "wax": 20}],
        [{"Mg": 20, "mg": 20}],
        [{"mW": 99, "MW": 1}],
        [{"mW": 20}, {"MW": 20}],
    ],
)
def test_a_case_that_may_have_a_meaning_is_asked_about(splits):
    with pytest.raises(KilnError, match=r"differ only in case.*`class_names`"):
        settle(*splits)
    names = [label for sizes in splits for label in sizes]
    assert settle(*splits, class_names=names) == {name: name for name in names}


def test_the_options_do_not_take_one_symbol_for_another():
    assert settle({"mW": 1, "MW": 1}, label_map={"MW": "mega"}) == {"mW": "mW", "MW": "mega"}
    assert "not in `class_names`" in Labels(["mW", "mV"], {}).number("MW")


@given(st.dictionaries(st.text("aAbB .", min_size=1, max_size=4), st.integers(1, 9), min_size=1))
def test_the_order_of_the_rows_decides_nothing(sizes):
    def outcome(items):
        try:
            return settle({label: size for label, size in items if label.strip()})
        except KilnError:
            return None

    assert outcome(sizes.items()) == outcome(reversed(sizes.items()))


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["1e-3", "2e-3"], "scores"),
        (["3,5", "4", "2,25"], "scores"),
        (["今日は晴れです。", "雨が降っています。"], "free text"),
        ([f"answer {n}" for n in range(30)], "a label of their own"),
        ([str(1000 + 37 * n) for n in range(30)], "a label of their own"),
    ],
)
def test_what_is_no_class_needs_class_names(labels, words):
    sizes = dict.fromkeys(labels, 1)
    with pytest.raises(KilnError, match=words):
        settle(sizes)
    assert list(settle(sizes, class_names=labels).values()) == labels


def test_scores_that_label_map_names_and_a_compound_among_many_are_classes():
    assert settle({"0.5": 1}, label_map={"0.5": "1.5"}) == {"0.5": "1.5"}
    genres = ["science", "fiction", "science fiction", *(f"genre{n}" for n in range(9))]
    assert list(settle(dict.fromkeys(genres, 5)).values()) == genres


def test_stored_names_that_are_only_numbers_take_class_names():
    labels = Labels(["bad", "good"], {})
    labels.adopt(["0", "1"], "a.parquet")
    labels.count("train", [labels.number("1"), labels.number("0")])
    assert labels.settle()[1].tolist() == [1, 0]


def folders(project, splits, **options):
    for split, names in splits.items():
        for number, name in enumerate(names.split()):
            save(project.root / split / name / "0.png", picture(number))
    dataset = {"source": "images", "path": {split: split for split in splits}} | options
    project.configure(datasets={"d": dataset}).build(*(f"d_{split}" for split in splits))
    data = project.open("d", list(splits))
    return {record["path"].split("/")[0]: data.class_names[record["label"]] for record in data}


def test_a_class_folder_has_one_number_in_all_splits(project):
    splits = {"train": "Cat MW mW a A", "test": "cat mW a"}
    kept = {name: name for name in splits["train"].split()}
    assert folders(project, splits) == kept | {"cat": "Cat"}
    names = ["CAT", "mW", "MW", "A", "a"]
    assert folders(project, splits, class_names=names) == kept | {"Cat": "CAT", "cat": "CAT"}


def test_folders_side_by_side_that_differ_in_case_are_asked_about(project):
    with pytest.raises(KilnError, match="differ only in case"):
        folders(project, {"train": "Polish polish"})
    assert set(folders(project, {"train": ""}, class_names=["polish"]).values()) == {"polish"}


@pytest.mark.parametrize("labels", ["1", "124", "23"])
def test_positions_that_may_count_from_1_are_asked_about(labels):
    sizes, names = dict.fromkeys(labels, 3), list("abcde")
    with pytest.raises(KilnError, match=f"No label is 0, so {labels[0]} may be"):
        settle(sizes, class_names=names)
    named = {label: names[int(label) - 1] for label in labels}
    assert settle(sizes, class_names=names, label_map=named) == named
    assert settle(sizes, {"0": 1}, class_names=names)[labels[0]] == names[int(labels[0])]


@pytest.mark.parametrize("bins", [["(0.0, 10.0]", "(10.0, 20.0]"], ["[1, 5)", "[5, 10]"]])
def test_ranges_are_classes_and_no_lists(bins):
    assert list(settle(dict.fromkeys(bins, 5)).values()) == bins
