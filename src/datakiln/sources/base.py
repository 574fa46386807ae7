"""What a source is."""

import abc
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from datakiln.core import columns
from datakiln.core.errors import KilnError, suggest
from datakiln.core.options import Component, Estimate, Folders
from datakiln.core.schema import Array, Batch, Json, Kind, Schema
from datakiln.core.work import ImageForm, Work

if TYPE_CHECKING:
    from datakiln.core.parts import Part, PartWriter

Layout = dict[str | None, tuple[str, ...]]
"""Each config's splits. A source with one unnamed config has the single key None."""


class UpstreamSplit(NamedTuple):
    """A built split of another dataset of the config."""

    dataset: str
    config: str | None
    split: str
    folder: str


class Scan(Protocol):
    """Takes what a source finds in one config."""

    folders: Folders
    config: str | None
    splits: tuple[str, ...]
    """The splits to scan."""
    threads: int
    images_as: ImageForm
    """How the steps want images from `load`."""
    takes_any_rate: bool
    """Whether the first step resamples audio, so that the rate of its field does not last."""
    group_by: str | None
    """The holdout's `group_by`. A source with such a column adds it, as text, under `_group`."""
    digests: Mapping[str, str]
    """The SHA-256 of each file of `Source.inputs`, by name; empty for one that cannot be read."""

    def add(self, split: str, rows: Batch) -> None:
        """Append a batch of at most a few tens of megabytes to a split.

        Args:
            split: The split's name.
            rows: The batch. A `_where` column names each row in messages.
        """

    def parse(self, name: str, settings: Any, read: Callable[["PartWriter"], Any]) -> "Part":
        """The rows of one of `Source.inputs`, kept for as long as its content is the same.

        `settings` is JSON of all else that shapes them, beyond the source's options. `read` adds
        the rows, and gives the part's `facts` as JSON. Its columns are named as the fields, and
        `_line` has each row's place in the file.
        """

    def add_part(
        self,
        split: str,
        part: "Part",
        where: str,
        columns: Mapping[str, Array] | None = None,
        keep: Array | None = None,
    ) -> None:
        """Append a part's rows to a split, or those where `keep` is true. Nothing is copied.

        A row's name is `where` and its `_line`. `columns` add to the part's own or replace them.
        Values take their declared type as they are read; a null becomes NaN, "" or an empty list.
        """

    def declare(self, split: str, schema: Schema) -> None:
        """Give the schema of the split's loaded records, before or after adding its rows.

        Args:
            split: The split's name.
            schema: The fields of its records.
        """

    def relabel(self, split: str, new_labels: Array) -> None:
        """Turn each label `k` added so far into `new_labels[k]`; UNLABELLED stays."""

    def reject(self, split: str, name: str, reason: str) -> None:
        """Account for a bad input. Without `on_error: skip`, all end up in one error.

        Args:
            split: The split that it would have been in.
            name: How the user finds it, as in `genes.fasta line 7`.
            reason: What is wrong with it.
        """

    def warn(self, message: str) -> None:
        """Put a note in the manifests and in the run's summary.

        Args:
            message: The note.
        """

    def describe(self, **facts: Any) -> None:
        """Add to the manifests' `about`, as in `license`, `citation`, `url` or `ignored`."""

    def remember(
        self, keys: Sequence[str], compute: Callable[[list[str]], Sequence[Any]]
    ) -> list[Any]:
        """A JSON value for each key. `compute` gets the keys that the last scan did not have."""


