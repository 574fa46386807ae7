"""The file in a built train split that says which fold each sample is in."""

import dataclasses
import json

import numpy as np

from datakiln.core.manifest import META
from datakiln.core.schema import Array, Json

FOLDS = f"{META}/folds.json"


@dataclasses.dataclass(frozen=True)
class Folds:
    samples: Array
    """Each sample's fold, in the split's order."""
    class_counts: list[list[int]]
    """For each fold, the samples of each class."""
    statistics: list[Json]
    """For each fold, what the steps measured of it as `val`, and of the others as `train`."""

    @property
    def count(self) -> int:
        return len(self.statistics)

    def to_bytes(self) -> bytes:
        content = {"folds": self.count, **vars(self), "samples": self.samples.tolist()}
        return json.dumps(content, separators=(",", ":")).encode() + b"\n"

    @classmethod
    def parse(cls, data: bytes) -> "Folds":
        content = json.loads(data)
        samples = np.array(content["samples"], np.int16)
        return cls(samples, content["class_counts"], content["statistics"])
