"""Queries of the inbox, whose items are pieces of unattended work with their reports."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, assert_never

import orjson
import sqlalchemy as sa
from pydantic import BaseModel

from freehold.automation.tables import items, schedules
from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import CallFinished, CallJudged, CallStatus, Effect, KnownEvent
from freehold.ledger.terms import is_silence
from freehold.runs.decisions import Principal
from freehold.runs.tables import chats, decisions, runs
from freehold.settings.channels import ChatService
from freehold.store.schema import Page, Row, made_at, now, page_of_rows, time_of

Way = Literal["api", "voice", ChatService, "webhook", "alert", "schedule", "reminder"]
#: `idle` means that a check found no need for a model, and `silent` that nothing was reported.
Outcome = Literal["reported", "silent", "idle", "failed", "cancelled"]
State = Literal["working", "waiting"] | Outcome
Rating = Literal["useful", "acted", "noise"]

_EXCERPT = 300
_MAX_DUE = 50
# These tools show nothing about the outside world, and a memory's text must not be copied.
_NO_EVIDENCE = ("find_tools", "hand_over", "history", "recall", "remember", "run_program")


class Item(BaseModel):
    #: An item has the id of its first run. `run_id` is that of its latest attempt.
    id: str
    chat_id: str
    run_id: str
    way: Way
    source: str
    title: str
    agent: str
    state: State
    #: This says why its run or a subagent cannot work now. It resumes by itself.
    deferred: str | None
    #: A decision is waiting for its owner.
    asks: bool
    report: str | None
    error: str | None
    retry_refusal: str | None
    labels: Labels
    rating: Rating | None
    dismissed: bool
    unread: bool
    created_at: datetime


class ItemEvidence(BaseModel):
    """A tool call as the ledger records it, whatever the model claims."""

    tool: str
    effect: Effect
    arguments: str
    status: CallStatus
    excerpt: str


class InboxSummary(BaseModel):
    unread: int
    #: This counts the failed items that have been neither retried nor dismissed.
    failed: int
    paused: int


def get(tx: sa.Connection, person: Principal, item_id: str) -> Item:
    if row := tx.execute(_visible_to(person).where(items.c.id == item_id)).first():
        return _item(row)
    raise NotFound("There is no such item.")


def listed(
    tx: sa.Connection,
    person: Principal,
    state: State | None,
    source: str | None,
    cursor: str | None,
    limit: int,
) -> Page[Item]:
    """Return a page of items. Idle and silent ones appear only under a state or a source."""
    query, outcome = _visible_to(person), items.c.outcome
    if state in ("working", "waiting"):
        query = query.where(outcome.is_(None), (runs.c.state == "waiting") == (state == "waiting"))
    elif state:
        query = query.where(outcome == state, ~items.c.dismissed)
    elif not source:
        query = query.where(outcome.is_(None) | outcome.not_in(["idle", "silent"]))
    query = query.where(items.c.source == source) if source else query
    return page_of_rows(tx, query, cursor, limit, _item)


def due_reminders(tx: sa.Connection, person: Principal) -> list[Item]:
    """Return the reminders that have been delivered and not yet read, with the newest first."""
    query = _visible_to(person).where(items.c.outcome == "reported", items.c.way == "reminder")
    query = query.where(runs.c.rested_at > chats.c.seen_at).order_by(items.c.id.desc())
    return [*map(_item, tx.execute(query.limit(_MAX_DUE)))]


def summary(tx: sa.Connection, person: Principal, paused: int) -> InboxSummary:
    def count(*conditions: sa.ColumnElement[bool]) -> int:
        query = _visible_to(person).where(*conditions).with_only_columns(sa.func.count())
        return tx.execute(query).scalar_one()

    return InboxSummary(
        unread=count(items.c.outcome == "reported", runs.c.rested_at > chats.c.seen_at),
        failed=count(items.c.outcome == "failed", ~items.c.dismissed),
        paused=paused,
    )


def mark_read(tx: sa.Connection, /, owner_id: str, **only: str) -> None:
    theirs = sa.select(items.c.chat_id).filter_by(**only).join(runs, runs.c.id == items.c.run_id)
    theirs = theirs.where(items.c.owner_id == owner_id, runs.c.rested_at > chats.c.seen_at)
    tx.execute(chats.update().where(chats.c.id.in_(theirs)).values(seen_at=now()))


def row_of(tx: sa.Connection, item_id: str | None) -> Row | None:
    return tx.execute(sa.select(items).filter_by(id=item_id or "")).first()


def unfinished(tx: sa.Connection, **only: str) -> Sequence[str]:
    return tx.scalars(sa.select(items.c.id).filter_by(outcome=None, **only)).all()


def deferrals(tx: sa.Connection, person: Principal) -> dict[str, str]:
    """Return, for each source whose unfinished item is deferred, the reason."""
    rows = tx.execute(_visible_to(person).where(items.c.outcome.is_(None)))
    return {row.source: row.deferred for row in rows if row.deferred}


def retry_refusal(item: Row, schedule_changed_at: int | None) -> str | None:
    """Return why an item may not be tried again. The time is None for a deleted schedule."""
    if item.way != "schedule":
        return None
    if schedule_changed_at is None:
        return "Its schedule has been deleted, so it cannot be tried again."
    began = made_at(item.id)
    # A run that began while the clock was ahead may be older than any change.
    if schedule_changed_at > (began if began <= now() else 0):
        return "Its schedule has been changed since. Run that instead."
    return None


def of_run(tx: sa.Connection, run_id: str) -> Row | None:
    """Return the item on which this run, or its top-level run, is working."""
    root = sa.func.coalesce(runs.c.root_id, runs.c.id)
    query = sa.select(items).where(items.c.chat_id == runs.c.chat_id, items.c.run_id == root)
    return tx.execute(query.where(runs.c.id == run_id)).first()


def evidence(tx: sa.Connection, item: Item) -> list[ItemEvidence]:
    """Return the tool calls of all the item's attempts, including those of subagents."""
    between = runs.c.id >= item.id, sa.func.coalesce(runs.c.root_id, runs.c.id) <= item.run_id
    run_ids = tx.scalars(sa.select(runs.c.id).filter_by(chat_id=item.chat_id).where(*between)).all()
    judged, found = dict[tuple[str, str], CallJudged](), []
    for event in chain.read_many(tx, sorted(run_ids), (CallJudged, CallFinished)):
        match body := event.body:
            case CallJudged() if body.tool not in _NO_EVIDENCE:
                judged[event.run_id, body.call] = body
            case CallFinished() if call := judged.get((event.run_id, body.call)):
                arguments = orjson.dumps(call.arguments).decode()
                shown = {"arguments": arguments[:_EXCERPT], "excerpt": body.text[:_EXCERPT]}
                found.append(
                    ItemEvidence(tool=call.tool, effect=call.effect, status=body.status, **shown)
                )
            case _ if not isinstance(body, KnownEvent):
                assert_never(body)
    return found


