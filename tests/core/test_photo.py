"""One file at a time: however it was saved, and however it was damaged."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from datakiln.core.encodings import decode_column
from datakiln.core.images import photo
from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import Form
from datakiln.sources.images.survey import survey
from tests.tools.pictures import distance, encoded, noise, picture, pixels, save

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:PIL")]

WHITE = (255, 255, 255)
RGB = picture()
IMAGE = Image.fromarray(RGB)
GREY = np.asarray(IMAGE.convert("L"))
GREY_AS_RGB = GREY[..., None].repeat(3, axis=2)
DEEP = GREY.astype(np.uint16) * 257
HUGE = zlib.compress(b" " * (2 << 20))
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000"]


def deep_rgb_png(values):
    """Pillow cannot write 16-bit colour."""
    kind = {2: 4, 3: 2, 4: 6}[values.shape[2]]
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, kind, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def with_chunk(kind, data, at=33):
    plain = encoded(RGB)
    return plain[:at] + chunk(kind, data) + plain[at:]


def deep_tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, photometric="rgb", **options)
    return file.getvalue()


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=95, **options)
    return file.getvalue()


def exif(orientation):
    notes = Image.Exif()
    notes[0x0112] = orientation
    return notes


def read(data, tmp_path, background=WHITE, **options):
    """The pixels, which must be the same with and without `resize`."""
    form = Form(**options)
    survey(str(save(tmp_path / "file", data)), 10**6, form)
    decoded, packed = photo.decode(data, background, form), photo.pack(data, background, form)
    assert (decoded.dtype, decoded.shape[2]) == (form.dtype, form.channels)
    np.testing.assert_array_equal(decode_column([packed], form.field(background))[0], decoded)
    assert Image.open(io.BytesIO(packed)).getexif().get(0x0112, 1) not in range(2, 9)
    return decoded


SAVED_AS = {
    **{name: (encoded(RGB, name), RGB) for name in FORMATS},
    "progressive": (encoded(RGB, "JPEG", progressive=True), RGB),
    "grey JPEG": (encoded(GREY, "JPEG"), GREY_AS_RGB),
    "grey PNG": (encoded(GREY), GREY_AS_RGB),
    "one bit": (encoded(GREY > 127), (GREY_AS_RGB > 127) * 255),
    "palette": (encoded(IMAGE.quantize(256)), RGB),
    "CMYK JPEG": (encoded(IMAGE.convert("CMYK"), "JPEG"), RGB),
    "CMYK TIFF": (encoded(IMAGE.convert("CMYK"), "TIFF"), RGB),
    "CMYK with a useless profile": (encoded(IMAGE.convert("CMYK"), "JPEG", icc_profile=b"?"), RGB),
    "LAB": (encoded(IMAGE.convert("LAB"), "TIFF"), RGB),
    "16-bit grey PNG": (encoded(DEEP), GREY_AS_RGB),
    "16-bit grey TIFF": (encoded(DEEP, "TIFF"), GREY_AS_RGB),
    "16-bit big-endian TIFF": (encoded(DEEP.astype(">u2"), "TIFF"), GREY_AS_RGB),
    "16-bit PGM": (encoded(DEEP, "PPM"), GREY_AS_RGB),
    "16-bit colour PNG": (deep_rgb_png(RGB.astype(np.uint16) * 257), RGB),
    "float TIFF": (encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY_AS_RGB),
    "LZW TIFF": (encoded(RGB, "TIFF", compression="tiff_lzw"), RGB),
    "MPO": (encoded(RGB, "MPO", save_all=True, append_images=[ImageOps.invert(IMAGE)]), RGB),
    "JPEG with a trailer": (encoded(RGB, "JPEG") + b"a motion photo's video", RGB),
    "PNG with a trailer": (encoded(RGB) + b"\n", RGB),
    "JPEG with padding": (encoded(RGB, "JPEG")[:-2] + bytes(300) + b"\xff\xd9", RGB),
    "JPEG with damaged EXIF": (encoded(RGB, "JPEG", exif=b"Exif\0\0nonsense"), RGB),
    "JPEG of a future version": (encoded(RGB, "JPEG").replace(b"JFIF\0\1", b"JFIF\0\3"), RGB),
    "JPEG with a long header": (encoded(RGB, "JPEG", icc_profile=bytes(200_000)), RGB),
    "16-bit colour TIFF": (deep_tiff(RGB.astype(np.uint16) * 257), RGB),
    "HEIC": (heic(IMAGE), RGB),
    "huge profile": (encoded(RGB, icc_profile=bytes(2 << 20)), RGB),
    "huge XMP": (with_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + HUGE), RGB),
    "huge note at the end": (with_chunk(b"zTXt", b"note\0\0" + HUGE, -12), RGB),
    "garbled EXIF in a PNG": (with_chunk(b"eXIf", b"nonsense"), RGB),
    "garbled EXIF in a JPEG": (encoded(RGB, "JPEG", dpi=(72, 72), exif=b"Exif\0\0nonsense"), RGB),
}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_rgb(name, trusted, tmp_path):
    data, expected = SAVED_AS[name]
    assert distance(read(data, tmp_path, trusted=trusted), expected) < 7


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_way_of_saving_gives_every_form(dtype, channels, tmp_path):
    for name, (data, expected) in SAVED_AS.items():
        shown = Image.fromarray(expected.astype(np.uint8)).convert("L" if channels == 1 else "RGBA")
        found = read(data, tmp_path, dtype=dtype, channels=channels) / (np.iinfo(dtype).max / 255)
        assert distance(found, np.atleast_3d(shown)[..., :channels]) < 7, name


@pytest.mark.parametrize(
    ("channels", "write"),
    [
        (1, lambda values: encoded(values[..., 0])),
        (1, lambda values: encoded(values[..., 0], "TIFF")),
        (3, deep_rgb_png),
        (4, deep_rgb_png),
        (3, deep_tiff),
        (3, lambda values: deep_tiff(values, compression="zlib", byteorder=">")),
        (4, lambda values: deep_tiff(values, extrasamples=["unassalpha"])),
    ],
)
def test_deep_values_are_kept_or_spread_over_a_range(channels, write, tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (6, 9, channels), np.uint16)
    kept = read(write(values), tmp_path, dtype="uint16", channels=channels)
    np.testing.assert_array_equal(kept, values)
    spread = read(write(values), tmp_path, channels=channels, range=(1000, 4095))
    expected = np.rint(((values - 1000.0) / 3095).clip(0, 1) * 255)
    np.testing.assert_array_equal(spread[..., :3], expected[..., :3])


def test_a_deep_colour_tiff_is_turned_once_and_may_lie_in_planes(tmp_path):
    values = RGB.astype(np.uint16) * 257
    turned = deep_tiff(values, extratags=[(0x0112, "H", 1, 6, True)])
    np.testing.assert_array_equal(read(turned, tmp_path), np.rot90(RGB, -1))
    planes = deep_tiff(
        np.moveaxis(values, 2, 0).copy(), planarconfig="separate", compression="zlib"
    )
    np.testing.assert_array_equal(read(planes, tmp_path), RGB)
    with pytest.raises(BadImage, match="convert it to PNG"):
        read(planes, tmp_path, dtype="uint16")


def test_a_turned_heic_is_upright(tmp_path):
    data = heic(IMAGE, exif=exif(6).tobytes())
    assert distance(read(data, tmp_path), np.rot90(RGB, -1)) < 7


def test_garbled_exif_goes_and_a_jpeg_stays_one():
    packed = photo.pack(SAVED_AS["garbled EXIF in a JPEG"][0], WHITE)
    assert packed == encoded(RGB, "JPEG", dpi=(72, 72))


def test_junk_before_the_end_of_a_jpeg_is_admitted_on_trust(tmp_path):
    clean = encoded(RGB, "JPEG")
    data = clean[:-2] + b"junk" * 60 + clean[-2:]
    with pytest.raises(BadImage, match="check: headers"):
        photo.pack(data, WHITE)
    np.testing.assert_array_equal(read(data, tmp_path, trusted=True), pixels(clean))


def test_only_upright_jpeg_and_rgb_png_are_packed_as_they_are():
    kept = {name for name, (data, _) in SAVED_AS.items() if photo.pack(data, WHITE) == data}
    assert kept == {"progressive", "MPO", "grey JPEG"} | {
        n for n in SAVED_AS if n.startswith(("JPEG ", "PNG"))
    } | {"JPEG"}


def test_cmyk_goes_through_its_profile(monkeypatch):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    monkeypatch.setattr(ImageCms, "profileToProfile", lambda *_, **__: ImageOps.invert(IMAGE))
    data = encoded(IMAGE.convert("CMYK"), "TIFF", icc_profile=profile)
    np.testing.assert_array_equal(photo.decode(data, WHITE), 255 - RGB)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_transparency_is_blended_on_the_background(format, tmp_path):
    alpha = noise((*GREY.shape, 1))
    data = encoded(np.dstack([RGB, alpha]), format, lossless=True)
    expected = RGB * (alpha / 255) + np.array([10, 200, 30]) * (1 - alpha / 255)
    assert np.abs(read(data, tmp_path, (10, 200, 30)) - expected).max() <= 1


@pytest.mark.parametrize(
    "data",
    [
        encoded(np.array([[[77, 0], [77, 255]]], np.uint8)),
        encoded(np.array([[9, 77]], np.uint8), transparency=9),
        encoded(np.array([[9, 77 * 257]], np.uint16), transparency=9),
        encoded(np.array([[[9] * 3, [77] * 3]], np.uint8), transparency=(9, 9, 9)),
        encoded(Image.fromarray(np.array([[9, 77]], np.uint8)).convert("P"), transparency=9),
        encoded(Image.fromarray(np.array([[9, 77]], np.uint8)).convert("P"), "GIF", transparency=9),
    ],
    ids=["grey and alpha", "grey", "16-bit", "RGB", "palette", "GIF"],
)
def test_a_transparent_colour_shows_the_background(data, tmp_path):
    assert read(data, tmp_path, (1, 2, 3)).tolist() == [[[1, 2, 3], [77, 77, 77]]]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied_once(format, orientation, tmp_path):
    reference = IMAGE.copy()
    reference.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(reference))
    data = encoded(RGB, format, exif=exif(orientation))
    assert distance(read(data, tmp_path), upright) < 7
    assert distance(photo.decode(photo.pack(data, WHITE), WHITE), upright) < 7


@pytest.mark.parametrize("format", FORMATS)
@given(share=st.floats(0, 0.95))
def test_the_scan_finds_a_file_that_is_cut_anywhere(format, share, tmp_path):
    data = SAVED_AS[format][0]
    with pytest.raises(BadImage):
        survey(str(save(tmp_path / "file", data[: int(len(data) * share)])), 10**6)


@pytest.mark.parametrize("function", [photo.decode, photo.pack])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_hole_in_the_middle_is_found_by_decoding(function, format):
    data = encoded(noise((200, 200, 3)), format)
    with pytest.raises(BadImage, match=r"damaged|truncated"):
        function(data[:5000] + data[9000:], WHITE)
    with pytest.raises(BadImage, match=r"damaged|truncated"):
        function(data[:5000] + bytes(4000) + data[9000:], WHITE)


@pytest.mark.parametrize("format", FORMATS)
@given(place=st.floats(0, 1), junk=st.binary(min_size=1, max_size=8))
def test_damage_raises_nothing_but_bad_image(format, place, junk, tmp_path):
    data = bytearray(SAVED_AS[format][0])
    at = int(place**3 * len(data))
    data[at : at + len(junk)] = junk
    try:
        survey(str(save(tmp_path / "file", bytes(data))), 10**6)
        packed = photo.pack(bytes(data), WHITE)
    except BadImage:
        return
    assert pixels(packed).shape[2] == 3


@pytest.mark.parametrize("values", [GREY.astype(np.float32), GREY.astype(np.int32)])
def test_values_with_no_known_white_are_refused_by_the_scan(values, tmp_path):
    with pytest.raises(BadImage, match="does not say which is white"):
        survey(str(save(tmp_path / "file", encoded(values, "TIFF"))), 10**6)
    np.testing.assert_array_equal(
        read(encoded(values, "TIFF"), tmp_path, range=(0, 255)), GREY_AS_RGB
    )


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    data = bytearray(encoded(RGB, "JPEG"))
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = struct.pack(">HH", 60_000, 50_000)
    with pytest.raises(BadImage, match="50000x60000 is more than 1,000,000 pixels"):
        survey(str(save(tmp_path / "file", bytes(data))), 10**6)


@pytest.mark.parametrize("write", [encoded, lambda v: encoded(v, "TIFF"), deep_rgb_png, deep_tiff])
def test_12_bits_in_a_16_bit_file_keep_their_shades_or_are_refused(write, tmp_path):
    ramp = np.linspace(0, 4095, 256).astype(np.uint16)[None]
    data = write(np.dstack([ramp] * 3) if write in (deep_rgb_png, deep_tiff) else ramp)
    with pytest.raises(BadImage, match=r"`range`.*\[0, 4095\]"):
        survey(str(save(tmp_path / "file", data)), 10**6, Form())
    with pytest.raises(BadImage, match="nearly black: scale its values"):
        photo.pack(data, WHITE)
    assert read(data, tmp_path, range=(0, 4095))[0, :, 0].tolist() == list(range(256))
    np.testing.assert_array_equal(read(data, tmp_path, dtype="uint16")[..., 0], ramp)


def test_a_tiff_that_says_12_bits_needs_no_range(tmp_path):
    data = encoded(np.frombuffer(bytes.fromhex("000800 fff400 0000"), "<u2")[None], "TIFF")
    bits = struct.pack("<HHI", 258, 3, 1)
    data = data.replace(bits + b"\x10", bits + b"\x0c")
    assert read(data, tmp_path)[0, :, 0].tolist() == [0, 128, 255, 64]


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_no_page_or_frame_is_dropped_unasked(format, tmp_path):
    data = encoded(RGB, format, save_all=True, append_images=[ImageOps.invert(IMAGE)])
    with pytest.raises(BadImage, match=r"2 pages.*`pages: first`"):
        survey(str(save(tmp_path / "file", data)), 10**6, Form())
    for function in (photo.decode, photo.pack):
        with pytest.raises(BadImage, match="2 pages"):
            function(data, WHITE)
    assert distance(read(data, tmp_path, first_page=True), RGB) < 7


def test_a_preview_in_a_tiff_is_no_page(tmp_path):
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(RGB)
        tiff.write(RGB[::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(read(file.getvalue(), tmp_path), RGB)
