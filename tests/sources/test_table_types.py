"""Without `columns`, each value is what its file says, whatever other rows and files hold."""

import datetime
import decimal
import io
import json
import math
import uuid
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datakiln.core import arrow
from datakiln.core.errors import KilnError
from datakiln.sources.tables import chunks, json_values, parse
from datakiln.sources.tables.cells import Request
from datakiln.sources.tables.identifiers import identifiers
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.typed import Typed
from tests.sources.test_tables import parquet, workbook

NAN = math.nan


def plain(value):
    return (
        [plain(each) for each in value] if isinstance(value, list) else np.asarray(value).tolist()
    )


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Each field's values and the schema, of files that are given by their endings."""
    folder = tmp_path_factory.mktemp("typed")

    def typed(ending, *contents, **options):
        files = [
            TableFile(str(folder / f"{n}.{ending}"), f"{n}.{ending}") for n in range(len(contents))
        ]
        for file, content in zip(files, contents, strict=True):
            Path(file.path).write_bytes(content.encode() if isinstance(content, str) else content)
        tables = Typed(files, Request(**options))
        found = {name: [] for name in tables.schema}

        def reject(where, reason):
            raise KilnError(f"{where}: {reason}")

        for batch in (batch for file in files for batch in tables.batches(file, reject)):
            for name, field in tables.schema.items():
                array = batch[name] if name in batch.schema.names else pa.nulls(len(batch))
                found[name] += map(plain, arrow.to_column(array, pa.field(name, array.type), field))
        return found, tables.schema

    return typed


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def same(one, other):
    return repr(one) == repr(other)


def test_parquet_keeps_its_types(typed):
    stored = {
        "version": pa.array(["1.10", "None"]).dictionary_encode(),
        "score": np.array([0.1, np.inf], np.float32),
        "half": np.array([1, 2], np.float16),
        "sold": [True, False],
        "post": np.array([1, 2**64 - 1], np.uint64),
        "raw": [b"\xff", b""],
        "point": pa.array([[1.0, 2.0], [3.0, 4.0]], pa.list_(pa.float32(), 2)),
    }
    found, schema = typed("parquet", parquet(**stored))
    assert found == pa.table(stored).to_pydict()
    dtypes = ["str", "float32", "float16", "bool", "uint64", "bytes", "float32"]
    assert [field.dtype for field in schema.values()] == dtypes
    assert schema["point"].shape == (2,)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (pa.array([10**18 + 100], pa.timestamp("ns")), "2001-09-09 01:46:40.000000100"),
        (pa.array([1500], pa.timestamp("ms", "Asia/Tokyo")), "1970-01-01 09:00:01.500000+09:00"),
        (pa.array([datetime.date(2024, 2, 1)]), "2024-02-01"),
        (pa.array([datetime.time(9, 30)], pa.time32("s")), "09:30:00.000"),
        (pa.array([-1500], pa.duration("ms")), "-PT1.5S"),
        (pa.array([decimal.Decimal("0.10")]), 0.1),
        (pa.array([decimal.Decimal("1.000000000000000001")]), "1.000000000000000001"),
        (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
        (pa.array([2**60 + 1, None]), str(2**60 + 1)),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([np.eye(2)])), [[1, 0], [0, 1]]),
    ],
    ids=str,
)
def test_what_numpy_has_no_type_for_loses_nothing(typed, stored, expected):
    assert typed("parquet", parquet(x=stored))[0]["x"][0] == expected


def test_a_map_is_its_keys_and_values(typed):
    stored = pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8()))
    assert typed("parquet", parquet(m=stored))[0] == {"m/key": [["a"], []], "m/value": [[1], []]}


def test_json_keeps_its_types(typed):
    row = {"answer": "0.50", "day": "1969-07-20", "loss": -math.inf, "ok": True, "n": 2**62}
    assert typed("jsonl", lines(row, row))[0] == {key: [value] * 2 for key, value in row.items()}


@pytest.mark.parametrize("size", [1, 10**6])
def test_chats_give_a_field_for_each_leaf_and_these_line_up(typed, monkeypatch, size):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    first = {"messages": [{"role": "user", "content": "Hi"}], "meta": None}
    parts = [{"type": "text", "text": "é"}]
    last = {"messages": [{"role": "user", "content": parts}, {"role": "tool", "name": "add"}]}
    found, schema = typed("jsonl", lines(first, {"messages": []}), lines(last | {"meta": {"n": 1}}))
    expected = {
        "messages/role": [["user"], [], ["user", "tool"]],
        "messages/content": [["Hi"], [], ['[{"type": "text", "text": "é"}]', ""]],
        "messages/name": [[""], [], ["", "add"]],
        "meta/n": [NAN, NAN, 1],
    }
    np.testing.assert_equal(found, expected)
    assert (schema["messages/role"].depth, schema["meta/n"].dtype) == (1, "float64")


