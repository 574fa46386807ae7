"""Small images for tests."""

import io
from pathlib import Path

import numpy as np
from PIL import Image


def picture(seed=0, height=24, width=36):
    """Smooth RGB pixels with no symmetry, which survive lossy formats well."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **options
    )
    return file.getvalue()


def save(path, content):
    """Write bytes, or pixels in the format that the name says."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = encoded(content, Image.registered_extensions()[path.suffix.lower()])
    path.write_bytes(content)
    return path


def pixels(data):
    """A file's pixels as they are stored: not turned, and not converted."""
    return np.asarray(Image.open(io.BytesIO(data)))


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()
