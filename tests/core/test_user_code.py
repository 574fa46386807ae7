import os
import py_compile
import sys

import pytest

from datakiln import KilnError
from datakiln.core.user_code import UserFunction, code_files, explain


def write(project, files):
    for name, text in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(text)


def call(reference):
    with UserFunction(reference).running() as function:
        return function()


TREE = {
    "lib/prep.py": "import json, numpy, near\ndef f():\n from pack import a\n return a.X + near.Y",
    "lib/near.py": "from loose.inner import Y",
    "loose/inner.py": "Y = 1",
    "pack/__init__.py": "",
    "pack/a.py": "from .b import X\ndef g(): return X",
    "pack/b.py": "X = 10",
    "pack/unused.py": "",
    "numpy/notes.py": "",
    "json.py": "raise SystemExit",
}


def test_the_listed_files_are_the_local_ones_that_run(project):
    write(project, TREE)
    listed = {os.path.relpath(path) for path in code_files("lib/prep.py:f").values()}
    assert listed == set(TREE) - {"pack/unused.py", "numpy/notes.py", "json.py"}
    assert call("lib/prep.py:f") == 11
    assert code_files("pack.a:g") == code_files("pack/a.py:g")
    assert call("pack.a:g") == call("pack/a.py:g") == 10
    assert not {"prep", "near", "pack", "pack.a", "loose"} & set(sys.modules)
    assert not list(project.root.rglob("__pycache__"))


def test_listing_runs_nothing(project):
    write(project, {"pack/__init__.py": "open('ran', 'w')", "pack/a.py": "def ("})
    assert len(code_files("pack.a:f")) == 2
    assert not (project.root / "ran").exists()


def test_an_edit_shows_even_where_python_s_own_cache_hides_it(project):
    write(project, TREE)
    assert call("pack.a:g") == 10
    py_compile.compile("pack/b.py")
    before = os.stat("pack/b.py")
    write(project, {"pack/b.py": "X = 20"})
    os.utime("pack/b.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert call("pack.a:g") == 20


@pytest.mark.parametrize("name", ["tokenize.py", "my prep.v2.py", "01-prep.py", "pytest.py"])
def test_a_file_may_have_any_name(project, name):
    write(project, {name: "def f(): return 3"})
    assert call(f"{name}:f") == 3
    assert sys.modules["pytest"] is pytest


def test_an_installed_function_is_imported_as_usual(project):
    assert call("os:getcwd") == str(project.root)
    assert list(code_files("numpy.linalg:norm")) == ["code/numpy.linalg"]


@pytest.mark.parametrize(
    ("reference", "text", "message"),
    [
        ("absent.py:f", "", "there is no file absent.py"),
        ("absent.inner:f", "", "there is no module absent"),
        ("p.py:recods", "def records(): pass", "did you mean records"),
        ("p.py:f", "import os\nos.chdir('..')", "changes the working directory"),
        ("p.py:f", "f = 3", "is of type int"),
        ("p.py:f", "\ndef f(:", r"SyntaxError: .*\n    p.py, line 2: def f\(:"),
        ("p.py:f", "import sys\nsys.exit(2)", "SystemExit: 2\n    p.py, line 2"),
        ("p.py:f", "import absent", "No module named 'absent'\n    p.py, line 1"),
    ],
)
def test_what_cannot_be_loaded_is_explained(project, reference, text, message):
    write(project, {"p.py": text})
    with pytest.raises(KilnError, match=message):
        UserFunction(reference)


def test_an_exception_shows_only_the_user_s_frames(project):
    write(project, {"p.py": "import json\ndef f():\n    g()\ndef g():\n    json.loads('')"})
    with pytest.raises(ValueError) as caught:
        call("p.py:f")
    head, *frames = explain(caught.value).splitlines()
    assert head.startswith("JSONDecodeError: Expecting value")
    assert frames[-2:] == ["    p.py, line 3, in f: g()", "    p.py, line 5, in g: json.loads('')"]
