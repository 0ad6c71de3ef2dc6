"""How an item ended, and who is told. Both commit with the end of its run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.automation import items, schedules
from freehold.automation.items import Outcome
from freehold.automation.outbox import Outbox
from freehold.automation.tables import items as table
from freehold.errors import Conflict
from freehold.ledger.events import Event, RunEnded, RunStarted, RunWaiting
from freehold.ledger.terms import is_silence
from freehold.runs.tables import runs
from freehold.store.schema import Row, made_at
from freehold.store.statement import Statement, given

#: Told of an item that waits, with no outcome, or that has ended.
Listener = Callable[[sa.Connection, Row, Outcome | None], None]

#: Most runs are in chats that have no item.
_ANY_ITEM = Statement(
    sa.select(table.c.id)
    .where(table.c.chat_id == runs.c.chat_id, runs.c.id == given("run"))
    .limit(1)
)


@dataclass(frozen=True)
class Reports:
    outbox: Outbox
    #: By way in.
    listeners: Mapping[str, Listener]

    def watch(self, tx: sa.Connection, event: Event) -> None:
        match body := event.body:
            case RunStarted(request=str(item_id)) if body.terms:
                self._reopen(tx, item_id, event.run_id)
            case RunWaiting() | RunEnded() if item := _item_of(tx, event.run_id):
                outcome = None
                if isinstance(body, RunEnded) and item.run_id == event.run_id:
                    outcome = _outcome(item, body)
                    tx.execute(table.update().filter_by(id=item.id).values(outcome=outcome))
                    if outcome in ("reported", "failed"):
                        self.outbox.report(tx, item, failed=outcome == "failed")
                if listener := self.listeners.get(item.way):
                    listener(tx, item, outcome)

    def _reopen(self, tx: sa.Connection, item_id: str, run_id: str) -> None:
        if (item := items.row_of(tx, item_id)) and item.way == "schedule":
            schedule = schedules.locked(tx, item.source)
            if schedule and schedule.changed_at > made_at(item.id):
                raise Conflict("Its schedule has been changed since. Run that instead.")
            if items.unfinished(tx, source=item.source):
                raise Conflict("Another run of this schedule is under way. Let it finish first.")
        reopened = {"run_id": run_id, "outcome": None, "dismissed": False}
        tx.execute(table.update().filter_by(id=item_id).values(reopened))


def _item_of(tx: sa.Connection, run_id: str) -> Row | None:
    return items.of_run(tx, run_id) if _ANY_ITEM.run(tx, run=run_id) else None


def _outcome(item: Row, ending: RunEnded) -> Outcome:
    if ending.state != "done":
        return ending.state
    if ending.idle:
        return "idle"
    asked_for = item.way not in ("schedule", "webhook")
    return "reported" if asked_for or not is_silence(ending.answer or "") else "silent"
