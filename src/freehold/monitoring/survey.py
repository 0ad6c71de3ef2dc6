"""Figures about the whole installation.

Each query uses an index, and none grows with the ledger.
"""

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import accounts
from freehold.automation.schedules.service import paused_itself
from freehold.automation.tables import items, outbox, schedules
from freehold.cluster.nodes import Member, alive
from freehold.ledger.chain import events, heads
from freehold.models.billing import spending
from freehold.notifications.outbox import UNSENT
from freehold.runs.tables import UNFINISHED, decisions, runs
from freehold.store.schema import made_at, now

UNDELIVERED = (*UNSENT, "failed", "uncertain")


class Survey(BaseModel):
    nodes: list[Member]
    #: The number of unfinished runs in each state.
    runs: dict[str, int]
    #: The unfinished runs that go on by themselves, once a model or a server is back or allowed.
    deferred: int
    #: The longest that a run has now been queued, of those that someone is waiting for.
    queued_seconds: float
    decisions: int
    decision_seconds: float
    #: The waiting decisions that ask whether an outward effect happened.
    unknown_outcomes: int
    #: Undelivered messages, by status.
    outbox: dict[str, int]
    outbox_seconds: float
    dead_letters: int
    paused_schedules: int
    dollars_today: float


def survey(tx: sa.Connection) -> Survey:
    unfinished = sa.select(runs.c.id).where(runs.c.state.in_(UNFINISHED))
    pending = decisions.c.run_id.in_(unfinished) & decisions.c.pending
    asked = sa.select(sa.func.count(), sa.func.min(decisions.c.id))
    waiting, first = tx.execute(asked.where(pending)).one()
    unsent = sa.select(outbox.c.id).where(outbox.c.status.in_(UNSENT))
    reasons = tx.scalars(sa.select(schedules.c.paused).where(schedules.c.paused.is_not(None)))
    spent = sa.select(sa.func.sum(spending.table.c.micros))
    micros = tx.scalar(spent.filter_by(paid=True, day=spending.today()))
    deferred = sa.select(sa.func.count(runs.c.deferred)).where(runs.c.state.in_(UNFINISHED))
    return Survey(
        nodes=alive(tx),
        runs=_counts(tx, runs.c.state, UNFINISHED),
        deferred=tx.scalar(deferred) or 0,
        queued_seconds=_seconds_since(_first_queued(tx)),
        decisions=waiting,
        decision_seconds=_seconds_since(first and made_at(first)),
        unknown_outcomes=_unknown_outcomes(tx, pending),
        outbox=_counts(tx, outbox.c.status, UNDELIVERED),
        outbox_seconds=_seconds_since(min(map(made_at, tx.scalars(unsent)), default=None)),
        dead_letters=_dead_letters(tx),
        paused_schedules=sum(map(paused_itself, reasons)),
        dollars_today=int(micros or 0) / spending.MICROS,
    )


def _counts(
    tx: sa.Connection, column: sa.ColumnElement[str], wanted: tuple[str, ...]
) -> dict[str, int]:
    query = sa.select(column, sa.func.count()).where(column.in_(wanted)).group_by(column)
    return dict.fromkeys(wanted, 0) | {row[0]: row[1] for row in tx.execute(query)}


def _first_queued(tx: sa.Connection) -> int | None:
    """Return the earliest time at which a queued run had its latest event."""
    queued = sa.select(runs.c.id).where(runs.c.state == "queued", ~runs.c.background)
    latest = sa.select(events.c.at).filter_by(run_id=heads.c.run_id, seq=heads.c.seq)
    query = sa.select(sa.func.min(latest.scalar_subquery())).select_from(heads)
    first: int | None = tx.scalar(query.where(heads.c.run_id.in_(queued)))
    return first


def _unknown_outcomes(tx: sa.Connection, pending: sa.ColumnElement[bool]) -> int:
    # PostgreSQL's JSON operators fail on a NUL anywhere in a call's arguments.
    likely = sa.cast(decisions.c.details, sa.Text).contains("unknown_outcome")
    found = tx.scalars(sa.select(decisions.c.details).where(pending, likely))
    return sum(details["kind"] == "unknown_outcome" for details in found)


def _dead_letters(tx: sa.Connection) -> int:
    # The index begins with the owner.
    anyones = items.c.owner_id.in_(sa.select(accounts.c.id))
    query = sa.select(sa.func.count()).where(anyones, items.c.outcome == "failed")
    return tx.scalar(query.where(~items.c.dismissed)) or 0


def _seconds_since(at: int | None) -> float:
    return max(0, now() - at) / 1000 if at else 0
