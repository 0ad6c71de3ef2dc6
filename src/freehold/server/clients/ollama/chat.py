"""`/ollama/api/chat` and `/ollama/api/generate`."""

import time
from datetime import UTC, datetime

import orjson
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from freehold.app import App
from freehold.ledger.events import Json
from freehold.runs.decisions import Principal
from freehold.runs.idempotency import Key
from freehold.server.clients.exchange import answer
from freehold.server.clients.offers import offer_named
from freehold.server.clients.ollama.models import known_name
from freehold.server.clients.ollama.request import (
    OllamaChatRequest,
    OllamaGenerateRequest,
    OllamaRequest,
)
from freehold.server.clients.reply import Delta, Reply, Writer
from freehold.server.failures import Failure
from freehold.server.requests import KeyHeader, RunStarter, new_router

router = new_router("/ollama/api", "openai")


@router.post("/chat")
async def ollama_chat(
    given: OllamaChatRequest, request: Request, person: RunStarter, key: KeyHeader
) -> Response:
    """Ollama's chat, for an agent or a model."""
    return await _answer(request, person, key, given, OllamaWriter)


@router.post("/generate")
async def ollama_generate(
    given: OllamaGenerateRequest, request: Request, person: RunStarter, key: KeyHeader
) -> Response:
    """A chat of one message."""
    return await _answer(request, person, key, given, GenerateWriter)


class OllamaWriter(Writer):
    media_type = "application/x-ndjson"

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._first_token_at: float | None = None

    def whole(self, delta: Delta) -> Json:
        used, began, ended = self.reply.usage, self.reply.began, time.time()
        first = self._first_token_at or began
        return self._chunk(delta) | {
            "done": True,
            "done_reason": "length" if self.reply.finish_reason == "length" else "stop",
            "prompt_eval_count": used["prompt_tokens"],
            "eval_count": used["output_tokens"],
            "total_duration": _nanoseconds(ended - began),
            "load_duration": 0,
            "prompt_eval_duration": _nanoseconds(first - began),
            "eval_duration": _nanoseconds(ended - first),
        }

    def begin(self) -> bytes:
        return b""

    def add(self, delta: Delta) -> bytes:
        self._first_token_at = self._first_token_at or time.time()
        return _line(self._chunk(delta))

    def keep_alive(self) -> bytes:
        # Clients read every line as JSON, so a blank one would fail.
        return _line(self._chunk(Delta()))

    def end(self) -> bytes:
        return _line(self.whole(Delta()))

    def fail(self, failure: Failure) -> bytes:
        return _line(failure.for_ollama())

    def overflow_message(self, message: str, window: int | None) -> str:
        return f"the input length exceeds the context length. {message}"

    def _chunk(self, delta: Delta) -> Json:
        return _head(self.reply.name) | self._said(delta) | {"done": False}

    def _said(self, delta: Delta) -> Json:
        calls = [
            {
                "id": self.reply.unique_id(call),
                "function": {"index": index, "name": call.name, "arguments": arguments},
            }
            for index, (call, arguments) in enumerate(self.reply.parsed(delta.calls))
        ]
        more = {"thinking": delta.reasoning, "tool_calls": calls}
        message = {"role": "assistant", "content": delta.text}
        return {"message": message | {name: value for name, value in more.items() if value}}


class GenerateWriter(OllamaWriter):
    def _said(self, delta: Delta) -> Json:
        return {"response": delta.text} | ({"thinking": delta.reasoning} if delta.reasoning else {})


async def _answer(
    request: Request,
    person: Principal,
    key: Key | None,
    given: OllamaRequest,
    writer: type[OllamaWriter],
) -> Response:
    app: App = request.app.state.app
    given.model = known_name(app, given.model)
    if given.conversation():
        return await answer(request, person, key, given, writer)
    # This is how clients have a model loaded. Freehold does that itself, when one is needed.
    name = offer_named(app, person.account, given.model).name
    nothing = {"message": {"role": "assistant", "content": ""}, "response": ""}
    return JSONResponse(_head(name) | nothing | {"done": True, "done_reason": "load"})


def _head(name: str) -> Json:
    return {"model": name, "created_at": datetime.now(UTC).isoformat()}


def _line(fields: Json) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def _nanoseconds(seconds: float) -> int:
    return max(1, int(seconds * 1e9))  # Clients divide by it, to show a speed.
