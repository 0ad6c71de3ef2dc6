"""Work on one run, and see to it that whatever goes wrong, the run ends or can be resumed."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

import sqlalchemy as sa

from freehold.chats import titles
from freehold.errors import FreeholdError, Outage, Unavailable
from freehold.ledger.events import Awaited, RunEnded, RunReleased, RunWaiting
from freehold.models.apis.refusals import OutOfCredit, Overflow, RateLimited, Rejected
from freehold.models.billing.spending import CapReached
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.services import Services
from freehold.tools.gateway import Gateway
from freehold.tools.outages import full_disk, is_disk_full
from freehold.worker.active_run import ActiveRun
from freehold.worker.affinity import MoveToNode, NodeAffinity
from freehold.worker.claim import Claim, Superseded
from freehold.worker.host_mode import HostModeWatcher, conditions_of
from freehold.worker.kinds.table import HANDLERS, kind_of
from freehold.worker.toolsets import Toolsets

MAX_CRASHES = 3

log = logging.getLogger(__name__)


class Learner(Protocol):
    """Starts a review of a chat, which may propose a skill."""

    def is_review_due(self, run: RunState) -> bool: ...

    def after_run(self, tx: sa.Connection, run: RunState) -> None: ...


class _OutOfTime(FreeholdError):
    pass


@dataclass
class Worker:
    services: Services
    journal: Journal
    gateway: Gateway
    toolsets: Toolsets
    affinity: NodeAffinity
    host_mode: HostModeWatcher
    learner: Learner

    async def advance(self, run_id: str, ticket: int) -> None:
        """Claim a run, and work on it until it ends, must wait, or moves to another process."""
        with suppress(Superseded):
            claim = await Claim.take(self.services.database, self.journal, run_id, ticket)
            run = ActiveRun(claim, self.services, self.gateway, self.toolsets, self.affinity)
            async with self._releasing(run), self._failing_on_error(run):
                _require_progress(claim.state)
                await claim.load_prompt()
                async with _waiting_out_outages(claim):
                    while claim.state.is_active:
                        async with _time_limit(run):
                            await HANDLERS[kind_of(run)](run)
                    await self._follow_up(claim)

    @asynccontextmanager
    async def _releasing(self, run: ActiveRun) -> AsyncIterator[None]:
        """Let go of all that the run has in this process. If it is unfinished, queue it again."""
        claim, conditions = run.claim, conditions_of(self.services.catalogue)
        try:
            yield
            if claim.state.ended and run.started.task:  # The task has given up its slot.
                await self.services.commands.stop_run(claim.state.id, *run.calls.children)
            has_changed = conditions != conditions_of(self.services.catalogue)
            if claim.state.state == "waiting" and has_changed:
                await self.host_mode.wake_deferred()  # It may have been deferred just too late.
        except MoveToNode as move:
            await claim.record(RunReleased(to_node=move.node_id))
        except asyncio.CancelledError:
            # The process is shutting down. After Stop the run has ended, and this is refused.
            if claim.state.is_active:
                with suppress(TimeoutError):
                    await asyncio.wait_for(claim.record(RunReleased()), 2)
            raise
        finally:
            self.journal.live.drafts.pop(claim.state.id, None)
            run.router.leave()
            run.holds.release()

    @asynccontextmanager
    async def _failing_on_error(self, run: ActiveRun) -> AsyncIterator[None]:
        try:
            yield
            return
        except (Superseded, MoveToNode):
            raise
        except FreeholdError as error:
            ending = _ending_for(error)
        except Exception:
            # A run that stayed `running` for ever would be worse than one that fails.
            log.exception("Run %s met an internal error; see freehold.log.", run.claim.state.id)
            ending = _ending_for(FreeholdError("Freehold met an internal error. See freehold.log."))
        await self.services.commands.stop_run(run.claim.state.id)
        await run.claim.fail(ending)

    async def _follow_up(self, claim: Claim) -> None:
        """Keep an agent's prompt for the next turn, and start any title or review that is due."""
        state, database = claim.state, self.services.database
        if not state.started.agent:
            return
        self.journal.prompts.keep(state, claim.prompt)
        if titles.is_wanted(state):
            with suppress(Unavailable):
                await database.write(titles.start, self.journal, state)
        if self.learner.is_review_due(state):
            with suppress(FreeholdError):
                await database.write(self.learner.after_run, state)


def _require_progress(state: RunState) -> None:
    if state.claims_without_progress > MAX_CRASHES:
        raise FreeholdError(
            f"Freehold crashed {MAX_CRASHES} times in a row on this run, and gave up."
        )


@asynccontextmanager
async def _waiting_out_outages(claim: Claim) -> AsyncIterator[None]:
    """Make the run wait if any part of a step meets an outage."""
    try:
        yield
    except (FreeholdError, OSError) as error:
        outage = full_disk() if is_disk_full(error) else error
        if not (isinstance(outage, Outage) and claim.state.started.can_wait):
            raise
        awaited = Awaited.model_validate(outage, from_attributes=True)
        await claim.record(RunWaiting(deferred=str(outage), outage=awaited))


@asynccontextmanager
async def _time_limit(run: ActiveRun) -> AsyncIterator[None]:
    """Halt a run that has worked for longer than its agent may."""
    if not run.started.agent:
        yield
        return
    minutes = run.agent.max_minutes
    try:
        async with run.claim.stopwatch.limited_to(minutes * 60):
            yield
    except TimeoutError:
        limit = f"the time limit of {minutes:g} minutes (max_minutes)"
        raise _OutOfTime(f"Halted at {limit}.") from None


def _ending_for(error: FreeholdError) -> RunEnded:
    match error:
        case Overflow():
            return RunEnded(state="failed", error=str(error), code="context_length_exceeded")
        case CapReached() | OutOfCredit():
            return RunEnded(state="failed", error=str(error), code="insufficient_quota")
        case RateLimited():
            pause = math.ceil(error.retry_after) or None
            return RunEnded(
                state="failed", error=str(error), code="rate_limit_exceeded", retry_after=pause
            )
        case Rejected():
            return RunEnded(state="failed", error=str(error), code="invalid_request")
    return RunEnded(state="failed", error=str(error), halted=isinstance(error, _OutOfTime))
