"""The one path by which a run changes: ledger, status tables and queue, in one transaction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import sqlalchemy as sa

from freehold.errors import NotFound
from freehold.ledger import chain
from freehold.ledger.chain import Head, Ledger
from freehold.ledger.events import (
    Body,
    CallDelegated,
    CallFinished,
    ChildAsked,
    ChildEnded,
    DecisionSettled,
    Event,
    RunEnded,
    RunReleased,
    RunStarted,
    RunWaiting,
    RunWoken,
)
from freehold.runs import copying, family
from freehold.runs.live import Live
from freehold.runs.projection import project
from freehold.runs.prompt_cache import PromptCache
from freehold.runs.state import RunState
from freehold.store.database import after_commit
from freehold.tools.gateway import INTERRUPTED


class Queue(Protocol):
    def enqueue(self, tx: sa.Connection, run_id: str, ticket: int) -> None:
        """The run needs a worker."""

    def reassign(self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None) -> None:
        """The run's worker has let go of it, for this process or for any."""

    def rested(self, tx: sa.Connection, run_id: str) -> None:
        """The run waits, or has ended."""

    def erased(self, tx: sa.Connection, chat_id: str) -> None:
        """The chat is gone, with all its runs."""


#: Told, in its transaction, of each event by which a run starts, waits or ends.
Watcher = Callable[[sa.Connection, Event], None]


class Journal:
    def __init__(
        self, ledger: Ledger, live: Live, queue: Queue, halt: Callable[[str], None]
    ) -> None:
        """`halt` is called on any thread, to end what is still running of a child that was cut."""
        self.ledger = ledger
        self.live = live
        self.queue = queue
        self.prompts = PromptCache()
        self.watchers: list[Watcher] = []
        #: Told of all new events once they are on disk, on the thread that wrote them.
        self.observers: list[Callable[[list[Event]], None]] = []
        self._halt = halt

    def lock(self, tx: sa.Connection, run_id: str) -> tuple[Head, RunState]:
        head = self.hold(tx, run_id, family.root_of(tx, run_id))
        if head.erased:
            raise NotFound("There is no such run.")
        return head, RunState(chain.read(tx, run_id))

    def hold(self, tx: sa.Connection, run_id: str, root_id: str | None) -> Head:
        """The root's head comes first, so that a family's runs can change one another."""
        if root_id:
            self.ledger.lock(tx, root_id)
        return self.ledger.lock(tx, run_id)

    def append(
        self, tx: sa.Connection, head: Head, bodies: Sequence[Body], project_id: str | None = None
    ) -> list[Event]:
        bodies = [copying.recorded(tx, head.run_id, body, project_id) for body in bodies]
        events = self.ledger.append(tx, head, bodies)
        project(tx, events)
        for event in events:
            match body := event.body:
                case RunStarted() | RunWoken():
                    self.queue.enqueue(tx, event.run_id, event.seq)
                case RunReleased():
                    self.queue.reassign(tx, event.run_id, event.seq, body.to_node)
                case CallDelegated(child=str(child), started=RunStarted() as started):
                    self.append(tx, Head(child), [started])
                case RunWaiting():
                    self._surface(tx, event.run_id)
                case RunEnded():
                    self._wind_up(tx, event.run_id, body)
            if isinstance(body, RunWaiting | RunEnded):
                self.queue.rested(tx, event.run_id)
            if isinstance(body, RunStarted | RunWaiting | RunEnded):
                for watch in self.watchers:
                    watch(tx, event)
        after_commit(tx, lambda: self.live.recorded(head.run_id, events))
        for observe in self.observers:
            after_commit(tx, partial(observe, events))
        return events

    def deliver(self, tx: sa.Connection, head: Head, run: RunState, body: Body) -> None:
        """Add what the run may be waiting for, and wake it if so."""
        run.calls.apply(body)
        wake: list[Body] = [RunWoken()] if run.state == "waiting" and not run.calls.blocked else []
        self.append(tx, head, [body, *wake])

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
        written = "" if run.reply else self.live.partial(run.id)
        self.append(tx, head, [*bodies, ending.model_copy(update={"partial": written})])

    def requeue(self, tx: sa.Connection, run_id: str) -> None:
        """It does no harm to a run that is already on its way to a worker."""
        if (run := self.lock(tx, run_id)[1]).is_active:
            self.queue.enqueue(tx, run_id, run.ticket)

    def _surface(self, tx: sa.Connection, run_id: str) -> None:
        """Whoever follows the root learns that a child needs them."""
        if (root_id := family.root_of(tx, run_id)) and (
            asked := self.lock(tx, run_id)[1].calls.pending
        ):
            told = ChildAsked(child=run_id, decisions=[decision.id for decision in asked])
            self.append(tx, self.ledger.lock(tx, root_id), [told])

    def _wind_up(self, tx: sa.Connection, run_id: str, ending: RunEnded) -> None:
        delegator, children = family.ties_of(tx, run_id)
        for child in children:
            self.cut_short(tx, *self.lock(tx, child), RunEnded(state="cancelled"))
            after_commit(tx, partial(self._halt, child))
        if delegator and not (above := self.lock(tx, delegator))[1].ended:
            told = ending.model_dump(include={"state", "answer", "error", "conclusion"})
            self.deliver(tx, *above, ChildEnded(child=run_id, **told))
