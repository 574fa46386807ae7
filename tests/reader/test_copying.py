"""`datakiln copy`, between folders and buckets."""

import hashlib
import itertools
import shutil
from pathlib import Path
from unittest import mock

import fsspec
import pytest

import datakiln
from datakiln import KilnError
from datakiln.pipeline.verify import verify
from datakiln.reader import checksums, transfers
from datakiln.reader.buckets import BucketPath, locate
from datakiln.reader.copier import copy
from datakiln.reader.search import built_splits
from tests.tools.project import ROOT
from tests.tools.samples import texts

FORMATS = ("npz", "tfds", "webdataset")


def files(place):
    root = locate(place)
    if isinstance(root, BucketPath):
        return {name: (root / name).read_bytes() for name in root.sizes()}
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def data_files(folder):
    return {name: data for name, data in files(folder).items() if name.startswith(FORMATS)}


def put(place, data):
    if isinstance(file := locate(place), Path):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # it may be a link to the original
    file.write_bytes(data)


@pytest.fixture(params=["folder", "bucket"])
def target(request, tmp_path, memory):
    return str(tmp_path / "kept") if request.param == "folder" else memory


def test_only_what_differs_is_copied(versions, target):
    before = set()
    for name in ("first", "first", "edited", "shorter", "first"):
        splits = built_splits(versions[name]).values()
        now = {(each.format, file["sha256"]) for each in splits for file in each.files.values()}
        assert f": {len(now - before)} of {len(now)} " in copy(str(versions[name]), target)
        assert files(target) == data_files(versions[name])
        before = now


def test_a_copy_on_one_disk_is_links(versions, tmp_path):
    copy(str(versions["first"]), str(tmp_path / "kept"))
    shard = "npz/train/train-0.npz"
    assert (tmp_path / "kept" / shard).samefile(versions["first"] / shard)
    assert "is intact" in verify(tmp_path / "kept")


def test_a_copy_comes_back_from_a_bucket(versions, memory, target):
    copy(str(versions["first"]), f"{memory}-shipped")
    copy(f"{memory}-shipped", target)
    assert files(target) == data_files(versions["first"])


@pytest.mark.parametrize("below", ["webdataset", "npz/train", "tfds/notes"])
def test_a_folder_within_a_dataset_is_copied_as_it_is(versions, target, below):
    for name in ("first", "shorter"):
        copy(str(versions[name] / below), target)
        assert files(target) == files(versions[name] / below)


def test_format_version_1_is_copied_unchanged(target):
    copy(str(ROOT / "tests/fixtures/format-1/notes"), target)
    assert files(target) == files(ROOT / "tests/fixtures/format-1/notes")


@pytest.mark.parametrize("afterwards", ["first", "edited", "shorter"])
def test_a_copy_that_is_cut_anywhere_leaves_a_whole_version(versions, target, afterwards, tmp_path):
    sources = {name: str(folder / "npz") for name, folder in versions.items()}
    old, new = (texts(datakiln.open(sources[name])) for name in ("first", "shorter"))
    steps = [(BucketPath, "_retried")]
    steps += [(transfers, name) for name in ("link_or_copy", "swap_in", "remove_tree")]
    outcomes = []
    for allowed in itertools.count():
        to, calls = f"{target}{allowed}", itertools.count()
        copy(sources["first"], to)
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in steps:
                patch.setattr(owner, name, cut_after(allowed, calls, getattr(owner, name)))
            try:
                copy(sources["shorter"], to)
                break
            except KeyboardInterrupt:
                pass
        outcomes.append(texts(datakiln.open(to, cache_dir=tmp_path / f"cache{allowed}")))
        copy(sources[afterwards], to)
        assert files(to) == files(sources[afterwards])
    assert outcomes == [old] * outcomes.count(old) + [new] * outcomes.count(new)
    assert outcomes.count(old) > 3 and new in outcomes


def cut_after(allowed, calls, function):
    def call(*arguments):
        if next(calls) >= allowed:
            raise KeyboardInterrupt
        return function(*arguments)

    return call


