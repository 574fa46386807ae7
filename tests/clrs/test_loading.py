import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import yaml

from datakiln import clrs
from datakiln.core.errors import KilnError
from tests.clrs.compare import arrays, assert_same
from tests.clrs.manual import example


def build(project, algorithm, formats=("npz",), **train):
    config = {"source": "clrs", "algorithms": [algorithm], "splits": {"train": train}}
    project.configure(datasets={"clrs": config | {"formats": list(formats)}})
    project.build("clrs_train")
    return project.results / "clrs"


def nodes(batch):
    return arrays(batch)["input_pos"].shape[-1]


def test_batches_wrap_around_and_can_start_again(project):
    batches, count, spec = clrs.create_dataset(build(project, "dfs", samples=3), "dfs", "train", 7)
    first, second = arrays(next(batches)), arrays(next(batches))
    assert (count, spec) == (3, clrs.SPECS["dfs"])
    assert first["hint_color"].shape == (48, 7, 16, 3)
    graphs = np.concatenate([first["input_A"], second["input_A"]])
    np.testing.assert_array_equal(graphs, graphs[np.arange(14) % 3])
    assert_same(arrays(next(batches.as_numpy_iterator())), first)


@pytest.mark.parametrize("format", ["npz", "tfds"])
def test_mixed_sizes_take_turns(project, format):
    folder = build(project, "bridges", [format], samples=9, length=[4, 6])
    records = list(project.open("clrs", config="bridges"))
    batches, _, _ = clrs.create_dataset(folder, "bridges", "train", 2)
    for rows in [0, 2], [1, 3], [4, 6], [5, 7], [8, 0], [1, 3]:
        assert arrays(next(batches))["input_A"].tolist() == [
            records[row]["input_A"].tolist() for row in rows
        ]
    chunks, _ = clrs.create_chunked_dataset(folder, "bridges", "train", 2, 5)
    assert [nodes(chunk) for chunk in itertools.islice(chunks, 4)] == [4, 6, 4, 6]


def test_each_shuffled_pass_has_every_sample_once_in_a_new_order(project):
    folder = build(project, "minimum", samples=24, length=[4, 5])
    rows = {r["input_key"].tobytes(): row for row, r in enumerate(project.open("clrs"))}

    def order(**options):
        batches = clrs.create_dataset(folder, "minimum", "train", 8, **options)[0]
        keys = [arrays(batch)["input_key"] for batch in itertools.islice(batches, 1, 6, 2)]
        return [rows[key.tobytes()] for key in np.concatenate(keys)]

    plain, shuffled = order(), order(shuffle=True)
    assert sorted(shuffled[:12]) == sorted(shuffled[12:]) == plain[:12] == [*range(1, 24, 2)]
    assert plain[:12] != shuffled[:12] != shuffled[12:]
    assert shuffled == order(shuffle=True) != order(shuffle=True, seed=1)


def test_shuffled_chunks_are_those_of_the_shuffled_batches(project):
    arguments = build(project, "quicksort", samples=7, length=5), "quicksort", "train", 3
    chunks, _ = clrs.create_chunked_dataset(*arguments, 6, shuffle=True, seed=4)
    expected = clrs.chunkify(clrs.create_dataset(*arguments, shuffle=True, seed=4)[0], 6)
    for _ in range(12):
        assert_same(arrays(next(chunks)), arrays(next(expected)))


def test_chunks_take_no_more_memory_as_lanes_drift_apart(project):
    folder = build(project, "quickselect", samples=4)
    chunks, _ = clrs.create_chunked_dataset(folder, "quickselect", "train", 4, 200)
    tracemalloc.start()
    try:
        held = []
        for _ in range(2):
            for _ in range(40):
                next(chunks)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] < 1.2 * held[0]


def test_chunks_end_when_the_batches_do():
    batches = itertools.islice(clrs.sample_batches("minimum", 2, 5), 3)
    chunks = list(clrs.chunkify(batches, 4))
    assert np.concatenate([chunk.features.is_last for chunk in chunks])[:, 0].tolist() == [
        *[0, 0, 0, 0, 1] * 2,
        *[0, 0],
    ]
    assert list(clrs.chunkify([], 4)) == []


def test_chunkify_refuses_mixed_sizes():
    with pytest.raises(ValueError, match="chunk each size on its own"):
        next(clrs.chunkify(clrs.sample_batches("minimum", 2, [4, 5]), 16))


def test_fresh_batches_differ_and_their_padding_never_shrinks():
    batches = list(itertools.islice(clrs.sample_batches("quicksort", 2, [5, 9], seed=0), 40))
    assert [nodes(batch) for batch in batches[:4]] == [5, 9, 5, 9]
    steps = [len(arrays(batch)["hint_i"]) for batch in batches[1::2]]
    assert steps == sorted(steps)
    assert len({arrays(batch)["input_key"].tobytes() for batch in batches}) == 40


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("bsf", 2), {}, "did you mean bfs"),
        (("bfs", 0), {}, "batch_size must be a positive integer"),
        (("bfs", 2, []), {}, "length must be a positive integer"),
        (("bfs", 2), {"q": 1}, "bfs has no sampler option 'q'"),
        (("graham_scan", 2, 2), {}, "needs at least 3"),
        (("floyd_warshall", 32, 5000), {}, r"need about [\d.,]+ TB of memory"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_batch(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        clrs.sample_batches(*arguments, **options)


def test_an_unbuilt_algorithm_is_named(project):
    with pytest.raises(KilnError, match="bfs"):
        clrs.create_dataset(build(project, "dfs", samples=1), "bfs", "train", 1)


def test_an_unknown_algorithm_is_a_value_error(project):
    for folder in build(project, "dfs", samples=1), project.root / "absent":
        with pytest.raises(ValueError, match=r"no algorithm 'dijkstr'.*did you mean dijkstra"):
            clrs.create_dataset(folder, "dijkstr", "train", 1)
        with pytest.raises(ValueError, match="no algorithm 'dijkstr'"):
            clrs.create_chunked_dataset(folder, "dijkstr", "train", 1, 4)


def test_fresh_batches_must_fit_the_memory_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr("datakiln.clrs.fresh.memory", lambda: 1000)
    with pytest.raises(ValueError, match=r"this machine has 1\.0 kB"):
        clrs.sample_batches("bfs", 32)


def test_reading_imports_no_framework_and_no_algorithm(project):
    folder = build(project, "bfs", ["tfds"], samples=2)
    code = """
import sys
from datakiln import clrs
next(clrs.create_chunked_dataset(sys.argv[1], "bfs", "train", 2, 4)[0])
heavy = {"jax", "tensorflow", "torch", "snakemake", "clrs", "datakiln.clrs.algorithms"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, folder], check=True)


def test_the_manuals_config_builds(project):
    project.configure(**yaml.safe_load(example("yaml", "dijkstra")))
    project.build("clrs")
    large = project.open("clrs", config="quicksort", split="large")
    assert large[0]["input_key"].shape == (128,)
    assert large[0]["input_key"].min() < 0


@pytest.mark.slow
def test_the_manuals_examples_run(project, monkeypatch):
    build(project, "bfs", ["npz", "tfds"], samples=40)
    monkeypatch.chdir(project.root)
    for library in "torch", "jax", "tensorflow_datasets":
        scope = {}
        exec(example("python", f"import {library}"), scope)
        assert set(scope["hints"]) == {"pi_h", "reach_h"}
