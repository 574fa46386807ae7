"""What counts as a copy decides what `dedupe` and `holdout` keep, so it has a version."""

from importlib import resources

import numpy as np
import pytest
from PIL import Image

from datakiln.core.schema import Field
from datakiln.pipeline.copies import clusters, originals, sign
from datakiln.pipeline.copies.scratch import Scratch
from datakiln.pipeline.copies.search import Search
from datakiln.pipeline.recipes import COPIES_VERSION
from tests.pipeline.test_copies import of_images, of_texts, sentences
from tests.tools.golden import check_golden
from tests.tools.planted import encoded

GOLDEN = {
    "images": (4, "b30c88b1eecca2c5"),
    "image_files": (4, "2e862f50fc8a4d0e"),
    "texts": (4, "43cd6039c6d00684"),
    "several_fields": (4, "9c931d6e45e01df7"),
}
WHICH_VERSION = (
    "`dedupe: near` and `copies: together` depend on the signatures and the matching, so the "
    "version to raise is COPIES_VERSION in pipeline/recipes.py. The audit does too: raise AUDIT "
    "in reports/versions.py with it."
)


def images():
    """Crowds of similar images and lone ones, with copies from faint to past all tolerances."""
    random = np.random.RandomState(0)
    cells = random.randint(40, 200, (150, 8, 8))
    cells[:75] = cells[0] + random.randint(-20, 20, (75, 8, 8))
    cells[140:] = 100 + cells[140:] * np.arange(1, 11)[:, None, None] // 100
    scenes = cells.repeat(4, axis=1).repeat(4, axis=2)
    noise = random.randint(-60, 60, (600, 32, 32)) * random.randint(100, size=(600, 1, 1)) // 100
    copies = np.tile(scenes, (4, 1, 1)) + noise + random.randint(5, size=(600, 1, 1))
    copies[::3] = copies[::3, :, ::-1]
    return of_images(np.concatenate([scenes, copies]).clip(0, 255).astype(np.uint8))


def image_files():
    file = resources.files("sklearn") / "datasets/images/flower.jpg"
    sizes = [Image.open(file).resize((side, side)) for side in (9, 10, 64, 200)]
    forms = [sizes[2].convert(mode) for mode in ("L", "I;16")]
    files = [encoded(image, "PPM") for image in sizes + forms]
    return of_images([file.read_bytes(), encoded(sizes[2], "JPEG"), *files])


def texts():
    """With none to a fifth of their words changed, and some after a template."""
    random, (template,) = np.random.RandomState(0), sentences(1, 30, seed=1)
    own = [f"{template} {text}" if k % 2 else text for k, text in enumerate(sentences(150))]
    changed = [
        " ".join(word + "x" * int(random.randint(100) < k % 20) for word in text.split())
        for k, text in enumerate(own * 3)
    ]
    odd = ["", "...", "Stra\u00dfe, \ufb01n!", "STRASSE fin", "电影太慢了", "a 1 b", "a 1 b c"]
    return of_texts(own + changed + odd)


def several_fields():
    batch = {"a": np.arange(8.0).reshape(4, 2) % 4, "b": [["x"], ["y"], ["X!"], []]}
    schema = {"a": Field("tensor", "float64", (2,)), "b": Field("text", "str", depth=1)}
    return sign(batch, schema, ["a", "b"])


@pytest.mark.parametrize("samples", [images, image_files, texts, several_fields])
def test_signatures_and_matches_change_only_with_the_version(samples):
    signatures = samples()
    pairs = Search(signatures, Scratch()).near_pairs()
    assert len(pairs)
    output = [{name: signatures[name] for name in signatures.dtype.names}, pairs.tolist()]
    output += [find(signatures, near=True).tolist() for find in (clusters, originals)]
    try:
        check_golden(GOLDEN, samples.__name__, COPIES_VERSION, output)
    except pytest.fail.Exception as failure:
        failure.add_note(WHICH_VERSION)
        raise
