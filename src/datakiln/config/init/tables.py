"""Recognises tables by their first rows: chats, texts, lists of files, and all others."""

import collections
import contextlib
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any

from datakiln.config.init.contents import Contents, Guess, by_split, one_or_each, split_in
from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import Json
from datakiln.sources._split_names import split_of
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
_MOST_CLASSES = 20
"""With more values, a column that may hold scores does."""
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
        options = {"source": "chat", "path": _path(contents, splits)}
        return Guess("chats", options, len(splits) == 1, _left_out(contents, splits))
    heads, path = _heads(contents, splits), _path(contents, splits)
    head = next(iter(heads.values()))
    _refuse_split_column(head, splits)
    label, score = _targets(head, heads.values())
    target = label or score
    unlabelled = [split for split, each in heads.items() if target and target not in each]
    absent = {"unlabelled": unlabelled} if unlabelled else {}
    prose = [name for name, values in head.items() if name != label and _is_prose(name, values)]
    rest = head.keys() - {label, *prose} - identifiers(list(head))
    if len(prose) == 1 and not score and (not rest or fold(prose[0]) == "text"):
        options = {"source": "text", "path": path, "text": prose[0], "label": label or "none"}
        hints = [f"keep: [{', '.join(map(repr, sorted(rest)))}]"] if rest else []
        what = f"texts in the column {prose[0]}" + (f", with classes in {label}" if label else "")
        return Guess(
            what, options | absent, len(splits) == 1, [*hints, *_left_out(contents, splits)]
        )
    options = {"source": "table", "path": path}
    # Only `columns` lets the splits differ in their columns.
    differ = any(each.keys() != head.keys() for each in heads.values())
    if differ or (label and len(head) <= _MOST_COLUMNS):
        shared = _shared(head, heads.values(), target)
        if columns := _columns(shared, label, {}, score):
            options |= {"columns": columns} | absent
    what = f"a table with the columns {abridge(list(head), 6)}"
    return Guess(what, options, len(splits) == 1, _left_out(contents, splits))


def _targets(head: Head, heads: Collection[Head]) -> tuple[str | None, str | None]:
    """The column of classes, or else of numbers to predict: the one that a test set holds back."""
    held = [name for name in head if any(name not in each for each in heads)]
    if (label := _label(head)) or len(held) != 1:
        return label, None
    values = head[held[0]]
    is_number = _all(values, _is_scalar) and _all(values, _is_number)
    if _are_classes(values, may_be_score=is_number):
        return held[0], None
    return None, held[0] if is_number else None


def _shared(head: Head, heads: Collection[Head], target: str | None) -> Head:
    return {n: values for n, values in head.items() if n == target or all(n in h for h in heads)}


def _left_out(contents: Contents, splits: dict[str, list[str]]) -> list[str]:
    """A hint that names the tables which are in no split."""
    used = set(itertools.chain(*splits.values()))
    others = [repr(name) for name in tables_in(contents.listing) if name not in used]
    return [f"Not read: {abridge(others, 5)}"] if others else []


def _refuse_split_column(head: Head, splits: dict[str, list[str]]) -> None:
    """Its test rows would be packed into train. In a long table, they may all come later."""
    table = next(iter(splits.values()))[0]
    for name, values in head.items() if len(splits) == 1 else ():
        found = {split_of(each) if isinstance(each, str) else None for each in values[:_ROWS]}
        is_start = found == {"train"} and len(values) >= _ROWS and len(set(values[:_ROWS])) == 1
        if None not in found and (len(found) > 1 or (is_start and not split_in(table))):
            raise KilnError(
                f"the column {name} of {table} names each row's split, and all rows "
                "would be packed into train. Save each split as a table, such as train.csv and "
                "test.csv."
            )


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
    _refuse_split_column(head, splits)
    heads, rest = [own for own, _ in each.values()], {n: head[n] for n in head if n not in files}
    label, score = _targets(rest, heads)
    target = label or score
    if not (columns := _columns(_shared(head, heads, target), label, files, score)):
        return None
    options = {"source": "table", "path": _path(contents, splits), "columns": columns}
    if unlabelled := [split for split, (own, _) in each.items() if target and target not in own]:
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
            is_named_so = fold(name) in (wanted, f"{wanted}s")
            if is_named_so and _are_classes(values, may_be_score=wanted in ("target", "y")):
                return name
    return None


def _are_classes(values: list[Any], may_be_score: bool) -> bool:
    if not _all(values, _is_scalar):
        return False
    sizes = collections.Counter(map(as_text, values))
    if "" in sizes or (may_be_score and len(sizes) > _MOST_CLASSES):
        return False
    try:
        return not check_classes(sizes, "label")
    except KilnError:
        return False


def _is_prose(name: str, values: list[Any]) -> bool:
    if not _all(values, lambda value: isinstance(value, str)):
        return False
    words = sum(len((value or "").split()) for value in values)
    return fold(name) == "text" or words >= _PROSE_WORDS * len(values)


def _columns(head: Head, label: str | None, files: dict[str, Json], score: str | None) -> Json:
    """The option `columns`. It is empty where a column is nested, and so has no kind to give."""
    columns: Json = {}
    for name, values in head.items():
        if name in files:
            field, entry = files[name]["kind"], files[name]
        elif name == label:
            field, entry = "label", {"kind": "label"}
        elif name == score:
            field, entry = field_name(name), {"kind": "float64", "role": "target"}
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
