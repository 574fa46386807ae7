"""The CLRS algorithmic reasoning benchmark, generated on the spot."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pydantic

from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task
from datakiln.core.errors import abridge
from datakiln.core.options import Estimate, Folders, Name, Options, Seed
from datakiln.core.schema import Batch, Json, Kind, Schema
from datakiln.sources._clrs import URL, Algorithms, Lengths, SampleCount, SamplerOptions
from datakiln.sources.base import Scan

CLRS_30 = {
    "train": {"samples": 1000, "length": [16], "seed": 1},
    "val": {"samples": 32, "length": [16], "seed": 2},
    "test": {"samples": 32, "length": [64], "seed": 3},
}
CITATION = (
    "Petar Veličković, Adrià Puigdomènech Badia, David Budden, Razvan Pascanu, Andrea Banino, "
    "Misha Dashevskiy, Raia Hadsell and Charles Blundell. "
    "The CLRS Algorithmic Reasoning Benchmark. arXiv:2205.15659, 2022."
)


class SplitOptions(Options):
    samples: SampleCount | None = pydantic.Field(
        default=None, description="How many samples each algorithm gets."
    )
    length: Lengths | None = pydantic.Field(
        default=None,
        description="The problem's size, or a list of sizes that the samples take in turn.",
    )
    seed: Seed | None = pydantic.Field(
        default=None, description="Starts each algorithm's random state."
    )
    sampler: SamplerOptions = pydantic.Field(
        default={}, description="Like the dataset's `sampler`, and overrides it for this split."
    )


class Clrs(Algorithms):
    """Runs of 30 textbook algorithms, with their inputs, outputs and intermediate states."""

    splits: dict[Name, SplitOptions] = pydantic.Field(
        default_factory=lambda: {name: SplitOptions() for name in CLRS_30},
        min_length=1,
        description="Each split's `samples`, `length` and `seed`. What `train`, `val` and `test` "
        "leave out is as in CLRS-30, and those three are the default.",
    )
    hints: bool = pydantic.Field(
        default=True, description="Whether to record the state at each step."
    )

    version = 1
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"tensor"})
    catalogue_name: ClassVar[str | None] = "clrs_dataset"

    @pydantic.field_validator(
        "splits", mode="before", json_schema_input_type=dict[str, SplitOptions | None] | list[str]
    )
    @classmethod
    def _name_splits(cls, splits: Any) -> Any:
        """Let a bare name stand for that split of CLRS-30."""
        if isinstance(splits, list) and all(isinstance(name, str) for name in splits):
            splits = dict.fromkeys(splits)
        if isinstance(splits, dict):
            return {name: {} if split is None else split for name, split in splits.items()}
        return splits

    def _check_split(self, split: str) -> None:
        missing = [key for key in CLRS_30["train"] if getattr(self.splits[split], key) is None]
        if missing and split not in CLRS_30:
            raise ValueError(
                f"splits.{split}: give {abridge(missing)}. Only train, val and test have defaults"
            )

    def _settings(self, algorithm: str, split: str) -> Json:
        settings: Json = dict(CLRS_30.get(split, {}))
        if split in ("val", "test") and algorithm in PROBLEMS:
            settings["samples"] *= PROBLEMS[algorithm].multiplier
        return settings | self.splits[split].model_dump(exclude={"sampler"}, exclude_none=True)

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        assert config is not None
        samples = self._settings(config, split)["samples"]
        if config not in PROBLEMS:
            return Estimate(samples=samples, scan_seconds=0.01 * samples)
        task = self._task(config, split)
        lengths, steps = task.lengths, task.steps(max(task.lengths))
        stored = samples * sum(map(task.stored_bytes, lengths)) // len(lengths)
        decoded = samples * sum(task.decoded_bytes(n, steps) for n in lengths) // len(lengths)
        return Estimate(
            samples=samples,
            scan_seconds=samples * (1e-4 + 3e-6 * steps) + decoded / 1e9,
            memory_mb=200 + task.memory_bytes(samples=1) // 10**6,
            stored_bytes=stored,
            decoded_bytes=decoded,
        )

    def scan(self, scan: Scan) -> None:
        assert scan.config is not None
        scan.describe(citation=CITATION, url=URL)
        for split in scan.splits:
            make = functools.partial(_batches, self._settings(scan.config, split))
            schema: Schema = {}
            for rows, schema in self._generate(scan.config, split, make):  # noqa: B007
                scan.add(split, rows)
            scan.declare(split, schema)


def _batches(settings: Json, task: Task) -> Iterator[tuple[Batch, Schema]]:
    """Each batch, with the schema that suits all of them so far."""
    from datakiln.clrs.generate import batches, pack

    longest = 0
    for runs in batches(task, settings["samples"], settings["seed"]):
        longest = max(longest, *(run.steps for run in runs))
        rows = pack(task, runs)
        if len(set(task.lengths)) > 1:
            steps = max(longest, task.steps(max(task.lengths)))
            rows["_bytes"] = np.array([task.decoded_bytes(run.length, steps) for run in runs])
        yield rows, task.schema(longest)


SOURCE = Clrs
