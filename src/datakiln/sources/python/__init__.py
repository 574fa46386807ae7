"""Records that a user's own function yields."""

import pydantic

from datakiln.core.options import Folders, Name
from datakiln.core.schema import Batch, Schema
from datakiln.core.user_code.fields import Fields, options_of
from datakiln.core.user_code.options import CallsUser
from datakiln.core.work import Work
from datakiln.sources._overlays import Overlaid
from datakiln.sources.base import Layout, Scan


class Python(CallsUser, Overlaid):
    """The dicts that `function(split, **args)` yields."""

    version = 2

    splits: list[Name] = pydantic.Field(
        ["train"], min_length=1, description="The splits. The function is called once for each."
    )
    fields: Fields = pydantic.Field(
        {}, description="What the first records do not show, as in `{photo: image}`."
    )

    @pydantic.field_validator("splits")
    @classmethod
    def _each_once(cls, splits: list[str]) -> list[str]:
        if len({split.lower() for split in splits}) < len(splits):
            raise ValueError("a split is named twice: remove one")
        return splits

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self.splits)}

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.python.collector import RecordCollector

        collector = RecordCollector(scan, self.loaded, options_of(self.fields), self.overlays())
        for split in scan.splits:
            collector.read(split, self.args)
        collector.finish()

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.sources.python.classes import with_numbers

        return self.upright(with_numbers(rows, schema), schema, work)


SOURCE = Python
