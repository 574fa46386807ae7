"""Where the model that `audit.model` names lies, and how it gets there."""

import os
from collections.abc import Mapping
from pathlib import Path

from datakiln.core.errors import KilnError, require
from datakiln.core.options import Component, Folders, Prerequisite
from datakiln.core.system.hub import HUB_NAME, endpoint, why_failed
from datakiln.core.system.inputs import InputFiles
from datakiln.core.system.store import remove_tree

AUDIT_MODEL = "audit.model"
"""Its name among a dataset's components."""
_FILES = ("*.json", "*.txt", "*.model", "*.safetensors", "1_Pooling/config.json")
"""Weights in other formats can run code as they load."""


class AuditModel(Component):
    """A model on the Hugging Face Hub, which is downloaded once, or in a folder."""

    environment = "audit"

    name: str

    @property
    def is_local(self) -> bool:
        return not HUB_NAME.fullmatch(self.name) or os.path.exists(self.name)

    def folder(self, folders: Folders) -> Path:
        if self.is_local:
            return Path(self.name).expanduser()
        return folders.downloads / "models" / self.name.replace("/", "--")

    def inputs(self, folders: Folders) -> Mapping[str, str]:
        folder = self.folder(folders)
        found = {str(p.relative_to(folder)): str(p) for each in _FILES for p in folder.glob(each)}
        if not _is_model(folder):
            raise KilnError(
                f"audit.model: {folder} is no folder with a config.json and weights in "
                ".safetensors. Name a model on the Hub, or one that `save_pretrained` wrote."
            )
        return found

    def digest(self, folders: Folders, cache: Path) -> str:
        """Of its files. They are read again only when they change."""
        return str(InputFiles(self.inputs(folders), cache).summary["sha256"])

    def needs(self, folders: Folders) -> list[Prerequisite]:
        folder = self.folder(folders)
        return [] if self.is_local or _is_model(folder) else [Prerequisite(f"model {folder.name}")]

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        import huggingface_hub

        require_extra()
        hub, folder = endpoint(folders.downloads), self.folder(folders)
        partial = folder.with_name(f".{folder.name}.part")
        try:
            huggingface_hub.snapshot_download(
                self.name,
                local_dir=partial,
                allow_patterns=list(_FILES),
                ignore_patterns=["[!1]*/*"],
            )
            reason = None if _is_model(partial) else "it has no config.json, or no .safetensors"
        except Exception as error:
            reason = why_failed(error) or "there is none. A private or gated one needs HF_TOKEN"
        if reason:
            raise KilnError(
                f"Could not fetch the model {self.name} from {hub}: {reason}.\n"
                "Check `audit.model`, or set it to a local copy."
            )
        remove_tree(partial / ".cache")
        remove_tree(folder)
        partial.rename(folder)


def require_extra() -> None:
    """Fail with the cure unless the extra `audit` is installed."""
    for module in ("torch", "torchvision", "faiss"):
        require(module, "audit", "`audit.model`")


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))
