"""The options that do not belong to one source or transform."""

import dataclasses
import functools
import math
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, PositiveInt

from datakiln.config.audit import AuditOptions
from datakiln.config.audit_model import AUDIT_MODEL, AuditModel
from datakiln.config.catalog import CatalogOptions
from datakiln.config.language import Decontaminate, Near, Pack
from datakiln.core import discovery
from datakiln.core.errors import closest, suggest
from datakiln.core.options import Component, Folders, LocalPath, Name, Options, Seed
from datakiln.core.schema import Json
from datakiln.core.system import urls
from datakiln.core.work import ImageForm
from datakiln.sources.base import Source
from datakiln.transforms.base import Transform

# What other libraries call their options. In a holdout, each would be the name of a split.
_SEEDS = re.compile(r"seed|^(random|rng|shuffle)([_-]?state)?$", re.IGNORECASE)
_FOLDS = re.compile(
    r"((k|n|num|cv)[_-]?)?(folds?|splits|repeats)|k|cv|cross[_-]?val\w*|stratif\w+", re.IGNORECASE
)
_SIZES = re.compile(r"(.+)[_-](size|ratio|frac|fraction|share|percent|pct)", re.IGNORECASE)
_NO_SPLIT = "name a split and its fraction, as in {val: 0.2}"


def _size(value: float) -> float:
    if value <= 0 or (value >= 1 and not isinstance(value, int)):
        raise ValueError("give a fraction of train between 0 and 1, as in 0.2, or a count")
    return value


class Holdout(Options):
    """Splits to carve out of `train`: each other key names one, with its fraction or count."""

    model_config = pydantic.ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, Annotated[int | float, pydantic.AfterValidator(_size)]]

    seed: Seed = Field(0, description="Seeds the choice of samples.")
    method: Literal["random", "hash"] = Field(
        "random",
        description="`random` is stratified and exact. Under `hash`, a sample's split follows from "
        "its content with no lock file, and the fractions hold only roughly.",
    )
    group_by: str | None = Field(
        None,
        description="A column, or a regular expression on the path. Samples with the same value, "
        "or the same match of the pattern's groups, stay in one split.",
    )
    by: str | None = Field(
        None,
        description="A column of numbers or ISO dates. The latest samples are held out, the very "
        "latest as `test`.",
    )
    copies: Literal["together", "apart"] | None = Field(
        None,
        description="By default, exact copies and samples that share a media file stay in one "
        "split. `together` adds near copies, and `apart` lets any fall on both sides.",
    )

    @property
    def sizes(self) -> dict[str, float]:
        """Fractions below one, and counts. By name, so that the keys' order changes nothing."""
        return dict(sorted((self.model_extra or {}).items()))

    @property
    def depends_on_all(self) -> bool:
        """Whether a sample's split cannot follow from the sample alone."""
        return bool(self.by) or max(self.sizes.values(), default=0) >= 1

    @pydantic.model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if not self.sizes and (self.by or self.method == "hash"):
            raise ValueError(_NO_SPLIT)
        for name, size in self.sizes.items():
            if size >= 1 and (closest(name, ["seed"]) or _SEEDS.search(name)):
                raise ValueError(f"{name} would be a split of {size} samples: did you mean seed?")
            if size >= 1 and _FOLDS.fullmatch(name):
                raise ValueError(
                    f"{name} would be a split of {size} samples, and a holdout makes no folds: "
                    "write `folds` beside it, or name a split and its fraction, as in {val: 0.2}"
                )
            if sized := _SIZES.fullmatch(name):
                raise ValueError(f"a split's size follows its name: write {{{sized[1]}: {size}}}")
        if "train" in (name.lower() for name in self.sizes):
            raise ValueError("train keeps what the other splits leave: remove its fraction")
        if (total := math.fsum(size for size in self.sizes.values() if size < 1)) > 1 - 1e-9:
            raise ValueError(
                f"the fractions add up to {total:g}, which leaves no training data: lower them"
            )
        if self.method == "hash" and self.depends_on_all:
            raise ValueError("`method: hash` takes fractions, and no count or `by`")
        if self.by and (self.group_by or self.copies == "together"):
            raise ValueError(
                "`by` cuts at a time, so it cannot keep groups or near copies together"
            )
        return self


