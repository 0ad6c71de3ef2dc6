"""The bodies of Ollama's requests to chat and to generate."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Literal

import orjson
from pydantic import Field

from freehold.chats.completions import Completion
from freehold.ledger.events import Json
from freehold.server.clients.conversation import (
    Conversation,
    function_tool,
    image_part,
    schema_format,
    text_part,
)
from freehold.server.clients.request import (
    MAX_MESSAGES,
    MAX_TOOLS,
    ClientRequest,
    Lenient,
    SamplingOptions,
)

#: Ollama's images are bare base64, whose first characters show the format.
_IMAGE_TYPES = {"iVBOR": "png", "UklGR": "webp", "R0lG": "gif"}
#: These samplers are not passed on.
_OTHER_SAMPLERS = ("repeat_last_n", "typical_p", "tfs_z", "mirostat")
_REFUSED_FIELDS = {"logprobs": "Leave it out."}
_REFUSED_TO_GENERATE = _REFUSED_FIELDS | dict.fromkeys(
    ("raw", "template", "suffix", "context"), "Send messages to /ollama/api/chat instead."
)


class OllamaCalledFunction(Lenient):
    name: str
    arguments: Json = Field({})


class OllamaCall(Lenient):
    id: str = ""
    function: OllamaCalledFunction


class OllamaMessage(Lenient):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    thinking: str = ""
    images: list[str] = Field([])
    tool_calls: list[OllamaCall] = Field([])
    tool_name: str = ""
    tool_call_id: str = ""

    def parts(self) -> list[Json]:
        return [text_part(self.content), *(image_part(_address(data)) for data in self.images)]


def _address(data: str) -> str:
    kind = next((kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start)), "jpeg")
    return data if data.startswith("data:image/") else f"data:image/{kind};base64,{data}"


class OllamaFunction(Lenient):
    name: str
    description: str = ""
    parameters: Json | None = None


class OllamaTool(Lenient):
    function: OllamaFunction


class OllamaSampling(SamplingOptions):
    """The options that reach the model under the same names."""

    repeat_penalty: float | None = None
    stop: list[str] | None = None


class OllamaOptions(OllamaSampling, extra="allow"):
    #: Below 1, there is no limit.
    num_predict: Annotated[int, Field(le=1 << 31)] = -1


class OllamaRequest(ClientRequest):
    refused = _REFUSED_FIELDS

    stream: bool = True
    options: OllamaOptions = OllamaOptions()
    format: Literal["", "json"] | Json = ""
    think: bool | Literal["low", "medium", "high", "max"] | None = None

    @abstractmethod
    def conversation(self) -> list[OllamaMessage]:
        """Return the messages. With none, the client only wants the model loaded."""

    def functions(self) -> list[Json]:
        return []

    def ignored(self) -> list[str]:
        given = self.options.model_extra or {}
        return [f"options.{name}" for name in ("num_ctx", *_OTHER_SAMPLERS) if given.get(name)]

    def completion(self) -> Completion:
        options, messages = self.options, self.conversation()
        form = schema_format(self.format) if isinstance(self.format, dict) else None
        level = self.think if isinstance(self.think, str) else None
        asked = self._completion(
            _translated(messages),
            self.functions(),
            **options.model_dump(include=set(OllamaSampling.model_fields)),
            max_tokens=options.num_predict if options.num_predict > 0 else None,
            response_format={"type": "json_object"} if self.format == "json" else form,
            think=None if self.think is None else bool(self.think),
            reasoning_effort="high" if level == "max" else level,
        )
        return replace(asked, has_outside_text=any(said.role == "tool" for said in messages))


class OllamaChatRequest(OllamaRequest):
    messages: list[OllamaMessage] = Field([], max_length=MAX_MESSAGES)
    tools: list[OllamaTool] = Field([], max_length=MAX_TOOLS)

    def conversation(self) -> list[OllamaMessage]:
        return self.messages

    def functions(self) -> list[Json]:
        return [function_tool(**dict(tool.function)) for tool in self.tools]


class OllamaGenerateRequest(OllamaRequest):
    refused = _REFUSED_TO_GENERATE

    prompt: str = ""
    system: str = ""
    images: list[str] = Field([])

    def conversation(self) -> list[OllamaMessage]:
        system = OllamaMessage(role="system", content=self.system)
        user = OllamaMessage(role="user", content=self.prompt, images=self.images)
        return [system, user] if self.prompt or self.images else []


def _translated(messages: list[OllamaMessage]) -> list[Json]:
    conversation, count = Conversation(), 0
    unanswered: dict[str, str] = {}
    for message in messages:
        if message.role == "assistant":
            conversation.add_reasoning(message.thinking)
            conversation.add_answer(message.content)
            for call in message.tool_calls:
                # The same call must get the same id in each request, or no cache would hold.
                count += 1
                call_id, function = call.id or f"call{count:05}", call.function
                unanswered[call_id] = function.name
                conversation.add_call(
                    call_id, function.name, orjson.dumps(function.arguments).decode()
                )
        elif message.role == "tool":
            if answered := _call_of(message, unanswered):
                del unanswered[answered]
                conversation.add_result(answered, message.parts())
            else:
                # Home Assistant shortens a history by counting, and can cut off a result's call.
                conversation.add_user([text_part("A tool gave this result:"), *message.parts()])
        elif message.role == "user":
            unanswered.clear()
            conversation.add_user(message.parts())
        else:
            conversation.add_instructions(message.parts())
    return conversation.finish()


def _call_of(result: OllamaMessage, unanswered: dict[str, str]) -> str | None:
    """Find a result's call by its id, or else by its tool's name, or else by their order."""
    if result.tool_call_id in unanswered:
        return result.tool_call_id
    named = [call_id for call_id, name in unanswered.items() if name == result.tool_name]
    return next(iter(named or unanswered), None)
