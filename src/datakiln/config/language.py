"""The options of the stages that prepare data for language models."""

import functools
from collections.abc import Mapping
from typing import Any

import pydantic
from pydantic import Field

from datakiln.core.manifest import MANIFEST
from datakiln.core.options import Component, Folders, Name, Options
from datakiln.sources.base import UpstreamSplit


class Pack(Options):
    """Joins tokenized samples into rows of one length. Documents are cut, and chats stay whole."""

    length: int = Field(ge=2, le=1 << 24, description="The most tokens in a row.")
    pad: bool = Field(
        False,
        description="Fill each row up to `length`. The padding is its last sequence, with labels "
        "of -100.",
    )
    end_token: int | None = Field(
        None, ge=0, description="The id that ends each document. Default: the tokenizer's."
    )


class Near(Options):
    """`dedupe` with a threshold of your own, for texts."""

    near: float = Field(
        ge=0.3,
        le=1,
        description="Two texts are copies from this share of their pairs of neighbouring words "
        "(the Jaccard index).",
    )


class Decontaminate(Component):
    """Removes the samples that share a run of words with a sample of other datasets."""

    against: list[Name] = Field(min_length=1, description="Datasets of this config, such as exams.")
    words: int = Field(
        13, ge=2, le=1000, description="The run's length. A shorter item has to occur whole."
    )
    fields: list[str] | None = Field(
        None, min_length=1, description="Their fields to look for. Default: all with text."
    )

    @pydantic.field_validator(
        "against", "fields", mode="before", json_schema_input_type=str | list[str]
    )
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @functools.cached_property
    def upstream(self) -> list[UpstreamSplit]:
        """The splits of `against`, which the workflow fills in."""
        return []

    def inputs(self, folders: Folders) -> Mapping[str, str]:
        """As `Transform.inputs`."""
        return {
            f"{each.dataset}/{each.config or ''}/{each.split}": f"{each.folder}/{MANIFEST}"
            for each in self.upstream
        }
