"""`/v1/chat/completions`."""

from functools import partial

from fastapi import Request, Response

from freehold.ledger.events import Json, ProposedCall
from freehold.server import sse
from freehold.server.clients.exchange import answer
from freehold.server.clients.openai.chat_request import CompletionRequest
from freehold.server.clients.reply import Delta, Reply, Writer
from freehold.server.failures import Failure
from freehold.server.requests import KeyHeader, RunStarter, new_router

router = new_router("/v1", "openai")


@router.post("/chat/completions")
async def complete(
    given: CompletionRequest, request: Request, person: RunStarter, key: KeyHeader
) -> Response:
    """An agent's name starts a run with tools and policy. A model's name asks only that model."""
    writer = partial(ChatWriter, streams_usage=given.stream_options.include_usage)
    return await answer(request, person, key, given, writer)


class ChatWriter(Writer):
    def __init__(self, reply: Reply, *, streams_usage: bool) -> None:
        super().__init__(reply)
        self._streams_usage = streams_usage
        self._head = {
            "id": f"chatcmpl-{reply.run_id}",
            "object": "chat.completion.chunk",
            "created": int(reply.began),
            "model": reply.name,
        }

    def whole(self, delta: Delta) -> Json:
        message: Json = {"role": "assistant", "content": delta.text}
        if delta.reasoning:
            message["reasoning_content"] = delta.reasoning
        if delta.calls:
            message |= {"content": delta.text or None, "tool_calls": [*map(_call, delta.calls)]}
        choice = {"index": 0, "message": message, "finish_reason": self.reply.finish_reason}
        return self._head | {"object": "chat.completion", "choices": [choice], **self._usage()}

    def begin(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def add(self, delta: Delta) -> bytes:
        calls = [{"index": n} | _call(call) for n, call in enumerate(delta.calls)]
        fields = {"content": delta.text, "reasoning_content": delta.reasoning, "tool_calls": calls}
        return self._chunk({name: value for name, value in fields.items() if value})

    def keep_alive(self) -> bytes:
        return sse.HEARTBEAT

    def end(self) -> bytes:
        last = self._chunk({}, self.reply.finish_reason)
        if self._streams_usage:
            last += sse.frame(self._head | {"choices": [], **self._usage()})
        return last + b"data: [DONE]\n\n"

    def fail(self, failure: Failure) -> bytes:
        return sse.frame(failure.for_openai())

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse.frame(self._head | {"choices": [choice]})

    def _usage(self) -> Json:
        used = self.reply.usage
        counts = {
            "prompt_tokens": used["prompt_tokens"],
            "completion_tokens": used["output_tokens"],
            "total_tokens": used["prompt_tokens"] + used["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": used["cached_tokens"]},
        }
        return {"usage": counts}


def _call(call: ProposedCall) -> Json:
    return {"id": call.id, "type": "function", "function": call.model_dump(exclude={"id"})}
