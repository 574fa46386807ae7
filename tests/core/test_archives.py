"""Archives, unpacked as the folders that they hold."""

import gzip
import io
import os
import shutil
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system import archives
from datakiln.core.system.walk import walk

FILES = {"cat/é 猫.txt": b"one", "dog/deep/b.txt": b"two" * 500}


@pytest.fixture
def folders(project):
    return Folders(project.root / "results", project.root / "downloads", "figures")


def zipped(files, name="a.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as file:
        for member, data in files.items():
            file.writestr(member, data)
    return name


def tarred(*members):
    """Each member is its name with its bytes, or with its type and the name that it leads to."""
    with tarfile.open("a.tar", "w") as file:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                file.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                file.addfile(info)
    return "a.tar"


def read(path, folders):
    listing = walk(archives.unpack(path, folders), folders)
    return {name: Path(file).read_bytes() for name, file in listing.files.items()}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("start", [("in", "."), (".", "in")])
def test_an_archive_reads_like_its_folder(folders, kind, start):
    for name, data in FILES.items():
        Path("in", name).parent.mkdir(parents=True)
        Path("in", name).write_bytes(data)
    archive = shutil.make_archive("a", kind, *start)
    assert read(archive, folders) == read("in", folders) == FILES
    assert read(f"{archive}/dog/", folders) == {"deep/b.txt": FILES["dog/deep/b.txt"]}
    with pytest.raises(KilnError, match="holds no bird"):
        read(f"{archive}/bird", folders)


def test_zips_of_windows_and_macos_read_alike(folders):
    zipped({"in\\x\\AB.txt": b"1", "__MACOSX/in/._x": b""})
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(b"AB", "é".encode()))
    assert read("a.zip", folders) == read("a.zip/in", folders) == {"x/é.txt": b"1"}


def test_it_is_unpacked_again_only_when_it_changes(folders):
    first = archives.unpack(zipped(FILES), folders)
    Path(first, "kept").touch()
    assert "kept" in read("a.zip", folders)
    assert read(zipped({"a": b"new"}), folders) == {"a": b"new"}
    assert not os.path.exists(first)
    assert list(walk(".", folders).files) == ["a.zip"]


def test_links_are_followed_only_within_the_archive(folders):
    outside = Path("outside.txt").absolute()
    outside.write_bytes(b"mine")
    archive = tarred(
        ("x/a", b"1"),
        ("x/soft", (tarfile.SYMTYPE, "a")),
        ("hard", (tarfile.LNKTYPE, "x/a")),
        ("out", (tarfile.SYMTYPE, str(outside))),
        ("up", (tarfile.SYMTYPE, "../../../../outside.txt")),
        ("pipe", (tarfile.FIFOTYPE, "")),
    )
    assert read(archive, folders) == {"hard": b"1", "x/a": b"1", "x/soft": b"1"}
    assert list(walk(archives.unpack(archive, folders), folders).problems) == ["out", "pipe", "up"]


def cut(name, change):
    Path(name).write_bytes(change(Path(name).read_bytes()))
    return name


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped({"../../../../x": b""}), "outside its folder"),
        (lambda: tarred(("a/../../x", b"")), "outside its folder"),
        (lambda: tarred(("a", (tarfile.SYMTYPE, "../../../..")), ("a/x", b"")), "'a' twice"),
        (lambda: tarred(("a", b"1"), ("a", b"2")), "'a' twice"),
        (lambda: zipped({"a/" * 70 + "x": b""}), "more than 64 deep"),
        (lambda: zipped({"a": bytes(3_000_000)}), "grows to more than"),
        (lambda: cut(tarred(("a", bytes(3_000_000))), gzip.compress), "grows to more than"),
        (lambda: cut(zipped(FILES), lambda data: data[:-30]), "damaged"),
        (lambda: cut(tarred(("a", b"1"), ("b", b"2")), lambda data: data[:1024]), "too early"),
        (
            lambda: cut(tarred(("a", b"1"), ("b", b"22")), lambda d: d[:1030] + d[1031:]),
            "too early",
        ),
        (lambda: cut(tarred(), lambda data: b"<html>"), "no archive"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(project, folders, monkeypatch, make, message):
    monkeypatch.setattr(archives, "_FREE_BYTES", 100_000)
    archive = make()
    with pytest.raises(KilnError, match=f"cannot unpack {archive}: .*{message}"):
        archives.unpack(archive, folders)
    assert {path.name for path in project.root.rglob("*") if path.is_file()} == {archive, ".lock"}


def named_in(name, encoding, system=0, with_utf8=False):
    """A zip with one name in a code page, which `zipfile` does not write."""
    raw = name.encode(encoding)
    info = zipfile.ZipInfo("Q" * len(raw))
    info.create_system = system
    if with_utf8:
        content = struct.pack("<BI", 1, zlib.crc32(raw)) + name.encode()
        info.extra = struct.pack("<HH", 0x7075, len(content)) + content
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(info, b"1")
    Path("a.zip").write_bytes(file.getvalue().replace(info.filename.encode(), raw))
    return "a.zip"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *[(name, "cp932") for name in ("ソファー", "いぬの写真", "テスト", "img_犬", "表")],
        *[(name, "gbk") for name in ("图片", "猫")],
        ("고양이", "cp949"),
        ("кошка", "cp866"),
        ("żółw", "cp852"),
        ("łabedz", "cp852"),
        ("balık", "cp857"),
        ("maçã", "cp850"),
        ("café", "cp1252"),
    ],
)
def test_a_name_in_an_unknown_code_page_is_refused(folders, name, encoding):
    with pytest.raises(KilnError, match=r"a\.zip: it does not say in which encoding"):
        archives.unpack(named_in(f"{name}.txt", encoding), folders)
    stated = named_in(f"{name}.txt", encoding, with_utf8=True)
    assert os.listdir(archives.unpack(stated, folders)) == [f"{name}.txt"]


@pytest.mark.parametrize(
    ("name", "encoding", "system"),
    [
        ("café", "cp850", 0),
        ("Vögel", "cp437", 0),
        ("café", "utf-8", 0),
        ("写真", "utf-8", 0),
        ("кошка", "utf-8", 3),
    ],
)
def test_a_name_that_leaves_no_doubt_is_read(folders, name, encoding, system):
    assert os.listdir(archives.unpack(named_in(name, encoding, system), folders)) == [name]
