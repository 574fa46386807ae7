"""`limit`, and the filters whose samples it counts."""

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array
from datakiln.pipeline import sampling
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.origin import Origin

_AT_ONCE = 1 << 16


def candidates(spec: DatasetSpec, origin: Origin) -> Array:
    """The rows, in the order in which `limit` wants them."""
    rows, limit = origin.rows, spec.limit
    if not limit or len(rows) <= limit:
        return rows
    if spec.stable:
        order = np.argsort(origin.table.whole_keys(rows), kind="stable")
        taken, rest = order[:limit], order[limit:]
    else:
        strata = origin.strata()
        rest, taken = sampling.stratify(strata, limit, seed=0)
        rest = rest[sampling.evenly(strata[rest])] if spec.filters_first else rest
    return np.asarray(rows[np.concatenate([np.sort(taken), rest])])


def is_filtered(spec: DatasetSpec, origin: str) -> bool:
    return spec.filters_first and bool(spec.limit or spec.dedupe or origin == "train")


def select(spec: DatasetSpec, origin: Origin) -> None:
    """The rows are `candidates`. Filters see hardly more of them than `limit` needs."""
    offered = origin.rows
    limit = spec.limit or len(offered)
    kept, seen = offered, len(offered)
    if is_filtered(spec, origin.name):
        kept, seen = _filter(spec, origin, limit)
    if len(kept) > limit or seen < len(offered):
        origin.warnings.append(
            f"`limit` keeps {limit:,} of the {len(offered):,} samples of {origin.name}"
        )
    origin.rows = np.sort(kept[:limit]) if spec.limit else kept


def _filter(spec: DatasetSpec, origin: Origin, limit: int) -> tuple[Array, int]:
    """The rows that are kept, and how many were looked at."""
    kept: list[Array] = []
    seen = 0
    bad: dict[int, str] = {}
    unwanted: dict[int, str] = {}
    while seen < len(origin.rows) and (wanted := limit - sum(map(len, kept))) > 0:
        rows = origin.rows[seen : seen + min(max(wanted, seen // 10), _AT_ONCE)]
        dropped = origin.steps.left_out(rows)
        for each in dropped:
            (bad if each.is_error else unwanted)[each.row] = each.reason
        kept.append(rows[~np.isin(rows, [each.row for each in dropped])])
        seen += len(rows)
    if bad and spec.on_error == "fail":
        raise refusal(spec.name, origin.entries(bad))
    origin.removed += origin.entries(bad)
    origin.filtered += origin.entries(unwanted)
    if not any(each.size for each in kept):
        (first, *_) = origin.entries(bad or unwanted)
        raise KilnError(f"no input could be used. The first: {first['input']}: {first['reason']}")
    return np.concatenate(kept), seen
