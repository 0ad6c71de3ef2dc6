"""Measure a model alone: its speed, its cache, its recall in long prompts and its formats."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from freehold.cli.client import Client
from freehold.errors import FreeholdError, Invalid
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.network.sse import read_events
from freehold.tools.servers import schemas
from freehold.tools.tool import declare

_WORDS = ("garden", "roof", "water", "market", "letter", "bridge", "winter", "school", "river")
_PREFILL_TOKENS, _DECODE_TOKENS = 2000, 160
_MIN_SECONDS = 0.1
_DEPTHS = (0.1, 0.5, 0.9)
_TOPICS = ("lighthouses", "bread", "glaciers", "bicycles")


def _tool(name: str, description: str, **kinds: str) -> Json:
    properties = {parameter: {"type": kind} for parameter, kind in kinds.items()}
    return declare(
        name, description, {"type": "object", "properties": properties, "required": [*kinds]}
    )


_TOOLS = [
    _tool("get_weather", "Get the weather in a city.", city="string"),
    _tool("set_timer", "Set a timer.", minutes="integer"),
    _tool("switch_light", "Switch the light of a room.", room="string", on="boolean"),
]
_CALLS: list[tuple[str, Any]] = [
    ("What is the weather in Oslo?", ["get_weather", {"city": "oslo"}]),
    ("Set a timer for 12 minutes.", ["set_timer", {"minutes": 12}]),
    ("Turn off the light in the kitchen.", ["switch_light", {"room": "kitchen", "on": False}]),
    ("Wake me in half an hour.", ["set_timer", {"minutes": 30}]),
    ("What is the opposite of hot?", None),
]
_ORDER = {
    "type": "object",
    "properties": {"item": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["item", "count"],
    "additionalProperties": False,
}
_ORDERS = {"We need 3 lamps.": 3, "Please send twelve eggs.": 12, "One ladder will do.": 1}


@dataclass
class TimedAnswer:
    began: float = field(default_factory=time.perf_counter)
    first: float = 0
    last: float = 0
    text: str = ""
    calls: list[Json] = field(default_factory=list)
    usage: Json = field(default_factory=dict)

    def count(self, name: str) -> int:
        if not self.usage[name]:
            raise FreeholdError("its server reports no counts of tokens")
        return int(self.usage[name])

    @property
    def seconds(self) -> float:
        """The time from the first token to the last."""
        if self.last - self.first < _MIN_SECONDS:
            raise FreeholdError("its reply was too short, or came all at once")
        return self.last - self.first

    @property
    def rate(self) -> float:
        return (self.count("completion_tokens") - 1) / self.seconds

    @property
    def reuse(self) -> str:
        cached_tokens = self.usage["prompt_tokens_details"]["cached_tokens"]
        share = cached_tokens / max(1, self.usage["prompt_tokens"])
        cached = f"{share:.1%} cached" if share else "no cache hit reported"
        return f"{cached}, first token in {self.first - self.began:.2f} s"


@dataclass
class Measures:
    client: Client
    model: str
    depth: int
    #: The token limit for a short answer. It is raised once the model is seen to think first.
    _answer_tokens: int = 96
    _long_chat: list[Json] = field(default_factory=list)

    def listed(self) -> dict[str, Callable[[], Awaitable[str]]]:
        """Return the measures by title, in the order in which they must be taken."""
        return {
            "Cold prefill": self._prefill,
            "Warm reuse": self._reuse,
            "Reuse after a restart": self._reuse_after_restart,
            "Decode, prose": lambda: self._decode([_essay(topic) for topic in _TOPICS[:3]]),
            "Decode, copying": lambda: self._decode([_copying(n) for n in range(3)]),
            "Decode, four at once": self._decode_together,
            "Needles": self._needles,
            "Tool calls": self._tool_calls,
            "Structured output": self._structured,
        }

    async def ask(self, said: str | list[Json], max_tokens: int, **options: Any) -> TimedAnswer:
        messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
        body: Json = {"model": self.model, "messages": messages, "max_tokens": max_tokens}
        body["temperature"] = 0
        body |= options | {"stream": True, "stream_options": {"include_usage": True}}
        answer = TimedAnswer()
        async with self.client.sending("POST", "/v1/chat/completions", json=body) as response:
            async for _, data in read_events(response.content.iter_any()):
                if data == b"[DONE]":
                    continue
                if "error" in (chunk := orjson.loads(data)):
                    raise FreeholdError(chunk["error"]["message"])
                answer.usage = chunk.get("usage") or answer.usage
                for delta in (choice["delta"] for choice in chunk["choices"]):
                    answer.text += delta.get("content") or ""
                    answer.calls += delta.get("tool_calls") or []
                    if delta.get("reasoning_content"):
                        self._answer_tokens = 1024
                    if delta.get("content") or delta.get("reasoning_content"):
                        answer.last = time.perf_counter()
                        answer.first = answer.first or answer.last
        answer.first = answer.first or time.perf_counter()
        return answer

    async def _prefill(self) -> str:
        text = " ".join(_filler(min(self.depth, _PREFILL_TOKENS)))
        self._long_chat = [{"role": "user", "content": f"{text}\n\nWhat is the capital of Spain?"}]
        answer = await self._continue_chat()
        tokens, seconds = answer.count("prompt_tokens"), answer.first - answer.began
        return f"{tokens / seconds:,.0f} tokens/s ({tokens:,} in {seconds:.1f} s)"

    async def _continue_chat(self) -> TimedAnswer:
        answer = await self.ask(self._long_chat, 16)
        self._long_chat += [{"role": "assistant", "content": answer.text or "Yes."}]
        self._long_chat += [{"role": "user", "content": "And of France?"}]
        return answer

    async def _reuse(self) -> str:
        return (await self._continue_chat()).reuse

    async def _reuse_after_restart(self) -> str:
        if not (await self.client.call("GET", f"/api/models/{self.model}"))["profile"]:
            return "not measured: Freehold does not start this server"
        await self.client.call("POST", f"/api/models/{self.model}/stop")
        await self.ask("Hello", 1)  # So that loading the weights is not counted.
        return (await self._continue_chat()).reuse

    async def _decode(self, prompts: list[str]) -> str:
        rates = [(await self.ask(prompt, _DECODE_TOKENS)).rate for prompt in prompts]
        return f"{statistics.median(rates):,.1f} tokens/s"

    async def _decode_together(self) -> str:
        answers = await asyncio.gather(*(self.ask(_essay(t), _DECODE_TOKENS) for t in _TOPICS))
        seconds = max(a.first + a.seconds for a in answers) - min(a.first for a in answers)
        written = sum(answer.count("completion_tokens") for answer in answers)
        return f"{written / seconds:,.1f} tokens/s in all"

    async def _needles(self) -> str:
        found, size, filler = list[str](), 0, _filler(self.depth)
        for share in reversed(_DEPTHS):
            code, at = str(4000 + int(share * 5791)), int(len(filler) * share)
            text = " ".join([*filler[:at], f"The code of the safe is {code}.", *filler[at:]])
            answer = await self.ask(f"{text}\n\nWhat is the code of the safe?", self._answer_tokens)
            size = answer.usage["prompt_tokens"] or self.depth
            if code in answer.text:
                found.insert(0, f"{share:.0%}")
        where = f" (at {', '.join(found)})" if found else ""
        return f"{len(found)} of {len(_DEPTHS)} in {size:,} tokens{where}"

    async def _tool_calls(self) -> str:
        right = 0
        for said, wanted in _CALLS:
            answer = await self.ask(said, self._answer_tokens, tools=_TOOLS)
            functions = [call["function"] for call in answer.calls]
            made = [[one["name"], json_or_none(one["arguments"].lower())] for one in functions]
            if made == ([wanted] if wanted else []):
                right += 1
        return f"{right} of {len(_CALLS)} right"

    async def _structured(self) -> str:
        form = {"type": "json_schema", "json_schema": {"name": "order", "schema": _ORDER}}
        valid = right = 0
        for said, count in _ORDERS.items():
            asked = f"Give the item and the count in this order, as JSON: {said}"
            answer = await self.ask(asked, self._answer_tokens, response_format=form)
            order = json_or_none(answer.text)
            with suppress(Invalid):
                schemas.check(_ORDER, order)
                valid += 1
                if order["count"] == count:
                    right += 1
        return f"{valid} of {len(_ORDERS)} valid, {right} right"


def _filler(tokens: int) -> list[str]:
    """Return sentences of about seven tokens each. The first is unique, to defeat caches."""
    rng = random.Random(tokens)
    sentences = (
        f"The {rng.choice(_WORDS)} is by the {rng.choice(_WORDS)}." for _ in range(tokens // 7)
    )
    return [f"Note {time.time_ns()}.", *sentences]


def _essay(topic: str) -> str:
    return f"Write a long essay on the history of {topic}."


def _copying(seed: int) -> str:
    rng = random.Random(seed)
    lines = "\n".join(
        f"{a}_{n} = {b}_{rng.randrange(99)} + {rng.randrange(999)}"
        for n in range(14)
        for a, b in [rng.sample(_WORDS, 2)]
    )
    return f"Repeat this code exactly, with no other words:\n\n```python\n{lines}\n```"
