import concurrent.futures
import dataclasses
import email.utils
import gzip
import hashlib
import multiprocessing
import os
import random
import threading
import time
from unittest import mock

import pydantic
import pytest

from datakiln.core.errors import KilnError
from datakiln.core.system import download as downloads
from datakiln.core.system import transfer
from datakiln.core.system.download import Remote, download
from tests.tools.mirror import Mirror, closed_port, forbid_connections, ftp_server

DATA = gzip.compress(random.Random(0).randbytes(1 << 21), mtime=0)
SHA256 = hashlib.sha256(DATA).hexdigest()
PAUSES = transfer.PAUSES
PAGE = b"\xef\xbb\xbf\n<!DOCTYPE HTML><title>Sign in</title>"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (0, 0))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "downloads" / "data set.gz"


def remote(*hosts):
    addresses = tuple(f"{host}/data%20set.gz" for host in hosts)
    return Remote("data set.gz", addresses, SHA256, size=len(DATA))


def serving(data=DATA, **options):
    return Mirror({"data set.gz": data}, **options)


def beside_the_lock(folder):
    return [name for name in os.listdir(folder) if name != ".lock"]


def holds_only_the_file(path):
    return beside_the_lock(path.parent) == [path.name] and path.read_bytes() == DATA


def failure(wanted, path, mirror=None, keeps=False):
    with pytest.raises(KilnError) as caught:
        download(wanted, path, mirror)
    assert bool(beside_the_lock(path.parent)) == keeps == ("are kept" in str(caught.value))
    assert wanted.expectation() in str(caught.value)
    assert f"at {path} by hand" in str(caught.value)
    return str(caught.value)


def test_many_at_once_download_once(path):
    context = multiprocessing.get_context("spawn")
    with serving() as server, concurrent.futures.ProcessPoolExecutor(4, context) as pool:
        list(pool.map(download, [remote(server.url)] * 4, [path] * 4))
    assert holds_only_the_file(path)
    assert len(server.requests) == 1


def test_a_mirror_replaces_the_address(path):
    with serving() as home, serving() as mirror:
        download(remote(home.url), path, mirror.url + "/")
    assert holds_only_the_file(path)
    assert home.requests == []


def test_a_folder_is_a_mirror(path, tmp_path, monkeypatch):
    with closed_port() as home:
        forbid_connections(monkeypatch)
        assert "No such file" in failure(remote(home), path, str(tmp_path))
        (tmp_path / path.name).write_bytes(DATA)
        download(remote(home), path, str(tmp_path))
    assert holds_only_the_file(path)


def test_each_address_is_tried(path):
    with closed_port() as gone, serving(PAGE) as parked, serving() as good:
        download(remote(gone, parked.url, good.url), path)
    assert holds_only_the_file(path)


def test_drops_are_resumed_for_as_long_as_they_get_further(path):
    with serving(mishaps=["drop", 503, "drop", "drop", "drop"]) as server:
        download(remote(server.url), path)
    assert holds_only_the_file(path)
    assert server.requests[-1][1] > 0.8 * len(DATA)


def test_a_server_that_cannot_resume_starts_again(path):
    with serving(mishaps=["drop", "drop"], ranges=False) as server:
        download(remote(server.url), path)
    assert holds_only_the_file(path)


@pytest.mark.parametrize(("mishap", "words"), [("drop", "dropped"), (503, "HTTP 503")])
def test_retries_end(path, mishap, words):
    with serving(mishaps=[mishap] * 50, ranges=False) as server:
        assert words in failure(remote(server.url), path, keeps=mishap == "drop")
    assert len(server.requests) == 3


@pytest.mark.parametrize("left", [DATA[:1000], b"something else", DATA + b"more"])
def test_what_a_kill_left_is_taken_over(path, left):
    path.parent.mkdir()
    path.with_name(f".{path.name}.part").write_bytes(left)
    with serving() as server:
        download(remote(server.url), path)
    assert holds_only_the_file(path)
    assert server.requests[0][1] == len(left)


@pytest.mark.parametrize("size", [len(DATA), None])
def test_a_whole_partial_file_needs_no_network(path, monkeypatch, size):
    path.parent.mkdir()
    path.with_name(f".{path.name}.part").write_bytes(DATA)
    with closed_port() as home:
        forbid_connections(monkeypatch)
        download(dataclasses.replace(remote(home), size=size), path)
    assert holds_only_the_file(path)


