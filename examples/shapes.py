"""A dataset from your own code: a source, a filter and a map. See docs/python.md."""

import numpy as np
from PIL import Image, ImageDraw

CORNERS = {"triangle": 3, "square": 4, "hexagon": 6}


def records(split, count):
    random = np.random.default_rng(list(split.encode()))
    for _ in range(count[split]):
        label = random.choice(list(CORNERS))
        x, y, radius, turn = random.uniform([20, 20, 4, 0], [44, 44, 20, 360])
        colour = tuple(random.integers(80, 256, 3))
        image = Image.new("RGB", (64, 64))
        ImageDraw.Draw(image).regular_polygon((x, y, radius), CORNERS[label], turn, colour)
        yield {"image": np.asarray(image), "label": label}


def is_large(record):
    return record["image"].any(axis=2).sum() >= 100


def measure(record):
    return {"area": np.float32(record["image"].any(axis=2).mean())}
