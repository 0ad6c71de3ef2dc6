"""Take a run from the queue and see that, whatever goes wrong, it ends or can be resumed."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import sqlalchemy as sa

from freehold.agents import TRIAGER
from freehold.chats import titles
from freehold.errors import FreeholdError, Outage, Unavailable
from freehold.ledger.events import Awaited, RunEnded, RunReleased, RunWaiting
from freehold.models.apis.refusals import NoImages, Overflow, Rejected
from freehold.models.apis.request import has_images
from freehold.models.billing.spending import CapReached
from freehold.models.endpoint import Endpoint
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.settings.models import CloudSettings
from freehold.store.database import Database
from freehold.tools.gateway import Gateway
from freehold.tools.outages import full_disk, is_lack_of_room
from freehold.worker.affinity import MoveToNode
from freehold.worker.agent_run import AgentRun
from freehold.worker.claim import Claim, Superseded
from freehold.worker.equipment import Equipment
from freehold.worker.executors.workflows import Dispatch
from freehold.worker.host_mode import HostModeWatcher, conditions_of
from freehold.worker.kinds.handover import triage
from freehold.worker.kinds.specialist import consult
from freehold.worker.loop import run_agent
from freehold.worker.model_caller import ModelCaller
from freehold.worker.router import Router

MAX_CRASHES = 3

log = logging.getLogger(__name__)


class Learner(Protocol):
    def is_due_a_look(self, run: RunState) -> bool: ...

    def after_run(self, tx: sa.Connection, run: RunState) -> None: ...


class _Halted(FreeholdError):
    pass


@dataclass
class Worker:
    database: Database
    journal: Journal
    router: Router
    gateway: Gateway
    equipment: Equipment
    learner: Learner
    caps: CloudSettings
    host_mode: HostModeWatcher
    dispatch: Dispatch

    async def advance(self, run_id: str, ticket: int) -> None:
        with suppress(Superseded):
            claim = await Claim.take(self.database, self.journal, run_id, ticket)
            try:
                before = conditions_of(self.router.catalogue)
                failure = await self._work(claim)
                if claim.state.state == "waiting" and before != conditions_of(
                    self.router.catalogue
                ):
                    await self.host_mode.wake_deferred()  # It may have been deferred just too late.
                if failure:
                    await self.equipment.commands.stop_run(run_id)
                    await claim.fail(failure)
                elif claim.state.ended and claim.state.started.task:  # It has given up its slot.
                    await self.equipment.commands.stop_run(run_id, *claim.state.calls.children)
            except MoveToNode as wanted:
                move = partial(self.dispatch.pass_on, run_id=run_id, node_id=wanted.node_id)
                await claim.record(RunReleased(), check=move)
            except asyncio.CancelledError:
                # A shutdown. After Stop, the run has ended and this is refused.
                with suppress(TimeoutError):
                    await asyncio.wait_for(claim.record(RunReleased()), 2)
                raise
            finally:
                self.journal.live.drafts.pop(run_id, None)
                self.router.leave(claim)

    async def _work(self, claim: Claim) -> RunEnded | None:
        """Return the failure, if there was one."""
        started, asker = claim.state.started, ModelCaller(claim, self.router, self.caps)
        try:
            if claim.state.fruitless_claims > MAX_CRASHES:
                raise FreeholdError(
                    f"Freehold crashed {MAX_CRASHES} times in a row on this run, and gave up."
                )
            await claim.load_prompt()
            if started.agent:
                await self._with_agents_or_defer(asker)
            elif started.purpose is None:
                await _as_model_alone(asker)
            elif title := await titles.write(asker):
                await self.database.write(titles.apply, started.chat, title)
        except (Superseded, MoveToNode):
            raise
        except Overflow as error:
            return RunEnded(state="failed", error=str(error), code="context_length_exceeded")
        except CapReached as error:
            return RunEnded(state="failed", error=str(error), code="insufficient_quota")
        except FreeholdError as error:
            code = "invalid_request" if isinstance(error, Rejected) else None
            halted = isinstance(error, _Halted)
            return RunEnded(state="failed", error=str(error), code=code, halted=halted)
        except Exception:
            # A run that stayed `running` for ever would be worse than one that fails.
            log.exception("Run %s met an internal error; see freehold.log.", claim.state.id)
            return RunEnded(
                state="failed", error="Freehold met an internal error. See freehold.log."
            )
        return None

    async def _with_agents_or_defer(self, asker: ModelCaller) -> None:
        """This is the one place where an outage becomes a wait, whatever part of a step met it."""
        claim = asker.claim
        try:
            await self._with_agents(asker)
        except (FreeholdError, OSError) as error:
            outage = full_disk() if is_lack_of_room(error) else error
            if not (isinstance(outage, Outage) and claim.state.started.can_wait):
                raise
            awaited = Awaited.model_validate(outage, from_attributes=True)
            await claim.record(RunWaiting(deferred=str(outage), outage=awaited))

    async def _with_agents(self, asker: ModelCaller) -> None:
        state = asker.claim.state
        while state.state == "running":
            await self._as_agent(AgentRun(asker.claim, asker, self.equipment, self.gateway.vault))
        self.journal.prompts.keep(state, asker.claim.prompt)
        if titles.is_wanted(state):
            with suppress(Unavailable):
                await self.database.write(titles.start, self.journal, state)
        if self.learner.is_due_a_look(state):
            with suppress(FreeholdError):
                await self.database.write(self.learner.after_run, state)

    async def _as_agent(self, run: AgentRun) -> None:
        asker, agent = run.asker, run.agent
        try:
            async with run.claim.stopwatch.limited_to(agent.max_minutes * 60):
                if agent.name == TRIAGER:
                    await triage(asker, agent, self.equipment.agents)
                elif agent.output:
                    await consult(asker, agent)
                else:
                    await run_agent(run, self.gateway)
        except TimeoutError:
            limit = f"the time limit of {agent.max_minutes:g} minutes (max_minutes)"
            raise _Halted(f"Halted at {limit}.") from None


async def _as_model_alone(asker: ModelCaller) -> None:
    """The client manages its own context, so its messages go as they are."""
    state, prompt = asker.claim.state, asker.claim.prompt
    if state.asked and not state.reply:
        # Its client lost the connection, and a second reply would be paid for and not read.
        raise FreeholdError("Freehold restarted during this request. Send it again.")

    async def ask(endpoint: Endpoint) -> None:
        if not endpoint.dialect.images and any(map(has_images, prompt.messages)):
            raise NoImages(f"The model {endpoint.name} cannot see images.")
        think = endpoint.wants_thinking(None, after_failure=False)
        options = state.started.options
        request = asker.request(endpoint, prompt.messages, prompt.tools, think=think, **options)
        await asker.ask(endpoint, request, request.estimate, None)

    while (reply := state.reply) is None:
        await asker.with_a_model(lambda: asker.with_retries(ask))
    await asker.claim.record(RunEnded(state="done", answer=reply.text, truncated=reply.truncated))
