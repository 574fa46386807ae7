"""The terms in which a spec describes an algorithm's features."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from datakiln.clrs.samplers import InputSampler


@dataclasses.dataclass(frozen=True)
class Kind:
    """Where a feature lives and what it means, in the benchmark's own words."""

    location: str
    type_: str
    classes: int = 0
    dtype: str = "float32"
    written_out: bool = False
    """For a categorical: the algorithm gives whole rows, not the index of each row's class."""

    def shape(self, nodes: int) -> tuple[int, ...]:
        """Of one sample at one step."""
        cells = {"graph": (), "node": (nodes,), "edge": (nodes, nodes)}[self.location]
        return (*cells, self.classes) if self.classes else cells

    def one_hot(self, nodes: int) -> int:
        """The width of the one-hot rows that the algorithm gives as indices, or 0."""
        if self.type_ == "mask_one":
            return nodes
        return 0 if self.written_out else self.classes

    @property
    def int64(self) -> "Kind":
        """The same, for one of the few features that the benchmark keeps as integers."""
        return dataclasses.replace(self, dtype="int64")


SCALAR = Kind("graph", "scalar")
FLAG = Kind("graph", "mask")
NODE = Kind("node", "mask_one")
SCALARS = Kind("node", "scalar")
MASK = Kind("node", "mask")
POINTERS = Kind("node", "pointer")
PERMUTATION = Kind("node", "should_be_permutation")
EDGE_SCALARS = Kind("edge", "scalar")
EDGE_MASK = Kind("edge", "mask")
EDGE_POINTERS = Kind("edge", "pointer")


def each(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


@dataclasses.dataclass(frozen=True)
class ClrsProblem:
    """The spec of one algorithm."""

    sampler: type[InputSampler]
    inputs: Mapping[str, Kind]
    outputs: Mapping[str, Kind]
    hints: Mapping[str, Kind]
    steps: Callable[[int, float], float]
    """About the longest trace, from the numbers of nodes and edges. Only estimates use it."""
    scratch_bytes: Callable[[int], int] = lambda nodes: 0
    """Working memory that grows faster than the inputs and outputs do."""
    multiplier: int = 1
    """CLRS-30 has this many times the usual validation and test samples."""
    solve: Callable[..., dict[str, Any]] | None = None
    """A user's algorithm. The benchmark's are found by name, so that planning imports none."""

    def features(self, hints: bool = True) -> Iterator[tuple[str, str, Kind]]:
        """The stage, name and kind of each feature."""
        stages = {"input": self.inputs, "output": self.outputs, "hint": self.hints if hints else {}}
        for stage, kinds in stages.items():
            for name, kind in kinds.items():
                yield stage, name, kind
