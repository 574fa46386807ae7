"""Adds token ids to texts and to chats."""

import dataclasses
import datetime
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pydantic

from datakiln.core import chats
from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Estimate, Folders, LocalPath, Prerequisite
from datakiln.core.schema import Batch, Field, Json, Kind, Schema
from datakiln.core.system.hub import HUB_NAME
from datakiln.core.work import COUNT, Work
from datakiln.transforms.base import Transform
from datakiln.transforms.tokenize import files

if TYPE_CHECKING:
    from datakiln.transforms.tokenize.chat_encoder import ChatEncoder
    from datakiln.transforms.tokenize.encoder import Encoder

TOO_LONG = re.compile(r"it has ([\d,]+) tokens, and `max_length` is ([\d,]+)")
"""Why a chat is left out."""
_MUCH_TRUNCATION = 0.1
_OWN_TEMPLATE = "own chat template"
_TOKENS = Field("tensor", "int32", (None,), role="derived")


class Tokenize(Transform):
    """Adds `input_ids`, with `labels` for chats and `attention_mask` for other texts."""

    tokenizer: LocalPath = pydantic.Field(
        description="A Hugging Face model's name, or a local tokenizer.json, vocab.txt or folder."
    )
    max_length: int = pydantic.Field(
        128,
        ge=1,
        le=1 << 20,
        description="A longer text is cut to this many tokens, and a longer chat is left out. "
        "The default applies neither to chats nor under `pack`.",
    )
    padding: bool = pydantic.Field(
        True,
        description="Whether a shorter text is padded to `max_length`. A chat is padded only if "
        "both are given.",
    )
    revision: str = pydantic.Field(
        "main", pattern=r"^\w[\w./-]*$", description="The model's branch, tag or commit."
    )

    chat_template: LocalPath | None = pydantic.Field(
        None, description="A Jinja file that replaces the model's own chat template."
    )
    template_args: dict[str, str | bool | int] = pydantic.Field(
        {}, description="Further variables for the chat template, as in `{enable_thinking: false}`."
    )
    template_date: str = pydantic.Field(
        "2024-07-26", description="The day that a chat template gets when it asks for today's."
    )

    version = 2
    acts_on: ClassVar[Kind] = "text"
    key_order = 30
    not_in_recipe = frozenset({"tokenizer", "chat_template"})
    _may_get_chats: bool = pydantic.PrivateAttr(False)

    @pydantic.field_validator("template_date")
    @classmethod
    def _is_a_day(cls, day: str) -> str:
        return datetime.date.fromisoformat(day).isoformat()

    def in_dataset(self, source: str, is_packed: bool) -> "Tokenize":
        kind = TokenizeToPack if is_packed else Tokenize
        step = kind.model_construct(self.model_fields_set, **dict(self))
        step._may_get_chats = source != "text" and not is_packed
        return step

    @property
    def given_length(self) -> int | None:
        """`max_length`, unless it is left at its default."""
        return self.max_length if "max_length" in self.model_fields_set else None

    @property
    def _pads_chats(self) -> bool:
        return bool(self.given_length and self.padding and "padding" in self.model_fields_set)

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
        options = super().recipe_options() | ({} if self._local else {"tokenizer": self.tokenizer})
        # To a chat, a default that is spelled out means something.
        given = self.model_fields_set & {"max_length", "padding"} if self._may_get_chats else ()
        return options | {key: getattr(self, key) for key in sorted(given)}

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
        if self.chat_template and not os.path.isfile(self.chat_template):
            raise KilnError(
                f"`tokenize.chat_template` names {self.chat_template}, which is no file."
            )
        return found | ({_OWN_TEMPLATE: self.chat_template} if self.chat_template else {})

    def _files(self, folders: Folders) -> tuple[dict[str, str], str]:
        """The tokenizer's, and its name on the Hub."""
        found = {name: path for name, path in self.inputs(folders).items() if name != _OWN_TEMPLATE}
        return found, "" if self._local else str(self.tokenizer)

    def facts(self, folders: Folders) -> Json:
        """Its `end_token` and `pad_token`, and the key by which it is kept as `resolved`."""
        from datakiln.transforms.tokenize.resolved import key_of, resolve

        found = resolve(*self._files(folders), folders.downloads)
        key = key_of(*self._files(folders))
        return {"end_token": found.end_id, "pad_token": found.pad_id, "resolved": key}

    def _encoder(self, work: Work) -> "Encoder":
        from datakiln.transforms.tokenize.encoder import load, use_threads

        use_threads(work.threads)
        return load(*self._files(work.folders), work.folders.downloads)

    @functools.cached_property
    def _chat_encoders(self) -> dict[Any, "ChatEncoder"]:
        return {}

    def _chat_tokens(self, batch: Batch, groups: tuple[str, ...], work: Work) -> Batch:
        """The batch with its ids and labels, less the chats that the template cannot take."""
        from datakiln.transforms.tokenize.chat_encoder import ChatEncoder, read_template

        if (encoder := self._encoder(work)) not in self._chat_encoders:
            own = read_template(self.chat_template) if self.chat_template else None
            date = datetime.date.fromisoformat(self.template_date)
            self._chat_encoders[encoder] = ChatEncoder(encoder, own, self.template_args, date)
        tokens, bad = self._chat_encoders[encoder].encode(batch, groups)
        work.changed = set(tokens)
        return work.reject(batch | tokens, bad)

    def estimate(self, before: Estimate) -> Estimate:
        added = 8 * self.max_length * before.samples
        if not self.padding or (
            self._may_get_chats and not self._pads_chats
        ):  # a token stands for about four bytes of text
            added = min(added, 2 * before.decoded_bytes)
        return dataclasses.replace(
            before,
            load_seconds=before.load_seconds + 0.3 + before.stored_bytes / 3e6 + added / 1e8,
            memory_mb=before.memory_mb + 300,
            stored_bytes=before.stored_bytes + added,
            decoded_bytes=before.decoded_bytes + added,
        )

    def output_schema(self, schema: Schema) -> Schema:
        if groups := _chats_in(schema):
            return _with_whole_tokens(schema, groups, self.max_length if self._pads_chats else None)
        if self.chat_template:
            raise KilnError("`tokenize.chat_template` is for chats, and the records have none.")
        shape, limit = (self.max_length if self.padding else None,), {"max_length": self.max_length}
        tokens = Field("tensor", "int32", shape, role="derived")
        added = {
            "input_ids": dataclasses.replace(tokens, meta=limit),
            "attention_mask": dataclasses.replace(tokens, meta=limit | {"token_mask": True}),
        }
        if len(_text_fields(schema)) == 2:
            added["token_type_ids"] = tokens
        return _with(schema, added)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        if groups := _chats_in(schema):
            return self._fitted(self._chat_tokens(batch, groups, work), _prefixes(groups), work)
        texts = [list(batch[field]) for field in _text_fields(schema)]
        tokens, truncated = self._encoder(work).encode(texts, self.max_length, self.padding)
        mask = tokens["attention_mask"]
        sizes = mask.sum(axis=1) if isinstance(mask, np.ndarray) else np.array([*map(len, mask)])
        return batch | tokens | {f"{COUNT}truncated": truncated, f"{COUNT}tokens": sizes}

    def _fitted(self, batch: Batch, prefixes: list[str], work: Work) -> Batch:
        """Chats with their counts and any padding, less those that are too long."""
        sizes = np.array([list(map(len, batch[f"{p}input_ids"])) for p in prefixes], np.int64)
        trained = [[np.count_nonzero(each >= 0) for each in batch[f"{p}labels"]] for p in prefixes]
        batch[f"{COUNT}chat tokens"] = sizes.sum(axis=0)
        batch[f"{COUNT}trained tokens"] = np.array(trained, np.int64).sum(axis=0)
        if not (limit := self.given_length):
            return batch
        if self._pads_chats:
            batch[f"{COUNT}padding"] = (limit - sizes).sum(axis=0)
        batch = work.leave_out(
            batch,
            {
                row: f"it has {sizes[:, row].sum():,} tokens, and `max_length` is {limit:,}"
                for row in np.flatnonzero(sizes.max(axis=0) > limit).tolist()
            },
        )
        for prefix in prefixes if self._pads_chats and len(batch[f"{COUNT}padding"]) else ():
            ids, labels = f"{prefix}input_ids", f"{prefix}labels"
            mask = np.arange(limit) < np.array(list(map(len, batch[ids])))[:, None]
            for name, fill in ((ids, self._encoder(work).style.pad_id), (labels, chats.IGNORED)):
                table = np.full(mask.shape, fill, np.int32)
                table[mask] = np.concatenate(batch[name])
                batch[name] = table
            batch[f"{prefix}attention_mask"] = mask.astype(np.int32)
        return batch

    def report(self, counts: Mapping[str, int], samples: int) -> tuple[Json, list[str]]:
        if "chat tokens" in counts:
            return {"tokens": counts["chat tokens"] + counts.get("padding", 0)}, []
        truncated = counts.get("truncated", 0)
        share = truncated / max(samples, 1)
        warning = (
            f"{share:.0%} of the texts ({truncated:,} of {samples:,}) were cut to "
            f"{self.max_length} tokens. Raise `tokenize.max_length` to keep more."
        )
        statistics = {"truncated": truncated, "truncated_share": round(share, 6)}
        statistics["tokens"] = counts.get("tokens", 0)
        return statistics, [warning] if share > _MUCH_TRUNCATION else []