def _visible_to(person: Principal) -> sa.Select[*tuple[Any, ...]]:
    of_run = (runs.c[name] for name in ("agent", "state", "ending", "labels", "rested_at"))
    of_chat = chats.c.title, chats.c.seen_at, chats.c.data_class
    member = runs.alias()
    in_chat = member.c.chat_id == items.c.chat_id
    deferred = sa.select(sa.func.max(member.c.deferred)).where(in_chat, items.c.outcome.is_(None))
    asks = sa.exists().where(in_chat, decisions.c.run_id == member.c.id, decisions.c.pending)
    changed_at = sa.select(schedules.c.changed_at).where(schedules.c.id == items.c.source)
    query = sa.select(
        items,
        *of_run,
        *of_chat,
        deferred.scalar_subquery().label("deferred"),
        asks.label("asks"),
        changed_at.scalar_subquery().label("schedule_changed_at"),
    )
    query = query.select_from(items.join(chats).join(runs, runs.c.id == items.c.run_id))
    visible: sa.ColumnElement[bool] = runs.c.labels["data_class"].as_string().in_(person.classes)
    visible &= chats.c.data_class.in_(person.classes)
    return query.where(items.c.owner_id == person.account.id, visible)


def _item(row: Row) -> Item:
    ending = row.ending or {}
    answer = ending.get("answer") or ""
    report = None if is_silence(answer) and row.way != "reminder" else answer
    derived = {
        "state": row.outcome or ("waiting" if row.state == "waiting" else "working"),
        "report": report or ("Done, with nothing to add." if row.outcome == "reported" else None),
        # Its chat's class may have been raised since it ran.
        "labels": Labels(**row.labels) | Labels(data_class=row.data_class),
        "error": ending.get("error"),
        "retry_refusal": retry_refusal(row, row.schedule_changed_at),
        "unread": row.outcome == "reported" and row.rested_at > row.seen_at,
        "created_at": time_of(row.id),
    }
    return Item(**row._asdict() | derived)
