"""Requests to the image server, which follow no redirect and read no endless reply."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import aiohttp
import orjson

from freehold.errors import (
    FreeholdError,
    Invalid,
    ModelError,
    Outage,
    Service,
    TooLarge,
    Unavailable,
)
from freehold.media.fees import unpaid
from freehold.media.images import pictures
from freehold.media.images.orders import MAX_OUTPUTS
from freehold.media.images.pictures import Picture
from freehold.models.apis.refusals import BrokeOff, is_an_outage, refusal
from freehold.models.location import guard_for
from freehold.settings.images import ImageSettings
from freehold.vault import Vault

_SERVICE = Service("images")
_CONNECT_SECONDS = 5
_LONGEST_PAUSE = 60
_MAX_REPLY_BYTES = MAX_OUTPUTS * pictures.MAX_BYTES


class Client:
    def __init__(self, settings: ImageSettings, vault: Vault) -> None:
        self._settings, self._vault = settings, vault
        self._session: aiohttp.ClientSession | None = None
        self._errands: set[asyncio.Task[None]] = set()
        self._guard = guard_for("images", settings.url, settings.model, settings.location)

    async def close(self) -> None:
        await asyncio.gather(*self._errands, return_exceptions=True)
        if self._session:
            await self._session.close()

    async def finish(self, work: Coroutine[None, None, None]) -> None:
        """Carry it through, even if the caller is cancelled or Freehold is shutting down."""
        self._errands.add(errand := asyncio.create_task(work))
        errand.add_done_callback(self._errands.discard)
        await asyncio.shield(errand)

    async def send(self, method: str, path: str, **request: Any) -> tuple[int, bytes]:
        url = path if "://" in path else f"{self._settings.url}{path}"
        headers = await self._headers()
        try:
            async with (
                self._guard(headers) if method == "POST" else nullcontext(),
                self._http.request(method, url, headers=headers, **request) as reply,
            ):
                content = bytearray()
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        most = _MAX_REPLY_BYTES >> 20
                        raise ModelError(f"The image server's reply is over {most} MiB.")
        except aiohttp.ClientSSLError as error:
            raise Unavailable(
                "No secure connection to the image server can be made. "
                "An admin can check images.url and the server's certificate."
            ) from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Outage(
                "The image server cannot be reached. An admin can start it, or correct images.url.",
                _SERVICE,
            ) from error
        except aiohttp.ClientError as error:
            said = "The image server broke off its reply."
            raise Outage(said, _SERVICE, is_certain=False, was_sent=True) from error
        if reply.status == 401:
            raise unpaid("The image server refused the key. An admin can set images.api_key.")
        if reply.status != 200:
            self._raise_any_outage(reply, content)
        return reply.status, bytes(content)

    def _raise_any_outage(self, reply: aiohttp.ClientResponse, content: bytearray) -> None:
        """A status means what it does from a model, but a 500 is taken as this request's fault."""
        meaning = refusal("", content[:10_000].decode(errors="replace"), reply.status)
        if reply.status == 500 or not is_an_outage(meaning):
            return
        was_sent, pause = isinstance(meaning, BrokeOff), reply.headers.get("Retry-After", "")
        raise Outage(
            f"The image server is down or busy: it answered HTTP {reply.status}.",
            _SERVICE,
            is_certain=not was_sent,
            was_sent=was_sent,
            retry_after=min(float(pause), _LONGEST_PAUSE) if pause.isdecimal() else 0,
        )

    async def read(self, method: str, path: str, **request: Any) -> bytes:
        status, content = await self.send(method, path, **request)
        if status != 200:
            raise self.unexpected(status)
        return content

    async def json(self, method: str, path: str, **request: Any) -> Any:
        return orjson.loads(await self.read(method, path, **request))

    async def listen(self, path: str, **query: str) -> aiohttp.ClientWebSocketResponse:
        return await self._http.ws_connect(
            f"{self._settings.url}{path}", params=query, headers=await self._headers()
        )

    def unexpected(self, status: int) -> FreeholdError:
        advice = " An admin can check images.url and images.kind." * (status in (404, 405))
        said = f"The image server answered HTTP {status}.{advice}"
        return unpaid(said) if status < 500 else ModelError(said)

    def quote(self, said: object) -> str:
        """A server's own words, which can echo its key."""
        return " ".join(self._vault.mask(str(said), "").split())[:400]

    @property
    def _http(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[self._without_redirects],
        )
        return self._session

    async def _without_redirects(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """`ws_connect` has no `allow_redirects`."""
        if 300 <= (reply := await send(request)).status < 400:
            reply.close()
            raise self.unexpected(reply.status)
        return reply

    async def _headers(self) -> dict[str, str]:
        if not (secret := self._settings.api_key):
            return {}
        key = await asyncio.to_thread(self._vault.reveal, secret, "images.api_key")
        return {"Authorization": f"Bearer {key}"}


@contextmanager
def before_the_job() -> Iterator[None]:
    """Whatever fails here, the server has not been asked for an image, so asking is no repeat."""
    try:
        yield
    except Outage as outage:
        outage.was_sent, outage.is_certain = False, True
        raise
    except ModelError as error:
        error.was_free = True
        raise


@contextmanager
def after_the_job_was_taken() -> Iterator[None]:
    """Whatever fails here, the server may have made the image, and may charge for it."""
    try:
        yield
    except Outage as outage:
        outage.was_sent = True
        raise
    except ModelError as error:
        error.was_free = False
        raise


async def result_of(content: bytes) -> Picture:
    try:
        return await pictures.verified("What the image server sent", content)
    except (Invalid, TooLarge) as error:
        raise ModelError(str(error)) from error
