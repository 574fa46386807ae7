import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from datakiln.pipeline import split_methods

class_sizes = st.lists(st.integers(2, 40), min_size=2, max_size=8)
fractions = st.sampled_from([0.07, 0.1, 0.15, 0.2, 0.25, 1 / 3, 0.5, 0.7])
seeds = st.integers(0, 2**32 - 1)


def labels_of(sizes, seed):
    return np.random.RandomState(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))


@given(class_sizes, fractions, seeds)
def test_one_split_has_scikit_learns_members_and_order(sizes, fraction, seed):
    labels = labels_of(sizes, seed)
    held = np.ceil(fraction * len(labels))
    assume(min(held, len(labels) - held) >= len(sizes))  # else scikit-learn refuses
    train, val = train_test_split(
        np.arange(len(labels)), stratify=labels, test_size=fraction, random_state=seed
    )
    splits = split_methods.split_randomly(labels, {"val": fraction}, seed)
    assert splits["train"].tolist() == train.tolist()
    assert splits["val"].tolist() == val.tolist()


@given(st.integers(5, 200), fractions, seeds)
def test_unlabelled_split_is_scikit_learns_too(count, fraction, seed):
    train, val = train_test_split(np.arange(count), test_size=fraction, random_state=seed)
    splits = split_methods.split_unlabelled(count, {"val": fraction}, seed)
    assert (splits["train"].tolist(), splits["val"].tolist()) == (train.tolist(), val.tolist())


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), seeds)
def test_several_splits_partition_the_samples_and_keep_the_balance(sizes, seed):
    labels = labels_of(sizes, seed)
    splits = split_methods.split_randomly(labels, {"test": 0.2, "val": 0.1}, seed)
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(labels)))
    for k, size in enumerate(sizes):
        in_test = (labels[splits["test"]] == k).sum()
        assert in_test == 0 if size <= 2 else abs(in_test - 0.2 * size) < 2


@given(st.sets(st.binary(max_size=6), min_size=2, max_size=60), st.data(), seeds)
def test_new_data_moves_no_sample_under_hash(keys, data, seed):
    keys = data.draw(st.permutations(sorted(keys)))

    def sides(some):
        return dict(
            zip(
                some,
                split_methods.sides_by_hash(some, {"test": 0.3, "val": 0.3}, seed),
                strict=True,
            )
        )

    assert sides(keys[::2]).items() <= sides(keys).items()


def test_hash_meets_the_fractions_roughly():
    sides = split_methods.sides_by_hash([b"%d" % k for k in range(20_000)], {"a": 0.1, "b": 0.3}, 0)
    assert np.bincount(sides) / 20_000 == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=30), seeds)
def test_a_group_stays_on_one_side_and_no_side_is_empty(sizes, seed):
    groups = labels_of(sizes, seed)
    labels, known = (
        np.random.RandomState(seed).randint(3, size=len(groups)),
        np.full(len(groups), -1),
    )
    sides = split_methods.sides_of_groups(groups, labels, known, {"test": 0.2, "val": 0.1}, seed)
    assert len(set(zip(groups, sides, strict=True))) == len(sizes)
    assert set(sides) == {0, 1, 2}


def test_groups_meet_each_class_s_share():
    random = np.random.RandomState(0)
    groups = labels_of(random.randint(1, 12, size=500), 0)
    labels, known = (groups % 10 == 0).astype(int), np.full(len(groups), -1)
    val = split_methods.sides_of_groups(groups, labels, known, {"val": 0.2}, 1) == 0
    assert np.bincount(labels[val]) / np.bincount(labels) == pytest.approx([0.2, 0.2], abs=0.02)


@given(st.lists(st.integers(20, 80), min_size=1, max_size=5), st.integers(1, 30), seeds)
def test_new_samples_are_dealt_toward_the_sizes_and_the_balance(sizes, step, seed):
    labels, fractions = labels_of(sizes, seed), {"test": 0.2, "val": 0.1}
    sides = np.zeros(0, int)
    for stop in [*range(10, len(labels), step), len(labels)]:
        known, seen = np.append(sides, [-1] * (stop - len(sides))), labels[:stop]
        new = np.arange(stop - len(sides))
        dealt = split_methods.sides_toward(
            new, seen, (np.arange(stop), seen), known, fractions, seed
        )
        sides = np.append(sides, dealt)
        assert set(seen[sides == 2]) == set(seen)
    for side, fraction in enumerate(fractions.values()):
        assert abs((sides == side).sum() - fraction * len(labels)) <= 2
        held = np.bincount(labels[sides == side], minlength=len(sizes))
        assert step < 10 or np.abs(held - fraction * np.array(sizes)).max() < 4


@given(st.lists(st.integers(0, 9), min_size=10, max_size=60))
def test_equal_times_stay_on_one_side_and_later_sides_are_later(times):
    times = np.array(times, float)
    assume(len(set(times)) >= 3)
    sides = split_methods.sides_by_time(times, {"test": 0.2, "val": 0.2})
    test, val, train = (times[sides == side] for side in range(3))
    assert train.max() < val.min() and val.max() < test.min()
