"""The two jobs of bench_reading.py that need a process of their own.

`serve` runs S3 on loopback. `epoch URL CACHE` prints the seconds of one epoch from a cold cache.
"""

import sys
import time

import numpy as np

CROP = 224


def crop(image):
    """A random square of a (height, width, channels) array, as a tensor with channels first."""
    import torch

    top, left = (np.random.randint(size - CROP + 1) for size in image.shape[:2])
    return torch.from_numpy(image[top : top + CROP, left : left + CROP]).permute(2, 0, 1)


def cropped(record):
    return crop(record["image"]), record["label"]


def serve() -> None:
    from tests.reader.s3_server import serving

    with serving() as server:
        print(server.endpoint, flush=True)
        for line in sys.stdin:
            server.delay = float(line)


def epoch(url: str, cache: str) -> None:
    from torch.utils.data import DataLoader

    import datakiln

    started = time.perf_counter()
    dataset = datakiln.open(url, cache_dir=cache)
    loader = DataLoader(
        dataset.with_transform(cropped), 64, sampler=dataset.sampler(), num_workers=2
    )
    if sum(len(labels) for _, labels in loader) != len(dataset):
        raise RuntimeError("samples are missing")
    print(time.perf_counter() - started)


if __name__ == "__main__":
    {"serve": serve, "epoch": epoch}[sys.argv[1]](*sys.argv[2:])
