"""Start a child run when a tool delegates to a subagent or a specialist."""

from freehold.agents import Agent
from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger.events import CallDelegated, RunStarted
from freehold.models.routing import RouteRequest
from freehold.runs import family
from freehold.services import Services
from freehold.tools.tool import Brief, Delegation
from freehold.worker.claim import Claim

_INHERITED = {"owner", "account", "origin", "chat", "project", "schedule", "memory"}


async def delegate(claim: Claim, services: Services, call_id: str, delegation: Delegation) -> None:
    """Record that a call waits for children. The journal starts a new child in the same commit."""
    event = CallDelegated(call=call_id, waits_for=delegation.waits_for, resume=delegation.resume)
    if (brief := delegation.start) is None:
        await claim.record(event)
        return
    agent = _agent_for(brief, claim.state.started, services)
    child = await _start_of_child(claim, services, agent, brief)
    await claim.record(
        event.model_copy(update={"child": brief.id, "started": child}),
        check=lambda tx: family.check_room(tx, child, services.settings.subagents),
    )


def _agent_for(brief: Brief, parent: RunStarted, services: Services) -> Agent:
    agent = services.agents.get(brief.agent or parent.agent or "")
    is_specialist = brief.purpose == "specialist"
    if agent and (agent.output or not is_specialist):
        return agent
    kind = "specialist" if is_specialist else "agent"
    names = [
        name
        for name, one in services.agents.items()
        if (one.output if is_specialist else one.listed)
    ]
    raise NotFound(f"There is no {kind} {brief.agent}. The {kind}s: {', '.join(names)}.")


async def _start_of_child(
    claim: Claim, services: Services, agent: Agent, brief: Brief
) -> RunStarted:
    state, parent, owner = claim.state, claim.state.started, await claim.owner()
    needs = parent.needs if agent.name == parent.agent else parent.needs.passed_to(agent.needs)
    labels = state.labels | Labels(data_class=agent.data_class)
    # The child keeps a model that the owner picked, unless another model meets its own needs.
    is_picked = parent.model_picked
    has_needs = agent.needs.capability or agent.needs.location
    wanted = RouteRequest(owner, labels.data_class, needs)
    if is_picked and has_needs and (name := services.catalogue.route(wanted).model):
        capabilities = services.catalogue.models[name].offer.capabilities
        is_picked = not (agent.needs.location or needs.capability in capabilities)
    inherited = parent.model_dump(include=_INHERITED)
    if agent.output:
        inherited["memory"] = "off"
    return RunStarted(
        **inherited,
        model=state.routing.model,
        model_picked=is_picked,
        picked_local=is_picked and parent.picked_local,
        needs=needs,
        job=state.job,
        labels=labels,
        terms=parent.terms and parent.terms.for_a_child,
        agent=agent.name,
        purpose="specialist" if agent.output else brief.purpose,
        text=brief.text,
        borrowed=True,
        clock=services.layers.clock(owner),
        delegator=state.id,
        root=parent.root or state.id,
        lineage=[*parent.lineage, parent.agent or ""],
    )
