"""The body of a request to the Responses API."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BeforeValidator, Field, field_validator, model_validator

from freehold.chats.completions import Completion
from freehold.ledger.events import Json
from freehold.server.clients.conversation import (
    Conversation,
    file_part,
    function_tool,
    image_part,
    only_tools,
    schema_format,
    text_part,
)
from freehold.server.clients.request import (
    MAX_MESSAGES,
    MAX_TOOLS,
    ClientRequest,
    ImageAddress,
    Lenient,
    Parts,
    TokenLimit,
)

_NOT_STORED = "Send the whole conversation as input, with store: false."
_REFUSED_FIELDS = {
    "previous_response_id": _NOT_STORED,
    "conversation": _NOT_STORED,
    "prompt": "Send its text as instructions.",
    "background": "Ask for a stream instead.",
    "top_logprobs": "Leave it out.",
    "moderation": "Leave it out.",
}
#: The one argument of a function that stands for a custom tool, whose input is free text.
CUSTOM_INPUT = "input"


class InputText(Lenient):
    type: Literal["text", "input_text", "output_text", "summary_text", "reasoning_text"]
    text: str

    def part(self) -> Json:
        return text_part(self.text)


class InputRefusal(Lenient):
    type: Literal["refusal"]
    refusal: str

    def part(self) -> Json:
        return text_part(self.refusal)


class InputImage(Lenient):
    type: Literal["input_image"]
    image_url: ImageAddress

    def part(self) -> Json:
        return image_part(self.image_url)


class InputFile(Lenient):
    type: Literal["input_file"]
    filename: str = "file"
    file_data: str

    def part(self) -> Json:
        is_address = self.file_data.startswith("data:")
        return file_part(self.filename, ("" if is_address else "data:;base64,") + self.file_data)


InputParts = Parts[InputText | InputRefusal | InputImage | InputFile]


class MessageItem(Lenient):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: InputParts

    def add_to(self, conversation: Conversation) -> None:
        parts = [content.part() for content in self.content]
        if self.role == "assistant":
            conversation.add_answer("".join(part.get("text", "") for part in parts))
        elif self.role == "user":
            conversation.add_user(parts)
        else:
            conversation.add_instructions(parts)


class ReasoningItem(Lenient):
    type: Literal["reasoning"]
    summary: list[InputText] = Field([])
    content: list[InputText] = Field([])

    def add_to(self, conversation: Conversation) -> None:
        conversation.add_reasoning("".join(part.text for part in self.content or self.summary))


class CallItem(Lenient):
    type: Literal["function_call", "custom_tool_call"]
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = "{}"
    input: str = ""

    def add_to(self, conversation: Conversation) -> None:
        arguments = self.arguments
        if self.type == "custom_tool_call":
            arguments = orjson.dumps({CUSTOM_INPUT: self.input}).decode()
        conversation.add_call(self.call_id, _flat_name(self.namespace, self.name), arguments)


class CallOutputItem(Lenient):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: InputParts

    def add_to(self, conversation: Conversation) -> None:
        conversation.add_result(self.call_id, [content.part() for content in self.output])


class SearchItem(Lenient):
    """A search that another provider made earlier in the conversation. It holds no results."""

    type: Literal["web_search_call"]


def _typed(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "item_reference":
        raise ValueError(f"references to stored items are not supported. {_NOT_STORED}")
    return item | {"type": kind}


InputItem = Annotated[
    MessageItem | ReasoningItem | CallItem | CallOutputItem | SearchItem,
    Field(discriminator="type"),
    BeforeValidator(_typed),
]


class CustomFormat(Lenient):
    syntax: str = ""
    definition: str = ""


class ResponsesFunction(Lenient):
    type: str = Field(pattern=r"^[a-z0-9_]{1,64}$")
    name: str = ""
    description: str = ""
    parameters: Json | None = None
    format: CustomFormat = CustomFormat()

    @property
    def is_the_clients(self) -> bool:
        """Whether the client runs it. Other types are tools that OpenAI defines or hosts."""
        return self.type in ("function", "custom")

    @model_validator(mode="after")
    def _require_name(self) -> Self:
        if self.is_the_clients and not self.name:
            raise ValueError("a tool needs a name, beside its type")
        return self

    def as_function(self, name: str) -> Json:
        if self.type == "function":
            return function_tool(name, self.description, self.parameters)
        text = {"type": "string"}
        if grammar := self.format.definition:
            text["description"] = f"It must follow this {self.format.syntax} grammar:\n{grammar}"
        schema = {"type": "object", "properties": {CUSTOM_INPUT: text}, "required": [CUSTOM_INPUT]}
        return function_tool(name, self.description, schema)


class ResponsesTool(ResponsesFunction):
    #: The members of a namespace.
    tools: list[ResponsesFunction] = Field([], max_length=MAX_TOOLS)


@dataclass(frozen=True)
class Declared:
    namespace: str | None
    tool: ResponsesFunction


class NamedChoice(Lenient):
    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class AllowedChoice(Lenient):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[NamedChoice]


class TextFormat(Lenient):
    type: Literal["text", "json_object", "json_schema"] = "text"
    name: str = "answer"
    json_schema: Json = Field({}, alias="schema")
    strict: bool = False

    def response_format(self) -> Json | None:
        if self.type == "json_schema":
            return schema_format(self.json_schema, self.name, strict=self.strict)
        return None if self.type == "text" else {"type": self.type}


class TextOptions(Lenient):
    format: TextFormat = TextFormat()
    verbosity: str | None = None


class ReasoningOptions(Lenient):
    effort: str | None = None


class ResponsesRequest(ClientRequest):
    refused = _REFUSED_FIELDS

    input: list[InputItem] = Field(max_length=MAX_MESSAGES)
    instructions: str = ""
    tools: list[ResponsesTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Literal["auto", "none", "required"] | NamedChoice | AllowedChoice = "auto"
    parallel_tool_calls: bool = True
    max_output_tokens: TokenLimit | None = None
    temperature: float | None = None
    top_p: float | None = None
    text: TextOptions = TextOptions()
    reasoning: ReasoningOptions = ReasoningOptions()
    truncation: Literal["auto", "disabled"] = "disabled"
    context_management: Any = None

    @field_validator("input", mode="before")
    @classmethod
    def _text_as_message(cls, given: Any) -> Any:
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        # Codex always lists web_search beside its own tools, and works without it.
        if self.tools and not self.declared:
            raise ValueError(
                f"tools: {self.tools[0].type} is not supported. Name an agent as the model instead"
            )
        if len(self.declared) > MAX_TOOLS:
            raise ValueError(f"tools: there can be at most {MAX_TOOLS}")
        return self

    @cached_property
    def declared(self) -> dict[str, Declared]:
        """The client's own tools, by the names under which the model sees them."""
        return {
            _flat_name(one.namespace, one.tool.name): one
            for one in self._all_tools()
            if one.tool.is_the_clients
        }

    def ignored(self) -> list[str]:
        hosted = [one.tool.type for one in self._all_tools() if not one.tool.is_the_clients]
        others = {
            "text.verbosity": self.text.verbosity,
            "truncation": self.truncation == "auto",
            "context_management": self.context_management,
        }
        return hosted[:20] + [name for name, value in others.items() if value]

    def completion(self) -> Completion:
        conversation = Conversation()
        conversation.add_instructions([text_part(self.instructions)])
        for item in self.input:
            if not isinstance(item, SearchItem):
                item.add_to(conversation)
        tools, choice = self._chosen_tools()
        effort = self.reasoning.effort
        asked = self._completion(
            conversation.finish(),
            tools,
            tool_choice=None if choice == "auto" else choice,
            parallel_tool_calls=None if self.parallel_tool_calls else False,
            max_tokens=self.max_output_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            response_format=self.text.format.response_format(),
            think=effort != "none" if effort else None,
            reasoning_effort=None if effort == "none" else effort,
        )
        messages = (item for item in self.input if isinstance(item, MessageItem))
        found = (isinstance(part, InputFile) for message in messages for part in message.content)
        return replace(asked, has_outside_text=any(found))

    def _all_tools(self) -> Iterator[Declared]:
        for tool in self.tools:
            if tool.type == "namespace":
                yield from (Declared(tool.name, member) for member in tool.tools)
            else:
                yield Declared(None, tool)

    def _chosen_tools(self) -> tuple[list[Json], str]:
        tools = [one.tool.as_function(name) for name, one in self.declared.items()]
        choice = self.tool_choice
        if isinstance(choice, str):
            return tools, choice
        if isinstance(choice, NamedChoice):
            choice = AllowedChoice(type="allowed_tools", mode="required", tools=[choice])
        names = [_flat_name(named.namespace, named.name) for named in choice.tools]
        return only_tools(tools, names), choice.mode


def _flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name
