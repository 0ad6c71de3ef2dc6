"""What holds for every request: a known host name, and replies that no browser reinterprets."""

import ipaddress
import socket
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from freehold.server.failures import failure
from freehold.settings import Settings

# A monitor may know the process by any name. One is public, and the other needs a key.
_BY_ANY_NAME = ("/healthz", "/metrics")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        machine = socket.gethostname().lower()
        public = urlsplit(settings.public_url or "").hostname
        self._names = {
            "localhost",
            machine,
            f"{machine}.local",
            public,
            *map(str.lower, settings.allowed_hosts),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                if not scope["path"].startswith("/assets/"):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if self._is_ours(Headers(scope=scope).get("host", "")) or scope["path"] in _BY_ANY_NAME:
            await self._app(scope, receive, send_guarded)
        else:
            told = "This host name is unknown. Add it to allowed_hosts, or set public_url."
            await JSONResponse(failure(told, "invalid_request_error"), 400)(scope, receive, send)

    def _is_ours(self, host: str) -> bool:
        # Another site can point its own name at this machine, but cannot make a browser send an
        # address, or one of our names, as the host.
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
