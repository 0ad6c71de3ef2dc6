"""The one door for effects: judge the call, record the intent, execute, record the result."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from freehold.errors import Conflict, Forbidden, FreeholdError, Outage, Service, Unanswered
from freehold.ledger.events import (
    CallFinished,
    CallJudged,
    CallPostponed,
    CallStarted,
    DecisionKind,
    DecisionOpened,
    Verdict,
)
from freehold.store.schema import new_id, now
from freehold.tools import outages
from freehold.tools.calls import Call
from freehold.tools.changes import Watch
from freehold.tools.judging import Caller, Judge, Judged
from freehold.tools.results import ResultFilter
from freehold.tools.tool import Delegation, Question, Result
from freehold.vault import Vault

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
_VERDICTS: dict[Verdict, Result] = {
    "deny": Result("The user refused this. Do not try it another way.", "denied"),
    "expired": Result("Not done: nobody decided in time, so the request expired.", "denied"),
    "happened": Result("Interrupted, but the user confirms that it happened. Its output is lost."),
    "skip": Result("Interrupted with an unknown outcome. The user chose to leave it.", "skipped"),
}


@dataclass(frozen=True)
class Gateway:
    judge: Judge
    vault: Vault
    approval_hours: float
    home: Path

    async def carry_out(self, run: Caller) -> None:
        """Take the open calls, in order, until all have results or one needs a person.

        Raise `Outage` if the run must wait for something that a call needs.
        """
        while run.calls.open and not run.calls.blocked:
            await run.require_here()
            await self._advance(run, run.calls.first)
        if run.calls.pending:
            await self._ask_ahead(run)

    async def _advance(self, run: Caller, call: Call) -> None:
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
            await run.record(_unknown(call.judged, _SILENT if call.may_still_land else _CRASHED))
        else:
            await self._attempt(run, call)

    async def _attempt(self, run: Caller, call: Call) -> None:
        if run.started.can_wait and run.calls.has_failed_before(call):
            # A command cannot say that a full disk failed it. Repeats would only halt the run.
            outages.require_room(self.home)
        judged = await self._judge(run, call, run.calls.outward | await run.outward_elsewhere())
        if isinstance(judged, Result):
            await run.record(_finished(call, judged))
        elif judged.ruling.outcome == "deny":
            await run.record(*judged.events, _finished(call, Result(judged.denial, "denied")))
        elif judged.ruling.outcome == "record_only":
            noted = Result(f"Recorded, and not run. {judged.ruling.reason}", "skipped")
            await run.record(*judged.events, _finished(call, noted))
        elif judged.needs_a_person and not _covers(call, judged):
            await run.record(*judged.events, await self._approval(run, judged))
        else:
            await self._execute(run, call, judged)

    async def _execute(self, run: Caller, call: Call, judged: Judged) -> None:
        use, context, screen = judged.use, judged.context, ResultFilter(self.vault, judged)
        resume, answer = call.resumes, call.answer
        outage: Outage | None = None
        intent = CallStarted(
            call=call.id,
            effect=use.effect,
            digest=judged.event.digest,
            labels=context.labels | judged.reads,
            decision=call.settled.id if call.settled else None,
            standing=None if call.settled else judged.standing,
        )
        await run.record(*judged.events, intent)
        if intent.labels.data_class == "local-only":
            await context.services.commands.take_offline(context.workspace)
        watch = await Watch.begin(judged)
        try:
            # Two subagents can be judged at once. Once both intents are in, one sees the other's.
            fresh = use.effect == "outward" and not (judged.proposal.repeat or resume)
            if fresh and intent.digest in await run.outward_elsewhere():
                raise Conflict("Not run: another subagent began the very same call just now.")
            work = use.resume(context, resume, answer) if resume else use.run(context)
            outcome = await asyncio.wait_for(work, screen.seconds)
            if isinstance(outcome, Delegation):
                return await run.delegate(call.id, outcome)
        except (TimeoutError, Unanswered) as error:
            late = f"It gave no answer in {screen.seconds:g} seconds."
            outcome = Result(late if isinstance(error, TimeoutError) else str(error), "error")
            if use.effect == "workspace":
                outcome = INTERRUPTED
            elif use.effect == "read":
                if server := judged.spec.server:
                    unanswered = f"The tool server {server} did not answer. {outcome.text}"
                    outage = Outage(unanswered, Service("tools", server), is_certain=False)
                outcome = Result(f"{outcome.text} Try once more, or tell the user.", "error")
            else:
                return await run.record(_unknown(judged.event, screen.text(outcome.text)))
        except (FreeholdError, OSError) as error:
            outcome = Result(str(error), "error")
            outage = error if isinstance(error, Outage) else None
        if isinstance(outcome, Question):
            return await run.record(_decision("question", judged.event, **screen.question(outcome)))
        if outage and outages.is_at_fault(outage, call):
            outcome = Result(f"{outage} {_GIVEN_UP}", "error")
        if outage is None or not outages.is_waited_out(outage, run.started, run.calls, call):
            return await _record_result(run, call, outcome, watch, screen)
        if outages.had_no_effect(outage, judged):
            await run.record(CallPostponed(call=call.id))
        else:
            # The model reads of the failure once the outage is over, when it can do something.
            await _record_result(run, call, outcome, watch, screen)
        raise outage.saying(screen.text(str(outage)))

    async def _ask_ahead(self, run: Caller) -> None:
        """Open the approvals that later calls will need, so that a person sees them together."""
        earlier = run.calls.outward | await run.outward_elsewhere()
        for call in list(run.calls.open.values()):
            if call.asked or call.delegated:
                earlier |= {call.asked.digest} if call.asked else set()
                continue
            try:
                judged = await self._judge(run, call, earlier)
            except Outage:
                continue  # It is judged when its turn comes.
            if isinstance(judged, Judged) and judged.needs_a_person:
                await run.record(*judged.events, await self._approval(run, judged))
                earlier.add(judged.event.digest)

    async def _judge(self, run: Caller, call: Call, earlier: Collection[str]) -> Judged | Result:
        try:
            return await self.judge.judge(run, call, earlier)
        except FreeholdError as error:
            if isinstance(error, Outage) and outages.is_waited_out(
                error, run.started, run.calls, call
            ):
                raise
            status = "Not finished" if call.resumes else "Not run"
            text = self.vault.mask(f"{status}. {error}", (await run.context()).owner.id)[:4000]
            if isinstance(error, Forbidden):
                return Result(f"{text} Tell the user, who can ask an admin.", "denied")
            return Result(text, "error")

    async def _approval(self, run: Caller, judged: Judged) -> DecisionOpened:
        return _decision(
            "approval",
            judged.event,
            reason=judged.ruling.reason,
            preview=await asyncio.to_thread(judged.use.preview, judged.context),
            picture=await judged.use.picture(judged.context),
            expires_at=now() + int(self.approval_hours * 3_600_000),
            can_stand=not judged.ruling.afresh and judged.use.effect != "lasting",
            scopes=list(run.started.scopes),
            destinations=judged.proposal.destinations,
            typed=judged.proposal.typed,
        )


async def _record_result(
    run: Caller, call: Call, result: Result, watch: Watch, screen: ResultFilter
) -> None:
    result = await asyncio.to_thread(watch.add_to, result, screen.text)
    result = await asyncio.to_thread(screen.result, result)
    await run.record(_finished(call, result), *result.facts)


def _covers(call: Call, judged: Judged) -> bool:
    """Whether a person has agreed to this very call, knowing every rule that now asks."""
    if call.delegated:
        return True
    if not call.asked or not call.settled or not _is_about(call.asked, judged):
        return False
    if call.resumes:
        return True
    if call.unwarned and judged.proposal.restored:
        return False
    retried = call.settled.verdict == "retry"
    unchanged = call.asked.fingerprint in (None, judged.spec.fingerprint)
    known = {*judged.event.rules} <= {*call.asked.rules, "restored", *["repeat"] * retried}
    return unchanged and known and (retried or now() < (call.asked.expires_at or 0))


def _is_about(asked: DecisionOpened, judged: Judged) -> bool:
    """One from before tools had fingerprints lacks the arguments that its tool has gained since."""
    given, usual = judged.event.arguments, judged.proposal.defaults
    gained = {} if asked.fingerprint else {name: usual.get(name) for name in given}
    return gained | asked.arguments == given


def _unknown(judged: CallJudged, cause: str) -> DecisionOpened:
    return _decision("unknown_outcome", judged, reason=f"{cause} {_UNKNOWN}")


def _decision(kind: DecisionKind, judged: CallJudged, **details: Any) -> DecisionOpened:
    shared = judged.model_dump(
        include={"call", "tool", "arguments", "digest", "rules", "fingerprint"}
    )
    return DecisionOpened(id=new_id(), kind=kind, **shared, **details)


def _finished(call: Call, result: Result) -> CallFinished:
    first, more = next(iter(result.images), None), list(result.images[1:])
    return CallFinished(
        call=call.id,
        status=result.status,
        text=result.text,
        image=first,
        more_images=more,
        picture_name=result.picture_name,
        omissions=list(result.omissions),
    )
