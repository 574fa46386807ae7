import pytest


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
