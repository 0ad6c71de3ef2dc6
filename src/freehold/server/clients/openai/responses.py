"""`/v1/responses`. Nothing is kept for a later request, so each carries its whole conversation."""

import itertools
from functools import partial

from fastapi import Request, Response

from freehold.errors import ModelError
from freehold.ledger.events import Json, ProposedCall
from freehold.server import sse
from freehold.server.clients.exchange import answer
from freehold.server.clients.openai.responses_request import CUSTOM_INPUT, ResponsesRequest
from freehold.server.clients.reply import Delta, Reply, Writer
from freehold.server.failures import Failure
from freehold.server.requests import KeyHeader, RunStarter, new_router

router = new_router("/v1", "openai")

#: For each type of item that holds text: its list of parts, the stem of the events about a part,
#: and the stem of those about its text. Reasoning is sent as a summary, which clients show.
_TEXT_EVENTS = {
    "message": ("content", "content_part", "output_text"),
    "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
}
#: Codex sends a request again unless it knows the failure's code.
_CODES = {None: "server_error", "invalid_request": "invalid_prompt"}


@router.post("/responses")
async def create_response(
    given: ResponsesRequest, request: Request, person: RunStarter, key: KeyHeader
) -> Response:
    """OpenAI's Responses API, for an agent or a model."""
    return await answer(request, person, key, given, partial(ResponsesWriter, given=given))


class ResponsesWriter(Writer):
    # Codex compacts only if it hears of the overflow from `response.failed`.
    streamed_failures = ("context_length_exceeded",)

    def __init__(self, reply: Reply, given: ResponsesRequest) -> None:
        super().__init__(reply)
        self._given = given
        self._sequence = itertools.count()
        #: The finished items, and the one whose text is still growing.
        self._output: list[Json] = []
        self._open: Json | None = None
        self._text: list[str] = []

    def whole(self, delta: Delta) -> Json:
        self.add(delta)
        self._close()
        return self._finished()

    def begin(self) -> bytes:
        return self._event("created", response=self._response("in_progress")) + self.keep_alive()

    def add(self, delta: Delta) -> bytes:
        events = self._extend("reasoning", delta.reasoning) + self._extend("message", delta.text)
        for call, arguments in self.reply.parsed(delta.calls):
            events += self._close() + self._call(call, arguments)
        return events

    def keep_alive(self) -> bytes:
        # Codex's limit on silence is reset by events, and not by comments.
        return self._event("in_progress", response=self._response("in_progress"))

    def end(self) -> bytes:
        events, response = self._close(), self._finished()
        return events + self._event(response["status"], response=response)

    def fail(self, failure: Failure) -> bytes:
        error = {"code": _CODES.get(failure.code, failure.code), "message": failure.message}
        response = self._response("failed") | {"error": error}
        # OpenAI's libraries raise at the first of these events, and Codex reads the second.
        fields = {"type": "error", "sequence_number": next(self._sequence), "param": None}
        first = sse.frame(fields | error | failure.for_openai(), "error")
        return first + self._event("failed", response=response)

    def _extend(self, kind: str, text: str) -> bytes:
        if not text:
            return b""
        events = b""
        if self._open is None or self._open["type"] != kind:
            events = self._close() + self._begin_text(kind)
        self._text.append(text)
        return events + self._part_event(f"{_TEXT_EVENTS[kind][2]}.delta", delta=text, logprobs=[])

    def _begin_text(self, kind: str) -> bytes:
        parts, part_stem, _ = _TEXT_EVENTS[kind]
        self._open, self._text = self._new_item(kind) | {parts: []}, []
        if kind == "message":
            self._open["role"] = "assistant"
        added = self._item_event("added", self._open)
        return added + self._part_event(f"{part_stem}.added", part=_part(kind, ""))

    def _close(self) -> bytes:
        if (item := self._open) is None:
            return b""
        parts, part_stem, text_stem = _TEXT_EVENTS[item["type"]]
        part = _part(item["type"], "".join(self._text))
        events = self._part_event(f"{text_stem}.done", text=part["text"], logprobs=[])
        events += self._part_event(f"{part_stem}.done", part=part)
        self._open = None
        return events + self._finish_item(item | {parts: [part]})

    def _call(self, call: ProposedCall, arguments: Json) -> bytes:
        kind, field, stem = "function_call", "arguments", "function_call_arguments"
        named: Json = {"call_id": self.reply.unique_id(call), "name": call.name}
        text: object = call.arguments
        if declared := self._given.declared.get(call.name):
            named["name"] = declared.tool.name
            if declared.namespace:
                named["namespace"] = declared.namespace
            if declared.tool.type == "custom":
                kind, field, stem = "custom_tool_call", "input", "custom_tool_call_input"
                if not isinstance(text := arguments.get(CUSTOM_INPUT), str):
                    raise ModelError(f"The model called {call.name} without its input.")
        item = self._new_item(kind) | named | {field: ""}
        place = {"item_id": item["id"], "output_index": len(self._output)}
        events = self._item_event("added", item)
        events += self._event(f"{stem}.delta", **place, delta=text)
        events += self._event(f"{stem}.done", **place, name=item["name"], **{field: text})
        return events + self._finish_item(item | {field: text})

    def _new_item(self, kind: str) -> Json:
        prefix = {"message": "msg", "reasoning": "rs", "function_call": "fc"}.get(kind, "ctc")
        item_id = f"{prefix}_{self.reply.run_id}{len(self._output)}"
        return {"id": item_id, "type": kind, "status": "in_progress"}

    def _finish_item(self, item: Json) -> bytes:
        item["status"] = "completed"
        done = self._item_event("done", item)
        self._output.append(item)
        return done

    def _item_event(self, stage: str, item: Json) -> bytes:
        return self._event(f"output_item.{stage}", output_index=len(self._output), item=item)

    def _part_event(self, name: str, **fields: object) -> bytes:
        assert self._open
        fields[f"{_TEXT_EVENTS[self._open['type']][0]}_index"] = 0
        return self._event(name, item_id=self._open["id"], output_index=len(self._output), **fields)

    def _event(self, event: str, /, **fields: object) -> bytes:
        kind = f"response.{event}"
        return sse.frame({"type": kind, "sequence_number": next(self._sequence), **fields}, kind)

    def _response(self, status: str) -> Json:
        echoed = {"temperature", "top_p", "max_output_tokens", "parallel_tool_calls", "tool_choice"}
        return {
            "id": f"resp_{self.reply.run_id}",
            "object": "response",
            "created_at": int(self.reply.began),
            "model": self.reply.name,
            "status": status,
            "output": self._output,
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
            # Repeating the client's tools would make every keep-alive as large as they are.
            "tools": [],
            **self._given.model_dump(include=echoed),
        }

    def _finished(self) -> Json:
        used, response = self.reply.usage, self._response("completed")
        if self.reply.finish_reason == "length":
            response |= {"status": "incomplete"}
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        response["usage"] = {
            "input_tokens": used["prompt_tokens"],
            "input_tokens_details": {
                "cached_tokens": used["cached_tokens"],
                "cache_write_tokens": 0,
            },
            "output_tokens": used["output_tokens"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": used["prompt_tokens"] + used["output_tokens"],
        }
        return response


def _part(kind: str, text: str) -> Json:
    if kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}
