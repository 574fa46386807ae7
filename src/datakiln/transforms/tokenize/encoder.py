"""Turns texts into the ids that `transformers.AutoTokenizer` gives, without importing it."""

import functools
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tokenizers

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Json
from datakiln.transforms.tokenize import files

_CHUNK_CHARACTERS = 1 << 18
"""Encodings take about a hundred times the memory of their texts, so few are held at once."""
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def use_threads(threads: int) -> None:
    """The library would take every core of the machine. Its pool is sized on first use."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()


def load(paths: Mapping[str, str]) -> "Encoder":
    """The encoder of these files, which are parsed again only if they have changed."""
    return _load(
        tuple((name, os.path.abspath(p), os.stat(p).st_ctime_ns) for name, p in paths.items())
    )


@functools.lru_cache(1)
def _load(found: tuple[tuple[str, str, int], ...]) -> "Encoder":
    return Encoder({name: path for name, path, _ in found})


class Encoder:
    def __init__(self, paths: Mapping[str, str]) -> None:
        settings: Json = {}
        for name in files.SETTINGS:
            settings |= _read_settings(paths[name]) if name in paths else {}
        self._tokenizer = _read_tokenizer(paths, settings)
        self._pad_id = _pad_id(self._tokenizer, settings)
        self._pad_left = settings.get("padding_side") == "left"
        self._cut_left = settings.get("truncation_side") == "left"
        self._tokenizer.no_padding()
        # The library's truncation keeps every pairing of the pieces that it cuts off, which for
        # two texts of 10,000 words takes 2 GB.
        self._tokenizer.no_truncation()

    def encode(self, columns: list[list[str]], length: int) -> tuple[Batch, Array]:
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
        mask = np.arange(length) < np.array(list(map(len, ids)))[:, None]
        mask = mask[:, ::-1] if self._pad_left else mask

        def padded(rows: list[list[int]], pad: int) -> np.ndarray:
            table = np.full(mask.shape, pad, np.int32)
            table[mask] = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
            return table

        fields: Batch = {
            "input_ids": padded(ids, self._pad_id),
            "attention_mask": mask.astype(np.int32),
        }
        if pairs:
            fields["token_type_ids"] = padded(types, 0)
        return fields, np.array(truncated)

    def _encodings(self, columns: list[list[str]]) -> Iterator[tokenizers.Encoding]:
        inputs = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        ends = np.sum([list(map(len, column)) for column in columns], axis=0).cumsum()
        cuts = (np.flatnonzero(np.diff(ends // _CHUNK_CHARACTERS)) + 1).tolist()
        for start, stop in itertools.pairwise([0, *cuts, len(inputs)]):
            try:
                yield from self._tokenizer.encode_batch_fast(inputs[start:stop])
            except Exception as error:  # the library raises nothing more specific
                raise KilnError(f"The tokenizer failed: {error}. Check its files.") from None

    def _excess(self, owners: list[int | None], texts: int, length: int) -> Iterator[slice]:
        """The spans of tokens to delete, last first, given the text that each token is from."""
        sizes = [owners.count(text) for text in range(texts)]
        kept = _share(sizes, length - owners.count(None))
        for text in reversed(range(texts)):
            if excess := sizes[text] - kept[text]:
                start = owners.index(text) + (0 if self._cut_left else kept[text])
                yield slice(start, start + excess)


def _share(sizes: list[int], room: int) -> list[int]:
    """Divide too little room, taking from the longer text first. It gets the odd token."""
    if len(sizes) == 1:
        return [room]
    shorter = min(*sizes, room // 2)
    return [room - shorter, shorter] if sizes[0] > sizes[1] else [shorter, room - shorter]


def _read_settings(path: str) -> Json:
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise KilnError(f"{path} cannot be read as JSON ({error}). Replace it.") from None


def _read_tokenizer(paths: Mapping[str, str], settings: Json) -> tokenizers.Tokenizer:
    path = paths.get("tokenizer.json") or paths["vocab.txt"]
    try:
        if "tokenizer.json" in paths:
            tokenizer = tokenizers.Tokenizer.from_file(path)
        else:
            bert = tokenizers.BertWordPieceTokenizer(path)
            tokenizer = tokenizers.Tokenizer.from_str(bert.to_str())
    except Exception as error:  # the library raises nothing more specific
        raise KilnError(f"{path} is not a tokenizer ({error}). Replace it.") from None
    if "tokenizer.json" not in paths and "do_lower_case" not in settings:
        words = [word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha()]
        settings = settings | {"do_lower_case": all(map(str.islower, words))}
    # Where the settings and the tokenizer disagree, transformers goes by the settings.
    if isinstance(tokenizer.normalizer, tokenizers.normalizers.BertNormalizer):
        for key in _BERT_SETTINGS.keys() & settings.keys():
            setattr(tokenizer.normalizer, _BERT_SETTINGS[key], settings[key])
    byte_level = isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel)
    if byte_level and settings.get("add_prefix_space") is not None:
        tokenizer.pre_tokenizer.add_prefix_space = settings["add_prefix_space"]
    return tokenizer


def _pad_id(tokenizer: tokenizers.Tokenizer, settings: Json) -> int:
    """A model with no padding token, such as GPT-2, is padded with its end token."""
    own = (tokenizer.padding or {}).get("pad_token")
    ends = (settings.get("eos_token"), "<|endoftext|>", "</s>")
    for token in (settings.get("pad_token"), own, "[PAD]", "<pad>", *ends):
        content = token.get("content") if isinstance(token, dict) else token
        if content and (found := tokenizer.token_to_id(content)) is not None:
            return int(found)
    return 0
