"""Carves the held-out splits out of train."""

import datetime
import math
import re

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError, some, suggest
from datakiln.core.schema import UNLABELLED, Array, class_names_of
from datakiln.pipeline import sampling, stable
from datakiln.pipeline.rows import Origin, names_of


def hold_out(spec: DatasetSpec, train: Origin, clusters: Array | None) -> sampling.Splits:
    """`clusters` has each row's first copy, by position, if copies must stay together."""
    holdout, rows, labels, contents = spec.holdout, train.rows, train.labels(), train.contents
    assert holdout is not None
    sizes, seed, class_names = holdout.sizes, holdout.seed, class_names_of(train.schema)
    if sum(size if size >= 1 else size * len(rows) for size in sizes.values()) >= len(rows):
        raise KilnError(
            f"holdout asks for all of train's {len(rows):,} samples, or more. Add data, or hold "
            "out fewer."
        )
    by_hash = holdout.method == "hash" or spec.stable
    groups = _groups(holdout.group_by, train) if holdout.group_by else None
    if clusters is not None:
        groups = _joined(groups or stable.as_bytes(contents[rows]), clusters)
    if holdout.by:
        chosen = sampling.split_latest(_times(holdout.by, train), sizes, seed)
    elif by_hash:
        chosen = sampling.split_by_hash(groups or stable.as_bytes(contents[rows]), sizes, seed)
    elif groups:
        numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
        numbered = np.array([numbers[group] for group in groups])
        fractions = {name: size if size < 1 else size / len(rows) for name, size in sizes.items()}
        chosen = sampling.split_groups(numbered, labels, fractions, seed)
    elif class_names and (labels != UNLABELLED).any():
        chosen, too_small = sampling.split_randomly(labels, sizes, seed)
        if names := [repr(class_names[label]) for label in too_small if label != UNLABELLED]:
            train.warnings.append(
                f"too few samples to stratify, so kept whole in train: {some(names, 50)}"
            )
    else:
        chosen = sampling.split_unlabelled(len(rows), sizes, seed)
    if empty := [name for name, members in chosen.items() if not len(members)]:
        units = f"{len(set(groups)):,} groups" if groups else f"{len(rows):,} samples"
        raise KilnError(
            f"holdout leaves {some(empty)} empty, since train has only {units} to share out. "
            "Add data, or change the fractions."
        )
    return {name: rows[members] for name, members in chosen.items()}


def _joined(groups: list[bytes], clusters: Array) -> list[bytes]:
    """Groups that hold copies of each other become one, under the lowest of their names."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names = sorted(set(groups))
    numbers = {name: number for number, name in enumerate(names)}
    own = np.array([numbers[group] for group in groups])
    links = coo_array((np.ones(len(own)), (own, own[clusters])), (len(names), len(names)))
    components = connected_components(links, directed=False)[1]
    lowest = np.unique(components, return_index=True)[1]
    return [names[number] for number in lowest[components[own]].tolist()]


def _times(column: str, train: Origin) -> Array:
    if column not in train.spool.names:
        fields = [name for name in train.spool.names if not name.startswith("_")]
        raise KilnError(
            f"holdout.by: there is no field {column!r}. If it is a further column of a table, add "
            f"`keep: [{column}]`. If not, {suggest(column, fields)}"
        )
    times = np.array([_time(value) for value in train.spool.column(column, train.rows)])
    if len(bad := np.flatnonzero(np.isnan(times))):
        (value,) = train.spool.column(column, train.rows[bad[:1]])
        names = some(names_of(train.spool, "train", train.rows[bad]), 5)
        raise KilnError(
            f"holdout.by: {column} is no number and no date such as 2024-05-31 in {names}. The "
            f"first has {str(value)!r}."
        )
    return times


def _time(value: object) -> float:
    """Other ways to write a date do not sort, or are ambiguous."""
    try:
        return float(str(value))
    except ValueError:
        pass
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _groups(group_by: str, train: Origin) -> list[bytes]:
    spool, rows = train.spool, train.rows
    for name in ("_group", group_by):
        if name in spool.names:
            return spool.raw(name, rows)
    if "path" not in spool.names:
        fields = [name for name in spool.names if not name.startswith("_")]
        advice = suggest(group_by, fields) if fields else "this source has none to group by."
        raise KilnError(f"holdout.group_by: there is no column {group_by!r}: {advice}")
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise KilnError(
            f"holdout.group_by: {group_by} is no column and no regular expression ({error}). "
            r"A pattern looks like 'patient(\d+)'."
        ) from None
    paths = spool.column("path", rows)
    matches = [pattern.search(path) for path in paths]
    if missed := [path for path, match in zip(paths, matches, strict=True) if not match]:
        raise KilnError(
            f"holdout.group_by: the pattern {group_by} does not match {some(missed)}. "
            "Widen the pattern, or rename these files."
        )
    parts = (match.groups("") or (match[0],) for match in matches if match)
    return ["\0".join(part).encode(errors="surrogatepass") for part in parts]
