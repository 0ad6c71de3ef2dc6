"""Turn a run's events into steps, each with a start and a duration."""

from collections.abc import Sequence
from typing import Literal, assert_never

import orjson
from pydantic import BaseModel

from freehold.ledger import events as e
from freehold.runs import restored

Kind = Literal["message", "model", "call", "decision", "prompt", "host", "child", "route", "end"]


class Step(BaseModel):
    seq: int
    kind: Kind
    title: str
    detail: str = ""
    start_ms: int
    duration_ms: int = 0
    status: str | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    #: The cached tokens by where SGLang found them: `device`, `host` and `storage`.
    cache_hits: dict[str, int] | None = None
    dollars: float | None = None
    outcome: str | None = None
    rules: list[str] = []
    effect: e.Effect | None = None
    #: For a step of the kind `child`, the id of the child run.
    run_id: str | None = None


def timeline(events: Sequence[e.Event]) -> list[Step]:
    steps: list[Step] = []
    #: The steps that have begun and not ended, under keys such as "model" and "call ID".
    open_: dict[str, Step] = {}
    tools: dict[str, e.ProposedCall] = {}
    for event in events:
        at, body = event.at - events[0].at, event.body
        if isinstance(body, e.ModelReplied):
            tools |= {call.id: call for call in body.calls}
        if opening := _routing(body) or _opening(body, tools, open_):
            key, fields = opening
            step = Step(seq=event.seq, start_ms=at, **fields)
            steps.append(step)
            open_[key] = step
        if isinstance(body, e.CallStarted) and body.standing:
            open_[f"call {body.call}"].outcome = "standing_approval"
        if (closing := _closing(body)) and closing[0] in open_:
            key, status, text = closing
            step = open_.pop(key)
            step.duration_ms, step.status = at - step.start_ms, status
            step.detail = f"{step.detail}\n\n{text}".strip()
            if isinstance(body, e.Spent):
                for name in body.spent.keys() & Step.model_fields:
                    setattr(step, name, getattr(body, name))
    return steps


def _opening(
    body: e.Body, tools: dict[str, e.ProposedCall], open_: dict[str, Step]
) -> tuple[str, e.Json] | None:
    """Return the key and the fields of the step that an event begins, if it begins one."""
    match body:
        case e.RunStarted() | e.RunSteered():
            title = "Request" if isinstance(body, e.RunStarted) else "Steering"
            return "", {"kind": "message", "title": title, "detail": body.text or ""}
        case e.Requested():
            purpose = f" ({body.purpose})" if isinstance(body, e.AsideRequested) else ""
            return "model", {"kind": "model", "title": body.model + purpose}
        case e.PromptBuilt() if body.reason != "start":
            return "", {"kind": "prompt", "title": f"Prompt rebuilt: {body.reason}"}
        case e.CallDelegated(child=str(child), started=e.RunStarted() as started):
            title = f"{(started.purpose or '').capitalize()}: {started.agent}"
            return f"child {child}", {"kind": "child", "title": title, "run_id": child}
        case e.ContextPacked() if body.note:
            counts = f"{len(body.memories)} memories and {len(body.passages)} passages"
            recalled = {"detail": counts, "rules": body.rules}
            return "", {"kind": "prompt", "title": "Recalled"} | recalled
        case e.HostReached():
            status = "ok" if body.addresses else "denied"
            reached = {"status": status, "detail": ", ".join(body.addresses)}
            return "", {"kind": "host", "title": f"{body.host}:{body.port}"} | reached
        case e.CallJudged():
            return _judged(body, open_.get(f"call {body.call}"))
        case e.CallFinished() if f"call {body.call}" not in open_:
            call = tools[body.call]
            return f"call {call.id}", {"kind": "call", "title": call.name, "detail": call.arguments}
        case e.DecisionOpened():
            title = f"{body.kind.replace('_', ' ').capitalize()}: {body.tool}"
            asked = {"detail": body.question or body.reason, "rules": body.rules}
            return f"decision {body.id}", {"kind": "decision", "title": title} | asked
        case e.RunEnded():
            ended = {"status": body.state, "detail": body.error or ""}
            return "", {"kind": "end", "title": body.state.capitalize()} | ended
        case _ if not isinstance(body, e.KnownEvent):
            assert_never(body)
    return None


def _routing(body: e.Body) -> tuple[str, e.Json] | None:
    match body:
        case e.ModelRouted():
            return "", {"kind": "route", "title": f"Moved to {body.model}", "detail": body.reason}
        case e.HandedOver():
            return "", {"kind": "route", "title": f"Handed to {body.agent}", "detail": body.reason}
        case e.Escalated():
            return "", {"kind": "route", "title": "Asked for the cloud lane", "detail": body.reason}
        case e.ReplyCorrected():
            title = f"Reply withdrawn: {body.reason}"
            return "", {"kind": "prompt", "title": title, "detail": body.note}
        case e.RunRestored():
            return "", {"kind": "route", "title": "Restored", "detail": restored.in_words(body)}
        case e.RunWaiting(deferred=str(reason), is_overdue=False):
            return "deferred", {"kind": "route", "title": "Deferred", "detail": reason}
    return None


def _judged(body: e.CallJudged, earlier: Step | None) -> tuple[str, e.Json] | None:
    if earlier and earlier.outcome == "allow":
        return None  # It is judged again after waiting for a child, and already has its step.
    step = {"kind": "call", "title": body.tool, "detail": orjson.dumps(body.arguments).decode()}
    if body.outcome == "needs_approval" and earlier is None:
        step["status"] = "asked"
    return f"call {body.call}", step | body.model_dump(include={"outcome", "rules", "effect"})


def _closing(body: e.Body) -> tuple[str, str, str] | None:
    """Return the key, the status and the text of the step that an event ends, if it ends one."""
    match body:
        case e.ModelReplied() | e.AsideReplied():
            return "model", "ok", body.text
        case e.ModelFailed():
            return "model", "error", body.error
        case e.RunWoken():
            return "deferred", "ok", ""
        case e.RunEnded():
            return "model", "interrupted", body.partial
        case e.ChildEnded():
            return f"child {body.child}", body.state, body.answer or body.error or ""
        case e.CallFinished():
            return f"call {body.call}", body.status, body.text
        case e.CallPostponed():
            return f"call {body.call}", "error", "Not done, because of an outage. It is made again."
        case e.DecisionSettled():
            return f"decision {body.id}", body.verdict, body.answer or ""
    return None
