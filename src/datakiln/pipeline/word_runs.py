"""Finds runs of words in texts, whatever their case and punctuation.

A text is reduced to its letters and digits, and the places where its words start. So "well-known"
matches "well known" and "wellknown" alike. The first letters from each start are looked up in a
table, with NumPy. The few starts that pass are then compared in full, so no hash decides a match.
"""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from datakiln.core import columns
from datakiln.core.hashes import ABSENT, Lookup
from datakiln.core.schema import Array

_WIDTHS = (32, 16, 8, 4, 2, 1)
"""A run is looked up by so many first bytes: the most that it has."""
_FACTORS = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64
)
_BYTES_AT_ONCE = 1 << 18
_TABLE = bytes(
    code if code > 127 else ord(chr(code).lower() if chr(code).isalnum() else " ")
    for code in range(256)
)
_FOREIGN = re.compile(r"[^\0-\x7f]+")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""In scripts with no spaces between words, each character counts as a word."""
_JOINS = "\N{WORD JOINER}"
"""Ties a vowel mark of such a script to its letter."""
_NO_LETTERS = re.compile("[’ʼ\\u0300-\\u036f\\u0640\\u064b-\\u065f\\u0591-\\u05bd\\ufe00-\\ufe0f]")
"""Apostrophes, accents, the vowel marks of Arabic and Hebrew, and what picks an emoji's style."""


def words_of(text: str) -> bytes:
    """The text in lower case, with only spaces between its words."""
    if not text.isascii():
        text = _FOREIGN.sub(lambda run: "".join(map(_folded, run[0])), text)
        text = text.replace(f" {_JOINS}", "").replace(_JOINS, "")
    return text.encode().translate(_TABLE, b"'")


@functools.cache
def _folded(character: str) -> str:
    found = []
    for each in unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()):
        category = unicodedata.category(each)
        if _NO_LETTERS.match(each) or (category == "Cf" and each != "\N{ZERO WIDTH SPACE}"):
            continue
        if category[0] not in "LMN":
            found.append(" ")
        elif _UNSPACED.match(each):
            found.append(f"{_JOINS}{each} " if category[0] == "M" else f" {each} ")
        else:
            found.append("i" if each == "\N{LATIN SMALL LETTER DOTLESS I}" else each)
    return "".join(found)


class Runs:
    """The runs to look for, each with the number of the first item that has it."""

    def __init__(self) -> None:
        self._items: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: int, words: list[bytes], length: int) -> None:
        """Add each run of `length` of these words, or all of them if they are fewer."""
        letters, bounds = b"".join(words), columns.offsets(list(map(len, words))).tolist()
        for start, stop in zip(bounds, bounds[min(length, len(words)) :], strict=False):
            if stop > start:
                self._items.setdefault(letters[start:stop], item)

    @functools.cached_property
    def _tables(self) -> list["_Table"]:
        runs = list(self._items)
        sizes = np.fromiter(map(len, runs), np.int64, len(runs))
        blocks, starts = _blocks(b"".join(runs)), columns.offsets(sizes)[:-1]
        tables, left = [], np.ones(len(runs), bool)
        for width in _WIDTHS:
            if (own := left & (sizes >= width)).any():
                tables.append(_Table(width, _hashes(blocks, starts[own], width), sizes[own]))
            left &= ~own
        return tables

    def find(self, texts: Sequence[str]) -> dict[int, int]:
        """For each text that holds a run, by its position: the item of its first."""
        found: dict[int, int] = {}
        first = 0
        for some in columns.batched(map(words_of, texts), len, len(texts), _BYTES_AT_ONCE):
            found |= {first + at: item for at, item in self._find(some).items()}
            first += len(some)
        return found

    def _find(self, texts: list[bytes]) -> dict[int, int]:
        spaced = b" " + b" ".join(texts)
        letters = spaced.translate(None, b" ")
        is_letter = np.frombuffer(spaced, np.uint8) != ord(" ")
        edges = np.flatnonzero(np.diff(is_letter, append=False))
        begins, bounds = edges[::2], columns.offsets(edges[1::2] - edges[::2])
        ends = bounds[begins.searchsorted(np.cumsum([len(text) + 1 for text in texts]))]
        blocks, starts, matches = _blocks(letters), bounds[:-1], []
        for table in self._tables:
            for first, stop in table.candidates(blocks, starts):
                owners = ends.searchsorted(first, "right")
                is_end = bounds[bounds.searchsorted(stop).clip(max=len(starts))] == stop
                fits = is_end & (stop <= ends[owners])
                each = zip(first[fits].tolist(), stop[fits].tolist(), owners[fits], strict=True)
                matches += [
                    (start, item, int(owner))
                    for start, end, owner in each
                    if (item := self._items.get(letters[start:end])) is not None
                ]
        return {owner: item for _, item, owner in sorted(matches, reverse=True)}


class _Table:
    """The lengths of the runs that start with each hash."""

    def __init__(self, width: int, hashes: Array, sizes: Array) -> None:
        pairs = np.unique(np.rec.fromarrays([hashes, sizes]))
        distinct, first = np.unique(pairs["f0"], return_index=True)
        self._width, self._lookup, self._sizes = width, Lookup(distinct), pairs["f1"]
        self._bounds = np.append(first, len(pairs))
        bits = int(np.clip(len(distinct).bit_length() + 5, 16, 28))
        self._shift, self._seen = np.uint64(64 - bits), np.zeros(1 << bits, bool)
        self._seen[distinct >> self._shift] = True

    def candidates(self, blocks: Array, starts: Array) -> Iterator[tuple[Array, Array]]:
        """Where runs may start and end."""
        hashes = _hashes(blocks, starts, self._width)
        at = np.flatnonzero(self._seen.take((hashes >> self._shift).view(np.int64)))
        known = self._lookup.find(hashes[at])
        at, known = at[known != ABSENT], known[known != ABSENT]
        if len(at):
            low, high = self._bounds[known], self._bounds[known + 1]
            first = starts[at].repeat(high - low)
            yield first, first + self._sizes[columns.within(low, high)]


def _blocks(letters: bytes) -> Array:
    """The eight bytes from each place on, as one number."""
    padded = letters + bytes(_WIDTHS[0] + 8)
    return np.ndarray(len(letters) + _WIDTHS[0], "<u8", padded, strides=(1,))


def _hashes(blocks: Array, starts: Array, width: int) -> Array:
    hashes: Array = (blocks[starts] & np.uint64((1 << 8 * min(width, 8)) - 1)) * _FACTORS[0]
    for number in range(1, width // 8):
        hashes += blocks[8 * number :][starts] * _FACTORS[number]
    return hashes
