"""How records hold conversations: a list for each key of the messages, as in `messages/role`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from datakiln.core.schema import Batch, Field, Json, Role, Schema

MESSAGES = "messages"
PAIR = ("prompt", "chosen", "rejected")
"""The conversations of a preference pair. Each answer continues the prompt."""
TOOLS = "tools"
"""A field of JSON: the tools that the assistant may call, or `null`."""

TEXT_KEYS = ("role", "content", "name", "tool_call_id", "reasoning_content", "thinking")
JSON_KEYS = ("tool_calls", "weight", "other")
"""Held as JSON. `other` is an object of all further keys of a message."""
KEYS = (*TEXT_KEYS, *JSON_KEYS)
"""All but `role` and `content` are empty where a message lacks them."""

SYSTEM_ROLES = ("system", "developer")
"""Their messages instruct the model, and many chats share them."""

IGNORED = -100
"""The label of a token on which no loss is taken."""

_CONTENT = ("content", "reasoning_content", "thinking", "tool_calls")


def message_field(key: str) -> Field:
    """The field for one of `KEYS`."""
    role: Role = "content" if key in _CONTENT else "derived"
    return Field("text", "str", depth=1, meta={"chat": True}, role=role)


def is_chat_field(field: Field) -> bool:
    """Whether `source: chat` made the field."""
    return bool(field.meta.get("chat"))


def conversations_in(schema: Schema) -> tuple[str, ...]:
    """The groups of fields that hold messages: `PAIR`, only `messages`, or none."""

    def holds(group: str) -> bool:
        fields = (schema.get(f"{group}/{key}") for key in ("role", "content"))
        return all(each and each.dtype == "str" and each.depth == 1 for each in fields)

    return (MESSAGES,) if holds(MESSAGES) else PAIR if all(map(holds, PAIR)) else ()


def messages_of(batch: Batch, group: str) -> Iterator[list[Json] | None]:
    """Each row's messages as a chat template takes them; None where its lists do not line up."""
    further = [key for key in KEYS[2:] if f"{group}/{key}" in batch]
    lists = (batch[f"{group}/{key}"] for key in ("role", "content", *further))
    for roles, contents, *others in zip(*lists, strict=True):
        if len(roles) != len(contents) or any(any(o) and len(o) != len(roles) for o in others):
            yield None
            continue
        messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=True)]
        for key, values in zip(further, others, strict=True):
            _add(messages, key, values)
        yield messages


def _add(messages: list[Json], key: str, values: Sequence[str]) -> None:
    for message, value in zip(messages, values, strict=False):
        if value:
            given: Any = json.loads(value) if key in JSON_KEYS and isinstance(value, str) else value
            message |= given if key == "other" else {key: given}
