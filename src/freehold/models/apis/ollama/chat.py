"""Ollama's native API. Its `/v1` cannot set the window, and cuts a long prompt silently."""

from typing import Any

import orjson

from freehold.ledger.events import Dialect, Json
from freehold.models.apis.api import Api, RequestParts
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.openai import dialect_of, grammar_of
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.prompted import STOP, plain_text
from freehold.models.apis.refusals import refusal
from freehold.models.apis.stream import Listener, ReplyParser
from freehold.models.apis.templates import END_OF_TURN, written_out
from freehold.settings.models import ModelSettings

#: Ollama has the same names for these. One that is left out keeps the model's own value.
_OPTIONS = (
    *("num_ctx", "temperature", "top_p", "top_k", "min_p", "seed"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty"),
)
#: With this option, the reply lists the likeliest tokens at each place.
CANDIDATES = "candidates"
_MOST_CANDIDATES = 20
_LEVELS = ("low", "medium", "high")


class OllamaApi(Api):
    provider = "ollama"

    def address(self, url: str, dialect: Dialect) -> str:
        return f"{url.removesuffix('/v1')}/api/{'generate' if dialect.template else 'chat'}"

    def body(self, request: RequestParts) -> bytes:
        options, written = request.options, orjson.loads(request.prompt)
        # Left to itself, Ollama drops the oldest messages, or the start of a long reply.
        body = {"model": options["model"], "stream": True, "truncate": False, "shift": False}
        body["options"] = _options(request)
        if "keep_alive" in options:
            body["keep_alive"] = options["keep_alive"]
        if options.get(CANDIDATES) or isinstance(options.get("logit_bias"), list):
            body |= {"logprobs": True, "top_logprobs": _MOST_CANDIDATES}
        match options.get("response_format"):
            case {"json_schema": {"schema": schema}}:
                body["format"] = schema
            case {"type": "json_object"}:
                body["format"] = "json"
        if template := request.dialect.template:
            turns = [(m["role"], plain_text(m.get("content"))) for m in written["messages"]]
            turns = turns[:-1] if request.prefill else turns
            # A format holds from the first token on, which leaves no place for thinking.
            thinks = request.thinks and "format" not in body
            prompt = written_out(template, turns, thinks=thinks) + request.prefill
            return orjson.dumps(body | {"raw": True, "prompt": prompt})
        if "chat_template_kwargs" in options:
            level = options.get("reasoning_effort")
            body["think"] = level if level in _LEVELS else request.thinks
        if "tools" in written:
            body["tools"] = written["tools"]
        return orjson.dumps(body | {"messages": _messages(written["messages"])})

    def parser(self, listener: Listener, model: str, *, opens_thinking: bool) -> ReplyParser:
        return OllamaParser(listener, opens_thinking=opens_thinking)

    async def traits(self, probe: Probe, *, local: bool) -> Traits:
        return Traits("ollama")

    def dialect(
        self, settings: ModelSettings, model: str, traits: Traits, *, small: bool, images: bool
    ) -> Dialect:
        dialect = dialect_of(settings, model, traits, small=small, images=images)
        own: Json = {"api": "ollama", "alternates": False, "template": traits.missing_template}
        own["grammar"] = dialect.prompted and traits.can_be_steered
        return dialect.model_copy(update=own)


class OllamaParser(ReplyParser):
    content_type = "application/x-ndjson"

    def _read_line(self, line: bytes) -> None:
        if line.strip():
            self._read_json(line)

    def _read_event(self, event: Json) -> None:
        if error := event.get("error"):
            raise refusal("failed in mid-reply", error, event.get("status") or 500)
        self._read_reply(event)
        if event.get("done"):
            self._finish_reason = event.get("done_reason") or "stop"
            self._note_usage(
                prompt_tokens=event.get("prompt_eval_count"), output_tokens=event.get("eval_count")
            )

    def _read_reply(self, event: Json) -> None:
        message = event.get("message") or {}
        self._add_text(text_in(event), message.get("thinking"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            arguments = orjson.dumps(function.get("arguments") or {}).decode()
            self._add_to_call(len(self._calls), call.get("id"), function["name"], arguments)


def text_in(event: Json) -> str:
    return event.get("response") or (event.get("message") or {}).get("content") or ""


def grammar_to_steer_by(request: RequestParts) -> str | None:
    """Return the grammar that `steering` must hold the reply to. It cannot resume thinking."""
    if request.dialect.api != "ollama" or request.thinks:
        return None
    return request.options.get("grammar") or grammar_of(request)


def _options(request: RequestParts) -> Json:
    given = request.options
    options = {name: given[name] for name in _OPTIONS if given.get(name) is not None}
    if grammar_to_steer_by(request):
        options["repeat_penalty"] = 1  # Ollama's usual penalty makes a model miscopy names.
    if given.get("max_tokens"):
        options["num_predict"] = given["max_tokens"]
    asked = given.get("stop") or []
    stop = [asked] if isinstance(asked, str) else [*asked]
    if request.dialect.prompted and request.tools:
        stop.append(STOP)
    if request.dialect.template:
        stop.append(END_OF_TURN)
    # These take the place of the model's own stop words, which some templates rely on.
    return options | ({"stop": [*given.get("own_stop", ()), *stop]} if stop else {})


def _messages(messages: list[Json]) -> list[Json]:
    converted, names = [], dict[Any, str]()
    for message in messages:
        role, content = message["role"], message.get("content")
        entry: Json = {"role": "system" if role == "developer" else role}
        entry["content"] = plain_text(content)
        parts = content if isinstance(content, list) else []
        if urls := [part["image_url"]["url"] for part in parts if "image_url" in part]:
            entry["images"] = [url.partition(",")[2] for url in urls]
        if thinking := message.get("reasoning") or message.get("reasoning_content"):
            entry["thinking"] = thinking
        if calls := message.get("tool_calls"):
            entry["tool_calls"] = [*map(_call, calls)]
            names |= {call.get("id"): call["function"]["name"] for call in calls}
        if role == "tool":
            call_id = message.get("tool_call_id")
            entry |= {"tool_call_id": call_id, "tool_name": names.get(call_id, "")}
        converted.append(entry)
    return converted


def _call(call: Json) -> Json:
    arguments = json_or_none(call["function"]["arguments"])
    given = arguments if isinstance(arguments, dict) else {}
    return {
        "id": call.get("id"),
        "function": {"name": call["function"]["name"], "arguments": given},
    }
