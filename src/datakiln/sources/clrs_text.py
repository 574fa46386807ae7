"""CLRS-Text: the CLRS benchmark as prompts for language models, generated on the spot."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pydantic

from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task
from datakiln.core.columns import batched
from datakiln.core.options import Estimate, Folders, Name, Options, Seed
from datakiln.core.schema import Batch, Field, Json, Kind, text_field
from datakiln.sources._clrs import URL, Algorithms, Lengths, SampleCount, SamplerOptions
from datakiln.sources.base import Scan

CITATION = (
    "Larisa Markeeva, Sean McLeish, Borja Ibarz, Wilfried Bounsi, Olga Kozlova, Alex Vitvitskyi, "
    "Charles Blundell, Tom Goldstein, Avi Schwarzschild and Petar Veličković. "
    "The CLRS-Text Algorithmic Reasoning Language Benchmark. arXiv:2406.04229, 2024."
)
SCHEMA = {
    "question": text_field(),
    "answer": text_field("target"),
    "length": Field("tensor", "int32", role="derived"),
}
_BATCH_SAMPLES = 4096
_BATCH_CHARACTERS = 8_000_000


class TextSplit(Options):
    samples: SampleCount = pydantic.Field(description="For each algorithm and each length.")
    length: Lengths = pydantic.Field(description="The problem's size, or a list of sizes.")
    seed: Seed = pydantic.Field(description="Starts the random state anew at each length.")
    sampler: SamplerOptions = pydantic.Field(
        default={}, description="Like the dataset's `sampler`, and overrides it for this split."
    )


class ClrsText(Algorithms):
    """Runs of 30 textbook algorithms, as questions and answers for language models."""

    splits: dict[Name, TextSplit] = pydantic.Field(
        min_length=1, description="Each split's `samples`, `length` and `seed`."
    )
    hints: bool = pydantic.Field(
        default=False, description="Whether the answer traces the steps before it gives the result."
    )
    decimals: int = pydantic.Field(
        default=3, ge=1, le=15, description="The input's reals are cut off after so many."
    )

    version = 1
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"text", "tensor"})

    def _check_split(self, split: str) -> None:
        lengths = self.splits[split].length
        if len(set(lengths)) < len(lengths):
            raise ValueError(
                f"splits.{split}.length: list each length once, since it would give the same "
                "samples again"
            )

    def _settings(self, algorithm: str, split: str) -> Json:
        return self.splits[split].model_dump(exclude={"sampler"})

    def recipe(self, config: str | None, split: str) -> Json:
        return super().recipe(config, split) | {"decimals": self.decimals}

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        from datakiln.clrs.text import Prompts

        each, lengths = self.splits[split].samples, self.splits[split].length
        samples = each * len(lengths)
        if config not in PROBLEMS:
            return Estimate(samples=samples, scan_seconds=0.01 * samples)
        task = dataclasses.replace(self._task(config, split), decimals=self.decimals)
        sizes = [Prompts(task).characters(length) for length in lengths]
        steps = sum(map(task.steps, lengths))
        working = dataclasses.replace(task, hints=False).memory_bytes(samples=1) + 12 * max(sizes)
        return Estimate(
            samples=samples,
            scan_seconds=1e-4 * samples + each * (3e-6 * steps + 4e-8 * sum(sizes)),
            memory_mb=200 + working // 10**6,
            stored_bytes=each * sum(sizes),
            decoded_bytes=each * sum(sizes),
        )

    def scan(self, scan: Scan) -> None:
        assert scan.config is not None
        scan.describe(citation=CITATION, url=URL)
        for split in scan.splits:
            make = functools.partial(self._batches, self.splits[split])
            for rows in self._generate(scan.config, split, make):
                scan.add(split, rows)
            scan.declare(split, SCHEMA)

    def _batches(self, split: TextSplit, task: Task) -> Iterator[Batch]:
        from datakiln.clrs.text import Prompts

        prompts = Prompts(dataclasses.replace(task, decimals=self.decimals))
        for length in split.length:
            drawn = itertools.islice(prompts.sample(length, split.seed), split.samples)
            for pairs in batched(drawn, _characters, _BATCH_SAMPLES, _BATCH_CHARACTERS):
                yield {
                    "question": [question for question, _ in pairs],
                    "answer": [answer for _, answer in pairs],
                    "length": np.full(len(pairs), length, np.int32),
                }


def _characters(pair: tuple[str, str]) -> int:
    return len(pair[0]) + len(pair[1])


SOURCE = ClrsText
