"""The exact bytes of a model request, made the same way when sending and when explaining."""

import hashlib
import itertools
from dataclasses import dataclass
from functools import cached_property

import orjson

from freehold.ledger.events import Dialect, Json
from freehold.models import tokens
from freehold.models.apis import anthropic
from freehold.models.apis.grammar import calls_or_text, grammar_for
from freehold.models.apis.prompted import NOTE, STOP, with_note_in_text, with_tools_as_text

#: Where a message of Freehold's own keeps its reasoning, until the server's name for it is known.
REASONING = "freehold_reasoning"

_UNSEEN = {"type": "text", "text": "[An image, which this model cannot see.]"}


@dataclass(frozen=True)
class Request:
    messages: list[Json]
    tools: list[Json]
    options: Json
    dialect: Dialect
    #: The first words of the reply, which Freehold writes and the model continues.
    prefill: str = ""

    @property
    def prompted(self) -> bool:
        return self.dialect.prompted and bool(self.tools)

    @cached_property
    def body(self) -> bytes:
        if self.dialect.api == "anthropic":
            messages = map(with_note_in_text, self.messages)
            if not self.dialect.images:
                messages = map(without_images, messages)
            return orjson.dumps(anthropic.body_of(list(messages), self.tools, self.options))
        fields = self.options | {"stream": True, "stream_options": {"include_usage": True}}
        if self.dialect.api == "openai-platform" and "max_tokens" in fields:
            fields["max_completion_tokens"] = fields.pop("max_tokens")
        if self.prompted:
            fields = {"stop": [STOP]} | fields
            fields.pop("tool_choice", None)
            if self.dialect.grammar and fields.keys().isdisjoint(("response_format", "grammar")):
                if self.dialect.wording == "plain":
                    fields["grammar"] = grammar_for(self.tools)
                elif not self.thinks:
                    fields["grammar"] = calls_or_text(self.tools)
        return orjson.dumps(fields)[:-1] + b"," + self.prompt[1:]

    @property
    def thinks(self) -> bool:
        return bool(self.options.get("chat_template_kwargs", {}).get("enable_thinking"))

    @cached_property
    def prompt(self) -> bytes:
        """The part of the body that the model reads."""
        sees, wording = self.dialect.images, self.dialect.wording
        messages = [
            message if sees and REASONING not in message else self._in_dialect(message)
            for message in self.messages
        ]
        begun = [{"role": "assistant", "content": self.prefill}] if self.prefill else []
        if self.prompted or wording == "smollm3":
            written = with_tools_as_text(messages, self.tools, wording)
            return orjson.dumps({"messages": written + begun})
        messages = [with_note_in_text(m) if NOTE in m else m for m in messages] + begun
        if self.dialect.alternates:
            messages = _alternating(messages)
        return orjson.dumps(({"tools": self.tools} if self.tools else {}) | {"messages": messages})

    @cached_property
    def estimate(self) -> int:
        return tokens.estimate(self.prompt)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    def _in_dialect(self, message: Json) -> Json:
        if REASONING in message:
            message = anthropic.unsigned(message)
            reasoning = message.pop(REASONING)
            if self.dialect.reasoning_field:
                message[self.dialect.reasoning_field] = reasoning
        return message if self.dialect.images else without_images(message)


def _alternating(messages: list[Json]) -> list[Json]:
    """Put an assistant's turn between a tool's result and the image that follows it."""
    spaced = messages[:1]
    for before, message in itertools.pairwise(messages):
        if (before["role"], message["role"]) == ("tool", "user"):
            spaced.append({"role": "assistant", "content": "(Waiting for the image.)"})
        spaced.append(message)
    return spaced


def without_images(message: Json) -> Json:
    if not has_images(message):
        return message
    return message | {
        "content": [p if p["type"] == "text" else _UNSEEN for p in message["content"]]
    }


def has_images(message: Json) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and any(part["type"] != "text" for part in parts)


def images_in(message: Json) -> list[str]:
    parts = message["content"] if has_images(message) else []
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def content_of(text: str, images: list[str]) -> str | list[Json]:
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in images]
    return [{"type": "text", "text": text}, *parts] if images else text
