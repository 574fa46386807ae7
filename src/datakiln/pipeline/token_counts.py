"""What a manifest says of the tokens of chats and of packed rows."""

from collections.abc import Mapping

import numpy as np

from datakiln.core.errors import plural
from datakiln.core.schema import Array, Json
from datakiln.transforms.tokenize import TOO_LONG

_BARS = 32


def length_histogram(lengths: Array) -> Json:
    """The samples in each range of `step` lengths from 0. The last also has the longest 1%."""
    step = int(np.quantile(lengths, 0.99)) // _BARS + 1
    counts = np.bincount((lengths // step).clip(max=_BARS - 1))
    facts = {"median": int(np.median(lengths)), "longest": int(lengths.max())}
    return facts | {"step": step, "counts": counts.tolist()}


def too_long_warning(count: int, total: int, limit: int) -> str:
    """Chats are never cut."""
    return (
        f"Left out {count:,} of {plural(total, 'chat')} for having over {limit:,} tokens. The "
        "manifest lists them. Raise `tokenize.max_length` or `pack.length` to keep more."
    )


def of_chats(
    counts: Mapping[str, Array], kept: Array, left_out: list[Json]
) -> tuple[Json, list[str]]:
    """The statistics and warnings of tokenized chats that are not packed; none for other data.

    Args:
        counts: The steps' counts, for each row.
        kept: Which rows became samples.
        left_out: The manifest's entries of the others.
    """
    if "chat tokens" not in counts:
        return {}, []
    lengths = counts["chat tokens"][kept]
    long = [found for entry in left_out if (found := TOO_LONG.fullmatch(entry["reason"]))]
    sizes = [[int(number.replace(",", "")) for number in each.groups()] for each in long]
    tokens, lost = int(lengths.sum()), sum(size for size, _ in sizes)
    trained, padding = (int(np.sum(counts.get(n, 0))) for n in ("trained tokens", "padding"))
    statistics = {
        "tokens": tokens + padding,
        "token_counts": {
            "read": tokens + lost,
            "added": 0,
            "trained": trained,
            "left_out": lost,
            "padding": padding,
        },
        "token_lengths": length_histogram(lengths),
    }
    warnings = [too_long_warning(len(long), len(long) + len(lengths), sizes[0][1])] if long else []
    return statistics, warnings
