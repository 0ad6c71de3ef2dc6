"""Search the web, and read a page or a document on it as text."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import webencodings

from freehold.errors import Invalid, TooLarge, Unavailable
from freehold.home import write_atomically
from freehold.knowledge.convert import PACKED, Converter, suffix_of
from freehold.network.egress import Egress
from freehold.research import providers
from freehold.research.download import MAX_PAGE_BYTES, Download, Hops, download
from freehold.research.providers import Hit
from freehold.settings.research import ResearchSettings

Provider = Literal["searxng", "tool", "duckduckgo"]

READ_SECONDS = 120

_KEPT = 16
_OFFICE = {"wordprocessingml": ".docx", "presentationml": ".pptx", "spreadsheetml": ".xlsx"}
_TEXTUAL = ("json", "xml", "yaml", "javascript")


@dataclass(frozen=True)
class Page:
    url: str
    title: str
    text: str


class Research:
    def __init__(
        self, home: Path, settings: ResearchSettings, egress: Egress, converter: Converter
    ) -> None:
        self.settings = settings
        self._switch = home / "switches" / "keyless-search"
        self._egress = egress
        self._converter = converter
        #: By reader and address, so that the parts of a page are of one and the same text.
        self._recent = OrderedDict[tuple[str, str], Page]()

    @property
    def provider(self) -> Provider | None:
        if self.settings.searxng or self.settings.tool:
            return "searxng" if self.settings.searxng else "tool"
        return "duckduckgo" if self._switch.exists() else None

    def set_keyless(self, on: bool) -> None:
        self._switch.parent.mkdir(exist_ok=True)
        if on:
            write_atomically(self._switch, b"")
        else:
            self._switch.unlink(missing_ok=True)

    def require_provider(self) -> None:
        if self.provider is None:
            raise Unavailable(
                "No web search is set up. An admin can switch one on under Admin, Research."
            )

    async def search(self, query: str) -> list[Hit]:
        self.require_provider()
        await self._egress.in_touch()
        if self.settings.searxng:
            return await providers.searxng(self.settings.searxng, query)
        return await providers.duckduckgo(query)

    async def ping(self) -> None:
        """Raise `Outage` while the household's own search server is down."""
        if self.settings.searxng:
            await providers.ping_searxng(self.settings.searxng)

    async def read(self, reader: str, url: str, hops: Hops, *, afresh: bool) -> Page:
        if afresh or (reader, url) not in self._recent:
            got = await download(self._egress, url, hops)
            try:
                self._recent[reader, url] = await asyncio.wait_for(self._page(got), READ_SECONDS)
            except TimeoutError:
                raise TooLarge(f"Reading it took over {READ_SECONDS} seconds.") from None
        self._recent.move_to_end((reader, url))
        while len(self._recent) > _KEPT:
            self._recent.popitem(last=False)
        return self._recent[reader, url]

    async def close(self) -> None:
        self._recent.clear()

    async def check(self) -> str | None:
        if self.provider in (None, "tool"):
            return None
        return f"{self.provider} gave {len(await self.search('weather'))} results"

    async def _page(self, got: Download) -> Page:
        title, suffix = got.name or got.url, _suffix(got)
        if "html" in got.media_type and suffix != ".pdf":
            providers.require_extra("trafilatura")
            page = got.content[:MAX_PAGE_BYTES]
            found = await self._converter.article_of(got.url, got.charset, page)
            heading, _, text = found.partition("\n")
            title = heading or title
        elif suffix in PACKED:
            text = await self._converter.text_of(f"page{suffix}", got.content)
            if len(pages := text.split("\f")) > 1:
                text = "\n".join(f"[Page {n}]\n{page}" for n, page in enumerate(pages, 1))
        elif got.media_type.startswith("text/") or got.media_type.endswith(_TEXTUAL):
            text = webencodings.decode(got.content, webencodings.lookup(got.charset) or "utf-8")[0]
        else:
            raise Invalid(f"That is {got.media_type[:60]}, which cannot be read as text.")
        if not text.strip():
            raise Invalid("It has no text. A page that is made by scripts needs the browser.")
        return Page(got.url, " ".join(title.split())[:200], text.strip())


def _suffix(got: Download) -> str:
    """Many servers send any file as a stream of bytes, and many addresses name no file."""
    if got.content.startswith(b"%PDF-"):
        return ".pdf"
    typed = (suffix for kind, suffix in _OFFICE.items() if kind in got.media_type)
    return "" if "html" in got.media_type else next(typed, suffix_of(got.name))
