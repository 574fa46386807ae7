"""Each kind of data gets its own figure, and the pixels show what the records hold."""

import io
import wave

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from matplotlib.colors import to_rgb
from PIL import Image

from datakiln.core.encodings.image import encode_png
from datakiln.core.guessed_roles import guess_for_figures, guess_roles
from datakiln.core.overlays.layouts import Layout
from datakiln.core.schema import Field, label_field, text_field
from datakiln.reports.figures import audio, boxes, graphs, pictures, style
from datakiln.reports.figures.draw import compose, kind_of
from datakiln.reports.figures.page import WIDTH
from datakiln.reports.figures.subject import Subject

pytestmark = pytest.mark.filterwarnings("error")

IMAGE = Field("image", "uint8", (None, None, 3), encoding="image")
TEXT = text_field()


class Figure:
    def __init__(self, fields, own=False, **facts):
        """Of fields as TFDS gives them, or of a user's `own`, whose names are not looked into."""
        schema = {name: field for name, (field, _) in fields.items()}
        if not own:
            schema = guess_for_figures(guess_roles(schema))
        batch = {name: column for name, (_, column) in fields.items()}
        subject = Subject.of_batch("data", schema, batch, **facts)
        self.kind = kind_of(subject).__name__.rpartition(".")[2]
        self.page = compose(subject)
        self.pixels = np.array(Image.open(io.BytesIO(self.page.png())))
        self.texts = [text for text, _ in self.page.texts]
        for text, box in self.page.texts:
            assert 0 <= box.x <= box.right <= WIDTH and box.bottom <= len(self.pixels), text

    def at(self, box, across=0.5, down=0.5):
        y, x = int(box.y + box.height * down), int(box.x + box.width * across)
        return self.pixels[y, x].tolist()

    def place(self, text):
        return dict(reversed(self.page.texts))[text]


def colour_of(figure, entry):
    """That of the swatch before an entry of a legend."""
    box = figure.place(entry)
    return figure.at(box._replace(x=box.x - 17, width=12))


def is_tinted(found, colour, under):
    return np.allclose(found, 0.75 * np.array(colour) + 0.25 * under, atol=2)


def flat(value, height=20, width=20):
    return encode_png(np.full((height, width, 3), value, np.uint8))


def classified(classes, each=3):
    labels = np.repeat(np.arange(classes), each)
    names = label_field(f"class {k}" for k in range(classes))
    return {"image": (IMAGE, [flat(k % 256) for k in labels]), "label": (names, labels)}


@pytest.mark.parametrize("classes", [1, 10, 25, 60])
def test_every_class_has_its_own_images_under_its_name(classes):
    figure = Figure(classified(classes))
    assert figure.kind == "images"
    for k in range(classes):
        name = figure.place(f"class {k}")
        below = (b for b in figure.page.images if abs(b.x - name.x) < 2 and b.y >= name.y)
        assert figure.at(next(below)) == [k, k, k]


def test_of_many_classes_a_spread_is_shown_and_said():
    figure = Figure(classified(500, each=1))
    assert "40 of 500 classes, from train" in figure.texts
    assert len(figure.page.images) == 40
    assert {"class 0", "class 499"} <= set(figure.texts)


def test_minus_one_is_no_class():
    figure = Figure(classified(2) | {"label": (label_field(["cat", "dog"]), np.full(6, -1))})
    assert figure.texts.count("unlabelled") == 6
    assert not {"dog", "Class balance"} & set(figure.texts)


def test_the_balance_has_each_split():
    balance = {"train": [1200, 34], "val": [56, 0], "test": [0, 0]}
    sizes = {"train": 1234, "val": 56, "test": 7}
    figure = Figure(classified(2), balance=balance, sizes=sizes)
    assert "1,297 samples · train 1,234 · val 56 · test 7 · 2 classes" in figure.texts
    assert {"1,200", "34", "56", "unlabelled"} <= set(figure.texts)
    assert figure.place("1,200").x > figure.place("34").x


