"""Changes a clip's sample rate, with soxr."""

import numpy as np

from datakiln.core.audio.errors import MOST_SAMPLES, TOO_LONG, BadAudio
from datakiln.core.schema import Array

RATE = "_rate/"
"""Starts the column with each clip's own rate, where the first step `takes_any_rate`."""


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    """The clip at another rate, in its own dtype. Time is the first axis. Raises BadAudio."""
    if rate == new_rate or not samples.size:
        return samples
    if samples.size * new_rate > MOST_SAMPLES * rate:
        raise BadAudio(f"at {new_rate:,} Hz it has {TOO_LONG}")
    import soxr

    if samples.dtype.kind == "f":
        wide = samples if samples.dtype.itemsize >= 4 else samples.astype(np.float32)
        return np.asarray(soxr.resample(wide, rate, new_rate), samples.dtype)
    # soxr would dither whole numbers, which gives other bytes in each run.
    limits = np.iinfo(samples.dtype)
    exact = soxr.resample(samples.astype(np.float64), rate, new_rate)
    return np.asarray(exact.round().clip(limits.min, limits.max), samples.dtype)
