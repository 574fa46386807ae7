import collections
import itertools
import random
from unittest import mock

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from datakiln.pipeline import row_plans
from datakiln.transforms.tokenize.encoder import Encoder
from tests.tools.chats import (
    END,
    TOKENIZER,
    build,
    conversations,
    documents,
    tokenizer,
    unpacked,
    write_lines,
)
from tests.tools.project import Project, tree

TOKENIZE = {"tokenize": {"tokenizer": TOKENIZER}}
TEXT = {"source": "text", "path": "in", "label": "none", **TOKENIZE}
CHAT = {"source": "chat", "path": "in", **TOKENIZE}


def write_documents(project, seed, count=40):
    texts = documents(seed, count)
    write_lines(project.root / f"in/{seed}.jsonl", [{"text": text} for text in texts])
    return texts


def write_chats(project, seed, count=40):
    write_lines(
        project.root / f"in/{seed}.jsonl", [{"messages": c} for c in conversations(seed, count)]
    )


def texts_in(data):
    stream = [token for sequence in unpacked(data) for token in sequence]
    return tokenizer().decode(stream, False).split("<|end|>")[:-1]


def assert_adds_up(data):
    statistics = data.manifests[0].statistics
    counts = statistics["token_counts"]
    assert statistics["tokens"] == sum(len(row["input_ids"]) for row in data)
    assert (
        statistics["tokens"]
        == counts["read"] + counts["added"] + counts["padding"] - counts["left_out"]
    )
    return counts


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_has_every_token_once(seed):
    draw = random.Random(seed)
    length = draw.randint(2, 40)
    lengths = np.array([draw.randint(1, length) for _ in range(draw.randint(1, 80))])
    whole = row_plans.best_fit(lengths, length, seed)
    assert sorted(whole.sample) == list(range(len(lengths)))
    filled = np.sort(np.add.reduceat(lengths[whole.sample], whole.bounds[:-1]))
    assert filled[-1] <= length
    assert len(filled) == 1 or filled[0] + filled[1] > length

    lengths *= draw.randint(1, 4)
    plan = row_plans.cut(lengths, length)
    tokens = [
        (k, at) for k, start, stop in zip(*plan[:3], strict=True) for at in range(start, stop)
    ]
    assert tokens == [(k, at) for k, size in enumerate(lengths) for at in range(size)]
    assert set(np.add.reduceat(plan.stop - plan.start, plan.bounds[:-1])[:-1]) <= {length}


@pytest.mark.parametrize(("seed", "length"), [(0, 7), (1, 64), (2, 5000)])
def test_packed_documents_unpack_into_their_texts(project, seed, length):
    texts = write_documents(project, seed)
    build(project, data=TEXT | {"pack": {"length": length}, "shard_size": 90})
    data = project.open("data")
    assert texts_in(data) == texts
    assert {len(row["input_ids"]) for row in list(data)[:-1]} <= {length}
    assert all(END not in sequence[:-1] for sequence in unpacked(data))
    assert assert_adds_up(data)["added"] == len(texts)


@pytest.mark.parametrize("pad", [False, True])
def test_packed_chats_are_whole_or_listed(project, pad):
    write_chats(project, 0)
    build(project, one=CHAT, data=CHAT | {"pack": {"length": 150, "pad": pad}})
    data, chats = project.open("data"), list(project.open("one"))
    fitting = [
        (c["input_ids"].tolist(), c["labels"].tolist()) for c in chats if len(c["labels"]) <= 150
    ]
    found = list(zip(unpacked(data), unpacked(data, "labels"), strict=True))
    padding = [each for each in found if set(each[0]) == {0} and set(each[1]) == {-100}]
    assert sorted(found) == sorted(fitting + padding)
    assert len(data.manifests[0].rejected) == len(chats) - len(fitting) > 0
    counts = assert_adds_up(data)
    assert counts["read"] == sum(len(chat["input_ids"]) for chat in chats)
    assert counts["trained"] == sum((row["labels"] != -100).sum() for row in data)
    assert counts["padding"] == sum(len(ids) for ids, _ in padding)
    assert bool(padding) == pad


