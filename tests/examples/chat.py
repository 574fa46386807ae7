import json

CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": 2}}}


def example(folder):
    rows = [{"instruction": f"Count to {n}.", "output": " ".join("123456"[:n])} for n in (1, 3, 6)]
    turns = [
        {"role": "user", "content": "What is 1 + 2?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "name": "add", "content": "3"},
        {"role": "assistant", "content": "It is 3."},
    ]
    lines = map(json.dumps, [*rows, {"messages": turns, "tools": [{"name": "add"}]}])
    (folder / "chats.jsonl").write_text("\n".join(lines))
    return {"source": "chat", "path": "chats.jsonl"}
