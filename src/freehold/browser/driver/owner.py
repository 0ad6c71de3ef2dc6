"""The actions that the owner can take in a tab: see it, click and type."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from playwright.async_api import Error, Page

from freehold.browser.driver.profile import UserProfile
from freehold.browser.driver.reading import PASSWORD, TYPED
from freehold.browser.driver.tabs import Tab, Tabs
from freehold.browser.pages import OpenTab
from freehold.errors import FreeholdError

_SECRET = '[autocomplete*="cc-" i], [autocomplete="one-time-code" i]'
_FOCUSED = f"""() => {{
  let field = document.activeElement;
  while (field?.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
  if (!field?.matches(":read-write")) return null;
  const password = field.matches('{PASSWORD}');
  field.setAttribute("{TYPED}", password ? "password" : "");
  return [String(field.value ?? ""), password || field.matches('{_SECRET}')];
}}"""
_MARK_EACH = f"""() => {{
  const mark = (event) => {{
    const field = event.composedPath()[0];
    if (field.matches?.(":read-write"))
      field.setAttribute("{TYPED}", field.matches('{PASSWORD}') ? "password" : "");
  }};
  const until = new AbortController();
  for (const name of ["focusout", "input"])
    addEventListener(name, mark, {{ capture: true, signal: until.signal }});
  return until;
}}"""
_EDITS = ("Backspace", "Delete")
_TITLE_SECONDS = 0.5


class OwnerActions:
    def __init__(self, tabs: Tabs, profile: UserProfile) -> None:
        self._tabs, self._profile = tabs, profile
        #: The keys typed in the current field, its recorded values, and whether it is secret.
        self._keys = ""
        self._recorded: list[str] = []
        self._is_secret = False
        self.commands: dict[str, Callable[..., Awaitable[Any]]] = {
            "settle": self._wait_for_agent,
            "list": self._list,
            "screen": self._screen,
            "open": self._open,
            "input": self._input,
        }

    async def _wait_for_agent(self) -> None:
        for lock in [*self._tabs.locks.values()]:
            async with lock:
                pass

    async def _list(self) -> list[OpenTab]:
        async def describe(tab: Tab) -> OpenTab:
            title = ""
            with suppress(Error, TimeoutError):
                title = await asyncio.wait_for(tab.page.title(), _TITLE_SECONDS)
            return OpenTab(tab.id, tab.job, tab.page.url[:2000], title[:200], " ".join(tab.notes))

        latest_first = sorted(self._tabs.all, key=lambda tab: -tab.last_used)
        return await asyncio.gather(*map(describe, latest_first))

    def _hand_to_owner(self, tab: Tab) -> None:
        tab.may_send = True
        tab.blocked_sites.clear()
        self._profile.note_visit(tab.page.url)

    async def _screen(self, tab: int, held: bool) -> str:
        shown = self._tabs.numbered(tab)
        if held and shown.may_send:
            self._profile.note_visit(shown.page.url)  # Signing in can end on another site.
        image = await shown.page.screenshot(type="jpeg", quality=70, caret="initial")
        return base64.b64encode(image).decode()

    async def _open(self, url: str) -> int:
        self._hand_to_owner(tab := await self._tabs.new(""))
        try:
            await tab.go(url)
        except (Error, FreeholdError):
            await tab.close()
            raise
        await tab.settle()
        tab.require_not_too_large()
        self._hand_to_owner(tab)
        return tab.id

    async def _input(self, tab: int, kind: str, **details: Any) -> None:
        target = self._tabs.numbered(tab)
        if kind == "close":
            return await target.close()
        async with self._tabs.locks[target.job], asyncio.timeout(target.limits.load_seconds):
            self._hand_to_owner(target)
            if kind != "scroll":
                target.begin_action(kind)
            target.notes, target.last_used = [], time.monotonic()
            if kind == "text" or (kind == "key" and details["key"] in _EDITS):
                return await self._type(target.page, details.get("text"), details.get("key", ""))
            if kind != "scroll":
                self._keys, self._recorded, self._is_secret = "", [], False
            return await _act(target.page, kind, details)

    async def _type(self, page: Page, text: str | None, key: str) -> None:
        # The page can move the focus with each character, or leave with the last one.
        self._keys = self._keys + text if text else self._keys[:-1]
        await self._remember_typed(page)
        if not text:
            await page.keyboard.press(key)
        elif len(text) > 100:
            await page.keyboard.insert_text(text)
        else:
            async with _marking_typed_fields(page):
                await page.keyboard.type(text)
        await self._remember_typed(page)

    async def _remember_typed(self, page: Page) -> None:
        """Remember the keystrokes and the field's value, since a page may add spaces or dashes."""
        values, found = {self._keys}, False
        for frame in page.frames:
            with suppress(Error):
                if focused := await frame.evaluate(_FOCUSED):
                    found = True
                    values.add(focused[0])
                    self._is_secret |= focused[1]
        # If no focused field was found, the keys may be a password too.
        self._is_secret |= not (found or self._recorded)
        earlier, self._recorded = self._recorded, [value for value in values if value]
        self._profile.note_typed(self._recorded, earlier, secret=self._is_secret)


@asynccontextmanager
async def _marking_typed_fields(page: Page) -> AsyncIterator[None]:
    """Mark every field that the typing passes through. A code often has one for each digit."""
    listening = []
    for frame in page.frames:
        with suppress(Error):
            listening.append(await frame.evaluate_handle(_MARK_EACH))
    yield
    for until in listening:
        with suppress(Error):
            await until.evaluate("(until) => until.abort()")


async def _act(page: Page, kind: str, details: dict[str, Any]) -> None:
    match kind:
        case "click":
            await page.mouse.click(details["x"], details["y"])
        case "drag":
            await page.mouse.move(details["x"], details["y"])
            await page.mouse.down()
            await page.mouse.move(details["to_x"], details["to_y"], steps=20)
            await page.mouse.up()
        case "scroll":
            await page.mouse.move(details["x"], details["y"])
            await page.mouse.wheel(details["right"], details["down"])
        case "key":
            await page.keyboard.press(details["key"])
        case "back":
            await page.go_back(wait_until="commit")
        case "reload":
            await page.reload(wait_until="commit")
