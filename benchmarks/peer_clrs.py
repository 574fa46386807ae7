"""Build CLRS-30 with dm-clrs's own builder, and print what that cost as JSON.

Usage: python peer_clrs.py SCRATCH_FOLDER [ALGORITHM ...]

All configs share one process, so the imports are paid once. Each config is deleted once it is
measured, which keeps 4.8 GB off the disk.
"""

import json
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import clrs
from clrs._src.dataset import CLRSDataset
from tensorflow_datasets.core.utils import gcs_utils


def build(config: str, scratch: Path) -> dict[str, float]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    start = time.process_time()
    CLRSDataset(config=config, data_dir=folder).download_and_prepare()
    cpu = time.process_time() - start
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    return {"cpu": cpu, "bytes": size}


def main() -> None:
    gcs_utils._is_gcs_disabled = True  # or TFDS may look for a ready-made copy online
    scratch, algorithms = Path(sys.argv[1]), sys.argv[2:] or clrs.CLRS_30_ALGS_SETTINGS
    names = [f"{name}_{split}" for name in algorithms for split in ("train", "val", "test")]
    configs = {name: build(name, scratch) for name in names}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"cpu": time.process_time(), "peak_bytes": peak, "configs": configs}))


if __name__ == "__main__":
    main()
