"""OpenAI's Responses API, used without its stored state: each request holds the whole chat."""

import orjson

from freehold.ledger.events import Json, ModelReplied
from freehold.models.apis.api import SIGNED, Api, RequestParts
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.refusals import Declined, refusal
from freehold.models.apis.stream import Listener, ReplyParser

_PASSED_ON = ("model", "temperature", "top_p", "parallel_tool_calls")
_WITHOUT_REASONING = ("gpt-3", "gpt-4")
#: The API refuses a lower limit on a reply.
_FEWEST_TOKENS = 16
#: An error in mid-stream has only a code. This gives the HTTP status that goes with it.
_STATUS = {"server_error": 500, "rate_limit_exceeded": 429, "insufficient_quota": 429}


class ResponsesApi(Api):
    provider, path = "openai", "responses"

    def body(self, request: RequestParts) -> bytes:
        options = request.options
        body = {name: options[name] for name in _PASSED_ON if options.get(name) is not None}
        body |= {"stream": True, "store": False}
        if not options["model"].startswith(_WITHOUT_REASONING):
            body["include"] = ["reasoning.encrypted_content"]
            if effort := options.get("reasoning_effort"):
                body["reasoning"] = {"effort": effort}
        if limit := options.get("max_tokens"):
            body["max_output_tokens"] = max(limit, _FEWEST_TOKENS)
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        messages = request.plain_messages
        items = [item for message in messages for item in _items(message, options["model"])]
        return orjson.dumps(body | _constraints(options) | {"input": items})

    def parser(self, listener: Listener, model: str, *, opens_thinking: bool) -> ReplyParser:
        return ResponsesParser(listener, model=model)

    async def traits(self, probe: Probe, *, local: bool) -> Traits:
        return await probe.traits(local=local)


class ResponsesParser(ReplyParser):
    def finish(self) -> ModelReplied:
        reply = super().finish()
        if self._finish_reason == "content_filter":
            declined = Declined("declined to answer this")
            declined.spent = reply
            raise declined
        return reply

    def _read_event(self, event: Json) -> None:
        match event.get("type", "error"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._add_text("", event["delta"])
            case "response.output_item.added" | "response.function_call_arguments.delta":
                self.progress += 1
            case "response.output_item.done":
                self._read_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._close(event["response"])
            case "response.failed":
                raise _failure(event["response"].get("error") or {"message": "It gave no reason"})
            case "error":
                raise _failure(event.get("error") or event)

    def _read_item(self, item: Json) -> None:
        if item["type"] == "function_call":
            self._add_to_call(len(self._calls), item["call_id"], item["name"], item["arguments"])
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = ("type", "id", "summary", "content", "encrypted_content")
            self._signed.append({key: item[key] for key in kept if item.get(key) is not None})

    def _close(self, response: Json) -> None:
        reason = (response.get("incomplete_details") or {}).get("reason") or "stop"
        self._finish_reason = "length" if reason == "max_output_tokens" else reason
        usage = response.get("usage") or {}
        self._note_usage(
            prompt_tokens=usage.get("input_tokens"),
            cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens"),
            output_tokens=usage.get("output_tokens"),
        )


def _failure(error: Json) -> Exception:
    code = error.get("code")
    status = _STATUS.get(code, 400) if isinstance(code, str) else code or 500
    return refusal("failed in mid-reply", error, status)


def _constraints(options: Json) -> Json:
    found: Json = {}
    match options.get("tool_choice"):
        case {"function": {"name": name}}:
            found["tool_choice"] = {"type": "function", "name": name}
        case str(choice):
            found["tool_choice"] = choice
    match options.get("response_format"):
        case {"json_schema": dict(schema)}:
            # Unlike chat completions, this API may take a schema as strict by default.
            usual = {"type": "json_schema", "name": "reply", "strict": False}
            found["text"] = {"format": usual | schema}
        case {"type": "json_object"}:
            found["text"] = {"format": {"type": "json_object"}}
    return found


def _tool(function: Json) -> Json:
    usual = {"type": "function", "parameters": {"type": "object", "properties": {}}}
    given = {key: value for key, value in function.items() if value is not None}
    return usual | {"strict": False} | given


def _items(message: Json, model: str) -> list[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": call_id, "output": plain_text(content)}]
    if role != "assistant":
        parts = [*map(_part, content)] if isinstance(content, list) else content or ""
        return [{"type": "message", "role": role, "content": parts}]
    items: list[Json] = []
    if text := plain_text(content):
        items.append({"type": "message", "role": role, "content": text})
    for call in message.get("tool_calls") or ():
        function = {key: call["function"][key] for key in ("name", "arguments")}
        items.append({"type": "function_call", "call_id": call.get("id")} | function)
    # Only the model that encrypted its reasoning can read it, and only before what it led to.
    signed = message.get(SIGNED, {}).get(model, ()) if items else ()
    return [*(item for item in signed if item.get("type") == "reasoning"), *items]


def _part(part: Json) -> Json:
    if "image_url" in part:
        image = part["image_url"]
        detail = image.get("detail") or "auto"
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    return {"type": "input_text", "text": part.get("text", "")}
