"""Tables as Arrow batches, for a source that finds its own files. Nothing is cached."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from datakiln.sources.tables.cells import Request
from datakiln.sources.tables.kinds.undeclared import TEXT
from datakiln.sources.tables.parse import Parser
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.read_options import Choices, Input, Reading
from datakiln.sources.tables.settle import Parsed, settle


class Typed:
    """Every column of some files, typed as `source: table` does without `columns`."""

    def __init__(
        self,
        files: Sequence[TableFile],
        request: Request | None = None,
        texts: Collection[str] = (),
        alike: bool = True,
        decimal: str | None = None,
    ) -> None:
        """Reads them all once. Raises KilnError where they leave doubt or do not agree.

        `request` says how they were saved. The columns in `texts` are never taken for numbers.
        Unless the files must be `alike`, a column that some lack is empty there.
        """
        reading, choices = (
            Reading(request or Request(), decimal=decimal),
            Choices(columns=dict.fromkeys(texts, TEXT)),
        )
        self._files = {file: Parsed(Input(file), reading, {}, choices) for file in files}
        for parsed in self._files.values():
            parsed.facts = _parser(parsed).parse(lambda _: None)
        self.schema, notes = settle(
            list(self._files.values()), lambda each: _parser(each).parse(lambda _: None), alike
        )
        self.notes = [
            f"{file.shown or file.given} {note}"
            for file, parsed in self._files.items()
            for note in parsed.facts["notes"]
        ] + notes

    def names_in_files(self) -> dict[str, str]:
        """Each field's name as the first file that has it spells its column."""
        return {
            name: column["key"] + name.removeprefix(column["top"])
            for parsed in reversed(self._files.values())
            for name, column in parsed.columns.items()
        }

    def batches(self, file: TableFile, reject: Callable[[str, str], None]) -> Iterator[Any]:
        """A column for each field that has a value, and `_line`. `reject` gets the bad rows."""
        parsed = self._files[file]
        for line, reason in parsed.facts["bad"]:
            reject(f"{parsed.where}{line}", reason)
        return _parser(parsed).batches()


def _parser(parsed: Parsed) -> Parser:
    return Parser(parsed.source, parsed.reading, parsed.choices)
