import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from freehold.models.local.artifacts import TINY


@pytest.fixture
def refusing_hub():
    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.asked.append(self.path)
            self.send_error(403)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def embedded(install, weights, refusing_hub):
    """A home with no settings, whose hub refuses everything that it does not already have."""
    installation = install("")
    installation.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{refusing_hub.server_port}"
    (installation.home / "models").mkdir()
    shutil.copy(weights, TINY.path(installation.home))
    return installation
