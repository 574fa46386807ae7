import json

import pytest

from tests.tools import plain_script
from tests.tools.project import tree

pytestmark = pytest.mark.slow


def test_the_shards_are_the_plain_script_s_byte_for_byte(project, fashion_mnist, tmp_path):
    root = str(fashion_mnist / "torchvision")
    fashion = {
        "source": "torchvision",
        "name": "FashionMNIST",
        "root": root,
        "holdout": {"val": 0.2, "seed": 25},
        "formats": ["webdataset"],
        "kubeflow": True,
    }
    project.configure(datasets={"fashion": fashion})
    outcome = project.snakemake("--cores", 10, "all_figures", "fashion")
    assert outcome.ok, outcome.output
    assert outcome.ran("assign_splits") == ["fashion"]
    assert (project.results / "figures/fashion.png").exists()

    plain_script.main("FashionMNIST", root, tmp_path / "plain")
    for split, count in {"train": 48, "val": 12, "test": 10}.items():
        ours = tree(project.results / "fashion/webdataset" / split)
        ours = {name: digest for name, digest in ours.items() if not name.startswith("__meta__")}
        assert ours == tree(tmp_path / "plain" / split)
        assert len(ours) == count
    metadata = json.loads((project.results / "fashion/mlpipeline-ui-metadata.json").read_text())
    for line in ('"T-SHIRT/TOP": 6000', '"TOTAL_COUNT": 60000'):
        assert line in metadata["outputs"][1]["source"]
    assert "Nothing to be done" in project.snakemake("--cores", 10, "all_figures").output
