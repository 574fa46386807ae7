import json
import random

import pytest

from datakiln.core.errors import KilnError
from datakiln.pipeline.word_runs import Runs, words_of
from tests.tools.chats import build, turn, write_lines

LONG = "A well-known train leaves the café at noon, and doesn't stop until it has crossed rivers."
SHORT = "Who painted the Night Watch?"
TEXT = {"source": "text", "label": "none"}
CLEAN = TEXT | {"path": "a.jsonl", "decontaminate": {"against": ["exam"]}}


def removed(project):
    return {e["input"]: e["reason"] for e in project.open("data").manifests[0].rejected}


def write_texts(path, texts):
    write_lines(path, [{"text": text} for text in texts])


@pytest.mark.parametrize("seed", range(10))
def test_runs_are_found_as_a_plain_search_finds_them(seed):
    draw, length = random.Random(seed), 2 + seed
    words = [first + "x" * draw.randint(0, 9) for first in "abcé"]
    items = [draw.choices(words, k=draw.randint(2, 20)) for _ in range(8)]
    texts = [" ".join(draw.choices(words, k=draw.randint(0, 40))) for _ in range(200)]
    runs = Runs()
    for number, item in enumerate(items):
        runs.add(number, words_of(" ".join(item)).split(), length)
    grams = [
        [" ".join(item[at : at + length]) for at in range(max(len(item) - length + 1, 1))]
        for item in items
    ]
    found = runs.find(texts)
    for at, text in enumerate(texts):
        matching = [n for n, own in enumerate(grams) if any(f" {g} " in f" {text} " for g in own)]
        assert found.get(at) in (matching or [None])


def test_samples_go_whatever_their_case_and_punctuation(project):
    filler = " ".join(f"word{n}" for n in range(5000))
    texts = [
        f"{filler} TRAIN leaves the CAFE\u0301—at noon; and doesn’t stop\nuntil it (has) {filler}",
        "A wellknown train leaves the café at noon and doesnt stop until",
        "Quiz: who painted the night-watch",
        "train leaves the café at noon, and doesn't stop until it",
        "Who painted the night watchman?",
        "Who painted the",
        "night watch",
    ]
    write_texts(project.root / "a.jsonl", texts)
    write_texts(project.root / "exam.jsonl", [LONG, SHORT])
    options = {"exam": TEXT | {"path": "exam.jsonl"}, "data": CLEAN}
    options["data"] = CLEAN | {"decontaminate": {"against": "exam", "words": 12}}
    build(project, "data_train", **options)
    assert removed(project) == {
        f"a.jsonl line {line}": f"matches the item exam.jsonl line {item} of exam"
        for line, item in ((1, 1), (2, 1), (3, 2))
    }
    assert build(project, "data_train", **options).jobs == []
    write_texts(project.root / "exam.jsonl", [SHORT])
    build(project, "data_train", **options)
    assert list(removed(project)) == ["a.jsonl line 3"]


def test_an_exams_short_answer_and_system_prompt_are_no_items(project):
    def chat(question, answer):
        return {
            "messages": [turn("system", LONG), turn("user", question), turn("assistant", answer)]
        }

    write_lines(project.root / "exam.jsonl", [chat(SHORT, "Rembrandt")])
    write_lines(
        project.root / "a.jsonl", [chat("Name a painter", "Rembrandt"), chat(SHORT, "No idea")]
    )
    data = {"source": "chat", "path": "a.jsonl", "decontaminate": {"against": ["exam"]}}
    build(project, exam={"source": "chat", "path": "exam.jsonl"}, data=data)
    assert list(removed(project)) == ["a.jsonl line 2"]


