"""Move a run to the process that has what its next step needs, such as its workspace or browser."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import orjson

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.browser.browsers import affinity_key
from freehold.cluster.node import Node
from freehold.errors import Invalid, Outage, Unavailable
from freehold.machines.holds import Hold, Holds
from freehold.machines.records import HeldElsewhere
from freehold.runs.state import RunState
from freehold.tools.builtin.browser import BrowserTool
from freehold.tools.builtin.shell import CheckCommand, StopCommand
from freehold.tools.calls import Call
from freehold.tools.finding import unwrap
from freehold.tools.servers.server import Server
from freehold.tools.toolbox import Toolbox
from freehold.worker.claim import Claim
from freehold.workspace.commands import Commands

T = TypeVar("T")

_COMMAND_TOOLS = (CheckCommand.name, StopCommand.name)
_LONGEST_PAUSE_SECONDS = 5


class MoveToNode(Exception):
    """The run is between two steps, and another process must take the next."""

    def __init__(self, node_id: str | None) -> None:
        self.node_id = node_id


@dataclass(frozen=True)
class NodeAffinity:
    node: Node
    commands: Commands
    toolbox: Toolbox
    holds: Holds

    def __post_init__(self) -> None:
        self.node.bus.on("has command", self.commands.knows)
        self.node.bus.on("has question", self.toolbox.holds)
        self.node.bus.on("has folders", self._has_folders)
        self.node.bus.on("list tools", self._list_tools)

    async def require_this_node(self, run: RunState) -> None:
        if self.node.draining:
            raise MoveToNode(None)
        if self.node.bus.peers and run.calls.open and not run.calls.blocked:
            with suppress(Unavailable):  # Then the call says what is missing.
                if (node_id := await self._needed_by(run, run.calls.first)) != self.node.id:
                    raise MoveToNode(node_id)

    def needs_workspace(self, run: RunState) -> bool:
        """A call that is bound to a process does without, or two might send it to and fro."""
        if not (self.holds.is_needed.is_set() and run.calls.open and not run.calls.blocked):
            return True
        name = _tool_of(run.calls.first)
        return not (name == BrowserTool.name or name in _COMMAND_TOOLS or self._server_of(name))

    async def _needed_by(self, run: RunState, call: Call) -> str:
        if (name := _tool_of(call)) == BrowserTool.name:
            return await self.node.pin(affinity_key(run.started.account or run.started.owner))
        if call.asked and call.resumes and not self.toolbox.holds(run.id):
            return await self._node_that_has("has question", run.id)
        if name in _COMMAND_TOOLS:
            with suppress(ValueError, TypeError, KeyError, Invalid):
                _, arguments = unwrap(call.proposed.name, orjson.loads(call.proposed.arguments))
                if not self.commands.knows(command_id := str(arguments["id"])):
                    return await self._node_that_has("has command", command_id)
        server = self._server_of(name) if self.holds.is_needed.is_set() else None
        if server and not await server.has_folders():
            return await self._node_that_has("has folders", server.name)
        return self.node.id

    async def _node_that_has(self, topic: str, name: str) -> str:
        answers = await self.node.bus.ask_all(topic, name)
        return next((node_id for node_id, has in answers.items() if has), self.node.id)

    def _server_of(self, tool: str) -> Server | None:
        return self.toolbox.servers.get(tool.partition("__")[0]) if "__" in tool else None

    async def _has_folders(self, name: str) -> bool:
        server = self.toolbox.servers.get(name)
        return server is not None and await server.has_folders()

    async def _list_tools(self, name: str, owner_id: str) -> list[tuple[Any, ...]]:
        owner = await self.node.database.read(people.get, owner_id)
        if not (server := self.toolbox.servers.get(name)):
            raise Unavailable(f"The tool server {name} has been removed.")
        return await server.list_for_peer(owner)


class RunHolds:
    """The workspaces that one claimed run holds, where machines have homes of their own."""

    def __init__(self, claim: Claim, affinity: NodeAffinity) -> None:
        self._claim, self._holds, self._toolbox = claim, affinity.holds, affinity.toolbox
        self._hold: Hold | None = None

    @property
    def workspace_id(self) -> str:
        started = self._claim.state.started
        return started.project or started.chat or self._claim.state.id

    async def take(self) -> None:
        """Hold the run's workspace until `release`, or move to the process that is using it."""
        try:
            self._hold = self._hold or await self._taken(self._holds.take, self.workspace_id)
        except HeldElsewhere as held:
            raise MoveToNode(held.node_id) from None

    def release(self) -> None:
        if self._hold:
            self._hold.release()
            self._hold = None

    async def save(self, name: str = "") -> None:
        """Save what has changed. It waits out any outage, since the call cannot be made again."""
        if self._holds.is_needed.is_set():
            save = partial(self._holds.save, name or self.workspace_id)
            await self._patiently(save, "database", "store")

    @asynccontextmanager
    async def folder_of_server(self, name: str | None, owner: Account) -> AsyncIterator[None]:
        """Hold the folder in which a program keeps a person's data, for one call to it."""
        server = self._toolbox.servers.get(name or "")
        if not (folder := server and server.folder_of(owner)):
            yield
            return
        hold = await self._taken(self._holds.wait_for, folder)
        try:
            if hold.has_changed and (disconnect := getattr(server, "disconnect", None)):
                disconnect(owner)  # A program that is running may remember what was there before.
            yield
            await self.save(folder)
        finally:
            hold.release()

    async def _taken(self, take: Callable[[str], Awaitable[Hold]], name: str) -> Hold:
        if not self._holds.is_needed.is_set():
            return await take(name)
        return await self._patiently(partial(take, name), "database")

    async def _patiently(self, work: Callable[[], Awaitable[T]], *kinds: str) -> T:
        """Do the work, and do it again for as long as a service of these kinds is down."""
        report, pause = partial(self._claim.live.report, self._claim.state.id), 0.2
        with self._claim.stopwatch.paused():
            while True:
                try:
                    result = await work()
                    report("", None)
                    return result
                except Outage as outage:
                    if not any(service.kind in kinds for service in outage.services):
                        raise
                report("Waiting for the storage to come back", None)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _tool_of(call: Call) -> str:
    with suppress(ValueError, AttributeError, Invalid):
        return unwrap(call.proposed.name, orjson.loads(call.proposed.arguments))[0]
    return call.proposed.name
