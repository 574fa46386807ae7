"""Turns a row in any of the usual layouts of chats into lists of messages."""

import json
from collections.abc import Mapping
from typing import Any

from datakiln.core.chats import MESSAGES, TOOLS
from datakiln.core.schema import Json

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function")},
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "model", "ai"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "ipython"), "tool"),
    "function_call": "function_call",
}
_TURNS = (MESSAGES, "conversations", "conversation")
_PROMPTS = ("prompt", "instruction", "question")
_ANSWERS = ("completion", "output", "response", "answer")
_CALLS = ("tool_calls", "function_call")
_AS_JSON = ('[{"role"', '[{"content"', '[{"from"')
"""How a cell starts that holds messages."""


class Broken(Exception):
    """Why a row is no conversation."""


def conversations_of(row: Mapping[str, Any]) -> dict[str, list[Json]]:
    """A row's `messages`, or its `prompt`, `chosen` and `rejected`. Raises Broken."""
    turns = _first(row, _TURNS)
    if row.get("chosen") is not None or row.get("rejected") is not None:
        return _pair(row, turns)
    if turns is not None:
        messages = _messages(turns)
    elif _first(row, _PROMPTS) is not None and (answer := _first(row, _ANSWERS)) is not None:
        messages = _prompt(row) + _turns(answer, "assistant")
    else:
        raise Broken(
            "it has no `messages` or `conversations`, nor a `prompt` or `instruction` with its "
            f"`completion` or `output`. It has {list(row)[:20]}: name yours in `columns`"
        )
    return {MESSAGES: _checked(_with_system(row, messages))}


def with_own_columns(row: Mapping[str, Any], own: Mapping[str, Any]) -> Json:
    """The row with the values that `columns` names, and without the layouts that they outrank."""
    pair, outranked = ("chosen", "rejected"), set[str]()
    if own.keys() & {MESSAGES, "completion"} and own.keys().isdisjoint(pair):
        outranked.update(pair)
    if own.keys() & {"prompt", "instruction", "completion"}:
        outranked.update(_TURNS)
    for name, others in ((MESSAGES, _TURNS), ("prompt", _PROMPTS), ("completion", _ANSWERS)):
        outranked.update(others if name in own else ())
    return {key: value for key, value in row.items() if key not in outranked} | dict(own)


def tools_of(row: Mapping[str, Any]) -> Any:
    """What the row says that the assistant may call, if anything. Raises Broken."""
    tools = _first(row, (TOOLS, "functions"))
    if not (tools := _parsed(tools or None, "its tools are")):
        return None
    if not isinstance(tools, list):
        raise Broken("its tools are no list")
    return [_parsed(tool, "a tool is") for tool in tools]


