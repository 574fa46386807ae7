"""What the API reference shows: every public name is there and documented, and its examples run."""

import doctest
import inspect
import re

import pytest
import yaml

import datakiln
from datakiln import clrs, plugins
from tests.test_docs import blocks
from tests.tools.project import ROOT, Project

MODULES = {module.__name__: module for module in (datakiln, clrs, plugins)}
NEEDS = {"datakiln.Dataset.as_tf": "tensorflow", "datakiln.Dataset.as_torch": "torch"}


def referenced():
    """Each object that the reference's pages ask mkdocstrings for, by its full name."""
    text = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("api*.md")))
    found = {}
    for name, members in re.findall(r"^::: (\S+)(?:\s+options:\s+members: (\[.*?\]))?", text, re.M):
        module, _, last = name.rpartition(".")
        owner = found[name] = getattr(MODULES[module], last)
        for member in yaml.safe_load(members) or ():
            found[f"{name}.{member}"] = getattr(owner, member, None)
    return found


PUBLIC = referenced()
FUNCTIONS = [name for name, each in PUBLIC.items() if inspect.isfunction(each)]
WITH_EXAMPLES = [
    pytest.param(name, marks=[pytest.mark.slow] if name in NEEDS or "loader" in name else [])
    for name, each in PUBLIC.items()
    if ">>>" in (each.__doc__ or "")
]


def test_the_reference_has_every_public_name():
    exported = {f"{name}.{each}" for name, module in MODULES.items() for each in module.__all__}
    own = {f"datakiln.Dataset.{name}" for name in vars(datakiln.Dataset) if name[0] != "_"}
    assert (exported | own) - set(PUBLIC) == {"datakiln.plugins.KilnError"}  # under datakiln


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_args_returns_and_an_example(name):
    signature, text = inspect.signature(PUBLIC[name]), inspect.getdoc(PUBLIC[name])
    arguments = text.partition("Args:\n")[2].partition("\n\n")[0]
    described = re.findall(r"^    \**(\w+):", arguments, re.MULTILINE)
    assert described == [each for each in signature.parameters if each != "self"]
    assert ("Returns:" in text) == (signature.return_annotation is not None)
    # A method that a plugin implements, or calls from one that it does, is shown in a whole class.
    assert ">>>" in text or (name.startswith("datakiln.plugins.") and name.count(".") == 3)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The datasets that the reference's pages tell the reader to build."""
    project = Project(tmp_path_factory.mktemp("docstrings"))
    (project.root / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n")
    datasets = yaml.safe_load(blocks(ROOT / "docs/api-clrs.md", "yaml")[0])["datasets"]
    datasets |= yaml.safe_load(blocks(ROOT / "docs/api.md", "yaml")[0])["datasets"]
    datasets["reviews"] = {
        "source": "text",
        "path": str(ROOT / "examples/reviews.csv"),
        "tokenize": {"tokenizer": "vocab.txt", "max_length": 32},
        "on_demand": True,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        project.configure(datasets=datasets)
        project.build("digits_train", "digits_val", "digits_test", "clrs_train")
    return project


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_prints_what_it_shows(name, built, monkeypatch):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    monkeypatch.chdir(built.root)
    text = PUBLIC[name].__doc__
    if "results/reviews" in text:
        built.build("reviews_train")
    names = {"__name__": "example", "clrs": clrs}
    exec(blocks(ROOT / "docs/api.md", "python")[0], names)
    exec(blocks(ROOT / "docs/api-plugins.md", "python")[0], names)
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed
