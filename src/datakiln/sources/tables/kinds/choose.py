"""Gives each column the reader of its kind."""

from collections.abc import Mapping, Sequence

from datakiln.core.errors import KilnError, require, suggest
from datakiln.core.schema import Role
from datakiln.sources.base import Scan
from datakiln.sources.tables.cells import fold
from datakiln.sources.tables.fields import FILES, LABELS, NUMBERS, ColumnOptions
from datakiln.sources.tables.kinds import classes, dates, numbers, plain
from datakiln.sources.tables.kinds.base import Reader
from datakiln.sources.tables.kinds.named_files import Root
from datakiln.sources.tables.labels import Labels
from datakiln.sources.tables.options import field_name
from datakiln.sources.tables.rows import Texts


class Readers:
    def __init__(
        self,
        scan: Scan,
        roots: Mapping[str, Mapping[str, Root]],
        keep: Sequence[str | int],
        decimal: str | None,
        compose: bool,
    ) -> None:
        """`roots` are by field and split."""
        self._scan, self._roots, self._keep = scan, roots, keep
        self._marks = numbers.Marks(decimal)
        self.texts = Texts(compose)
        self.roles: dict[str, Role | None] = {}
        """Those that the config gives."""

    def declared(self, name: str, options: ColumnOptions) -> Reader:
        self.roles[name] = options.role
        if options.kind in FILES:
            return self._of_files(name, options)
        if options.kind in NUMBERS:
            return numbers.Number(name, options.kind, self._marks)
        if options.kind in LABELS:
            labels = Labels(options.class_names, options.label_map, f"columns.{name}")
            if options.kind == "label":
                return classes.Label(name, labels)
            return classes.LabelList(name, labels, options.separator)
        if options.kind == "date":
            return dates.Date(name, options.format)
        return plain.Bool(name) if options.kind == "bool" else plain.PlainText(name, self.texts)

    def _of_files(self, name: str, options: ColumnOptions) -> Reader:
        roots = self._roots[name]
        if options.kind == "audio":
            require("soundfile", "audio", "a column of audio")
            from datakiln.sources.tables.kinds.audio import Clips

            return Clips(name, roots, options.suffix, self._scan)
        from datakiln.sources.tables.kinds.masks import Masks
        from datakiln.sources.tables.kinds.photos import Photos

        if options.kind == "mask":
            return Masks(name, roots, options, self._scan)
        return Photos(name, roots, options, self._scan, sized=len(self._roots) > 1)

    def undeclared(self, names: Sequence[str], file: str) -> dict[str, Reader]:
        """Readers for all of a file's columns, where the config has no `columns`."""
        known: dict[str | int, str] = {fold(name): name for name in names} | dict(enumerate(names))
        for column in self._keep:
            name = known.get(column if isinstance(column, int) else fold(column))
            if name is None:
                advice = suggest(field_name(column), names)
                raise KilnError(f"`keep`: {file} has no column {column!r}: {advice}")
            self.roles[name] = "identifier"
        texts = {name: plain.PlainText(name, self.texts) for name in names}
        return {
            name: text if name in self.roles else numbers.NumberOrText(name, self._marks, text)
            for name, text in texts.items()
        }
