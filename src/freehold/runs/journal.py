"""The one path by which a run changes: ledger, status tables and queue, in one transaction."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from freehold.errors import NotFound
from freehold.ledger import chain
from freehold.ledger.chain import Head, Ledger
from freehold.ledger.events import (
    Body,
    CallFinished,
    CallStarted,
    DecisionSettled,
    Event,
    RunEnded,
    RunStarted,
    RunWoken,
    labels_in,
)
from freehold.runs import projects
from freehold.runs.live import Live
from freehold.runs.projection import project
from freehold.runs.state import RunState
from freehold.store.database import after_commit
from freehold.tools.gateway import INTERRUPTED

Enqueue = Callable[[sa.Connection, str, int], None]


class Journal:
    def __init__(self, ledger: Ledger, live: Live, enqueue: Enqueue) -> None:
        self.ledger = ledger
        self.live = live
        self._enqueue = enqueue

    def lock(self, tx: sa.Connection, run_id: str) -> tuple[Head, RunState]:
        head = self.ledger.lock(tx, run_id)
        if head.erased:
            raise NotFound("There is no such run.")
        return head, RunState(chain.read(tx, run_id))

    def append(
        self, tx: sa.Connection, head: Head, bodies: Sequence[Body], project_id: str | None = None
    ) -> list[Event]:
        events = self.ledger.append(tx, head, bodies)
        project(tx, events)
        for event in events:
            # Only a tool or an attachment can put something in the project's workspace.
            writes = isinstance(event.body, CallStarted) or getattr(event.body, "files", None)
            if project_id and writes and (labels := labels_in(event.body)):
                projects.raise_labels(tx, project_id, labels)
            if isinstance(event.body, RunStarted | RunWoken):
                self._enqueue(tx, event.run_id, event.seq)
        after_commit(tx, lambda: self.live.recorded(head.run_id))
        return events

    def cut_short(self, tx: sa.Connection, head: Head, run: RunState, ending: RunEnded) -> None:
        """End a run wherever it is, leaving no decision open and no call without a result."""
        bodies: list[Body] = [
            DecisionSettled(id=d.id, verdict="withdrawn") for d in run.calls.pending
        ]
        for call in run.calls.open.values():
            if call.intent:
                bodies.append(
                    CallFinished(call=call.id, status="interrupted", text=INTERRUPTED.text)
                )
            else:
                text = "Not run: the run ended first."
                bodies.append(CallFinished(call=call.id, status="skipped", text=text))
        partial = "" if run.reply else self.live.partial(run.id)
        self.append(tx, head, [*bodies, ending.model_copy(update={"partial": partial})])
