"""The body of a chat completion request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

from freehold.chats.completions import Completion
from freehold.ledger.events import Json, MemoryMode
from freehold.needs import Needs
from freehold.server.inputs import Name

_GRAMMAR_OPTIONS = ["grammar", "json_schema", "structured_outputs", "regex", "ebnf"]
_GRAMMAR_OPTIONS += ["guided_json", "guided_regex", "guided_choice", "guided_grammar"]
#: Options that ask for another kind of answer, each with what to send instead. An answer that
#: ignored one of them would look right and be wrong.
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
    # The model's server would fetch any other address, from inside the operator's network.
    url: str = Field(pattern="^data:image/")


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


class Function(_PassThrough):
    name: str


class OpenAiTool(_PassThrough):
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool = False


class GenerationOptions(BaseModel):
    """The options that reach the model. Others could reach other users' state in its server."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: str | list[str] | None = None
    max_tokens: Annotated[PositiveInt, Field(le=1 << 31)] | None = None
    reasoning_effort: str | None = None
    response_format: Json | None = None
    logit_bias: dict[str, float] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None


class CompletionRequest(GenerationOptions):
    model: Name
    messages: list[OpenAiMessage] = Field(min_length=1, max_length=10_000)
    tools: Annotated[list[OpenAiTool], Field(max_length=1000)] | None = None
    max_completion_tokens: Annotated[PositiveInt, Field(le=1 << 31)] | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    #: These two are Freehold's own, and apply when `model` names an agent.
    memory: MemoryMode = "write"
    needs: Needs = Needs()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported_options(cls, body: Any) -> Any:
        for name, advice in _REFUSED_OPTIONS.items():
            if isinstance(body, dict) and body.get(name) not in (None, [], "", "none", "auto"):
                raise ValueError(f"{name} is not supported. {advice}")
        return body

    @model_validator(mode="after")
    def _one_name_for_the_limit(self) -> Self:
        self.max_tokens = self.max_completion_tokens or self.max_tokens
        return self

    def completion(self) -> Completion:
        tools = [] if self.tool_choice == "none" else self.tools or []
        wanted = set(GenerationOptions.model_fields)
        if not tools:
            wanted -= {"tool_choice", "parallel_tool_calls"}
        return Completion(
            name=self.model,
            memory=self.memory,
            needs=self.needs,
            messages=[message.model_dump(exclude_unset=True) for message in self.messages],
            tools=[tool.model_dump() for tool in tools],
            options=self.model_dump(include=wanted, exclude_none=True),
        )
