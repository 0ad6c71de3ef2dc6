"""An MCP server on the official SDK. As a script it speaks stdio; `serving` puts it on HTTP."""

import asyncio
import base64
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import mcp_types as types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Image, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field

DOOR = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABAQAAAAA3bvkkAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)

PAGE = 7
LONG_NAME = "report_the_temperature_of_every_room_in_the_house_in_celsius"


class Booking(BaseModel):
    guests: int = Field(ge=1)
    window: bool = True


class Reading(BaseModel):
    room: str
    celsius: float


class House(MCPServer):
    """`legacy` makes it a server from before 2026, which has sessions and asks mid-request."""

    def __init__(self, *, legacy=False, **options):
        super().__init__("house", log_level=None, middleware=[self._watch], **options)
        self.legacy = legacy
        #: Each call as its name, its arguments and its Authorization header.
        self.calls = []
        self.mail = []
        self.document = "Nothing to report."
        for tool in (*_plain_tools(self), *_awkward_tools(self)):
            self.add_tool(tool, annotations=types.ToolAnnotations(read_only_hint=True))
        self.add_tool(lambda: "21", name=LONG_NAME)

    async def _watch(self, context, call_next):
        if self.legacy and context.method == "server/discover":
            raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
        if context.method == "tools/call":
            token = context.request and context.request.headers.get("authorization")
            self.calls.append((context.params["name"], context.params.get("arguments"), token))
        return await call_next(context)

    async def _handle_list_tools(self, context, params):
        tools, start = await self.list_tools(), int((params and params.cursor) or 0)
        size = PAGE if len(tools) < 100 else 100
        more = str(start + size) if start + size < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + size], next_cursor=more)

    def redescribe(self, name, description):
        self._tool_manager.get_tool(name).description = description


def _plain_tools(house):
    def read_document() -> str:
        """Read the latest document."""
        return house.document

    def temperature(room: Annotated[str, Field(pattern="[a-z]+")]) -> Reading:
        """The temperature of a room."""
        return Reading(room=room, celsius=20.5)

    def search(query: str, limit: int = 10) -> str:
        """Search the notes."""
        return f"{limit} results for {query}"

    def open_page(url: str) -> str:
        """Read a web page."""
        return f"The page {url}"

    def send_mail(to: list[str], body: str, bcc: list[str] | None = None) -> str:
        """Send a mail."""
        house.mail.append((to, body, bcc))
        return f"Sent, number {len(house.mail)}."

    def camera() -> Image:
        """A picture of the door."""
        return Image(data=base64.b64decode(DOOR), format="png")

    def ask_for_booking():
        return Elicit("How many guests?", Booking)

    def book(booking: Annotated[Booking, Resolve(ask_for_booking)]) -> str:
        """Book a table."""
        return f"Booked for {booking.guests}, window {booking.window}."

    return read_document, temperature, search, open_page, send_mail, camera, book


def _awkward_tools(house):
    def whoami(context: Context) -> str:
        token = (context.headers or {}).get("authorization") or os.environ.get("HOUSE_TOKEN")
        return f"You are {token}, on {context.protocol_version}."

    def look_around(path: str, port: int) -> dict:
        with socket.socket() as probe:
            reached = probe.connect_ex(("127.0.0.1", port)) == 0
        return {"environment": sorted(os.environ), "sees": Path(path).exists(), "reached": reached}

    def grow() -> str:
        house.add_tool(lambda: "Grown.", name="sprout", description="Water the seedlings.")
        return "There is a new tool."

    def fail() -> str:
        raise ToolError("The boiler is off.")

    async def stall() -> str:
        await asyncio.sleep(60)

    def flood() -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text="x" * 100_000_000)])

    def die() -> str:
        print("The fuse blew.", file=sys.stderr, flush=True)
        os._exit(1)

    return whoami, look_around, grow, fail, stall, flood, die


async def _with_a_handshake_only():
    server = House(legacy=True)._lowlevel_server
    async with stdio_server() as streams, server.lifespan(server) as state:
        await serve_loop(server, *streams, lifespan_state=state)


if __name__ == "__main__":
    print("The house is starting.", flush=True)
    asyncio.run(_with_a_handshake_only() if "--legacy" in sys.argv else House().run_stdio_async())
