"""Recognises tables by their first rows: chats, texts, lists of files, and all others."""

import collections
import contextlib
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from datakiln.config.init.contents import Contents, Guess, by_split, one_or_each, split_in
from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import Json
from datakiln.sources.images import pairs
from datakiln.sources.tables.cells import MISSING, Request, as_text, fold
from datakiln.sources.tables.chat_file import holds_chats
from datakiln.sources.tables.doubts import check_classes
from datakiln.sources.tables.files import open_table
from datakiln.sources.tables.identifiers import identifiers
from datakiln.sources.tables.options import field_name
from datakiln.sources.tables.paths import tables_in

Head = dict[str, list[Any]]
"""The first values of each column."""

_ROWS = 5000
_MOST_TABLES = 20
_MOST_COLUMNS = 12
"""A config that lists more is no longer short, and the source types the columns itself."""
_LABELS = ("label", "class", "category", "target", "sentiment", "species", "diagnosis", "y")
_PROSE_WORDS = 3


def _head(contents: Contents, name: str) -> Head:
    head: Head = collections.defaultdict(list)
    with open_table(contents.files[name], Request(), contents.path(name)) as table:
        rows = 0
        for block in table.blocks:
            for column, values in block.columns.items():
                head[column] += values[:_ROWS].to_pylist()
            if (rows := rows + len(block.lines)) >= _ROWS:
                break
    if not any(head.values()):
        raise KilnError(f"{contents.path(name)} has no rows that can be read.")
    return dict(head)


def _splits(contents: Contents) -> dict[str, list[str]]:
    names = tables_in(contents.listing)
    if contents.is_file and not names and contents.ending_in(".txt"):
        names = list(contents.files)
    return by_split(names) if names else {}


def _heads(contents: Contents, splits: dict[str, list[str]]) -> dict[str, Head]:
    """Of each split's first table. All tables of a split must have the same columns."""
    heads = {}
    for split, names in splits.items():
        heads[split] = _head(contents, names[0])
        for name in names[1:_MOST_TABLES]:
            own, first = set(_head(contents, name)), set(heads[split])
            if 2 * len(own & first) <= max(len(own), len(first)):
                raise KilnError(
                    f"{names[0]} has the columns {abridge(sorted(first), 8)}, and {name} has "
                    f"{abridge(sorted(own), 8)}. Give `init` one of them."
                )
    return heads


def _path(contents: Contents, splits: dict[str, list[str]]) -> Any:
    """Many files go by their folder, if that holds no other tables."""
    everything, paths = tables_in(contents.listing), {}
    for split, names in splits.items():
        folder = posixpath.commonpath([posixpath.dirname(name) for name in names])
        within = [name for name in everything if not folder or name.startswith(f"{folder}/")]
        names = [folder] if len(names) > 1 and len(within) == len(names) else names
        paths[split] = [contents.path(name) for name in names]
    return one_or_each({s: each if each[1:] else each[0] for s, each in paths.items()})


def _chats(contents: Contents, names: list[str]) -> list[str]:
    """The tables of chats, without the likes of a tokenizer's JSON files beside them."""
    found = []
    for name in names[:_MOST_TABLES]:
        with contextlib.suppress(KilnError):
            if holds_chats(contents.files[name], contents.path(name)):
                found.append(name)
    return found + names[_MOST_TABLES:] if found else []


def rows(contents: Contents) -> Guess | None:
    if not (splits := _splits(contents)):
        return None
    if chats := _chats(contents, list(itertools.chain(*splits.values()))):
        splits = by_split(chats)
        return Guess("chats", {"source": "chat", "path": _path(contents, splits)}, len(splits) == 1)
    heads, path = _heads(contents, splits), _path(contents, splits)
    head = next(iter(heads.values()))
    label = _label(head)
    unlabelled = [split for split, each in heads.items() if label and label not in each]
    absent = {"unlabelled": unlabelled} if unlabelled else {}
    prose = [name for name, values in head.items() if name != label and _is_prose(name, values)]
    rest = head.keys() - {label, *prose} - identifiers(list(head))
    if len(prose) == 1 and (not rest or fold(prose[0]) == "text"):
        options = {"source": "text", "path": path, "text": prose[0], "label": label or "none"}
        hints = [f"keep: [{', '.join(map(repr, sorted(rest)))}]"] if rest else []
        what = f"texts in the column {prose[0]}" + (f", with classes in {label}" if label else "")
        return Guess(what, options | absent, len(splits) == 1, hints)
    options = {"source": "table", "path": path}
    if label and len(head) <= _MOST_COLUMNS and (columns := _columns(head, label, {})):
        options |= {"columns": columns} | absent
    return Guess(f"a table with the columns {abridge(list(head), 6)}", options, len(splits) == 1)


