import io
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from datakiln.core.schema import text_field
from datakiln.reports.figures import typeset
from datakiln.reports.figures.draw import compose
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import BODY, STRONG
from datakiln.reports.figures.subject import Subject

pytestmark = pytest.mark.filterwarnings("error")

ONLY_IN_STIX = "\N{CIRCLED LATIN CAPITAL LETTER A}"


@given(st.text(st.characters(), max_size=200), st.integers(20, 300))
def test_wrapping_loses_nothing_and_fits(text, width):
    lines = typeset.wrap(text, BODY, width, 1000)
    assert "".join(lines).replace(" ", "") == typeset.one_line(text).replace(" ", "")
    assert all(len(line) == 1 or typeset.width_of(line, BODY) <= width + 1e-3 for line in lines)


@settings(max_examples=40)
@given(st.text("Wm.iI $\\{}^_漢字Ждé한ب\0\ud800", min_size=30), st.sampled_from([BODY, STRONG]))
def test_the_ink_stays_within_the_box(text, font):
    page = Page()
    page.paragraph(Box(100, page.row(60).y, 200, 60), "x" + text, font, lines=2)
    inked = np.flatnonzero((np.array(Image.open(io.BytesIO(page.png()))) < 255).any(axis=(0, 2)))
    assert 98 <= inked.min() <= inked.max() <= 302


@pytest.fixture
def install(monkeypatch):
    """Stands in for the machine's fonts."""

    def forget():
        typeset._installed.cache_clear()
        typeset._fallback.cache_clear()

    def install(*paths):
        monkeypatch.setattr(typeset.font_manager, "findSystemFonts", lambda: list(map(str, paths)))
        forget()
        return compose(Subject.of_batch("t", {"text": text_field()}, {"text": [ONLY_IN_STIX]}))

    yield install
    forget()


def test_an_installed_font_supplies_missing_characters(install, tmp_path):
    (tmp_path / "broken.ttf").write_text("no font")
    without = install(tmp_path / "broken.ttf")
    assert "no installed font" in without.texts[-1][0]
    placeholder = np.array(Image.open(io.BytesIO(without.png())))
    supplied = install(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))
    assert "no installed font" not in supplied.texts[-1][0]
    assert (np.array(Image.open(io.BytesIO(supplied.png())))[:200] != placeholder[:200]).any()


def test_a_users_settings_change_nothing():
    subject = Subject.of_batch("$t", {"text": text_field()}, {"text": ["some words"]})
    plain = compose(subject).png()
    settings = {"text.usetex": True, "text.hinting": "auto", "font.family": "serif", "path.snap": 0}
    with matplotlib.rc_context(settings):
        assert compose(subject).png() == plain
