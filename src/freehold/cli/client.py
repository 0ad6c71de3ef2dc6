"""The commands' API client. It uses the running server, or starts one in this process."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import aiohttp
import orjson
import sqlalchemy as sa

from freehold.accounts import people, tokens
from freehold.cli.installation import DEFAULT_ADDRESS, Installation
from freehold.cli.terminal import tell
from freehold.errors import Conflict, FreeholdError
from freehold.network.sse import read_events
from freehold.runs import status
from freehold.store.schema import new_id

if TYPE_CHECKING:
    from freehold.app import App

TERMINAL_ACCOUNT = "terminal"

_CONNECTION_ERRORS = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError)


@dataclass
class Client:
    """An API client. If its server stops, it finds another or starts one in this process."""

    #: This is a home, or the address of a server elsewhere.
    _installation: Installation | str
    _http: aiohttp.ClientSession
    _stack: AsyncExitStack
    hosted: "App | None" = None

    async def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Idempotency-Key": new_id()}
        while True:
            try:
                url = await self._address() + path
                async with self._http.request(method, url, json=body, headers=headers) as response:
                    await _raise_for_status(response)
                    is_json = response.content_type == "application/json"
                    return await (response.json() if is_json else response.read())
            except _CONNECTION_ERRORS as error:
                if isinstance(self._installation, str):
                    raise FreeholdError(f"{self._installation} cannot be reached.") from error
                await asyncio.sleep(0.2)

    @asynccontextmanager
    async def sending(
        self, method: str, path: str, **content: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request without retrying it, and yield the response for streaming."""
        try:
            url = await self._address() + path
            async with self._http.request(method, url, **content) as response:
                await _raise_for_status(response)
                yield response
        except _CONNECTION_ERRORS as error:
            raise FreeholdError("The connection to Freehold was lost.") from error

    async def events(self, run_id: str) -> AsyncGenerator[tuple[str, Any]]:
        """Yield each event's name and data. After `connected`, streamed text starts over."""
        seen = 0
        while True:
            try:
                url = f"{await self._address()}/api/runs/{run_id}/events"
                async with self._http.get(url, headers={"Last-Event-ID": str(seen)}) as response:
                    await _raise_for_status(response)
                    yield "connected", None
                    async for name, raw in read_events(response.content.iter_any()):
                        data = orjson.loads(raw)
                        seen = data["seq"] if name == "ledger" else seen
                        yield name, data
            except _CONNECTION_ERRORS:
                pass
            await asyncio.sleep(0.2)

    async def _address(self) -> str:
        if isinstance(self._installation, str):
            return self._installation
        while True:
            if host := self._installation.host():
                return host.address
            if not self.hosted and self._installation.try_to_join():
                await self._host(self._installation)
            else:
                await asyncio.sleep(0.1)

    async def _host(self, installation: Installation) -> None:
        from freehold.cli.hosting import hosting
        from freehold.server.listen import bind

        listener = self._stack.enter_context(bind("127.0.0.1", 0))
        host = hosting(installation, listener, "command")
        self.hosted = await self._stack.enter_async_context(host)

    async def finish_others(self) -> None:
        """Wait for other people's runs that this process is executing, as exiting stops them."""
        if self.hosted is None:
            return
        if any(member.role != "command" for member in self.hosted.node.members):
            self.hosted.node.begin_draining()
            await self.hosted.executor.drained()
        elif await self.hosted.database.read(status.any_active):
            tell("No server is running, so this command finishes the runs. Ctrl+C leaves them.")
            while await self.hosted.database.read(status.any_active):  # noqa: ASYNC110
                await asyncio.sleep(0.2)


@asynccontextmanager
async def connect(installation: Installation, user: str | None) -> AsyncIterator[Client]:
    """Connect as any account. Whoever can open the home can already read all of its data."""
    async with AsyncExitStack() as stack:
        database = stack.enter_context(installation.database())
        token = await database.write(_sign_in, user)
        stack.push_async_callback(database.write, tokens.revoke, token)
        yield await stack.enter_async_context(client_at(installation, token))


def connect_with_key(user: str | None) -> AbstractAsyncContextManager[Client] | None:
    """Connect with FREEHOLD_KEY, if it is set. A supervisor has a key, and perhaps no home."""
    if not (key := os.environ.get("FREEHOLD_KEY", "").strip()):
        return None
    if user:
        raise FreeholdError("FREEHOLD_KEY already names an account. Leave --user out.")
    address = os.environ.get("FREEHOLD_URL", DEFAULT_ADDRESS).rstrip("/")
    if not address.startswith(("http://", "https://")):
        raise FreeholdError("FREEHOLD_URL must start with http:// or https://.")
    return client_at(address, key)


@asynccontextmanager
async def client_at(installation: Installation | str, token: str) -> AsyncIterator[Client]:
    http = aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(total=None),
        # Each event is a single line, which can contain a whole reply.
        read_bufsize=64 << 20,
    )
    async with http, AsyncExitStack() as stack:
        yield Client(installation, http, stack)


def _sign_in(tx: sa.Connection, user: str | None) -> str:
    if user is None:
        account = people.find(tx, TERMINAL_ACCOUNT) or people.add(tx, TERMINAL_ACCOUNT)
    else:
        account = people.named(tx, user)
    return tokens.issue(tx, "terminal", account.id)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        if response.content_type != "application/json":
            raise FreeholdError(f"The server answered HTTP {response.status}.")
        kind = Conflict if response.status == 409 else FreeholdError
        raise kind((await response.json())["error"]["message"])
