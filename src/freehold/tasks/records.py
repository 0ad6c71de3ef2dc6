"""Read a task's compact record. The full trace is in its chat."""

from datetime import datetime
from typing import Literal, assert_never

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.chats.queries import get_chat
from freehold.errors import NotFound
from freehold.labels import DataClass, higher
from freehold.ledger import chain
from freehold.ledger.events import Checkpointed, Evidence, KnownEvent, Reported, Reviewed
from freehold.runs import family, status
from freehold.runs.decisions import Principal
from freehold.runs.tables import runs
from freehold.store.schema import Page, Row, page_of_rows, time_of
from freehold.tasks import evidence
from freehold.tasks.assignment import Assignment
from freehold.tasks.tables import State, deliveries, tasks

MAX_CHECKPOINTS = 20


class TaskSummary(BaseModel):
    id: str
    state: State
    waiting_for_slot: bool
    #: This says why the task cannot work now. It resumes by itself.
    deferred: str | None
    chat_id: str
    run_id: str
    created_at: datetime
    data_class: DataClass
    #: The content is left out, since the task is local-only and the caller is a cloud model.
    withheld: bool = False
    title: str | None = None
    repository: str | None = None


class TaskNote(BaseModel):
    at: datetime
    text: str


class Closing(BaseModel):
    at: datetime
    #: This is the interface through which the task was accepted or cancelled.
    origin: str


class TaskDelivery(BaseModel, from_attributes=True):
    id: str
    state: State
    status: Literal["pending", "sending", "sent", "failed", "uncertain"]
    attempts: int
    detail: str


class Task(TaskSummary):
    assignment: Assignment | None = None
    checkpoints: list[TaskNote] = []
    question: str | None = None
    pending: list[status.Decision] = []
    #: `result` is the report's summary, and `claims` is how the agent says it checked the work.
    result: str | None = None
    claims: str | None = None
    #: The evidence is what Freehold itself observed.
    evidence: Evidence | None = None
    reviews: list[Reviewed] = []
    #: If there is no report, this is why the task stopped, or its last message.
    error: str | None = None
    deliveries: list[TaskDelivery] = []
    closed: Closing | None = None


def assignment_of(tx: sa.Connection, task_id: str) -> Assignment:
    if found := tx.scalar(sa.select(tasks.c.assignment).filter_by(id=task_id)):
        return Assignment(**found)
    raise NotFound("There is no such task.")


def list_tasks(
    tx: sa.Connection, person: Principal, states: list[State], cursor: str | None, limit: int
) -> Page[TaskSummary]:
    query = sa.select(tasks).filter_by(owner_id=person.account.id)
    if states:
        query = query.where(tasks.c.state.in_(states))
    return page_of_rows(tx, query, cursor, limit, lambda row: _summary(tx, person, row))


def get(tx: sa.Connection, person: Principal, task_id: str) -> Task:
    row = tx.execute(sa.select(tasks).filter_by(id=task_id, owner_id=person.account.id)).first()
    if row is None:
        raise NotFound("There is no such task.")
    task = Task(**dict(_summary(tx, person, row)), closed=row.closed)
    sent = sa.select(deliveries).filter_by(task_id=task_id).order_by(deliveries.c.id)
    task.deliveries = [TaskDelivery.model_validate(delivery) for delivery in tx.execute(sent)]
    if task.withheld:
        return task
    run = status.get_run(tx, person.account.id, task.run_id)
    task.assignment, task.pending = Assignment(**row.assignment), run.pending
    if person.is_a_model:
        for asked in task.pending:
            asked.picture = None  # It can show a site on which its owner is signed in.
    if run.state == "waiting":
        task.question = next((asked.question for asked in run.pending if asked.question), None)
    run_ids = evidence.runs_of(tx, task_id)
    for event in chain.read_many(tx, run_ids, (Checkpointed, Reviewed, Reported)):
        match body := event.body:
            case Checkpointed():
                task.checkpoints.append(TaskNote(at=event.at, text=body.text))
            case Reviewed():
                task.reviews.append(body)
            case Reported() if run.concluded:
                task.result, task.claims, task.evidence = body.summary, body.claims, body.evidence
            case _ if not isinstance(body, KnownEvent):
                assert_never(body)
    del task.checkpoints[:-MAX_CHECKPOINTS]
    if task.state in ("interrupted", "failed"):
        last_words = run.answer and f"It stopped without a report, saying: {run.answer}"
        task.error = (run.error or last_words or "It was stopped.")[:2000]
    return task


def _summary(tx: sa.Connection, person: Principal, row: Row) -> TaskSummary:
    chat = get_chat(tx, person.account.id, row.id)
    data_class = higher(chat.data_class, family.read(tx, chat.cursor).labels.data_class)
    withheld = not person.may_see(data_class)
    deferred = sa.select(sa.func.max(runs.c.deferred)).where(family.includes(chat.cursor))
    return TaskSummary(
        id=row.id,
        state=row.state,
        waiting_for_slot=row.held_since is not None,
        deferred=tx.scalar(deferred),
        chat_id=row.id,
        run_id=chat.cursor,
        created_at=time_of(row.id),
        data_class=data_class,
        withheld=withheld,
        **{} if withheld else {"title": chat.title, "repository": row.assignment["repository"]},
    )