@pytest.mark.parametrize(
    ("dtype", "value", "meta", "shown"),
    [
        ("uint8", 8, {"white": 16}, 127),
        ("uint8", 8, {}, 8),
        ("float32", 0.5, {}, 128),
        ("float16", 100, {}, 100),
        ("float32", 1, {"normalize": {"mean": [0.4] * 3, "std": [0.2] * 3}}, 153),
        ("float32", 0, {"range": [-1, 3]}, 64),
    ],
)
def test_pixels_are_brought_to_eight_bits(dtype, value, meta, shown):
    field = Field("image", dtype, (4, 4, 3), meta=meta)
    rgb = pictures.to_rgb(np.full((4, 4, 3), value, dtype), "image", field, 50)
    assert rgb.dtype == np.uint8 and (rgb == shown).all()


@pytest.mark.parametrize(
    ("form", "box"),
    [
        ("REL_YXYX", [0.5, 0.25, 0.9, 0.75]),
        ("REL_XYXY", [0.25, 0.5, 0.75, 0.9]),
        ("YXYX", [50, 50, 90, 150]),
        ("XYXY", [50, 50, 150, 90]),
        ("XYWH", [50, 50, 100, 40]),
    ],
)
def test_a_box_is_drawn_where_it_lies(form, box):
    corners = boxes.corners_of(np.array([box], float), Layout.named(form), (200, 100))
    assert corners.tolist() == [[0.25, 0.5, 0.75, 0.9]]
    labels = Field("label", "int64", (None,), class_names=("cat", "dog"))
    figure = Figure(
        {
            "image": (IMAGE, [flat(0, 100, 200)]),
            "objects/bbox": (Field("boxes", "float32", (None, 4), meta={"format": form}), [[box]]),
            "objects/label": (labels, [np.array([1])]),
        }
    )
    (place,) = figure.page.images
    dog = [round(255 * part) for part in to_rgb(style.colour(1))]
    assert figure.at(place, 0.75, 0.7) == figure.at(place, 0.5, 0.9) == dog
    assert figure.at(place, 0.5, 0.7) == [0, 0, 0]
    assert "dog" in figure.texts


def test_only_the_keypoints_that_are_labelled_are_drawn():
    field = Field("tensor", "float32", (None, 2, 3), meta={"positions": "REL_YXV"})
    points = np.array([[[0.25, 0.75, 2], [0.5, 0.5, 0]]])
    figure = Figure({"image": (IMAGE, [flat(99, 100, 200)]), "keypoints": (field, [points])})
    (place,) = figure.page.images
    assert (figure.at(place, 0.75, 0.25), figure.at(place)) == (colour_of(figure, "0"), [99] * 3)


@pytest.mark.parametrize("group", ["objects/", ""])
def test_the_classes_of_boxes_are_not_a_caption(group):
    labels = Field("label", "int64", (None,), class_names=("cat", "dog"))
    figure = Figure(
        {
            "image": (IMAGE, [flat(0)]),
            "path": (TEXT, ["empty.png"]),
            f"{group}bbox": (Field("boxes", "float32", (None, 4)), [np.zeros((0, 4))]),
            f"{group}labels": (labels, [np.zeros(0, np.int64)]),
        }
    )
    assert "empty.png" in figure.texts
    assert not any("[]" in text for text in figure.texts)


@pytest.mark.parametrize(
    ("other", "kind"), [(None, "images"), ("mask", "boxes"), ("after", "gallery")]
)
def test_a_caption_is_shown_whole_and_clear_of_the_next_row(other, kind):
    caption = "A brown dog runs along the beach at dusk, with a red ball in its mouth and wet fur"
    fields = {"image": (IMAGE, [flat(9)] * 12), "caption": (TEXT, [caption] * 12)}
    if other:
        fields[other] = Field("image", "uint8", (9, 9, 1)), np.ones((12, 9, 9, 1), np.uint8)
    figure = Figure(fields)
    assert figure.kind == kind
    assert caption in " ".join(figure.texts)
    for text, box in figure.page.texts:
        assert not any(image.y < box.y + 5 < image.bottom for image in figure.page.images), text


