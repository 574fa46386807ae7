"""The recipe files, through which the plan tells Snakemake what is stale and jobs what to do.

Snakemake's own triggers miss a file deep in a folder, a damaged shard, and any change made while
.snakemake/ was gone. So the manifests decide, and each job has its recipe as an input: newer than
its output if that is stale, and `ancient` if not.
"""

import contextlib
import functools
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


class RecipeFiles:
    def __init__(self, folder: Path, run: str, created: Callable[[str], None]) -> None:
        self._folder, self._run, self._created = folder, run, created

    def path(self, rule: str, wildcards: Mapping[str, str]) -> str:
        values = [wildcards[name] for name in sorted(wildcards)]
        readable = re.sub(r"\W", "-", "-".join(values), flags=re.ASCII)[:80]
        return f"{self._folder}/{rule}/{readable}-{digest(values)[:8]}.json"

    def read(self, path: str) -> Json:
        """Empty for a job that has nothing to do."""
        recipe = read_json(path)
        return {} if recipe == json.loads(FRESH) else recipe

    def is_fresh(self, path: str) -> bool:
        try:
            return Path(path).read_bytes() == FRESH
        except FileNotFoundError:
            self._write(path, FRESH)
            return True

    def write(self, path: str, recipe: Json | None) -> None:
        self._write(path, json.dumps(recipe, indent=1).encode() if recipe else FRESH)

    @functools.cached_property
    def changed(self) -> str:
        """Stands in for the recipe of a stale job that will not start, as in a dry run."""
        path = str(self._folder / "changed")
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
    """A copy or another machine's clock can leave a file of ours dated after a new recipe."""
    with contextlib.suppress(OSError):
        if os.stat(file).st_mtime > (now := time.time()):
            os.utime(file, (now - 2, now - 2))
