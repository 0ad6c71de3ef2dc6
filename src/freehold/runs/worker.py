"""Take a run from the queue and see that, whatever goes wrong, it ends or can be resumed."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from freehold.agents import Agent
from freehold.errors import FreeholdError
from freehold.ledger.events import RunEnded, RunReleased
from freehold.models.catalogue import Catalogue
from freehold.runs.claim import Claim, Superseded
from freehold.runs.journal import Journal
from freehold.runs.loop import pursue
from freehold.runs.turns import AgentRun, ModelRun
from freehold.store.database import Database
from freehold.tools.gateway import Gateway
from freehold.tools.tool import Place
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces

MAX_CRASHES = 3

log = logging.getLogger(__name__)


@dataclass
class Worker:
    database: Database
    journal: Journal
    catalogue: Catalogue
    agents: Mapping[str, Agent]
    gateway: Gateway
    workspaces: Workspaces
    commands: Commands

    async def advance(self, run_id: str, ticket: int) -> None:
        with suppress(Superseded):
            claim = await Claim.take(self.database, self.journal, run_id, ticket)
            try:
                if error := await self._work(claim):
                    await self.commands.stop_run(run_id)
                    await claim.fail(error)
            except asyncio.CancelledError:
                # A shutdown. After Stop, the run has ended and this is refused.
                with suppress(TimeoutError):
                    await asyncio.wait_for(claim.record(RunReleased()), 2)
                raise
            finally:
                self.journal.live.drafts.pop(run_id, None)

    async def _work(self, claim: Claim) -> str | None:
        """Return what went wrong, if anything did."""
        if claim.state.fruitless_claims > MAX_CRASHES:
            return (
                f"Freehold crashed {MAX_CRASHES} times in a row while on this run, so it gave up."
            )
        try:
            if name := claim.state.started.agent:
                await self._as_agent(claim, name)
            else:
                await self._as_model_alone(claim)
        except Superseded:
            raise
        except FreeholdError as error:
            return str(error)
        except Exception:
            # A run that stayed `running` for ever would be worse than one that fails.
            log.exception("Run %s met an internal error; see freehold.log.", claim.state.id)
            return "Freehold met an internal error. The details are in freehold.log."
        return None

    async def _as_agent(self, claim: Claim, name: str) -> None:
        if (agent := self.agents.get(name)) is None:
            raise FreeholdError(f"The agent {name} no longer exists.")
        state = claim.state
        place = Place(state.id, self.workspaces.of(state.started.chat or state.id), self.commands)
        while claim.prompt.system is None:
            tools = [self.gateway.tools[tool].declaration() for tool in agent.tools]
            await claim.record_if_current(claim.prompt.built(agent.instructions, tools))
        run = AgentRun(claim, self.catalogue, self.journal.live, agent, place)
        try:
            async with asyncio.timeout(agent.max_minutes * 60 - state.worked_ms / 1000):
                await pursue(run, self.gateway)
        except TimeoutError:
            limit = f"the time limit of {agent.max_minutes:g} minutes (max_minutes)"
            raise FreeholdError(f"Halted at {limit}.") from None

    async def _as_model_alone(self, claim: Claim) -> None:
        if claim.state.asked and not claim.state.reply:
            # Its client lost the connection, and a second reply would be paid for and not read.
            raise FreeholdError("Freehold restarted during this request. Send it again.")
        while (reply := claim.state.reply) is None:
            await ModelRun(claim, self.catalogue, self.journal.live).ask_model()
        await claim.record(RunEnded(state="done", answer=reply.text, truncated=reply.truncated))
