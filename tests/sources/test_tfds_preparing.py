"""The real TFDS builders, with their downloads on loopback."""

import hashlib
import io
import os
import signal
import tarfile
import threading
import zipfile

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from tests.examples.tfds import SCHEMA, batch, lay_out
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.mirror import Mirror, closed_port, forbid_connections
from tests.tools.project import tree
from tests.tools.real_tfds import real_tfds

pytestmark = pytest.mark.slow


def packed(name, files):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


ARCHIVES = {
    "aclImdb_v1.tar.gz": {
        "aclImdb/train/pos/0_9.txt": "A joy, naïvely.",
        "aclImdb/train/neg/0_1.txt": "Dull.",
        "aclImdb/train/unsup/0_0.txt": "Who knows?",
        "aclImdb/test/pos/0_8.txt": "Fine.",
    },
    "ag_news_csv.tar.gz": {
        "ag_news_csv/train.csv": '"2","Cup","A win, at last"\n"4","Chips","Smaller still"\n',
        "ag_news_csv/test.csv": '"1","Talks","They go on"\n',
    },
    "SST-2.zip": {
        "SST-2/train.tsv": "sentence\tlabel\nwarm\t1\ncold\t0\n",
        "SST-2/dev.tsv": "sentence\tlabel\nbright\t1\n",
        "SST-2/test.tsv": "index\tsentence\n0\tsecret\n",
    },
    "CoLA.zip": {
        "CoLA/train.tsv": "a\t1\t\tShe ran.\na\t0\t*\tRan she the.\n",
        "CoLA/dev.tsv": "a\t1\t\tHe sat.\n",
        "CoLA/test.tsv": "index\tsentence\n0\tThey left.\n",
    },
}
FILES = {name: packed(name, files) for name, files in ARCHIVES.items()}


@pytest.fixture
def stand_ins(monkeypatch):
    """Have the real builders expect the stand-in archives."""
    tfds = real_tfds()
    for name in ("imdb_reviews", "ag_news_subset", "glue"):
        known = tfds.builder_cls(name).url_infos
        for url, info in known.items():
            if data := FILES.get(info.filename):
                checksum = hashlib.sha256(data).hexdigest()
                ours = type(info)(tfds.core.utils.Size(len(data)), checksum, info.filename)
                monkeypatch.setitem(known, url, ours)
                monkeypatch.setitem(tfds.core.download.checksums.get_all_url_infos(), url, ours)


def source(name, mirror, **options):
    return {"source": "tfds", "name": name, "mirror": mirror, "formats": ["parquet"], **options}


def pairs(dataset):
    assert list(dataset.schema) == ["text", "label"]
    return {record["text"]: dataset.class_names[record["label"]] for record in dataset}


def test_the_four_text_sets_need_no_network_after_fetch(project, stand_ins, monkeypatch):
    names = {
        "imdb": "imdb_reviews",
        "news": "ag_news_subset",
        "sst2": "glue/sst2",
        "cola": "glue/cola",
    }
    with Mirror(FILES) as mirror:
        datasets = {key: source(name, mirror.url) for key, name in names.items()}
        datasets["again"] = source("glue/sst2", mirror.url, splits=["validation"])
        assert project.configure(datasets=datasets).build("fetch").ran("prepare_input") == []
    assert sorted(name for name, _ in mirror.requests) == sorted(FILES)
    forbid_connections(monkeypatch)
    run = project.build(*(f"{key}_train" for key in names), "again_validation")
    assert (run.ran("fetch_input"), len(run.ran("prepare_input"))) == ([], 4)
    assert {key: pairs(project.open(key, "train")) for key in names} == {
        "imdb": {"A joy, naïvely.": "pos", "Dull.": "neg"},
        "news": {"A win, at last": "Sports", "Smaller still": "Sci/Tech"},
        "sst2": {"warm": "positive", "cold": "negative"},
        "cola": {"She ran.": "acceptable", "Ran she the.": "unacceptable"},
    }
    project.build("sst2_test", "imdb_unsupervised")
    for unlabelled in (project.open("sst2", "test"), project.open("imdb", "unsupervised")):
        assert unlabelled[0]["label"] == -1
        assert not unlabelled.manifests[0].labelled
    assert not list(project.root.glob("downloads/tfds/.preparing*"))
    theirs = real_tfds().load("glue/cola", split="train", data_dir="downloads/tfds", download=False)
    assert len(list(theirs)) == 2


