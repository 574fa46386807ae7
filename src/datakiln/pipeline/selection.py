"""`limit`, and the filters whose samples it counts."""

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array
from datakiln.pipeline import split_methods
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.source_split import SourceSplit

_AT_ONCE = 1 << 16


def candidates(spec: DatasetSpec, source_split: SourceSplit) -> Array:
    """The rows, in the order in which `limit` wants them."""
    rows, limit = source_split.rows, spec.limit
    if not limit or len(rows) <= limit:
        return rows
    if spec.stable:
        order = np.argsort(source_split.table.whole_keys(rows), kind="stable")
        taken, rest = order[:limit], order[limit:]
    else:
        strata = source_split.strata()
        rest, taken = split_methods.stratify(strata, limit, seed=0)
        rest = rest[split_methods.evenly(strata[rest])] if spec.filters_first else rest
    return np.asarray(rows[np.concatenate([np.sort(taken), rest])])


def is_filtered(spec: DatasetSpec, source_split: str) -> bool:
    return spec.filters_first and bool(spec.limit or spec.dedupe or source_split == "train")


def select(spec: DatasetSpec, source_split: SourceSplit) -> None:
    """The rows are `candidates`. Filters see hardly more of them than `limit` needs."""
    offered = source_split.rows
    limit = spec.limit or len(offered)
    kept, seen = offered, len(offered)
    if is_filtered(spec, source_split.name):
        kept, seen = _filter(spec, source_split, limit)
    if len(kept) > limit or seen < len(offered):
        source_split.warnings.append(
            f"`limit` keeps {limit:,} of the {len(offered):,} samples of {source_split.name}"
        )
    source_split.rows = np.sort(kept[:limit]) if spec.limit else kept


def _filter(spec: DatasetSpec, source_split: SourceSplit, limit: int) -> tuple[Array, int]:
    """The rows that are kept, and how many were looked at."""
    kept: list[Array] = []
    seen = 0
    bad: dict[int, str] = {}
    unwanted: dict[int, str] = {}
    while seen < len(source_split.rows) and (wanted := limit - sum(map(len, kept))) > 0:
        rows = source_split.rows[seen : seen + min(max(wanted, seen // 10), _AT_ONCE)]
        dropped = source_split.steps.left_out(rows)
        for each in dropped:
            (bad if each.is_error else unwanted)[each.row] = each.reason
        kept.append(rows[~np.isin(rows, [each.row for each in dropped])])
        seen += len(rows)
    if bad and spec.on_error == "fail":
        raise refusal(spec.name, source_split.entries(bad))
    source_split.removed += source_split.entries(bad)
    source_split.filtered += source_split.entries(unwanted)
    if not any(each.size for each in kept):
        (first, *_) = source_split.entries(bad or unwanted)
        raise KilnError(f"no input could be used. The first: {first['input']}: {first['reason']}")
    return np.concatenate(kept), seen
