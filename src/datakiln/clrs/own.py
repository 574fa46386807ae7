"""A user's own algorithm. Whatever it hands over is checked against its spec."""

import copy
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import RandomState

from datakiln.clrs.kinds import SCALARS, ClrsProblem, Kind
from datakiln.clrs.samplers import Arguments, InputSampler, positions
from datakiln.clrs.task import Task
from datakiln.clrs.trace import Outputs, Trace
from datakiln.core.errors import abridge, suggest
from datakiln.core.schema import Array

Function = TypeVar("Function", bound=Callable[..., Any])
Draw = Callable[..., Mapping[str, Any]]

_STAGES = "input", "output", "hint"
_LOCATIONS = "node", "edge", "graph"
_TYPES = "scalar", "mask", "pointer", "categorical", "mask_one", "should_be_permutation"
_ORDER = Kind("node", "should_be_permutation")
_LARGEST = float(np.finfo(np.float32).max)


def algorithm(spec: Mapping[str, Sequence[Any]], sampler: Draw) -> Callable[[Function], Function]:
    """Mark a function as an algorithm that a config or `sample_batches` can run.

    The function takes a trace and the inputs, calls `trace.step(**hints)` at each step, and returns
    the outputs by name.

    Args:
        spec: Each feature's `(stage, location, type)`. A categorical adds its number of classes.
        sampler: Is called as `sampler(rng, length, **options)`, and returns the inputs by name.

    Returns:
        A decorator for the function.

    Examples:
        >>> spec = {"key": ("input", "node", "scalar"), "top": ("output", "node", "mask_one")}
        >>> @clrs.algorithm(spec, lambda rng, length: {"key": rng.uniform(size=length)})
        ... def largest(trace, key):
        ...     return {"top": key.argmax()}
        >>> next(clrs.sample_batches(largest, 4, length=5)).outputs
        (DataPoint(top, node, mask_one, (4, 5)),)
    """
    kinds: dict[str, dict[str, Kind]] = {stage: {} for stage in _STAGES}
    for name, entry in spec.items():
        stage, kind = _read_entry(name, entry)
        if name != "pos":
            kinds[stage][name] = kind
        elif (stage, kind) != ("input", SCALARS):
            raise ValueError("spec: `pos` is the input that datakiln adds: choose another name")
    inputs, outputs, hints = kinds.values()
    if not inputs or not outputs:
        raise ValueError("spec: give at least one input and one output")

    def mark(function: Function) -> Function:
        problem = ClrsProblem(
            _Sampler,
            {"pos": SCALARS} | inputs,
            outputs,
            hints,
            steps=lambda nodes, _: nodes,
            solve=functools.partial(_solve, function, inputs, outputs, hints),
        )
        vars(function)["_clrs"] = problem, functools.partial(_Sampler, own=sampler, kinds=inputs)
        return function

    return mark


def own_task(
    name: str, function: object, options: Mapping[str, Any], lengths: Sequence[int], hints: bool
) -> Task:
    if not hasattr(function, "_clrs"):
        raise ValueError(f"{name} has no spec: put @clrs.algorithm(spec, sampler) above it")
    problem, sampler = function._clrs
    return Task(name, sampler(options=dict(options)), lengths, hints, own=problem)


def _read_entry(name: str, entry: Sequence[Any]) -> tuple[str, Kind]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"spec: {name!r} cannot be a feature's name: use letters, digits and _")
    if not isinstance(entry, tuple | list) or len(entry) < 3:
        raise ValueError(f"spec of {name}: give (stage, location, type), not {entry!r}")
    stage, location, type_, *classes = entry
    for word, choices in (stage, _STAGES), (location, _LOCATIONS), (type_, _TYPES):
        if word not in choices:
            raise ValueError(f"spec of {name}: {word!r} is unknown: {suggest(word, choices)}")
    if type_ in ("mask_one", "should_be_permutation") and location != "node":
        raise ValueError(f"spec of {name}: the location of a {type_} is node")
    counted = len(classes) == 1 and isinstance(classes[0], int) and classes[0] > 0
    if (type_ == "categorical" and not counted) or (type_ != "categorical" and classes):
        raise ValueError(
            f"spec of {name}: a categorical, and no other type, has its number of classes as a "
            "fourth entry"
        )
    return stage, Kind(location, type_, *classes)


