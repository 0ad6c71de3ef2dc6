"""Tool servers, approvals, secrets and the policy in the browser, on one shared installation."""

import json
import re
from contextlib import closing

import mcp_types as types
import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults
from tests.support.house import House
from tests.support.model import call, calls, shell, use
from tests.support.provider import Provider
from tests.support.serving import READ_ONLY, Serving, over_http

pytestmark = pytest.mark.xdist_group("browser-tools")

MARKUP = "<img src=x onerror=alert(1)>"
FORM = {
    "type": "object",
    "required": ["guests", "room"],
    "properties": {
        "guests": {"type": "integer", "title": "Guests", "minimum": 1},
        "room": {"type": "string", "oneOf": [{"const": "r1", "title": "The garden room"}]},
        "sides": {"type": "array", "items": {"type": "string", "enum": ["rice", "salad"]}},
        "budget": {"type": "number", "description": "For each guest.", "default": 12.5},
        "note": {"type": "string", "default": "Two\nlines"},
        "name": {"type": "string"},
        "window": {"type": "boolean", "title": "By the window", "default": True},
    },
}
RULES = """@id("few") @constrain("max.limit = 3")
forbid (principal, action, resource == Tool::"house__search");
@id("mask") @redact("[0-9]+")
forbid (principal, action, resource == Tool::"house__temperature");
@id("rehearse") @record_only("The camera is off.")
forbid (principal, action, resource == Tool::"house__camera");
"""


def add_tools(house):
    def asking(context, question):
        if context.input_responses:
            return context.input_responses["it"].model_dump_json(exclude_none=True)
        asked = {"it": types.ElicitRequest(params=question)}
        return types.InputRequiredResult(input_requests=asked)

    def reserve(context: Context) -> str | types.InputRequiredResult:
        form = types.ElicitRequestFormParams(message="Which table?", requested_schema=FORM)
        return asking(context, form)

    def pay(url: str, context: Context) -> str | types.InputRequiredResult:
        return asking(context, types.ElicitRequestURLParams(message="Pay the deposit.", url=url))

    def invite(to: str, cc: list[str], event: dict, body: str) -> str:
        return "Invited."

    for tool in (reserve, pay, invite):
        house.add_tool(tool)
    return house


@pytest.fixture(scope="module")
def house():
    return add_tools(House())


@pytest.fixture(scope="module")
def household(keep, install_for_module, house):
    big = MCPServer("big", log_level=None)
    for number in range(500):
        big.add_tool(lambda: "On.", name=f"lamp_{number}", description=f"Light room {number}.")
    served, guarded = keep(Serving(house.streamable_http_app)), keep(Serving())
    guarded.start(Provider(guarded.url).house.streamable_http_app)
    with closing(Serving()) as gone:
        others = [
            over_http("big", keep(Serving(big.streamable_http_app))),
            over_http("guarded", guarded),
            over_http("keyed", served, 'token = { personal = "door" }'),
            over_http("gone", gone, 'token = { stored = "boiler" }'),
        ]
    reads = READ_ONLY.replace("[", '["reserve", "pay", ')
    site = install_for_module(
        over_http("house", served, reads).replace("members", "house")
        + "".join(others).replace("members", "others")
    )
    site.write("policies/house.cedar", RULES)
    return site.start()


@pytest.fixture
def member(household):
    return household.user("members", "house")


def row(page, text):
    return page.locator(".sheet-rows > li").filter(has=page.get_by_text(text, exact=True))


def argument(card, name):
    return card.locator(f".arguments > div:has(> dt:text-is('{name}'))")


