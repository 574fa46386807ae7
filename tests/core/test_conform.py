"""A batch is held to its schema: no value is changed in silence, and no sound one is refused."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field, text_field
from datakiln.sources.random_images import RandomImages
from tests.formats.test_contract import shards
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.golden import digest_values

WHOLE = st.sampled_from(["bool", "uint8", "int8", "uint16", "int32", "int64", "uint64"])
TRIPLE = Field("tensor", "uint8", (3,))


@pytest.mark.parametrize("format", GENERAL_FORMATS)
@pytest.mark.parametrize(("width", "fault"), [(5, r"shape \(5,\)"), (3, "300 does not fit")])
def test_300s_declared_as_uint8_are_not_published(project, monkeypatch, format, width, fault):
    def load(self, rows, schema, work):
        return {"image": np.full((len(rows["_number"]), width), 300)}

    monkeypatch.setattr(RandomImages, "_field", TRIPLE)
    monkeypatch.setattr(RandomImages, "load", load)
    data = {"source": "random_images", "count": 2, "size": 1, "formats": [format]}
    with pytest.raises(KilnError, match=rf"declares the field image as uint8 \(3,\).*{fault}"):
        project.configure(datasets={"d": data}).build("d_train")
    with pytest.raises(KilnError, match="holds no built dataset"):
        project.open("d")


@given(arrays.arrays(WHOLE | st.sampled_from(["float32", "float64"]), 2), WHOLE, st.booleans())
def test_whole_numbers_are_kept_exactly_or_refused(values, dtype, listed):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    batch, schema = {"x": list(values) if listed else values}, {"x": Field("tensor", dtype)}
    if all(low <= value <= high and value == int(value) for value in values.tolist()):
        column = conform(batch, schema, "it")["x"]
        assert (column.dtype, column.tolist()) == (dtype, values.tolist())
    else:
        with pytest.raises(KilnError, match="does not fit"):
            conform(batch, schema, "it")


@pytest.mark.parametrize(
    ("field", "column", "fault"),
    [
        (Field("tensor", "float16"), np.array([1e6]), "does not fit"),
        (Field("tensor", "int64"), np.array([2.0**63]), "does not fit"),
        (Field("tensor", "int64"), np.array([2**63], "u8"), "does not fit"),
        (Field("tensor", "int64"), ["7"], "of type str"),
        (Field("tensor", "int64"), [None], "of type object"),
        (Field("tensor", "int64", (None, None)), [[[1], [2, 3]]], "different lengths"),
        (Field("boxes", "float32", (None, 4)), [np.zeros((2, 3))], r"shape \(2, 3\)"),
        (text_field(), [b"a"], "of type bytes"),
        (Field("text", "str", depth=1), ["abc"], "not a list"),
        (Field("tensor", "int64", depth=1), [7], "not a list"),
        (TRIPLE, np.zeros((2, 3)), "2 values for 1 samples"),
    ],
)
def test_what_a_field_cannot_hold_is_refused(field, column, fault):
    with pytest.raises(KilnError, match=f"the maker declares the field x .*{fault}"):
        conform({"_row": [0], "x": column}, {"x": field}, "the maker")


def test_an_absent_field_is_refused():
    with pytest.raises(KilnError, match="it is absent"):
        conform({"y": [0]}, {"x": TRIPLE}, "it")


def test_floats_may_be_rounded():
    values = np.array([0.1, np.nan, np.inf])
    column = conform({"x": values}, {"x": Field("tensor", "float32")}, "it")["x"]
    assert column.tobytes() == values.astype("f4").tobytes()


@pytest.mark.slow
@given(shards())
def test_whatever_the_formats_hold_passes_unchanged(shard):
    schema, batches, _ = shard
    for batch in batches:
        assert digest_values(conform(batch, schema, "it")) == digest_values(batch)
