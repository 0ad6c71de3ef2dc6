"""The kinds of run, and the function that works on each."""

from collections.abc import Awaitable, Callable

from freehold.agents import TRIAGER
from freehold.worker.active_run import ActiveRun
from freehold.worker.kinds.completion import complete
from freehold.worker.kinds.specialist import consult
from freehold.worker.kinds.title import write_title
from freehold.worker.kinds.triage import triage
from freehold.worker.loop import run_agent


def handler_for(run: ActiveRun) -> Callable[[ActiveRun], Awaitable[None]]:
    """Return the run's handler. If that leaves the run unfinished, the worker asks again."""
    if run.started.agent is None:
        # A completion is a client's request to a model alone, through `/v1`.
        return write_title if run.started.purpose == "title" else complete
    if run.agent.name == TRIAGER:
        return triage  # It chooses the agent for unattended work. The run goes on as that agent's.
    if run.agent.output:
        return consult  # One question to a specialist, which has no tools and answers by a schema.
    return run_agent  # An agent with tools: a chat turn, a task, a subagent or a scheduled job.
