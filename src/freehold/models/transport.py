"""Send HTTP requests to a model's server, and say what their failures mean."""

import asyncio
import io
from typing import Any

import aiohttp

from freehold.errors import ModelError
from freehold.ledger.events import Json
from freehold.models.apis import refusals
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.stream import ReplyParser
from freehold.network.retry import retry_after
from freehold.settings.models import ModelSettings

#: Many servers close a connection that has been idle for five seconds.
_REUSE_SECONDS = 4


def open_session(*, reusing: bool = False) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_REUSE_SECONDS)
        if reusing
        else aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


async def stream(
    http: aiohttp.ClientSession,
    url: str,
    headers: dict[str, str],
    body: bytes,
    parser: ReplyParser,
    settings: ModelSettings,
) -> None:
    """Post a request and feed its reply to the parser, within the settings' two timeouts."""
    loop, slack = asyncio.get_running_loop(), settings.stall_timeout / 100
    async with (
        asyncio.timeout(settings.first_token_timeout) as deadline,
        # A redirect would take the prompt to a host that the operator never configured.
        http.post(url, data=io.BytesIO(body), headers=headers, allow_redirects=False) as response,
    ):
        if response.status != 200 or response.content_type != parser.content_type:
            raise refusal_of(response, await _beginning_of(response))
        async for data in response.content.iter_any():
            before = parser.progress
            parser.feed(data)
            due = loop.time() + settings.stall_timeout
            # A new timer for each chunk would cost more than reading it.
            if parser.progress > before and not due <= (deadline.when() or 0) <= due + slack:
                deadline.reschedule(due + slack)


async def post(
    http: aiohttp.ClientSession, url: str, headers: dict[str, str], body: Json, seconds: float
) -> Any:
    """Post a request whose reply is short. Return that reply, or None if it is not JSON."""
    async with (
        asyncio.timeout(seconds),
        http.post(url, json=body, headers=headers, allow_redirects=False) as response,
    ):
        content = await _beginning_of(response)
        if response.status != 200:
            raise refusal_of(response, content)
    return json_or_none(content)


def explain(error: Exception, settings: ModelSettings, *, started: bool = False) -> ModelError:
    """Return what a failed request means. With `started`, some of the reply had arrived."""
    match error:
        case refusals.Failed() | refusals.Rejected():
            return error
        case ModelError():
            return refusals.Failed(str(error))
        case aiohttp.ClientSSLError():
            # Waiting mends neither a wrong certificate nor https on a port that speaks http.
            return refusals.free(
                refusals.Failed(f"cannot be reached ({error}). Check its url and its certificate")
            )
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            advice = "Check its url, and that its server is running"
            return refusals.free(refusals.TransientError(f"cannot be reached. {advice}"))
        case TimeoutError() if started:
            return refusals.Stalled(
                f"sent nothing more for {settings.stall_timeout:g} s (stall_timeout)"
            )
        case TimeoutError():
            seconds = settings.first_token_timeout
            return refusals.Stalled(
                f"sent no first token within {seconds:g} s (first_token_timeout)"
            )
        case aiohttp.InvalidURL() | aiohttp.ClientResponseError():
            return refusals.Failed("does not answer in HTTP. Check its url")
    return refusals.BrokeOff("closed the connection before the reply was complete")


def refusal_of(response: aiohttp.ClientResponse, body: bytes) -> ModelError:
    """Return the error for a response that is not the expected stream."""
    detail = refusals.error_in(json_or_none(body))
    if response.status == 200 and not detail:
        return ModelError(f"answered with {response.content_type}, not a stream. Check its url")
    detail = detail or " ".join(body[:300].decode(errors="replace").split()) or response.reason
    error = refusals.refusal(f"answered {response.status}", detail, response.status)
    match response.headers.get("X-Should-Retry"):
        case "true" if not isinstance(error, refusals.TransientError):
            error = refusals.BrokeOff(str(error))
        case "false" if isinstance(error, refusals.TransientError):
            error = refusals.Failed(str(error))
    if isinstance(error, refusals.TransientError):
        error.retry_after = retry_after(response.headers)
    # A gateway that gave up waiting does not know what the model behind it went on to do.
    error.was_free = response.status not in (200, 502, 504, 524)
    return error


async def _beginning_of(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(1 << 16)
    except asyncio.IncompleteReadError as short:
        return short.partial
