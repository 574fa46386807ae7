"""One run of a CLRS algorithm: its input, a few steps of its hints, and its output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datakiln.clrs.specs import SPECS
from datakiln.clrs.task import spec_of
from datakiln.core.schema import Record
from datakiln.reports.figures import charts
from datakiln.reports.figures.clrs import general, graph, plane, sequences, tables
from datakiln.reports.figures.clrs.key import Key
from datakiln.reports.figures.clrs.state import State
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.subject import Subject

STEPS = 4
CANDIDATES = 16


class View(NamedTuple):
    panel: Callable[[Page, Box, State], None]
    height: int
    caption: str


# The first view whose feature the algorithm has is the one that it gets.
_VIEWS = {
    "is_reset": View(sequences.strings, 220, "The text, and the pattern at its present shift."),
    "match": View(sequences.strings, 170, "The text, and the pattern at its present shift."),
    "b": View(tables.subsequence, 360, "One string runs down, and the other across."),
    "Pi": View(tables.costs, 360, "A cell is the path from its row's node to its column's."),
    "root": View(
        tables.costs,
        360,
        "Frequencies of keys (p) and gaps (q); then a cell for each range of keys.",
    ),
    "s_h": View(tables.costs, 360, "Sizes (p); then a cell for each range of matrices."),
    "intersect": View(plane.segments, 300, "A step tests the turn from i through j to k."),
    "in_hull": View(plane.hull, 360, "Points in the plane, and their convex hull."),
    "A": View(graph.graph, 400, "The graph, without its self-loops."),
    "t": View(sequences.tasks, 260, "A bar is a task's weight."),
    "selected": View(
        sequences.activities, 320, "A bar is an activity, from its start to its finish."
    ),
    "key": View(sequences.keys, 260, "A bar is a key."),
}


def suits(subject: Subject) -> bool:
    spec = spec_of(subject.config, subject.schema)
    needed = [f"{stage}_{name}" for name, (stage, _, _) in spec.items() if stage != "hint"]
    return bool(spec) and all(name in subject.schema for name in ["lengths", "input_pos", *needed])


def draw(page: Page, subject: Subject) -> None:
    algorithm, spec = str(subject.config), spec_of(subject.config, subject.schema)
    if algorithm in SPECS:
        view = next(view for feature, view in _VIEWS.items() if feature in spec)
    else:
        view = View(general.features, general.height(spec), "Each feature, by node.")
    judged_by = subject.schema.keys() & {"lengths", "hint_is_reset", "input_string"}
    ranks = [_interest(record) for record in subject.records(range(CANDIDATES), sorted(judged_by))]
    row = max(reversed(range(len(ranks))), key=ranks.__getitem__)
    (record,) = subject.records([row])
    length, start = int(record["lengths"]), State(algorithm, spec, record, Key())

    panels = {"Input": start}
    if any(name.startswith("hint_") for name in record):
        for step in _steps(length):
            panels[f"Step {step + 1:,} of {length:,}"] = start.at_step(step)
    panels["Output"] = start.at_end()

    page.heading(f"Sample {row} of {subject.split}", view.caption)
    boxes = page.grid(len(panels), 3, view.height, gap=28)
    for box, (title, state) in zip(boxes, panels.items(), strict=True):
        numbers = state.numbers() if algorithm in SPECS else ""
        view.panel(page, charts.titled(page, box, title, numbers), state)
    page.y -= 14
    start.key.draw(page)


def _interest(record: Record) -> tuple[bool, int]:
    """A short run may end before anything happens, and a prefix table of zeros explains nothing."""
    length = int(record["lengths"])
    if "hint_is_reset" not in record:
        return False, length
    return bool((record["input_string"] > record["hint_is_reset"][length - 1]).any()), length


def _steps(length: int) -> list[int]:
    """Steps from all over the run, and not its ends unless it is too short to spare them."""
    if length <= STEPS + 1:
        return list(range(length))[-STEPS:]
    return [int(step) for step in np.linspace(0, length - 1, STEPS + 2)[1:-1].round()]
