"""Record how an item or a task ended, and queue its report, in the run's own transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import assert_never

import sqlalchemy as sa

from freehold.automation.inbox import items
from freehold.automation.inbox.items import Outcome
from freehold.automation.outbox import Outbox
from freehold.automation.schedules import service
from freehold.automation.tables import items as table
from freehold.errors import Conflict
from freehold.ledger.events import UNATTENDED, Event, KnownEvent, RunEnded, RunStarted, RunWaiting
from freehold.ledger.terms import is_silence
from freehold.runs.tables import chats, runs
from freehold.store.schema import Row
from freehold.store.statement import Statement, given

#: A listener is called when an item has ended, and with no outcome when it begins to wait.
Listener = Callable[[sa.Connection, Row, Outcome | None], None]

#: For a run in an ordinary chat, this is the only query that is made here.
_RUN = Statement(
    sa.select(chats.c.origin, runs.c.owner_id, runs.c.purpose).where(
        chats.c.id == runs.c.chat_id, runs.c.id == given("run")
    )
)
#: Nobody is waiting for the runs that Freehold starts for these purposes.
_BACKGROUND_PURPOSES = ("title", "lesson")


@dataclass(frozen=True)
class Reports:
    outbox: Outbox
    #: The keys are values of an item's `way`.
    listeners: Mapping[str, Listener]

    def watch(self, tx: sa.Connection, event: Event) -> None:
        match body := event.body:
            case RunStarted(request=str(item_id)) if body.terms:
                self._reopen(tx, item_id, event.run_id)
            case RunWaiting() | RunEnded():
                self._on_wait_or_end(tx, event, body)
            case _ if not isinstance(body, KnownEvent):
                assert_never(body)

    def _on_wait_or_end(self, tx: sa.Connection, event: Event, body: RunWaiting | RunEnded) -> None:
        if (run := _RUN.first(tx, run=event.run_id)) is None:
            return
        item = items.of_run(tx, event.run_id) if run["origin"] in UNATTENDED else None
        outcome = None
        if isinstance(body, RunWaiting):
            if body.is_overdue and run["purpose"] not in _BACKGROUND_PURPOSES:
                self.outbox.outage(tx, run["owner_id"], item, event)
        elif item and item.run_id == event.run_id:
            outcome = _outcome(item, body)
            tx.execute(table.update().filter_by(id=item.id).values(outcome=outcome))
            if outcome in ("reported", "failed"):
                self.outbox.report(tx, item, failed=outcome == "failed")
        elif run["origin"] == "task" and not run["purpose"] and body.state != "cancelled":
            self.outbox.task(tx, run["owner_id"], event.run_id, failed=body.conclusion is None)
        if item and (listener := self.listeners.get(item.way)):
            listener(tx, item, outcome)

    def _reopen(self, tx: sa.Connection, item_id: str, run_id: str) -> None:
        """Point an item at a new attempt. Every retry passes here, however it was requested."""
        if (item := items.row_of(tx, item_id)) and item.way == "schedule":
            schedule = service.locked(tx, item.source)
            if refusal := items.retry_refusal(item, schedule.changed_at if schedule else None):
                raise Conflict(refusal)
            if items.unfinished(tx, source=item.source):
                raise Conflict("Another run of this schedule is under way. Let it finish first.")
        reopened = {"run_id": run_id, "outcome": None, "dismissed": False}
        tx.execute(table.update().filter_by(id=item_id).values(reopened))


def _outcome(item: Row, ending: RunEnded) -> Outcome:
    if ending.state != "done":
        return ending.state
    if ending.idle:
        return "idle"
    asked_for = item.way not in ("schedule", "webhook")
    return "reported" if asked_for or not is_silence(ending.answer or "") else "silent"
