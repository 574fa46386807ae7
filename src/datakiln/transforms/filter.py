"""Keeps the samples that a user's function accepts."""

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.options import Estimate
from datakiln.core.schema import Batch, Schema
from datakiln.core.user_code import USER_ERRORS, explain
from datakiln.core.user_code.options import CallsUser
from datakiln.core.work import Work, name_of
from datakiln.transforms.base import Transform


class Filter(CallsUser, Transform):
    """Keeps each record for which `function(record, **args)` is true. The rest are listed."""

    version = 1
    keeps_results = True
    selects = True
    main_option = "function"

    def estimate(self, before: Estimate) -> Estimate:
        return self.with_cost(before)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.core.user_code.records import records

        bad: dict[int, str] = {}
        unwanted, name = set(), self.loaded.name
        with self.loaded.running() as function:
            for row, record in records(batch, schema, bad):
                try:
                    answer = function(record, **self.args)
                    is_answer = isinstance(answer, int) or getattr(answer, "shape", None) == ()
                    if is_answer and not answer:
                        unwanted.add(row)
                except USER_ERRORS as error:
                    bad[row] = f"{name} raised {explain(error)}"
                    continue
                if not is_answer:
                    raise KilnError(
                        f"{name} gave {type(answer).__name__} for {name_of(batch, row)}. A filter "
                        "returns True or False."
                    )
        good = [row for row in range(columns.count(batch)) if row not in bad]
        reasons = {at: f"left out by {name}" for at, row in enumerate(good) if row in unwanted}
        return work.leave_out(work.reject(batch, bad), reasons)


TRANSFORM = Filter
