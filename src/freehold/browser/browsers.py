"""Keep one browser for each person, within the limit on how many may run."""

import asyncio
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from freehold.accounts.people import Account
from freehold.browser.browser import Browser
from freehold.browser.pages import web_address
from freehold.browser.process import DriverProcess, find_program
from freehold.cluster.node import Node
from freehold.configuration.following import Current
from freehold.errors import Unavailable
from freehold.network.egress import Egress
from freehold.settings.abilities import BrowserSettings
from freehold.workspace.files import Workspace, Workspaces
from freehold.workspace.sandbox import Sandbox

#: The suffix of a profile's workspace. No chat's id or tool server's name can end like this.
_PROFILE_SUFFIX = ".+browser"

Order = Literal["state", "erase", "take_over", "hand_back", "open", "screen", "input"]


def affinity_key(owner_id: str) -> str:
    """Return the key that ties a profile to one process, since only one can have it open."""
    return f"browser {owner_id}"


class Browsers:
    def __init__(
        self,
        settings: Current[BrowserSettings],
        sandbox: Sandbox,
        workspaces: Workspaces,
        egress: Egress,
        node: Node | None,
    ) -> None:
        self._settings, self._sandbox = settings, sandbox
        self._workspaces, self._egress = workspaces, egress
        self._browsers: dict[str, Browser] = {}
        self._starting = asyncio.Lock()
        self._node = node
        if node:
            node.bus.on("browser", self._run_command)

    def of(self, owner: Account) -> Browser:
        """Return a person's browser, which starts only when it is given an address."""
        owner.require("browser")
        return self._of(owner.id, owner.name)

    async def run_as_owner(self, owner: Account, command: Order, **details: Any) -> Any:
        """Carry out a command from the browser's owner, in whichever process has that browser."""
        arguments, node = (owner.id, owner.name, command, details), self._node
        if node and (holder := await node.pin(affinity_key(owner.id))) != node.id:
            return await node.bus.ask(holder, "browser", *arguments)
        return await self._run_command(*arguments)

    def require(self, folder: Workspace) -> None:
        if self._sandbox.problem:
            raise Unavailable(f"The browser needs the sandbox. {self._sandbox.problem}")
        self._sandbox.require(folder)
        find_program(self._settings())

    async def reachable(self, text: str) -> str:
        """Return the URL, or raise with the reason that the proxy would refuse it."""
        parts = urlsplit(url := web_address(text))
        default_port = 443 if parts.scheme == "https" else 80
        await self._egress.resolve(parts.hostname or "", parts.port or default_port)
        return url

    async def close(self) -> None:
        await asyncio.gather(*(browser.stop() for browser in self._browsers.values()))

    async def check(self) -> str | None:
        """Test the browser for `doctor`. Its absence is a fault only if the settings ask for it."""
        try:
            program = find_program(self._settings())
        except Unavailable as error:
            if self._settings().model_fields_set:
                raise
            return f"off. {error}"
        with tempfile.TemporaryDirectory() as folder:
            process = await self._start(Workspace(Path(folder)))
            try:
                version = await process.ask("check")
            finally:
                await process.stop()
        return f"{program} {version} shows a page in the sandbox"

    def _of(self, owner_id: str, name: str) -> Browser:
        folder = self._workspaces.of(owner_id + _PROFILE_SUFFIX, name)

        async def start() -> DriverProcess:
            if self._node and await self._node.pin(affinity_key(owner_id)) != self._node.id:
                raise Unavailable("Another of Freehold's processes has this browser. Try again.")
            return await self._start(folder)

        return self._browsers.setdefault(owner_id, Browser(folder, self._settings, start))

    async def _run_command(self, owner_id: str, name: str, command: Order, details: Any) -> Any:
        browser = self._of(owner_id, name)
        if command == "state":
            return {"tabs": [*map(asdict, await browser.tabs())], "held": browser.is_taken_over}
        if command == "hand_back":
            return browser.hand_back()
        return await getattr(browser, command)(**details)

    async def _start(self, folder: Workspace) -> DriverProcess:
        self.require(folder)
        async with self._starting:
            running = [browser for browser in self._browsers.values() if browser.running]
            if len(running) >= (most := self._settings().max_running):
                if not (idle := [browser for browser in running if not browser.busy]):
                    raise Unavailable(
                        f"Other people are using every browser that browser.max_running ({most}) "
                        "allows. Try again shortly."
                    )
                await min(idle, key=lambda browser: browser.needed_until).stop()
            return await DriverProcess.start(self._sandbox, folder, self._settings(), self._egress)
