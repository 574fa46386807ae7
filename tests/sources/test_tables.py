"""However a table was saved, it reads like the clean one, or the error names the cure."""

import csv
import datetime
import gzip
import io
import json
import random
from unittest import mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datakiln.core.errors import KilnError
from datakiln.core.system import charsets
from datakiln.sources.tables import (
    arrow_csv,
    chunks,
    delimited,
    json_types,
    jsonlines,
    records,
    xlsx,
)
from datakiln.sources.tables.cells import Request
from tests.tools.tables import read_rows

ROWS = [
    ["Crème brûlée, “très” bon €5", "good"],
    ['She said "no"; twice,\nthen left', "bad"],
    ["NA", "good"],
    ["null", "None"],
    ["007", "bad"],
    ["  spaced  ", "good"],
]
NAMED = {"text": "text", "label": "label"}


def written(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows([header, *rows][not header :])
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="a.csv", columns=NAMED, numbered=False, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        keys = tuple(columns)
        request = Request(columns, required=keys, single=keys, texts=keys, **options)
        rows = read_rows(folder / name, request)
        return rows if numbered else list(rows.values())

    return read


CLEAN = written()
OBJECTS = [dict(zip(NAMED, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in OBJECTS)
SAME = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "excel.csv": written(lineterminator="\r\n"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16-be-unmarked.csv": CLEAN.encode("utf-16-be"),
    "utf32.csv": CLEAN.encode("utf-32"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "semicolons.csv": written(delimiter=";"),
    "tabs.csv": written(delimiter="\t"),
    "pandas.tsv": written(delimiter="\t"),
    "unicode-text.txt": written(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "pipes.txt": written(delimiter="|"),
    "quoted.tsv": written(delimiter="\t", quoting=csv.QUOTE_ALL),
    "hint.csv": "sep=:\n" + written(delimiter=":"),
    "title.csv": 'Reviews, "all" of them\n\n,\n' + CLEAN,
    "title-with-stray-quote.csv": '"Best" reviews\n' + CLEAN,
    "title-and-semicolons.csv": "Text, as of May;\n" + written(delimiter=";"),
    "empty-rows.csv": CLEAN.replace("NA,", "\n,\n  \nNA,") + ",\n\n",
    "header.csv": written(header=(" Text ", "LABEL")),
    "more-columns.csv": written([[1, b, a, ""] for a, b in ROWS], ("", "label", "text", "")),
    "no-last-break.CSV": CLEAN.rstrip(),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "packed.csv.zst": zstd(CLEAN[:30].encode()) + zstd(CLEAN[30:].encode()),
    "mac.csv": written(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "doubled-cr.csv": written(lineterminator="\r\r\n"),
    "clean.jsonl": LINES,
    "windows.jsonl": (LINES + "\n").replace("\n", "\r\n").encode("utf-16"),
    "keys.jsonl": LINES.replace('"text"', '"Text "', 2),
    "array.json": json.dumps(OBJECTS, indent=1),
    "clean.parquet": parquet(Label=[b for _, b in ROWS], text=[a for a, _ in ROWS]),
    "clean.xlsx": workbook(data=[["text", "label"], *ROWS]),
    "title.xlsx": workbook(
        notes=[["Read me"]],
        data=[["Reviews"], [], *([None, *r] for r in [["Text", "Label"], *ROWS])],
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_reads_like_the_clean_file(read, name):
    assert read(SAME[name], name) == ROWS


CELLS = st.text(st.sampled_from('ab ,;|\t"\n\\é語\0\x85\u2028')).filter(str.strip)


@pytest.mark.slow
@settings(max_examples=200, deadline=None)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=5),
    st.sampled_from(",;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_comes_back(read, rows, delimiter, quoting, end, encoding):
    text = written(rows, delimiter=delimiter, quoting=quoting, lineterminator=end)
    padded = len(rows) > 1 and all(row[1].startswith(" ") for row in rows)
    options = {"delimiter": delimiter} if padded else {}
    assert read(text.encode(encoding), **options) == rows


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never closed', "plain", "more"],
        ['"Hello," she said', "plain"],
        ['"Opens here', "between", 'and closes here"'],
        ['"A whole quotation"', "plain"],
        ['"Well, yes"', "plain, too"],
        ['"Well, yes"', 'a 5" disk'],
    ],
)
def test_quotes_in_a_scripts_tsv_are_text(read, texts):
    content = "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts)
    assert read(content, "a.tsv") == [[text, "x"] for text in texts]


def test_quotes_that_may_be_either_need_the_option(read):
    content = 'text\tlabel\n"Well, yes"\tx\nplain\ty\n'
    with pytest.raises(KilnError, match="Set `quotes: false`"):
        read(content, "a.tsv")
    assert read(content, "a.tsv", quotes=False)[0][0] == '"Well, yes"'
    assert read(content, "a.tsv", quotes=True)[0][0] == "Well, yes"


def test_a_megabyte_cell_and_mixed_line_breaks_are_unchanged(read):
    rows = [["word, " * 200_000, "long"], ["a\r\nb\nc\rd", "breaks"]]
    assert read(written(rows, lineterminator="\r\n")) == rows


def test_line_breaks_within_a_text_stay_as_they_are(read):
    assert read(CLEAN.replace("\n", "\r\n"))[1][0] == ROWS[1][0].replace("\n", "\r\n")


def test_spaces_that_pad_every_line_are_no_part_of_the_cells(read):
    assert read('label, text\nx, "a, b"\ny, c\n') == [["a, b", "x"], ["c", "y"]]
    assert read('Title,2\n"text", "b", "label"\n"a, b", "c,d", x\n') == [["a, b", "x"]]
    assert read("label, text\nx,  a\ny,b\n") == [["  a", "x"], ["b", "y"]]
    assert read('label,text \nx,"a, b" \ny,c \n') == [["a, b", "x"], ["c", "y"]]


def test_each_bad_row_is_named_by_its_line_and_costs_no_other(read):
    content = 'text,label\n"two\nlines",x\nshort\n"stray,x\nfine,y\na, b,x\ntext,label\n"last",y\n'
    rows = read(content, numbered=True)
    assert [rows.pop(line) for line in (2, 6, 9)] == [
        ["two\nlines", "x"],
        ["fine", "y"],
        ["last", "y"],
    ]
    reasons = {4: "too few cells", 5: "a cell opens with a quote", 7: "too many", 8: "it repeats"}
    assert {line: rows[line][: len(reasons[line])] for line in rows} == reasons


def test_a_single_column_keeps_its_commas(read):
    content = 'text\nplain, and long\n"quoted, too"\n'
    assert read(content, columns={"text": "text"}) == [["plain, and long"], ["quoted, too"]]
    lines = '"Yes," he said\nno; never\nmaybe\n'
    found = read(lines, "a.txt", {"text": 0}, header=False)
    assert found == [[line] for line in lines.splitlines()]


@pytest.mark.parametrize("header", [("sentence", "Label"), ()])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_columns_by_number_with_or_without_a_header(read, header, delimiter):
    content = written(header=header, delimiter=delimiter)
    assert read(content, columns={"text": 0, "label": 1}) == ROWS


def test_a_first_row_that_may_be_a_header_needs_the_option(read):
    content, columns = "avis,note\nbien,a\nmal,b\n", {"text": 0, "label": 1}
    with pytest.raises(KilnError, match="Set `header: true`"):
        read(content, columns=columns)
    assert len(read(content, columns=columns, header=True)) == 2
    assert len(read(content, columns=columns, header=False)) == 3


def test_without_a_header_a_bad_first_row_is_no_title(read):
    rows = read("short\n,x\na,x\nb,x\n", columns={"text": 0, "label": 1}, numbered=True)
    assert rows == {1: "too few cells: 1 of 2", 2: ["", "x"], 3: ["a", "x"], 4: ["b", "x"]}


SENTENCES = {
    "cp1250": "Příští týden pojedeme s přáteli na výlet do hor, pokud nebude celý den pršet.",
    "cp1251": "На следующей неделе мы поедем с друзьями в горы, если не будет дождя.",
    "cp1252": "La semaine prochaine, nous irons à la forêt avec des élèves, même s'il gèle.",
    "cp1254": "Yağmur yağmazsa gelecek hafta arkadaşlarımızla dağa çıkıp orada kalacağız.",
    "shift_jis": "雨が降らなければ、来週は友達と一緒に山へ行くつもりです。",
    "iso2022_jp": "雨が降らなければ、来週は友達と一緒に山へ行くつもりです。",
    "gbk": "如果下个星期不下雨，我们就和朋友一起去爬山，晚上住在山里。",
}


@pytest.mark.parametrize("encoding", SENTENCES)
def test_code_pages_are_recognised(read, encoding):
    rows = [[SENTENCES[encoding], "x"]] * 3
    assert read(written(rows).encode(encoding)) == rows


def test_a_guess_shows_its_words_and_the_option_overrides_it(build):
    content = written([["plain words", "x"]] * 30_000 + [[SENTENCES["cp1252"], "y"]]).encode(
        "cp1252"
    )
    dataset = build(content)
    assert dataset[30_000]["text"] == SENTENCES["cp1252"]
    assert "with words such as à, forêt" in dataset.manifests[0].warnings[0]
    assert (
        "forкt" in build(written([["forêt", "x"]]).encode("cp1252"), encoding="cp1251")[0]["text"]
    )


@pytest.mark.parametrize("language", ["cp1251", "cp1252", "shift_jis", "gbk"])
def test_utf8_with_a_broken_byte_is_never_garbled(read, language):
    rows = [[SENTENCES[language], "x"]] * 3
    content = written([*rows, ["bro?ken", "y"]]).encode().replace(b"?", b"\x92")
    reason = "the text has bytes that are no characters. Check `encoding`"
    assert read(content, encoding="utf-8") == [*rows, reason]
    try:
        assert read(content) == [*rows, reason]
    except KilnError as error:
        assert "UTF-8 with a broken byte in line 5" in str(error)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrides_the_option(read, encoding):
    assert read(CLEAN.encode(encoding), encoding="cp1251") == ROWS


def test_a_text_that_names_a_charset_does_not_choose_it(read):
    assert read("text,label\ncoding: cp1252 é,x\n") == [["coding: cp1252 é", "x"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_the_end_of_what_the_detector_sees_splits_no_character(read, monkeypatch, encoding):
    rows = [["Le café était très bon 😀", "good"]] * 20
    for size in range(400, 480, 4):
        monkeypatch.setattr(charsets, "_SAMPLE_BYTES", size)
        assert read(written(rows).encode(encoding)) == rows


def test_typed_cells_read_as_they_show(read):
    day = datetime.datetime(2024, 2, 1)
    rows = [["text", "label"], [12.0, 1], [day, True], ["a_x000D_b", 2.5], ["#N/A", 1], ["x"]]
    assert read(workbook(data=rows), "a.xlsx") == [
        ["12", "1"],
        ["2024-02-01", "true"],
        ["a\rb", "2.5"],
        "a cell holds the error #N/A",
        ["x", ""],
    ]
    found = read(parquet(text=[b"a", None], label=[1.0, float("nan")]), "a.parquet")
    assert found == [["a", "1"], ["", ""]]


def test_bad_json_lines_are_named(read):
    lines = ['{"text": 1.50, "label": true}', '{"text": "cut', "7", '{"text": "a"}']
    assert read("\n".join([*lines, '{"text": "a", "label": [1]}']), "a.jsonl", numbered=True) == {
        1: ["1.50", "true"],
        2: "not valid JSON: Unterminated string starting at column 10",
        3: "not a JSON object",
        4: "no key 'label'; it has ['text']",
        5: "the column 'label' holds several values, not one",
    }


def test_a_choice_of_sheets_needs_the_option(read):
    content = workbook(old=[["text", "label"], ["a", "x"]], new=[["text", "label"], ["b", "y"]])
    with pytest.raises(KilnError, match="Set `sheet` to one: old, new"):
        read(content, "a.xlsx")
    with pytest.raises(KilnError, match="did you mean new"):
        read(content, "a.xlsx", sheet="News")
    assert read(content, "a.xlsx", sheet="new") == [["b", "y"]]


BROKEN = {
    "columns.csv": ("Review;Stars\na;1\n", r"no column 'text'.*line 1.*0 'Review', 1 'Stars'"),
    "label.csv": ("Title\ntext,stars\na,1\n", r"line 2.*1 'stars'.*`label: none`"),
    "columns.jsonl": ('{"body": "a"}', "0 'body'"),
    "columns.parquet": (parquet(body=["a"]), "0 'body'"),
    "columns.xlsx": (workbook(data=[["body"]]), "0 'body'"),
    "twice.csv": ("text,text,label\na,b,c\n", "2 columns called 'text'"),
    "empty.csv": ("", "is empty"),
    "empty.xlsx": ("", "is empty"),
    "cut.xlsx": (SAME["clean.xlsx"][:900], "damaged workbook"),
    "cut.parquet": (SAME["clean.parquet"][:-9], "damaged Parquet"),
    "cut.csv.gz": (SAME["packed.csv.gz"][:-9], "is damaged"),
    "cut.csv.zst": (zstd(CLEAN.encode() * 99)[:-9], "Truncated"),
    "random.csv": (random.Random(0).randbytes(9000), "is binary data"),
    "zeros.csv": (bytes(9000), "is binary data"),
    "cut.json": (SAME["array.json"][:-9], "not valid JSON"),
    "cut-utf16.csv": (SAME["utf16.csv"][:-1], "cannot be decoded"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as plain xlsx"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(KilnError, match=f"{name} .*{message}"):
        read(content, name)


@settings(max_examples=300)
@given(st.text(st.sampled_from("a;é語ßЖ😀€%_1 \u200b"), min_size=1, max_size=8))
def test_valid_utf8_is_never_taken_for_anything_else(text):
    for content in (text, f"text,label\n;,{text}", "text,label\n;,é語"):
        decoded, guess = charsets.decode(io.BytesIO(content.encode()))
        assert (decoded.read(), guess) == (content, None)


def test_a_lone_cr_within_a_text_does_not_cut_it(read):
    content = "text\tlabel\nThe soup.\rThe bread.\tneg\nAll good\tpos\n"
    assert read(content, "a.tsv") == [["The soup.\rThe bread.", "neg"], ["All good", "pos"]]
    assert read("label,text\r\nx,a\rb\rc\r\ny,d") == [["a\rb\rc", "x"], ["d", "y"]]
    assert read("text\na\rb\nc\n", columns={"text": "text"}) == [["a\rb"], ["c"]]
    assert read("text,label\na,x\rb,y\rc,z\n") == [["a", "x"], ["b", "y"], ["c", "z"]]


def test_cells_in_unnamed_columns_are_refused(read):
    content = "v1,v2,,,\nham,Late,,,\nham,Bring bread,milk,keys,\n"
    late, spilled = read(content, columns={"text": "v2", "label": "v1"})
    assert late == ["Late", "ham"] and spilled.startswith("too many cells: 4, not 2. Quote")


def test_full_rows_above_the_header_are_no_title(read):
    rows = read("a,x\nb,y\ntext,label\nc,x\n", numbered=True)
    assert rows.pop(4) == ["c", "x"]
    assert [reason[:24] for reason in rows.values()] == ["it lies above the header"] * 2


def test_the_space_after_a_delimiter_is_no_part_of_a_text(read, build):
    assert read('label, text\nx, "a\nb,c"\ny, d\nz,e\nx, f\n')[:2] == [["a\nb,c", "x"], ["d", "y"]]
    dataset = build('label,text\nx, a\ny, "b, c"\n')
    assert [record["text"] for record in dataset] == ["a", "b, c"]
    assert "To keep it, set `delimiter`" in dataset.manifests[0].warnings[0]
    assert read("label,text\nx, a\ny, b\n", delimiter=",") == [[" a", "x"], [" b", "y"]]


def test_a_label_a_space_and_the_text(read):
    options = {"name": "a.txt", "columns": {"text": 1, "label": 0}, "header": False}
    fast = '__label__a the soup, "warm"\n__label__b tea\n__label__a __label__b both\n'
    expected = [['the soup, "warm"', "__label__a"], ["tea", "__label__b"]]
    assert read(fast, **options) == [*expected, "it has several labels, not one"]
    assert read(fast, delimiter=" ", **options)[:2] == expected
    trec = "DESC:def What is it ?\nNUM:date When ?\n"
    with pytest.raises(KilnError, match='set `delimiter: " "`'):
        read(trec, **options)
    assert read(trec, delimiter=" ", **options)[0] == ["What is it ?", "DESC:def"]
    assert read('x "a b"\ny c\n', delimiter=" ", **options) == [["a b", "x"], ["c", "y"]]


def test_single_quotes_around_cells(read):
    options = {"columns": {"text": 1, "label": 0}, "header": False}
    content = "Sport;Ein Tor fiel\nWeb;'Neu; aber teuer'\nWeb;'Wie geht''s weiter'\n"
    texts = ["Ein Tor fiel", "Neu; aber teuer", "Wie geht's weiter"]
    assert [text for text, _ in read(content, **options)] == texts
    assert read("x;'a'\ny;b\n", **options)[0] == ["'a'", "x"]
    assert read("x;'a'\ny;b\n", quotes="'", **options)[0] == ["a", "x"]


def test_lines_that_each_open_a_quote_are_read_twice_at_most(monkeypatch):
    fed, reader = [], csv.reader
    monkeypatch.setattr(
        csv, "reader", lambda lines, **rest: reader((fed.append(1) or k for k in lines), **rest)
    )
    lines = ['text","label\n'] * 500 + ["fine,x\n"]
    found = [cells for _, cells, _ in records.records(lines, records.Dialect(","))]
    assert (len(found), found[-1]) == (501, ["fine", "x"])
    assert len(fed) <= 2 * len(lines)


def test_a_huge_line_or_cell_is_refused_before_it_is_held(read, monkeypatch):
    monkeypatch.setattr(chunks, "LONGEST_ROW", 1000)
    monkeypatch.setattr(xlsx, "LONGEST_CELL", 1000)
    assert len(read("text,label\n" + ("a" * 998 + ",x\n") * 9)) == 9
    monkeypatch.setattr(xlsx, "_open", None)
    with pytest.raises(KilnError, match="has a line of over"):
        read(gzip.compress(b"text,label\n" + b"a" * 1100 + b",x\n"), "a.csv.gz")
    with pytest.raises(KilnError, match="has a cell of over"):
        read(workbook(data=[["text", "label"], ["a" * 2000, "x"]]), "a.xlsx")


def quick_and_slow(read, owner, quick, content, name, size, **options):
    """What small chunks give, and what one chunk gives without Arrow."""

    def outcome():
        try:
            return read(content, name, numbered=True, **options)
        except KilnError as error:
            return str(error)

    with mock.patch.object(chunks, "CHUNK_BYTES", size):
        first = outcome()
    with mock.patch.object(owner, quick, return_value=None):
        return first, outcome()


PIECES = ["a,x\n", '"b\nc",y\n', '"d ""e""",z\r\n', "é,x\r\n", *',"\n\r a', "text,label\n"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.integers(1, 40))
def test_arrow_reads_csv_as_the_csv_module_does(read, pieces, size):
    content, options = "text,label\n" + "".join(pieces), {"delimiter": ",", "quotes": True}
    quick, slow = quick_and_slow(read, arrow_csv, "read_chunk", content, "a.csv", size, **options)
    assert quick == slow


VALUES = ['"a"', '"2024-05-31"', "7", "1.50", "null", "NaN", "true", "[1]", '"\\ud800"', "1" * 25]
OBJECT = st.builds(
    '{{"text": {}, "{}": {}}}'.format,
    *map(st.sampled_from, [VALUES, ["label", "Label", "x"], VALUES]),
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(OBJECT | st.sampled_from(["", "7", '{"text": "cut']), max_size=9), st.integers(1, 99)
)
def test_arrow_reads_json_as_the_json_module_does(read, lines, size):
    content = "\n".join(['{"text": "first", "label": 1}', *lines])
    quick, slow = quick_and_slow(read, jsonlines._Rows, "_by_arrow", content, "a.jsonl", size)
    assert quick == slow


def test_ordinary_files_never_reach_python_row_by_row(read, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 50)
    monkeypatch.setattr(delimited._Body, "_rows", None)
    monkeypatch.setattr(json_types, "to_arrow", None)
    for name in ("clean.csv", "excel.csv", "cp1252.csv", "pandas.tsv", "clean.jsonl"):
        assert read(SAME[name], name) == ROWS
