"""What a config's built splits say of its samples and classes, where the lock file cannot.

That is so for a build of an earlier release, for a lock file that was deleted, and when a table
gains or loses a column, or arrays their common shape, which changes every key.
"""

import contextlib
import functools
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from datakiln.core import arrow, columns
from datakiln.core.encodings import decode_batch
from datakiln.core.errors import KilnError
from datakiln.core.folds import FOLDS
from datakiln.core.hashes import ABSENT, Lookup, distinct
from datakiln.core.keys import exact_hashes, sample_keys
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.schema import Array, Batch, Field, Json, Schema
from datakiln.core.system.store import find_split_folders
from datakiln.core.work import ROW
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import runs, slices
from datakiln.pipeline.samples import read_samples
from datakiln.pipeline.source_split import SourceSplit
from datakiln.reader import integrity
from datakiln.reader.dataset import Dataset
from datakiln.reader.files import LocalSplit
from datakiln.reader.selections import read_folds


def holdout_options(recipe: Json) -> Json:
    """Those of a split's recipe that decide its members."""
    options = dict(recipe.get("holdout", {}))
    return options | {"method": "hash"} if options and recipe.get("stable") else options


def fold_options(recipe: Json) -> Json:
    """Those of train's recipe that decide its folds."""
    return holdout_options(recipe) | {"folds": recipe.get("folds")}


def is_compatible(old: Json, new: Json) -> bool:
    """Whether what was dealt under the old options may stay."""
    return bool(old) and new in (old, old | {"copies": "apart"})


def built_splits(recipe: ScanRecipe) -> list[tuple[Path, Manifest]]:
    """The config's own, the newest first.

    One of its variants stands for all: that with the most splits from the newest build's data.
    """
    built = built_in_any_variant(recipe)
    splits: dict[str | None, set[str]] = {}
    for _, manifest in built:
        if _division(manifest) == _division(built[0][1]):
            splits.setdefault(manifest.split_id.config, set()).add(manifest.split_id.split)
    fullest = max(splits, key=lambda config: len(splits[config]), default=None)
    return [each for each in built if each[1].split_id.config == fullest]


def _division(manifest: Manifest) -> tuple[Json, Any]:
    return holdout_options(manifest.recipe), manifest.recipe.get("inputs", {}).get("source")


def built_in_any_variant(recipe: ScanRecipe) -> list[tuple[Path, Manifest]]:
    """The splits of the source's config, the newest first."""
    dataset = recipe.folders.output / recipe.spec.name
    folders = find_split_folders(dataset)
    if recipe.config:  # a dataset can have hundreds
        folders = [
            folder for folder in folders if recipe.config in str(folder.relative_to(dataset))
        ]
    built = [(folder, integrity.read_or_none(folder)) for folder in folders]
    own = [
        (folder, manifest)
        for folder, manifest in built
        if manifest
        and (manifest.split_id.dataset, _source_config(manifest)) == (dataset.name, recipe.config)
    ]
    return sorted(own, key=lambda each: -(each[0] / MANIFEST).stat().st_mtime_ns)


def _source_config(manifest: Manifest) -> str | None:
    config: str | None = manifest.recipe.get("config", manifest.split_id.config)
    return config


def built_folds(recipe: ScanRecipe, train: SourceSplit, options: Json) -> Array:
    """The fold of each of train's rows in the trains that were dealt under these options.

    The newest counts first. Another variant may have the samples that its filter left out.
    """
    folds, seen = np.full(len(train.rows), ABSENT, np.int16), set()
    for folder, manifest in built_in_any_variant(recipe):
        if FOLDS not in manifest.extras or manifest.split_id.config in seen:
            continue
        if is_compatible(fold_options(manifest.recipe), options) and (folds == ABSENT).any():
            with contextlib.suppress(KilnError):  # a damaged split tells nothing
                theirs, old = read_folds(LocalSplit(folder)).samples, _Built(folder, manifest)
                found = _match([old], train)[old.kept]
                adds = (found != ABSENT) & (folds[found] == ABSENT)
                folds[found[adds]] = theirs[adds]
                seen.add(manifest.split_id.config)
    return folds


def carry_over(recipe: ScanRecipe, train: SourceSplit, options: Json) -> dict[str, Array]:
    """For each built split of the holdout, the positions of its samples among train's rows."""
    assert recipe.spec.holdout is not None
    built = [
        e
        for e in built_splits(recipe)
        if e[1].split_id.split in ("train", *recipe.spec.holdout.sizes)
    ]
    if not built or not is_compatible(holdout_options(built[0][1].recipe), options):
        return {}
    newest = built[0][1].recipe
    splits = {
        manifest.split_id.split: (folder, manifest)
        for folder, manifest in reversed(built)
        if all(
            manifest.recipe.get(key) == newest.get(key) for key in ("holdout", "stable", "inputs")
        )
    }
    old = [_Built(*splits[name]) for name in sorted(splits)]
    found = _match(old, train)
    each = columns.split(found, [len(split.keys) for split in old])
    return {name: at[at != ABSENT] for name, at in zip(sorted(splits), each, strict=True)}