class TokenizeToPack(Tokenize):
    """Keeps each sample's whole tokens. `pack` applies any length, so none tokenizes anew."""

    keeps_results = True
    not_in_recipe = Tokenize.not_in_recipe | {"max_length", "padding"}

    def estimate(self, before: Estimate) -> Estimate:
        added = 2 * before.decoded_bytes
        return dataclasses.replace(
            before,
            load_seconds=before.load_seconds + 0.3 + before.stored_bytes / 3e6,
            memory_mb=before.memory_mb + 300,
            stored_bytes=added,
            decoded_bytes=added,
        )

    def output_schema(self, schema: Schema) -> Schema:
        if not (groups := _chats_in(schema)) and len(_text_fields(schema)) > 1:
            raise KilnError("`pack` cannot join pairs of texts. Make one text of each, with `map`.")
        return _with_whole_tokens(schema, groups, None)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        if groups := _chats_in(schema):
            return self._chat_tokens(batch, groups, work)
        work.changed = {"input_ids"}
        return batch | {
            "input_ids": self._encoder(work).whole(list(batch[_text_fields(schema)[0]]))
        }

    def report(self, counts: Mapping[str, int], samples: int) -> tuple[Json, list[str]]:
        return {}, []


def _with(schema: Schema, added: Schema) -> Schema:
    if taken := [name for name in added if name in schema]:
        raise KilnError(f"The records already have {abridge(taken)}. Remove `tokenize`.")
    return schema | added


def _with_whole_tokens(schema: Schema, groups: tuple[str, ...], padded: int | None) -> Schema:
    """`groups` are those of a chat, or none for a document."""
    tokens, added = dataclasses.replace(_TOKENS, shape=(padded,)), {}
    for prefix in _prefixes(groups):
        added[f"{prefix}input_ids"] = dataclasses.replace(tokens, meta={"tokens": True})
        added |= {f"{prefix}labels": tokens} if groups else {}
        added |= {f"{prefix}attention_mask": tokens} if padded else {}
    return _with(schema, added)


def _prefixes(groups: tuple[str, ...]) -> list[str]:
    return [f"{answer}_" for answer in groups[1:]] or [""]


def _chats_in(schema: Schema) -> tuple[str, ...]:
    """Messages that `source: chat` did not read count only where there is no plain text."""
    groups = chats.conversations_in(schema)
    plain = [
        f for f in schema.values() if f.kind == "text" and not f.depth and f.role != "identifier"
    ]
    is_own = groups and chats.is_chat_field(schema[f"{groups[0]}/role"])
    return groups if is_own or not plain else ()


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
