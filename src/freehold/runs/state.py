"""The state of a run, computed from its events.

Nothing here is stored. A worker that takes over a run folds its events into a `RunState`, and
applies each new event to it, so it knows the same as the worker before it did.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.runs.routing_state import RoutingState
from freehold.tools.calls import Calls, Finished

State = Literal["queued", "running", "waiting"] | e.Ending

_STATE_AFTER: dict[type[e.Body], State] = {
    e.RunStarted: "queued",
    e.RunWoken: "queued",
    e.RunReleased: "queued",
    e.RunClaimed: "running",
    e.RunWaiting: "waiting",
}
#: A run that crashes its worker records these again at every try, so they are no progress.
_NO_PROGRESS = (e.RunClaimed, e.RunTimed, e.Requested, e.CallJudged, e.CallStarted)
#: What remains of these groups matters only to `Calls`, to `RoutingState`, or to neither.
_Ignored = e.ToolEvent | e.RoutingEvent | e.PromptEvent


def state_after(body: e.Body) -> State | None:
    """Return the state that an event puts its run in, or None if it leaves the state as it is."""
    return body.state if isinstance(body, e.RunEnded) else _STATE_AFTER.get(type(body))


@dataclass
class OutageWait:
    """The waits that an outage has caused since the run last made progress."""

    first_seq: int
    began_at: int
    latest: e.RunWaiting
    awaited: e.Awaited
    #: The owner has been told about the outage, or does not need to be.
    owner_notified: bool
    #: The tries that followed a successful probe, and how many of them the service broke off.
    tries: int = 0
    broken_off_tries: int = 0
    _follows_a_probe: bool = False

    def note_waking(self, woken: e.RunWoken) -> None:
        self._follows_a_probe = woken.after_probe
        if woken.after_probe:
            self.tries += 1

    def note_waiting(self, waiting: e.RunWaiting, awaited: e.Awaited) -> None:
        if self._follows_a_probe and not awaited.is_certain:
            self.broken_off_tries += 1
        self.latest, self.awaited, self._follows_a_probe = waiting, awaited, False
        self.owner_notified |= waiting.is_overdue


class RunState:
    def __init__(self, events: Sequence[e.Event]) -> None:
        assert isinstance(events[0].body, e.RunStarted)
        self.id = events[0].run_id
        #: The run's first event. A handover replaces the agent and the needs in it.
        self.started = events[0].body
        self.labels = self.started.labels
        self.state: State = "queued"
        self.ended = False
        self.calls = Calls()
        self.routing = RoutingState(self.started)

        #: The `seq` of the latest event, of the one that last queued the run, and of its claim.
        self.seq = self.ticket = self.claim = 0
        #: The process that claimed the run last.
        self.node_id: str | None = None
        #: The claims since the run last made progress. Many mean that it crashes its workers.
        self.claims_without_progress = 0
        #: The time that counts against the run's limit. Waiting and downtime are left out.
        self.worked_ms = self._worked_ms_at_progress = 0
        self._last_at = events[0].at
        self.outage: OutageWait | None = None
        #: The run is waiting for that outage right now, and for nothing else.
        self.waits_for_outage = False

        #: The replies since the latest handover, and all replies in which a model called tools.
        self.steps = self.tool_steps = 0
        #: The latest request to the model, and its reply once there is an accepted one.
        self.asked: e.ModelRequested | None = None
        self.reply: e.ModelReplied | None = None
        #: Freehold wrote the latest reply itself, without a model.
        self.answered_by_freehold = False
        #: A message has arrived since the latest request.
        self.steered = False
        self.conclusion: e.Conclusion | None = None
        #: A specialist's answers so far, one for each part of its material.
        self.parts: list[e.PartAnswered] = []
        self.asked_to_learn = False
        #: All that the person has said in this run.
        self.said = ""
        #: The part of that for which no memories or passages have been recalled yet.
        self.awaiting_recall = ""

        # The rest guides a small model.
        #: The classification of the latest message, once it has been made.
        self.sorted_as: e.MessageSorted | None = None
        self._calls_before_sorting = 0
        #: A tool that was picked for that message has turned out to be of no use for it.
        self.picked_tool_was_useless = False
        #: A message or a handover came after work on a classified message had begun.
        self.was_redirected = False
        #: The next request already carries a note from Freehold.
        self.noted = False
        self.corrections: list[e.Correction] = []
        self.has_open_plan = False

        for event in events:
            self.apply(event)

    @property
    def is_active(self) -> bool:
        """Whether the run has a worker or needs one, and so is neither waiting nor ended."""
        return self.state in ("queued", "running")

    @property
    def job(self) -> str:
        """The id under which spending is capped: a task's, or else the first run's of a request."""
        started = self.started
        return (started.chat if started.task else started.job or started.request) or self.id

    @property
    def calls_since_sorted(self) -> list[Finished]:
        return self.calls.finished[self._calls_before_sorting :]

    def worked_ms_at(self, at: int) -> int:
        """Return what `worked_ms` would be if the worker recorded an event at this time."""
        return self.worked_ms + at - self._last_at

    def apply(self, event: e.Event) -> None:
        body = event.body
        # Only a worker's own events show that it has been alive since the previous one.
        if not isinstance(body, e.EXTERNAL_EVENTS):
            if self.state == "running" and not isinstance(body, e.RunClaimed):
                self.worked_ms = self.worked_ms_at(event.at)
            self._last_at = event.at
        self.seq = event.seq
        self.state = state_after(body) or self.state
        if labels := e.labels_in(body):
            self.labels |= labels
        if not isinstance(body, _NO_PROGRESS):
            self.claims_without_progress = 0
        if self.state != "waiting":
            self.waits_for_outage = False
        self.calls.apply(body)
        self.routing.apply(body)
        self._apply_by_type(event, body)

    def _apply_by_type(self, event: e.Event, body: e.Body) -> None:
        match body:
            case e.RunStarted():
                self.ticket = event.seq
                self._add_message(body.text)
            case e.RunSteered():
                self.steered = True
                self._add_message(body.text)
                self._restart_guidance()
            case e.RunEnded():
                self.ended = True
            case e.HandedOver():
                changes = {"agent": body.agent, "needs": body.needs}
                self.started = self.started.model_copy(update=changes)
                self.steps = self.worked_ms = 0
                self._restart_guidance()
                self._note_progress()
            case e.CallFinished():
                self.noted = False
                self._note_progress()
            case e.ChildrenCollected():
                self.steered = True
            case e.ContextPacked(labels=Labels()):
                self.awaiting_recall = ""
            case e.LearningAsked():
                self.asked_to_learn = True
            case e.Conclusion():
                self.conclusion = body
            case _ if isinstance(body, e.SchedulingEvent):
                self._apply_scheduling(event, body)
            case _ if isinstance(body, e.ModelEvent):
                self._apply_model(body)
            case _ if isinstance(body, e.GuidanceEvent):
                self._apply_guidance(body)
            case _ if not isinstance(body, _Ignored):
                assert_never(body)

    def _apply_scheduling(self, event: e.Event, body: e.SchedulingEvent) -> None:
        match body:
            case e.RunClaimed():
                self.claim, self.node_id = event.seq, body.node
                self.claims_without_progress += 1
            case e.RunReleased():
                self.ticket = event.seq
            case e.RunWoken():
                self.ticket = event.seq
                if self.outage:
                    self.outage.note_waking(body)
            case e.RunTimed():
                self.worked_ms = body.worked_ms
            case e.RunWaiting(outage=e.Awaited() as awaited):
                if self.outage is None:
                    # Nobody waits for a review of a chat, so nobody needs to hear of its delay.
                    owner_notified = self.started.purpose == "lesson"
                    self.outage = OutageWait(event.seq, event.at, body, awaited, owner_notified)
                self.outage.note_waiting(body, awaited)
                # The tries that met the outage do not count against the time limit.
                self.worked_ms, self.waits_for_outage = self._worked_ms_at_progress, True
            case _ if not isinstance(body, e.RunWaiting | e.RunRestored):
                assert_never(body)

    def _apply_model(self, body: e.ModelEvent) -> None:
        match body:
            case e.ModelRequested():
                self.asked, self.reply, self.conclusion = body, None, None
                self.steered = self.answered_by_freehold = False
                self.awaiting_recall = ""
            case e.RunImported():
                self.answered_by_freehold = True
            case e.ModelReplied():
                self.reply, self.noted = body, False
                self.steps += 1
                if body.calls and not self.answered_by_freehold:
                    self.tool_steps += 1
                self._note_progress()
            case e.PartAnswered():
                self.parts.append(body)
                self._note_progress()
            case _ if not isinstance(body, e.AsideRequested | e.AsideReplied | e.ModelFailed):
                assert_never(body)

    def _apply_guidance(self, body: e.GuidanceEvent) -> None:
        match body:
            case e.MessageSorted():
                self.sorted_as, self._calls_before_sorting = body, len(self.calls.finished)
                self.picked_tool_was_useless = False
            case e.NoteAdded():
                self.noted = True
                if self.sorted_as and body.unpicked:
                    tools = [tool for tool in self.sorted_as.tools if tool != body.unpicked]
                    self.sorted_as = self.sorted_as.model_copy(update={"tools": tools})
                    self.picked_tool_was_useless = True
            case e.ReplyCorrected():
                self.reply, self.noted = None, True
                self.corrections.append(body.reason)
            case e.PlanWritten():
                self.has_open_plan = not all(step.done for step in body.steps)
            case _:
                assert_never(body)

    def _add_message(self, text: str | None) -> None:
        if text:
            self.awaiting_recall += f"{text}\n"
            self.said = f"{self.said}\n{text}".strip()

    def _restart_guidance(self) -> None:
        if self.sorted_as is not None:
            self.was_redirected = True
        self.sorted_as, self.noted = None, False

    def _note_progress(self) -> None:
        self.outage, self._worked_ms_at_progress = None, self.worked_ms