def test_a_mask_tints_its_pixels_even_at_another_size():
    mask = np.zeros((10, 10, 1), np.uint8)
    mask[:5, 5:] = 2
    field = Field("image", "uint8", (10, 10, 1), class_names=("", "sky", "road"), meta={"mask": 1})
    figure = Figure({"image": (IMAGE, [flat(200)]), "parts": (field, [mask])})
    photo, tinted = figure.page.images
    assert figure.at(photo, 0.8, 0.2) == [200] * 3
    assert figure.at(tinted, 0.2, 0.2) == figure.at(tinted, 0.8, 0.8) == [100] * 3
    assert is_tinted(figure.at(tinted, 0.8, 0.2), colour_of(figure, "road"), 200)
    assert "road" in figure.texts and "sky" not in figure.texts


@pytest.mark.parametrize("views", [["image"], ["left", "right"]])
def test_mask_ids_have_distinct_colours_that_the_legend_names(views):
    ids = [1, 11, 21, 255, *range(100, 120)]
    mask = np.repeat(np.array(ids, np.uint8), 4).reshape(1, 1, -1, 1).repeat(96, axis=1)
    fields = dict.fromkeys(views, (IMAGE, [flat(0, 96, 96)]))
    figure = Figure(fields | {"mask": (Field("image", "uint8", (96, 96, 1)), mask)})
    colours = [colour_of(figure, str(number)) for number in ids]
    assert len(set(map(tuple, colours))) == len(ids)
    for at, colour in enumerate(colours):
        found = figure.at(figure.page.images[-1], (at + 0.5) / len(ids))
        assert is_tinted(found, colour, 0) if len(views) == 1 else found == colour


@pytest.mark.parametrize("other", ["label", "mask", "after", "sound"])
def test_tiles_show_the_names_of_their_files(other):
    fields = classified(2, each=1) | {
        "mask": (Field("image", "uint8", (9, 9, 1)), np.ones((2, 9, 9, 1), np.uint8)),
        "after": (IMAGE, [flat(1)] * 2),
        "sound": (Field("audio", "float32", (9,)), np.ones((2, 9), np.float32)),
    }
    names = text_field("identifier"), ["a/first.png", "b/" + "long" * 20 + "_second.png"]
    figure = Figure({name: fields[name] for name in ("image", "label", other)} | {"path": names})
    assert "first.png" in "".join(figure.texts) and "_second.png" in "".join(figure.texts)


def test_a_sound_lies_at_its_time_on_the_axis():
    samples = np.zeros((1, 16_000), np.float32)
    samples[0, 3800:4200] = np.sin(np.arange(400))
    field = Field("audio", "float32", (16_000,), meta={"sample_rate": 8000})
    figure = Figure({"sound": (field, samples)})
    (spectrum,) = figure.page.images
    rows, columns = int(spectrum.y) + 30, int(spectrum.x)
    levels = figure.pixels[rows : rows + 70, columns : int(spectrum.right)].sum(axis=(0, 2))
    loud = np.flatnonzero(levels > 2 * levels.min() + 1000)
    assert abs(columns + loud.mean() - figure.place("0.5").centre.real) < 3
    assert "2 s" in figure.texts


@pytest.mark.parametrize("shape", [(9, 11, 13), (2, 9, 11, 13)])
def test_a_volume_shows_its_three_middle_slices(shape):
    volume = np.zeros((1, *shape), np.float32)
    volume[..., 4, :, :] = 1
    figure = Figure({"scan": (Field("tensor", "float32", shape), volume)})
    assert figure.kind == "volumes" and {"[4, :, :]", "[:, 5, :]", "[:, :, 6]"} <= {*figure.texts}
    found = [[figure.at(box, 0.5, down)[0] for down in (0.1, 0.5)] for box in figure.page.images]
    assert found == [[255, 255], [0, 255], [0, 255]]


def test_a_broken_image_file_is_crossed_out():
    figure = Figure({"image": (IMAGE, [b"<html>", flat(9)[:50], flat(9)])})
    middles = [figure.at(box, 0.25, 0.25) for box in figure.page.images]
    assert middles == [[200, 30, 30], [200, 30, 30], [9, 9, 9]]


