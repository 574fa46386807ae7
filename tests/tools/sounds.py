"""Small recordings for tests."""

from pathlib import Path

import numpy as np


def tone(hertz, rate=8000, frames=800):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(frames) / rate)


def save_tone(path, hertz, rate=8000, frames=800, channels=1):
    """In the format that the name says. Each further channel is half as loud."""
    import soundfile

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    samples = tone(hertz, rate, frames)[:, None] * 0.5 ** np.arange(channels)
    soundfile.write(path, (samples * 32767).round().astype(np.int16), rate)
    return Path(path)
