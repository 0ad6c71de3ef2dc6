"""Block the requests that send data, such as a POST, from tabs that may only be read."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, Error, Request, Route

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_OUTLIVE_A_PAGE = ("Ping", "Fetch", "XHR")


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
