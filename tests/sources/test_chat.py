import csv
import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datakiln.core.errors import KilnError
from tests.tools.chats import build, turn, write_lines

PLAIN = [turn("system", "Be brief."), turn("user", "Hi\n\nthere"), turn("assistant", "Héllo")]
SHAREGPT = [
    {"from": who, "value": each["content"]}
    for who, each in zip(("system", "human", "gpt"), PLAIN, strict=True)
]
ALPACA = {"system": "Be brief.", "instruction": "Hi", "input": "there", "output": "Héllo"}
CALL = {"id": "c1", "function": {"name": "f", "arguments": {"z": 1, "a": [1.5, None, "x"]}}}
WITH_TOOLS = [
    turn("user", "Go"),
    turn("assistant", None, tool_calls=[CALL]),
    turn("tool", "7", tool_call_id="c1"),
    turn("assistant", "Seven", weight=0, mood="calm"),
]


def chats(project, path="a.jsonl", **options):
    build(project, data={"source": "chat", "path": path, "formats": ["parquet"], **options})
    return pq.read_table(project.results / "data/parquet/train").to_pylist()


def test_every_layout_gives_the_same_messages(project):
    parts = [*PLAIN[:2], turn("assistant", [{"type": "text", "text": "Héllo"}])]
    rows = [
        {"messages": PLAIN},
        {"messages": parts},
        {"conversations": SHAREGPT},
        ALPACA,
        {"system": "Be brief.", "prompt": "Hi\n\nthere", "completion": "Héllo"},
        {"prompt": PLAIN[:2], "completion": PLAIN[2:]},
    ]
    write_lines(project.root / "a.jsonl", rows)
    assert chats(project) == [{"messages": PLAIN}] * len(rows)


def test_every_kind_of_file_gives_the_same_messages(project):
    folder = project.root / "in"
    folder.mkdir()
    (folder / "a.json").write_text(json.dumps([ALPACA], indent=2, ensure_ascii=False), "utf-16")
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(ALPACA).encode() + b"\r\n\r\n"))
    pq.write_table(pa.Table.from_pylist([{"conversations": SHAREGPT}]), folder / "c.parquet")
    for name, row in (("d.csv", ALPACA), ("e.csv", {"Messages": json.dumps(PLAIN)})):
        with (folder / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file).writerows([row, row.values()])
    assert chats(project, "in") == [{"messages": PLAIN}] * 5


def test_tool_calls_arrive_whole_and_change_no_other_sample(project):
    write_lines(project.root / "in/a.jsonl", [{"messages": PLAIN}])
    chats(project, "in")
    write_lines(project.root / "in/b.jsonl", [{"messages": WITH_TOOLS, "tools": [{"name": "f"}]}])
    outcome = build(project, data={"source": "chat", "path": "in", "formats": ["parquet"]})
    assert "changed in data: 1 added to train\n" in outcome.output + "\n"
    plain, called = chats(project, "in")
    assert [each["tool_calls"] for each in plain["messages"]] == [None] * 3
    assert called["messages"][1]["tool_calls"] == json.dumps([CALL])
    assert called["messages"][2]["tool_call_id"] == "c1"
    assert called["messages"][3]["other"] == '{"mood": "calm"}'
    assert [json.loads(row["tools"]) for row in (plain, called)] == [None, [{"name": "f"}]]
    assert project.open("data")[1]["messages/tool_call_id"] == ["", "", "c1", ""]


def test_preference_pairs_have_a_prompt_and_two_answers(project):
    good, bad = [turn("assistant", "Yes")], [turn("assistant", "No")]
    rows = [
        {"prompt": "Hi", "chosen": "Yes", "rejected": "No"},
        {
            "prompt": "Hi",
            "chosen": [turn("user", "Hi"), *good],
            "rejected": [turn("user", "Hi"), *bad],
        },
        {"prompt": [turn("user", "Hi")], "chosen": good, "rejected": bad},
    ]
    write_lines(project.root / "a.jsonl", rows)
    assert chats(project) == [rows[-1]] * 3


def test_a_broken_conversation_is_a_bad_row_with_its_line(project):
    broken = {
        "no turn of the assistant": {"messages": PLAIN[:2]},
        "unknown role 'wizard'": {"messages": [turn("wizard", "Hi")]},
        "message 2 has no `content`": {"messages": [PLAIN[1], {"role": "assistant"}]},
        "of the assistant, is empty": {"prompt": "Hi", "completion": " "},
        "starts with the assistant": {"messages": PLAIN[2:]},
        "such as an image": {"messages": [turn("user", [{"type": "image_url"}]), PLAIN[2]]},
        "are no list": {"messages": 3},
        "name yours in `columns`": {"text": "Hi"},
        "mixes chats and preference pairs": {"prompt": "a", "chosen": "b", "rejected": "c"},
        "no characters": {"prompt": "\ud800", "completion": "b"},
        "not a JSON object": [1],
    }
    write_lines(project.root / "a.jsonl", [{"messages": PLAIN}, *broken.values()])
    with pytest.raises(KilnError, match=r"a\.jsonl line 2: it has no turn of the assistant"):
        chats(project)
    assert len(chats(project, on_error="skip")) == 1
    rejected = project.open("data").manifests[0].rejected
    for line, (reason, entry) in enumerate(zip(broken, rejected, strict=True), 2):
        assert entry["input"] == f"a.jsonl line {line}"
        assert reason in entry["reason"]


def test_own_columns_are_named_kept_and_grouped_by(project):
    rows = [{"ask": f"q{n}", "sql": f"a{n}", "who": n % 5} for n in range(30)]
    write_lines(project.root / "a.jsonl", rows)
    options = {"columns": {"prompt": "ask", "completion": "sql"}, "keep": ["who"]}
    train = chats(project, holdout={"val": 0.2, "group_by": "who"}, **options)
    held = {record["who"] for record in project.open("data", "val")}
    assert len(held) == 1
    assert held.isdisjoint(row["who"] for row in train)


@pytest.mark.parametrize("options", [{"source": "chat"}, {"source": "table"}])
def test_two_tables_of_one_archive_keep_their_own_rows(project, options):
    counts = {"train": 3, "test": 1}
    with zipfile.ZipFile("a.zip", "w") as archive:
        for split, count in counts.items():
            rows = [json.dumps({"instruction": split, "output": f"No {n}"}) for n in range(count)]
            archive.writestr(f"{split}.jsonl", "\n".join(rows))
    path = {split: f"a.zip/{split}.jsonl" for split in counts}
    project.configure(datasets={"d": options | {"path": path}}).build("d_train", "d_test")
    assert {split: len(project.open("d", split)) for split in counts} == counts


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"question": "Hi", "context": "there", "answer": "Héllo"}, {}),
        ({"prompt": "Hi\n\nthere", "input": "there", "answer": "Héllo"}, {}),
        ({"q": "Hi", "c": "there", "output": "Héllo"}, {"prompt": "q", "input": "c"}),
        ({"q": "Hi\n\nthere", "instruction": "No", "output": "Héllo"}, {"prompt": "q"}),
        ({"chosen": PLAIN[1:], "rejected": [PLAIN[1], PLAIN[2]]}, {"messages": "chosen"}),
        ({"prompt": "Hi\n\nthere", "a": "Héllo", "messages": WITH_TOOLS}, {"completion": "a"}),
    ],
)
def test_a_question_keeps_its_context_and_named_columns_outrank_others(project, row, columns):
    write_lines(project.root / "a.jsonl", [row])
    assert chats(project, columns=columns) == [{"messages": PLAIN[1:]}]
