"""The file from which Kubeflow Pipelines shows a dataset's place and class counts."""

import collections
import json
from collections.abc import Iterable
from pathlib import Path

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.core.system.store import write_file
from datakiln.pipeline.job import Job

FILE_NAME = "mlpipeline-ui-metadata.json"


def metadata(path: Path, data_folder: str, training: Iterable[Manifest]) -> bytes:
    """`training` is the splits that together are the source's `train`."""
    counts: collections.Counter[str] = collections.Counter()
    total = 0
    for manifest in training:
        total += manifest.samples
        for name, count in zip(manifest.class_names or (), manifest.class_counts, strict=True):
            counts[name.upper()] += count
    places = {"dataset_download_path": data_folder, "mlpipeline_ui_metadata": str(path)}
    outputs = [_markdown({"output": places}), _markdown({**counts, "TOTAL_COUNT": total})]
    return json.dumps({"outputs": outputs}).encode()


def _markdown(content: Json) -> Json:
    block = json.dumps(content, sort_keys=True, indent=4).replace("`", "\\u0060")
    return {"storage": "inline", "source": f"```json\n{block}\n```", "type": "markdown"}


def write_kubeflow(job: Job, path: str, data_folder: str, folders: list[str]) -> None:
    """Write a dataset's Kubeflow metadata."""
    training = [Manifest.read(Path(folder)) for folder in folders]
    write_file(Path(path), metadata(Path(path), data_folder, training))
