"""Block what sends data, such as a POST or a WebSocket, from tabs that may only be read."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from playwright.async_api import BrowserContext, Error, Request, Route

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_OUTLIVE_A_PAGE = ("Ping", "Fetch", "XHR")
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"


async def guard(context: BrowserContext, may_send: Callable[[Request], bool]) -> None:
    allowed_urls: deque[str] = deque(maxlen=1000)

    async def check_request(route: Route, request: Request) -> None:
        with suppress(Error):  # Its page has closed.
            if request.method in _SAFE_METHODS:
                await route.continue_()
            elif may_send(request):
                if not request.is_navigation_request():
                    allowed_urls.append(request.url.partition("#")[0])
                await route.continue_()
            else:
                # With any other reason, Chromium would replace the page with an error page.
                await route.abort("aborted")

    async def block_unchecked(event: dict[str, Any]) -> None:
        """Stop what a closing page sends. It has no frame, so Playwright would let it through."""
        sent, request_id = event["request"], {"requestId": event["requestId"]}
        is_safe = sent["method"] in _SAFE_METHODS or "redirectedRequestId" in event
        was_allowed = not is_safe and sent["url"] in allowed_urls
        if was_allowed:
            allowed_urls.remove(sent["url"])
        with suppress(Error):
            if is_safe or was_allowed:
                await devtools.send("Fetch.continueRequest", request_id)
            else:
                await devtools.send("Fetch.failRequest", request_id | {"errorReason": "Aborted"})

    await context.route("**/*", check_request)
    assert context.browser
    devtools = await context.browser.new_browser_cdp_session()
    devtools.on("Fetch.requestPaused", block_unchecked)
    patterns = [{"resourceType": kind} for kind in _OUTLIVE_A_PAGE]
    await devtools.send("Fetch.enable", {"patterns": patterns})


class WebSocketGate:
    """A proxy for all of Chromium's WebSockets, since Playwright would miss those of a worker."""

    def __init__(self, proxy_port: int) -> None:
        #: Says whether a WebSocket may be opened to this `HOST:PORT`.
        self.may_connect: Callable[[str], bool] = lambda address: False
        self._proxy_port = proxy_port

    async def start(self) -> str:
        """Start listening, and return the flag that tells Chromium of this proxy."""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        main_port, own_port = self._proxy_port, self._server.sockets[0].getsockname()[1]
        # Chromium prefers the `socks` proxy for WebSockets.
        rules = (("http", main_port), ("https", main_port), ("socks", own_port))
        return "--proxy-server=" + ";".join(f"{k}=http://127.0.0.1:{port}" for k, port in rules)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            method, address, _ = head.decode("latin-1").split(" ", 2)
            if method != "CONNECT" or not self.may_connect(address):
                writer.write(_REFUSAL)
                return
            from_proxy, to_proxy = await asyncio.open_connection("127.0.0.1", self._proxy_port)
            to_proxy.write(head)
            await asyncio.gather(_relay(reader, to_proxy), _relay(from_proxy, writer))


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
