"""`/v1/messages`, and the counting of its tokens."""

from functools import partial

from fastapi import Request, Response
from pydantic import BaseModel

from freehold.chats import completions
from freehold.ledger.events import Json
from freehold.server import sse
from freehold.server.clients.anthropic.blocks import signature_for
from freehold.server.clients.anthropic.request import MessagesRequest
from freehold.server.clients.exchange import answer, fitted
from freehold.server.clients.reply import Delta, Reply, Writer
from freehold.server.failures import Failure
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router

router = new_router("/v1/messages", "openai")

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


class TokenCount(BaseModel):
    input_tokens: int


@router.post("")
async def create_message(
    given: MessagesRequest, request: Request, person: RunStarter, key: KeyHeader
) -> Response:
    """Anthropic's Messages API, for an agent or a model."""
    writer = partial(MessagesWriter, hides_thinking=given.thinking.display == "omitted")
    return await answer(request, person, key, given, writer)


@router.post("/count_tokens")
async def count_tokens(given: MessagesRequest, person: Caller, app: AppDep) -> TokenCount:
    """Count with the model's own tokeniser if its server offers that, and otherwise estimate."""
    asked = await fitted(app, person, given)
    return TokenCount(input_tokens=await completions.count_tokens(app.chats, person, asked))


class MessagesWriter(Writer):
    def __init__(self, reply: Reply, *, hides_thinking: bool) -> None:
        super().__init__(reply)
        self._hides_thinking = hides_thinking
        #: The finished blocks, and the type and text of the one that is still growing.
        self._content: list[Json] = []
        self._open: str | None = None
        self._text: list[str] = []

    def whole(self, delta: Delta) -> Json:
        self.add(delta)
        self._close()
        return self._message() | self._stop()

    def begin(self) -> bytes:
        return _event("message_start", message=self._message())

    def add(self, delta: Delta) -> bytes:
        events = self._extend("thinking", delta.reasoning) + self._extend("text", delta.text)
        for call, arguments in self.reply.parsed(delta.calls):
            block = {"type": "tool_use", "id": self.reply.unique_id(call), "name": call.name}
            events += self._close() + self._begin_block(block | {"input": {}})
            events += self._delta("input_json_delta", partial_json=call.arguments)
            events += self._finish_block(block | {"input": arguments})
        return events

    def keep_alive(self) -> bytes:
        return _event("ping")

    def end(self) -> bytes:
        closed = self._close()
        stopped = _event("message_delta", delta=self._stop(), usage=self._usage())
        return closed + stopped + _event("message_stop")

    def fail(self, failure: Failure) -> bytes:
        return sse.frame(failure.for_anthropic(), "error")

    def overflow_message(self, message: str, window: int | None) -> str:
        # Claude Code looks for these words, and drops as much history as the two numbers say.
        requested = self.reply.requested
        if not (window and requested):
            return f"prompt is too long: {message}"
        return (
            f"prompt is too long: {max(requested.estimate, window + 1)} tokens > {window} maximum"
        )

    def _extend(self, kind: str, text: str) -> bytes:
        if not text:
            return b""
        events = b""
        if self._open != kind:
            unsigned = {"signature": ""} if kind == "thinking" else {}
            events = self._close() + self._begin_block({"type": kind, kind: ""} | unsigned)
            self._open, self._text = kind, []
        self._text.append(text)
        is_hidden = kind == "thinking" and self._hides_thinking
        return events + self._delta(f"{kind}_delta", **{kind: "" if is_hidden else text})

    def _close(self) -> bytes:
        kind, text, self._open = self._open, "".join(self._text), None
        if kind is None:
            return b""
        if kind == "text":
            return self._finish_block({"type": kind, "text": text})
        shown, hidden = ("", text) if self._hides_thinking else (text, "")
        block = {"type": kind, "thinking": shown, "signature": signature_for(hidden)}
        signed = self._delta("signature_delta", signature=block["signature"])
        return signed + self._finish_block(block)

    def _begin_block(self, block: Json) -> bytes:
        return _event("content_block_start", index=len(self._content), content_block=block)

    def _delta(self, kind: str, **fields: str) -> bytes:
        delta = {"type": kind, **fields}
        return _event("content_block_delta", index=len(self._content), delta=delta)

    def _finish_block(self, block: Json) -> bytes:
        self._content.append(block)
        return _event("content_block_stop", index=len(self._content) - 1)

    def _message(self) -> Json:
        return {
            "id": f"msg_{self.reply.run_id}",
            "type": "message",
            "role": "assistant",
            "model": self.reply.name,
            "content": self._content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self._usage(),
        }

    def _stop(self) -> Json:
        reason = _STOP_REASONS[self.reply.finish_reason or "stop"]
        return {"stop_reason": reason, "stop_sequence": None}

    def _usage(self) -> Json:
        used = self.reply.usage
        return {
            # In this API, the tokens that came from the cache are not among the input's.
            "input_tokens": max(0, used["prompt_tokens"] - used["cached_tokens"]),
            "cache_read_input_tokens": used["cached_tokens"],
            "cache_creation_input_tokens": 0,
            "output_tokens": used["output_tokens"],
        }


def _event(kind: str, **fields: object) -> bytes:
    return sse.frame({"type": kind, **fields}, kind)
