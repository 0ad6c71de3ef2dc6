"""Tools that search the web and read it."""

import asyncio
import io
from typing import ClassVar, Self

from pydantic import Field

from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.ledger.events import Json, PageFetched
from freehold.models import tokens
from freehold.research.download import Hops, web_address
from freehold.tools.content.reading import Find, TextPager
from freehold.tools.tool import Result, Tool, ToolContext

_HITS = 8


class _WebTool(Tool, frozen=True):
    declared_effect = "read"
    grants = frozenset({"research"})
    location: ClassVar = "cloud"


class WebSearch(_WebTool, frozen=True):
    """Search the web."""

    name = "web_search"

    query: str = Field(pattern=r"\S", max_length=500)

    def canonical(self, context: ToolContext) -> Self:
        context.services.research.require_provider()
        return self

    def preview(self, context: ToolContext) -> str:
        return "This query goes to a search engine."

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.of_untrusted("a web search")

    async def run(self, context: ToolContext) -> Result:
        hits = (await context.services.research.search(self.query))[:_HITS]
        lines = (
            f"{_line(h.title, 150)}\n{_line(h.url, 1000)}\n{_line(h.content, 300)}".strip()
            for h in hits
        )
        listed = tokens.head("\n\n".join(lines), context.room)
        return Result(f"{listed}\n\n[Fetch a page before you cite it.]" if hits else "No results.")


class Fetch(_WebTool, frozen=True):
    """Read a web page or PDF as text."""

    name = "fetch"
    timeout_seconds = 180
    visits: ClassVar = ("url",)
    sends: ClassVar = ("url",)
    destinations: ClassVar = ("url",)

    url: str = Field(min_length=1, max_length=4000)
    find: Find = ""
    offset: int = Field(0, ge=0)

    def canonical(self, context: ToolContext) -> Self:
        web_address(self._full_url)
        return self

    def preview(self, context: ToolContext) -> str:
        return f"{web_address(self._full_url).raw_host} gets this whole address."

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.of_untrusted(f"the page {self.url}")

    async def run(self, context: ToolContext) -> Result:
        hops: Hops = []
        try:
            page = await context.services.research.read(
                context.chat_id, self._full_url, hops, context.transcribe, refresh=not self.offset
            )
        except FreeholdError as error:
            return Result(str(error), "error", facts=hops)
        content = io.BytesIO(page.text.replace("\0", "").encode(errors="replace"))
        pager = TextPager(content, context.room)
        part = await asyncio.to_thread(pager.show, self.offset, self.find)
        text = f"{page.title}\nCite it as: {page.url}\n\n{part}"
        fetched = PageFetched(url=page.url, title=page.title)
        return Result(text, facts=[*hops, fetched], omissions=page.omissions)

    @property
    def _full_url(self) -> str:
        """The URL, with https:// in front if it has no scheme."""
        return self.url.strip() if "://" in self.url[:20] else f"https://{self.url.strip()}"


def redirect_web_search(context: ToolContext, name: str, arguments: Json) -> tuple[str, Json]:
    """Redirect `web_search` to a tool server's tool, if the settings name one."""
    settings = context.services.research.settings
    if name != WebSearch.name or not settings.tool:
        return name, arguments
    context.owner.require("research")
    return settings.tool, {settings.argument: WebSearch.parse(arguments).query}


def _line(text: str | None, most: int) -> str:
    return " ".join((text or "").split())[:most]
