"""Where each tool call of a run stands, according to the ledger."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import assert_never

from pydantic_core import from_json

from freehold.ledger.events import (
    ANY_EFFECT,
    PLANNED,
    Body,
    CallDelegated,
    CallFinished,
    CallJudged,
    CallPostponed,
    CallStarted,
    CallStatus,
    ChildEnded,
    ChildrenCollected,
    DecisionOpened,
    DecisionSettled,
    Effect,
    FilesChanged,
    HandedOver,
    Json,
    KnownEvent,
    ModelReplied,
    ProposedCall,
    Remembered,
    ReminderSet,
    RunClaimed,
    RunRestored,
    RunStarted,
    RunWoken,
)


@dataclass
class Call:
    proposed: ProposedCall
    #: The model's output limit fell inside it.
    cut: bool = False
    #: Its place among the calls of the run's present agent, from 1.
    number: int = 0
    judged: CallJudged | None = None
    #: A ruling on it masks its result, if only one from before it was narrowed.
    redacted: bool = False
    #: It was begun, and nothing says how it went.
    intent: CallStarted | None = None
    #: Whoever began it went silent, and may yet wake.
    may_still_land: bool = False
    #: The latest decision about it. Beginning the call uses that decision up.
    asked: DecisionOpened | None = None
    settled: DecisionSettled | None = None
    delegated: CallDelegated | None = None
    #: Its decision is from before a restore, and whoever settles it has not been told of that.
    unwarned: bool = False
    #: The present try began because what the call waited for had answered a probe.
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
    def pending(self) -> DecisionOpened | None:
        return None if self.settled else self.asked

    @property
    def resumes(self) -> str | None:
        """Where it stopped for a question that is now settled, or for children."""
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
    """A call that has its result."""

    tool: str
    arguments: str
    #: None if it was refused before policy saw it.
    effect: Effect | None
    status: CallStatus
    text: str
    #: Freehold proposed it, and no model did.
    planned: bool
    #: It changed a file in the workspace.
    wrote: bool = False
    #: The reminder or the memory that it made.
    made: ReminderSet | Remembered | None = None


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
        #: Each child with its ending, once it has one, and those that the model has yet to hear of.
        self.children: dict[str, ChildEnded | None] = {}
        self.uncollected: list[str] = []
        #: The results of the calls that Freehold itself planned, by kind.
        self.planned: dict[str, CallFinished] = {}
        #: The latest call that was refused, though not by its owner, and the latest that failed.
        self.refusal = self.error = ""
        self.any_worked = False
        self.hops = 0
        self._made = 0
        self._warned: list[str] = []
        #: The pending decision about the run's next request, which belongs to no call.
        self._own: DecisionOpened | None = None
        self._failed_in_reply: set[tuple[str, str]] = set()
        #: The call that was begun last as it stood before, and the digest that it added, if any.
        self._before_intent: tuple[Call, set[str]] | None = None

    @property
    def blocked(self) -> bool:
        """Calls run in order, so only the first one can hold the run up."""
        if not self.open:
            return self._own is not None
        return bool(self.first.pending) or not all(map(self.children.get, self.first.waits_for))

    @property
    def first(self) -> Call:
        return next(iter(self.open.values()))

    @property
    def pending(self) -> list[DecisionOpened]:
        return [*filter(None, [self._own, *(call.pending for call in self.open.values())])]

    def has_failed_before(self, call: Call) -> bool:
        """Return whether an earlier reply made the same call in vain, with no success since."""
        return self.failures[call.signature] > (call.signature in self._failed_in_reply)

    def apply(self, body: Body) -> None:
        match body:
            case RunStarted():
                self.outward.update(body.earlier_effects)
            case ModelReplied():
                self.open = {proposed.id: Call(proposed) for proposed in body.calls}
                self.ids.update(self.open)
                self._failed_in_reply.clear()
                for call in self.open.values():
                    call.number = self._made = self._made + 1
                    is_last = call.proposed is body.calls[-1]
                    call.cut = (body.truncated and is_last) or _ends_early(call.proposed.arguments)
            case RunClaimed(after_silence=True) | RunRestored():
                self._doubt(body)
            case CallJudged():
                self.open[body.call].judged = body
                self.open[body.call].redacted |= "redactions" in body.limits
            case DecisionOpened(call=""):
                self._own = body
            case DecisionOpened():
                call = self.open[body.call]
                call.asked, call.settled, call.unwarned = body, None, False
            case DecisionSettled():
                self._settle(body)
            case CallStarted():
                self._begin(body)
            case CallPostponed() | RunWoken() if self.open:
                self._follow_outage(body)
            case CallFinished():
                self._count(call := self.open.pop(body.call), worked=body.status == "ok")
                self._collect(call.waits_for)
                self._note(call, body)
            case _:
                self._follow(body)

    def _begin(self, intent: CallStarted) -> None:
        call = self.open[intent.call]
        added = {intent.digest} - self.outward if intent.effect == "outward" else set()
        self._before_intent = replace(call), added
        call.intent, call.asked, call.settled = intent, None, None
        call.may_still_land = False
        self.outward |= added

    def _follow_outage(self, body: CallPostponed | RunWoken) -> None:
        if isinstance(body, RunWoken):
            self.first.follows_a_probe = body.after_probe
            return
        # Nothing happened, so the call keeps its approval, and making it is no repeat.
        assert self._before_intent
        call, added = self._before_intent
        failures = call.failures_after_probes + call.follows_a_probe
        self.open[call.id] = replace(call, failures_after_probes=failures)
        self.outward -= added

    def _doubt(self, body: RunClaimed | RunRestored) -> None:
        if isinstance(body, RunClaimed):
            for call in self.open.values():
                call.may_still_land |= call.intent is not None
            return
        self.outward.add(ANY_EFFECT)
        self._warned = body.warned
        for call in self.open.values():
            call.unwarned = call.asked is not None and call.asked.id not in body.warned

    def _note(self, call: Call, result: CallFinished) -> None:
        tool = call.judged.tool if call.judged else call.proposed.name
        effect = call.judged.effect if call.judged else None
        planned = call.id.startswith(PLANNED)
        self.finished.append(
            Finished(tool, call.proposed.arguments, effect, result.status, result.text, planned)
        )
        if planned:
            self.planned[call.id.split("_")[1]] = result
            return
        told = f"{tool}: {result.text[:500]}"
        if result.status == "denied" and not (call.settled and call.settled.verdict == "deny"):
            self.refusal = told
        self.error = told if result.status == "error" else self.error
        self.any_worked |= result.status == "ok"

    def _follow(self, body: Body) -> None:
        match body:
            case HandedOver():
                self.hops, self._made = self.hops + 1, 0
            case ReminderSet() | Remembered():
                self.finished[-1].made = body
            case FilesChanged():
                self.finished[-1].wrote = True
            case CallDelegated():
                self.open[body.call].delegated = body
                if body.child:
                    self.children[body.child] = None
                    self.uncollected.append(body.child)
            case ChildEnded():
                self.children[body.child] = body
            case ChildrenCollected():
                self._collect(body.children)
            case _ if not isinstance(body, KnownEvent):
                assert_never(body)

    def _collect(self, children: list[str]) -> None:
        self.uncollected = [child for child in self.uncollected if child not in children]

    def _settle(self, body: DecisionSettled) -> None:
        if self._own and self._own.id == body.id:
            self._own = None
        for call in self.open.values():
            if call.asked and call.asked.id == body.id:
                call.settled = body
                # The notification may be older than the warning.
                call.unwarned |= body.id in self._warned and body.origin == "notification"
                if body.verdict == "retry":
                    call.intent = None

    def _count(self, call: Call, *, worked: bool) -> None:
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
