import functools
import http.server
import json
import random
import shutil
import threading

import numpy as np
import pytest
import tokenizers

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.schema import Field, text_field
from datakiln.reader.loaders import Loader
from datakiln.transforms.tokenize import Tokenize, encoder, files, resolved
from datakiln.transforms.tokenize.encoder import Encoder
from datakiln.transforms.tokenize.resolved import resolve
from tests.examples import tfds
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.mirror import closed_port, forbid_connections
from tests.tools.project import tree

pytestmark = pytest.mark.slow

BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
VOCABULARY_ONLY = "dslim/bert-base-NER"
WORDS = [
    "The",
    "film",
    "WAS",
    "unbelievably",
    "naïve",
    ",",
    "don't",
    "東京",
    "🙂",
    "[SEP]",
    "<mask>",
    "</s>",
    "\n",
    "\t",
    "007",
    " ",
    "<extra_id_0>",
]
TOY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad"]


def sentences(seed, count=150):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=draw.randint(1, 16))) for _ in range(count)]


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    """The folder of a tokenizer from the Hub."""
    root = tmp_path_factory.mktemp("hub")
    folders = Folders(root / "results", root / "downloads", "")

    def fetched(name):
        step = Tokenize(tokenizer=name)
        for need in step.needs(folders):
            step.meet(need, folders)
        assert step.needs(folders) == []
        return folders.downloads / "tokenizers" / name.replace("/", "--")

    return fetched


@pytest.fixture
def toy(project):
    (project.root / "vocab.txt").write_text("\n".join(TOY))
    return {"tokenizer": "vocab.txt", "max_length": 5}


def assert_same_tokens(folder, reference):
    ours = Encoder(resolve(files.find(folder), "", folder / "downloads"))
    for texts in ([sentences(0)], [sentences(1), sentences(2)]):
        whole = reference(*texts)["input_ids"]
        for length in (8, 15, 32):
            found, truncated = ours.encode(texts, length)
            expected = reference(
                *texts,
                padding="max_length",
                truncation=True,
                max_length=length,
                return_token_type_ids=len(texts) == 2,
            )
            assert {name: column.tolist() for name, column in found.items()} == dict(expected)
            assert truncated.sum() == sum(len(ids) > length for ids in whole)


