"""A run changes agents: by triage, or because its agent hands the work on."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import Field, PrivateAttr

from freehold.agents import SUPERVISOR, Agent
from freehold.errors import Conflict, Invalid
from freehold.labels import Labels
from freehold.ledger.events import HandedOver, RunStarted
from freehold.models import tokens
from freehold.models.endpoint import Endpoint
from freehold.tools.builtin.consult import MATERIAL
from freehold.tools.tool import Result, Spec, Tool, ToolContext, declaration_of
from freehold.worker.kinds.specialist import Unfit, answer_of
from freehold.worker.model_caller import ModelCaller

MAX_HOPS = 3

_TRIAGED_TOKENS = 800


class HandOver(Tool, frozen=True):
    """Give this work to another agent, if it is not yours to do. Your part ends here."""

    name = "hand_over"
    declared_effect = "read"
    grants = frozenset()

    reason: str = Field(min_length=1, max_length=4000, description="Why, and what is wanted")
    agent: str = Field("", max_length=200)

    _takers: Mapping[str, Agent] = PrivateAttr()

    async def run(self, place: ToolContext) -> Result:
        self.require_last(place)
        if (taker := self._takers.get(self.agent or next(iter(self._takers)))) is None:
            raise Invalid(f"You can hand over only to {', '.join(self._takers)}.")
        if place.calls.hops >= MAX_HOPS:
            raise Conflict("This work has been handed on too often. Report what stands in its way.")
        handed = _handed(taker, place.started, place.labels, self.reason)
        return Result(f"You are now {taker.name}, and the work is yours.", facts=[handed])


def duties(agents: Mapping[str, Agent], started: RunStarted) -> list[Spec]:
    if started.root or started.task or (own := agents.get(started.agent or "")) is None:
        return []
    names = [SUPERVISOR] * bool(started.terms and started.terms.falls_back) + own.hands_to
    if not (takers := {name: agents[name] for name in names if name in agents.keys() - {own.name}}):
        return []
    declaration = declaration_of(HandOver, HandOver.name)
    choice = {"type": "string", "enum": [*takers], "default": next(iter(takers))}
    declaration["function"]["parameters"]["properties"]["agent"] = choice
    return [replace(HandOver.spec_with(takers=takers), declaration=declaration)]


async def triage(asker: ModelCaller, triager: Agent, agents: Mapping[str, Agent]) -> None:
    """One short answer, which can only be an agent's name."""
    claim = asker.claim
    takers = {n: a for n, a in agents.items() if n == SUPERVISOR or (a.listed and a.description)}
    schema = {
        "type": "object",
        "properties": {"agent": {"enum": sorted(takers)}},
        "required": ["agent"],
        "additionalProperties": False,
    }
    listed = "\n".join(f"{name}: {takers[name].description}" for name in sorted(takers))
    said = tokens.ends("\n\n".join(claim.prompt.unread), _TRIAGED_TOKENS)

    async def choose(endpoint: Endpoint) -> None:
        question = f"The agents:\n{listed}{MATERIAL}{said}"
        try:
            answer = await answer_of(
                asker, endpoint, schema, triager.instructions, question, "triage"
            )
            name, reason = answer["agent"], "Triage chose it."
        except Unfit:
            name, reason = SUPERVISOR, "Triage named no agent."
        await claim.record(_handed(takers[name], claim.state.started, claim.state.labels, reason))

    await asker.with_a_model(lambda: asker.with_retries(choose))


def _handed(taker: Agent, started: RunStarted, labels: Labels, reason: str) -> HandedOver:
    return HandedOver(
        agent=taker.name,
        reason=reason,
        needs=started.needs.passed_to(taker.needs),
        labels=labels | Labels(data_class=taker.data_class),
    )
