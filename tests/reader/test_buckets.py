"""Reading from a bucket."""

import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import fsspec
import pytest

import datakiln
from datakiln import KilnError
from datakiln.reader.buckets import BucketPath
from datakiln.reader.copier import copy
from datakiln.reader.search import built_splits, read_file
from tests.tools.compare import assert_same
from tests.tools.samples import texts


@pytest.fixture
def url(versions, memory):
    copy(str(versions["first"]), memory)
    return memory


@pytest.fixture
def downloads(url):
    """The names of the files that have been downloaded."""
    names, download = [], BucketPath.download

    def counting(path, to):
        names.append(path.parts[-1])
        download(path, to)

    with mock.patch.object(BucketPath, "download", counting):
        yield names


def cached(folder):
    return [path for path in folder.glob("shards/[!.]*") if path.is_file()]


@pytest.mark.slow
def test_s3_gives_the_same_records_through_dropped_connections(versions, s3, tmp_path):
    copy(str(versions["first"] / "npz"), s3.url)
    s3.drops = 3
    remote, local = datakiln.open(s3.url, cache_dir=tmp_path), datakiln.open(versions["first"])
    assert_same(list(remote), list(local))
    assert (s3.drops, remote.fingerprint) == (0, local.fingerprint)
    s3.downloads.clear()
    assert texts(pickle.loads(pickle.dumps(remote))) == texts(local)
    assert s3.downloads == []

    copy(str(versions["edited"] / "npz"), s3.url)
    read_back = [path.rpartition("/")[2] for path in s3.downloads if "/train/train-" in path]
    assert read_back == ["train-1.npz"]
    assert datakiln.open(s3.url)[13]["text"] == "note number 31"
    with pytest.raises(KilnError, match="holds no built dataset"):
        datakiln.open(f"{s3.url}-typo")
    with pytest.raises(KilnError, match=r"Cannot write s3://absent/.*bucket"):
        copy(str(versions["first"]), "s3://absent/notes")


@pytest.mark.parametrize("below", ["", "/", "/tfds", "/webdataset/train"])
def test_any_folder_of_a_dataset_opens(versions, url, below):
    assert texts(datakiln.open(url + below)) == texts(datakiln.open(versions["first"]))


def test_threads_share_each_download_and_a_slice_takes_only_its_own(url, downloads):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(texts, [datakiln.open(url, "train[15:25]") for _ in range(4)]))
    assert found == [[f"note number {k}" for k in range(15, 25)]] * 4
    assert sorted(downloads) == ["train-1.npz", "train-2.npz"]


def test_the_cache_keeps_to_its_size_and_fetches_ahead(url, downloads, tmp_path):
    size = 2 * max(shard.size for shard in datakiln.open(url).manifests[0].shards)
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/mine.txt").touch()
    dataset = datakiln.open(url, cache_dir=tmp_path, cache_size=size)
    rows = iter(dataset.sampler(shuffle=False))
    next(rows)
    deadline = time.monotonic() + 30
    while len(downloads) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert sorted(downloads) == ["train-0.npz", "train-1.npz"]
    for row in rows:
        assert dataset[row]["text"] == f"note number {row}"
        assert sum(path.stat().st_size for path in cached(tmp_path) if not path.suffix) <= size
    assert (tmp_path / "shards/mine.txt").exists()


def test_a_damaged_shard_is_an_error_and_a_damaged_cache_is_mended(url, tmp_path):
    expected = texts(datakiln.open(url, cache_dir=tmp_path))
    for path in cached(tmp_path):
        path.write_bytes(path.read_bytes().replace(b"note", b"nope"))
    assert texts(datakiln.open(url, cache_dir=tmp_path)) == expected

    shard = BucketPath(f"{url}/npz/train/train-2.npz")
    shard.write_bytes(shard.read_bytes().replace(b"note", b"nope"))
    with pytest.raises(KilnError, match=r"train-2\.npz is missing or does not match"):
        datakiln.open(url, cache_dir=tmp_path / "other")[25]
    assert cached(tmp_path / "other") == []


