"""The samples behind a finding, ready to be shown side by side."""

import dataclasses
from collections.abc import Mapping, Sequence

from datakiln.core.content import identifier_field
from datakiln.core.encodings import decode_column
from datakiln.core.schema import LABEL, Json
from datakiln.reading.dataset import Dataset
from datakiln.reports.figures.values import describe
from datakiln.reports.html.pictures import Picture, sample_picture

_MOST_CHARACTERS = 400
_MOST_FIELDS = 6


@dataclasses.dataclass(frozen=True)
class Sample:
    split: str
    row: int
    label: str | None
    path: str | None
    picture: Picture | None
    values: dict[str, str]


def _shorten(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def example_pairs(
    finding: Json, splits: Mapping[str, Dataset], fields: Sequence[str], most: int
) -> list[tuple[Sample, Sample]]:
    sides = zip(finding["splits"], zip(*finding["pairs"][:most], strict=True), strict=True)
    earlier, later = (_samples(splits[split], rows, fields) for split, rows in sides)
    return list(zip(earlier, later, strict=True))


def _samples(data: Dataset, rows: Sequence[int], fields: Sequence[str]) -> list[Sample]:
    schema, classes = data.schema, dict(enumerate(data.class_names or ()))
    image = next((n for n in fields if schema[n].kind == "image" and not schema[n].depth), None)
    others = [name for name in fields if name != image][:_MOST_FIELDS]
    identifier = identifier_field(schema)
    names = {image, *others, identifier, LABEL} & schema.keys()
    batch = data.read(rows, [name for name in schema if name in names], decode=False)
    batch |= {n: decode_column(batch[n], schema[n]) for n in others if schema[n].kind == "tensor"}
    return [
        Sample(
            split=data.manifests[0].place.split,
            row=row,
            label=classes.get(int(batch[LABEL][k])) if classes else None,
            path=batch[identifier][k] if identifier else None,
            picture=sample_picture(batch[image][k], schema[image]) if image else None,
            values={name: _shorten(describe(batch[name][k], schema[name])) for name in others},
        )
        for k, row in enumerate(rows)
    ]
