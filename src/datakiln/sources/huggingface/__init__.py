"""A dataset of Hugging Face's `datasets` library, from a folder or from the Hub."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import pydantic

from datakiln.core.errors import KilnError, require
from datakiln.core.fingerprint import digest
from datakiln.core.options import Estimate, Folders, LocalPath, Prerequisite
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.hub import HUB_NAME
from datakiln.core.system.store import write_file
from datakiln.core.work import Work
from datakiln.sources._chosen import AsImage, AsLabel, AsText, AsTextPair
from datakiln.sources._overlays import Overlaid
from datakiln.sources.base import Layout, Scan, check_splits
from datakiln.sources.huggingface import folder as local
from datakiln.sources.huggingface.hub import Selection

if TYPE_CHECKING:
    from datakiln.sources.huggingface.local_folder import Opened


class HuggingFace(Overlaid):
    """A dataset of Hugging Face's `datasets` library."""

    path: LocalPath = pydantic.Field(
        description="A dataset's name on the Hub, or a folder: one that `save_to_disk` wrote, or "
        "one in the Hub's layout."
    )
    name: str | None = pydantic.Field(
        None, description="The dataset's config, where it has several."
    )
    revision: str = pydantic.Field(
        "main", pattern=r"^\w[\w./-]*$", description="The branch, tag or commit on the Hub."
    )
    splits: list[str] | None = pydantic.Field(
        None, min_length=1, description="The splits to build. The default is all."
    )
    ignore: list[str] = pydantic.Field(
        [],
        description="Files and folders of the dataset to leave out, as in `[extra.csv, raw/, "
        '"*.wav"]`.',
    )
    text: AsText = None
    text_pair: AsTextPair = None
    label: AsLabel = None
    image: AsImage = None

    version = 3
    environment: ClassVar[str] = "huggingface"
    not_in_recipe: ClassVar[frozenset[str]] = frozenset({"path", "revision"})

    @pydantic.model_validator(mode="after")
    def _revision_is_the_hubs(self) -> Self:
        if self.revision != "main" and not HUB_NAME.fullmatch(self.path):
            raise ValueError("`revision` is for a name on the Hub, not for a folder. Remove it")
        return self

    def _on_hub(self, folders: Folders) -> Selection | None:
        is_here = os.path.exists(self.path) and self.revision == "main"
        if is_here or not HUB_NAME.fullmatch(self.path):
            return None
        splits = tuple(sorted(set(self.splits or ())))
        return Selection(_home(folders), str(self.path), self.revision, self.name, splits)

    def _folder(self, folders: Folders) -> Path:
        selection = self._on_hub(folders)
        return selection.folder if selection else Path(self.path)

    def _digest(self, folders: Folders) -> str:
        return digest([os.path.abspath(self._folder(folders)), self.name, self.ignore])[:12]

    def _splits_file(self, folders: Folders) -> Path:
        return _home(folders) / ".splits" / f"{self._digest(folders)}.json"

    def _own_splits(self, folders: Folders) -> list[str] | None:
        """The splits to build, by their names in `datasets`; None if only that can tell."""
        folder, selection = self._folder(folders), self._on_hub(folders)
        if selection and not folder.is_dir():
            return self.splits
        if not folder.is_dir():
            raise KilnError(
                f"There is no folder {folder}. Set `path` to a dataset's folder, or to its name on "
                "the Hub."
            )
        if (saved := local.saved_splits(folder)) is not None:
            check_splits(self.splits or [], saved)
        if known := self.splits or saved:
            return known
        try:
            outline, splits = json.loads(self._splits_file(folders).read_bytes())
        except (OSError, ValueError):
            return None
        return splits if outline == local.outline(folder, folders) else None

    def _splits(self, folders: Folders) -> dict[str, str]:
        """The name in `datasets` of each split, by a name that is safe as a folder's."""
        own = sorted(set(self._own_splits(folders) or ()), key=lambda s: (s != "train", s))
        splits = {
            re.sub(r"[^A-Za-z0-9_-]", "_", name).lstrip("_-") or "split": name for name in own
        }
        if lost := [name for name in own if name not in splits.values()]:
            raise KilnError(f"The split {lost[0]} would share a folder with another. Set `splits`.")
        return splits

    def needs(self, folders: Folders) -> list[Prerequisite]:
        selection, name = self._on_hub(folders), f"huggingface-{self._digest(folders)}"
        needs = []
        if selection and not selection.folder.is_dir():
            needs.append(Prerequisite(f"{selection.repository.name}-{selection.folder.name}"))
        if self._own_splits(folders) is None:
            needs.append(Prerequisite(f"{name}-splits", download=False))
        return needs

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        if need.download and (selection := self._on_hub(folders)):
            return selection.fetch()
        with self._opened(folders) as data:
            found = [local.outline(self._folder(folders), folders), list(data.splits)]
        write_file(self._splits_file(folders), json.dumps(found).encode())

    def _opened(self, folders: Folders) -> "AbstractContextManager[Opened]":
        require("datasets", "huggingface", "`source: huggingface`")
        from datakiln.sources.huggingface.local_folder import opened

        from_hub = bool(self._on_hub(folders))
        return opened(self._folder(folders), self.name, self.ignore, _home(folders), from_hub)

    def layout(self, folders: Folders) -> Layout | None:
        splits = self._splits(folders)
        return {None: tuple(splits)} if splits else None

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        return local.files(self._folder(folders), folders)

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        folder = self._folder(folders)
        paths = local.files(folder, folders).values() if folder.is_dir() else ()
        size = sum(map(os.path.getsize, paths)) // max(len(self._splits(folders)), 1)
        return Estimate(size // 1000, 5 + size / 30e6, size / 50e6, 1000, size, size)

    def scan(self, scan: Scan) -> None:
        folder, own = self._folder(scan.folders), self._splits(scan.folders)
        if selection := self._on_hub(scan.folders):
            scan.describe(**selection.about())
        options = {key: getattr(self, key) for key in ("image", "text", "text_pair", "label")}
        chosen = {option: field for option, field in options.items() if field}
        names = list(local.files(folder, scan.folders))
        with self._opened(scan.folders) as data:
            from datakiln.sources.huggingface.scanner import ArrowScanner

            others = selection.unclaimed() if selection else local.unclaimed(data.card, names)
            data.account_for(names, others)
            scan.describe(**data.about)
            parts = data.parts([own[split] for split in scan.splits])
            splits = {split: parts[own[split]] for split in scan.splits}
            rows = ArrowScanner(
                splits, data.declared, data.read_file, chosen, self.overlays(), scan
            ).run()
            for note in data.finish({own[split]: count for split, count in rows.items()}):
                scan.warn(note)

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        from datakiln.sources.huggingface import media

        return self.upright(media.load(rows, schema, work), schema, work)


def _home(folders: Folders) -> Path:
    return folders.downloads / "huggingface"


SOURCE = HuggingFace
