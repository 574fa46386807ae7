import wave

import numpy as np
from PIL import Image


def example(folder):
    rows = ["name;kind;tags;weight;seen;note"]
    for n in range(6):
        pixels = np.arange(8 * (6 + n) * 3, dtype=np.uint8).reshape(8, 6 + n, 3)
        Image.fromarray(pixels).save(folder / f"{n}.png")
        Image.fromarray(pixels[..., 0] % 3).save(folder / f"{n}_mask.png")
        with wave.open(str(folder / f"{n}.wav"), "wb") as clip:
            clip.setparams((1, 2, 8000, 0, "NONE", ""))
            clip.writeframes((np.arange(50 + n) * 99).astype("<i2").tobytes())
        rows.append(f"{n};{'ab'[n % 2]};{('x|y', 'y', '')[n % 3]};{n},5;2{n}.05.2024;très {n}")
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    columns = {
        "image": {"from": "name", "kind": "image", "suffix": ".png"},
        "mask": {"from": "name", "kind": "mask", "suffix": "_mask.png"},
        "audio": {"from": "name", "kind": "audio", "suffix": ".wav"},
        "label": {"from": "kind", "kind": "label"},
        "tags": "labels",
        "weight": "float32",
        "seen": "date",
        "note": "text",
    }
    return {"source": "table", "path": str(folder / "labels.csv"), "columns": columns}
