"""A request in the form of Anthropic's Messages API."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import orjson

from freehold.ledger.events import Json
from freehold.models.apis.prompted import plain_text

VERSION = "2026-10-21"
#: Where a message of Freehold's own keeps its thinking blocks, which must go back unchanged.
SIGNED = "freehold_signed"

_IMAGE = re.compile(r"data:([^;,]*)[^,]*,")
_KEYWORDS = (
    *("type", "title", "description", "enum", "const", "required", "properties", "items"),
    *("anyOf", "allOf", "$ref", "$defs", "definitions"),
)
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def unsigned(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != SIGNED}


def body_of(messages: list[Json], tools: list[Json], options: Json) -> Json:
    """Sampling options are left out. This version of the API refuses them."""
    body = {name: options[name] for name in ("model", "max_tokens")}
    body |= {"stream": True, "cache_control": {"type": "ephemeral"}} | _constraints(options)
    if tools:
        body["tools"] = [_tool(tool["function"]) for tool in tools]
    told = [plain_text(m.get("content")) for m in messages if m["role"] in ("system", "developer")]
    if system := "\n\n".join(filter(None, told)):
        body["system"] = system
    return body | {"messages": _turns(messages, options["model"])}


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
            found["output_config"] = {"format": {"type": "json_schema", "schema": _plain(schema)}}
    return found


def _plain(schema: Any) -> Any:
    """It refuses bounds on numbers and lengths, and an object that may have other keys."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("additionalProperties"):  # It would be narrowed to fewer answers than it allows.
        return schema
    schema = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
    kept = {key: value for key, value in schema.items() if key in _KEYWORDS}
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        if isinstance(kept[key], dict):
            kept[key] = {name: _plain(inner) for name, inner in kept[key].items()}
    for key in kept.keys() & {"items", "anyOf", "allOf"}:
        kept[key] = [*map(_plain, kept[key])] if isinstance(kept[key], list) else _plain(kept[key])
    return kept | ({"additionalProperties": False} if kept.get("type") == "object" else {})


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
            # Only the model that signed them can check them.
            blocks = [*message.get(SIGNED, {}).get(model, ()), *blocks]
            for made in message.get("tool_calls") or ():
                # Its ids must differ throughout, and a local server may count from zero each time.
                plain = re.sub(r"[^A-Za-z0-9_-]", "_", given := str(made.get("id")))
                ids[given] = f"{plain}-{seen[plain]}" if seen[plain] else plain
                seen[plain] += 1
                blocks.append(_use(ids[given], made["function"]))
        if role in ("user", "assistant") and blocks:
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _use(call_id: str, function: Json) -> Json:
    arguments = None
    with suppress(orjson.JSONDecodeError):
        arguments = orjson.loads(function["arguments"])
    given = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": given}


def _content(content: str | list[Json] | None) -> list[Json]:
    """It refuses a text that is blank."""
    blocks: list[Json] = []
    parts: list[Json] = content if isinstance(content, list) else [{"text": content or ""}]
    for part in parts:
        if "image_url" in part and (head := _IMAGE.match(url := part["image_url"]["url"])):
            source = {"type": "base64", "media_type": head[1], "data": url[head.end() :]}
            blocks.append({"type": "image", "source": source})
        elif part.get("text", "").strip():
            blocks.append({"type": "text", "text": part["text"]})
    return blocks
