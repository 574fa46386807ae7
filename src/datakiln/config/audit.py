"""A dataset's `audit` key."""

from typing import Literal, TypeAlias

import pydantic

from datakiln.core.options import Options

Check: TypeAlias = Literal[
    "leakage",
    "exact_leakage",
    "duplicates",
    "exact_duplicates",
    "label_conflicts",
    "imbalance",
    "missing_classes",
]


class AuditOptions(Options):
    """What the audit compares, and which of its findings are errors."""

    fail_on: list[Check] = pydantic.Field(
        default=[],
        description="The findings that fail the build; the others only warn. `leakage` and "
        "`duplicates` cover near copies as well as exact ones.",
    )
    fields: list[str] | None = pydantic.Field(
        default=None,
        min_length=1,
        description="The fields that make two samples the same. By default these are all "
        "whose role is `content`.",
    )
