"""The `steps` encoding, which is a format on disk."""

import struct

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datakiln.core.encodings import steps
from datakiln.core.schema import Field

SHAPES = arrays.array_shapes(min_dims=0, max_dims=2, max_side=4)


def padded(value, length):
    return np.pad(value, [(0, length - len(value))] + [(0, 0)] * (value.ndim - 1))


@given(st.data(), SHAPES, st.sampled_from(["bool", "int8", "int32", "int64", "float32"]))
def test_values_come_back_padded(data, shape, dtype):
    one = arrays.arrays(dtype, st.integers(1, 300).map(lambda count: (count, *shape)))
    values = data.draw(st.lists(one, min_size=1, max_size=4))
    field = Field("tensor", "float32" if dtype == "float32" else "int64", (300, *shape))
    # Values that were encoded apart may have different number types.
    encoded = steps.encode(values) + [steps.encode([value])[0] for value in values]
    expected = np.array([padded(value, 300) for value in values * 2], field.dtype)
    np.testing.assert_array_equal(steps.decode(encoded, field), expected, strict=True)


@given(st.data(), SHAPES, st.lists(st.integers(1, 200), min_size=1, max_size=4))
def test_indices_come_back_one_hot_at_their_own_widths(data, shape, widths):
    values = [
        data.draw(arrays.arrays(int, (1 + width % 5, *shape), elements=st.integers(0, width - 1)))
        for width in widths
    ]
    decoded = steps.decode(steps.encode(values, widths), Field("tensor", "int8", (5, *shape, None)))
    for found, value, width in zip(decoded, values, widths, strict=True):
        np.testing.assert_array_equal(found, padded(np.eye(width)[value], 5))


def test_without_a_fixed_number_of_steps_nothing_is_padded():
    values = [np.arange(6).reshape(3, 2), np.ones((1, 2), int), np.eye(3, dtype=int)]
    decoded = steps.decode(steps.encode(values), Field("tensor", "int64", (None, None)))
    assert [value.tolist() for value in decoded] == [value.tolist() for value in values]


def test_the_bytes_are_as_documented():
    pointers = struct.pack("<IcBBI", 3, b"b", 0, 1, 2) + bytes([2, 7, 1, 8, 3, 1])
    assert steps.encode([np.array([[7, 1], [7, 1], [8, 1]])]) == [pointers]
    one_hot = struct.pack("<IcBBI", 2, b"h", 1, 1, 400) + struct.pack("<Bh", 2, 300)
    assert steps.encode([np.array([300, 300])], [400]) == [one_hot]
