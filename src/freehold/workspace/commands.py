"""Commands in flight. One may outlive the call that started it, but not Freehold."""

import asyncio
import secrets
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.workspace.files import Workspace
from freehold.workspace.output import Output
from freehold.workspace.sandbox import Launch, Sandbox, WayOut, kill

MAX_RUNNING = 8

_REMEMBERED = 1000
_RUN_STOPPED = "its run was stopped"
_OFFLINE = "the workspace now holds local-only data"


def _output_path(command_id: str) -> str:
    return f".freehold/output/{command_id}.log"


class Command:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        workspace: Workspace,
        run_id: str,
        box: Sandbox,
        proxy: WayOut | None,
    ) -> None:
        self.id = secrets.token_hex(4)
        self.workspace = workspace
        self.run_id = run_id
        self.proxy = proxy
        self.output = Output(workspace, _output_path(self.id))
        #: Why Freehold ended it, if it did.
        self.stopped: str | None = None
        #: Its end has been reported to a model.
        self.collected = False
        self._process = process
        self._pump = asyncio.create_task(
            self._collect(box.limits.max_seconds, box.limits.output_mib)
        )

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode if self._pump.done() else None

    async def wait(self, seconds: float | None = None) -> None:
        await asyncio.wait([self._pump], timeout=seconds)

    def stop(self, reason: str) -> None:
        if self._process.returncode is None:
            self.stopped = self.stopped or reason
            kill(self._process)

    async def _collect(self, max_seconds: float, max_mib: int) -> None:
        assert self._process.stdout
        loop = asyncio.get_running_loop()
        limit = loop.call_later(max_seconds, self.stop, f"it ran for over {max_seconds:g} seconds")
        try:
            while chunk := await self._process.stdout.read(1 << 16):
                self.output.add(chunk)
                if self.output.size > max_mib << 20:
                    self.stop(f"it printed over {max_mib} MiB")
            await self._process.wait()
        finally:
            limit.cancel()
            self.output.close()
            if self.proxy:
                self.proxy.close()


class Commands:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._known: dict[str, Command] = {}
        self._offline: set[Path] = set()

    async def start(self, workspace: Workspace, run_id: str, launch: Launch) -> Command:
        proxy = launch.proxy
        if len(running := self._running_in(workspace)) >= MAX_RUNNING:
            ids = ", ".join(command.id for command in running)
            raise FreeholdError(f"{MAX_RUNNING} commands are running ({ids}). Stop one first.")
        if proxy and workspace.root in self._offline:
            raise FreeholdError(f"Not run, because {_OFFLINE}.")
        process = await self.sandbox.start(workspace, launch)
        command = Command(process, workspace, run_id, self.sandbox, proxy)
        self._known[command.id] = command
        if proxy and workspace.root in self._offline:
            command.stop(_OFFLINE)
        for old in list(self._known.values())[:-_REMEMBERED]:
            if old.exit_code is not None:
                del self._known[old.id]
        return command

    def find(self, workspace: Workspace, command_id: str) -> Command:
        command = self._known.get(command_id)
        if command is None or command.workspace.root != workspace.root:
            raise FreeholdError(
                f"No command {command_id} is running. If there was one, it has ended, perhaps "
                f"because Freehold restarted, and its output is in {_output_path(command_id)}."
            )
        return command

    async def stop_run(self, run_id: str) -> None:
        await _stop([command for command in self._known.values() if command.run_id == run_id])

    def uncollected(self, workspace: Workspace) -> list[str]:
        """A person's terminal has no run, and a command that its run took with it is over."""
        mine = (c for c in self._known.values() if c.run_id and c.workspace.root == workspace.root)
        return [c.id for c in mine if not c.collected and c.stopped != _RUN_STOPPED]

    def runs_with_commands(self) -> list[str]:
        return [command.run_id for command in self._known.values() if command.exit_code is None]

    async def take_offline(self, workspace: Workspace) -> None:
        """Call before local-only data enters: a command approved earlier could send it out."""
        self._offline.add(workspace.root)
        await _stop([command for command in self._running_in(workspace) if command.proxy], _OFFLINE)

    async def stop_workspace(self, workspace: Workspace) -> None:
        await _stop(self._running_in(workspace))

    async def close(self) -> None:
        await _stop(list(self._known.values()))

    def _running_in(self, workspace: Workspace) -> list[Command]:
        known = self._known.values()
        return [c for c in known if c.exit_code is None and c.workspace.root == workspace.root]


async def _stop(commands: list[Command], reason: str = _RUN_STOPPED) -> None:
    for command in commands:
        command.stop(reason)
    for command in commands:
        await command.wait()
