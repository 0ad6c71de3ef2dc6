"""The body of a chat completion request."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from freehold.chats.completions import Completion
from freehold.ledger.events import Json
from freehold.server.clients.request import (
    MAX_MESSAGES,
    MAX_TOOLS,
    ClientRequest,
    ImageAddress,
    Lenient,
    SamplingOptions,
    TokenLimit,
)

_GRAMMAR_OPTIONS = ["grammar", "json_schema", "structured_outputs", "regex", "ebnf"]
_GRAMMAR_OPTIONS += ["guided_json", "guided_regex", "guided_choice", "guided_grammar"]
_REFUSED_OPTIONS = {
    "functions": "Send tools instead.",
    "function_call": "Send tool_choice instead.",
    "audio": "Send the answer to /v1/audio/speech instead.",
    "web_search_options": "Name an agent as the model instead.",
    **dict.fromkeys(_GRAMMAR_OPTIONS, "Send response_format instead."),
}


class _PassThrough(BaseModel, extra="allow"):
    """A part of the request whose unknown fields are passed to the model unchanged."""


class TextPart(_PassThrough):
    type: Literal["text"]
    text: str


class ImageUrl(_PassThrough):
    url: ImageAddress


class ImagePart(_PassThrough):
    type: Literal["image_url"]
    image_url: ImageUrl


class CalledFunction(_PassThrough):
    name: str
    arguments: str


class OpenAiToolCall(_PassThrough):
    function: CalledFunction


class OpenAiMessage(_PassThrough):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[TextPart | ImagePart, Field(discriminator="type")]] | None = None
    tool_calls: list[OpenAiToolCall] | None = None

    @field_validator("role")
    @classmethod
    def _developer_as_system(cls, role: str) -> str:
        # Ollama drops a developer's message, and many templates refuse one.
        return "system" if role == "developer" else role


class Function(_PassThrough):
    name: str


class OpenAiTool(_PassThrough):
    function: Function


class StreamOptions(Lenient):
    include_usage: bool = False


class GenerationOptions(SamplingOptions):
    """The options that reach the model. Others could reach other users' state in its server."""

    stop: str | list[str] | None = None
    max_tokens: TokenLimit | None = None
    reasoning_effort: str | None = None
    response_format: Json | None = None
    logit_bias: dict[str, float] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None


class CompletionRequest(ClientRequest, GenerationOptions):
    refused = _REFUSED_OPTIONS

    messages: list[OpenAiMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    tools: list[OpenAiTool] = Field([], max_length=MAX_TOOLS)
    max_completion_tokens: TokenLimit | None = None
    stream_options: StreamOptions = StreamOptions()
    n: Literal[1] = 1
    logprobs: Literal[False] = False

    @field_validator("max_tokens", "max_completion_tokens", mode="before")
    @classmethod
    def _minus_one_as_no_limit(cls, limit: Any) -> Any:
        return None if limit == -1 else limit  # As llama-server and LM Studio take it.

    def completion(self) -> Completion:
        options = self.model_dump(include=set(GenerationOptions.model_fields))
        options["max_tokens"] = self.max_completion_tokens or self.max_tokens
        if self.reasoning_effort:
            options["think"] = self.reasoning_effort != "none"
        messages = [message.model_dump(exclude_unset=True) for message in self.messages]
        return self._completion(messages, [tool.model_dump() for tool in self.tools], **options)
