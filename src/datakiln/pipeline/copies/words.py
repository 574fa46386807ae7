"""Turns texts into hashes of their words, many texts in each NumPy call."""

import dataclasses
import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array
from datakiln.pipeline.copies.digests import mix

_PIECE = 1 << 16
"""Characters at a time. Few enough to stay in the processor's cache."""
_BASE = 0x9E3779B97F4A7C15
_MARGIN = 10
"""How far an operator may stand before its number."""

# The kinds of characters. Those from _SYMBOL on make up words.
_UNKNOWN, _SPACE, _PUNCTUATION, _SYMBOL, _LETTER, _DIGIT, _UNSPACED = range(7)
_UNSPACED_SCRIPTS = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)
"""Scripts with no spaces between words. Each of their characters counts as a word."""
_CUT = re.compile(rf"[^\W\d]\s|{_UNSPACED_SCRIPTS.pattern}{{2}}")
_OPERATORS = "-+*/%()<=>^×÷−"


@dataclasses.dataclass(frozen=True)
class Words:
    hashes: Array
    """Of the words of all texts, end to end."""
    counts: Array
    """The words in each text."""
    letters: Array
    """For each text, a digest that leaves out case, spacing and punctuation."""
    spelling: Array
    """For each text, how often it has each letter, in sixteen cells of four bits."""
    numbers: Array
    """For each text, a digest of its numbers as written: "22 - 8" is not "2 - 28" or "22 / 8"."""


