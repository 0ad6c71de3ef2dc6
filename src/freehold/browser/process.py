"""Run one browser's driver in a sandbox, and exchange messages with it over a pipe."""

import asyncio
import importlib.util
import itertools
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from freehold import errors
from freehold.browser.pages import PageLimits, encode_message, read_message
from freehold.distribution import install_command
from freehold.network.egress import Egress
from freehold.network.proxy import Proxy
from freehold.settings.abilities import BrowserSettings
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import PROXY_PORT, Launch, Sandbox, kill, read_tail

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
#: `scripts/run` has Playwright put a Chromium here, where the system has only the snap.
_FETCHED = "driver/package/.local-browsers/chromium-*/chrome-linux*/chrome"
_SYSTEM = ("/etc/fonts", "/var/cache/fontconfig", "/etc/chromium", "/etc/chromium.d")
_CODE = "/opt/driver"
# Linux counts each of Chromium's threads as a process.
_MAX_PROCESSES = 4096
_START_SECONDS, _STOP_SECONDS = 90, 10
_KNOWN = (errors.Invalid, errors.NotFound, errors.Conflict, errors.TooLarge, errors.Unanswered)
_ERRORS = {kind.__name__: kind for kind in _KNOWN}


def find_program(settings: BrowserSettings) -> str:
    if not (playwright := importlib.util.find_spec("playwright")):
        raise errors.Unavailable(
            'The browser needs Playwright. In Freehold\'s folder, run: pip install ".[browser]"'
        )
    fetched = sorted(map(str, Path(playwright.origin or "").parent.glob(_FETCHED)), reverse=True)
    names = [settings.program] if settings.program else [*_PROGRAMS, *fetched]
    found = [*filter(None, map(shutil.which, names))]
    if usable := [program for program in found if not _is_a_snap(Path(program))]:
        return usable[0]
    if found:
        raise errors.Unavailable(
            f"{found[0]} is a snap, which cannot run in the sandbox. To fetch a Chromium that can, "
            f"run: PLAYWRIGHT_BROWSERS_PATH=0 {sys.executable} -m playwright install --with-deps "
            "chromium"
        )
    raise errors.Unavailable(
        f"The browser needs {settings.program or 'Chromium'}, which was not found. Install it "
        f"({install_command('chromium')}), or give its path as browser.program."
    )


def _is_a_snap(program: Path) -> bool:
    """Return whether it is a link to `snap`, or a script that starts a snap, as on Ubuntu."""
    with program.open("rb") as file:
        return program.resolve().name == "snap" or b"/snap/bin/" in file.read(4096)


def _launch(settings: BrowserSettings, egress: Egress) -> Launch:
    async def unrecorded(host: str, port: int, addresses: list[str]) -> None:
        """Record nothing, since the owner's own browsing uses this proxy too."""

    program, needed = mounts.of_program(find_program(settings))
    if ((folder := Path(program).resolve().parent) / "resources.pak").exists():
        needed.append(str(folder))
    return Launch(
        [sys.executable, "-Ps", "-m", "freehold.browser.driver.main", program],
        proxy=Proxy(egress, unrecorded, max_hosts=None),
        binds={f"{_CODE}/freehold": str(Path(errors.__file__).parent)},
        environment={"PYTHONPATH": _CODE},
        readable=[*mounts.of_program(sys.executable)[1], *needed, *_SYSTEM],
        keeps_stdin_open=True,
        processes=_MAX_PROCESSES,
    )


class DriverProcess:
    def __init__(self, process: asyncio.subprocess.Process, launch: Launch) -> None:
        self._process, self._launch = process, launch
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(
        cls, sandbox: Sandbox, folder: Workspace, settings: BrowserSettings, egress: Egress
    ) -> Self:
        launch = await asyncio.to_thread(_launch, settings, egress)
        self = cls(await sandbox.start(folder, launch), launch)
        limits = PageLimits(settings.load_seconds, settings.download_mib, settings.download_seconds)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.ask("start", proxy_port=PROXY_PORT, **vars(limits))
        except BaseException as error:
            kill(self._process)
            if isinstance(error, errors.FreeholdError | TimeoutError):
                reason = str(error) or f"It took over {_START_SECONDS} seconds."
                raise errors.Unavailable(f"The browser does not start. {reason}") from error
            raise
        return self

    @property
    def running(self) -> bool:
        return not self._listening.done()

    def when_ended(self, callback: Callable[[], None]) -> None:
        self._listening.add_done_callback(lambda _: callback())

    async def ask(self, command: str, /, **details: Any) -> Any:
        if not self.running:
            raise errors.Unavailable("The browser has stopped. Try again.")
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self._send({"id": number, "command": command, "details": details})
        try:
            reply = await self._replies[number]
        except asyncio.CancelledError:
            self._send({"id": number, "command": "cancel"})
            raise
        finally:
            del self._replies[number]
        if "error" in reply:
            raise _ERRORS.get(reply.get("kind", ""), errors.Unavailable)(str(reply["error"]))
        return reply.get("result")

    async def stop(self) -> None:
        """Close the driver's input, which tells it to save the profile and exit."""
        assert self._process.stdin
        self._process.stdin.close()
        await asyncio.wait([self._listening], timeout=_STOP_SECONDS)
        if self.running:
            kill(self._process)
        await self._listening

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(encode_message(message))

    async def _listen(self) -> None:
        assert self._process.stdout
        stderr = asyncio.create_task(read_tail(self._process.stderr, 300))
        try:
            # A page that has taken the browser over could send anything.
            with suppress(EOFError, ValueError, KeyError, TypeError, errors.TooLarge):
                while True:
                    reply = await read_message(self._process.stdout)
                    if (waiting := self._replies.get(reply["id"])) and not waiting.done():
                        waiting.set_result(reply)
        finally:
            kill(self._process)
            assert self._launch.proxy
            self._launch.proxy.close()
            stderr_tail = await stderr
            await self._process.communicate()
            last_line = stderr_tail.decode(errors="replace").strip().rpartition("\n")[2]
            ended = {"kind": "Unanswered", "error": f"The browser ended. {last_line}".strip()}
            for waiting in self._replies.values():
                if not waiting.done():
                    waiting.set_result(ended)