def naming_files(contents: Contents) -> Guess | None:
    """A table whose cells name the images or the recordings beside it."""
    if not (contents.images or contents.clips):
        return None
    finder, found = _FileFinder(contents), {}
    for name in tables_in(contents.listing)[:_MOST_TABLES]:
        with contextlib.suppress(KilnError):  # any JSON file passes for a table by its name
            head = _head(contents, name)
            if "submission" not in name and (files := finder.columns(head, name)):
                found[name] = head, files
    if not found:
        return None
    splits = by_split(found)
    if len(twice := max(splits.values(), key=len)) > 1:
        raise KilnError(f"each of {abridge(twice, 5)} lists files. Write `source: table` for one.")
    each = {split: found[names[0]] for split, names in splits.items()}
    head, files = next(iter(each.values()))
    if len(head) == len(files) == 1 or any(own.keys() != files.keys() for _, own in each.values()):
        return None
    for column, entry in files.items():
        roots = {split: own[column]["root"] for split, (_, own) in each.items()}
        entry["root"] = entry["root"] if len(set(roots.values())) == 1 else roots
    label = _label({name: values for name, values in head.items() if name not in files})
    shared = {n: v for n, v in head.items() if n == label or all(n in h for h, _ in each.values())}
    if not (columns := _columns(shared, label, files)):
        return None
    options = {"source": "table", "path": _path(contents, splits), "columns": columns}
    if unlabelled := [split for split, (own, _) in each.items() if label and label not in own]:
        options["unlabelled"] = unlabelled
    return Guess(f"a table that names files in {abridge(list(files))}", options, len(splits) == 1)


class _FileFinder:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._clips = contents, set(contents.clips)
        self._by_name = collections.defaultdict(list)
        for name in (*contents.images, *contents.clips):
            base = posixpath.basename(name)
            for key in (base, posixpath.splitext(base)[0]):
                self._by_name[key].append(name)

    def columns(self, head: Head, table: str) -> dict[str, Json]:
        """The `kind`, `root` and any `suffix` of each column that names files."""
        found = {name: self._entry(values, table) for name, values in head.items()}
        found = {name: entry for name, entry in found.items() if entry}
        # Row numbers may equal the files' stems by chance.
        whole = {name: entry for name, entry in found.items() if "suffix" not in entry}
        return whole or dict(list(found.items())[:1])

    def _entry(self, values: list[Any], table: str) -> Json:
        cells = {as_text(value).strip().replace("\\", "/") for value in values[:200]}
        places: collections.Counter[tuple[str, str]] = collections.Counter()
        example = {}
        for cell in cells:
            for name in self._by_name.get(posixpath.basename(cell), ())[:_MOST_TABLES]:
                root, found, suffix = f"/{name}".rpartition(f"/{posixpath.normpath(cell)}")
                if found:
                    places[root[1:], suffix] += 1
                    example[root[1:], suffix] = name
        if not places or 2 * len(cells) < len(values[:200]) // 10:
            return {}

        def rank(place: tuple[str, str]) -> tuple[int, bool, bool]:
            is_own = split_in(f"{place[0]}/") == split_in(table)
            return places[place], not pairs.named_as_mask(example[place]), is_own

        root, suffix = best = max(sorted(places), key=rank)
        if places[best] < 0.9 * len(cells):
            return {}
        name = example[best]
        kind = "audio" if name in self._clips else "mask" if pairs.named_as_mask(name) else "image"
        entry = {"kind": kind, "root": self._contents.path(root)}
        return entry | ({"suffix": suffix} if suffix else {})


def _label(head: Head) -> str | None:
    """The column that is named as the class, if its values are classes to the source."""
    for wanted in _LABELS:
        for name, values in head.items():
            if fold(name) in (wanted, f"{wanted}s") and _all(values, _is_scalar):
                sizes = collections.Counter(map(as_text, values))
                with contextlib.suppress(KilnError):
                    is_score = wanted in ("target", "y") and len(sizes) > _MOST_TABLES
                    if "" not in sizes and not is_score and not check_classes(sizes, "label"):
                        return name
    return None


def _is_prose(name: str, values: list[Any]) -> bool:
    if not _all(values, lambda value: isinstance(value, str)):
        return False
    words = sum(len((value or "").split()) for value in values)
    return fold(name) == "text" or words >= _PROSE_WORDS * len(values)


def _columns(head: Head, label: str | None, files: dict[str, Json]) -> Json:
    """The option `columns`. It is empty where a column is nested, and so has no kind to give."""
    columns: Json = {}
    for name, values in head.items():
        if name in files:
            field, entry = files[name]["kind"], files[name]
        elif name == label:
            field, entry = "label", {"kind": "label"}
        elif not _all(values, _is_scalar):
            return {}
        else:
            is_number = _all(values, _is_number) and name not in identifiers(list(head))
            field, entry = field_name(name), {"kind": "float64" if is_number else "text"}
            # Beside a file, which says what the sample is, the other columns only describe it.
            entry |= {"role": "identifier"} if files or name in identifiers(list(head)) else {}
        while field in columns or (field != name and field in head):
            field += "_"
        entry = ({} if field == name else {"from": name}) | entry
        columns[field] = entry if len(entry) > 1 else entry["kind"]
    return columns


def _all(values: list[Any], test: Callable[[Any], bool]) -> bool:
    return all(test(value) for value in values if value is not None)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict | bytes)


def _is_number(value: Any) -> bool:
    """A code such as 007, or one that a float would round, is text."""
    text = unicodedata.normalize("NFKC", as_text(value)).strip().lower()
    pattern = r"[-+]?((0|[1-9]\d{0,14})([.,]\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
    return text in MISSING or bool(re.fullmatch(pattern, text))