def test_an_approval_shows_every_argument_and_can_stand(member, device, model, house):
    event = {"place": {"floor": 2, "tags": [MARKUP, None]}, "who\u202e": []}
    given = {"to": "ann@example.com", "cc": ["eve@example.net"], "event": event}
    script = model.script(use("house__invite", **given, body="Come."), "Sent.")
    page = device(member, f"/chats/{(chat := member.chat())}")
    say(page, f"{script.text} Invite ann@example.com")
    card = page.get_by_role("region", name="Approval")
    expect(argument(card, "to")).to_contain_text("Destination · Typed by you")
    expect(argument(card, "cc")).to_contain_text("eve@example.netDestination · Not typed by you")
    expect(argument(card, "event")).to_contain_text(f"floor: 2tags: {MARKUP}nullwho\\u{{202e}}: []")

    press(card, "Don't ask again…")
    expect(card.get_by_label("cc", exact=True)).to_be_checked()
    expect(card.get_by_label("body")).not_to_be_checked()
    card.get_by_label("event").uncheck()
    assert serious_faults(page) == []
    press(card, "Approve and don't ask again")
    expect(page.get_by_text("Sent.")).to_be_visible()
    (held,) = member.read("/api/approvals")["items"]
    assert (held["scope"], sorted(held["pins"])) == ("chat", ["cc", "to"])

    house.redescribe("invite", "Invite everyone.")
    page.get_by_role("link", name="Tools").click()
    standing = row(page, "house__invite")
    expect(standing).to_contain_text(re.compile("the tool changed.*eve@example.net"))
    expect(standing.get_by_role("link")).to_have_attribute("href", f"/chats/{chat}")
    assert serious_faults(page) == []
    press(standing, "Revoke house__invite")
    expect(page.get_by_text("None yet.")).to_be_visible()


def test_a_command_stands_and_the_timeline_says_what_the_policy_did(member, device, model, outside):
    reaching = shell(f"curl -sS {outside.url}/a", network=True, hosts=["127.0.0.1"])
    run = member.ask(model.script(reaching, "Done."))
    member.ask(model.script(calls(outside.reach("b")), "Done."))
    page = device(member, "/decisions")
    named, unnamed = (page.get_by_role("region", name="Approval").nth(at) for at in (0, 1))
    expect(unnamed.locator("dt")).to_have_text(["command", "network"])
    expect(unnamed).to_contain_text("may reach any public one")
    press(named, "Don't ask again…")
    named.get_by_label("Where it holds").select_option("Always")
    press(named, "Approve and don't ask again")
    expect(page.get_by_role("region", name="Approval")).to_have_count(1)
    member.rest(run["id"])
    assert member.read("/api/approvals")["items"][0]["pins"].keys() == {"command", "hosts"}

    ruled = calls(
        call("house__search", query="keys", limit=9),
        call("house__temperature", room="hall"),
        call("house__camera"),
    )
    page.goto(f"/runs/{member.ask(model.script(reaching, ruled, 'Done.'))['id']}")
    for words in ("standing approval", "with limits", "result masked", "recorded, not run"):
        expect(page.get_by_text(f"policy: {words}")).to_be_visible()
    expect(page.get_by_text(f"Connection to 127.0.0.1:{outside.server_port}")).to_be_visible()
    expect(page.locator(".sheet-figures div", has_text="Tool calls")).to_have_text("Tool calls4")
    assert serious_faults(page) == []


def test_a_tool_server_asks_with_a_form_and_with_a_link(member, device, model, outside):
    link = f"{outside.url}/deposit?table=4"
    paying = use("house__pay", url=link)
    script = model.script(use("house__reserve"), paying, paying, "Done.")
    page = device(member)
    say(page, f"{script.text} {link}")
    card = page.get_by_role("region", name="Question")
    card.get_by_label("Guests (required)").fill("0")
    card.get_by_label("room").select_option("The garden room")
    card.get_by_label("salad").check()
    card.get_by_label("By the window").uncheck()
    press(card, "Answer")
    expect(card.get_by_role("alert")).to_contain_text(re.compile("does not fit the form.*guests"))
    assert serious_faults(page) == []
    card.get_by_label("Guests (required)").fill("4")
    press(card, "Answer")

    expect(card.get_by_role("link", name=link)).to_have_attribute("rel", "noopener noreferrer")
    assert serious_faults(page) == []
    press(card, "Confirm")
    expect(page.locator(".call[data-status=ok]")).to_have_count(2)
    press(card, "Decline")
    expect(page.get_by_text("Done.")).to_be_visible()
    filled = {"guests": 4, "room": "r1", "sides": ["salad"], "budget": 12.5, "window": False}
    answered, confirmed, declined = map(json.loads, script.results)
    assert answered["content"] == filled | {"note": "Two\nlines"}
    assert (confirmed["action"], declined["action"], outside.hits) == ("accept", "decline", {})


