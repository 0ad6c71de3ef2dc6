"""Find out whether a server is there, without making it do anything."""

import asyncio
from urllib.parse import urlsplit

import aiohttp

from freehold.errors import FreeholdError

_SECONDS = 10


async def reach_url(url: str) -> str:
    """Send OPTIONS and return the host. A webhook can act on any GET, and HEAD runs its code."""
    host = urlsplit(url).netloc
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as http,
            http.options(url, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError) as error:
        raise FreeholdError(f"{host} cannot be reached: {type(error).__name__}.") from error
    if status >= 500 and status != 501:  # With 501 it only says that it does not know OPTIONS.
        raise FreeholdError(f"{host} answered HTTP {status}.")
    return host


async def reach_port(host: str, port: int) -> None:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _SECONDS)
    except OSError as error:
        raise FreeholdError(f"{host} takes no connection on port {port}.") from error
    writer.close()
