"""The thumbnails by which copies among photos are found."""

from datakiln.config import DatasetSpec
from datakiln.core.images.checked import CheckedPhotos
from datakiln.pipeline.job import STATE, CacheFolder
from datakiln.pipeline.recipes import COPIES_VERSION


def checked_photos(spec: DatasetSpec, recall: bool = True) -> CheckedPhotos | None:
    """What the scan, the shards' jobs and the audit of a dataset share."""
    folder = STATE / CacheFolder.THUMBNAILS / spec.name / f"{COPIES_VERSION}.{spec.source.version}"
    return CheckedPhotos(folder, recall) if spec.audit or spec.looks_for_copies else None
