import datetime
import functools
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.sources.tables.kinds import dates, numbers
from datakiln.sources.tables.kinds.base import Cells, Seen
from tests.sources.test_tables import workbook
from tests.sources.test_text import named_parquet, notes

NAN = float("nan")


@pytest.fixture
def table(build):
    return lambda *content, **options: build(*content, source="table", **options)


def values(dataset, name):
    return [np.asarray(record[name]).tolist() for record in dataset]


def reasons(dataset):
    return [entry["reason"] for entry in dataset.manifests[0].rejected]


def read(make, cells, delimiter=","):
    """Each cell's value, or its fault. The cells are read a second time, as they have settled."""

    def convert(choice):
        converter, found = make(choice), Cells(np.arange(len(cells)), {}, delimiter)
        values = converter.convert(pa.array(cells), found).to_pylist()
        return converter, [found.faults.get(row, value) for row, value in enumerate(values)]

    converter, values = convert(None)
    choice = converter.settle([Seen("line ", converter.facts)], set()).choice
    assert not converter.fits(converter.facts, choice) or repr(values) == repr(convert(choice)[1])
    return convert(choice)[1]


def number(dtype="float64", decimal=None):
    return functools.partial(numbers.Number, "x", dtype, decimal)


def date(format=None):
    return functools.partial(dates.Date, "x", format)


def picture(path, value=0, size=(6, 4), mode="RGB", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, value).save(path, **options)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "", "NA", "-2e3", " 4 ", "-inf"], [1.5, NAN, NAN, -2000, 4, -np.inf]),
        (["1,5", "1.234", "1.234,5", "\u22122,25"], [1.5, 1234, 1234.5, -2.25]),
        (["1,234", "1,234,567", "2.5"], [1234, 1234567, 2.5]),
        (["1 234,5", "1\xa0000", "0,123"], [1234.5, 1000, 0.123]),
        (["1.234", "5"], [1.234, 5]),
    ],
)
def test_spellings_of_numbers(cells, expected):
    np.testing.assert_array_equal(read(number(), cells), expected)


@given(st.lists(st.floats(), min_size=1, max_size=5), st.sampled_from(".,"))
def test_any_float_comes_back(floats, mark):
    cells = [repr(value).replace(".", mark) for value in floats]
    np.testing.assert_array_equal(read(number(decimal=mark), cells), floats)


def test_a_number_that_may_mean_two_things_needs_the_option(table):
    for cell, delimiter in (("1,234", ","), ("1.234", ";")):
        with pytest.raises(KilnError, match=f"'{cell}' in line 1 may .* Set `decimal"):
            read(number(), ["5", cell], delimiter)
    assert read(number(decimal=","), ["1,234"]) == [1.234]
    assert values(table("a;b\n1.234;2,5\n"), "a") == [1234]


def test_a_cell_that_does_not_fit_is_never_cast():
    assert read(number("int8"), ["3.0", "3.5", "300", "", "1_0", "1e9999"]) == [
        3,
        "the x '3.5' is no whole number",
        "the x '300' does not fit in int8",
        "the x is empty",
        "the x '1_0' is no number",
        "the x '1e9999' does not fit in int8",
    ]
    assert read(number("int64"), ["9007199254740993", "1.0"])[0] == 2**53 + 1
    assert read(number("float16"), ["1", "70000"])[1] == "the x '70000' does not fit in float16"
    assert "decimal mark '.'" in read(number(), ["1.5", "2.5", "3,5"])[2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-05-31", "2024/5/31", "20240531", "31 May 2024"], "2024-05-31"),
        (["Friday, May 31st, 2024", "31-MAY-2024", "31/05/2024", "2024-05-31 00:00"], "2024-05-31"),
        (["01.02.2024", "1. 2. 2024"], "2024-02-01"),
        (["5/31/2024 2:30 PM", "2024-05-31T14:30"], "2024-05-31T14:30:00"),
        (["2024-05-31 16:30+02:00", "Fri, 31 May 2024 14:30 GMT"], "2024-05-31T14:30:00+00:00"),
    ],
)
def test_spellings_of_dates(cells, expected):
    assert set(read(date(), cells)) == {expected}


def test_a_date_that_may_mean_two_things_needs_the_option():
    for cells in (["01/02/2024"], ["13/02/2024", "02/13/2024"]):
        with pytest.raises(KilnError, match=r"2024' in line 0 .* Set its `format`"):
            read(date(), cells)
    assert read(date(), ["01/02/2024", "01/13/2024"])[0] == "2024-01-02"
    assert read(date("%d/%m/%y"), ["01/02/24"]) == ["2024-02-01"]
    assert all("no date" in f for f in read(date(), ["1/2/24", "2024-02-30", "x"]))


