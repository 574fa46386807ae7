"""One algorithm with all its settings: what its records look like, and what they cost."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic

from datakiln.clrs.kinds import ClrsProblem, Kind
from datakiln.clrs.samplers import InputSampler
from datakiln.clrs.specs import PROBLEMS, SPECS, Spec
from datakiln.core.errors import suggest
from datakiln.core.schema import Field, Role, Schema

_SPEC = "clrs_spec"


def spec_of(algorithm: str | None, schema: Schema) -> Spec:
    """Of a stored split. It is empty if the records are no runs of an algorithm."""
    if algorithm and algorithm in SPECS:
        return SPECS[algorithm] if "input_pos" in schema else {}
    marked = {name: field.meta[_SPEC] for name, field in schema.items() if _SPEC in field.meta}
    return {name.partition("_")[2]: tuple(entry) for name, entry in marked.items()}


def problem_of(algorithm: str) -> ClrsProblem:
    if algorithm not in PROBLEMS:
        raise ValueError(f"there is no algorithm {algorithm!r}: {suggest(algorithm, PROBLEMS)}")
    return PROBLEMS[algorithm]


def make_sampler(algorithm: str, options: Mapping[str, Any]) -> InputSampler:
    """Raises ValueError, with the cure, for an option that the algorithm cannot take."""
    sampler = problem_of(algorithm).sampler
    for name in options:
        if name not in sampler.model_fields:
            cure = suggest(name, sampler.model_fields) if sampler.model_fields else "it takes none"
            raise ValueError(f"{algorithm} has no sampler option {name!r}: {cure}")
    try:
        return sampler(**options)
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors():
            reason = fault.get("ctx", {}).get("error", fault["msg"])
            faults.append(f"{fault['loc'][0]}: {reason}" if fault["loc"] else str(reason))
        raise ValueError(f"the sampler of {algorithm}: {'; '.join(faults)}") from None


def is_packed(stage: str, kind: Kind) -> bool:
    """Whether a feature travels in the `steps` encoding: hints, and whatever has two axes."""
    return stage == "hint" or len(kind.shape(1)) > 1


@dataclasses.dataclass(frozen=True)
class Task:
    algorithm: str
    sampler: InputSampler
    lengths: Sequence[int]
    """Samples take these in turn."""
    hints: bool
    decimals: int | None = None
    """If given, the reals of the input are cut off after so many."""
    own: ClrsProblem | None = None
    """Given for a user's algorithm."""

    def __post_init__(self) -> None:
        if min(self.lengths) < self.sampler.shortest():
            raise ValueError(
                f"{self.algorithm} cannot take length {min(self.lengths)}: with its sampler's "
                f"options it needs at least {self.sampler.shortest()}"
            )

    @property
    def problem(self) -> ClrsProblem:
        return self.own or PROBLEMS[self.algorithm]

    def schema(self, steps: int) -> Schema:
        """The fields of records whose hints are padded to `steps`."""
        node_counts = {self.sampler.nodes(length) for length in self.lengths}
        schema = {"lengths": _field("float32", (), "derived", packed=False)}
        for stage, name, kind in self.problem.features(self.hints):
            axes = zip(*(kind.shape(nodes) for nodes in node_counts), strict=True)
            shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)
            shape = (steps, *shape) if stage == "hint" else shape
            role: Role = "content" if stage == "input" else "target"
            field = _field(kind.dtype, shape, role, is_packed(stage, kind))
            if self.own:  # so that reading needs none of the user's code
                meta = {**field.meta, _SPEC: [stage, kind.location, kind.type_]}
                field = dataclasses.replace(field, meta=meta)
            schema[f"{stage}_{name}"] = field
        return dict(sorted(schema.items()))

    def steps(self, length: int) -> int:
        """About the longest trace at one length."""
        return math.ceil(self.problem.steps(self.sampler.nodes(length), self.sampler.edges(length)))

    def decoded_bytes(self, length: int, steps: int) -> int:
        """About the size of one record as a reader gets it."""
        nodes = self.sampler.nodes(length)
        return 4 * sum(
            math.prod(kind.shape(nodes)) * (steps if stage == "hint" else 1)
            for stage, _, kind in self.problem.features(self.hints)
        )

    def stored_bytes(self, length: int) -> int:
        """Very roughly, the size of one record as it travels."""
        nodes, steps, total = self.sampler.nodes(length), self.steps(length), 0
        for stage, _, kind in self.problem.features(self.hints):
            cells = math.prod(kind.shape(nodes)) // (kind.one_hot(nodes) or 1)
            if stage == "hint":  # a few changes for each step and cell, and the cuts in long runs
                changes = steps + cells * (1 if kind.type_ == "mask" else 4)
                total += 20 + changes + steps * cells // 100
            else:
                total += 20 + cells if is_packed(stage, kind) else 4 * math.prod(kind.shape(nodes))
        return total

    def memory_bytes(self, samples: int) -> int:
        """About what it takes to make this many of the largest records, and hold them decoded."""
        length = max(self.lengths)
        record = self.decoded_bytes(length, self.steps(length))
        return (2 + 2 * samples) * record + self.problem.scratch_bytes(self.sampler.nodes(length))


def _field(dtype: str, shape: tuple[int | None, ...], role: Role, packed: bool) -> Field:
    # dm-clrs tells TFDS that its reals are float64, though TFDS stores them as float32.
    meta = {"tfds_dtype": "float64"} if dtype == "float32" else {}
    return Field("tensor", dtype, shape, encoding="steps" if packed else None, meta=meta, role=role)
