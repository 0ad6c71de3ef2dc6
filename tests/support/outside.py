"""The outside world: a server on loopback that counts what reaches it."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model import call


class Outside(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hits = Counter()
        #: Each POST as its headers and body, and the statuses to give before 200. 0 hangs up.
        self.posts, self.statuses = [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reach(self, name, then="", network=True):
        """A call whose effect is one hit on `name`."""
        return call("shell", command=f"curl -sS {self.url}/{name}{then}", network=network)

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits[self.path[1:]] += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"received")

    def do_POST(self):
        self.server.posts.append(
            (self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        if status := self.server.statuses.pop(0) if self.server.statuses else 200:
            self.send_response(status)
            self.end_headers()

    def log_message(self, *arguments):
        pass
