"""`flat_map`: the pieces of a split's samples become rows of their own.

The steps after it then see ordinary rows. The holdout deals the source's samples, and each piece
follows its sample.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Schema
from datakiln.core.work import PIECES, ROW
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.scan import Collector
from datakiln.pipeline.source_split import SourceSplit
from datakiln.transforms.select import Select

_PIECES_AT_ONCE = 1024


@dataclasses.dataclass
class Pieces:
    """The last rows that are made from one of the source's splits: its own, if none is divided."""

    split: SourceSplit
    parents: Array | None = None
    """The source's row of each. They ascend."""

    def of(self, rows: Array) -> Array:
        """The remaining pieces of these rows of the source, in their order."""
        if self.parents is None:
            return rows
        parents = self.parents[self.split.rows]
        places = columns.within(parents.searchsorted(rows), parents.searchsorted(rows, "right"))
        return np.asarray(self.split.rows[places])

    def divided(self, recipe: ScanRecipe, folder: Path) -> "Pieces":
        """Run the steps up to the next `flat_map`, and keep its pieces in a folder."""
        split, steps = self.split, self.split.steps
        schema = steps.schemas[-1]
        # A slide that `select` drops next is not to be stored once for each of its tiles.
        for step in list(recipe.spec.transforms.values())[steps.stop :][:1]:
            schema = step.output_schema(schema) if isinstance(step, Select) else schema
        collector, parents = Collector(folder, split.name, None), []
        collector.schema = schema
        steps.save(use=True)
        for batch in split.records(recipe.spec):
            names = split.table.names(np.asarray(batch[ROW]))
            for pieces in _spread(batch | {"_where": names}, schema):
                parents.append(np.asarray(pieces.pop(ROW)))
                collector.add(pieces)
        if not parents:
            first = [*split.removed, *split.filtered][0]
            raise KilnError(
                f"no input could be used. The first: {first['input']}: {first['reason']}"
            )
        table, found = collector.finish(None), np.concatenate(parents)
        table.description |= {"classes": {}, "numbers": {}, "learnt": {}}
        table.description |= {"first_step": steps.stop, "folder": folder.name}
        own = SourceSplit(steps.following(table), np.arange(table.count))
        return Pieces(own, found if self.parents is None else self.parents[found])


def _spread(batch: Batch, schema: Schema) -> Iterator[Batch]:
    """A row for each piece, with the fields of its sample that it does not replace."""
    waiting: list[Batch] = []
    size = 0
    for row, (count, *changed) in enumerate(batch[PIECES]):
        own = {name: values for name, values in changed if name in schema}
        shared = {name: batch[name] for name in (ROW, "_where", *schema) if name not in own}
        for start in range(0, int(count), _PIECES_AT_ONCE):
            stop = min(start + _PIECES_AT_ONCE, int(count))
            some = columns.take(shared, [row] * (stop - start)) | columns.part(own, start, stop)
            waiting.append({name: some[name] for name in (ROW, "_where", *schema)})
            size += stop - start
            if size >= _PIECES_AT_ONCE:
                yield columns.concat(waiting)
                waiting, size = [], 0
    if waiting:
        yield columns.concat(waiting)
