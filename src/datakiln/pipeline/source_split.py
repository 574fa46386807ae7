"""One of the source's splits, while its rows are being chosen."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core import columns
from datakiln.core.schema import LABEL, UNLABELLED, Array, Batch, Json, class_names_of
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.rows import Rows, runs
from datakiln.pipeline.steps import Steps

CLASSES = "_classes"
RELABELLED = "relabelled"
"""In the description of rows: each that `relabel` changed, with the label that it had."""


@dataclasses.dataclass
class SourceSplit:
    steps: Steps
    rows: Array
    """Those that are left."""
    removed: list[Json] = dataclasses.field(default_factory=list)
    filtered: list[Json] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    redundant: dict[int, str] = dataclasses.field(default_factory=dict)
    """Copies that differed only in a label that `relabel` has corrected, each with the reason.
    They are removed once the holdout is dealt, which would else come out otherwise."""

    @property
    def table(self) -> Rows:
        return self.steps.rows

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return class_names_of(self.steps.schemas[0]) if self.table.labelled else None

    def listed_classes(self) -> tuple[Array, Array] | None:
        """Where a sample has several classes, as with boxes: pairs of a position and a class."""
        table = self.table
        lists = [
            name
            for name, field in table.schema.items()
            if field.kind == "label" and field.class_names and table.holds(name)
            if field.depth + len(field.shape) == 1
            and name.rpartition("/")[2] in (LABEL, "labels", "category")
        ]
        name = CLASSES if CLASSES in table.columns else next(iter(lists), None)
        if name is None or self.class_names:
            return None
        each = [
            row
            for run in runs(table.sizes(self.rows))
            for row in table.column(name, self.rows[run])
        ]
        flat, (lengths,) = columns.flatten(each, 1)
        classes, places = np.array(flat, np.int64), np.repeat(np.arange(len(each)), lengths)
        return places[classes != UNLABELLED], classes[classes != UNLABELLED]

    def strata(self) -> Array:
        """Each row's class, or the rarest of its classes."""
        if self.class_names:
            return self.given_labels(self.rows)
        found = np.full(len(self.rows), UNLABELLED, np.int32)
        if listed := self.listed_classes():
            places, classes = listed
            rarest_first = np.lexsort((classes, np.bincount(classes)[classes]))
            rows, first = np.unique(places[rarest_first], return_index=True)
            found[rows] = classes[rarest_first[first]]
        return found

    def given_labels(self, rows: Array) -> Array:
        """As they were before `relabel`, so that it moves no sample."""
        labels = self.table.labels(rows)
        if RELABELLED in self.table.description:
            changed, old = np.array(self.table.description[RELABELLED]).T
            at = np.flatnonzero(np.isin(rows, changed))
            labels[at] = old[changed.searchsorted(rows[at])]
        return labels

    def entries(self, reasons: Mapping[int, str]) -> list[Json]:
        """Some rows as a manifest lists them."""
        rows = sorted(reasons)
        names = self.table.names(np.array(rows, np.int64))
        which = "a piece of it: " if self.steps.first else ""
        return [
            {"input": name, "reason": which + reasons[row]}
            for row, name in zip(rows, names, strict=True)
        ]

    def records(self, spec: DatasetSpec, only: Sequence[str] = ()) -> Iterator[Batch]:
        """Those of its rows after the steps, in the table's order. The others join its lists."""
        bad: dict[int, str] = {}
        unwanted: dict[int, str] = {}
        for batch, dropped in self.steps.batches(np.sort(self.rows), only=only):
            for each in dropped:
                (bad if each.is_error else unwanted)[each.row] = each.reason
            if columns.count(batch):
                yield batch
        if bad and spec.on_error == "fail":
            raise refusal(spec.name, self.entries(bad))
        self.removed += self.entries(bad)
        self.filtered += self.entries(unwanted)

    def remove(self, reasons: Mapping[int, str]) -> None:
        if reasons:
            self.removed += self.entries(reasons)
            self.rows = self.rows[~np.isin(self.rows, list(reasons))]
