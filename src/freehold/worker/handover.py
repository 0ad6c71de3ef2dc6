"""The tool with which an agent hands its run to another agent."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import Field, PrivateAttr

from freehold.agents import SUPERVISOR, Agent
from freehold.errors import Conflict, Invalid
from freehold.labels import Labels
from freehold.ledger.events import HandedOver, RunStarted
from freehold.tools.tool import Result, Spec, Tool, ToolContext, declaration_of

MAX_HOPS = 3


class HandOver(Tool, frozen=True):
    """Give this work to another agent, if it is not yours to do. Your part ends here."""

    name = "hand_over"
    declared_effect = "read"
    grants = frozenset()

    reason: str = Field(min_length=1, max_length=4000, description="Why, and what is wanted")
    agent: str = Field("", max_length=200)

    _recipients: Mapping[str, Agent] = PrivateAttr()

    async def run(self, context: ToolContext) -> Result:
        self.require_last(context)
        recipient = self._recipients.get(self.agent or next(iter(self._recipients)))
        if recipient is None:
            raise Invalid(f"You can hand over only to {', '.join(self._recipients)}.")
        if context.calls.hops >= MAX_HOPS:
            raise Conflict("This work has been handed on too often. Report what stands in its way.")
        handed = handed_to(recipient, context.started, context.labels, self.reason)
        return Result(f"You are now {recipient.name}, and the work is yours.", facts=[handed])


def tools_for(agents: Mapping[str, Agent], started: RunStarted) -> list[Spec]:
    """Return `hand_over`, if the run's agent has any agent to hand over to."""
    if started.root or started.task or (own := agents.get(started.agent or "")) is None:
        return []
    names = own.hands_to
    if started.terms and started.terms.falls_back:
        names = [SUPERVISOR, *names]
    recipients = {name: agents[name] for name in names if name in agents and name != own.name}
    if not recipients:
        return []
    declaration = declaration_of(HandOver, HandOver.name)
    choice = {"type": "string", "enum": [*recipients], "default": next(iter(recipients))}
    declaration["function"]["parameters"]["properties"]["agent"] = choice
    return [replace(HandOver.spec_with(recipients=recipients), declaration=declaration)]


def handed_to(recipient: Agent, started: RunStarted, labels: Labels, reason: str) -> HandedOver:
    return HandedOver(
        agent=recipient.name,
        reason=reason,
        needs=started.needs.passed_to(recipient.needs),
        labels=labels | Labels(data_class=recipient.data_class),
    )