def _first(row: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    """A table has all its columns in each row, so an empty cell gives way to another."""
    found = None
    for name in names:
        if (value := row.get(name)) is not None:
            if value != "":
                return value
            found = value if names is not _TURNS else None
    return found


def _parsed(value: Any, what: str) -> Any:
    try:
        return json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise Broken(f"{what} not valid JSON ({error})") from None


def _prompt(row: Mapping[str, Any]) -> list[Json]:
    prompt = _first(row, _PROMPTS)
    context = _first(row, ("input", "context"))
    if row.get("instruction"):  # Alpaca's sets often have a ready `prompt` beside it
        parts = (row["instruction"], context)
        prompt = "\n\n".join(_text(part) for part in parts if part not in (None, ""))
    elif isinstance(prompt, str) and isinstance(context, str) and context not in prompt:
        prompt = prompt if prompt.startswith(_AS_JSON) else f"{prompt}\n\n{context}"
    history = _parsed(row.get("history") or [], "its history is")
    if not isinstance(history, list) or any(type(p) is not list or len(p) != 2 for p in history):
        raise Broken("its history is no list of pairs of a question and an answer")
    earlier = [m for a, b in history for m in _turns(a, "user") + _turns(b, "assistant")]
    return earlier + _turns(prompt, "user")


def _pair(row: Mapping[str, Any], turns: Any) -> dict[str, list[Json]]:
    if row.get("chosen") is None or row.get("rejected") is None:
        raise Broken("it has only one of `chosen` and `rejected`")
    chosen, rejected = (_turns(row[name], "assistant") for name in ("chosen", "rejected"))
    shared = 0
    while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
        shared += 1
    if shared and chosen[0]["role"] != "assistant":
        prompt, chosen, rejected = chosen[:shared], chosen[shared:], rejected[shared:]
    elif turns is not None:
        prompt = _messages(turns)
    elif _first(row, _PROMPTS) is not None:
        prompt = _prompt(row)
    else:
        raise Broken("it has no `prompt`, and `chosen` and `rejected` start with no shared message")
    prompt = _with_system(row, prompt)
    for name, answer in (("chosen", chosen), ("rejected", rejected)):
        if not answer or answer[0]["role"] != "assistant":
            raise Broken(f"`{name}` does not answer the prompt with a turn of the assistant")
        _checked(prompt + answer)
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def _with_system(row: Mapping[str, Any], messages: list[Json]) -> list[Json]:
    if not (system := _first(row, ("system", "system_prompt"))):
        return messages
    first = {"role": "system", "content": _text(system)}
    return messages if messages[:1] == [first] else [first, *messages]


def _turns(value: Any, role: str) -> list[Json]:
    """A text is one turn of this role."""
    if isinstance(value, str) and value.startswith(_AS_JSON):
        return _messages(value)
    if isinstance(value, list | dict):
        return _messages([value] if isinstance(value, dict) else value)
    return [{"role": role, "content": _text(value)}]


def _messages(turns: Any) -> list[Json]:
    if not isinstance(turns := _parsed(turns, "its messages are"), list):
        raise Broken("its messages are no list")
    return [_message(turn, number) for number, turn in enumerate(turns, 1)]


def _message(turn: Any, number: int) -> Json:
    if not isinstance(turn := _parsed(turn, f"message {number} is"), dict):
        raise Broken(f"message {number} is no object with a `role` and a `content`")
    rest = {key: value for key, value in turn.items() if value is not None}
    given = rest.pop("role" if "role" in rest else "from", None)
    content = rest.pop("content" if "content" in rest else "value", None)
    if given is None:
        raise Broken(f"message {number} has no `role`")
    if (role := _ROLES.get(str(given).strip().lower())) is None:
        raise Broken(f"message {number} has the unknown role {str(given)[:40]!r}")
    if role == "function_call":  # ShareGPT's way to write one
        calls = _parsed(content, f"the call in message {number} is")
        each = calls if isinstance(calls, list) else [calls]
        rest["tool_calls"] = [{"type": "function", "function": call} for call in each]
        role, content = "assistant", None
    if calls := rest.pop("tool_calls", None):
        calls = _parsed(calls, f"the tool calls of message {number} are")
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            raise Broken(f"the tool calls of message {number} are no list of objects")
        rest["tool_calls"] = calls
    if role in ("tool", "function") and isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False)
    if content is None and not any(map(rest.get, _CALLS)):
        raise Broken(f"message {number} has no `content`")
    return {"role": role, "content": "" if content is None else _text(content), **rest}


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytearray):  # as the reader of JSON gives a huge one
        return value.decode()
    if isinstance(value, list):
        if all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in value):
            return "".join(part["text"] for part in value)
        raise Broken("a message has a part that is no text, such as an image")
    if isinstance(value, int | float) and value == value:
        return str(getattr(value, "spelling", None) or json.dumps(value))
    raise Broken("a message's content is no text")


def _checked(messages: list[Json]) -> list[Json]:
    asked = answered = False
    for number, message in enumerate(messages, 1):
        role, calls = message["role"], len(message) > 2 and any(map(message.get, _CALLS))
        if role in ("user", "assistant") and not calls and not message["content"].strip():
            raise Broken(f"message {number}, of the {role}, is empty")
        if role == "assistant" and not asked:
            raise Broken("it starts with the assistant, who then answers nothing")
        if role in ("tool", "function") and not answered:
            raise Broken(f"message {number} is a tool's result, and nothing called the tool")
        asked, answered = True, answered or role == "assistant"
    if not answered:
        raise Broken("it has no turn of the assistant" if messages else "it has no messages")
    return messages
