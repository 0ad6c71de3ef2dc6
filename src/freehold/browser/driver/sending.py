"""A tab that is only being read may ask for things, and may send nothing."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, Error, Request, Route

_ONLY_ASKS = ("GET", "HEAD", "OPTIONS")
_OUTLIVE_A_PAGE = ("Ping", "Fetch", "XHR")


async def guard(context: BrowserContext, may_send: Callable[[Request], bool]) -> None:
    passed: deque[str] = deque(maxlen=1000)

    async def judge(route: Route, request: Request) -> None:
        with suppress(Error):  # Its page has closed.
            if request.method in _ONLY_ASKS:
                await route.continue_()
            elif may_send(request):
                if not request.is_navigation_request():
                    passed.append(request.url.partition("#")[0])
                await route.continue_()
            else:
                # With this reason the page stays, where another would put an error in its place.
                await route.abort("aborted")

    async def require_judged(event: dict[str, Any]) -> None:
        """Stop what a closing page sends. It has no frame, so Playwright would let it through."""
        sent, which = event["request"], {"requestId": event["requestId"]}
        free = sent["method"] in _ONLY_ASKS or "redirectedRequestId" in event
        if judged := not free and sent["url"] in passed:
            passed.remove(sent["url"])
        with suppress(Error):
            if free or judged:
                await devtools.send("Fetch.continueRequest", which)
            else:
                await devtools.send("Fetch.failRequest", which | {"errorReason": "Aborted"})

    await context.route("**/*", judge)
    assert context.browser
    devtools = await context.browser.new_browser_cdp_session()
    devtools.on("Fetch.requestPaused", require_judged)
    patterns = [{"resourceType": kind} for kind in _OUTLIVE_A_PAGE]
    await devtools.send("Fetch.enable", {"patterns": patterns})
