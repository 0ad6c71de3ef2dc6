"""What a run saw, proposed, was allowed and did."""

from collections.abc import Iterator, Sequence
from typing import assert_never

import orjson
import sqlalchemy as sa

from freehold.errors import FreeholdError, NotFound
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.memory import quotes, records
from freehold.models.apis.request import Request
from freehold.runs import branch, restored

Lines = Iterator[tuple[str, str]]


def events_of(tx: sa.Connection, run_id: str) -> list[e.Event]:
    if events := chain.read(tx, run_id):
        return events
    raise NotFound(f"There is no run {run_id}, or its chat was deleted.")


def request_at(tx: sa.Connection, run_id: str, seq: int) -> bytes:
    """Rebuild from the ledger the exact bytes that were sent to the model."""
    events = events_of(tx, run_id)[: max(seq, 1)]
    started, asked = events[0].body, events[-1].body
    assert isinstance(started, e.RunStarted)
    if events[-1].seq != seq or not isinstance(asked, e.Requested):
        raise NotFound(f"Event {seq} of this run is not a model request.")
    prompt = branch.prompt_after(tx, started.parent, events)
    messages, tools = prompt.messages, prompt.tools
    if isinstance(asked, e.AsideRequested):
        messages, tools = prompt.side_request(asked.shared, asked.messages)
    request = Request(
        quotes.fill(messages, records.texts_of(tx, prompt.memories)),
        tools,
        asked.options,
        asked.dialect,
        asked.prefill,
    )
    if request.digest != asked.digest:
        if quotes.traces_of(tx, prompt.memories, None):
            raise NotFound("That request held a memory that has since been forgotten.")
        raise FreeholdError("The request made from the ledger does not match its recorded digest.")
    return request.body


def story(events: Sequence[e.Event]) -> Iterator[tuple[e.Event, str, str]]:
    """Yield the lines of an explanation, each as an event, a verb and the details."""
    for event in events:
        for verb, text in _describe(event.body):
            yield event, verb, text


def _describe(body: e.Body) -> Lines:
    if isinstance(body, e.RunEvent):
        return _of_run(body)
    if isinstance(body, e.ModelEvent):
        return _of_model(body)
    if isinstance(body, e.PromptEvent | e.GuidanceEvent):
        return _of_prompt(body)
    if isinstance(body, e.ToolEvent):
        return _of_tools(body)
    assert_never(body)


def _of_run(body: e.RunEvent) -> Lines:
    match body:
        case e.RunStarted():
            labels = body.labels.data_class + (", untrusted" if body.labels.untrusted else "")
            agent = body.agent or "no agent"
            yield "started", f"{agent} on {body.model}, by {body.origin} ({labels})"
            if body.parent:
                yield "saw", f"the chat up to run {body.parent}"
            if body.text:
                yield "saw", body.text
        case e.RunSteered():
            yield "steered", body.text
        case e.HandedOver():
            yield "handed", f"to {body.agent}. {body.reason}"
        case e.RunClaimed():
            yield "claimed", "a worker took the run"
        case e.RunReleased():
            yield "released", "the worker shut down"
        case e.RunRestored():
            yield "restored", restored.in_words(body)
        case e.RunWaiting(deferred=str(reason)):
            yield "deferred", reason
        case e.RunWaiting():
            yield "waiting", "for a subagent" if body.for_children else "for a decision"
        case e.ModelRouted():
            yield "routed", f"to {body.model}. {body.reason}"
        case e.Escalated():
            yield "escalated", body.reason
        case e.RunEnded():
            yield body.state, body.error or body.answer or body.partial
        case _ if not isinstance(body, e.LabelsRaised | e.RunTimed | e.RunWoken):
            assert_never(body)


