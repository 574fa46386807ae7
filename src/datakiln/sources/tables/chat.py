"""Conversations for language models, from tables."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from datakiln.core import chats
from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Estimate, Folders
from datakiln.core.schema import Kind, Schema, text_field
from datakiln.sources.base import Scan
from datakiln.sources.tables.options import ColumnName, TableSource, column_of, field_name
from datakiln.sources.tables.read_options import Input, Reading, inputs_of

if TYPE_CHECKING:
    from datakiln.core.parts import Part

_Part = Literal[
    "messages",
    "system",
    "prompt",
    "instruction",
    "input",
    "completion",
    "chosen",
    "rejected",
    "tools",
]


class Chat(TableSource):
    """Chats as OpenAI's messages, ShareGPT, Alpaca, prompt and completion, or preference pairs."""

    columns: dict[_Part, ColumnName] = Field(
        {}, description="Columns with names of your own, as in `{prompt: query, completion: sql}`."
    )

    version = 2
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"text"})

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.unlabelled:
            raise ValueError("chats have no labels: remove `unlabelled`")
        if self.header is False:
            raise ValueError("a table of chats needs a header: remove `header`")
        own = (chats.MESSAGES, chats.TOOLS, *chats.PAIR)
        if twice := [name for name in map(field_name, self.keep) if name in own]:
            raise ValueError(f"`keep` would give records a second {twice[0]!r}: take it out")
        return self

    def reading(self, split: str, group_by: str | None) -> Reading:
        request = dataclasses.replace(self.request({}, required=False), header=True)
        return Reading(request, group=column_of(group_by) if group_by else None)

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        table = super().estimate(folders, config, split)
        seconds = table.scan_seconds + table.stored_bytes / 3e7
        return dataclasses.replace(table, samples=table.samples // 8, scan_seconds=seconds)

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        for split, sources in inputs_of(self.entries(scan.folders)).items():
            for source in sources:
                if source.key in files:
                    self._part(scan, split, source)

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.tables.tabulate import account_for_others

        entries = self.entries(scan.folders)
        account_for_others(scan, entries)
        kinds: dict[tuple[str, ...], str] = {}
        used, empty = set(), []
        for split, sources in inputs_of(entries).items():
            for source in sources:
                part, shown = self._part(scan, split, source), source.file.shown
                where = f"{shown} {part.facts['unit']} "
                for line, reason in part.facts["bad"]:
                    scan.reject(split, f"{where}{line}", reason)
                for note in part.facts["notes"]:
                    scan.warn(f"{shown} {note}")
                if part.rows:
                    kinds.setdefault(tuple(part.facts["groups"]), shown)
                    used |= set(part.facts["used"])
                    scan.add_part(split, part, where)
                elif not part.facts["bad"]:
                    empty.append(shown)
        if len(kinds) > 1:
            raise KilnError(
                f"{kinds[chats.PAIR]} has preference pairs, and {kinds[(chats.MESSAGES,)]} has "
                "chats. Make a dataset of each."
            )
        if empty:
            scan.warn(f"These files have no rows: {abridge(empty, 5)}.")
        for split in scan.splits:
            scan.declare(split, self._schema(next(iter(kinds), ()), used))

    def _schema(self, groups: tuple[str, ...], used: set[str]) -> Schema:
        keys = [key for key in chats.KEYS if any(f"{group}/{key}" in used for group in groups)]
        schema = {f"{group}/{key}": chats.message_field(key) for group in groups for key in keys}
        if chats.TOOLS in used:
            schema[chats.TOOLS] = text_field("derived")
        return schema | {field_name(column): text_field("identifier") for column in self.keep}

    def _part(self, scan: Scan, split: str, source: Input) -> "Part":
        from datakiln.sources.tables.chat_file import ChatFile
        from datakiln.sources.tables.files import suffix_of

        reading = self.readings(scan)[split]
        kept = {field_name(column): column for column in self.keep}
        kept |= {} if reading.group is None else {"_group": reading.group}
        file = ChatFile(source, reading.request, dict(self.columns.items()), kept, self.compose)
        place = [source.path_in_archive, suffix_of(source.file.path), source.partitions]
        return scan.parse(source.key, [*place, reading.group], file.parse)


SOURCE = Chat
