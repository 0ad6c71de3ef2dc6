"""Anthropic's Messages API."""

import re
from collections import Counter
from typing import Any
from urllib.parse import quote

import orjson

from freehold.ledger.events import Json, ModelReplied
from freehold.models.apis.api import SIGNED, Api, RequestParts
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.refusals import BrokeOff, Declined, refusal
from freehold.models.apis.stream import Listener, ReplyParser

_VERSION = "2026-10-21"
_IMAGE = re.compile(r"data:([^;,]*)[^,]*,")
_KEYWORDS = (
    *("type", "title", "description", "enum", "const", "required", "properties", "items"),
    *("anyOf", "allOf", "$ref", "$defs", "definitions"),
)
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_THINKING = ("thinking", "redacted_thinking")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
#: An error in mid-stream has only a type. This gives the HTTP status that goes with it.
_STATUS = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}


class AnthropicApi(Api):
    provider, path = "anthropic", "messages"
    needs_max_tokens = True
    cache_read_price, cache_write_price = 0.1, 1.25

    def body(self, request: RequestParts) -> bytes:
        # Sampling options are left out, because this version of the API refuses them.
        messages, options = request.plain_messages, request.options
        body = {name: options[name] for name in ("model", "max_tokens")}
        body |= {"stream": True, "cache_control": {"type": "ephemeral"}} | _constraints(options)
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        instructions = [m.get("content") for m in messages if m["role"] in ("system", "developer")]
        if system := "\n\n".join(filter(None, map(plain_text, instructions))):
            body["system"] = system
        return orjson.dumps(body | {"messages": _turns(messages, options["model"])})

    def parser(self, listener: Listener, model: str, *, opens_thinking: bool) -> ReplyParser:
        return AnthropicParser(listener, model)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": _VERSION, "x-api-key": key or ""}

    async def traits(self, probe: Probe, *, local: bool) -> Traits:
        match await probe.ask(f"/models/{quote(probe.model, safe='')}", base=probe.url):
            case {"max_input_tokens": int(window), "max_tokens": int(output)} if window >= 1024:
                return Traits(window=window, max_output=output)
        return Traits()


class AnthropicParser(ReplyParser):
    def __init__(self, listener: Listener, model: str) -> None:
        super().__init__(listener, model=model)
        self._counts: Json = {}
        self._thinking: dict[int, Json] = {}
        self._stop_reason: str | None = None

    def finish(self) -> ModelReplied:
        reply = super().finish()
        if self._stop_reason == "refusal":
            declined = Declined("declined to answer this")
            declined.spent = reply
            raise declined
        return reply

    def _read_event(self, event: Json) -> None:
        match event["type"]:
            case "error":
                status = _STATUS.get(event["error"].get("type"), 529)
                raise refusal("failed in mid-reply", event["error"], status)
            case "message_start":
                self._counts = event["message"]["usage"]
            case "content_block_start":
                self._open_block(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend_block(event["index"], event["delta"])
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._counts |= {name: n for name, n in event["usage"].items() if n is not None}
            case "message_stop":
                self._close()

    def _open_block(self, index: int, block: Json) -> None:
        if block["type"] == "tool_use":
            self._add_to_call(index, block["id"], block["name"])
        elif block["type"] in _THINKING:
            self._thinking[index] = block
            self.progress += 1

    def _extend_block(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self._add_text(delta["text"])
            case "thinking_delta":
                self._thinking[index]["thinking"] += delta["thinking"]
                self._add_text("", delta["thinking"])
            case "signature_delta":
                self._thinking[index]["signature"] = delta["signature"]
            case "input_json_delta":
                self._add_to_call(index, arguments=delta["partial_json"])

    def _close(self) -> None:
        if self._stop_reason is None:
            raise BrokeOff("ended its stream before the reply was complete")
        self._signed = [b for b in self._thinking.values() if b.get("signature") or b.get("data")]
        self._finish_reason = "length" if self._stop_reason in _CUT_OFF else "stop"
        written = self._counts.get("cache_creation_input_tokens") or 0
        read = self._counts.get("cache_read_input_tokens") or 0
        self._note_usage(
            prompt_tokens=self._counts["input_tokens"] + written + read,
            cached_tokens=read,
            cache_written_tokens=written,
            output_tokens=self._counts["output_tokens"],
        )


def _constraints(options: Json) -> Json:
    found: Json = {}
    if stop := options.get("stop"):
        found["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    match options.get("tool_choice"):
        case {"function": {"name": name}}:
            found["tool_choice"] = {"type": "tool", "name": name}
        case str(choice) if choice in _CHOICES:
            found["tool_choice"] = {"type": _CHOICES[choice]}
    match options.get("response_format"):
        case {"json_schema": {"schema": schema}}:
            found["output_config"] = {"format": {"type": "json_schema", "schema": _loosen(schema)}}
    return found


def _loosen(schema: Any) -> Any:
    """Return a JSON schema without what the API refuses: bounds, and objects with open keys."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("additionalProperties"):  # Closing it would rule out answers that it allows.
        return schema
    schema = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
    kept = {key: value for key, value in schema.items() if key in _KEYWORDS}
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        if isinstance(kept[key], dict):
            kept[key] = {name: _loosen(inner) for name, inner in kept[key].items()}
    for key in kept.keys() & {"items", "anyOf", "allOf"}:
        kept[key] = (
            [*map(_loosen, kept[key])] if isinstance(kept[key], list) else _loosen(kept[key])
        )
    if kept.get("type") == "object":
        kept["additionalProperties"] = False
    return kept


def _tool(function: Json) -> Json:
    named = {key: function[key] for key in ("name", "description") if function.get(key)}
    return named | {"input_schema": function.get("parameters") or {"type": "object"}}


def _turns(messages: list[Json], model: str) -> list[Json]:
    turns: list[Json] = []
    ids, seen = dict[str, str](), Counter[str]()
    for message in messages:
        role, blocks = message["role"], _content(message.get("content"))
        if role == "tool":
            call = str(message.get("tool_call_id"))
            result = {"type": "tool_result", "tool_use_id": ids.get(call, call)}
            role, blocks = "user", [result | ({"content": blocks} if blocks else {})]
        elif role == "assistant":
            # Only the model that signed a thinking block can check it.
            signed = message.get(SIGNED, {}).get(model, ())
            blocks = [*(block for block in signed if block["type"] in _THINKING), *blocks]
            for proposed in message.get("tool_calls") or ():
                # The API needs unique ids, and a local server may count from zero in each reply.
                given = str(proposed.get("id"))
                plain = re.sub(r"[^A-Za-z0-9_-]", "_", given)
                ids[given] = f"{plain}-{seen[plain]}" if seen[plain] else plain
                seen[plain] += 1
                blocks.append(_tool_use(ids[given], proposed["function"]))
        if role in ("user", "assistant") and blocks:
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _tool_use(call_id: str, function: Json) -> Json:
    arguments = json_or_none(function["arguments"])
    given = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": given}


def _content(content: str | list[Json] | None) -> list[Json]:
    """Return a message's content as blocks. Blank text is left out, as the API refuses it."""
    blocks: list[Json] = []
    parts: list[Json] = content if isinstance(content, list) else [{"text": content or ""}]
    for part in parts:
        if "image_url" in part and (head := _IMAGE.match(url := part["image_url"]["url"])):
            source = {"type": "base64", "media_type": head[1], "data": url[head.end() :]}
            blocks.append({"type": "image", "source": source})
        elif part.get("text", "").strip():
            blocks.append({"type": "text", "text": part["text"]})
    return blocks