def test_a_released_cache_is_used_and_what_a_kill_left_is_not(versions, url, downloads, tmp_path):
    first, second, *_ = datakiln.open(url).manifests[0].shards
    (tmp_path / "shards/locks").mkdir(parents=True)
    whole = tmp_path / f"shards/{first.sha256}-{first.size}"
    shutil.copy(versions["first"] / "npz/train" / first.name, whole)
    os.utime(whole, ns=(0, 10**18))
    released, killed = (
        tmp_path / f"shards/{second.sha256}-{second.size}{end}" for end in (".part", ".ab.part")
    )
    released.write_bytes(b"half")
    killed.write_bytes(b"half")
    assert texts(datakiln.open(url, cache_dir=tmp_path)) == texts(datakiln.open(versions["first"]))
    assert sorted(downloads) == ["train-1.npz", "train-2.npz", "train-3.npz"]
    assert not killed.exists()


def test_the_cache_may_be_deleted_between_reads(url, tmp_path):
    expected = texts(datakiln.open(url, cache_dir=tmp_path / "cache"))
    shutil.rmtree(tmp_path / "cache")
    assert texts(datakiln.open(url, cache_dir=tmp_path / "cache")) == expected


def test_failures_are_retried_and_then_explained(url, monkeypatch):
    dataset, files = datakiln.open(url), type(fsspec.filesystem("memory"))
    get_file, failures = files.get_file, [ConnectionResetError("reset by peer")] * 10

    def failing(*arguments):
        if failures:
            raise failures.pop()
        get_file(*arguments)

    monkeypatch.setattr(files, "get_file", failing)
    with pytest.raises(KilnError, match=r"Cannot download .*train-0\.npz: reset by peer"):
        dataset[0]
    assert dataset[0]["text"] == "note number 0"


def test_a_cache_that_cannot_be_written_is_named(url, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(KilnError, match="Pass another cache_dir"):
        datakiln.open(url, cache_dir=tmp_path / "file")[0]


def test_files_are_listed_and_read_alike_from_a_folder_and_a_bucket(versions, url):
    for root in (str(versions["first"]), url):
        splits = built_splits(root)
        below = [os.path.relpath(split, root) for split in splits]
        assert below == ["npz/train", "tfds/notes/1.0.0/train", "webdataset/train"]
        assert b"wids_version" in read_file(f"{root}/webdataset/train", "__meta__/wids.json")
        with pytest.raises(KilnError, match="lists no file"):
            read_file(f"{root}/npz/train", "../x")
    BucketPath(f"{url}/npz/train/train-0.npz").write_bytes(b"other")
    with pytest.raises(KilnError, match="does not match"):
        read_file(f"{url}/npz/train", "train-0.npz")


@pytest.mark.parametrize("cache", ["simplecache::", "filecache://::", "blockcache::"])
def test_a_cache_in_a_chained_url_never_gives_an_old_version(versions, url, cache):
    assert datakiln.open(cache + url)[13]["text"] == "note number 13"
    copy(str(versions["edited"]), cache + url)
    assert datakiln.open(cache + url)[13]["text"] == "note number 31"
    assert len(datakiln.open(f"{cache}file://{versions['shorter']}")) == 25


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("inner", ["", "notes", "notes/npz/", "notes/webdataset/train"])
def test_a_dataset_within_an_archive_opens(versions, memory, tmp_path, kind, inner):
    archive = shutil.make_archive(tmp_path / "a", kind, versions["first"].parent, "notes")
    BucketPath(stored := f"{memory}.{kind}").upload(archive)
    for url in (f"{kind}://{inner}::{archive}", f"{kind}://{inner}::simplecache::{stored}"):
        assert texts(datakiln.open(url)) == texts(datakiln.open(versions["first"]))
    if inner:
        copy(url, str(tmp_path / "out"))
        assert texts(datakiln.open(tmp_path / "out")) == texts(datakiln.open(url))
    with pytest.raises(KilnError, match="lies within a file"):
        copy(str(versions["first"]), url)


def test_a_chained_url_whose_archive_is_missing_is_explained(tmp_path):
    with pytest.raises(KilnError, match=r"gone\.zip holds no built dataset"):
        datakiln.open(f"zip://photos::{tmp_path}/gone.zip")