def test_an_unknown_exam_is_refused(project):
    with pytest.raises(KilnError, match="no dataset exam"):
        build(project, data=CLEAN)


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_a_threshold_decides_near_copies_and_each_removal_names_a_kept_sample(project, threshold):
    def pairs(text):
        return set(zip(text.split(), text.split()[1:], strict=False))

    def jaccard(one, other):
        return len(pairs(one) & pairs(other)) / len(pairs(one) | pairs(other))

    draw, texts = random.Random(0), []
    vocabulary = ["".join(draw.choices("abcdefghijklm", k=6)) for _ in range(5000)]
    for _ in range(150):
        words = draw.choices(vocabulary, k=80)
        for _ in range(4):  # each is an edit of the one before
            texts.append(" ".join(words))
            for at in draw.sample(range(80), draw.randint(1, 12)):
                words[at] = draw.choice(vocabulary)
    write_texts(project.root / "a.jsonl", texts)
    build(project, data=TEXT | {"path": "a.jsonl", "dedupe": {"near": threshold}})
    gone = {int(k.split()[-1]) - 1: int(v.split()[-1]) - 1 for k, v in removed(project).items()}
    assert gone.keys().isdisjoint(gone.values())
    assert all(jaccard(texts[a], texts[b]) >= threshold for a, b in gone.items())
    kept = [n for n in range(len(texts)) if n not in gone]
    left = [jaccard(texts[a], texts[b]) for a in kept for b in kept if a < b and a // 4 == b // 4]
    assert len(gone) > 100
    assert sum(share >= threshold for share in left) <= 1


@pytest.mark.parametrize(
    ("item", "text"),
    [
        (SHORT, f"请问{SHORT}"),
        (SHORT, f"请问ＷＨＯ{SHORT[3:]}"),
        (SHORT, f"\u2764\ufe0f{SHORT}"),
        (SHORT, f"Quiz\u200b{SHORT}"),
        ("Irmak nasıl akar", "IRMAK NASIL AKAR"),
        ("من كتب هذا", "مَنْ كَتَبَ هَذَا"),
    ],
)
def test_an_item_is_found_beside_and_in_other_scripts(item, text):
    runs = Runs()
    runs.add(0, words_of(item).split(), 13)
    assert runs.find([text]) == {0: 0}


def test_a_mark_is_no_word_of_its_own():
    assert len(words_of("ที่นี่がg").split()) == 4


def test_kept_columns_and_tool_calls_are_read(project):
    def chat(note="", **others):
        return {"messages": [turn("user", "Go"), turn("assistant", "So", **others)], "note": note}

    call = {"name": "f", "arguments": json.dumps({"text": "See:\n" + LONG.replace(" ", "\n")})}
    rows = [chat(SHORT), chat(tool_calls=[call]), chat(function_call=call), chat("q1")]
    write_lines(project.root / "a.jsonl", rows)
    write_lines(project.root / "exam.jsonl", [{"text": SHORT, "answer": LONG, "id": "q1"}])
    exam = TEXT | {"path": "exam.jsonl", "text": "text", "keep": ["answer", "id"]}
    data = {"source": "chat", "path": "a.jsonl", "keep": ["note"]}
    build(project, exam=exam, data=data | {"decontaminate": {"against": "exam"}})
    assert list(removed(project)) == [f"a.jsonl line {line}" for line in (1, 2, 3)]
    misspelt = {"decontaminate": {"against": "exam", "fields": ["text", "anser"]}}
    with pytest.raises(KilnError, match="names anser"):
        build(project, exam=exam, data=data | misspelt)


def test_a_shared_system_prompt_makes_no_near_copies(project):
    draw = random.Random(0)

    def words(count):
        return " ".join("".join(draw.choices("abcdefgh", k=5)) for _ in range(count))

    system = words(400)
    rows = [{"system": system, "prompt": words(10), "completion": words(10)} for _ in range(20)]
    write_lines(project.root / "a.jsonl", [*rows, rows[3] | {"prompt": "So " + rows[3]["prompt"]}])
    build(project, data={"source": "chat", "path": "a.jsonl", "dedupe": {"near": 0.8}})
    assert list(removed(project)) == ["a.jsonl line 21"]
