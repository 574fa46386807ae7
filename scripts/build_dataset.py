"""All the steps of a small dataset in one process, which spares each its own start."""

import importlib

from datakiln.core.schema import Json
from datakiln.pipeline.job import Job, main

MODULES = {
    "scan_source": "datakiln.pipeline.scanning",
    "build_split": "datakiln.pipeline.publishing",
    "draw_figure": "datakiln.reports.figures.built",
    "audit_dataset": "datakiln.reports.audit.run",
    "write_croissant": "datakiln.reports.croissant",
    "write_kubeflow": "datakiln.reports.kubeflow",
    "prune_dataset": "datakiln.pipeline.upkeep",
}


def run_step(job: Job, step: str, arguments: Json) -> None:
    getattr(importlib.import_module(MODULES[step]), step)(job, **arguments)


main(run_step)
