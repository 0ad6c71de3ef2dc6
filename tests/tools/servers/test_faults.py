import asyncio
import json

import pytest
from starlette.responses import Response

from tests.support.house import House
from tests.support.model import use
from tests.support.serving import Serving, over_http

pytestmark = pytest.mark.xdist_group("faults")


class Faulty:
    """Stands in front of a real server, and answers its calls badly."""

    def __init__(self):
        self.house, self.instead, self.hangs, self.spoils = House(), None, False, b"tools/call"
        self._app = self.house.streamable_http_app()

    async def __call__(self, scope, receive, send):
        method = dict(scope.get("headers", [])).get(b"mcp-method")
        if self.hangs and method:
            await asyncio.sleep(30)
        await (self.instead if self.instead and method == self.spoils else self._app)(
            scope, receive, send
        )


@pytest.fixture(scope="module")
def faulty():
    return Faulty()


@pytest.fixture(scope="module")
def site(install_for_module, keep, faulty):
    served, many = keep(Serving(lambda: faulty)), House()
    for number in range(500):
        many.add_tool(lambda amount=1: "Done.", name=f"tool_{number}", description=f"Job {number}.")
    many.redescribe("tool_321", "Defrost the freezer.")
    return install_for_module(
        over_http("house", served, 'timeout = 2\nread_only = ["read_*"]')
        + over_http("slow", served, 'timeout = 2\nread_only = ["stall"]')
        + over_http("many", keep(Serving(many.streamable_http_app)), "").replace("members", "many")
        + '[mcp.broken]\ncommand = ["bash", "-c", "echo no such module >&2"]\ngroups = ["broken"]\n'
        + '[mcp.absent]\ncommand = ["no-such-program"]\ngroups = ["broken"]\n'
    ).start()


def test_a_timeout_is_an_error_for_a_read_and_an_unknown_outcome_otherwise(site, model, faulty):
    script, user = model.script(use("slow__stall"), use("house__stall"), "Done."), site.user()
    run = user.decide(user.ask(script), "approve")
    assert script.results == ["It gave no answer in 2 seconds. Try once more, or tell the user."]
    assert run["pending"][0]["kind"] == "unknown_outcome"
    assert run["pending"][0]["reason"].startswith("It gave no answer in 2 seconds.")
    assert user.decide(run, "happened")["state"] == "done"
    assert [name for name, *_ in faulty.house.calls].count("stall") == 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Response(b"\xff<html>", media_type="application/json"), "not MCP"),
        (Response(b"<html>", media_type="text/html"), "text/html"),
        (Response(b"data: nonsense\n\n", media_type="text/event-stream"), "house"),
        (Response(b"", 500), "error response"),
        (
            Response(b"x", headers={"content-encoding": "gzip"}, media_type="application/json"),
            "compressed",
        ),
    ],
)
def test_garbage_fails_the_call_and_the_next_one_works(site, model, faulty, reply, message):
    def mend(request):
        faulty.instead = None
        return use("house__read_document")

    faulty.instead, script = reply, model.script(use("house__read_document"), mend, "Done.")
    site.user().ask(script)
    assert message in script.results[0]
    assert script.results[1] == "Nothing to report."


def test_a_slightly_irregular_list_is_still_used(site, faulty):
    async def irregular(scope, receive, send):
        tools = [{"name": "bare", "inputSchema": {}, "description": "Cut \ud83d"}]
        result = {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        reply = {
            "jsonrpc": "2.0",
            "id": json.loads((await receive())["body"])["id"],
            "result": result,
        }
        await Response(json.dumps(reply), media_type="application/json")(scope, receive, send)

    faulty.instead, faulty.spoils = irregular, b"tools/list"
    house, _ = site.user().read("/api/tool-servers")["items"]
    faulty.instead, faulty.spoils = None, b"tools/call"
    assert [(t["name"], t["description"]) for t in house["tools"]] == [
        ("house__bare", "Cut \ufffd")
    ]


def test_a_proxy_that_lost_an_outward_request_leaves_an_unknown_outcome(site, model, faulty):
    user = site.user()
    run = user.ask(model.script(use("house__grow"), "Done."))
    faulty.instead = Response(b"", 504)
    run, faulty.instead = user.decide(run, "approve"), None
    assert run["pending"][0]["kind"] == "unknown_outcome"


def test_a_server_that_hangs_or_cannot_start_is_named_and_holds_nothing_up(site, model, faulty):
    script = model.script(use("find_tools", query="defrost"), "Done.")
    faulty.hangs = True
    try:
        site.user("members", "broken", "many").ask(script)
    finally:
        faulty.hangs = False
    assert "many__tool_321" in script.results[0]
    assert "did not list its tools in 2 seconds" in script.results[0]
    assert "no such module" not in script.results[0]
    problems = str(site.user("broken").read("/api/tool-servers"))
    assert "no such module" in problems
    assert "no-such-program was not found" in problems


def test_500_tools_leave_the_prompt_small_and_policy_sees_the_real_one(site, model):
    def call_what_was_found(request):
        best = json.loads(request["messages"][-1]["content"].splitlines()[0])
        return use("call_tool", name=best["name"], arguments={"amount": "2"})

    script = model.script(
        use("find_tools", query="defrosting freezers"), call_what_was_found, "Done."
    )
    user = site.user("members", "many")
    run = user.ask(script)
    assert not [tool for tool in script.requests[0]["tools"] if "many__" in json.dumps(tool)]
    assert len(script.bodies[0]) < 14_000
    assert (run["pending"][0]["tool"], run["pending"][0]["arguments"]) == (
        "many__tool_321",
        {"amount": "2"},
    )
    user.decide(run, "approve")
    assert script.results[1] == "Done."
    shown = user.read(f"/api/chats/{run['chat_id']}")["messages"]["items"][2]["calls"][0]
    assert shown["tool"] == "many__tool_321"
