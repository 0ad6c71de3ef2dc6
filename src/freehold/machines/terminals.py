"""Open a terminal in a workspace. If another machine is using that, the shell runs there."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from freehold.cluster.background import cancel_and_wait, spawn
from freehold.cluster.bus import Bus, NodeGone
from freehold.cluster.node import Node
from freehold.errors import FreeholdError
from freehold.machines.holds import Holds
from freehold.machines.records import HeldElsewhere
from freehold.store.schema import new_id
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Launch
from freehold.workspace.terminal import Terminal, open_terminal

T = TypeVar("T")

#: This adds to a shell what an account with these grants may use.
Equip = Callable[[Launch, list[str]], Launch]

_POLL_SECONDS, _ABANDONED_SECONDS = 5, 120


@dataclass(frozen=True)
class RemoteTerminal:
    bus: Bus
    node_id: str
    id: str

    async def read(self) -> bytes:
        while (text := await self.bus.ask(self.node_id, "terminal read", self.id)) is None:
            pass
        return base64.b64decode(text)

    async def write(self, data: bytes) -> None:
        await self.bus.ask(self.node_id, "terminal write", self.id, base64.b64encode(data).decode())

    def resize(self, rows: int, columns: int) -> None:
        self.bus.notify("terminal resize", self.id, rows, columns, to=self.node_id)


@dataclass
class _Session:
    """A shell that runs here for a person who is connected to another machine."""

    terminal: Terminal
    stack: AsyncExitStack
    read_at: float = field(default_factory=time.monotonic)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    async def do(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Read or write, unless the session is closed first."""
        await asyncio.wait([task := spawn(work, self.tasks)])
        return None if task.cancelled() else task.result()


class Terminals:
    def __init__(
        self, node: Node, holds: Holds, workspaces: Workspaces, commands: Commands, equip: Equip
    ) -> None:
        self._bus, self._holds, self._workspaces = node.bus, holds, workspaces
        self._commands, self._equip = commands, equip
        self._sessions: dict[str, _Session] = {}
        node.bus.on("terminal open", self._open_for_peer)
        node.bus.on("terminal read", self._read)
        node.bus.on("terminal write", self._write)
        node.bus.on("terminal resize", self._resize)
        node.bus.on("terminal close", self._close)
        node.on_heartbeat.append(self._close_abandoned)

    @asynccontextmanager
    async def open(
        self, name: str, account_name: str, grants: list[str]
    ) -> AsyncIterator[Terminal | RemoteTerminal]:
        details = name, account_name, grants
        async with AsyncExitStack() as stack:
            terminal: Terminal | RemoteTerminal | None = None
            while terminal is None:
                try:
                    terminal = await self._open_here(stack, *details)
                except HeldElsewhere as held:
                    holder, id = held.node_id, new_id()
                    with suppress(NodeGone):
                        if await self._bus.ask(holder, "terminal open", id, *details):
                            stack.push_async_callback(self._bus.ask, holder, "terminal close", id)
                            terminal = RemoteTerminal(self._bus, holder, id)
            yield terminal

    async def _open_here(
        self, stack: AsyncExitStack, name: str, account_name: str, grants: list[str]
    ) -> Terminal:
        hold = await self._holds.take(name)
        try:
            workspace = self._workspaces.of(name, account_name)
            equip = partial(self._equipped, grants)
            return await stack.enter_async_context(open_terminal(self._commands, workspace, equip))
        finally:
            hold.release()  # The shell holds it from now on, as any command does.

    def _equipped(self, grants: list[str], launch: Launch) -> Launch:
        return self._equip(launch, grants)

    async def _open_for_peer(self, id: str, name: str, account: str, grants: list[str]) -> bool:
        with suppress(HeldElsewhere):
            stack = AsyncExitStack()
            self._sessions[id] = _Session(
                await self._open_here(stack, name, account, grants), stack
            )
        return id in self._sessions

    async def _read(self, id: str) -> str | None:
        """Return the next output, an empty text at the end, or None if there is none yet."""
        if (session := self._sessions.get(id)) is None:
            return ""
        session.read_at = time.monotonic()
        with suppress(TimeoutError):
            data = await session.do(asyncio.wait_for(session.terminal.read(), _POLL_SECONDS))
            return base64.b64encode(data or b"").decode()
        return None

    async def _write(self, id: str, text: str) -> None:
        if session := self._sessions.get(id):
            with suppress(OSError):  # The shell has ended, which the next read says.
                await session.do(session.terminal.write(base64.b64decode(text)))

    def _resize(self, id: str, rows: int, columns: int) -> None:
        if session := self._sessions.get(id):
            session.terminal.resize(rows, columns)

    async def _close(self, id: str) -> None:
        if session := self._sessions.pop(id, None):
            await cancel_and_wait(session.tasks)
            await session.stack.aclose()

    async def _close_abandoned(self) -> None:
        for id, session in [*self._sessions.items()]:
            if time.monotonic() - session.read_at > _ABANDONED_SECONDS:
                with suppress(FreeholdError):
                    await self._close(id)
