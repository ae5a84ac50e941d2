"""A webhook receiver on loopback, which verifies signatures with the reference library."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

from standardwebhooks import Webhook

WEBHOOK_SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"
WEBHOOK_SETTINGS = {
    "webhook_hosts": "127.0.0.1",
    "webhook_secret": WEBHOOK_SECRET,
    "webhook_retry_seconds": 0.05,
}


class Message(NamedTuple):
    id: str
    path: str
    event: dict[str, Any]


class Receiver(ThreadingHTTPServer):
    """Records verified requests, and responds with each of `statuses`, then with 204.

    While `is_responding` is cleared, it holds requests open.
    """

    request_queue_size = 64

    def __init__(self, *statuses: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.statuses = iter(statuses)
        self.messages: list[Message] = []
        self.is_responding = threading.Event()
        self.is_responding.set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_responding.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        if len(content := self.rfile.read(length)) < length:  # The sender was killed.
            return
        event = Webhook(WEBHOOK_SECRET).verify(content, dict(self.headers))
        self.server.messages.append(Message(self.headers["webhook-id"], self.path, event))
        self.server.is_responding.wait()
        with suppress(ConnectionError):
            self.send_response(next(self.server.statuses, 204))
            self.send_header("Location", "/redirected")
            self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Write no access log."""
