"""Reduces a text to three sketches of a fixed size, from which two texts' differences can be read.

- `tally` has a cell for each hash of a word. It counts those words, and sums the hashes of the
  words that follow them. What two texts share cancels out, however long it is. A cell that differs
  in its count has a word that one text lacks, and one that differs only in its sum is a *fork*:
  both have the word, and go on differently.
- `spans` has a bit for each hash of eight words in a row, which each such span flips. Two texts
  differ in as many bits as their differences disturb spans: more where those lie far apart.
- `minima` is a one-permutation MinHash of the pairs of neighbouring words. Each value's high byte
  stands for the pair, and its low byte for the words after it. It measures large differences.
"""

from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array
from datakiln.pipeline.copies.scratch import chunks
from datakiln.pipeline.copies.words import Words

CELLS = 128
COUNT = 0xF
"""The bits of a cell that count."""
SPAN_BITS = 512
MINIMA = 64
EMPTY = 0xFF
"""The high byte of a minimum that no pair of words fell to."""

_SPAN = 8
_CONTEXT = 32
_BLOCK = 1 << 15


def sketch_parts(fields: int) -> list[Any]:
    """The parts of a signature's type."""
    return [
        ("tally", "<u2", (fields, CELLS)),
        ("spans", "<u8", (fields, SPAN_BITS // 64)),
        ("minima", "<u2", (fields, MINIMA)),
        ("spelling", "<u8", (fields,)),
        ("words", "<u4", (fields,)),
    ]


def sketch(words: Words) -> dict[str, Array]:
    """The values of `sketch_parts` for one field."""
    count = len(words.counts)
    tally = np.zeros(count * CELLS, np.uint16)
    spans = np.zeros(count * SPAN_BITS // 64, np.uint64)
    minima = np.full(count * MINIMA, 0xFFFFFFFF, np.uint32)
    # Blanks lie between the texts, so an edit at an end disturbs as many spans as any other.
    blanks = np.repeat(columns.offsets(words.counts), [_SPAN - 1] * count + [_CONTEXT + 1])
    stream = np.insert(words.hashes, blanks, 0)
    bounds = columns.offsets(words.counts + _SPAN - 1)
    for part in chunks(int(bounds[-1]), _BLOCK):
        size, hashes = part.stop - part.start, stream[part.start : part.stop + _CONTEXT + 1]
        first, last = bounds.searchsorted([part.start, part.stop - 1], "right") - 1
        edges = bounds[first : last + 2] - part.start
        lengths = np.diff(edges.clip(0, size))
        texts = np.arange(first, last + 1).repeat(lengths)
        pairs = _scramble(hashes[:-1] * np.uint32(0x9E3779B1) + hashes[1:])
        sums = np.zeros(len(hashes), np.uint32)
        np.cumsum(pairs, out=sums[1:])
        pairs = pairs[:size]

        counted = pairs.astype(np.uint16) & ~np.uint16(COUNT) | 1
        np.add.at(tally, texts * CELLS + (hashes[:size] & CELLS - 1), counted)

        bits = (sums[_SPAN - 1 : size + _SPAN - 1] - sums[:size]) >> 23
        flips = np.uint64(1) << (bits & 63)
        np.bitwise_xor.at(spans, texts * (SPAN_BITS // 64) + (bits >> 6), flips)

        stops = np.minimum(np.arange(_CONTEXT, size + _CONTEXT), edges[1:].repeat(lengths))
        values = pairs & 0xFFFFFF00 | (sums.take(stops) - sums[:size]) >> 24
        values[pairs == 0] = 0xFFFFFFFF  # two blanks
        np.minimum.at(minima, texts * MINIMA + (pairs & MINIMA - 1), values)
    return {
        "tally": tally.reshape(count, -1),
        "spans": spans.reshape(count, -1),
        "minima": minima.astype(np.uint16).reshape(count, -1),
        "spelling": words.spelling,
        "words": words.counts,
    }


def _scramble(values: Array) -> Array:
    values ^= values >> 16
    values *= np.uint32(0x85EBCA6B)
    values ^= values >> 13
    return values
