"""A worker reads and records through its claim on a run. Only the latest claim may record."""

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
from freehold.ledger import events as e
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

#: No restart is this quick, so a run that is younger has never been worked on.
_NEW_MILLISECONDS = 200
#: The events' times may differ from the stopwatch by this much before that is recorded.
_DRIFT_MILLISECONDS = 2000

log = logging.getLogger(__name__)


class Superseded(Exception):
    """The run was stopped, or another worker has it now."""


class Claim:
    def __init__(
        self, database: Database, journal: Journal, state: RunState, events: list[e.Event]
    ) -> None:
        self.state = state
        self.stopwatch = Stopwatch(state.worked_ms / 1000)
        self.prompt = Prompt()
        self.live = journal.live
        #: The text of each memory that the prompt holds a placeholder for, by the memory's id.
        self.quotes: dict[str, str] = {}
        self._early_events = events
        self._is_recorded = True
        self._database = database
        self._journal = journal

    @classmethod
    async def take(cls, database: Database, journal: Journal, run_id: str, ticket: int) -> Self:
        known: list[e.Event] = []
        if ticket == 1 and now() - made_at(run_id) < _NEW_MILLISECONDS:
            known = await _with_retries(lambda: chain.fetch(database, run_id))
        # A completion does nothing before it records its request, so its claim shares that commit.
        is_new = [type(event.body) for event in known] == [e.RunStarted, e.PromptBuilt]
        state = RunState(known) if is_new else None
        if state and state.started.agent is None and state.started.purpose is None:
            claim = cls(database, journal, state, known)
            claim._is_recorded = False
            return claim

        def take(tx: sa.Connection) -> tuple[RunState, list[e.Event]]:
            head = journal.ledger.lock(tx, run_id)
            if head.erased:
                raise Superseded
            events = known + chain.read(tx, run_id, len(known))
            state = RunState(events)
            state.apply(*journal.append(tx, head, [_claim(tx, state, ticket)]))
            return state, events

        return cls(database, journal, *await _with_retries(lambda: database.write(take)))

    async def load_prompt(self) -> None:
        """Build the prompt from the chat's earlier runs, which may be cached, and from this one."""
        parent = self.state.started.parent
        events, self._early_events = self._early_events, []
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
        """Return the account whose authority the run has."""
        return await self.read_inline(_authority, self.state.started)

    async def read(self, query: Callable[..., T], *arguments: Any) -> T:
        return await _with_retries(lambda: self._database.read(query, *arguments), self.stopwatch)

    async def read_inline(self, query: Callable[..., T], *arguments: Any) -> T:
        return await _with_retries(
            lambda: self._database.read_inline(query, *arguments), self.stopwatch
        )

    async def project(self) -> projects.Project | None:
        owner, project = self.state.started.owner, self.state.started.project
        if project is None:
            return None
        return await self.read(projects.get, owner, project)

    async def record(self, *bodies: e.Body, check: Check | None = None) -> None:
        """Append events. `check` runs in the same transaction, and may raise to prevent that."""
        await self._commit(bodies, only_if_current=False, check=check)

    async def record_if_current(self, *bodies: e.Body, check: Check | None = None) -> bool:
        """Record only if nothing has arrived since this worker last looked; else catch up."""
        return await self._commit(bodies, only_if_current=True, check=check)

    async def catch_up(self) -> None:
        """Take in the events that a cancelled `record` may have committed."""
        await self._commit([], only_if_current=False)

    async def write(self, change: Callable[..., T], *arguments: Any) -> T:
        return await _with_retries(lambda: self._database.write(change, *arguments), self.stopwatch)

    @property
    def can_retract_reply(self) -> bool:
        """Whether a reply can still be replaced. An OpenAI client cannot drop what it was sent."""
        draft = self.live.drafts.get(self.state.id)
        return self.state.started.origin != "openai" or not (draft and draft.parts)

    async def record_unclaimed(self, body: e.Body) -> None:
        """Record what a background command did, whether or not this claim is still the latest."""

        def append(tx: sa.Connection) -> None:
            head, current = self._journal.lock(tx, self.state.id)
            if current.ended:
                raise Forbidden("The run that was allowed the network has ended.")
            self._journal.append(tx, head, [body])

        await self._database.write(append)

    async def fail(self, ending: e.RunEnded) -> None:
        """End the run with an error, unless it was stopped or another worker has it."""

        def fail(tx: sa.Connection) -> None:
            try:
                head, current = self._journal.lock(tx, self.state.id)
            except NotFound:
                return
            if current.state == "running" and current.claim == self.state.claim:
                self._journal.end_early(tx, head, current, ending)

        if not self._is_recorded:
            await self.catch_up()
        await self.write(fail)

    async def _commit(
        self, bodies: Sequence[e.Body], *, only_if_current: bool, check: Check | None = None
    ) -> bool:
        run_id, seen = self.state.id, self.state.seq

        def commit(tx: sa.Connection) -> tuple[list[e.Event], bool]:
            head = self._journal.hold(tx, run_id, self.state.started.root)
            missed = chain.read(tx, run_id, seen) if head.seq > seen else []
            claim = self._claim_to_record(tx, missed)
            if head.erased:
                raise Superseded
            if not (bodies or claim) or any(event.body in bodies[:1] for event in missed):
                return missed, True  # An earlier try committed, and only its reply was lost.
            if missed and only_if_current:
                return missed, False
            if check:
                check(tx)
            # An attachment may have raised the labels since these were made.
            raised = [labels for event in missed if (labels := e.labels_in(event.body))]
            new = [*claim, *self._timing(), *(_with_labels(body, raised) for body in bodies)]
            appended = self._journal.append(tx, head, new, self.state.started.project)
            return missed + appended, True

        events, recorded = await self.write(commit)
        if any(isinstance(event.body, e.RunClaimed) for event in events):
            self._is_recorded = True
        for event in events:
            self.state.apply(event)
            self.prompt.apply(event.body)
            if type(event.body) is e.HandedOver:
                self.stopwatch.reset()
        return recorded

    def _claim_to_record(self, tx: sa.Connection, missed: list[e.Event]) -> list[e.RunClaimed]:
        """Return this claim if it is not yet in the ledger. Raise if the run is no longer ours."""
        breaks = [
            event.body for event in missed if isinstance(event.body, e.RunClaimed | e.RunEnded)
        ]
        if not breaks:
            return [] if self._is_recorded else [e.RunClaimed(node=writer_of(tx))]
        match breaks:
            case [e.RunClaimed(node=node)] if node == writer_of(tx) and not self._is_recorded:
                return []  # An earlier try recorded it.
        raise Superseded

    def _timing(self) -> list[e.RunTimed]:
        """Return an event that tells the next worker the time used, if it could not work it out."""
        worked_ms = int(self.stopwatch.seconds * 1000)
        has_drifted = abs(self.state.worked_ms_at(now()) - worked_ms) > _DRIFT_MILLISECONDS
        is_limited = self.state.started.agent and self.state.state == "running"
        return [e.RunTimed(worked_ms=worked_ms)] if has_drifted and is_limited else []


