"""`relabel`: a CSV file that gives samples their right labels."""

import csv
import re
from collections.abc import Sequence

import numpy as np

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.schema import Array, Json
from datakiln.core.system.charsets import Garbled, decode
from datakiln.pipeline.exclude import config_prefixes, find_samples
from datakiln.pipeline.index import ENTRY
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Rows
from datakiln.pipeline.source_split import RELABELLED, SourceSplit

_NAME_HEADERS = ("name", "path", "file", "filename", "sample", "input")
_LABEL_HEADERS = ("newlabel", "label", "class")
_GUARDED = ("'", "=", "+", "-", "@", "\t", "\r")
"""The report puts a ' before a cell that starts so, which a spreadsheet would else run."""


def read_fixes(path: str) -> dict[str, str]:
    """Read a file for `relabel`.

    Args:
        path: A CSV file with a sample's name and its label on each line, and perhaps a header.

    Returns:
        Each name's label, as in `{"cat/7.jpg": "dog"}`.
    """
    fixes: dict[str, str] = {}
    try:
        with open(path, "rb") as file:
            lines = list(decode(file)[0])
    except Garbled as error:
        raise KilnError(f"{path}: {error}. Save it as UTF-8.") from None
    reader = csv.reader(lines, delimiter=_delimiter(lines), skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise KilnError(f"{path} line {reader.line_num}: {error}.") from None
    header = next((at for at, (_, cells) in enumerate(rows) if _columns(cells)), -1)
    if any(len(_filled(cells)) > 1 for _, cells in rows[: max(header, 0)]):
        header = -1  # only a title may stand above it
    columns = _columns(rows[header][1]) if header >= 0 else None
    for number, cells in rows[header + 1 :]:
        own = _filled([cells[at] for at in columns if at < len(cells)] if columns else cells)
        if len(own) != 2:
            raise KilnError(
                f"{path} line {number}: give two cells, a sample's name and its label. Further "
                "columns need a header with `name` and `label`."
            )
        name, label = map(_unguarded, own)
        if fixes.setdefault(name, label) != label:
            raise KilnError(
                f"{path} line {number}: {name} already has the label {fixes[name]!r}: "
                "keep one line."
            )
    return fixes


def _delimiter(lines: Sequence[str]) -> str:
    """The one that most lines have outside quotes."""
    bare = [re.sub('"[^"]*"', "", line) for line in lines]
    return max("\t,;", key=lambda delimiter: sum(delimiter in line for line in bare))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _columns(cells: Sequence[str]) -> tuple[int, int] | None:
    """Those of the name and the label, if this is a header."""
    words = [re.sub(r"[\s_]", "", cell.lower()) for cell in cells]
    names = [words.index(word) for word in _NAME_HEADERS if word in words]
    labels = [words.index(word) for word in _LABEL_HEADERS if word in words]
    if names and not labels and len(filled := _filled(cells)) == 2:
        labels = [cells.index(filled[1])] if cells.index(filled[0]) == names[0] else []
    return (names[0], labels[0]) if names and labels else None


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_GUARDED) else cell


def relabel(recipe: ScanRecipe, source_splits: Sequence[SourceSplit]) -> None:
    """Put the right labels into the rows' index, and note the old ones in their description."""
    if not (path := recipe.spec.relabel):
        return
    if recipe.spec.source.independent_splits or not any(s.class_names for s in source_splits):
        raise KilnError(
            f"{path}: `relabel` changes the classes that a source gives its samples in `label`, "
            "and this one gives none. Remove `relabel`, and correct the labels at their source."
        )
    fixes = _of_config(recipe, read_fixes(path))
    matches = find_samples(path, source_splits, {*fixes, *map(str.strip, fixes)})
    if unknown := [name for name in fixes if name not in matches and name.strip() not in matches]:
        raise KilnError(
            f"{path}: no sample has the name {abridge(unknown, 5)}. Write names as the report "
            "does, or remove these lines."
        )
    for split in source_splits:
        numbers = {name: number for number, name in enumerate(split.class_names or ())}
        new: dict[int, int] = {}
        for name, label in fixes.items():
            rows = [
                row for home, row in matches.get(name) or matches[name.strip()] if home is split
            ]
            if rows and (number := numbers.get(label, numbers.get(label.strip()))) is None:
                cure = suggest(label, numbers) if numbers else f"{split.name} has no labels."
                raise KilnError(f"{path}: {name} cannot be {label!r}, which is no class: {cure}")
            for row in rows:
                assert number is not None
                if new.setdefault(row, number) != number:
                    raise KilnError(f"{path}: another line gives {name} another label. Keep one.")
        _write_labels(split.table, new)


def _of_config(recipe: ScanRecipe, fixes: dict[str, str]) -> dict[str, str]:
    """A name may start with a config, and is then a name in that config alone."""
    own = config_prefixes(recipe, [recipe.config])
    others = config_prefixes(recipe, recipe.spec.source.layout(recipe.folders) or ()) if own else ()
    found: dict[str, str] = {}
    for written, label in fixes.items():
        if written.startswith(own) or not written.startswith(others):
            name = written.partition(": ")[2] if written.startswith(own) else written
            if found.setdefault(name, label) != label:
                raise KilnError(
                    f"{recipe.spec.relabel}: {name} is given both {found[name]!r} and {label!r}, "
                    "in configs that share their samples. Keep one line."
                )
    return found


def _write_labels(table: Rows, new: dict[int, int]) -> None:
    rows = np.array(sorted(new), np.int64)
    old = zip(rows.tolist(), table.labels(rows).tolist(), strict=True)
    if changed := [[row, label] for row, label in old if label != new[row]]:
        table.description[RELABELLED] = changed
        index = np.memmap(table.index_file, ENTRY, "r+")
        index["label"][rows] = [new[row] for row in rows.tolist()]
        index.flush()


def list_changes(table: Rows, rows: Array) -> list[Json]:
    """What `relabel` changed among these rows, as a manifest lists it."""
    if RELABELLED not in table.description:
        return []
    changed, old = np.array(table.description[RELABELLED]).T
    kept, classes = np.isin(changed, rows), [*table.description["classes"]["label"], None]
    each = zip(table.names(changed[kept]), old[kept], table.labels(changed[kept]), strict=True)
    return [{"input": name, "from": classes[was], "to": classes[now]} for name, was, now in each]
