"""Calibration and evaluation loaders, in the form that Intel Neural Compressor takes."""

from collections.abc import Iterator

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import UNLABELLED, Array
from datakiln.reader.arguments import check_count
from datakiln.reader.records import Records

_INPUTS = ("input_ids", "attention_mask")


class Loader:
    """Yields every row once, in order, as `({"input_ids": ..., "attention_mask": ...}, labels)`.

    The last batch may be short. Text without labels has the label -1.
    """

    def __init__(self, dataset: Records, batch_size: int) -> None:
        check_count("batch_size", batch_size)
        if not all(name in dataset.schema for name in _INPUTS):
            raise KilnError(
                f"A loader needs tokens, and this dataset has {abridge(list(dataset.schema))}. "
                "Add `tokenize` to its config and build it again."
            )
        if not dataset.schema["input_ids"].fixed:
            raise KilnError("A loader needs tokens of one length. Set `tokenize.padding: true`.")
        self.dataset = dataset
        self.batch_size: int = int(batch_size)

    def __len__(self) -> int:
        """The number of batches."""
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[dict[str, Array], Array]]:
        fields = [name for name in (*_INPUTS, "label") if name in self.dataset.schema]
        for batch in self.dataset.batches(self.batch_size, shuffle=False, fields=fields):
            inputs = {name: np.asarray(batch[name]) for name in _INPUTS}
            unlabelled = np.full(len(inputs["input_ids"]), UNLABELLED)
            yield inputs, np.asarray(batch.get("label", unlabelled))
