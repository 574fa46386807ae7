import shlex
from importlib import metadata

import pytest

from datakiln.core.errors import KilnError, require


def advised(extra):
    with pytest.raises(KilnError) as caught:
        require("absent_module", extra, "This")
    return shlex.split(str(caught.value).partition("Run: ")[2])


def test_an_install_hint_names_the_packages_of_the_extra():
    assert advised("torchvision") == ["pip", "install", "torch", "torchvision"]
    assert any(word.startswith("tensorflow-datasets") for word in advised("tfds"))


def test_without_metadata_the_hint_names_the_module(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda _: metadata.distribution("absent-module"))
    assert advised("tfds") == ["pip", "install", "absent_module"]