def test_without_columns_names_of_files_get_the_line_that_reads_them(table):
    found = notes(table("image_id,site,label\n1.JPG,https://example.org/1.jpg,3"))
    assert "`image: {from: image_id, kind: image, root: <their folder>}`" in found
    assert "site" not in found


def test_without_columns_nothing_is_lost_to_a_number(table):
    lines = [",_id,zip,long,gap,odd", "0,1,007,1234567890123456789,,1", "1,2,10,1,2,2"]
    dataset = table("\n".join([*lines, "2,3,11,1,3,<5"]), keep=["id"])
    assert {name: field.dtype for name, field in dataset.schema.items()} == {
        "column_0": "int64",
        **dict.fromkeys(["id", "zip", "long", "odd"], "str"),
        "gap": "float64",
    }
    assert "odd is text because of cells such as '<5' in data.csv line 4" in notes(dataset)
    assert dataset.schema["id"].role == "identifier"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Report\n\na;b\n1;2,5\n3;\n4;1\n"),
        ("a.tsv", "a\tb\t\r\n1\t2.5\t\r\n3\t\t\r\n4\t1\t\r\n".encode("utf-16")),
        ("a.jsonl", '{"a": 1, "b": 2.5}\n{"a": 3}\n{"b": 1, "a": 4}'),
        ("a.xlsx", workbook(data=[["Report"], ["a", "b"], [1, 2.5], [3], [4, 1]])),
    ],
    ids=lambda value: value if str(value).startswith("a.") else "",
)
def test_every_column_however_the_table_was_saved(table, name, content):
    found = [list(record.values()) for record in table(content, name)]
    np.testing.assert_array_equal(found, [[1, 2.5], [3, NAN], [4, 1]])


def test_a_table_of_numbers_may_have_no_header(table):
    with pytest.raises(KilnError, match="Set `header: true`"):
        table("1,2\n3,4\n")
    assert values(table(header=False), "column_1") == [2, 4]
    assert values(table(header=False, columns={"y": {"from": 1, "kind": "uint8"}}), "y") == [2, 4]


def test_files_must_agree_on_their_columns(table):
    for name, content in {"a": "x,y\n1,2\n", "b": "Y,x\n4,3\n", "c": "x,y,z\n5,6,7\n"}.items():
        Path(f"{name}.csv").write_text(content)
    assert values(table(path="[ab].csv"), "y") == [2, 4]
    with pytest.raises(KilnError, match=r"only one of a\.csv and c\.csv has the columns z"):
        table(path="*.csv")


def test_lists_of_labels_however_they_were_written(table):
    cells = ["b|a", "['a', 'b']", '["b", "a", "a"]', "['a' 'b']", "a, b", "[]", ""]
    lines = [json.dumps({"tags": cell}) for cell in [*cells, ["b"]]]
    dataset = table("\n".join(lines), "a.jsonl", columns={"tags": "labels"})
    assert values(dataset, "tags") == [[0, 1]] * 5 + [[], [], [1]]
    assert (dataset.schema["tags"].class_names, notes(dataset)) == (("a", "b"), "")
    with pytest.raises(KilnError, match='Set `separator: " "`'):
        table("tags\n1 2\n3\n", columns={"tags": "labels"})


def test_typed_values_and_stored_names_in_parquet(table):
    names = {"names": ["z", "a"], "_type": "ClassLabel"}
    features = {"label": names, "tags": {"feature": names, "_type": "List"}}
    data = {"label": [1], "tags": [[0]], "ok": [True], "day": [datetime.date(2024, 2, 1)]}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(data, metadata=metadata), "a.parquet")
    tags = {"kind": "labels", "class_names": ["a", "z"]}
    columns = {"label": "label", "tags": tags, "ok": "bool", "day": "date"}
    dataset = table(path="a.parquet", columns=columns)
    assert [values(dataset, name)[0] for name in columns] == [1, [1], True, "2024-02-01"]
    assert dataset.class_names == ["z", "a"]


@pytest.mark.parametrize("columns", [{"x": "int32"}, {"x": "int32", "who": "text"}, {}])
def test_a_group_stays_on_one_side(table, project, columns):
    lines = "".join(f"{n % 10},p{n % 10}{' ' * (n % 3)}\n" for n in range(50))
    train = table("x,Who\n" + lines, columns=columns, holdout={"val": 0.3, "group_by": "who"})
    project.build("d_val")
    assert not set(values(train, "x")) & set(values(project.open("d", "val"), "x"))


