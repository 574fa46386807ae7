"""Divides each sample into any number of samples, with a user's function."""

import pydantic

from datakiln.core.options import Estimate
from datakiln.core.schema import Batch, Schema
from datakiln.core.user_code.fields import Fields, options_of
from datakiln.core.user_code.options import CallsUser
from datakiln.core.work import Work
from datakiln.transforms.base import Transform


class FlatMap(CallsUser, Transform):
    """Calls `function(record, **args)`, which yields a dict of new fields for each piece."""

    version = 1
    learns_schema = True
    keeps_results = True
    selects = True
    divides = True
    main_option = "function"

    fields: Fields = pydantic.Field(
        {}, description="What the first pieces do not show, as in `{outline: mask}`."
    )

    def estimate(self, before: Estimate) -> Estimate:
        return self.with_cost(before)

    def learn(self, batch: Batch, schema: Schema, work: Work) -> tuple[Batch, Schema]:
        from datakiln.transforms.flat_map.divider import Divider

        return Divider(self.loaded, self.args, options_of(self.fields), batch, schema).learn(work)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.transforms.flat_map.divider import Divider

        return Divider(self.loaded, self.args, options_of(self.fields), batch, schema).apply(work)


TRANSFORM = FlatMap
