"""A claimed run's turns with its model."""

from dataclasses import dataclass

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.labels import Labels
from freehold.ledger.events import Body, ModelReplied, Origin
from freehold.models.catalogue import Catalogue
from freehold.models.stream import new_call_id
from freehold.runs.claim import Claim
from freehold.runs.live import Live
from freehold.tools.calls import Calls
from freehold.tools.tool import Place


@dataclass
class ModelRun:
    claim: Claim
    catalogue: Catalogue
    live: Live

    async def ask_model(self) -> None:
        """Record one request and its reply, unless a message arrives before the request leaves."""
        state, prompt = self.claim.state, self.claim.prompt
        started, owner = state.started, await self.claim.owner()
        model = self.catalogue.admit(
            started.model, owner, state.labels, picked=started.model_picked
        )
        endpoint = await model.source.connect()
        request = endpoint.request(prompt.messages, prompt.tools, started.options)
        if await self.claim.record_if_current(request.event):
            reply = await endpoint.reply(request, self.live.begin_draft(state.id, state.seq))
            await self.claim.record(_with_unique_ids(reply, state.calls.ids))
            del self.live.drafts[state.id]


@dataclass
class AgentRun(ModelRun):
    """A run with an agent, as the loop and the gateway see it."""

    agent: Agent
    place: Place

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


def _with_unique_ids(reply: ModelReplied, used: set[str]) -> ModelReplied:
    # Some servers count each reply's calls from zero, and the ledger tells calls apart by id.
    calls, used = [], set(used)
    for call in reply.calls:
        calls.append(call.model_copy(update={"id": new_call_id()}) if call.id in used else call)
        used.add(calls[-1].id)
    return reply.model_copy(update={"calls": calls})
