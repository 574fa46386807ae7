"""Finds the files that `path` names: files, globs, folders and archives, alone or in a list."""

import collections
import contextlib
import dataclasses
import functools
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Folders
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.inputs import changed, hash_file
from datakiln.core.system.walk import Listing, is_clutter, printable, walk
from datakiln.sources._split_names import refuse_in_paths, root_of
from datakiln.sources.tables.unpack import plain_name

_TABLES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
_METADATA = ("dataset_info.json", "dataset_infos.json", "dataset-metadata.json")
_WILDCARD = re.compile(r"[*?\[]")


@dataclasses.dataclass
class Entry:
    """A file, a folder or an archive that exists."""

    given: str
    key: str
    """Its name among the source's inputs, which for a folder ends in `/`."""
    folders: Folders
    pattern: str
    """What the config says, which is `given` unless it is a glob."""

    @functools.cached_property
    def archive(self) -> str | None:
        return archive_of(self.given)

    @functools.cached_property
    def path(self) -> str:
        """Where it is on disk. This unpacks an archive, so planning leaves it alone."""
        return unpack(self.given, self.folders) if self.archive else self.given

    @functools.cached_property
    def listing(self) -> Listing | None:
        """None for a file."""
        return walk(self.path, self.folders) if os.path.isdir(self.path) else None

    def inputs(self, is_read: Callable[[Listing], list[str]]) -> dict[str, str]:
        """The files to hash. A folder's others count by name alone, since notes list them."""
        if self.archive or self.listing is None:
            return {self.key: self.archive or self.given}
        listing, read = self.listing, set(is_read(self.listing))
        names = [*listing.files, *listing.problems, *(f"{top}/" for top in empty_folders(listing))]
        return {self.key + name: listing.files[name] if name in read else "" for name in names}


@dataclasses.dataclass(frozen=True)
class TableFile:
    path: str
    given: str
    """Its path as the user would write it, which may lead into an archive."""
    shown: str = ""
    """What a manifest calls it. It holds no folder that a move would change."""


def find(split: str, given: str | Sequence[str], folders: Folders) -> list[Entry]:
    """A split's entries: a list in its own order, and a glob's matches sorted."""
    entries = []
    for number, pattern in enumerate([given] if isinstance(given, str) else given):
        prefix = f"{split}/" if isinstance(given, str) else f"{split}/{number}/"
        for name, path in _matches(pattern, folders).items():
            key = prefix + printable(name) + ("/" if name and os.path.isdir(path) else "")
            entries.append(Entry(path, key, folders, pattern))
    return entries


def _matches(pattern: str, folders: Folders) -> dict[str, str]:
    if archive := archive_of(pattern):
        return {os.path.relpath(pattern, os.path.dirname(archive) or "."): pattern}
    if os.path.isdir(pattern):
        return {"": pattern}
    if os.path.isfile(pattern):
        return {os.path.basename(pattern): pattern}
    wildcard = _WILDCARD.search(pattern)
    root = os.path.dirname(pattern[: wildcard.start()]) if wildcard else ""
    own = [os.path.abspath(each) for each in (folders.output, folders.figures)]
    # A pattern that starts within the output means it. Any other would read what it wrote.
    barred = tuple(f"{each}/" for each in own if not _is_within(root, each))
    found = {
        os.path.relpath(path, root or "."): path
        for path in sorted(glob.glob(pattern, recursive=True) if wildcard else ())
        if not f"{os.path.abspath(path)}/".startswith(barred)
        and not any(map(is_clutter, os.path.relpath(path, root or ".").split("/")))
        and not (os.path.isdir(path) and "**" in os.path.basename(pattern))
    }
    if not found:
        problem = "no file matches" if wildcard else "there is no file or folder"
        raise KilnError(
            f"{problem} {pattern}. Check `path`: a relative one starts at {os.getcwd()}."
        )
    return found


def folder_around(given: str | Sequence[str]) -> str:
    """The folder or archive in which a split's first table lies."""
    path = given if isinstance(given, str) else given[0]
    if os.path.isdir(path) or archive_of(path) == os.path.normpath(path):
        return path
    if archive_of(path) and not plain_name(path).endswith(_TABLES):
        return path
    wildcard = None if os.path.exists(path) else _WILDCARD.search(path)
    return os.path.dirname(path[: wildcard.start()] if wildcard else path) or "."


def _is_within(path: str, folder: str) -> bool:
    return f"{os.path.abspath(path)}/".startswith(f"{folder}/")


def empty_folders(listing: Listing) -> list[str]:
    used = {name.partition("/")[0] for name in (*listing.files, *listing.problems)}
    return [top for top in listing.top_folders if top not in used]


def tables_in(listing: Listing) -> list[str]:
    return [
        name
        for name in listing.files
        if plain_name(name).endswith(_TABLES)
        and not os.path.basename(name).startswith(("~$", *_METADATA))  # ~$ is Excel's lock
    ]


def table_files(splits: Mapping[str, list[Entry]]) -> dict[str, list[TableFile]]:
    """Each split's tables in order, with those of each folder in its place."""
    found = {split: _tables_of(split, entries) for split, entries in splits.items()}
    names = {split: short_names([f.given for f in files]) for split, files in found.items()}
    uses = collections.Counter(name for each in names.values() for name in each)
    for split, files in found.items():
        seen = collections.Counter(os.path.abspath(file.given) for file in files)
        if twice := [printable(path) for path, count in seen.items() if count > 1]:
            raise KilnError(
                f"`path` names {abridge(twice, 3)} twice in {split}. Name each file once."
            )
        found[split] = [
            dataclasses.replace(file, shown=f"{name} ({split})" if uses[name] > 1 else name)
            for file, name in zip(files, names[split], strict=True)
        ]
    return found


def _tables_of(split: str, entries: list[Entry]) -> list[TableFile]:
    """A file that the config names is meant for this split, whatever it is called."""
    found = []
    for pattern, matches in itertools.groupby(entries, lambda entry: entry.pattern):
        files = [file for entry in matches for file in _tables(entry)]
        root = root_of(pattern)
        if [file.given for file in files] != [pattern]:
            names = [printable(os.path.relpath(file.given, root or ".")) for file in files]
            refuse_in_paths(split, pattern, names)
        found += files
    return found


def _tables(entry: Entry) -> list[TableFile]:
    if entry.listing is None:
        return [TableFile(entry.path, entry.given)]
    listing = entry.listing
    if not (names := tables_in(listing)):
        only = f", only {abridge(list(listing.files), 3)}" if listing.files else ""
        raise KilnError(f"{entry.given} holds no tables{only}. Check `path`.")
    return [TableFile(listing.files[name], os.path.join(entry.given, name)) for name in names]


def short_names(paths: Sequence[str]) -> list[str]:
    """The last part of each path, or as much as tells them apart."""
    whole = [os.path.abspath(path) for path in paths]
    names = [os.path.basename(path) for path in whole]
    if len(set(names)) < len(names):
        common = os.path.commonpath([os.path.dirname(path) for path in whole])
        names = [path[len(common) :].lstrip("/") for path in whole]
    return [printable(name) for name in names]


@contextlib.contextmanager
def unchanged(inputs: Mapping[str, str], digests: Mapping[str, str]) -> Iterator[None]:
    """Fail unless what is read within is what was hashed. Else it would count as fresh."""
    before = {name: _changed_at(path) for name, path in inputs.items()}
    if strangers := inputs.keys() ^ digests.keys():
        raise changed(min(strangers).partition("/")[2])
    yield
    for name, path in inputs.items():
        if hash_file(path) != digests[name] or _changed_at(path) != before[name]:
            raise changed(path)


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