def _of_prompt(body: e.PromptEvent | e.GuidanceEvent) -> Lines:
    match body:
        case e.PromptBuilt():
            if body.reason != "start":
                yield "rebuilt", f"the prompt, with {len(body.messages)} messages: {body.reason}"
            tools = ", ".join(tool["function"]["name"] for tool in body.tools)
            yield "saw", f"{body.system}\ntools: {tools or 'none'}".lstrip()
        case e.MessageFiled():
            yield "filed", body.text
        case e.InstructionsChanged() | e.NoteAdded() | e.PicturesRead():
            yield "saw", body.note
        case e.ReplyCorrected():
            yield "corrected", f"{body.reason}: {body.note}"
        case e.MessageSorted():
            yield "sorted", ", ".join([*body.kinds, *body.tools]) or "as no known kind"
        case e.ContextPacked():
            found = ", ".join([*body.passages, *body.memories]) or "nothing"
            yield "recalled", f"{found}\nfor {body.purpose}, by rule {', '.join(body.rules)}"
        case e.SkillLoaded():
            yield "saw", f"the skill {body.name}"
        case _ if not isinstance(body, e.PlanWritten):
            assert_never(body)


def _of_model(body: e.ModelEvent) -> Lines:
    match body:
        case e.AsideRequested():
            yield "requested", f"a {body.purpose} from {body.model}"
        case e.AsideReplied():
            yield body.purpose, f"{body.text}\n{_usage(body)}".lstrip()
        case e.ModelFailed():
            yield "no reply", body.error
        case e.ModelRequested():
            yield "requested", f"{body.model} ({body.options['model']})"
        case e.ModelReplied():
            yield "replied", f"{body.text}\n{_usage(body)}".lstrip()
            for call in body.calls:
                yield "proposed", f"[{call.id}] {call.name} {call.arguments}"
        case _ if not isinstance(body, e.PartAnswered | e.RunImported):
            assert_never(body)


def _usage(spent: e.Spent) -> str:
    counts = {"in": spent.prompt_tokens, "cached": spent.cached_tokens, "out": spent.output_tokens}
    counts |= {f"from {tier}": n for tier, n in (spent.cache_hits or {}).items()}
    told = ", ".join(f"{n} {name}" for name, n in counts.items() if n is not None)
    cost = f"; ${spent.dollars:.4f}" if spent.dollars else ""
    return f"tokens: {told or 'not reported'}{cost}"


def _of_tools(body: e.ToolEvent) -> Lines:
    match body:
        case e.CallJudged():
            call = f"[{body.call}] {body.tool} {orjson.dumps(body.arguments).decode()}"
            basis = f"rule {', '.join(body.rules)} of policy {body.policy[:12]}"
            yield "policy", f"{call}\n{body.outcome}: {body.effect} effect, {basis}"
        case e.DecisionOpened():
            yield "asked", f"[{body.call}] {body.kind} {body.id}: {body.question or body.reason}"
        case e.DecisionSettled():
            by = f", by {body.origin}" if body.origin else ""
            by += f", standing: {orjson.dumps(body.standing).decode()}" if body.standing else ""
            yield "settled", f"{body.id}: {body.answer or body.verdict}{by}"
        case e.CallStarted():
            under = f" under the standing approval {body.standing}" if body.standing else ""
            yield "began", f"[{body.call}]{under}"
        case e.CallPostponed():
            yield "postponed", f"[{body.call}] It met an outage, and had no effect."
        case e.HostReached():
            at = f" at {', '.join(body.addresses)}" if body.addresses else ""
            yield "reached" if body.addresses else "refused", f"{body.host}:{body.port}{at}"
        case e.CallFinished():
            yield "result", f"[{body.call}] {body.status}: {body.text}"
        case e.CallDelegated(child=str(child)):
            yield "delegated", f"to the run {child}"
        case e.ChildEnded():
            yield "heard", f"the run {body.child} is {body.state}"
        case e.ChildrenCollected():
            yield "saw", body.text
        case _ if not isinstance(body, e.CallDelegated | e.ChildAsked | e.ToolFact | e.ReportEvent):
            assert_never(body)
