"""Let one home at a time change a workspace, and have every home see what it has saved.

Whatever changes a workspace holds it first, and saves it before it says that it is done. Whatever
only reads one refreshes it first. While all processes share a home, none of that does anything.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from freehold.cluster.background import cancel_and_wait, spawn
from freehold.cluster.bus import NodeGone
from freehold.cluster.node import Node
from freehold.errors import FreeholdError, Unavailable
from freehold.machines import joining, records
from freehold.machines.copies import Copies
from freehold.machines.records import HeldElsewhere
from freehold.workspace.files import Workspaces
from freehold.workspace.sizes import TreeSize

T = TypeVar("T")

#: What a running program writes is saved this often, or less often if saving is slow.
_SAVE_SECONDS, _PAUSE_PER_SECOND = 3, 10
_WAIT_SECONDS = 0.25
_ANSWER_SECONDS, _CLOSING_SECONDS = 30, 10

log = logging.getLogger(__name__)


@dataclass
class Hold:
    #: Call this once, when the workspace is no longer needed.
    release: Callable[[], None]
    #: Whether taking it brought changes from another home.
    has_changed: bool = False


class Holds:
    def __init__(self, home: Path, node: Node, workspaces: Workspaces, copies: Copies) -> None:
        self.copies = copies
        #: Set once a machine has joined with a home of its own.
        self.is_needed = asyncio.Event()
        #: Why a workspace's latest changes are not in the bucket yet, by its name.
        self.problems: dict[str, str] = {}
        self._home, self._node, self._workspaces = home, node, workspaces
        self._users, self._programs = Counter[str](), Counter[str]()
        #: When each workspace that this process may hold is next saved in the background.
        self._due: dict[str, float] = {}
        self._has_begun = False
        self._turns = WeakValueDictionary[str, asyncio.Lock]()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._delete_copies = node.bus.broadcast("delete copy", self._delete_here)
        self.remove_path = self.at_holder("remove path", self._remove_path)
        node.bus.on("save workspace", self.save)
        node.bus.on("machine joined", self.notice_joiners)
        node.on_heartbeat.append(self._on_heartbeat)

    async def notice_joiners(self) -> None:
        """Begin to hold workspaces if a machine has joined, starting with those in use."""
        if self._has_begun or not self._node.is_shared:
            return
        if (await self._node.database.read(records.read_sharing)).has_joiners:
            joining.mark_as_joined(self._home)
            self.is_needed.set()
            for name in [*self._users]:
                (await self.take(name)).release()
            self._has_begun = True

    async def take(self, name: str) -> Hold:
        """Hold a workspace, with its files here. Raise `HeldElsewhere` if another home has it."""
        self._users[name] += 1
        hold = Hold(partial(self._release, name))
        if self.is_needed.is_set():
            self._due.setdefault(name, time.monotonic() + _SAVE_SECONDS)
            try:
                hold.has_changed = await self._in_turn(name, self.copies.take)
            except BaseException:
                hold.release()
                raise
        return hold

    async def wait_for(self, name: str) -> Hold:
        while True:
            with suppress(HeldElsewhere):
                return await self.take(name)
            await asyncio.sleep(_WAIT_SECONDS)

    def keep_for_program(self, name: str) -> Callable[[], None]:
        """Keep a held workspace, and save it now and then, until the result is called."""
        self._users[name] += 1
        self._programs[name] += 1

        def release() -> None:
            self._programs -= Counter([name])
            self._release(name)

        return release

    @asynccontextmanager
    async def changing(self, name: str) -> AsyncIterator[None]:
        """Wait for a workspace, hold it during the block, and then save it."""
        hold = await self.wait_for(name)
        try:
            yield
            await self.save(name)
        finally:
            hold.release()

    def at_holder(
        self, kind: str, work: Callable[..., Awaitable[T]]
    ) -> Callable[..., Coroutine[Any, Any, T]]:
        """Return a function that changes a workspace in whichever process holds it, and saves it.

        Its first argument is the workspace's name. The others, and its result, must fit in JSON.
        """

        async def do(name: str, *details: Any) -> T:
            while True:
                try:
                    hold = await self.take(name)
                except HeldElsewhere as held:
                    with suppress(NodeGone):
                        answer: T = await self._node.bus.ask(held.node_id, kind, name, *details)
                        return answer
                    continue
                try:
                    result = await work(name, *details)
                    await self.save(name)
                    return result
                finally:
                    hold.release()

        self._node.bus.on(kind, do)
        return do

    async def save(self, name: str) -> None:
        """Return once the bucket has a workspace's changes, if this process holds it."""
        if name in self._due:
            await self._in_turn(name, self.copies.save)

    async def refresh(self, name: str) -> None:
        """Make a workspace's folder here fit to read, or raise if its files cannot be had."""
        if not self.is_needed.is_set():
            return
        node = self._node
        if holder := await node.database.read(records.holder_elsewhere, name, node.home_id):
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    with suppress(NodeGone):
                        await node.bus.ask(holder, "save workspace", name)
            except TimeoutError:
                raise Unavailable(
                    "The machine that has this workspace is still saving it. Try again shortly."
                ) from None
        await self._in_turn(name, self.copies.refresh)

    async def detach(self, name: str) -> None:
        """Get a workspace's files here to use up. The bucket keeps them all until `delete`."""
        async with self.changing(name):
            if self.is_needed.is_set():
                await self._in_turn(name, self.copies.detach)

    async def delete(self, name: str) -> None:
        """Delete a workspace everywhere. No command may be running in it."""
        if not self.is_needed.is_set():
            return await asyncio.to_thread(self._workspaces.delete, name)
        try:
            await self._in_turn(name, self.copies.delete_saved)
        finally:
            await self._delete_copies(name)

    def sizes_elsewhere(self, ids: frozenset[str]) -> dict[str, TreeSize]:
        """Return the sizes of those workspaces that other homes have. This blocks."""
        if not self.is_needed.is_set():
            return {}
        with self._node.database.reading() as tx:
            return records.sizes_elsewhere(tx, ids, self._node.home_id)

    async def close(self) -> None:
        """Save what the last commands have left. Call this once all of them have ended."""
        for name in [*self._due]:
            self._settle_soon(name)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
        await cancel_and_wait(self._tasks)

    async def _remove_path(self, name: str, account_name: str, path: str) -> None:
        await asyncio.to_thread(self._workspaces.of(name, account_name).remove_given, path)

    async def _delete_here(self, name: str) -> None:
        await self._in_turn(name, self.copies.delete_here)

    def _release(self, name: str) -> None:
        self._users -= Counter([name])
        if name in self._due and name not in self._users:
            self._settle_soon(name)

    async def _on_heartbeat(self) -> None:
        await self.notice_joiners()
        for name, due in [*self._due.items()]:
            if due <= time.monotonic() and (name in self._programs or name not in self._users):
                self._settle_soon(name)

    def _settle_soon(self, name: str) -> None:
        self._due[name] = float("inf")
        spawn(self._settle(name), self._tasks)

    async def _settle(self, name: str) -> None:
        """Save a workspace, and let go of it if nothing uses it. A failure is tried again."""
        async with self._turn(name):
            if name not in self._due:
                return
            began, is_unused = time.monotonic(), name not in self._users
            try:
                await asyncio.to_thread(
                    self.copies.release if is_unused else self.copies.save, name
                )
            except (FreeholdError, OSError) as error:
                if name not in self.problems:
                    log.warning("A workspace is not saved yet, and is tried again. %s", error)
                self.problems[name], pause = str(error), float(_SAVE_SECONDS)
            else:
                self.problems.pop(name, None)
                pause = max(_SAVE_SECONDS, (time.monotonic() - began) * _PAUSE_PER_SECOND)
                if is_unused and name not in self._users:
                    del self._due[name]
                    return
            self._due[name] = time.monotonic() + pause

    async def _in_turn(self, name: str, work: Callable[[str], T]) -> T:
        """Do blocking work on a workspace after all that was asked earlier, even if cancelled."""

        async def do() -> T:
            async with self._turn(name):
                return await asyncio.to_thread(work, name)

        task: asyncio.Task[T] = spawn(do(), self._tasks)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    def _turn(self, name: str) -> asyncio.Lock:
        return self._turns.setdefault(name, asyncio.Lock())