def test_several_and_nested_images():
    views = Field("image", "uint8", (20, 20, 3), depth=1, encoding="image")
    figure = Figure({"left": (IMAGE, [flat(10)]), "a/views": (views, [[flat(20), flat(30)]])})
    assert figure.kind == "gallery"
    assert [figure.at(box)[0] for box in figure.page.images] == [10, 20, 30]


def test_a_video_runs_from_its_first_frame_to_its_last():
    field = Field("video", "uint8", (20, 20, 3), depth=1, encoding="image")
    figure = Figure({"video": (field, [[flat(t) for t in range(71)], []])})
    assert [figure.at(box)[0] for box in figure.page.images] == list(range(0, 71, 10))


def test_a_tone_shows_at_its_frequency():
    tone = (np.sin(np.arange(16000) * 2 * np.pi * 2000 / 16000) * 9000).astype(np.int16)
    assert set(audio.spectrogram(tone, 30).argmax(axis=0)) == {64}
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(tone.tobytes())
    raw = Field("audio", "int16", (None,), meta={"sample_rate": 16000})
    for field, value in [(raw, tone), (Field("audio", "bytes"), file.getvalue())]:
        figure = Figure({"speech": (field, [value])})
        assert {"1 s", "8 kHz"} <= set(figure.texts)
        (place,) = figure.page.images
        column = figure.pixels[place.y : place.bottom, place.x + 200].sum(axis=1)
        assert column.argmax() / len(column) == pytest.approx(0.75, abs=0.02)


def test_text_by_class_with_the_token_limit():
    mask = (np.arange(16) < np.array([[4], [16], [9]])).astype(np.int32)
    figure = Figure(
        {
            "text": (TEXT, ["costs $5 or $\\frac{1", "word " * 5000, ""]),
            "label": (label_field(["$a_", "价格"]), np.array([0, 1, 1])),
            "attention_mask": (Field("tensor", "int32", (16,)), mask),
        },
        statistics={"truncated_share": 1 / 3},
    )
    wanted = {"costs $5 or $\\frac{1", "$a_", "价格", "(empty)", "limit 16"}
    assert wanted | {"median 9; 33.3% of train truncated"} <= set(figure.texts)
    assert [text[-1] for text in figure.texts if text.startswith("word")] == ["d", "d", "…"]


@pytest.mark.parametrize(("limit", "shown"), [(8, "limit 8"), (512, "median 3; limit 512")])
def test_unpadded_tokens_are_counted(limit, shown):
    masks = [np.ones(count, np.int32) for count in (2, 3, 7)]
    field = Field("tensor", "int32", (None,), meta={"max_length": limit})
    figure = Figure({"text": (TEXT, ["a", "b", "c"]), "attention_mask": (field, masks)})
    assert {"tokens", shown} <= set(figure.texts)


def test_short_cells_make_a_table_whose_tags_and_gaps_are_counted():
    tags = Field("label", "int64", (None,), class_names=("red", "ripe"))
    figure = Figure(
        {
            "city": (TEXT, ["Oslo", "Lima", "Oslo"]),
            "fruit": (TEXT, ["fig", "lime", "plum"]),
            "price": (Field("tensor", "float32"), np.array([2, np.nan, 4], np.float32)),
            "labels": (tags, [np.array(row, np.int64) for row in ([0, 1], [], [1])]),
        }
    )
    assert figure.kind == "tables"
    assert {"[red, ripe]", "median 3; 1 missing"} <= set(figure.texts)
    counts = figure.texts[figure.texts.index("Classes in labels") + 2 :]
    assert counts[:5] == ["red", "ripe", "train", "1", "2"]


@pytest.mark.parametrize(
    ("name", "cell", "numbers", "kind"),
    [
        ("day", "2024-05-31", 1, "tables"),
        ("time", "2024-05-31T14:30:00.250000", 1, "tables"),
        ("address", "221 Long Acre Road, Upper Little Snoring", 2, "tables"),
        ("headline", "Kiln fires its first batch of clay in years", 1, "text"),
        ("review", "Fine glaze. " * 10, 2, "text"),
        ("text", "Fine.", 1, "text"),
    ],
)
def test_numbers_beside_one_text(name, cell, numbers, kind):
    fields = {f"x{k}": (Field("tensor", "float32"), np.arange(3.0)) for k in range(numbers)}
    assert Figure({name: (TEXT, [cell] * 3)} | fields).kind == kind


