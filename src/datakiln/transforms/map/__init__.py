"""Adds or replaces fields with a user's function."""

import contextlib
from collections.abc import Mapping

import pydantic

from datakiln.core import columns
from datakiln.core.options import Estimate
from datakiln.core.schema import Batch, Json, Schema
from datakiln.core.user_code.fields import Fields, options_of
from datakiln.core.user_code.options import CallsUser
from datakiln.core.work import ROW, Work
from datakiln.transforms.base import Transform


class Map(CallsUser, Transform):
    """Calls `function(record, **args)`, which gives a dict of the fields to add or replace."""

    version = 2
    learns_schema = True
    keeps_results = True
    main_option = "function"

    batch: int | None = pydantic.Field(
        None,
        ge=1,
        description="Pass up to this many samples at once, as columns, and take columns back.",
    )
    fields: Fields = pydantic.Field(
        {}, description="What the first results do not show, as in `{outline: mask}`."
    )

    def estimate(self, before: Estimate) -> Estimate:
        return self.with_cost(before)

    def learn(self, batch: Batch, schema: Schema, work: Work) -> tuple[Batch, Schema]:
        from datakiln.transforms.map.calls import Calls
        from datakiln.transforms.map.classes import with_known_classes
        from datakiln.transforms.map.first_results import first_results, learn_schema
        from datakiln.transforms.map.results import merge

        given = options_of(self.fields)
        calls = Calls(self.loaded, self.args, self.batch, batch, schema, given)
        results, sketches = first_results(calls, given)
        scanned = batch.get(ROW, range(columns.count(batch)))
        work.sketches |= {int(scanned[row]): each for row, each in sketches.items()}
        in_order = [work.sketches[row] for row in sorted(work.sketches)]
        after = learn_schema(calls.name, schema, in_order, given) if in_order else schema
        after = with_known_classes(after, schema, given, work.known_classes)
        if not results:
            return work.reject(batch, calls.bad), after
        return merge(calls, results, after, given, work), after

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.transforms.map.calls import Calls
        from datakiln.transforms.map.results import merge

        given = options_of(self.fields)
        calls = Calls(self.loaded, self.args, self.batch, batch, schema, given)
        with contextlib.closing(calls.results()) as results:
            return merge(calls, results, work.after, given, work)

    def report(self, counts: Mapping[str, int], samples: int) -> tuple[Json, list[str]]:
        from datakiln.transforms.map.classes import renumbered

        name = self.recipe_options()["function"]
        count = counts.get(renumbered(name), 0)
        if not count or any(each.names for each in options_of(self.fields).values()):
            return {}, []
        return {}, [
            f"{name} gave {count:,} of {samples:,} samples another class number, and the classes "
            "keep their names. Settle them with `fields: {label: {class_names: [...]}}`."
        ]


TRANSFORM = Map
