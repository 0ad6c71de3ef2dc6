"""The services that search the web."""

import importlib.util
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from freehold.errors import Outage, Service, Unavailable

SECONDS = 20
NO_EXTRA = "This needs the extra research. Start Freehold with scripts/run, which installs it."


class WebResult(BaseModel, from_attributes=True):
    url: str | None = Field(None, validation_alias=AliasChoices("url", "href"))
    title: str | None = None
    content: str | None = Field(None, validation_alias=AliasChoices("content", "body"))


class _SearxngReply(BaseModel):
    results: list[WebResult]
    unresponsive_engines: list[list[str]] = []


@asynccontextmanager
async def _request_searxng(url: str, **query: str) -> AsyncIterator[aiohttp.ClientResponse]:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(SECONDS)) as http,
            http.get(url, params=query, allow_redirects=False) as reply,
        ):
            if reply.status in (502, 503, 504):
                raise Outage(f"SearXNG answered HTTP {reply.status}.", Service("search"))
            yield reply
    except (aiohttp.ClientError, TimeoutError) as error:
        message = "SearXNG cannot be reached, or did not answer in time."
        if isinstance(error, aiohttp.ClientSSLError):
            raise Unavailable(message) from error
        is_certain = isinstance(error, aiohttp.ClientConnectorError)
        raise Outage(message, Service("search"), is_certain=is_certain) from error


async def ping_searxng(url: str) -> None:
    """Ask for SearXNG's front page, which sends nothing to its engines."""
    async with _request_searxng(f"{url}/"):
        pass


async def searxng(url: str, query: str) -> list[WebResult]:
    try:
        async with _request_searxng(f"{url}/search", q=query, format="json") as reply:
            advice = {
                403: " Add json to search.formats in its settings.yml.",
                429: " Its limiter allows few of these. Turn it off, or let this machine pass.",
            }
            if reply.status != 200:
                raise Unavailable(
                    f"SearXNG answered HTTP {reply.status}.{advice.get(reply.status, '')}"
                )
            found = _SearxngReply.model_validate_json(await reply.read())
    except ValidationError as error:
        raise Unavailable("research.searxng names something that is not SearXNG.") from error
    if not found.results and found.unresponsive_engines:
        failed = "; ".join(": ".join(pair) for pair in found.unresponsive_engines)
        raise Unavailable(f"SearXNG found nothing, and its engines failed ({failed[:300]}).")
    return [hit for hit in found.results if hit.url]


def duckduckgo(query: str) -> list[WebResult]:
    require_extra("ddgs")
    # The library's main class falls back to other engines, which nobody has agreed to.
    from ddgs.engines.duckduckgo import Duckduckgo
    from ddgs.exceptions import DDGSException

    try:
        found = Duckduckgo(timeout=SECONDS).search(query, region="wt-wt")
    except DDGSException as error:
        raise Unavailable("DuckDuckGo cannot be reached.") from error
    if found is None:
        raise Unavailable("DuckDuckGo refused the search, as it does after many. Try again later.")
    return [WebResult.model_validate(one) for one in found if one.href]


def require_extra(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Unavailable(NO_EXTRA)
