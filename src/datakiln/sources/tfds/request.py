"""What a config asks of TFDS, and how much of it is on disk. TFDS itself is not imported."""

import dataclasses
import fnmatch
import hashlib
import json
import os
import re
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.system.inputs import InputFiles
from datakiln.core.system.store import read_json, write_file
from datakiln.core.system.walk import walk
from datakiln.formats.tfds.data_dir import INFO, Prepared, current, find_prepared

NAME = re.compile(
    r"(?P<name>[a-z][a-z0-9_]*)(/(?P<config>[\w+=-][\w+=.-]*))?"
    r"(:(?P<version>(\d+|\*)(\.(\d+|\*)){2}))?",
    re.ASCII,
)


@dataclasses.dataclass(frozen=True)
class TfdsRequest:
    name: str
    config: str | None
    version: str | None
    """As the config gives it, so perhaps with wildcards."""
    data_dir: Path
    downloads: Path
    records: Path
    """The folder that remembers what each request came to when its downloads were fetched."""
    script: Path | None
    """The file that defines the user's own builder."""
    code_digest: str
    """Of that builder's source."""
    manual_dir: Path | None
    mirror: str | None
    inputs_digest: str
    """Of the files that the config says the builder reads; empty if it names none."""

    def __str__(self) -> str:
        config = f"/{self.config}" if self.config else ""
        return self.name + config + (f":{self.version}" if self.version else "")

    @property
    def slug(self) -> str:
        """A name that is equal for requests that come to the same folders."""
        short = digest([str(self), os.path.normpath(self.data_dir), self.code_digest])[:8]
        return f"{re.sub(r'[^a-zA-Z0-9_]', '-', str(self))}-{short}"

    def on_disk(self) -> list[Prepared]:
        """The highest prepared version that matches, of each config that matches."""
        return current(
            each
            for each in find_prepared(self.data_dir, self.name)
            if self.config in (None, each.config)
            and fnmatch.fnmatch(each.version, self.version or "*")
        )

    def targets(self) -> list[Prepared] | None:
        """The folders that meet the request, prepared or not. None if only TFDS can tell."""
        if self.script:
            return self._recorded()
        found = self.on_disk()
        if exact := [each for each in found if each.config == self.config]:
            return exact
        if (recorded := self._recorded()) is None:
            return None
        by_config = {each.config: each for each in found}
        return [by_config.get(each.config, each) for each in recorded]

    def prepared(self) -> list[Prepared] | None:
        """The folders that meet the request, once all are there."""
        targets = self.targets()
        return targets if targets and all(map(is_prepared, targets)) else None

    def target(self, name: str, config: str | None, version: str) -> Prepared:
        return Prepared(name, config, version, self.data_dir / name / (config or "") / version)

    def record(self, targets: list[Prepared], files: list[Path]) -> None:
        """Note the targets, and the paths whose presence means that no network is needed."""
        names = [[each.name, each.config, each.version] for each in targets]
        data = {"targets": names, "files": sorted(map(str, files))}
        write_file(self._record, json.dumps(data, indent=1).encode())

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def fetched(self) -> bool:
        """Whether preparing would need no network."""
        files = read_json(self._record).get("files")
        return files is not None and all(map(os.path.exists, files))

    @property
    def _record(self) -> Path:
        return self.records / f"{self.slug}.json"

    def _recorded(self) -> list[Prepared] | None:
        names = read_json(self._record).get("targets")
        return None if names is None else [self.target(*each) for each in names]


def is_prepared(target: Prepared) -> bool:
    return (target.folder / INFO).is_file()


def find_script(builder: Path) -> Path:
    """The file that defines a builder, by the rules of `tfds build`."""
    stem = builder.resolve().name
    for script in (builder, builder / f"{stem}_dataset_builder.py", builder / f"{stem}.py"):
        if script.suffix == ".py" and script.is_file():
            return script
    raise KilnError(
        f"There is no builder at {builder}. Give a .py file, or a folder that holds "
        f"{stem}_dataset_builder.py, as `tfds new` makes it."
    )


def input_files(inputs: list[str], folders: Folders) -> dict[str, str]:
    """The files at and below these paths, by names that survive a move."""
    files: dict[str, str] = {}
    for number, path in enumerate(inputs):
        if not os.path.exists(path):
            raise KilnError(f"inputs: there is no file or folder {path}. Correct the path.")
        found = walk(path, folders).files if os.path.isdir(path) else {Path(path).name: path}
        files |= {f"{number}/{name}": file for name, file in found.items()}
    return files


def inputs_digest(inputs: list[str], folders: Folders, caches: Path) -> str:
    if not inputs:
        return ""
    cache = caches / digest([os.path.abspath(path) for path in inputs])[:20]
    return str(InputFiles(input_files(inputs, folders), cache).summary["sha256"][:12])


def script_digest(builder: Path) -> str:
    """A digest of the builder's file, or of the code and checksums in its folder."""
    files = [builder]
    if builder.is_dir():
        files = sorted([*builder.glob("*.py"), *builder.glob("checksums.tsv")])
    digests = (hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(os.fsencode(builder.resolve().name) + b"".join(digests)).hexdigest()[:12]
