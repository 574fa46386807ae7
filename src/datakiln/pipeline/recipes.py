"""What shapes a split, and where its files go. The plan and the jobs must agree on both."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from datakiln.config.audit_model import AUDIT_MODEL
from datakiln.config.models import DatasetSpec
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import SplitId
from datakiln.core.options import Folders
from datakiln.core.schema import Array, Json
from datakiln.core.system.inputs import InputFiles, hash_file
from datakiln.core.system.store import LOCK_FILE, WORK, read_json
from datakiln.core.user_code.options import Recorded
from datakiln.core.user_code.reads import Writes
from datakiln.formats import get_format
from datakiln.pipeline.job import CACHE, STATE, CacheFolder
from datakiln.pipeline.lock_file import LockFile
from datakiln.pipeline.reads_file import READS, ReadsFile

VERSION = 2
"""Raise it when splitting or sharding would give other shards. That rebuilds every dataset."""
COPIES_VERSION = 4
"""Raise it when other samples would be near copies. That rebuilds the datasets that seek those."""
STAGE_VERSIONS = {"decontaminate": 2, "pack": 1}
"""Raise one when the same samples would give another result. That tokenizes nothing again."""

RECORDS = "records"
"""In the recipe of a split that a user's function has shaped: a digest of what came of that."""

FOLDS_OF_TRAIN = "folds of train"
"""Names the file with the fold of each of train's rows, among those of the splits' orders."""

Stage: TypeAlias = Literal["merged", "assigned"]


