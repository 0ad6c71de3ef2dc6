"""Keep each task's state, and pass its runs from the journal to the executor when it has a slot.

A task's state follows from its runs. It is worked out once, as a transaction is about to commit,
so that a child's end and its parent's waking never look like a pause.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, TooMany
from freehold.runs.live import Live
from freehold.runs.tables import UNFINISHED, chats, runs
from freehold.store.database import advisory_lock, after_commit, before_commit
from freehold.store.schema import Row, new_id, now
from freehold.store.statement import Statement, given
from freehold.tasks.tables import CLOSED, State, deliveries, tasks
from freehold.worker.executors.base import Executor

_ACTIONABLE = ("blocked", "ready_for_review", "interrupted", "failed")
_RETRY_SECONDS = 30
_TASK_OF = Statement(
    sa.select(tasks.c.id).where(tasks.c.id == runs.c.chat_id, runs.c.id == given("run"))
)


@dataclass(frozen=True)
class TaskSlots:
    store: SettingsStore
    live: Live
    executor: Executor
    wake_sender: Callable[[], None]

    def __post_init__(self) -> None:
        self.store.follow(lambda settings: self.store.database.write(self.fill_slots), "tasks")

    @property
    def slots(self) -> int:
        return self.store.current.tasks.slots

    def enqueue(self, tx: sa.Connection, run_id: str, ticket: int) -> None:
        if task_id := _TASK_OF.scalar(tx, run=run_id):
            before_commit(tx, partial(self._hold, tx, task_id, run_id, ticket))
        else:
            self.executor.enqueue(tx, run_id, ticket)

    def reassign(self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None) -> None:
        self.executor.enqueue(tx, run_id, ticket, node_id)  # A task's run keeps its slot.

    def waiting_or_ended(self, tx: sa.Connection, run_id: str) -> None:
        if task_id := _TASK_OF.scalar(tx, run=run_id):
            # Deferring twice puts this after every `_hold` of the transaction.
            before_commit(tx, partial(before_commit, tx, partial(self._update_state, tx, task_id)))

    def erased(self, tx: sa.Connection, chat_id: str) -> None:
        if tx.scalar(sa.select(tasks.c.id).filter_by(id=chat_id)):
            advisory_lock(tx, tasks.name)
            tx.execute(deliveries.delete().filter_by(task_id=chat_id))
            tx.execute(tasks.delete().filter_by(id=chat_id))
            self.fill_slots(tx)
            after_commit(tx, partial(self.live.recorded, chat_id))

    def require_slot(self, tx: sa.Connection, promised: int = 0) -> None:
        if self.running(tx) + promised >= self.slots:
            raise TooMany(
                f"Freehold is busy: all {self.slots} task slots are taken. Nothing was queued.",
                _RETRY_SECONDS,
            )

    def add(self, tx: sa.Connection, **row: Any) -> None:
        """Store a task in a free slot. Call this before its first run starts."""
        advisory_lock(tx, tasks.name)
        self.require_slot(tx)
        tx.execute(tasks.insert(), row | {"state": "running", "held": {}})

    def close(self, tx: sa.Connection, task_id: str, state: State, origin: str) -> None:
        task = self._lock(tx, task_id)
        if task.state != state and task.state in CLOSED:
            raise Conflict(f"This task is already {task.state}.")
        if state == "accepted" and task.state not in ("ready_for_review", state):
            raise Conflict(f"This task is {task.state}. Only one that is ready can be accepted.")
        closed = task.closed or {"at": now(), "origin": origin}
        self._set(tx, task_id, state=state, held={}, held_since=None, closed=closed)
        self.fill_slots(tx)

    def running(self, tx: sa.Connection) -> int:
        return tx.execute(sa.select(sa.func.count()).where(tasks.c.state == "running")).scalar_one()

    def fill_slots(self, tx: sa.Connection) -> None:
        advisory_lock(tx, tasks.name)
        waiting = sa.select(tasks).filter_by(state="blocked").where(tasks.c.held_since.is_not(None))
        free = max(0, self.slots - self.running(tx))
        for task in tx.execute(waiting.order_by(tasks.c.held_since).limit(free)).all():
            self._release(tx, task.id, task.held)

    def _hold(self, tx: sa.Connection, task_id: str, run_id: str, ticket: int) -> None:
        if (task := self._lock(tx, task_id)).state in CLOSED:
            raise Conflict(f"This task is {task.state}, so nothing more runs in it.")
        self._set(tx, task_id, held=task.held | {run_id: ticket})
        before_commit(tx, partial(self._update_state, tx, task_id))

    def _update_state(self, tx: sa.Connection, task_id: str) -> None:
        if (task := self._lock(tx, task_id)).state in CLOSED:
            return
        unfinished = sa.select(runs.c.id, runs.c.state, runs.c.deferred).filter_by(chat_id=task_id)
        rows = tx.execute(unfinished.where(runs.c.state.in_(UNFINISHED)))
        # A deferred run needs nobody, so its task keeps its slot and sends no return event.
        states = {row.id: "deferred" if row.deferred else row.state for row in rows}
        held = {run_id: ticket for run_id, ticket in task.held.items() if run_id in states}
        if task.state == "running" and {*states.values()} - {"waiting"}:
            self._release(tx, task_id, held)
        elif held:
            self._set(tx, task_id, state="blocked", held=held, held_since=task.held_since or now())
        else:
            state = "blocked" if states else _after_ending(tx, task_id)
            self._set(tx, task_id, state=state, held={}, held_since=None)
            if state != task.state and state in _ACTIONABLE and task.assignment["notify"]:
                event = {"id": new_id(), "task_id": task_id, "state": state, "status": "pending"}
                tx.execute(deliveries.insert(), event | {"attempts": 0, "detail": ""})
                after_commit(tx, self.wake_sender)
        self.fill_slots(tx)

    def _release(self, tx: sa.Connection, task_id: str, held: dict[str, int]) -> None:
        self._set(tx, task_id, state="running", held={}, held_since=None)
        for run_id, ticket in held.items():
            self.executor.enqueue(tx, run_id, ticket)

    def _lock(self, tx: sa.Connection, task_id: str) -> Row:
        advisory_lock(tx, tasks.name)
        return tx.execute(sa.select(tasks).filter_by(id=task_id)).one()

    def _set(self, tx: sa.Connection, task_id: str, **changes: Any) -> None:
        tx.execute(tasks.update().filter_by(id=task_id), changes)
        after_commit(tx, partial(self.live.recorded, task_id))


def _after_ending(tx: sa.Connection, task_id: str) -> State:
    latest = sa.select(runs).where(runs.c.id == chats.c.cursor, chats.c.id == task_id)
    run = tx.execute(latest).one()
    if run.ending.get("concluded"):
        return "ready_for_review"
    return "failed" if run.state == "failed" and not run.ending.get("halted") else "interrupted"