def test_a_partial_file_outlives_every_kind_of_failure(path, monkeypatch, tmp_path):
    with serving(mishaps=["drop", 503, 503]) as server, closed_port() as gone:
        failure(remote(server.url), path, keeps=True)
        assert "Is there a network?" in failure(remote(gone), path, keeps=True)
        failure(remote(gone), path, str(tmp_path / "empty"), keeps=True)
        with serving(PAGE, ranges=False, headers={"Content-Type": "text/html"}) as parked:
            assert "a web page" in failure(remote(parked.url), path, keeps=True)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(transfer.Progress, "advance", mock.Mock(side_effect=KeyboardInterrupt))
            download(remote(server.url), path)
        download(remote(server.url), path)
    assert holds_only_the_file(path)
    assert server.requests[-1][1] > server.requests[-2][1] > 0.4 * len(DATA)


@pytest.mark.parametrize("change", ["none", "new version", "whole"])
def test_with_no_checksum_only_the_same_version_is_resumed(path, change):
    old = DATA[::-1] if change == "new version" else DATA
    with serving(old, mishaps=["drop", 404], headers={"ETag": '"1"'}) as server:
        wanted = dataclasses.replace(remote(server.url), checksum=None)
        failure(wanted, path, keeps=True)
        if change == "new version":
            server.files[path.name], server.extra_headers["ETag"] = DATA, '"2"'
        elif change == "whole":
            path.with_name(f".{path.name}.part").write_bytes(DATA)
        download(wanted, path)
    assert holds_only_the_file(path)
    assert [start > 0 for _, start in server.requests[2:]] == [change != "new version"]


def unchecked(host, size=None):
    return dataclasses.replace(remote(host), checksum=None, size=size)


@pytest.mark.parametrize("tagged", [False, True])
def test_two_versions_are_never_joined(path, tagged):
    def publish(name):
        if server.requests:
            server.files[name] = DATA
        return {"ETag": f'"{min(len(server.requests), 1)}"'} if tagged else {}

    with serving(DATA[::-1], mishaps=["drop"], before=publish) as server:
        server.heeds_if_range = False
        download(unchecked(server.url), path)
    assert holds_only_the_file(path)


@pytest.mark.parametrize("mishap", ["short", "abort"])
def test_a_cut_transfer_over_ftp_is_tried_again(path, mishap):
    with ftp_server({path.name: DATA}, [mishap] * 4) as url:
        assert "dropped" in failure(unchecked(url), path)
        download(unchecked(url), path)
    assert holds_only_the_file(path)


@pytest.mark.parametrize("mishap", ["stall", "hang up"])
def test_a_slow_transfer_over_ftp_is_not_given_up(path, monkeypatch, mishap):
    monkeypatch.setattr(transfer, "_CONNECT_SECONDS", 2)
    with ftp_server({path.name: DATA}, [mishap] * 9) as url:
        download(remote(url), path)
    assert holds_only_the_file(path)


def test_an_ftp_address_may_have_a_login_and_a_type(path):
    with ftp_server({f"pub/{path.name}": DATA}) as url:
        address = url.replace("//", "//me:p%40ss@") + "/pub/data%20set.gz;type=i"
        download(Remote(path.name, (address,), SHA256), path)
    assert holds_only_the_file(path)