@dataclasses.dataclass(frozen=True)
class ScanRecipe:
    """One pass over a source: a whole config, or one of its splits where they are independent."""

    spec: DatasetSpec
    folders: Folders
    config: str | None
    source_splits: tuple[str, ...]
    """The source's own splits that the pass covers."""

    @functools.cached_property
    def shared(self) -> "ScanRecipe":
        """The one that scans and assigns the rows. A variant only adds its steps to that."""
        return dataclasses.replace(self, spec=self.spec.shared) if self.spec.shared else self

    @property
    def built_config(self) -> str | None:
        return self.spec.config_name(self.config)

    def splitting(self, source_split: str) -> Json:
        """The options that turn one of the source's splits into rows of the dataset's splits."""
        spec, in_train = self.spec, source_split == "train"
        options: Json = {"on_error": spec.on_error}
        if spec.holdout and in_train:
            options["holdout"] = spec.holdout.model_dump(mode="json", exclude_none=True)
        if spec.folds and in_train:
            options["folds"] = spec.folds
        if spec.dedupe and in_train:
            options["dedupe"] = sorted(self.source_splits)
        if spec.dedupes_near and in_train:
            options["near_copies"] = getattr(spec.dedupe, "near", True)
        if spec.decontaminate:
            options["decontaminate"] = spec.decontaminate.recipe_options()
        if spec.pack:
            longest = {"max_length": spec.longest_sample} if spec.longest_sample else {}
            options["pack"] = spec.pack.recipe_options() | longest
        if spec.compared_fields and in_train and spec.looks_for_copies:
            options["compared"] = sorted(spec.compared_fields)
        if spec.looks_for_near_copies and in_train and (model := spec.audit_model):
            options["model"] = model.is_local or model.name  # its files are among the inputs
        if spec.shuffle_seed is not None:
            options["shuffle"] = spec.shuffle_seed
        if spec.exclude:
            options["exclude"] = self._excluded
        if spec.relabel:
            options["relabel"] = self._relabelled
        options |= {key: value for key in ("limit", "stable") if (value := getattr(spec, key))}
        return options

    @functools.cached_property
    def _excluded(self) -> str:
        return hash_file(self.spec.exclude or "")

    @functools.cached_property
    def _relabelled(self) -> str:
        return hash_file(self.spec.relabel or "")

    def reading(self, source_split: str) -> Json:
        options = self.spec.source.recipe(self.config, source_split)
        return {"source": self.spec.source_name, "config": self.config, "options": options}

    @property
    def versions(self) -> dict[str, int]:
        spec = self.spec
        versions = {"pipeline": VERSION, f"source {spec.source_name}": spec.source.version}
        if spec.looks_for_near_copies:
            versions["copies"] = COPIES_VERSION
        return versions

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.spec.name, self.built_config)))

    @property
    def steps(self) -> list[Json]:
        return [{name: step.recipe_options()} for name, step in self.spec.transforms.items()]

    @property
    def step_versions(self) -> dict[str, int]:
        stages = {name: n for name, n in STAGE_VERSIONS.items() if getattr(self.spec, name)}
        return {f"step {name}": s.version for name, s in self.spec.transforms.items()} | stages

    @functools.cached_property
    def folder(self) -> Path:
        """Where the scanned rows wait. Other options or versions give another folder."""
        if self.spec.shared:
            return self.shared.folder
        parts = {
            source_split: [self.reading(source_split), self.splitting(source_split)]
            for source_split in self.source_splits
        }
        fingerprint = digest([parts, self.steps, self.step_versions, self.versions])
        return self.folders.output / self.spec.name / WORK / "scans" / fingerprint[:20]

    @property
    def lock(self) -> str:
        return f"the scan {self.folder.name} of {self.spec.name}"

    @functools.cached_property
    def kept_folder(self) -> Path:
        """For what is as large as the data and outlasts a run: parts, and the steps' results."""
        own = self.source_splits if self.spec.source.independent_splits else ()
        return self.folders.output / CACHE / self.spec.name / digest([self.built_config, own])[:12]

    @property
    def cache_lock(self) -> str:
        return f"the cache {self.shared.kept_folder.name} of {self.spec.name}"

    @functools.cached_property
    def parts_folder(self) -> Path:
        source = self.spec.source
        reading = [self.spec.source_name, source.recipe_options(), source.version, VERSION]
        return self.shared.kept_folder / "parts" / digest(reading)[:12]

    @functools.cached_property
    def lock_file(self) -> LockFile:
        return self._lock_section("", bool(self.spec.holdout))

    @functools.cached_property
    def variant_lock_file(self) -> LockFile:
        """For the classes that a variant's own steps name."""
        return self.lock_file_of(self.spec.variant)

    def lock_file_of(self, variant: str | None) -> LockFile:
        return self._lock_section(f":{variant}", has_holdout=False)

    def _lock_section(self, ending: str, has_holdout: bool) -> LockFile:
        path = self.spec.lock or self.folders.output / self.spec.name / LOCK_FILE
        is_apart = self.spec.source.independent_splits and "train" not in self.source_splits
        config = "/".join(filter(None, (self.config, self.source_splits[0] if is_apart else None)))
        return LockFile(Path(path), config + ending, has_holdout)

    def result_file(self, stage: Stage) -> Path:
        """A variant's lies with the rows that it shares, and so goes when they do."""
        return self.folder / f"{stage}{self._variant_mark}.json"

    @functools.cached_property
    def _variant_mark(self) -> str:
        own = [self.spec.variant, self.steps, self.step_versions, self.splitting("train")]
        return f"-{digest(own)[:12]}" if self.spec.variant else ""

    def split_file(self, kind: str, split: str) -> Path:
        """A variant that packs has rows of its own."""
        mark = self._variant_mark if self.spec.pack else ""
        return self.folder / f"{kind}-{digest(split)[:12]}{mark}"

    def result(self, stage: Stage) -> Json:
        """What a stage found. Empty unless it has finished, under the lock file of today."""
        found = read_json(self.result_file(stage))
        return found if found and self.lock_file.digest() in found["locks"] else {}

    def finished(self, stage: Stage) -> Json:
        """The result of a stage that a job before this one has reached."""
        if found := self.result(stage):
            return found
        raise KilnError(
            "its scan has gone, or its lock file or datakiln changed during the run. Run it again."
        )

    def left_out_file(self, split: str) -> Path:
        """Lists the inputs that were rejected or removed, and those that a filter left out."""
        return self.split_file("left-out", split)

    def order(self, split: str) -> Array:
        """Once they are assigned: the scanned rows of one of the dataset's splits."""
        return np.asarray(np.memmap(self.order_file(split), "<i8", "r"))

    def order_file(self, split: str) -> Path:
        return self.split_file("order", split)

    def cache(self, purpose: str, step: str = "source") -> Path:
        config = self.config if step in self.shared.spec.components else self.built_config
        return STATE / CacheFolder.SCANS / self.spec.name / digest([config, purpose])[:20]

    def input_files(self, step: str = "source", threads: int = 1) -> InputFiles:
        """What the source, or the step of this name, reads."""
        if step == "source":
            paths, purpose = self.spec.source.inputs(self.folders, self.config), "inputs"
        elif step == AUDIT_MODEL and self.spec.audit_model:
            paths, purpose = self.spec.audit_model.inputs(self.folders), "inputs of the model"
        else:
            component = self.spec.transforms.get(step) or self.spec.decontaminate
            assert component is not None
            paths, purpose = component.inputs(self.folders), f"inputs of {step}"
        entry = self.reads_file.entries().get(step) if step in self.recorded else None
        if entry and (made := Writes(self.reads_cache(step), entry.reads.code).made):
            # What the function writes into a folder of its `inputs` is no input.
            own = set(map(os.path.abspath, made))
            paths = {
                name: path
                for name, path in paths.items()
                if "/" not in name or name.startswith("code/") or os.path.abspath(path) not in own
            }
        return InputFiles(paths, self.cache(purpose, step), threads)

    @functools.cached_property
    def recorded(self) -> dict[str, Recorded]:
        """The components that call functions of the user's."""
        components = self.spec.components.items()
        return {
            n: c for n, c in components if isinstance(c, Recorded) and c.calls_user(self.config)
        }

    @functools.cached_property
    def reads_file(self) -> ReadsFile:
        name = f"{self.kept_folder.name}.json"
        return ReadsFile(self.folders.output / self.spec.name / READS / name)

    def reads_cache(self, step: str) -> Path:
        return self.cache(f"reads of {step}", step)