def test_a_name_alone_means_all_its_configs(project, stand_ins, monkeypatch):
    glue = real_tfds().builder_cls("glue")
    monkeypatch.setattr(glue, "BUILDER_CONFIGS", glue.BUILDER_CONFIGS[:2])
    with Mirror(FILES) as mirror:
        project.configure(datasets={"one": source("glue/sst2", mirror.url)}).build("one_test")
        before = tree("downloads/tfds/glue/sst2")
        project.configure(datasets={"glue": source("glue", mirror.url)}).build("glue_validation")
    assert [name for name, _ in mirror.requests] == ["SST-2.zip", "CoLA.zip"]
    assert tree("downloads/tfds/glue/sst2") == before
    assert pairs(project.open("glue", "validation", config="sst2")) == {"bright": "positive"}
    assert pairs(project.open("glue", "validation", config="cola")) == {"He sat.": "acceptable"}
    assert project.build("glue_validation").jobs == []


def test_a_name_with_no_builder_means_its_prepared_configs(project, monkeypatch):
    forbid_connections(monkeypatch)
    for config, splits in (("small", ["train"]), ("large", ["train", "test"])):
        lay_out(
            project.root / "data", f"pets/{config}/1.0.0", SCHEMA, dict.fromkeys(splits, batch(3))
        )
    before = tree("data")
    project.configure(datasets={"pets": source("pets", None, data_dir="data")}).build("pets_train")
    assert sorted(os.listdir("results/pets/parquet")) == ["large", "small"]
    assert tree("data") == before


def test_files_placed_by_hand(project, stand_ins, monkeypatch):
    archive = project.root / "by hand/SST-2.zip"
    archive.parent.mkdir()
    with closed_port() as gone:
        project.configure(datasets={"sst2": source("glue/sst2", gone, manual_dir="by hand")})
        with pytest.raises(KilnError, match=r"downloads/tfds/downloads/glue/SST-2\.zip by hand"):
            project.build("sst2_train")
    forbid_connections(monkeypatch)
    archive.write_bytes(b"<html>")
    with pytest.raises(KilnError, match=r"(?s)by hand/SST-2\.zip.*wrong checksum.*Replace"):
        project.build("sst2_train")
    archive.write_bytes(FILES["SST-2.zip"])
    project.build("sst2_train")
    assert len(project.open("sst2", "train")) == 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("imdb_review", "did you mean imdb_reviews"),
        ("glue/sst", "did you mean sst2"),
        ("mnist/big", "give the name alone"),
        ("glue/sst2:9.0.0", "9.0.0"),
        ("imagenet2012", "(?s)Manual directory.*ILSVRC2012"),
    ],
)
def test_what_cannot_be_prepared(project, monkeypatch, name, words):
    forbid_connections(monkeypatch)
    with pytest.raises(KilnError, match=words):
        project.configure(datasets={"set": source(name, "no mirror")}).build("set")


BUILDER = """
import os, signal
import tensorflow_datasets as tfds
from .words import WORDS

class Builder(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict({"word": tfds.features.Text()}),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(dl_manager.download("URL/ending.txt"))}

    def _generate_examples(self, path):
        for number, word in enumerate(WORDS):
            if "KILL" in os.environ:
                os.kill(os.getpid(), signal.SIGKILL)
            yield number, {"word": word + path.read_text()}
"""


def own_builder(project, server, words):
    folder = project.root / "my_words"
    folder.mkdir(exist_ok=True)
    (folder / "my_words_dataset_builder.py").write_text(BUILDER.replace("URL", server.url))
    (folder / "words.py").write_text(f"WORDS = {words!r}")
    options = {"source": "tfds", "builder": "my_words", "formats": ["npz"]}
    return project.configure(datasets={"mine": options})


def test_a_builder_of_ones_own_is_prepared_again_when_it_changes(project):
    with Mirror({"ending.txt": b"s"}) as server:
        for words in (["cat", "dog"], ["owl"]):
            own_builder(project, server, words).build("mine_train")
            assert [r["word"] for r in project.open("mine", "train")] == [w + "s" for w in words]
        assert project.build("mine_train").jobs == []
        with pytest.raises(KilnError, match=r"my_words_dataset_builder.py line \d+\): TypeError"):
            own_builder(project, server, [1]).build("mine_train")
    assert len(server.requests) == 1
    assert sorted(os.listdir("my_words")) == ["my_words_dataset_builder.py", "words.py"]


def test_snakemake_finishes_a_preparation_that_was_killed(project):
    with Mirror({"ending.txt": b"s"}) as server:
        own_builder(project, server, ["cat"]).build("fetch")
    assert not project.snakemake("mine_train", env={"KILL": signal.SIGKILL.name}).ok
    assert list(project.root.rglob(".preparing*"))
    run = project.snakemake("mine_train")
    assert run.ok, run.output
    assert project.open("mine", "train")[0] == {"word": "cats"}
    assert not list(project.root.rglob(".preparing*"))


