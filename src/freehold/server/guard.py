"""Middleware that refuses unknown host names, and sets headers against sniffing and caching."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from freehold.server.failures import Failure
from freehold.settings import Settings

# A monitor may use any host name. /healthz is public, and /metrics needs a key.
_ANY_HOST_PATHS = ("/healthz", "/metrics")


class HostGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        machine = socket.gethostname().lower()
        self._own_names = {"localhost", machine, f"{machine}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                if not scope["path"].startswith("/assets/"):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        host = Headers(scope=scope).get("host", "")
        settings = scope["app"].state.app.settings
        if self._is_known_host(host, settings) or scope["path"] in _ANY_HOST_PATHS:
            await self._app(scope, receive, send_guarded)
        else:
            message = "This host name is unknown. Add it to allowed_hosts, or set public_url."
            refusal = Failure(400, message, "invalid_request_error")
            await refusal.response(HTTPConnection(scope))(scope, receive, send)

    def _is_known_host(self, host: str, settings: Settings) -> bool:
        # Another site can point its own name at this machine, but cannot make a browser send an
        # address, or one of our names, as the host.
        try:
            name = urlsplit(f"//{host}").hostname or ""
            public = urlsplit(settings.public_url or "").hostname
            names = {*self._own_names, public, *map(str.lower, settings.allowed_hosts)}
            return name in names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
