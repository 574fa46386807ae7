"""Tokenizes each distinct word once, for tokenizers in which no token reaches across two words.

The library spends most of its time on each word's offsets, not on its ids. Byte-level BPE, as
GPT-2, SmolLM, Llama 3 and Qwen have it, always starts a token at a space that follows a word. So
the ids of a text are those of its words, end to end.
"""

import array
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tokenizers

from datakiln.core.schema import Array, Json

_BETWEEN_WORDS = re.compile(r" (?<=\S )")
_KNOWN_SPLITS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}{1,3}", r"\p{N}")
]
_MOST_WORDS = 1 << 19
_LONGEST_KEPT = 48
"""Characters. A longer word, such as a sentence of Chinese, seldom comes again."""


def splits_at_words(definition: Json) -> bool:
    """Whether a tokenizer.json is of the kind. Whatever is not known to be so is not."""
    model, first = definition["model"], definition["pre_tokenizer"] or {}
    *before, last = first.get("pretokenizers") or [first]
    splits = [each for each in before if each["type"] != "Digits"]
    return bool(
        model.get("type") == "BPE"
        and not any(map(model.get, ("dropout", "continuing_subword_prefix", "end_of_word_suffix")))
        and definition["normalizer"] in (None, {"type": "NFC"})
        and (last.get("type"), last.get("add_prefix_space")) == ("ByteLevel", False)
        and (last.get("use_regex", True) or splits)
        and all(map(_is_known_split, splits))
        and not any(
            token["lstrip"] or token["rstrip"] or token["single_word"] or " " in token["content"]
            for token in definition["added_tokens"]
        )
    )


def _is_known_split(split: Json) -> bool:
    facts = split["type"], split.get("behavior"), split.get("invert")
    return facts == ("Split", "Isolated", False) and split["pattern"].get("Regex") in _KNOWN_SPLITS


class WordCache:
    """For a tokenizer that `splits_at_words`.

    Args:
        encode: Gives the encodings of some texts, with no tokens added.
    """

    def __init__(
        self, definition: Json, encode: Callable[[list[str]], Iterable[tokenizers.Encoding]]
    ) -> None:
        self._encode = encode
        self._known: dict[Any, bytes] = {}
        """By a word that follows a space, or by a tuple of the one that starts a text."""
        sizes = {number: len(token) for token, number in definition["model"]["vocab"].items()}
        sizes |= {t["id"]: len(t["content"].encode()) for t in definition["added_tokens"]}
        self.token_bytes = np.zeros(max(sizes) + 1, np.int64)
        """How many bytes of a text each id stands for."""
        self.token_bytes[list(sizes)] = list(sizes.values())
        self.normalizes = definition["normalizer"] is not None

    @classmethod
    def of(
        cls, definition: str, encode: Callable[[list[str]], Iterable[tokenizers.Encoding]]
    ) -> "WordCache | None":
        """None for a tokenizer of another kind."""
        parsed = json.loads(definition)
        return cls(parsed, encode) if splits_at_words(parsed) else None

    def ids(self, texts: Sequence[str]) -> list[Array]:
        """Of each text, with no tokens added. All their words are in memory at once."""
        known, each = self._known, list(map(_BETWEEN_WORDS.split, texts))
        words: Any
        for words in each:
            words[0] = (words[0],)
        if len(known) > _MOST_WORDS:
            known.clear()
        every = itertools.chain.from_iterable(each)
        new = list(set(itertools.filterfalse(known.__contains__, every)))
        spelled = [word[0] if isinstance(word, tuple) else f" {word}" for word in new]
        for word, encoding in zip(new, self._encode(spelled) if new else (), strict=True):
            known[word] = array.array("i", encoding.ids).tobytes()
        found = [bytearray().join(map(known.__getitem__, words)) for words in each]
        for word, text in zip(new, spelled, strict=True):
            if len(text) > _LONGEST_KEPT:
                del known[word]
        return [np.frombuffer(data, np.int32) for data in found]
