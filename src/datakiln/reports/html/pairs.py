"""The samples behind a finding, ready to be shown side by side."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError
from datakiln.core.schema import LABEL, Json
from datakiln.pipeline.samples import sample_names
from datakiln.reading.dataset import Dataset
from datakiln.reports.figures.values import describe
from datakiln.reports.html.pictures import Picture, sample_picture

_MOST_CHARACTERS = 400
_MOST_FIELDS = 6
_READ_AT_ONCE = 32
_TEXTS_TO_A_PICTURE = 5
"""So many pairs without pictures take about the room of one pair with them."""


@dataclasses.dataclass(frozen=True)
class Sample:
    split: str
    row: int
    name: str
    label: str | None = None
    picture: Picture | None = None
    values: dict[str, str] = dataclasses.field(default_factory=dict)


Pair = tuple[Sample, Sample]


@dataclasses.dataclass(frozen=True)
class Pairs:
    shown: list[Pair] = dataclasses.field(default_factory=list)
    named: list[Pair] = dataclasses.field(default_factory=list)
    """Those after `shown`, with no content."""
    exclude: list[str] = dataclasses.field(default_factory=list)


class Samples:
    """The samples of one built split, as the audit compared them."""

    def __init__(self, folder: str, fields: Sequence[str]) -> None:
        self._folder, self._data = folder, Dataset([folder])
        schema = self._data.schema
        images = (name for name in fields if schema[name].kind == "image")
        self.image = next((name for name in images if not schema[name].depth), None)
        self._others = [name for name in fields if name != self.image][:_MOST_FIELDS]

    @functools.cached_property
    def _names(self) -> list[str]:
        try:
            return sample_names(self._folder)
        except KilnError:  # a split of format version 1 has no list of its samples
            return [""] * len(self._data)

    def named(self, row: int) -> Sample:
        return Sample(self._data.manifests[0].place.split, row, self._names[row])

    def shown(self, rows: Sequence[int]) -> list[Sample]:
        distinct = sorted(set(rows))
        found: dict[int, Sample] = {}
        for start in range(0, len(distinct), _READ_AT_ONCE):
            found |= {it.row: it for it in self._read(distinct[start : start + _READ_AT_ONCE])}
        return [found[row] for row in rows]

    def _read(self, rows: Sequence[int]) -> Iterator[Sample]:
        schema, classes = self._data.schema, self._data.class_names or ()
        image, others = self.image, self._others
        wanted = [name for name in schema if name in (image, *others, LABEL)]
        batch = self._data.read(rows, wanted, decode=False)
        tensors = [name for name in others if schema[name].kind == "tensor"]
        batch |= {name: decode_column(batch[name], schema[name]) for name in tensors}
        for k, row in enumerate(rows):
            yield dataclasses.replace(
                self.named(row),
                label=classes[batch[LABEL][k]] if classes and batch[LABEL][k] >= 0 else None,
                picture=sample_picture(batch[image][k], schema[image]) if image else None,
                values={name: _shorten(describe(batch[name][k], schema[name])) for name in others},
            )


def _shorten(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def gather_pairs(finding: Json, splits: Mapping[str, Samples], shown: int, listed: int) -> Pairs:
    """The first `listed` pairs of a finding. Their content takes the room of `shown` pictures."""
    first, second = (splits[split] for split in finding["splits"])
    rows = finding["pairs"][:listed]
    full = rows[: shown if first.image else shown * _TEXTS_TO_A_PICTURE]
    sides = first.shown([a for a, _ in full]), second.shown([b for _, b in full])
    pairs = list(zip(*sides, strict=True))
    rest = [(first.named(a), second.named(b)) for a, b in rows[len(full) :]]
    # Without the later of each pair, none of them is left. Of two labels, either may be wrong.
    start = 0 if finding["check"] == "label_conflicts" else 1
    names = dict.fromkeys(it.name for pair in pairs + rest for it in pair[start:])
    return Pairs(pairs, rest, [name for name in names if len(name.splitlines()) == 1])


def share_out(room: int, wanted: Sequence[int]) -> list[int]:
    """Equal shares of the room, with what one does not need going to the others."""
    shares = [0] * len(wanted)
    for done, k in enumerate(sorted(range(len(wanted)), key=lambda k: (wanted[k], -k))):
        shares[k] = min(wanted[k], room // (len(wanted) - done))
        room -= shares[k]
    return shares
