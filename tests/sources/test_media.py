"""What holds for images and audio, whichever source they come from."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.core.schema import Field
from tests.core.test_audio import mp3, saved, tone, without_tag
from tests.core.test_gps import exif, tells
from tests.examples.tfds import lay_out
from tests.tools.pictures import encoded, picture, save

pytestmark = pytest.mark.slow

RGB = picture()
GREY = np.ascontiguousarray(RGB[..., 0])
FILES = ["images", "table", "coco"]
"""The sources that have the options `range` and `pages`."""


def source(kind, data, name="a.jpg", **options):
    """A dataset of one sample, whose `image` or `audio` is this file."""
    save(f"in/{name}", data)
    field = "audio" if name.endswith((".mp3", ".wav")) else "image"
    if kind == "images":
        return {"source": kind, "path": "in", **options}
    if kind == "table":
        Path("a.csv").write_text(f"{field},label\nin/{name},x\n")
        return {"source": kind, "path": "a.csv", "columns": {field: {"kind": field, **options}}}
    if kind == "coco":
        images = [{"id": 1, "file_name": name, "width": RGB.shape[1], "height": RGB.shape[0]}]
        boxes = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "x"}]}
        Path("a.json").write_text(json.dumps(coco))
        return {"source": kind, "path": "in", "annotations": "a.json", **options}
    if kind == "tfds":
        schema = {"image": Field("image", "uint8", (None, None, 3), encoding="image")}
        lay_out(Path("prepared"), "pets/1.0.0", schema, {"train": {"image": [data]}})
        return {"source": kind, "name": "pets", "data_dir": "prepared"}
    if kind == "huggingface":
        import datasets
        import pyarrow as pa

        feature = datasets.Image() if field == "image" else datasets.Audio()
        info = datasets.DatasetInfo(features=datasets.Features({field: feature}))
        table = pa.table({field: pa.array([{"bytes": data, "path": None}], feature.pa_type)})
        datasets.Dataset(table, info).save_to_disk("saved")
        return {"source": kind, "path": "saved"}
    record = f"{{'image': open('in/{name}', 'rb').read()}}"
    Path("mine.py").write_text(f"def all(split): yield {record}\ndef one(record): return {record}")
    if kind == "python":
        return {"source": kind, "function": "mine.py:all"}
    return {"source": "random_images", "count": 1, "size": 4, "steps": [{"map": "mine.py:one"}]}


def build(project, dataset):
    project.configure(datasets={"d": dataset | {"formats": ["parquet"]}}).build("d_train")
    return project.open("d")


@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize("kind", [*FILES, "python", "map", "huggingface", "tfds"])
def test_no_shard_has_a_gps_position(project, kind, pixels):
    data = encoded(pixels, "JPEG", exif=exif())
    [stored] = build(project, source(kind, data)).read([0], decode=False)["image"]
    assert not tells(stored)
    assert stored.endswith(data[data.index(b"\xff\xda") :])


@pytest.mark.parametrize("kind", [*FILES, "python", "map", "huggingface"])
def test_pages_stop_the_build_unless_the_first_is_asked_for(project, kind):
    data = encoded(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(KilnError, match="2 pages"):
        build(project, source(kind, data, "a.tif"))
    if kind in FILES:
        [record] = build(project, source(kind, data, "a.tif", pages="first"))
        np.testing.assert_array_equal(record["image"][..., 0], GREY)


@pytest.mark.parametrize("steps", [{}, {"resize": {"size": 8}}, {"dedupe": True}])
def test_all_pages_become_samples_and_stay_in_one_split(project, steps):
    wanted = {("one.png", 0): 250}
    save("in/one.png", np.full((8, 8), 250, np.uint8))
    for at, name in enumerate(["a.tif", "b.tif", "c.gif", "d.png", "deep.tif"]):
        greys = [40 * at + 10 * page + 5 for page in range(3)]
        dtype, step = ("uint16", 16) if name == "deep.tif" else ("uint8", 1)
        first, *rest = (Image.fromarray(np.full((8, 8), g * step, dtype)) for g in greys)
        first.save(f"in/{name}", save_all=True, append_images=rest)
        wanted |= {(name, page): grey for page, grey in enumerate(greys)}
    dataset = {"source": "images", "path": "in", "pages": "all", "range": [0, 4080], **steps}
    project.configure(datasets={"d": dataset | {"holdout": {"val": 0.4}}}).build("d_train", "d_val")
    train, val = (list(project.open("d", split)) for split in ("train", "val"))
    assert {(r["path"], r["page"]): r["image"].mean() for r in train + val} == wanted
    assert val
    assert not {r["path"] for r in train} & {r["path"] for r in val}
    originals = project.open("d", "val").feed(1, originals="in").originals
    assert [each.mean() for each in originals] == [r["image"].mean() for r in val]


@pytest.mark.parametrize("kind", [*FILES, "python", "map", "huggingface"])
def test_12_bits_keep_their_shades_or_stop_the_build(project, kind):
    data = encoded(values := GREY.astype(np.uint16) * 16)
    if kind == "huggingface":
        [record] = build(project, source(kind, data, "a.png"))
        return np.testing.assert_array_equal(record["image"][..., 0], values)
    with pytest.raises(KilnError, match=r"nearly black.*`range`"):
        build(project, source(kind, data, "a.png"))
    if kind in FILES:
        [record] = build(project, source(kind, data, "a.png", range=[0, 4080]))
        np.testing.assert_array_equal(record["image"][..., 0], GREY)


@pytest.mark.parametrize("name", ["a.pgm", "a.tif"])
def test_a_dark_file_that_states_its_depth_needs_no_range(project, name):
    values = np.array([[0, 100, 500, 1000]], np.uint16)
    data = encoded(values, "TIFF", tiffinfo={281: 4095})
    if name == "a.pgm":
        data = b"P5\n# 12 bits\n4 1\n4095\n" + values.astype(">u2").tobytes()
    for options in ({}, {"range": [0, 4095]}):
        [record] = build(project, source("images", data, name, **options))
        assert record["image"][0, :, 0].tolist() == [0, 6, 31, 62]
    [record] = build(project, source("images", data, name, dtype="uint16"))
    np.testing.assert_array_equal(record["image"][..., 0], values)


def test_originals_are_read_with_the_range_of_their_dataset(project):
    dataset = source("images", encoded(GREY.astype(np.uint16) * 16), "a.png", range=[0, 4080])
    feed = build(project, dataset | {"resize": {"size": 8}}).feed(1, originals="in")
    np.testing.assert_array_equal(feed.originals[0][..., 0], GREY)


@pytest.mark.parametrize("kind", ["table", "huggingface"])
def test_a_streamed_mp3_is_read_to_its_end(project, kind):
    data = without_tag(mp3(44100))
    assert soundfile.info(io.BytesIO(data)).duration < 1
    [record] = build(project, source(kind, data, "a.mp3"))
    assert len(record["audio"]) / 44100 == pytest.approx(1.25, abs=0.08)


def test_clips_of_several_rates_get_the_highest_also_as_the_dataset_grows(project):
    dataset = source("table", saved(tone(8000)), "a.wav")
    assert build(project, dataset).schema["audio"].meta["sample_rate"] == 8000
    save("in/b.wav", saved(tone(16000), 16000))
    Path("a.csv").write_text("audio,label\nin/a.wav,x\nin/b.wav,y\n")
    built = build(project, dataset)
    assert built.schema["audio"].meta["sample_rate"] == 16000
    for record in built:
        np.testing.assert_allclose(record["audio"][99:-99], tone(16000)[99:-99], atol=2e-3)


def test_a_map_that_resamples_has_to_give_the_rate_and_one_that_cuts_does_not(project):
    Path("mine.py").write_text(
        "def halve(record): return {'audio': record['audio'][::2]}\n"
        "def cut(record): return {'audio': record['audio'][99:999]}\n"
    )
    dataset = source("table", saved(tone(16000), 16000), "a.wav")

    def rate(**step):
        return build(project, dataset | {"steps": [step]}).schema["audio"].meta["sample_rate"]

    with pytest.raises(KilnError, match="may no longer be at 16000 Hz"):
        rate(map="mine.py:halve")
    fields = {"audio": {"kind": "audio", "sample_rate": 8000}}
    assert (rate(map="mine.py:halve", fields=fields), rate(map="mine.py:cut")) == (8000, 16000)
