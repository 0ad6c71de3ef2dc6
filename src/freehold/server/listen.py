"""Serve the application on a socket."""

import asyncio
import errno
import resource
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from freehold.app import App
from freehold.errors import FreeholdError
from freehold.server.application import build_api
from freehold.server.failures import CLIENT_PATHS, Failure
from freehold.server.requests import http_url

_OPEN_FILES = 16_384


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise FreeholdError(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from error
        reason = (error.strerror or "").partition(" (while")[0]
        raise FreeholdError(f"Cannot listen on {host}, port {port}: {reason}.") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return http_url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


class EmbeddedServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command that runs the server handles signals.


def _raise_open_file_limit() -> None:
    """Raise the limit on open files, which is often 1,024. Each stream needs two sockets."""
    allowed, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(_OPEN_FILES, hard_limit)
    if 0 <= allowed < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))


def _with_node_rules(app: App, api: ASGIApp) -> ASGIApp:
    """Wrap the API so that a worker, or a process that is stopping, refuses what it must."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        path, reply = scope["path"], api
        # While draining, other work is queued for the next start, but a /v1 client cannot wait.
        if app.node.draining and (
            path == "/healthz" or (path.startswith(CLIENT_PATHS) and not app.node.available_members)
        ):
            stopping = Failure(503, "This process is stopping.", "server_error")
            reply = stopping.response(HTTPConnection(scope))
        elif app.node.role == "worker" and path not in ("/healthz", "/metrics"):
            message = "This is a worker. The app and the API are at freehold serve."
            reply = Failure(404, message, "invalid_request_error").response(HTTPConnection(scope))
        # A GET can be repeated at another server, so shutdown waits only for other requests.
        if scope.get("method", "GET") == "GET":
            await reply(scope, receive, send)
            return
        app.node.requests += 1
        try:
            await reply(scope, receive, send)
        finally:
            app.node.requests -= 1

    return answer


@asynccontextmanager
async def serving(app: App, listener: socket.socket) -> AsyncIterator[None]:
    _raise_open_file_limit()
    config = uvicorn.Config(
        _with_node_rules(app, build_api(app)),
        forwarded_allow_ips=[*map(str, app.settings.trusted_proxies)],
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=1 << 20,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    server = EmbeddedServer(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        # Open event streams would otherwise hold the shutdown up.
        app.live.close()
        server.should_exit = True
        await task
