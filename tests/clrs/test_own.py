"""A user's own algorithm."""

import numpy as np
import pytest

from datakiln import clrs
from datakiln.core.errors import KilnError
from datakiln.sources.clrs import Clrs
from tests.clrs.compare import arrays, assert_same
from tests.clrs.manual import example

MAXIMUM = example("python", "def maximum")
TRAIN = {"train": {"samples": 5, "length": 6, "seed": 1}}


def configure(project, code=MAXIMUM, **options):
    (project.root / "mine.py").write_text(code)
    config = {"source": "clrs", "algorithms": ["mine.py:maximum"], "splits": TRAIN}
    return project.configure(datasets={"d": config | {"formats": ["npz"]} | options})


def test_the_manuals_algorithm_is_read_from_every_format_without_its_code(project):
    formats = ["npz", "tfds", "parquet", "webdataset"]
    configure(project, formats=formats, sampler={"maximum": {"high": 10}}).build("d_train")
    (project.root / "mine.py").unlink()
    scope = {}
    exec(MAXIMUM, scope)
    fresh = arrays(next(clrs.sample_batches(scope["maximum"], 5, 6, seed=1, high=10)))
    keys = np.random.RandomState(1).uniform(0, 10, (5, 6))
    np.testing.assert_array_equal(fresh["input_key"], keys.astype("float32"))
    np.testing.assert_array_equal(fresh["output_max"], np.eye(6)[keys.argmax(axis=1)])
    assert fresh["hint_max_h"][2].argmax(axis=1).tolist() == keys[:, :3].argmax(axis=1).tolist()
    for format in formats:
        batches, _, spec = clrs.create_dataset(
            project.results / "d" / format, "maximum", "train", 5
        )
        assert spec == scope["SPEC"] | {"pos": ("input", "node", "scalar")}
        assert_same(arrays(next(batches)), fresh)


def test_an_edit_rebuilds_nothing_else(project):
    def built(code, algorithms):
        jobs = configure(project, code, algorithms=algorithms).build("d_train").jobs
        return {name for name in ("bfs", "maximum") if any(name in job for job in jobs)}

    assert built(MAXIMUM, ["bfs"]) == {"bfs"}
    assert built(MAXIMUM, ["bfs", "mine.py:maximum"]) == {"maximum"}
    assert built(MAXIMUM, ["bfs", "mine.py:maximum"]) == set()
    assert built(MAXIMUM.replace("] > key", "] < key"), ["bfs", "mine.py:maximum"]) == {"maximum"}
    record = project.open("d", config="maximum")[0]
    assert record["output_max"].argmax() == record["input_key"].argmin()


def test_it_joins_all_only_when_listed():
    assert Clrs(algorithms=["all", "mine.py:maximum"]).algorithms == [
        *clrs.SPECS,
        "mine.py:maximum",
    ]
    assert Clrs(algorithms="all").algorithms == list(clrs.SPECS)


def test_as_text(project):
    splits = {"train": {"samples": 1, "length": 4, "seed": 0}}
    configure(project, source="clrs_text", splits=splits, hints=True, decimals=2).build("d_train")
    record = project.open("d")[0]
    question = "maximum:\nkey: [0.54 0.71 0.6 0.54], initial_trace: 0\ntrace | max:\n"
    assert (record["question"], record["answer"]) == (question, "1, 1 | 1\n\n")


def test_a_sort_in_place_gives_what_the_benchmarks_does():
    def keys(rng, length):
        return {"key": rng.uniform(size=length)}

    @clrs.algorithm(clrs.SPECS["bubble_sort"], keys)
    def bubbles(trace, key):
        node, pred = np.arange(len(key)), np.maximum(np.arange(len(key)) - 1, 0)
        trace.step(pred_h=pred, i=0, j=0)
        for i in range(len(key) - 1):
            for j in range(len(key) - 1, i, -1):
                if key[j] < key[j - 1]:
                    for row in key, node:
                        row[[j - 1, j]] = row[[j, j - 1]]
                pred[node] = [node[0], *node[:-1]]
                trace.step(pred_h=pred, i=node[i], j=node[j])
        return {"pred": pred}

    ours, theirs = (next(clrs.sample_batches(a, 3, 5, seed=0)) for a in (bubbles, "bubble_sort"))
    assert_same(arrays(ours), arrays(theirs))