class Resources(Options):
    """Replaces the estimates for the jobs that scan and write a dataset. It rebuilds nothing."""

    threads: PositiveInt | None = Field(default=None, description="Threads for each job.")
    mem_mb: PositiveInt | None = Field(default=None, description="Memory for each job, in MB.")
    runtime: PositiveInt | None = Field(default=None, description="Time for each job, in minutes.")
    jobs: PositiveInt | None = Field(
        default=None,
        le=1000,
        description="How many jobs share the source's files, and a split's shards.",
    )


def _known_format(name: str) -> str:
    if name not in discovery.names("formats"):
        raise ValueError(f"no format {name!r}: {suggest(name, discovery.names('formats'))}")
    return name


FormatName = Annotated[
    str,
    pydantic.AfterValidator(_known_format),
    Field(json_schema_extra={"enum": list(discovery.names("formats"))}),
]


class DatasetOptions(Options):
    """What every dataset may set, beside its source's options and its transforms."""

    formats: list[FormatName] = Field(
        ["npz"], min_length=1, description="The formats to write. Figures use the first."
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="Deal what remains in `train` into so many folds for cross-validation. They "
        "are stratified, and follow the holdout's `seed`, `group_by` and `copies`.",
    )
    holdout: Holdout | None = Field(
        None, description="Splits to carve out of `train`, as in `{val: 0.15, test: 0.15}`."
    )
    shuffle: bool | Seed = Field(
        False,
        description="Shuffle each split before it is written: `true`, or a seed. A holdout "
        "shuffles the splits that it makes in any case.",
    )
    dedupe: bool | Literal["near"] | Near = Field(
        False,
        description="Remove from `train` each exact copy of an earlier sample, or of a sample in "
        "another split; with `near`, near copies too, and with `{near: 0.8}` texts that are "
        "so alike. The manifest lists them.",
    )
    decontaminate: Decontaminate | None = Field(
        None, description="Remove the samples that occur in exams, as in `{against: [exam]}`."
    )
    pack: Pack | None = Field(
        None, description="Join tokenized samples into rows, as in `{length: 2048}`."
    )
    exclude: LocalPath | None = Field(
        None, description="A file of samples to leave out: one path or row name on each line."
    )
    relabel: LocalPath | None = Field(
        None,
        description="A CSV file of labels to correct: a sample's name and its right label on each "
        "line. No sample moves to another split.",
    )
    limit: PositiveInt | None = Field(
        None, description="Keep so many of each of the source's splits, seeded and stratified."
    )
    lock: LocalPath | None = Field(
        None,
        description="Where the lock file lies, which keeps each sample's split and each class's "
        "number. The default is `datakiln.lock` in the dataset's folder.",
    )
    steps: list[Any] = Field(
        [],
        description="Steps to apply in this order, as in `[{resize: {size: 64}}]`. They run before "
        "those that are keys of the dataset.",
    )
    configs: dict[Name, dict[str, Any]] | None = Field(
        None,
        min_length=1,
        description="Variants that share the scan and the splits, as in `{small: {resize: {size: "
        "64}}}`. Each may override the steps, the formats and the shards.",
    )
    shard_size: PositiveInt | None = Field(
        None, description="Samples in a shard. The default suits the format and the samples' size."
    )
    shards: PositiveInt | None = Field(
        None, description="Shards in each split, with sizes that differ by one at most."
    )
    stable: bool = Field(
        False,
        description="A sample's split, shard, place and key follow from its content alone, so "
        "that new data moves nothing. A split keeps the number of shards of its first build: "
        "up to 32, unless `shards` says.",
    )
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="Whether bad inputs stop the build, or are left out and listed."
    )
    on_demand: bool = Field(
        False,
        description="Build the dataset only when it is named, not for `all` or `all_figures`.",
    )
    kubeflow: bool | LocalPath = Field(
        False,
        description="Write `mlpipeline-ui-metadata.json`, in the dataset's folder or at this path.",
    )
    audit: AuditOptions | None = Field(
        default_factory=AuditOptions, description="The audit's options, or `false` for no audit."
    )
    resources: Resources = Field(default_factory=Resources, description="Job sizes.")
    description: str | None = Field(None, description="For the report and the Croissant metadata.")
    license: str | None = Field(None, description="The data's licence, if the source has none.")
    citation: str | None = Field(None, description="How to cite the data.")
    creator: str | None = Field(None, description="Who made the data, for Croissant.")
    url: str | None = Field(None, description="The data's home page, for Croissant.")
    date_published: str | None = Field(None, description="As in `2024-05-31`, for Croissant.")

    @pydantic.field_validator(
        "date_published", mode="before", json_schema_input_type=str | int | None
    )
    @classmethod
    def _year_as_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @pydantic.model_validator(mode="before")
    @classmethod
    def _folds_have_a_holdout(cls, data: Any) -> Any:
        """Its options tie samples together, even where it holds none out."""
        lacks = isinstance(data, dict) and data.get("folds") and data.get("holdout") is None
        return data | {"holdout": {}} if lacks else data

    @pydantic.field_validator("holdout")
    @classmethod
    def _has_a_use(cls, holdout: Holdout | None, info: pydantic.ValidationInfo) -> Holdout | None:
        if holdout and not holdout.sizes and info.data.get("folds", "invalid") is None:
            raise ValueError(_NO_SPLIT)
        return holdout

    @pydantic.field_validator("pack")
    @classmethod
    def _has_no_folds(cls, pack: Pack | None, info: pydantic.ValidationInfo) -> Pack | None:
        if pack and info.data.get("folds"):
            raise ValueError("a packed row would mix the samples of several folds: remove `folds`")
        return pack

    @pydantic.field_validator("formats", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @pydantic.field_validator("formats")
    @classmethod
    def _each_once(cls, formats: list[str]) -> list[str]:
        return list(dict.fromkeys(formats))

    @pydantic.field_validator("audit", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value

    @pydantic.field_validator("dedupe", mode="wrap")
    @classmethod
    def _one_complaint(cls, value: Any, handler: pydantic.ValidatorFunctionWrapHandler) -> Any:
        return Near.model_validate(value) if isinstance(value, dict) else handler(value)

    @pydantic.field_validator("shards")
    @classmethod
    def _size_or_count(cls, shards: int | None, info: pydantic.ValidationInfo) -> int | None:
        if shards and info.data.get("shard_size"):
            raise ValueError("give shard_size or shards, not both")
        return shards

    @pydantic.field_validator("stable")
    @classmethod
    def _can_be_stable(cls, stable: bool, info: pydantic.ValidationInfo) -> bool:
        holdout = info.data.get("holdout")
        if stable and info.data.get("pack"):
            raise ValueError("a packed row holds several samples, so it has no place of its own")
        if stable and info.data.get("shard_size"):
            raise ValueError("needs a fixed number of shards: give `shards` for `shard_size`")
        if stable and holdout and holdout.depends_on_all:
            raise ValueError("needs a holdout of fractions, with no count or `by`")
        if stable and holdout and "method" in holdout.model_fields_set and holdout.method != "hash":
            raise ValueError("splits by hash: remove `holdout.method`")
        return stable

    @property
    def shuffle_seed(self) -> int | None:
        if isinstance(self.shuffle, bool):
            return 0 if self.shuffle else None
        return self.shuffle

    @property
    def compared_fields(self) -> list[str] | None:
        return self.audit.fields if self.audit else None

    @property
    def looks_for_copies(self) -> bool:
        return bool(self.dedupe) or self.looks_for_near_copies

    @property
    def looks_for_near_copies(self) -> bool:
        return self.dedupes_near or bool(self.holdout and self.holdout.copies == "together")

    @property
    def dedupes_near(self) -> bool:
        return not isinstance(self.dedupe, bool)


class DatasetSpec(DatasetOptions):
    """One checked dataset. It is put together from checked parts, never validated itself."""

    name: str
    source_name: str
    raw: Json
    """As the user wrote it, which is how it reaches a job."""
    if TYPE_CHECKING:
        source: Source
        transforms: dict[str, Transform]
    else:
        source: Any
        transforms: Any
    """All steps in their order, by name. A repeated one has a number, as in `resize 2`."""
    variants: dict[str, "DatasetSpec"] = Field({})
    """Its `configs`. With any, its own `transforms` are only those that decide the splits."""
    variant: str | None = None
    """Its name, if it is one of a dataset's `variants`."""
    shared: "DatasetSpec | None" = None
    """Of a variant: the dataset whose scan and splits it uses."""

    def with_variant(self, name: str | None) -> "DatasetSpec":
        return self.variants[name] if name else self

    def config_name(self, source_config: str | None) -> str | None:
        """What one of the source's configs is called once it is built."""
        return "-".join(filter(None, (source_config, self.variant))) or None

    @property
    def components(self) -> dict[str, Component]:
        exams = {"decontaminate": self.decontaminate} if self.decontaminate else {}
        model = self._audit_models if self.looks_for_near_copies else {}
        return {"source": self.source, **self.transforms, **exams, **model}

    @property
    def audit_model(self) -> AuditModel | None:
        return AuditModel(name=self.audit.model) if self.audit and self.audit.model else None

    @property
    def _audit_models(self) -> dict[str, Component]:
        return {AUDIT_MODEL: self.audit_model} if self.audit_model else {}

    @property
    def fetchers(self) -> dict[str, Component]:
        """All that may have something to download. `components` are those that shape the splits."""
        return self.components | self._audit_models

    @property
    def other_datasets(self) -> list[str]:
        """Those of the config that it is made from, or checked against."""
        return [
            *self.source.datasets(),
            *(self.decontaminate.against if self.decontaminate else ()),
        ]

    @property
    def longest_sample(self) -> int | None:
        """In tokens, if `tokenize` says."""
        given = (getattr(step, "given_length", None) for step in self.transforms.values())
        return min(filter(None, given), default=None)

    @functools.cached_property
    def input_paths(self) -> list[str]:
        """The paths that its own options, its source and its steps name."""
        return [
            path for path in dict.fromkeys(self.paths()) if path not in (self.kubeflow, self.lock)
        ]

    @property
    def loads_nothing(self) -> bool:
        """Whether the scanned rows are the records already."""
        return not (self.transforms or self.source.loads_files or self.pack)

    @property
    def is_worth_reading_back(self) -> bool:
        """Whether a built record is quicker to read than to make from the caches."""
        steps = self.transforms.values()
        is_dear = self.source.loads_files or not all(step.keeps_results for step in steps)
        return is_dear and not self.pack

    @property
    def filters_first(self) -> bool:
        """Whether a filter has to run before the splits are assigned."""
        counts = self.limit or self.dedupe or self.holdout
        return bool(counts) and any(step.selects for step in self.transforms.values())

    @property
    def runs_steps_first(self) -> bool:
        """Whether steps have to run on all rows before the shards can be cut."""
        steps = self.transforms.values()
        is_checked = self.decontaminate and any(step.learns_schema for step in steps)
        is_packed = self.pack and any(step.keeps_results for step in steps)
        return bool(is_checked or is_packed) or any(step.divides for step in steps)

    @property
    def images_as(self) -> ImageForm:
        """The wish of the first step."""
        return next((step.images_as for step in self.transforms.values()), "files")

    @property
    def takes_any_rate(self) -> bool:
        """Whether the first step resamples, so that the source need not."""
        return next((step.takes_any_rate for step in self.transforms.values()), False)


class ProjectOptions(Options):
    """The top level of config.yaml."""

    output_dir: LocalPath = Field("results", description="Where datasets are written.")
    downloads_dir: LocalPath = Field(
        "downloads",
        description="Where downloads are kept, and archives are unpacked. No download is deleted.",
    )
    figures_dir: LocalPath | None = Field(
        None,
        description="Where figures are written: a folder, or a bucket as `s3://…` or `gs://…`. "
        "The default is `figures` in `output_dir`.",
    )
    datasets: dict[Any, Any] | None = Field(None, description="The datasets, by name.")
    tfds_catalog: CatalogOptions | None = Field(
        None, description="Draw a figure for each dataset that TFDS has already prepared."
    )

    @pydantic.field_validator("figures_dir")
    @classmethod
    def _is_a_folder(cls, path: str | None) -> str | None:
        url = path and urls.without_caches(path)
        if url and "://" in url and len(urls.links(url)) > 1:
            raise ValueError("give a folder or a bucket, not a place within a file")
        return url

    @pydantic.field_validator("output_dir", "downloads_dir")
    @classmethod
    def _is_local(cls, path: str) -> str:
        if "://" in path:
            raise ValueError("give a local folder; only figures_dir can be a bucket")
        return path


@dataclasses.dataclass(frozen=True)
class Config:
    folders: Folders
    datasets: dict[str, DatasetSpec]
    tfds_catalog: CatalogOptions | None
