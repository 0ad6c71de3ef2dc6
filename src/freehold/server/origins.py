"""Middleware that lets the pages in `allowed_origins` call the clients' APIs with a key."""

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from freehold.server.failures import CLIENT_PATHS, Failure
from freehold.server.requests import is_from_own_site

_EXPOSED = ("Retry-After", "X-Should-Retry", "X-Freehold-Run", "X-Freehold-Ignored")


class AllowedOrigins:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_for_clients = scope["type"] == "http" and scope["path"].startswith(CLIENT_PATHS)
        if not is_for_clients or is_from_own_site(request := HTTPConnection(scope)):
            return await self._app(scope, receive, send)
        origin, handler = Headers(scope=scope)["origin"], self._app
        if origin in request.app.state.app.settings.allowed_origins:
            # Such a page acts with the key that it was given, and never as whoever is signed in.
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"cookie"]
            handler = CORSMiddleware(
                self._app,
                allow_origins=[origin],
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=_EXPOSED,
            )
        elif scope["method"] == "OPTIONS":
            message = "Pages of this site may not use Freehold. An admin can allow it in Settings."
            handler = Failure(403, message, "permission_error").response(request)
        return await handler(scope, receive, send)
