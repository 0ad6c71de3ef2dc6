"""Search the web, and read a page or a document on it as text."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import webencodings

from freehold.errors import Invalid, TooLarge, Unavailable
from freehold.network.egress import Egress
from freehold.reader.extraction import Transcribe
from freehold.reader.reader import FileReader, parser_for
from freehold.research import providers
from freehold.research.download import MAX_PAGE_BYTES, Downloaded, Hops, download
from freehold.research.providers import WebResult
from freehold.settings import Settings

Provider = Literal["searxng", "tool", "duckduckgo"]

READ_SECONDS = 120

_CACHED_PAGES = 16
_THE_REST = "the rest, which would take too long"


@dataclass(frozen=True)
class WebPage:
    url: str
    title: str
    text: str
    omissions: Sequence[str] = ()


class Research:
    def __init__(self, settings: Settings, egress: Egress, files: FileReader) -> None:
        self.settings, self._is_keyless = settings.research, settings.keyless_search
        self._egress = egress
        self._files = files
        #: Pages are cached by chat and address, so that all parts come from the same text.
        self._recent = OrderedDict[tuple[str, str], WebPage]()

    @property
    def provider(self) -> Provider | None:
        if self.settings.searxng:
            return "searxng"
        if self.settings.tool:
            return "tool"
        return "duckduckgo" if self._is_keyless else None

    def require_provider(self) -> None:
        if self.provider is None:
            raise Unavailable(
                "No web search is set up. An admin can switch one on under Admin, Research."
            )

    async def search(self, query: str) -> list[WebResult]:
        self.require_provider()
        await self._egress.wait_for_lease()
        if self.settings.searxng:
            return await providers.searxng(self.settings.searxng, query)
        return await asyncio.to_thread(providers.duckduckgo, query)

    async def ping(self) -> None:
        """Raise `Outage` while the household's own search server is down."""
        if self.settings.searxng:
            await providers.ping_searxng(self.settings.searxng)

    async def read(
        self, chat_id: str, url: str, hops: Hops, transcribe: Transcribe, *, refresh: bool
    ) -> WebPage:
        if refresh or (chat_id, url) not in self._recent:
            file = await download(self._egress, url, hops)
            try:
                self._recent[chat_id, url] = await asyncio.wait_for(
                    self._page(file, transcribe), READ_SECONDS
                )
            except TimeoutError:
                raise TooLarge(f"Reading it took over {READ_SECONDS} seconds.") from None
        self._recent.move_to_end((chat_id, url))
        while len(self._recent) > _CACHED_PAGES:
            self._recent.popitem(last=False)
        return self._recent[chat_id, url]

    async def check(self) -> str | None:
        if self.provider in (None, "tool"):
            return None
        return f"{self.provider} gave {len(await self.search('weather'))} results"

    async def _page(self, file: Downloaded, transcribe: Transcribe) -> WebPage:
        title, name = file.name or file.url, _name_of(file)
        parser, declared = parser_for(name, file.content), webencodings.lookup(file.charset)
        omissions: list[str] = []
        if parser == "html":
            providers.require_extra("trafilatura")
            page = file.content[:MAX_PAGE_BYTES]
            articles = self._files.run(
                name, page, "article.extract", url=file.url, charset=file.charset
            )
            [found] = [article async for article in articles]
            title, text = found["title"] or title, found["article"]
        elif parser == "text" and declared:
            text = webencodings.decode(file.content, declared)[0]
        else:
            read = await self._files.read(
                name, file.content, transcribe, lambda size, seconds: seconds > READ_SECONDS / 2
            )
            text, omissions = read.text, read.omissions
            if not read.is_whole:
                text, omissions = f"{text}\n[Not read: {_THE_REST}]", [*omissions, _THE_REST]
        if not text.strip():
            raise Invalid("It has no text. A page that is made by scripts needs the browser.")
        return WebPage(file.url, " ".join(title.split())[:200], text.strip(), omissions)


def _name_of(file: Downloaded) -> str:
    """Name a download by its type, since many addresses name no file or name a script."""
    if "html" in file.media_type:
        return "page.html"
    return {"message/rfc822": "page.eml", "text/plain": "page.txt"}.get(file.media_type, file.name)
