"""Start Chromium, and carry out the commands that come on standard input."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, Error, Playwright, async_playwright

from freehold.browser.driver import downloads, sending
from freehold.browser.driver.agent import AgentActions
from freehold.browser.driver.owner import OwnerActions
from freehold.browser.driver.profile import CHROMIUM, UserProfile
from freehold.browser.driver.sending import WebSocketGate
from freehold.browser.driver.tabs import Tabs, reason_of
from freehold.browser.pages import HEIGHT, WIDTH, PageLimits, encode_message, read_message
from freehold.errors import FreeholdError

# Chromium heeds only the last such list, so this one repeats Playwright's. The first two would
# load the address bar's pop-ups as pages, at a second of CPU.
_FEATURES_OFF = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "AutofillServerCommunication", "Translate"),
    *("AimEnabled", "AvoidCorsURLLoaderRestartOnRedirect", "DestroyProfileOnBrowserClose"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "HttpsFirstBalancedModeAutoEnable"),
    *("HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PaintHolding", "PreconnectToSearch", "ThirdPartyStoragePartitioning"),
)
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-sync", "--no-pings"),
    # A shared worker belongs to no tab, so there is no way to tell whether it may send data.
    "--disable-shared-workers",
    # Some components look for updates in spite of Playwright's flags. This address is no site.
    "--component-updater=url-source=about:blank",
    f"--disable-features={','.join(_FEATURES_OFF)}",
]
_SAVE_SECONDS = 5


class Driver:
    def __init__(self, playwright: Playwright, program: str) -> None:
        self._playwright, self._program = playwright, program
        self._commands: dict[str, Callable[..., Awaitable[Any]]] = {"start": self._start}
        self._session: tuple[BrowserContext, UserProfile] | None = None
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._input = asyncio.StreamReader()

    async def serve(self) -> None:
        protocol = asyncio.StreamReaderProtocol(self._input)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        # With a task group, an unexpected error ends the driver, so no caller waits for ever.
        async with asyncio.TaskGroup() as group:
            self._tasks[-1] = group.create_task(self._save_forever())
            with suppress(EOFError):
                while message := await read_message(self._input):
                    if message["command"] != "cancel":
                        self._tasks[message["id"]] = group.create_task(self._answer(message))
                    elif task := self._tasks.pop(message["id"], None):
                        task.cancel()
            for task in self._tasks.values():
                task.cancel()
        await self._save()
        if self._session:
            with suppress(Error):
                await self._session[0].close()

    async def _answer(self, message: dict[str, Any]) -> None:
        try:
            reply = {"result": await self._commands[message["command"]](**message["details"])}
        except FreeholdError as error:
            reply = {"error": str(error), "kind": type(error).__name__}
        except Error as error:
            reason = reason_of(error)
            reply = {"error": self._session[1].hide(reason) if self._session else reason}
        except OSError as error:
            reply = {"error": error.strerror or "The page does not answer."}
        if message["command"] not in ("list", "screen"):
            await self._save()
        self._tasks.pop(message["id"], None)
        sys.stdout.buffer.write(encode_message({"id": message["id"], **reply}))
        sys.stdout.buffer.flush()

    async def _start(self, proxy_port: int, **limits: Any) -> None:
        profile, gate = UserProfile(), WebSocketGate(proxy_port)
        proxy_flag = await gate.start()
        context = await self._playwright.chromium.launch_persistent_context(
            CHROMIUM,
            executable_path=self._program,
            args=[*_FLAGS, proxy_flag],
            # Chromium would otherwise go around the proxy for loopback.
            proxy={"server": f"http://127.0.0.1:{proxy_port}", "bypass": "<-loopback>"},
            viewport={"width": WIDTH, "height": HEIGHT},
            downloads_path=downloads.empty_folder(),
            # A service worker's requests would bypass the check on what a tab sends.
            service_workers="block",
        )
        context.on("close", lambda _: self._input.feed_eof())
        await profile.restore(context)
        self._session = context, profile
        tabs = Tabs(context, PageLimits(**limits))
        await sending.guard(context, tabs.may_send)
        gate.may_connect = tabs.may_connect
        self._commands = AgentActions(tabs, profile).commands | OwnerActions(tabs, profile).commands

    async def _save(self) -> None:
        if self._session:
            with suppress(Error, OSError):  # The last copy stays, and the next try may work.
                await self._session[1].save(self._session[0])

    async def _save_forever(self) -> None:
        """Save the profile regularly, since a page can renew its cookies between commands."""
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self._save()


async def main(program: str) -> None:
    async with async_playwright() as playwright:
        await Driver(playwright, program).serve()


if __name__ == "__main__":
    os.umask(0o077)
    asyncio.run(main(sys.argv[1]))
