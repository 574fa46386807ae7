"""Turns chats into `input_ids`, and `labels` that train on the assistant's turns alone."""

import datetime
import functools
import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from datakiln.core import chats
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Json
from datakiln.core.work import name_of
from datakiln.transforms.tokenize.encoder import Encoder
from datakiln.transforms.tokenize.template import Refused, Span, Template
from datakiln.transforms.tokenize.turns import Turns, Unsure
from datakiln.transforms.tokenize.word_cache import WordCache


def read_template(path: str) -> str:
    """A user's own template."""
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise KilnError(f"{path} cannot be read ({error}). Save it as UTF-8.") from None


class ChatEncoder:
    """Applies a chat template.

    Args:
        encoder: The model's tokenizer.
        source: A template that replaces the model's own.
        variables: Further ones for the template.
        date: What the template gets for today's.
    """

    def __init__(
        self, encoder: Encoder, source: str | None, variables: Json, date: datetime.date
    ) -> None:
        style, self._encoder = encoder.style, encoder
        sources = {"default": source} if source else style.chat_templates
        if "default" not in sources:
            raise KilnError(
                "the tokenizer has no chat template. Use that of an instruction-tuned model, or "
                "give a Jinja file as `tokenize.chat_template`."
            )
        variables, special = style.special_tokens | variables, encoder.added_tokens
        eos = style.special_tokens.get("eos_token")
        self._turns = {
            name: Turns(Template(sources[name], variables, date), special, eos)
            for name in sources.keys() & {"default", "tool_use"}
        }
        self._start = style.special_tokens.get("bos_token")

    def encode(self, batch: Batch, groups: tuple[str, ...]) -> tuple[Batch, dict[int, str]]:
        """The token fields of all rows, and why some rows are bad."""
        bad: dict[int, str] = {}
        if groups != chats.PAIR:
            return self._fields("", self._rendered(batch, groups, bad)), bad
        found: Batch = {}
        for answer in chats.PAIR[1:]:
            rendered = self._rendered(batch, ("prompt", answer), bad)
            found |= self._fields(f"{answer}_", rendered)
        return found, bad

    def _rendered(
        self, batch: Batch, groups: tuple[str, ...], bad: dict[int, str]
    ) -> Iterator[tuple[str, list[Span]]]:
        """Only the last of the `groups` is trained on."""
        each = zip(*(chats.messages_of(batch, group) for group in groups), strict=True)
        for row, parts in enumerate(each):
            try:
                yield self._chat(parts, batch[chats.TOOLS][row] if chats.TOOLS in batch else "")
            except Refused as error:
                bad[row] = str(error)
                yield "", []
            except Unsure as error:
                raise KilnError(
                    f"for {name_of(batch, row)}, the chat template does not show {error}, so the "
                    "labels could be wrong. Put {% generation %} and {% endgeneration %} around "
                    "the assistant's turn and its end token, and give that template as "
                    "`tokenize.chat_template`."
                ) from None

    def _chat(self, parts: tuple[list[Json] | None, ...], listed: str) -> tuple[str, list[Span]]:
        if None in parts:
            raise Refused("its lists of roles and contents differ in length")
        messages = [message for part in parts for message in part or ()]
        try:
            tools = json.loads(listed or "null")
        except (ValueError, TypeError):
            raise Refused("its `tools` are no text of JSON") from None
        turns = self._turns["tool_use" if tools and "tool_use" in self._turns else "default"]
        text, spans = turns.find(messages, tools, len(messages) - len(parts[-1] or ()))
        if not spans:
            raise Refused("it has no turn of the assistant to train on")
        if self._start and text.startswith(2 * self._start):
            raise Refused(f"it would start with {self._start} twice. Take one out")
        return text, spans

    def _fields(self, prefix: str, rendered: Iterator[tuple[str, list[Span]]]) -> Batch:
        texts, spans = zip(*rendered, strict=True)
        ids: list[Any] = [None] * len(texts)
        labels = ids.copy()
        if words := self._encoder.words:
            ids = self._encoder.by_words(texts)
            labels = list(map(functools.partial(_labels_by_size, words), texts, spans, ids))
        rest = [row for row, found in enumerate(labels) if found is None]
        encodings = self._encoder.plain([texts[row] for row in rest]) if rest else ()
        for row, encoding in zip(rest, encodings, strict=True):
            ids[row] = np.array(encoding.ids, np.int32)
            labels[row] = _labels(texts[row], spans[row], encoding, ids[row])
        return {f"{prefix}input_ids": ids, f"{prefix}labels": labels}


def _labels_by_size(words: WordCache, text: str, spans: list[Span], ids: Array) -> Array | None:
    """Each token of byte-level BPE has a size. None where only the library knows their places."""
    ends, is_ascii = words.token_bytes.take(ids).cumsum(), text.isascii()
    if not len(ids) or ends[-1] != (len(text) if is_ascii else len(text.encode())):
        return None
    if words.normalizes and not unicodedata.is_normalized("NFC", text):
        return None
    labels = np.full(len(ids), chats.IGNORED, np.int32)
    for start, stop in spans:
        if start == stop or text[stop - 1] == " ":  # the library may count a space to no token
            return None
        if not is_ascii:
            start, stop = len(text[:start].encode()), len(text[:stop].encode())
        first, last = ends.searchsorted((start + 1, stop)).tolist()
        labels[first : last + 1] = ids[first : last + 1]
    return labels


def _labels(text: str, spans: list[Span], encoding: tokenizers.Encoding, ids: Array) -> Array:
    labels = np.full(len(ids), chats.IGNORED, np.int32)
    for start, stop in spans:
        if start == stop:
            continue
        first, last = encoding.char_to_token(start), encoding.char_to_token(stop - 1)
        # A space may belong to no token, and a rare character to several.
        if first is None or last is None or not text[stop - 1].isascii():
            starts, stops = np.array(encoding.offsets).T
            within = (stops > start) & (starts < stop)
            labels[within] = ids[within]
        else:
            labels[first : last + 1] = ids[first : last + 1]
    return labels
