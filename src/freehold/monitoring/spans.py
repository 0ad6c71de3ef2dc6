"""A run's events as spans, named by OpenTelemetry's conventions for generative AI."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, assert_never

from freehold.ledger import events as e
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.table import APIS

MAX_CHARACTERS = 20_000
MAX_MESSAGES = 50

Mask = Callable[[str], str]

_OPTIONS = ("max_tokens", "temperature", "top_p")
_USAGE = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "output_tokens",
    "cache_read.input_tokens": "cached_tokens",
    "cache_creation.input_tokens": "cache_written_tokens",
}


@dataclass
class Span:
    id: bytes
    parent: bytes
    name: str
    start: int
    #: Only Freehold's own words, numbers, and names from the settings. None values are dropped.
    attributes: e.Json
    #: What a person, a model or a tool wrote. It is sent only where content may be.
    content: e.Json = field(default_factory=dict)
    end: int = 0
    is_client: bool = False

    def finish(self, at: int, error: str | None = None, why: str | None = None) -> None:
        self.end = at
        self.attributes["error.type"] = error
        self.content["langfuse.observation.status_message"] = why


class RunSpans:
    """The spans of a run that has ended. Any process makes the same ones from the ledger."""

    def __init__(self, events: Sequence[e.Event], parent: bytes) -> None:
        assert isinstance(events[0].body, e.RunStarted)
        self.started = started = events[0].body
        #: For each subagent, the span of the call that began it.
        self.children: dict[str, bytes] = {}
        name = f"invoke_agent {started.agent}" if started.agent else started.purpose or "completion"
        attributes = {
            "gen_ai.operation.name": started.agent and "invoke_agent",
            "gen_ai.agent.name": started.agent,
            "freehold.origin": started.origin,
            "freehold.purpose": started.purpose,
        }
        self._run = Span(_id(events[0]), parent, name, events[0].at, attributes)
        self.spans = [self._run]
        self._open: dict[str, Span] = {}
        self._system = ""
        #: What the next request adds to the one before. Whole prompts would grow as a square.
        self._new = [*map(_from_stored, started.history)]
        if started.text:
            self._new.append(_message("user", started.text))
            self._run.content["gen_ai.input.messages"] = self._new[-1:]
        for event in events[1:]:
            self._add_run_event(event)
            self._add_model_event(event)
            self._add_call_event(event)

    def _begin(
        self, key: str, event: e.Event, name: str, attributes: e.Json, under: str = ""
    ) -> Span:
        if cut := self._open.get(key):  # A crash came before its end.
            cut.finish(event.at, "interrupted")
        parent = self._open.get(under, self._run)
        self._open[key] = span = Span(_id(event), parent.id, name, event.at, attributes)
        self.spans.append(span)
        return span

    def _add_run_event(self, event: e.Event) -> None:
        match body := event.body:
            case e.RunSteered():
                self._new.append(_message("user", body.text))
            case e.PromptBuilt():
                self._system = body.system
                if not self.started.agent:
                    self._new = [*map(_from_stored, body.messages)]
            case e.HandedOver():
                self._run.attributes["freehold.handed_to"] = body.agent
            case e.DecisionOpened():
                span = self._begin(body.id, event, f"decision {body.kind}", {}, f"call {body.call}")
                span.content["langfuse.observation.input"] = body.question or body.reason
            case e.DecisionSettled() if body.id in self._open:
                span = self._open.pop(body.id)
                span.finish(event.at)
                span.attributes["freehold.verdict"] = body.verdict
            case e.RunEnded():
                for span in self._open.values():
                    span.finish(event.at, "interrupted")
                failure = (body.code or "failed") if body.state == "failed" else None
                self._run.finish(event.at, failure, body.error)
                self._run.attributes["freehold.state"] = body.state
                if body.answer:
                    self._run.content["gen_ai.output.messages"] = [_reply(body.answer, body)]
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)

    def _add_model_event(self, event: e.Event) -> None:
        body = event.body
        if isinstance(body, e.AsideReplied) and body.purpose == "program":
            # The ledger has only the sum of a command-line agent's requests.
            attributes = {"gen_ai.operation.name": "chat", "freehold.purpose": body.purpose}
            self._begin("model", event, "chat (program)", attributes)
        if isinstance(body, e.Requested):
            self._begin_request(event, body)
        elif isinstance(body, e.Spent) and (span := self._open.pop("model", None)):
            span.attributes |= {f"gen_ai.usage.{k}": getattr(body, v) for k, v in _USAGE.items()}
            # Otherwise Langfuse would price a local model by its name.
            cost = json.dumps({"total": body.dollars or 0})
            span.attributes["langfuse.observation.cost_details"] = cost
            if isinstance(body, e.ModelReplied | e.AsideReplied):
                reply = _reply(body.text, body)
                span.attributes["gen_ai.response.finish_reasons"] = [reply["finish_reason"]]
                span.content["gen_ai.output.messages"] = [reply]
                span.finish(event.at)
            elif isinstance(body, e.ModelFailed):
                span.finish(event.at, "model_error", body.error)

    def _begin_request(self, event: e.Event, asked: e.Requested) -> None:
        model = asked.options.get("model", asked.model)
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": APIS[asked.dialect.api].provider,
            "gen_ai.request.model": model,
            "freehold.model": asked.model,
        }
        for name in _OPTIONS:
            if isinstance(value := asked.options.get(name), int | float):
                attributes[f"gen_ai.request.{name}"] = value
        span = self._begin("model", event, f"chat {model}", attributes)
        span.is_client = True
        if isinstance(asked, e.AsideRequested):
            attributes["freehold.purpose"] = asked.purpose
            messages = [*map(_from_stored, asked.messages)]
        else:
            messages, self._new = self._new, []
            if self._system:
                span.content["gen_ai.system_instructions"] = _message("", self._system)["parts"]
                self._system = ""
        span.content["gen_ai.input.messages"] = messages[-MAX_MESSAGES:]

    def _add_call_event(self, event: e.Event) -> None:
        body = event.body
        if isinstance(body, e.CallJudged):
            span = self._call(event, body.call, body.tool)
            span.attributes |= {"freehold.effect": body.effect, "freehold.ruling": body.outcome}
            span.content["gen_ai.tool.call.arguments"] = body.arguments
        elif isinstance(body, e.CallDelegated) and body.child:
            self.children[body.child] = self._open.get(f"call {body.call}", self._run).id
        elif isinstance(body, e.CallFinished):
            # The name of a call that was never judged is only what a model wrote.
            span = self._call(event, body.call, "unknown")
            del self._open[f"call {body.call}"]
            span.finish(event.at, body.status if body.status in ("error", "interrupted") else None)
            span.attributes["freehold.status"] = body.status
            span.content["gen_ai.tool.call.result"] = body.text
            result = {"type": "tool_call_response", "id": body.call, "response": body.text}
            self._new.append({"role": "tool", "parts": [result]})

    def _call(self, event: e.Event, call: str, tool: str) -> Span:
        if f"call {call}" not in self._open:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
            span = self._begin(f"call {call}", event, f"execute_tool {tool}", attributes)
            span.content["gen_ai.tool.call.id"] = call  # Some models write their own.
        return self._open[f"call {call}"]


def content_attributes(span: Span, mask: Mask) -> e.Json:
    """Return a span's content as attributes. Texts are masked and cut, and the rest is JSON."""

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {mask(key): masked(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(masked, value)]
        if not isinstance(value, str):
            return value
        text = mask(value)  # First, or the cut could leave half of a secret.
        return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]} […]"

    safe = {name: masked(value) for name, value in span.content.items() if value}
    return {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in safe.items()
    }


def _id(event: e.Event) -> bytes:
    return hashlib.sha256(f"{event.run_id}.{event.seq}".encode()).digest()[:8]


def _message(role: str, text: str, calls: Sequence[e.ProposedCall] = ()) -> e.Json:
    parts = [{"type": "text", "content": text}] if text else []
    return {"role": role, "parts": parts + [{"type": "tool_call", **dict(c)} for c in calls]}


def _from_stored(message: e.Json) -> e.Json:
    return _message(message["role"], plain_text(message.get("content")))


def _reply(text: str, body: e.Body) -> e.Json:
    """Return the assistant's message for an event, with the reason why it finished."""
    calls = getattr(body, "calls", [])
    usual = "tool_call" if calls else "stop"
    reason = "length" if getattr(body, "truncated", False) else usual
    return _message("assistant", text, calls) | {"finish_reason": reason}