def test_every_file_and_every_row_is_accounted_for(table, project):
    for n, name in enumerate(["a.png", "deep/B.PNG", "cut.png", "spare.png"]):
        picture(f"photos/{name}", (n, 0, 0))
    Path("photos/cut.png").write_bytes(Path("photos/cut.png").read_bytes()[:-20])
    content = "file,n\na.png,1\ndeep\\b.png,2\ncut.png,3\ngone.png,4\n../a.png,5\n,6\na.png,x\n"
    columns = {"image": {"from": "file", "kind": "image", "root": "photos"}, "n": "int32"}
    with pytest.raises(KilnError, match=r"line 5: the image 'gone\.png' is missing"):
        table(content, columns=columns)
    dataset = table(columns=columns, on_error="skip")
    assert values(dataset, "path") == ["a.png", "deep/B.PNG"]
    starts = ["the image cut.png: ", "the image 'gone", "the image '../a.png' lies outside"]
    starts += ["the image is empty", "the n 'x' is no number"]
    assert all(map(str.startswith, reasons(dataset), starts)) and len(reasons(dataset)) == 5
    assert "No row names 1 file in `root`: spare.png" in notes(dataset)

    assert project.build("d_train").jobs == []
    picture("photos/gone.png", (9, 0, 0))
    picture("photos/a.png", (7, 0, 0))
    dataset = table(columns=columns, on_error="skip")
    assert [record["image"][0, 0, 0] for record in dataset] == [7, 1, 9]


def test_a_wrong_root_is_one_short_error(table):
    picture("photos/a.png")
    with pytest.raises(KilnError, match=r"names 'a', and it holds photos/a\.png\. Check `root`"):
        table("image\na\n", columns={"image": "image"})


def test_a_table_and_its_files_in_an_archive(table, project):
    picture("set/a.png", (5, 0, 0))
    Path("set/labels.csv").write_text("image\na.png\n")
    shutil.make_archive("set", "zip", "set")
    shutil.rmtree("set")
    for path in ("set.zip", "set.zip/labels.csv"):
        assert table(path=path, columns={"image": "image"})[0]["image"][0, 0, 0] == 5
    assert project.build("d_train").jobs == []


def test_copies_agree_in_all_their_content(table):
    picture("a.png")
    picture("b.png")
    content = "image,question,id\na.png,why,1\na.png,how,2\nb.png,why,3\n"
    dataset = table(
        content, columns={"image": "image", "question": "text"}, keep=["id"], dedupe=True
    )
    assert values(dataset, "id") == ["1", "2"]


def test_masks_keep_their_ids_and_must_fit_their_upright_image(table):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture("a.jpg", size=(4, 6), exif=exif)
    picture("bits.png", 1, mode="1")
    picture("deep.png", 300, mode="I;16")
    picture("tall.png", 1, (4, 7), "L")
    picture("colour.png")
    masks = ["bits", "deep", "tall", "colour"]
    content = "image,mask\n" + "".join(f"a.jpg,{name}.png\n" for name in masks)
    dataset = table(content, columns={"image": "image", "mask": "mask"}, on_error="skip")
    assert [np.unique(record["mask"]).tolist() for record in dataset] == [[1], [300]]
    assert "is 4x7, and its image is 6x4 when upright" in reasons(dataset)[0]
    assert "it holds colours, and the other masks hold ids" in reasons(dataset)[1]
    assert dataset.schema["mask"].role == "mask"


@pytest.mark.slow
def test_a_heic_file_is_read_once_the_extra_is_installed(table, monkeypatch):
    import pillow_heif

    pillow_heif.from_pillow(Image.new("RGB", (32, 16))).save("a.heic")
    with monkeypatch.context() as patch, pytest.raises(KilnError, match="pip install pillow-heif"):
        patch.setitem(sys.modules, "pillow_heif", None)
        table("image,x\na.heic,1\n", columns={"image": "image"})
    assert table(columns={"image": "image"})[0]["image"].shape == (16, 32, 3)


