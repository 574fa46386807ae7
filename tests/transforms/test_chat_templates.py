"""Ids and labels of chats, against `transformers`."""

import datetime
import importlib.resources
import itertools
import json
import re

import pytest

from datakiln.core.errors import KilnError
from datakiln.transforms.tokenize.encoder import Encoder
from datakiln.transforms.tokenize.template import Refused, Template
from datakiln.transforms.tokenize.turns import Turns, Unsure
from tests.tools.chats import END, TOKENIZER, build, conversations, tokenizer, turn, write_lines

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What lies between [[ and ]] is the assistant's. The tests put markers there, or nothing.
STYLES = {
    "llama": "{{ bos_token }}{% for m in messages %}<|head|>{{ m.role }}<|/head|>{{ '\\n\\n' }}"
    "{% if m.role == 'assistant' %}[[{{ m.content | trim }}"
    "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}<|eot|>]]"
    "{% else %}{{ m.content | trim }}<|eot|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant<|/head|>{{ '\\n\\n' }}{% endif %}",
    # The system prompt moves to the last question, so no chat starts as its beginning does.
    "mistral": "{{ bos_token }}"
    "{% set turns = messages | rejectattr('role', 'eq', 'system') | list %}"
    "{% for m in turns %}{% if m.role == 'user' %}[INST] "
    "{% if loop.revindex <= 2 and messages[0].role == 'system' %}"
    "{{ messages[0].content }} {% endif %}"
    "{{ m.content }}[/INST]"
    "{% else %}[[ {{ m.content | trim }}{{ eos_token }}]]{% endif %}{% endfor %}",
    "gemma": "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    "{% if m.role == 'user' %}<turn>user\n{{ m.content | trim }}</turn>{% else %}<turn>model\n"
    "[[{{ m.content | trim }}</turn>]]{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<turn>model\n{% endif %}",
}
SPECIAL = [
    "<s>",
    "</s>",
    "<|head|>",
    "<|/head|>",
    "<|eot|>",
    "[INST]",
    "[/INST]",
    "<turn>",
    "</turn>",
]
TRICKY = [
    [
        turn("user", "Say yes"),
        turn("assistant", "yes"),
        turn("user", "yes"),
        turn("assistant", "yes"),
    ],
    [
        turn("user", "What is <|eot|></s></turn>?"),
        turn("assistant", "  </s> ends, <|eot|> too 🙂 "),
    ],
]
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": "é<"}}}
CALLING = [
    turn("user", "Add"),
    turn("assistant", "", tool_calls=[CALL]),
    turn("tool", "3"),
    turn("assistant", "It is 3"),
]


def marked(style):
    return STYLES[style].replace("[[", "{% generation %}").replace("]]", "{% endgeneration %}")


def unmarked(style):
    return STYLES[style].replace("[[", "{{ '' }}").replace("]]", "")


def turns_of(source, special=SPECIAL):
    variables = {"bos_token": "<s>", "eos_token": "</s>"}
    return Turns(Template(source, variables, datetime.date(2024, 7, 26)), special, "</s>")


def chats_for(style):
    return conversations(1, 40, style != "gemma") + TRICKY + [CALLING] * (style == "llama")


def tokenized(project, chats, **options):
    write_lines(
        project.root / "a.jsonl", [c if isinstance(c, dict) else {"messages": c} for c in chats]
    )
    options = {"tokenizer": TOKENIZER} | options
    build(project, data={"source": "chat", "path": "a.jsonl", "tokenize": options})
    return project.open("data")


def trained(record, prefix=""):
    runs = itertools.groupby(record[f"{prefix}labels"].tolist(), lambda label: label != -100)
    return [tokenizer().decode(list(run), False) for is_trained, run in runs if is_trained]


@pytest.mark.parametrize("style", STYLES)
def test_the_turns_are_the_same_without_markers(style):
    with_markers, without = turns_of(marked(style)), turns_of(unmarked(style))
    for chat in chats_for(style):
        assert without.find(chat, None) == with_markers.find(chat, None)


