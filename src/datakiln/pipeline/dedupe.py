"""`dedupe`: removes copies from train, before a holdout could put them on both sides."""

import functools
from collections.abc import Sequence

import numpy as np

from datakiln.config.language import Near
from datakiln.core import arrow, chats, columns
from datakiln.core.content import content_fields
from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.hashes import ABSENT, Lookup, first_equal, mix, repeated
from datakiln.core.keys import sample_keys
from datakiln.core.schema import LABEL, Array
from datakiln.core.work import ROW
from datakiln.pipeline.decontaminate import texts_of
from datakiln.pipeline.index import FILE_DIGEST
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import runs
from datakiln.pipeline.source_split import SourceSplit


def dedupe(
    recipe: ScanRecipe, train: SourceSplit, others: Sequence[SourceSplit], lock: Lock
) -> None:
    spec, source_splits = recipe.spec, [*others, train]
    fields = content_fields(train.table.schema, spec.compared_fields)
    in_rows = all(
        source_split.table.holds(name) for source_split in source_splits for name in fields
    )
    if spec.dedupes_near or (spec.compared_fields and not in_rows):
        rows, originals, is_exact = _by_signatures(recipe, source_splits, lock)
    else:
        rows = [source_split.rows for source_split in source_splits]
        if spec.compared_fields:
            rows[-1] = train.rows[_dealt_first(recipe, train.table.keys(train.rows), lock)]
            each = zip(source_splits, rows, strict=True)
            hashes = np.concatenate(
                [source_split.table.hashes(own, fields) for source_split, own in each]
            )
        else:
            hashes = _keys(source_splits)
        originals, is_exact = first_equal(hashes), np.ones(len(hashes), bool)
        del hashes
    while (originals != (further := originals[originals])).any():  # name one that is kept
        originals = further
    starts = columns.offsets(list(map(len, rows)))
    later = np.flatnonzero(originals != np.arange(len(originals)))
    later = later[later >= starts[-2]]
    copied, originals, is_exact = rows[-1][later - starts[-2]], originals[later], is_exact[later]
    reasons: dict[int, str] = {}
    corrected = copied[:0]
    for home, own, start in zip(source_splits, rows, starts, strict=False):
        at = np.flatnonzero((originals >= start) & (originals < start + len(own)))
        twins = own[originals[at] - start]
        if home is train:
            at, twins, corrected = _without_conflicts(train, at, copied[at], twins)
        where = "" if home is train else f", which is in {home.name}"
        found = zip(
            copied[at].tolist(), is_exact[at].tolist(), home.table.names(twins), strict=True
        )
        for row, exact, name in found:
            reasons[row] = f"{'an exact' if exact else 'a near'} copy of {name}{where}"
    if spec.holdout and not (train.steps.divides or train.steps.first):
        train.redundant = {row: reasons.pop(row) for row in corrected.tolist()}
    train.remove(reasons)
    if not len(train.rows):
        raise KilnError("dedupe leaves nothing: every sample of train is also in another split.")


def _keys(source_splits: Sequence[SourceSplit]) -> Array:
    """A key takes "1.10" for "1.1", so the few rows whose keys repeat get a closer look."""
    keys = np.concatenate(
        [source_split.table.keys(source_split.rows) for source_split in source_splits]
    )
    at, start = repeated(keys), 0
    for source_split in source_splits:
        own = at[(at >= start) & (at < start + len(source_split.rows))]
        keys[own] = source_split.table.hashes(
            source_split.rows[own - start], source_split.table.description["keyed"]
        )
        start += len(source_split.rows)
    return keys


def _dealt_first(recipe: ScanRecipe, keys: Array, lock: Lock) -> Array:
    """An order in which no new copy replaces a sample that has its split, to go to another."""
    dealt = [*lock.samples.values(), *lock.fold_samples.values()] if recipe.spec.holdout else ()
    known = Lookup(np.concatenate([keys[:0], *dealt]))
    return np.argsort(known.find(keys) == ABSENT, kind="stable")