SCALARS = st.sampled_from([None, 1, 2**60 + 1, 2.5, NAN, "1.10", "a", True])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("pq"), inner),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(VALUES, min_size=2, max_size=5), st.integers(1, 4))
def test_json_reads_alike_however_it_is_divided(typed, values, cut):
    rows = [{"n": n, "x": value} for n, value in enumerate(values)]
    whole, schema = typed("jsonl", lines(*rows))
    with (
        mock.patch.object(chunks, "CHUNK_BYTES", 1),
        mock.patch.object(json_values, "HEAD_ROWS", 1),
    ):
        for pieces in ([rows], [rows[:cut], rows[cut:]]):
            found, fields = typed("jsonl", *(lines(*each) for each in pieces))
            assert fields == schema
            np.testing.assert_equal(found, whole)


CELLS = [
    "1",
    "-20",
    "1.10",
    "1.234",
    "2,5",
    "007",
    "",
    "NA",
    "1e3",
    "x",
    "0x1",
    "9" * 17,
    " 3",
    "+4",
]


@pytest.mark.slow
@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=5))
def test_csv_reads_alike_however_it_is_divided(typed, cells):
    def outcome(*pieces):
        files = ["n\tx\n" + "".join(f"0\t{cell}\n" for cell in each) for each in pieces]
        found, schema = typed("tsv", *files, header=True)
        return found["x"], schema["x"].dtype

    values, dtype = outcome(cells)
    assert dtype != "str" or values == cells
    np.testing.assert_equal(outcome(*([cell] for cell in cells)), (values, dtype))
    with mock.patch.object(chunks, "CHUNK_BYTES", 1):
        np.testing.assert_equal(outcome(cells), (values, dtype))


@given(st.text(st.sampled_from('a"\\\né😀'), min_size=30, max_size=90), st.booleans())
def test_a_huge_json_string_is_decoded_in_pieces(text, escaped):
    line = json.dumps({"a": [text], "b": 1}, ensure_ascii=escaped).encode()
    with mock.patch.object(json_values, "LONG", 20):
        [(_, value, _)] = json_values.of_lines([line], 1)
    assert value == {"a": [text.encode()], "b": 1}


