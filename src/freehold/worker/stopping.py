"""Stop a run, or delete a chat with everything that it holds."""

import asyncio
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.chats.queries import get_chat
from freehold.cluster.bus import Bus
from freehold.errors import Conflict
from freehold.machines.holds import Holds
from freehold.memory import records
from freehold.models.local.prefixes.tiers import Tiers
from freehold.policy import standing
from freehold.runs import idempotency, status
from freehold.runs.journal import Journal
from freehold.runs.tables import chats, runs
from freehold.services import Services
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup, Cleanups
from freehold.tools.toolbox import Toolbox
from freehold.worker.executors.base import Executor

DROP_PREFIXES = "drop prefixes"

#: How long to wait for a process to stop a run. It can record nothing more for it anyway.
_STOP_SECONDS = 2


@dataclass
class RunStopper:
    services: Services
    journal: Journal
    executor: Executor
    prefixes: Tiers
    toolbox: Toolbox
    bus: Bus
    cleanups: Cleanups
    holds: Holds

    def __post_init__(self) -> None:
        #: End whatever is still going on, in any process, for runs that have ended.
        self.halt = self.bus.broadcast("halt", self._halt_here, _STOP_SECONDS)
        self._forget = self.bus.broadcast("forget chat", self._forget_here)
        #: Discard what any engine has cached for these chats, which may go on.
        self.drop_prefixes = self.bus.broadcast("drop prefixes", self.prefixes.drop)
        self.cleanups.work["delete chat"] = self._clean_up_chat
        self.cleanups.work[DROP_PREFIXES] = lambda chat_ids: self.drop_prefixes(chat_ids)

    async def cancel(self, owner_id: str, run_id: str) -> None:
        """Record that the run is cancelled, so that nothing more can start, and end what runs."""

        def cancel(tx: sa.Connection) -> None:
            status.get_run(tx, owner_id, run_id)
            self.journal.cancel(tx, run_id)

        await self.services.database.write(cancel)
        await self.halt(run_id)

    async def cancel_all(self, owner_id: str) -> None:
        """Cancel a person's unfinished runs, and stop the commands that their ended runs left."""
        database = self.services.database
        with_commands = await self.services.commands.runs_with_commands()
        busy = await database.read(status.get_runs, owner_id, with_commands)
        unfinished = await database.read(status.unfinished, owner_id)
        for run_id in {*unfinished, *(run.id for run in busy)}:
            await self.cancel(owner_id, run_id)

    async def delete_chat(
        self, owner_id: str, chat_id: str, *only_if: sa.ColumnElement[bool]
    ) -> str | None:
        """Delete a chat. If its workspace must wait for a later try, return the reason."""
        cleanup = await self.services.database.write(self._erase, owner_id, chat_id, *only_if)
        return await self.cleanups.carry_out(cleanup)

    async def _clean_up_chat(self, chat_id: str, run_ids: list[str]) -> None:
        for run_id in run_ids:
            self.journal.live.recorded(run_id)
        await self.halt(*run_ids)  # A project's workspace stays, so stop their commands by run.
        await self._forget(chat_id, run_ids)
        await self.services.commands.stop_workspace(self.services.workspaces.of(chat_id))
        await self.holds.delete(chat_id)

    async def _halt_here(self, *run_ids: str) -> None:
        for run_id in run_ids:
            self.toolbox.release(run_id)
        interrupted = self.executor.interrupt(run_ids)
        await self.services.commands.stop_locally(*run_ids)
        if interrupted:
            # A task learns of it a moment later, and in that moment may start one more command.
            await asyncio.wait(interrupted, timeout=_STOP_SECONDS)
            await self.services.commands.stop_locally(*run_ids)

    async def _forget_here(self, chat_id: str, run_ids: list[str]) -> None:
        self.journal.prompts.forget(chat_id)
        await self.prefixes.forget(chat_id, run_ids)

    def _erase(
        self, tx: sa.Connection, owner_id: str, chat_id: str, *only_if: sa.ColumnElement[bool]
    ) -> Cleanup:
        chat = get_chat(tx, owner_id, chat_id, lock=True)
        if chat.head_id:
            self.journal.ledger.hold(tx, chat.head_id)  # From here on it starts no child.
        if only_if and not tx.scalar(sa.select(chats.c.id).where(chats.c.id == chat_id, *only_if)):
            raise Conflict("This chat has just been used.")
        run_ids = self.journal.erase(tx, runs.c.chat_id == chat_id)
        records.forget_chat(tx, chat_id)
        standing.end_scope(tx, owner_id, chat_id)
        idempotency.forget(tx, owner_id, [chat_id])
        tx.execute(chats.delete().where(chats.c.id == chat_id))
        self.journal.queue.erased(tx, chat_id)
        origins.forget_unless_copied(tx, f"chat:{chat_id}")
        return cleanups.record(tx, "delete chat", chat_id=chat_id, run_ids=run_ids)
