"""Signs that what was taken for classes is something else. `class_names` settles each."""

import re
from collections.abc import Mapping

from datakiln.core.errors import KilnError, abridge
from datakiln.sources._spellings import NUMBER

_LIST = re.compile(r"""[\[({]\s*(['"].*['"],?|[-\d., ]+|[^,]*,.*)\s*[\])}]""", re.DOTALL)
_BIN = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
"""A range with one open end, as pandas.cut names them."""
_SCORE = re.compile(
    r"[-+]?(\d*[.,]\d*[1-9]\d{0,20}([eE][-+]?\d+)?|\d+(\.0+)?[eE]-\d+|\d+[.,]\d+ ?%)", re.ASCII
)
_IF_CLASSES = "If they are classes, list them in `class_names`."
_MANY = 20
"""Fewer classes than this may each have one sample by chance, in a small trial."""


def check_classes(sizes: Mapping[str, int], option: str) -> list[str]:
    """Raise KilnError if `option` gave no classes, by the samples of each. Else give notes."""
    if fault := _fault(sizes, option):
        raise KilnError(f"{fault} {_IF_CLASSES}")
    if len(sizes) > max(50, sum(sizes.values()) // 2):
        return [f"Most of the {len(sizes):,} classes have one sample. Check `{option}`."]
    return []


def _fault(sizes: Mapping[str, int], option: str) -> str | None:
    names, total = list(sizes), sum(sizes.values())
    short = [name for name in names if len(name) < 200]
    table = "use `source: table` with"
    bracketed = [] if any(map(_BIN.fullmatch, short)) else list(filter(_LIST.fullmatch, short))
    if lists := bracketed or _combinations(short):
        return (
            f"Labels such as {_shown(lists)} hold several values, and each would be one class. "
            f"For several classes a sample, {table} `kind: labels`."
        )
    scores = [name for name in short if _SCORE.fullmatch(name)]
    if scores and len({*scores, *filter(NUMBER.fullmatch, short)}) > len(names) / 2:
        return (
            f"Labels such as {_shown(scores)} look like scores, and each would be a class. To keep "
            f"them as numbers, {table} the kind `float32`."
        )
    sentences = list(filter(_is_sentence, names))
    are_rare = len(names) > total / 2 or len(names) > max(_MANY, total / 5)
    if are_rare and len(sentences) > len(names) / 2:
        return (
            f"Labels such as {_shown(sentences)} look like free text, and each would be a class. "
            f"Check `{option}`. To keep them as text, {table} the kind `text`."
        )
    # In a table, `kind: label` has said that these are classes.
    single = [name for name in names if sizes[name] == 1]
    if option == "label" and len(single) >= max(_MANY, 0.7 * total):
        return (
            f"Most rows have a label of their own, such as {_shown(single)}, and each would be a "
            f"class. Check `{option}`. To keep them as they are, {table} a kind for each column."
        )
    if _has_stray_minus_one(sizes):
        return (
            f"The label -1, in {sizes['-1']:,} of {total:,} rows, would be a class, and move the "
            "others' numbers up by one. If it means unlabelled, set `label_map: {-1: null}`."
        )
    return None


def _is_sentence(name: str) -> bool:
    """Chinese and Japanese have no spaces to count."""
    return name.count(" ") > 3 or len(name) > 60 or name.endswith(("。", "？", "！"))


def _shown(names: list[str]) -> str:
    return abridge([repr(name[:40]) for name in names[:3]])


def _combinations(names: list[str]) -> list[str]:
    """The classes that are other classes joined, as `rust scab` is beside `rust` and `scab`."""
    known = set(names)
    parts = {name: re.split(r"\s*[,;|]\s*|\s+", name) for name in names}
    found = [name for name in names if len(parts[name]) > 1 and known.issuperset(parts[name])]
    # Among many classes, one may well be `science fiction`, beside `science` and `fiction`.
    return found if 10 * len(found) >= len(names) else [n for n in found if re.search("[,;|]", n)]


def _has_stray_minus_one(sizes: Mapping[str, int]) -> bool:
    """A scale such as -1, 0, 1 or -2 to 2 is even, and its -1 is no rarity."""
    others = sizes.keys() - {"-1"}
    if "-1" not in sizes or others <= {"1"} or any(name.startswith("-") for name in others):
        return False
    numbers = sorted(int(name) for name in others if re.fullmatch("[0-9]{1,9}", name))
    if numbers and numbers[0] and numbers[-1] - numbers[0] >= len(numbers):
        return False  # scattered codes, of which -1 is one more
    return others != {"0", "1"} or sizes["-1"] < min(sizes["0"], sizes["1"]) / 3
