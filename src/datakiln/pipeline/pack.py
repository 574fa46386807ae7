"""`pack`: plans a split's packed rows, and puts them together from the cached tokens.

The plan is a table of light rows, so shards are cut, shared among jobs and kept as any others.
"""

import dataclasses
from pathlib import Path

import numpy as np

from datakiln.core import chats, columns
from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.fingerprint import digest
from datakiln.core.hashes import mix
from datakiln.core.schema import Array, Batch, Field, Json, Schema
from datakiln.core.system.store import write_blocks
from datakiln.core.work import ROW, Work
from datakiln.pipeline import row_plans
from datakiln.pipeline.recipes import STAGE_VERSIONS, ScanRecipe
from datakiln.pipeline.rows import Rows, runs, slices
from datakiln.pipeline.scan import Collector
from datakiln.pipeline.source_split import SourceSplit
from datakiln.pipeline.steps import Steps
from datakiln.pipeline.token_counts import length_histogram, too_long_warning
from datakiln.transforms.tokenize import Tokenize

_FIELDS = ("input_ids", "labels")
_SEQUENCE = np.dtype([("row", "<i8"), ("start", "<i8"), ("stop", "<i8"), ("own", "<i8")])
"""`own` is how many of the sample's tokens are used. The end token follows those."""


def plan_rows(recipe: ScanRecipe, name: str, split: SourceSplit, tokenizer: Json) -> Json:
    """Pack the rows of the split `name`, tokenizing those that the cache lacks.

    Args:
        split: Has the samples in their order. Its lists gain those that are left out, and its
            rows become the packed ones.
        tokenizer: Its `end_token` and `pad_token`, where they are known.

    Returns:
        The description of the table of rows as `packed`, and the split's `statistics`.
    """
    options, longest = recipe.spec.pack, recipe.spec.longest_sample
    assert options is not None
    schema = split.steps.schemas[-1]
    are_chats = _check_fields(schema)
    end = tokenizer.get("end_token") if options.end_token is None else options.end_token
    if end is None and not are_chats:
        raise KilnError("`pack` finds no end token for these ids. Give its id as `end_token`.")
    rows, read, last, trained = _measure(recipe, split, are_chats)
    counts = {"read": int(read.sum()), "added": 0}
    warnings = split.warnings
    warnings += _cut_before(schema["input_ids"], read)
    if are_chats:
        limit = min(options.length, longest or options.length)
        long = read > limit
        why = {
            r: f"it has {n:,} tokens, and a row takes {limit:,}"
            for r, n in zip(rows[long].tolist(), read[long].tolist(), strict=True)
        }
        split.filtered += split.entries(why)
        warnings += [too_long_warning(len(why), len(rows), limit)] if why else []
        own = lengths = np.where(long, 0, read)
        counts["trained"] = int(trained[~long].sum())
    else:
        own = np.minimum(read, longest or read)
        lengths = own + ((own > 0) & ((last != end) | (own < read)))
        counts["added"] = int((lengths - own).sum())
        if cut := int((own < read).sum()):
            warnings.append(
                f"`tokenize.max_length` cut {plural(cut, 'document')} to {longest:,} tokens."
            )
    split.filtered += split.entries(dict.fromkeys(rows[read == 0].tolist(), "it has no tokens"))
    counts["left_out"] = int((read - own).sum())
    rows, own, lengths = rows[own > 0], own[own > 0], lengths[own > 0]
    if not len(rows):
        first = [*split.filtered, *split.removed][0]
        raise KilnError(
            f"nothing of {name} can be packed. The first: {first['input']}: {first['reason']}"
        )
    if are_chats:
        plan = row_plans.best_fit(lengths, options.length, recipe.spec.shuffle_seed or 0)
    else:
        plan = row_plans.cut(lengths, options.length)
    sequences = np.zeros(len(plan.sample), _SEQUENCE)
    sequences["row"], sequences["own"] = rows[plan.sample], own[plan.sample]
    sequences["start"], sequences["stop"] = plan.start, plan.stop
    count, used = len(plan.bounds) - 1, int(lengths.sum())
    counts["padding"] = count * options.length - used if options.pad else 0
    folder = recipe.split_file("packed", name)
    fields = _packed_schema(options.length, options.pad, are_chats)
    description = _write_table(folder, split, sequences, plan.bounds, fields)
    pad = tokenizer.get("pad_token", end or 0) if options.pad else None
    description["tokens"] = {"length": options.length, "end": end, "pad": pad}
    statistics = {
        "tokens": used + counts["padding"],
        "token_counts": counts,
        "packed": {"samples": len(rows), "filled": round(used / count / options.length, 6)},
        "token_lengths": length_histogram(read),
    }
    split.rows = np.arange(count)
    return {"packed": description, "statistics": statistics}