@pytest.mark.slow
def test_clips_that_differ_or_are_damaged(table, project):
    import soundfile

    tone = np.round(np.sin(np.arange(900) / 5) * 9000).astype(np.int16)
    soundfile.write("a.flac", tone, 8000)
    soundfile.write("b.wav", np.stack([tone, -tone], 1), 16000)
    soundfile.write(cut := io.BytesIO(), tone, 8000, format="WAV")
    Path("cut.wav").write_bytes(cut.getvalue()[:-99])
    Path("page.wav").write_text("<html>")
    formats = ["npz", "parquet", "tfds", "webdataset"]
    content = "audio\na.flac\nb.wav\ncut.wav\npage.wav\n"
    table(content, columns={"audio": "audio"}, on_error="skip", formats=formats)
    for format in formats:
        dataset = project.open("d", "train", format=format)
        assert dataset.schema["audio"].meta["sample_rate"] == 16000
        assert dataset[0]["audio"].shape == (1800, 1)
        np.testing.assert_array_equal(dataset[1]["audio"][:, 1], -tone / 32768)
    assert "truncated" in reasons(dataset)[0] and "damaged" in reasons(dataset)[1]
    assert "differ in sample rate" in notes(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"c": "text"}}, r"no column 'c'.*`columns\.c\.from`"),
        ({"columns": {"a": "float"}}, "float32"),
        ({"columns": {"a": {"kind": "text", "root": "."}}}, "`root` is for the kind image"),
        ({"columns": {"a": {"kind": "image", "root": "gone"}}}, "no folder gone"),
        ({"columns": {"a": {"kind": "image", "root": {"x": "."}}}}, "one for each of train"),
        ({"columns": {"a": {"kind": "date", "format": "dd/mm"}}}, "format of strptime"),
        ({"columns": {"_a": "text"}}, "write `a`"),
        ({"columns": {"a": "text"}, "keep": ["a"]}, "repeats a field"),
        ({"columns": {"a": "text"}, "header": False}, "as a number from 0"),
        ({"columns": {"a": "text", "b": "mask"}, "unlabelled": ["train"]}, "dataset of its own"),
        ({"unlabelled": ["train"]}, "needs `columns`"),
        ({"keep": ["c"]}, "has no column 'c'"),
    ],
)
def test_mistakes_name_their_cure(table, options, message):
    with pytest.raises(KilnError, match=message):
        table("a,b\n1,2\n", **options)


def test_every_kind_of_value_is_the_same_in_every_format(table, project):
    picture("deep.png", 300, mode="I;16")
    picture("colour.png", (1, 2, 3))
    kinds = ["float16", "int8", "uint8", "bool"]
    columns = {kind: {"from": "label", "kind": kind} for kind in kinds}
    columns |= {"label": "text", "deep": "mask", "colour": "mask"}
    columns["grey"] = {"from": "deep", "kind": "image", "dtype": "uint16", "channels": 1}
    formats = ["npz", "parquet", "tfds", "webdataset"]
    table("label,deep,colour\n1,deep.png,colour.png\n", columns=columns, formats=formats)
    for format in formats:
        [record] = project.open("d", "train", format=format)
        assert [(record[kind], record[kind].dtype) for kind in kinds] == [(1, k) for k in kinds]
        corners = [record[name][0, 0].tolist() for name in ("deep", "grey", "colour")]
        assert (record["label"], corners) == ("1", [[300], [300], [1, 2, 3]])


@pytest.mark.parametrize("content", ["39,clerk,yes\n50,cook,no\n", "e,x,s\np,x,s\ne,b,s\n"])
def test_a_first_row_of_data_is_not_taken_for_the_header(table, content):
    with pytest.raises(KilnError, match="Set `header: true`"):
        table(content)
    assert len(table(header=False)) == len(table(header=True)) + 1 == content.count("\n")


@pytest.mark.parametrize("columns", [{}, {"x": "float32", "X": "float32"}])
def test_keys_that_differ_only_in_case_stay_apart(table, columns):
    dataset = table('{"x": 1, "X": 2}\n{"x": 3}\n', "a.jsonl", columns=columns)
    np.testing.assert_array_equal([values(dataset, name) for name in "xX"], [[1, 3], [2, NAN]])


def test_midnight_keeps_its_zone(table):
    moments = [datetime.datetime(2024, 1, 2, tzinfo=datetime.timezone(datetime.timedelta(hours=9)))]
    pq.write_table(pa.table({"day": moments}), "a.parquet")
    dataset = table(path="a.parquet", columns={"day": "date"})
    assert values(dataset, "day") == ["2024-01-01T15:00:00+00:00"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table([[1], [2]], names=["a", "a"]), "a.parquet has several columns called 'a'"),
        (pa.table({"a": pa.array([10**15], pa.timestamp("s"))}), "a.parquet has a date outside"),
    ],
)
def test_odd_parquet_is_refused_by_name(table, data, message):
    pq.write_table(data, "a.parquet")
    with pytest.raises(KilnError, match=message):
        table(path="a.parquet")


def test_classes_are_not_lost(table):
    with pytest.raises(KilnError, match="a 0 or 1 for each class"):
        table('a\n"[0, 1, 0]"\n', columns={"a": "labels"})
    named_parquet("a.parquet", [1, 0], ["pos", "neg"])
    named_parquet("b.parquet", [1, 0], ["neg", "pos"])
    dataset = table(path="a.parquet")
    assert (dataset.class_names, values(dataset, "label")) == (["pos", "neg"], [1, 0])
    with pytest.raises(KilnError, match=r"b\.parquet does not call the classes of label pos, neg"):
        table(path="*.parquet")
