"""What a user's function reads is found, and what it writes does not count."""

import json
import os
import sqlite3
import sys
from pathlib import Path

import pytest

from datakiln.core.options import Folders
from datakiln.core.user_code.options import CallsUser
from datakiln.core.user_code.reads import Reads
from datakiln.core.user_code.rewrites import Rewrites
from datakiln.core.user_code.summary import Summary
from tests.tools.packages import install

CACHE = Path(".snakemake/cache")
FOLDERS = Folders(Path("results"), Path("downloads"), "results/figures")
HEAD = """
import glob, importlib, multiprocessing, os, shutil, sqlite3, subprocess, sys, tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import pyarrow

def read(name):
    return Path(name).read_text()

def f(_, **args):
"""


def write(name, text="one"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def record(body, meanwhile=lambda: None, **args):
    write("prep.py", HEAD + "".join(f"    {line}\n" for line in body.splitlines()))
    step = CallsUser(function="prep.py:f", args=args)
    summary = Summary(step.recorder, FOLDERS, "data", CACHE, {}, Rewrites(CACHE))
    with step.loaded.running() as function:
        function(None, **args)
    first = summary.news(whole=False)
    meanwhile()
    reads = Reads.merged([first, summary.news(whole=True)])
    return Reads(**json.loads(json.dumps(reads.to_json())))


@pytest.fixture(autouse=True)
def files(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("raw/a.txt")
    yield
    for name in ("helper", "embedder", "backend"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "body",
    [
        "open('raw/a.txt').close()",
        "open('raw/a.txt', 'r+').close()",
        "os.close(os.open(b'raw/a.txt', os.O_RDONLY))",
        "read(Path(__file__).parent / 'raw/a.txt')",
        "shutil.copy('raw/a.txt', 'copy.txt'); read('copy.txt')",
        "os.path.getsize('raw/a.txt')",
        "Path('raw/a.txt').stat().st_size",
        "subprocess.run(['cat', 'raw/a.txt', 'other words'], capture_output=True)",
        "ThreadPoolExecutor().submit(read, 'raw/a.txt').result()",
        *(
            f"with multiprocessing.get_context('{method}').Pool(1) as pool:\n"
            "    pool.map(read, ['raw/a.txt'])"
            for method in ("fork", "spawn", "forkserver")
        ),
        "import joblib\njoblib.Parallel(2)([joblib.delayed(read)('raw/a.txt')])\n"
        "joblib.externals.loky.get_reusable_executor().shutdown()",
    ],
)
def test_an_edit_shows_and_a_touch_or_a_move_does_not(project, monkeypatch, body):
    reads = record(body)
    os.utime("raw/a.txt", (1, 1))
    monkeypatch.chdir(project.root.rename(project.root.with_name("moved")))
    assert reads.why_stale(CACHE) is None
    write("raw/a.txt", "two")
    assert reads.why_stale(CACHE) == "raw/a.txt changed"
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.parametrize(
    "body",
    [
        "os.listdir('raw')",
        "list(os.walk('.'))",
        "glob.glob('r*/b.txt')",
        "list(Path().rglob('*.txt'))",
        "os.path.exists('raw/b.txt')",
        "import pickle; pickle.loads(pickle.dumps(os.path.isfile))('raw/b.txt')",
        "Path('raw/b.txt').is_file()",
        "try: read('raw/b.txt')\nexcept OSError: pass",
    ],
)
def test_a_file_that_appears_shows_and_the_build_s_own_do_not(body):
    reads = record(body)
    write("results/data/npz/train/shard.npz")
    write("results/data/.written/project")
    assert reads.why_stale(CACHE) is None
    write("raw/b.txt")
    assert reads.why_stale(CACHE) == "raw/b.txt is new"


def test_paths_in_args_count_though_native_code_opens_them():
    body = "pyarrow.OSFile(args['at'][0]['folder'] + '/a.txt').read()"
    reads = record(body, at=[{"folder": "raw"}], separator="/", here=".")
    assert set(reads.files) == {"prep.py", "raw/a.txt"}
    write("raw/a.txt", "two")
    assert reads.why_stale(CACHE) == "raw/a.txt changed"


def test_a_database_counts_unless_the_code_writes_to_it():
    def insert():
        with sqlite3.connect("rows.db") as database:
            database.executescript("create table if not exists t (a); insert into t values (1)")

    insert()
    reads = record("sqlite3.connect('rows.db').execute('select * from t').fetchall()")
    insert()
    assert reads.why_stale(CACHE) == "rows.db changed"
    body = "sqlite3.connect('rows.db').executescript('insert into t values (2)')"
    assert record(body).why_stale(CACHE) is None


@pytest.mark.parametrize(
    "body",
    [
        "os.listdir(); open('calls.log', 'a').write('call')",
        "n = int(read('n')) if os.path.exists('n') else 0\nPath('n').write_text(str(n + 1))",
        "for n in 'ab':\n    Path('frame').write_text(n + str(os.urandom(4))); read('frame')",
        "os.makedirs('cache', exist_ok=True); os.listdir('cache'); os.listdir()\n"
        "Path('cache', 'part').write_text('')\n"
        "os.rename('cache/part', f'cache/{os.urandom(4).hex()}')",
        "folder = tempfile.mkdtemp(dir='.'); pyarrow.OSFile(folder + '/x', 'w').close()\n"
        "read(folder + '/x'); shutil.rmtree(folder)",
        "subprocess.run(['cp', 'raw/a.txt', 'out']); read('out')\n"
        "subprocess.run(['cp', 'prep.py', 'out'])",
    ],
)
def test_what_the_code_writes_never_makes_it_stale(body):
    jobs = [record(body) for _ in range(3)]
    assert [each.why_stale(CACHE) for each in jobs] == [None] * 3
    assert jobs[-1].why_stale(Path("no cache")) is None


def test_a_file_that_the_code_only_creates_counts_once_it_is_read():
    reads = record("if not os.path.exists('vocab'): Path('vocab').write_text('a')\nread('vocab')")
    assert reads.why_stale(CACHE) is None
    write("vocab", "edited")
    assert reads.why_stale(CACHE) == "vocab changed"


def test_a_file_that_changes_while_the_code_runs_is_not_current():
    reads = record("read('raw/a.txt')", meanwhile=lambda: write("raw/a.txt", "two"))
    assert reads.why_stale(CACHE) == "raw/a.txt changed during the build"
    one = record("read('raw/a.txt')")
    write("raw/a.txt", "three")
    other = record("read('raw/a.txt')")
    assert other.why_stale(CACHE) is None
    assert Reads.merged([one, other]).why_stale(CACHE) == "raw/a.txt changed during the build"


def test_a_file_that_native_code_writes_settles_with_the_second_build():
    body = "for n in 'ab':\n    pyarrow.OSFile('x', 'w').write(n.encode()); read('x')"
    assert [record(body).why_stale(CACHE) for _ in range(2)] == ["x changed during the build", None]


def test_a_file_that_grows_under_two_builds_and_between_them_is_not_current():
    for text in ("a", "abc"):
        write("raw/a.txt", text)
        reads = record("read('raw/a.txt')", lambda text=text: write("raw/a.txt", text + "b"))
        assert reads.why_stale(CACHE) == "raw/a.txt changed during the build"


def test_a_database_that_is_opened_read_only_is_never_the_code_s_own():
    def change():
        sqlite3.connect("my rows.db").executescript(f"create table t{os.urandom(4).hex()} (a)")

    change()
    reads = record("sqlite3.connect('file:my%20rows.db?mode=ro', uri=True)", meanwhile=change)
    assert reads.why_stale(CACHE) == "my rows.db changed during the build"


def test_links_in_a_folder_of_args_are_followed():
    write("disk/b.txt")
    Path("raw/train").symlink_to("../disk")
    Path("disk/loop").symlink_to("../raw")
    reads = record("pass", folder="raw")
    write("disk/b.txt", "two")
    assert reads.why_stale(CACHE) == "raw/train/b.txt changed"


@pytest.mark.parametrize("new", ["results/b.txt", "results/raw/b.txt", "results/raw/.meta/b.txt"])
def test_the_user_s_own_folders_in_output_dir_are_watched(new):
    write("results/raw/.meta/a.txt")
    reads = record("list(os.walk('results'))")
    for built in ("other/.written/project", "figures/other.png", ".cache/other/part"):
        write(f"results/{built}")
    assert reads.why_stale(CACHE) is None
    write(new)
    assert reads.why_stale(CACHE) == f"{new} is new"


def test_a_module_behind_sys_path_counts_for_each_function_that_imports_it():
    write("lib/helper.py", "X = 1")
    both = [record("sys.path.append('lib'); import helper") for _ in range(2)]
    write("lib/helper.py", "X = 2")
    assert [each.why_stale(CACHE) for each in both] == ["lib/helper.py changed"] * 2


@pytest.mark.parametrize("body", ["import embedder", "importlib.import_module('embedder')"])
@pytest.mark.parametrize("upgraded", ["embedder", "backend"])
def test_a_package_and_what_it_requires_count_with_their_versions(tmp_path, body, upgraded):
    site = tmp_path / "site-packages"
    install(site, "embedder", "1.0", requires=["backend>=1", "pytest; extra == 'test'"])
    install(site, "backend", "1.0")
    sys.path.append(str(site))
    reads = record(body)
    assert set(reads.packages) >= {"embedder", "backend", "pyarrow"}
    assert "pytest" not in reads.packages and reads.why_stale(CACHE) is None
    install(site, upgraded, "2.0")
    assert reads.why_stale(CACHE) == f"the package {upgraded} was 1.0, and is 2.0"


def test_an_optional_package_that_is_installed_later_counts(tmp_path):
    reads = record("try: import embedder\nexcept ImportError: pass")
    assert reads.why_stale(CACHE) is None
    install(tmp_path / "site-packages", "embedder", "1.0")
    sys.path.append(str(tmp_path / "site-packages"))
    assert reads.why_stale(CACHE) == "embedder is now installed"


def test_what_a_library_seeks_along_sys_path_is_not_recorded():
    reads = record("[glob.glob(f'{each}/nvidia/*.so') for each in sys.path if each]")
    assert [path for path in reads.files if os.path.isabs(path)] == []


def test_nothing_stays_changed_in_the_process():
    before = os.path.exists, Path.exists, list(sys.path), list(sys.argv)
    record("assert sys.argv == [__file__]")
    assert (os.path.exists, Path.exists, sys.path, sys.argv) == before
