"""What the panels of a CLRS figure share: the state that one shows, and the colours."""

import dataclasses

import numpy as np

from datakiln.clrs.specs import Spec
from datakiln.core.schema import Array, Record
from datakiln.reports.figures.clrs.key import Key, Shape
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import INK, Font, colour

PLAIN, DONE, ACTIVE, CHOSEN = "#b3cbe6", colour(0), colour(1), colour(2)
NAME = Font(12, bold=True)
_MOST_LINES = 2000

# An output mostly ends the hint of its name plus `_h`. These are the others.
_HINT_OF = {"start": "best_low", "end": "best_high", "match": "s"}


@dataclasses.dataclass(frozen=True)
class State:
    """A run at one moment. At the end, each output stands under the name of its hint."""

    algorithm: str
    spec: Spec
    record: Record
    key: Key
    """Shared by all panels."""
    values: dict[str, Array] = dataclasses.field(default_factory=dict)
    """Empty before the run."""
    final: bool = False

    def at_step(self, step: int) -> "State":
        hints = {name: value[step] for name, value in _stage(self.record, "hint_").items()}
        return dataclasses.replace(self, values=hints)

    def at_end(self) -> "State":
        outputs = _stage(self.record, "output_")
        values = {_HINT_OF.get(name, f"{name}_h"): value for name, value in outputs.items()}
        return dataclasses.replace(self, values=values, final=True)

    @property
    def nodes(self) -> int:
        return len(self.record["input_pos"])

    @property
    def roomy(self) -> bool:
        """Whether there is room to write on each node."""
        return self.nodes <= 24

    def input(self, name: str) -> Array:
        return np.asarray(self.record[f"input_{name}"])

    def node(self, name: str) -> int | None:
        """The node that a one-hot value names."""
        return int(self.values[name].argmax()) if name in self.values else None

    def mask(self, name: str) -> Array:
        return self.values[name] > 0 if name in self.values else np.zeros(self.nodes, bool)

    def pointers(self, name: str) -> Array:
        return self.values[name].astype(int) if name in self.values else np.arange(self.nodes)

    def _hints(self, location: str) -> dict[str, str]:
        """The types of the hints that are shown at a location."""
        spec = {} if self.final else self.spec
        return {
            name: type_
            for name, (_, where, type_) in spec.items()
            if where == location and name in self.values
        }

    def variables(self) -> dict[int, list[str]]:
        """For each node, the one-hot hints that name it."""
        names: dict[int, list[str]] = {}
        for name, type_ in self._hints("node").items():
            if type_ == "mask_one":
                names.setdefault(int(self.values[name].argmax()), []).append(name)
                self.key.text(name, NAME, INK, "a hint that names a node")
        return names

    def colours(self, chosen: Array, shape: Shape, meaning: str) -> list[str]:
        """For each node: whether it is chosen, or else named by a hint, or else neither."""
        fills = [PLAIN] * self.nodes
        for node in np.flatnonzero(chosen).tolist():
            fills[node] = self.key.mark(shape, CHOSEN, meaning)
        for node in self.variables():
            if not chosen[node]:
                fills[node] = self.key.mark(shape, ACTIVE, "named by a hint")
        return fills

    def numbers(self) -> str:
        """The hints that belong to no node, as text."""
        shown = []
        for name, type_ in self._hints("graph").items():
            value = self.values[name]
            shown.append(f"{name} {value.argmax() if type_ == 'categorical' else value:.2g}")
        return ", ".join(shown)


def _stage(record: Record, prefix: str) -> Record:
    return {n.removeprefix(prefix): value for n, value in record.items() if n.startswith(prefix)}


def follow(pointers: Array) -> list[int]:
    """The nodes of a linked list, from the one that points to itself to the far end."""
    after = {int(target): node for node, target in enumerate(pointers) if target != node}
    order = [int(np.argmax(pointers == np.arange(len(pointers))))]
    while order[-1] in after:
        order.append(after[order[-1]])
    return order


def lines(page: Page, ends: Array, ink: str, width: float) -> None:
    """A line between each pair of places, or a share of them if they would fill the panel."""
    if len(ends):
        ends = ends[:: 1 + len(ends) // _MOST_LINES]
        path = np.column_stack([ends, np.full(len(ends), complex(np.nan, np.nan))]).ravel()
        page.line(path.real, path.imag, ink, width)


def arrows(page: Page, ends: Array, ink: str, width: float, gap: float) -> None:
    """Arrows that stop `gap` short of their targets."""
    for start, end in ends:
        tip = end - (end - start) * min(gap / abs(end - start), 0.5)
        page.arrow(complex(start), complex(tip), ink, width)


def write_centred(page: Page, at: complex, text: str, font: Font, ink: str = INK) -> None:
    page.text(at.real, at.imag - font.line / 2, text, font, ink, align="center")


def write_stacked(page: Page, at: complex, names: list[str], upwards: bool = True) -> None:
    """Names in a column that starts at a point."""
    for line, name in enumerate(names):
        write_centred(page, at + (line + 0.6) * 14 * (-1j if upwards else 1j), name, NAME)
