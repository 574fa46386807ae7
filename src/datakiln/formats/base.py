"""What a format is."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol

from datakiln.core.encodings import decode_column
from datakiln.core.manifest import Manifest, SplitId
from datakiln.core.schema import Array, Batch, Field, Schema

KEY = "_key"
"""An optional column for `Format.write`: each sample's key, for formats that name their samples.

A key has at most 16 ASCII letters and digits, and no two in a split are the same.
"""

EXTENSION = "extension"
"""A key of an image field's `meta`: what to name its files by, in formats that name them.

It promises nothing about any one file, so an opened dataset's schema leaves it out.
"""


class ShardReader(Protocol):
    """Its file may be closed and opened again between reads, so it keeps no file descriptor."""

    @property
    def nbytes(self) -> int:
        """About how much memory it holds on to, in indexes and the like."""

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        """Read some rows of the shard.

        Args:
            rows: Their positions, which ascend and do not repeat.
            fields: The fields to read.

        Returns:
            A batch whose arrays are writable. A field with an encoding, or an image, may come back
                as bytes: the caller decodes those.
        """


def as_written(batch: Batch, schema: Schema) -> Batch:
    """What a `ShardReader` gave, in the form in which the pipeline hands values to a writer.

    Any format writes the same bytes from the result as from the source, however the rows are cut
    into batches, provided that the format which was read `gives_back` each field.
    """
    return batch | {
        name: decode_column(batch[name], field)
        for name, field in schema.items()
        if name in batch and field.encoding is None
    }


class Format(abc.ABC):
    """Writes a shard and reads it back. Any schema that passes `check` is held with no loss.

    Examples:
        A format for records that have only a `text`:

        >>> import io, json
        >>> class Texts(Format):
        ...     version, suffix, read_rank = 1, ".jsonl", 10
        ...
        ...     def write(self, file, schema, batches, first, scratch=None):
        ...         for batch in batches:
        ...             for text in batch["text"]:
        ...                 file.write(json.dumps(text).encode() + b"\\n")
        ...
        ...     def open(self, file, schema, samples):
        ...         return TextsReader(file.read())
        >>> class TextsReader:
        ...     def __init__(self, data):
        ...         self.lines, self.nbytes = data.splitlines(), len(data)
        ...
        ...     def read(self, rows, fields):
        ...         return {"text": [json.loads(self.lines[row]) for row in rows]}
        >>> shard, schema = io.BytesIO(), {"text": Field("text", "str")}
        >>> Texts().write(shard, schema, [{"text": ["kiln", "clay"]}], first=0)
        >>> Texts().open(io.BytesIO(shard.getvalue()), schema, 2).read([1], ["text"])
        {'text': ['clay']}
    """

    version: ClassVar[int]
    """Raise it when the same records would give other bytes. That rebuilds them."""
    suffix: ClassVar[str]
    shard_samples: ClassVar[int | None] = None
    """Samples in a shard unless the config says; None leaves it to the source."""
    keeps_encodings: ClassVar[bool] = False
    """Whether fields other than images stay encoded on disk."""
    plain_arrays: ClassVar[bool] = False
    """Whether arrays lie on disk as in memory, so that reading all of them is one quick copy."""
    pads_numbers: ClassVar[bool] = False
    """Whether shards' numbers have one width, for readers that take files in the order of names."""
    has_row_groups: ClassVar[bool] = False
    """Whether reading one row costs as much as reading a thousand of its neighbours."""
    takes_arrow: ClassVar[bool] = False
    """Whether `write` also takes a column of texts as an Arrow array, which has no nulls."""
    trainer_caches: ClassVar[frozenset[str]] = frozenset()
    """Files that a trainer leaves in a split's folder. A rebuild outdates and renames them."""
    read_rank: ClassVar[int]
    """Of several formats that hold the same data, `datakiln.open` reads the lowest rank."""

    def folder(self, split_id: SplitId) -> str:
        """The split's own folder, below `<dataset>/<format>/`. It is swapped in as a whole."""
        return f"{split_id.config}/{split_id.split}" if split_id.config else split_id.split

    def shard_name(self, split_id: SplitId, number: int, total: int) -> str:
        width = len(str(total - 1)) if self.pads_numbers else 1
        return f"{split_id.split}-{number:0{width}}{self.suffix}"

    def owns(self, split_id: SplitId, file_name: str) -> bool:
        """Whether a file in the split's folder is named as a shard, whatever the manifest says."""
        number = file_name.removeprefix(f"{split_id.split}-").removesuffix(self.suffix)
        total = 10 ** len(number)
        return number.isdecimal() and file_name == self.shard_name(split_id, int(number), total)

    def gives_back(self, field: Field) -> bool:
        """Whether the reader gives this field as the writer got it; see `as_written`.

        False for an encoded field that is stored decoded: its values are kept, its bytes are not.
        """
        return field.encoding is None or self.keeps_encodings

    def check(self, schema: Schema) -> list[str]:
        """Raise KilnError if the format is not for such records. Else give any warnings."""
        return []

    def warm_up(self) -> None:  # noqa: B027
        """Import what `write` would, so that jobs which fork from this process need not."""

    @abc.abstractmethod
    def write(
        self,
        file: BinaryIO,
        schema: Schema,
        batches: Iterable[Batch],
        first: int,
        scratch: Path | None = None,
    ) -> None:
        """Write one shard, in memory bounded by the batch size.

        Args:
            file: Where to write. It cannot seek.
            schema: The fields of the records.
            batches: At least one, and none is empty. They have the schema's fields in order, and
                may have `KEY`, which then stands for the position.
            first: The position of the shard's first sample in its split.
            scratch: The folder for any temporary files.
        """

    @abc.abstractmethod
    def open(self, file: BinaryIO, schema: Schema, samples: int) -> ShardReader:
        """Prepare random access to a shard.

        Args:
            file: The shard. The caller closes it.
            schema: The fields of its records.
            samples: How many rows it has.

        Returns:
            A reader of those rows.
        """

    def export(self, schema: Schema, batches: Iterable[Batch]) -> Iterator[tuple[str, bytes]]:
        """For tools that read no shards: files made of the split's records, by relative path."""
        return iter(())

    def extras(self, manifest: Manifest) -> dict[str, bytes]:
        """Files that the format's own tools want in the split's folder, by relative path."""
        return {}

    def index(self, manifests: Sequence[Manifest]) -> dict[str, bytes]:
        """Files that span the built splits of one config, by path below `<dataset>/<format>/`.

        They are written after each split's swap. Planning compares them, so this is quick.
        """
        return {}
