"""Ends a rebuild's process before its first change to the disk, then its second, and so on."""

import itertools
import os
import sys
from pathlib import Path

from datakiln.core.system import store
from tests.tools.faults import Rebuild
from tests.tools.project import Project, tree

CHANGES = ("os.rename", "os.link", "os.remove", "os.rmdir", "ctypes.dlopen")


def die_at(step):
    seen = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(seen) == step:
            os._exit(9)

    sys.addaudithook(hook)


def main(folder, swap):
    if swap == "two steps":
        store._exchange = lambda *_: False
    rebuild = Rebuild(Project(Path(folder)), 6, ["notes_train"])
    states = set()
    for step in itertools.count():
        rebuild.reset()
        if not (child := os.fork()):
            die_at(step)
            rebuild.project.build(*rebuild.targets)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        states.add(rebuild.versions_open())
        rebuild.project.build(*rebuild.targets)
        assert tree(rebuild.project.results) == rebuild.undisturbed, step
        if status == 0:
            print(step, len(states))
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