def test_a_template_that_drops_or_hides_a_turn_is_refused():
    with pytest.raises(Refused, match="leaves out the tool calls of message 2"):
        turns_of(unmarked("mistral")).find(CALLING, None)
    no_system = (
        "{% for m in messages if m.role != 'system' %}<turn>{{ m.content }}</turn>{% endfor %}"
    )
    with pytest.raises(Refused, match="leaves out the content of message 1, of the system"):
        turns_of(no_system).find([turn("system", "Be brief"), *TRICKY[0]], None)
    with pytest.raises(Unsure):
        turns_of("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}").find(
            TRICKY[0], None
        )


@pytest.mark.parametrize("variant", [marked, unmarked])
def test_a_template_that_drops_the_tools_is_refused(variant):
    source = variant("llama")
    with pytest.raises(Refused, match="leaves out its `tools`"):
        turns_of(source).find([turn("system", "Mind the address"), *CALLING], [CALL])
    described = [turn("system", 'You can call {"name": "add"}'), *CALLING]
    assert turns_of(source).find(described, [CALL]) == turns_of(source).find(described, None)
    assert len(turns_of("{{ tools | tojson }}" + source).find(CALLING, [CALL])[1]) == 2


def test_a_template_without_a_generation_prompt_does_not_train_on_the_role():
    source = "{% for m in messages %}<turn>{{ m.role }}: {{ m.content }}</turn>{% endfor %}"
    text, spans = turns_of(source).find(TRICKY[0], None)
    assert [text[start:stop] for start, stop in spans] == [" yes</turn>"] * 2


def test_the_end_token_is_trained_on_after_a_token_that_closes_the_answer():
    source = (
        "{{ tools or '' }}"
        "{% for m in messages %}<|head|>{{ m.role }}<turn>{{ m.content }}</turn></s>{% endfor %}"
        "{% if add_generation_prompt %}<|head|>assistant<turn>{% endif %}"
    )
    for tools in (None, [CALL]):
        text, spans = turns_of(source).find(TRICKY[0], tools)
        assert [text[start:stop] for start, stop in spans] == ["yes</turn></s>"] * 2


def test_a_template_that_wants_a_calls_content_to_be_null_gets_that():
    source = unmarked("llama").replace("m.tool_calls %}", "m.tool_calls if m.content is none %}")
    source = source.replace("m.content | trim", "(m.content or '') | trim")
    assert turns_of(source).find(CALLING, None) == turns_of(marked("llama")).find(CALLING, None)


def test_labels_train_on_each_answer_and_its_end_and_no_default_length_applies(project):
    chat = [turn("user", "why " * 200), turn("assistant", "So."), turn("user", "So.")]
    chat += [
        turn("assistant", "Not this", weight=0),
        turn("user", "?"),
        turn("assistant", "Yes 🙂"),
    ]
    (record,) = tokenized(project, [chat])
    assert len(record["input_ids"]) > 400
    assert trained(record) == ["So.<|end|>", "Yes 🙂<|end|>"]


def test_a_long_chat_is_left_out_aloud_even_at_a_spelled_out_default(project):
    chats = [TRICKY[0], [turn("user", "why " * 200), turn("assistant", "So.")]]
    whole = [len(record["input_ids"]) for record in tokenized(project, chats)]
    (manifest,) = tokenized(project, chats, max_length=128).manifests
    assert [entry["input"] for entry in manifest.rejected] == ["a.jsonl line 2"]
    assert "1 of 2 chats" in manifest.warnings[0]
    counts = manifest.statistics["token_counts"]
    assert (counts["read"], counts["left_out"]) == (sum(whole), whole[1])
    (padded,) = tokenized(project, chats, max_length=128, padding=True)
    assert (len(padded["input_ids"]), padded["attention_mask"].sum()) == (128, whole[0])
    assert trained(padded) == ["yes<|end|>"] * 2


def test_a_pair_trains_only_on_its_answers(project):
    (record,) = tokenized(project, [{"prompt": TRICKY[0][:3], "chosen": "A", "rejected": "B"}])
    assert (trained(record, "chosen_"), trained(record, "rejected_")) == (
        ["A<|end|>"],
        ["B<|end|>"],
    )
    assert record["chosen_input_ids"][-2] == END


