"""The samples behind a finding, ready to be shown side by side."""

import base64
import dataclasses
import functools
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError
from datakiln.core.schema import LABEL, Array, Json
from datakiln.pipeline.samples import sample_names
from datakiln.reader.dataset import Dataset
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


@dataclasses.dataclass(frozen=True)
class Cases:
    """What a user decides on under one finding: pairs of copies, or suspect samples."""

    last_rows: list[int] = dataclasses.field(default_factory=list)
    """For each case, its row in the last of the finding's splits."""
    shown: list[tuple[Sample, ...]] = dataclasses.field(default_factory=list)
    """The first ones. The others have only their names."""
    exclude: list[str] = dataclasses.field(default_factory=list)
    """The lines, if they are few enough to be shown."""
    lines: int = 0
    packed: str = ""
    """The names and labels of all, which report.js unpacks when they are wanted."""


class SplitSamples:
    """The samples of one built split, as the audit compared them."""

    def __init__(self, folder: str, fields: Sequence[str]) -> None:
        self._folder, self.data = folder, Dataset([folder])
        schema = self.data.schema
        images = (name for name in fields if schema[name].kind == "image")
        self.image = next((name for name in images if not schema[name].depth), None)
        self._others = [name for name in fields if name != self.image][:_MOST_FIELDS]

    @functools.cached_property
    def names(self) -> list[str]:
        try:
            return sample_names(self._folder)
        except KilnError:  # a split of format version 1 has no list of its samples
            return [""] * len(self.data)

    def labels(self, rows: Sequence[int]) -> list[str]:
        """Of rows that have one."""
        classes = self.data.class_names or ()
        return [classes[number] for number in self.data.read(rows, [LABEL])[LABEL]]

    def shown(self, rows: Sequence[int]) -> list[Sample]:
        distinct = sorted(set(rows))
        found: dict[int, Sample] = {}
        for start in range(0, len(distinct), _READ_AT_ONCE):
            found |= {it.row: it for it in self._read(distinct[start : start + _READ_AT_ONCE])}
        return [found[row] for row in rows]

    def _read(self, rows: Sequence[int]) -> Iterator[Sample]:
        schema, classes = self.data.schema, self.data.class_names or ()
        image, others = self.image, self._others
        wanted = [name for name in schema if name in (image, *others, LABEL)]
        batch = self.data.read(rows, wanted, decode=False)
        tensors = [name for name in others if schema[name].kind == "tensor"]
        batch |= {name: decode_column(batch[name], schema[name]) for name in tensors}
        for k, row in enumerate(rows):
            yield Sample(
                self.data.manifests[0].split_id.split,
                row,
                self.names[row],
                label=classes[batch[LABEL][k]] if classes and batch[LABEL][k] >= 0 else None,
                picture=sample_picture(batch[image][k], schema[image]) if image else None,
                values={name: _shorten(describe(batch[name][k], schema[name])) for name in others},
            )


def _shorten(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def rows_of(finding: Json) -> Array:
    """For each case of a finding, a row of each of its splits."""
    listed = finding["pairs"] if "pairs" in finding else finding.get("rows", [])
    return np.asarray(listed, np.int64).reshape(-1, len(finding["splits"]))


def gather_cases(
    finding: Json, splits: Mapping[str, SplitSamples], shown: int, lines: int
) -> Cases:
    """The first cases' content takes the room of `shown` pictures. Up to `lines` are shown."""
    sides, rows = [splits[split] for split in finding["splits"]], rows_of(finding)
    full = rows[: shown if sides[0].image else shown * _TEXTS_TO_A_PICTURE]
    samples = [side.shown(own.tolist()) for side, own in zip(sides, full.T, strict=True)]
    names = [side.names[row] for case in rows for side, row in zip(sides, case, strict=True)]
    # Without the later of each pair, none of them is left. Of two labels, either may be wrong.
    unwanted = {"label_conflicts": names, "suspect_labels": []}.get(finding["check"], names[1::2])
    exclude = [name for name in dict.fromkeys(unwanted) if len(name.splitlines()) == 1]
    numbers = {name: k for k, name in enumerate(dict.fromkeys(exclude + names))}
    content = {
        "splits": finding["splits"],
        "rows": rows.ravel().tolist(),
        "numbers": [numbers[name] for name in names],
        "names": list(numbers),  # each once, and the lines for `exclude` first
        "lines": len(exclude),
        "likelier": finding.get("likelier", []),
        "labels": finding.get("labels", []),
    }
    if finding["check"] == "label_conflicts":
        labels = [side.labels(own.tolist()) for side, own in zip(sides, rows.T, strict=True)]
        content["labels"] = [label for pair in zip(*labels, strict=True) for label in pair]
    few = exclude if len(exclude) <= lines else []
    cases = list(zip(*samples, strict=True))
    return Cases(rows[:, -1].tolist(), cases, few, len(exclude), pack(content))


def pack(content: Json) -> str:
    """What `unpack` in report.js reads."""
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def share_out(room: int, wanted: Sequence[int]) -> list[int]:
    """Equal shares of the room, with what one does not need going to the others."""
    shares = [0] * len(wanted)
    for done, k in enumerate(sorted(range(len(wanted)), key=lambda k: (wanted[k], -k))):
        shares[k] = min(wanted[k], room // (len(wanted) - done))
        room -= shares[k]
    return shares