def _claim(tx: sa.Connection, run: RunState, ticket: int) -> e.RunClaimed:
    """Return this process's claim. Raise if the job is already done, or another worker has it."""
    if not run.is_active or run.ticket != ticket:
        raise Superseded
    node_id = writer_of(tx)
    if run.state == "queued" or run.node_id is None or run.node_id == node_id:
        return e.RunClaimed(node=node_id)
    if nodes.is_alive(tx, run.node_id):
        raise Superseded
    return e.RunClaimed(node=node_id, after_silence=nodes.went_silent(tx, run.node_id))


def _authority(tx: sa.Connection, started: e.RunStarted) -> people.Account:
    account = people.get(tx, started.account or started.owner)
    if started.task or started.root:
        withheld = tx.scalar(sa.select(chats.c.withheld).filter_by(id=started.chat)) or ()
        return account.model_copy(update={"grants": sorted({*account.grants} - {*withheld})})
    return account


def _with_labels(body: e.Body, others: list[Labels]) -> e.Body:
    own = e.labels_in(body)
    return body.model_copy(update={"labels": reduce(or_, others, own)}) if own and others else body


async def _with_retries(
    attempt: Callable[[], Awaitable[T]], stopwatch: Stopwatch | None = None
) -> T:
    """Try again until a full disk has room, or a database that is down is back."""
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
