"""What the sources `clrs` and `clrs_text` share: the algorithms, and their samplers' options."""

import abc
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar

import pydantic

from datakiln.clrs.own import own_task
from datakiln.clrs.samplers import as_list
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task, make_sampler, problem_of
from datakiln.core import user_code
from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.options import Folders, safe_name
from datakiln.core.schema import Json
from datakiln.core.user_code.options import Recorded
from datakiln.sources.base import Layout, Source

URL = "https://github.com/google-deepmind/clrs"

SampleCount = Annotated[int, pydantic.Field(ge=1, le=10**15)]
Lengths = Annotated[
    list[Annotated[int, pydantic.Field(ge=1, le=10**9)]],
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(as_list, json_schema_input_type=int | list[int]),
]
SamplerOptions = dict[str, dict[str, Any]]
Made = TypeVar("Made")


class Algorithms(Recorded, Source):
    """A source with one config for each algorithm."""

    algorithms: list[str] = pydantic.Field(
        default=list(PROBLEMS),
        description="`all`, or a list, in which `mine.py:maximum` names an algorithm of your own. "
        "Each algorithm is a config of the dataset.",
    )
    splits: Mapping[str, Any]
    hints: bool
    sampler: SamplerOptions = pydantic.Field(
        default={},
        description="Sampler options by algorithm, as in `{bfs: {p: [0.1, 0.5]}}`. "
        "Those under `all` go to every algorithm of the benchmark that takes them.",
    )

    independent_splits: ClassVar[bool] = True

    @pydantic.field_validator("algorithms", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _list_algorithms(cls, names: Any) -> Any:
        return [
            name for given in as_list(names) for name in (PROBLEMS if given == "all" else [given])
        ]

    @pydantic.field_validator("algorithms")
    @classmethod
    def _check_algorithms(cls, names: list[str]) -> list[str]:
        if not names:
            raise ValueError("list at least one algorithm, or write `all`")
        found: dict[str, str] = {}
        for name in names:
            if ":" not in name and not name.endswith(".py"):
                problem_of(name)
                found[name] = name
                continue
            reference = _read_reference(name)
            config = safe_name(_config_of(reference))
            if config in ("all", *PROBLEMS) or found.setdefault(config, reference) != reference:
                raise ValueError(f"{name}: the name {config} is taken: rename the function")
        return list(found.values())

    @pydantic.model_validator(mode="after")
    def _check_settings(self) -> Self:
        self._check_sampler("sampler", self.sampler)
        for name, split in self.splits.items():
            self._check_sampler(f"splits.{name}.sampler", split.sampler)
            self._check_split(name)
            faults = []
            for algorithm in self._of_the_benchmark():
                try:
                    self._task(algorithm, name)
                except ValueError as error:
                    faults.append(str(error))
            if faults:
                raise ValueError(f"splits.{name}: {abridge(faults, 5)}")
        return self

    def _check_sampler(self, place: str, options: SamplerOptions) -> None:
        names = ["all", *PROBLEMS, *self._own()]
        if unknown := options.keys() - names:
            name = min(unknown)
            raise ValueError(
                f"{place}.{name}: options go under an algorithm's name, or under `all`: "
                f"{suggest(name, names)}"
            )
        samplers = [PROBLEMS[name].sampler for name in self._of_the_benchmark()]
        known = {key for sampler in samplers for key in sampler.model_fields}
        if unknown := options.get("all", {}).keys() - known:
            key = min(unknown)
            cure = suggest(key, known) if known else "remove it"
            if self._own():
                cure = f"`all` leaves out your own, so put it under a name, or {cure}"
            raise ValueError(f"{place}.all: none of the algorithms takes {key!r}: {cure}")

    @abc.abstractmethod
    def _check_split(self, split: str) -> None:
        """Raise ValueError for settings that suit no algorithm."""

    @abc.abstractmethod
    def _settings(self, algorithm: str, split: str) -> Json:
        """A split's `samples`, `length` and `seed`."""

    def _of_the_benchmark(self) -> list[str]:
        return [name for name in self.algorithms if name in PROBLEMS]

    def _own(self) -> dict[str, str]:
        """Where each of the user's algorithms is, by its config."""
        return {_config_of(name): name for name in self.algorithms if name not in PROBLEMS}

    def _options(self, algorithm: str, split: str) -> Json:
        known = PROBLEMS[algorithm].sampler.model_fields if algorithm in PROBLEMS else {}
        options: Json = {}
        for level in self.sampler, self.splits[split].sampler:
            options |= {key: value for key, value in level.get("all", {}).items() if key in known}
            options |= level.get(algorithm, {})
        return options

    def _task(self, algorithm: str, split: str) -> Task:
        """Of one of the benchmark's algorithms. Planning never imports a user's."""
        sampler = make_sampler(algorithm, self._options(algorithm, split))
        return Task(algorithm, sampler, self._settings(algorithm, split)["length"], self.hints)

    def _generate(
        self, algorithm: str, split: str, make: Callable[[Task], Iterable[Made]]
    ) -> Iterator[Made]:
        """What `make` yields from the split's task, with any fault in the user's code explained."""
        if algorithm in PROBLEMS:
            yield from make(self._task(algorithm, split))
            return
        code = user_code.UserFunction(self._own()[algorithm], self.recorder)
        options = self._options(algorithm, split)
        lengths = self._settings(algorithm, split)["length"]
        try:
            with code.running() as function:
                yield from make(own_task(algorithm, function, options, lengths, self.hints))
        except user_code.USER_ERRORS as error:
            raise KilnError(f"{code.name} failed in {split}: {user_code.explain(error)}") from None

    @property
    def runs_foreign_code(self) -> bool:
        return bool(self._own())

    def calls_user(self, config: str | None) -> bool:
        return config in self._own()

    def layout(self, folders: Folders) -> Layout:
        return dict.fromkeys(map(_config_of, self.algorithms), tuple(self.splits))

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        reference = self._own().get(str(config))
        return user_code.code_files(reference) if reference else {}

    def recipe(self, config: str | None, split: str) -> Json:
        assert config is not None
        if config in PROBLEMS:
            algorithm, sampler = config, self._task(config, split).sampler.recipe_options()
        else:
            algorithm, sampler = os.path.basename(self._own()[config]), self._options(config, split)
        own = {"algorithm": algorithm, "hints": self.hints, "sampler": sampler}
        return own | self._settings(config, split)


def _read_reference(name: str) -> str:
    try:
        return pydantic.TypeAdapter[str](user_code.Reference).validate_python(name)
    except pydantic.ValidationError:
        raise ValueError(f"{name}: name a file and a function, as in mine.py:maximum") from None


def _config_of(algorithm: str) -> str:
    return algorithm.rpartition(":")[2]
