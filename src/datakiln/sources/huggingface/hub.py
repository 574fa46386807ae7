"""Fetches one config of a dataset from the Hub, with the user's token and endpoint."""

import dataclasses
import json
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.hub import endpoint, why_failed
from datakiln.core.system.locks import Locks
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import link_or_copy, read_json, remove_tree, write_file
from datakiln.sources.base import check_splits
from datakiln.sources.huggingface import folder as local

_AT_ONCE = 8
_LISTING = "tree"
"""Where the pinned files come from. A dataset's `siblings` are cut short if there are many."""
_DESCRIPTIONS = (local.CARD, local.SETTINGS, "dataset_infos.json")


@dataclasses.dataclass(frozen=True)
class Selection:
    """A config and some of its splits. All selections from a repository share its files."""

    home: Path
    name: str
    revision: str
    config: str | None
    splits: tuple[str, ...]

    @property
    def repository(self) -> Path:
        name = self.name if self.revision == "main" else f"{self.name}@{self.revision}"
        return self.home / name.replace("/", "--")

    @property
    def folder(self) -> Path:
        """Has links to the selected files, in the Hub's layout. It appears only when whole."""
        return self.repository / digest([self.config, self.splits, _LISTING])[:8]

    @property
    def _files(self) -> Path:
        return self.repository / "files"

    @property
    def _pin(self) -> Path:
        return self.repository / "revision.json"

    def about(self) -> Json:
        commit = json.loads(self._pin.read_bytes())["commit"]
        return {"url": f"https://huggingface.co/datasets/{self.name}", "revision": commit}

    def unclaimed(self) -> list[str]:
        """The repository's files that no config reads, and so are never fetched."""
        return local.unclaimed(local.read_card(self._files), read_json(self._pin)["files"])

    def fetch(self) -> None:
        hub = endpoint(self.home.parent)
        with Locks(self.home).hold(self.repository.name):
            try:
                self._fetch()
            except KilnError:
                raise
            except Exception as error:
                if (reason := why_failed(error)) is None:
                    reason = "it is not there, or it is private or gated and needs HF_TOKEN"
                raise KilnError(
                    f"Could not fetch the dataset {self.name} at {self.revision} from {hub}: "
                    f"{reason}\nThere is no folder {self.name} either. Check `path` and "
                    "`revision`, or set `path` to a local copy."
                ) from None

    def _fetch(self) -> None:
        import yaml

        commit, names = self._pinned()
        wanted = [name for name in _DESCRIPTIONS if name in names]
        self._download(commit, wanted)
        card = local.read_card(self._files)
        config = local.choose_config(card, self.config)
        if self.splits and (by_split := local.patterns_by_split(config)):
            check_splits(self.splits, list(by_split))
            config["data_files"] = [{"split": s, "path": by_split[s]} for s in self.splits]
        data = sorted(local.matching(config, names) - set(wanted))
        self._download(commit, data)
        staging = self.folder.with_name(f".{self.folder.name}.part")
        remove_tree(staging)
        staging.mkdir()
        for name in wanted + data:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(self._files / name, staging / name)
        if config:  # `datasets` would look for the files of other configs and splits
            settings = yaml.safe_dump(card | {"configs": [config]}, sort_keys=False)
            write_file(staging / local.SETTINGS, settings.encode())
        staging.rename(self.folder)

    def _pinned(self) -> tuple[str, list[str]]:
        """The commit that the revision stood for when it was first fetched, and its files."""
        from huggingface_hub import HfApi, constants
        from huggingface_hub.hf_api import RepoFile

        if (pin := read_json(self._pin)).get("listing") != _LISTING:
            api, timeout = HfApi(), constants.HF_HUB_ETAG_TIMEOUT
            commit = pin.get("commit")
            commit = (
                commit or api.dataset_info(self.name, revision=self.revision, timeout=timeout).sha
            )
            tree = api.list_repo_tree(
                self.name, recursive=True, revision=commit, repo_type="dataset"
            )
            files = [entry.path for entry in tree if isinstance(entry, RepoFile)]
            pin = {"commit": commit, "listing": _LISTING, "files": files}
            write_file(self._pin, json.dumps(pin, indent=1).encode())
        for name in pin["files"]:
            if name.startswith("/") or ".." in name.split("/"):
                raise KilnError(f"{self.name} lists {name!r}, which lies outside its folder.")
        return pin["commit"], pin["files"]

    def _download(self, commit: str, names: list[str]) -> None:
        from multiprocessing.pool import ThreadPool

        from huggingface_hub import hf_hub_download

        def get(name: str) -> None:
            if not (self._files / name).is_file():
                hf_hub_download(
                    self.name, name, repo_type="dataset", revision=commit, local_dir=self._files
                )

        progress = Progress(f"downloading {self.name}", len(names), "files")
        # Unlike an executor's threads, these do not hold up Ctrl-C until their files are whole.
        with ThreadPool(_AT_ONCE) as pool:
            for _ in pool.imap_unordered(get, names):
                progress.advance()
