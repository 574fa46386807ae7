"""The option `from_path`, which any source of files has. `_path_fields` applies it."""

import functools
import re
from collections.abc import Mapping, Sequence

import pydantic

from datakiln.core.options import Folders
from datakiln.core.schema import LABEL
from datakiln.sources.base import Source


class FromPath(Source):
    """A source whose samples lie in files, and so may take fields from those files' paths."""

    from_path: str | None = pydantic.Field(
        None,
        description="A regular expression that is searched in each file's path, as in "
        "`'(?P<patient>p\\d+)_'`. Each named group is a field, and `label` is the class.",
    )

    @pydantic.field_validator("from_path")
    @classmethod
    def _names_fields(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        example = r"as in '(?P<patient>p\d+)_', in single quotes"
        try:
            names = re.compile(pattern).groupindex
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"no regular expression ({error}): write one {example}") from None
        if not names:
            raise ValueError(f"name a group for each field, {example}")
        for name in names:
            if name.startswith("_") or name == "path":
                raise ValueError(f"{name} cannot name a field: rename the group")
        return pattern

    @functools.cached_property
    def path_fields(self) -> tuple[str, ...]:
        """The names of the pattern's groups."""
        return tuple(re.compile(self.from_path or "").groupindex)

    @property
    def has_label_in_path(self) -> bool:
        return LABEL in self.path_fields

    @property
    def path_classes(self) -> Sequence[str] | None:
        """The classes of a `label` in the path, if the config lists them."""
        return None

    def table_paths(self, folders: Folders) -> Mapping[str, str]:
        """For rows that have no file of their own: their table's path, by its name in messages."""
        return {}
