"""Where each tool call of a run stands, according to the ledger."""

from collections import Counter
from dataclasses import dataclass

from pydantic_core import from_json

from freehold.ledger.events import (
    Body,
    CallFinished,
    CallJudged,
    CallStarted,
    DecisionOpened,
    DecisionSettled,
    ModelReplied,
    ProposedCall,
    RunStarted,
)


@dataclass
class Call:
    proposed: ProposedCall
    #: The model's output limit fell inside it.
    cut: bool = False
    judged: CallJudged | None = None
    #: It was begun, and nothing says how it went.
    intent: CallStarted | None = None
    #: The latest decision about it. Beginning the call uses that decision up.
    asked: DecisionOpened | None = None
    settled: DecisionSettled | None = None

    @property
    def id(self) -> str:
        return self.proposed.id

    @property
    def pending(self) -> DecisionOpened | None:
        return None if self.settled else self.asked

    @property
    def resumes(self) -> bool:
        """It stopped at a question of its own, which has been settled."""
        return bool(self.settled and self.asked and self.asked.resume)


class Calls:
    def __init__(self) -> None:
        #: The latest reply's calls that have no result yet, in order.
        self.open: dict[str, Call] = {}
        self.ids: set[str] = set()
        #: Digests of the outward effects begun for this request, in any try at it.
        self.outward: set[str] = set()
        #: For each call, how many replies have made it in vain since anything last worked.
        self.failures: Counter[tuple[str, str]] = Counter()
        self._failed_in_reply: set[tuple[str, str]] = set()

    @property
    def blocked(self) -> bool:
        """Calls run in order, so only the first one's decision holds the run up."""
        first = next(iter(self.open.values()), None)
        return first is not None and first.pending is not None

    @property
    def pending(self) -> list[DecisionOpened]:
        return [call.pending for call in self.open.values() if call.pending]

    def apply(self, body: Body) -> None:
        match body:
            case RunStarted():
                self.outward.update(body.earlier_effects)
            case ModelReplied():
                self.open = {proposed.id: Call(proposed) for proposed in body.calls}
                self.ids.update(self.open)
                self._failed_in_reply.clear()
                for call in self.open.values():
                    is_last = call.proposed is body.calls[-1]
                    call.cut = (body.truncated and is_last) or _ends_early(call.proposed.arguments)
            case CallJudged():
                self.open[body.call].judged = body
            case DecisionOpened():
                self.open[body.call].asked, self.open[body.call].settled = body, None
            case DecisionSettled():
                self._settle(body)
            case CallStarted():
                call = self.open[body.call]
                call.intent, call.asked, call.settled = body, None, None
                if body.effect == "outward":
                    self.outward.add(body.digest)
            case CallFinished():
                self._count(self.open.pop(body.call), worked=body.status == "ok")

    def _settle(self, body: DecisionSettled) -> None:
        for call in self.open.values():
            if call.asked and call.asked.id == body.id:
                call.settled = body
                if body.verdict == "retry":
                    call.intent = None

    def _count(self, call: Call, *, worked: bool) -> None:
        # Cut calls differ each time, and are all the same mistake.
        signature = call.proposed.name, "" if call.cut else call.proposed.arguments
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
