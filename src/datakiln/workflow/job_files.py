"""The job files, through which the plan tells Snakemake what is stale and jobs what to do.

Snakemake's own triggers miss a file deep in a folder, a damaged shard, and any change made while
.snakemake/ was gone. So the manifests decide, and each job has its job file as an input: newer than
its output if that is stale, and `ancient` if not.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.store import read_json
from datakiln.workflow.script import FRESH

_NEVER_REACHED = 2**32 - 1


class JobFiles:
    def __init__(self, folder: Path, run: str, created: Callable[[str], None]) -> None:
        self._folder, self._run, self._created = folder, run, created
        self._stand_ins: set[str] = set()

    def path(self, rule: str, wildcards: Mapping[str, str]) -> str:
        values = [wildcards[name] for name in sorted(wildcards)]
        readable = re.sub(r"\W", "-", "-".join(values), flags=re.ASCII)[:80]
        return f"{self._folder}/{rule}/{readable}-{digest(values)[:8]}.json"

    def read(self, path: str) -> Json:
        """Empty for a job that has nothing to do."""
        content = read_json(path)
        return {} if content == json.loads(FRESH) else content

    def is_fresh(self, path: str) -> bool:
        try:
            return Path(path).read_bytes() == FRESH
        except FileNotFoundError:
            self._write(path, FRESH)
            return True

    def write(self, path: str, content: Json | None) -> None:
        self._write(path, json.dumps(content, indent=1).encode() if content else FRESH)

    def changed(self, rule: str) -> str:
        """Stands in for the job file of a stale job that will not start, as in a dry run."""
        path = f"{self._folder}/{rule}/changed"
        if path not in self._stand_ins:
            self._stand_ins.add(path)
            self._write(path, self._run.encode())  # Snakemake skips content that it knows
            os.utime(path, (_NEVER_REACHED, _NEVER_REACHED))
        return path

    def _write(self, path: str, data: bytes) -> None:
        """In one step, since a job of a killed run may be reading it."""
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = Path(f"{path}.{os.getpid()}")
        partial.write_bytes(data)
        partial.replace(path)
        self._created(path)


def date_in_the_past(file: str) -> None:
    """A copy or another machine's clock can leave a file of ours dated after a new job file."""
    with contextlib.suppress(OSError):
        if os.stat(file).st_mtime > (now := time.time()):
            os.utime(file, (now - 2, now - 2))