def _check_fields(schema: Schema) -> bool:
    """Whether the samples have labels, and so stay whole."""
    if "chosen_input_ids" in schema:
        raise KilnError("`pack` cannot join preference pairs, which are scored apart. Remove it.")
    if "seq_lengths" in schema:
        raise KilnError("the samples are packed already. Remove `pack` here, or from its input.")
    ids, labels = schema.get("input_ids"), schema.get("labels")
    if ids is None or len(ids.shape) != 1 or ids.depth or not ids.dtype.startswith(("int", "uint")):
        raise KilnError(
            f"`pack` needs `input_ids`, and the records have {abridge(list(schema))}. Add "
            "`tokenize`."
        )
    if ids.fixed and ("attention_mask" in schema or ids.meta.keys() & {"max_length", "tokens"}):
        raise KilnError("`pack` would join padded samples. Tokenize them with `padding: false`.")
    return labels is not None and labels.kind == "tensor" and labels.shape == ids.shape


def _cut_before(ids: Field, lengths: Array) -> list[str]:
    """Warnings of texts that another dataset has cut, whose lost tokens cannot be counted here."""
    limit = ids.meta.get("max_length")
    if not limit or not (count := int((lengths >= limit).sum())):
        return []
    what = f"`tokenize` stopped {plural(count, 'document')} at {limit:,} tokens before `pack`"
    if limit == Tokenize.model_fields["max_length"].default:
        raise KilnError(
            f"{what}. Move `tokenize` to the dataset that packs, or raise its `max_length`."
        )
    return [f"{what}. The counts leave out the rest."]


def _measure(recipe: ScanRecipe, split: SourceSplit, are_chats: bool) -> Array:
    """The usable rows in their order, and for each its length, last id and trained tokens."""
    found = [np.zeros((0, 4), np.int64)]
    for batch in split.records(recipe.spec, _FIELDS[: 1 + are_chats]):
        ids = batch["input_ids"]
        if are_chats and list(map(len, ids)) != list(map(len, batch["labels"])):
            raise KilnError("`pack` needs as many `labels` as `input_ids` in each sample.")
        labels = batch["labels"] if are_chats else ()
        trained = [int(np.count_nonzero(each[1:] != chats.IGNORED)) for each in labels] or [
            0
        ] * len(ids)
        last = [each[-1] if len(each) else -1 for each in ids]
        found.append(np.array([batch[ROW], list(map(len, ids)), last, trained], np.int64).T)
    table = np.concatenate(found)
    rows = split.rows[np.isin(split.rows, table[:, 0])]
    return np.asarray(table[table[:, 0].searchsorted(rows)].T)


def _packed_schema(length: int, pad: bool, has_labels: bool) -> Schema:
    tokens = Field("tensor", "int32", (length if pad else None,), role="derived")
    schema = {"input_ids": dataclasses.replace(tokens, meta={"packed": length}, role="content")}
    if has_labels or pad:
        schema["labels"] = tokens
    sizes = Field("tensor", "int32", (None,), role="derived")
    return schema | {"position_ids": tokens, "seq_lengths": sizes}


def _write_table(
    folder: Path, split: SourceSplit, sequences: Array, bounds: Array, schema: Schema
) -> Json:
    """A row has a digest of what it is made from, and the name of its first sample."""
    collector = Collector(folder, split.name, None)
    collector.schema = schema
    for some in slices(len(bounds) - 1, 1 << 14):
        starts = bounds[some.start : some.stop + 1]
        own, firsts = sequences[starts[0] : starts[-1]], starts[:-1] - starts[0]
        hashes = split.table.fingerprints(own["row"]).view("<u8").reshape(-1, 2)
        turns = np.arange(len(own)) - firsts.repeat(np.diff(starts))
        for numbers in (own["start"], own["stop"], own["own"], turns):
            hashes = mix(hashes + numbers.astype(np.uint64)[:, None])
        digits = np.add.reduceat(hashes, firsts).tobytes().hex()
        collector.add(
            {
                "_digest": [f"#{digits[at : at + 32]}" for at in range(0, len(digits), 32)],
                "_where": split.table.names(own["row"][firsts]),
                "_bytes": 16 * np.add.reduceat(own["stop"] - own["start"], firsts),
            }
        )
    table = collector.finish(None)
    write_blocks(folder / "sequences", [sequences.tobytes()])
    write_blocks(folder / "bounds", [bounds.astype("<i8").tobytes()])
    return table.description | {"classes": {}, "numbers": {}, "learnt": {}, "folder": folder.name}


