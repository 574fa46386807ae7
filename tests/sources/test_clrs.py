import numpy as np
import pytest

import datakiln
from datakiln.clrs import generate
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task, make_sampler
from datakiln.core.errors import KilnError
from tests.clrs.compare import arrays, assert_same

SMALL = {"train": {"samples": 6, "length": 7}}


def configure(project, **options):
    defaults = {"source": "clrs", "algorithms": ["bfs"], "splits": SMALL, "formats": ["npz"]}
    project.configure(datasets={"clrs": defaults | options})


def files(folder):
    return {
        path.name: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["djikstra"]}, "did you mean dijkstra"),
        ({"algorithms": []}, "at least one algorithm"),
        ({"splits": {"big": {"length": 9}}}, "splits.big: give samples, seed"),
        ({"splits": {"train": {"lenght": 9}}}, "did you mean length"),
        ({"splits": {"train": {"samples": 0}}}, "samples"),
        ({"splits": {"train": {"length": []}}}, "length"),
        ({"splits": {"train": {"length": [8, 1]}}}, "bfs cannot take length 1"),
        (
            {"algorithms": "all", "splits": {"train": {"length": 3}}},
            "strongly_connected_components cannot take length 3.*at least 4",
        ),
        (
            {"algorithms": "kmp_matcher", "sampler": {"all": {"length_needle": 4}}},
            "kmp_matcher cannot take length 7.*at least 9",
        ),
        ({"sampler": {"bsf": {"p": 0.1}}}, "did you mean bfs"),
        ({"sampler": {"bfs": {"low": 0}}}, "bfs has no sampler option 'low'"),
        ({"sampler": {"all": {"radius": 1}}}, "none of the algorithms takes 'radius'"),
        ({"sampler": {"bfs": {"p": 1.5}}}, "sampler of bfs: p: .*1"),
        ({"algorithms": "dijkstra", "sampler": {"all": {"low": -1}}}, "low: .*0"),
        ({"algorithms": "heapsort", "sampler": {"all": {"low": 1}}}, "must be below high"),
        ({"algorithms": "lcs_length", "sampler": {"all": {"chars": 5}}}, "chars: .*4"),
    ],
)
def test_config_errors_give_the_cure(project, options, message):
    configure(project, **options)
    with pytest.raises(KilnError, match=message):
        project.build("clrs")


@pytest.mark.parametrize(
    ("train", "resource"),
    [({"samples": 1, "length": 4000}, "memory"), ({"samples": 10**12}, "disk|free")],
)
def test_what_cannot_fit_is_refused_with_the_estimate(project, train, resource):
    configure(project, algorithms=["floyd_warshall"], splits={"train": train})
    with pytest.raises(KilnError, match=r"[\d.]+ [GT]B") as refusal:
        project.build("clrs")
    assert refusal.match(resource)
    assert not list(project.results.rglob("*.npz"))


@pytest.mark.parametrize("algorithm", PROBLEMS)
def test_estimates_are_near_the_truth(algorithm):
    recipe = Task(algorithm, make_sampler(algorithm, {}), [48], hints=True)
    rng = np.random.RandomState(0)
    runs = [generate.run(recipe, rng, 48) for _ in range(8)]
    assert 0.8 < recipe.steps(48) / max(run.steps for run in runs) < 2.5
    columns = generate.pack(recipe, runs).values()
    stored = sum(len(v) if isinstance(v, bytes) else v.nbytes for c in columns for v in c) / 8
    assert 1 / 3 < recipe.stored_bytes(48) / stored < 3


def test_one_algorithms_settings_leave_the_others_alone(project):
    configure(project, algorithms=["bfs", "dfs"])
    project.build("clrs")
    folder = project.results / "clrs/npz"
    before = files(folder / "bfs"), project.open("clrs", config="dfs")[0]["input_A"]
    configure(project, algorithms=["minimum", "dfs", "bfs"], sampler={"dfs": {"p": 1}})
    project.build("clrs")
    assert files(folder / "bfs") == before[0]
    assert project.open("clrs", config="dfs")[0]["input_A"].all()
    assert not before[1].all()


def test_a_splits_sampler_overrides_the_datasets(project):
    splits = {"train": {"samples": 2, "sampler": {"all": {"p": 0}}}, "val": None}
    configure(project, algorithms=["dfs", "minimum"], splits=splits, sampler={"dfs": {"p": 1}})
    project.build("clrs")
    assert not project.open("clrs", config="dfs", split="train")[0]["input_A"].any()
    assert project.open("clrs", config="dfs", split="val")[0]["input_A"].all()
    assert len(project.open("clrs", config="minimum", split="val")) == 32 * 64


@pytest.mark.slow
def test_without_hints_the_rest_is_the_same(project):
    source = {"source": "clrs", "splits": SMALL, "formats": ["npz"]}
    project.configure(datasets={"full": source, "bare": source | {"hints": False}})
    project.build("full_train", "bare_train")
    for algorithm in PROBLEMS:
        full, bare = (project.open(name, config=algorithm)[5] for name in ("full", "bare"))
        assert_same(bare, {name: value for name, value in full.items() if name[:5] != "hint_"})


@pytest.mark.slow
def test_mixed_sizes_match_the_reference_in_every_format(project, reference):
    algorithms, formats = ["mst_kruskal", "lcs_length"], ["npz", "tfds", "parquet", "webdataset"]
    splits = {"train": {"samples": 5, "length": [9, 4]}}
    configure(project, algorithms=algorithms, splits=splits, formats=formats)
    project.build("clrs")
    for algorithm in algorithms:
        sampler, _ = reference.build_sampler(algorithm, -1, seed=1, track_max_steps=False)
        expected = []
        for length in 9, 4, 9, 4, 9:
            sampler._kwargs["length"] = length  # its one random state, at a changing size
            expected.append(arrays(sampler.next(1)))
        steps = int(max(sample["lengths"][0] for sample in expected))
        for format in formats:
            dataset = datakiln.open(project.results / "clrs", config=algorithm, format=format)
            for record, sample in zip(dataset, expected, strict=True):
                assert_same(record, {name: unbatch(name, sample[name], steps) for name in sample})


def unbatch(name, data, steps):
    if not name.startswith("hint_"):
        return data[0]
    return np.pad(data[:, 0], [(0, steps - len(data))] + [(0, 0)] * (data.ndim - 2))


@pytest.mark.slow
def test_the_headline_target_builds_the_training_split_alone(project):
    configure(project, splits=SMALL | {"val": None}, formats=["npz", "tfds"])
    run = project.snakemake("clrs_train")
    assert run.ok, run.output
    assert (project.results / "clrs/tfds/clrs_dataset/bfs_train/1.0.0/features.json").is_file()
    assert [path.name for path in (project.results / "clrs/npz/bfs").iterdir()] == ["train"]
