"""Download one address. Each hop of a redirect must pass the network rules."""

import asyncio
import socket
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from freehold.errors import Forbidden, Invalid, TooLarge, Unavailable
from freehold.ledger.events import HostReached
from freehold.network.egress import Egress

MAX_REDIRECTS = 8
MAX_PAGE_BYTES, MAX_DOCUMENT_BYTES = 5 << 20, 32 << 20
SECONDS = 30

_REDIRECTS = (301, 302, 303, 307, 308)
_LONG_HEADERS: dict[str, Any] = {"max_line_size": 1 << 16, "max_field_size": 1 << 16}
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Freehold)",
    "Accept": "text/html, text/*;q=0.9, application/pdf;q=0.9, */*;q=0.5",
}


@dataclass(frozen=True)
class Downloaded:
    #: The address after any redirects.
    url: str
    media_type: str
    charset: str
    #: The file name comes from the server, or else from the address.
    name: str
    content: bytes


#: The hosts that a download has reached or been refused, in order.
Hops = list[HostReached]


def web_address(text: str) -> URL:
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        usable = False
    if not usable or not text.isprintable():
        raise Invalid("That is not an http:// or https:// address.")
    if url.user or url.password:
        raise Invalid("An address with a name or password in it is not fetched.")
    return url.with_fragment(None)


async def download(egress: Egress, address: str, hops: Hops) -> Downloaded:
    url, cookies = web_address(address), aiohttp.CookieJar()
    try:
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                resolver = await _check_host(egress, url, hops)
                async with (
                    aiohttp.ClientSession(
                        connector=aiohttp.TCPConnector(resolver=resolver), cookie_jar=cookies
                    ) as http,
                    http.get(
                        url, headers=_HEADERS, allow_redirects=False, **_LONG_HEADERS
                    ) as reply,
                ):
                    if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                        return await _read(reply)
                    url = web_address(str(url.join(URL(reply.headers["Location"]))))
    except TimeoutError:
        raise TooLarge(f"{url.host} did not finish sending it in {SECONDS} seconds.") from None
    except aiohttp.ClientSSLError as error:
        raise Unavailable(f"{url.host} has no certificate that can be trusted.") from error
    except aiohttp.ClientConnectorError as error:
        raise Unavailable(f"No connection could be made to {url.host}.") from error
    except (aiohttp.ClientError, ValueError) as error:
        raise Unavailable(f"{url.host} broke off, or sent what is not HTTP.") from error
    raise Unavailable(f"It redirects over {MAX_REDIRECTS} times.")


async def _check_host(egress: Egress, url: URL, hops: Hops) -> "_PinnedResolver":
    """Record a hop and raise if its host is refused. Return a resolver for its addresses."""
    host, port = url.raw_host or "", url.port or 0
    try:
        addresses = await egress.resolve(host, port)
    except Forbidden:
        hops.append(HostReached(host=host, port=port, addresses=[]))
        raise
    hops.append(HostReached(host=host, port=port, addresses=addresses))
    return _PinnedResolver(addresses)


async def _read(reply: aiohttp.ClientResponse) -> Downloaded:
    if reply.status >= 300:
        raise Unavailable(f"{reply.url.host} answered HTTP {reply.status}.")
    media_type = reply.content_type if "Content-Type" in reply.headers else ""
    if media_type.partition("/")[0] in ("image", "audio", "video", "font"):
        raise Invalid(f"That is {media_type[:60]}, and not a page or a document.")
    limit = MAX_PAGE_BYTES if media_type.startswith("text/") else MAX_DOCUMENT_BYTES
    content = bytearray()
    async for chunk in reply.content.iter_chunked(1 << 16):
        content += chunk
        if max(len(content), reply.content_length or 0) > limit:
            raise TooLarge(f"It is over the limit of {limit >> 20} MiB.")
    media_type = media_type or ("text/html" if b"<html" in content[:2000].lower() else "text/plain")
    disposition = reply.content_disposition
    name = (disposition.filename if disposition else None) or reply.url.name
    return Downloaded(str(reply.url), media_type, reply.charset or "", name, bytes(content))


@dataclass
class _PinnedResolver(AbstractResolver):
    """Gives the addresses that were checked, since a second lookup could give others."""

    addresses: list[str]

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self.addresses
        ]

    async def close(self) -> None:
        pass
