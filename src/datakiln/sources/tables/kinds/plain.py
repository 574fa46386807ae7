"""Texts, and yes or no."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import arrow
from datakiln.core.schema import Array, Field, text_field
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables.cells import HUGE_CELL, LONGEST_CELL, Unreadable, as_text, undecoded
from datakiln.sources.tables.kinds.base import Cells, Converter, Seen, Settled
from datakiln.sources.tables.leaves import buffers, is_blank

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_800)
"""In seconds since 1970."""
_TIDY_TIME = (
    (r"(\.\d{6})000", r"\1"),
    (r"\.000000($|[-+Z])", r"\1"),
    (r"Z$", "+00:00"),
    (r"([-+]\d\d)(\d\d)$", r"\1:\2"),
    (r" 00:00:00$", ""),
)
"""Spells a time alike whatever its unit: as Python does, or with nanoseconds if it has any."""


class Text(Converter):
    def __init__(self, name: str, compose: bool = False, required: bool = False) -> None:
        super().__init__(name)
        self._compose, self._required = compose, required

    def convert(self, values: Any, cells: Cells) -> Any:
        texts = spelled(values, self.name, cells)
        bounds, codes = buffers(texts)
        for at in np.flatnonzero(np.diff(bounds) > LONGEST_CELL).tolist():
            if pc.utf8_length(texts.slice(at, 1))[0].as_py() > LONGEST_CELL:
                cells.fault(at, HUGE_CELL)
        for at in np.flatnonzero(is_blank(texts)).tolist() if self._required else ():
            self.fault(cells, at, "", "")
        if self._compose and codes.max(initial=0) >= 0x80:
            return pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()])
        return texts

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        return Settled(text_field())


class Bool(Converter):
    def convert(self, values: Any, cells: Cells) -> Any:
        if values.type == pa.bool_() and not values.null_count:
            return values
        spellings, codes = distinct(spelled(values, self.name, cells))
        truths = [_TRUTH.get(cell.strip().lower()) for cell in spellings]
        for at in np.flatnonzero(np.array([truth is None for truth in truths], bool)[codes]):
            self.fault(cells, at, spellings[codes[at]], "is neither true nor false")
        return arrow.from_numpy(np.array(truths, bool)[codes])

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        return Settled(Field("tensor", "bool"))


def distinct(texts: Any) -> tuple[list[str], Array]:
    """Each text once, in the order of coming, and each value's position among those."""
    encoded = texts.dictionary_encode()
    return encoded.dictionary.to_pylist(), arrow.numbers(encoded.indices)


def is_binary(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or (
        isinstance(kind, pa.FixedSizeBinaryType) and not pa.types.is_decimal(kind)
    )


def spelled(values: Any, name: str, cells: Cells) -> Any:
    """Values of any type as strings, of which an empty one stands for a null."""
    kind = values.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        texts = _times(values)
    elif pa.types.is_floating(kind):
        numbers = values.cast(pa.float32()) if kind == pa.float16() else values
        texts = pc.if_else(pc.is_nan(numbers), None, _floats(numbers))
    elif pa.types.is_duration(kind):
        counts, scale = values.cast(pa.int64()).to_pylist(), _A_SECOND[kind.unit]
        texts = pa.array([_duration(count, scale) for count in counts], pa.string())
    elif isinstance(kind, pa.BaseExtensionType):
        texts = pa.array(list(map(as_text, values.to_pylist())), pa.string())
    elif is_binary(kind):
        decoded = [(each or b"").decode(errors="surrogateescape") for each in values.to_pylist()]
        for at in (at for at, text in enumerate(decoded) if UNDECODED.search(text)):
            cells.fault(at, undecoded(name))
            decoded[at] = ""
        texts = pa.array(decoded, pa.string())
    else:
        texts = values if kind == pa.string() else values.cast(pa.string())
    return texts.fill_null("") if texts.null_count else texts


def _floats(numbers: Any) -> Any:
    """Arrow writes a long whole number, such as an id, with an exponent."""
    whole = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 1e16))
    digits = pc.if_else(whole, numbers, None).cast(pa.int64(), safe=False).cast(pa.string())
    return pc.coalesce(digits, numbers.cast(pa.string()))


def _times(values: Any) -> Any:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    unit, (first, last) = values.type.unit, _YEARS_1_TO_9999
    for count in pc.min_max(values.cast(pa.int64())).as_py().values():
        if not first <= (count or 0) // _A_SECOND[unit] < last:
            raise Unreadable("has a date outside the years 1 to 9999. Export it as text.")
    texts = values.cast(pa.timestamp("ns" if unit == "ns" else "us", values.type.tz))
    texts = texts.cast(pa.string())
    for pattern, replacement in _TIDY_TIME:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _duration(count: int | None, scale: int) -> str:
    """As ISO 8601 has it, which pandas reads."""
    if count is None:
        return ""
    seconds, rest = divmod(abs(count), scale)
    fraction = f".{rest * 10**9 // scale:09}".rstrip("0") if rest else ""
    return f"{'-' * (count < 0)}PT{seconds}{fraction}S"
