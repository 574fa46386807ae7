import dataclasses
import hashlib
import io
import pickle
import tarfile

import numpy as np
import pytest
import scipy.io

from datakiln.core.errors import KilnError
from datakiln.sources.torchvision import KNOWN
from tests.examples.torchvision import example, idx
from tests.tools.mirror import Mirror, closed_port, forbid_connections
from tests.tools.project import tree

RANDOM = np.random.default_rng(0)


@pytest.fixture
def loaders():
    import torchvision.datasets

    return torchvision.datasets


def md5(data):
    return hashlib.md5(data).hexdigest()


def configure(project, **options):
    project.configure(datasets={"set": {"source": "torchvision", "formats": ["npz"], **options}})


def assert_same(built, loader):
    assert len(built) == len(loader)
    for record, (image, label) in zip(built, loader, strict=True):
        np.testing.assert_array_equal(record["image"], np.atleast_3d(image), strict=True)
        assert record["label"] == label


@pytest.mark.slow
def test_the_table_of_downloads_agrees_with_torchvision(loaders):
    for name, known in KNOWN.items():
        cls = getattr(loaders, name)
        if hasattr(cls, "resources"):
            theirs = {tuple(m + file for m in cls.mirrors): sum_ for file, sum_ in cls.resources}
        elif name == "SVHN":
            theirs = {(url,): sum_ for url, _, sum_ in cls.split_list.values()}
        else:
            theirs = {(cls.url,): cls.tgz_md5}
            files = [file for file, _ in cls.train_list + cls.test_list] + [cls.meta["filename"]]
            assert known.archives[0].members == tuple(f"{cls.base_folder}/{f}" for f in files)
        assert {each.remote.addresses: each.remote.checksum for each in known.archives} == theirs


@pytest.mark.slow
def test_fashion_mnist_is_fetched_once_and_then_needs_no_network(
    project, fashion_mnist, loaders, monkeypatch
):
    files = {path.name: path.read_bytes() for path in (fashion_mnist / "archives").iterdir()}
    with Mirror(files, mishaps=["drop"]) as mirror:
        configure(project, name="FashionMNIST", mirror=mirror.url, splits=["test"])
        project.build("fetch")
    assert len(mirror.requests) == 5
    forbid_connections(monkeypatch)
    assert project.build("set_test").ran("fetch_input") == []
    loader = loaders.FashionMNIST(fashion_mnist / "torchvision", train=False)
    built = project.open("set", "test")
    assert_same(built, loader)
    assert list(built.class_names) == loader.classes


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key"), [("CIFAR10", "labels"), ("CIFAR100", "fine_labels")])
def test_cifar_from_an_archive_placed_by_hand(project, loaders, monkeypatch, name, key):
    cls, [archive] = getattr(loaders, name), KNOWN[name].archives
    files = {cls.meta["filename"]: pickle.dumps({cls.meta["key"]: ["plane", "car", "bird"]})}
    for file, _ in cls.train_list + cls.test_list:
        data = RANDOM.integers(256, size=(4, 3072), dtype=np.uint8)
        files[file] = pickle.dumps({"data": data, key: [2, 0, 1, 1]})
    for listed in ("train_list", "test_list"):
        monkeypatch.setattr(cls, listed, [(f, md5(files[f])) for f, _ in getattr(cls, listed)])
    monkeypatch.setattr(cls, "meta", cls.meta | {"md5": md5(files[cls.meta["filename"]])})
    root = project.root / "data"
    root.mkdir()
    with tarfile.open(root / cls.filename, "w:gz") as tar:
        for file, content in files.items():
            entry = tarfile.TarInfo(f"{cls.base_folder}/{file}")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    remote = dataclasses.replace(archive.remote, checksum=md5((root / cls.filename).read_bytes()))
    archives = (dataclasses.replace(archive, remote=remote),)
    monkeypatch.setitem(KNOWN, name, dataclasses.replace(KNOWN[name], archives=archives))
    forbid_connections(monkeypatch)

    configure(project, name=name, root="data")
    project.build("set_train", "set_test")
    assert_same(project.open("set", "train"), cls(root))
    assert_same(project.open("set", "test"), cls(root, train=False))
    assert list(project.open("set", "test").class_names) == ["plane", "car", "bird"]

    (root / archive.members[0]).write_bytes(b"cut short")
    with pytest.raises(KilnError, match=f"torchvision cannot read {name} in data.*Delete them"):
        project.build("set_train")


@pytest.mark.slow
def test_svhn_needs_only_the_files_of_its_splits(project, loaders, monkeypatch):
    path = project.root / "extra_32x32.mat"
    images = RANDOM.integers(256, size=(32, 32, 3, 5), dtype=np.uint8)
    scipy.io.savemat(path, {"X": images, "y": np.array([[10], [1], [9], [3], [10]], np.uint8)})
    monkeypatch.setitem(loaders.SVHN.split_list, "extra", ["", path.name, md5(path.read_bytes())])
    forbid_connections(monkeypatch)
    configure(project, name="SVHN", root=".", splits=["extra"])
    project.build("set_extra")
    assert_same(project.open("set", "extra"), loaders.SVHN(project.root, "extra"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("train-images-idx3-ubyte", idx(np.zeros((40, 28, 28), np.uint8))[:-5]),
        ("train-images-idx3-ubyte", b""),
        ("train-labels-idx1-ubyte", idx(np.zeros(39, np.uint8))),
        ("train-labels-idx1-ubyte", idx(np.full(40, 10, np.uint8))),
    ],
    ids=["truncated", "empty", "too few labels", "no such class"],
)
def test_damaged_files_are_named_and_left_alone(project, file, content):
    configure(project, **example(project.root))
    (project.root / "torchvision/MNIST/raw" / file).write_bytes(content)
    before = tree(project.root / "torchvision")
    with pytest.raises(KilnError, match=f"torchvision cannot read MNIST.*{file}"):
        project.build("set_train")
    assert tree(project.root / "torchvision") == before


@pytest.mark.slow
def test_no_network_through_snakemake(project):
    with closed_port() as gone:
        configure(project, name="CIFAR10", mirror=gone)
        run = project.snakemake("fetch")
    assert not run.ok
    assert f"{gone}/cifar-10-python.tar.gz" in run.output
    assert "downloads/torchvision/cifar-10-python.tar.gz by hand" in run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    ("options", "words"),
    [({"name": "cifar10"}, "did you mean CIFAR10"), ({"name": "MNIST", "splits": ["val"]}, "val")],
)
def test_config_errors(project, options, words):
    configure(project, **options)
    with pytest.raises(KilnError, match=words):
        project.build()
