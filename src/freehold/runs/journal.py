"""Record events. The ledger, the status tables and the queue change in one transaction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, assert_never

import sqlalchemy as sa

from freehold.errors import NotFound
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.ledger.chain import Head, Ledger
from freehold.runs import copying, family, idempotency
from freehold.runs.live import Live
from freehold.runs.projection import project
from freehold.runs.prompt_cache import PromptCache
from freehold.runs.state import RunState
from freehold.runs.tables import ROWS_OF_A_RUN, runs
from freehold.store.database import after_commit
from freehold.tools.gateway import INTERRUPTED


class Queue(Protocol):
    def enqueue(self, tx: sa.Connection, run_id: str, ticket: int) -> None:
        """Queue a run that needs a worker."""

    def reassign(self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None) -> None:
        """Queue a run that its worker has released. With `node_id`, only that process takes it."""

    def waiting_or_ended(self, tx: sa.Connection, run_id: str) -> None:
        """Note that a run has begun to wait, or has ended."""

    def erased(self, tx: sa.Connection, chat_id: str) -> None:
        """Note that a chat has been deleted, with all its runs."""


#: A watcher is called inside the transaction of each event that starts, pauses or ends a run.
Watcher = Callable[[sa.Connection, e.Event], None]


class Journal:
    def __init__(
        self, ledger: Ledger, live: Live, queue: Queue, halt: Callable[[str], None]
    ) -> None:
        """`halt` stops what is left running of a cancelled child. Any thread may call it."""
        self.ledger = ledger
        self.live = live
        self.queue = queue
        self.prompts = PromptCache()
        self.watchers: list[Watcher] = []
        #: These are called with all new events after the commit, on the thread that wrote them.
        self.observers: list[Callable[[list[e.Event]], None]] = []
        self._halt = halt

    def lock(self, tx: sa.Connection, run_id: str) -> tuple[Head, RunState]:
        head = self.hold(tx, run_id, family.root_of(tx, run_id))
        if head.erased:
            raise NotFound("There is no such run.")
        return head, RunState(chain.read(tx, run_id))

    def hold(self, tx: sa.Connection, run_id: str, root_id: str | None) -> Head:
        """Lock a run's head. The root's is locked first, so that a family cannot deadlock."""
        if root_id:
            self.ledger.lock(tx, root_id)
        return self.ledger.lock(tx, run_id)

    def append(
        self, tx: sa.Connection, head: Head, bodies: Sequence[e.Body], project_id: str | None = None
    ) -> list[e.Event]:
        bodies = [copying.recorded(tx, head.run_id, body, project_id) for body in bodies]
        events = self.ledger.append(tx, head, bodies)
        project(tx, events)
        for event in events:
            match body := event.body:
                case e.RunStarted() | e.RunWoken():
                    self.queue.enqueue(tx, event.run_id, event.seq)
                case e.RunReleased():
                    self.queue.reassign(tx, event.run_id, event.seq, body.to_node)
                case e.CallDelegated(child=str(child), started=e.RunStarted() as started):
                    self.append(tx, Head(child), [started])
                case e.RunWaiting():
                    self._announce_decisions(tx, event.run_id)
                case e.RunEnded():
                    self._after_ending(tx, event.run_id, body)
                case _ if not isinstance(body, e.KnownEvent):
                    assert_never(body)
            if isinstance(body, e.RunWaiting | e.RunEnded):
                self.queue.waiting_or_ended(tx, event.run_id)
            if isinstance(body, e.RunStarted | e.RunWaiting | e.RunEnded):
                for watch in self.watchers:
                    watch(tx, event)
        after_commit(tx, lambda: self.live.recorded(head.run_id, events))
        for observe in self.observers:
            after_commit(tx, partial(observe, events))
        return events

    def deliver(self, tx: sa.Connection, head: Head, run: RunState, body: e.Body) -> None:
        """Append an event that the run may be waiting for, and wake the run if it was."""
        run.calls.apply(body)
        can_go_on = run.state == "waiting" and not run.calls.blocked
        self.append(tx, head, [body, e.RunWoken()] if can_go_on else [body])

    def cancel(self, tx: sa.Connection, run_id: str) -> None:
        head, run = self.lock(tx, run_id)
        if not run.ended:
            self.end_early(tx, head, run, e.RunEnded(state="cancelled"))

    def end_early(self, tx: sa.Connection, head: Head, run: RunState, ending: e.RunEnded) -> None:
        """End a run wherever it is, leaving no decision open and no call without a result."""
        bodies: list[e.Body] = [
            e.DecisionSettled(id=d.id, verdict="withdrawn") for d in run.calls.pending
        ]
        for call in run.calls.open.values():
            status: e.CallStatus = "interrupted" if call.intent else "skipped"
            text = INTERRUPTED.text if call.intent else "Not run: the run ended first."
            bodies.append(e.CallFinished(call=call.id, status=status, text=text))
        written = "" if run.reply else self.live.partial(run.id)
        self.append(tx, head, [*bodies, ending.model_copy(update={"partial": written})])

    def erase(self, tx: sa.Connection, which: sa.ColumnElement[bool]) -> list[str]:
        """Erase the events and rows of the matching runs, and return their ids. Hashes stay."""
        matching = sa.select(runs.c.id).where(which)
        run_ids = list(tx.scalars(matching))
        for run_id in run_ids:
            self.ledger.erase(tx, run_id)
        for table in ROWS_OF_A_RUN:
            tx.execute(table.delete().where(table.c.run_id.in_(matching)))
        for owner_id in tx.scalars(sa.select(runs.c.owner_id).where(which).distinct()).all():
            idempotency.forget(tx, owner_id, run_ids)
        tx.execute(runs.delete().where(which))
        return run_ids

    def requeue(self, tx: sa.Connection, run_id: str) -> None:
        """Queue an active run again. This is harmless if it is already on its way to a worker."""
        _, run = self.lock(tx, run_id)
        if run.is_active:
            self.queue.enqueue(tx, run_id, run.ticket)

    def _announce_decisions(self, tx: sa.Connection, run_id: str) -> None:
        """Tell the viewers of the top-level run if this run is a child that waits for a person."""
        root_id = family.root_of(tx, run_id)
        if root_id and (pending := self.lock(tx, run_id)[1].calls.pending):
            asked = e.ChildAsked(child=run_id, decisions=[decision.id for decision in pending])
            self.append(tx, self.ledger.lock(tx, root_id), [asked])

    def _after_ending(self, tx: sa.Connection, run_id: str, ending: e.RunEnded) -> None:
        """Cancel the run's unfinished children, and give its result to the run that started it."""
        delegator, children = family.delegator_and_children(tx, run_id)
        for child in children:
            self.cancel(tx, child)
            after_commit(tx, partial(self._halt, child))
        if delegator:
            head, parent = self.lock(tx, delegator)
            if not parent.ended:
                result = ending.model_dump(include={"state", "answer", "error", "conclusion"})
                self.deliver(tx, head, parent, e.ChildEnded(child=run_id, **result))
