"""The kinds of run, and the function that works on each."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto

from freehold.agents import TRIAGER
from freehold.worker.active_run import ActiveRun
from freehold.worker.kinds.completion import complete
from freehold.worker.kinds.specialist import consult
from freehold.worker.kinds.title import write_title
from freehold.worker.kinds.triage import triage
from freehold.worker.loop import run_agent


class RunKind(Enum):
    #: An agent with tools: a chat turn, a task, a subagent or a scheduled job.
    AGENT = auto()
    #: A client's request to a model alone, through `/v1`.
    COMPLETION = auto()
    #: One question to an agent that has no tools and answers by a schema.
    SPECIALIST = auto()
    TITLE = auto()
    #: Choosing the agent for unattended work. The run then goes on as that agent's.
    TRIAGE = auto()


#: A handler may return with its run unfinished. The worker then looks up the kind again.
HANDLERS: dict[RunKind, Callable[[ActiveRun], Awaitable[None]]] = {
    RunKind.AGENT: run_agent,
    RunKind.COMPLETION: complete,
    RunKind.SPECIALIST: consult,
    RunKind.TITLE: write_title,
    RunKind.TRIAGE: triage,
}


def kind_of(run: ActiveRun) -> RunKind:
    if run.started.agent is None:
        return RunKind.TITLE if run.started.purpose == "title" else RunKind.COMPLETION
    if run.agent.name == TRIAGER:
        return RunKind.TRIAGE
    return RunKind.SPECIALIST if run.agent.output else RunKind.AGENT
