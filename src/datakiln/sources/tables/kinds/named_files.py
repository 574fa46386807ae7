"""Columns whose cells name files."""

import abc
import functools
import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Folders
from datakiln.core.schema import Batch, Field, Json
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.inputs import changed, hash_file
from datakiln.core.system.parallel import process_map
from datakiln.core.system.walk import Listing, walk
from datakiln.sources._surveys import survey_files
from datakiln.sources.base import Scan
from datakiln.sources.tables.kinds.base import Reader, Rows

FILE = "_name/"
"""Starts the scanned column of a field's file names. The field's own column has their digests."""


class Root:
    """A folder or an archive in which cells name files."""

    def __init__(self, given: str, key: str, folders: Folders) -> None:
        """`key` starts the names of its files among the source's inputs."""
        self.given, self.key, self._folders = given, key, folders
        self._archive = archive_of(given)
        self.tests: list[Callable[[str], bool]] = []
        """Whether a file is of a kind that some column names."""
        self.named: set[str] = set()

    @functools.cached_property
    def listing(self) -> Listing:
        if not self._archive and not os.path.isdir(self.given):
            raise KilnError(
                f"there is no folder {self.given}. Check `root`: a relative one starts at "
                f"{os.getcwd()}."
            )
        return walk(unpack(self.given, self._folders), self._folders)

    @functools.cached_property
    def files(self) -> dict[str, str]:
        found = self.listing.files.items()
        return {name: path for name, path in found if any(test(name) for test in self.tests)}

    def inputs(self) -> dict[str, str]:
        if self._archive:
            return {self.key + os.path.relpath(self.given, self._archive): self._archive}
        return {self.key + name: path for name, path in self.files.items()}

    def digests(self, names: Sequence[str], scan: Scan) -> list[str]:
        if self._archive:
            return list(process_map(hash_file, [self.files[n] for n in names], scan.threads))
        if new := [name for name in names if self.key + name not in scan.digests]:
            raise changed(self.files[new[0]])
        return [scan.digests[self.key + name] for name in names]

    def find(self, name: str) -> str | None:
        """The file that a name means, though it was written on a system that ignores case."""
        return name if name in self.files else self._folded.get(_fold(name))

    @functools.cached_property
    def _folded(self) -> dict[str, str | None]:
        folded: dict[str, str | None] = {}
        for name in self.files:
            folded[_fold(name)] = None if _fold(name) in folded else name
        return folded


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class NamedFiles(Reader):
    """A subclass looks into each file once, and settles its field by what it found."""

    def __init__(
        self,
        name: str,
        roots: Mapping[str, Root],
        suffix: str,
        scan: Scan,
        survey: Callable[[str], Json],
    ) -> None:
        """`roots` are by split. `survey` looks into the file at a path, and is pickled."""
        super().__init__(name)
        self._roots, self._suffix, self._scan, self._survey = roots, suffix, scan, survey
        self._used: dict[tuple[Root, str], None] = {}
        self._first_missing: tuple[Root, str, str] | None = None
        self._digests: dict[tuple[Root, str], str] = {}
        self._verdicts: dict[str, Any] = {}

    @abc.abstractmethod
    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        """The field that holds these files, which are given by name."""

    def misfit(self, survey: Any) -> str | None:
        """Why a file does not fit the field."""
        return None

    def learn(self, cells: list[str], rows: Rows) -> list[str]:
        root, names = self._roots[rows.split], []
        for row, cell in enumerate(cells):
            wanted = self._spellings(cell, root)
            name = next(filter(None, map(root.find, wanted)), "") if cell.strip() else ""
            if name:
                self._used[root, name] = None
                root.named.add(name)
            else:
                self._first_missing = self._first_missing or (root, wanted[0], rows.where[row])
                self.fault(rows, row, cell.strip() and wanted[0], _why_absent(wanted[0], root))
            names.append(name)
        return names

    def _spellings(self, cell: str, root: Root) -> list[str]:
        name = posixpath.normpath(cell.strip().replace("\\", "/"))
        if os.path.isabs(name):
            name = os.path.relpath(name, root.given)
        if name.lower().endswith(self._suffix.lower()):
            return [name, name + self._suffix]
        return [name + self._suffix, name]

    def settle(self) -> Field:
        if not self._used and self._first_missing:
            root, name, where = self._first_missing
            held = abridge(list(root.files or root.listing.files), 3) or "nothing"
            raise KilnError(
                f"no {self.name} is in {root.given}: {where} names {name[:200]!r}, and it holds "
                f"{held}. Check `root` and `suffix` in `columns.{self.name}`."
            )
        for root in dict.fromkeys(self._roots.values()):
            names = [name for each, name in self._used if each is root]
            digests = root.digests(names, self._scan)
            self._digests |= zip(((root, name) for name in names), digests, strict=True)
        paths = {digest: root.files[name] for (root, name), digest in self._digests.items()}
        self._verdicts = survey_files(self._scan, paths, self._survey)
        found = {name: self._verdicts[digest] for (_, name), digest in self._digests.items()}
        return self.field_of({name: v for name, v in found.items() if not isinstance(v, str)})

    def surveys(self, names: Iterable[str], split: str) -> list[Any]:
        """What was found in each file, or a text where it is bad or absent."""
        root = self._roots[split]
        return [self._verdicts[self._digests.get((root, name), "")] for name in names]

    def convert(self, learned: list[str], rows: Rows) -> Batch:
        root, weights = self._roots[rows.split], np.zeros(len(learned), np.int64)
        for row, survey in enumerate(self.surveys(learned, rows.split)):
            if reason := survey if isinstance(survey, str) else self.misfit(survey):
                rows.faults.setdefault(row, f"the {self.name} {learned[row]}: {reason}")
            else:
                weights[row] = survey["bytes"]
        digests = [self._digests.get((root, name), "") for name in learned]
        return {self.name: digests, FILE + self.name: learned, "_bytes": weights}


def _why_absent(name: str, root: Root) -> str:
    if name in root.listing.problems:
        return f"is {root.listing.problems[name]}"
    if name in root.listing.files:
        return "has an unknown ending. If it is of the right kind, give that ending as `suffix`"
    return "lies outside `root`" if name.startswith("../") else "is missing"
