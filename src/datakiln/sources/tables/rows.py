"""What `text` and `table` do alike with the rows of their files."""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from datakiln.core.errors import KilnError, some
from datakiln.core.system.decoding import UNDECODED
from datakiln.sources.base import Scan
from datakiln.sources.tables.cells import OpenTable, Request, Row
from datakiln.sources.tables.files import EmptyFile, explained, open_table
from datakiln.sources.tables.paths import Entry, TableFile, tables_in

NamedRow: TypeAlias = tuple[str, list[str] | str]
"""A row's name, with its cells or the reason why it has none."""

_BATCH_ROWS = 10_000
_BATCH_CHARACTERS = 4 << 20
_BATCH_CELLS = 500_000


def read_tables(
    scan: Scan, files: Sequence[TableFile], request: Request
) -> Iterator[tuple[TableFile, OpenTable, Iterator[NamedRow]]]:
    """Each of a split's files that has rows. Read them before asking for the next file."""
    empty: list[str] = []
    notes: list[str] = []
    for file in files:
        try:
            with open_table(file.path, request, file.given) as table:
                if first := next(table.rows, None):
                    yield file, table, _named(file, table, first)
                else:
                    empty.append(file.shown)
                notes += [f"{file.shown} {note}" for note in table.notes]
        except EmptyFile:
            if len(files) == 1:
                raise
            empty.append(file.shown)
    if len(empty) == len(files):
        raise KilnError(f"{some([file.given for file in files], 3)} has no rows below its header.")
    if empty:
        scan.warn(f"These files have no rows: {some(empty, 5)}.")
    for note in notes[:10]:
        scan.warn(note)
    if len(notes) > 10:
        scan.warn(f"The files have {len(notes) - 10:,} more notes, of which the last: {notes[-1]}")


def _named(file: TableFile, table: OpenTable, first: Row) -> Iterator[NamedRow]:
    prefix = f"{file.shown} {table.unit} "
    with explained(file.given):
        for number, cells in itertools.chain([first], table.rows):
            yield f"{prefix}{number}", cells


def account_for_others(scan: Scan, split: str, entries: Iterable[Entry]) -> None:
    """Name what else lies in a folder of tables, and may have been meant as one."""
    for entry in entries:
        if entry.listing is not None:
            for name, reason in entry.listing.problems.items():
                scan.reject(split, name, reason)
            if others := sorted(entry.listing.files.keys() - set(tables_in(entry.listing))):
                scan.warn(f"Files in {split} that are no tables were left out: {some(others, 5)}.")


def batches(
    rows: Iterable[NamedRow], reject: Callable[[str, str], None]
) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The names and the cells of the rows that have cells, in batches of bounded size."""
    names: list[str] = []
    batch: list[list[str]] = []
    characters = 0
    for name, cells in rows:
        if isinstance(cells, str):
            reject(name, cells)
            continue
        names.append(name)
        batch.append(cells)
        characters += len("".join(cells))
        full = len(batch) == _BATCH_ROWS or len(batch) * len(cells) > _BATCH_CELLS
        if full or characters > _BATCH_CHARACTERS:
            yield names, batch
            names, batch, characters = [], [], 0
    if batch:
        yield names, batch


class Texts:
    """Puts texts in their final form, and remembers what the user should hear of."""

    def __init__(self, compose: bool) -> None:
        self._compose = compose
        self._composed: list[str] = []
        self._unbroken: list[str] = []
        self._controls: list[str] = []

    def tidy(
        self, column: list[str], name: str, where: Sequence[str], faults: dict[int, str]
    ) -> list[str]:
        """Changes the column in place. A bad row's reason is added to `faults`."""
        whole = "".join(column)
        if whole.isascii() and "\0" not in whole and "\x1b" not in whole:
            return column
        for row, text in enumerate(column):
            if "\0" in text or "\x1b" in text:
                self._controls.append(where[row])
            if text.isascii():
                continue
            if UNDECODED.search(text):
                reason = f"the {name} has bytes that are no characters. Check `encoding`"
                faults.setdefault(row, reason)
                continue
            if " " not in text and text.count("\xa0") > 1:
                self._unbroken.append(where[row])
            if self._compose and not unicodedata.is_normalized("NFC", text):
                column[row] = unicodedata.normalize("NFC", text)
                self._composed.append(where[row])
        return column

    def notes(self) -> Iterator[str]:
        if self._controls:
            yield (
                f"There are NUL or escape characters in {some(self._controls, 3)}. They are kept. "
                "If the texts look garbled, set `encoding`, as to iso2022_jp or utf-16-le."
            )
        if self._unbroken:
            yield (
                f"Only no-break spaces divide the words in {some(self._unbroken, 3)}. They are "
                "kept, and some tokenizers do not take them for spaces."
            )
        if self._composed:
            yield (
                f"Separate accents were joined to their letters in {some(self._composed, 3)}. "
                "`compose: false` keeps them apart."
            )
