"""Any dataset of TensorFlow Datasets: from its catalogue, from a user's builder, or prepared."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import pydantic

from datakiln.core.errors import KilnError, suggest
from datakiln.core.options import Estimate, Folders, LocalPath, Prerequisite
from datakiln.core.schema import Batch, Role, Schema
from datakiln.core.system.download import Mirror
from datakiln.core.work import Work
from datakiln.formats.tfds.data_dir import INFO, Prepared
from datakiln.formats.tfds.dataset import FEATURES, PreparedDataset
from datakiln.sources._chosen import AsImage, AsLabel, AsText, AsTextPair
from datakiln.sources.base import Layout, Scan, Source, check_splits
from datakiln.sources.tfds import scanner as records
from datakiln.sources.tfds.request import (
    NAME,
    TfdsRequest,
    find_script,
    input_files,
    inputs_digest,
    script_digest,
)

_TEXT_SETS = {
    ("imdb_reviews", "plain_text"): "text",
    ("ag_news_subset", None): "description",
    ("glue", "sst2"): "sentence",
    ("glue", "cola"): "sentence",
}
"""The sets that come out as `text` and `label`, each with the feature that is its text."""


class Tfds(Source):
    """A dataset of TensorFlow Datasets."""

    name: str | None = pydantic.Field(
        None,
        description="`name`, `name/config` or `name/config:version`. A name alone means all of "
        "its configs. Optional with `builder`.",
    )
    builder: LocalPath | None = pydantic.Field(
        None, description="The folder or .py file of your own DatasetBuilder."
    )
    builder_inputs: list[LocalPath] = pydantic.Field(
        [],
        alias="inputs",
        description="The files and folders that your `builder` reads. A change prepares it again.",
    )
    splits: list[str] | None = pydantic.Field(
        None, min_length=1, description="The splits to build. The default is all."
    )
    data_dir: LocalPath | None = pydantic.Field(
        None,
        description="Where the dataset lies prepared, or is to be prepared. "
        "The default is `tfds` under `downloads_dir`.",
    )
    manual_dir: LocalPath | None = pydantic.Field(
        None,
        description="The folder of files that you got by hand. "
        "The default is `downloads/manual` under `data_dir`.",
    )
    mirror: Mirror | None = pydantic.Field(
        None, description="An address or folder that has the downloads, in place of their home."
    )
    fields: list[str] | None = pydantic.Field(
        None,
        min_length=1,
        description="The features to keep, by their names in TFDS. A group's name keeps all in it.",
    )
    text: AsText = None
    text_pair: AsTextPair = None
    label: AsLabel = None
    image: AsImage = None

    version = 3
    environment: ClassVar[str] = "tfds"
    not_in_recipe: ClassVar[frozenset[str]] = frozenset(
        {"builder", "builder_inputs", "splits", "data_dir", "manual_dir", "mirror"}
    )

    _loading: dict[tuple[Folders, str | None], Prepared] = pydantic.PrivateAttr({})
    """Finding a folder looks at every file of `inputs`, which is too much for each batch."""

    @pydantic.field_validator("name")
    @classmethod
    def _well_formed(cls, name: str | None) -> str | None:
        if name is not None and not NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} is not a TFDS name: write name, name/config or name/config:1.0.0, "
                "with the name in lower case"
            )
        return name

    @pydantic.field_validator("data_dir", "manual_dir")
    @classmethod
    def _local(cls, path: str | None) -> str | None:
        if path and "://" in path:
            raise ValueError("give a local folder: copy the bucket's dataset into one")
        return path

    @pydantic.model_validator(mode="after")
    def _named(self) -> Self:
        if self.name is None and self.builder is None:
            raise ValueError("give the dataset's `name`, or the folder of your own `builder`")
        if self.builder_inputs and self.builder is None:
            raise ValueError("`inputs` is for your own `builder`. Remove it")
        if self.builder_inputs and self.data_dir:
            raise ValueError(
                "what is prepared in a `data_dir` stays as it is, so it cannot follow `inputs`. "
                "Remove `data_dir`"
            )
        return self

    def _request(self, folders: Folders) -> TfdsRequest:
        home = folders.downloads / "tfds"
        script = find_script(Path(self.builder)) if self.builder else None
        code = script_digest(Path(self.builder)) if self.builder else ""
        parts = NAME.fullmatch(self.name or "")
        name = parts["name"] if parts else Path(self.builder or "").resolve().stem
        # In a folder of ours, changed code is prepared anew even if its version is the same.
        data = inputs_digest(self.builder_inputs, folders, home / ".digests")
        default = home / ".builders" / (code + data) if script else home
        return TfdsRequest(
            name,
            parts["config"] if parts else None,
            parts["version"] if parts else None,
            Path(self.data_dir) if self.data_dir else default,
            Path(self.data_dir or home) / "downloads",
            home / ".fetched",
            script,
            code,
            Path(self.manual_dir) if self.manual_dir else None,
            self.mirror,
            data,
        )

    def needs(self, folders: Folders) -> list[Prerequisite]:
        request = self._request(folders)
        if request.prepared():
            return []
        fetch = [] if request.fetched() else [Prerequisite(f"tfds-{request.slug}")]
        return [*fetch, Prerequisite(f"tfds-{request.slug}-prepared", download=False)]

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        from datakiln.sources.tfds import builder

        step = builder.fetch if need.download else builder.prepare
        step(self._request(folders))

    def _configs(self, folders: Folders) -> dict[str | None, Prepared]:
        """The prepared folders, by the config's name where there are several."""
        found = self._request(folders).prepared() or []
        return {each.config if len(found) > 1 else None: each for each in found}

    def _prepared(self, folders: Folders, config: str | None) -> Prepared:
        if (prepared := self._configs(folders).get(config)) is None:
            raise KilnError(f"{self._request(folders)} is no longer prepared. Run the build again.")
        return prepared

    def layout(self, folders: Folders) -> Layout | None:
        configs = self._configs(folders)
        if not configs:
            single = self._request(folders).config is not None
            return {None: tuple(dict.fromkeys(self.splits))} if single and self.splits else None
        datasets = {config: PreparedDataset(each.folder) for config, each in configs.items()}
        known = {split for dataset in datasets.values() for split in dataset.splits}
        check_splits(self.splits or (), known)
        layout = {config: self._splits(dataset) for config, dataset in datasets.items()}
        if not any(layout.values()):
            raise KilnError(f"{self._request(folders)} was prepared with no samples.")
        return {config: splits for config, splits in layout.items() if splits}

    def _splits(self, dataset: PreparedDataset) -> tuple[str, ...]:
        if self.splits:
            return tuple(split for split in dict.fromkeys(self.splits) if split in dataset.parts)
        filled = (name for name, split in dataset.parts.items() if not split.empty)
        return tuple(sorted(filled, key=lambda split: split != "train"))

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        folder = self._prepared(folders, config).folder
        dataset = PreparedDataset(folder)
        names = [
            name
            for name in sorted(os.listdir(folder))
            if name in (INFO, FEATURES) or name.endswith((".labels.txt", ".image.json"))
        ]
        for split in self._splits(dataset):
            for name in dataset.parts[split].files:
                if not (folder / name).is_file():
                    raise KilnError(
                        f"{folder / name} is missing. Restore it, or delete {folder} to have "
                        "it prepared again."
                    )
                names.append(name)
        own = {f"inputs/{n}": path for n, path in input_files(self.builder_inputs, folders).items()}
        return {name: str(folder / name) for name in names} | own

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        prepared = self._configs(folders).get(config)
        part = prepared and PreparedDataset(prepared.folder).parts.get(split)
        if not part:
            return Estimate()
        seconds = part.samples / 30_000 + part.size / 300e6
        return Estimate(part.samples, seconds, seconds, 500, part.size, part.size)

    def scan(self, scan: Scan) -> None:
        prepared = self._prepared(scan.folders, scan.config)
        dataset = PreparedDataset(prepared.folder)
        names = self._names(prepared, dataset.schema)
        about = dataset.about | {"tfds": prepared.full_name}
        outputs = {own: name for name, own in names.items()}
        if keys := about.pop("supervised_keys", None):
            about["supervised_keys"] = [outputs.get(key, key) for key in keys]
        if ignored := [own for own in dataset.schema if own not in outputs]:
            about["ignored"] = ignored
        scan.describe(**about)
        schema = {name: dataset.schema[own] for name, own in names.items()}
        for name in self._chosen(prepared, dataset.schema):
            role: Role = "target" if name == "label" else "content"
            schema[name] = dataclasses.replace(schema[name], role=role)
        records.TfdsScanner(dataset, names, schema, scan).run()

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        if (key := (work.folders, work.config)) not in self._loading:
            self._loading[key] = self._prepared(*key)
        prepared = self._loading[key]
        dataset = PreparedDataset(prepared.folder)
        return records.load(dataset, self._names(prepared, dataset.schema), rows, schema)

    def _chosen(self, prepared: Prepared, schema: Schema) -> dict[str, str]:
        """The features that become `image`, `text`, `text_pair` and `label`."""
        options = {
            "image": self.image,
            "text": self.text or _usual_text(prepared, schema),
            "text_pair": self.text_pair,
            "label": self.label,
        }
        chosen = {option: own for option, own in options.items() if own}
        for option, own in chosen.items():
            _check_choice(option, own, schema, prepared)
        return chosen

    def _names(self, prepared: Prepared, schema: Schema) -> dict[str, str]:
        """Each field of the output, with the name of the feature that it comes from."""
        renamed = self._chosen(prepared, schema)
        wanted = self.fields or (["label"] if _usual_text(prepared, schema) else list(schema))
        kept = [own for group in wanted for own in _members(group, schema, prepared)]
        names = dict(renamed)
        for own in kept:
            if own not in renamed.values():
                # A leading _ marks the pipeline's own columns, and a chosen name may be taken.
                name = f"tfds_{own.lstrip('_')}" if own in renamed or own.startswith("_") else own
                names[name] = own
        return names


def _usual_text(prepared: Prepared, schema: Schema) -> str | None:
    feature = _TEXT_SETS.get((prepared.name, prepared.config))
    return feature if feature in schema and "label" in schema else None


def _members(group: str, schema: Schema, prepared: Prepared) -> list[str]:
    found = [name for name in schema if name == group or name.startswith(f"{group}/")]
    if not found:
        raise KilnError(
            f"fields: {prepared.full_name} has no feature {group!r}; {suggest(group, schema)}"
        )
    return found


def _check_choice(option: str, own: str, schema: Schema, prepared: Prepared) -> None:
    if own not in schema:
        raise KilnError(
            f"{option}: {prepared.full_name} has no feature {own!r}; {suggest(own, schema)}"
        )
    kind = option.removesuffix("_pair")
    fitting = [name for name, field in schema.items() if field.kind == kind and not field.depth]
    if option != "label" and own not in fitting:
        hint = suggest(own, fitting) if fitting else "it has none"
        raise KilnError(f"{option}: {own} is not a single {kind} in {prepared.full_name}; {hint}")


SOURCE = Tfds
