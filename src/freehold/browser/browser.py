"""One person's browser, which starts when it is needed and stops when it is idle."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from freehold.browser.pages import NO_PAGE, OpenTab, View
from freehold.browser.process import DriverProcess
from freehold.configuration.following import Current
from freehold.errors import Conflict, NotFound, Unanswered, Unavailable
from freehold.settings.abilities import BrowserSettings
from freehold.workspace.files import Workspace

#: A takeover ends once the owner has not viewed the page for this long, and the agent may go on.
TAKEOVER_SECONDS = 300

T = TypeVar("T")


def _validated(kind: type[T], reply: Any) -> T:
    try:
        return TypeAdapter(kind).validate_python(reply)
    except ValidationError as error:
        raise Unanswered("The browser's answer made no sense.") from error


class Browser:
    def __init__(
        self,
        folder: Workspace,
        settings: Current[BrowserSettings],
        start: Callable[[], Awaitable[DriverProcess]],
    ) -> None:
        self.folder = folder
        #: The time at which the browser stops, unless it is used again before then.
        self.needed_until = 0.0
        self._settings, self._start = settings, start
        self._process: DriverProcess | None = None
        self._views: dict[str, View] = {}
        self._awaiting_approval: dict[str, float] = {}
        self._taken_over_until = 0.0
        self._pending = 0
        self._lifecycle_lock = asyncio.Lock()
        self._idle_task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def is_taken_over(self) -> bool:
        return time.monotonic() < self._taken_over_until

    @property
    def busy(self) -> bool:
        return self._pending > 0 or self.is_taken_over

    def view(self, job: str) -> View | None:
        """Return the page as the job last saw it. Policy judges the job's next call by this."""
        return self._views.get(job) if self.running else None

    def require_free(self) -> None:
        if self.is_taken_over:
            raise Conflict(
                "The user has taken over the browser. To wait for them, use the action help."
            )

    async def act(self, job: str, command: str, **details: Any) -> View:
        self._awaiting_approval.pop(job, None)
        if not (self.running or "url" in details):
            raise NotFound(NO_PAGE)
        view = _validated(View, await self._ask(command, as_agent=True, job=job, **details))
        if view.url:  # A download leaves the page as it was.
            self._views[job] = replace(view, download=None, picture="")
        return view

    async def picture(self, job: str, ref: str) -> str:
        """Return a screenshot for an approval, with the element outlined."""
        return _validated(str, await self._ask("picture", as_agent=True, job=job, ref=ref))

    def keep_open_for_approval(self, job: str) -> None:
        """Keep the browser running while one of the job's calls waits for approval."""
        self._awaiting_approval[job] = time.monotonic() + self._settings().waiting_minutes * 60
        self._postpone_stop()

    async def discard(self, file: str) -> None:
        if self.running:
            await self._ask("discard", file=file)

    async def take_over(self) -> None:
        """Give the owner control, and return once the agent's current action is over."""
        self._taken_over_until = time.monotonic() + TAKEOVER_SECONDS
        if self.running:
            await self._ask("settle")

    def hand_back(self) -> None:
        self._taken_over_until = 0

    async def tabs(self) -> list[OpenTab]:
        """Return the open tabs. This does not keep an idle browser running."""
        if self._process and self.running:
            with suppress(Unanswered):
                return _validated(list[OpenTab], await self._process.ask("list"))
        return []

    async def screen(self, tab: int) -> str:
        """Return a screenshot of the tab, as a JPEG in Base64."""
        self._require_running()
        if self.is_taken_over:
            self._taken_over_until = time.monotonic() + TAKEOVER_SECONDS
        return _validated(str, await self._ask("screen", tab=tab, held=self.is_taken_over))

    async def open(self, url: str) -> int:
        await self.take_over()
        return _validated(int, await self._ask("open", url=url))

    async def input(self, tab: int, kind: str, **details: Any) -> None:
        self._require_running()
        if not self.is_taken_over:
            raise Conflict("Take over the browser first.")
        self._taken_over_until = time.monotonic() + TAKEOVER_SECONDS
        await self._ask("input", tab=tab, kind=kind, **details)

    async def erase(self) -> None:
        async with self._lifecycle_lock:
            await self._stop()
            await asyncio.to_thread(self.folder.delete)
        self.hand_back()

    async def stop(self) -> None:
        async with self._lifecycle_lock:
            await self._stop()

    def _require_running(self) -> None:
        if not self.running:
            raise NotFound("That tab is closed.")

    async def _ask(self, command: str, *, as_agent: bool = False, **details: Any) -> Any:
        self._pending += 1
        try:
            async with self._lifecycle_lock:
                if not (self._process and self._process.running):
                    await self._stop()
                    self._process = await self._start()
                    self._idle_task = asyncio.create_task(self._stop_when_idle())
            if as_agent:
                self.require_free()
            return await self._process.ask(command, **details)
        except Unanswered as error:
            if as_agent:
                raise
            raise Unavailable(str(error)) from error
        finally:
            self._pending -= 1
            self._postpone_stop()

    def _postpone_stop(self) -> None:
        idle = time.monotonic() + self._settings().idle_minutes * 60
        self.needed_until = max([idle, *self._awaiting_approval.values()])

    async def _stop_when_idle(self) -> None:
        while True:
            await asyncio.sleep(min(10, self._settings().idle_minutes * 60))
            async with self._lifecycle_lock:
                if not self.busy and time.monotonic() >= self.needed_until:
                    self._idle_task = None
                    return await self._stop()

    async def _stop(self) -> None:
        if self._idle_task:
            self._idle_task.cancel()
        process, self._process, self._idle_task = self._process, None, None
        self._views.clear()
        self._awaiting_approval.clear()
        if process:
            await process.stop()
