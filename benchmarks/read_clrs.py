"""Time one library's CLRS loaders, and print the seconds for each case as JSON.

Usage: python read_clrs.py {clrs,datakiln.clrs} FOLDER ALGORITHM_SPLIT ...
"""

import importlib
import json
import sys
import time

BATCH_SIZE, CHUNK_LENGTH = 32, 16
BATCHES = {"train": 96, "test": 8}
CHUNKS = {"train": 16, "test": 4}


def timed(batches, count: int) -> list[float]:
    """Wall and CPU seconds, after a first batch that pays for any setting up."""
    next(batches)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(count):
        next(batches)
    return [time.perf_counter() - wall, time.process_time() - cpu]


def main() -> None:
    library, folder = importlib.import_module(sys.argv[1]), sys.argv[2]
    seconds = {"batches": {}, "chunks": {}}
    for case in sys.argv[3:]:
        algorithm, split = case.rsplit("_", 1)
        arguments = folder, algorithm, split, BATCH_SIZE
        batches = library.create_dataset(*arguments)[0].as_numpy_iterator()
        seconds["batches"][case] = timed(batches, BATCHES[split])
        chunks = library.create_chunked_dataset(*arguments, CHUNK_LENGTH)[0]
        seconds["chunks"][case] = timed(chunks, CHUNKS[split])
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
