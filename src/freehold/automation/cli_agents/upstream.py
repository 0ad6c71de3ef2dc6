"""Pass a program's request to its provider with the key, and pass the reply back without it."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from freehold.automation.cli_agents.adapter import CheckedRequest, LaunchOptions, ProviderApi
from freehold.automation.cli_agents.meter import FREE, MeteredTurn, TurnMeter
from freehold.errors import Forbidden, ModelError, Outage, Service
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.refusals import BrokeOff, TransientError, is_outage
from freehold.models.transport import explain, refusal_of
from freehold.network.sse import LineBuffer, field_of
from freehold.settings.models import ModelSettings

#: Consecutive failures, outages aside, have a limit of their own since they count as no turns.
MAX_FAILURES = 6

_LONGEST_PAUSE = 10
_MAX_REPLY_BYTES = 64 << 20
_PASSED_BACK = ("Content-Type", "Retry-After", "Retry-After-Ms", "X-Should-Retry")
#: These events of a stream hold none of the reply.
_PREAMBLE = ("message_start", "ping", "response.created", "response.queued", "response.in_progress")
#: A provider that has already answered 200 reports an outage as an event with such a code.
_OUTAGE_CODES = re.compile(r"overloaded|api_error|server_error|rate_limit")


@dataclass
class Upstream:
    http: aiohttp.ClientSession
    provider: ModelSettings
    key: str | None
    api_class: type[ProviderApi]
    options: LaunchOptions
    meter: TurnMeter
    #: The program has had some of a reply or has called a tool, so it must not be run again.
    has_begun: bool = False
    #: This is set if the latest request found the provider down or overloaded.
    fault: TransientError | None = None
    _failures: int = 0

    @property
    def outage(self) -> Outage | None:
        if self.fault is None:
            return None
        name = self.meter.model.name
        return Outage(
            f"The model {name} {str(self.fault).removesuffix('.')}.",
            Service("responses" if self._uses_responses else "model", name),
            is_certain=not isinstance(self.fault, BrokeOff),
            retry_after=self.fault.retry_after,
        )

    @property
    def _uses_responses(self) -> bool:
        return self.api_class.route == "responses"

    async def forward(self, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        """Forward a request, and raise if the program must be stopped.

        An outage ends a program that has not begun, so that its run can wait at no cost. Any
        other program is kept waiting for its reply, since it would give up after a few errors.
        """
        try:
            checked = self.api_class().sanitize(body, self.options.model, self.options.max_output)
        except Forbidden as error:
            raise Forbidden(f"It made {error}, which Freehold does not pass on.") from None
        pauses = _backoff()
        with ExitStack() as waiting:
            while _is_connected(request):
                try:
                    return await self._try(request, checked, waiting)
                except TransientError as fault:
                    self.fault = fault
                outage = self.outage
                assert outage
                if not self.has_begun:
                    raise outage
                waiting.close()
                waiting.enter_context(self._showing_wait(outage))
                await asyncio.sleep(max(next(pauses), outage.retry_after))
                if not outage.is_certain:
                    await self._wait_for_probe(request, outage, pauses)
        return web.Response(status=502)

    async def _wait_for_probe(
        self, request: web.BaseRequest, outage: Outage, pauses: Iterator[float]
    ) -> None:
        """Probe cheaply, since a request that broke off may cost money or be the cause."""
        while not await self.meter.probe(by_responses=self._uses_responses):
            if not _is_connected(request):
                return
            await asyncio.sleep(next(pauses))
        self._note_failure(str(outage))

    @contextmanager
    def _showing_wait(self, outage: Outage) -> Iterator[None]:
        context = self.meter.context
        context.progress(f"Waiting for its model. {outage}", None)
        try:
            with context.waiting():
                yield
        finally:
            context.progress("", None)

    async def _try(
        self, request: web.BaseRequest, checked: CheckedRequest, waiting: ExitStack
    ) -> web.StreamResponse:
        """Raise `TransientError` at an outage, as long as the program has had none of the reply."""
        api, settings = self.api_class(), self.provider
        headers = api.headers(request.headers, self.key) | {"Content-Type": "application/json"}
        async with self.meter.turn(checked.size) as turn:
            turn.owed = None
            try:
                async with (
                    asyncio.timeout(settings.first_token_timeout) as deadline,
                    self.http.post(
                        f"{settings.url}/{api.route}",
                        data=io.BytesIO(checked.body),
                        headers=headers,
                        # A redirect would take the key to a host that nobody configured.
                        allow_redirects=False,
                    ) as reply,
                ):
                    if reply.status != 200:
                        return await self._refused(reply, turn)
                    lines = self._lines(reply)
                    opening = await _read_opening(lines, api, turn, is_stream=_is_stream(reply))
                    deadline.reschedule(None)
                    waiting.close()
                    self.fault, self.has_begun, turn.was_answered = None, True, True
                    self._failures = 0
                    if not _is_stream(reply):
                        return web.Response(headers=_headers_of(reply), body=opening)
                    response = web.StreamResponse(headers=_headers_of(reply))
                    await response.prepare(request)
                    await response.write(opening)
                    async for line in lines:
                        self.fault = _outage_in(_read_event(api, turn, line)) or self.fault
                        await response.write(line)
                    return response
            except (aiohttp.ClientError, ConnectionError, TimeoutError) as cause:
                error = explain(cause, settings)
                if error.was_free:
                    turn.owed = FREE
                if not is_outage(error):
                    raise ModelError(f"The model {self.meter.model.name} {error}.") from None
                if not turn.was_answered:
                    raise error from None
                if request.transport and _is_connected(request):
                    # The program sees a cut stream, as with no relay, and retries as it sees fit.
                    self.fault = error
                    request.transport.close()
                return web.Response(status=502)

    async def _refused(self, reply: aiohttp.ClientResponse, turn: MeteredTurn) -> web.Response:
        body = b"".join([line async for line in self._lines(reply)])
        error = refusal_of(reply, body)
        turn.owed = FREE if error.was_free else None
        if is_outage(error):
            raise error
        self.fault = None
        self._note_failure(f"The model {self.meter.model.name} {error}")
        return web.Response(status=reply.status, headers=_headers_of(reply), body=body)

    async def _lines(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Yield whole lines, so that a key which the provider quotes can be masked."""
        lines, size = LineBuffer(), 0
        async for chunk in reply.content.iter_any():
            if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
                raise ModelError(f"A reply from its model was over {_MAX_REPLY_BYTES >> 20} MiB.")
            for line in lines.feed(chunk):
                yield self._masked(line + b"\n")
        if lines.unfinished:
            yield self._masked(bytes(lines.unfinished))

    def _masked(self, line: bytes) -> bytes:
        return line.replace(self.key.encode(), b"[key]") if self.key else line

    def _note_failure(self, what: str) -> None:
        self._failures += 1
        if self._failures >= MAX_FAILURES:
            self.fault = None
            raise ModelError(f"{MAX_FAILURES} requests in a row failed. {what}")


