"""An S3 server on loopback that can be slow, and can drop connections."""

import contextlib
import logging
import threading
import time

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def settings_for(endpoint, nowhere):
    """The environment of a client that talks to that server alone."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(nowhere),
        "AWS_SHARED_CREDENTIALS_FILE": str(nowhere),
        "no_proxy": "127.0.0.1",
    }


class Server:
    def __init__(self):
        self.delay, self.drops, self.downloads, self.endpoint = 0, 0, [], None
        self._app = DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, start):
        time.sleep(self.delay)
        body, path = self._app(request, start), request["PATH_INFO"]
        if request["REQUEST_METHOD"] != "GET" or not path.endswith((".npz", ".tar")):
            return body
        self.downloads.append(path)
        if not self.drops:
            return body
        self.drops -= 1
        return [b"".join(body)[:100]]  # short of its Content-Length, and then the server hangs up


@contextlib.contextmanager
def serving():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    http = make_server("127.0.0.1", 0, server, threaded=True)
    server.endpoint = f"http://127.0.0.1:{http.port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        http.shutdown()
