"""Decides which scanned rows go into which split, and in what order."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from datakiln.config.models import DatasetSpec, Holdout
from datakiln.core.errors import KilnError, some, suggest
from datakiln.core.schema import UNLABELLED, Array, Json, Schema, class_names_of
from datakiln.pipeline import sampling
from datakiln.pipeline.rows import content_keys, names_of
from datakiln.pipeline.spool import Spool


@dataclasses.dataclass
class Division:
    """What became of one of the source's splits."""

    splits: sampling.Splits
    removed: list[Json] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


def divide(spec: DatasetSpec, origin: str, spools: Mapping[str, Spool], schema: Schema) -> Division:
    spool = spools[origin]
    division = Division({origin: np.arange(spool.rows)})
    if origin == "train" and spec.dedupe:
        _dedupe(division, spools, schema)
    if origin == "train" and spec.holdout:
        _hold_out(division, spec.holdout, spool, schema)
    if spec.shuffle is not False:
        seed = 0 if spec.shuffle is True else spec.shuffle
        for name, rows in division.splits.items():
            division.splits[name] = np.random.RandomState(seed).permutation(rows)
    return division


def _dedupe(division: Division, spools: Mapping[str, Spool], schema: Schema) -> None:
    """Done before the holdout, which would otherwise put copies on both sides."""
    first: dict[bytes, tuple[str, int]] = {}
    for split, spool in spools.items():
        if split != "train":
            for row, key in enumerate(content_keys(spool, schema)):
                first.setdefault(key, (split, row))
    train, kept = spools["train"], []
    for row, key in enumerate(content_keys(train, schema)):
        split, twin = first.setdefault(key, ("train", row))
        if (split, twin) == ("train", row):
            kept.append(row)
            continue
        (name,) = names_of(train, "train", np.array([row]))
        (other,) = names_of(spools[split], split, np.array([twin]))
        where = "" if split == "train" else f", which is in {split}"
        division.removed.append({"input": name, "reason": f"an exact copy of {other}{where}"})
    if not kept:
        raise KilnError("dedupe leaves nothing: every sample of train is also in another split.")
    division.splits["train"] = np.array(kept)


def _hold_out(division: Division, holdout: Holdout, spool: Spool, schema: Schema) -> None:
    rows, fractions, seed = division.splits["train"], holdout.fractions, holdout.seed
    class_names = class_names_of(schema)
    labels = np.full(len(rows), UNLABELLED)
    if class_names and "label" in spool.names:
        labels = np.asarray(spool.column("label", rows))
    groups = _groups(holdout.group_by, spool, rows) if holdout.group_by else None
    if holdout.method == "hash":
        everyone = content_keys(spool, schema) if groups is None else []
        keys = groups or [everyone[row] for row in rows.tolist()]
        chosen = sampling.split_by_hash(keys, fractions, seed)
    elif groups:
        numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
        numbered = np.array([numbers[group] for group in groups])
        chosen = sampling.split_groups(numbered, labels, fractions, seed)
    elif class_names and (labels != UNLABELLED).any():
        chosen, too_small = sampling.split_randomly(labels, fractions, seed)
        if names := [repr(class_names[label]) for label in too_small if label != UNLABELLED]:
            division.warnings.append(
                f"too few samples to stratify, so kept whole in train: {some(names, 50)}"
            )
    else:
        chosen = sampling.split_unlabelled(len(rows), fractions, seed)
    if empty := [name for name, members in chosen.items() if not len(members)]:
        units = f"{len(set(groups)):,} groups" if groups else f"{len(rows):,} samples"
        raise KilnError(
            f"holdout leaves {some(empty)} empty, since train has only {units} to share out. "
            "Add data, or change the fractions."
        )
    division.splits = {name: rows[members] for name, members in chosen.items()}


def _groups(group_by: str, spool: Spool, rows: Array) -> list[bytes]:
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
