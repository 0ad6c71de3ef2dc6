"""The blocks of which the messages in a request are made."""

import base64
from typing import Annotated, Literal

import orjson
from pydantic import Field

from freehold.ledger.events import Json
from freehold.server.clients.conversation import (
    Conversation,
    file_part,
    function_tool,
    image_part,
    text_part,
)
from freehold.server.clients.request import Lenient, Parts

#: A signature is this, followed by any reasoning that the client asked not to be shown.
_SIGNATURE = "freehold:"


def signature_for(hidden: str) -> str:
    return _SIGNATURE + base64.b64encode(hidden.encode()).decode()


class AnthropicTool(Lenient):
    #: Any other type is a tool that Anthropic defines or hosts.
    type: str = Field("custom", pattern=r"^[a-z0-9_]{1,64}$")
    name: str
    description: str = ""
    input_schema: Json | None = None
    #: The model is offered it only once a message refers to it.
    defer_loading: bool = False

    def as_function(self) -> Json:
        return function_tool(self.name, self.description, self.input_schema)


class TextBlock(Lenient):
    type: Literal["text"]
    text: str

    def parts(self) -> list[Json]:
        return [text_part(self.text)]


class Base64Source(Lenient):
    type: Literal["base64"]
    media_type: str = Field(pattern=r"^[\w.+-]+/[\w.+-]+$")
    data: str

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class ImageSource(Base64Source):
    media_type: str = Field(pattern=r"^image/[\w.+-]+$")


class ImageBlock(Lenient):
    type: Literal["image"]
    source: ImageSource

    def parts(self) -> list[Json]:
        return [image_part(self.source.address)]


class TextSource(Lenient):
    type: Literal["text"]
    data: str


class BlocksSource(Lenient):
    type: Literal["content"]
    content: Parts[TextBlock | ImageBlock]


class DocumentBlock(Lenient):
    type: Literal["document"]
    source: Annotated[Base64Source | TextSource | BlocksSource, Field(discriminator="type")]
    title: str = ""
    context: str = ""

    def parts(self) -> list[Json]:
        about = [text_part(text) for text in (self.title, self.context) if text]
        if isinstance(self.source, Base64Source):
            return [*about, file_part("document.pdf", self.source.address)]
        if isinstance(self.source, TextSource):
            return [*about, text_part(self.source.data)]
        return about + [part for block in self.source.content for part in block.parts()]


class SearchResultBlock(Lenient):
    type: Literal["search_result"]
    title: str
    source: str
    content: list[TextBlock]

    def parts(self) -> list[Json]:
        lines = [f"{self.title} ({self.source})", *(block.text for block in self.content)]
        return [text_part("\n".join(lines))]


class ToolReferenceBlock(Lenient):
    type: Literal["tool_reference"]
    tool_name: str

    def parts(self) -> list[Json]:
        return [text_part(f"The tool {self.tool_name} can now be called.")]


class ToolResultBlock(Lenient):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Parts[
        TextBlock | ImageBlock | DocumentBlock | SearchResultBlock | ToolReferenceBlock
    ] = Field([])
    is_error: bool = False

    def parts(self) -> list[Json]:
        failed = [text_part("The call failed.")] if self.is_error else []
        return failed + [part for block in self.content for part in block.parts()]


class ToolUseBlock(Lenient):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json = Field({})


class ThinkingBlock(Lenient):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""

    @property
    def reasoning(self) -> str:
        if self.thinking or not self.signature.startswith(_SIGNATURE):
            return self.thinking
        try:
            return base64.b64decode(self.signature.removeprefix(_SIGNATURE)).decode()
        except ValueError:
            return ""


class ChangedTool(Lenient):
    type: Literal["tool_reference", "tool_definition"]
    name: str = ""
    definition: AnthropicTool | None = None


class ToolChangeBlock(Lenient):
    type: Literal["tool_addition", "tool_removal"]
    tool: ChangedTool


class AnthropicMessage(Lenient):
    role: Literal["system", "user", "assistant"]
    content: Parts[
        TextBlock
        | ImageBlock
        | DocumentBlock
        | SearchResultBlock
        | ToolResultBlock
        | ToolUseBlock
        | ThinkingBlock
        | ToolChangeBlock
    ]

    def add_to(self, conversation: Conversation) -> None:
        for block in self.content:
            match block:
                case ToolChangeBlock():
                    pass  # It changes the request's tools, and says nothing.
                case ToolResultBlock():
                    conversation.add_result(block.tool_use_id, block.parts())
                case ToolUseBlock():
                    conversation.add_call(block.id, block.name, orjson.dumps(block.input).decode())
                case ThinkingBlock():
                    conversation.add_reasoning(block.reasoning)
                case TextBlock() if self.role == "assistant":
                    conversation.add_answer(block.text)
                case TextBlock() if self.role == "system":
                    conversation.add_instructions(block.parts())
                case _:
                    conversation.add_user(block.parts())