@pytest.mark.parametrize("location", ["graph", "node", "edge"])
@pytest.mark.parametrize("type_", ["scalar", "mask", "pointer", "categorical"])
def test_each_type_comes_back_from_each_place(location, type_):
    entry = (location, type_, 4) if type_ == "categorical" else (location, type_)
    shape = {"graph": (), "node": (3,), "edge": (3, 3)}[location]
    value = np.array([1, 0, 0, 1, 1, 0, 0, 0, 1])[: int(np.prod(shape))].reshape(shape).T
    spec = {"a": ("input", *entry), "b": ("output", *entry), "self": ("hint", *entry)}

    @clrs.algorithm(spec, lambda rng, length: {"a": value})
    def echo(trace, a):
        trace.step(self=a)
        trace.step()
        return {"b": a.tolist()}

    batch = arrays(next(clrs.sample_batches(echo, 1, 3)))
    stored = (np.eye(4)[value] if type_ == "categorical" else value).tolist()
    assert batch["input_a"].tolist() == batch["output_b"].tolist() == [stored]
    assert batch["hint_self"].tolist() == [[stored]] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@clrs.algorithm(SPEC, sampler=keys)", "", "has no spec: put @clrs.algorithm"),
        ("def maximum", "def maximal", "did you mean maximal"),
        ('"scalar"', '"scaler"', "spec of key: 'scaler' is unknown: did you mean scalar"),
        ('"scalar"', '"categorical"', "number of classes"),
        ('"output", "node"', '"output", "edge"', "location of a mask_one is node"),
        ('"output"', '"hint"', "at least one input and one output"),
        ("high, length)", "high, 3)", r"input key must have the shape \(6,\)"),
        ("high, length)", "high, length) * 1e99", "input key must be finite"),
        ("i=i)", "i=i + 1)", r"(?s)hint i must be whole numbers from 0 to 5.*mine.py, line \d+"),
        ("i=i)", "i='a')", "hint i must be numbers"),
        ("i=i)", "j=i)", "gave 'j', which is no hint"),
        (", i=i)", ")", "did not give the hint i"),
        ("trace.step(max_h=best, i=i)", "pass", "recorded no step"),
        ('{"max": best}', "best", "must return a dict of max"),
        ("best = 0", "best = 0 / 0", r"mine.py:maximum failed in train: ZeroDivisionError"),
    ],
)
def test_a_fault_in_the_code_is_named(project, old, new, message):
    assert old in MAXIMUM
    with pytest.raises(KilnError, match=message):
        configure(project, MAXIMUM.replace(old, new)).build("d_train")


def test_an_order_with_a_cycle_is_refused():
    spec = {"key": ("input", "node", "scalar"), "pred": ("output", "node", "should_be_permutation")}
    mark = clrs.algorithm(spec, lambda rng, length: {"key": [0] * length})
    with pytest.raises(ValueError, match="each node to the one before it"):
        next(clrs.sample_batches(mark(lambda trace, key: {"pred": [0, 0, 3, 2]}), 1, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["mine.py"]}, "as in mine.py:maximum"),
        ({"algorithms": ["other.py:maximum"]}, "there is no file other.py"),
        ({"algorithms": ["mine.py:bfs"]}, "the name bfs is taken"),
        ({"algorithms": ["mine.py:maximum", "b.py:maximum"]}, "the name maximum is taken"),
        ({"sampler": {"all": {"high": 2}}}, "`all` leaves out your own"),
        ({"sampler": {"maximum": {"hihg": 2}}}, "unexpected keyword argument 'hihg'"),
    ],
)
def test_a_fault_in_the_config_is_named(project, options, message):
    with pytest.raises(KilnError, match=message):
        configure(project, **options).build("d_train")
