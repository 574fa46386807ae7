"""A folder that TFDS has prepared."""

import dataclasses
import functools
import itertools
import json
from pathlib import Path
from typing import Any

from datakiln.core.columns import batched
from datakiln.core.errors import KilnError
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.schema import Batch, Json, Schema
from datakiln.formats.tfds import shards
from datakiln.formats.tfds.data_dir import INFO
from datakiln.formats.tfds.example import decode_examples
from datakiln.formats.tfds.features import Feature, parse_features
from datakiln.formats.tfds.legacy import infer_spec

FEATURES = "features.json"
TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError)


@dataclasses.dataclass(frozen=True)
class PreparedSplit:
    files: dict[str, int | None]
    """The shards by path below the folder, each with its count of records if that is recorded."""
    samples: int
    size: int

    @property
    def empty(self) -> bool:
        return all(count == 0 for count in self.files.values())


class PreparedDataset:
    """Reads the folder, and never changes it. What is wrong with it raises KilnError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info = self._json(INFO)
        self.container: str = self.info.get("fileFormat") or "tfrecord"
        try:
            self.parts = {each["name"]: self._split(each) for each in self.info.get("splits", ())}
        except _MALFORMED as error:
            raise shards.damaged(folder / INFO, f"its splits make no sense ({error!r})") from None

    @property
    def splits(self) -> dict[str, int]:
        return {name: split.samples for name, split in self.parts.items()}

    @functools.cached_property
    def features(self) -> dict[str, Feature]:
        try:
            if (self.folder / FEATURES).is_file():
                spec = self._json(FEATURES)
            elif not (spec := self.info.get("features", {})):
                first = (self._first(split, 100, 16e6) for split in self.parts)
                spec = infer_spec(self.folder, list(itertools.chain.from_iterable(first)))
            features = parse_features(spec, self.folder)
        except _MALFORMED as error:
            reason = error if isinstance(error, ValueError) else repr(error)
            raise KilnError(f"Cannot read the features of {self.folder}: {reason}.") from None
        if not features:
            raise KilnError(f"{self.folder} has no features. Prepare the dataset again.")
        return features

    @property
    def schema(self) -> Schema:
        return guess_roles({name: feature.field for name, feature in self.features.items()})

    @property
    def about(self) -> Json:
        facts = {
            "description": self.info.get("description"),
            "citation": self.info.get("citation"),
            "url": next(iter(self.info.get("location", {}).get("urls", ())), None),
            "license": self.info.get("redistributionInfo", {}).get("license"),
            "supervised_keys": _supervised_keys(self.info.get("supervisedKeys", {})),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def head(self, split: str, n: int, max_bytes: float = 64e6) -> Batch:
        """The first `n` records as they lie, or as many as it takes to pass `max_bytes`."""
        try:
            return decode_examples(self._first(split, n, max_bytes), self.features)
        except ValueError as error:
            raise shards.damaged(self.folder, f"in split {split}, {error}") from None

    def _first(self, split: str, n: int, max_bytes: float) -> list[bytes]:
        files = (self.folder / name for name in self.parts[split].files)
        records = (record for file in files for record in shards.records(file, self.container))
        payloads = (payload for _, payload in itertools.islice(records, n))
        return next(batched(payloads, len, n, max_bytes + 1), [])

    def _json(self, name: str) -> Json:
        path = self.folder / name
        try:
            data = json.loads(path.read_bytes())
        except OSError as error:
            raise KilnError(f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            raise shards.damaged(path, error) from None
        if not isinstance(data, dict):
            raise shards.damaged(path, "it is not a JSON object")
        return data

    def _split(self, split: Json) -> PreparedSplit:
        lengths = [int(length) for length in split.get("shardLengths", ())]
        total = len(lengths) or int(split.get("numShards", 0))
        template = split.get("filepathTemplate") or TEMPLATE
        known = {"DATASET": self.info["name"], "SPLIT": split["name"], "FILEFORMAT": self.container}
        names = (template.format(**known, **shard_numbers(n, total)) for n in range(total))
        files: dict[str, int | None] = dict(itertools.zip_longest(names, lengths))
        samples = sum(lengths) or int(split.get("statistics", {}).get("numExamples", 0))
        return PreparedSplit(files, samples, int(split.get("numBytes", 0)))


def shard_numbers(number: int, total: int) -> dict[str, str]:
    """The values of the variables by which a file name template numbers a shard."""
    digits = max(5, len(str(total)))
    index, count = f"{number:0{digits}}", f"{total:0{digits}}"
    return {"SHARD_INDEX": index, "NUM_SHARDS": count, "SHARD_X_OF_Y": f"{index}-of-{count}"}


def _supervised_keys(keys: Json) -> list[Any]:
    if "tuple" not in keys:
        pair = [keys.get("input"), keys.get("output")]
    else:
        pair = [item.get("featureKey") for item in keys["tuple"].get("items", ())][:2]
    return pair if len(pair) == 2 and all(pair) else []
