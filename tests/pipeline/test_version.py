"""Which sample lies where changes only with the pipeline's version."""

import pytest

from datakiln.pipeline.recipes import VERSION
from tests.tools.golden import check_golden
from tests.tools.samples import notes, texts, write_notes

GOLDEN = {
    "shuffle": (2, "b21e16d763e98d68"),
    "stratified holdout": (2, "c9aa95270ed4a98a"),
    "hashed holdout": (2, "813199cd3ab1e916"),
    "grouped holdout": (2, "c0965701f1a78d54"),
    "dedupe": (2, "bca915744f229a47"),
}

CASES = {
    "shuffle": {"shuffle": 3, "shards": 3},
    "stratified holdout": {"holdout": {"val": 0.2, "test": 0.1}, "shuffle": True, "shard_size": 9},
    "hashed holdout": {"holdout": {"val": 0.3, "method": "hash"}},
    "grouped holdout": {"holdout": {"val": 0.3, "group_by": "author"}},
    "dedupe": {"dedupe": True, "path": {"train": "notes.csv", "test": "few.csv"}},
}


@pytest.mark.parametrize("case", CASES)
def test_splits_change_only_with_the_version(case, project):
    write_notes(project.root / "notes.csv")
    write_notes(project.root / "few.csv", count=6)
    project.configure(datasets={"d": notes(**CASES[case])}).build("d")
    output = {}
    for folder in sorted((project.results / "d" / "npz").iterdir()):
        split = project.open("d", folder.name)
        output[folder.name] = [texts(split), [each.samples for each in split.manifests[0].shards]]
    assert "train" in output
    check_golden(GOLDEN, case, VERSION, output)
