"""The options that `text` and `table` share."""

import abc
import codecs
import functools
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from datakiln.core.errors import suggest
from datakiln.core.options import Estimate, Folders, LocalPath, Name
from datakiln.core.system.walk import Listing, printable
from datakiln.sources._from_path import FromPath
from datakiln.sources.base import Layout, Scan
from datakiln.sources.tables import paths
from datakiln.sources.tables.cells import GROUP, Request, as_text
from datakiln.sources.tables.read_options import Reading
from datakiln.sources.tables.unpack import PACKED


def _check_column(value: Any) -> Any:
    if not ((type(value) is int and value >= 0) or (type(value) is str and value.strip())):
        raise ValueError("give a column's name, or its number counted from 0")
    return value


def _scalar_as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


def _check_class_names(names: list[str]) -> list[str]:
    if not 0 < len(names) == len({name.strip() for name in names} - {""}):
        raise ValueError("list each class once, by a name that is not empty")
    return names


ColumnName = Annotated[str | int, pydantic.BeforeValidator(_check_column)]
Word = Annotated[str, pydantic.BeforeValidator(_scalar_as_text)]
ClassNames = Annotated[list[Word], pydantic.AfterValidator(_check_class_names)]

CLASS_NAMES = (
    "The classes in order. A label is one of them, or its position from 0. "
    "Default: the labels that occur, sorted."
)
LABEL_MAP = "Labels to rename or merge. One that maps to `null` means unlabelled."


def field_name(column: str | int) -> str:
    """What records call a column. A leading `_` would hide it from the output."""
    return f"column_{column}" if isinstance(column, int) else column.strip().lstrip("_") or "column"


def column_of(text: str) -> str | int:
    """The column that an option of another part of the config names, such as the holdout's."""
    return int(text) if text.isdecimal() else text


class TableSource(FromPath):
    path: LocalPath | list[LocalPath] | dict[Name, LocalPath | list[LocalPath]] = Field(
        description="A file, a glob, a folder, a zip or tar archive, or a list of those; or a "
        "mapping of splits to any of these."
    )
    keep: list[ColumnName] = Field([], description="Further columns to carry along, as text.")
    unlabelled: list[Name] = Field([], description="Splits that have no labels, such as `[test]`.")
    header: bool | None = Field(
        None, description="Whether a table has a header, where no column is given by name."
    )
    encoding: str | None = Field(
        None, description="Of text files, such as `cp1250`. Default: as found."
    )
    delimiter: str | None = Field(
        None, description="The character between cells. Default: comma, tab, `;` or `|`, as found."
    )
    quotes: bool | Literal["'"] | None = Field(
        None,
        description='Whether double quotes wrap cells, or `"\'"` if single ones do. '
        "Default: yes in CSV, as found in TSV.",
    )
    sheet: Word | None = Field(
        None, description="A workbook's sheet. Default: the one that has the columns."
    )
    compose: bool = Field(
        False, description="Join letters and separate accents into single characters (Unicode NFC)."
    )

    not_in_recipe = frozenset({"path"})

    @pydantic.field_validator("path", mode="before")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        each = path.values() if isinstance(path, dict) else [path]
        if not path or not all(value and isinstance(value, str | list) for value in each):
            raise ValueError(
                "give a file, a glob, a folder or a list, or splits as in "
                "{train: a.csv, test: b.csv}"
            )
        return path

    @pydantic.field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no encoding: give one such as utf-8 or cp1252") from None
        return codecs.lookup(name).name if name else None

    @pydantic.field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError('give one character, such as ";", or the word tab')
        return delimiter

    @pydantic.model_validator(mode="after")
    def _check_unlabelled(self) -> Self:
        for split in self.unlabelled:
            if split not in self.split_paths:
                raise ValueError(
                    f"`unlabelled` has no split {split!r}: {suggest(split, self.split_paths)}"
                )
        return self

    @property
    def split_paths(self) -> dict[str, str | list[str]]:
        return self.path if isinstance(self.path, dict) else {"train": self.path}

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self.split_paths)}

    def entries(self, folders: Folders) -> dict[str, list[paths.Entry]]:
        return {name: paths.find(name, path, folders) for name, path in self.split_paths.items()}

    def request(self, fields: Mapping[str, tuple[str | int, str]], required: bool) -> Request:
        """`fields` has the column and the kind of each option.

        With `required`, each JSON object must have a key for all but the columns of `keep`.
        """
        kinds = {option: kind for option, (_, kind) in fields.items()}
        needed = [o for o in fields if o == GROUP or (required and not o.startswith("keep."))]
        single = [o for o, kind in kinds.items() if kind in ("label", "image", "mask", "audio")]
        numbers = [o for o, kind in kinds.items() if kind.startswith(("float", "int", "uint"))]
        return Request(
            {option: column for option, (column, _) in fields.items()},
            *(self.header, self.encoding, self.delimiter, self.quotes, self.sheet),
            required=tuple(needed),
            single=tuple(dict.fromkeys([*needed, *single])),
            texts=tuple(option for option in fields if option not in numbers),
        )

    @abc.abstractmethod
    def reading(self, split: str, group_by: str | None) -> Reading:
        """How a split's tables are read. Only `train` is given a `group_by`."""

    def readings(self, scan: Scan) -> dict[str, Reading]:
        group_by = None if scan.group_by in self.path_fields else scan.group_by
        return {s: self.reading(s, group_by if s == "train" else None) for s in self.split_paths}

    def table_paths(self, folders: Folders) -> dict[str, str]:
        found: dict[str, str] = {}
        for split, files in paths.table_files(self.entries(folders)).items():
            given = self.split_paths[split]
            patterns = [given] if isinstance(given, str) else given
            root = os.path.commonpath([os.path.abspath(paths.folder_around(p)) for p in patterns])
            found |= {file.shown: printable(os.path.relpath(file.given, root)) for file in files}
        return found

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        size, seconds = 0, 0.1
        inputs = self.inputs_of({split: paths.find(split, self.split_paths[split], folders)})
        for path in filter(os.path.isfile, inputs.values()):
            packed = path.lower().endswith((*PACKED, ".xlsx", ".parquet", ".zip", ".tgz"))
            unpacked = max(os.path.getsize(path) * (3 if packed else 1), 150)
            size += unpacked
            seconds += 2e-3 + unpacked / (1.5e6 if path.lower().endswith(".xlsx") else 1e8)
        samples = size // 150
        return Estimate(samples, seconds, samples / 5e5, 300 + samples // 5000, size, size)

    def files_to_read(self, split: str, listing: Listing) -> list[str]:
        """Of a folder that a split's `path` names."""
        return paths.tables_in(listing)

    def inputs_of(self, entries: Mapping[str, list[paths.Entry]]) -> dict[str, str]:
        found: dict[str, str] = {}
        for split, each in entries.items():
            for entry in each:
                found |= entry.inputs(functools.partial(self.files_to_read, split))
        return found

    def inputs(self, folders: Folders, config: str | None) -> dict[str, str]:
        return self.inputs_of(self.entries(folders))
