"""Turn the bytes of an OpenAI-style stream into one reply."""

import secrets
from dataclasses import dataclass, field
from typing import Protocol

import orjson

from freehold.errors import ModelError
from freehold.ledger.events import Json, ModelReplied, ProposedCall
from freehold.models.apis.refusals import BrokeOff, error_in, refusal
from freehold.models.apis.tags import ThinkTags

MAX_REPLY_BYTES = 16 << 20
MAX_CALLS = 128

_TIERS = ("device", "host", "storage")


class Listener(Protocol):
    def add(self, text: str, reasoning: str) -> None: ...


class Unheard:
    def add(self, text: str, reasoning: str) -> None:
        """For a reply that nobody watches."""


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


def new_call_id() -> str:
    # Mistral's template accepts nine letters or digits, and nothing else.
    return secrets.token_hex(5)[:9]


class ReplyParser:
    def __init__(self, listener: Listener, *, thinking: bool = False) -> None:
        self.server_separates_reasoning = False
        #: Chunks that held part of the reply. Keep-alives and the opening role do not count.
        self.progress = 0
        self._listener = listener
        self._line = bytearray()
        self._size = 0
        self._think = ThinkTags(opened=thinking)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        #: How many of those parts the listener has had.
        self._told = 0
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._finish: str | None = None
        self._usage: Json = {}

    def feed(self, data: bytes) -> None:
        self._line += data
        if b"\n" in data:
            *lines, rest = bytes(self._line).split(b"\n")
            self._line = bytearray(rest)
            try:
                for line in filter(None, lines):
                    self._read_line(line)
            finally:
                self._tell()
        if self._size + len(self._line) > MAX_REPLY_BYTES or len(self._calls) > MAX_CALLS:
            raise ModelError(
                f"sent over {MAX_REPLY_BYTES >> 20} MiB or {MAX_CALLS} calls in a reply"
            )

    def finish(self) -> ModelReplied:
        self._read_line(bytes(self._line))
        self._tell()
        if self._finish is None:
            # Ollama turns an error in mid-stream into empty chunks.
            raise BrokeOff("ended its stream before the reply was complete")
        self._emit(*self._think.finish())
        if self._think.only_presumed and self._finish != "length":
            # It ended in good order with no closing tag, so there never was a think block.
            self._tell()
            answer, self._reasoning = "".join(self._reasoning), [""] * len(self._text)
            self._emit("", answer)
        self._tell()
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
            truncated=self._finish == "length",
            **self._usage,
        )

    def _read_line(self, line: bytes) -> None:
        name, _, data = line.partition(b":")
        if name == b"error":  # As llama-server sent them in 2025.
            raise refusal("failed in mid-reply", data.decode(errors="replace").strip(), 500)
        if name != b"data" or (data := data.strip()) in (b"", b"[DONE]"):
            return
        try:
            self._read_chunk(orjson.loads(data))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            start = data[:200].decode(errors="replace")
            raise ModelError(f"sent something that is not a chat chunk: {start}") from error

    def _read_chunk(self, chunk: Json) -> None:
        if error := error_in(chunk):
            raise refusal("failed in mid-reply", error, 500)
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self._note_usage(
                prompt_tokens=usage.get("prompt_tokens"),
                output_tokens=usage.get("completion_tokens"),
                cached_tokens=(chunk.get("timings") or {}).get("cache_n", cached),
            )
        if "sglext" in chunk and (hits := (chunk["sglext"] or {}).get("cached_tokens_details")):
            self._usage["cache_hits"] = {tier: _count(hits.get(tier) or 0) for tier in _TIERS}
        if choices := chunk.get("choices"):
            self._finish = choices[0].get("finish_reason") or self._finish
            self._read_delta(choices[0].get("delta") or {})

    def _note_usage(self, **counts: int | None) -> None:
        self._usage |= {name: _count(n) for name, n in counts.items() if n is not None}

    def _read_delta(self, delta: Json) -> None:
        if isinstance(delta.get("content"), list):
            delta = delta | _from_parts(delta["content"])
        # Nearly every chunk is a word of the answer, and nothing more.
        if len(delta) == 1 and self._think.is_over and (word := _string(delta.get("content"))):
            self.progress += 1
            self._size += len(word)
            self._emit("", word)
            return
        reasoning = _string(delta.get("reasoning_content") or delta.get("reasoning"))
        content, calls = _string(delta.get("content")), delta.get("tool_calls") or []
        self.progress += bool(reasoning or content or calls)
        self._size += len(reasoning) + len(content)
        if reasoning:
            self.server_separates_reasoning = True
            self._think.stop_presuming()
        thought, text = self._think.feed(content)
        self._emit(reasoning + thought, text)
        for part in calls:
            self._read_call(part)

    def _read_call(self, part: Json) -> None:
        call, given_id = self._by_index.get(part.get("index")), _string(part.get("id"))
        # Ollama gives every call the index 0, so a new id opens a new call.
        if call is None or (given_id and call.id and given_id != call.id):
            call = self._by_index[part.get("index")] = _Call()
            self._calls.append(call)
        function = part.get("function") or {}
        call.id = call.id or given_id
        call.name = call.name or _string(function.get("name"))
        if arguments := _string(function.get("arguments")):
            call.arguments.append(arguments)
            self._size += len(arguments)

    def _emit(self, reasoning: str, text: str) -> None:
        if text or reasoning:
            self._text.append(text)
            self._reasoning.append(reasoning)

    def _tell(self) -> None:
        """Chunks that arrive together reach the listener as one."""
        if (told := self._told) < len(self._text):
            self._told = len(self._text)
            self._listener.add("".join(self._text[told:]), "".join(self._reasoning[told:]))


def _from_parts(parts: list[Json]) -> Json:
    """Mistral's reasoning models send content as parts, with their thinking nested in some."""
    thoughts = [part["thinking"] for part in parts if part.get("type") == "thinking"]
    return {"content": _text_in(parts), "reasoning_content": "".join(map(_text_in, thoughts))}


def _text_in(parts: str | list[Json]) -> str:
    if isinstance(parts, str):
        return parts
    return "".join(part["text"] for part in parts if part.get("type") == "text")


def _count(value: int) -> int:
    return min(abs(int(value)), 1 << 40)


def _string(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(value)
