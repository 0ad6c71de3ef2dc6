"""A worker's claim on a run, through which it reads and records. Only the latest claim holds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import reduce
from operator import or_
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from freehold.accounts import people
from freehold.cluster import nodes
from freehold.context.prompt import Prompt
from freehold.errors import Forbidden, NotFound, Unavailable
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import (
    Body,
    Event,
    HandedOver,
    RunClaimed,
    RunEnded,
    RunStarted,
    RunTimed,
    labels_in,
)
from freehold.memory import records
from freehold.memory.quotes import FORGOTTEN
from freehold.runs import branch, projects
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.runs.tables import chats
from freehold.store.database import Database, writer_of
from freehold.store.schema import made_at, now
from freehold.worker.stopwatch import Stopwatch

T = TypeVar("T")
Check = Callable[[sa.Connection], None]

#: No restart is as quick, so a run that crashes its worker is never new the second time.
_NEW_MILLISECONDS = 200
#: The events' times may differ from the stopwatch by this much before that is recorded.
_DRIFT_MILLISECONDS = 2000

log = logging.getLogger(__name__)


class Superseded(Exception):
    """The run was stopped, or another worker has it now."""


class Claim:
    def __init__(
        self, database: Database, journal: Journal, state: RunState, events: list[Event]
    ) -> None:
        self.state = state
        self.stopwatch = Stopwatch(state.worked_ms / 1000)
        self.prompt = Prompt()
        self.live = journal.live
        #: The text that each of the prompt's marks stands for.
        self.quotes: dict[str, str] = {}
        self._unfolded = events
        #: The claim itself has yet to be recorded.
        self._owed = False
        self._database = database
        self._journal = journal

    @classmethod
    async def take(cls, database: Database, journal: Journal, run_id: str, ticket: int) -> Self:
        known: list[Event] = []
        if ticket == 1 and now() - made_at(run_id) < _NEW_MILLISECONDS:
            known = await _patiently(lambda: chain.fetch(database, run_id))
        # A request to a model alone does nothing before it is recorded, and both share a commit.
        if len(known) == 1 and _is_alone((state := RunState(known)).started):
            claim = cls(database, journal, state, known)
            claim._owed = True
            return claim

        def take(tx: sa.Connection) -> tuple[RunState, list[Event]]:
            head = journal.ledger.lock(tx, run_id)
            if head.erased:
                raise Superseded
            state = RunState(events := known + chain.read(tx, run_id, len(known)))
            state.apply(*journal.append(tx, head, [_claim(tx, state, ticket)]))
            return state, events

        return cls(database, journal, *await _patiently(lambda: database.write(take)))

    async def load_prompt(self) -> None:
        parent, events, self._unfolded = self.state.started.parent, self._unfolded, []
        prompt = self._journal.prompts.take(self.state) if parent else Prompt()
        if prompt is None:
            self.prompt = await self.read(branch.prompt_after, parent, events)
            return
        for event in events:
            prompt.apply(event.body)
        self.prompt = prompt

    async def load_quotes(self, *, recalls: bool = True) -> None:
        marks = self.prompt.memories
        texts = await self.read_inline(records.texts_of, marks) if marks and recalls else {}
        self.quotes = dict.fromkeys(marks, FORGOTTEN) | texts

    async def owner(self) -> people.Account:
        """The account whose authority the run has."""
        return await self.read_inline(_authority, self.state.started)

    async def read(self, query: Callable[..., T], *arguments: Any) -> T:
        return await _patiently(lambda: self._database.read(query, *arguments), self.stopwatch)

    async def read_inline(self, query: Callable[..., T], *arguments: Any) -> T:
        return await _patiently(
            lambda: self._database.read_inline(query, *arguments), self.stopwatch
        )

    async def project(self) -> projects.Project | None:
        owner, project = self.state.started.owner, self.state.started.project
        if project is None:
            return None
        return await self.read(projects.get, owner, project)

    async def record(self, *bodies: Body, check: Check | None = None) -> None:
        """`check` may raise, in the same transaction, to keep them from being recorded."""
        await self._commit(bodies, only_if_current=False, check=check)

    async def record_if_current(self, *bodies: Body, check: Check | None = None) -> bool:
        """Record only if nothing has arrived since this worker last looked; else catch up."""
        return await self._commit(bodies, only_if_current=True, check=check)

    async def catch_up(self) -> None:
        """After work was cancelled, which may have been in the middle of recording."""
        await self._commit([], only_if_current=False)

    async def write(self, change: Callable[..., T], *arguments: Any) -> T:
        return await _patiently(lambda: self._database.write(change, *arguments), self.stopwatch)

    @property
    def can_take_back(self) -> bool:
        """OpenAI's streams have no way to tell a client to drop what it was sent."""
        draft = self.live.drafts.get(self.state.id)
        return self.state.started.origin != "openai" or not (draft and draft.parts)

    async def interject(self, body: Body) -> None:
        """Record for a command, which goes on while its run waits, or another worker has it."""

        def append(tx: sa.Connection) -> None:
            head, current = self._journal.lock(tx, self.state.id)
            if current.ended:
                raise Forbidden("The run that was allowed the network has ended.")
            self._journal.append(tx, head, [body])

        await self._database.write(append)

    async def fail(self, ending: RunEnded) -> None:
        def fail(tx: sa.Connection) -> None:
            try:
                head, current = self._journal.lock(tx, self.state.id)
            except NotFound:
                return
            if current.state == "running" and current.claim == self.state.claim:
                self._journal.cut_short(tx, head, current, ending)

        if self._owed:
            await self.catch_up()
        await self.write(fail)

    async def _commit(
        self, bodies: Sequence[Body], *, only_if_current: bool, check: Check | None = None
    ) -> bool:
        run_id, seen = self.state.id, self.state.seq

        def commit(tx: sa.Connection) -> tuple[list[Event], bool]:
            head = self._journal.hold(tx, run_id, self.state.started.root)
            missed = chain.read(tx, run_id, seen) if head.seq > seen else []
            breaks = [e.body for e in missed if isinstance(e.body, RunClaimed | RunEnded)]
            # An earlier try may have recorded the claim that was owed.
            paid = self._owed and [getattr(b, "node", None) for b in breaks] == [writer_of(tx)]
            if head.erased or (breaks and not paid):
                raise Superseded
            owed = [RunClaimed(node=writer_of(tx))] if self._owed and not paid else []
            if not (bodies or owed) or any(event.body in bodies[:1] for event in missed):
                return missed, True  # An earlier try committed, and only its reply was lost.
            if missed and only_if_current:
                return missed, False
            if check:
                check(tx)
            # An attachment may have raised the labels since these were made.
            raised = [labels for event in missed if (labels := labels_in(event.body))]
            current = [*owed, *self._timing(), *(_raised(body, raised) for body in bodies)]
            return missed + self._journal.append(
                tx, head, current, self.state.started.project
            ), True

        events, recorded = await self.write(commit)
        self._owed &= not any(isinstance(event.body, RunClaimed) for event in events)
        for event in events:
            self.state.apply(event)
            self.prompt.apply(event.body)
            if type(event.body) is HandedOver:
                self.stopwatch.reset()
        return recorded

    def _timing(self) -> list[RunTimed]:
        """The next worker learns from the ledger how much of the time limit is left."""
        worked_ms = int(self.stopwatch.seconds * 1000)
        has_drifted = abs(self.state.worked_ms_at(now()) - worked_ms) > _DRIFT_MILLISECONDS
        is_limited = self.state.started.agent and self.state.state == "running"
        return [RunTimed(worked_ms=worked_ms)] if has_drifted and is_limited else []