def test_a_few_tokens_are_no_columns_of_a_table():
    tokens = Field("tensor", "int32", (8,)), np.ones((1, 8), np.int32)
    assert Figure({"tweet": (TEXT, ["hello"]), "attention_mask": tokens}).kind == "text"


def test_each_clip_may_have_its_own_rate():
    clips = Field("audio", "float32", (None,)), [np.ones(4000, np.float32)] * 2
    rates = Field("tensor", "int32", role="derived"), np.array([8000, 16000], np.int32)
    assert {"0.5 s", "0.25 s"} <= set(Figure({"call": clips, "call_rate": rates}, own=True).texts)


def test_a_users_column_is_no_sample_rate():
    clips = Field("audio", "float32", (None,), meta={"sample_rate": 8000}), [np.ones(4000)]
    rates = Field("tensor", "int32"), np.array([72], np.int32)
    assert "0.5 s" in Figure({"heart": clips, "heart_rate": rates}, own=True).texts


def test_a_translation_stands_beside_its_source():
    fields = {"de": (TEXT, ["Guten Tag"]), "en": (TEXT, ["Good day"])}
    figure = Figure(fields, about={"supervised_keys": ["en", "de"]})
    source, target = figure.place("Good day"), figure.place("Guten Tag")
    assert source.y == target.y and source.right < target.x


def test_a_question_comes_between_its_context_and_its_answers():
    figure = Figure(
        {
            "answers/text": (Field("text", "str", depth=1), [["clay", "wet clay"]]),
            "id": (TEXT, ["q17"]),
            "question": (TEXT, ["What does it fire?"]),
            "context": (TEXT, ["A kiln fires clay."]),
        }
    )
    lines = ["A kiln fires clay.", "What does it fire?", "clay | wet clay"]
    assert [text for text in figure.texts if text in [*lines, "q17"]] == lines


def test_a_table_has_rows_and_distributions():
    figure = Figure(
        {
            "town": (TEXT, ["Oslo", "Rome", "Oslo"]),
            "size": (Field("tensor", "float32", (3,)), np.arange(9.0).reshape(3, 3) + 0.5),
            "age": (Field("tensor", "float64"), np.array([7, np.nan, 11])),
        }
    )
    assert figure.kind == "tables"
    assert {"Rome", "size[2]", "8.5", "nan", "median 9; 1 missing", "2 distinct"} <= set(
        figure.texts
    )


def test_an_episode_has_frames_signals_and_its_instruction():
    steps = {"episode": "steps"}
    camera = Field("image", "uint8", (20, 20, 3), depth=1, encoding="image", meta=steps)
    figure = Figure(
        {
            "steps/is_last": (Field("tensor", "bool", (None,), meta=steps), [np.arange(3) == 2]),
            "steps/reward": (
                Field("tensor", "float32", (None,), meta=steps),
                [np.arange(3.0) * 21],
            ),
            "steps/camera": (camera, [[flat(1), flat(2), flat(3)]]),
            "steps/instruction": (Field("text", "str", depth=1, meta=steps), [["open it"] * 3]),
        }
    )
    assert {"3 steps · open it", "reward", "42"} <= set(figure.texts)
    assert [figure.at(box)[0] for box in figure.page.images] == [1, 2, 3]


def test_a_long_series_keeps_its_peak():
    series = np.zeros(100_000)
    series[54_321] = 5
    figure = Figure({"load": (Field("tensor", "float64", (None,)), [series])})
    assert figure.kind == "arrays"
    top = figure.place("5")
    strip = figure.pixels[int(top.y) + 6 : int(top.bottom), int(top.right) + 8 : 450].astype(int)
    assert (strip[..., 2] - strip[..., 0] > 60).any()