class _Sampler(InputSampler):
    """Its arguments are the length, and then the inputs."""

    own: Draw
    kinds: dict[str, Any]
    options: dict[str, Any]

    def draw(self, rng: RandomState, length: int) -> Arguments:
        inputs = self.own(rng, length, **self.options)
        _check_all("the sampler", "input", inputs, self.kinds, length)
        return length, *(inputs[name] for name in self.kinds)

    def inputs(self, *arguments: Any) -> Arguments:
        length, *inputs = arguments
        kinds = self.kinds.values()
        return positions(length), *map(_as_array, inputs, kinds)

    def shortest(self) -> int:
        return 1


class _Recorder:
    """The trace as the user's function sees it."""

    def __init__(self, trace: Trace, kinds: Mapping[str, Kind], nodes: int) -> None:
        self._trace, self._kinds, self._nodes = trace, kinds, nodes
        self._state: dict[str, Array] = {}

    def step(self, /, **hints: Any) -> None:
        """Record a copy of the hints. One that is left out keeps its last value."""
        _check_names("trace.step", "hint", self._state.keys() | hints.keys(), self._kinds)
        for name, value in hints.items():
            self._state[name] = _checked(f"the hint {name}", value, self._kinds[name], self._nodes)
        self._trace.watch(**self._state)
        self._trace.step()


def _solve(
    function: Callable[..., Any],
    inputs: Mapping[str, Kind],
    outputs: Mapping[str, Kind],
    hints: Mapping[str, Kind],
    trace: Trace,
    nodes: int,
    *arguments: Any,
) -> Outputs:
    # The hint of an order is an order too. The function may change its inputs in place.
    orders = {f"{name}_h" for name, kind in outputs.items() if kind == _ORDER}
    checked = {name: _ORDER if name in orders else kind for name, kind in hints.items()}
    given = dict(zip(inputs, copy.deepcopy(arguments), strict=True))
    result = function(_Recorder(trace, checked, nodes), **given)
    if not trace.length:
        if hints:
            raise ValueError("the algorithm recorded no step: call trace.step at least once")
        trace.step()
    return _check_all("the algorithm", "output", result, outputs, nodes)


def _check_all(who: str, stage: str, values: Any, kinds: Mapping[str, Kind], nodes: int) -> Outputs:
    if not isinstance(values, Mapping):
        raise ValueError(
            f"{who} must return a dict of {abridge(list(kinds))}, not {type(values).__name__}"
        )
    _check_names(who, stage, values, kinds)
    return {n: _checked(f"the {stage} {n}", values[n], kind, nodes) for n, kind in kinds.items()}


def _check_names(who: str, stage: str, names: Collection[str], kinds: Mapping[str, Kind]) -> None:
    if unknown := [name for name in names if name not in kinds]:
        cure = suggest(unknown[0], kinds) if kinds else "add it there"
        raise ValueError(f"{who} gave {unknown[0]!r}, which is no {stage} in the spec: {cure}")
    if missing := [name for name in kinds if name not in names]:
        raise ValueError(f"{who} did not give the {stage} {abridge(missing)}")


def _checked(what: str, value: Any, kind: Kind, nodes: int) -> Array:
    """A copy of a value, in which each one-hot row is still an index."""
    numbers = np.asarray(value)
    shape = kind.shape(nodes)[:-1] if kind.one_hot(nodes) else kind.shape(nodes)
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be numbers, not {value!r:.60}")
    if numbers.shape != shape:
        wanted = f"have the shape {shape}" if shape else "be one number"
        raise ValueError(f"{what} must {wanted}, but has the shape {numbers.shape}")
    numbers = numbers.astype(float)
    if kind.type_ == "scalar":
        good, wanted = abs(numbers) <= _LARGEST, "finite as float32 (let a mask mark what is unset)"
    else:
        low, high = (-1, 1) if kind.type_ == "mask" else (0, (kind.classes or nodes) - 1)
        good = (low <= numbers) & (numbers <= high) & (numbers == numbers.round())
        wanted = f"whole numbers from {low} to {high}"
    if not good.all():
        raise ValueError(f"{what} must be {wanted}, but holds {numbers[~good][0]:g}")
    numbers = _as_array(numbers, kind)
    if kind.type_ == _ORDER.type_ and not _is_order(numbers.tolist()):
        raise ValueError(
            f"{what} must point each node to the one before it, and the first to itself, but is "
            f"{numbers}"
        )
    return numbers


def _as_array(value: Any, kind: Kind) -> Array:
    return np.array(value, float if kind.type_ == "scalar" else np.int32, order="C")


def _is_order(before: list[int]) -> bool:
    node = min(set(range(len(before))).difference(before), default=0)
    seen = {node}
    while before[node] not in seen:
        node = before[node]
        seen.add(node)
    return len(seen) == len(before) and before[node] == node
