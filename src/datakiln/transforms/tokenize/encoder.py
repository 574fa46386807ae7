"""Turns texts into the ids that `transformers.AutoTokenizer` gives."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tokenizers

from datakiln.core.columns import batched, split
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Column
from datakiln.transforms.tokenize.resolved import Resolved, recall, resolve
from datakiln.transforms.tokenize.word_cache import WordCache

_CHUNK_CHARACTERS = 1 << 18
"""Encodings take about a hundred times the memory of their texts, so few are held at once."""


def use_threads(threads: int) -> None:
    """The library would take every core of the machine. Its pool is sized on first use."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()


def load(paths: Mapping[str, str], name: str, downloads: Path) -> "Encoder":
    """The encoder of these files, which are read again only if they have changed."""
    found = tuple(
        (file, os.path.abspath(p), p, os.stat(p).st_ctime_ns) for file, p in paths.items()
    )
    return _load(found, name, downloads)


@functools.lru_cache(1)
def _load(found: tuple[tuple[str, str, str, int], ...], name: str, downloads: Path) -> "Encoder":
    return Encoder(resolve({file: path for file, _, path, _ in found}, name, downloads))


def decoder(key: str, downloads: Path) -> Callable[[list[int]], str] | None:
    """What spells out the ids of a tokenizer that was resolved, special tokens included."""
    if not (resolved := recall(key, downloads)):
        return None
    tokenizer = tokenizers.Tokenizer.from_str(resolved.definition)
    return functools.partial(tokenizer.decode, skip_special_tokens=False)


class Encoder:
    def __init__(self, resolved: Resolved) -> None:
        self._tokenizer, self.style = tokenizers.Tokenizer.from_str(resolved.definition), resolved
        self._tokenizer.encode_special_tokens = resolved.split_special_tokens
        self._tokenizer.no_padding()
        # The library's truncation keeps every pairing of the pieces that it cuts off, which for
        # two texts of 10,000 words takes 2 GB.
        self._tokenizer.no_truncation()

    @property
    def added_tokens(self) -> list[str]:
        """Those that were added to the vocabulary, as all that mark a chat's turns are."""
        added = self._tokenizer.get_added_tokens_decoder().values()
        return [token.content for token in added if token.content.strip()]

    def whole(self, texts: list[str]) -> list[Array]:
        """The ids of each text, neither cut nor padded."""
        if self.words and not self._tokenizer.num_special_tokens_to_add(False):
            return self.by_words(texts)
        return [np.array(encoding.ids, np.int32) for encoding in self._encodings([texts])]

    @functools.cached_property
    def words(self) -> WordCache | None:
        """If the tokenizer allows one."""
        return WordCache.of(self.style.definition, lambda words: self._encodings([words], False))

    def by_words(self, texts: Sequence[str]) -> list[Array]:
        """The ids of each text through `words`, with no tokens added."""
        assert self.words is not None
        chunks = batched(texts, len, len(texts), _CHUNK_CHARACTERS)
        return list(itertools.chain.from_iterable(map(self.words.ids, chunks)))

    def plain(self, texts: Sequence[str]) -> Iterator[tokenizers.Encoding]:
        """With offsets, and with no tokens added: a chat template has written its own."""
        return self._encodings([list(texts)], special=False, offsets=True)

    def encode(
        self, columns: list[list[str]], length: int, padding: bool = True
    ) -> tuple[Batch, Array]:
        """The token fields of one column of texts or a pair of them, and which were cut."""
        pairs = len(columns) == 2
        special = self._tokenizer.num_special_tokens_to_add(pairs)
        if length < special + len(columns):
            raise KilnError(
                f"`tokenize.max_length` is {length}, which leaves no room beside the {special} "
                f"special tokens. Raise it to {special + len(columns)} or more."
            )
        ids, types, truncated = [], [], []
        for encoding in self._encodings(columns):
            ids.append(encoding.ids)
            if pairs:
                types.append(encoding.type_ids)
            truncated.append(len(encoding) > length)
            if truncated[-1]:
                for span in self._excess(encoding.sequence_ids, len(columns), length):
                    del ids[-1][span]
                    if pairs:
                        del types[-1][span]
        sizes = np.array(list(map(len, ids)))

        def column(values: Array, pad: int) -> Column:
            if not padding:
                return split(values, sizes)
            mask = np.arange(length) < sizes[:, None]
            table = np.full(mask.shape, pad, np.int32)
            table[mask[:, ::-1] if self.style.pad_left else mask] = values
            return table

        fields: Batch = {
            "input_ids": column(_end_to_end(ids), self.style.pad_id),
            "attention_mask": column(np.ones(sizes.sum(), np.int32), 0),
        }
        if pairs:
            fields["token_type_ids"] = column(_end_to_end(types), self.style.pad_type)
        return fields, np.array(truncated)

    def _encodings(
        self, columns: list[list[str]], special: bool = True, offsets: bool = False
    ) -> Iterator[tokenizers.Encoding]:
        inputs = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        ends = np.sum([list(map(len, column)) for column in columns], axis=0).cumsum()
        cuts = (np.flatnonzero(np.diff(ends // _CHUNK_CHARACTERS)) + 1).tolist()
        encode = self._tokenizer.encode_batch if offsets else self._tokenizer.encode_batch_fast
        for start, stop in itertools.pairwise([0, *cuts, len(inputs)]):
            try:
                yield from encode(inputs[start:stop], add_special_tokens=special)
            except Exception as error:  # the library raises nothing more specific
                raise KilnError(f"The tokenizer failed: {error}. Check its files.") from None

    def _excess(self, owners: list[int | None], texts: int, length: int) -> Iterator[slice]:
        """The spans of tokens to delete, last first, given the text that each token is from."""
        sizes = [owners.count(text) for text in range(texts)]
        kept = _share(sizes, length - owners.count(None))
        for text in reversed(range(texts)):
            if excess := sizes[text] - kept[text]:
                start = owners.index(text) + (0 if self.style.cut_left else kept[text])
                yield slice(start, start + excess)


def _share(sizes: list[int], room: int) -> list[int]:
    """Divide too little room, taking from the longer text first. It gets the odd token."""
    if len(sizes) == 1:
        return [room]
    shorter = min(*sizes, room // 2)
    return [room - shorter, shorter] if sizes[0] > sizes[1] else [shorter, room - shorter]


def _end_to_end(rows: list[list[int]]) -> Array:
    return np.fromiter(itertools.chain.from_iterable(rows), np.int32)
