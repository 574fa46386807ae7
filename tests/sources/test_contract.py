"""Every source that discovery finds works with every format. tests/examples has its input."""

import importlib
import json

import numpy as np
import pytest

from datakiln.core import discovery
from datakiln.reader.search import survey
from tests.tools.compare import assert_same
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.project import Project, tree

pytestmark = pytest.mark.slow

FORMATS = list(GENERAL_FORMATS)


def build(folder, source, cores):
    project = Project(folder)
    example = importlib.import_module(f"tests.examples.{source}")
    options, others = example.example(project.root), getattr(example, "OTHERS", {})
    project.configure(datasets=others | {"data": options | {"formats": FORMATS}}).build(cores=cores)
    return project


@pytest.mark.parametrize("source", discovery.names("sources"))
def test_a_source_gives_the_same_records_in_every_format_and_place(source, tmp_path):
    project = build(tmp_path / "here", source, cores=1)
    manifests = survey(project.results / "data")[0].values()
    for place in {manifest.split_id for manifest in manifests}:
        first, *others = (
            project.open("data", place.split, config=place.config, format=name) for name in FORMATS
        )
        records = list(first)
        assert len(records) == len(first) > 0
        for name, field in first.schema.items():
            if field.fixed:
                assert np.shape(records[0][name]) == field.shape
                assert records[0][name].dtype == field.dtype
        for other in others:
            assert other.schema == first.schema
            assert_same(list(other), records)
            assert_same(other[-1], records[-1])
    for manifest in manifests:
        assert str(tmp_path) not in json.dumps(json.loads(manifest.to_bytes()))
    assert list(project.results.glob("figures/data*.png"))
    assert project.build().jobs == []
    assert tree(build(tmp_path / "else where", source, cores=3).results) == tree(project.results)
