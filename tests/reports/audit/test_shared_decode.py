"""The check for damage and the search for copies share one decode of each JPEG."""

import collections
import io
import shutil

import numpy as np
import pytest
import simplejpeg
from PIL import ExifTags, Image, JpegImagePlugin

from datakiln.config import load_config
from datakiln.core.errors import KilnError
from datakiln.core.images import thumbnails
from datakiln.workflow.clean import clean
from tests.tools.planted import encoded, photo_crops, write

AUDIT = "results/d/audit.json"


@pytest.fixture
def decodes(monkeypatch):
    """How often each file is decoded. Pillow must decode none."""
    counts, decode = collections.Counter(), simplejpeg.decode_jpeg

    def counting(data, *args, **options):
        counts[bytes(data)] += 1
        return decode(data, *args, **options)

    def refusing(_):
        pytest.fail("Pillow decoded a JPEG")

    monkeypatch.setattr(simplejpeg, "decode_jpeg", counting)
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", refusing, raising=False)
    return counts


@pytest.fixture(scope="module")
def files():
    """Eight photos, and smaller copies of three."""
    photos = list(photo_crops(8))
    photos += [photo.resize((90, 70)) for photo in photos[:3]]
    return [encoded(photo, "JPEG", quality=95) for photo in photos]


def photos(project, files, **options):
    for number, file in enumerate(files):
        write(project.root / f"in/{number:02}.jpg", file)
    dataset = {"source": "images", "path": "in", "shard_size": 4}
    return project.configure(datasets={"d": dataset | options})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"check": "headers"},
        {"dedupe": "near"},
        {"holdout": {"test": 0.3, "copies": "together"}, "formats": ["parquet", "webdataset"]},
    ],
)
def test_a_photo_is_decoded_once(project, files, decodes, options):
    photos(project, files, **options).build("d_train", AUDIT)
    assert decodes == dict.fromkeys(files, 1)


def test_a_rebuild_decodes_only_the_new_photo(project, files, decodes):
    photos(project, files[:-1], shuffle=True).build(AUDIT)
    photos(project, files, shuffle=True).build(AUDIT)
    assert decodes == dict.fromkeys(files, 1)
    assert len(list(project.root.glob(".snakemake/datakiln/thumbnails/d/*/*"))) == 1


def test_the_thumbnails_of_photos_that_have_gone_do_not_pile_up(project, files):
    for start in range(0, 10, 2):
        photos(project, files[start : start + 2]).build(AUDIT)
        cache = project.root.glob(".snakemake/datakiln/thumbnails/d/*/*")
        assert sum(file.stat().st_size for file in cache) < 5 * thumbnails.THUMBNAIL.itemsize


def test_the_thumbnails_do_not_pile_up_without_an_audit(project, files):
    for start in range(0, 10, 2):
        photos(project, files[start : start + 2], dedupe="near", audit=False).build("d_train")
        cache = project.root.glob(".snakemake/datakiln/thumbnails/d/*/*")
        assert 0 < sum(file.stat().st_size for file in cache) < 7 * thumbnails.THUMBNAIL.itemsize


def test_clean_removes_the_thumbnails(project, files):
    photos(project, files, dedupe="near").build(AUDIT)
    state = project.root / ".snakemake/datakiln"
    assert {folder.parent.name for folder in state.glob("*/d")} >= {"audit", "cache", "thumbnails"}
    clean(load_config(), "d")
    assert not any((state / kind / "d").exists() for kind in ("audit", "cache", "thumbnails"))


def test_a_photo_and_the_jpeg_made_of_it_are_each_decoded_once(project, files, decodes):
    photos(project, files, resize={"shorter_side": 100}, encode={"format": "jpeg"}).build(AUDIT)
    assert set(decodes.values()) == {1} and len(decodes) == 2 * len(files)


