"""A dataset's `audit` key."""

from typing import Literal, Self, TypeAlias

import pydantic

from datakiln.core.options import Options

Check: TypeAlias = Literal[
    "leakage",
    "exact_leakage",
    "duplicates",
    "exact_duplicates",
    "label_conflicts",
    "suspect_labels",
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
    model: str | None = pydantic.Field(
        default=None,
        min_length=1,
        description="A model that embeds the images or texts: a name on the Hugging Face Hub, or "
        "a folder. It finds crops, tilts, paraphrases and `suspect_labels`, and needs the extra "
        "`audit`.",
    )

    @pydantic.model_validator(mode="after")
    def _can_find_suspects(self) -> Self:
        if "suspect_labels" in self.fail_on and not self.model:
            raise ValueError("only a model finds suspect_labels: set `model`")
        return self
