"""Other seeds, lengths and options, against dm-clrs as it runs."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datakiln import clrs
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import make_sampler
from tests.clrs.compare import arrays, as_theirs, assert_same

# The warning is in dm-clrs.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional")]

PROBABILITY = st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.8, 1.0])
OPTIONS = {
    "low": st.sampled_from([0.0, 0.25]),
    "high": st.sampled_from([0.5, 1.0, 30.0]),
    "p": st.lists(PROBABILITY, min_size=1, max_size=3),
    "eps": PROBABILITY,
    "k": st.integers(1, 5),
    "chars": st.integers(1, 4),
    "length_2": st.integers(1, 9),
    "length_needle": st.integers(-6, 6).filter(bool),
    "max_deadline": st.integers(1, 20),
    "origin_x": st.floats(-5, 5),
    "origin_y": st.floats(-5, 5),
    "radius": st.floats(0.1, 10),
}
NO_NEGATIVE_WEIGHTS = {"bellman_ford", "dijkstra", "floyd_warshall", "mst_kruskal", "mst_prim"}


def options_of(algorithm):
    strategies = dict(OPTIONS)
    if algorithm not in NO_NEGATIVE_WEIGHTS:
        strategies["low"] |= st.just(-2.0)
    fields = PROBLEMS[algorithm].sampler.model_fields
    return st.fixed_dictionaries({}, optional={name: strategies[name] for name in fields})


def test_specs_are_the_references(reference):
    assert set(clrs.SPECS) == set(reference.CLRS_30_ALGS_SETTINGS)
    for algorithm, spec in clrs.SPECS.items():
        assert list(spec.items()) == list(reference.SPECS[algorithm].items())


@pytest.mark.parametrize("algorithm", PROBLEMS)
@settings(max_examples=30, deadline=None)
@given(data=st.data(), seed=st.integers(0, 2**32 - 1), extra=st.integers(0, 12))
def test_samples_match(reference, algorithm, data, seed, extra):
    options = data.draw(options_of(algorithm))
    length = make_sampler(algorithm, options).shortest() + extra
    sampler, _ = reference.build_sampler(algorithm, 3, length=length, seed=seed, **options)
    ours = next(clrs.sample_batches(algorithm, 3, length, seed=seed, **options))
    assert_same(arrays(ours), arrays(sampler.next()))


def test_fresh_batches_continue_the_random_state(reference):
    sampler, _ = reference.build_sampler("dijkstra", 12, length=6, seed=5)
    batches = itertools.islice(clrs.sample_batches("dijkstra", 4, 6, seed=5), 3)
    ours = np.concatenate([arrays(batch)["input_A"] for batch in batches])
    np.testing.assert_array_equal(ours, arrays(sampler.next())["input_A"].astype("float32"))


@pytest.mark.parametrize("algorithm", ["quickselect", "bfs", "lcs_length", "segments_intersect"])
@settings(max_examples=10, deadline=None)
@given(lanes=st.integers(1, 4), chunk_length=st.sampled_from([1, 2, 5, 16, 70]))
def test_chunks_match(reference, algorithm, lanes, chunk_length):
    def batches():
        return clrs.sample_batches(algorithm, lanes, 8, seed=chunk_length)

    converted = (as_theirs(reference, batch) for batch in batches())
    ours, theirs = (
        clrs.chunkify(batches(), chunk_length),
        reference.chunkify(converted, chunk_length),
    )
    for _ in range(8):
        assert_same(arrays(next(ours)), arrays(next(theirs)))


@pytest.fixture
def built(project):
    splits = {"train": {"samples": 10, "length": 6}}
    config = {"source": "clrs", "algorithms": ["bfs", "quicksort"], "splits": splits}
    project.configure(datasets={"clrs": config | {"formats": ["npz", "tfds"]}})
    project.build("clrs_train")
    return project.results / "clrs"


@pytest.mark.parametrize("algorithm", ["bfs", "quicksort"])
def test_loaders_match_the_references_on_our_files(reference, built, algorithm):
    for format in ("npz", "tfds"):
        theirs, count, spec = reference.create_dataset(built / "tfds", algorithm, "train", 4)
        ours, *rest = clrs.create_dataset(built / format, algorithm, "train", 4)
        assert rest == [count, spec]
        theirs = theirs.as_numpy_iterator()
        for _ in range(6):
            assert_same(arrays(next(ours)), arrays(next(theirs)))

        theirs, _ = reference.create_chunked_dataset(built / "tfds", algorithm, "train", 4, 7)
        ours, _ = clrs.create_chunked_dataset(built / format, algorithm, "train", 4, 7)
        for _ in range(20):
            assert_same(arrays(next(ours)), arrays(next(theirs)))


@pytest.mark.filterwarnings("ignore:jax.nn.one_hot input")
def test_the_baseline_model_trains_from_either_loader(reference, built):
    import jax

    theirs, _, spec = reference.create_dataset(built / "tfds", "bfs", "train", 4)
    ours, _, _ = clrs.create_dataset(built / "npz", "bfs", "train", 4)
    losses = []
    for batch in next(theirs.as_numpy_iterator()), next(ours):
        model = reference.models.BaselineModel(
            [spec],
            [batch],
            reference.get_processor_factory("mpnn", use_ln=False, nb_triplet_fts=0),
            hidden_dim=8,
            encode_hints=True,
        )
        model.init([batch.features], seed=0)
        losses.append([float(model.feedback(jax.random.PRNGKey(0), batch)) for _ in range(2)])
    assert losses[0][1] < losses[0][0]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
