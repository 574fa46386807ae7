"""Texts, and yes or no."""

import numpy as np

from datakiln.core.schema import Batch, Field, text_field
from datakiln.sources.tables.kinds.base import Part, Reader
from datakiln.sources.tables.rows import Texts

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)


class PlainText(Reader):
    def __init__(self, name: str, texts: Texts) -> None:
        super().__init__(name)
        self._texts = texts

    def settle(self) -> Field:
        return text_field()

    def convert(self, learned: list[str], part: Part) -> Batch:
        return {self.name: self._texts.tidy(learned, self.name, part.where, part.faults)}


class Bool(Reader):
    def settle(self) -> Field:
        return Field("tensor", "bool")

    def convert(self, learned: list[str], part: Part) -> Batch:
        values = [_TRUTH.get(cell.strip().lower()) for cell in learned]
        for row, value in enumerate(values):
            if value is None:
                self.fault(part, row, learned[row], "is neither true nor false")
        return {self.name: np.array(values, bool)}
