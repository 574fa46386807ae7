"""What ties samples to one split: equal content, a media file, a group, or a near copy."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from datakiln.core import arrow, columns
from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.hashes import first_equal, mix
from datakiln.core.keys import exact_hashes, sample_keys
from datakiln.core.schema import MEDIA, Array
from datakiln.pipeline.index import FILE_DIGEST
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import runs
from datakiln.pipeline.source_split import SourceSplit

_MOST_LISTED = 32
"""A longer list of images is a clip, which its first frames stand for."""


@dataclasses.dataclass
class Links:
    """Each is a hash for each row of train. Rows are tied where any two of theirs are equal."""

    copies: list[Array]
    media: list[Array]
    near: list[Array]
    groups: list[Array]
    group_names: list[bytes] | None

    @classmethod
    def of(cls, recipe: ScanRecipe, train: SourceSplit, keys: Array) -> "Links":
        holdout = recipe.spec.holdout
        assert holdout is not None
        names = _group_names(holdout.group_by, train) if holdout.group_by else None
        groups = [exact_hashes(arrow.to_arrow({"": names}).column(0))] if names else []
        if holdout.copies == "apart":
            return cls([], [], [], groups, names)
        near = [_clusters(recipe, train)] if holdout.copies == "together" else []
        return cls([keys], _media(train), near, groups, names)

    @property
    def all(self) -> list[Array]:
        return [*self.copies, *self.media, *self.near, *self.groups]


def units(links: Sequence[Array], count: int) -> Array:
    """For each of `count` rows, the first that a chain of links ties it to."""
    if len(links) < 2:
        return first_equal(links[0]) if links else np.arange(count)
    tied = first_equal(np.concatenate(links)) % max(count, 1)
    rows = np.tile(np.arange(count), len(links))
    if not len(edges := np.flatnonzero(tied != rows)):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(edges), bool), (rows[edges], tied[edges])), (count, count))
    components = csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(components, return_index=True)[1][components])


def _media(train: SourceSplit) -> list[Array]:
    """Nothing where a file is all of a sample's content: its key ties it then."""
    table = train.table
    content = {name: field for name, field in table.schema.items() if field.role == "content"}
    media = [name for name, field in content.items() if field.kind in MEDIA and len(content) > 1]
    if FILE_DIGEST + "path" in table.columns and "path" not in media:  # the pages of one file
        media.append("path")
    links = []
    for name in media:
        if FILE_DIGEST + name in table.columns:
            links.append(table.hashes(train.rows, [FILE_DIGEST + name]))
        elif table.holds(name) and content[name].depth == 1:
            links += _listed_media(train, name)
        elif table.holds(name):
            links.append(table.hashes(train.rows, [name]))
    return links


def _listed_media(train: SourceSplit, name: str) -> list[Array]:
    """A link for each of the first places in the rows' lists. A row that has no file there is
    tied by its key."""
    table, rows = train.table, train.rows
    links: list[Array] = []
    for run in runs(table.sizes(rows)):
        files, (lengths,) = columns.flatten(table.column(name, rows[run]), 1)
        if not files:
            continue
        hashes = sample_keys(arrow.to_arrow({name: files}).columns)[0][:, 0]
        sizes, starts = np.asarray(lengths), columns.offsets(lengths)[:-1]
        for place in range(min(sizes.max(), _MOST_LISTED)):
            if place == len(links):
                links.append(table.keys(rows))
            links[place][run][sizes > place] = hashes[starts[sizes > place] + place]
    return links


def _clusters(recipe: ScanRecipe, train: SourceSplit) -> Array:
    from datakiln.pipeline import copies
    from datakiln.pipeline.signatures import embeddings, signatures

    rows, found = signatures(recipe, train.steps, train.rows)
    clusters, places = np.arange(len(train.rows)), np.searchsorted(train.rows, rows)
    if len(rows):
        embedded = embeddings(recipe, [(train.steps, rows, found)])
        clusters[places] = places[copies.clusters(found, True, recipe.folder, embeddings=embedded)]
    return mix(~clusters.astype(np.uint64))


def _group_names(group_by: str, train: SourceSplit) -> list[bytes]:
    table, rows = train.table, train.rows
    for name in ("_group", group_by):
        if name in table.columns:
            each = (table.column(name, rows[run]) for run in runs(table.sizes(rows)))
            return [_as_bytes(value) for column in each for value in column]
    if "path" not in table.columns:
        fields = [name for name in table.columns if not name.startswith("_")]
        advice = suggest(group_by, fields) if fields else "this source has none to group by."
        raise KilnError(f"holdout.group_by: there is no column {group_by!r}: {advice}")
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise KilnError(
            f"holdout.group_by: {group_by} is no column and no regular expression ({error}). "
            r"A pattern looks like 'patient(\d+)'."
        ) from None
    paths = table.column("path", rows)
    matches = [pattern.search(path) for path in paths]
    if missed := [path for path, match in zip(paths, matches, strict=True) if not match]:
        raise KilnError(
            f"holdout.group_by: the pattern {group_by} does not match {abridge(missed)}. "
            "Widen the pattern, or rename these files."
        )
    return [_as_bytes("\0".join(match.groups("") or (match[0],))) for match in matches if match]


def _as_bytes(value: object) -> bytes:
    """A whole number gives the same in a column of any type of number."""
    if isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else value.encode(errors="surrogatepass")
    array = np.asarray(value)
    if array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array % 1 == 0).all()):
        return array.astype("<i8").tobytes()
    return array.tobytes()