@pytest.mark.parametrize(
    ("ending", "content", "message"),
    [
        ("json", '{"a": {"0": 1, "1": 2}}', 'is one JSON object.*orient="records"'),
        ("jsonl", lines(*({"a": {f"k{n}": 1}} for n in range(1100))), "over 1,000 different keys"),
        ("jsonl", '{"a": 1}\n{"a": ' + "[" * 40 + "]" * 40 + "}", "line 2: it is nested over"),
        ("csv", "2024-05-01,pump on\n2024-05-02,pump off\n", "Set `header: true`"),
        ("csv", "img_1.png,cat\nimg_2.png,dog\n", "Set `header: true`"),
        ("csv", "Who is it?,Me\nWhere is it?,Here\n", "Set `header: true`"),
        ("csv", "apple,fruit\nleek,vegetable\npear,fruit\n", "Set `header: true`"),
        ("csv", "cat,Katze\ndog,Hund\ncow,Kuh\n", "Set `header: true`"),
        ("csv", "great product,good\nawful thing,bad\n", "Set `header: true`"),
        ("csv", "spam,win money now\nham,see you\n", "Set `header: true`"),
        ("csv", "Oslo,NA\nRome,1.5\nBern,2.5\n", "Set `header: true`"),
        ("csv", "a, cm;b, cm\n5,1;3,5\n4,9;3,0\n", "Set `delimiter`"),
        ("txt", "x y\n0.5 1.5\n2.5 3.5\n", 'Set `delimiter: " "`'),
        ("csv", "a,b,,\n1,2,,\n3,4,5,\n6,7,,\n", "line 3: too many cells"),
        ("xlsx", workbook(a=[["a", "b"], [1, "=A2*2"]]), "formula in B2 whose result"),
        ("xlsx", workbook(a=[["a", "b"], [1, 2], [3, "#DIV/0!"]]), "row 3: a cell holds the error"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_doubt_stops_and_names_the_cure(typed, ending, content, message):
    with pytest.raises(KilnError, match=message):
        typed(ending, content)


@pytest.mark.parametrize(
    ("content", "options", "index"),
    [
        (",,rain\nn,may,1.5\nn,june,2.5\n", {}, 2),
        ('"site","rain"\n"1","n",1.5\n"2","n",2.5\n', {"header": True}, 1),
        ("Rain\nas of May,2024\n\nsite,day,rain\nn,a,1.5\nn,b,2.5\n", {}, 0),
        ("site,,rain\nn,may,1.5\nn,june,2.5\n", {}, 0),
        ("  site  rain\n     n   1.5\n     n   2.5 \n", {"delimiter": " "}, 0),
    ],
)
def test_a_header_may_leave_columns_unnamed(typed, content, options, index):
    found, schema = typed("csv", content, **options)
    assert found["rain"] == [1.5, 2.5]
    assert [field.role for field in schema.values()].count("identifier") == index


def rewritten(book, **changes):
    """A workbook with some bytes replaced in all of its parts."""
    with (
        zipfile.ZipFile(io.BytesIO(book)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name)
            for before, after in changes.values():
                part = part.replace(before, after)
            new.writestr(name, part)
    return file.getvalue()


def test_workbook_cells_keep_their_types(typed):
    rows = [
        ["w", "code", "ok"],
        [1.5, "1.10", True],
        ["#N/A", "img_x1024_a", False],
        ["NA", 3, True],
    ]
    expected = {
        "w": [1.5, NAN, NAN],
        "code": ["1.10", "img_x1024_a", "3"],
        "ok": [True, False, True],
    }
    assert same(typed("xlsx", workbook(a=rows))[0], expected)


def test_a_text_among_a_sheets_numbers_is_named(table):
    dataset = table(workbook(a=[["w"], [1.5], [2], ["about 3"]]), "a.xlsx")
    assert [record["w"] for record in dataset] == ["1.5", "2", "about 3"]
    assert "such as 'about 3' in row 4" in dataset.manifests[0].warnings[0]


def test_a_formula_gives_only_a_result_that_was_computed(typed):
    book = workbook(a=[["a", "b"], [1, "=A2-1"]])
    empty = next(
        v
        for v in (b"<v />", b"<v/>", b"<v></v>")
        if v in zipfile.ZipFile(io.BytesIO(book)).read("xl/worksheets/sheet1.xml")
    )
    zero = (empty, b"<v>0</v>")
    with pytest.raises(KilnError, match="formula in B2"):
        typed("xlsx", rewritten(book, zero=zero))
    saved = rewritten(book, zero=zero, computed=(b'fullCalcOnLoad="1"', b""))
    assert typed("xlsx", saved)[0]["b"] == [0]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ID", "Unnamed: 0", "index_level_0__", "row_id", "price"], 4),
        (["order_id", "meta/uuid", "review", "paid"], 2),
        (["questionId", "question"], 1),
        (["user_id", "movie_id", "rating", "uv_index"], 0),
        (["review_id", "user_id", "movie_id", "rating", "comment"], 1),
        (["Unnamed: 0.1", "text", "label_id"], 1),
        (["store_id", "fat_content", "sales"], 0),
    ],
)
def test_identifiers_are_told_by_their_names(names, expected):
    assert identifiers(names) == set(names[:expected])


@pytest.fixture
def table(build):
    return lambda *content, **options: build(*content, source="table", **options)


def test_an_id_or_an_index_hides_no_copy(table):
    frame = pd.DataFrame({"id": [5, 6, 7], "city": list("aba")}, index=[4, 2, 9])
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv")
    for path in ("a.parquet", "a.csv"):
        assert [record["city"] for record in table(path=path, dedupe=True)] == ["a", "b"]
    columns = {"id": {"kind": "int64", "role": "content"}, "city": "text"}
    assert len(table(path="a.csv", columns=columns, dedupe=True)) == 3


@pytest.mark.parametrize(
    ("names", "files", "role"),
    [
        ("PassengerId,age,fare", ["1 2 5", "6 7"], "identifier"),
        ("Loan_ID,age,fare", ["LP01 LP02 LP05"], "identifier"),
        ("S.No.,age,rating", ["1 2 3"], "identifier"),
        ("store_id,day,sales", ["1 2 3 1 2 3"], "content"),
        ("store_id,day,sales", ["1 2 3", "1 2 3"], "content"),
        ("user_id,age,rating", ["1 2 3"], "content"),
        ("number,parity,sign", ["1 2 3"], "content"),
        ("seq,length,mass", ["AAC ACG CGT"], "content"),
        ("humid,wind,rain", ["1 2 3"], "content"),
        ("step,loss,rate", ["1 2 3"], "content"),
    ],
)
def test_a_rising_first_column_is_an_identifier_if_its_name_agrees(typed, names, files, role):
    contents = [f"{names}\n" + "".join(f"{n},4,5\n" for n in ids.split()) for ids in files]
    assert next(iter(typed("csv", *contents)[1].values())).role == role


def test_no_row_changes_split_when_an_id_turns_out_to_repeat(project):
    dataset = {"source": "table", "path": "a.csv", "holdout": {"test": 0.3}, "formats": ["parquet"]}

    def held_out(ids):
        rows = "".join(f"{number},{at},{at % 3}\n" for at, number in enumerate(ids))
        (project.root / "a.csv").write_text(f"store_id,day,sales\n{rows}")
        project.configure(datasets={"d": dataset}).build("d_train", "d_test")
        test = project.open("d", "test")
        return test.schema["store_id"].role, {int(row["day"]) for row in test}

    (role, before), (later_role, after) = held_out(range(30)), held_out([*range(30)] * 2)
    assert (role, later_role) == ("identifier", "content")
    assert before == after & set(range(30))


def test_a_workbook_keeps_its_numbers_beside_texts_with_any_decimal_mark(table):
    def prices(*cells, **options):
        Path("a.xlsx").write_bytes(workbook(a=[["price"], *([cell] for cell in cells)]))
        return [r["price"] for r in table(path="a.xlsx", columns={"price": "float64"}, **options)]

    with pytest.raises(KilnError, match=r"'1\.200' in a\.xlsx row 3 .* `decimal"):
        prices(2.5, "1.200")
    assert prices(1.234, "1.200", "2,5") == [1.234, 1200, 2.5]
    assert prices(-0.125, "1.200", decimal=".") == [-0.125, 1.2]


@pytest.mark.parametrize(
    "content",
    ["Name,Town\nAnn,Oslo\n", "english,german\ncat,Katze\n", "de,fr\nich bin da,je suis ici\n"],
)
def test_names_above_words_are_a_header(typed, content):
    assert list(typed("csv", content)[0]) == content.split("\n")[0].split(",")


@pytest.mark.parametrize(
    "cell",
    ["2.50", "1e-05", "007", "-01.5", "", "NA", "nan", "inf", "1e999", "x", '"1,5"', "9" * 17],
)
def test_a_late_cell_among_floats_reads_as_an_early_one(typed, monkeypatch, cell):
    content = "a,b\n" + "0.25,w\n" * 60 + f"{cell},w\n" + "-1.5,w\n" * 60
    expected = typed("csv", content)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    assert same(typed("csv", content), expected)


def test_hive_folders_give_columns(table):
    data = pa.table({"year": [2020, 2021], "shop": ["a/b", None], "price": [1.5, 1.5]})
    pq.write_to_dataset(data, "sales", partition_cols=["year", "shop"])
    expected = [
        {"price": 1.5, "year": 2020, "shop": "a/b"},
        {"price": 1.5, "year": 2021, "shop": ""},
    ]
    assert list(table(path="sales")) == list(table(path="sales/**/*.parquet")) == expected
    dataset = table(
        path="sales", columns={"price": "float32", "label": {"from": "year", "kind": "label"}}
    )
    assert dataset.class_names == ["2020", "2021"]


def test_nested_columns_can_be_chosen(table, build):
    rows = [
        {"pair": {"en": f"t{n}", "de": f"d{n}"}, "meta": {"v": 1.10, "tags": ["a"]}} for n in (0, 1)
    ]
    content = lines(*rows).replace("1.1", "1.10")
    options = {"text": "pair/en", "text_pair": "pair/de", "label": "none", "keep": ["meta"]}
    assert build(content, "a.jsonl", **options)[1] == {
        "text": "t1", "text_pair": "d1", "meta/v": "1.10", "meta/tags": ["a"]
    }  # fmt: skip
    assert table(name="a.jsonl", columns={"v": {"from": "meta/v", "kind": "float64"}})[0] == {
        "v": 1.1
    }
    with pytest.raises(KilnError, match="no column 'pair/fr'"):
        build(name="a.jsonl", text="pair/fr", label="none")


def test_dates_keep_nanoseconds_and_a_count_is_none(table):
    moment = "2024-05-31T09:30:00.000001100"
    pd.DataFrame({"at": pd.to_datetime([moment])}).to_parquet("a.parquet")
    assert table(path="a.parquet", columns={"at": "date"})[0]["at"] == moment
    assert table(f"at\n{moment}\n", columns={"at": "date"})[0]["at"] == moment
    with pytest.raises(KilnError, match="the at '1701010800000' is a number with no unit"):
        table(lines({"at": 1701010800000}), "a.jsonl", columns={"at": "date"})


def test_only_a_new_file_is_parsed_unless_it_changes_a_type(table, monkeypatch):
    opened, open_table = [], parse.open_table
    monkeypatch.setattr(
        parse, "open_table", lambda path, *rest: opened.append(path) or open_table(path, *rest)
    )
    for name, cell, parsed in [
        ("a", "1.10", "a"),
        ("b", "2", "b"),
        ("c", "v3", "cab"),
        ("d", "v4", "d"),
    ]:
        Path(f"{name}.csv").write_text(f"version\n{cell}\n")
        dataset = table(path="*.csv")
        assert "".join(path[0] for path in opened) == parsed
        opened.clear()
    assert [record["version"] for record in dataset] == ["1.10", "2", "v3", "v4"]
