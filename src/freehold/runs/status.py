"""The status tables: kept in step with the ledger, rebuilt from it, and read by the API."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import (
    CallStarted,
    DecisionKind,
    DecisionOpened,
    DecisionSettled,
    Event,
    Json,
    PromptBuilt,
    RunEnded,
    RunStarted,
)
from freehold.runs.state import State, state_after
from freehold.runs.tables import decisions, runs
from freehold.store.schema import Page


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
    expires_at: datetime | None


class Run(BaseModel):
    id: str
    chat_id: str | None
    parent_id: str | None
    agent: str | None
    model: str
    state: State
    labels: Labels
    created_at: datetime
    answer: str | None = None
    error: str | None = None
    truncated: bool = False
    pending: list[Decision]


def project(tx: sa.Connection, events: Sequence[Event]) -> None:
    """Apply new events of one run."""
    changes: dict[str, Any] = {}
    for event in events:
        if state := state_after(event.body):
            changes["state"] = state
        match body := event.body:
            case RunStarted():
                tx.execute(runs.insert(), _new_row(event, body) | {"state": changes.pop("state")})
            case PromptBuilt():
                changes["builds_prompt"] = True
            case CallStarted():
                changes["labels"] = body.labels.model_dump()
            case RunEnded():
                changes["ending"] = body.model_dump(include={"answer", "error", "truncated"})
            case DecisionOpened():
                row = {"id": body.id, "run_id": event.run_id, "details": body.model_dump()}
                tx.execute(decisions.insert(), row | {"pending": True})
            case DecisionSettled():
                tx.execute(decisions.update().where(decisions.c.id == body.id), {"pending": False})
    if changes:
        tx.execute(runs.update().where(runs.c.id == events[0].run_id), changes)


def _new_row(event: Event, started: RunStarted) -> dict[str, Any]:
    return {
        "id": event.run_id,
        "owner_id": started.owner,
        "chat_id": started.chat,
        "parent_id": started.parent,
        "agent": started.agent,
        "model": started.model,
        "builds_prompt": False,
        "labels": started.labels.model_dump(),
        "created_at": event.at,
    }


def rebuild(tx: sa.Connection) -> int:
    tx.execute(decisions.delete())
    tx.execute(runs.delete())
    run_ids = chain.readable_runs(tx)
    for run_id in run_ids:
        project(tx, chain.read(tx, run_id))
    return len(run_ids)


def all_ids(tx: sa.Connection) -> Sequence[str]:
    return tx.scalars(sa.select(runs.c.id)).all()


def any_at_work(tx: sa.Connection) -> bool:
    query = sa.select(runs.c.id).where(runs.c.state.in_(["queued", "running"])).limit(1)
    return tx.scalar(query) is not None


def get_run(tx: sa.Connection, owner_id: str, run_id: str) -> Run:
    if found := get_runs(tx, owner_id, [run_id]):
        return found[0]
    raise NotFound("There is no such run.")


def get_runs(tx: sa.Connection, owner_id: str, run_ids: Sequence[str]) -> list[Run]:
    """Oldest first."""
    return _runs(tx, _owned(owner_id).where(runs.c.id.in_(run_ids)).order_by(runs.c.id))


def list_runs(
    tx: sa.Connection, owner_id: str, state: State | None, cursor: str | None, limit: int
) -> Page[Run]:
    query = _owned(owner_id).order_by(runs.c.id.desc()).limit(limit + 1)
    if state:
        query = query.where(runs.c.state == state)
    if cursor:
        query = query.where(runs.c.id < cursor)
    return Page.of(_runs(tx, query), limit, lambda run: run.id)


def get_decision(tx: sa.Connection, owner_id: str, decision_id: str) -> Decision:
    if found := _decisions(tx, decisions.c.id == decision_id, runs.c.owner_id == owner_id):
        return found[0]
    raise NotFound("There is no such decision.")


def _owned(owner_id: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(runs).where(runs.c.owner_id == owner_id)


def _runs(tx: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Run]:
    rows = tx.execute(query).mappings().all()
    pending = _decisions(tx, decisions.c.pending, runs.c.id.in_([row["id"] for row in rows]))
    return [
        Run(**row, **row["ending"] or {}, pending=[d for d in pending if d.run_id == row["id"]])
        for row in rows
    ]


def _decisions(tx: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Decision]:
    query = sa.select(decisions, runs.c.chat_id).join(runs).where(*conditions)
    rows = tx.execute(query.order_by(decisions.c.id)).mappings()
    return [Decision.model_validate({**row, **row["details"]}) for row in rows]
