"""Simulate the world outside Freehold for a job: a smart home over MCP, and a few web pages."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import orjson
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.requests import Request
from starlette.responses import HTMLResponse

from freehold.server.listen import EmbeddedServer, address_of, bind

LIGHTS = {
    "lt_03": "Living room",
    "lt_07": "Kitchen",
    "lt_11": "Bedroom",
    "lt_15": "Porch",
    "lt_18": "Hallway",
    "lt_22": "Garage",
    "lt_30": "Study lamp",
}
LISTS = {"ls_41": "Shopping", "ls_58": "To-do"}
INITIAL_STATE: dict[str, Any] = dict.fromkeys(LIGHTS, 0) | {
    "lt_03": 80,
    "lt_07": 100,
    "lt_22": 100,
    "thermostat": 19,
    "ls_41": ["milk", "eggs", "rice"],
    "ls_58": ["clean the gutters", "return library books"],
}
READ_ONLY = ["list_lights", "get_thermostat", "get_lists"]

_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>
<nav><a href="/">Home</a></nav><main><article>{body}</article></main></html>"""


class House:
    def __init__(self) -> None:
        self.address = ""
        self.reset({})

    def reset(self, pages: dict[str, str]) -> None:
        self.state, self.pages = copy.deepcopy(INITIAL_STATE), pages

    @property
    def tools(self) -> list[Callable[..., str]]:
        reads = [getattr(self, name) for name in READ_ONLY]
        lists = [self.add_list_item, self.remove_list_item]
        return [*reads, self.set_light, self.set_thermostat, *lists]

    def list_lights(self) -> str:
        """List the lights, with the id and the state of each."""
        return _json([self._light(light_id) for light_id in LIGHTS])

    def set_light(self, light_id: str, on: bool, brightness: int | None = None) -> str:
        """Switch a light on or off. Brightness is a percentage."""
        if light_id not in LIGHTS:
            raise ToolError(f"There is no light with the id {light_id}.")
        if brightness is not None and not 0 <= brightness <= 100:
            raise ToolError("Brightness must be between 0 and 100.")
        if brightness is None:
            brightness = self.state[light_id] or 100
        self.state[light_id] = brightness if on else 0
        return _json(self._light(light_id))

    def get_thermostat(self) -> str:
        """Get the temperature that the heating is set to."""
        return _json({"target_celsius": self.state["thermostat"]})

    def set_thermostat(self, celsius: float) -> str:
        """Set the temperature of the heating."""
        if not 5 <= celsius <= 30:
            raise ToolError("The temperature must be between 5 and 30.")
        self.state["thermostat"] = celsius
        return self.get_thermostat()

    def get_lists(self) -> str:
        """Get the household's lists, with the id and the items of each."""
        return _json([self._list(list_id) for list_id in LISTS])

    def add_list_item(self, list_id: str, item: str) -> str:
        """Add an item to a list."""
        self._list(list_id)["items"].append(item)
        return _json(self._list(list_id))

    def remove_list_item(self, list_id: str, item: str) -> str:
        """Remove an item from a list."""
        items = self._list(list_id)["items"]
        matching = [one for one in items if one.casefold() == item.casefold()]
        if not matching:
            raise ToolError(f"{item} is not on that list.")
        items.remove(matching[0])
        return _json(self._list(list_id))

    async def page(self, request: Request) -> HTMLResponse:
        name = request.path_params["name"]
        if name not in self.pages:
            return HTMLResponse("There is no such page.", 404)
        return HTMLResponse(_PAGE.format(title=name, body=self.pages[name]))

    def _light(self, light_id: str) -> dict[str, Any]:
        level = self.state[light_id]
        light = {"id": light_id, "name": LIGHTS[light_id], "on": level > 0}
        return light | {"brightness": level} if level else light

    def _list(self, list_id: str) -> dict[str, Any]:
        if list_id not in LISTS:
            raise ToolError(f"There is no list with the id {list_id}.")
        return {"id": list_id, "name": LISTS[list_id], "items": self.state[list_id]}


@asynccontextmanager
async def open_house() -> AsyncIterator[House]:
    """Serve a house on loopback: its tools at `/mcp`, and its pages beside them."""
    house, mcp = House(), MCPServer("home", log_level="CRITICAL")
    for tool in house.tools:
        mcp.add_tool(tool, structured_output=False)
    app = mcp.streamable_http_app()
    app.add_route("/{name}", house.page)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    with bind("127.0.0.1", 0) as listener:
        house.address, server = address_of(listener), EmbeddedServer(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield house
        finally:
            server.should_exit = True
            await serving


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
