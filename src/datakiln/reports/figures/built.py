"""The figure of a dataset that datakiln has built."""

from pathlib import Path

from datakiln.core.guessed_roles import GUESSED_SOURCES, guess_for_figures
from datakiln.core.manifest import Manifest
from datakiln.pipeline.job import Job
from datakiln.reader.dataset import Dataset
from datakiln.reports.figures.draw import write
from datakiln.reports.figures.subject import Subject


def subject_of(folders: list[str]) -> Subject:
    """The first of these splits, with the counts of all."""
    dataset = Dataset(folders[:1])
    shown = dataset.manifests[0]
    manifests = [shown, *(Manifest.read(Path(folder)) for folder in folders[1:])]
    guessed = shown.recipe["source"] in GUESSED_SOURCES
    return Subject(
        title=" / ".join(filter(None, (shown.split_id.dataset, shown.split_id.config))),
        split=shown.split_id.split,
        schema=guess_for_figures(shown.schema) if guessed else shown.schema,
        sizes={manifest.split_id.split: manifest.samples for manifest in manifests},
        readable=shown.samples,
        read=lambda rows, fields: dataset.read(rows, fields, decode=False),
        config=shown.split_id.config,
        about=shown.about,
        statistics=shown.statistics,
        balance={m.split_id.split: m.class_counts for m in manifests if shown.class_names},
        shards=shown.shards,
    )


def draw_figure(job: Job, path: str, folders: list[str], fingerprint: str) -> None:
    """Draw one config of a dataset."""
    subject = subject_of(folders)
    if key := subject.about.get("tokens", {}).get("resolved"):
        from datakiln.transforms.tokenize.encoder import decoder

        subject.decode = decoder(key, job.folders.downloads)
    write(subject, path, fingerprint)
    job.note(f"drew {path}")
