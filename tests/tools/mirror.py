"""A file server on loopback that misbehaves on request, and a port where nothing listens."""

import contextlib
import http.server
import socket
import socketserver
import threading
import time
import urllib.parse


class Mirror(http.server.ThreadingHTTPServer):
    """Serves `files`. Each entry of `mishaps` spoils one answer: a status, or "drop".

    `before` is called with each name that is asked for, and may give headers for the answer.
    """

    request_queue_size = 64
    heeds_if_range = True

    def __init__(self, files, mishaps=(), ranges=True, headers=None, before=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.mishaps, self.ranges = files, list(mishaps), ranges
        self.extra_headers = headers or {}
        self.before = before or (lambda name: None)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, urllib.parse.unquote(self.path[1:])
        self.own_headers = server.before(name) or {}
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        tags = (None, server.extra_headers.get("ETag"))
        if server.heeds_if_range and self.headers.get("If-Range") not in tags:
            start = 0
        server.requests.append((name, start))
        mishap = server.mishaps.pop(0) if server.mishaps else None
        if name not in server.files or isinstance(mishap, int):
            return self._answer(mishap or 404)
        body = server.files[name][start:]
        if start and not body:
            return self._answer(416, **{"Content-Range": f"bytes */{len(server.files[name])}"})
        self._answer(206 if start else 200, len(body))
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if mishap == "drop" else body)

    do_HEAD = do_GET

    def _answer(self, status, length=0, **headers):
        self.send_response(status)
        headers |= self.own_headers | self.server.extra_headers
        for name, value in {"Content-Length": length, **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class _FtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            self.converse()

    def converse(self):
        self.say("220 ready")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            high, low = divmod(listener.getsockname()[1], 256)
            answers = {"PASV": f"227 (127,0,0,1,{high},{low})", "USER": "230 in", "QUIT": "221 bye"}
            for line in self.rfile:
                command, _, name = line.decode().strip().partition(" ")
                if command == "RETR" and name in self.server.files:
                    self.send(self.server.files[name], listener)
                else:
                    self.say((answers | {"RETR": "550 no such file"}).get(command, "200 ok"))

    def send(self, data, listener):
        mishap = self.server.mishaps.pop(0) if self.server.mishaps else None
        self.say(f"150 sending ({len(data)} bytes)" if mishap == "short" else "150 sending")
        with listener.accept()[0] as connection:
            time.sleep(2.5 if mishap == "stall" else 0)
            connection.sendall(data[: len(data) // 2] if mishap in ("short", "abort") else data)
        if mishap == "hang up":
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.say("426 aborted" if mishap == "abort" else "226 done")

    def say(self, line):
        self.wfile.write(f"{line}\r\n".encode())


@contextlib.contextmanager
def ftp_server(files, mishaps=()):
    """Its address. A mishap sends half a file: "short" of the size it named, or with an "abort".

    Or it sends all: after a "stall" of some seconds, or only to "hang up" with no last reply.
    """
    with Mirror(files, mishaps) as server:
        server.RequestHandlerClass = _FtpHandler
        yield server.url.replace("http", "ftp")


@contextlib.contextmanager
def closed_port():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def forbid_connections(monkeypatch):
    def refuse(*arguments, **_):
        raise AssertionError(f"a connection was opened: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
