"""The browser's tabs, which job owns each, and whether each may send data."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from playwright import async_api
from playwright.async_api import TimeoutError as PlaywrightTimeout

from freehold.browser.pages import NO_PAGE, PageLimits, site_of
from freehold.errors import NotFound, TooLarge, Unavailable

MAX_TABS, MAX_TABS_OF_A_JOB = 24, 6
MAX_PAGE_MIB = 16

_QUIET_SECONDS, _MAX_SETTLING_SECONDS = 0.25, 2
#: A tab that turns out to be empty, or is blocked, never appears.
_MAX_OPENING_SECONDS = 15
_IS_A_FILE = "That is a file, not a page. Get it with the action download."
_NO_ROUTE = ("ERR_TUNNEL_CONNECTION_FAILED", "ERR_HTTP_RESPONSE_CODE_FAILURE")


def reason_of(error: async_api.Error) -> str:
    """Return an error's message without Playwright's name for the call and its log."""
    first = error.message.partition("\n")[0]
    return f"The browser says: {(first.partition(': ')[2] or first)[:300]}"


def _host_and_port(url: str) -> tuple[str | None, int]:
    parts = urlsplit(url)
    return parts.hostname, parts.port or (443 if parts.scheme in ("wss", "https") else 80)


class Tab:
    def __init__(self, number: int, job: str, page: async_api.Page, limits: PageLimits) -> None:
        self.id, self.job, self.page, self.limits = number, job, page, limits
        self.last_used = time.monotonic()
        #: This is set by an approved action or by the owner, until the model navigates elsewhere.
        self.may_send = False
        #: The sites to which the tab was stopped from sending data.
        self.blocked_sites: set[str] = set()
        #: The host and port of each WebSocket that it was allowed, until that one connects.
        self.connecting: deque[tuple[str | None, int]] = deque(maxlen=100)
        #: Messages about the tab that have not been shown to the model yet.
        self.notes: list[str] = []
        #: Whether the page came in reply to a `POST`, which a reload would repeat.
        self.is_form_response = False
        self.wants_download = False
        self.download: async_api.Download | None = None
        self.too_large = False
        #: The latest action, the dialog that was dismissed during it, and one that it may accept.
        self._action: object = None
        self._dismissed_dialog: str | None = None
        self._dialog_to_accept: str | None = None
        #: How many tabs it has begun to open. Each appears only once its server has answered.
        self.opening = 0
        self._navigation_url = ""
        self._requests: set[async_api.Request] = set()
        self._last_activity = 0.0
        self._received: dict[str, int] = {}

    async def watch(self) -> None:
        page = self.page
        page.set_default_timeout(self.limits.load_seconds * 1000)
        page.on("dialog", self._on_dialog)
        page.on("download", self._on_download)
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfinished", self._on_request_end)
        page.on("requestfailed", self._on_request_end)
        page.on("crash", lambda _: self.close())
        await page.route_web_socket("**/*", self._on_websocket)
        devtools = await page.context.new_cdp_session(page)
        devtools.on("Network.responseReceived", self._start_counting)
        devtools.on("Network.dataReceived", self._count_bytes)
        devtools.on("Page.windowOpen", self._on_window_open)
        await devtools.send("Network.enable", {"maxTotalBufferSize": 0})
        await devtools.send("Page.enable")

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """Close the page if the block takes too long. Playwright puts no limit on a script."""
        try:
            async with asyncio.timeout(self.limits.load_seconds):
                yield
        except (TimeoutError, PlaywrightTimeout) as error:
            await self.close()
            self.require_not_too_large()
            raise Unavailable("The page does not answer, and was closed.") from error

    def begin_action(self, action: object) -> None:
        """Start an action. Only a repeat of the previous one accepts the dialog that it raised."""
        is_repeat = action and action == self._action
        self._dialog_to_accept = self._dismissed_dialog if is_repeat else None
        self._action, self._dismissed_dialog = action, None

    async def go(self, url: str) -> None:
        self.blocked_sites.clear()
        try:
            reply = await self.page.goto(url, wait_until="commit")
        except PlaywrightTimeout as error:
            await self.close()
            seconds = self.limits.load_seconds
            raise Unavailable(f"The site gave no answer in {seconds:g} seconds.") from error
        except async_api.Error as error:
            if "Download is starting" in error.message:
                self.note(_IS_A_FILE)
                return
            self.require_not_too_large()
            if "ERR_ABORTED" not in error.message:
                await self.close()  # Chromium's page of errors can hold up the next navigation.
            if any(sign in error.message for sign in _NO_ROUTE):
                raise Unavailable(
                    f"{site_of(self._navigation_url)} gave no page. It is down, or it is not "
                    "public and not in [network] allow_hosts."
                ) from error
            raise
        if reply and not reply.ok:
            self.note(f"The site answered with the status {reply.status}.")
        if reply and reply.headers.get("content-type", "").startswith("application/pdf"):
            self.note(_IS_A_FILE)

    async def settle(self) -> None:
        """Wait for the page to load, and briefly for what its scripts then ask for."""
        self._last_activity = began = time.monotonic()
        while (now := time.monotonic()) < began + _MAX_SETTLING_SECONDS:
            if not self._requests and now > self._last_activity + _QUIET_SECONDS:
                break
            await asyncio.sleep(0.05)
        deadline = began + self.limits.load_seconds
        while self.opening > 0 and time.monotonic() < min(deadline, began + _MAX_OPENING_SECONDS):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self.opening = 0
        while self._navigating() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if self._navigating() and not self.page.is_closed():
            devtools = await self.page.context.new_cdp_session(self.page)
            await devtools.send("Page.stopLoading")
            await devtools.detach()
            self._requests.clear()
            self.note(
                f"The page was still loading after {self.limits.load_seconds:g} seconds, and was "
                "stopped. This is what had come."
            )

    def _navigating(self) -> bool:
        return not self.page.is_closed() and any(map(self._is_main_navigation, self._requests))

    def _is_main_navigation(self, request: async_api.Request) -> bool:
        return request.is_navigation_request() and request.frame == self.page.main_frame

    def require_not_too_large(self) -> None:
        if self.too_large:
            raise TooLarge(f"The page is over the limit of {MAX_PAGE_MIB} MiB, and was closed.")

    def note(self, text: str) -> None:
        self.notes = [*dict.fromkeys([*self.notes, text])][-5:]

    async def close(self) -> None:
        self.may_send = False
        with suppress(async_api.Error):
            await self.page.close()

    def _on_window_open(self, event: dict[str, Any]) -> None:
        self.opening += 1

    def _on_request(self, request: async_api.Request) -> None:
        if self._is_main_navigation(request):
            self._navigation_url = request.url
            self._requests.clear()
        self._requests.add(request)

    def _on_response(self, reply: async_api.Response) -> None:
        if self._is_main_navigation(reply.request):
            # After a download or an empty response, the old page stays.
            disposition = reply.headers.get("content-disposition", "").lower()
            if not (disposition.startswith("attachment") or reply.status in (204, 205)):
                self.is_form_response = reply.request.method == "POST"

    def _on_request_end(self, request: async_api.Request) -> None:
        self._requests.discard(request)
        self._last_activity = time.monotonic()

    def _start_counting(self, event: dict[str, Any]) -> None:
        if event["type"] == "Document":
            self._received = dict([*self._received.items()][-50:]) | {event["requestId"]: 0}

    async def _count_bytes(self, event: dict[str, Any]) -> None:
        if (request := event["requestId"]) in self._received and not self.too_large:
            self._received[request] += event["dataLength"]
            if self._received[request] > MAX_PAGE_MIB << 20:
                self.too_large = True
                await self.close()

    async def _on_dialog(self, dialog: async_api.Dialog) -> None:
        """Close a dialog, which would freeze its page. Say no at first, and yes on a repeat."""
        asks, again = dialog.type == "confirm", ""
        agreed = dialog.type == "beforeunload"
        if asks and self.may_send and dialog.message == self._dialog_to_accept:
            agreed, self._dialog_to_accept = True, None
        elif asks:
            self._dismissed_dialog = dialog.message
            again = " It was told no. To say yes, do the same again."
        if not agreed:
            # The text is not escaped and its spaces are collapsed, so typed values can be masked.
            self.note(f'The page said "{" ".join(dialog.message[:2000].split())}".{again}')
        with suppress(async_api.Error):
            await (dialog.accept() if agreed else dialog.dismiss())

    async def _on_download(self, download: async_api.Download) -> None:
        self.opening = 0  # The tab, if there was one, was only for this.
        if self.wants_download and self.download is None:
            self.download = download
        else:
            with suppress(async_api.Error):
                await download.cancel()

    async def _on_websocket(self, socket: async_api.WebSocketRoute) -> None:
        if self.may_send:
            self.connecting.append(_host_and_port(socket.url))
            socket.connect_to_server()
        else:
            self.blocked_sites.add(site_of(socket.url.replace("ws", "http", 1)))
            await socket.close()


class Tabs:
    def __init__(self, context: async_api.BrowserContext, limits: PageLimits) -> None:
        self.context, self.limits = context, limits
        #: Each job does one thing at a time.
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tabs: list[Tab] = []
        self._numbers = itertools.count(1)
        # Chromium starts with a blank page, and a new one costs a process.
        self._spare = context.pages[:1]

    @property
    def all(self) -> list[Tab]:
        self._tabs = [tab for tab in self._tabs if not tab.page.is_closed()]
        return self._tabs

    def of_job(self, job: str) -> list[Tab]:
        return [tab for tab in self.all if tab.job == job]

    def current(self, job: str) -> Tab:
        if not (tabs := self.of_job(job)):
            raise NotFound(NO_PAGE)
        return max(tabs, key=lambda tab: tab.last_used)

    def numbered(self, number: int, job: str | None = None) -> Tab:
        for tab in self.all:
            if tab.id == number and job in (None, tab.job):
                return tab
        raise NotFound(f"There is no tab {number}.")

    async def new(self, job: str) -> Tab:
        if len(self.of_job(job)) >= MAX_TABS_OF_A_JOB:
            raise TooLarge(f"{MAX_TABS_OF_A_JOB} tabs are open, which is the limit. Close one.")
        return await self._add(job, await self.blank_page())

    async def blank_page(self) -> async_api.Page:
        return self._spare.pop() if self._spare else await self.context.new_page()

    async def _add(self, job: str, page: async_api.Page, *, may_send: bool = False) -> Tab:
        self._tabs.append(tab := Tab(next(self._numbers), job, page, self.limits))
        tab.may_send = may_send
        page.on("popup", lambda popup: self._on_popup(tab, popup))
        await tab.watch()
        if len(self.all) > MAX_TABS:
            await min(self.all, key=lambda tab: tab.last_used).close()
        return tab

    async def _on_popup(self, opener: Tab, page: async_api.Page) -> None:
        with suppress(async_api.Error):
            if opener.may_send and len(self.of_job(opener.job)) < MAX_TABS_OF_A_JOB:
                await self._add(opener.job, page, may_send=True)
            else:
                opener.note(f"The page tried to open a tab at {page.url[:500]}")
                await page.close()
        opener.opening = max(0, opener.opening - 1)

    def may_connect(self, address: str) -> bool:
        """Return whether a WebSocket may be opened to this `HOST:PORT`.

        Chromium does not say whose it is. Unless a tab has announced it, it is taken for a
        worker's, and every tab that has a worker must be allowed to send.
        """
        wanted = _host_and_port(f"//{address}")
        for tab in self.all:
            if tab.may_send and wanted in tab.connecting:
                tab.connecting.remove(wanted)
                return True
        with_workers = [tab for tab in self.all if tab.page.workers]
        read_only = [tab for tab in with_workers if not tab.may_send]
        for tab in read_only:
            scheme = urlsplit(tab.page.url).scheme
            tab.blocked_sites.add(site_of(f"{scheme}://{address}") or address)
        return bool(with_workers) and not read_only

    def may_send(self, request: async_api.Request) -> bool:
        senders = self._senders(request)
        if any(tab.may_send for tab in senders):
            return True
        for tab in senders:
            tab.blocked_sites.add(site_of(request.url))
        return False

    def _senders(self, request: async_api.Request) -> list[Tab]:
        try:
            return [tab for tab in self.all if tab.page == request.frame.page]
        except async_api.Error:
            # A form that opens a new tab sends before that tab exists.
            acting = [tab for tab in self.all if self.locks[tab.job].locked()]
            return [tab for tab in acting if site_of(tab.page.url) == request.headers.get("origin")]
