"""What a built train split keeps of its folds."""

import collections

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError
from datakiln.core.folds import Folds
from datakiln.core.schema import Array, Json
from datakiln.pipeline.samples import Results


def index_folds(spec: DatasetSpec, folds: Array, results: Results, classes: int) -> Folds:
    """`folds` has the fold of each of the rows of `results`."""

    def measured(rows: Array) -> Json:
        counts = {name: int(each[rows].sum()) for name, each in results.counts.items()}
        counts = collections.Counter({name: count for name, count in counts.items() if count})
        reports = (step.report(counts, int(rows.sum()))[0] for step in spec.transforms.values())
        return {name: value for report in reports for name, value in report.items()}

    members = [results.kept & (folds == fold) for fold in range(spec.folds or 0)]
    if empty := [fold for fold, rows in enumerate(members) if not rows.any()]:
        raise KilnError(
            f"fold {empty[0]} is empty, since all its samples were bad or left out. Add data, or "
            "lower `folds`."
        )
    labelled = results.labels >= 0
    return Folds(
        folds[results.kept],
        [
            np.bincount(results.labels[own & labelled], minlength=classes).tolist()
            for own in members
        ],
        [{"train": measured(results.kept & ~own), "val": measured(own)} for own in members],
    )
