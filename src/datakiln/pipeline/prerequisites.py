"""Before the first step: download and prepare what a dataset reads."""

from datakiln.core.errors import KilnError
from datakiln.core.system.locks import Locks
from datakiln.pipeline.job import Job


def meet_need(job: Job, step: str, need: str) -> None:
    """Download or prepare one thing for a dataset's source, or for one of its transforms."""
    component, folders = job.dataset.fetchers[step], job.folders
    # Projects with other output folders may share this downloads folder.
    with Locks(folders.downloads).hold(need):
        for pending in component.needs(folders):
            if pending.name == need:
                component.meet(pending, folders)
        if any(pending.name == need for pending in component.needs(folders)):
            raise KilnError("it is still absent after its job. The job's log may say why.")
