"""Signatures and matching, without a build."""

import io
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from datakiln.core.content import content_fields
from datakiln.core.errors import KilnError
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.images.thumbnails import thumbnails
from datakiln.core.schema import Field, label_field, text_field
from datakiln.pipeline.copies import sign
from datakiln.pipeline.copies.images import outline, similar_pairs
from datakiln.pipeline.copies.scratch import Scratch
from datakiln.reports.audit.copies import find_copies
from tests.tools.altered import PLAIN, alter, form
from tests.tools.planted import altered, encoded, fashion, photo_crops

IMAGE = Field("image", "uint8", (None, None, 3), encoding="image")
TEXTS = {"text": text_field(), "label": label_field("xy")}
NUMBERS = Field("tensor", "float32", (4,))


def plain_text(text):
    return sign({"text": [text]}, TEXTS, ["text"])["plain"][0]


def near(small):
    rows = np.arange(len(small))
    pairs = similar_pairs(small, rows, outline(small, rows), np.zeros_like(rows))
    return set(map(tuple, pairs.tolist()))


def test_finds_altered_copies_among_crowds_of_similar_garments(fashion_mnist):
    images, _ = fashion(fashion_mnist, 20_000)
    copies = [altered(Image.fromarray(images[k]), k)[0] for k in range(500)]
    found = near(np.concatenate([thumbnails(images, IMAGE), thumbnails(copies, IMAGE)]))
    planted = {(k, 20_000 + k) for k in range(500)}
    assert len(found & planted) >= 490
    assert len(found - planted) < 40


@pytest.mark.slow
def test_finds_altered_copies_of_photographs_and_little_else():
    photos = list(photo_crops(200))
    files = [encoded(photo, "JPEG", quality=95) for photo in photos]
    files += [altered(photo, k)[0] for k, photo in enumerate(photos[:100])]
    found, planted = near(thumbnails(files, IMAGE, threads=2)), {(k, 200 + k) for k in range(100)}
    assert len(found & planted) >= 97
    assert len(found - planted) <= 1


