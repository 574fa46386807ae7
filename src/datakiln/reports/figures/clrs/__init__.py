"""One run of a CLRS algorithm: its input, a few steps of its hints, and its output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datakiln.clrs.specs import PROBLEMS, SPECS
from datakiln.reports.figures import charts
from datakiln.reports.figures.clrs import plane, rows, tables
from datakiln.reports.figures.clrs.state import State
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.subject import Subject

STEPS = 4
CANDIDATES = 16


class View(NamedTuple):
    panel: Callable[[Page, Box, State], None]
    height: int
    legend: str


_SEARCH = "Light nodes are open, dark ones finished, and orange arrows are the stack."

# The first view whose feature the algorithm has is the one that it gets.
_VIEWS = {
    "match": View(rows.strings, 170, "The text, and the pattern at its present shift."),
    "b": View(
        tables.subsequence,
        360,
        "Matching letters; then lengths (c) and arrows (b); then the way back to the subsequence.",
    ),
    "Pi": View(
        tables.costs, 360, "Weights; then distances (D), darker if longer; then predecessors."
    ),
    "root": View(
        tables.costs, 360, "Frequencies; then costs (e), darker if higher; then the roots."
    ),
    "s_h": View(tables.costs, 360, "Sizes; then costs (m), darker if higher; then where to split."),
    "intersect": View(plane.segments, 300, "Each step tests the turn from i through j to k."),
    "in_hull": View(plane.hull, 360, "Green points are on the hull so far."),
    "scc_id": View(plane.graph, 380, f"{_SEARCH} Each component gets a colour."),
    "topo": View(plane.graph, 380, f"{_SEARCH} Blue arrows are the order."),
    "topo_h": View(plane.graph, 380, f"{_SEARCH} Blue is the order, and green the paths."),
    "is_cut": View(plane.graph, 380, f"{_SEARCH} Green nodes are articulation points."),
    "is_bridge": View(plane.graph, 380, f"{_SEARCH} Green edges are bridges."),
    "color": View(plane.graph, 380, f"{_SEARCH} Green arrows are the tree."),
    "A": View(
        plane.graph,
        380,
        "Green edges are the tree so far. A source is orange, and heavier edges are wider.",
    ),
    "t": View(rows.tasks, 260, "A bar is a task's weight, over its deadline. Green is selected."),
    "selected": View(rows.activities, 320, "Each activity in time. Green is selected."),
    "return": View(rows.keys, 260, "A bar is a key, and the line is the target."),
    "key": View(rows.keys, 260, "A bar is a key, over its node's number. Green is the answer."),
}


def suits(subject: Subject) -> bool:
    if subject.config not in PROBLEMS or not subject.readable:
        return False
    features = PROBLEMS[subject.config].features(hints=False)
    return all(f"{stage}_{name}" in subject.schema for stage, name, _ in features)


def draw(page: Page, subject: Subject) -> None:
    algorithm = str(subject.config)
    view = next(view for feature, view in _VIEWS.items() if feature in SPECS[algorithm])
    # The longest of the first runs, since a short one may end before anything happens.
    lengths = [record["lengths"] for record in subject.records(range(CANDIDATES), ["lengths"])]
    row = int(np.argsort(lengths, kind="stable")[-1])
    (record,) = subject.records([row])
    length = int(record["lengths"])

    panels = {"Input": State(algorithm, record, {})}
    if any(name.startswith("hint_") for name in record):
        for step in _steps(length):
            panels[f"Step {step + 1:,} of {length:,}"] = State.at_step(algorithm, record, step)
    panels["Output"] = State.at_end(algorithm, record)

    page.heading(f"Sample {row} of {subject.split}", view.legend)
    boxes = page.grid(len(panels), 3, view.height, gap=28)
    for box, (title, state) in zip(boxes, panels.items(), strict=True):
        view.panel(page, charts.titled(page, box, title, state.numbers()), state)


def _steps(length: int) -> list[int]:
    """Steps from all over the run, and not its ends unless it is too short to spare them."""
    if length <= STEPS + 1:
        return list(range(length))[-STEPS:]
    return [int(step) for step in np.linspace(0, length - 1, STEPS + 2)[1:-1].round()]
