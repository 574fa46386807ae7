"""A file server on loopback that misbehaves on request, and a port where nothing listens."""

import contextlib
import http.server
import socket
import threading
import urllib.parse


class Mirror(http.server.ThreadingHTTPServer):
    """Serves `files`. Each entry of `mishaps` spoils one answer: a status, or "drop".

    `before` is called with each name that is asked for, and may give headers for the answer.
    """

    request_queue_size = 64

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
        if self.headers.get("If-Range") not in (None, server.extra_headers.get("ETag")):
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
        for header in {"Content-Length": length, **headers}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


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
