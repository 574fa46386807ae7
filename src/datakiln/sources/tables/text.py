"""Text with or without labels, from tables or from folders of text files."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pydantic
from pydantic import Field

from datakiln.core.errors import KilnError, some
from datakiln.core.schema import Kind
from datakiln.core.system.walk import Listing
from datakiln.sources._class_folders import Tree, check_class_folders
from datakiln.sources.base import Scan
from datakiln.sources.tables import paths
from datakiln.sources.tables.cells import GROUP, Request
from datakiln.sources.tables.collect import TextCollector
from datakiln.sources.tables.folder import texts_in
from datakiln.sources.tables.labels import Labels
from datakiln.sources.tables.options import (
    CLASS_NAMES,
    LABEL_MAP,
    ClassNames,
    ColumnName,
    TableSource,
    Word,
    column_of,
    field_name,
)
from datakiln.sources.tables.rows import account_for_others

_TABLE_OPTIONS = ("text", "text_pair", "keep", "header", "delimiter", "quotes", "sheet")


class Text(TableSource):
    """Text from CSV, TSV, JSON Lines, Parquet or xlsx, or from class folders of .txt files."""

    text: ColumnName = Field("text", description="The text's column: a name, or a number from 0.")
    text_pair: ColumnName | None = Field(
        None, description="The column of a pair's second sentence."
    )
    label: ColumnName | None = Field(
        "label",
        description="The label's column; `none` for text without labels; or `folders`, to take "
        "the top folders for the classes whatever they look like.",
    )
    class_names: ClassNames | None = Field(None, description=CLASS_NAMES)
    label_map: dict[Word, Word | None] = Field({}, description=LABEL_MAP)

    version = 1
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"text", "label"})

    @pydantic.field_validator("label", mode="before")
    @classmethod
    def _read_none(cls, label: Any) -> Any:
        return None if label in ("none", "None") else label

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.label is None and (self.class_names or self.label_map):
            raise ValueError("with `label: none`, remove `class_names` and `label_map`")
        if self.header is False and any(self._request(s).by_name for s in self.split_paths):
            raise ValueError("with `header: false`, give `text` and `label` as numbers from 0")
        names = [*self._fields, "label", *self._kept.values()]
        if twice := [name for name in self._kept.values() if names.count(name) > 1]:
            raise ValueError(f"`keep` would give records a second {twice[0]!r}: take it out")
        return self

    @property
    def _fields(self) -> list[str]:
        return ["text", "text_pair"] if self.text_pair is not None else ["text"]

    @property
    def _kept(self) -> dict[str, str]:
        return {f"keep.{at}": field_name(column) for at, column in enumerate(self.keep)}

    def _labelled(self, split: str) -> bool:
        return self.label is not None and split not in self.unlabelled

    def _request(self, split: str, group_by: str | None = None) -> Request:
        label = self.label if self._labelled(split) else None
        named = {"text": self.text, "text_pair": self.text_pair, "label": label}
        columns = {option: column for option, column in named.items() if column is not None}
        if group_by and group_by not in columns:
            columns[GROUP] = column_of(group_by)
        columns |= zip(self._kept, self.keep, strict=True)
        return self.request(columns, optional=self._kept)

    def files_to_read(self, split: str, listing: Listing) -> list[str]:
        return texts_in(listing, self._labelled(split)) or paths.tables_in(listing)

    def scan(self, scan: Scan) -> None:
        entries = self.entries(scan.folders)
        labels = Labels(self.class_names, self.label_map) if self.label is not None else None
        collector = TextCollector(scan, self._fields, self._kept, labels, self.compose)
        with paths.unchanged(self.inputs_of(entries), scan.digests):
            kinds = {self._holds_texts(s, entry) for s, each in entries.items() for entry in each}
            if len(kinds) > 1:
                raise KilnError(
                    "`path` mixes tables and folders of texts. Give every split in the same way."
                )
            if kinds.pop():
                self._read_folders(scan, entries, collector)
            else:
                for split, files in paths.table_files(entries).items():
                    account_for_others(scan, split, entries[split])
                    request = self._request(split, scan.group_by if split == "train" else None)
                    collector.read_tables(split, files, request)
        collector.finish()

    def _holds_texts(self, split: str, entry: paths.Entry) -> bool:
        if (listing := entry.listing) is None:
            return False
        texts = texts_in(listing, self._labelled(split))
        if not texts and not paths.tables_in(listing):
            only = f", only {some(list(listing.files), 3)}" if listing.files else ""
            raise KilnError(f"{entry.given} holds no .txt files and no tables{only}.")
        return bool(texts)

    def _read_folders(
        self, scan: Scan, entries: Mapping[str, list[paths.Entry]], collector: TextCollector
    ) -> None:
        if options := [option for option in _TABLE_OPTIONS if option in self.recipe_options()]:
            given = entries[scan.splits[0]][0].given
            raise KilnError(f"{given} is a folder, and `{options[0]}` is for tables. Remove it.")
        if self.label not in (None, "folders"):
            trees = {s: list(map(_tree, each)) for s, each in entries.items() if self._labelled(s)}
            for warning in check_class_folders(trees, "label"):
                scan.warn(warning)
        for split, each in entries.items():
            names = paths.short_names([entry.given for entry in each])
            if len(set(names)) < len(names):
                raise KilnError(f"`path` names a folder twice in {split}. Name each once.")
            for name, entry in zip(names, each, strict=True):
                assert entry.listing is not None
                prefix = f"{name}/" if len(each) > 1 else ""
                labelled = self._labelled(split)
                collector.read_folder(split, entry.listing, prefix, labelled, self.encoding)


def _tree(entry: paths.Entry) -> Tree:
    assert entry.listing is not None
    texts = texts_in(entry.listing, labelled=True)
    return Tree(entry.given, texts, entry.listing.files.keys() - set(texts))


SOURCE = Text
