"""Answer one MCP request. There are no sessions, so a restart loses nothing."""

import logging
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, ValidationError
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from freehold.app import App
from freehold.errors import FreeholdError, describe
from freehold.runs.decisions import Principal
from freehold.server.mcp import stores, tasks
from freehold.server.mcp.tool import McpTool
from freehold.server.requests import MAX_BODY_BYTES

TOOLS = tasks.TOOLS | stores.TOOLS

# The SDK logs requests that it cannot parse, and those can be private.
logging.getLogger("mcp").setLevel(logging.CRITICAL)
log = logging.getLogger(__name__)


async def answer(app: App, person: Principal, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["method"] != "POST":
        return await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
    offered = {name: tool for name, tool in TOOLS.items() if person.may(tool.scope)}

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_declare(name, tool) for name, tool in offered.items()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name}.")
        if params.name not in offered:
            return _result(f"This key lacks the scope {TOOLS[params.name].scope}.", failed=True)
        try:
            tool = offered[params.name].model_validate(params.arguments or {})
        except ValidationError as error:
            return _result(f"Invalid arguments: {describe(error.errors())}.", failed=True)
        try:
            return _result(await tool.run(app, person))
        except FreeholdError as error:
            return _result(str(error), failed=True)
        except Exception:
            log.exception("%s met an internal error; see freehold.log.", params.name)
            return _result("Freehold met an internal error.", failed=True)

    server = Server(
        "Freehold",
        version=version("freehold"),
        instructions=tasks.INSTRUCTIONS if person.may("tasks") else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    manager = StreamableHTTPSessionManager(
        server, stateless=True, max_request_body_size=MAX_BODY_BYTES
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    return None


def _declare(name: str, tool: type[McpTool]) -> types.Tool:
    schema = tool.model_json_schema()
    return types.Tool(
        name=name,
        description=" ".join(schema.pop("description").split()),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=tool.reads, open_world_hint=False),
    )


def _result(value: BaseModel | str, *, failed: bool = False) -> types.CallToolResult:
    if isinstance(value, str):
        return types.CallToolResult(content=[types.TextContent(text=value)], is_error=failed)
    return types.CallToolResult(
        content=[types.TextContent(text=value.model_dump_json(exclude_defaults=True))],
        structured_content=value.model_dump(mode="json"),
    )
