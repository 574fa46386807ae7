"""The record of one split in one format."""

import dataclasses
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.schema import Json, Schema, class_names_of, schema_from_json, schema_to_json

FORMAT_VERSION = 3

META = "__meta__"
"""Hugging Face and Arrow pass over a folder so named; a JSON file among shards confuses both."""
HAS_PIECES = "pieces"
"""A key of `about`: several records may come from one sample, which a `flat_map` divided."""
MANIFEST = f"{META}/manifest.json"


@dataclasses.dataclass(frozen=True)
class SplitId:
    """Which split of which dataset this is."""

    dataset: str
    config: str | None
    split: str
    catalogue_name: str | None = None
    """See `Source.catalogue_name`."""
    independent: bool = False
    """Whether the config's splits may differ in schema."""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.dataset, self.config, self.split)))


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    samples: int
    size: int
    sha256: str
    fingerprint: str
    """Of all that went into the shard. A rebuild keeps a shard whose fingerprint is the same."""
    class_counts: dict[int, int] = dataclasses.field(default_factory=dict)
    """The samples of each class that has any."""
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    moments: dict[str, list[list[list[float]]]] = dataclasses.field(default_factory=dict)
    """Of each field of pixels: those of each fold, or of all samples. See `core.moments`."""

    def to_json(self) -> Json:
        return {
            key: value for key, value in vars(self).items() if value or key in ("samples", "size")
        }

    @classmethod
    def from_json(cls, data: Json) -> "Shard":
        counts = {int(number): count for number, count in data.get("class_counts", {}).items()}
        values: Json = data | {"class_counts": counts}
        return cls(**values)


@dataclasses.dataclass(frozen=True)
class Manifest:
    split_id: SplitId
    format: str
    schema: Schema
    shards: list[Shard]
    recipe: Json
    """The options, the versions and the input content, of which `fingerprint` is the digest."""
    fingerprint: str
    rejected: list[Json] = dataclasses.field(default_factory=list)
    """Each input that is not in the output, as `input` and `reason`."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    about: Json = dataclasses.field(default_factory=dict)
    """What the source said of the data."""
    statistics: Json = dataclasses.field(default_factory=dict)
    """What the transforms measured, and the mean and `std` of each field of pixels."""
    extras: dict[str, Json] = dataclasses.field(default_factory=dict)
    """The `size` and `sha256` of the other files in the split's folder."""
    relabelled: list[Json] = dataclasses.field(default_factory=list)
    """Each label that `relabel` changed, as `input`, `from` and `to`."""

    @property
    def samples(self) -> int:
        return sum(shard.samples for shard in self.shards)

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return class_names_of(self.schema)

    @property
    def class_counts(self) -> list[int]:
        """The samples of each class, in the order of `class_names`."""
        counts = [0] * len(self.class_names or ())
        for shard in self.shards:
            for number, count in shard.class_counts.items():
                counts[number] += count
        return counts

    @property
    def labelled(self) -> bool:
        return sum(self.class_counts) > 0

    @functools.cached_property
    def files(self) -> dict[str, Json]:
        """The `size` and `sha256` of every file that the manifest vouches for."""
        shards = {shard.name: {"size": shard.size, "sha256": shard.sha256} for shard in self.shards}
        return shards | self.extras

    def to_bytes(self) -> bytes:
        data = {
            "format_version": FORMAT_VERSION,
            **vars(self.split_id),
            "format": self.format,
            "samples": self.samples,
            "labelled": self.labelled,
            "class_names": self.class_names,
            "class_counts": self.class_counts,
            "schema": schema_to_json(self.schema),
            **{name: getattr(self, name) for name in _PLAIN},
            **({"relabelled": self.relabelled} if self.relabelled else {}),
            "shards": [shard.to_json() for shard in self.shards],
        }
        # Python indents slowly, and a filter can leave out millions: those get a line each.
        text = json.dumps(data | {"checksum": _checksum(data), "rejected": []}, indent=1)
        lines = ",".join([f"\n  {json.dumps(entry)}" for entry in self.rejected])
        listed = f'\n "rejected": [{lines}\n ]' if lines else '\n "rejected": []'
        return (text.replace('\n "rejected": []', listed, 1) + "\n").encode()

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The manifest of a split's folder."""
        path = folder / MANIFEST
        try:
            return cls._parse(json.loads(path.read_bytes()), path)
        except FileNotFoundError:
            raise KilnError(f"{path} is missing. Build the dataset again.") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise KilnError(f"{path} is damaged ({error}). Build the dataset again.") from None

    @classmethod
    def _parse(cls, data: Any, path: Path) -> "Manifest":
        if data["format_version"] > FORMAT_VERSION:
            raise KilnError(
                f"{path} has format version {data['format_version']}, and this datakiln reads "
                f"up to {FORMAT_VERSION}. Upgrade datakiln."
            )
        if data.pop("checksum") != _checksum(data):
            raise ValueError("its checksum does not match")
        if data["format_version"] == 1:
            data = _from_version_1(data)
        manifest = cls(
            split_id=SplitId(
                **{field.name: data[field.name] for field in dataclasses.fields(SplitId)}
            ),
            format=data["format"],
            schema=schema_from_json(data["schema"]),
            shards=[Shard.from_json(shard) for shard in data["shards"]],
            relabelled=data.get("relabelled", []),
            **{name: data[name] for name in _PLAIN},
        )
        for name in manifest.files:
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"it lists {name}, which is outside its folder")
        return manifest


_PLAIN = ("fingerprint", "recipe", "about", "statistics", "warnings", "rejected", "extras")


def _from_version_1(data: Json) -> Json:
    """Its fields have no roles. Its shards count every class, and call their fingerprint `key`."""
    for shard in data["shards"]:
        shard["fingerprint"] = shard.pop("key")
        shard["class_counts"] = {k: n for k, n in enumerate(shard.get("class_counts", ())) if n}
        shard.pop("rejected", None)  # the manifest's own list has them too
    return data | {"schema": schema_to_json(guess_roles(schema_from_json(data["schema"])))}


def _checksum(data: Json) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()
