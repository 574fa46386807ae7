"""The figure of a dataset that TFDS has prepared."""

from pathlib import Path

from datakiln.core.guessed_roles import guess_for_figures
from datakiln.formats.tfds.dataset import PreparedDataset
from datakiln.pipeline.job import Job
from datakiln.reports.figures.draw import write
from datakiln.reports.figures.subject import Subject

_MOST_RECORDS = 1000
_MOST_BYTES = 24e6


def subject_of(title: str, folder: Path) -> Subject:
    """The first records of `train`, or else of the first split that has any."""
    dataset = PreparedDataset(folder)
    sizes = dataset.splits
    split = min(sizes, key=lambda name: (not sizes[name], name != "train"))
    batch = dataset.head(split, _MOST_RECORDS, _MOST_BYTES)
    schema = guess_for_figures(dataset.schema)
    return Subject.of_batch(title, schema, batch, split=split, sizes=sizes, about=dataset.about)


def draw_catalog(job: Job, title: str, folder: str, path: str, fingerprint: str) -> None:
    """Draw one dataset of the TFDS catalogue."""
    write(subject_of(title, Path(folder)), path, fingerprint)
    job.note(f"drew {path}")
