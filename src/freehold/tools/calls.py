"""The state of each tool call of a run, folded from the ledger's events."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import assert_never

from pydantic_core import from_json

from freehold.ledger import events
from freehold.ledger.events import ANY_EFFECT, PLANNED, Body, CallStatus, Effect, Json, ProposedCall


@dataclass
class Call:
    proposed: ProposedCall
    #: The model's output limit cut this call short.
    cut: bool = False
    #: The call's position among those of the run's current agent, from 1.
    number: int = 0
    judged: events.CallJudged | None = None
    #: Some ruling on this call redacts its result, perhaps one from before it was narrowed.
    redacted: bool = False
    #: Set if the call was started and has no recorded result.
    intent: events.CallStarted | None = None
    #: The worker that started the call went silent, and may still finish it.
    may_still_finish: bool = False
    #: The latest decision about this call. Starting the call uses that decision up.
    asked: events.DecisionOpened | None = None
    settled: events.DecisionSettled | None = None
    delegated: events.CallDelegated | None = None
    #: The decision predates a restore, and the person who settles it was not warned of that.
    unwarned: bool = False
    #: The current try began because the service that was down had answered a probe.
    follows_a_probe: bool = False
    #: How many earlier tries followed such a probe, and still met an outage.
    failures_after_probes: int = 0

    @property
    def id(self) -> str:
        return self.proposed.id

    @property
    def signature(self) -> tuple[str, str]:
        # Cut calls differ each time, and are all the same mistake.
        return self.proposed.name, "" if self.cut else self.proposed.arguments

    @property
    def pending(self) -> events.DecisionOpened | None:
        return None if self.settled else self.asked

    @property
    def resumes(self) -> str | None:
        """The token with which to resume the call after a settled question or a delegation."""
        if self.asked and self.asked.resume:
            return self.asked.resume if self.settled else None
        return self.delegated.resume if self.delegated else None

    @property
    def answer(self) -> Json | None:
        if self.asked and self.settled and self.settled.verdict == "answer":
            return self.settled.values if self.asked.form else {"text": self.settled.answer}
        return None

    @property
    def waits_for(self) -> list[str]:
        return self.delegated.waits_for if self.delegated else []


@dataclass
class Finished:
    tool: str
    arguments: str
    #: None if the call was refused before policy saw it.
    effect: Effect | None
    status: CallStatus
    text: str
    #: Freehold proposed the call, and no model did.
    planned: bool
    #: The call changed a file in the workspace.
    wrote: bool = False
    #: The reminder or the memory that the call made.
    made: events.ReminderSet | events.Remembered | None = None


class Calls:
    def __init__(self) -> None:
        #: The latest reply's calls that have no result yet, in order.
        self.open: dict[str, Call] = {}
        self.finished: list[Finished] = []
        self.ids: set[str] = set()
        #: Digests of the outward effects begun for this request, in any try at it.
        self.outward: set[str] = set()
        #: For each call, how many replies have made it in vain since anything last worked.
        self.failures: Counter[tuple[str, str]] = Counter()
        #: How each subagent ended, or None while it runs, and those not yet reported to the model.
        self.children: dict[str, events.ChildEnded | None] = {}
        self.uncollected: list[str] = []
        #: The results of the calls that Freehold itself planned, by kind.
        self.planned: dict[str, events.CallFinished] = {}
        #: The result of the latest call that policy refused, and of the latest that failed.
        self.refusal = self.error = ""
        self.any_worked = False
        self.hops = 0
        self._call_count = 0
        self._warned: list[str] = []
        #: The pending decision about the run's next request, which belongs to no call.
        self._run_decision: events.DecisionOpened | None = None
        self._failed_in_reply: set[tuple[str, str]] = set()
        #: The latest call's state before it began and the digest that it added, to undo both.
        self._before_intent: tuple[Call, set[str]] | None = None

    @property
    def blocked(self) -> bool:
        """Whether the run waits for a person or a subagent. Only the first open call counts."""
        if not self.open:
            return self._run_decision is not None
        return bool(self.first.pending) or not all(map(self.children.get, self.first.waits_for))

    @property
    def first(self) -> Call:
        return next(iter(self.open.values()))

    @property
    def pending(self) -> list[events.DecisionOpened]:
        return [*filter(None, [self._run_decision, *(call.pending for call in self.open.values())])]

    def has_failed_before(self, call: Call) -> bool:
        """Return whether an earlier reply made the same call in vain, with no success since."""
        in_this_reply = 1 if call.signature in self._failed_in_reply else 0
        return self.failures[call.signature] > in_this_reply

    def apply(self, body: Body) -> None:
        match body:
            case events.RunStarted():
                self.outward.update(body.earlier_effects)
            case events.ModelReplied():
                self.open = {proposed.id: Call(proposed) for proposed in body.calls}
                self.ids.update(self.open)
                self._failed_in_reply.clear()
                for call in self.open.values():
                    call.number = self._call_count = self._call_count + 1
                    is_last = call.proposed is body.calls[-1]
                    call.cut = (body.truncated and is_last) or _ends_early(call.proposed.arguments)
            case events.RunClaimed(after_silence=True) | events.RunRestored():
                self._mark_uncertain(body)
            case events.CallJudged():
                self.open[body.call].judged = body
                self.open[body.call].redacted |= "redactions" in body.limits
            case events.DecisionOpened(call=""):
                self._run_decision = body
            case events.DecisionOpened():
                call = self.open[body.call]
                call.asked, call.settled, call.unwarned = body, None, False
            case events.DecisionSettled():
                self._settle(body)
            case events.CallStarted():
                self._begin(body)
            case events.CallPostponed() | events.RunWoken() if self.open:
                self._apply_outage(body)
            case events.CallFinished():
                call = self.open.pop(body.call)
                self._count_failures(call, worked=body.status == "ok")
                self._collect(call.waits_for)
                self._add_finished(call, body)
            case _:
                self._apply_related(body)

    def _begin(self, intent: events.CallStarted) -> None:
        call = self.open[intent.call]
        added = {intent.digest} - self.outward if intent.effect == "outward" else set()
        self._before_intent = replace(call), added
        call.intent, call.asked, call.settled = intent, None, None
        call.may_still_finish = False
        self.outward |= added

    def _apply_outage(self, body: events.CallPostponed | events.RunWoken) -> None:
        if isinstance(body, events.RunWoken):
            self.first.follows_a_probe = body.after_probe
            return
        # Nothing happened, so the call keeps its approval, and making it is no repeat.
        assert self._before_intent
        call, added = self._before_intent
        failures = call.failures_after_probes + call.follows_a_probe
        self.open[call.id] = replace(call, failures_after_probes=failures)
        self.outward -= added

    def _mark_uncertain(self, body: events.RunClaimed | events.RunRestored) -> None:
        if isinstance(body, events.RunClaimed):
            for call in self.open.values():
                call.may_still_finish |= call.intent is not None
            return
        self.outward.add(ANY_EFFECT)
        self._warned = body.warned
        for call in self.open.values():
            call.unwarned = call.asked is not None and call.asked.id not in body.warned

    def _add_finished(self, call: Call, result: events.CallFinished) -> None:
        tool = call.judged.tool if call.judged else call.proposed.name
        effect = call.judged.effect if call.judged else None
        planned = call.id.startswith(PLANNED)
        self.finished.append(
            Finished(tool, call.proposed.arguments, effect, result.status, result.text, planned)
        )
        if planned:
            self.planned[call.id.split("_")[1]] = result
            return
        summary = f"{tool}: {result.text[:500]}"
        if result.status == "denied" and not (call.settled and call.settled.verdict == "deny"):
            self.refusal = summary
        if result.status == "error":
            self.error = summary
        self.any_worked |= result.status == "ok"

    def _apply_related(self, body: Body) -> None:
        match body:
            case events.HandedOver():
                self.hops, self._call_count = self.hops + 1, 0
            case events.FilesChanged():
                self.finished[-1].wrote = True
            case events.ReminderSet() | events.Remembered():
                self.finished[-1].made = body
            case events.CallDelegated():
                self.open[body.call].delegated = body
                if body.child:
                    self.children[body.child] = None
                    self.uncollected.append(body.child)
            case events.ChildEnded():
                self.children[body.child] = body
            case events.ChildrenCollected():
                self._collect(body.children)
            case _ if not isinstance(body, events.KnownEvent):
                assert_never(body)

    def _collect(self, children: list[str]) -> None:
        self.uncollected = [child for child in self.uncollected if child not in children]

    def _settle(self, body: events.DecisionSettled) -> None:
        if self._run_decision and self._run_decision.id == body.id:
            self._run_decision = None
        for call in self.open.values():
            if call.asked and call.asked.id == body.id:
                call.settled = body
                # The notification may be older than the warning.
                call.unwarned |= body.id in self._warned and body.origin == "notification"
                if body.verdict == "retry":
                    call.intent = None

    def _count_failures(self, call: Call, *, worked: bool) -> None:
        signature = call.signature
        if worked:
            self.failures.clear()
        elif signature not in self._failed_in_reply:
            self._failed_in_reply.add(signature)
            self.failures[signature] += 1


def _ends_early(arguments: str) -> bool:
    # vLLM gives `tool_calls` as the finish reason even when the output limit ended the reply.
    try:
        from_json(arguments)
    except ValueError as error:
        return "EOF while parsing" in str(error)
    return False
