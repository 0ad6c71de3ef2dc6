"""Pass a program's request to its provider with the key, and pass the reply back without it."""

import io
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import orjson
from aiohttp import web

from freehold.automation.programs.kind import Orders
from freehold.automation.programs.meter import FREE, Meter, Turn
from freehold.automation.programs.wire import Wire
from freehold.errors import Forbidden, ModelError

#: In a row. They cost nothing and so are no turns, and a program may retry for ever.
MAX_FAILURES = 6

_MAX_REPLY_BYTES = 64 << 20
_PASSED_BACK = ("Content-Type", "Retry-After", "Retry-After-Ms", "X-Should-Retry")
#: A gateway that gave up waiting does not know what the model behind it went on to do.
_PERHAPS_PAID = (502, 504, 524)


@dataclass
class Upstream:
    http: aiohttp.ClientSession
    url: str
    key: str | None
    wire: type[Wire]
    orders: Orders
    meter: Meter
    #: The latest request found the provider away or overloaded.
    is_down: bool = False
    _failures: int = 0

    async def forward(self, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        """Raises if the program must not go on."""
        wire = self.wire()
        try:
            vetted = wire.vet(body, self.orders.model, self.orders.max_output)
        except Forbidden as error:
            raise Forbidden(f"It made {error}, which Freehold does not pass on.") from None
        headers = wire.headers(request.headers, self.key) | {"Content-Type": "application/json"}
        async with self.meter.turn(vetted.size) as turn:
            turn.owed = None
            try:
                async with self.http.post(
                    f"{self.url}/{wire.route}",
                    data=io.BytesIO(vetted.body),
                    headers=headers,
                    # A redirect would take the key to a host that the operator never configured.
                    allow_redirects=False,
                ) as reply:
                    return await self._pass_back(request, reply, wire, turn)
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                turn.owed = FREE
                self._note_failure(f"cannot be reached ({error})", is_down=True)
            except (aiohttp.ClientError, ConnectionError):
                pass
        # The program sees what it would have seen with no relay, and retries as it sees fit.
        if request.transport:
            request.transport.close()
        return web.Response(status=502)

    async def _pass_back(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse, wire: Wire, turn: Turn
    ) -> web.StreamResponse:
        headers = {name: reply.headers[name] for name in _PASSED_BACK if name in reply.headers}
        if reply.status != 200:
            turn.owed = None if reply.status in _PERHAPS_PAID else FREE
            said = b"".join([line async for line in self._lines(reply)])
            shown = " ".join(said[:300].decode(errors="replace").split())
            is_down = reply.status >= 500
            self._note_failure(f"answered {reply.status}: {shown}", is_down=is_down)
            return web.Response(status=reply.status, headers=headers, body=said)
        self._failures, self.is_down = 0, False
        if reply.content_type != "text/event-stream":
            said = b"".join([line async for line in self._lines(reply)])
            turn.owed = _hear(wire, said).spent
            return web.Response(headers=headers, body=said)
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        async for line in self._lines(reply):
            if line.startswith(b"data:"):
                turn.owed = _hear(wire, line[5:]).spent
            await response.write(line)
        return response

    async def _lines(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Whole, so that a key which a provider quotes is never split between two."""
        rest, size = b"", 0
        async for chunk in reply.content.iter_any():
            if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
                raise ModelError(f"A reply from its model was over {_MAX_REPLY_BYTES >> 20} MiB.")
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                yield self._masked(line + b"\n")
        if rest:
            yield self._masked(rest)

    def _masked(self, line: bytes) -> bytes:
        return line.replace(self.key.encode(), b"[key]") if self.key else line

    def _note_failure(self, what: str, *, is_down: bool) -> None:
        self.is_down = is_down
        self._failures += 1
        if self._failures >= MAX_FAILURES:
            name = self.meter.model.name
            raise ModelError(f"{MAX_FAILURES} requests in a row failed. The model {name} {what}")


def _hear(wire: Wire, data: bytes) -> Wire:
    with suppress(orjson.JSONDecodeError):
        if isinstance(event := orjson.loads(data), dict):
            wire.hear(event)
    return wire
