"""The only server that a program can reach. It serves one provider route, and `/mcp`."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from freehold.automation.cli_agents.upstream import Upstream
from freehold.errors import FreeholdError, TooLarge
from freehold.models.apis.decoding import json_or_none
from freehold.network.proxy import MAX_CONNECTIONS

#: Headers are in ASGI's form.
Headers = Sequence[tuple[bytes, bytes]]

_MAX_REQUEST_BYTES = 32 << 20
#: Requests are limited, since each is held whole in memory.
_MAX_REQUESTS = 8
#: A program sends these to `/mcp` as it starts. They change nothing.
_HANDSHAKE = ("initialize", "notifications/initialized", "server/discover", "ping")


@dataclass(frozen=True)
class McpReply:
    status: int
    headers: Headers
    body: bytes


Mcp = Callable[[Headers, bytes], Awaitable[McpReply]]


class _Server(web.Server):
    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.close()


class SandboxRelay:
    def __init__(self, upstream: Upstream, mcp: Mcp | None) -> None:
        #: These are reasons to stop the program. If it were only told, it would retry.
        self.refusals: dict[str, None] = {}
        self.halted = asyncio.Event()
        self._upstream, self._mcp = upstream, mcp
        self._server = _Server(self._answer, access_log=None)
        self._listening: asyncio.Server | None = None
        self._slots = asyncio.Semaphore(_MAX_REQUESTS)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._listening = await loop.create_server(self._server, sock=listener)

    def close(self) -> None:
        self.halted.set()
        if self._listening:
            self._listening.close()
        for task in self._tasks:
            task.cancel()
        for connection in self._server.connections:
            connection.force_close()

    async def wait_closed(self) -> None:
        """Wait until every request has ended and been billed."""
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            async with self._slots:
                return await self._route(request)
        except FreeholdError as error:
            self.refusals[str(error)] = None
            self.halted.set()
            return _refusal(400, str(error))
        except (ConnectionError, web.RequestPayloadError):
            return _refusal(400, "The request broke off.")
        finally:
            self._tasks.discard(task)

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.halted.is_set():
            return _refusal(400, "This run is over.")
        # A request to a proxy has a host here, and so matches no route.
        path, mcp = request.raw_path.partition("?")[0], self._mcp
        if (request.method, path) == ("POST", f"/v1/{self._upstream.api_class.route}"):
            return await self._upstream.forward(request, await _body(request))
        if mcp is None or path != "/mcp":
            return _refusal(403, "Only the model and Freehold's tools can be reached from here.")
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        body = await _body(request)
        if not _is_handshake(body):
            self._upstream.has_begun = True
        reply = await mcp(headers, body)
        kind = {n.decode(): v.decode() for n, v in reply.headers if n == b"content-type"}
        return web.Response(status=reply.status, headers=kind, body=reply.body)


async def _body(request: web.BaseRequest) -> bytes:
    try:
        return await request.clone(client_max_size=_MAX_REQUEST_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(f"It made a request of over {_MAX_REQUEST_BYTES >> 20} MiB.") from None


def _is_handshake(body: bytes) -> bool:
    match json_or_none(body):
        case {"method": str(method)}:
            return method in _HANDSHAKE or method.endswith("/list")
    return False


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
