"""What a transform is."""

import abc
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from datakiln.core.options import Component, Estimate, Folders
from datakiln.core.schema import Batch, Json, Kind, Schema
from datakiln.core.work import ImageForm, Work


class ImageSize(NamedTuple):
    """About how large a split's usual image is."""

    pixels: int
    file_bytes: int
    """As long as it is kept as a file."""


class Transform(Component, abc.ABC):
    """One kind of step: its options, with the code that applies it.

    Examples:
        >>> class Upper(Transform):
        ...     version = 1
        ...
        ...     def apply(self, batch, schema, work):
        ...         return batch | {"text": [text.upper() for text in batch["text"]]}
        >>> Upper().apply({"text": ["acgt"]}, {"text": Field("text", "str")}, work)
        {'text': ['ACGT']}
    """

    version: ClassVar[int]
    """Raise it when the same options and input would give other records. That rebuilds them."""
    acts_on: ClassVar[Kind | None] = None
    """The kind of field without which the step makes no sense."""
    learns_schema: ClassVar[bool] = False
    """Whether only its results can tell its schema. `learn` then serves for `output_schema`."""
    keeps_results: ClassVar[bool] = False
    """Whether what it makes of each row is cached. It names the fields in `Work.changed`."""
    selects: ClassVar[bool] = False
    """Whether `limit`, `dedupe` and `holdout` count only the rows that it keeps."""
    divides: ClassVar[bool] = False
    """Whether it gives each row's `PIECES`. Its schema is theirs, and later steps see them."""
    images_as: ClassVar[ImageForm] = "files"
    """How the step wants images from the source. The first step decides."""
    takes_any_rate: ClassVar[bool] = False
    """Whether, as the first step, it takes each clip at the rate of its file. See `RATE`."""
    main_option: ClassVar[str | None] = None
    """The option that may follow the step's name directly. The others then stand beside it."""
    key_order: ClassVar[int | None] = None
    """If it is also a key of a dataset: its place among those keys, which run after `steps`."""

    def in_dataset(self, source: str, is_packed: bool) -> "Transform":
        """The step as it runs in a dataset with this source, and with or without `pack`."""
        return self

    def inputs(self, folders: Folders) -> Mapping[str, str]:
        """The paths of the files whose content shapes the output, by names that survive a move.

        Args:
            folders: Where the build writes.

        Returns:
            Each file's path, by a name that holds no folder of this machine.
        """
        return {}

    def estimate(self, before: Estimate) -> Estimate:
        """A split's cost with this transform added."""
        return before

    def image_size(self, before: ImageSize) -> ImageSize:
        """After this step. It caps the shards, so it follows from the options alone."""
        return before

    def output_schema(self, schema: Schema) -> Schema:
        """The schema after the transform. Raise KilnError if it cannot apply.

        Args:
            schema: The fields before the step.

        Returns:
            The fields after it.
        """
        return schema

    def learn(self, batch: Batch, schema: Schema, work: Work) -> tuple[Batch, Schema]:
        """Apply the step to a config's first rows, and give the schema. See `Work.sketches`."""
        return self.apply(batch, schema, work), self.output_schema(schema)

    @abc.abstractmethod
    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        """Transform a batch of `schema`. No row's result depends on the other rows.

        Columns whose names start with `_` are passed on. Rows leave only through `work`.

        Args:
            batch: The records, as columns.
            schema: Their fields.
            work: Takes the rows that are bad or unwanted.

        Returns:
            A batch of the fields that `output_schema` gives.
        """

    def report(self, counts: Mapping[str, int], samples: int) -> tuple[Json, list[str]]:
        """Statistics for the manifest, and warnings, from a split's sums of `COUNT` columns."""
        return {}, []
