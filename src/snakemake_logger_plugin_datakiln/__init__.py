"""`snakemake --logger datakiln`: a line for each job, and progress bars.

Snakemake imports every plugin whenever it starts, so datakiln is imported only if this one is used.
"""

import contextlib
import logging
import sys

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        from datakiln.workflow.terminal import Terminal

        settings = self.common_settings
        stream = sys.stdout if settings.stdout else sys.stderr
        self.terminal = Terminal(stream, self.format, settings.dryrun, settings.verbose)

    def handle(self, record: logging.LogRecord) -> bool:
        self.terminal.notice(record)  # also those that `--quiet` filters out
        return super().handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            with contextlib.suppress(BrokenPipeError):
                self.terminal.show(record)
        except Exception:
            self.handleError(record)

    def close(self) -> None:
        self.terminal.close()
        super().close()
