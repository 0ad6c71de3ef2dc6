"""A claimed run with an agent, as the loop and the gateway see it."""

from dataclasses import dataclass, replace

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.context.layers import Layers
from freehold.labels import Labels
from freehold.ledger.events import Body, InstructionsChanged, Json, Origin
from freehold.runs.asking import Asker
from freehold.runs.claim import Claim
from freehold.runs.step import Step
from freehold.tools.calls import Calls
from freehold.tools.tool import Place


@dataclass
class AgentRun:
    claim: Claim
    asker: Asker
    agent: Agent
    layers: Layers
    tools: list[Json]
    surroundings: Place

    async def ask_model(self) -> None:
        instructions = self.layers.instructions(self.agent, await self.owner())
        if change := self._change_of_setup(instructions):
            await self.claim.record_if_current(change)
        else:
            await Step(self.asker, self.place.workspace, instructions, self.tools).take()

    def _change_of_setup(self, instructions: str) -> Body | None:
        """New instructions are appended. New tools wait for a compaction; a lost one cannot."""
        prompt = self.claim.prompt
        if prompt.system is None:
            return prompt.built(instructions, self.tools)
        if any(tool["function"]["name"] not in self.agent.tools for tool in prompt.tools):
            return prompt.built(instructions, self.tools, reason="tool withdrawn")
        if prompt.unread and instructions != prompt.instructions:
            note = f"[Your instructions have changed. They are now:\n{instructions}\n]"
            return InstructionsChanged(instructions=instructions, note=note)
        return None

    @property
    def place(self) -> Place:
        asked = self.claim.state.asked
        most = self.surroundings.room
        return replace(self.surroundings, room=min(most, (asked and asked.room) or most))

    @property
    def origin(self) -> Origin:
        return self.claim.state.started.origin

    @property
    def labels(self) -> Labels:
        return self.claim.state.labels

    @property
    def calls(self) -> Calls:
        return self.claim.state.calls

    async def owner(self) -> Account:
        return await self.claim.owner()

    async def record(self, *bodies: Body) -> None:
        await self.claim.record(*bodies)
