"""Text with or without labels, from tables or from folders of text files."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pydantic
from pydantic import Field

from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import Kind
from datakiln.core.system.walk import Listing
from datakiln.sources.base import Scan
from datakiln.sources.tables import folder, paths
from datakiln.sources.tables.cells import GROUP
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
from datakiln.sources.tables.read_options import Reading, Wanted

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

    version = 2
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"text", "label"})

    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_column_for_a_label_in_the_path(cls, data: Any) -> Any:
        is_in_path = isinstance(data, dict) and "(?P<label>" in str(data.get("from_path"))
        return {"label": None} | data if is_in_path else data

    @pydantic.field_validator("label", mode="before")
    @classmethod
    def _read_none(cls, label: Any) -> Any:
        return None if label in ("none", "None") else label

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.has_label_in_path and self.label_map:
            raise ValueError("`label_map` is not for a label from `from_path`: remove it")
        if (
            self.label is None
            and not self.has_label_in_path
            and (self.class_names or self.label_map)
        ):
            raise ValueError("with `label: none`, remove `class_names` and `label_map`")
        if self.header is False and any(
            self.reading(s, None).request.by_name for s in self.split_paths
        ):
            raise ValueError("with `header: false`, give `text` and `label` as numbers from 0")
        names = [*self._fields, "label", *self._kept.values()]
        if twice := [name for name in self._kept.values() if names.count(name) > 1]:
            raise ValueError(f"`keep` would give records a second {twice[0]!r}: take it out")
        return self

    @property
    def path_classes(self) -> list[str] | None:
        return self.class_names

    @property
    def _fields(self) -> list[str]:
        return ["text", "text_pair"] if self.text_pair is not None else ["text"]

    @property
    def _kept(self) -> dict[str, str]:
        return {f"keep.{at}": field_name(column) for at, column in enumerate(self.keep)}

    def _labelled(self, split: str) -> bool:
        return self.label is not None and split not in self.unlabelled

    def _wanted(self, labelled: bool) -> dict[str, Wanted]:
        fields = {name: Wanted(name, "text", "content", required=True) for name in self._fields}
        if labelled:
            fields["label"] = Wanted("label", "label", "target")
        return fields | {name: Wanted(o, "text", "identifier") for o, name in self._kept.items()}

    def reading(self, split: str, group_by: str | None) -> Reading:
        fields = self._wanted(self._labelled(split))
        given: dict[str, Any] = {
            "text": self.text,
            "text_pair": self.text_pair,
            "label": self.label,
        }
        given |= zip(self._kept, self.keep, strict=True)
        columns = {each.option: (given[each.option], each.kind) for each in fields.values()}
        if group_by and group_by not in columns:
            columns[GROUP] = (column_of(group_by), "text")
        return Reading(self.request(columns, required=True), fields, compose=self.compose)

    def files_to_read(self, split: str, listing: Listing) -> list[str]:
        return texts_in(listing, self._labelled(split)) or paths.tables_in(listing)

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        from datakiln.sources.tables.tabulate import parse_files

        entries = self.entries(scan.folders)
        split, each = next(iter(entries.items()))
        if not self._holds_texts(split, each[0]):
            parse_files(scan, entries, self.readings(scan), files)

    def scan(self, scan: Scan) -> None:
        entries = self.entries(scan.folders)
        labels = Labels(self.class_names, self.label_map) if self.label is not None else None
        kinds = {self._holds_texts(s, entry) for s, each in entries.items() for entry in each}
        if len(kinds) > 1:
            raise KilnError(
                "`path` mixes tables and folders of texts. Give every split in the same way."
            )
        if kinds.pop():
            collector = TextCollector(scan, labels, self.compose)
            with paths.unchanged(self.inputs_of(entries), scan.digests):
                self._read_folders(scan, entries, collector)
            collector.finish()
            return
        from datakiln.sources.tables.kinds.classes import Label
        from datakiln.sources.tables.tabulate import Tabulator, account_for_others

        account_for_others(scan, entries)
        tabulator = Tabulator(scan, entries, self.readings(scan), self._wanted(labels is not None))
        tabulator.add_parts([Label("label", labels)] if labels else [])

    def _holds_texts(self, split: str, entry: paths.Entry) -> bool:
        if (listing := entry.listing) is None:
            return False
        texts = texts_in(listing, self._labelled(split))
        if not texts and not paths.tables_in(listing):
            only = f", only {abridge(list(listing.files), 3)}" if listing.files else ""
            raise KilnError(f"{entry.given} holds no .txt files and no tables{only}.")
        return bool(texts)

    def _read_folders(
        self, scan: Scan, entries: Mapping[str, list[paths.Entry]], collector: TextCollector
    ) -> None:
        if options := [option for option in _TABLE_OPTIONS if option in self.recipe_options()]:
            given = entries[scan.splits[0]][0].given
            raise KilnError(f"{given} is a folder, and `{options[0]}` is for tables. Remove it.")
        for warning in folder.check(entries, self._labelled, self.label, self.class_names):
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


SOURCE = Text
