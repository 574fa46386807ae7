"""Finds texts that are written alike, or that share most of their words."""

import hashlib
import itertools
import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.digests import mix, utf8

SKETCH = 128
"""Bytes in a text's sketch: one from each of as many MinHash values."""
_CHUNK = 1 << 14
_PARTNERS = 8

# Shares of the values in two sketches. They estimate shares of the two texts' terms.
_SIMILAR = 0.5
"""Of the values that are not boilerplate."""
_ALL_BUT_EQUAL = 0.85
"""Of all values. The edited copies of one text make its words look like boilerplate."""

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts with no spaces between words. Each of their characters counts as a word."""
_WORD = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")
_NUMBERS = re.compile(
    r"""
    (?:(?<![\w.])\.)? \d+ (?:[.,:]\d+)*     # with the point of ".5", but not that of "No.5"
    | [-*/%()] (?=[-+*/()\s]{0,8}\.?\d)     # before a number
    | (?:(?<=\d)|(?<=\d\s)) [)%]            # after one
    """,
    re.VERBOSE,
)
"""Numbers, and the punctuation beside them that is a sign, an operator or a bracket."""


class _Spaces(dict[int, int]):
    """A table for `str.translate` that makes spaces of punctuation and invisible characters."""

    def __missing__(self, code: int) -> int:
        category = unicodedata.category(chr(code))
        gap = category[0] in "PZ" or category in ("Cc", "Cf") or chr(code) == "`"
        self[code] = ord(" ") if gap else code
        return self[code]


_SPACES = _Spaces()
_ASCII_SPACES = bytes(_SPACES[code] for code in range(256))


def _words(text: str) -> list[bytes]:
    if text.isascii():
        return text.encode().lower().translate(_ASCII_SPACES).split()
    spaced = unicodedata.normalize("NFKC", text).casefold().translate(_SPACES)
    return [utf8(word) for word in _WORD.findall(spaced)]


def plain_text(text: str) -> bytes:
    """A text less its case, spacing and punctuation. One that has nothing else is left whole.

    Its numbers follow as they are written, since "22 - 8" is neither "2 - 28" nor "22 / 8".
    """
    numbers = _NUMBERS.findall(unicodedata.normalize("NFKC", text))
    return b" ".join([b"".join(_words(text)) or utf8(text), *map(utf8, numbers)])


def _terms(text: str) -> list[bytes]:
    """The words, and each two in a row. A text that is much of it numbers is a single term."""
    words = _words(text)
    if 3 * sum(word[:1].isdigit() for word in words) >= len(words):  # "3+4" is one word
        return [plain_text(text)]
    return [*{*words, *map(b" ".join, itertools.pairwise(words))}]


def sketches(texts: Sequence[str]) -> Array:
    from datasketch import MinHash

    minhash = MinHash(SKETCH, seed=1, hashfunc=zlib.crc32, scheme="affine32")
    made = np.empty((len(texts), SKETCH), np.uint8)
    for row, terms in enumerate(map(_terms, texts)):
        if len(terms) == 1:  # 32 bits would be too few to keep 100,000 such texts apart
            made[row] = np.frombuffer(hashlib.shake_128(terms[0]).digest(SKETCH), np.uint8)
            continue
        minhash.clear()
        for start in range(0, len(terms), _CHUNK):
            minhash.update_batch(terms[start : start + _CHUNK])
        # Not the lowest bytes, which all follow from the lowest byte of each term's hash.
        made[row] = (minhash.hashvalues.astype(np.uint32) * np.uint32(0x9E3779B1)) >> 24
    return made


def equal_pairs(keys: Array, partners: int = _PARTNERS) -> Array:
    """Each position, as (P, 2), with the next few that have its key."""
    order = np.argsort(keys, kind="stable")
    keys, pairs = keys[order], []
    for step in range(1, partners + 1):
        same = np.flatnonzero(keys[step:] == keys[:-step])
        pairs.append(np.stack([order[same], order[same + step]], axis=1))
    return np.concatenate(pairs)


def similar_pairs(sketches: Array, rest: Array) -> Array:
    """Pairs of positions whose sketches, (N, fields, SKETCH), agree well in every field.

    Only texts that have four values in a row in common are compared, each with one such neighbour
    for each four. The neighbours change from one time to the next.
    """
    count, bands = len(sketches), sketches.view("<u4")
    common, found = _boilerplate(sketches), np.empty(0, np.int64)
    random = np.random.RandomState(0)
    for band in range(bands.shape[2]):
        keys, order = rest, random.permutation(count)
        for values in bands[:, :, band].T:
            keys = mix(keys, values)
        pairs = np.sort(order[equal_pairs(keys[order], 1)], axis=1)
        new = [found]
        for start in range(0, len(pairs), _CHUNK):
            a, b = pairs[start : start + _CHUNK].T
            alike = _alike(sketches[a] == sketches[b], common[a]) & (rest[a] == rest[b])
            new.append((a * count + b)[alike])
        found = np.concatenate(new)
    return np.stack(np.divmod(np.unique(found), count), axis=1)


def _boilerplate(sketches: Array) -> Array:
    """Which values many texts have, as those from the words of a template are. As packed bits."""
    many = max(10, len(sketches) // 25)
    places = np.arange(sketches.shape[1] * SKETCH).reshape(-1, SKETCH) * 256
    parts = [sketches[start : start + _CHUNK] for start in range(0, len(sketches) or 1, _CHUNK)]
    counts = np.zeros(places.size * 256, np.int64)
    for part in parts:
        counts += np.bincount((part + places).ravel(), minlength=len(counts))
    return np.concatenate([np.packbits((counts >= many)[part + places], 2) for part in parts])


def _alike(agree: Array, common: Array) -> Array:
    bits = np.packbits(agree, 2)
    shared, discounted = (np.bitwise_count(x).sum(2, np.int64) for x in (bits, bits & common))
    similar = shared - discounted >= _SIMILAR * (SKETCH - discounted)
    alike: Array = (similar | (shared >= _ALL_BUT_EQUAL * SKETCH)).all(axis=1)
    return alike
