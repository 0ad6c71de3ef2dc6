"""A real Caddy on loopback with the shipped Caddyfile, and an authority that only tests trust."""

import os
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.installation import eventually

PROJECT = Path(__file__).parents[2]
_KEPT_TO_ITSELF = """{
	admin off
	persist_config off
	default_bind 127.0.0.1
	auto_https disable_redirects
	local_certs
	skip_install_trust
	servers {
		protocols h1 h2
	}
}
"""


class Caddy:
    def __init__(self, folder, port, upstream):
        self.url = f"https://localhost:{port}"
        (folder / "Caddyfile").write_text(f'{_KEPT_TO_ITSELF}import "{PROJECT}/deploy/Caddyfile"\n')
        environment = {"FREEHOLD_SITE": self.url, "FREEHOLD_UPSTREAM": upstream}
        environment |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder))
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [PROJECT / ".tools/caddy/bin/caddy", "run"],
                cwd=folder,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
            )

        def trust():
            assert self._process.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as plain:
                root = folder / "caddy/pki/authorities/local/root.crt"
                context = ssl.create_default_context(cafile=root)
                context.wrap_socket(plain, server_hostname="localhost").close()
                return context

        try:
            self.trust = eventually(trust)
        except BaseException:
            self.close()
            raise

    def close(self):
        self._process.kill()
        self._process.wait()
