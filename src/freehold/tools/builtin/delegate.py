"""Tools that hand work to a subagent, and collect its answer."""

from collections.abc import Sequence

from pydantic import Field

from freehold.errors import NotFound
from freehold.ledger.events import Json
from freehold.store.schema import new_id
from freehold.tools.calls import Calls
from freehold.tools.tool import Brief, Delegation, Result, Tool, ToolContext


class SubagentTool(Tool, frozen=True):
    # A child starts together with the record of it, so after a crash this is safe to do again.
    declared_effect = "read"
    grants = frozenset()

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Result:
        if children := context.calls.first.waits_for:
            endings = [context.calls.children[child] for child in children]
            failed = any(not ended or ended.state != "done" for ended in endings)
            return Result(describe_results(context.calls, children), "error" if failed else "ok")
        return Result(f"Started the subagent {resume}. Get its answer with collect.")


class Delegate(SubagentTool, frozen=True):
    """Hand a job to a subagent, which shares the workspace and sees nothing of this chat."""

    name = "delegate"

    task: str = Field(min_length=1, max_length=100_000, description="All that it needs to know")
    agent: str = Field("", max_length=200)
    background: bool = False

    async def run(self, context: ToolContext) -> Delegation:
        brief = Brief(new_id(), self.agent, self.task)
        return Delegation([] if self.background else [brief.id], brief.id, brief)


class Collect(SubagentTool, frozen=True):
    """Wait for a background subagent, or with no id for all of them."""

    name = "collect"

    id: str = ""

    async def run(self, context: ToolContext) -> Delegation | Result:
        if self.id and self.id not in context.calls.children:
            raise NotFound(f"This run has no subagent {self.id}.")
        if children := [self.id] if self.id else context.calls.uncollected:
            return Delegation(children, self.name)
        return Result("No subagent is left to collect.")


def describe_results(calls: Calls, children: Sequence[str]) -> str:
    results = []
    for ended in filter(None, map(calls.children.get, children)):
        said = {"done": f"answered:\n{ended.answer}", "failed": f"failed: {ended.error}"}
        results.append(f"The subagent {ended.child} {said.get(ended.state, 'was stopped.')}")
    return "\n\n".join(results)
