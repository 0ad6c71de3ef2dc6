"""Have the model choose which agent takes a piece of unattended work."""

from freehold.agents import SUPERVISOR
from freehold.models import tokens
from freehold.tools.builtin.consult import MATERIAL
from freehold.worker.active_run import ActiveRun
from freehold.worker.handover import handed_to
from freehold.worker.kinds.specialist import BadAnswer, ask_by_schema

_MESSAGE_TOKENS = 800


async def triage(run: ActiveRun) -> None:
    agents = {
        name: agent
        for name, agent in sorted(run.services.agents.items())
        if name == SUPERVISOR or (agent.listed and agent.description)
    }
    schema = {
        "type": "object",
        "properties": {"agent": {"enum": list(agents)}},
        "required": ["agent"],
        "additionalProperties": False,
    }
    listed = "\n".join(f"{name}: {agent.description}" for name, agent in agents.items())
    message = tokens.ends("\n\n".join(run.claim.prompt.unread), _MESSAGE_TOKENS)
    question = f"The agents:\n{listed}{MATERIAL}{message}"
    if model := await run.router.choose_model():
        async with run.router.failover(model), run.router.slot(model) as endpoint:
            try:
                answer = await ask_by_schema(run, endpoint, schema, question, "triage")
                name, reason = answer["agent"], "Triage chose it."
            except BadAnswer:
                name, reason = SUPERVISOR, "Triage named no agent."
            await run.record(handed_to(agents[name], run.started, run.claim.state.labels, reason))
