"""All the steps of a small dataset in one process, which spares each its own start."""

import importlib

from datakiln.job import Job, main
from datakiln.schema import Json

MODULES = {
    "scan_source": "datakiln.pipeline.scanning",
    "build_split": "datakiln.pipeline.publishing",
    "draw_figure": "datakiln.figures.built",
    "audit_dataset": "datakiln.audit.run",
    "write_croissant": "datakiln.croissant",
    "write_kubeflow": "datakiln.kubeflow",
    "prune_dataset": "datakiln.upkeep",
}


def run_step(job: Job, step: str, arguments: Json) -> None:
    getattr(importlib.import_module(MODULES[step]), step)(job, **arguments)


main(run_step)
