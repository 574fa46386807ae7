import os
import re

import pytest
from hypothesis import HealthCheck, settings

from tests.tools import fashion_mnist as real_data
from tests.tools.project import Project, need

_ALL_SLOW = re.compile(r"^pytestmark = .*mark\.slow", re.MULTILINE)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """A module that is slow as a whole may import what the base install lacks."""
    is_quick_run = config.getoption("markexpr") == "not slow"
    if is_quick_run and collection_path.suffix == ".py":
        return bool(_ALL_SLOW.search(collection_path.read_text())) or None
    return None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _never_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _never_skipped_in_ci((yield))


def _never_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, which is also the current one."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root)


@pytest.fixture(scope="session")
def fashion_mnist(tmp_path_factory):
    """A folder with the real Fashion-MNIST, under `torchvision` and `archives`."""
    need(real_data.DEBIAN.is_dir(), real_data.ABSENT)
    return real_data.lay_out(tmp_path_factory.mktemp("fashion-mnist"))


@pytest.fixture
def build(project):
    """Build the text in a file of these bytes, and open its training split."""

    def build(content=None, name="data.csv", **options):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (project.root / name).write_bytes(data)
        dataset = {"source": "text", "path": name, "formats": ["parquet"]} | options
        project.configure(datasets={"d": dataset})
        splits = dataset["path"] if isinstance(dataset["path"], dict) else ["train"]
        project.build(*(f"d_{split}" for split in splits))
        return project.open("d", "train")

    return build


@pytest.fixture(scope="session")
def reference():
    """dm-clrs, which imports TensorFlow and JAX and so is loaded only when a test asks."""
    import clrs

    return clrs
