"""The sampler, which needs no torch."""

import itertools
import json
import os
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datakiln
from datakiln import KilnError
from datakiln.reading import shards


@settings(max_examples=30)
@given(st.integers(1, 50), st.booleans(), st.booleans(), st.integers(0, 40))
def test_ranks_share_out_each_sample_once_and_resume(versions, world, shuffle, drop, stop):
    dataset, shares = datakiln.open(versions["first"]), []
    for rank in range(world):
        with mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE=str(world)):
            first, second = (dataset.sampler(5, shuffle, drop) for _ in range(2))
            first.set_epoch(3)
            whole = list(first)
            seen = list(itertools.islice(first, stop))
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            assert seen + list(second) == whole
            assert len(first) == len(whole) == len(list(second))
            shares.append(whole)
    rows = [row for share in shares for row in share]
    assert len(set(rows)) == len(rows) == (40 - 40 % world if drop else 40)
    assert max(map(len, shares)) - min(map(len, shares)) <= (not drop)
    assert shuffle or rows == sorted(rows)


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
