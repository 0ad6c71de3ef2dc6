"""The loop: the model proposes, policy decides, the gateway executes, the ledger records.

It keeps nothing that the ledger does not hold, so a worker can die on any line, and another
carries on from the top.
"""

from freehold.ledger.events import Body, ChildrenCollected, RunEnded, RunWaiting
from freehold.ledger.terms import is_silence
from freehold.tools.builtin.delegate import news_of
from freehold.tools.calls import Calls
from freehold.tools.gateway import Gateway
from freehold.worker.agent_run import AgentRun
from freehold.worker.guidance.corrections import corrections
from freehold.worker.planned_calls import planned

MAX_REPEATED_FAILURES = 3


async def run_agent(run: AgentRun, gateway: Gateway) -> None:
    """Work until the run ends, must wait, or is another agent's.

    Both are recorded only if no message or verdict has arrived meanwhile, so none is ever missed.
    """
    agent = run.started.agent
    while True:
        rest: Body | None = None
        if run.calls.open:
            await gateway.carry_out(run)
            rest = RunWaiting(for_children=not run.calls.pending) if run.calls.blocked else None
        elif steps := planned(run.claim.state) or corrections(run.claim.state, run.claim.prompt):
            await run.claim.record_if_current(*steps)
        elif (rest := _ending(run)) is None:
            await run.require_here()
            await run.ask_model()
        elif rest.state == "done" and run.calls.uncollected:
            rest = _gather(run.calls)
        if rest:
            await run.claim.record_if_current(rest)
        if run.claim.state.state != "running" or run.started.agent != agent:
            return


def _gather(calls: Calls) -> Body:
    """The model has answered without hearing from its subagents. It hears, and answers again."""
    if all(calls.children[child] for child in calls.uncollected):
        return ChildrenCollected(children=calls.uncollected, text=news_of(calls, calls.uncollected))
    return RunWaiting(for_children=True)


def _ending(run: AgentRun) -> RunEnded | None:
    state = run.claim.state
    if state.conclusion and not state.steered:
        concluded = state.conclusion.model_dump()
        return RunEnded(state="done", answer=state.conclusion.summary, conclusion=concluded)
    if (reply := state.reply) and not reply.calls and not state.steered:
        # In unattended work, silence after the check means that there is nothing to report.
        has_called = any(state.started.terms or not call.planned for call in run.calls.finished)
        if reply.text.strip() or (has_called and not reply.truncated):
            if trouble := _trouble(run, reply.text):
                return RunEnded(state="failed", error=trouble, answer=reply.text)
            return RunEnded(state="done", answer=reply.text, truncated=reply.truncated)
        if reply.truncated:
            return _failed("The reply was truncated at the output limit before any answer began.")
        return _failed("The model replied with nothing.")
    for (tool, _), count in run.calls.failures.most_common(1):
        if count >= MAX_REPEATED_FAILURES:
            return _halted(f"Halted: the model repeated a failing call to {tool} {count} times.")
    if state.steps >= run.agent.max_steps:
        return _halted(f"Halted at the limit of {run.agent.max_steps} steps (max_steps).")
    return None


def _trouble(run: AgentRun, answer: str) -> str | None:
    """A model that could not do a scheduled job often says that all is well, or nothing."""
    calls = run.calls
    if not run.started.schedule or run.started.root:
        return None
    if calls.refusal:
        return f"A call was refused. {calls.refusal}"
    if calls.error and (is_silence(answer) or not calls.any_worked):
        return f"A call failed. {calls.error}"
    return None


def _failed(error: str) -> RunEnded:
    return RunEnded(state="failed", error=error)


def _halted(error: str) -> RunEnded:
    return RunEnded(state="failed", error=error, halted=True)
