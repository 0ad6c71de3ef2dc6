"""Everything that the loop knows about a run, folded from its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from freehold.labels import Labels
from freehold.ledger.events import (
    INTERJECTED,
    Awaited,
    Body,
    CallFinished,
    CallJudged,
    CallStarted,
    ChildrenCollected,
    Conclusion,
    ContextPacked,
    Correction,
    Ending,
    Event,
    HandedOver,
    LearningAsked,
    MessageSorted,
    ModelReplied,
    ModelRequested,
    NoteAdded,
    PartAnswered,
    PlanWritten,
    ReplyCorrected,
    Requested,
    RunClaimed,
    RunEnded,
    RunImported,
    RunReleased,
    RunStarted,
    RunSteered,
    RunTimed,
    RunWaiting,
    RunWoken,
    labels_in,
)
from freehold.runs.routing_state import RoutingState
from freehold.tools.calls import Calls, Finished

State = Literal["queued", "running", "waiting"] | Ending

_STATE_AFTER: dict[type[Body], State] = {
    RunStarted: "queued",
    RunWoken: "queued",
    RunReleased: "queued",
    RunClaimed: "running",
    RunWaiting: "waiting",
}
#: A run that crashes its worker each time records these again at every try.
_NO_PROGRESS = (RunClaimed, RunTimed, Requested, CallJudged, CallStarted)


def state_after(body: Body) -> State | None:
    return body.state if isinstance(body, RunEnded) else _STATE_AFTER.get(type(body))


@dataclass
class OutageWait:
    """A run's waits for an outage, since it last got any further."""

    first_seq: int
    began_at: int
    latest: RunWaiting
    awaited: Awaited
    #: Its owner has been told of it, or need not be.
    is_told: bool
    #: The tries that followed a successful probe, and those of them that the service broke off.
    tries: int = 0
    doubtful_tries: int = 0
    _follows_a_probe: bool = False

    def note_waking(self, woken: RunWoken) -> None:
        self._follows_a_probe = woken.after_probe
        self.tries += woken.after_probe

    def note_waiting(self, waiting: RunWaiting, awaited: Awaited) -> None:
        self.doubtful_tries += self._follows_a_probe and not awaited.is_certain
        self.latest, self.awaited, self._follows_a_probe = waiting, awaited, False
        self.is_told |= waiting.is_overdue


