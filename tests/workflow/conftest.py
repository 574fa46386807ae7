import pytest

from tests.tools.samples import notes, write_notes


@pytest.fixture
def built(project):
    """A project with one small dataset, up to date."""
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes(shard_size=10, holdout={"val": 0.25})}).build()
    return project
