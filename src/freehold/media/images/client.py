"""Send requests to the image server. Redirects are refused, and a reply's size is limited."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import aiohttp
import orjson

from freehold import errors
from freehold.cluster.background import spawn
from freehold.media.fees import unpaid
from freehold.media.images import pictures
from freehold.media.images.orders import MAX_OUTPUTS
from freehold.media.images.pictures import Picture
from freehold.models.apis.refusals import BrokeOff, is_outage, refusal
from freehold.models.location import ServiceAccess
from freehold.network.retry import retry_after
from freehold.settings.images import ImageSettings
from freehold.vault import Vault

_SERVICE = errors.Service("images")
_CONNECT_SECONDS = 5
_MAX_REPLY_BYTES = MAX_OUTPUTS * pictures.MAX_BYTES


class ImageClient:
    def __init__(self, settings: ImageSettings, vault: Vault) -> None:
        self._settings, self._vault = settings, vault
        self._session: aiohttp.ClientSession | None = None
        self._cleanups: set[asyncio.Task[None]] = set()
        self._requests = 0
        self._access = ServiceAccess("images", settings, vault)

    @property
    def is_busy(self) -> bool:
        return self._requests > 0

    async def close(self) -> None:
        await asyncio.gather(*self._cleanups, return_exceptions=True)
        session, self._session = self._session, None
        if session:
            await session.close()

    async def finish(self, work: Coroutine[None, None, None]) -> None:
        """Run the work to its end, even if the caller is cancelled or Freehold is shutting down."""
        await asyncio.shield(spawn(work, self._cleanups))

    async def send(self, method: str, path: str, **request: Any) -> tuple[int, bytes]:
        url = path if "://" in path else f"{self._settings.url}{path}"
        headers = await self._access.headers()
        self._requests += 1
        try:
            async with (
                self._access.guard(headers) if method == "POST" else nullcontext(),
                self._http.request(method, url, headers=headers, **request) as reply,
            ):
                content = bytearray()
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        limit = _MAX_REPLY_BYTES >> 20
                        raise errors.ModelError(f"The image server's reply is over {limit} MiB.")
        except aiohttp.ClientSSLError as error:
            raise errors.Unavailable(
                "No secure connection to the image server can be made. "
                "An admin can check images.url and the server's certificate."
            ) from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise errors.Outage(
                "The image server cannot be reached. An admin can start it, or correct images.url.",
                _SERVICE,
            ) from error
        except aiohttp.ClientError as error:
            message = "The image server broke off its reply."
            raise errors.Outage(message, _SERVICE, is_certain=False, was_sent=True) from error
        finally:
            self._requests -= 1
        if reply.status == 401:
            raise unpaid("The image server refused the key. An admin can set images.api_key.")
        if reply.status != 200:
            self._raise_any_outage(reply, content)
        return reply.status, bytes(content)

    def _raise_any_outage(self, reply: aiohttp.ClientResponse, content: bytearray) -> None:
        """Read the status as a model's would be read, but take a 500 as this request's fault."""
        model_error = refusal("", content[:10_000].decode(errors="replace"), reply.status)
        if reply.status == 500 or not is_outage(model_error):
            return
        was_sent = isinstance(model_error, BrokeOff)
        raise errors.Outage(
            f"The image server is down or busy: it answered HTTP {reply.status}.",
            _SERVICE,
            is_certain=not was_sent,
            was_sent=was_sent,
            retry_after=retry_after(reply.headers),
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
            f"{self._settings.url}{path}", params=query, headers=await self._access.headers()
        )

    def unexpected(self, status: int) -> errors.FreeholdError:
        advice = " An admin can check images.url and images.kind." if status in (404, 405) else ""
        message = f"The image server answered HTTP {status}.{advice}"
        return unpaid(message) if status < 500 else errors.ModelError(message)

    def quote(self, message: object) -> str:
        """Return a server's own words, shortened and with any secret masked."""
        return " ".join(self._vault.mask(str(message), "").split())[:400]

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
        """Refuse a redirect. This is a middleware, as `ws_connect` has no `allow_redirects`."""
        if 300 <= (reply := await send(request)).status < 400:
            reply.close()
            raise self.unexpected(reply.status)
        return reply


@contextmanager
def failures_are_free() -> Iterator[None]:
    """Mark any failure here as free and safe to retry, as no image has been asked for yet."""
    try:
        yield
    except errors.Outage as outage:
        outage.was_sent, outage.is_certain = False, True
        raise
    except errors.ModelError as error:
        error.was_free = True
        raise


@contextmanager
def failures_are_paid() -> Iterator[None]:
    """Mark any failure here as paid for, as the server may have made the image."""
    try:
        yield
    except errors.Outage as outage:
        outage.was_sent = True
        raise
    except errors.ModelError as error:
        error.was_free = False
        raise


async def result_of(content: bytes) -> Picture:
    try:
        return await pictures.verified("What the image server sent", content)
    except (errors.Invalid, errors.TooLarge) as error:
        raise errors.ModelError(str(error)) from error
