CODE = """
import numpy as np
from PIL import Image

def records(split, count):
    for n in range(count):
        pixels = (np.arange((n + 2) * 15).reshape(-1, 5, 3) * 7).astype("uint8")
        yield {
            "photo": Image.fromarray(pixels),
            "label": ("cat", "dog")[n % 2],
            "about": {"text": f"{split} {n}", "words": ["a"] * n, "raw": bytes(n)},
            "ids": list(range(n)),
            "score": n / 4,
        }
"""


def example(folder):
    (folder / "prep.py").write_text(CODE)
    function = f"{folder / 'prep.py'}:records"
    return {
        "source": "python",
        "function": function,
        "splits": ["train", "test"],
        "args": {"count": 5},
    }
