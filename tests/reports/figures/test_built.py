"""The figure of a built dataset: what it shows, and when it is drawn again."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.core.schema import Field
from datakiln.reports import versions
from datakiln.reports.figures import arrays, draw, files, graphs
from datakiln.reports.figures.built import subject_of
from datakiln.reports.figures.page import Page
from tests.examples.tfds import lay_out

FIGURE = "results/figures/notes.png"
DRAWN = ["figures/notes.png"]


def notes(project, **options):
    rows = [f"note {n},{'common' if n < 98 else 'rare'}" for n in range(100)]
    (project.root / "notes.csv").write_text("\n".join(["text,label", *rows]))
    dataset = {"source": "text", "path": "notes.csv", "formats": ["npz"]} | options
    return project.configure(datasets={"notes": dataset})


def drawn(project):
    return project.build("all_figures").ran("draw_figure")


def test_a_class_in_the_last_shard_is_found_without_reading_the_others(project):
    notes(project, shuffle=False, shard_size=10).build("notes_train")
    subject = subject_of(["results/notes/npz/train"])
    read, asked = subject.read, set()
    subject.read = lambda rows, fields: (asked.update(rows), read(rows, fields))[1]
    assert subject.rows_by_class([0, 1], 3) == {0: [0, 1, 2], 1: [98, 99]}
    assert asked == {*range(10), *range(90, 100)}
    assert {"note 0", "note 99", "98", "2"} <= {text for text, _ in draw.compose(subject).texts}


def test_every_format_gives_the_same_picture(project):
    pictures = []
    for name in ("npz", "webdataset", "parquet", "tfds"):
        digits = {"source": "sklearn", "name": "digits", "holdout": {"val": 0.2}, "formats": [name]}
        project.configure(datasets={"digits": digits}).build("results/figures/digits.png")
        pictures.append(np.array(Image.open("results/figures/digits.png")))
    assert all(np.array_equal(picture, pictures[0]) for picture in pictures)


def test_only_a_change_draws_again(project):
    assert drawn(notes(project)) == DRAWN
    first = (project.root / FIGURE).read_bytes()
    assert drawn(project) == []
    assert drawn(notes(project, formats=["npz", "parquet"])) == []
    assert drawn(notes(project, holdout={"val": 0.5})) == DRAWN
    assert (project.root / FIGURE).read_bytes() != first
    assert drawn(notes(project)) == DRAWN
    assert (project.root / FIGURE).read_bytes() == first
    (project.root / FIGURE).write_bytes(first[:-20])
    assert drawn(project) == DRAWN
    assert (project.root / FIGURE).read_bytes() == first


def test_a_failed_redraw_keeps_the_old_figure(project, monkeypatch):
    drawn(notes(project))
    before = (project.root / FIGURE).read_bytes()
    monkeypatch.setattr(draw, "compose", lambda subject: 1 / 0)
    with pytest.raises(KilnError, match="ZeroDivisionError"):
        drawn(notes(project, holdout={"val": 0.5}))
    assert [path.read_bytes() for path in (project.results / "figures").iterdir()] == [before]


def test_a_new_version_draws_only_its_kind_again(project, monkeypatch):
    (project.root / "notes.csv").write_text("text,label\none,a\ntwo,b")
    text = {"source": "text", "path": "notes.csv"}
    project.configure(datasets={"notes": text, "iris": {"source": "sklearn", "name": "iris"}})
    assert len(drawn(project)) == 2
    monkeypatch.setitem(versions.FIGURES, "text", versions.FIGURES["text"] + 1)
    assert drawn(project) == DRAWN
    assert drawn(project) == []
    monkeypatch.setattr(versions, "ALL_FIGURES", versions.ALL_FIGURES + 1)
    assert len(drawn(project)) == 2


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_figure_of_the_first_release_is_outdated_and_not_foreign(tmp_path, scheme):
    path = f"{scheme}{tmp_path}/old.png"
    files.save(path, Page().png({"datakiln": f"{'a' * 64} 1c291ca3"}))
    assert files.fingerprints([path]) == {path: files.OUTDATED}
    files.save(path, Page().png())
    assert files.fingerprints([path]) == {path: files.FOREIGN if scheme else None}


@given(st.integers(0, 10**6), st.integers(0, 7))
def test_any_damage_voids_the_fingerprint(tmp_path_factory, place, bit):
    path = tmp_path_factory.getbasetemp() / "figure.png"
    files.save(str(path), Page().png(files.png_text("abc", "card")))
    assert files.fingerprints([str(path)]) == {str(path): "abc"}
    with Image.open(path) as image:
        assert image.text["datakiln"].startswith("abc ")
    data = bytearray(path.read_bytes())
    place %= len(data)
    for damaged in (
        data[:place],
        data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :],
    ):
        path.write_bytes(damaged)
        assert files.fingerprints([str(path)]) == {str(path): None}


@pytest.mark.slow
def test_names_are_looked_into_only_in_data_that_came_without_roles(project):
    edges = np.array([[[0, 1], [1, 2], [2, 0]]])
    schema = {"edges": Field("tensor", "int64", (3, 2))}
    lay_out(project.root / "prepared", "rings/1.0.0", schema, {"train": {"edges": edges}})
    code = f"import numpy\ndef records(split): yield {{'edges': numpy.array({edges[0].tolist()})}}"
    (project.root / "prep.py").write_text(code)
    theirs = {"source": "tfds", "name": "rings", "data_dir": "prepared"}
    own = {"source": "python", "function": "prep.py:records"}
    project.configure(datasets={"theirs": theirs, "own": own}).build("theirs_train", "own_train")
    assert draw.kind_of(subject_of(["results/theirs/npz/train"])) is graphs
    assert draw.kind_of(subject_of(["results/own/npz/train"])) is arrays
    assert not project.open("theirs").schema["edges"].meta
