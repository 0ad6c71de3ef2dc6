"""Supervised tasks."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel

from freehold.server.downloads import disposition
from freehold.server.inputs import Cursor, Id, Input, Limit, Text
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router
from freehold.store.schema import Page
from freehold.tasks import records
from freehold.tasks.assignment import Submission
from freehold.tasks.records import Task, TaskSummary
from freehold.tasks.service import MAX_WAIT_SECONDS, Form
from freehold.tasks.tables import State

router = new_router("/api/tasks", "tasks")


class Steering(Input):
    text: Text


class ReturnAddress(BaseModel):
    name: str
    needs_thread: bool


class TaskOptions(BaseModel):
    slots: int
    #: The number of running tasks, counting those of all accounts.
    running: int
    repositories: list[str]
    return_addresses: list[ReturnAddress]
    review: bool


@router.post("")
async def submit_task(given: Submission, person: RunStarter, app: AppDep, key: KeyHeader) -> Task:
    """Start a task. If every slot is taken, the status is 429 and nothing is queued."""
    return await app.tasks.submit(person, given, key)


@router.get("")
async def list_tasks(
    person: Caller,
    app: AppDep,
    state: Annotated[list[State] | None, Query()] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[TaskSummary]:
    return await app.database.read(records.list_tasks, person, state or [], cursor, limit)


@router.get("/options")
async def get_task_options(person: Caller, app: AppDep) -> TaskOptions:
    returns = app.tasks.returns(person.account).items()
    return TaskOptions(
        slots=app.tasks.board.slots,
        running=await app.database.read(app.tasks.board.running),
        repositories=list(app.tasks.repositories(person.account)),
        return_addresses=[ReturnAddress(name=n, needs_thread=a.needs_thread) for n, a in returns],
        review=app.settings.tasks.review,
    )


@router.get("/{id}")
async def get_task(
    id: Id,
    person: Caller,
    app: AppDep,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
) -> Task:
    """With `wait`, the reply comes once the task needs someone, or after that many seconds."""
    return await app.tasks.show(person, id, wait)


@router.post("/{id}/steer")
async def steer_task(
    id: Id, given: Steering, person: RunStarter, app: AppDep, key: KeyHeader
) -> Task:
    """Answer a task's question, steer it, or send it back with feedback."""
    return await app.tasks.steer(person, id, given.text, key)


@router.get("/{id}/diff")
async def get_diff(id: Id, person: Caller, app: AppDep, form: Form = "diff") -> Response:
    """Download a task's changes. The forms `whole` and `bundle` include the work handed over."""
    _, content = await app.tasks.export(person, id, form)
    name = f"task-{id[-8:]}.{'bundle' if form == 'bundle' else 'diff'}"
    return Response(content, headers=disposition(name), media_type="application/octet-stream")


@router.post("/{id}/accept")
async def accept_task(id: Id, person: Caller, app: AppDep, run_id: Cursor = None) -> Task:
    """Accept a task's result. With `run_id`, the status is 409 if the task has run again since."""
    return await app.tasks.accept(person, id, run_id)


@router.post("/{id}/cancel")
async def cancel_task(id: Id, person: Caller, app: AppDep) -> Task:
    return await app.tasks.cancel(person, id)