@pytest.fixture
def sides(monkeypatch):
    """The longer side of each JPEG, as it was decoded."""
    sides, decode = [], simplejpeg.decode_jpeg

    def measuring(*args, **options):
        pixels = decode(*args, **options)
        sides.append(max(pixels.shape))
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", measuring)
    return sides


def test_dedupe_before_a_resize_decodes_large_jpegs_small_and_upright(project, sides):
    first, second = (photo.resize((800, 600)) for photo in photo_crops(2))
    blank, sideways = Image.new("RGB", (200, 150), "grey"), Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    files = [encoded(image, "JPEG") for image in (first, second, blank)]
    files += [
        encoded(first, "JPEG", comment="the same pixels"),
        encoded(first.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=sideways),
        encoded(second, "PNG"),
        encoded(blank, "JPEG", comment="the same pixels"),
    ]
    photos(project, files, dedupe="near", resize={"shorter_side": 32}).build("d_train")
    assert [record["path"] for record in project.open("d")] == ["00.jpg", "01.jpg", "02.jpg"]
    assert max(sides) == 200  # the blank ones, which only equal pixels make copies


def test_a_dedupe_of_files_leaves_the_search_for_near_copies_its_small_decode(project, sides):
    files = [encoded(photo.resize((800, 600)), "JPEG") for photo in photo_crops(6)]
    options = {"resize": {"shorter_side": 32}, "holdout": {"val": 0.3, "copies": "together"}}
    photos(project, files, dedupe=True, **options).build("d_train")
    assert max(sides) < 800


def test_an_exact_dedupe_compares_pixels_beside_a_search_for_near_copies(project, files):
    twin = files[0][:2] + b"\xff\xfe\x00\x03!" + files[0][2:]  # with a comment
    options = {"audit": {"fields": ["image"]}, "holdout": {"val": 0.3, "copies": "together"}}
    photos(project, [*files[:8], twin], dedupe=True, resize={"size": 8}, **options).build("d_train")
    (removed,) = project.open("d").manifests[0].rejected
    assert removed == {"input": "08.jpg", "reason": "an exact copy of 00.jpg"}


@pytest.mark.parametrize("loss", ["deleted", "damaged"])
def test_the_audit_is_the_same_without_the_shared_thumbnails(project, files, decodes, loss):
    photos(project, files).build(AUDIT)
    state, audit = project.root / ".snakemake/datakiln", project.root / AUDIT

    def take():
        made = {file: file.read_bytes() for file in (audit, *state.glob("audit/d/*"))}
        audit.unlink()
        shutil.rmtree(state / "audit")
        return made

    before, (cache,) = take(), state.glob("thumbnails/d/*/*")
    assert b"3 of 11 samples in train have a near copy" in before[audit]
    if loss == "deleted":
        cache.unlink()
    else:
        cache.write_bytes(cache.read_bytes()[:-9] + b"x" * 9)
    project.build(AUDIT)
    assert take() == before
    assert decodes == dict.fromkeys(files, 2)


@pytest.mark.parametrize("options", [{}, {"dedupe": "near"}])
def test_damage_is_found_on_every_build(project, files, options):
    holed = files[0][:2000] + files[0][-500:]
    photos(project, [holed, *files], **options)
    for _ in range(2):
        with pytest.raises(KilnError, match=r"00\.jpg: damaged"):
            project.build(AUDIT)


@pytest.mark.parametrize("size", [(97, 10), (127, 300), (129, 128), (301, 257), (513, 777)])
@pytest.mark.parametrize(
    ("mode", "options"),
    [("L", {}), ("RGB", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True})],
)
def test_the_checks_thumbnail_is_pillows(size, mode, options):
    file = encoded(next(photo_crops(1)).resize(size).convert(mode), "JPEG", **options)
    image = Image.open(io.BytesIO(file))
    _, box = image.draft("L", (64, 64))
    expected = image.resize((16, 16), Image.Resampling.BILINEAR, box)
    np.testing.assert_array_equal(thumbnails.decode_jpeg(file), expected)
