"""Signs that what was taken for classes is something else. `class_names` settles each."""

import re
from collections.abc import Mapping

from datakiln.core.errors import some

NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)

_LIST = re.compile(r"""[\[({]\s*(['"].*['"],?|[-\d., ]+|[^,]*,.*)\s*[\])}]""", re.DOTALL)
_SCORE = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d{0,20}([eE][-+]?\d+)?", re.ASCII)
_IF_CLASSES = "If they are classes, list them in `class_names`."


def doubts(sizes: Mapping[str, int], option: str) -> list[str]:
    """Notes on the classes that `option` gave, from the number of samples in each."""
    names, total = list(sizes), sum(sizes.values())
    short = [name for name in names if len(name) < 200]
    if lists := [name for name in short if _LIST.fullmatch(name)] or _combinations(short):
        return [
            f"Labels such as {_shown(lists)} hold several values, yet each became one class. For "
            f"several classes a sample, use `source: table` with `kind: labels`. {_IF_CLASSES}"
        ]
    scores = [name for name in short if _SCORE.fullmatch(name)]
    if scores and len(scores) + sum(bool(NUMBER.fullmatch(n)) for n in short) > len(names) / 2:
        return [
            f"Labels such as {_shown(scores)} look like scores, yet each became a class. To keep "
            f"them as numbers, use `source: table` with the kind `float32`. {_IF_CLASSES}"
        ]
    sentences = [name for name in names if name.count(" ") > 3 or len(name) > 60]
    if len(names) > total / 2 and len(sentences) > len(names) / 2:
        return [
            f"Labels such as {_shown(sentences)} look like free text, yet each became a class. "
            f"Check `{option}`. {_IF_CLASSES}"
        ]
    if len(names) > max(50, total // 2):
        return [f"Most of the {len(names):,} classes have one sample. Check `{option}`."]
    if _has_stray_minus_one(sizes):
        return [
            f"The label -1 became a class, in {sizes['-1']:,} of {total:,} rows, which moves the "
            "other classes' numbers up by one. If it means unlabelled, set "
            "`label_map: {-1: null}`. If it is a class, list it in `class_names`."
        ]
    return []


def _shown(names: list[str]) -> str:
    return some([repr(name[:40]) for name in names[:3]])


def _combinations(names: list[str]) -> list[str]:
    """The classes that are other classes joined, as `rust scab` is beside `rust` and `scab`."""
    known = set(names)
    parts = {name: re.split(r"\s*[,;|]\s*|\s+", name) for name in names}
    return [name for name in names if len(parts[name]) > 1 and known.issuperset(parts[name])]


def _has_stray_minus_one(sizes: Mapping[str, int]) -> bool:
    """A scale such as -1, 0, 1 or -2 to 2 is even, and its -1 is no rarity."""
    others = sizes.keys() - {"-1"}
    if "-1" not in sizes or others <= {"1"} or any(name.startswith("-") for name in others):
        return False
    return others != {"0", "1"} or sizes["-1"] < min(sizes["0"], sizes["1"]) / 3