@pytest.mark.slow
def test_no_row_mixes_two_splits_and_jobs_change_no_byte(tmp_path):
    projects = [Project(tmp_path / name) for name in "ab"]
    for project, jobs in zip(projects, (1, 3), strict=True):
        texts = write_documents(project, 0) + write_documents(project, 1)
        options = TEXT | {"holdout": {"val": 0.25}, "shard_size": 9, "resources": {"jobs": jobs}}
        outcome = build(project, data=options | {"pack": {"length": 50}})
    assert len(outcome.ran("filter_rows")) == 3
    assert tree(projects[0].results) == tree(projects[1].results)
    train, val = (texts_in(project.open("data", split)) for split in ("train", "val"))
    assert (len(val), sorted(train + val)) == (20, sorted(texts))


@pytest.mark.parametrize("kind", ["text", "chat"])
def test_nothing_old_is_tokenized_again(project, kind):
    options, write = (TEXT, write_documents) if kind == "text" else (CHAT, write_chats)

    def tokenized(length):
        tokenize = {"tokenizer": TOKENIZER, "max_length": length}
        with mock.patch.object(
            Encoder, "by_words", autospec=True, side_effect=Encoder.by_words
        ) as spy:
            build(project, data=options | {"pack": {"length": length}, "tokenize": tokenize})
        return sum(len(call.args[1]) for call in spy.call_args_list)

    write(project, 1)
    assert tokenized(100) == 40
    assert tokenized(300) == 0
    write(project, 0, 5)
    assert tokenized(300) == 5
    grown = tree(project.results / "data")
    other = Project(project.root / "other")
    write(other, 1), write(other, 0, 5)
    tokenize = {"tokenizer": TOKENIZER, "max_length": 300}
    build(other, data=options | {"pack": {"length": 300}, "tokenize": tokenize})
    assert tree(other.results / "data") == grown


def test_what_cannot_be_packed_is_refused(project):
    write_lines(project.root / "in/a.jsonl", [{"text": text} for text in documents(0, 20, 200)])
    unpadded = {"tokenizer": TOKENIZER, "padding": False}
    plain = {key: value for key, value in TEXT.items() if key != "tokenize"}
    again = {"source": "datasets", "from": "first"}
    pack = {"pack": {"length": 50}}
    for first, data, reason in [
        (plain, plain | pack, "needs `input_ids`"),
        (TEXT, again | pack, "would join padded samples"),
        (TEXT, again | {"steps": [{"select": "input_ids"}]} | pack, "would join padded samples"),
        (TEXT | {"tokenize": unpadded}, again | pack, "at 128 tokens before `pack`"),
        (TEXT | pack, again | {"holdout": {"val": 0.2}}, "holdout of packed rows"),
    ]:
        with pytest.raises(KilnError, match=reason):
            build(project, first=first, data=data)


def test_a_step_after_tokenize_brings_back_no_default_length(project):
    texts = documents(0, 20, longest=200)
    write_lines(project.root / "in/a.jsonl", [{"text": text} for text in texts])
    plain = {key: value for key, value in TEXT.items() if key != "tokenize"}
    steps = [TOKENIZE, {"select": "input_ids"}]
    build(project, data=plain | {"steps": steps, "pack": {"length": 50}})
    assert sorted(texts_in(project.open("data"))) == sorted(texts)


def test_a_copy_in_another_split_is_named(project):
    write_documents(project, 0)
    write_lines(project.root / "test.jsonl", [{"text": documents(0, 1)[0]}])
    paths = {"path": {"train": "in", "test": "test.jsonl"}, "pack": {"length": 50}}
    assert (
        "train has a copy of 1 sample of test"
        in build(project, "data_test", data=TEXT | paths).output
    )


def test_a_mixture_does_not_count_the_padding_of_packed_rows(project):
    write_chats(project, 0, 9)
    write_documents(project, 1, 9)
    pack = {"pack": {"length": 400, "pad": True}}
    sets = {
        "talk": CHAT | pack | {"path": "in/0.jsonl"},
        "web": TEXT | pack | {"path": "in/1.jsonl"},
    }
    blends = {
        f"{name}_mix": {"source": "datasets", "from": {name: 1}, "mix": {"by": "tokens"}}
        for name in sets
    }
    build(project, **sets, **blends)
    for name in sets:
        statistics = project.open(name).manifests[0].statistics
        padding = statistics["token_counts"]["padding"]
        drawn = project.open(f"{name}_mix").manifests[0].about["mix"]["train"][name]
        assert padding and drawn["tokens"] == statistics["tokens"] - padding


