"""Finds the assistant's turns in the text that a chat template gives.

Nothing is searched for, since a user may quote an answer or an end token. Without markers, a turn
is what the template adds to the chat before it, or else what changes when the turn is replaced.
"""

import contextlib
import functools
import re
from collections.abc import Collection

from datakiln.core.schema import Json
from datakiln.transforms.tokenize.template import Refused, Span, Template

_SLOT = "\ue000slot\ue001"
"""Stands for a message's content."""


class Unsure(Exception):
    """The template does not show where a turn starts or ends."""


class Turns:
    """`special` are the tokens that may end a turn. The model stops at `eos`."""

    def __init__(self, template: Template, special: Collection[str], eos: str | None) -> None:
        self._template = template
        tokens = "|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)"
        # Some templates close the answer with one token, and then the turn with another.
        up_to_eos = f"(?:{tokens})*?{re.escape(eos)}|" if eos in special and eos else ""
        self._token, self._end = re.compile(tokens), re.compile(rf"\s*(?:{up_to_eos}{tokens})")
        self._outline = functools.lru_cache(1024)(self._outline_of)

    def find(self, messages: list[Json], tools: object, first: int = 0) -> tuple[str, list[Span]]:
        """The chat's text, and the spans to train on. Raises Refused or Unsure.

        Turns before the message `first`, and those whose `weight` is 0, are left out.
        """
        try:
            return self._find(messages, tools, first)
        except Refused:
            # Some templates write a tool call only if its content is null, as in OpenAI's files.
            nulled = [
                m if m["content"] or "tool_calls" not in m else m | {"content": None}
                for m in messages
            ]
            if nulled != messages:
                with contextlib.suppress(Refused):
                    return self._find(nulled, tools, first)
            raise

    def _find(self, messages: list[Json], tools: object, first: int) -> tuple[str, list[Span]]:
        text, spans = self._template.marked(messages, tools)
        own = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        wanted = [at for at in own if at >= first and messages[at].get("weight", 1) != 0]
        if not self._template.has_markers or not spans:
            if (spans_of_all := self._by_outline(text, messages, tools)) is None:
                self._check_whole(text, messages, tools)
                return text, [self._turn(text, messages, tools, at) for at in wanted]
            spans = spans_of_all
        else:
            self._check_whole(text, messages, tools)
        if wanted == own:
            return text, spans
        if len(spans) == len(own):
            return text, [span for at, span in zip(own, spans, strict=True) if at in wanted]
        return text, [self._turn(text, messages, tools, at) for at in wanted]

    def _by_outline(self, text: str, messages: list[Json], tools: object) -> list[Span] | None:
        """Most chats are the text of any other with the same roles, with their own contents."""
        if tools or any(len(message) > 2 for message in messages):
            return None
        if not (outline := self._outline(tuple([message["role"] for message in messages]))):
            return None
        between, turns = outline
        position, places = len(between[0]), []
        for message, after in zip(messages, between[1:], strict=True):
            content = message["content"]
            if not text.startswith(content + after, position):
                content = content.strip()
                if not text.startswith(content + after, position):
                    return None
            places.append((position, position + len(content)))
            position += len(content) + len(after)
        if position != len(text) or not text.startswith(between[0]):
            return None
        return [(places[at][0] - before, places[at][1] + after) for at, before, after in turns]

    def _outline_of(
        self, roles: tuple[str, ...]
    ) -> tuple[list[str], list[tuple[int, int, int]]] | None:
        """What lies between the contents, and how far each turn reaches beyond its own."""
        messages = [{"role": role, "content": f"{_SLOT}{at}."} for at, role in enumerate(roles)]
        try:
            text = self._template.render(messages, None)
            slots = list(re.finditer(rf"{_SLOT}(\d+)\.", text))
            if [int(slot[1]) for slot in slots] != list(range(len(roles))):
                return None
            own = [at for at, role in enumerate(roles) if role == "assistant"]
            spans = {at: self._turn(text, messages, None, at) for at in own}
        except (Refused, Unsure):
            return None
        turns = [(at, slots[at].start() - a, b - slots[at].end()) for at, (a, b) in spans.items()]
        return re.split(rf"{_SLOT}\d+\.", text), turns

    def _turn(self, text: str, messages: list[Json], tools: object, at: int) -> Span:
        for way in (self._as_added, self._as_replaced):
            try:
                if span := way(text, messages, tools, at):
                    return span
            except Refused:  # the chat itself is fine, but not this variant of it
                continue
        raise Unsure(f"where message {at + 1} starts, and which token ends it")

    def _as_added(self, text: str, messages: list[Json], tools: object, at: int) -> Span | None:
        before = self._template.render(messages[:at], tools, prompt=True)
        upto = self._template.render(messages[: at + 1], tools).rstrip()
        if not (text.startswith(upto) and upto.startswith(before)):
            return None
        # A template that ignores the prompt may still put the assistant's name before the turn.
        plain = [*messages[:at], {"role": "assistant", "content": _SLOT}]
        head, _, tail = self._template.render(plain, tools).rpartition(_SLOT)
        if head.strip() != before.strip() and before == self._template.render(messages[:at], tools):
            return None
        # What follows the end token of a plain turn, such as the next one's head, is no part of it.
        if not (end := self._end.match(tail)):
            return None
        stop = len(upto.removesuffix(tail[end.end() :].rstrip()))
        ends = [token.end() for token in self._token.finditer(text, len(before), stop)]
        return (len(before), stop) if ends and ends[-1] == stop else None

    def _as_replaced(self, text: str, messages: list[Json], tools: object, at: int) -> Span | None:
        other = [*messages[:at], {"role": "assistant", "content": _SLOT}, *messages[at + 1 :]]
        head, *tails = self._template.render(other, tools).split(_SLOT)
        if len(tails) != 1 or not (end := self._end.match(tails[0])):
            return None
        head, stop = head.rstrip(" "), len(text) - len(tails[0])
        if not (text.startswith(head) and text.endswith(tails[0]) and len(head) < stop):
            return None
        return len(head), stop + end.end()

    def _check_whole(self, text: str, messages: list[Json], tools: object) -> None:
        """Many templates pass over what they do not know."""
        if tools and not _names_all(messages, tools) and self._gives(text, messages, None):
            raise Refused(
                "the chat template leaves out its `tools`. Give one that does not as "
                "`tokenize.chat_template`, or describe each tool in the system message"
            )
        for at, message in enumerate(messages):
            content = (message["content"] or "").strip()
            changes: list[Json] = [{"content": _SLOT}] if content and content not in text else []
            changes += [{key: None} for key in ("tool_calls", "function_call") if key in message]
            for change in changes:
                changed = {
                    k: v for k, v in (message | change).items() if v is not None or k == "content"
                }
                if self._gives(text, [*messages[:at], changed, *messages[at + 1 :]], tools):
                    what = "the content" if "content" in change else "the tool calls"
                    raise Refused(
                        f"the chat template leaves out {what} of message {at + 1}, of the "
                        f"{message['role']}. Give one that does not as `tokenize.chat_template`"
                    )

    def _gives(self, text: str, messages: list[Json], tools: object) -> bool:
        try:
            return self._template.render(messages, tools) == text
        except Refused:
            return False


def _names_all(messages: list[Json], tools: object) -> bool:
    """Whether the system prompt names each tool, as in files that have it describe them too."""
    prompt = " ".join(m["content"] or "" for m in messages if m["role"] == "system")
    for tool in tools if isinstance(tools, list) else [tools]:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        name = function.get("name") if isinstance(function, dict) else None
        if not (isinstance(name, str) and re.search(rf"\b{re.escape(name)}\b", prompt)):
            return False
    return True