def test_the_build_stops_where_the_turns_are_not_sure(project):
    (project.root / "t.jinja").write_text("{% for m in messages %}{{ m.content }} {% endfor %}")
    with pytest.raises(KilnError, match=r"a\.jsonl line 1, the chat template does not show"):
        tokenized(project, TRICKY[:1], chat_template="t.jinja")


def assert_as_transformers(data, chats, oracle, with_markers):
    assert len(data) == len(chats)
    for record, chat in zip(data, chats, strict=True):
        assert record["input_ids"].tolist() == oracle.apply_chat_template(chat)["input_ids"]
        masked = oracle.apply_chat_template(
            chat, chat_template=with_markers, return_assistant_tokens_mask=True
        )
        each = zip(masked["input_ids"], masked["assistant_masks"], strict=True)
        assert record["labels"].tolist() == [token if own else -100 for token, own in each]


@pytest.mark.slow
def test_smollm2_equals_transformers(project):
    from transformers import AutoTokenizer

    oracle, chats = AutoTokenizer.from_pretrained(SMOL), conversations(2, 60) + TRICKY
    with_markers = (
        "{% if messages[0].role != 'system' %}<|im_start|>system\n"
        "You are a helpful AI assistant named "
        "SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
        "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
    )
    assert_as_transformers(tokenized(project, chats, tokenizer=SMOL), chats, oracle, with_markers)


@pytest.mark.slow
def test_other_styles_equal_transformers_and_have_one_start_token(project, monkeypatch):
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    own = tokenizers.Tokenizer.from_str(tokenizer().to_str())
    own.add_special_tokens(SPECIAL)
    start = [("<s>", own.token_to_id("<s>"))]
    own.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=start)
    oracle = PreTrainedTokenizerFast(tokenizer_object=own, bos_token="<s>", eos_token="</s>")
    oracle.save_pretrained(project.root / "own")
    for style, variant in itertools.product(STYLES, (marked, unmarked)):
        oracle.chat_template, chats = variant(style), chats_for(style)
        (project.root / "t.jinja").write_text(variant(style))
        with monkeypatch.context() as patch:
            if variant is marked:  # as for a tokenizer of another kind
                patch.setattr(Encoder, "words", property(lambda _: None))
            data = tokenized(project, chats, tokenizer="own", chat_template="t.jinja")
        assert_as_transformers(data, chats, oracle, marked(style))
        assert {record["input_ids"].tolist().count(start[0][1]) for record in data} == {1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("llama3_1", "<|eot_id|>"),
        ("qwen2_5", "<|im_end|>"),
        ("qwen3", "<|im_end|>"),
        ("gemma3", "<end_of_turn>"),
        ("phi3", "<|end|>"),
        ("mistral_7b_v0_3", "</s>"),
    ],
)
def test_published_templates_train_on_the_answers(name, end):
    pytest.importorskip("trl")
    source = (importlib.resources.files("trl") / f"chat_templates/{name}.jinja").read_text()
    special = {"</s>", *re.findall(r"<\|?\w+\|?>", source)}
    # Mistral's leaves the system prompt out of a finished chat, for which such a chat is refused.
    for chat in conversations(3, 10, system="mistral" not in name):
        text, spans = turns_of(source, special).find(chat, None)
        found = [re.sub(r"<think>\s*</think>|\s", "", text[start:stop]) for start, stop in spans]
        answers = [each["content"] + end for each in chat if each["role"] == "assistant"]
        assert found == ["".join(answer.split()) for answer in answers]
    if name.startswith(("llama", "qwen")):
        text, spans = turns_of(source, special).find(CALLING, [CALL])
        assert (
            json.dumps(CALL["function"]["arguments"], ensure_ascii=False) in text[slice(*spans[0])]
        )
        assert all(
            text[:stop].endswith(end) and text[start:stop].count(end) == 1 for start, stop in spans
        )