@pytest.mark.parametrize("exempt", [False, True])
def test_ftp_goes_through_its_proxy(path, monkeypatch, exempt):
    with ftp_server({path.name: DATA}) as url, Mirror({}, ["drop"]) as proxy:
        proxy.files[f"{url}/{path.name}"[1:]] = DATA  # it takes the first letter for a slash
        monkeypatch.setenv("ftp_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "elsewhere")
        download(remote(url), path)
    assert holds_only_the_file(path)
    assert [start > 0 for _, start in proxy.requests] == ([] if exempt else [False, True])


def test_a_file_that_is_compressed_in_transit_starts_again(tmp_path):
    plain, path = gzip.decompress(DATA), tmp_path / "plain"
    with Mirror({"plain": DATA}, ["drop"], headers={"Content-Encoding": "gzip"}) as server:
        download(Remote("plain", (f"{server.url}/plain",), hashlib.sha256(plain).hexdigest()), path)
    assert path.read_bytes() == plain


def test_ftp_says_what_is_missing(path):
    with ftp_server({}) as url, closed_port() as gone:
        assert "550 no such file" in failure(unchecked(url), path)
        assert "cannot reach" in failure(unchecked(gone.replace("http", "ftp")), path)


def test_an_answer_with_no_length_must_reach_the_known_size(path):
    with serving(mishaps=["drop"] * 4, headers={"Content-Length": None}) as server:
        assert "dropped" in failure(unchecked(server.url, len(DATA)), path)
        download(unchecked(server.url, len(DATA)), path)
    assert holds_only_the_file(path)


def test_a_resumed_answer_must_reach_the_size_that_it_names(path):
    headers = {"ETag": '"1"', "Content-Length": None, "Content-Range": f"bytes 0-0/{len(DATA)}"}
    with serving(mishaps=["drop", "drop"], headers=headers) as server:
        download(unchecked(server.url), path)
    assert holds_only_the_file(path)


def test_a_file_of_another_size_is_not_kept(path):
    with serving(DATA[:1000]) as server:
        assert "a wrong size: 1,000 bytes" in failure(unchecked(server.url, len(DATA)), path)


@pytest.mark.parametrize("tag", [{}, {"ETag": '"1"'}])
@pytest.mark.parametrize("mishaps", [[], ["drop"], [None, "drop"]])
def test_a_file_whose_end_nothing_confirms_is_asked_for_until_it_is_whole(path, mishaps, tag):
    with serving(mishaps=mishaps, headers={"Content-Length": None} | tag) as server:
        download(unchecked(server.url), path)
    assert holds_only_the_file(path)
    assert len(server.requests) in (2, 3)


def pauses_of(wanted, path):
    stop = threading.Event()
    stop.wait = mock.Mock()
    download(wanted, path, stop=stop)
    return [call.kwargs["timeout"] for call in stop.wait.call_args_list]


def test_half_a_minute_of_503_is_waited_out(path, monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", PAUSES)
    with serving(mishaps=["drop"] + [503] * 5) as server:
        assert sum(pauses_of(remote(server.url), path)) > 30
    assert holds_only_the_file(path)


@pytest.mark.parametrize(("asked", "seconds"), [("90", 90), ("date", 90), ("soon", 0)])
def test_retry_after_sets_the_pause(path, asked, seconds):
    if asked == "date":
        asked = email.utils.formatdate(time.time() + seconds, usegmt=True)
    with serving(mishaps=[429], headers={"Retry-After": asked}) as server:
        assert pauses_of(remote(server.url), path) == [pytest.approx(seconds, abs=20)]


def test_a_server_that_asks_for_an_hour_is_given_up(path):
    with serving(mishaps=[503], headers={"Retry-After": "3600"}) as server:
        assert "asks to wait 60 minutes" in failure(remote(server.url), path)


def test_a_public_bucket_is_read_over_https(path, monkeypatch):
    with Mirror({"bucket/a#1.gz": DATA}) as server:
        monkeypatch.setattr(downloads, "_BUCKETS", server.url)
        download(Remote(path.name, ("gs://bucket/a#1.gz",), SHA256), path)
    assert holds_only_the_file(path)


def test_a_wrong_checksum_is_not_kept(path):
    with serving(DATA[:-1]) as server:
        message = failure(remote(server.url), path)
    assert server.url in message
    assert hashlib.sha256(DATA[:-1]).hexdigest() in message


@pytest.mark.parametrize("checksum", [SHA256, None])
def test_a_web_page_is_not_kept(path, checksum):
    with serving(PAGE) as server:
        wanted = dataclasses.replace(remote(server.url), checksum=checksum)
        assert "a web page" in failure(wanted, path)


def test_a_missing_file_is_not_retried_and_no_password_is_shown(path):
    with Mirror({}) as server:
        message = failure(remote(server.url), path, server.url.replace("//", "//me:secret@"))
    assert "HTTP 404" in message
    assert "secret" not in message
    assert len(server.requests) == 1


def test_an_archive_that_is_labelled_as_compressed_stays_packed(path):
    with serving(headers={"Content-Encoding": "gzip"}) as server:
        download(remote(server.url), path)
    assert holds_only_the_file(path)


@pytest.mark.slow
def test_google_drive_is_left_to_gdown(path, monkeypatch):
    import gdown

    monkeypatch.setattr(transfer, "_DRIVE", "127.0.0.1")
    monkeypatch.setattr(gdown, "download", spy := mock.Mock(wraps=gdown.download))
    with Mirror({}) as server:
        assert "404" in failure(remote(server.url), path)
    with serving(mishaps=["drop"]) as server:
        download(remote(server.url), path)
    assert holds_only_the_file(path)
    assert spy.call_count == 3


def test_no_network_is_not_retried(path, monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (3600,))
    with closed_port() as gone:
        assert "Is there a network?" in failure(remote(gone), path)


def test_a_file_placed_by_hand_is_checked_and_never_deleted(path, monkeypatch):
    path.parent.mkdir()
    with closed_port() as home:
        forbid_connections(monkeypatch)
        path.write_bytes(DATA)
        download(remote(home), path)
        path.write_bytes(PAGE)
        with pytest.raises(KilnError, match=f"(?s)a web page.*{SHA256}.*{home}"):
            download(remote(home), path)
    assert path.read_bytes() == PAGE


@pytest.mark.parametrize("mirror", ["", "s3://bucket", "http://", "http://localhost:port"])
def test_a_mirror_that_cannot_work_is_a_config_error(mirror):
    with pytest.raises(pydantic.ValidationError):
        pydantic.TypeAdapter(downloads.Mirror).validate_python(mirror)
