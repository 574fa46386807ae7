"""Runs as the questions and answers of CLRS-Text."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from datakiln.clrs import generate
from datakiln.clrs.generate import ClrsRun
from datakiln.clrs.kinds import Kind
from datakiln.clrs.task import Task

# A trace follows the hints that are named like the outputs, plus `_h`. These follow others, which
# then lend the outputs their names.
_FOLLOWED = {
    "binary_search": ["low", "high"],
    "find_maximum_subarray_kadane": ["best_low", "best_high"],
    "quickselect": ["pivot"],
    "kmp_matcher": ["s"],
    "naive_string_matcher": ["s"],
}
_ORDER = "should_be_permutation"
_IN_PARENTHESES = {"binary_search", "find_maximum_subarray_kadane"}


class Prompts:
    """Writes one algorithm's runs as text."""

    def __init__(self, task: Task) -> None:
        problem, self._task = task.problem, task
        redundant = {"pos"} if task.own else {"pos", "adj"}
        self._inputs = {n: kind for n, kind in problem.inputs.items() if n not in redundant}
        self._follows_others = task.hints and task.algorithm in _FOLLOWED
        self._traced: dict[str, Kind] = {}
        self._asked = list(problem.outputs)
        if self._follows_others:
            self._asked = _FOLLOWED[task.algorithm]
            self._traced = {name: problem.hints[name] for name in self._asked}
        elif task.hints:
            outputs = {f"{name}_h": kind for name, kind in problem.outputs.items()}
            self._traced = {
                name: outputs[name] if outputs[name].type_ == _ORDER else kind
                for name, kind in problem.hints.items()
                if name in outputs
            }
        self._group = "({})" if self._traced and task.algorithm in _IN_PARENTHESES else "{}"

    def characters(self, length: int) -> int:
        """About the most that a question and its answer hold."""
        task, nodes = self._task, self._task.sampler.nodes(length)

        def size(kinds: Mapping[str, Kind]) -> int:
            total = 0
            for kind in kinds.values():
                cells = math.prod(kind.shape(nodes)) // (kind.classes or kind.one_hot(nodes) or 1)
                real = kind.type_ in ("scalar", _ORDER)
                total += 10 + cells * (3 + (task.decimals or 0) if real else 3)
            return total

        once = size(self._inputs) + size(task.problem.outputs)
        return once + task.steps(length) * size(self._traced)

    def sample(self, length: int, seed: int) -> Iterator[tuple[str, str]]:
        """Endless questions, each with its answer."""
        rng = np.random.RandomState(seed)
        while True:
            yield self._write(generate.run(self._task, rng, length, self._traced))

    def _write(self, run: ClrsRun) -> tuple[str, str]:
        given = [
            f"{name}: {_texts(run, kind, [run.values[f'input_{name}']])[0]}"
            for name, kind in self._inputs.items()
        ]
        asked = self._group.format(", ".join(self._asked))
        if self._traced:
            columns = [_texts(run, k, run.values[f"hint_{n}"]) for n, k in self._traced.items()]
            steps = [self._group.format(", ".join(step)) for step in zip(*columns, strict=True)]
            given.append(f"initial_trace: {steps[0]}")
            asked = f"trace | {asked}"
            result = steps[-1] if self._follows_others else self._outputs(run)
            answer = f"{', '.join(steps[1:-1])} | {result}"
        else:
            answer = self._outputs(run)
        return f"{self._task.algorithm}:\n{', '.join(given)}\n{asked}:\n", f"{answer}\n\n"

    def _outputs(self, run: ClrsRun) -> str:
        outputs = self._task.problem.outputs.items()
        return ", ".join(_texts(run, k, [run.values[f"output_{n}"]])[0] for n, k in outputs)


def _texts(run: ClrsRun, kind: Kind, values: Any) -> list[str]:
    """Each of several values of one feature, such as a hint's at all steps."""
    numbers = np.asarray(values)
    if kind.written_out:
        numbers = np.where(numbers.min(axis=-1) < 0, -1, numbers.argmax(axis=-1))
    real = kind.type_ == "scalar" and kind.dtype != "int64"
    numbers = numbers.astype(float if real else int, copy=False)
    if numbers.ndim == 1:
        return list(map(str, numbers.tolist()))
    write: Callable[[tuple[Any, ...]], str]
    if kind.type_ == _ORDER and np.ndim(run.values.get("input_key", 0)) == 1:
        write = functools.partial(_in_order, [str(key) for key in run.values["input_key"]])
    else:
        write = functools.partial(operator.mod, _template(numbers.shape[1:], real))
    # Most steps leave a hint as it was.
    texts: list[str] = []
    before = None
    for value in numbers.reshape(len(numbers), -1):
        now = value.tobytes()
        texts.append(texts[-1] if now == before else write(tuple(value.tolist())))
        before = now
    return texts


@functools.lru_cache(maxsize=16)
def _template(shape: tuple[int, ...], real: bool) -> str:
    """Spaces stand between the numbers of a row, and commas between the rows of a table."""
    if len(shape) == 1:
        return f"[{' '.join(['%r' if real else '%d'] * shape[0])}]"
    return f"[{', '.join([_template(shape[1:], real)] * shape[0])}]"


def _in_order(keys: list[str], before: tuple[int, ...]) -> str:
    """The keys as they stand when each node points to the one before it."""
    (node,) = set(range(len(keys))).difference(before) or {0}
    backwards = []
    for _ in keys:
        backwards.append(keys[node])
        node = before[node]
    return f"[{' '.join(reversed(backwards))}]"