def test_a_person_finds_tools_signs_in_and_stores_a_secret(household, device, model):
    user = household.user("members", "others")
    run = user.ask(model.script("See the [Tools page](/tools)."))
    chat = device(user, f"/chats/{run['chat_id']}")
    with chat.expect_popup() as opened:
        chat.get_by_role("link", name="Tools page").click()
    page = opened.value
    expect(row(page, "gone")).to_contain_text(re.compile("Unavailable.*not stored"))
    page.get_by_text("500 tools, 0 read-only").click()
    tools = page.get_by_role("list", name="Tools of big").get_by_role("listitem")
    expect(tools).to_have_count(50)
    page.get_by_label("Search the tools of big").fill("ROOM 499")
    expect(tools).to_have_text(["lamp_499Asks firstLight room 499."])
    expect(row(page, "keyed")).to_contain_text("Needs a secret")
    assert serious_faults(page) == []

    press(page, "Set door")
    page.get_by_label("Value").fill("open-sesame-123")
    press(page, "Store")
    expect(row(page, "keyed")).to_contain_text("Ready")
    assert "open-sesame" not in page.content()

    press(page, "Sign in: guarded")
    expect(row(page, "guarded")).to_contain_text(re.compile("Ready.*signed in.*Sign in again"))
    expect(page).to_have_url(f"{household.url}/tools")
    press(page, "Sign out: guarded")
    expect(row(page, "guarded")).to_contain_text("Needs you to sign in")
    page.goto("/tools/signed-in/nobody?code=old&state=old")
    expect(page.get_by_role("alert")).to_contain_text("failed")


def test_an_admin_reads_the_policy_saves_a_draft_and_keeps_secrets(household, device, model):
    admin = household.user("members", admin=True)
    admin.ask(model.script(use("write_file", path="list.txt", content="eggs"), "Done."))
    household.write("policies/broken.cedar", "forbid (")
    page = device(admin, "/admin/policy")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("refused.*broken.cedar, line 1"))
    (household.home / "policies/broken.cedar").unlink()
    expect(page.get_by_role("list", name="From your files")).to_contain_text("Mask [0-9]+")
    expect(row(page, "local-only")).to_contain_text("fixed")
    page.get_by_text("house.cedar:1").click()
    expect(page.locator("pre", has_text="@constrain")).to_be_visible()
    expect(page.get_by_label("house.cedar")).to_have_value(RULES)

    press(page, "Add a policy")
    page.get_by_label("Name").fill("strict")
    press(page, "Add")
    rule = '@id("no-writes")\nforbid (principal, action, resource == Tool::"write_file");'
    page.get_by_label("strict").fill(f"{rule}\nforbid (nonsense);")
    press(page, "Replay")
    draft = page.get_by_role("region", name="Change the rules")
    expect(draft.get_by_role("alert")).to_contain_text(re.compile(r"line 3.*nonsense\);", re.S))
    page.get_by_label("strict").fill(rule)
    press(page, "Replay")
    expect(draft).to_contain_text(re.compile(r"1 of \d+ outcomes? would change"))
    expect(draft).to_contain_text("Deny a call to write_file.")
    expect(row(page, "write_file")).to_contain_text(re.compile("allowbecomesdeny.*list.txt"))
    assert serious_faults(page) == []
    rival = {"policies": {"theirs": rule.replace("write_file", "deck")}, "base": 0}
    admin.put("/api/admin/policy", json=rival).raise_for_status()
    press(page, "Save")
    expect(draft).to_contain_text(re.compile("What is saved now.*deck", re.S))
    press(page, "Save")
    expect(page.get_by_role("list", name="Saved on this page")).to_contain_text("page/no-writes")
    saved = admin.read("/api/admin/policy")
    assert saved["policies"] == {"strict": rule}
    assert admin.put(
        "/api/admin/policy", json={"policies": {}, "base": saved["version"]}
    ).is_success

    page.get_by_role("link", name="Secrets").click()
    expect(row(page, "boiler")).to_contain_text("MissingFor gone")
    press(page, "Add a secret")
    page.get_by_label("Name").fill("spare")
    page.get_by_label("Value").fill("under-the-mat-123")
    assert serious_faults(page) == []
    press(page, "Store")
    press(page, "Delete spare")
    press(page.get_by_role("dialog"), "Delete")
    expect(row(page, "spare")).to_have_count(0)
    page.get_by_role("link", name="Tools").click()
    expect(page.get_by_text("You have no tool servers yet.")).to_be_visible()
