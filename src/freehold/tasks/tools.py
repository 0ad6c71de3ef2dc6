"""The tools that only a task has: `checkpoint`, `report`, and its reviewer's `verdict`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PrivateAttr

from freehold.errors import Conflict
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.store.schema import new_id
from freehold.tasks import evidence, records
from freehold.tasks.assignment import Assignment, Points
from freehold.tasks.checkout import GIT_SECONDS, Checkout
from freehold.tools.tool import Brief, Delegation, Question, Result, Spec, Tool, ToolContext

REVIEWER = "reviewer"
MAX_CYCLES = 3

_MAX_REVIEWED = 400_000
_ACCEPT_ANSWER = "ready"

OpenCheckout = Callable[[str, str], Checkout]


class _TaskTool(Tool, frozen=True):
    declared_effect = "read"
    grants = frozenset()


class Checkpoint(_TaskTool, frozen=True):
    """Note your progress in a sentence, for whoever looks in on the task."""

    name = "checkpoint"

    text: str = Field(min_length=1, max_length=500)

    async def run(self, context: ToolContext) -> Result:
        return Result("Noted.", facts=[e.Checkpointed(text=self.text)])


class Verdict(_TaskTool, frozen=True):
    """End the review. Give one finding for each defect, or none if the work is sound."""

    name = "verdict"

    findings: list[Annotated[str, Field(min_length=1, max_length=2000)]] = Field(max_length=30)

    async def run(self, context: ToolContext) -> Result:
        self.require_last(context)
        summary = _listed(self.findings) or "No findings."
        return Result(
            "Recorded.", facts=[e.ReviewConcluded(summary=summary, findings=self.findings)]
        )


class Report(_TaskTool, frozen=True):
    """Hand the finished task in. Freehold attaches the diff, the commands and the files."""

    name = "report"
    timeout_seconds = 3 * GIT_SECONDS

    summary: str = Field(min_length=1, max_length=10_000)
    evidence: Points = Field("", description="How you checked it")

    _open: OpenCheckout = PrivateAttr()

    async def run(self, context: ToolContext) -> Result | Delegation:
        self.require_last(context)
        await self._require_all_collected(context)
        assignment = await context.services.database.read(records.assignment_of, context.chat_id)
        checkout = self._open(context.chat_id, assignment.account)
        report = await self._gather(context, assignment, checkout)
        if not assignment.review:
            return _ready(report)
        # Without a checkout, the summary may be the whole of the work.
        result = "\n".join([self.summary, *(f"File: {f.path}" for f in report.evidence.files)])
        if commit := report.evidence.commit:
            diff = (await checkout.diff(commit, binary=False)).decode(errors="replace")
            result = diff[:_MAX_REVIEWED] or "Nothing was changed."
            if len(diff) > _MAX_REVIEWED:
                result += "\n[The diff is cut here. Read the files.]"
        if omitted := report.evidence.omitted:
            result += f"\n[In the checkout, and not in the diff: {', '.join(omitted)}]"
        brief = Brief(new_id(), REVIEWER, assignment.for_reviewer(result), "review")
        return Delegation([brief.id], report.model_dump_json(), brief)

    async def resume(
        self, context: ToolContext, resume: str, answer: e.Json | None
    ) -> Result | Question:
        """Continue after the reviewer has ended, or the owner has answered about its review."""
        report = e.Reported.model_validate_json(resume)
        ended = [*filter(None, context.calls.children.values())][-1]
        findings = ended.conclusion["findings"] if ended.conclusion else None
        earlier = await context.services.database.read(
            chain.read_many, [context.run_id], [e.Reviewed]
        )
        reviews = [event.body for event in earlier if isinstance(event.body, e.Reviewed)]
        cycle = reviews[-1].cycle + 1 if reviews and reviews[-1].answer is None else 1
        review = e.Reviewed(
            run=ended.child, cycle=cycle, findings=findings, answer=answer and answer["text"]
        )
        if findings == [] or (review.answer or "").strip(" \n.\"'").lower() == _ACCEPT_ANSWER:
            return _ready(report, review)
        if findings:
            found = f"The review found:\n{_listed(findings)}"
        else:
            reason = ended.error or ended.answer or "It was stopped."
            found = f"The reviewer gave no verdict. {reason}"[:2000]
        if review.answer is not None:
            return Result(f"{found}\n\nYou are told: {review.answer}", facts=[review])
        if findings and cycle < MAX_CYCLES:
            return Result(f"Not ready. {found}\nMend these, and report again.", facts=[review])
        doubt = f"That is review {MAX_CYCLES}, so the design may be at fault. " if findings else ""
        way_out = f'Say how to go on, or answer "{_ACCEPT_ANSWER}" to take the work as it is.'
        return Question(f"{found}\n\n{doubt}{way_out}", resume=resume)

    async def _require_all_collected(self, context: ToolContext) -> None:
        if commands := await context.services.commands.uncollected(context.workspace):
            raise Conflict(
                f"Refused: the command {', '.join(commands)} is uncollected. "
                "Use check_command or stop_command first."
            )
        if children := context.calls.uncollected:
            raise Conflict(
                f"Refused: the subagent {', '.join(children)} is uncollected. Use collect first."
            )

    async def _gather(
        self, context: ToolContext, assignment: Assignment, checkout: Checkout
    ) -> e.Reported:
        commit, omitted = None, list[str]()
        if assignment.repository:
            commit, omitted = await checkout.snapshot(self.summary.replace("\0", ""))
            files = await checkout.changes(commit)
        else:
            files = await asyncio.to_thread(evidence.files, context.workspace)
        commands = await context.services.database.read(evidence.commands, context.chat_id)
        seen = e.Evidence(
            commit=commit,
            files=files[: evidence.MAX_FILES],
            omitted=omitted[: evidence.MAX_FILES],
            file_count=len(files),
            commands=commands[-evidence.MAX_COMMANDS :],
            command_count=len(commands),
        )
        return e.Reported(summary=self.summary, claims=self.evidence, evidence=seen)


@dataclass(frozen=True)
class TaskTools:
    open_checkout: OpenCheckout

    def __call__(self, started: e.RunStarted) -> list[Spec]:
        if started.purpose == "review":
            return [Verdict.spec()]
        if not started.task:
            return []
        return [Checkpoint.spec(), Report.spec_with(open=self.open_checkout)]


def _ready(report: e.Reported, *before: e.Reviewed) -> Result:
    return Result("The task is ready for review.", facts=[*before, report])


def _listed(findings: list[str]) -> str:
    return "\n".join(f"- {finding}" for finding in findings)