def split_words(texts: Sequence[str]) -> Words:
    pieces, owners = list(texts), np.arange(len(texts))
    if max(map(len, texts)) > _PIECE:
        cut = [list(_pieces(text)) for text in texts]
        pieces, owners = [p for each in cut for p in each], owners.repeat([*map(len, cut)])
    ends = np.cumsum([len(piece) + _MARGIN for piece in pieces])
    bounds = [0, *(np.flatnonzero(np.diff(ends // _PIECE)) + 1).tolist(), len(pieces)]
    parts = [_split(pieces[start:stop]) for start, stop in itertools.pairwise(bounds)]
    hashes, counts, letters, spelling, numbers = map(np.concatenate, zip(*parts, strict=True))
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    counts, spelling = (np.add.reduceat(each, firsts) for each in (counts, spelling))
    return Words(hashes, counts, _of_whole(letters, firsts), spelling, _of_whole(numbers, firsts))


def _pieces(text: str) -> Iterator[str]:
    """Cut after a word where there is one, so that where the cuts fall changes nothing."""
    start = 0
    while len(text) - start > _PIECE:
        middle, stop = start + _PIECE // 2, start + _PIECE
        gap = _CUT.search(text, middle, stop)
        stop = gap.start() + 1 if gap else stop
        yield text[start:stop]
        start = stop
    yield text[start:]


def _of_whole(pieces: Array, firsts: Array) -> Array:
    """The hashes of texts, from each piece's hash and length."""
    hashes, lengths = pieces.T
    before = np.cumsum(lengths) - lengths
    before -= before[firsts].repeat(np.diff(firsts, append=len(pieces)))
    return np.add.reduceat(hashes * np.uint64(_BASE) ** before, firsts)


def _split(texts: Sequence[str]) -> tuple[Array, ...]:
    folded = [t.lower().replace("'", "") if t.isascii() else _fold(t) for t in texts]
    margin = "\0" * _MARGIN
    joined = margin.join(["", *folded, ""]).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, "<u4")
    bounds = columns.offsets([len(text) + _MARGIN for text in folded])
    kinds = _kinds(codes)
    in_word, alone = kinds >= _SYMBOL, kinds == _UNSPACED
    begins = in_word.copy()
    begins[1:] &= ~in_word[:-1] | alone[1:] | alone[:-1]
    places = np.flatnonzero(in_word)
    starts, text_starts = np.flatnonzero(begins.take(places)), places.searchsorted(bounds)
    written = codes.take(places)
    letters = _Polynomial(written)
    cells = np.uint64(1) << (np.append(written, np.uint32(0)) << 2 & 63)
    spelling = np.add.reduceat(cells, text_starts)[:-1] * (np.diff(text_starts) > 0)
    hashes = mix(letters.hashes(np.append(starts, len(places))), np.zeros(1, np.uint64))
    places, written = _numbers(codes, kinds)
    return (
        hashes.astype(np.uint32),
        np.diff(starts.searchsorted(text_starts)),
        letters.with_lengths(text_starts),
        spelling,
        _Polynomial(written).with_lengths(places.searchsorted(bounds)),
    )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")


@functools.cache
def _known_kinds() -> Array:
    return np.zeros(sys.maxunicode + 1, np.uint8)


def _kinds(codes: Array) -> Array:
    """Characters are looked up when first met, since all of Unicode would take a second."""
    table = _known_kinds()
    kinds = table.take(codes)
    if kinds.all():
        return kinds
    for code in np.unique(codes[kinds == _UNKNOWN]).tolist():
        table[code] = _kind(chr(code))
    return table.take(codes)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return _SPACE
    if category[0] == "P" or category in ("Cc", "Cf") or character == "`":
        return _PUNCTUATION
    if category == "Nd":
        return _DIGIT
    if _UNSPACED_SCRIPTS.match(character):
        return _UNSPACED
    return _LETTER if category[0] in "LM" else _SYMBOL


def _numbers(codes: Array, kinds: Array) -> tuple[Array, Array]:
    """The places and codes of the digits, and of the points, signs and operators beside them."""
    digits = np.flatnonzero(kinds == _DIGIT)
    starts, stops = digits[kinds[digits - 1] != _DIGIT], digits[kinds[digits + 1] != _DIGIT] + 1
    in_name = kinds[starts - 1] == _LETTER  # as in "mp3"
    starts, stops = starts[~in_name], stops[~in_name]
    before, earlier = codes[starts - 1], kinds[starts - 2]
    inner = _among(before, ".,:") & (earlier == _DIGIT)
    # The point of ".5", but not that of "No.5" or "so...5".
    leading = (before == ord(".")) & (earlier < _LETTER) & (codes[starts - 2] != ord("."))
    after = stops + (kinds[stops] == _SPACE)
    found = [columns.within(starts, stops), starts[inner | leading] - 1]
    found.append(after[codes[after] == ord("%")])
    at = starts - leading
    for _ in range(_MARGIN - 1):
        at = at - 1
        operator = _among(codes[at], _OPERATORS)
        hyphen = (codes[at] == ord("-")) & (kinds[at - 1] == _LETTER)
        outer = at - 1 - (kinds[at - 1] == _SPACE)
        in_sum = (kinds[outer] == _DIGIT) | _among(codes[outer], _OPERATORS)
        found.append(at[operator & ~hyphen & (in_sum | (codes[at] != ord("(")))])
        if not len(at := at[operator | (kinds[at] == _SPACE)]):
            break
    is_kept = np.zeros(len(codes), bool)
    is_kept[np.concatenate(found)] = True
    places = np.flatnonzero(is_kept)
    written = codes[places]
    written[places.searchsorted(starts)] += sys.maxunicode  # "22 8" is not "228"
    return places, written


def _among(codes: Array, characters: str) -> Array:
    return np.asarray((codes == np.array([*map(ord, characters)], np.uint32)[:, None]).any(axis=0))


class _Polynomial:
    """Gives the hash of any run of some values, from one running sum over them all."""

    def __init__(self, values: Array) -> None:
        powers, self._inverses = _powers(len(values).bit_length())
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum(powers[: len(values)] * values, out=self._sums[1:])

    def hashes(self, bounds: Array) -> Array:
        return np.asarray(np.diff(self._sums.take(bounds)) * self._inverses.take(bounds[:-1]))

    def with_lengths(self, bounds: Array) -> Array:
        return np.stack([self.hashes(bounds), np.diff(bounds).astype(np.uint64)], axis=1)


@functools.cache
def _powers(bits: int) -> tuple[Array, Array]:
    base, inverse = (np.full(1 << bits, n, np.uint64) for n in (_BASE, pow(_BASE, -1, 1 << 64)))
    return np.cumprod(base), np.cumprod(inverse)
