"""Start each schedule's run when it is due, and record how it ended."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import assert_never

import sqlalchemy as sa

from freehold.accounts import people
from freehold.automation import tables
from freehold.automation.cli_agents.program import OUTAGE
from freehold.automation.inbox import items
from freehold.automation.inbox.items import Outcome
from freehold.automation.inbox.service import Inbox, Work
from freehold.automation.schedules import service, usefulness
from freehold.automation.schedules.service import Definition, Schedules
from freehold.errors import Conflict, FreeholdError, NotFound, Unavailable
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import CallFinished, KnownEvent, ModelReplied, RunEnded, RunWaiting
from freehold.ledger.terms import Check, Program, Terms
from freehold.runs.decisions import Principal
from freehold.runs.state import RunState
from freehold.runs.tables import chats
from freehold.store.database import Database
from freehold.store.schema import Row, now
from freehold.worker.planned_calls import CHECK
from freehold.worker.stopping import RunStopper

#: A check that runs every minute would otherwise leave half a million chats a year.
KEPT_IDLE = 20

_POSTPONE_MS = 30_000


@dataclass(frozen=True)
class Ticker:
    database: Database
    schedules: Schedules
    inbox: Inbox
    stopping: RunStopper

    async def poll(self) -> int | None:
        table = tables.schedules.c
        query = sa.select(table.id, table.next_at).where(table.next_at.is_not(None))
        first = query.order_by(table.next_at).limit(1)
        due = await self.database.read(lambda tx: tx.execute(first).first())
        if due is None or due.next_at > now():
            return due and due.next_at
        try:
            await self.database.write(self._tick, due.id)
        except Unavailable:
            raise
        except FreeholdError as error:
            await self.database.write(self._give_up, due.id, f"It could not start. {error}")
        for old in await self.database.read(_old_and_idle, due.id):
            with suppress(NotFound):
                await self.stopping.delete_chat(old.owner_id, old.chat_id)
        return 0

    def run_now(self, tx: sa.Connection, person: Principal, schedule_id: str) -> str:
        row = service.locked(tx, service.get(tx, person, schedule_id).id)
        if row is None or items.unfinished(tx, source=schedule_id):
            raise Conflict("A run of this schedule is still under way.")
        return self._start(tx, row)

    def on_outcome(self, tx: sa.Connection, item: Row, outcome: Outcome | None) -> None:
        if outcome in (None, "cancelled") or (row := service.locked(tx, item.source)) is None:
            return
        if outcome == "failed":
            if _failed_in_an_outage(tx, item.run_id):
                return
            failures = row.failures + 1
            service.change(tx, row.id, failures=failures)
            if failures >= self.schedules.settings().schedules.max_failures:
                times = f"{failures} times in a row" if failures > 1 else "once"
                self.schedules.auto_pause(tx, row, f"It failed {times}.")
            return
        # The check's result is stored only now, so that a failed run does not hide a change.
        found = RunState(chain.read(tx, item.run_id)).calls.planned.get(CHECK)
        service.change(tx, row.id, failures=0, checked=found and Check.digest(found.text))

    def _tick(self, tx: sa.Connection, schedule_id: str) -> None:
        """Start a schedule that is due. However many times it missed, it runs once."""
        row = service.locked(tx, schedule_id)
        if row is None or not row.next_at or row.next_at > now():
            return
        job = Definition.model_validate(row.definition)
        service.change(tx, row.id, next_at=service.next_time(job))
        if reason := usefulness.reason_to_pause(tx, row):
            self.schedules.auto_pause(tx, row, reason)
        elif (busy := items.unfinished(tx, source=row.id)) and not job.cron:
            service.change(tx, row.id, next_at=now() + _POSTPONE_MS)  # It has no other time.
        elif busy:
            service.change(tx, row.id, skipped=row.skipped + 1)
        else:
            service.change(tx, row.id, ticked_at=now())
            self._start(tx, row)

    def _give_up(self, tx: sa.Connection, schedule_id: str, reason: str) -> None:
        if row := service.locked(tx, schedule_id):
            self.schedules.auto_pause(tx, row, reason)

    def _start(self, tx: sa.Connection, row: Row) -> str:
        owner = people.get(tx, row.owner_id)
        job = self.schedules.runnable(owner, Definition.model_validate(row.definition))
        labels = Labels(**row.labels) | Labels(data_class=job.data_class)
        labels |= Labels.of_origin("schedule", row.id)
        work = Work(
            "schedule", job.text, row.id, title=job.title, labels=labels, outputs=job.outputs
        )
        if job.reminder:
            return self.inbox.remind(tx, owner, replace(work, way="reminder"))
        program = Program(name=job.program, prompt=job.text) if job.program else None
        terms = Terms(rules=job.rules, check=job.check, previous=row.checked, program=program)
        return self.inbox.start(tx, owner, replace(work, agent=job.agent, terms=terms))


def _failed_in_an_outage(tx: sa.Connection, run_id: str) -> bool:
    """Return whether a call failed in an outage. One that may have had an effect cannot wait."""
    kinds = CallFinished, ModelReplied, RunWaiting, RunEnded
    for before, body in pairwise(event.body for event in chain.read_many(tx, [run_id], kinds)):
        call_failed = isinstance(before, CallFinished) and before.status == "error"
        match body:
            case RunWaiting(deferred=str()) if call_failed:
                return True
            case RunEnded(error=str(why)) if call_failed and why.startswith(OUTAGE):
                return True
            case _ if not isinstance(body, KnownEvent):
                assert_never(body)
    return False


def _old_and_idle(tx: sa.Connection, schedule_id: str) -> list[Row]:
    """Return the schedule's oldest idle items, except those whose chats someone has used."""
    item, chat = tables.items.c, chats.c
    query = sa.select(item.owner_id, item.chat_id).join(chats).where(chat.cursor == item.run_id)
    query = query.where(item.source == schedule_id, item.outcome == "idle", ~chat.pinned)
    return list(tx.execute(query.order_by(item.id.desc()).offset(KEPT_IDLE)))
