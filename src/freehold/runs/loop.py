"""The loop: the model proposes, policy decides, the gateway executes, the ledger records.

It keeps nothing that the ledger does not hold, so a worker can die on any line, and another
carries on from the top.
"""

from freehold.ledger.events import RunEnded, RunWaiting
from freehold.runs.agent_run import AgentRun
from freehold.tools.gateway import Gateway

MAX_REPEATED_FAILURES = 3


async def pursue(run: AgentRun, gateway: Gateway) -> None:
    """Work until the run ends or must wait.

    Both are recorded only if no message or verdict has arrived meanwhile, so none is ever missed.
    """
    while True:
        if run.calls.open:
            await gateway.carry_out(run)
            if run.calls.blocked and await run.claim.record_if_current(RunWaiting()):
                return
        elif ending := _ending(run):
            if await run.claim.record_if_current(ending):
                return
        else:
            await run.ask_model()


def _ending(run: AgentRun) -> RunEnded | None:
    state = run.claim.state
    if (reply := state.reply) and not reply.calls and not state.steered:
        if reply.text.strip() or (run.calls.ids and not reply.truncated):
            return RunEnded(state="done", answer=reply.text, truncated=reply.truncated)
        if reply.truncated:
            return _failed("The reply was truncated at the output limit before any answer began.")
        return _failed("The model replied with nothing.")
    for (tool, _), count in run.calls.failures.most_common(1):
        if count >= MAX_REPEATED_FAILURES:
            return _failed(f"Halted: the model repeated a failing call to {tool} {count} times.")
    if state.steps >= run.agent.max_steps:
        return _failed(f"Halted at the limit of {run.agent.max_steps} steps (max_steps).")
    return None


def _failed(error: str) -> RunEnded:
    return RunEnded(state="failed", error=error)
