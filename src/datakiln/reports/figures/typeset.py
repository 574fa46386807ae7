"""Fits any text into a width, and finds fonts that have its characters."""

import functools
import re
import unicodedata
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, LoadFlags

from datakiln.reports.figures.style import Font

_FAMILY = "DejaVu Sans"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_EM = 1000


def one_line(text: str) -> str:
    """Text with runs of white space as one space, and no control character or lone surrogate."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))


def width_of(text: str, font: Font) -> float:
    return sum(_advance(character, font.bold) for character in text) * font.size


def clip(text: str, font: Font, width: float) -> str:
    """One line, which ends in an ellipsis if the text is too long."""
    return (wrap(text, font, width, 1) or [""])[0]


def wrap(text: str, font: Font, width: float, limit: int) -> list[str]:
    """At most `limit` lines. They break at spaces, or anywhere in a script that has none."""
    rest = one_line(text[: int(max(width, 1) * limit)])  # no line has a character for each pixel
    lines: list[str] = []
    while rest and len(lines) < limit:
        end = _fitting(rest, font, width)
        if end < len(rest) and len(lines) == limit - 1:
            return [*lines, rest[: _fitting(rest, font, width - font.size)].rstrip() + "…"]
        if end < len(rest) and (space := rest.rfind(" ", 0, end + 1)) > end // 2:
            end = space
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return lines


def _fitting(text: str, font: Font, width: float) -> int:
    """How many characters fit; one at least, so that wrapping ends."""
    room = width / font.size + 1e-6
    for index, character in enumerate(text):
        room -= _advance(character, font.bold)
        if room < 0:
            return max(index, 1)
    return len(text)


def properties(text: str, font: Font) -> font_manager.FontProperties:
    """The font that matplotlib ships, then installed ones for the characters that it lacks."""
    families = {_fallback(character) for character in _foreign(text, font.bold)}
    return _properties(font, tuple(sorted(family for family in families if family)))


def drawable(text: str) -> bool:
    """Whether some font on this machine has each character."""
    return all(_fallback(character) for character in _foreign(text, bold=False))


def _foreign(text: str, bold: bool) -> list[str]:
    if text.isascii():
        return []
    missing = (c for c in sorted(set(text)) if not _shipped(bold).get_char_index(ord(c)))
    return [character for character in missing if unicodedata.category(character) != "Cf"]


@functools.cache
def _properties(font: Font, fallbacks: tuple[str, ...]) -> font_manager.FontProperties:
    if fallbacks:
        return font_manager.FontProperties(
            family=[_FAMILY, *fallbacks], weight="bold" if font.bold else "normal", size=font.size
        )
    return font_manager.FontProperties(fname=_shipped_path(font.bold), size=font.size)


def _shipped_path(bold: bool) -> str:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", name))


@functools.cache
def _shipped(bold: bool) -> FT2Font:
    face = FT2Font(_shipped_path(bold))
    face.set_size(_EM, 72)
    return face


@functools.cache
def _advance(character: str, bold: bool) -> float:
    """A character's width, as a share of the font's size."""
    face = _shipped(bold)
    if not face.get_char_index(ord(character)):
        return 1.15  # that of the placeholder, which is wider than the letters of any script
    glyph = face.load_char(ord(character), LoadFlags.NO_HINTING)
    return float(glyph.linearHoriAdvance) / 65536 / _EM


@functools.cache
def _fallback(character: str) -> str | None:
    """The family of an installed font that has the character."""
    for path, characters in _installed().items():
        if ord(character) in characters:
            return _register(path)
    return None


@functools.cache
def _installed() -> dict[str, frozenset[int]]:
    """The characters of one font of each installed family, plain sans-serif ones first."""
    paths = font_manager.findSystemFonts()
    paths.sort(key=lambda path: ("Sans" not in path, "Regular" not in path, len(path), path))
    found: dict[str, frozenset[int]] = {}
    families = {_FAMILY}
    for path in paths:
        try:
            face = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if face.scalable and face.family_name not in families and "LastResort" not in path:
            families.add(face.family_name)
            found[path] = frozenset(face.get_charmap())
    return found


@functools.cache
def _register(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return str(FT2Font(path).family_name)
