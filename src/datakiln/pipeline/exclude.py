"""`exclude`: a file that names samples to leave out, one on each line."""

import collections
from collections.abc import Collection, Sequence

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.system.charsets import Garbled, decode
from datakiln.pipeline.index import FILE_DIGEST
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import slices
from datakiln.pipeline.source_split import SourceSplit

_Matches = dict[str, list[tuple[SourceSplit, int]]]


def read_names(recipe: ScanRecipe) -> set[str]:
    """A line may start with a config, and is then a name in that config alone."""
    if recipe.spec.exclude is None:
        return set()
    lines, prefixes = read_lines(recipe.spec.exclude), config_prefixes(recipe, [recipe.config])
    return lines | {line.removeprefix(prefix) for line in lines for prefix in prefixes}


def config_prefixes(recipe: ScanRecipe, configs: Collection[str | None]) -> tuple[str, ...]:
    """What the names of samples start with in these configs of the source and their variants."""
    pairs = ((own, variant) for own in configs for variant in (None, *(recipe.spec.configs or ())))
    return tuple("-".join(filter(None, pair)) + ": " for pair in pairs if any(pair))


def read_lines(path: str) -> set[str]:
    try:
        with open(path, "rb") as file:
            return {line.strip() for line in decode(file)[0]} - {""}
    except Garbled as error:
        raise KilnError(f"{path}: {error}. Save it as UTF-8.") from None


def exclude(
    recipe: ScanRecipe, source_splits: Sequence[SourceSplit], names: Collection[str]
) -> set[str]:
    """Gives those of the names that were found."""
    matches = find_samples(recipe.spec.exclude or "", source_splits, names)
    for source_split in source_splits:
        own = (row for found in matches.values() for home, row in found if home is source_split)
        source_split.remove(dict.fromkeys(own, "listed in `exclude`"))
        if not len(source_split.rows):
            raise KilnError(
                f"`exclude` lists every sample of {source_split.name}. Shorten that list."
            )
    return set(matches)


def find_samples(
    file: str, source_splits: Sequence[SourceSplit], names: Collection[str]
) -> _Matches:
    """The rows of each name that a `file` lists. It is an error if a name is ambiguous."""
    matches = _matches(source_splits, names)
    for name, found in sorted(matches.items()):
        if len(found) > 1 and not _is_one_sample(found):
            choices = dict.fromkeys(
                _longer_name(name, source_split, row) for source_split, row in found[:20]
            )
            cure = f"Write {abridge(list(choices), 5)}" if len(choices) > 1 else "Give each its own"
            raise KilnError(
                f"{file}: {name} is the name of {len(found):,} samples. {cure}, one on each line."
            )
    return matches


def _matches(source_splits: Sequence[SourceSplit], names: Collection[str]) -> _Matches:
    """By the name that messages give a sample; else by its path; else by either after its split."""
    found: list[_Matches] = [collections.defaultdict(list) for _ in range(3)]
    for source_split in source_splits:
        table, start = source_split.table, f"{source_split.name}/"
        own = {name.removeprefix(start) for name in names if name.startswith(start)}
        has_path = table.holds("path") and table.schema["path"].dtype == "str"
        for rows in (source_split.rows[part] for part in slices(len(source_split.rows))):
            shown = table.names(rows)
            paths = map(str, table.column("path", rows)) if has_path else shown
            for row, name, path in zip(rows.tolist(), shown, paths, strict=True):
                if name in names:
                    found[0][name].append((source_split, row))
                if path in names:
                    found[1][path].append((source_split, row))
                if name in own or path in own:
                    found[2][start + (name if name in own else path)].append((source_split, row))
    return found[2] | found[1] | found[0]


def _is_one_sample(found: list[tuple[SourceSplit, int]]) -> bool:
    """Such are repeats of it, and the rows of one split that name one file."""
    source_split, rows = found[0][0], np.array([row for _, row in found])
    if any(home is not source_split for home, _ in found):
        return False
    table = source_split.table
    media = [n for n, f in table.schema.items() if f.kind in ("image", "audio") and table.holds(n)]
    files = [name for name in table.columns if name.startswith(FILE_DIGEST)] + media
    hashes = [table.keys(rows), *(table.hashes(rows, [name]) for name in files)]
    return any((each == each[0]).all() for each in hashes)


def _longer_name(name: str, source_split: SourceSplit, row: int) -> str:
    (shown,) = source_split.table.names(np.array([row]))
    return shown if shown != name else f"{source_split.name}/{name}"


def unknown_names(recipe: ScanRecipe, names: Collection[str]) -> list[str]:
    """The warning of names that were not found. Each config speaks for its own lines."""
    configs = recipe.spec.source.layout(recipe.folders) if recipe.config else None
    starts = config_prefixes(recipe, configs or [recipe.config])
    unknown = sorted(name for name in names if not name.startswith(starts))
    if not unknown or recipe.spec.source.independent_splits:
        return []
    return [f"{recipe.spec.exclude} lists names that no sample has: {abridge(unknown, 5)}"]
