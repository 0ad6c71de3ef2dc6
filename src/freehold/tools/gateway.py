"""Every tool call passes here: judge it, record the intent, execute it, record the result."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from freehold.configuration.following import Current
from freehold.errors import Conflict, Forbidden, FreeholdError, Outage, Service, Unanswered
from freehold.ledger import events as e
from freehold.settings import RunSettings
from freehold.store.schema import HOUR_MS, new_id, now
from freehold.tools import outages
from freehold.tools.calls import Call
from freehold.tools.judging import CallingRun, Judge, JudgedCall
from freehold.tools.results import ResultFilter
from freehold.tools.tool import Delegation, Outcome, Question, Result
from freehold.vault import Vault
from freehold.workspace.changes import WorkspaceSnapshot

INTERRUPTED = Result(
    "Interrupted while it was running, so it may have done all, part or none of its work. "
    "Check before you do it again.",
    "interrupted",
)

_CRASHED = "Freehold was interrupted while this was running."
_SILENT = (
    "The worker that was running this went silent. It may only have paused, so the call may "
    "still land: if you retry, it could happen twice."
)
_RESTORED = "Freehold was restored from a backup, which was taken while this was under way."
_GIVEN_UP = (
    "This call was tried several times while its server answered other requests, so repeating it "
    "will not help."
)
_UNKNOWN = "It may or may not have happened, and will not be run again unless you say so."

# The verdicts that end a call without running it.
_VERDICTS: dict[e.Verdict, Result] = {
    "deny": Result("The user refused this. Do not try it another way.", "denied"),
    "expired": Result("Not done: nobody decided in time, so the request expired.", "denied"),
    "happened": Result("Interrupted, but the user confirms that it happened. Its output is lost."),
    "skip": Result("Interrupted with an unknown outcome. The user chose to leave it.", "skipped"),
}


@dataclass(frozen=True)
class _Unknown:
    """The call was sent and got no answer, so it may or may not have had its effect."""

    cause: str


@dataclass(frozen=True)
class _Down:
    """The call failed because something that it needs is down."""

    outage: Outage
    result: Result


@dataclass(frozen=True)
class Gateway:
    judge: Judge
    vault: Vault
    settings: Current[RunSettings]
    home: Path

    async def carry_out(self, run: CallingRun) -> None:
        """Run the open calls in order, until all have results or one needs a person.

        Raise `Outage` if the run must wait for something that a call needs.
        """
        while run.calls.open and not run.calls.blocked:
            await run.require_this_node()
            await self._advance(run, run.calls.first)
        if run.calls.pending:
            await self._open_later_approvals(run)

    async def _advance(self, run: CallingRun, call: Call) -> None:
        if call.resumes and call.unwarned and call.judged and call.judged.effect == "outward":
            await run.record(_unknown(call.judged, _RESTORED))
        elif call.resumes:
            await self._attempt(run, call)
        elif call.settled and call.settled.verdict == "answer":
            await run.record(_finished(call, Result(call.settled.answer or "")))
        elif call.intent and call.settled and call.settled.verdict == "expired":
            await run.record(_finished(call, INTERRUPTED))
        elif call.settled and call.settled.verdict in _VERDICTS:
            await run.record(_finished(call, _VERDICTS[call.settled.verdict]))
        elif call.intent and call.intent.effect == "workspace":
            await run.record(_finished(call, INTERRUPTED))
        elif call.intent and call.judged and call.intent.effect != "read":
            await run.record(_unknown(call.judged, _SILENT if call.may_still_finish else _CRASHED))
        else:
            await self._attempt(run, call)

    async def _attempt(self, run: CallingRun, call: Call) -> None:
        if run.started.can_wait and run.calls.has_failed_before(call):
            # A command cannot say that a full disk failed it. Repeats would only halt the run.
            outages.require_room(self.home)
        earlier = run.calls.outward | await run.outward_calls_of_family()
        judged = await self._judge(run, call, earlier)
        if isinstance(judged, Result):
            await run.record(_finished(call, judged))
        elif judged.ruling.outcome == "deny":
            await run.record(*judged.events, _finished(call, Result(judged.denial, "denied")))
        elif judged.ruling.outcome == "record_only":
            noted = Result(f"Recorded, and not run. {judged.ruling.reason}", "skipped")
            await run.record(*judged.events, _finished(call, noted))
        elif judged.needs_a_person and not _is_approved(call, judged):
            await run.record(*judged.events, await self._approval(run, judged))
        else:
            execution = _Execution(run, call, judged, self.vault)
            snapshot = await execution.prepare()
            outcome = await execution.execute()
            await execution.finalise(outcome, snapshot)

    async def _open_later_approvals(self, run: CallingRun) -> None:
        """Open the approvals that later calls will need, so that a person sees them together."""
        earlier = run.calls.outward | await run.outward_calls_of_family()
        for call in list(run.calls.open.values()):
            if call.asked:
                earlier.add(call.asked.digest)
            if call.asked or call.delegated:
                continue
            try:
                judged = await self._judge(run, call, earlier)
            except Outage:
                continue  # It is judged when its turn comes.
            if isinstance(judged, JudgedCall) and judged.needs_a_person:
                await run.record(*judged.events, await self._approval(run, judged))
                earlier.add(judged.event.digest)

    async def _judge(self, run: CallingRun, call: Call, earlier: set[str]) -> JudgedCall | Result:
        try:
            return await self.judge.judge(run, call, earlier)
        except FreeholdError as error:
            outage = error if isinstance(error, Outage) else None
            if outage and outages.should_wait(outage, run.started, run.calls, call):
                raise
            status = "Not finished" if call.resumes else "Not run"
            text = self.vault.mask(f"{status}. {error}", (await run.context()).owner.id)[:4000]
            if isinstance(error, Forbidden):
                return Result(f"{text} Tell the user, who can ask an admin.", "denied")
            return Result(text, "error")

    async def _approval(self, run: CallingRun, judged: JudgedCall) -> e.DecisionOpened:
        return _decision(
            "approval",
            judged.event,
            reason=judged.ruling.reason,
            preview=await asyncio.to_thread(judged.tool_call.preview, judged.context),
            picture=await judged.tool_call.picture(judged.context),
            expires_at=now() + int(self.settings().approval_hours * HOUR_MS),
            can_stand=not judged.ruling.always_asks and judged.tool_call.effect != "lasting",
            scopes=list(run.started.scopes),
            destinations=judged.proposal.destinations,
            typed=judged.proposal.typed,
        )


class _Execution:
    """One try at a call that policy allows, in three phases: prepare, execute and finalise."""

    def __init__(self, run: CallingRun, call: Call, judged: JudgedCall, vault: Vault) -> None:
        self.run, self.call, self.judged = run, call, judged
        self.filter = ResultFilter(vault, judged)
        # Recording the intent uses up the call's decision, so these must be read before that.
        self.resume, self.answer = call.resumes, call.answer

    async def prepare(self) -> WorkspaceSnapshot | None:
        """Record the intent. Return a snapshot of the workspace if the call can change it."""
        call, judged, context = self.call, self.judged, self.judged.context
        intent = e.CallStarted(
            call=call.id,
            effect=judged.tool_call.effect,
            digest=judged.event.digest,
            labels=context.labels | judged.reads,
            decision=call.settled.id if call.settled else None,
            standing=None if call.settled else judged.standing,
        )
        await self.run.record(*judged.events, intent)
        if intent.labels.data_class == "local-only":
            await context.services.commands.take_offline(context.workspace)
        if judged.spec.server or not judged.tool_call.may_write:
            return None
        return await asyncio.to_thread(WorkspaceSnapshot, context.workspace)

    async def execute(self) -> Outcome | _Unknown | _Down:
        """Run the tool within its time limit. Return what happened, also if it failed."""
        tool_call, context = self.judged.tool_call, self.judged.context
        try:
            # Two subagents can be judged at once. Once both intents are in, one sees the other's.
            is_first = not (self.judged.proposal.repeat or self.resume)
            is_new = is_first and tool_call.effect == "outward"
            if is_new and self.judged.event.digest in await self.run.outward_calls_of_family():
                raise Conflict("Not run: another subagent began the very same call just now.")
            async with asyncio.timeout(self.filter.seconds):
                if self.resume:
                    outcome = await tool_call.resume(context, self.resume, self.answer)
                else:
                    outcome = await tool_call.run(context)
            if isinstance(outcome, Delegation):
                await self.run.delegate(self.call.id, outcome)
            return outcome
        except TimeoutError:
            return self._unanswered(f"It gave no answer in {self.filter.seconds:g} seconds.")
        except Unanswered as error:
            return self._unanswered(str(error))
        except Outage as outage:
            return _Down(outage, Result(str(outage), "error"))
        except (FreeholdError, OSError) as error:
            return Result(str(error), "error")

    async def finalise(
        self, outcome: Outcome | _Unknown | _Down, before: WorkspaceSnapshot | None
    ) -> None:
        """Record the outcome, unless it is a delegation. Raise `Outage` if the run must wait."""
        run, call, event = self.run, self.call, self.judged.event
        match outcome:
            case Result():
                await self._record_result(outcome, before)
            case Question():
                await run.record(_decision("question", event, **self.filter.question(outcome)))
            case _Unknown(cause):
                await run.record(_unknown(event, self.filter.text(cause)))
            case _Down(outage) if outages.is_call_at_fault(outage, call):
                await self._record_result(Result(f"{outage} {_GIVEN_UP}", "error"), before)
            case _Down(outage, result):
                waits = outages.should_wait(outage, run.started, run.calls, call)
                if waits and outages.had_no_effect(outage, self.judged):
                    await run.record(e.CallPostponed(call=call.id))
                else:
                    await self._record_result(result, before)
                if waits:
                    raise outage.with_message(self.filter.text(str(outage)))

    def _unanswered(self, cause: str) -> Result | _Unknown | _Down:
        if self.judged.tool_call.effect == "workspace":
            return INTERRUPTED
        if self.judged.tool_call.effect != "read":
            return _Unknown(cause)
        result = Result(f"{cause} Try once more, or tell the user.", "error")
        if server := self.judged.spec.server:
            message = f"The tool server {server} did not answer. {cause}"
            return _Down(Outage(message, Service("tools", server), is_certain=False), result)
        return result

    async def _record_result(self, result: Result, before: WorkspaceSnapshot | None) -> None:
        if before is not None:
            changes = await asyncio.to_thread(self.filter.changes_since, before)
            result = self.judged.tool_call.describe_changes(result, changes)
            if changes:
                result = replace(result, facts=[*result.facts, changes])
        result = await asyncio.to_thread(self.filter.result, result)
        await self.run.record(_finished(self.call, result), *result.facts)


def _is_approved(call: Call, judged: JudgedCall) -> bool:
    """Return whether a person agreed to this exact call, knowing every rule that now asks."""
    if call.delegated:
        return True
    if not call.asked or not call.settled or call.asked.arguments != judged.event.arguments:
        return False
    if call.resumes:
        return True
    if call.unwarned and judged.proposal.restored:
        return False
    retried = call.settled.verdict == "retry"
    unchanged = call.asked.fingerprint == judged.spec.fingerprint
    excused = {"restored", "repeat"} if retried else {"restored"}
    known = {*judged.event.rules} <= {*call.asked.rules, *excused}
    return unchanged and known and (retried or now() < (call.asked.expires_at or 0))


def _unknown(judged: e.CallJudged, cause: str) -> e.DecisionOpened:
    return _decision("unknown_outcome", judged, reason=f"{cause} {_UNKNOWN}")


def _decision(kind: e.DecisionKind, judged: e.CallJudged, **details: Any) -> e.DecisionOpened:
    fields = {"call", "tool", "arguments", "digest", "rules", "fingerprint"}
    shared = judged.model_dump(include=fields)
    return e.DecisionOpened(id=new_id(), kind=kind, **shared, **details)


def _finished(call: Call, result: Result) -> e.CallFinished:
    return e.CallFinished(
        call=call.id,
        status=result.status,
        text=result.text,
        image=result.images[0] if result.images else None,
        more_images=list(result.images[1:]),
        picture_name=result.picture_name,
        omissions=list(result.omissions),
    )
