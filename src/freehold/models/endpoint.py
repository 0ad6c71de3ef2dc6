"""An OpenAI-compatible server."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from freehold.errors import ModelError
from freehold.ledger.events import Json, ModelReplied
from freehold.models.request import Request
from freehold.models.stream import Listener, ReplyParser, error_message
from freehold.settings import ModelSettings

_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=5)


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # llama-server drops some streams on a reused connection.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class Endpoint:
    def __init__(
        self, http: aiohttp.ClientSession, name: str, settings: ModelSettings, key: str | None
    ) -> None:
        self.name = name
        self.settings = settings
        self._http = http
        self._key = key
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._prompted = {"native": False, "prompted": True}.get(settings.tool_calls)

    async def connect(self) -> "Endpoint":
        """Learn whether the model's template has tools. One that has none drops them silently."""
        if self._prompted is None and self.settings.location == "local":
            with suppress(aiohttp.ClientError, TimeoutError):
                match await self._ask(self.settings.url.removesuffix("/v1") + "/props"):
                    case {"chat_template_caps": {"supports_tools": False}}:
                        self._prompted = True
                    case _:
                        self._prompted = False
        return self

    def request(self, messages: list[Json], tools: list[Json], options: Json) -> Request:
        fixed: Json = {"model": self.settings.model or self.name}
        if limit := self.settings.max_output:
            fixed["max_tokens"] = min(limit, options.get("max_tokens") or limit)
        return Request.make(
            self.name, messages, tools, options | fixed, prompted=bool(self._prompted)
        )

    async def reply(self, request: Request, listener: Listener) -> ModelReplied:
        """Stream one reply. Cancelling this closes the connection, which stops the server."""
        parser = ReplyParser(listener, prompted=request.event.prompted)
        try:
            await self._stream(request.body, parser)
            return parser.finish()
        except (ModelError, aiohttp.ClientError, TimeoutError) as error:
            cause = self._cause(error, started=parser.progress > 0)
            if self._key:
                cause = cause.replace(self._key, "[key]")
            raise ModelError(f"The model {self.name} at {self.settings.url} {cause}") from error

    async def _stream(self, body: bytes, parser: ReplyParser) -> None:
        url, loop = f"{self.settings.url}/chat/completions", asyncio.get_running_loop()
        async with (
            asyncio.timeout(self.settings.first_token_timeout) as deadline,
            # A redirect would take the prompt to a host that the operator never configured.
            self._http.post(
                url, data=body, headers=self._headers, allow_redirects=False
            ) as response,
        ):
            if response.status != 200 or response.content_type != "text/event-stream":
                raise ModelError(await _refusal(response))
            async for data in response.content.iter_any():
                before = parser.progress
                parser.feed(data)
                if parser.progress > before:
                    deadline.reschedule(loop.time() + self.settings.stall_timeout)

    def _cause(self, error: Exception, *, started: bool) -> str:
        match error:
            case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
                return f"cannot be reached ({error}). Check that its server is running."
            case TimeoutError() if started:
                return f"sent nothing more for {self.settings.stall_timeout:g} s (stall_timeout)."
            case TimeoutError():
                seconds = self.settings.first_token_timeout
                return f"sent no first token within {seconds:g} s (first_token_timeout)."
            case aiohttp.ClientError():
                return "closed the connection before the reply was complete."
        return str(error).removesuffix(".") + "."

    async def _ask(self, url: str) -> Any:
        """Return the JSON at an address, or None if this kind of server has no such thing."""
        async with self._http.get(
            url, headers=self._headers, timeout=_PROBE_TIMEOUT, allow_redirects=False
        ) as response:
            if response.status == 503:  # Still loading its weights: ask again later.
                response.raise_for_status()
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(await response.read()) if response.status == 200 else None
        return None


async def _refusal(response: aiohttp.ClientResponse) -> str:
    try:
        body = await response.content.readexactly(1 << 16)
    except asyncio.IncompleteReadError as short:
        body = short.partial
    said = None
    with suppress(orjson.JSONDecodeError):
        said = error_message(orjson.loads(body))
    if response.status == 200 and not said:
        return f"answered with {response.content_type}, not a stream. Check its url"
    said = said or " ".join(body[:300].decode(errors="replace").split()) or response.reason
    return f"answered {response.status}: {said}"
