import pytest
from hypothesis import HealthCheck, settings

from tests.tools import fashion_mnist as real_data
from tests.tools.project import Project, need

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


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
