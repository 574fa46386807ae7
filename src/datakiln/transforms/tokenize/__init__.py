"""Adds token ids to text."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import pydantic

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Estimate, Folders, LocalPath, Prerequisite
from datakiln.core.schema import Batch, Field, Json, Kind, Schema
from datakiln.core.system.hub import HUB_NAME
from datakiln.core.work import COUNT, Work
from datakiln.transforms.base import Transform
from datakiln.transforms.tokenize import files

_MUCH_TRUNCATION = 0.1


class Tokenize(Transform):
    """Adds `input_ids` and `attention_mask`, and `token_type_ids` for pairs."""

    tokenizer: LocalPath = pydantic.Field(
        description="A Hugging Face model's name, or a local tokenizer.json, vocab.txt or folder."
    )
    max_length: int = pydantic.Field(
        128, ge=1, le=1 << 20, description="A longer text is cut to this many tokens."
    )
    padding: bool = pydantic.Field(
        True, description="Whether a shorter text is padded to `max_length`."
    )
    revision: str = pydantic.Field(
        "main", pattern=r"^\w[\w./-]*$", description="The model's branch, tag or commit."
    )

    version = 2
    acts_on: ClassVar[Kind] = "text"
    key_order = 30
    not_in_recipe = frozenset({"tokenizer"})

    @property
    def _local(self) -> bool:
        name = self.tokenizer
        is_file = name.endswith((".json", ".txt"))
        return is_file or not HUB_NAME.fullmatch(name) or os.path.exists(name)

    def _path(self, folders: Folders) -> Path:
        if self._local:
            return Path(self.tokenizer)
        name = self.tokenizer if self.revision == "main" else f"{self.tokenizer}@{self.revision}"
        return folders.downloads / "tokenizers" / name.replace("/", "--")

    def recipe_options(self) -> Json:
        return super().recipe_options() | ({} if self._local else {"tokenizer": self.tokenizer})

    def needs(self, folders: Folders) -> list[Prerequisite]:
        path = self._path(folders)
        return [] if self._local or files.find(path) else [Prerequisite(f"tokenizer {path.name}")]

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        from datakiln.transforms.tokenize.hub import fetch

        fetch(self.tokenizer, self.revision, self._path(folders), folders.downloads)

    def inputs(self, folders: Folders) -> Mapping[str, str]:
        path = self._path(folders)
        if not (found := files.find(path)):
            raise KilnError(
                f"there is no tokenizer at {path}. Set `tokenize.tokenizer` to a Hugging Face "
                "name, to a tokenizer.json or vocab.txt, or to a folder that holds one."
            )
        return found

    def estimate(self, before: Estimate) -> Estimate:
        added = 8 * self.max_length * before.samples
        if not self.padding:  # a token stands for about four bytes of text
            added = min(added, 2 * before.decoded_bytes)
        return dataclasses.replace(
            before,
            load_seconds=before.load_seconds + 0.3 + before.stored_bytes / 3e6 + added / 1e8,
            memory_mb=before.memory_mb + 300,
            stored_bytes=before.stored_bytes + added,
            decoded_bytes=before.decoded_bytes + added,
        )

    def output_schema(self, schema: Schema) -> Schema:
        shape, limit = (self.max_length if self.padding else None,), {"max_length": self.max_length}
        tokens = Field("tensor", "int32", shape, role="derived")
        added = {
            "input_ids": dataclasses.replace(tokens, meta=limit),
            "attention_mask": dataclasses.replace(tokens, meta=limit | {"token_mask": True}),
        }
        if len(_text_fields(schema)) == 2:
            added["token_type_ids"] = tokens
        if taken := [name for name in added if name in schema]:
            raise KilnError(f"The records already have {abridge(taken)}. Remove `tokenize`.")
        return schema | added

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.transforms.tokenize.encoder import load, use_threads

        use_threads(work.threads)
        name = "" if self._local else str(self.tokenizer)
        texts = [list(batch[field]) for field in _text_fields(schema)]
        encoder = load(self.inputs(work.folders), name, work.folders.downloads)
        tokens, truncated = encoder.encode(texts, self.max_length, self.padding)
        return batch | tokens | {f"{COUNT}truncated": truncated}

    def report(self, counts: Mapping[str, int], samples: int) -> tuple[Json, list[str]]:
        truncated = counts.get("truncated", 0)
        share = truncated / max(samples, 1)
        warning = (
            f"{share:.0%} of the texts ({truncated:,} of {samples:,}) were cut to "
            f"{self.max_length} tokens. Raise `tokenize.max_length` to keep more."
        )
        statistics = {"truncated": truncated, "truncated_share": round(share, 6)}
        return statistics, [warning] if share > _MUCH_TRUNCATION else []


def _text_fields(schema: Schema) -> list[str]:
    """`text` with any `text_pair`, or else the only text, or the only one that is content."""
    texts = [
        name
        for name, field in schema.items()
        if field.kind == "text" and not field.depth and field.role != "identifier"
    ]
    if "text" in texts:
        return [name for name in ("text", "text_pair") if name in texts]
    texts = [name for name in texts if schema[name].role == "content"] or texts
    if len(texts) == 1:
        return texts
    if texts:
        raise KilnError(f"`tokenize` cannot choose among {abridge(texts)}. Name one as `text`.")
    raise KilnError(
        f"`tokenize` needs a field of text, and the records have {abridge(list(schema))}."
    )


TRANSFORM = Tokenize
