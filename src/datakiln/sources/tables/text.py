"""Text with or without labels, from a table or from folders of .txt files."""

import codecs
import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import pydantic
from pydantic import Field

from datakiln.core.errors import KilnError, suggest
from datakiln.core.options import Estimate, Folders, LocalPath, Name
from datakiln.core.schema import Kind
from datakiln.core.system.walk import printable
from datakiln.sources.base import Layout, Scan, Source
from datakiln.sources.tables import folder
from datakiln.sources.tables.cells import GROUP, Request, as_text
from datakiln.sources.tables.collect import Collector
from datakiln.sources.tables.labels import Labels


def _check_column(value: Any) -> Any:
    if not ((type(value) is int and value >= 0) or (type(value) is str and value.strip())):
        raise ValueError("give a column's name, or its number counted from 0")
    return value


def _scalar_as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


Column = Annotated[str | int, pydantic.BeforeValidator(_check_column)]
Word = Annotated[str, pydantic.BeforeValidator(_scalar_as_text)]

_TABLE_OPTIONS = ("text", "text_pair", "header", "delimiter", "quotes", "sheet")


class Text(Source):
    """Text from CSV, TSV, JSON Lines, Parquet or xlsx, or from class folders of .txt files."""

    path: LocalPath | dict[Name, LocalPath] = Field(
        description="A table, a folder of class folders, or a mapping of splits to either."
    )
    text: Column = Field("text", description="The text's column: a name, or a number from 0.")
    text_pair: Column | None = Field(None, description="The column of a pair's second sentence.")
    label: Column | None = Field(
        "label", description="The label's column, or `none` for text without labels."
    )
    unlabelled: list[Name] = Field([], description="Splits that have no labels, such as `[test]`.")
    class_names: list[Word] | None = Field(
        None,
        description="The classes in order. A label is one of them, or its position from 0. "
        "Default: the labels that occur, sorted.",
    )
    label_map: dict[Word, Word | None] = Field(
        {}, description="Labels to rename or merge. One that maps to `null` means unlabelled."
    )
    header: bool | None = Field(
        None, description="Whether a table has a header, where all columns are given by number."
    )
    encoding: str | None = Field(
        None, description="For files that are not UTF-8, UTF-16 or Windows-1252."
    )
    delimiter: str | None = Field(
        None, description="The character between cells. Default: comma, tab, `;` or `|`, as found."
    )
    quotes: bool | None = Field(
        None, description="Whether double quotes wrap cells. Default: yes in CSV, as found in TSV."
    )
    sheet: Word | None = Field(
        None, description="A workbook's sheet. Default: the one that has the columns."
    )
    compose: bool = Field(
        True, description="Join letters and separate accents into single characters (Unicode NFC)."
    )

    version = 1
    not_in_recipe = frozenset({"path"})
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"text", "label"})

    @pydantic.field_validator("path", mode="before")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        if not path or not isinstance(path, str | dict):
            raise ValueError("give a file or a folder, or splits as in {train: a.csv, test: b.csv}")
        return path

    @pydantic.field_validator("label", mode="before")
    @classmethod
    def _read_none(cls, label: Any) -> Any:
        return None if label in ("none", "None") else label

    @pydantic.field_validator("class_names")
    @classmethod
    def _check_class_names(cls, names: list[str] | None) -> list[str] | None:
        if names is not None and not 0 < len(names) == len({n.strip() for n in names} - {""}):
            raise ValueError("list each class once, by a name that is not empty")
        return names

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
    def _check_together(self) -> "Text":
        for split in self.unlabelled:
            if split not in self._paths:
                raise ValueError(
                    f"`unlabelled` has no split {split!r}: {suggest(split, self._paths)}"
                )
        if self.label is None and (self.class_names or self.label_map):
            raise ValueError("with `label: none`, remove `class_names` and `label_map`")
        if self.header is False and any(self._request(s).by_name for s in self._paths):
            raise ValueError("with `header: false`, give `text` and `label` as numbers from 0")
        return self

    @property
    def _paths(self) -> dict[str, str]:
        return self.path if isinstance(self.path, dict) else {"train": self.path}

    def _labelled(self, split: str) -> bool:
        return self.label is not None and split not in self.unlabelled

    def _request(self, split: str, group_by: str | None = None) -> Request:
        label = self.label if self._labelled(split) else None
        named = {"text": self.text, "text_pair": self.text_pair, "label": label}
        columns = {option: column for option, column in named.items() if column is not None}
        if group_by and group_by not in columns:
            columns[GROUP] = int(group_by) if group_by.isdecimal() else group_by
        return Request(columns, self.header, self.encoding, self.delimiter, self.quotes, self.sheet)

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self._paths)}

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        found: dict[str, str] = {}
        for split, path in self._paths.items():
            if os.path.isdir(path):
                found |= {f"{split}/{n}": p for n, p in folder.inputs(path, folders).items()}
            elif os.path.isfile(path):
                found[f"{split}/{printable(os.path.basename(path))}"] = path
            else:
                raise KilnError(
                    f"there is no file or folder {path}. Check `path`: a relative one starts at "
                    f"{os.getcwd()}."
                )
        return found

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        path = self._paths[split]
        if not os.path.exists(path):
            return Estimate()
        if os.path.isdir(path):
            samples = len(folder.inputs(path, folders))
            size, seconds = 2000 * samples, samples / 1e4
        else:
            packed = path.lower().endswith((".gz", ".xlsx", ".parquet"))
            size = os.path.getsize(path) * (3 if packed else 1)
            samples = size // 150
            seconds = samples / (1e4 if path.lower().endswith(".xlsx") else 2e5)
        return Estimate(samples, 1 + seconds, samples / 5e5, 300 + samples // 5000, size, size)

    def scan(self, scan: Scan) -> None:
        from_folders = {os.path.isdir(path) for path in self._paths.values()}
        if len(from_folders) > 1:
            raise KilnError("`path` mixes files and folders. Give every split in the same way.")
        fields = ["text", "text_pair"] if self.text_pair is not None else ["text"]
        labels = Labels(self.class_names, self.label_map) if self.label is not None else None
        collector = Collector(scan, fields, labels, self.compose)
        for split in scan.splits:
            path = self._paths[split]
            if os.path.isdir(path):
                self._refuse_table_options(path)
                collector.read_folder(split, path, self._labelled(split), self.encoding)
            else:
                request = self._request(split, scan.group_by if split == "train" else None)
                collector.read_table(split, path, self._shown_name(split), request)
        collector.finish()

    def _refuse_table_options(self, path: str) -> None:
        for option in _TABLE_OPTIONS:
            if option in self.recipe_options():
                raise KilnError(f"{path} is a folder, and `{option}` is for tables. Remove it.")

    def _shown_name(self, split: str) -> str:
        """What a manifest calls a split's file. It holds no folder, which a move would change."""
        names = {each: printable(os.path.basename(path)) for each, path in self._paths.items()}
        shared = list(names.values()).count(names[split]) > 1
        return f"{names[split]} ({split})" if shared else names[split]


SOURCE = Text
