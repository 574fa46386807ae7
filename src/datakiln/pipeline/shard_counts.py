"""How many shards a `stable` split has. Its first build decides, and the lock file keeps that."""

from datakiln.core.schema import Array
from datakiln.pipeline.carry_over import built_in_any_variant
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Rows
from datakiln.pipeline.samples import read_samples
from datakiln.pipeline.shard_size import SHARD_BYTES
from datakiln.pipeline.stable import COUNT, SHARDS

_ROOM = 16
"""A new split can grow so many times before its shards have the usual number of samples."""


def stable_shards(recipe: ScanRecipe, split: str, table: Rows, rows: Array, lock: Lock) -> int:
    """Updates the lock. Another number would move nearly every sample."""
    if split not in lock.shards:
        lock.shards[split] = _as_built(recipe, split) or _for_its_size(recipe, table, rows)
    return lock.shards[split]


def _as_built(recipe: ScanRecipe, split: str) -> int | None:
    for folder, manifest in built_in_any_variant(recipe):
        if manifest.split_id.split == split and manifest.recipe.get("stable"):
            samples = None if "shards" in manifest.recipe else read_samples(folder, manifest)
            if samples:  # an earlier release gave every split the most, and did not note it
                return int(samples.facts.get(COUNT, SHARDS))
    return None


def _for_its_size(recipe: ScanRecipe, table: Rows, rows: Array) -> int:
    by_samples = _ROOM * len(rows) // recipe.spec.source.shard_samples
    if by_samples >= SHARDS:
        return SHARDS
    has_files = "_file_bytes" in table.columns
    size = int(sum(table.column("_file_bytes", rows) if has_files else table.sizes(rows)))
    return min(1 << max(by_samples, 2 * size // SHARD_BYTES).bit_length(), SHARDS)
