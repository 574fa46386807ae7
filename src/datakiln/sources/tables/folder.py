"""A folder of text files, each one sample."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TextIO

from datakiln.core.system.charsets import decode
from datakiln.core.system.walk import Listing, class_of
from datakiln.sources._class_folders import Tree, check_class_folders, check_splits_within
from datakiln.sources._spellings import Lookup
from datakiln.sources._split_names import refuse_in_paths, root_of
from datakiln.sources.tables.cells import LONGEST_ROW
from datakiln.sources.tables.paths import Entry, tables_in

_ABOUT = re.compile(r"(read_?me|licen[cs]e|copying|copyright|notice|citation)\b[^/]*", re.I)


def texts_in(listing: Listing, labelled: bool) -> list[str]:
    """The .txt files; in a folder with neither those nor tables, the files with no ending."""
    names = [name for name in listing.files if not _ABOUT.fullmatch(name)]
    texts = [name for name in names if name.lower().endswith(".txt")]
    if texts and not labelled:  # with no class folders to tell by, a readme is a text like any
        return [name for name in listing.files if name.lower().endswith(".txt")]
    if texts or tables_in(listing):
        return texts
    return [name for name in names if "." not in os.path.basename(name)]


def is_about(name: str) -> bool:
    """Whether a file beside the class folders describes the dataset."""
    return bool(_ABOUT.fullmatch(name))


def check(
    entries: Mapping[str, list[Entry]],
    labelled: Callable[[str], bool],
    label: str | int | None,
    class_names: Sequence[str] | None,
) -> list[str]:
    """Raise KilnError if folders are splits, or the top ones no classes. Else give warnings."""
    trees = {s: [_tree(entry, labelled(s)) for entry in each] for s, each in entries.items()}
    classes = {split: each for split, each in trees.items() if labelled(split)}
    find = Lookup(class_names or ()).find
    tops = {name for each in classes.values() for tree in each for name in tree.folders}
    settled = label == "folders" or all(find(name) is not None for name in tops)
    warnings = [] if settled else check_class_folders(classes, "label")
    check_splits_within(trees, classes)
    for split, each in entries.items():
        for pattern, matches in itertools.groupby(each, lambda entry: entry.pattern):
            if (found := [entry.given for entry in matches]) != [pattern]:
                root = root_of(pattern) or "."
                refuse_in_paths(split, pattern, [os.path.relpath(path, root) for path in found])
    return warnings


def _tree(entry: Entry, labelled: bool) -> Tree:
    assert entry.listing is not None
    texts = texts_in(entry.listing, labelled)
    return Tree(entry.given, texts, entry.listing.files.keys() - set(texts))


def read(
    listing: Listing, labelled: bool, encoding: str | None, guessed: list[str]
) -> Iterator[tuple[str, list[str] | str]]:
    """Each file's name, with its text and class or the reason why it has none.

    Each file whose encoding was guessed is added to `guessed`.
    """
    yield from listing.problems.items()
    for name in texts_in(listing, labelled):
        label = class_of(name)
        if labelled and label is None:
            yield name, "it is in no class folder. Move it into one, or set `label: none`"
            continue
        try:
            if os.path.getsize(listing.files[name]) > LONGEST_ROW:
                yield name, f"it has over {LONGEST_ROW >> 20} MB, too much for one text. Divide it"
                continue
            with open(listing.files[name], "rb") as file:
                decoded, guess = decode(file, encoding)
                text = _without_last_breaks(decoded)
        except UnicodeError as error:
            yield name, f"it cannot be decoded ({error}). Check `encoding`"
        except OSError as error:
            yield name, f"it cannot be read: {error.strerror}"
        else:
            if guess:
                guessed.append(f"{name} ({guess})")
            yield name, [text, label] if labelled and label else [text]


def _without_last_breaks(decoded: TextIO) -> str:
    """Stripped as bytes: a string with one emoji takes four bytes a letter, and so would a copy."""
    data = bytearray()
    while piece := decoded.read(1 << 20):
        data += piece.encode(errors="surrogatepass")
    while data.endswith((b"\r", b"\n")):
        data.pop()
    return data.decode(errors="surrogatepass")