@pytest.mark.parametrize("name", [BERT, "google-t5/t5-small", ROBERTA, VOCABULARY_ONLY])
def test_the_ids_are_those_of_auto_tokenizer(fetched, tmp_path, name):
    from transformers import AutoTokenizer

    assert_same_tokens(fetched(name), AutoTokenizer.from_pretrained(name, cache_dir=tmp_path))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (BERT, {"tokenizer_class": "BertTokenizer", "do_lower_case": False}),
        (BERT, {"tokenizer_class": "BertTokenizer", "padding_side": "left"}),
        (BERT, {"tokenizer_class": "BertTokenizer", "truncation_side": "left"}),
        (ROBERTA, {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True}),
    ],
)
def test_the_settings_beside_a_tokenizer_count(fetched, tmp_path, name, settings):
    from transformers import AutoTokenizer

    shutil.copy(fetched(name) / "tokenizer.json", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_same_tokens(tmp_path, AutoTokenizer.from_pretrained(tmp_path))


def write_json(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def train_pieces(folder, start, end):
    """A tokenizer.json as those of Llama 2 and Gemma were published."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    special = ["<pad>", "<unk>", start, end]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=90, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(sentences(3), trainer)
    steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = tokenizers.normalizers.Sequence(steps[start == "<bos>" :])
    tokenizer.pre_tokenizer = None
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{start} $A", f"{start} $A {start}:1 $B:1", [(start, 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({"tokenizer_class": "LlamaTokenizer"}, None),
        ({"tokenizer_class": "LlamaTokenizer"}, "mistral"),
        ({}, "gemma2"),
    ],
)
def test_llama_and_gemma(tmp_path, settings, model):
    from transformers import AutoTokenizer

    is_gemma = "emma" in f"{settings} {model}"
    train_pieces(tmp_path, *(("<bos>", "<eos>") if is_gemma else ("<s>", "</s>")))
    write_json(tmp_path, tokenizer_config={"pad_token": "<pad>"} | settings)
    if model:
        write_json(tmp_path, config={"model_type": model})
    assert_same_tokens(tmp_path, AutoTokenizer.from_pretrained(tmp_path))


def test_a_tokenizer_that_adds_no_special_tokens(tmp_path):
    from transformers import AutoTokenizer

    train_pieces(tmp_path, "<s>", "</s>")
    plain = json.loads((tmp_path / "tokenizer.json").read_bytes()) | {"post_processor": None}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
    write_json(tmp_path, tokenizer=plain, tokenizer_config=settings)
    assert_same_tokens(tmp_path, AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize(
    "beside",
    [
        {
            "added_tokens": {"<mask>": 10, "WAS": 11},
            "special_tokens_map": {"additional_special_tokens": ["<mask>", "</s>"]},
        },
        {"tokenizer_config": {"split_special_tokens": True}},
    ],
)
def test_what_lies_beside_a_vocabulary_counts(tmp_path, beside):
    from transformers import AutoTokenizer

    (tmp_path / "vocab.txt").write_text("\n".join([*TOY, "[MASK]", "The", "the", "film"]))
    write_json(tmp_path, config={"model_type": "bert"}, **beside)
    assert_same_tokens(tmp_path, AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize(
    "beside",
    [
        {"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}},
        {"config": {"model_type": "esm"}},
        {"config": {"model_type": "gpt2"}},
    ],
)
def test_a_vocabulary_of_another_class_is_refused(build, project, toy, beside):
    write_json(project.root, **beside)
    with pytest.raises(KilnError, match=r"vocab\.txt is not a tokenizer .* Give a folder"):
        build("text,label\ngood,x\n", tokenize=toy)


def test_a_tokenizer_is_resolved_once_and_its_code_never_runs(build, project, toy, monkeypatch):
    (project.root / "own.py").write_text(f"open({str(project.root / 'ran')!r}, 'w')")
    settings = {"tokenizer_class": "BertTokenizer", "auto_map": {"AutoTokenizer": ["own.T", None]}}
    write_json(project.root, tokenizer_config=settings, config={"theme": "dark"})
    assert build("text,label\ngood,x\n", tokenize=toy)[0]["input_ids"].tolist() == [2, 4, 3, 0, 0]
    assert not (project.root / "ran").exists()
    encoder._load.cache_clear()
    monkeypatch.delattr(resolved, "_ask")
    assert build("text,label\nbad,x\n", tokenize=toy)[0]["input_ids"].tolist() == [2, 5, 3, 0, 0]


def test_offline_the_users_cache_serves(build, project, tmp_path, monkeypatch):
    from huggingface_hub import constants

    model, commit = tmp_path / "cache/models--some--model", "c" * 40
    for name, text in {
        "refs/main": commit,
        f"snapshots/{commit}/vocab.txt": "\n".join(TOY),
    }.items():
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)
    before = tree(model.parent)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(model.parent))
    forbid_connections(monkeypatch)
    dataset = build("text,label\ngood,x\n", tokenize={"tokenizer": "some/model", "max_length": 4})
    assert dataset[0]["input_ids"].tolist() == [2, 4, 3, 0]
    with pytest.raises(KilnError, match=r"HF_HUB_OFFLINE is set, and .*cache does not have it"):
        build(tokenize={"tokenizer": "other/model"})
    assert tree(model.parent) == before


def test_collators_take_tokens_that_are_not_padded(build, project, toy, tmp_path):
    import datasets
    import transformers

    write_json(project.root, tokenizer_config={"tokenizer_class": "BertTokenizer"})
    texts = [["good", "bad good bad good bad", "bad bad"], ["bad", "good", "good"]]
    rows = "".join(f"{a},{b},{n % 2}\n" for n, (a, b) in enumerate(zip(*texts, strict=True)))
    options = {"text_pair": "other", "formats": list(GENERAL_FORMATS), "shuffle": False}
    build(
        "text,other,label\n" + rows, tokenize=toy | {"padding": False, "max_length": 7}, **options
    )
    reference = transformers.AutoTokenizer.from_pretrained(project.root)
    expected = dict(reference(*texts, padding=True, truncation=True, max_length=7))
    fields = [*expected, "label"]
    table = datasets.Dataset.from_parquet(
        "results/d/parquet/train/*.parquet", cache_dir=tmp_path / "cache", columns=fields
    )
    for records in (table, *(project.open("d", format=name) for name in options["formats"])):
        samples = [{name: record[name] for name in fields} for record in records]
        assert [len(sample["input_ids"]) for sample in samples] == [5, 7, 6]
        batch = transformers.DataCollatorWithPadding(reference)(samples)
        assert {name: each.tolist() for name, each in batch.items()} == expected | {
            "labels": [0, 1, 0]
        }
        batch = transformers.DataCollatorForLanguageModeling(reference, mlm=False)(samples)
        assert batch["labels"][0].tolist() == [2, 4, 3, 5, 3, -100, -100]


def test_fetch_gets_the_tokenizer_and_the_build_needs_no_network(project):
    (project.root / "a.csv").write_text("text,label\nHello world,x\n")
    dataset = {"source": "text", "path": "a.csv", "formats": ["parquet"]}
    project.configure(datasets={"d": dataset | {"tokenize": {"tokenizer": BERT, "max_length": 5}}})
    with closed_port() as address:
        no_network = {"HF_ENDPOINT": address}
        refused = project.snakemake("fetch", env=no_network)
        assert not refused.ok
        assert "Traceback" not in refused.output
        assert "downloads/tokenizers/google-bert--bert-base-uncased by hand" in refused.output
        project.build("fetch")
        assert project.snakemake("d_train", env=no_network).ok
    assert project.open("d")[0]["input_ids"].tolist() == [101, 7592, 2088, 102, 0]
    kept = {path.name for path in (project.root / "downloads").glob("tokenizers/*/*")}
    assert kept == {"tokenizer.json", "tokenizer_config.json", "config.json"}


def test_a_model_that_the_hub_lacks_leaves_nothing_behind(project):
    (project.root / "a.csv").write_text("text,label\nHello world,x\n")
    dataset = {"source": "text", "path": "a.csv", "formats": ["parquet"]}
    project.configure(datasets={"d": dataset | {"tokenize": {"tokenizer": "nobody/nothing"}}})
    empty = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), empty) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        refused = project.snakemake("fetch", env={"HF_ENDPOINT": endpoint, "HF_TOKEN": "none"})
        hub.shutdown()
    assert not refused.ok
    assert "Check the name and the revision" in refused.output
    assert not list(project.root.glob("downloads/tokenizers/*"))


def test_text_from_tfds(project, toy):
    schema = {"idx": Field("tensor", "int64"), "sentence": text_field(), "note": text_field()}
    rows = {"idx": np.arange(2), "sentence": ["good", "bad good"], "note": ["a", "b"]}
    tfds.lay_out(project.root / "prepared", "notes/1.0.0", schema, {"train": rows})
    dataset = {"source": "tfds", "name": "notes", "data_dir": "prepared", "tokenize": toy}
    project.configure(datasets={"d": dataset | {"formats": ["parquet"]}})
    with pytest.raises(KilnError, match="cannot choose among"):
        project.build("d_train")
    project.configure(datasets={"d": dataset | {"formats": ["parquet"], "text": "sentence"}})
    project.build("d_train")
    assert project.open("d")[1]["input_ids"].tolist() == [2, 5, 4, 3, 0]


def test_truncation_is_recorded_and_a_large_share_warns(build, toy):
    dataset = build(
        "text,label\ngood bad good,x\nGOOD bad good bad,x\nbad,y\nnew,y\n", tokenize=toy
    )
    assert dataset.read([1, 2])["input_ids"].tolist() == [[2, 4, 5, 4, 3], [2, 5, 3, 0, 0]]
    assert dataset.schema["input_ids"].meta == {"max_length": 5}
    manifest = dataset.manifests[0]
    tokens = dataset.read(range(4))["attention_mask"].sum()
    assert dataset.statistics == {"truncated": 1, "truncated_share": 0.25, "tokens": tokens}
    assert "25% of the texts (1 of 4) were cut to 5 tokens" in manifest.warnings[0]
    assert build(tokenize=toy | {"max_length": 6}).manifests[0].warnings == []


def test_a_pair_of_long_texts(build, toy):
    content = f"text,other,label\n{'good ' * 30_000},{'bad ' * 30_000},x\n"
    record = build(content, text_pair="other", tokenize=toy)[0]
    assert record["input_ids"].tolist() == [2, 4, 3, 5, 3]
    assert record["token_type_ids"].tolist() == [0, 0, 0, 1, 1]


def test_the_tokenizers_content_is_in_the_fingerprint_and_its_path_is_not(build, project, toy):
    toy["tokenizer"] = str(project.root / "vocab.txt")
    first = build("text,label\ngood,x\n", tokenize=toy)
    assert first[0]["input_ids"][1] == 4
    assert str(project.root).encode() not in first.manifests[0].to_bytes()
    assert project.build("d_train").jobs == []
    (project.root / "vocab.txt").write_text("\n".join([*TOY[:4], "bad", "good"]))
    assert build(tokenize=toy)[0]["input_ids"][1] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": "absent/tokenizer.json"}, "no tokenizer at absent/tokenizer.json"),
        ({"tokenizer": "data.csv"}, "data.csv is not a tokenizer"),
        ({"max_length": 2}, "Raise it to 3"),
    ],
)
def test_mistakes_name_their_cure(build, toy, options, message):
    with pytest.raises(KilnError, match=message):
        build("text,label\ngood,x\n", tokenize=toy | options)


def test_a_loader_yields_every_row_each_time(build, toy):
    rows = "".join(f"{TOY[4 + n % 2]},bad,{n % 3}\n" for n in range(25))
    dataset = build("text,other,label\n" + rows, text_pair="other", tokenize=toy, shard_size=10)
    loader = dataset.loader(4)
    assert (loader.batch_size, len(loader)) == (4, 7)
    for _ in range(2):
        inputs, labels = zip(*loader, strict=True)
        assert all(list(batch) == ["input_ids", "attention_mask"] for batch in inputs)
        assert [batch["attention_mask"].shape for batch in inputs] == [(4, 5)] * 6 + [(1, 5)]
        ids = np.concatenate([batch["input_ids"] for batch in inputs])
        assert ids[:, 1].tolist() == [4 + n % 2 for n in range(25)]
        assert np.concatenate(labels).tolist() == [n % 3 for n in range(25)]
    for size in (0, -1, 2.0, "4", True, None):
        with pytest.raises((ValueError, TypeError), match="batch_size"):
            Loader(dataset, size)


def test_a_loader_without_labels_or_without_tokens(build, toy):
    ((_, labels),) = build("text\ngood\nbad\n", label="none", tokenize=toy).loader(8)
    assert labels.tolist() == [-1, -1]
    with pytest.raises(KilnError, match="Add `tokenize`"):
        build(label="none").loader(8)
