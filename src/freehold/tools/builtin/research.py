"""Tools that search the web and read it."""

import asyncio
import io
from typing import Self

from pydantic import Field

from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.ledger.events import HostReached, Json, PageFetched
from freehold.models import tokens
from freehold.research.download import Hops, web_address
from freehold.tools.content.reading import Find, Reading
from freehold.tools.tool import Result, Tool, ToolContext

_HITS = 8


class _OnTheWeb(Tool, frozen=True):
    declared_effect = "read"
    grants = frozenset({"research"})

    @property
    def location(self) -> str:
        return "cloud"


class WebSearch(_OnTheWeb, frozen=True):
    """Search the web."""

    name = "web_search"

    query: str = Field(pattern=r"\S", max_length=500)

    def canonical(self, context: ToolContext) -> Self:
        context.services.research.require_provider()
        return self

    def preview(self, context: ToolContext) -> str:
        return "This query goes to a search engine."

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.having_read("a web search")

    async def run(self, context: ToolContext) -> Result:
        hits = (await context.services.research.search(self.query))[:_HITS]
        lines = (
            f"{_line(h.title, 150)}\n{_line(h.url, 1000)}\n{_line(h.content, 300)}".strip()
            for h in hits
        )
        listed = tokens.head("\n\n".join(lines), context.room)
        return Result(f"{listed}\n\n[Fetch a page before you cite it.]" if hits else "No results.")


class Fetch(_OnTheWeb, frozen=True):
    """Read a web page or PDF as text."""

    name = "fetch"
    timeout_seconds = 180

    url: str = Field(min_length=1, max_length=4000)
    find: Find = ""
    offset: int = Field(0, ge=0)

    @property
    def visits(self) -> list[str]:
        return ["url"]

    @property
    def sends(self) -> list[str]:
        return ["url"]

    @property
    def destinations(self) -> list[str]:
        return ["url"]

    def canonical(self, context: ToolContext) -> Self:
        web_address(self._whole)
        return self

    def preview(self, context: ToolContext) -> str:
        return f"{web_address(self._whole).raw_host} gets this whole address."

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.having_read(f"the page {self.url}")

    async def run(self, context: ToolContext) -> Result:
        hops: Hops = []
        try:
            page = await context.services.research.read(
                context.chat_id, self._whole, hops, context.transcribe, afresh=not self.offset
            )
        except FreeholdError as error:
            return Result(str(error), "error", facts=_reached(hops))
        content = io.BytesIO(page.text.replace("\0", "").encode(errors="replace"))
        part = await asyncio.to_thread(Reading(content, context.room).show, self.offset, self.find)
        text = f"{page.title}\nCite it as: {page.url}\n\n{part}"
        fetched = PageFetched(url=page.url, title=page.title)
        return Result(text, facts=[*_reached(hops), fetched], omissions=page.omissions)

    @property
    def _whole(self) -> str:
        """People write example.org, and mean it."""
        return self.url.strip() if "://" in self.url[:20] else f"https://{self.url.strip()}"


def through_a_server(context: ToolContext, name: str, arguments: Json) -> tuple[str, Json]:
    """Where a tool server searches, its tool is the real one, which policy and people see."""
    settings = context.services.research.settings
    if name != WebSearch.name or not settings.tool:
        return name, arguments
    context.owner.require("research")
    return settings.tool, {settings.argument: WebSearch.parse(arguments).query}


def _reached(hops: Hops) -> list[HostReached]:
    return [HostReached(host=host, port=port, addresses=found) for host, port, found in hops]


def _line(text: str | None, most: int) -> str:
    return " ".join((text or "").split())[:most]


TOOLS: list[type[Tool]] = [WebSearch, Fetch]