def test_a_damaged_original_is_not_copied(versions, target, tmp_path):
    copy(str(versions["first"]), target)
    damaged = shutil.copytree(versions["edited"], tmp_path / "damaged")
    shard = damaged / "webdataset/train/train-1.tar"
    shard.write_bytes(shard.read_bytes().replace(b"note", b"nope"))
    with pytest.raises(KilnError, match=r"train-1\.tar is missing or does not match"):
        copy(str(damaged), target)
    for format in FORMATS:
        assert datakiln.open(target, format=format)[13]["text"] == "note number 13"


def test_an_upload_is_read_back(versions, memory):
    garbling = mock.patch.object(BucketPath, "upload", lambda path, _: path.write_bytes(b"?"))
    with garbling, pytest.raises(KilnError, match="did not arrive as it was sent"):
        copy(str(versions["first"]), memory)
    assert not any(name.endswith("manifest.json") for name in files(memory))


def test_a_damaged_file_of_the_same_size_is_copied_again(versions, target):
    copy(str(versions["first"]), target)
    name = "npz/train/train-3.npz"
    put(f"{target}/{name}", files(target)[name][::-1])
    assert ": 1 of " in copy(str(versions["first"]), target)
    assert files(target) == data_files(versions["first"])


@pytest.mark.slow
def test_s3_s_checksums_show_damage_without_a_download(versions, s3, tmp_path, monkeypatch):
    copy(str(versions["first"] / "npz"), s3.url)
    shard = locate(f"{s3.url}/train/train-3.npz")
    shard.write_bytes((whole := shard.read_bytes())[::-1])
    s3.downloads.clear()
    assert ": 1 of " in copy(str(versions["first"] / "npz"), s3.url)
    assert {path[-11:] for path in s3.downloads if path.endswith(".npz")} == {"train-3.npz"}
    assert shard.read_bytes() == whole

    monkeypatch.setattr(checksums, "_PART_BYTES", part := 5 << 20)
    (large := tmp_path / "large").write_bytes(data := bytes(2 * part + 1))
    fsspec.filesystem("s3").put_file(str(large), f"{s3.url}/large", chunksize=part)
    entry = locate(s3.url).listing()["large"]
    assert entry["ETag"].endswith('-3"')
    assert checksums.store_vouches(entry, large, hashlib.sha256(data).hexdigest())
    assert not checksums.store_vouches(entry, large, hashlib.sha256(b"").hexdigest())


def test_a_cut_shard_is_copied_again_and_other_files_stay(versions, target):
    copy(str(versions["first"]), target)
    put(f"{target}/npz/train/train-3.npz", b"cut")
    mine = {f"npz/train/{name}": b"mine" for name in ("README", "__meta__/a", "__meta__/b/c")}
    for name, data in mine.items():
        put(f"{target}/{name}", data)
    assert ": 1 of " in copy(str(versions["first"]), target)
    assert files(target) == data_files(versions["first"]) | mine


@pytest.mark.parametrize("name", ["npz/train/train-0.npz", "webdataset/.huggingface.yaml"])
def test_a_user_s_file_is_not_written_over(versions, target, name):
    put(f"{target}/{name}", b"mine")
    with pytest.raises(KilnError, match="is in the way"):
        copy(str(versions["first"]), target)
    assert files(target)[name] == b"mine"


def test_versions_and_datasets_are_not_mixed(versions, target, tmp_path):
    copy(str(versions["first"]), target)
    shutil.copytree(versions["edited"] / "npz", tmp_path / "fewer/npz")
    for source in (tmp_path / "fewer", ROOT / "tests/fixtures/format-1/photos"):
        with pytest.raises(KilnError, match="which this copy does not have there"):
            copy(str(source), target)
    with pytest.raises(KilnError, match="overlap"):
        copy(target, f"{target}/npz/kept")
    with pytest.raises(KilnError, match="several datasets"):
        copy(str(ROOT / "tests/fixtures/format-1"), target)
    assert files(target) == data_files(versions["first"])
