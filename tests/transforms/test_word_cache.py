"""Words that are tokenized one by one give the ids of the whole text."""

import json
import random

import pytest
import tokenizers
from tokenizers import pre_tokenizers

from datakiln.transforms.tokenize import word_cache
from datakiln.transforms.tokenize.word_cache import WordCache

PARTS = [
    *"ab 1.'s\n\t\r\x1c\x85\xa0\u2003\u180e\u0301é東🙂",
    " ",
    "  ",
    " a",
    "'ll",
    "<|end|>",
    "123",
]
PLAIN = pre_tokenizers.ByteLevel(add_prefix_space=False)
AFTER_A_SPLIT = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def texts(seed, count=600):
    draw = random.Random(seed)
    return ["".join(draw.choices(PARTS, k=draw.randint(0, 30))) for _ in range(count)]


def trained(*steps):
    """On text that is not split, so that any token which could reach across a space does."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = AFTER_A_SPLIT
    options = {"initial_alphabet": PLAIN.alphabet(), "special_tokens": ["<|end|>"]}
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, show_progress=False, **options)
    tokenizer.train_from_iterator(texts(0), trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(steps))
    return tokenizer


def split(pattern):
    return pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")


@pytest.mark.parametrize(
    "steps",
    [
        [PLAIN],
        [pre_tokenizers.Digits(individual_digits=True), PLAIN],
        *([split(pattern), AFTER_A_SPLIT] for pattern in word_cache._KNOWN_SPLITS),
    ],
)
@pytest.mark.parametrize("normalizer", [None, tokenizers.normalizers.NFC()])
def test_the_ids_are_the_librarys(steps, normalizer, monkeypatch):
    monkeypatch.setattr(word_cache, "_MOST_WORDS", 2000)
    tokenizer = trained(*steps)
    tokenizer.normalizer = normalizer
    cache = WordCache.of(tokenizer.to_str(), tokenizer.encode_batch)
    for some in (texts(1), texts(1), texts(2)):
        wanted = [encoding.ids for encoding in tokenizer.encode_batch(some)]
        assert [ids.tolist() for ids in cache.ids(some)] == wanted


def test_other_tokenizers_are_left_to_the_library():
    stripping = trained(PLAIN)
    stripping.add_tokens([tokenizers.AddedToken("<x>", rstrip=True)])
    others = [[AFTER_A_SPLIT], [split(r"\S+\s*"), AFTER_A_SPLIT], [pre_tokenizers.ByteLevel()]]
    for tokenizer in (stripping, *(trained(*steps) for steps in others)):
        assert not word_cache.splits_at_words(json.loads(tokenizer.to_str()))
