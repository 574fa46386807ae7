"""One declared dataset: its configs and splits, and what they wait for."""

import functools
from collections.abc import Callable, Iterable, Sequence

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Folders
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.sources.base import Layout, UpstreamSplit
from datakiln.workflow.output import Output
from datakiln.workflow.prerequisites import FetchInput, PrepareInput
from datakiln.workflow.scans import AssignSplits, AssignVariant
from datakiln.workflow.sizes import Machine
from datakiln.workflow.splits import BuildSplit


class DatasetPlan:
    """Looks at the disk once, when first asked. Anything here may raise KilnError."""

    def __init__(
        self,
        spec: DatasetSpec,
        folders: Folders,
        machine: Machine,
        upstream: Sequence["DatasetPlan"],
        rewritten: bool,
        linked: Callable[[], Sequence[Output]],
    ) -> None:
        """`rewritten` says that a rule of the user's may write an input during this run, and
        `linked` gives the outputs of other datasets that lie at its paths."""
        self._linked = functools.cache(linked)
        self.spec, self.folders, self._machine, self._rewritten = spec, folders, machine, rewritten
        self.name, self.folder = spec.name, folders.output / spec.name
        self._upstream = upstream
        self._scans: dict[tuple[str | None, str | None, tuple[str, ...]], AssignSplits] = {}
        self._splits: dict[tuple[str | None, str], dict[str, BuildSplit]] = {}

    @functools.cached_property
    def _source_layout(self) -> Layout:
        for other in self._upstream:
            if not other.layout:
                raise KilnError(
                    f"the splits of {other.name} are not known until it is prepared. Build it "
                    "first, or give it `splits`."
                )
        spec, exams = self.spec, self.spec.decontaminate
        spec.source.upstream[:] = map(_as_upstream, self._splits_of(spec.source.datasets()))
        if exams:
            exams.upstream[:] = map(_as_upstream, self._splits_of(exams.against))
        return self.spec.source.layout(self.folders) or {}

    def _splits_of(self, names: Sequence[str]) -> list[BuildSplit]:
        return [
            split
            for other in dict.fromkeys(self._upstream)
            if other.name in names
            for config in other.layout
            for split in other.splits_of(config).values()
        ]

    @functools.cached_property
    def layout(self) -> Layout:
        """Each config's splits, with those of the holdout. Empty until `needs` show them."""
        held = self.spec.holdout.sizes if self.spec.holdout else {}
        for splits in self._source_layout.values():  # the config's check may not have known them
            if self.spec.holdout and ("train" not in splits or held.keys() & set(splits)):
                raise KilnError(
                    f"a holdout needs a split named train and new names for its own, and the "
                    f"source has {abridge(splits)}. Change `{'holdout' if held else 'folds'}`."
                )
        return {
            name: (*self._source_layout[config], *held)
            for name, (config, _) in self._configs.items()
        }

    @functools.cached_property
    def _configs(self) -> dict[str | None, tuple[str | None, DatasetSpec]]:
        """For each config that is built: the source's config, and the variant or the dataset."""
        specs = self.spec.variants.values() or [self.spec]
        return {s.config_name(config): (config, s) for config in self._source_layout for s in specs}

    def formats(self, config: str | None) -> list[str]:
        return self._configs[config][1].formats

    @functools.cached_property
    def needs(self) -> list[FetchInput]:
        variants = (need for name in self.spec.variants for need in self._needs[name])
        return list({need.file: need for need in (*variants, *self._needs[None])}.values())

    @functools.cached_property
    def _needs(self) -> dict[str | None, list[FetchInput]]:
        """Of the dataset itself, and of each variant with those."""
        shared = self._needs_of(self.spec, self.spec.fetchers)
        found: dict[str | None, list[FetchInput]] = {None: shared}
        for name, spec in self.spec.variants.items():
            own = [step for step in spec.components if step not in self.spec.components]
            found[name] = [*shared, *self._needs_of(spec, own)]
        return found

    def _needs_of(self, spec: DatasetSpec, steps: Iterable[str]) -> list[FetchInput]:
        folders = self.folders
        found: list[FetchInput] = []
        for step in steps:
            needs = spec.fetchers[step].needs(folders)
            fetched = [FetchInput(spec, folders, step, n, ()) for n in needs if n.download]
            others = [need for need in needs if not need.download]
            found += [*fetched, *(PrepareInput(spec, folders, step, n, fetched) for n in others)]
        return found

    def splits_of(self, config: str | None, format: str | None = None) -> dict[str, BuildSplit]:
        """By default in the config's first format."""
        spec = self._configs[config][1]
        first, format = spec.formats[0], format or spec.formats[0]
        if (config, format) not in self._splits:
            self._linked()  # which may raise, and must not leave the splits half made
            splits = self._splits[config, format] = {}
            for split in self.layout[config]:
                scan = self._scan(*self._configs[config], split)
                splits[split] = BuildSplit(scan, split, format, self._machine, splits.values())
            if format != first and not spec.loads_nothing:
                for split, each in splits.items():
                    each.first_format = self.splits_of(config, first)[split]
        return self._splits[config, format]

    def splits(self, only: str | None = None) -> list[BuildSplit]:
        """Every config's splits, or the one of this name, in every format."""
        return [
            self.splits_of(config, format)[split]
            for config, splits in self.layout.items()
            for split in splits
            for format in self.formats(config)
            if only in (None, split)
        ]

    def _scan(self, config: str | None, spec: DatasetSpec, split: str) -> AssignSplits:
        """`config` is the source's."""
        covered, name = self._source_layout[config], "/".join(filter(None, (self.name, config)))
        if spec.source.independent_splits and not spec.dedupe:
            covered = (split if split in covered else "train",)
            name = f"{name}/{covered[0]}"
        key = config, spec.variant, covered
        needs = [need for need in self._needs[spec.variant] if need.step in spec.components]
        if key not in self._scans and spec.shared:
            self._scans[key] = AssignVariant(self._scan(config, spec.shared, split), spec, needs)
        elif key not in self._scans:
            recipe = ScanRecipe(spec, self.folders, config, covered)
            read = self._splits_of(spec.source.datasets())
            merged = [each for each in read if each.split_id.config == config]
            exams = spec.decontaminate.against if spec.decontaminate else ()
            upstream = [*merged, *self._splits_of(exams), *self._linked()]
            scan = AssignSplits(recipe, name, needs, upstream, self._rewritten, self._machine)
            self._scans[key] = scan
        return self._scans[key]


def _as_upstream(split: BuildSplit) -> UpstreamSplit:
    own = split.split_id
    return UpstreamSplit(split.dataset, own.config, own.split, str(split.folder))