READER = """
import tensorflow_datasets as tfds

class Texts(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
        return self.dataset_info_from_configs(features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(dl_manager.download_and_extract(ADDRESSES))}

    def _generate_examples(self, paths):
        for number, path in enumerate(paths):
            file = path / "a.txt" if path.is_dir() else path
            yield number, {"text": file.read_bytes().decode("latin1")}
"""


def texts_at(project, addresses, **options):
    """What a builder reads at each address: the file, or the a.txt in an archive."""
    (project.root / "texts.py").write_text(READER.replace("ADDRESSES", repr(addresses)))
    dataset = {"source": "tfds", "builder": "texts.py", "formats": ["npz"], "shuffle": False}
    project.configure(datasets={"d": dataset | options}).build("d_train")
    return [record["text"] for record in project.open("d", "train")]


@pytest.mark.parametrize(
    ("address", "archive", "served", "unpacked"),
    [
        ("get.do", "a.tgz", "data.tgz", True),
        ("uc", "a.zip", "arrays.npz", False),
        ("uc", "a.tgz", None, True),
        ("get.php", "a.zip", None, True),
    ],
)
def test_an_archive_whose_address_has_no_name(project, address, archive, served, unpacked):
    data = packed(archive, {"a.txt": "inside"})
    headers = {"Content-Disposition": f'attachment; filename="{served}"'} if served else {}
    with Mirror({f"{address}?id=1": data}, headers=headers) as server:
        [text] = texts_at(project, [f"{server.url}/{address}?id=1"])
    assert text == "inside" if unpacked else text.startswith("PK")


def test_many_files_come_at_once(project):
    files, four = {f"{n}.txt": b"%d" % n for n in range(32)}, threading.Barrier(4, timeout=20)
    with Mirror(files, before=lambda name: {"X-Turn": four.wait()}) as server:
        found = texts_at(project, [f"{server.url}/{name}" for name in files])
    assert found == [str(n) for n in range(32)]


def test_a_mirror_holds_two_files_of_one_name(project):
    with closed_port() as gone, Mirror({"data.txt": b"which?", "other.txt": b"plain"}) as mirror:
        addresses = [f"{gone}/{name}" for name in ("a/data.txt", "b/data.txt", "other.txt")]
        with pytest.raises(KilnError, match=r"several files named data\.txt") as caught:
            texts_at(project, addresses, mirror=mirror.url)
        for address in addresses[:2]:
            name = hashlib.sha256(f"{address} None".encode()).hexdigest()[:8] + "-data.txt"
            assert name in str(caught.value)
            mirror.files[name] = address.encode()
        assert texts_at(project, addresses, mirror=mirror.url) == [*addresses[:2], "plain"]


def test_a_builder_is_prepared_again_when_its_inputs_change(project):
    (project.root / "raw").mkdir()
    for text in ("first", "later"):
        (project.root / "raw/a.zip").write_bytes(packed("a.zip", {"a.txt": text}))
        assert texts_at(project, ["raw/a.zip"], inputs=["raw"]) == [text]
    os.utime("raw/a.zip", (0, 0))
    assert project.build("d_train").jobs == []
    with pytest.raises(KilnError, match="absent"):
        texts_at(project, [], inputs=["absent"])
    with pytest.raises(KilnError, match="Remove `data_dir`"):
        texts_at(project, [], inputs=["raw"], data_dir="data")


def test_fashion_mnist_is_the_same_as_through_torchvision(project, fashion_mnist):
    files = {path.name: path.read_bytes() for path in (fashion_mnist / "archives").iterdir()}
    formats, root = list(GENERAL_FORMATS), str(fashion_mnist / "torchvision")
    peer = {"source": "torchvision", "name": "FashionMNIST", "root": root, "formats": ["npz"]}
    with Mirror(files) as mirror:
        datasets = {"ours": source("fashion_mnist", mirror.url, formats=formats), "peer": peer}
        project.configure(datasets=datasets).build(
            "ours_train", "ours_test", "peer_train", "peer_test"
        )

    def contents(dataset):
        """Sorted, since TFDS shuffles as it prepares."""
        rows = dataset.read(np.arange(len(dataset)))
        assert rows["image"].shape[1:] == (28, 28, 1)
        names = (dataset.class_names[label] for label in rows["label"])
        return sorted(zip((image.tobytes() for image in rows["image"]), names, strict=True))

    for split, count in (("train", 60_000), ("test", 10_000)):
        expected = contents(project.open("peer", split))
        assert len(expected) == count
        for format in formats:
            assert contents(project.open("ours", split, format=format)) == expected, format
