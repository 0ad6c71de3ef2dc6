"""Download files, within the limits on size and time."""

import asyncio
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright import async_api as playwright

from freehold.browser.driver.tabs import Tabs
from freehold.browser.pages import DOWNLOADS, Download, PageLimits
from freehold.errors import FreeholdError, TooLarge, Unavailable

_FOLDER = Path(DOWNLOADS)
_DISPOSITION = "content-disposition"


def empty_folder() -> Path:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir()
    return _FOLDER.absolute()


async def discard(file: str) -> None:
    (_FOLDER / file).unlink(missing_ok=True)


def _too_large(limits: PageLimits) -> TooLarge:
    return TooLarge(f"The file is over the limit of {limits.download_mib} MiB.")


def _largest_in_progress() -> int:
    with suppress(FileNotFoundError):
        return max((file.stat().st_size for file in _FOLDER.glob("*.crdownload")), default=0)
    return 0


async def finish(download: playwright.Download, limits: PageLimits) -> Download:
    """Wait for a download to end, and cancel it if it passes a limit."""
    deadline, max_bytes = time.monotonic() + limits.download_seconds, limits.download_mib << 20
    ended = asyncio.create_task(download.failure())
    try:
        while not (await asyncio.wait([ended], timeout=0.05))[0]:
            if _largest_in_progress() > max_bytes:
                raise _too_large(limits)
            if time.monotonic() > deadline:
                raise TooLarge(f"The file took over {limits.download_seconds:g} seconds to come.")
    finally:
        if not ended.done():
            ended.cancel()
            await download.cancel()
    if ended.result():
        raise Unavailable("The download broke off before its end.")
    if (path := await download.path()).stat().st_size > max_bytes:
        await download.delete()
        raise _too_large(limits)
    return Download(download.suggested_filename, path.name)


async def fetch(tabs: Tabs, url: str) -> Download:
    """Download a URL in a page of its own, even if Chromium could show its content."""
    page, limits = await tabs.blank_page(), tabs.limits
    begun: asyncio.Queue[playwright.Download | FreeholdError] = asyncio.Queue()
    page.on("download", begun.put_nowait)
    devtools = await tabs.context.new_cdp_session(page)

    async def as_attachment(event: dict[str, Any]) -> None:
        request, status = {"requestId": event["requestId"]}, event.get("responseStatusCode", 0)
        with suppress(playwright.Error):
            if 300 <= status < 400:
                await devtools.send("Fetch.continueRequest", request)
            elif refusal := _refusal(status, headers := event.get("responseHeaders", []), limits):
                begun.put_nowait(refusal)
                await devtools.send("Fetch.failRequest", request | {"errorReason": "Aborted"})
            else:
                changed = {"responseCode": status, "responseHeaders": _as_attachment(headers)}
                await devtools.send("Fetch.continueResponse", request | changed)

    try:
        devtools.on("Fetch.requestPaused", as_attachment)
        await devtools.send("Fetch.enable", {"patterns": [{"requestStage": "Response"}]})
        try:
            async with asyncio.timeout(limits.load_seconds):
                with suppress(playwright.Error):  # That is how a download ends a navigation.
                    await page.goto(url, wait_until="commit", timeout=0)
                outcome = await begun.get()
        except TimeoutError:
            outcome = Unavailable(f"The site gave no file in {limits.load_seconds:g} seconds.")
        if isinstance(outcome, FreeholdError):
            raise outcome
        return await finish(outcome, limits)
    finally:
        await page.close()


def _header(headers: list[dict[str, str]], name: str) -> str:
    return next((header["value"] for header in headers if header["name"].lower() == name), "")


def _refusal(
    status: int, headers: list[dict[str, str]], limits: PageLimits
) -> FreeholdError | None:
    if not status:
        return Unavailable("The site could not be reached.")
    if status != 200:
        return Unavailable(f"The site answered with the status {status}, and no file.")
    size = _header(headers, "content-length")
    is_too_large = size.isdecimal() and int(size) > limits.download_mib << 20
    return _too_large(limits) if is_too_large else None


def _as_attachment(headers: list[dict[str, str]]) -> list[dict[str, str]]:
    details = _header(headers, _DISPOSITION).partition(";")[2]
    others = [header for header in headers if header["name"].lower() != _DISPOSITION]
    return [*others, {"name": _DISPOSITION, "value": f"attachment;{details}"}]
