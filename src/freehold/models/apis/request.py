"""The exact bytes of a model request, made the same way when sending and when explaining."""

import hashlib
import itertools
from dataclasses import dataclass
from functools import cached_property

import orjson

from freehold.ledger.events import Dialect, Json
from freehold.models import tokens
from freehold.models.apis.api import SIGNED, unsigned
from freehold.models.apis.prompted import with_note_in_text, with_tools_as_text
from freehold.models.apis.signatures import with_signatures
from freehold.models.apis.table import APIS

#: The key under which a message keeps its reasoning, until the server's name for it is known.
REASONING = "freehold_reasoning"

_UNSEEN = {"type": "text", "text": "[An image, which this model cannot see.]"}


@dataclass(frozen=True)
class Request:
    #: Messages, tools and options are kept in OpenAI's form, whichever API they are sent through.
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
        return APIS[self.dialect.api].body(self)

    @property
    def thinks(self) -> bool:
        return bool(self.options.get("chat_template_kwargs", {}).get("enable_thinking"))

    @property
    def plain_messages(self) -> list[Json]:
        """The messages with Freehold's notes in their text, and no image that cannot be seen."""
        messages = [with_note_in_text(message) for message in self.messages]
        return messages if self.dialect.images else [*map(without_images, messages)]

    @cached_property
    def prompt(self) -> bytes:
        """What the model reads, as JSON in OpenAI's form. Tokens are estimated from it."""
        wording, is_usual = (
            self.dialect.wording,
            self.dialect.images and not self.dialect.calls_need,
        )
        messages = [
            message if is_usual and REASONING not in message else self._in_dialect(message)
            for message in self.messages
        ]
        begun = [{"role": "assistant", "content": self.prefill}] if self.prefill else []
        if self.prompted or wording == "smollm3":
            written = with_tools_as_text(messages, self.tools, wording)
            return orjson.dumps({"messages": written + begun})
        messages = [*map(with_note_in_text, messages), *begun]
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
        dialect, has_calls = self.dialect, bool(message.get("tool_calls"))
        signed = message.get(SIGNED, {}).get(self.options.get("model"), [])
        if REASONING in message:
            message = unsigned(message)
            reasoning = message.pop(REASONING)
            if dialect.reasoning_field and (dialect.reasoning_of == "all" or has_calls):
                message[dialect.reasoning_field] = reasoning
        if has_calls and dialect.calls_need == "reasoning":
            message = {"reasoning_content": ""} | message
        message = with_signatures(message, signed, required=dialect.calls_need == "signature")
        return message if dialect.images else without_images(message)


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
