"""Announce a waiting decision, remind its owner of it, and finally let it expire."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from freehold.automation.inbox import items
from freehold.automation.outbox import Outbox
from freehold.automation.tables import reminders
from freehold.configuration.following import Current
from freehold.ledger.events import DecisionSettled, Event, RunWaiting
from freehold.runs.journal import Journal
from freehold.runs.tables import chats, decisions, runs
from freehold.settings import RunSettings
from freehold.store.database import Database, after_commit
from freehold.store.schema import DAY_MS, HOUR_MS, MINUTE_MS, Row, made_at, now
from freehold.times.poller import Poller

_BATCH = 100
#: If Freehold seems to have been off for this long, the clock may be wrong. An expiry cannot be
#: undone, so it then waits a day for the clock to be corrected.
_SUSPECT_MS = 30 * DAY_MS


@dataclass(frozen=True)
class DecisionReminders:
    database: Database
    journal: Journal
    outbox: Outbox
    settings: Current[RunSettings]
    poller: Poller = field(default_factory=Poller)

    def watch(self, tx: sa.Connection, event: Event) -> None:
        if not isinstance(event.body, RunWaiting):
            return
        known = sa.exists().where(reminders.c.id == decisions.c.id)
        for decision in tx.execute(_pending().where(runs.c.id == event.run_id, ~known)).all():
            due_at = self._next_due_time(decision)
            tx.execute(reminders.insert(), {"id": decision.id, "due_at": due_at})
            after_commit(tx, self.poller.wake)
            # Someone in a chat sees the decision there, and is notified only if they leave it.
            if (item := items.of_run(tx, event.run_id)) or decision.origin == "task":
                about = {"id": decision.id, "chased": False}
                self.outbox.decision(tx, decision.owner_id, item, about)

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
        for decision in await self.database.read(lambda tx: tx.execute(query).all()):
            planned = self._next_due_time(decision)
            due_at = min(planned if planned > now() else now() + DAY_MS, now() + self._lifetime)
            if due_at < decision.due_at:
                await self.database.write(_set_due_time, decision.id, due_at)

    def _remind(self, tx: sa.Connection, decision_id: str, late_ms: int) -> None:
        decision = tx.execute(_pending().where(decisions.c.id == decision_id)).first()
        # A decision made while the clock was ahead expires only when it has had its full time.
        if decision and made_at(decision.id) <= now() < self._expiry_of(decision):
            about = {"id": decision_id, "chased": True}
            self.outbox.decision(tx, decision.owner_id, items.of_run(tx, decision.run_id), about)
            _set_due_time(tx, decision_id, self._next_due_time(decision))
            return
        if decision and late_ms > _SUSPECT_MS:
            _set_due_time(tx, decision_id, now() + DAY_MS)
            return
        if decision:
            head, run = self.journal.lock(tx, decision.run_id)
            if any(pending.id == decision_id for pending in run.calls.pending):
                self.journal.deliver(
                    tx, head, run, DecisionSettled(id=decision_id, verdict="expired")
                )
        tx.execute(reminders.delete().filter_by(id=decision_id))

    def _next_due_time(self, decision: Row) -> int:
        """Return when to act next. Reminders missed while Freehold was down are sent as one."""
        times = (
            made_at(decision.id) + int(minutes * MINUTE_MS)
            for minutes in self.settings().chase_minutes
        )
        return min([self._expiry_of(decision), *(at for at in times if at > now())])

    def _expiry_of(self, decision: Row) -> int:
        return int(decision.details["expires_at"] or made_at(decision.id) + self._lifetime)

    @property
    def _lifetime(self) -> int:
        return int(self.settings().approval_hours * HOUR_MS)


def _set_due_time(tx: sa.Connection, decision_id: str, due_at: int) -> None:
    tx.execute(reminders.update().filter_by(id=decision_id).values(due_at=due_at))


def _pending() -> sa.Select[*tuple[Any, ...]]:
    in_chats = decisions.join(runs).outerjoin(chats, chats.c.id == runs.c.chat_id)
    query = sa.select(decisions, runs.c.owner_id, chats.c.origin).select_from(in_chats)
    return query.where(decisions.c.pending)
