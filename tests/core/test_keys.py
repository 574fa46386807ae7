import hashlib

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from datakiln.core import arrow, hashes
from datakiln.core.keys import sample_keys
from datakiln.core.schema import Field


def keys(*columns):
    return sample_keys([pa.array(column) for column in columns])[0].tolist()


def test_a_text_has_the_digest_by_which_the_last_release_dealt():
    digest = hashlib.sha256((5).to_bytes(8) + b"hello").digest()[:16]
    assert sample_keys([pa.array(["hello"])])[0].tobytes() == digest


def test_the_keys_of_numbers_and_lists_never_change():
    assert keys([20], [[1.5, None]], ["a"]) == [[8765711285665724078, 11427149741897824802]]


def test_a_key_goes_by_the_value_and_the_spelling_tells_texts_apart():
    large = 2**62 + 1
    assert keys([20, None, large]) == keys(["20.0", "NA", str(large)])
    assert keys([20, None]) == keys([20.0, np.nan]) == keys(pa.array([20, None], pa.uint8()))
    assert keys([[1, 2], None]) == keys([[1.0, 2.0], []])
    assert keys([large]) != keys([large + 1])
    found, spellings = sample_keys([pa.array(["1.10", "1.1"])])
    assert (found[0] == found[1]).all() and spellings[0] != spellings[1]


cells = st.tuples(
    st.sampled_from(["", "a", "b", "ab"]),
    st.integers(0, 2),
    st.lists(st.integers(0, 1), max_size=3),
)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=30))
def test_keys_are_equal_exactly_where_the_rows_are_whatever_their_neighbours(pairs):
    rows = [(*one, *other) for one, other in pairs]
    found = keys(*zip(*rows, strict=True))
    assert len(set(map(tuple, found))) == len(set(map(repr, rows)))
    assert keys(*zip(rows[-1], strict=True)) == found[-1:]


@given(st.lists(st.integers(0, 9), max_size=40))
def test_equal_hashes_are_found_and_told_apart(values):
    array = np.array(values, np.uint64)
    assert hashes.first_equal(array).tolist() == [values.index(value) for value in values]
    assert len(set(hashes.distinct(array))) == len(values)
    assert (hashes.distinct(array[:20]) == hashes.distinct(array)[:20]).all()


def test_columns_come_back_from_arrow_as_they_were():
    batch = {
        "name": ["a\udcff", "", "é"],
        "file": [b"\0", b"", b"x"],
        "flag": np.array([True, False, True]),
        "grid": np.arange(12, dtype="f2").reshape(3, 2, 2),
        "none": np.zeros((3, 0)),
        "ragged": [[np.arange(2)], [], [["a"], b"b"]],
    }
    stored = arrow.to_arrow(batch).slice(1)
    for name, column in batch.items():
        back = arrow.to_column(stored.column(name), stored.schema.field(name))
        assert repr(back) == repr(column[1:])


def test_a_reader_s_values_take_the_form_of_their_field():
    def read(values, *field, **more):
        array = pa.array(values)
        return arrow.to_column(array, pa.field("", array.type), Field(*field, **more))

    np.testing.assert_array_equal(read([1, None], "tensor", "float64"), [1, np.nan])
    assert read(["a", None], "text", "str") == ["a", ""]
    assert read([["a"], None], "text", "str", depth=1) == [["a"], []]
    assert read([None, None], "text", "str", depth=1) == [[], []]
    assert read([[1, 2], [3, 4]], "tensor", "int64", (2,)).shape == (2, 2)
    boxes = read([[[1, 2]], []], "tensor", "float64", (None, 2))
    assert [each.shape for each in boxes] == [(1, 2), (0, 2)]