class RunState:
    def __init__(self, events: Sequence[Event]) -> None:
        assert isinstance(events[0].body, RunStarted)
        self.id = events[0].run_id
        self.started = events[0].body
        self.labels = self.started.labels
        self.state: State = "queued"
        self.ended = False
        self.calls = Calls()
        self.routing = RoutingState(self.started)
        self.seq = 0
        #: The event that last put the run in the queue, and the claim of its present worker.
        self.ticket = self.claim = 0
        #: The process that claimed it last.
        self.node_id: str | None = None
        #: Claims since the run last got anywhere.
        self.fruitless_claims = 0
        self.steps = 0
        self.asked: ModelRequested | None = None
        self.worked_ms = self._usefully_worked_ms = 0
        self.outage: OutageWait | None = None
        #: It waits for that outage now, and for nothing else.
        self.waits_for_outage = False
        self.reply: ModelReplied | None = None
        #: A message has arrived since the latest request.
        self.steered = False
        self.conclusion: Conclusion | None = None
        #: What has been said, for which nothing has been recalled yet.
        self.unbriefed = ""
        self.tool_steps = 0
        self.asked_to_learn = False
        self.parts: list[PartAnswered] = []
        #: What the latest message asks for, once that has been worked out for a small model.
        self.sorted_as: MessageSorted | None = None
        self._calls_before_sorting = 0
        #: A tool that was picked for that message has turned out to be of no use for it.
        self.lost_a_tool = False
        #: All that the person has said in this run, and whether some of it came in mid-work.
        self.said = ""
        self.was_redirected = False
        #: The next request already carries a note of Freehold's.
        self.noted = False
        self.corrections: list[Correction] = []
        self.has_open_plan = False
        #: Freehold wrote the latest reply, and no model did.
        self.answered_by_freehold = False
        self._last_at = events[0].at
        for event in events:
            self.apply(event)

    @property
    def is_active(self) -> bool:
        """Whether the run has a worker or needs one, as against waiting or having ended."""
        return self.state in ("queued", "running")

    @property
    def job(self) -> str:
        """What shares one cap on spending: a task, or a request with its retries and subagents."""
        started = self.started
        return (started.chat if started.task else started.job or started.request) or self.id

    @property
    def calls_since_sorted(self) -> list[Finished]:
        return self.calls.finished[self._calls_before_sorting :]

    def worked_ms_at(self, at: int) -> int:
        """What `worked_ms` would be after an event of its worker at that time."""
        return self.worked_ms + at - self._last_at

    def apply(self, event: Event) -> None:
        body = event.body
        # Only a worker's own events show that it was alive, and not down, since the last one.
        if not isinstance(body, INTERJECTED):
            if self.state == "running" and not isinstance(body, RunClaimed):
                self.worked_ms = self.worked_ms_at(event.at)
            self._last_at = event.at
        self.seq = event.seq
        self.state = state_after(body) or self.state
        self.calls.apply(body)
        self.routing.apply(body)
        self.labels |= labels_in(body) or self.labels
        if not isinstance(body, _NO_PROGRESS):
            self.fruitless_claims = 0
        self._follow_talk(body)
        self._follow_guidance(body)
        match body:
            case RunStarted() | RunWoken() | RunReleased():
                self.ticket = event.seq
            case RunClaimed():
                self.claim, self.node_id = event.seq, body.node
                self.fruitless_claims += 1
            case HandedOver():
                changes = {"agent": body.agent, "needs": body.needs}
                self.started = self.started.model_copy(update=changes)
                self.steps = self.worked_ms = 0
            case Conclusion():
                self.conclusion = body
            case RunSteered() | ChildrenCollected():
                self.steered = True
            case ModelRequested():
                self.asked, self.reply, self.steered, self.conclusion = body, None, False, None
            case ModelReplied():
                self.reply = body
                self.steps += 1
                self.tool_steps += bool(body.calls) and not self.answered_by_freehold
            case RunEnded():
                self.ended = True
        self._follow_outage(event)

    def _follow_outage(self, event: Event) -> None:
        match body := event.body:
            case RunTimed():
                self.worked_ms = body.worked_ms
            case ModelReplied() | CallFinished() | PartAnswered() | HandedOver():
                self.outage, self._usefully_worked_ms = None, self.worked_ms
            case RunWaiting(outage=Awaited() as awaited):
                is_nobodys = self.started.purpose == "lesson"
                self.outage = self.outage or OutageWait(
                    event.seq, event.at, body, awaited, is_told=is_nobodys
                )
                self.outage.note_waiting(body, awaited)
                # The tries that met the outage do not count against the time limit.
                self.worked_ms, self.waits_for_outage = self._usefully_worked_ms, True
            case RunWoken() if self.outage:
                self.outage.note_waking(body)
        self.waits_for_outage &= self.state == "waiting"

    def _follow_guidance(self, body: Body) -> None:
        match body:
            case MessageSorted():
                self.sorted_as, self._calls_before_sorting = body, len(self.calls.finished)
                self.lost_a_tool = False
            case RunSteered() | HandedOver():
                self.was_redirected |= self.sorted_as is not None
                self.sorted_as, self.noted = None, False
            case NoteAdded():
                self.noted = True
                if self.sorted_as and body.unpicked:
                    tools = [tool for tool in self.sorted_as.tools if tool != body.unpicked]
                    self.sorted_as = self.sorted_as.model_copy(update={"tools": tools})
                    self.lost_a_tool = True
            case ReplyCorrected():
                self.reply, self.noted = None, True
                self.corrections.append(body.reason)
            case CallFinished() | ModelReplied():
                self.noted = False
            case PlanWritten():
                self.has_open_plan = not all(step.done for step in body.steps)
            case RunImported() | ModelRequested():
                self.answered_by_freehold = isinstance(body, RunImported)

    def _follow_talk(self, body: Body) -> None:
        match body:
            case RunStarted() | RunSteered():
                self.unbriefed += f"{body.text}\n" * bool(body.text)
                self.said = f"{self.said}\n{body.text or ''}".strip()
            case ModelRequested() | ContextPacked(labels=Labels()):
                self.unbriefed = ""
            case LearningAsked():
                self.asked_to_learn = True
            case PartAnswered():
                self.parts.append(body)