@pytest.mark.slow
def test_a_mixture_keeps_its_weights_its_splits_and_its_seed(project):
    sets = {}
    for name, seed, count in (("web", 0, 200), ("code", 1, 20)):
        write_documents(project, seed, count)
        tokenize = {"tokenizer": TOKENIZER, "padding": False, "max_length": 1000}
        sets[name] = TEXT | {
            "path": f"in/{seed}.jsonl",
            "tokenize": tokenize,
            "holdout": {"val": 0.2},
        }
    mix = {"by": "tokens", "total": 10_000}
    blend = {"source": "datasets", "from": {"web": 0.7, "code": 0.3}, "mix": mix}
    reseeded, packed = blend | {"mix": mix | {"seed": 1}}, blend | {"pack": {"length": 64}}
    targets = "blend_train", "blend_val", "reseeded_train", "packed_train"
    build(project, *targets, blend=blend, reseeded=reseeded, packed=packed, **sets)
    for split in ("train", "val"):
        data = project.open("blend", split)
        drawn = collections.Counter(record["text"] for record in data)
        facts = data.manifests[0].about["mix"][split]
        for name in sets:
            own = {r["text"]: len(r["input_ids"]) for r in project.open(name, split)}
            times = [drawn.pop(text, 0) for text in own]
            tokens = int(np.dot(times, list(own.values())))
            assert max(times) - min(times) <= 1
            assert facts[name]["tokens"] == tokens
            assert facts[name]["repeats"] == round(tokens / sum(own.values()), 3)
            assert (
                abs(tokens - 10_000 * facts[name]["weight"]) < 80
                if split == "train"
                else max(times) == 1
            )
        assert not drawn
    texts = [record["text"] for record in project.open("blend", "train")]
    assert len(list(itertools.groupby(text[5] for text in texts))) > 20
    assert texts_in(project.open("packed", "train")) == texts
    assert {record["text"] for record in project.open("reseeded", "train")} != set(texts)


@pytest.mark.slow
def test_the_figures_and_the_report_show_the_tokens(project):
    write_chats(project, 0)
    blend = {"source": "datasets", "from": {"one": 1}, "pack": {"length": 400}}
    build(project, "all", "report", one=CHAT, blend=blend)
    page = (project.results / "report.html").read_text()
    tokens = project.open("one").manifests[0].statistics["tokens"]
    assert page.count(f'<td class="n">{tokens:,}') == 5  # all and read of both, and the mixture's
    assert page.count('<svg class="lengths"') == 2
    for name, kind in (("one", b"chats"), ("blend", b"packed")):
        assert kind in (project.results / f"figures/{name}.png").read_bytes()[:400]


@pytest.mark.slow
def test_trl_trains_on_the_parquet_and_a_row_has_the_loss_of_its_chats(project):
    trl = pytest.importorskip("trl")
    import datasets
    import torch
    import transformers
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    write_chats(project, 0, 24)
    options, pack = CHAT | {"formats": ["parquet"]}, {"pack": {"length": 512}}
    raw = {key: value for key, value in options.items() if key != "tokenize"}
    build(project, raw=raw, plain=options, packed=options | pack)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=450, num_hidden_layers=1, initializer_range=0.5, use_cache=False, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    tables = {}
    for name in ("raw", "plain", "packed"):
        files, cache = f"{project.results}/{name}/parquet/train/*.parquet", str(project.root / "hf")
        tables[name] = datasets.load_dataset("parquet", data_files=files, cache_dir=cache)["train"]
        settings = {
            "max_steps": 2,
            "per_device_train_batch_size": 2,
            "use_cpu": True,
            "bf16": False,
        }
        arguments = trl.SFTConfig(str(project.root / "out"), save_strategy="no", **settings)
        processor = transformers.PreTrainedTokenizerFast.from_pretrained(TOKENIZER)
        trainer = trl.SFTTrainer(
            model, arguments, train_dataset=tables[name], processing_class=processor
        )
        assert 0 < trainer.train().training_loss < 100
        assert trainer.state.global_step == 2

    def total_loss(rows):
        batch = DataCollatorForLanguageModeling(pad_token_id=0)(rows)
        inputs = {key: batch[key] for key in ("input_ids", "position_ids") if key in batch}
        logits = model.eval()(**inputs, use_cache=False).logits[0, :-1]
        return torch.nn.functional.cross_entropy(
            logits, batch["labels"][0, 1:], reduction="sum"
        ).item()

    assert len(tables["packed"]) < len(tables["plain"]) / 2
    packed, plain = (sum(total_loss([row]) for row in tables[name]) for name in ("packed", "plain"))
    assert packed == pytest.approx(plain, rel=1e-5)
