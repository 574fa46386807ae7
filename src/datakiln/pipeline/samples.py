"""The list of samples that each built split keeps beside its manifest."""

import contextlib
import dataclasses
import hashlib
import io
import itertools
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.manifest import META, Manifest
from datakiln.core.schema import UNLABELLED, Array, Json

SAMPLES = f"{META}/samples.index"
"""An .npz file, named so that a search for the shards of that format does not find it."""
_COUNT = "count "


@dataclasses.dataclass
class Results:
    """What became of some scanned rows."""

    kept: Array
    labels: Array
    checksums: Array
    """Of each built record, by which a rebuild knows that it has read it back whole."""
    counts: dict[str, Array] = dataclasses.field(default_factory=dict)
    """The steps' `COUNT` columns."""
    dropped: dict[int, tuple[str, bool]] = dataclasses.field(default_factory=dict)
    """For each row that is not kept: why, and whether that is an error."""

    @classmethod
    def none_yet(cls, rows: int) -> "Results":
        labels = np.full(rows, UNLABELLED, np.int32)
        return cls(np.zeros(rows, bool), labels, np.zeros(rows, np.uint32))

    def count(self, name: str) -> Array:
        return self.counts.setdefault(name, np.zeros(len(self.kept), np.int64))

    def copy_from(self, other: "Results", theirs: Array, ours: Array) -> None:
        self.kept[ours], self.labels[ours] = other.kept[theirs], other.labels[theirs]
        self.checksums[ours] = other.checksums[theirs]
        for name, counts in other.counts.items():
            self.count(name)[ours] = counts[theirs]
        for row in np.flatnonzero(~other.kept[theirs]):
            self.dropped[int(ours[row])] = other.dropped[int(theirs[row])]

    def to_arrays(self) -> dict[str, Array]:
        dropped = _packed([[row, *self.dropped[row]] for row in sorted(self.dropped)])
        counts = {_COUNT + name: each for name, each in sorted(self.counts.items()) if each.any()}
        plain = {"kept": self.kept, "labels": self.labels, "checksums": self.checksums}
        return plain | counts | {"dropped": dropped}

    @classmethod
    def from_arrays(cls, arrays: np.lib.npyio.NpzFile) -> "Results":
        counts = {n.removeprefix(_COUNT): arrays[n] for n in arrays.files if n.startswith(_COUNT)}
        dropped = {
            row: (why, error) for row, why, error in json.loads(_unpacked(arrays["dropped"]))
        }
        return cls(arrays["kept"], arrays["labels"], arrays["checksums"], counts, dropped)


@dataclasses.dataclass
class Names:
    """Either a text for each row, or patterns in which each row's number replaces a NUL."""

    texts: list[str]
    patterns: Array | None = None
    numbers: Array | None = None

    def __len__(self) -> int:
        return len(self.texts if self.numbers is None else self.numbers)

    def __getitem__(self, at: int | slice) -> Any:
        """As a column of a batch, whose names are seldom needed."""
        if self.patterns is None or self.numbers is None:
            return self.texts[at]
        if isinstance(at, slice):
            return Names(self.texts, self.patterns[at], self.numbers[at])
        before, _, after = self.texts[self.patterns[at]].rpartition("\0")
        return f"{before}{self.numbers[at]}{after}"

    def spelled(self) -> list[str]:
        if self.patterns is None or self.numbers is None:
            return self.texts
        ends = {at: self.texts[at].rpartition("\0") for at in set(self.patterns.tolist())}
        rows = zip(
            map(ends.__getitem__, self.patterns.tolist()), self.numbers.tolist(), strict=True
        )
        return [f"{before}{number}{after}" for (before, _, after), number in rows]


@dataclasses.dataclass
class SampleList:
    """Every scanned row of a split, in order. Those that `results` keeps are its samples."""

    results: Results
    packed_names: dict[str, Array]
    contents: Array
    """The first half of each one's key."""
    fingerprints: Array
    """Of what each row was made from. Empty if making it again is as quick as reading it back."""
    facts: Json
    """`recipe`, the digest of what all rows share; `learnt`, the fields that steps made; and
    `shards`, each shard's fingerprint with its first row and the row after its last."""

    @property
    def names(self) -> list[str]:
        """Of the samples."""
        return list(itertools.compress(self.row_names, self.results.kept.tolist()))

    @property
    def row_names(self) -> list[str]:
        packed = self.packed_names
        texts = json.loads(_unpacked(packed["names"]))
        return Names(texts, packed.get("name patterns"), packed.get("name numbers")).spelled()

    def to_bytes(self) -> bytes:
        own = {**self.packed_names, "contents": self.contents, "facts": _packed(self.facts)}
        return to_npz(self.results.to_arrays() | own | {"fingerprints": self.fingerprints})

    @classmethod
    def parse(cls, data: bytes) -> "SampleList":
        with np.load(io.BytesIO(data)) as arrays:
            facts = json.loads(_unpacked(arrays["facts"]))
            names = {name: arrays[name] for name in arrays.files if name.startswith("name")}
            own = names, arrays["contents"], arrays["fingerprints"]
            return cls(Results.from_arrays(arrays), *own, facts)


def read_samples(folder: Path, manifest: Manifest) -> SampleList | None:
    """None if the list is damaged, or the split was built before there were any."""
    with contextlib.suppress(OSError, KeyError):
        data = (folder / SAMPLES).read_bytes()
        if hashlib.sha256(data).hexdigest() == manifest.extras[SAMPLES]["sha256"]:
            return SampleList.parse(data)
    return None


def sample_names(split_folder: Path | str) -> list[str]:
    """What `exclude` calls each sample of a built split. A name starts with its config, if any."""
    folder = Path(split_folder)
    manifest = Manifest.read(folder)
    if samples := read_samples(folder, manifest):
        config = manifest.split_id.config
        return [f"{config}: {name}" for name in samples.names] if config else samples.names
    raise KilnError(f"{folder / SAMPLES} is missing or damaged. Run `datakiln verify`, and build.")


def pack_names(parts: Iterable[Names]) -> dict[str, Array]:
    """In parts, since a million names take 300 MB as Python objects."""
    items: list[str] = []
    numbered: dict[str, list[Array]] = {"name patterns": [], "name numbers": []}
    for part in parts:
        if part.patterns is None or not items:
            items.append(json.dumps(part.texts)[1:-1])
        for found, values in zip(numbered.values(), (part.patterns, part.numbers), strict=True):
            if values is not None:
                found.append(values.astype(np.min_scalar_type(values.max())))
    texts = np.frombuffer(zlib.compress(f"[{', '.join(items)}]".encode(), 1), np.uint8)
    return {"names": texts} | {
        name: np.concatenate(each) for name, each in numbered.items() if each
    }


def to_npz(arrays: dict[str, Array]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _packed(value: object) -> Array:
    return np.frombuffer(zlib.compress(json.dumps(value).encode(), 1), np.uint8)


def _unpacked(array: Array) -> bytes:
    return zlib.decompress(array.tobytes())
