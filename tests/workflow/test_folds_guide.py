"""docs/folds.md, from the files to the scores."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.tools.pictures import noise, save
from tests.tools.project import ROOT

pytestmark = pytest.mark.slow


def add_image(patient, number):
    """Bright red cells on a dark ground."""
    mask = np.zeros((32, 32), np.uint8)
    mask[patient : patient + 12, 4 * number : 4 * number + 14] = 1
    image = noise((32, 32, 3), 100 * patient + number) // 4
    image[..., 0] += 180 * mask
    save(f"images/p{patient:02}_{number}.png", image)
    save(f"masks/p{patient:02}_{number}_mask.png", mask)


def test_five_folds_train_at_two_sizes_and_a_new_image_reruns_only_what_it_reaches(project):
    blocks = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs/folds.md").read_text())
    for name, text in zip(
        ["config.yaml", "Snakefile", "train.py", "score.py"], blocks, strict=False
    ):
        Path(name).write_text(text)
    for patient in range(10):
        add_image(patient, 0), add_image(patient, 1)

    def written(*targets):
        def times():
            files = [*Path("models").rglob("*.npz"), *Path("scores").glob("*.json")]
            return {str(file): file.stat().st_mtime_ns for file in files}

        before = times()
        outcome = project.run([sys.executable, "-m", "snakemake", "--cores", "2", *targets])
        assert outcome.ok, outcome.output
        return sorted(file for file, _ in times().items() - before.items())

    def patients(split, **options):
        return {record["patient"] for record in project.open("cells", split, **options)}

    scores = ["scores/large.json", "scores/small.json"]
    assert (
        written() == [f"models/{c}/{k}.npz" for c in ("large", "small") for k in range(5)] + scores
    )
    for file in scores:
        assert min(json.loads(Path(file).read_text()).values()) > 0.95
    held = patients("test", config="small")
    folds = [patients("val", config="large", fold=k) for k in range(5)]
    assert sorted([*held, *(each for fold in folds for each in fold)]) == [
        f"p{n:02}" for n in range(10)
    ]

    add_image(int(min(held)[1:]), 2)
    assert written() == scores
    add_image(int(min(folds[3])[1:]), 2)
    assert written("models/small/3.npz") == ["models/small/3.npz"]
    assert [patients("val", config="small", fold=k) for k in range(5)] == folds
