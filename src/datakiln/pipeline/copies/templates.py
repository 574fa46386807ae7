"""Tells the texts of one template from the copies of one text.

Two texts cannot show whether a word was edited or filled in, but their family can. Copies are
edited in different places, so most of them agree in each. A template has *slots*: words after
which its texts do not agree how to go on.
"""

import dataclasses

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array
from datakiln.pipeline.copies.edits import forks
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.pipeline.copies.sketches import COUNT

_SAMPLE = 32
"""So many members speak for a family."""
_IN_SLOTS = 0.4
"""Of the forks between two texts. Among many edits, some fall in the same place by chance."""
_PLENTY = 40
"""Cells that a text has apart from its template: too many to be words that were filled in."""


@dataclasses.dataclass(frozen=True)
class Consensus:
    """For each of some texts, what its family has in common."""

    members: Array
    """At most `_SAMPLE`."""
    usual: Array
    """The commonest value of each cell of the tally."""
    slots: Array
    forks: Array
    """The mean number between two members."""

    def is_template(self) -> Array:
        """Whether the members differ in slots, more than anywhere else."""
        return np.asarray(self.slots.sum(1) >= _IN_SLOTS * self.forks.clip(1))

    def allows(self, a: Array, b: Array) -> Array:
        """Whether two members' tallies are still those of copies, once the template is left out."""
        differ, forked = a != b, forks(a, b)
        cells, count = differ.sum(1), forked.sum(1)
        own = ((a != self.usual) | (b != self.usual)).sum(1)
        in_slots = ((differ & self.slots).sum(1) >= _IN_SLOTS * count) | (count == 0)
        in_template = forked & ~self.slots & ((a == self.usual) | (b == self.usual))
        is_slight = (2 * in_template.sum(1) > count) | (cells <= 0.4 * own)
        has_plenty = (own >= np.minimum(6 * cells, _PLENTY)) & (cells <= 0.6 * own)
        return np.asarray(~self.slots.any(1) | has_plenty | (is_slight & ~in_slots))


class Families:
    """Texts are numbered by their place in `rows`, and each family by its lowest number."""

    def __init__(self, signatures: Array, rows: Array, roots: Array, scratch: Scratch) -> None:
        self._signatures, self._rows, self._roots = signatures, rows, roots
        self._bits = len(rows).bit_length()
        numbers = (np.arange(part.start, part.stop) for part in chunks(len(rows)))
        keys = (roots[each].astype(np.uint64) << self._bits | each.view("u8") for each in numbers)
        self._members = scratch.joined(keys, np.uint64)
        self._members.sort()

    def are_kin(self, pairs: Array) -> Array:
        return np.asarray(np.equal(*self._roots[pairs]))

    def consensus(self, texts: Array) -> Consensus:
        roots, family = np.unique(self._roots[texts].astype(np.uint64), return_inverse=True)
        starts, stops = (self._members.searchsorted(r << self._bits) for r in (roots, roots + 1))
        sizes = np.minimum(stops - starts, _SAMPLE)
        rows = self._rows[self._members[columns.within(starts, starts + sizes)] % (1 << self._bits)]
        # A text that is there twice, in other case or punctuation, has one vote.
        owners = np.arange(len(roots)).repeat(sizes)
        plain = self._signatures["plain"][rows]
        distinct = np.sort(np.unique(plain ^ roots[owners], return_index=True)[1])
        rows, sizes = rows[distinct], np.bincount(owners[distinct], minlength=len(roots))
        tallies, starts = self._signatures["tally"], columns.offsets(sizes)
        usual = np.zeros((len(roots), tallies[0].size), np.uint16)
        slots, forked = np.zeros(usual.shape, bool), np.zeros(len(roots))
        for size in np.unique(sizes[sizes > 2]).tolist():
            chosen = np.flatnonzero(sizes == size)
            for part in chunks(len(chosen), 4096 // size):
                some = chosen[part]
                sample = tallies[rows[starts[some] + np.arange(size)[:, None]]]
                usual[some], slots[some], forked[some] = _vote(sample.reshape(size, len(some), -1))
        return Consensus(sizes[family], usual[family], slots[family], forked[family])


def _vote(tallies: Array) -> tuple[Array, Array, Array]:
    """The parts of a Consensus, from tallies as (members, families, cells)."""
    counts = tallies & COUNT
    votes, peers = np.zeros((2, *tallies.shape), np.uint8)
    for tally, count in zip(tallies, counts, strict=True):
        votes += tallies == tally
        peers += counts == count
    usual = np.take_along_axis(tallies, votes.argmax(0)[None], 0)[0]
    # Members that are all one word apart differ in one place, whatever else falls in its cell.
    one_apart = ((tallies != np.roll(tallies, 1, axis=0)).sum(2) <= 3).all(0)
    is_only = (votes == 1).all(0) & one_apart[:, None]
    # Only the members that have a cell's words as often as most do say how those go on.
    voters = peers.max(0)
    votes *= peers == voters
    is_open = (2 * votes.max(0) < voters) & (voters > max(2, len(tallies) // 2))
    rival = (votes * forks(tallies, usual)).max(0)
    is_choice = rival >= max(2, len(tallies) / 4)
    return usual, is_only | is_open | is_choice, forks(tallies[1:], tallies[:-1]).sum(2).mean(0)