RING = np.array([(node, (node + 1) % 12) for node in range(12)])
ADJACENT = np.roll(np.eye(12, dtype=np.int64), 1, axis=1)


@pytest.mark.parametrize(
    "fields",
    [
        {"edge_index": RING},
        {"edge_index": np.vstack([RING, RING[:, ::-1]]).T},
        {"senders": RING[:, 0], "receivers": RING[:, 1]},
        {"adjacency": ADJACENT},
    ],
)
def test_a_graph_however_it_is_stored(fields):
    figure = Figure({n: (Field("tensor", "int64", v.shape), v[None]) for n, v in fields.items()})
    assert "12 linked nodes, 12 edges" in figure.texts


def test_a_ring_is_laid_out_as_a_ring():
    points = graphs.layout(12, RING)
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    assert radii.min() > 0.9 * radii.max()


def test_anything_else_gets_a_card():
    figure = Figure({"blob": (Field("bytes", "bytes"), [b"x" * 2500])})
    assert figure.kind == "card"
    assert {"blob", "2.5 kB"} <= set(figure.texts)
    assert "no samples" in Figure({"image": (IMAGE, [])}).texts


def values_of(field):
    if field.depth:
        inner = Field(**vars(field) | {"depth": field.depth - 1})
        return st.lists(values_of(inner), max_size=3)
    if field.dtype in ("str", "bytes"):
        return st.text(max_size=12) if field.dtype == "str" else st.binary(max_size=12)
    least = 1 if field.kind in ("image", "video") else 0
    shape = st.tuples(*(st.just(size) if size else st.integers(least, 5) for size in field.shape))
    labels = st.integers(-1, 2) if field.kind == "label" else None
    return arrays.arrays(field.dtype, shape, elements=labels).map(lambda value: value[()])


NUMBERS = st.sampled_from(["bool", "uint8", "int64", "uint64", "float16", "float32", "float64"])
SHAPES = st.sampled_from([(), (), (3,), (None,), (None, 2), (None, 3), (None, None), (9, 9, 3)])
DEPTHS = st.sampled_from([0, 0, 0, 1, 2])
FIELDS = st.one_of(
    st.builds(Field, st.just("tensor"), NUMBERS, SHAPES, DEPTHS),
    st.builds(Field, st.just("text"), st.just("str"), depth=DEPTHS),
    st.builds(
        Field,
        st.just("image"),
        NUMBERS,
        st.tuples(st.none(), st.none(), st.integers(1, 5)),
        DEPTHS,
    ),
    st.builds(Field, st.just("audio"), NUMBERS, st.sampled_from([(None,), (None, 2)]), DEPTHS),
    st.sampled_from(
        [
            label_field("abc"),
            Field("label", "int64", (None,), class_names=("a", "b", "c")),
            Field("boxes", "float32", (None, 4)),
            Field("boxes", "float32", (4,), depth=1),
            Field("bytes", "bytes"),
            Field("audio", "bytes"),
            Field("video", "uint8", (3, 4, 1), depth=1),
            Field("tensor", "float32", (None, 2), meta={"episode": "steps"}),
            Field("tensor", "float32", depth=1, meta={"optional": True}),
        ]
    ),
)
NAMES = st.sampled_from(
    [
        *("image", "label", "text", "mask", "edge_index", "points", "a/b", "adjacency"),
        *("attention_mask", "language", "translation", "node_feat", "frames", "depth", "score"),
        *("senders", "receivers"),
    ]
)


@pytest.mark.slow
@settings(max_examples=80)
@given(st.dictionaries(NAMES, FIELDS, min_size=1, max_size=3), st.integers(1, 3), st.data())
def test_any_records_can_be_drawn(schema, count, data):
    fields = {}
    for name, field in schema.items():
        values = data.draw(st.lists(values_of(field), min_size=count, max_size=count))
        fields[name] = field, np.array(values) if field.dense else values
    assert set(schema) <= set(Figure(fields, own=data.draw(st.booleans())).texts)


