"""Calls off the user's jobs that were only waiting for a split that has come out the same.

Whether a change of the input reaches a split, only its job can tell. Snakemake would run all that
depends on a job that runs.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


class UnchangedSplits:
    def __init__(self, dag: Any, is_planned: Callable[[Any], bool]) -> None:
        """`is_planned` tells the jobs that follow their job files, whatever happens."""
        self._dag, self._is_planned = dag, is_planned
        self._before: dict[str, tuple[bytes, os.stat_result | None]] = {}
        original = dag.finish

        async def finish(job: Any, *arguments: Any, **options: Any) -> Any:
            result = await original(job, *arguments, **options)
            await self._after(list(job) if job.is_group() else [job])
            return result

        dag.finish = finish

    def watch(self, file: str, keeps_date: bool) -> None:
        """Call it before any job runs. A file made from a rule's output needs its new date."""
        with contextlib.suppress(OSError):
            self._before[file] = Path(file).read_bytes(), os.stat(file) if keeps_date else None

    def _is_same(self, file: str) -> bool:
        if file not in self._before:
            return False
        content, status = self._before.pop(file)
        with contextlib.suppress(OSError):
            if Path(file).read_bytes() != content:
                return False
            if status:
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
            return True
        return False

    async def _after(self, jobs: list[Any]) -> None:
        dag = self._dag
        same = [job for job in jobs if any(self._is_same(str(file)) for file in job.output)]
        later = [job for job in dag.bfs(dag.depending, *same) if not self._is_planned(job)]
        waiting = [job for job in later if dag.needrun(job) and not dag.finished(job)]
        # A group is submitted whole.
        if any(not job.rule.norun for job in waiting) and not any(job.group for job in waiting):
            for job in waiting:
                dag.reason(job).updated_input_run.clear()
            await dag.update_needrun()
            dag.update_ready()
