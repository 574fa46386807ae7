"""Panels for the CLRS algorithms that fill a table."""

from collections.abc import Iterator

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures.clrs.sequences import LETTERS, bars
from datakiln.reports.figures.clrs.state import ACTIVE, CHOSEN, PLAIN, State, write_centred
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, PANEL, RULE, SMALL, TINY, WHITE, Font, paint

# The hint that holds the costs, what they are, and what the output's numbers are.
_COSTS = {
    "matrix_chain_order": ("m", "cost (m)", "the matrix after which to split"),
    "optimal_bst": ("e", "expected cost (e)", "root"),
    "floyd_warshall": ("D", "weight, and distance (D)", "the last node but one of the path"),
}
_UNREACHABLE = "#f8dfb8"
_WAY = "#b8e0c2"
_MOVES = {"↖": (1, 1), "↑": (1, 0), "←": (0, 1)}
_ARROWS = np.array(list(_MOVES))


def table(
    page: Page, box: Box, pixels: Array, texts: Array | None = None, font: Font = TINY
) -> Box:
    """Cells of these colours, with their texts if there is room. Gives the space that they take."""
    place = page.image(box.inset(left=20, top=20), pixels)
    page.rect(place, None, RULE)
    pitch = place.width / pixels.shape[1]
    if texts is not None and pitch >= 1.3 * font.size:
        for i, j in np.argwhere(texts != ""):
            centre = complex(place.x + (j + 0.5) * pitch, place.y + (i + 0.5) * pitch)
            ink = WHITE if pixels[i, j].mean() < 150 else INK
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
    name, cost, choice = _COSTS[state.algorithm]
    if state.final:
        (choices,) = state.values.values()
        shown, texts = _has_choice(state, choices), choices.astype(int).astype(str)
        pixels = state.key.shades(choices, (0, state.nodes - 1), "Greens", choice)
    elif state.values or name == "D":
        values = state.values[name] if state.values else state.input("A")
        shown = state.mask("msk") if state.values else state.input("adj") > 0
        # All panels take the last step's scale, so that a cell changes shade only with its cost.
        every = state.record.get(f"hint_{name}", values[None])[: int(state.record["lengths"])]
        span = every.min(), every[-1].max()
        pixels = state.key.shades(values, span, "Blues", cost, bool(every.max() > span[1]))
        texts = np.full(values.shape, "")
    else:
        _weights(page, box, state)
        return
    pixels[~shown], texts[~shown] = paint(WHITE), ""
    if name == "D" and not shown.all():
        fill = state.key.mark("square", _UNREACHABLE, "unreachable so far")
        pixels[~shown], texts[~shown] = paint(fill), "∞"
    place = table(page, box, pixels, texts)
    numbers = [str(node) for node in range(state.nodes)]
    _label(page, place, numbers, numbers)
    if (k := state.node("k")) is not None:
        pitch = place.width / state.nodes
        state.key.mark("frame", ACTIVE, "paths may next pass through this node (k)")
        page.rect(Box(place.x + k * pitch, place.y, pitch, place.height), None, ACTIVE, 2)
        page.rect(Box(place.x, place.y + k * pitch, place.width, pitch), None, ACTIVE, 2)


def _has_choice(state: State, choices: Array) -> Array:
    """The cells of an output that mean something."""
    rows = np.arange(state.nodes)[:, None]
    if state.algorithm == "floyd_warshall":  # where there is no path, the predecessor is the start
        cells: Array = (choices != rows) | (state.input("adj") > 0)
        return cells
    first = 1 if state.algorithm == "matrix_chain_order" else 0  # matrices are numbered from 1
    return (rows >= first) & (rows < rows.T)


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
    pixels, texts = np.full((len(x), len(y), 3), paint(PANEL)), np.full((len(x), len(y)), "")
    if state.values:
        texts = _ARROWS[state.values["b_h"][:split, split:].argmax(axis=2)]
    if state.final:
        for cell in _way_back(texts):
            taken = texts[cell] == "↖"
            look = (CHOSEN, "a letter of the subsequence") if taken else (_WAY, "the way back")
            pixels[cell] = paint(state.key.mark("square", *look))
    elif state.values:
        lengths, longest = state.values["c"][:split, split:], state.record["hint_c"].max()
        pixels = state.key.shades(lengths, (0, longest), "Blues", "length (c)")
        texts = np.char.add(texts, lengths.astype(int).astype(str))
    elif (equal := np.equal.outer(x, y)).any():
        pixels[equal] = paint(state.key.mark("square", ACTIVE, "equal letters"))
    place = table(page, box, pixels, texts, SMALL)
    _label(page, place, [LETTERS[letter] for letter in x], [LETTERS[letter] for letter in y])


def _way_back(arrows: Array) -> Iterator[tuple[int, int]]:
    """The cells to which the arrows lead from the last."""
    i, j = arrows.shape[0] - 1, arrows.shape[1] - 1
    while i >= 0 and j >= 0:
        yield i, j
        up, left = _MOVES[arrows[i, j]]
        i, j = i - up, j - left
