"""The rows of train that a holdout shares out."""

import dataclasses
import functools

import numpy as np

from datakiln.core.errors import abridge
from datakiln.core.hashes import ABSENT, first_equal, mix, repeated
from datakiln.core.schema import Array
from datakiln.pipeline.links import Links
from datakiln.pipeline.lock_file import LEFT_OUT
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.source_split import SourceSplit

COPIES_APART = "set `copies: apart` in the holdout to let them fall on both sides"


class Pool:
    """A row's *side* is the number of its split in `splits`, or `left_out`, or ABSENT if unknown.

    Rows are counted by their position among those of train that are left.
    """

    def __init__(self, recipe: ScanRecipe, source_split: SourceSplit) -> None:
        assert recipe.spec.holdout is not None
        self.recipe, self.source_split, self.options = recipe, source_split, recipe.spec.holdout
        self.splits = [*self.options.sizes, "train"]
        self.train, self.left_out = len(self.splits) - 1, len(self.splits)
        self.rows, self.count = source_split.rows, len(source_split.rows)
        self.keys = source_split.table.keys(source_split.rows)
        self.links = Links.of(recipe, source_split, self.keys)

    @functools.cached_property
    def strata(self) -> Array:
        return dataclasses.replace(self.source_split, rows=self.rows).strata()

    @functools.cached_property
    def remembered(self) -> list[Array]:
        """The hashes that `Lock.groups` keeps."""
        table, links = self.source_split.table, self.links
        has_paths = table.holds("path") and table.schema["path"].role == "identifier"
        paths = [mix(table.hashes(self.rows, ["path"]))] if has_paths else []
        # A path that many rows have, and which does not tie them, says nothing of one of them.
        return [*links.groups, *links.media, *(each for each in paths if not len(repeated(each)))]

    @property
    def side_names(self) -> list[str]:
        return [*self.splits, LEFT_OUT]

    @property
    def how_to_deal_anew(self) -> str:
        spec = self.recipe.spec
        return f"run `datakiln clean {spec.name}`" + (
            f" and delete {spec.lock}" if spec.lock else ""
        )

    def no_sides(self) -> Array:
        return np.full(self.count, ABSENT, np.int16)

    def shuffled(self) -> Array:
        return np.random.RandomState(self.options.seed).permutation(self.count)

    def astride(self, links: list[Array], sides: Array) -> Array:
        """The rows of one link that lie in several splits, if there is any such link."""
        rows = np.flatnonzero((sides != ABSENT) & (sides != self.left_out))
        if not links or not len(rows):
            return rows[:0]
        first = first_equal(np.concatenate([link[rows] for link in links]))
        everyone = np.tile(rows, len(links))
        apart = np.flatnonzero(sides[everyone[first]] != sides[everyone])
        return np.unique(everyone[first == first[apart[0]]]) if len(apart) else rows[:0]

    def shown(self, places: Array) -> str:
        names = self.source_split.table.names(self.rows[places[:3]])
        return abridge(names) + (f" and {len(places) - 3:,} more" if len(places) > 3 else "")
