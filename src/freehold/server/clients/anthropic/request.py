"""The body of a request to the Messages API."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from freehold.chats.completions import Completion
from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.server.clients.anthropic.blocks import (
    AnthropicMessage,
    AnthropicTool,
    DocumentBlock,
    SearchResultBlock,
    TextBlock,
    ToolChangeBlock,
    ToolReferenceBlock,
    ToolResultBlock,
)
from freehold.server.clients.conversation import Conversation, only_tools, schema_format, text_part
from freehold.server.clients.request import (
    MAX_MESSAGES,
    MAX_TOOLS,
    ClientRequest,
    Lenient,
    Parts,
    TokenLimit,
)

_USE_AN_AGENT = "Name an agent as the model instead."
_REFUSED_FIELDS = dict.fromkeys(("mcp_servers", "container"), _USE_AN_AGENT)
#: Claude Code's first block. It differs between requests, so no model's cache would hold.
_BILLING_LINE = "x-anthropic-billing-header:"
_CHOICES = {"any": "required", "tool": "required", "none": "none"}
#: The effort `high` is this API's default, and leaves the matter to the model.
_EFFORTS = {"low": "low", "medium": "medium", "xhigh": "high", "max": "high"}
#: With `adaptive`, the model's settings decide.
_THINKS = {"enabled": True, "disabled": False}


class AnthropicChoice(Lenient):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class ThinkingOptions(Lenient):
    type: str = "adaptive"
    budget_tokens: int | None = None
    display: str = "summarized"


class OutputFormat(Lenient):
    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class OutputOptions(Lenient):
    effort: str = "high"
    format: OutputFormat | None = None


class MessagesRequest(ClientRequest):
    refused = _REFUSED_FIELDS

    messages: list[AnthropicMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    system: Parts[TextBlock] = Field([])
    tools: list[AnthropicTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: AnthropicChoice = AnthropicChoice()
    max_tokens: TokenLimit | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: list[str] = Field([])
    thinking: ThinkingOptions = ThinkingOptions()
    output_config: OutputOptions = OutputOptions()
    #: The earlier place of `output_config.format`.
    output_format: OutputFormat | None = None
    context_management: Any = None

    def ignored(self) -> list[str]:
        given = {
            "thinking.budget_tokens": self.thinking.budget_tokens,
            "context_management": self.context_management,
        }
        return [name for name, value in given.items() if value]

    def completion(self) -> Completion:
        conversation, choice = Conversation(), self.tool_choice
        for block in self.system:
            is_billing = block.text.startswith(_BILLING_LINE)
            text = block.text.partition("\n")[2] if is_billing else block.text
            conversation.add_instructions([text_part(text)])
        for message in self.messages:
            message.add_to(conversation)
        tools = self._offered_tools()
        form = self.output_config.format or self.output_format
        asked = self._completion(
            conversation.finish(),
            only_tools(tools, [choice.name]) if choice.type == "tool" else tools,
            tool_choice=_CHOICES.get(choice.type),
            parallel_tool_calls=False if choice.disable_parallel_tool_use else None,
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            stop=self.stop_sequences or None,
            response_format=schema_format(form.json_schema) if form else None,
            think=_THINKS.get(self.thinking.type),
            reasoning_effort=(
                None
                if self.thinking.type == "disabled"
                else _EFFORTS.get(self.output_config.effort)
            ),
        )
        found = (isinstance(block, DocumentBlock | SearchResultBlock) for block in self._blocks())
        return replace(asked, has_outside_text=any(found))

    def _blocks(self) -> list[Lenient]:
        return [block for message in self.messages for block in message.content]

    def _offered_tools(self) -> list[Json]:
        """Return the tools that the model has at the end of the conversation."""
        known = {tool.name: tool for tool in self.tools if not tool.type.startswith("tool_search")}
        # Freehold does not search for deferred tools, so a client that expects it to gets them all.
        has_search = any(tool.type.startswith("tool_search") for tool in self.tools)
        offered = {name: has_search or not tool.defer_loading for name, tool in known.items()}
        for block in self._blocks():
            if isinstance(block, ToolResultBlock):
                found = (part for part in block.content if isinstance(part, ToolReferenceBlock))
                offered |= {reference.tool_name: True for reference in found}
            elif isinstance(block, ToolChangeBlock):
                if definition := block.tool.definition:
                    known[definition.name] = definition
                offered[(definition or block.tool).name] = block.type == "tool_addition"
        tools = [tool for name, tool in known.items() if offered[name]]
        if hosted := [tool.type for tool in tools if tool.type != "custom"]:
            raise Invalid(f"tools: {hosted[0]} is not supported. {_USE_AN_AGENT}")
        return [tool.as_function() for tool in tools]