async def _read_opening(
    lines: AsyncIterator[bytes], api: ProviderApi, turn: MeteredTurn, *, is_stream: bool
) -> bytes:
    """Read a stream up to the first event with some of the reply, and any other reply whole."""
    held = bytearray()
    async for line in lines:
        held += line
        if is_stream and (event := _read_event(api, turn, line)):
            if fault := _outage_in(event):
                raise fault
            if event.get("type") not in _PREAMBLE:
                return bytes(held)
    if is_stream:
        raise BrokeOff("closed the connection before its reply began")
    _read_event(api, turn, b"data:" + held)
    return bytes(held)


def _read_event(api: ProviderApi, turn: MeteredTurn, line: bytes) -> Json:
    """Record the usage in this line's event, and return the event, which may be empty."""
    name, data = field_of(line)
    if name == b"data" and isinstance(event := json_or_none(data), dict):
        api.read_usage(event)
        turn.owed = api.spent
        return event
    return {}


def _outage_in(event: Json) -> BrokeOff | None:
    match event:
        case (
            {"type": "error", "error": dict(error)}
            | {"type": "response.failed", "response": {"error": dict(error)}}
            | ({"type": "error"} as error)
        ) if _OUTAGE_CODES.search(f"{error.get('type')} {error.get('code')}"):
            return BrokeOff(f"broke off: {str(error.get('message'))[:300]}")
    return None


def _backoff() -> Iterator[float]:
    pause = 0.5
    while True:
        yield pause
        pause = min(pause * 2, _LONGEST_PAUSE)


def _is_connected(request: web.BaseRequest) -> bool:
    """Return whether the program still waits. One that times out hangs up, and asks again."""
    return request.transport is not None and not request.transport.is_closing()


def _is_stream(reply: aiohttp.ClientResponse) -> bool:
    return reply.content_type == "text/event-stream"


def _headers_of(reply: aiohttp.ClientResponse) -> dict[str, str]:
    return {name: reply.headers[name] for name in _PASSED_BACK if name in reply.headers}
