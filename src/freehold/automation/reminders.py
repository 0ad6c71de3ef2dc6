"""Announce a waiting decision, remind its owner of it, and finally let it expire."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from freehold.automation.inbox import items
from freehold.automation.outbox import Outbox
from freehold.automation.tables import reminders
from freehold.ledger.events import DecisionSettled, Event, RunWaiting
from freehold.runs.journal import Journal
from freehold.runs.tables import chats, decisions, runs
from freehold.settings import RunSettings
from freehold.store.database import Database, after_commit
from freehold.store.schema import Row, made_at, now
from freehold.times.poller import Poller

_BATCH = 100
_DAY_MS = 86_400_000
#: If Freehold seems to have been off for this long, the clock may be wrong. An expiry cannot be
#: undone, so it then waits a day for the clock to be corrected.
_SUSPECT_MS = 30 * _DAY_MS


@dataclass(frozen=True)
class DecisionReminders:
    database: Database
    journal: Journal
    outbox: Outbox
    settings: RunSettings
    poller: Poller = field(default_factory=Poller)

    def watch(self, tx: sa.Connection, event: Event) -> None:
        if not isinstance(event.body, RunWaiting):
            return
        known = sa.exists().where(reminders.c.id == decisions.c.id)
        for asked in tx.execute(_pending().where(runs.c.id == event.run_id, ~known)).all():
            tx.execute(reminders.insert(), {"id": asked.id, "due_at": self._next_for(asked)})
            after_commit(tx, self.poller.wake)
            # Someone in a chat sees the decision there, and is notified only if they leave it.
            if (item := items.of_run(tx, event.run_id)) or asked.origin == "task":
                self.outbox.decision(tx, asked.owner_id, item, {"id": asked.id, "chased": False})

    async def poll(self) -> int | None:
        first = sa.select(reminders).order_by(reminders.c.due_at).limit(_BATCH)
        rows = await self.database.read(lambda tx: tx.execute(first).all())
        for row in rows:
            if row.due_at > now():
                return int(row.due_at)
            await self.database.write(self._remind, row.id, now() - row.due_at)
        return 0 if rows else None

    async def correct_stored_times(self) -> None:
        """Bring forward what was planned while the clock was ahead."""
        query = _pending().add_columns(reminders.c.due_at).where(reminders.c.id == decisions.c.id)
        for asked in await self.database.read(lambda tx: tx.execute(query).all()):
            planned = self._next_for(asked)
            due_at = min(planned if planned > now() else now() + _DAY_MS, now() + self._lifetime)
            if due_at < asked.due_at:
                await self.database.write(_plan, asked.id, due_at)

    def _remind(self, tx: sa.Connection, decision_id: str, late_ms: int) -> None:
        asked = tx.execute(_pending().where(decisions.c.id == decision_id)).first()
        # A decision made while the clock was ahead expires only when it has had its full time.
        if asked and made_at(asked.id) <= now() < self._expiry_of(asked):
            about = {"id": decision_id, "chased": True}
            self.outbox.decision(tx, asked.owner_id, items.of_run(tx, asked.run_id), about)
            _plan(tx, decision_id, self._next_for(asked))
            return
        if asked and late_ms > _SUSPECT_MS:
            _plan(tx, decision_id, now() + _DAY_MS)
            return
        if asked:
            head, run = self.journal.lock(tx, asked.run_id)
            if any(decision.id == decision_id for decision in run.calls.pending):
                self.journal.deliver(
                    tx, head, run, DecisionSettled(id=decision_id, verdict="expired")
                )
        tx.execute(reminders.delete().filter_by(id=decision_id))

    def _next_for(self, asked: Row) -> int:
        """Return when to act next. Reminders missed while Freehold was down are sent as one."""
        times = (
            made_at(asked.id) + int(minutes * 60_000) for minutes in self.settings.chase_minutes
        )
        return min([self._expiry_of(asked), *(at for at in times if at > now())])

    def _expiry_of(self, asked: Row) -> int:
        return int(asked.details["expires_at"] or made_at(asked.id) + self._lifetime)

    @property
    def _lifetime(self) -> int:
        return int(self.settings.approval_hours * 3_600_000)


def _plan(tx: sa.Connection, decision_id: str, due_at: int) -> None:
    tx.execute(reminders.update().filter_by(id=decision_id).values(due_at=due_at))


def _pending() -> sa.Select[*tuple[Any, ...]]:
    in_chats = decisions.join(runs).outerjoin(chats, chats.c.id == runs.c.chat_id)
    query = sa.select(decisions, runs.c.owner_id, chats.c.origin).select_from(in_chats)
    return query.where(decisions.c.pending)
