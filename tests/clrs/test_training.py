"""The data set-up of dm-clrs's training script, against that script."""

import functools
import importlib
import itertools
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from datakiln import clrs
from tests.clrs.compare import arrays, as_theirs, assert_same
from tests.clrs.manual import example

pytestmark = pytest.mark.filterwarnings("ignore:jax.nn.one_hot input")  # in dm-clrs


@pytest.fixture
def script(reference, monkeypatch):
    run = importlib.import_module("clrs.examples.run")
    flags = {name: run.FLAGS[name].value for name in run.FLAGS}
    monkeypatch.setattr(run, "FLAGS", SimpleNamespace(**flags | {"dataset_path": "data"}))
    monkeypatch.setattr(run, "requests", None)  # so that nothing can be downloaded
    return run


def described(batch):
    stages = batch.features.inputs, batch.features.hints, batch.outputs
    return [[(p.name, p.location, p.type_, p.data.dtype) for p in points] for points in stages]


@pytest.mark.slow
@pytest.mark.parametrize("enforce", [True, False])
@pytest.mark.parametrize("algorithm", clrs.SPECS)
def test_processing_matches(reference, script, algorithm, enforce):
    def process(library, batches):
        spec = library.SPECS[algorithm]
        batches = library.process_random_pos(batches, np.random.RandomState(7))
        if algorithm in script.PRED_AS_INPUT_ALGOS:
            spec, batches = library.process_pred_as_input(spec, batches)
        return library.process_permutations(spec, batches, enforce)

    given = list(itertools.islice(clrs.sample_batches(algorithm, 3, 7, seed=2), 2))
    spec, ours = process(clrs, given)
    their_spec, theirs = process(reference, (as_theirs(reference, batch) for batch in given))
    assert list(spec.items()) == list(their_spec.items())
    for batch, expected in zip(list(ours), itertools.islice(theirs, 2), strict=True):
        assert described(batch) == described(expected)
        assert_same(arrays(batch), arrays(expected))


def test_processing_leaves_its_batches_alone():
    batch = next(clrs.sample_batches("minimum", 2, 4))
    next(clrs.process_random_pos([batch], np.random.default_rng(0)))
    assert arrays(batch)["input_pos"].tolist() == [[0, 0.25, 0.5, 0.75]] * 2


def test_an_order_that_changes_is_no_input():
    batches = clrs.sample_batches("heapsort", 2, 6, seed=0)
    with pytest.raises(ValueError, match="pred_h changes"):
        next(clrs.process_pred_as_input(clrs.SPECS["heapsort"], batches)[1])


def test_chunks_come_too_late_for_random_positions():
    chunks = clrs.chunkify(clrs.sample_batches("minimum", 2, 4), 3)
    with pytest.raises(ValueError, match="process the batches first"):
        next(clrs.process_random_pos(chunks, np.random.RandomState(0)))


@pytest.fixture
def set_up(project):
    scope = {}
    exec(example("python", "def set_up"), scope)

    def build_and_set_up(algorithm):
        splits = {"test": {"samples": 32, "length": 6}}
        config = {"source": "clrs", "algorithms": algorithm, "splits": splits}
        project.configure(datasets={"clrs": config | {"formats": ["tfds"]}}).build("clrs_test")
        return scope["set_up"](algorithm, np.random.RandomState(5), batch_size=2)

    return build_and_set_up


def without_padding(batch):
    steps = int(max(batch.features.lengths))
    return {n: data[:steps] if n.startswith("hint_") else data for n, data in arrays(batch).items()}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["insertion_sort", "kmp_matcher", "mst_kruskal"])
def test_the_manuals_set_up_is_the_scripts(reference, script, set_up, monkeypatch, algorithm):
    spec, train, val, test = set_up(algorithm)
    link = example("sh", "ln -s").splitlines()[0]
    subprocess.run(link, shell=True, check=True)
    # Without the 1,000 samples that guess the padding, even the samples are the same.
    at_once = functools.partial(reference.build_sampler, track_max_steps=False)
    monkeypatch.setattr(reference, "build_sampler", at_once)
    monkeypatch.setitem(reference.CLRS_30_ALGS_SETTINGS[algorithm], "num_samples_multiplier", 1)
    theirs = script.create_samplers(
        np.random.RandomState(5),
        [4, 7, 11, 13, 16],
        algorithms=[algorithm],
        train_batch_size=2,
        val_batch_size=2,
    )
    their_train, their_val, val_count, their_test, _, their_spec = (one for (one,) in theirs)
    assert spec == their_spec
    for _ in range(7):
        assert_same(without_padding(next(train)), without_padding(next(their_train)))
    assert_same(arrays(next(test)), arrays(next(their_test)))

    def problem(batch):
        inputs = [point for point in batch.features.inputs if point.name != "pos"]
        return sorted((point.name, point.data.astype("float32").tobytes()) for point in inputs)

    ours = list(itertools.islice(val, val_count))
    assert problem(ours[0]) == problem(ours[val_count // 2]) != problem(ours[val_count // 4])
    pool = {arrays(b)["lengths"][k] for b in ours for k in range(2)}
    batch = arrays(next(their_val))
    assert set(batch["lengths"]) <= pool
    assert batch["input_pos"].shape == arrays(ours[0])["input_pos"].shape
