"""Which texts are near copies: edited ones are, and those that share a template are not."""

import random
import string
import tracemalloc

import numpy as np
import pytest

from datakiln.core.schema import Field
from datakiln.pipeline.copies import clusters, originals, scratch, sign, words
from datakiln.pipeline.copies.scratch import Scratch
from datakiln.reports.audit.copies import find_copies
from tests.pipeline.test_copies import of_texts


@pytest.fixture
def dice():
    return random.Random(0)


def word(dice):
    return "".join(dice.choices(string.ascii_lowercase, k=dice.randint(4, 9)))


def passage(dice, length):
    """One word in four is a common one."""
    common = ["the", "of", "a", "and", "to", "in"]
    return [dice.choice(common) if dice.random() < 0.25 else word(dice) for _ in range(length)]


def replaced(dice, text, count=1):
    places = dice.sample(range(len(text)), count)
    return [word(dice) if at in places else each for at, each in enumerate(text)]


def removed(texts):
    """The rows that `dedupe: near` would take out."""
    texts = [text if isinstance(text, str) else " ".join(text) for text in texts]
    return np.flatnonzero(originals(of_texts(texts), True) != np.arange(len(texts))).tolist()


@pytest.mark.parametrize("rows", [2, 3, 10, 300])
@pytest.mark.parametrize("own", [3, 8, 60])
@pytest.mark.parametrize("shared", [20, 400])
def test_boilerplate_before_after_or_around_makes_no_copies(dice, shared, own, rows):
    texts = []
    for cut in (0, shared // 2, shared):
        fixed = passage(dice, shared)
        texts += [fixed[:cut] + [word(dice) for _ in range(own)] + fixed[cut:] for _ in range(rows)]
    assert removed(texts) == []


@pytest.mark.parametrize("rows", [2, 5, 300])
def test_problems_that_differ_in_a_number_are_no_copies(dice, rows):
    prompt = " ".join(passage(dice, 200))
    forms = ["what is 7+{}?", "Tom has {} apples and eats 2.", "小明有{}个苹果", "x = -0.{}"]
    assert removed([f"{prompt} {form.format(k)}" for form in forms for k in range(rows)]) == []


@pytest.mark.parametrize(("rows", "slots"), [(3, 1), (2, 3), (4, 2), (20, 1), (2000, 1)])
def test_a_template_filled_with_words_makes_no_copies(dice, rows, slots):
    texts = []
    for _ in range(3):
        form, places = passage(dice, 30), dice.sample(range(30), slots)
        for _ in range(rows):
            texts.append([word(dice) if at in places else each for at, each in enumerate(form)])
    assert removed(texts) == []


def test_one_word_makes_another_question(dice):
    questions = [f"What is the capital of {land}?" for land in ("France", "Peru")]
    assert removed(questions) == []
    assert removed([questions[0], questions[0].replace("capital", "capitel")]) == [1]
    prompt = " ".join(passage(dice, 60))
    questions += ["Who wrote Emma?", "Name a red fruit.", "How do bees find their way home?"]
    assert removed([f"{prompt} {question}" for question in questions]) == []


@pytest.mark.parametrize("rows", [12, 150])
def test_slots_with_few_values_make_no_copies(dice, rows):
    form = "{} went to the {} early in the morning to buy some {}, and then {} walked home again"
    values = ["Ann Bob Cem Dee Eva", "shop market mall fair", "pears milk nails tea", "he she"]
    texts = {form.format(*(dice.choice(each.split()) for each in values)) for _ in range(rows)}
    assert removed(sorted(texts)) == []


@pytest.mark.parametrize(("length", "edits"), [(15, 1), (40, 1), (100, 3), (400, 15), (3000, 60)])
def test_edited_words_make_a_copy(dice, length, edits):
    texts = [passage(dice, length) for _ in range(100)]
    found = removed(texts + [replaced(dice, text, edits) for text in texts])
    assert len(found) >= 97
    assert min(found) >= 100


def test_typos_case_and_punctuation_make_a_copy():
    text = "In 1995 the well-known potter (who didn't sign) fired twelve bowls, and sold them all."
    for copy in (
        text.upper(),
        "In (1995) the well known potter who didnt sign fired twelve bowls and sold them all",
        text.replace("potter", "poter").replace("twelve", "twleve").replace("sold", "solt"),
        text.replace("fired twelve", "twelve fired"),
        f"Reposted from elsewhere: {text} Read the rest here",
    ):
        assert removed([text, copy]) == [1], copy


def test_a_copy_is_found_among_the_texts_of_its_template(dice):
    prompt = passage(dice, 300)
    chats = [prompt + passage(dice, 25) for _ in range(500)]
    copies = [prompt + replaced(dice, chat[300:]) for chat in chats[:20]]
    assert removed(chats + copies) == [*range(500, 520)]
    sums = [f"Work this out in your head and give the result: {k} + {3 * k}" for k in range(200)]
    assert removed([*sums, sums[7].replace("head", "haed")]) == [200]


@pytest.mark.parametrize("count", [6, 40, 400])
def test_many_edited_copies_leave_one(dice, count):
    text = passage(dice, 40)
    assert removed([replaced(dice, text) for _ in range(count)]) == [*range(1, count)]


def test_a_chat_is_compared_as_one_text(dice):
    prompt, answer = (" ".join(passage(dice, length)) for length in (100, 30))
    chats = [[prompt, " ".join(passage(dice, 8)), answer] for _ in range(5)]
    chats += [[prompt, chats[2][1], f"Sure! {answer}"], [], [""]]
    batch = {"messages/content": chats, "messages/role": [["user"] * len(c) for c in chats]}
    signatures = sign(batch, dict.fromkeys(batch, Field("text", "str", depth=1)), list(batch))
    assert originals(signatures, True).tolist() == [0, 1, 2, 3, 4, 2, 6, 7]


def test_a_signature_depends_on_no_batch_and_on_no_cut(dice, monkeypatch):
    extras = ["12.5", "- 3", "Straße", "电影太慢了", "\ud800", "don't", "\0", "(4+5)%"]
    texts = ["", "7", "...", "-"]
    for length in (1, 5, 3000, 40, 900):
        texts.append(" ".join(f"{word(dice)} {dice.choice(extras)}" for _ in range(length)))
    together = of_texts(texts)
    assert together.tobytes() == b"".join(of_texts([text]).tobytes() for text in texts)
    monkeypatch.setattr(words, "_PIECE", 500)
    assert of_texts(texts).tobytes() == together.tobytes()


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_document_takes_little_more_memory_than_itself(dice):
    text = " ".join(passage(dice, 1000)) * 1000
    assert peak_bytes(lambda: of_texts([text])) < 5 * len(text)


def test_a_search_in_files_holds_no_array_of_all_samples(tmp_path):
    def search(count):
        values = {"x": np.arange(count) % (count - 5)}
        schema = {"x": Field("tensor", "int64")}
        signatures = sign(values, schema, ["x"])
        found = []
        peak = peak_bytes(lambda: found.extend(find_copies(signatures, {"a": count}, files)))
        assert found[0]["pairs"].tolist() == [[k, count - 5 + k] for k in range(5)]
        return peak

    files = Scratch(tmp_path)
    assert search(1_500_000) < 1.5 * search(150_000)
    assert list(tmp_path.iterdir()) == []


def test_files_and_the_order_of_rows_change_no_match(dice, tmp_path, monkeypatch):
    texts = [passage(dice, 20) for _ in range(150)]
    texts += [replaced(dice, dice.choice(texts), dice.randrange(3)) for _ in range(300)]
    signatures, order = of_texts([*map(" ".join, texts)]), np.random.RandomState(0).permutation(450)
    expected = clusters(signatures, True)
    assert 150 <= len(set(expected)) < 300
    monkeypatch.setattr(scratch, "_KEPT_IN_MEMORY", 100)
    assert clusters(signatures, True, tmp_path).tolist() == expected.tolist()
    assert originals(signatures, True, tmp_path).tolist() == originals(signatures, True).tolist()
    shuffled = clusters(signatures[order], True)
    assert (
        len({*zip(expected[order], shuffled, strict=True)}) == len({*expected}) == len({*shuffled})
    )
