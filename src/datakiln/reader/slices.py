"""Parts of splits, written as TensorFlow Datasets writes them: `train[:10%]+test`."""

import dataclasses
import itertools
import re

from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest

_PART = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_BOUND = re.compile(r"(-?\d+(?:_\d+)*)(shard)?|(-?\d+(?:\.\d+)?)%|")


@dataclasses.dataclass(frozen=True)
class Slice:
    text: str
    split: str
    unit: str = ""
    """`%`, `shard`, or nothing for samples."""
    start: float | None = None
    stop: float | None = None

    def rows(self, manifest: Manifest) -> range:
        total = manifest.samples
        bounds = [
            None if bound is None else round(bound * total / 100 if self.unit == "%" else bound)
            for bound in (self.start, self.stop)
        ]
        if self.unit == "shard":
            starts = [0, *itertools.accumulate(shard.samples for shard in manifest.shards)]
            shards = range(len(manifest.shards))[slice(*bounds)]
            rows = range(starts[shards.start], starts[shards.stop])
        else:
            if any(abs(bound or 0) > total for bound in bounds):
                raise KilnError(
                    f"{self.text} does not fit: {manifest.split_id} has {total:,} samples."
                )
            # A share counted from the end must not turn into 0, the start, by being rounded.
            for side, bound in enumerate((self.start, self.stop)):
                if bound is not None and bound < 0 and bounds[side] == 0:
                    bounds[side] = total
            rows = range(total)[slice(*bounds)]
        if not rows:
            raise KilnError(
                f"{self.text} is empty: {manifest.split_id} has {total:,} samples in "
                f"{len(manifest.shards):,} shards."
            )
        return rows


def parse_slices(text: str) -> list[Slice]:
    return [_parse(part) for part in text.replace(" ", "").split("+")]


def _parse(text: str) -> Slice:
    if not (part := _PART.fullmatch(text)):
        raise _unknown(text)
    if part[2] is None:
        return Slice(text, part[1])
    bounds, units = [], set()
    for side in part[2].split(":"):
        if not (bound := _BOUND.fullmatch(side)) or abs(float(bound[3] or 0)) > 100:
            raise _unknown(text)
        bounds.append(float(bound[1] or bound[3]) if side else None)
        if side:
            units.add("%" if bound[3] else bound[2] or "")
    if units == {"shard"} and len(bounds) == 1:
        bounds.append((bounds[0] or 0) + 1 or None)
    if len(bounds) != 2 or len(units) > 1:
        raise _unknown(text)
    return Slice(text, part[1], "".join(units), *bounds)


def _unknown(text: str) -> KilnError:
    return KilnError(
        f"{text!r} is not a split or a slice of one, such as train[:10%], train[100:200] or "
        "train[:4shard]."
    )
