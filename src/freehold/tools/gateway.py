"""The one door for effects: check, ask policy, record the intent, execute, record the result."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import rfc8785
from pydantic import ValidationError

from freehold.agents import Agent
from freehold.errors import FreeholdError, describe
from freehold.labels import Labels
from freehold.ledger.events import (
    Body,
    CallFinished,
    CallJudged,
    CallStarted,
    DecisionKind,
    DecisionOpened,
    Origin,
    Verdict,
)
from freehold.policy.ruling import Policy, Proposal
from freehold.store.schema import new_id, now
from freehold.tools.calls import Call, Calls
from freehold.tools.tool import Place, Question, Result, Tool

MAX_RESULT_CHARACTERS = 16_000

INTERRUPTED = Result(
    "Interrupted while it was running, so it may have done all, part or none of its work. "
    "Check before you do it again.",
    "interrupted",
)

_UNKNOWN = (
    "Freehold was interrupted while this was running, so it may or may not have happened. "
    "It will not be run again unless you say so."
)

# The verdicts that end a call without running it.
_VERDICTS: dict[Verdict, Result] = {
    "deny": Result("The user refused this. Do not try it another way.", "denied"),
    "expired": Result("Not run: the request for approval expired.", "denied"),
    "happened": Result("Interrupted, but the user confirms that it happened. Its output is lost."),
    "skip": Result("Interrupted with an unknown outcome. The user chose to leave it.", "skipped"),
}


class Caller(Protocol):
    """The run on whose behalf the gateway acts."""

    @property
    def agent(self) -> Agent: ...
    @property
    def origin(self) -> Origin: ...
    @property
    def calls(self) -> Calls: ...

    async def place(self) -> Place:
        """With the account as it is now, so that a grant revoked during a wait counts."""

    async def record(self, *bodies: Body) -> None:
        """Commit events, or raise if the run was stopped or taken over."""


@dataclass(frozen=True)
class _Judged:
    tool: Tool
    event: CallJudged
    reason: str
    place: Place
    #: Of what the call will read.
    reads: Labels


class Gateway:
    def __init__(
        self, tools: Mapping[str, type[Tool]], policy: Policy, approval_hours: float
    ) -> None:
        self.tools = tools
        self._policy = policy
        self._approval_ms = int(approval_hours * 3_600_000)

    async def carry_out(self, run: Caller) -> None:
        """Take the open calls, in order, until all have results or one needs a person."""
        while run.calls.open and not run.calls.blocked:
            await self._advance(run, next(iter(run.calls.open.values())))
        if run.calls.blocked:
            await self._ask_ahead(run)

    async def _advance(self, run: Caller, call: Call) -> None:
        if call.settled and call.settled.verdict == "answer":
            await run.record(_finished(call, Result(call.settled.answer or ""), bounded=False))
        elif call.settled and call.settled.verdict in _VERDICTS:
            await run.record(_finished(call, _VERDICTS[call.settled.verdict]))
        elif call.intent and call.intent.effect == "workspace":
            await run.record(_finished(call, INTERRUPTED))
        elif call.intent and call.judged and call.intent.effect != "read":
            await run.record(_decision("unknown_outcome", call.judged, reason=_UNKNOWN))
        else:
            await self._attempt(run, call)

    async def _attempt(self, run: Caller, call: Call) -> None:
        judged = await self._judge(run, call, run.calls.outward)
        if isinstance(judged, Result):
            await run.record(_finished(call, judged))
        elif judged.event.outcome == "deny":
            denial = Result(f"Denied by policy. {judged.reason}", "denied")
            await run.record(judged.event, _finished(call, denial))
        elif judged.event.outcome == "needs_approval" and not _covers(call, judged.event):
            await run.record(judged.event, await self._approval(judged))
        else:
            await self._execute(run, call, judged)

    async def _execute(self, run: Caller, call: Call, judged: _Judged) -> None:
        tool = judged.tool
        intent = CallStarted(
            call=call.id,
            effect=tool.effect,
            digest=judged.event.digest,
            labels=judged.place.labels | judged.reads,
            decision=call.settled.id if call.settled else None,
        )
        await run.record(judged.event, intent)
        if intent.labels.data_class == "local-only":
            await judged.place.commands.take_offline(judged.place.workspace)
        try:
            outcome = await asyncio.wait_for(tool.run(judged.place), tool.timeout_seconds)
        except TimeoutError:
            if tool.effect != "read":
                return  # An intent without a result, which `_advance` treats as after a crash.
            outcome = Result(f"It took over {tool.timeout_seconds:g} seconds.", "error")
        except (FreeholdError, OSError) as error:
            outcome = Result(str(error), "error")
        if isinstance(outcome, Question):
            await run.record(_decision("question", judged.event, question=outcome.text))
        else:
            await run.record(_finished(call, outcome))

    async def _ask_ahead(self, run: Caller) -> None:
        """Open the approvals that later calls will need, so that a person sees them together."""
        earlier = set(run.calls.outward)
        for call in list(run.calls.open.values()):
            if call.asked:
                earlier.add(call.asked.digest)
                continue
            judged = await self._judge(run, call, earlier)
            if isinstance(judged, _Judged) and judged.event.outcome == "needs_approval":
                await run.record(judged.event, await self._approval(judged))
                earlier.add(judged.event.digest)

    async def _judge(self, run: Caller, call: Call, earlier: set[str]) -> _Judged | Result:
        place = await run.place()
        try:
            tool = await asyncio.to_thread(self._check(run, call).canonical, place)
            reads = await tool.labels(place) if tool.grants <= {*place.owner.grants} else Labels()
        except FreeholdError as error:
            return Result(f"Not run. {error}", "error")
        owner, arguments = place.owner, tool.model_dump(mode="json")
        digest = hashlib.sha256(rfc8785.dumps([tool.name, tool.identity])).hexdigest()
        ruling = self._policy.decide(
            Proposal(
                owner=owner.name,
                groups=owner.groups,
                grants=owner.grants,
                needs=sorted(tool.grants),
                agent=run.agent.name,
                origin=run.origin,
                labels=place.labels,
                tool=tool.name,
                effect=tool.effect,
                arguments=arguments,
                repeat=tool.effect == "outward" and digest in earlier,
            )
        )
        event = CallJudged(
            call=call.id,
            tool=tool.name,
            effect=tool.effect,
            arguments=arguments,
            digest=digest,
            outcome=ruling.outcome,
            rules=ruling.rules,
            policy=self._policy.digest,
        )
        return _Judged(tool, event, ruling.reason, place, reads)

    def _check(self, run: Caller, call: Call) -> Tool:
        name = call.proposed.name
        if call.cut:
            raise FreeholdError("It was cut short by the output limit. Do it in smaller steps.")
        if name not in run.agent.tools:
            offered = ", ".join(run.agent.tools) or "none"
            raise FreeholdError(f"There is no tool named {name!r}. The tools are: {offered}.")
        try:
            return self.tools[name].model_validate_json(call.proposed.arguments)
        except ValidationError as error:
            raise FreeholdError(
                f"Invalid arguments for {name}: {describe(error.errors())}."
            ) from error

    async def _approval(self, judged: _Judged) -> DecisionOpened:
        preview = await asyncio.to_thread(judged.tool.preview, judged.place)
        expiry = now() + self._approval_ms
        return _decision(
            "approval", judged.event, reason=judged.reason, preview=preview, expires_at=expiry
        )


def _covers(call: Call, judged: CallJudged) -> bool:
    """Whether a person has agreed to these very arguments, knowing every rule that now asks."""
    if not call.asked or not call.settled or call.asked.digest != judged.digest:
        return False
    if call.settled.verdict == "retry":
        return True
    return now() < (call.asked.expires_at or 0) and set(judged.rules) <= set(call.asked.rules)


def _decision(kind: DecisionKind, judged: CallJudged, **details: Any) -> DecisionOpened:
    shared = judged.model_dump(include={"call", "tool", "arguments", "digest", "rules"})
    return DecisionOpened(id=new_id(), kind=kind, **shared, **details)


def _finished(call: Call, result: Result, *, bounded: bool = True) -> CallFinished:
    text, half = result.text, MAX_RESULT_CHARACTERS // 2
    if bounded and len(text) > MAX_RESULT_CHARACTERS:
        text = f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
    return CallFinished(call=call.id, status=result.status, text=text, image=result.image)
