"""The CLRS algorithmic reasoning benchmark, generated on the spot."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic

from datakiln.clrs.samplers import Sampler, as_list
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task, make_sampler, problem_of
from datakiln.core.errors import some, suggest
from datakiln.core.options import Estimate, Folders, Name, Options, Seed
from datakiln.core.schema import Json, Kind
from datakiln.sources.base import Layout, Scan, Source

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

Lengths = Annotated[
    list[Annotated[int, pydantic.Field(ge=1, le=10**9)]],
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(as_list, json_schema_input_type=int | list[int]),
]
SamplerOptions = dict[str, dict[str, Any]]


class Split(Options):
    samples: Annotated[int, pydantic.Field(ge=1, le=10**15)] | None = pydantic.Field(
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


class Clrs(Source):
    """Runs of 30 textbook algorithms, with their inputs, outputs and intermediate states."""

    algorithms: list[str] = pydantic.Field(
        default=list(PROBLEMS),
        description="`all`, or a list. Each algorithm is a config of the dataset.",
    )
    splits: dict[Name, Split] = pydantic.Field(
        default_factory=lambda: {name: Split() for name in CLRS_30},
        min_length=1,
        description="Each split's `samples`, `length` and `seed`. What `train`, `val` and `test` "
        "leave out is as in CLRS-30, and those three are the default.",
    )
    hints: bool = pydantic.Field(
        default=True, description="Whether to record the state at each step."
    )
    sampler: SamplerOptions = pydantic.Field(
        default={},
        description="Sampler options by algorithm, as in `{bfs: {p: [0.1, 0.5]}}`. "
        "Those under `all` go to every algorithm that takes them.",
    )

    version = 1
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"tensor"})
    independent_splits: ClassVar[bool] = True
    catalogue_name: ClassVar[str | None] = "clrs_dataset"

    @pydantic.field_validator("algorithms", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _list_algorithms(cls, names: Any) -> Any:
        return list(PROBLEMS) if names in ("all", ["all"]) else as_list(names)

    @pydantic.field_validator("algorithms")
    @classmethod
    def _check_algorithms(cls, names: list[str]) -> list[str]:
        if not names:
            raise ValueError("list at least one algorithm, or write `all`")
        for name in names:
            problem_of(name)
        return list(dict.fromkeys(names))

    @pydantic.field_validator(
        "splits", mode="before", json_schema_input_type=dict[str, Split | None] | list[str]
    )
    @classmethod
    def _name_splits(cls, splits: Any) -> Any:
        """Let a bare name stand for that split of CLRS-30."""
        if isinstance(splits, list) and all(isinstance(name, str) for name in splits):
            splits = dict.fromkeys(splits)
        if isinstance(splits, dict):
            return {name: {} if split is None else split for name, split in splits.items()}
        return splits

    @pydantic.model_validator(mode="after")
    def _check_settings(self) -> Self:
        self._check_sampler("sampler", self.sampler)
        for name, split in self.splits.items():
            self._check_sampler(f"splits.{name}.sampler", split.sampler)
            missing = [key for key in CLRS_30["train"] if getattr(split, key) is None]
            if missing and name not in CLRS_30:
                raise ValueError(
                    f"splits.{name}: give {some(missing)}. Only train, val and test have defaults"
                )
            faults = []
            for algorithm in self.algorithms:
                try:
                    self._task(algorithm, name)
                except ValueError as error:
                    faults.append(str(error))
            if faults:
                raise ValueError(f"splits.{name}: {some(faults, 5)}")
        return self

    def _check_sampler(self, place: str, options: SamplerOptions) -> None:
        if unknown := options.keys() - {"all", *PROBLEMS}:
            name = min(unknown)
            raise ValueError(
                f"{place}.{name}: options go under an algorithm's name, or under `all`: "
                f"{suggest(name, ['all', *PROBLEMS])}"
            )
        known = {key for name in self.algorithms for key in PROBLEMS[name].sampler.model_fields}
        if unknown := options.get("all", {}).keys() - known:
            key = min(unknown)
            cure = suggest(key, known) if known else "remove it"
            raise ValueError(f"{place}.all: none of the algorithms takes {key!r}: {cure}")

    def _sampler(self, algorithm: str, split: str) -> Sampler:
        known = PROBLEMS[algorithm].sampler.model_fields
        options: Json = {}
        for level in self.sampler, self.splits[split].sampler:
            options |= {key: value for key, value in level.get("all", {}).items() if key in known}
            options |= level.get(algorithm, {})
        return make_sampler(algorithm, options)

    def _settings(self, algorithm: str, split: str) -> Json:
        """A split's `samples`, `length` and `seed`."""
        settings: Json = dict(CLRS_30.get(split, {}))
        if split in ("val", "test"):
            settings["samples"] *= PROBLEMS[algorithm].multiplier
        return settings | self.splits[split].model_dump(exclude={"sampler"}, exclude_none=True)

    def _task(self, algorithm: str, split: str) -> Task:
        lengths = self._settings(algorithm, split)["length"]
        return Task(algorithm, self._sampler(algorithm, split), lengths, self.hints)

    def layout(self, folders: Folders) -> Layout:
        return dict.fromkeys(self.algorithms, tuple(self.splits))

    def recipe(self, config: str | None, split: str) -> Json:
        assert config is not None
        sampler = self._sampler(config, split).recipe_options()
        own = {"algorithm": config, "hints": self.hints, "sampler": sampler}
        return own | self._settings(config, split)

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        assert config is not None
        task, samples = self._task(config, split), self._settings(config, split)["samples"]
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
        from datakiln.clrs.generate import batches, pack

        assert scan.config is not None
        scan.describe(citation=CITATION, url="https://github.com/google-deepmind/clrs")
        for split in scan.splits:
            task, settings = self._task(scan.config, split), self._settings(scan.config, split)
            longest = 0
            for runs in batches(task, settings["samples"], settings["seed"]):
                longest = max(longest, *(run.steps for run in runs))
                rows = pack(task, runs)
                if len(set(task.lengths)) > 1:
                    steps = max(longest, task.steps(max(task.lengths)))
                    sizes = [task.decoded_bytes(run.length, steps) for run in runs]
                    rows["_bytes"] = np.array(sizes)
                scan.add(split, rows)
            scan.declare(split, task.schema(longest))


SOURCE = Clrs
