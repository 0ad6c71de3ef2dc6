"""Requests to the image server, which follow no redirect and read no endless reply."""

import asyncio
from collections.abc import Coroutine
from contextlib import nullcontext
from typing import Any

import aiohttp
import orjson

from freehold.errors import Invalid, ModelError, TooLarge, Unavailable
from freehold.media.images import pictures
from freehold.media.images.orders import MAX_OUTPUTS
from freehold.media.images.pictures import Picture
from freehold.models.location import guard_for
from freehold.settings.images import ImageSettings
from freehold.vault import Vault

_CONNECT_SECONDS = 5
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
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unavailable(
                "The image server cannot be reached. An admin can start it, or correct images.url."
            ) from error
        except aiohttp.ClientError as error:
            raise ModelError("The image server broke off its reply.") from error
        if reply.status == 401:
            raise ModelError("The image server refused the key. An admin can set images.api_key.")
        return reply.status, bytes(content)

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

    def unexpected(self, status: int) -> ModelError:
        advice = " An admin can check images.url and images.kind." * (status in (404, 405))
        return ModelError(f"The image server answered HTTP {status}.{advice}")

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


async def result_of(content: bytes) -> Picture:
    try:
        return await pictures.verified("What the image server sent", content)
    except (Invalid, TooLarge) as error:
        raise ModelError(str(error)) from error
