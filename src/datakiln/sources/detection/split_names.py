"""The words by which labelling programs name a split's key, list or folder."""

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SPELLINGS = [spelt for word in _SPLITS for spelt in (word, word.title(), word.upper())]


def split_named(word: str) -> str | None:
    return _SPLITS.get(word.lower())
