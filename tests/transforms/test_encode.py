"""`encode`, with Pillow as the reader."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.schema import Field
from datakiln.core.work import Work
from datakiln.transforms.encode import Encode
from tests.tools.pictures import distance, encoded, noise, picture, save

FORMATS = ["npz", "webdataset", "parquet", "tfds"]


def encode(schema, batch, **options):
    """The files, what a reader makes of them, and the rejected rows."""
    step, work = Encode(**options), Work(Folders(Path(), Path(), ""), None)
    files = step.apply(batch, schema, work)
    after = step.output_schema(schema)
    return files, {name: decode_column(files[name], after[name]) for name in after}, work.rejected


@pytest.mark.parametrize("resize", [{"shorter_side": 30}, {"size": [30, 45]}])
@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
def test_photos_are_stored_as_files_in_every_format(project, kind, resize):
    for number, ending in enumerate(["jpg", "png", "tif"]):
        save(f"in/{number}.{ending}", picture(number, 60, 90))
    dataset = {"source": "images", "path": "in", "formats": FORMATS, "shuffle": False}
    steps = {"encode": {"format": kind}, "resize": resize}
    project.configure(datasets={"d": dataset | steps}).build("d_train")
    for format in FORMATS:
        built = project.open("d", "train", format=format)
        for number, data in enumerate(built.read([0, 1, 2], decode=False)["image"]):
            image = Image.open(io.BytesIO(data))
            assert image.format == ("PNG" if (format, kind) == ("tfds", "webp") else kind.upper())
            np.testing.assert_array_equal(built[number]["image"], image)
            assert distance(np.asarray(image), picture(number, 30, 45)) < 5


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_masks_keep_their_ids_and_images_their_shape(kind, channels):
    image = picture()[..., : channels[0]] if channels else picture()[..., 0]
    mask, depth = noise((24, 36, 1)), np.ones((24, 36, 1), "f4")
    schema = {
        "frames": Field("image", "uint8", (None, None, *channels), depth=1),
        "mask": Field("image", "uint8", (None, None, 1), role="mask"),
        "depth": Field("image", "float32", (None, None, 1)),
    }
    batch = {"frames": [[image, image]], "mask": [mask], "depth": [depth]}
    files, read, _ = encode(schema, batch, format=kind)
    assert isinstance(files["frames"][0][1], bytes)
    assert distance(read["frames"][0][1], image) < (1e-9 if kind == "png" else 5)
    np.testing.assert_array_equal(read["mask"][0], mask)
    assert read["depth"][0] is depth


@pytest.mark.parametrize("kind", ["jpeg", "webp"])
@pytest.mark.parametrize("quality", [30, 90])
def test_quality_means_what_it_does_in_pillow(kind, quality):
    image = picture(0, 96, 96) // 2 + noise((96, 96, 3)) // 4
    schema = {"image": Field("image", "uint8", (None, None, 3), encoding="image")}
    files, _, _ = encode(schema, {"image": [encoded(image)]}, format=kind, quality=quality)
    assert len(files["image"][0]) == pytest.approx(len(encoded(image, kind, quality=quality)), 0.05)


def test_what_a_format_cannot_hold_is_refused():
    with pytest.raises(KilnError, match="image is float32"):
        encode({"image": Field("image", "float32", (2, 2, 3))}, {"image": []})
    with pytest.raises(KilnError, match="jpeg cannot hold 4 channels"):
        encode({"image": Field("image", "uint8", (2, 2, 4))}, {"image": []})
    images = [noise((1, 17_000, 3)), noise((2, 2, 2)), noise((2, 2, 3))]
    schema = {"image": Field("image", "uint8", (None, None, None))}
    files, _, rejected = encode(schema, {"image": images}, format="webp")
    assert len(files["image"]) == 1
    assert "16,383" in rejected[0]["reason"] and "2 channels" in rejected[1]["reason"]
