"""Tool servers on loopback, and the settings that name them."""

import json
import socket
import sys
import threading
from pathlib import Path

import uvicorn

from tests.support.installation import eventually

_READS = "read_document temperature search open_page camera whoami look_around report_*"
READ_ONLY = f"read_only = {json.dumps(_READS.split())}"


class Serving:
    """An ASGI app in a thread. It can be stopped, and started again on the same port."""

    websockets = "none"

    def __init__(self, make_app=None):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = None
        if make_app:
            self.start(make_app)

    def start(self, make_app=None):
        self._make_app = make_app or self._make_app
        listener = self._listener or socket.create_server(("127.0.0.1", self.port))
        config = uvicorn.Config(
            self._make_app(), log_config=None, timeout_graceful_shutdown=0.05, ws=self.websockets
        )
        self._listener, self._server = None, uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def close(self):
        if self._thread:
            self._server.should_exit = True
            self._thread.join()
        elif self._listener:
            self._listener.close()


def over_http(name, served, extra=READ_ONLY):
    return f'[mcp.{name}]\nurl = "{served.url}/mcp"\ngroups = ["members"]\n{extra}\n'


def over_stdio(name, *arguments, extra=READ_ONLY):
    command = json.dumps([sys.executable, str(Path(__file__).with_name("house.py")), *arguments])
    return f'[mcp.{name}]\ncommand = {command}\ngroups = ["members"]\n{extra}\n'
