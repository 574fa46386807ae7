"""The base of all config models, and the small types that they share with the plan."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import pydantic

from datakiln.core.schema import Json

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}"
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class Options(pydantic.BaseModel):
    """A strict piece of config. In a validator, raise ValueError with the cure."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    not_in_recipe: ClassVar[frozenset[str]] = frozenset()
    """Options that say where things lie, not what is built. They reach no manifest."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_switches(cls, data: Any) -> Any:
        """`yes` and `no` are text, as in class names, except where an option is a switch."""
        if not isinstance(data, dict):
            return data
        switches = {}
        for key, value in data.items():
            if isinstance(value, str) and value.lower() in _SWITCHES and key in cls.model_fields:
                annotation = cls.model_fields[key].annotation
                if bool in (annotation, *get_args(annotation)):
                    switches[key] = _SWITCHES[value.lower()]
        return data | switches

    def recipe_options(self) -> Json:
        """The options that shape the output, less those that are left at their defaults."""
        return self.model_dump(mode="json", exclude=set(self.not_in_recipe), exclude_defaults=True)

    def paths(self) -> list[str]:
        """The values of all options that are a `LocalPath`."""
        return _paths_in(self)


class _GivenPath(str):
    """Marks a path among the options, so that `Options.paths` finds it."""


def _paths_in(value: Any) -> list[str]:
    if isinstance(value, Options):
        value = [getattr(value, name) for name in sorted(value.model_fields_set)]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [path for item in value for path in _paths_in(item)]
    return [str(value)] if isinstance(value, _GivenPath) else []


def _expand_home(path: str) -> str:
    if not path.strip() or "\0" in path:
        raise ValueError("give a path")
    return _GivenPath(os.path.expanduser(path))


def safe_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:80] or "my_name"
        raise ValueError(
            f"{name!r} is not safe as a folder's name: use up to 80 letters, digits, _ and -, "
            f"as in {safe}"
        )
    return name


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


LocalPath = Annotated[str, pydantic.AfterValidator(_expand_home)]
"""A path in the config. `~` is expanded, and a relative one starts at the working directory."""

Name = Annotated[str, pydantic.BeforeValidator(_number_as_text), pydantic.AfterValidator(safe_name)]
"""The name of a dataset or a split, which becomes part of paths and targets."""

Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]


@dataclasses.dataclass(frozen=True)
class Folders:
    """The only places where a build writes.

    Attributes:
        output: The config's `output_dir`.
        downloads: Its `downloads_dir`.
        figures: Its `figures_dir`: a local folder, or a bucket's URL.
    """

    output: Path
    downloads: Path
    figures: str
    """A local folder, or a bucket's URL."""


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A rough size of one split's work. It sets job resources and never changes the bytes."""

    samples: int = 0
    scan_seconds: float = 1.0
    load_seconds: float = 0.0
    """To turn the scanned rows into records, on one core."""
    memory_mb: int = 300
    stored_bytes: int = 0
    """With encoded fields left encoded."""
    decoded_bytes: int = 0
    """In a format that keeps only images encoded."""


@dataclasses.dataclass(frozen=True)
class Prerequisite:
    """Something that must be on disk before a build. Datasets share needs that have one name."""

    name: str
    download: bool = True
    """A download runs on the login node. Any other need is met after the dataset's downloads."""


class Component(Options):
    """A source or a step. Either may need files that it has to fetch or prepare."""

    environment: ClassVar[str] = "base"
    """The file in envs/ for jobs that scan, or meet a need."""

    @property
    def runs_foreign_code(self) -> bool:
        """Whether it runs code that is not datakiln's, and so needs a process of its own."""
        return self.environment != "base"

    def needs(self, folders: Folders) -> list[Prerequisite]:
        """What is still absent. Planning calls this, so it is quick and opens no connection."""
        return []

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        """Meet a need, so that `needs` no longer lists it. A kill must leave nothing half-made."""
        raise NotImplementedError
