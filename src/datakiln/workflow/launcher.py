"""The command that starts a rule's script."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

from datakiln.core.packaged import WORKFLOW, import_folder
from datakiln.core.user_code.packages import OWN_ENVIRONMENT
from datakiln.pipeline.job import STATE
from datakiln.workflow import warm

SCRIPTS = WORKFLOW / "scripts"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SLEEP_WHEN_IDLE = "OPENBLAS_THREAD_TIMEOUT=20"
"""By default each of NumPy's threads spins for a tenth of a second once it is imported."""


class Launcher:
    def __init__(self, conda: bool) -> None:
        self._conda = conda
        self._server: subprocess.Popen[bytes] | None = None
        self._address = ""

    def command(self, rule: str, socket_in: Path | None) -> list[str]:
        """`socket_in` is the run's folder, for a job that may have a warm start."""
        script = str(SCRIPTS / f"{rule}.py")
        if self._conda:
            settings = [f"PYTHONPATH={import_folder(STATE)}", f"{OWN_ENVIRONMENT}=1"]
            return ["env", *settings, "python", "-s", script]
        if socket_in and not self._address and os.environ.get("DATAKILN_WARM_START") != "0":
            self._start_server(socket_in)
        if socket_in and self._server:
            return [sys.executable, "-P", "-S", warm.__file__, self._address, script]
        return [_SLEEP_WHEN_IDLE, sys.executable, script]

    def _start_server(self, folder: Path) -> None:
        """For jobs of one thread. Where the file system has no sockets, jobs start as usual."""
        self._address = str(folder / "socket")
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self._address)
            os.chmod(self._address, 0o600)
            listener.listen(128)
            self._server = subprocess.Popen(
                [sys.executable, "-P", warm.__file__, "--serve", str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | _ONE_THREAD,
            )

    def stop_server(self) -> None:
        if self._server:
            self._server.communicate()
            Path(self._address).unlink(missing_ok=True)
