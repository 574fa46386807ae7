"""No packed file tells where it was taken, and its pixels are not encoded again."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from datakiln.core.images import photo
from datakiln.core.images.form import Form
from datakiln.core.images.gps import without_gps
from tests.tools.pictures import encoded, picture

RGB = picture()
SECONDS = 123457
XMP = b'<x:xmpmeta><rdf:Description exif:GPSLatitude="48,51.%dN"/></x:xmpmeta>' % SECONDS


def exif(order=">", gps=True):
    tags = Image.Exif()
    tags.endian = order
    tags[0x010F] = "Maker"
    tags[0x8769] = {0x9003: "2024:05:31 12:00:00"}
    if gps:
        tags[0x8825] = {1: "N", 2: (48.0, 51.0, float(SECONDS))}
        tags[0x8769] |= {0x927C: b"at %d" % SECONDS}
    return tags.tobytes()


def note(keyword, text, **options):
    info = PngImagePlugin.PngInfo()
    info.add_text(keyword, text, **options)
    return encoded(RGB, pnginfo=info)


def with_segment(marker, content):
    plain = encoded(RGB, "JPEG")
    return plain[:2] + bytes([255, marker]) + (len(content) + 2).to_bytes(2) + content + plain[2:]


def second_frame():
    second = Image.fromarray(RGB)
    second.encoderinfo = {"exif": exif()}
    return encoded(RGB, "MPO", save_all=True, append_images=[second])


def tells(data):
    image = Image.open(io.BytesIO(data))
    image.load()
    forms = [b"%d" % SECONDS, struct.pack(">I", SECONDS), struct.pack("<I", SECONDS)]
    in_notes = str(SECONDS) in str(image.info)
    return bool(image.getexif().get_ifd(0x8825)) or in_notes or any(each in data for each in forms)


FILES = {
    "big-endian EXIF": encoded(RGB, "JPEG", exif=exif(">")),
    "little-endian EXIF": encoded(RGB, "JPEG", exif=exif("<")),
    "progressive": encoded(RGB, "JPEG", exif=exif(), progressive=True),
    "restart markers": encoded(RGB, "JPEG", exif=exif(), restart_marker_blocks=1),
    "fill bytes": encoded(RGB, "JPEG", exif=exif()).replace(b"\xff\xe1", b"\xff\xff\xe1", 1),
    "XMP": encoded(RGB, "JPEG", xmp=XMP),
    "Photoshop's copy": with_segment(0xED, b"Photoshop 3.0\0" + exif()),
    "second frame": second_frame(),
    "motion photo": encoded(RGB, "JPEG") + b"ftypmp42 \xa9xyz+48.%d+002.29/" % SECONDS,
    "PNG": encoded(RGB, exif=exif()),
    "PNG with XMP": note("XML:com.adobe.xmp", XMP.decode(), zip=True),
    "PNG of ImageMagick": note("Raw profile type exif", f"\nexif\n 9\n{exif().hex()}\n", zip=True),
    "PNG with a note": note("exif:GPSLatitude", f"48/1, 51/1, {SECONDS}/1"),
    "WebP": encoded(RGB, "WEBP", exif=exif(), xmp=XMP),
}


@pytest.mark.parametrize("name", FILES)
def test_the_position_goes_and_the_pixels_stay(name):
    data = FILES[name]
    assert tells(data)
    packed = [photo.pack(data, (0, 0, 0), Form(trusted=trusted)) for trusted in (False, True)]
    for result in (without_gps(data), *packed):
        assert not tells(result)
        np.testing.assert_array_equal(*(Image.open(io.BytesIO(each)) for each in (data, result)))
    if name != "WebP":
        assert packed == [without_gps(data)] * 2
        at = data.index(b"IDAT" if "PNG" in name else b"\xff\xda")
        assert data[at : at + 200] in packed[0]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_other_tags_and_the_colour_profile_stay(format):
    data = encoded(RGB, format, exif=exif(), icc_profile=b"colours")
    image = Image.open(io.BytesIO(without_gps(data)))
    assert image.info["icc_profile"] == b"colours"
    assert image.getexif()[0x010F] == "Maker"
    assert image.getexif().get_ifd(0x8769) == {0x9003: "2024:05:31 12:00:00"}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_file_without_a_position_is_not_touched(format):
    data = encoded(RGB, format, exif=exif(gps=False)) + b"a trailer"
    assert without_gps(data) is data


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@given(st.sampled_from(list(FILES)), st.integers(0, 300), st.binary(max_size=6))
def test_damage_raises_nothing(name, at, junk):
    data = FILES[name]
    for damaged in (data[:at] + junk + data[at + len(junk) :], data[:at]):
        assert isinstance(without_gps(damaged), bytes)
