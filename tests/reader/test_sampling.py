"""The sampler, which needs no torch."""

import itertools
import json
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datakiln
from datakiln import KilnError
from datakiln.reader import shards
from datakiln.reader.epochs import CELLS, Epochs


@settings(max_examples=30)
@given(st.integers(1, 50), st.booleans(), st.booleans(), st.integers(0, 40))
def test_ranks_share_out_all_samples_and_resume(versions, world, shuffle, drop, stop):
    dataset, shares = datakiln.open(versions["first"]), []
    for rank in range(world):
        with mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE=str(world)):
            first, second = (dataset.sampler(5, shuffle, drop) for _ in range(2))
            first.set_epoch(3)
            whole = list(first)
            first.set_epoch(3)
            seen = list(itertools.islice(first, stop))
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            second.set_epoch(3)
            assert seen + list(second) == whole
            assert len(first) == len(whole) == len(list(second))
            shares.append(whole)
    rows = [row for share in shares for row in share]
    assert len(set(rows)) == (40 - 40 % world if drop else 40)
    assert max(map(len, shares)) - min(map(len, shares)) <= (not drop and not shuffle)
    assert len(rows) - len(set(rows)) == (-40 % world if shuffle and not drop else 0)
    assert shuffle or rows == sorted(rows)


def epoch_of(dataset, epoch):
    sampler = dataset.sampler()
    sampler.set_epoch(epoch)
    return list(sampler)


def test_each_pass_that_begins_is_the_next_epoch(versions):
    dataset = datakiln.open(versions["first"])
    sampler = dataset.sampler()
    iter(sampler), sampler.state_dict()
    assert [list(sampler) for _ in range(2)] == [epoch_of(dataset, 0), epoch_of(dataset, 1)]
    assert next(iter(sampler)) == epoch_of(dataset, 2)[0]
    assert list(sampler) == epoch_of(dataset, 3) != epoch_of(dataset, 0)
    sampler.set_epoch(7)
    assert [list(sampler) for _ in range(2)] == [epoch_of(dataset, 7), epoch_of(dataset, 8)]


@pytest.mark.parametrize("stop", [13, 40, 41])
def test_a_resumed_sampler_goes_on_as_the_first_would(versions, stop):
    dataset = datakiln.open(versions["first"])
    first, second = dataset.sampler(), dataset.sampler()
    list(first)
    seen = list(itertools.islice(first, stop))
    second.load_state_dict(first.state_dict())
    wanted = [epoch_of(dataset, 1)[len(seen) :], epoch_of(dataset, 2), epoch_of(dataset, 3)]
    wanted = [each for each in wanted if each]
    assert [list(second) for _ in wanted] == wanted


def test_batches_without_a_seed_go_on_to_new_shuffles(versions):
    def orders(dataset, **options):
        return [batch["text"] for batch in dataset.batches(40, shuffle=True, **options)]

    dataset = datakiln.open(versions["first"])
    seeded = orders(dataset, seed=0, repeat=3)
    assert orders(dataset) + orders(dataset, repeat=2) == seeded
    assert len(set(map(tuple, seeded))) == 3


@given(st.lists(st.tuples(st.permutations(range(3)), st.integers(1, 3)), max_size=6))
def test_workers_agree_on_the_pass_in_whatever_order_they_start_or_fail_to(passes):
    epochs = Epochs(np.zeros(CELLS, np.int64))
    for number, (workers, started) in enumerate(passes, 1):
        assert {epochs.join(worker, number) for worker in workers[:started]} == {number}


def test_a_shuffle_goes_through_a_few_shards_at_a_time(versions, monkeypatch):
    monkeypatch.setattr(shards, "_MOST_OPEN", 2)
    sampler, orders = datakiln.open(versions["first"]).sampler(), set()
    for epoch in range(3):
        sampler.set_epoch(epoch)
        orders.add(rows := tuple(sampler))
        assert len({row // 10 for row in rows[:20]}) == 2
    assert len(orders) == 3


def test_a_new_epoch_is_whole_after_a_state_was_loaded(versions):
    sampler = datakiln.open(versions["first"]).sampler()
    list(sampler)
    sampler.load_state_dict(sampler.state_dict())
    sampler.set_epoch(1)
    assert len(list(sampler)) == 40


def test_an_epoch_is_not_resumed_on_other_data_or_with_another_seed(versions):
    state = datakiln.open(versions["first"]).sampler(seed=0).state_dict()
    with pytest.raises(KilnError, match="this changed: data, seed"):
        datakiln.open(versions["edited"]).sampler(seed=1).load_state_dict(state)