def planted_among(images, each):
    """For each change, the share of its copies that is found; and the pairs that are no copies."""
    files, sources = [encoded(image, "JPEG", quality=90) for image in images], [*range(len(images))]
    for number in range(each * len(PLAIN)):
        sources.append(number % len(images))
        copy = alter(images[sources[-1]], PLAIN[number // each], number)
        files.append(encoded(copy, "JPEG", quality=75))
    found = near(thumbnails(files, IMAGE))
    hits = [(sources[row], row) in found for row in range(len(images), len(files))]
    shares = dict(zip(PLAIN, np.reshape(hits, (-1, each)).mean(1), strict=True))
    return shares, [(a, b) for a, b in found if sources[a] != sources[b]]


def test_finds_photos_in_another_tone_or_turned():
    shares, false_alarms = planted_among(list(photo_crops(100)), 20)
    assert min(shares.values()) >= 0.9 and not false_alarms


def test_the_variants_of_one_photo_are_no_crowd():
    photos = list(photo_crops(30))
    variants = [alter(photo, how, k) for how in PLAIN for k, photo in enumerate(photos)]
    found = near(thumbnails([np.asarray(image) for image in photos + variants], IMAGE))
    assert sum((row % 30, row) in found for row in range(30, 180)) >= 145
    assert all(a % 30 == b % 30 for a, b in found)


def test_a_plain_shape_is_no_copy_of_another_that_is_turned_or_in_another_colour():
    random, shapes = np.random.RandomState(0), []
    for number in range(500):
        image = Image.new("RGB", (64, 64), "white")
        circle = random.randint((20, 20, 8), (44, 44, 19)).tolist()
        colour = tuple(random.randint(0, 200, 3).tolist())
        ImageDraw.Draw(image).regular_polygon(circle, (3, 4, 40)[number % 3], fill=colour)
        shapes.append(np.asarray(image))
    found = near(thumbnails([*shapes, shapes[0][:, ::-1]], IMAGE))
    assert (0, 500) in found and len(found) <= 10


def test_finds_turned_and_darker_garments_in_their_crowd(fashion_mnist):
    images, _ = fashion(fashion_mnist, 3000)
    copies = [*np.rot90(images[:100], axes=(1, 2)), *(images[100:200] * 0.8).astype(np.uint8)]
    files = [encoded(Image.fromarray(each), "JPEG", quality=75) for each in copies]
    found = near(np.concatenate([thumbnails(images, IMAGE), thumbnails(files, IMAGE)]))
    assert (count := len(found & {(k, 3000 + k) for k in range(200)})) >= 180, count


def test_a_handful_of_forms_are_no_copies():
    assert near(thumbnails([np.asarray(form(number)) for number in range(8)], IMAGE)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("scanned", [False, True])
def test_forms_are_told_apart_and_their_copies_found(scanned):
    shares, false_alarms = planted_among([form(number, scanned) for number in range(100)], 12)
    assert min(shares.values()) >= 0.9 and not false_alarms


def test_blank_tiny_and_unreadable_images_match_nothing():
    photo = next(photo_crops(1))
    files = [encoded(Image.new("L", (40 + k, 40), 90)) for k in range(3)]
    files += [encoded(photo.resize((8, 8)), format) for format in ("PNG", "JPEG")]
    assert near(thumbnails([*files, b"junk", b"other junk"], IMAGE)) == set()


@pytest.mark.slow
def test_many_frames_of_one_scene_give_few_pairs_that_cover_them_all():
    frames = thumbnails([encoded(next(photo_crops(1)))], IMAGE).repeat(3000)
    noise = np.random.RandomState(0).randint(2, size=(3000, 16, 16), dtype=np.uint8)
    frames["cells"] = frames["cells"].clip(2, 250) + noise
    found = near(frames)
    assert len(found) <= 30 * 3000
    assert len(set(itertools.chain(*found))) == 3000


@pytest.mark.parametrize(
    ("convert", "meta"),
    [
        (lambda pixels: pixels.astype(np.float16), {}),
        (lambda pixels: pixels / 127.5 - 1, {"normalize": {"mean": [0.5], "std": [0.5]}}),
        (lambda pixels: np.dstack([pixels, pixels[..., :1]]), {}),
        (lambda pixels: encoded(Image.fromarray(pixels)), {}),
    ],
)
def test_a_thumbnail_does_not_depend_on_how_pixels_are_stored(convert, meta):
    pixels = np.array(next(photo_crops(1)))
    other = thumbnails([convert(pixels)], Field("image", "float32", meta=meta))
    assert np.abs(other["cells"].astype(int) - thumbnails([pixels], IMAGE)["cells"]).max() <= 1


@pytest.mark.parametrize("size", [(28, 28), (96, 11), (97, 40)])
@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", mode) for mode in ("L", "RGB")] + [("PNG", mode) for mode in ("L", "RGB", "RGBA")],
)
def test_small_files_are_decoded_as_pillow_does(format, mode, size):
    file = encoded(next(photo_crops(1)).resize(size).convert(mode), format)
    expected = thumbnails([np.array(Image.open(io.BytesIO(file)))], IMAGE)["cells"]
    whole, cut = thumbnails([file, file[: len(file) // 2]], IMAGE)["cells"]
    assert np.abs(whole.astype(int) - expected).max() <= 2
    assert not cut.any()


def test_float_images_may_hold_nan():
    pixels = np.array(next(photo_crops(1)), np.float32)
    holed = pixels.copy()
    holed[3, 3] = np.nan, np.inf, -np.inf
    assert near(thumbnails([pixels, holed], IMAGE)) == {(0, 1)}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("It's good, really.", "its  GOOD really\n", True),
        ("“Straße” — café", "STRASSE, cafe\u0301", True),
        ("ｇｏｏｄ！\u200b", "good", True),
        ("很好。", "很好", True),
        ("good 👍", "good 👎", False),
        ("कम", "काम", False),
        ("a < b", "a > b", False),
        (":)", ":(", False),
    ],
)
def test_texts_match_apart_from_case_spacing_and_punctuation(first, second, same):
    assert (plain_text(first) == plain_text(second)) == same


def test_equal_values_hash_alike_in_arrays_and_lists_but_not_across_shapes_or_fields():
    def exact(**batch):
        return sign(batch, dict.fromkeys(batch, NUMBERS), list(batch))["exact"].tolist()

    values = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert exact(a=values) == exact(a=list(values))
    assert exact(a=values) != exact(a=values.reshape(2, 2, 2))
    assert len(set(exact(a=values, b=values[::-1]))) == 2
    assert len(set(exact(a=[["ab", "c"], ["a", "bc"]]))) == 2


SAMPLES = st.tuples(st.sampled_from(["a", "A", "a!", "b", "B", "c"]), st.integers(-1, 1))


@given(st.lists(st.lists(SAMPLES, min_size=1, max_size=8), min_size=1, max_size=3))
def test_findings_agree_with_comparing_all_pairs(splits):
    texts, labels = zip(*itertools.chain(*splits), strict=True)
    signatures = sign({"text": list(texts), "label": np.array(labels)}, TEXTS, ["text"])
    sizes = {str(k): len(s) for k, s in enumerate(splits)}
    findings = list(find_copies(signatures, sizes, Scratch()))

    expected = set()
    for a, b in itertools.combinations_with_replacement(range(len(splits)), 2):
        for row, (text, _) in enumerate(splits[b]):
            before = [other for other, _ in splits[a][: row if a == b else None]]
            if text[0].lower() in [other[0].lower() for other in before]:
                expected.add((a, b, row, "exact" if text in before else "near"))
    found, disputed = set(), set()
    for finding in findings:
        a, b = map(int, finding["splits"])
        assert finding["count"] == len(finding["pairs"])
        for first, second in finding["pairs"]:
            (text, label), (copy, other) = splits[a][first], splits[b][second]
            assert text[0].lower() == copy[0].lower()
            assert (text == copy) == (finding["match"] == "exact")
            if finding["check"] == "label_conflicts":
                assert {label, other} == {0, 1}
                disputed |= {text} if text == copy else set()
            else:
                assert finding["check"] == ("duplicates" if a == b else "leakage")
                found.add((a, b, second, finding["match"]))
    assert found == expected
    assert disputed == {t for t in texts if {(t, 0), (t, 1)} <= set(itertools.chain(*splits))}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"image": IMAGE, "path": text_field(), "scale": NUMBERS, "mask": IMAGE}, ["image"]),
        (TEXTS | {"input_ids": NUMBERS, "attention_mask": NUMBERS, "idx": NUMBERS}, ["text"]),
        (
            {"image": IMAGE} | dict.fromkeys(["question", "answer"], text_field()),
            ["image", "question"],
        ),
        ({"idx": NUMBERS, "label": label_field("ny")}, ["idx", "label"]),
        (dict.fromkeys(["premise", "hypothesis"], text_field()), ["hypothesis", "premise"]),
        (dict.fromkeys(["input_A", "hint_pi", "output_pi", "lengths"], NUMBERS), ["input_A"]),
        ({"age": NUMBERS, "sex": label_field("fm"), "label": label_field("ny")}, ["age", "sex"]),
    ],
)
def test_default_fields(schema, expected):
    schema = guess_roles(schema)
    assert content_fields(schema) == expected


def test_a_misspelt_field_is_named():
    with pytest.raises(KilnError, match="no field 'txt'; did you mean text"):
        content_fields(TEXTS, ["txt"])


@pytest.mark.parametrize("kind", ["text", "audio", "image"])
def test_samples_that_share_only_an_image_are_no_copies(kind):
    files = [encoded(photo, "JPEG") for photo in photo_crops(16)]
    field, values = {
        "text": (text_field(), [f"what is in the picture's part {k // 4}?" for k in range(12)]),
        "audio": (Field("audio", "int16", (5,)), np.arange(60, dtype=np.int16).reshape(12, 5)),
        "image": (IMAGE, files[4:]),
    }[kind]
    batch, schema = {"a": files[:4] * 3, "b": values}, {"a": IMAGE, "b": field}
    signatures = sign(batch, schema, content_fields(schema))
    assert list(find_copies(signatures, {"train": 12}, Scratch())) == []
