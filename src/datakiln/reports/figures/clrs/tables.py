"""Panels for the CLRS algorithms that fill a table."""

import matplotlib
import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures.clrs.rows import LETTERS, bars
from datakiln.reports.figures.clrs.state import ACTIVE, PLAIN, State, write_centred
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, RULE, SMALL, TINY, WHITE, Font

_COSTS = {"matrix_chain_order": "m", "optimal_bst": "e", "floyd_warshall": "D"}
_MOVES = {"↖": (1, 1), "↑": (1, 0), "←": (0, 1)}
_ARROWS = np.array(list(_MOVES))


def _table(
    page: Page, box: Box, shade: Array, texts: Array | None = None, font: Font = TINY
) -> Box:
    """Cells from light at 0 to dark at 1, and blank at NaN. Gives the space that they take."""
    pixels = matplotlib.colormaps["Blues"](0.1 + 0.85 * shade, bytes=True)[..., :3]
    pixels[np.isnan(shade)] = 255
    place = page.image(box.inset(left=20, top=20), np.ascontiguousarray(pixels))
    page.rect(place, None, RULE)
    pitch = place.width / shade.shape[1]
    if texts is not None and pitch >= 1.3 * font.size:
        for i, j in np.argwhere(~np.isnan(shade)):
            centre = complex(place.x + (j + 0.5) * pitch, place.y + (i + 0.5) * pitch)
            ink = WHITE if shade[i, j] > 0.55 else INK
            write_centred(page, centre, str(texts[i, j]), font, ink)
    return place


def _label(page: Page, place: Box, down: list[str], across: list[str]) -> None:
    pitch = place.width / len(across)
    every = int(np.ceil(9 * max(map(len, across)) / pitch))
    for k in range(0, len(down), every):
        centre = complex(place.x - 12, place.y + (k + 0.5) * pitch)
        write_centred(page, centre, down[k], TINY, MUTED)
    for k in range(0, len(across), every):
        centre = complex(place.x + (k + 0.5) * pitch, place.y - 10)
        write_centred(page, centre, across[k], TINY, MUTED)


def costs(page: Page, box: Box, state: State) -> None:
    """The input, then the costs that are known so far, and in the end the choices made."""
    name, texts = _COSTS[state.algorithm], None
    if state.final:
        (table,) = state.values.values()
        shown, texts = np.ones(table.shape, bool), table.astype(int)
        if name != "D":
            shown = np.triu(shown, 1)
        if name == "m":
            shown[0] = False  # matrices are numbered from 1
    elif state.values:
        table, shown = state.values[name], state.mask("msk")
    elif name == "D":
        table, shown = state.input("A"), state.input("A") != 0
    else:
        _weights(page, box, state)
        return
    # All steps take the last one's scale, so that a cell changes shade only when its cost does.
    last = int(state.record["lengths"]) - 1
    scale = abs(state.record[f"hint_{name}"][last] if "msk" in state.values else table).max() or 1
    place = _table(page, box, np.where(shown, np.minimum(abs(table) / scale, 1), np.nan), texts)
    numbers = [str(node) for node in range(state.nodes)]
    _label(page, place, numbers, numbers)
    if (k := state.node("k")) is not None:
        pitch = place.width / state.nodes
        page.rect(Box(place.x + k * pitch, place.y, pitch, place.height), None, ACTIVE, 2)
        page.rect(Box(place.x, place.y + k * pitch, place.width, pitch), None, ACTIVE, 2)


def _weights(page: Page, box: Box, state: State) -> None:
    names = [name for name in "pq" if f"input_{name}" in state.record]
    height = box.height / len(names)
    for row, name in enumerate(names):
        part = Box(box.x, box.y + row * height, box.width, height)
        page.text(part.x, part.y + 30, name, SMALL, MUTED)
        labels = range(state.nodes if state.roomy else 0)
        bars(page, part, state.input(name), [PLAIN] * state.nodes, labels)


def subsequence(page: Page, box: Box, state: State) -> None:
    """One string down and one across: where they match, then lengths and arrows, then the way."""
    letters, split = state.input("key").argmax(axis=1), int((state.input("string") == 0).sum())
    x, y = letters[:split], letters[split:]
    shade, texts = np.equal.outer(x, y) * 0.4, None
    if state.values:
        texts = _ARROWS[state.values["b_h"][:split, split:].argmax(axis=2)]
        if state.final:
            shade = _way_back(texts)
        else:
            lengths = state.values["c"][:split, split:]
            shade = lengths / max(state.record["hint_c"].max(), 1)
            texts = np.char.add(texts, lengths.astype(int).astype(str))
    place = _table(page, box, shade, texts, SMALL)
    _label(page, place, [LETTERS[letter] for letter in x], [LETTERS[letter] for letter in y])


def _way_back(arrows: Array) -> Array:
    """Follow the arrows from the last cell. The subsequence's own letters are darker."""
    shade = np.zeros(arrows.shape)
    i, j = arrows.shape[0] - 1, arrows.shape[1] - 1
    while i >= 0 and j >= 0:
        shade[i, j] = 0.9 if arrows[i, j] == "↖" else 0.3
        up, left = _MOVES[arrows[i, j]]
        i, j = i - up, j - left
    return shade
