"""Each person's browser."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from freehold.accounts.people import Account
from freehold.browser.browser import Browser
from freehold.browser.pages import web_address
from freehold.browser.process import Process, find_program
from freehold.errors import Unavailable
from freehold.network.egress import Egress
from freehold.settings.browser import BrowserSettings
from freehold.workspace.files import Workspace, Workspaces
from freehold.workspace.sandbox import Sandbox

#: Among the workspaces, after an account's id. No chat's id or tool server's name can be this.
_PROFILE = ".+browser"


class Browsers:
    def __init__(
        self,
        home: Path,
        settings: BrowserSettings,
        sandbox: Sandbox,
        workspaces: Workspaces,
        egress: Egress,
    ) -> None:
        self._settings, self._sandbox = settings, sandbox
        self._workspaces, self._egress = workspaces, egress
        self._browsers: dict[str, Browser] = {}
        self._starting = asyncio.Lock()

    def of(self, owner: Account) -> Browser:
        """Nothing starts until it is given an address."""
        owner.require("browser")
        folder = self._workspaces.of(owner.id + _PROFILE, owner.name)
        new = Browser(folder, self._settings, partial(self._start, folder))
        return self._browsers.setdefault(owner.id, new)

    def require(self, folder: Workspace) -> None:
        if self._sandbox.problem:
            raise Unavailable(f"The browser needs the sandbox. {self._sandbox.problem}")
        self._sandbox.require(folder)
        find_program(self._settings)

    async def reachable(self, text: str) -> str:
        """The proxy is what enforces the rules. But Chromium does not pass its reasons on."""
        parts = urlsplit(url := web_address(text))
        usual = 443 if parts.scheme == "https" else 80
        await self._egress.resolve(parts.hostname or "", parts.port or usual)
        return url

    async def close(self) -> None:
        await asyncio.gather(*(browser.stop() for browser in self._browsers.values()))

    async def check(self) -> str | None:
        """For the doctor. Having no browser is a fault only where the settings ask for one."""
        try:
            program = find_program(self._settings)
        except Unavailable as error:
            if self._settings.model_fields_set:
                raise
            return f"off. {error}"
        with tempfile.TemporaryDirectory() as folder:
            process = await self._start(Workspace(Path(folder)))
            try:
                version = await process.ask("check")
            finally:
                await process.stop()
        return f"{program} {version} shows a page in the sandbox"

    async def _start(self, folder: Workspace) -> Process:
        self.require(folder)
        async with self._starting:
            running = [browser for browser in self._browsers.values() if browser.running]
            if len(running) >= (most := self._settings.max_running):
                if not (idle := [browser for browser in running if not browser.busy]):
                    raise Unavailable(
                        f"Other people are using every browser that browser.max_running ({most}) "
                        "allows. Try again shortly."
                    )
                await min(idle, key=lambda browser: browser.needed_until).stop()
            return await Process.start(self._sandbox, folder, self._settings, self._egress)
