"""Track running commands. One may outlive the tool call that started it, but not Freehold."""

import asyncio
import math
import secrets
import signal
from collections.abc import Callable
from dataclasses import replace

from freehold.cluster.bus import Bus
from freehold.errors import FreeholdError
from freehold.store.disk import amount
from freehold.workspace.files import Workspace
from freehold.workspace.output import CommandOutput
from freehold.workspace.sandbox import Launch, Sandbox, SandboxProxy, kill
from freehold.workspace.watch import COMMAND, SpaceWatch

MAX_RUNNING = 8

_MAX_REMEMBERED = 1000
_STOP_TIMEOUT_SECONDS = 2
_RUN_STOPPED = "its run was stopped"
_OFFLINE = "the workspace now holds local-only data"
_OUT_OF_SPACE = "it ran out of space"
#: What programs say when they reach the limit on the size of a file.
_FILE_TOO_LARGE = ("File too large", "File size limit exceeded")


def _output_path(command_id: str) -> str:
    return f".freehold/output/{command_id}.log"


class Command:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        workspace: Workspace,
        run_id: str,
        sandbox: Sandbox,
        proxy: SandboxProxy | None,
        watch: SpaceWatch | None,
    ) -> None:
        self.id = secrets.token_hex(4)
        self.workspace = workspace
        self.run_id = run_id
        self.proxy = proxy
        self.watch = watch
        # Its saved output must leave room for the files that it writes.
        max_saved = watch.first_limit.room // 2 if watch else math.inf
        self.output = CommandOutput(workspace, _output_path(self.id), max_saved)
        #: The reason why Freehold stopped the command, if it did.
        self.stopped: str | None = None
        #: Whether the command's end has been reported to a model.
        self.collected = False
        self._process = process
        limits = sandbox.limits
        self._file_bytes = limits.file_mib << 20
        if watch:
            watch.follow(process, lambda: self.stop(_OUT_OF_SPACE))
        self._collector = asyncio.create_task(self._collect(limits.max_seconds, limits.output_mib))

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode if self._collector.done() else None

    async def wait(self, seconds: float | None = None) -> None:
        await asyncio.wait([self._collector], timeout=seconds)

    def when_ended(self, callback: Callable[[], None]) -> None:
        self._collector.add_done_callback(lambda _: callback())

    def stop(self, reason: str) -> None:
        if self._process.returncode is None:
            self.stopped = self.stopped or reason
            kill(self._process)

    def space_advice(self, output: str) -> str | None:
        """Return advice if the command ran into a limit on space, judging also by its output."""
        if not self.watch:
            return None
        if self.watch.limit.is_reached:
            return f"There is no room left. {self.watch.limit.advice}"
        printed_error = any(words in output for words in _FILE_TOO_LARGE)
        if not (printed_error or self.exit_code == 128 + signal.SIGXFSZ):
            return None
        if (first := self.watch.first_limit).room < self._file_bytes:
            return f"When it began, there was room for {amount(first.room)}. {first.advice}"
        return (
            f"A file may have at most {amount(self._file_bytes)}. An admin can raise that with "
            "the setting sandbox.file_mib."
        )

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
            if self.watch:
                await self.watch.finished()
        finally:
            limit.cancel()
            self.output.close()
            if self.proxy:
                self.proxy.close()


class Commands:
    def __init__(
        self, sandbox: Sandbox, bus: Bus, keep: Callable[[str], Callable[[], None]]
    ) -> None:
        """Commands can run in any process. Processes identify a workspace by its folder's name.

        `keep` holds a workspace on this machine until the function that it returns is called.
        """
        self.sandbox, self._bus, self._keep = sandbox, bus, keep
        self._known: dict[str, Command] = {}
        self._offline: set[str] = set()
        self.stop_run = bus.broadcast("stop run", self.stop_locally, _STOP_TIMEOUT_SECONDS)
        self._stop_in = bus.broadcast("stop workspace", self._stop_workspace)
        self._offline_in = bus.broadcast("offline", self._take_offline)
        bus.on("uncollected", self._uncollected)
        bus.on("busy runs", self._busy_runs)

    async def start(self, workspace: Workspace, run_id: str, launch: Launch) -> Command:
        proxy = launch.proxy
        if len(running := self._running_in(workspace.root.name)) >= MAX_RUNNING:
            ids = ", ".join(command.id for command in running)
            raise FreeholdError(f"{MAX_RUNNING} commands are running ({ids}). Stop one first.")
        if proxy and workspace.root.name in self._offline:
            raise FreeholdError(f"Not run, because {_OFFLINE}.")
        watch = None
        if meter := workspace.meter:
            watch = await SpaceWatch.prepare(meter, COMMAND)
            # The kernel then stops one large file at once, which no watch could. A file that is
            # written anew is emptied first, so each must be allowed to reach its old size again.
            room = 0 if watch.first_limit.is_reached else watch.first_limit.room
            launch = replace(launch, file_bytes=max(room, meter.latest.size.largest_file))
        process = await self.sandbox.start_unwatched(workspace, launch)
        command = Command(process, workspace, run_id, self.sandbox, proxy, watch)
        self._known[command.id] = command
        command.when_ended(self._keep(workspace.root.name))
        if proxy and workspace.root.name in self._offline:
            command.stop(_OFFLINE)
        for old in list(self._known.values())[:-_MAX_REMEMBERED]:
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

    def knows(self, command_id: str) -> bool:
        return command_id in self._known

    async def uncollected(self, workspace: Workspace) -> list[str]:
        """Return the ids of the workspace's commands whose end no model has been told of."""
        others = await self._gather("uncollected", workspace.root.name)
        return self._uncollected(workspace.root.name) + others

    async def runs_with_commands(self) -> list[str]:
        return self._busy_runs() + await self._gather("busy runs")

    async def take_offline(self, workspace: Workspace) -> None:
        """Stop commands that have network access. Call this before local-only data enters."""
        await self._offline_in(workspace.root.name)

    async def stop_workspace(self, workspace: Workspace) -> None:
        await self._stop_in(workspace.root.name)

    async def stop_locally(self, *run_ids: str) -> None:
        await _stop([command for command in self._known.values() if command.run_id in run_ids])

    async def close(self) -> None:
        await _stop(list(self._known.values()))

    async def _gather(self, kind: str, *details: str) -> list[str]:
        answers = await self._bus.ask_all(kind, *details)
        return [one for answer in answers.values() for one in answer or ()]

    def _uncollected(self, name: str) -> list[str]:
        """Return unreported commands, except terminals and those stopped along with their run."""
        mine = (c for c in self._known.values() if c.run_id and c.workspace.root.name == name)
        return [c.id for c in mine if not c.collected and c.stopped != _RUN_STOPPED]

    def _busy_runs(self) -> list[str]:
        return [command.run_id for command in self._known.values() if command.exit_code is None]

    async def _stop_workspace(self, name: str) -> None:
        await _stop(self._running_in(name))

    async def _take_offline(self, name: str) -> None:
        self._offline.add(name)
        await _stop([command for command in self._running_in(name) if command.proxy], _OFFLINE)

    def _running_in(self, name: str) -> list[Command]:
        known = self._known.values()
        return [c for c in known if c.exit_code is None and c.workspace.root.name == name]


async def _stop(commands: list[Command], reason: str = _RUN_STOPPED) -> None:
    for command in commands:
        command.stop(reason)
    for command in commands:
        await command.wait()
