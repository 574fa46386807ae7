"""Generated WAV clips of one second, 16 bits and 22,050 Hz, in ten class folders, are resampled to
16,000 Hz and written as shards: 10,000 clips, or 2,000 in a quick run. datakiln's figure is a whole
Snakemake run to Parquet, which also hashes and checks every file. The peer loads Hugging Face's
`audiofolder`, runs a `map` that reads each file with soundfile and resamples it with the same soxr,
and writes Parquet. It gets paths and not its `Audio` feature, which would need FFmpeg. Both start
with empty caches, and use one core.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, measure, project, snakemake

TITLE = "Audio"

_RATE = 22_050
_PEER = """
import datasets, soundfile, soxr

def resample(record):
    samples, rate = soundfile.read(record["audio"], dtype="float32")
    return {"samples": soxr.resample(samples, rate, 16000)}

labels = datasets.ClassLabel(names=list("0123456789"))
features = datasets.Features(audio=datasets.Value("string"), label=labels)
clips = datasets.load_dataset("audiofolder", data_dir="clips", features=features, split="train")
clips.map(resample, remove_columns="audio").to_parquet("peer.parquet")
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    import pyarrow.parquet as pq
    import soundfile

    count, random = 2000 if quick else 10_000, np.random.default_rng(0)
    for number in range(count):
        path = scratch / f"clips/{number % 10}/{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, random.integers(-9000, 9000, _RATE, np.int16), _RATE)
    dataset = {"source": "audio", "path": "clips", "steps": [{"resample": 16_000}]}
    project(scratch, {"datasets": {"clips": dataset | {"formats": ["parquet"]}}})
    ours = snakemake(scratch, "clips_train", cores=1)
    offline = {"HF_HOME": str(scratch / "hf"), "HF_HUB_OFFLINE": "1"}
    peer = measure([sys.executable, "-c", _PEER], scratch, **offline)
    assert pq.ParquetFile(scratch / "peer.parquet").metadata.num_rows == count
    yield Result(
        f"resampling {count:,} clips into shards: speed against Hugging Face, by CPU time",
        f"{peer.cpu / ours.cpu:.2f}× ({ours.cpu:.1f} s against {peer.cpu:.1f} s)",
        "at least 2×",
        peer.cpu >= 2 * ours.cpu,
    )
    yield Result("peak memory", f"{ours.peak_mb:,.0f} MB against {peer.peak_mb:,.0f} MB")
