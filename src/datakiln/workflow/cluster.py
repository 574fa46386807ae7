"""Mends what Snakemake's executors lose on the way from a cluster."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

_SLURM = "snakemake_executor_plugin_slurm"


@contextlib.contextmanager
def mended(executor: type, refusals: list[str]) -> Iterator[None]:
    """For the time of one run. `refusals` gets the reason for each job that is not submitted."""

    def keep_reason(report: Any) -> Any:
        def report_job_error(self: Any, job: Any, msg: str | None = None, **more: Any) -> Any:
            # Snakemake drops the message of a group of jobs.
            if msg and job.external_jobid is None:
                refusals.append(msg.partition("sbatch call:")[0].strip())
            return report(self, job, msg, **more)

        return report_job_error

    def plain_states(query: Any) -> Any:
        async def query_job_status(*arguments: Any, **more: Any) -> Any:
            # The executor knows CANCELLED, and would wait for ever on `CANCELLED by 1000`.
            states, seconds = await query(*arguments, **more)
            return states and {job: each.partition(" ")[0] for job, each in states.items()}, seconds

        return query_job_status

    with contextlib.ExitStack() as stack:
        _wrap(stack, executor, "report_job_error", keep_reason)
        if executor.__module__ == _SLURM:
            _wrap(stack, sys.modules[_SLURM], "query_job_status", plain_states)
        yield


def _wrap(stack: contextlib.ExitStack, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    if original := getattr(owner, name, None):
        setattr(owner, name, wrap(original))
        stack.callback(setattr, owner, name, original)
