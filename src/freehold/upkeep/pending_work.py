"""After a restore, hold back the work that was pending in the backup, as it may be done already."""

from collections import Counter

import sqlalchemy as sa

from freehold.accounts.tokens import tokens
from freehold.automation import tables
from freehold.automation.schedules import service
from freehold.errors import FreeholdError
from freehold.ledger import chain
from freehold.ledger.chain import Ledger
from freehold.ledger.events import RunRestored
from freehold.notifications.outbox import UNSENT
from freehold.runs.projection import project
from freehold.runs.state import RunState
from freehold.runs.tables import UNFINISHED, runs
from freehold.store.schema import now
from freehold.tasks.tables import deliveries

_MAYBE_SENT = "Freehold was restored from a backup, and this may have been sent since."
_MISSED = "Its time came after a backup that was then restored, so it may have run already."


def hold_back(tx: sa.Connection, ledger: Ledger, taken_at: int) -> Counter[str]:
    """Mark all pending work, and return how much there is of each kind, for the operator."""
    counts = Counter[str]()
    for run_id in tx.scalars(sa.select(runs.c.id).where(runs.c.state.in_(UNFINISHED))).all():
        try:
            head, run = ledger.lock(tx, run_id), RunState(chain.read(tx, run_id))
        except FreeholdError:  # No worker can take it either.
            counts["Unfinished runs that cannot go on, because their chains are broken"] += 1
            continue
        event = RunRestored(taken_at=taken_at, warned=_to_warn(run))
        project(tx, ledger.append(tx, head, [event]))
        counts["Unfinished runs, which will ask before each outward call"] += 1
        counts["Pending decisions that now carry a warning"] += len(event.warned)
    for table in (tables.outbox, deliveries):
        unsent = table.update().where(table.c.status.in_(UNSENT))
        marked = tx.execute(unsent.values(status="uncertain", detail=_MAYBE_SENT)).rowcount
        counts["Messages marked uncertain, which will not be sent"] += marked
    gathering = tables.investigations.update().filter_by(state="gathering")
    closed = tx.execute(gathering.values(state="closed")).rowcount
    counts["Investigations closed before they began"] += closed
    due = sa.select(tables.schedules).where(tables.schedules.c.next_at <= now())
    for row in tx.execute(due).all():
        if next_at := service.next_time(service.Definition.model_validate(row.definition)):
            service.change(tx, row.id, next_at=next_at, skipped=row.skipped + 1)
            counts["Schedules that skip to their next time"] += 1
        else:
            service.change(tx, row.id, next_at=None, paused=_MISSED)
            counts["Schedules paused, whose one time has passed"] += 1
    tx.execute(tokens.delete().filter_by(kind="link"))  # A one-time link may be used up by now.
    return +counts  # The plus sign drops the counts that are zero.


def _to_warn(run: RunState) -> list[str]:
    """Return the ids of the pending decisions about outward calls."""
    return [
        call.pending.id
        for call in run.calls.open.values()
        if call.pending and call.pending.kind != "question"
        if call.judged and call.judged.effect == "outward"
    ]