class _Built:
    """A built split's scanned rows. Format 1 has no list of them, so its samples stand for them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.schema = folder, manifest.schema
        if samples := read_samples(folder, manifest):
            self.keys, self.names = samples.contents, _name_hashes([samples.row_names])
            self.kept = samples.results.kept
        else:
            self.keys = self.names = np.zeros(manifest.samples, np.uint64)
            self.kept = np.ones(manifest.samples, bool)

    def hashes(self, wanted: Array, names: list[str], of: Callable[[Batch], Array]) -> Array:
        """`of` these fields for the `wanted` rows, and zero for the others."""
        found, rows = np.zeros(len(self.kept), np.uint64), np.flatnonzero(self.kept)
        places = np.flatnonzero(wanted[rows])
        are_small = not any(self.schema[name].shape for name in names)
        with contextlib.suppress(KilnError, OSError):  # a damaged split still has its names
            data = Dataset([self.folder])
            for some in slices(len(places), 1 << 12 if are_small else 32):
                found[rows[places[some]]] = of(data.read(places[some], names))
        return found


def _match(old: list[_Built], train: SourceSplit) -> Array:
    """By the surest means first: the key, the values that both builds hold, and last the name."""
    table, rows = train.table, train.rows
    keys, names = table.keys(rows), _name_hashes(table.names(rows[s]) for s in slices(len(rows)))
    old_keys, old_names = (np.concatenate([getattr(e, n) for e in old]) for n in ("keys", "names"))
    found, is_free = np.full(len(old_keys), ABSENT), np.ones(len(rows), bool)

    def pair(theirs: Array, ours: Array) -> None:
        waiting, free = np.flatnonzero(found == ABSENT), np.flatnonzero(is_free)
        at = Lookup(distinct(ours[free])).find(distinct(theirs[waiting]))
        found[waiting[at != ABSENT]] = free[at[at != ABSENT]]
        is_free[free[at[at != ABSENT]]] = False

    def pair_by(dtypes: dict[str, str], read: Callable[..., Iterator[Batch]]) -> None:
        if not (dtypes and (found == ABSENT).any() and is_free.any()):
            return
        of = functools.partial(_value_hashes, dtypes=dtypes)
        ours, order = np.ones(len(rows), np.uint64), np.argsort(rows)
        for batch in read(train, rows[is_free], list(dtypes)):
            ours[order[np.searchsorted(rows, batch[ROW], sorter=order)]] = of(batch)
        waiting = columns.split(found == ABSENT, [len(split.keys) for split in old])
        each = zip(old, waiting, strict=True)
        theirs = np.concatenate([split.hashes(own, list(dtypes), of) for split, own in each])
        pair(theirs + old_names, ours + names)
        pair(theirs, ours)

    pair(old_keys + old_names, keys + names)
    pair(old_keys, keys)
    scanned = {
        name: dtype
        for name, dtype in _shared(old[0].schema, table.schema).items()
        if table.holds(name) and _is_single(table.schema[name]) and _is_single(old[0].schema[name])
    }
    if "path" in scanned:  # which spares the loading of files
        pair_by(scanned, _scanned)
    # A step may have changed the values, and an array's key changes with how it is stored.
    made = _shared(old[0].schema, train.steps.schemas[-1])
    if made != scanned or len(train.steps.schemas) > 1:
        pair_by({name: dtype for name, dtype in made.items() if name != "path"}, _made)
    if "path" not in scanned:
        pair_by(scanned, _scanned)
    pair(old_names, names)
    return found


def _scanned(train: SourceSplit, rows: Array, names: list[str]) -> Iterator[Batch]:
    for run in runs(train.table.sizes(rows)):
        yield train.table.batch(rows[run], names) | {ROW: rows[run]}


def _made(train: SourceSplit, rows: Array, names: list[str]) -> Iterator[Batch]:
    """The records as a reader would get them. Steps keep their results for the shards."""
    steps = train.steps
    for run in runs(train.table.loaded_sizes(rows, steps.schemas)):
        if columns.count(batch := steps.make(rows[run], steps.work())):
            own = decode_batch({name: batch[name] for name in names}, steps.schemas[-1])
            yield own | {ROW: batch[ROW]}
    steps.save()


def _is_single(field: Field) -> bool:
    return not (field.shape or field.depth or field.encoding)


def _shared(before: Schema, now: Schema) -> dict[str, str]:
    """The fields that say what a sample is in both, each with the narrower dtype."""
    return {
        name: min(
            (new.dtype, old.dtype), key=lambda dtype: (dtype != "float16", dtype != "float32")
        )
        for name, new in now.items()
        if (old := before.get(name))
        if (new.role == "content" and old.role == "content") or name == "path"
    }


def _value_hashes(batch: Batch, dtypes: dict[str, str]) -> Array:
    plain: Batch = {}
    for name, dtype in dtypes.items():
        column = batch[name]
        if isinstance(column, np.ndarray) and column.ndim == 1:
            plain[name] = column.astype(dtype) if dtype in ("float16", "float32") else column
        else:
            plain[name] = [_plain(value, dtype) for value in column]
    return np.asarray(sample_keys(arrow.to_arrow(plain).columns)[0][:, 0])


def _plain(value: Any, dtype: str) -> bytes:
    """What of a value outlasts an upgrade, and a change of its field's type."""
    if isinstance(value, str):  # an earlier release joined accents, and changed the ends of lines
        return " ".join(unicodedata.normalize("NFC", value).split()).encode(errors="surrogatepass")
    if isinstance(value, list):
        return b"\0".join(_plain(item, dtype) for item in value)
    if isinstance(value, bytes):
        return value
    array = np.asarray(value)
    if array.ndim == 3 and (array == array[..., :1]).all():  # grey, until a colour photo came
        array = array[..., :1]
    array = array.astype(dtype if dtype in ("float16", "float32") else np.float64)
    return xxhash.xxh3_128_digest(array.tobytes())


def _name_hashes(parts: Iterable[list[str]]) -> Array:
    return np.concatenate([exact_hashes(arrow.to_arrow({"": part}).column(0)) for part in parts])