@dataclasses.dataclass(frozen=True)
class SplitRecipe:
    """One split in one format."""

    scan: ScanRecipe
    split: str
    format: str

    @property
    def source_split(self) -> str:
        return self.split if self.split in self.scan.source_splits else "train"

    @functools.cached_property
    def split_id(self) -> SplitId:
        spec, source = self.scan.spec, self.scan.spec.source
        return SplitId(
            spec.name,
            self.scan.built_config,
            self.split,
            source.catalogue_name,
            source.independent_splits,
        )

    @property
    def dataset_folder(self) -> Path:
        return self.scan.folders.output / self.scan.spec.name

    @functools.cached_property
    def folder(self) -> Path:
        return self.dataset_folder / self.format / get_format(self.format).folder(self.split_id)

    @property
    def label(self) -> str:
        """Its name among the dataset's splits."""
        return "/".join(filter(None, (self.scan.built_config, self.split)))

    @functools.cached_property
    def file(self) -> Path:
        """Stands for the split in Snakemake's graph."""
        return self.dataset_folder / "splits" / f"{self.label}.{self.format}.json"

    @property
    def pooled(self) -> bool:
        """Whether its samples depend on which the config's other such splits have."""
        spec = self.scan.spec
        return bool(spec.dedupe or (spec.holdout and self.source_split == "train"))

    @property
    def lock(self) -> str:
        return f"{self.split_id} as {self.format}"

    @property
    def work_folder(self) -> Path:
        """Where finished shards wait for the rest."""
        return self.dataset_folder / WORK / "shards" / self.format / digest(str(self.split_id))[:20]

    @functools.cached_property
    def options(self) -> Json:
        spec = self.scan.spec
        sharding = {"shard_size": spec.shard_size, "shards": spec.shards}
        return {
            **self.scan.reading(self.source_split),
            "dataset": spec.name,
            "split": self.split,
            **self.scan.splitting(self.source_split),
            "steps": self.scan.steps,
            "format": self.format,
            **{key: value for key, value in sharding.items() if value},
        }

    @property
    def versions(self) -> dict[str, int]:
        format = {f"format {self.format}": get_format(self.format).version}
        return self.scan.versions | self.scan.step_versions | format

    def complete(self, inputs: Mapping[str, Json], lock: str) -> Json:
        """The recipe as the manifest holds it, given each step's input and the lock's digest."""
        if not self.pooled:
            lock = self.scan.lock_file.classes_digest(self.scan.folder / "lock")
        locked = {"lock": lock} if lock else {}
        return {**self.options, "versions": self.versions, "inputs": dict(inputs), **locked}

    @property
    def locked(self) -> str:
        """The digest of what shapes it in the lock file of today."""
        lock_file = self.scan.lock_file
        return lock_file.digest() if self.pooled else lock_file.classes_digest()

    def to_json(self) -> Json:
        return {
            "config": self.scan.config,
            "source_splits": self.scan.source_splits,
            "split": self.split,
            "format": self.format,
        }

    @classmethod
    def from_json(cls, spec: DatasetSpec, folders: Folders, data: Json) -> "SplitRecipe":
        scan = ScanRecipe(spec, folders, data["config"], tuple(data["source_splits"]))
        return cls(scan, data["split"], data["format"])
