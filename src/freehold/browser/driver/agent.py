"""The actions that a model can take in its job's tabs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from playwright.async_api import Error, Locator
from playwright.async_api import TimeoutError as PlaywrightTimeout

from freehold.browser.driver import downloads
from freehold.browser.driver.profile import UserProfile, hide
from freehold.browser.driver.reading import (
    PASSWORD,
    PageReading,
    locator_for,
    read_page,
    screenshot_of,
)
from freehold.browser.driver.tabs import Tab, Tabs, reason_of
from freehold.browser.pages import HEIGHT, NO_PASSWORDS, WIDTH, Download, Element, View
from freehold.errors import Conflict, FreeholdError, Invalid, NotFound, Unanswered, Unavailable

_CHANGED = "Not done: the page has changed since you saw it. Take a new snapshot."
_READY_MILLISECONDS = 3000
_TAKES_A_PASSWORD = f"""(element) =>
  [element, element.closest("label")?.control].some((field) => field?.matches('{PASSWORD}'))"""
_OPTIONS = "(list) => [...(list.options ?? [])].map((option) => option.label)"
# The outline is an animation, so that it changes none of the page's attributes.
_OUTLINE = """(element) => {
  element.scrollIntoView({ block: "center", behavior: "instant" });
  const outline = { outline: "4px solid #d6006c", outlineOffset: "3px" };
  return element.animate([outline, outline], 60000);
}"""


class AgentActions:
    def __init__(self, tabs: Tabs, profile: UserProfile) -> None:
        self._tabs, self._profile = tabs, profile
        actions: dict[str, Callable[..., Awaitable[Any]]] = {
            "navigate": self._navigate,
            "snapshot": self._view,
            "follow": self._follow,
            "operate": self._operate,
            "unblock": self._unblock,
            "scroll": self._scroll,
            "wait": self._wait,
            "tabs": self._switch,
            "close": self._close,
            "screenshot": self._screenshot,
            "picture": self._picture,
            "download": self._download,
        }
        self.commands: dict[str, Callable[..., Awaitable[Any]]] = {
            name: partial(self._locked, step) for name, step in actions.items()
        }
        self.commands |= {"discard": downloads.discard, "check": self._check}

    async def _locked(self, step: Callable[..., Awaitable[Any]], job: str, **details: Any) -> Any:
        async with self._tabs.locks[job]:
            return await step(job, **details)

    async def _read(self, tab: Tab) -> PageReading:
        async with tab.time_limit():
            try:
                return await read_page(tab, self._profile)
            except Error:
                tab.require_not_too_large()
                await tab.settle()  # It went somewhere else while it was being read.
                return await read_page(tab, self._profile)

    async def _view(self, job: str, tab: Tab | None = None) -> View:
        tab = tab or self._tabs.current(job)
        return self._with_notes(tab, await self._read(tab))

    def _with_notes(self, tab: Tab, reading: PageReading) -> View:
        notes, tab.notes = [hide(reading.hidden, note) for note in tab.notes], []
        if tab.blocked_sites:
            sites = ", ".join(sorted(tab.blocked_sites)[:3])
            notes.append(
                f"The page was kept from sending data to {sites}. "
                "Only if it does not work without, use the action unblock."
            )
        if len(tabs := self._tabs.of_job(tab.job)) > 1:
            listed = (f"{one.id} {reading.address(one.page.url)[:200]}" for one in tabs)
            notes.append(f"This is tab {tab.id}. The tabs: {' , '.join(listed)}")
        reading.view.notes = notes
        return reading.view

    async def _navigate(self, job: str, url: str, new: bool = False) -> View:
        needs_tab = new or not self._tabs.of_job(job)
        tab = await self._tabs.new(job) if needs_tab else self._tabs.current(job)
        tab.may_send, tab.last_used = False, time.monotonic()
        tab.begin_action(None)
        await tab.go(url)
        await tab.settle()
        return await self._view(job, tab)

    async def _recheck(self, job: str, page: str, ref: str, element: dict[str, Any]) -> PageReading:
        """Read the page again, and raise if the element has changed since the call was judged."""
        reading = await self._read(self._tabs.current(job))
        if reading.view.url != page or reading.view.elements.get(ref) != Element(**element):
            raise Conflict(_CHANGED)
        return reading

    async def _follow(self, job: str, **target: Any) -> View:
        """Go to a link's address. A click would run the link's script, which could do anything."""
        return await self._navigate(job, (await self._recheck(job, **target)).links[target["ref"]])

    async def _operate(
        self, job: str, action: str, text: str, enter: bool, approved: bool, **target: Any
    ) -> View:
        reading, tab = await self._recheck(job, **target), self._tabs.current(job)
        if reading.view.guarded and not approved:
            raise Conflict(_CHANGED)
        control = locator_for(tab.page, target["ref"])
        async with tab.time_limit():
            steps = await self._prepare(control, action, text, enter)
        tab.begin_action((action, text, enter, target))
        tab.may_send, tab.wants_download, tab.download = approved, approved, None
        if approved:
            tab.blocked_sites.clear()
        try:
            async with asyncio.timeout(3 * tab.limits.load_seconds):
                for step in steps:
                    await step()
                await tab.settle()
                if action == "download" and approved and not tab.download:
                    with suppress(PlaywrightTimeout):
                        await tab.page.wait_for_event("download")
        except (Error, TimeoutError) as error:
            if not tab.page.is_closed():
                reason = reason_of(error) if isinstance(error, Error) else "The page hung."
                raise Unanswered(self._profile.hide(reason)) from error
        finally:
            tab.wants_download = False
        return await self._view_after(job, tab)

    async def _prepare(
        self, control: Locator, action: str, text: str, enter: bool
    ) -> list[Callable[[], Awaitable[Any]]]:
        """Return the action's steps. Every refusal happens here, before anything has been done."""
        try:
            if action == "type":
                if await control.evaluate(_TAKES_A_PASSWORD):
                    raise Invalid(NO_PASSWORDS)
                if not await control.is_editable():
                    raise Invalid("That field cannot be changed.")
                fill = partial(control.fill, text)
                return [fill, partial(control.press, "Enter")] if enter else [fill]
            if action == "select":
                if text not in await control.evaluate(_OPTIONS):
                    raise Invalid("It has no such option. If it is not a plain list, click it.")
                return [partial(control.select_option, label=text)]
            await control.click(trial=True, timeout=_READY_MILLISECONDS)
        except PlaywrightTimeout as error:
            raise Conflict("Not done: it is disabled, or something covers it.") from error
        return [partial(control.click, no_wait_after=True)]

    async def _view_after(self, job: str, tab: Tab) -> View:
        """Return the view after an action. It never fails, or the model would repeat the action."""
        try:
            tab.require_not_too_large()
            current = self._tabs.current(job)
            if current is not tab:
                await current.settle()
            view = await self._view(job, current)
        except (FreeholdError, Error) as error:
            reason = reason_of(error) if isinstance(error, Error) else str(error)
            note = f"It was done, but what came of it cannot be shown. {self._profile.hide(reason)}"
            view = View("about:blank", signed_in=True, notes=[note])
        download, tab.download = tab.download, None
        if download:
            try:
                view.download = self._with_masked_name(await downloads.finish(download, tab.limits))
            except FreeholdError as error:
                view.notes.append(f"It was done, but its file was not kept. {error}")
        return view

    def _with_masked_name(self, download: Download) -> Download:
        return Download(self._profile.hide(download.name), download.file)

    async def _unblock(self, job: str, page: str) -> View:
        tab = self._tabs.current(job)
        if (await self._read(tab)).view.url != page:
            raise Conflict(_CHANGED)
        if tab.is_form_response:
            raise Conflict("Not done: loading this page again would send its form a second time.")
        tab.begin_action(None)
        tab.may_send = True
        tab.blocked_sites.clear()
        try:
            await tab.page.reload(wait_until="commit")
            await tab.settle()
        except Error as error:
            raise Unanswered(self._profile.hide(reason_of(error))) from error
        return await self._view_after(job, tab)

    async def _scroll(self, job: str) -> View:
        tab = self._tabs.current(job)
        async with tab.time_limit():
            await tab.page.mouse.move(WIDTH / 2, HEIGHT / 2)
            await tab.page.mouse.wheel(0, HEIGHT * 0.9)
        await tab.settle()
        return await self._view(job)

    async def _wait(self, job: str, text: str, seconds: float) -> View:
        """Wait for a text in the masked view, so that waiting cannot reveal what is hidden."""
        tab, deadline = self._tabs.current(job), time.monotonic() + seconds
        await asyncio.sleep(0 if text else seconds)
        while True:
            reading = await self._read(tab)
            if text.casefold() in "\n".join(reading.view.lines).casefold():
                break
            if time.monotonic() > deadline:
                # The note leaves the text out, or a URL in it would count as one from the page.
                tab.note(f"The text did not appear in {seconds:g} seconds.")
                break
            await asyncio.sleep(0.4)
        return self._with_notes(tab, reading)

    async def _switch(self, job: str, tab: int) -> View:
        if tab:
            self._tabs.numbered(tab, job).last_used = time.monotonic()
        return await self._view(job)

    async def _close(self, job: str, tab: int) -> View:
        await (self._tabs.numbered(tab, job) if tab else self._tabs.current(job)).close()
        try:
            return await self._view(job)
        except NotFound:
            return View("about:blank", notes=["No tab is left."])

    async def _screenshot(self, job: str) -> View:
        reading = await self._read(tab := self._tabs.current(job))
        reading.view.picture = await screenshot_of(tab, reading)
        return self._with_notes(tab, reading)

    async def _picture(self, job: str, ref: str) -> str:
        reading = await self._read(tab := self._tabs.current(job))
        if ref not in reading.view.elements:
            return await screenshot_of(tab, reading)
        async with tab.time_limit():
            outline = await locator_for(tab.page, ref).evaluate_handle(_OUTLINE)
            picture = await screenshot_of(tab, reading)
            await outline.evaluate("(animation) => animation.cancel()")
        return picture

    async def _download(self, job: str, url: str = "", **target: Any) -> View:
        url = url or (await self._recheck(job, **target)).links[target["ref"]]
        # It counts as signed in, since any site could redirect to one where the owner is.
        download = self._with_masked_name(await downloads.fetch(self._tabs, url))
        return View("", signed_in=True, download=download)

    async def _check(self) -> str:
        tab = await self._tabs.new("")
        await tab.page.set_content("<button>Well</button>")
        reading = await self._read(tab)
        if not (reading.view.elements and await screenshot_of(tab, reading)):
            raise Unavailable("The browser starts, but shows no page.")
        browser = self._tabs.context.browser
        return browser.version if browser else ""
