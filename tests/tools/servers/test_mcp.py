import json

import pytest

from tests.support.house import DOOR, LONG_NAME, House
from tests.support.installation import error_of
from tests.support.model import call, calls, use
from tests.support.serving import READ_ONLY, Serving, over_http, over_stdio

pytestmark = pytest.mark.xdist_group("mcp")
EVERY_KIND = pytest.mark.parametrize("server", ["web", "oldweb", "program", "oldprogram"])


@pytest.fixture(scope="module")
def houses():
    return {"web": House(), "oldweb": House(legacy=True)}


@pytest.fixture(scope="module")
def served(keep, houses):
    return {name: keep(Serving(house.streamable_http_app)) for name, house in houses.items()}


@pytest.fixture(scope="module")
def site(install_for_module, served):
    personal = f'{READ_ONLY}\ntoken = {{ personal = "house" }}'
    own = f'{READ_ONLY}\nenv = {{ HOUSE_TOKEN = {{ env = "GIVEN" }} }}'
    tables = {name: over_http(name, serving) for name, serving in served.items()}
    tables["program"] = over_stdio("program", extra=own)
    tables["oldprogram"] = over_stdio("oldprogram", "--legacy", extra=own)
    tables["keyed"] = over_http("keyed", served["oldweb"], personal)
    # Each has a group of its own, so that a test starts only the server that it uses.
    site = install_for_module("".join(t.replace("members", name) for name, t in tables.items()))
    site.environment |= {"GIVEN": "given-to-the-program", "KEPT": "kept-from-it"}
    return site.start()


def declared(request):
    return {tool["function"]["name"]: tool["function"] for tool in request["tools"]}


@EVERY_KIND
def test_tools_are_listed_across_pages_and_give_structured_and_image_results(site, model, server):
    script = model.script(
        calls(call(f"{server}__temperature", room="hall"), call(f"{server}__camera")), "Done."
    )
    user = site.user("members", server)
    run = user.ask(script)
    assert {f"{server}__book", f"{server}__whoami"} <= declared(script.requests[0]).keys()
    assert json.loads(script.results[0]) == {"room": "hall", "celsius": 20.5}
    assert script.requests[-1]["messages"][-1]["content"][1]["image_url"] == {
        "url": f"data:image/png;base64,{DOOR}"
    }
    assert run["labels"]["untrusted"]

    # A tool that appears later is found and used, and the prompt only grows.
    later = model.script(
        use(f"{server}__grow"),
        use("find_tools", query="watering seedling"),
        use("call_tool", name=f"{server}__sprout", arguments={}),
        "Done.",
    )
    waiting = user.decide(user.ask(later, run["chat_id"]), "approve")
    assert waiting["pending"][0]["tool"] == f"{server}__sprout"
    user.decide(waiting, "approve")
    assert later.results[-1] == "Grown."
    assert later.requests[-1]["tools"] == script.requests[0]["tools"]


@EVERY_KIND
def test_an_elicitation_is_a_question_with_a_form(site, model, server):
    script, user = model.script(use(f"{server}__book"), "Done."), site.user("members", server)
    asking = user.decide(user.ask(script), "approve")
    (question,) = asking["pending"]
    assert (question["kind"], question["question"][-16:]) == ("question", "How many guests?")
    assert [*question["form"]["properties"]] == ["guests", "window"]
    path = f"/api/decisions/{question['id']}"
    assert "guests" in error_of(user.post(path, json={"answer": {"guests": 0}}), 400)
    assert "guests, window" in error_of(user.post(path, json={"answer": "four"}), 400)
    assert user.decide(asking, answer={"guests": 4})["state"] == "done"
    assert script.results == ["Booked for 4, window True."]

    user.decide(user.decide(user.ask(script), "approve"), "deny")
    assert "decline" in script.results[0]


def test_a_question_outlives_a_crash_where_the_protocol_allows(install, model, served):
    freehold = install(extra="".join(over_http(*pair) for pair in served.items())).start()
    user, scripts = freehold.user(), [model.script(use(f"{s}__book"), "Done.") for s in served]
    waiting = [user.decide(user.ask(script), "approve") for script in scripts]
    freehold.crash()
    modern, legacy = (user.decide(run, answer={"guests": 2}) for run in waiting)
    assert (modern["state"], scripts[0].results) == ("done", ["Booked for 2, window True."])
    assert legacy["pending"][0]["kind"] == "unknown_outcome"


def test_a_servers_own_hint_does_not_make_a_tool_read_only(site, model, houses):
    user, before = site.user("members", "web"), len(houses["web"].mail)
    run = user.ask(model.script(use("web__send_mail", to=["a@example.com"], body="Hi"), "Done."))
    assert (run["pending"][0]["rules"], len(houses["web"].mail)) == (["outward"], before)
    user.decide(run, "approve")
    assert houses["web"].mail[before:] == [(["a@example.com"], "Hi", None)]


def test_a_server_that_is_not_granted_is_neither_offered_nor_called(site, model, houses):
    script, before = model.script(use("web__read_document"), "Done."), len(houses["web"].calls)
    user = site.user()
    user.ask(script)
    assert "servers" not in declared(script.requests[0])["find_tools"]["description"]
    assert "not granted" in script.results[0]
    assert (len(houses["web"].calls), user.read("/api/tool-servers")["items"]) == (before, [])


