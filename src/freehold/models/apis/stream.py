"""Assemble one reply from a stream of events. Each API's parser reads its events."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol

import orjson

from freehold.errors import ModelError
from freehold.ledger.events import Json, ModelReplied, ProposedCall
from freehold.models.apis.refusals import BrokeOff, refusal
from freehold.models.apis.tags import ThinkTags
from freehold.network.sse import LineBuffer, field_of

MAX_REPLY_BYTES = 16 << 20
MAX_CALLS = 128


class Listener(Protocol):
    def add(self, text: str, reasoning: str) -> None: ...


class NullListener:
    def add(self, text: str, reasoning: str) -> None:
        """Discard a part of a reply that nobody watches."""


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


def new_call_id() -> str:
    # Mistral's template accepts nine letters or digits, and nothing else.
    return secrets.token_hex(5)[:9]


class ReplyParser(ABC):
    content_type = "text/event-stream"

    def __init__(
        self, listener: Listener, *, model: str = "", opens_thinking: bool = False
    ) -> None:
        """With `opens_thinking`, the prompt ends in `<think>`, so the reply begins as reasoning."""
        self.server_separates_reasoning = False
        #: It grows with each part of the reply. Keep-alives and the opening role do not count.
        self.progress = 0
        self._listener, self._model = listener, model
        self._lines = LineBuffer()
        self._size = 0
        self._think = ThinkTags(opened=opens_thinking)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        #: How many of the parts in `_text` the listener has been given.
        self._forwarded = 0
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        #: It must be set by the end of the stream. "length" means that the reply was cut off.
        self._finish_reason: str | None = None
        self._usage: Json = {}
        #: Reasoning that the provider signed or encrypted, and wants back unchanged.
        self._signed: list[Json] = []

    @abstractmethod
    def _read_event(self, event: Json) -> None:
        """Pass one event on to `_add_text`, `_add_to_call`, `_note_usage` and `_finish_reason`."""

    def feed(self, data: bytes) -> None:
        try:
            for line in filter(None, self._lines.feed(data)):
                self._read_line(line)
        finally:
            self._forward()
        size = self._size + len(self._lines.unfinished)
        if size > MAX_REPLY_BYTES or len(self._calls) > MAX_CALLS:
            raise ModelError(
                f"sent over {MAX_REPLY_BYTES >> 20} MiB or {MAX_CALLS} calls in a reply"
            )

    def finish(self) -> ModelReplied:
        self._read_line(bytes(self._lines.unfinished))
        self._forward()
        if self._finish_reason is None:
            # Ollama turns an error in mid-stream into empty chunks.
            raise BrokeOff("ended its stream before the reply was complete")
        self._emit(*self._think.finish())
        if self._think.only_presumed and self._finish_reason != "length":
            # It ended in good order with no closing tag, so there never was a think block.
            self._forward()
            answer, self._reasoning = "".join(self._reasoning), [""] * len(self._text)
            self._emit("", answer)
        self._forward()
        calls = [
            ProposedCall(
                id=c.id or new_call_id(), name=c.name, arguments="".join(c.arguments) or "{}"
            )
            for c in self._calls
        ]
        return ModelReplied(
            text="".join(self._text),
            reasoning="".join(self._reasoning),
            calls=calls,
            truncated=self._finish_reason == "length",
            signed={self._model: self._signed} if self._signed else {},
            **self._usage,
        )

    def _read_line(self, line: bytes) -> None:
        name, data = field_of(line)
        if name == b"error":  # Versions of llama-server from 2025 report errors in this field.
            raise refusal("failed in mid-reply", data.decode(errors="replace"), 500)
        if name == b"data" and data not in (b"", b"[DONE]"):
            self._read_json(data)

    def _read_json(self, data: bytes) -> None:
        try:
            self._read_event(orjson.loads(data))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            start = data[:200].decode(errors="replace")
            raise ModelError(f"sent something that is not a chat chunk: {start}") from error

    def _note_usage(self, **counts: int | None) -> None:
        self._usage |= {name: bounded_count(n) for name, n in counts.items() if n is not None}

    def _add_text(self, text: object, reasoning: object = None) -> None:
        # Nearly every event is a word of the answer, and nothing more.
        if reasoning is None and self._think.is_over and isinstance(text, str) and text:
            self.progress += 1
            self._size += len(text)
            self._emit("", text)
            return
        text, reasoning = _string(text), _string(reasoning)
        self.progress += bool(text or reasoning)
        self._size += len(text) + len(reasoning)
        if reasoning:
            self.server_separates_reasoning = True
            self._think.stop_presuming()
        thought, answer = self._think.feed(text)
        self._emit(reasoning + thought, answer)

    def _add_to_call(
        self, index: object, call_id: object = None, name: object = None, arguments: object = None
    ) -> None:
        self.progress += 1
        call, call_id = self._by_index.get(index), _string(call_id)
        # Ollama gives every call the index 0, so a new id opens a new call.
        if call is None or (call_id and call.id and call_id != call.id):
            call = self._by_index[index] = _Call()
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or _string(name)
        if arguments := _string(arguments):
            call.arguments.append(arguments)
            self._size += len(arguments)

    def _emit(self, reasoning: str, text: str) -> None:
        if text or reasoning:
            self._text.append(text)
            self._reasoning.append(reasoning)

    def _forward(self) -> None:
        """Give the listener all that is new, so that events that arrive together count as one."""
        if (start := self._forwarded) < len(self._text):
            self._forwarded = len(self._text)
            self._listener.add("".join(self._text[start:]), "".join(self._reasoning[start:]))


def bounded_count(value: int) -> int:
    return min(abs(int(value)), 1 << 40)


def _string(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(value)
