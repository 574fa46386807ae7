"""Other datasets of the same config, merged split by split."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pydantic

from datakiln.core import chats, columns
from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError, abridge
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import HAS_PIECES, MANIFEST, Manifest
from datakiln.core.options import Estimate, Folders, Name
from datakiln.core.schema import Array, Batch, Field, Json, Schema
from datakiln.sources._mixture import Mix
from datakiln.sources._spellings import with_classes
from datakiln.sources.base import Layout, Scan, Source, UpstreamSplit

if TYPE_CHECKING:
    from datakiln.reader.dataset import Dataset

_CLASSES = "classes"
"""A key of a label field's `meta`, which holds a digest of its class names."""
_TOKENIZER = "tokenizer"
"""A key of a manifest's `about`, which passes on the tokenizer of the datasets that were read."""

_Weight = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


class Datasets(Source):
    """The built records of other datasets of this config. Classes merge by name."""

    version = 2

    names: list[Name] | dict[Name, _Weight] = pydantic.Field(
        alias="from",
        min_length=1,
        description="The datasets, in the order of their samples; or each with its weight in a "
        "mixture, as in `{web: 0.7, code: 0.3}`.",
    )
    mix: Mix | None = pydantic.Field(None, description="How to draw by those weights.")
    same_tokenizer: bool = pydantic.Field(
        False,
        description="Says that their `input_ids` are from one tokenizer, where nothing shows it.",
    )

    @pydantic.field_validator("names", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @pydantic.field_validator("names")
    @classmethod
    def _each_once(cls, names: Any) -> Any:
        if twice := sorted({name for name in names if list(names).count(name) > 1}):
            raise ValueError(
                f"it names {abridge(twice)} twice, which would put copies in every split. Name "
                f"each "
                "dataset once, and give it a weight"
            )
        return names

    @pydantic.model_validator(mode="after")
    def _has_weights(self) -> Self:
        if self.mix and isinstance(self.names, list):
            raise ValueError("`mix` needs weights, as in `from: {web: 0.7, code: 0.3}`")
        return self

    @property
    def _mix(self) -> Mix | None:
        return (self.mix or Mix.model_validate({})) if isinstance(self.names, dict) else None

    @property
    def shuffle_seed(self) -> int | None:
        return self._mix.seed if self._mix else None

    def datasets(self) -> list[str]:
        return list(self.names)

    def layout(self, folders: Folders) -> Layout | None:
        layout: Layout = {}
        for each in self.upstream:
            splits = (*layout.get(each.config, ()), each.split)
            layout[each.config] = tuple(dict.fromkeys(splits))
        return layout or None

    def _of(self, config: str | None) -> list[UpstreamSplit]:
        return [each for each in self.upstream if each.config == config]

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        return {
            f"{each.dataset}/{each.split}": f"{each.folder}/{MANIFEST}" for each in self._of(config)
        }

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        built = [
            Manifest.read(Path(each.folder)) for each in self._of(config) if each.split == split
        ]
        samples, size = sum(each.samples for each in built), sum(each.size for each in built)
        return Estimate(samples, 0.5 + size / 50e6, stored_bytes=size, decoded_bytes=size)

    def scan(self, scan: Scan) -> None:
        from datakiln.reader.dataset import Dataset

        opened = {each: Dataset([each.folder]) for each in self._of(scan.config)}
        schema, numbers = _merged({each: data.schema for each, data in opened.items()})
        manifests = {each.dataset: data.manifests[0] for each, data in opened.items()}
        _check_tokens(scan, schema, manifests, self.same_tokenizer)
        if any(manifest.about.get(HAS_PIECES) for manifest in manifests.values()):
            scan.describe(**{HAS_PIECES: True})
        times = self._draw(scan, opened, schema) if self._mix else {}
        for each, data in opened.items():
            (manifest,) = data.manifests
            step = max(1, min(4096, (16 << 20) * len(data) // manifest.size))
            drawn = np.arange(len(data)).repeat(times.get(each, 1))
            for start in range(0, len(drawn), step):
                rows = drawn[start : start + step].tolist()
                batch = _converted(
                    data.read(rows, decode=False), data.schema, schema, numbers[each]
                )
                names = (
                    batch["path"] if "path" in batch else [f"{each.split} {row}" for row in rows]
                )
                scan.add(each.split, batch | {"_where": [f"{each.dataset}: {n}" for n in names]})
        for split in scan.splits:
            scan.declare(split, schema)

    def _draw(
        self, scan: Scan, opened: Mapping[UpstreamSplit, "Dataset"], schema: Schema
    ) -> dict[UpstreamSplit, Array]:
        """How often each sample is taken. The manifests get the sums."""
        mix, weights = self._mix, self.names
        assert mix is not None and isinstance(weights, dict)
        has_tokens = any(name.endswith("input_ids") for name in schema)
        if mix.by == "tokens" and not has_tokens:
            raise KilnError(
                f"`mix` by tokens needs `input_ids`. Give `tokenize` to {abridge([*weights])}."
            )
        times, facts = {}, {}
        for split in scan.splits:
            own = {each.dataset: each for each in opened if each.split == split}
            own = dict(sorted(own.items()))
            ones = {name: np.ones(len(opened[each]), np.int64) for name, each in own.items()}
            tokens = {n: _token_counts(opened[each]) for n, each in own.items() if has_tokens}
            sizes = tokens if mix.by == "tokens" else ones
            sums: Json = {}
            for name, drawn in mix.draw(split, weights, sizes).items():
                times[own[name]] = drawn
                repeats = round(float(drawn @ sizes[name] / max(sizes[name].sum(), 1)), 3)
                sums[name] = {
                    "weight": weights[name],
                    "samples": int(drawn.sum()),
                    "repeats": repeats,
                }
                sums[name] |= {"tokens": int(drawn @ tokens[name])} if tokens else {}
                if drawn.max() > 1:
                    scan.warn(f"`mix` goes through the {split} of {name} {repeats:g} times.")
            facts[split] = sums
        scan.describe(mix=facts)
        return times


def _token_counts(data: "Dataset") -> Array:
    """Of each sample, without its padding."""
    masks = [name for name in data.schema if name.endswith("attention_mask")]
    names = masks or [name for name in data.schema if name.endswith("input_ids")]
    count: Any = np.count_nonzero if masks else len
    is_padded_pack = any("packed" in field.meta and field.fixed for field in data.schema.values())
    found = np.zeros(len(data), np.int64)
    for start in range(0, len(data), 1024):
        rows = range(start, min(start + 1024, len(data)))
        for column in data.read(rows, names).values():
            found[start : start + 1024] += list(map(count, column))
        if is_padded_pack and not masks and {"labels", "seq_lengths"} <= data.schema.keys():
            batch = data.read(rows, ["labels", "seq_lengths"])
            found[start : start + 1024] -= list(
                map(_padding, batch["labels"], batch["seq_lengths"])
            )
    return found


def _padding(labels: Array, lengths: Array) -> int:
    """Of a packed row: its last sequence, if nothing in that is trained on."""
    return int(lengths[-1]) if (labels[-lengths[-1] :] == chats.IGNORED).all() else 0


def _check_tokens(
    scan: Scan, schema: Schema, manifests: Mapping[str, Manifest], vouched: bool
) -> None:
    """An id means something only to the tokenizer that gave it."""
    if not any(name.endswith("input_ids") or "max_length" in f.meta for name, f in schema.items()):
        return
    (first, tokenizer), *others = ((name, _tokenizer_of(m)) for name, m in manifests.items())
    differing = [name for name, other in others if other != tokenizer or not tokenizer]
    if differing and not vouched:
        raise KilnError(
            f"{first} and {differing[0]} cannot be merged, since `tokenize` did not make their "
            "input_ids with the same tokenizer files. Give both one `tokenizer`, or move "
            "`tokenize` to the dataset that merges them. If you know that each id means the same "
            "in both, set `same_tokenizer: true`."
        )
    if tokenizer:
        scan.describe(**{_TOKENIZER: tokenizer})
        if facts := manifests[first].about.get("tokens"):
            scan.describe(tokens=facts)


def _tokenizer_of(manifest: Manifest) -> str | None:
    inputs = manifest.recipe.get("inputs", {})
    own = [files["sha256"] for step, files in inputs.items() if step.startswith("tokenize")]
    return str(own[-1]) if own else manifest.about.get(_TOKENIZER)


def _merged(
    schemas: Mapping[UpstreamSplit, Schema],
) -> tuple[Schema, dict[UpstreamSplit, dict[str, Array]]]:
    """The schema of all, and the new number of each class in each split's fields."""
    first, merged = next((each.dataset, dict(schema)) for each, schema in schemas.items())
    numbers: dict[UpstreamSplit, dict[str, Array]] = {each: {} for each in schemas}
    for each, schema in schemas.items():
        dataset = each.dataset
        merged |= {n: f for n, f in schema.items() if n not in merged and _is_optional(n, schema)}
        differing = sorted(schema.keys() ^ merged.keys())
        if differing := [name for name in differing if not _is_optional(name, merged | schema)]:
            raise KilnError(
                f"{first} and {dataset} cannot be merged, since only one has {abridge(differing)}. "
                "Give both the same fields, as with a `map` step."
            )
        for name, field in schema.items():
            if _form(merged[name]) != _form(field):
                raise KilnError(
                    f"{first} and {dataset} cannot be merged, since their {name} differs: "
                    f"{merged[name].to_json()} and {field.to_json()}. Build both the same way."
                )
            names, own = with_classes(merged[name].class_names or (), field.class_names or ())
            merged[name] = _joined(merged[name], field, names)
            if own != list(range(len(own))):
                numbers[each][name] = np.array(own, np.int64)
    return merged, numbers


def _is_optional(name: str, schema: Schema) -> bool:
    """Whether only some chats have the field, as with tool calls."""
    if not chats.conversations_in(schema):
        return False
    is_key = chats.is_chat_field(schema[name]) and name.partition("/")[2] in chats.KEYS[2:]
    return is_key or name == chats.TOOLS


def _form(field: Field) -> tuple[object, ...]:
    """What two fields must share. The ids in a mask's files are not numbered anew."""
    meta = {key: value for key, value in field.meta.items() if key != _CLASSES}
    classes = field.class_names if field.encoding else None
    return field.kind, field.dtype, field.depth, len(field.shape), meta, classes


def _joined(one: Field, other: Field, names: tuple[str, ...]) -> Field:
    """An encoding stays only where the readers give the encoded bytes, which is for images."""
    shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    encoding = one.encoding if one.encoding == other.encoding and one.kind == "image" else None
    meta = {**one.meta, **other.meta}
    if _CLASSES in meta:
        meta[_CLASSES] = digest(names)[:16]
    return dataclasses.replace(
        one, shape=shape, class_names=names or None, encoding=encoding, meta=meta
    )


def _converted(batch: Batch, own: Schema, merged: Schema, numbers: Mapping[str, Array]) -> Batch:
    """`numbers` has the merged number of each class, for the fields in which they differ."""
    result: Batch = {}
    for name, field in merged.items():
        if name not in own:
            roles = batch.get(f"{name.partition('/')[0]}/role")
            blank = ["null"] * columns.count(batch)
            result[name] = blank if roles is None else [[""] * len(each) for each in roles]
            continue
        column = batch[name] if field.encoding else decode_column(batch[name], own[name])
        if name in numbers:
            renumber = functools.partial(_renumbered, numbers[name])
            dense = isinstance(column, np.ndarray)
            column = (
                renumber(column) if dense else columns.map_leaves(renumber, column, field.depth)
            )
        result[name] = np.asarray(column) if field.dense else list(column)
    return result


def _renumbered(numbers: Array, labels: Any) -> Array:
    """A negative label, such as -1 or the -100 that a loss passes over, is no class."""
    old = np.asarray(labels)
    return np.asarray(np.where(old < 0, old, numbers[old.clip(0)]), old.dtype)


SOURCE = Datasets
