"""Arguments of the wrong type, results that come twice, and errors that say what to do."""

import json
from typing import Literal

import mcp_types as types
import pytest
from mcp.server import MCPServer
from pydantic import BaseModel

from tests.support.model import call, calls, use
from tests.support.serving import Serving, over_http

pytestmark = pytest.mark.xdist_group("conversion")


class Colour(BaseModel):
    warmth: int


def lamps():
    server = MCPServer("lamps", log_level=None)

    @server.tool()
    def dim(
        rooms: list[str],
        level: int,
        on: bool,
        scene: str,
        colour: Colour,
        fade: Literal["Slow", "Fast"],
        seconds: float = 1,
        until: str | None = "dawn",
    ) -> str:
        return "Dimmed."

    @server.tool()
    def manual() -> types.CallToolResult:
        text = types.TextContent(type="text", text="Press twice.")
        return types.CallToolResult(content=[text], structured_content={"content": text.text})

    for number in range(14):
        server.add_tool(lambda: "", name=f"bulb_{number}", description="Inspect a bulb.")
    return server


@pytest.fixture(scope="module")
def site(keep, install_for_module):
    serving = keep(Serving(lamps().streamable_http_app))
    return install_for_module(over_http("lamps", serving, 'read_only = ["manual"]')).start()


def test_arguments_are_converted_by_the_schema_before_policy_sees_them(site, model):
    written = {"rooms": "hall", "level": "12", "on": "True", "scene": 7, "fade": "slow"}
    script = model.script(
        use("lamps__dim", **written, colour='{"warmth": "3"}', seconds=None), "Ok"
    )
    user = site.user()
    waiting = user.ask(script)
    assert waiting["pending"][0]["arguments"] == {
        "rooms": ["hall"],
        "level": 12,
        "on": True,
        "scene": "7",
        "fade": "Slow",
        "colour": {"warmth": 3},
    }
    done = user.decide(waiting, "approve")
    assert script.results == ["Dimmed."]
    [change] = done["messages"][-1]["changes"]
    assert (change["kind"], change["action"]) == ("call", "done")
    assert change["name"].startswith("lamps: dim (rooms: ['hall'], level: 12")


def test_a_null_that_the_tool_takes_is_kept_and_nonsense_is_not_converted(site, model):
    given = {"rooms": '["a"]', "on": False, "scene": "", "colour": {"warmth": 1}, "fade": "Fast"}
    script = model.script(
        use("lamps__dim", **given, level="1,5"), use("lamps__dim", **given, level="2", until=None)
    )
    arguments = site.user().ask(script)["pending"][0]["arguments"]
    assert (arguments["rooms"], arguments["until"]) == (["a"], None)
    assert script.results[0].endswith('not of type "integer". Correct them and call it again.')


def test_a_built_in_tools_arguments_are_converted_too(site, model):
    script = model.script(
        calls(
            call("write_file", path=2030, content=12.5),
            call("read_file", path="2030", offset="1", find=None),
            call("library", action="LIST", shared="false"),
        ),
        "Done.",
    )
    site.user().ask(script)
    assert script.results == ["Wrote 4 bytes to 2030.", "2.5", "No file matches."]


def test_a_result_given_as_text_and_as_json_comes_once(site, model):
    script = model.script(use("lamps__manual"), "Done.")
    site.user().ask(script)
    assert script.results == ["Press twice."]


def test_find_tools_names_the_matches_that_it_leaves_out(site, model):
    script = model.script(use("find_tools", query="bulb"), "Done.")
    site.user().ask(script)
    *shown, more = script.results[0].splitlines()
    assert more.startswith("[8 more match. Look one up by its name or by other words: ")
    names = [json.loads(line)["name"] for line in shown] + more[:-1].split(": ")[1].split(", ")
    assert sorted(names) == sorted(f"lamps__bulb_{number}" for number in range(14))
