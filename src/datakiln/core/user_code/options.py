"""The options that `source: python`, `map` and `filter` share."""

import dataclasses
import functools
import inspect
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from datakiln.core.errors import KilnError
from datakiln.core.options import Component, Estimate, Folders, LocalPath
from datakiln.core.schema import Json
from datakiln.core.system.walk import locate, printable, walk
from datakiln.core.user_code.code_files import Reference, code_files
from datakiln.core.user_code.function import UserFunction
from datakiln.core.user_code.reads import NEVER_LISTED
from datakiln.core.user_code.recorder import Recorder


class Recorded(Component):
    """A component that may call functions of the user's."""

    def calls_user(self, config: str | None) -> bool:
        return True

    @functools.cached_property
    def recorder(self) -> Recorder:
        """Sees all that they do in this job."""
        return Recorder()

    @functools.cached_property
    def summaries(self) -> list[Any]:
        """Has the recorder's `Summary`, from when the component begins to run."""
        return []


class CallsUser(Recorded):
    not_in_recipe = frozenset({"input_paths"})

    function: Reference = pydantic.Field(
        description="The function, as `file.py:name` or `package.module:name`."
    )
    args: dict[str, Any] = pydantic.Field({}, description="Further arguments, passed by name.")
    input_paths: list[LocalPath] = pydantic.Field(
        [],
        alias="inputs",
        description="Files and folders that the function reads through native code, or that a "
        "rule or another dataset makes first.",
    )

    @pydantic.field_validator("args")
    @classmethod
    def _survives_json(cls, args: dict[str, Any]) -> dict[str, Any]:
        """They reach a job as JSON, which would turn the key 1 into "1"."""
        for value in _nested(args):
            if isinstance(value, dict):
                if odd := [key for key in value if not isinstance(key, str)]:
                    raise ValueError(f"the key {odd[0]!r} is not text: quote it, or use a list")
            elif not isinstance(value, list | str | int | float | None) or (
                isinstance(value, float) and not math.isfinite(value)
            ):
                raise ValueError("give texts, finite numbers, lists and mappings only")
        return args

    @property
    def runs_foreign_code(self) -> bool:
        return True

    def recipe_options(self) -> Json:
        """A recipe's digest ignores the order of keys, which a function may well follow."""
        order = [list(each) for each in _nested(self.args) if isinstance(each, dict)]
        is_sorted = all(keys == sorted(keys) for keys in order)
        return super().recipe_options() | ({} if is_sorted else {"order of args": order})

    def inputs(self, folders: Folders, config: str | None = None) -> dict[str, str]:
        """The user's code and all of `inputs`, by names that survive a move."""
        found = code_files(self.function)
        for number, path in enumerate(self.input_paths):
            if os.path.isdir(path):
                listing = walk(path, folders)
                paths = listing.files | dict.fromkeys(listing.problems, "")
                is_built = Path(path).absolute().is_relative_to(folders.output.absolute())
                for name in () if is_built else listing.clutter:
                    paths |= _hidden(path, name, folders)
                found |= {f"{number}/{name}": file for name, file in paths.items()}
            elif os.path.isfile(path):
                found[str(number)] = path
            else:
                raise KilnError(
                    f"`inputs` names {path}, which is no file or folder. A relative path starts "
                    f"at {os.getcwd()}."
                )
        return found

    def with_cost(self, before: Estimate) -> Estimate:
        """A step's estimate. What the user's code costs is unknown, so `resources` can say."""
        seconds = before.samples * 200e-6 + before.stored_bytes / 30e6
        return dataclasses.replace(before, load_seconds=before.load_seconds + seconds)

    @functools.cached_property
    def loaded(self) -> UserFunction:
        """Imported once for each job, since a job checks its dataset's options anew."""
        self.recorder.code["args"] = self.args
        self.recorder.note_paths_in(texts_in(self.args))
        loaded = UserFunction(self.function, self.recorder)
        try:
            signature = inspect.signature(loaded.function, follow_wrapped=False)
        except (TypeError, ValueError):  # some built-in functions have none
            return loaded
        try:
            signature.bind(None, **self.args)
        except TypeError as error:
            raise KilnError(
                f"{loaded.name} cannot be called: {error}. It gets one argument, and then `args` "
                "by name."
            ) from None
        return loaded


def texts_in(args: Any) -> list[str]:
    """The values that may be paths."""
    return [each for each in _nested(args) if isinstance(each, str) and "\0" not in each]


def _nested(args: Any) -> Iterator[Any]:
    waiting = [args]
    for value in waiting:
        yield value
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def _hidden(folder: str, name: str, folders: Folders) -> dict[str, str]:
    """The files of an entry that sources pass over. A function may well read `.classes`."""
    base, path = name.rpartition("/")[2], locate(folder, name)
    if not base.startswith(".") or base in NEVER_LISTED or base.startswith(("._", ".nfs")):
        return {}
    if not os.path.isdir(path):
        return {name: path}
    built = (folders.output, folders.downloads, Path(folders.figures))
    if any(each.absolute().is_relative_to(os.path.abspath(path)) for each in built):
        return {}
    below = (os.path.join(at, file) for at, _, files in os.walk(path) for file in files)
    return {printable(name + each.removeprefix(path)): each for each in sorted(below)}