def test_a_mask_of_uint64_has_a_legend():
    mask = Field("image", "uint64", (None, None, 1), role="mask")
    image = Field("image", "uint8", (None, None, 1))
    ones = np.ones((1, 1, 1), np.uint64)
    assert "1" in Figure({"label": (mask, [ones]), "image": (image, [ones.astype(np.uint8)])}).texts


def test_a_square_array_of_colours_is_an_image_by_any_name():
    def kind(*shape):
        return Figure({"x": (Field("tensor", "float32", shape), np.ones((2, *shape)))}).kind

    assert (kind(16, 16, 3), kind(100, 25, 3)) == ("images", "arrays")


def test_translations_go_by_their_language_outside_a_group_too():
    texts = Field("text", "str", depth=1)
    fields = {"language": (texts, [["de", "fr"]]), "translation": (texts, [["Ton", "argile"]])}
    assert {"de", "Ton", "fr", "argile"} <= set(Figure(fields).texts)


def test_a_text_called_attention_mask_counts_no_tokens():
    figure = Figure({"text": (TEXT, ["a"]), "attention_mask": (TEXT, ["1 1"])})
    assert "tokens" not in figure.texts


def tensor(values):
    return Field("tensor", values.dtype.name, values.shape), values[None]


FRAMES = Field("image", "uint8", (20, 20, 3), depth=1, encoding="image"), [[flat(1), flat(2)]]


@pytest.mark.parametrize(
    ("fields", "own", "guessed"),
    [
        ({"bin_edges": tensor(RING)}, "arrays", "graphs"),
        ({"adjusted": tensor(ADJACENT)}, "arrays", "graphs"),
        ({"picture_frames": FRAMES}, "gallery", "video"),
        ({"question": (TEXT, ["Q1"]), "votes": tensor(np.arange(4))}, "tables", "text"),
        ({"edge_index": tensor(RING)}, "graphs", "graphs"),
        ({"graph/adjacency": tensor(ADJACENT)}, "graphs", "graphs"),
        ({"text": (TEXT, ["Fine."]), "votes": tensor(np.arange(4))}, "text", "text"),
    ],
)
def test_of_a_users_names_only_the_fixed_ones_count(fields, own, guessed):
    assert (Figure(fields, own=True).kind, Figure(fields).kind) == (own, guessed)


@pytest.mark.parametrize("own", [True, False])
def test_no_name_makes_a_table_of_numbers_something_else(own):
    names = ["reward", "pos", "points", "edge_index", "senders", "receivers", "adj", "frames"]
    assert Figure(dict.fromkeys(names, tensor(np.array(3))), own=own).kind == "tables"


@pytest.mark.parametrize(
    ("name", "own", "is_cloud"),
    [("points", True, True), ("position", True, False), ("position", False, True)],
)
def test_points_in_space_or_three_series(name, own, is_cloud):
    figure = Figure({name: tensor(np.linspace(0, 1, 150).reshape(50, 3))}, own=own)
    assert ("49" not in figure.texts) == is_cloud  # the end of an axis of time


def test_short_sentences_are_text():
    pair = {"hypothesis": "有人在做碗", "premise": "陶工在窑边做碗", "explanation": "陶工是人"}
    figure = Figure({name: (TEXT, [text]) for name, text in pair.items()})
    assert figure.kind == "text"
    assert figure.place(pair["premise"]).y < figure.place(pair["hypothesis"]).y


def test_a_tag_for_each_word_makes_no_table():
    tags = Field("label", "int64", (None,), class_names=("O", "X")), [np.array([0, 1])]
    words = Field("text", "str", depth=1), [["Kilns", "fire"]]
    assert Figure({"words": words, "pos": tags, "ner": tags}, own=True).kind == "text"


def test_an_episode_shows_one_signal_on_each_topic_first():
    signal = Field("tensor", "float32", (None,), meta={"episode": "steps"}), [np.arange(3.0)]
    names = ["action/x", "action/y", "action/z", "discount", "observation/angle", "reward"]
    figure = Figure({f"steps/{name}": signal for name in names})
    shown = [text for text in figure.texts if text in names]
    assert shown == ["reward", "action/x", "observation/angle", "action/y"]