class Source(Component, abc.ABC):
    """A source's options, with the code that reads it.

    Reading has two steps. `scan` runs once for a config and lists its rows. After the rows are
    split and shuffled, `load` turns batches of them into records, in many jobs at once. A source
    whose records are cheap scans the records themselves and leaves `load` alone.

    Scanned rows hold `label` and `path` if the records do, and no absolute path. They decide
    their records entirely, since a shard whose rows are unchanged is kept. Columns that start
    with `_` reach `load` and the transforms but no output, and these have a meaning:

    - `_digest`: text that is equal where the samples' content is. Required if `load` reads files.
    - `_content`: the same, and all that the key is made from, where other files can add fields.
    - `_bytes`: the memory that a loaded row takes, where the schema cannot tell.
    - `_file_bytes`: the size of the file that a record will hold, which caps the shards.
    - `_where`: the row's name in messages, where it has no `path`, as in `reviews.csv line 7`.
    - `_file/<field>`: the digest of the file that a field will hold. Rows that share one stay in
      one split, and these columns serve for `_digest`. `_file/path` is that of a file that gives
      several rows.
    - `_classes`: an array of each row's classes, if it has several, by which holdouts stratify.
    - `_group`: see `Scan.group_by`.

    Examples:
        >>> class Words(Source):
        ...     words: list[str]
        ...
        ...     def layout(self, folders):
        ...         return {None: ("train",)}
        ...
        ...     def scan(self, scan):
        ...         scan.declare("train", {"text": Field("text", "str")})
        ...         scan.add("train", {"text": self.words})
        >>> Words(words=["kiln", "clay"]).layout(work.folders)
        {None: ('train',)}
    """

    version: ClassVar[int] = 1
    """Raise it when the same options and input would give other records. That rebuilds them."""
    holds: ClassVar[frozenset[Kind] | None] = None
    """The kinds of field that the records have, if the config alone can tell."""
    shard_samples: ClassVar[int] = 10_000
    """Samples in a shard, unless the config or the format says. Large samples lower it."""
    independent_splits: ClassVar[bool] = False
    """Whether each split is scanned alone, may have its own shapes, and is enough for a figure."""
    catalogue_name: ClassVar[str | None] = None
    """The name by which other tools know this data, whatever the config calls it."""

    @property
    def loads_files(self) -> bool:
        """Whether `load` has work to do. If not, it is not called for a dataset without steps."""
        return type(self).load is not Source.load

    @property
    def shuffle_seed(self) -> int | None:
        """The default of `shuffle`, for a source whose own order would not do."""
        return None

    def datasets(self) -> list[str]:
        """The config's other datasets that it reads. They are built first."""
        return []

    @functools.cached_property
    def upstream(self) -> list[UpstreamSplit]:
        """The splits of `datasets`, which the workflow fills in before it asks for the layout."""
        return []

    @abc.abstractmethod
    def layout(self, folders: Folders) -> Layout | None:
        """The configs and splits; None if they are known only once `needs` are met.

        Planning calls this for every dataset, so it is quick and opens no connection.

        Args:
            folders: Where the build writes.

        Returns:
            Each config's splits, as in `{None: ("train", "test")}`.
        """

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        """The paths of the files whose content shapes a config, by names that survive a move.

        Planning calls this once `needs` are met. Raise KilnError if the input is absent.

        Args:
            folders: Where the build writes.
            config: The config's name, or None if the source has only one.

        Returns:
            Each file's path, by a name that holds no folder of this machine.
        """
        return {}

    def recipe(self, config: str | None, split: str) -> Json:
        """The options that shape one of the source's splits."""
        return self.recipe_options()

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        """Guess a split's cost, quickly. Only called for what has to be built."""
        return Estimate()

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        """Do what `scan` will ask of `Scan.parse` or `Scan.remember` for some of `inputs`.

        The files of a large source are divided among jobs that call this. `scan.digests` has only
        these files, and no rows can be added.
        """

    @abc.abstractmethod
    def scan(self, scan: Scan) -> None:
        """Add and declare each of `scan.splits`, in an order that no machine changes.

        Args:
            scan: Says what to scan, and takes the rows.
        """

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        """Turn scanned rows into records of the declared schema.

        Args:
            rows: A batch of the rows that `scan` added.
            schema: The schema that `scan` declared.
            work: Takes the rows that turn out to be bad.

        Returns:
            A batch of records.
        """
        return rows


def add_good_rows(
    scan: Scan, split: str, rows: Batch, names: Sequence[str], faults: Mapping[int, str]
) -> Batch:
    """Reject the rows that have a fault, by position. Add the others, and give them."""
    for row in sorted(faults):
        scan.reject(split, names[row], faults[row])
    good = columns.without(rows, faults)
    scan.add(split, good)
    return good


def check_splits(wanted: Iterable[str], known: Collection[str]) -> None:
    for split in wanted:
        if split not in known:
            raise KilnError(f"splits: there is no split {split!r}; {suggest(split, known)}")
