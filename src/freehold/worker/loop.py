"""The loop: the model proposes, policy decides, the gateway executes, the ledger records.

It keeps nothing that the ledger does not hold, so a worker can die on any line, and another
carries on from the top.
"""

from freehold.ledger.events import Body, ChildrenCollected, RunEnded, RunWaiting
from freehold.ledger.terms import is_silence
from freehold.tools.builtin.delegate import describe_results
from freehold.tools.calls import Calls
from freehold.worker.active_run import ActiveRun
from freehold.worker.guidance.corrections import corrections
from freehold.worker.planned_calls import next_planned
from freehold.worker.step import take_step

MAX_REPEATED_FAILURES = 3


async def run_agent(run: ActiveRun) -> None:
    """Work until the run ends, must wait, or is handed to another agent.

    An ending or a wait is recorded only if no message or verdict has arrived meanwhile, so none is
    ever missed.
    """
    claim, agent = run.claim, run.started.agent
    while claim.state.is_active and run.started.agent == agent:
        if run.calls.open:
            await run.gateway.carry_out(run)
            if run.calls.blocked:
                await claim.record_if_current(RunWaiting(for_children=not run.calls.pending))
        elif events := next_planned(claim.state) or corrections(claim.state, claim.prompt):
            await claim.record_if_current(*events)
        elif (ending := _ending(run)) is None:
            await run.require_this_node()
            await take_step(run)
        elif ending.state == "done" and run.calls.uncollected:
            await claim.record_if_current(_collect_subagents(run.calls))
        else:
            await claim.record_if_current(ending)


def _collect_subagents(calls: Calls) -> Body:
    """Give the model its subagents' results, or wait for them. It has answered without them."""
    if all(calls.children[child] for child in calls.uncollected):
        return ChildrenCollected(
            children=calls.uncollected, text=describe_results(calls, calls.uncollected)
        )
    return RunWaiting(for_children=True)


def _ending(run: ActiveRun) -> RunEnded | None:
    state = run.claim.state
    if state.conclusion and not state.steered:
        concluded = state.conclusion.model_dump()
        return RunEnded(state="done", answer=state.conclusion.summary, conclusion=concluded)
    if (reply := state.reply) and not reply.calls and not state.steered:
        # In unattended work, silence after the check means that there is nothing to report.
        has_called = any(state.started.terms or not call.planned for call in run.calls.finished)
        if reply.text.strip() or (has_called and not reply.truncated):
            if failure := _scheduled_job_failure(run, reply.text):
                return RunEnded(state="failed", error=failure, answer=reply.text)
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


def _scheduled_job_failure(run: ActiveRun, answer: str) -> str | None:
    """Return why a scheduled job failed. Its model often says that all is well, or nothing."""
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