def test_two_people_share_a_server_and_it_sees_only_the_callers_token(site, model, houses):
    people = {token: site.user("members", "keyed") for token in ("first-token-123", "two")}
    script = model.script(use("keyed__whoami"), "Done.")
    for token, user in people.items():
        user.ask(script)
        assert "needs the user's secret house" in script.results[0]
        assert user.read("/api/tool-servers")["items"][0]["state"] == "needs_secret"
        assert user.put("/api/secrets/house", json={"value": f"{token}\n"}).is_success
    for token, user in [*people.items()] * 2:
        user.ask(script)
        assert houses["oldweb"].calls[-1] == ("whoami", {}, f"Bearer {token}")
        assert script.results[0].startswith("You are Bearer [secret], on 2025")
    assert site.holds("first-token-123") == []


def test_a_long_name_gets_a_stable_alias_and_the_server_gets_its_own(site, model, houses):
    def call_the_alias(request):
        return use(next(name for name in declared(request) if "report_the" in name))

    script, user = model.script(call_the_alias, "Done."), site.user("members", "oldweb")
    run = user.ask(script)
    assert max(map(len, declared(script.requests[0]))) == 64
    assert (script.results, houses["oldweb"].calls[-1][0]) == (["21"], LONG_NAME)
    assert user.ledger(run["id"], "call.judged")[0]["tool"] == f"oldweb__{LONG_NAME}"
    site.user("members", "oldweb").ask(script)
    assert script.requests[-1]["tools"] == script.requests[0]["tools"]


def test_the_model_gets_a_plain_schema_and_a_call_must_fit_the_real_one(site, model, houses):
    script, before = (
        model.script(use("web__temperature", room="42"), "Done."),
        len(houses["web"].calls),
    )
    site.user("members", "web").ask(script)
    tools = declared(script.requests[0])
    assert tools["web__temperature"]["parameters"]["properties"] == {"room": {"type": "string"}}
    assert tools["web__send_mail"]["parameters"]["properties"]["bcc"]["type"] == "array"
    assert 'room: "42" does not match "[a-z]+"' in script.results[0]
    assert len(houses["web"].calls) == before


def test_a_program_is_sandboxed_with_only_its_own_environment(site, model, outside):
    look = call(
        "program__look_around", path=str(site.home / "freehold.db"), port=outside.server_port
    )
    script = model.script(
        calls(look, call("program__whoami"), call("shell", command="env")), "Done."
    )
    site.user("members", "program").ask(script)
    seen = json.loads(script.results[0])
    assert (seen["sees"], seen["reached"]) == (False, False)
    assert {*seen["environment"]} & {"HOUSE_TOKEN", *site.environment} <= {
        "HOUSE_TOKEN",
        "PATH",
        "HOME",
        "USER",
        "LANG",
        "TERM",
        "PWD",
        "SHLVL",
        "_",
    }
    assert script.results[1].startswith("You are [secret], on 2026")
    assert "HOUSE_TOKEN" not in script.results[2]
    assert site.holds("given-to-the-program") == []


@pytest.mark.parametrize("server", ["web", "oldweb"])
def test_a_server_that_is_down_fails_the_call_and_is_used_again_once_back(
    site, model, served, server
):
    user = site.user("members", server)
    script = model.script(
        calls(call(f"{server}__read_document"), call("shell", command="echo on")), "Done."
    )
    chat = user.ask(script)["chat_id"]
    served[server].close()
    try:
        user.ask(script, chat)
        assert f"The tool server {server} cannot be reached" in script.results[-2]
        assert script.results[-1] == "on\n[exit code 0]"
    finally:
        served[server].start()
    user.ask(script, chat)
    served[server].close()
    served[server].start()
    user.ask(script, chat)
    assert script.results[-4::2] == ["Nothing to report."] * 2
    assert script.requests[-1]["tools"] == script.requests[0]["tools"]


def test_a_program_that_dies_mid_call_leaves_an_unknown_outcome_and_is_restarted(site, model):
    user = site.user("members", "program")
    script = model.script(use("program__die"), use("program__read_document"), "Done.")
    unknown = user.decide(user.ask(script), "approve")
    assert unknown["pending"][0]["kind"] == "unknown_outcome"
    assert "The fuse blew" in unknown["pending"][0]["reason"]
    user.decide(unknown, "skip")
    assert script.results[1] == "Nothing to report."


@pytest.mark.parametrize("server", ["web", "oldweb", "program"])
def test_an_error_or_100_mb_fails_that_call_only(site, model, server):
    user = site.user("members", server)
    script = model.script(
        *(use(f"{server}__{tool}") for tool in ("fail", "flood", "read_document")), "Done."
    )
    assert user.decide(user.decide(user.ask(script), "approve"), "approve")["state"] == "done"
    assert "The boiler is off." in script.results[0]
    assert "over the limit of 16 MiB" in script.results[1]
    assert script.results[2] == "Nothing to report."
