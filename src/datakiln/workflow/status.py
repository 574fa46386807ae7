"""What is fresh, stale or missing."""

from collections.abc import Iterator

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.system.store import find_split_folders
from datakiln.workflow.derived import DescribeConfig
from datakiln.workflow.output import MISSING, NOT_PREPARED, Output
from datakiln.workflow.targets import Targets

StatusRow = tuple[str, str, str]
"""A state, an output and a reason."""


def status_rows(config: Config, asked: list[str]) -> Iterator[StatusRow]:
    targets = Targets(config)
    outputs: dict[str, Output] = {}
    for target in asked or [*config.datasets, "all"]:
        found = targets.outputs(target)
        if not found and not targets.is_name(target):
            raise KilnError(targets.unknown(target))
        outputs |= {each.file: each for each in found if not isinstance(each, DescribeConfig)}
    for output in outputs.values():
        if row := _row(output, config):
            yield row
    results = config.folders.output
    if asked or not results.is_dir():
        return
    for folder in sorted(results.iterdir()):
        if folder.name not in config.datasets and find_split_folders(folder):
            reason = f"not in the config; datakiln clean {folder.name} removes it"
            yield "unused", str(folder), reason


def _row(output: Output, config: Config) -> StatusRow | None:
    try:
        reason = output.why_stale()
    except KilnError as error:
        reason = str(error).splitlines()[0]
    if reason is None:
        return ("fresh", output.path, "") if output.path else None
    if reason not in (MISSING, NOT_PREPARED):
        return "stale", output.path or output.name, reason
    on_demand = output.dataset in config.datasets and config.datasets[output.dataset].on_demand
    return "missing", output.path or output.dataset, "on demand" if on_demand else ""