class PackedSteps(Steps):
    """Makes the packed rows of a table that `plan_rows` wrote, from the records of `samples`."""

    def __init__(self, recipe: ScanRecipe, rows: Rows, inputs: Json, samples: Steps) -> None:
        rows.description["first_step"] = len(recipe.spec.transforms)
        super().__init__(recipe, rows, inputs, 1, None)
        self._samples, self._tokens = samples, rows.description["tokens"]
        self.dependencies = samples.dependencies
        self._sequences = np.memmap(rows.folder / "sequences", _SEQUENCE, "r")
        self._bounds = np.memmap(rows.folder / "bounds", "<i8", "r")

    def recipe(self, count: int | None = None) -> str:
        version = STAGE_VERSIONS["pack"]
        return digest([self._samples.recipe(), self._samples.fields(), self._tokens, version])

    def save(self, use: bool = False) -> None:
        self._samples.save(use)

    def load(self, rows: Array, work: Work) -> Batch:
        starts, stops = self._bounds[rows], self._bounds[rows + 1]
        sequences = np.asarray(self._sequences[columns.within(starts, stops)])
        sizes = sequences["stop"] - sequences["start"]
        flat = self._joined(sequences)
        firsts = columns.offsets(sizes)
        flat["position_ids"] = np.arange(firsts[-1], dtype=np.int32)
        flat["position_ids"] -= firsts[:-1].astype(np.int32).repeat(sizes)
        if "labels" in self.schemas[0]:
            labels = flat.setdefault("labels", flat["input_ids"].copy())
            labels[firsts[:-1]] = chats.IGNORED  # or the sequence before would have to predict it
        lengths = np.diff(firsts[columns.offsets(stops - starts)])
        batch: Batch = {name: columns.split(values, lengths) for name, values in flat.items()}
        batch["seq_lengths"] = columns.split(sizes.astype(np.int32), stops - starts)
        padded = batch if self._tokens["pad"] is None else self._padded(batch, lengths)
        return padded | {ROW: rows}

    def _joined(self, sequences: Array) -> dict[str, Array]:
        """The tokens of these sequences, end to end."""
        steps, rows = self._samples, np.unique(sequences["row"])
        names = _FIELDS[: 1 + _check_fields(steps.schemas[-1])]
        found: dict[str, dict[int, Array]] = {name: {} for name in names}
        for run in runs(steps.rows.loaded_sizes(rows, steps.schemas)):
            batch = steps.make_only(rows[run], steps.work(), names)
            if columns.count(batch) != run.stop - run.start:
                raise KilnError("a sample that was to be packed has changed. Run it again.")
            for name in names:
                found[name] |= zip(rows[run].tolist(), batch[name], strict=True)
        end, joined = np.array([self._tokens["end"] or 0], np.int32), {}
        for name, tokens in found.items():
            parts = []
            for row, start, stop, own in sequences.tolist():
                parts.append(tokens[row][start : min(stop, own)])
                if stop > own:
                    parts.append(end)
            joined[name] = np.concatenate(parts).astype(np.int32, copy=False)
        return joined

    def _padded(self, batch: Batch, lengths: Array) -> Batch:
        length = self._tokens["length"]
        beyond = np.arange(length, dtype=np.int32) - lengths[:, None].astype(np.int32)
        fills = {"input_ids": self._tokens["pad"], "labels": chats.IGNORED, "position_ids": beyond}
        padded: Batch = {}
        for name, fill in fills.items():
            table = padded[name] = np.full(beyond.shape, fill, np.int32)
            table[beyond < 0] = np.concatenate(batch[name])
        rests = zip(batch["seq_lengths"], (length - lengths).astype(np.int32), strict=True)
        return padded | {"seq_lengths": [np.append(s, rest) if rest else s for s, rest in rests]}