def _by_signatures(
    recipe: ScanRecipe, source_splits: Sequence[SourceSplit], lock: Lock
) -> tuple[list[Array], Array, Array]:
    """Each split's rows; and for all in turn, the place of its original and if it is exact."""
    from datakiln.pipeline import copies, similar_texts
    from datakiln.pipeline.copies.scratch import Scratch, chunks
    from datakiln.pipeline.signatures import embeddings, signatures

    signed = [
        signatures(recipe, source_split.steps, source_split.rows) for source_split in source_splits
    ]
    rows, own = signed[-1]
    order = _dealt_first(recipe, source_splits[-1].table.keys(rows), lock)
    chosen = [*(np.arange(len(each)) for each, _ in signed[:-1]), order]
    blocks = (
        each[at[part]]
        for (_, each), at in zip(signed, chosen, strict=True)
        for part in chunks(len(at), 1 << 12)
    )
    found = Scratch(recipe.folder).joined(blocks, own.dtype)
    in_turn = [*(each for each, _ in signed[:-1]), rows[order]]
    if not len(found):
        return in_turn, np.arange(0), np.zeros(0, bool)
    is_exact = copies.originals(found, False, recipe.folder) != np.arange(len(found))
    if isinstance(near := recipe.spec.dedupe, Near):
        if "minima" not in (found.dtype.names or ()):
            raise KilnError("`dedupe` takes a threshold only for texts. Use `dedupe: near`.")
        texts = functools.partial(_texts, recipe, source_splits, in_turn)
        similar = similar_texts.originals(found, near.near, texts, recipe.folder)
        return in_turn, similar, is_exact
    near = recipe.spec.dedupe == "near"
    of_splits = ((split.steps, *each) for split, each in zip(source_splits, signed, strict=True))
    embedded = embeddings(recipe, of_splits) if near else None
    return in_turn, copies.originals(found, near, recipe.folder, embeddings=embedded), is_exact


def _texts(
    recipe: ScanRecipe, splits: Sequence[SourceSplit], rows: list[Array], places: Array
) -> list[str]:
    """All the compared text at some places among the rows of these splits in turn."""
    found: list[str] = []
    for split, own, start in zip(splits, rows, columns.offsets(list(map(len, rows))), strict=False):
        schema = split.steps.schemas[0]
        fields = content_fields(schema, recipe.spec.compared_fields)
        wanted = own[places[(places >= start) & (places < start + len(own))] - start]
        for run in runs(split.table.sizes(wanted)):
            batch = split.steps.load(wanted[run], split.steps.work())
            for group in chats.conversations_in(schema):
                # A long system prompt would make copies of all the chats that share it.
                each = zip(batch[f"{group}/role"], batch[f"{group}/content"], strict=True)
                batch[f"{group}/content"] = [
                    [t for role, t in zip(*turns, strict=False) if role not in chats.SYSTEM_ROLES]
                    for turns in each
                ]
            found += texts_of(
                batch, [name for name in fields if schema[name].dtype == "str"], schema
            )
    return found


def _without_conflicts(
    train: SourceSplit, at: Array, rows: Array, twins: Array
) -> tuple[Array, Array, Array]:
    """Of copies with different targets, one of each stays: nothing says which is right.

    Returns:
        Of those that go, their `at` and their twins; and the rows that go only for `relabel`.
    """
    table, everyone = train.table, np.concatenate([twins, rows])
    targets = [name for name, field in table.schema.items() if field.role in ("target", "mask")]
    given = labels = np.zeros(len(everyone), np.int64)
    if table.labelled and LABEL in targets:
        targets.remove(LABEL)
        given, labels = train.given_labels(everyone), table.labels(everyone)
    others = mix(mix(np.tile(twins, 2).astype(np.uint64)) + _hashes(train, everyone, targets))
    as_given = first_equal(others + given.astype(np.uint64))
    # The correction of a sample holds for its copies, which would else return with the old label.
    labels = np.where(labels == given, labels[as_given], labels)
    first = first_equal(others + labels.astype(np.uint64))[len(rows) :]
    own = np.arange(len(rows), len(everyone))
    stays = first == own
    if stays.any():
        shown = zip(
            train.table.names(rows[stays][:5]), train.table.names(twins[stays][:5]), strict=True
        )
        train.warnings.append(
            f"`dedupe` keeps {plural(int(stays.sum()), 'sample')} whose label or other target "
            f"differs from that of a copy, as in {abridge([f'{a} and {b}' for a, b in shown])}. "
            "Correct them, or list the wrong ones in `exclude`."
        )
    return at[~stays], everyone[first[~stays]], rows[~stays & (as_given[own] == own)]


def _hashes(train: SourceSplit, rows: Array, targets: Sequence[str]) -> Array:
    table = train.table
    stored = [name if table.holds(name) else FILE_DIGEST + name for name in targets]
    if set(stored) <= set(table.columns):
        return table.hashes(rows, stored)
    distinct, which = np.unique(rows, return_inverse=True)
    found = np.zeros(len(distinct), np.uint64)
    for run in runs(table.loaded_sizes(distinct, [table.schema])):
        batch = train.steps.load(distinct[run], train.steps.work())
        if columns.count(batch):
            keys, spellings = sample_keys(arrow.to_arrow({n: batch[n] for n in targets}).columns)
            found[np.searchsorted(distinct, batch[ROW])] = keys[:, 0] + spellings
    return np.asarray(found[which])
