"""Runs and decisions as the API shows them, read from the status tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger.chain import heads
from freehold.ledger.events import DecisionKind, Json, Purpose
from freehold.runs.state import State
from freehold.runs.tables import UNFINISHED, USAGE, chats, decisions, ratings, runs
from freehold.store.schema import Page
from freehold.store.statement import Statement, given

_Row = Mapping[Any, Any]


class Decision(BaseModel):
    id: str
    kind: DecisionKind
    run_id: str
    chat_id: str | None
    pending: bool
    call: str
    tool: str
    arguments: Json
    reason: str
    question: str | None
    rules: list[str]
    preview: str | None = None
    picture: str | None = None
    expires_at: datetime | None
    can_stand: bool = False
    #: The scopes for which the approval can be made a standing one.
    scopes: list[str] = []
    #: The arguments that say where the effect lands, and those whose values the owner typed.
    destinations: list[str] = []
    typed: list[str] = []
    #: For a tool server's question: the JSON Schema of the answer, and a page to visit first.
    form: Json | None = None
    link: str | None = None
    chat_title: str | None
    #: `sources` names the untrusted content that the run had read.
    labels: Labels


class Usage(BaseModel):
    """The totals of all requests, including summaries, titles and failed tries."""

    model_calls: int
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int


class Meter(BaseModel):
    """The size of the latest request's prompt, and of the model's context window."""

    tokens: int | None = None
    window: int | None = None
    basis: Literal["counted", "estimated", "unknown"] = "unknown"
    cached_tokens: int | None = None
    cached_share: float | None = None


class Run(BaseModel):
    id: str
    chat_id: str | None
    parent_id: str | None
    agent: str | None
    model: str
    purpose: Purpose | None
    state: State
    #: What a running run is doing while it has nothing to show.
    activity: str | None
    #: Why it or a child may not work now, if that is not a wait for a person.
    deferred: str | None
    usage: Usage
    context: Meter
    labels: Labels
    created_at: datetime
    answer: str | None = None
    error: str | None = None
    truncated: bool = False
    #: It ended with a report or a verdict.
    concluded: bool = False
    delegator_id: str | None
    #: Its subagents and reviewers at every depth, oldest first.
    children: list[str]
    #: The pending decisions of the run and of its children.
    pending: list[Decision]
    rating: int | None
    #: The runs with the same parent, this one among them, oldest first.
    siblings: list[str]


_RATED = sa.select(runs, ratings.c.rating).outerjoin(ratings, ratings.c.run_id == runs.c.id)
_THE_ONE = (runs.c.id == given("run")) & (runs.c.owner_id == given("owner"))
_FIND, _GET = Statement(sa.select(runs.c.id).where(_THE_ONE)), Statement(_RATED.where(_THE_ONE))
_FOR_QUEUEING = Statement(sa.select(runs.c.owner_id, runs.c.background).filter_by(id=given("run")))
_BELOW = Statement(
    sa.select(runs.c.id, runs.c.delegator_id).where(runs.c.root_id.in_(given("roots")))
)
_DEFERRALS = Statement(sa.select(runs.c.id, runs.c.deferred).where(runs.c.id.in_(given("run_ids"))))
_DEFERRED = Statement(
    sa.select(runs.c.id, heads.c.seq)
    .join(heads, heads.c.run_id == runs.c.id)
    .where(runs.c.state == "waiting", runs.c.deferred.is_not(None))
    .order_by(runs.c.id)
)
_IN_CHAT = sa.select(runs.c.id).filter_by(chat_id=given("chat"), purpose=None)
_FIRST_RUNS = Statement(_IN_CHAT.filter_by(parent_id=None))
_NEXT_RUNS = Statement(_IN_CHAT.filter_by(parent_id=given("parent")))
_DECISIONS = (
    sa.select(decisions, runs.c.chat_id, runs.c.labels, chats.c.title.label("chat_title"))
    .select_from(decisions.join(runs).outerjoin(chats, chats.c.id == runs.c.chat_id))
    .order_by(decisions.c.id)
)
_PENDING = Statement(_DECISIONS.where(decisions.c.pending, runs.c.id.in_(given("run_ids"))))


def total_usage(tx: sa.Connection, owner_id: str) -> Usage:
    sums = (sa.func.coalesce(sa.func.sum(runs.c[name]), 0).label(name) for name in USAGE)
    return Usage(**tx.execute(sa.select(*sums).where(runs.c.owner_id == owner_id)).one()._asdict())


def all_ids(tx: sa.Connection) -> Sequence[str]:
    return tx.scalars(sa.select(runs.c.id)).all()


def any_active(tx: sa.Connection) -> bool:
    query = sa.select(runs.c.id).where(runs.c.state.in_(["queued", "running"])).limit(1)
    return tx.scalar(query) is not None


def needing_a_worker(tx: sa.Connection) -> list[str]:
    """Return the ids of the runs that were running and then of those queued, each oldest first."""
    query = sa.select(runs.c.id).where(runs.c.state.in_(["queued", "running"]))
    return list(tx.scalars(query.order_by(runs.c.state == "queued", runs.c.id)))


def owner_and_background(tx: sa.Connection, run_id: str) -> tuple[str, bool]:
    [row] = _FOR_QUEUEING.run(tx, run=run_id)
    return row["owner_id"], row["background"]


def deferred(tx: sa.Connection) -> dict[str, int]:
    """Return the deferred runs, oldest first, each with the `seq` of its latest event."""
    return {row["id"]: row["seq"] for row in _DEFERRED.run(tx)}


def require_run(tx: sa.Connection, owner_id: str, run_id: str) -> None:
    if not _FIND.run(tx, owner=owner_id, run=run_id):
        raise NotFound("There is no such run.")


def get_run(tx: sa.Connection, owner_id: str, run_id: str) -> Run:
    if found := _GET.run(tx, owner=owner_id, run=run_id):
        return _runs(tx, found)[0]
    raise NotFound("There is no such run.")


def get_runs(tx: sa.Connection, owner_id: str, run_ids: Sequence[str]) -> list[Run]:
    """Return those of these runs that belong to the owner, oldest first."""
    query = _RATED.where(runs.c.owner_id == owner_id, runs.c.id.in_(run_ids)).order_by(runs.c.id)
    return _runs(tx, tx.execute(query).mappings().all())


def list_runs(
    tx: sa.Connection, owner_id: str, state: State | None, cursor: str | None, limit: int
) -> Page[Run]:
    query = _RATED.where(runs.c.owner_id == owner_id).order_by(runs.c.id.desc()).limit(limit + 1)
    if state:
        query = query.where(runs.c.state == state)
    if cursor:
        query = query.where(runs.c.id < cursor)
    return Page.of(_runs(tx, tx.execute(query).mappings().all()), limit, lambda run: run.id)


def get_decision(tx: sa.Connection, owner_id: str, decision_id: str) -> Decision:
    if found := _decisions(tx, decisions.c.id == decision_id, runs.c.owner_id == owner_id):
        return found[0]
    raise NotFound("There is no such decision.")


def pending_decisions(tx: sa.Connection, owner_id: str) -> list[Decision]:
    return _decisions(
        tx, decisions.c.pending, runs.c.state == "waiting", runs.c.owner_id == owner_id
    )


def unfinished(tx: sa.Connection, owner_id: str) -> Sequence[str]:
    open_ = runs.c.state.in_(UNFINISHED)
    return tx.scalars(sa.select(runs.c.id).where(open_, runs.c.owner_id == owner_id)).all()


def rate(tx: sa.Connection, owner_id: str, run_id: str, rating: int | None) -> None:
    get_run(tx, owner_id, run_id)
    tx.execute(sa.select(runs.c.id).filter_by(id=run_id).with_for_update())
    tx.execute(ratings.delete().filter_by(run_id=run_id))
    if rating:
        tx.execute(ratings.insert().values(run_id=run_id, rating=rating))


def _runs(tx: sa.Connection, rows: Sequence[_Row]) -> list[Run]:
    below = _descendants(tx, rows)
    run_ids = [run_id for row in rows for run_id in (row["id"], *below[row["id"]])]
    pending = [*map(_decision, _PENDING.run(tx, run_ids=run_ids))]
    children = [child for row in rows for child in below[row["id"]]]
    held_up = _DEFERRALS.run(tx, run_ids=children) if children else []
    deferrals = {row["id"]: row["deferred"] for row in held_up}
    return [
        Run(
            **{**row, "deferred": row["deferred"] or _first(deferrals, below[row["id"]])},
            **row["ending"] or {},
            usage=Usage(**row),
            context=_meter(row),
            siblings=_siblings(tx, row),
            children=below[row["id"]],
            pending=[d for d in pending if d.run_id in (row["id"], *below[row["id"]])],
        )
        for row in rows
    ]


def _first(reasons: dict[str, str | None], run_ids: Sequence[str]) -> str | None:
    return next(filter(None, map(reasons.get, run_ids)), None)


def _descendants(tx: sa.Connection, rows: Sequence[_Row]) -> defaultdict[str, list[str]]:
    roots = {row["root_id"] or row["id"] for row in rows}
    delegators = {row["id"]: row["delegator_id"] for row in _BELOW.run(tx, roots=[*roots])}
    below = defaultdict(list)
    for child in sorted(delegators):
        above = child
        while above := delegators.get(above, ""):
            below[above].append(child)
    return below


def _siblings(tx: sa.Connection, row: _Row) -> list[str]:
    if row["chat_id"] is None or row["purpose"]:
        return [row["id"]]
    if row["parent_id"] is None:
        return sorted(_FIRST_RUNS.scalars(tx, chat=row["chat_id"]))
    return sorted(_NEXT_RUNS.scalars(tx, chat=row["chat_id"], parent=row["parent_id"]))


def _meter(row: _Row) -> Meter:
    counted, cached, window = row["meter_counted"], row["meter_cached"], row["meter_window"]
    if counted:
        share = None if cached is None else min(1, cached / counted)
        return Meter(
            tokens=counted, window=window, basis="counted", cached_tokens=cached, cached_share=share
        )
    if row["meter_estimated"]:
        return Meter(tokens=row["meter_estimated"], window=window, basis="estimated")
    return Meter(window=window)


def _decisions(tx: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Decision]:
    return [*map(_decision, tx.execute(_DECISIONS.where(*conditions)).mappings())]


def _decision(row: _Row) -> Decision:
    return Decision.model_validate({**row, **row["details"]})
