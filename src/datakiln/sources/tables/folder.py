"""A folder of text files, each one sample."""

import os
import re
from collections.abc import Iterator

from datakiln.core.system.decoding import decode
from datakiln.core.system.walk import Listing, class_of
from datakiln.sources.tables.cells import LONGEST_ROW
from datakiln.sources.tables.paths import tables_in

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
                text = decoded.read().rstrip("\r\n")
        except UnicodeError as error:
            yield name, f"it cannot be decoded ({error}). Check `encoding`"
        except OSError as error:
            yield name, f"it cannot be read: {error.strerror}"
        else:
            if guess:
                guessed.append(f"{name} ({guess})")
            yield name, [text, label] if labelled and label else [text]
