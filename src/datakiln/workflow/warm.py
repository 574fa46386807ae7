"""Starts local jobs by forking a process that already holds their imports.

Only datakiln's own code runs this way. A small job spends most of its time importing. A rule's
command puts this file before its script. It then imports almost nothing and asks the server to run
the script, or runs the script itself if the server has gone. Everything else in the file is the
server, and imports what it needs late.
"""

import _socket
import os
import sys


def ask(address: str, command: list[str]) -> int:
    """Have a script run with this process's environment and streams. Gives its exit status."""
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    request = ascii((command, dict(os.environ))).encode() + b"\n"
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.connect(address)
        connection.sendmsg([b" "], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
        connection.sendall(request)
        started = connection.recv(1)
    except OSError:
        started = b""
    if not started:
        os.execv(sys.executable, [sys.executable, *command])
    try:
        status = connection.recv(1)
    except KeyboardInterrupt:
        return 130
    return status[0] if status else 1


def serve(descriptor: int) -> None:
    """Take requests on a listening socket, until standard input ends."""
    import ast
    import contextlib
    import gc
    import runpy
    import select
    import signal
    import socket

    from datakiln.workflow.script import import_what_it_names

    on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_IGN)
    listener, imported = socket.socket(fileno=descriptor), set()
    gc.disable()
    while 0 not in select.select([0, descriptor], [], [])[0]:
        with listener.accept()[0] as connection, connection.makefile() as file:
            streams = socket.recv_fds(connection, 1, 3)[1]
            command, environment = ast.literal_eval(file.readline())
            with contextlib.suppress(Exception):  # the job will meet the same error, and say so
                if command[0] not in imported:
                    imported.add(command[0])
                    runpy.run_path(command[0])
                import_what_it_names(command[command.index("--job") + 1])
            gc.freeze()
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGINT, on_ctrl_c)
                _run(connection, streams, command, environment)
            for stream in streams:
                os.close(stream)
        os.waitpid(-1, os.WNOHANG)
    listener.close()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _run(
    connection: _socket.socket, streams: list[int], command: list[str], environment: dict[str, str]
) -> None:
    """In the forked process: become the job, and end when it does or its client is killed."""
    import gc
    import runpy
    import threading

    def end_with_client() -> None:
        connection.recv(1)
        os._exit(1)

    status = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.environ.update(environment)
        gc.enable()
        sys.argv = command
        connection.send(b"+")
        threading.Thread(target=end_with_client, daemon=True).start()
        runpy.run_path(command[0], run_name="__main__")
        status = 0
    except SystemExit as stop:
        status = 1 if stop.code else 0
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            connection.send(bytes([status]))
        finally:
            os._exit(status)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(int(sys.argv[2]))
    else:
        sys.exit(ask(sys.argv[1], sys.argv[2:]))