def _is_alone(started: RunStarted) -> bool:
    return started.agent is None and started.purpose is None


def _claim(tx: sa.Connection, run: RunState, ticket: int) -> RunClaimed:
    """Return this process's claim. A job may be delivered when it is done, or is another's."""
    if not run.is_active or run.ticket != ticket:
        raise Superseded
    node_id = writer_of(tx)
    if run.state == "queued" or run.node_id is None or run.node_id == node_id:
        return RunClaimed(node=node_id)
    if nodes.is_alive(tx, run.node_id):
        raise Superseded
    return RunClaimed(node=node_id, after_silence=nodes.went_silent(tx, run.node_id))


def _authority(tx: sa.Connection, started: RunStarted) -> people.Account:
    account = people.get(tx, started.account or started.owner)
    if started.task or started.root:
        withheld = tx.scalar(sa.select(chats.c.withheld).filter_by(id=started.chat)) or ()
        return account.model_copy(update={"grants": sorted({*account.grants} - {*withheld})})
    return account


def _raised(body: Body, others: list[Labels]) -> Body:
    own = labels_in(body)
    return body.model_copy(update={"labels": reduce(or_, others, own)}) if own and others else body


async def _patiently(attempt: Callable[[], Awaitable[T]], stopwatch: Stopwatch | None = None) -> T:
    """Outwait a full disk or a database that is down, holding on to what must be recorded."""
    try:
        return await attempt()
    except Unavailable as error:
        log.error("%s Runs are paused, and will go on by themselves.", error)
    with stopwatch.paused() if stopwatch else nullcontext():
        pause = 0.2
        while True:
            await asyncio.sleep(pause)
            with suppress(Unavailable):
                return await attempt()
            pause = min(5, pause * 2)
