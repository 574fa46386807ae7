"""What is fresh, stale or missing."""

from collections.abc import Iterator

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.system.store import find_split_folders
from datakiln.workflow.targets import Targets
from datakiln.workflow.task import Task

Row = tuple[str, str, str]
"""A state, an output and a reason."""

_ABSENT = ("missing", "not prepared")


def status_rows(config: Config, targets: list[str]) -> Iterator[Row]:
    plan = Targets(config)
    everything = [*config.datasets, "all"]
    tasks = {(t.rule, t.name): t for name in targets or everything for t in plan.tasks(name)}
    for task in tasks.values():
        if row := _row(task, config):
            yield row
    output = config.folders.output
    for folder in sorted(output.iterdir()) if output.is_dir() and not targets else ():
        if folder.name not in config.datasets and find_split_folders(folder):
            yield "unused", str(folder), "not in the config; no build will remove it"


def _row(task: Task, config: Config) -> Row | None:
    try:
        reason = task.why_stale()
    except KilnError as error:
        reason = str(error).splitlines()[0]
    path = getattr(task, "path", None)
    if reason is None:
        return ("fresh", path, "") if path else None
    if reason not in _ABSENT:
        return "stale", path or task.name, reason
    on_demand = task.scope in config.datasets and config.datasets[task.scope].on_demand
    return "missing", path or task.scope, "on demand" if on_demand else ""
