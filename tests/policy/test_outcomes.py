import json

import pytest

from tests.support.installation import error_of
from tests.support.model import call, calls, use
from tests.support.serving import over_http

pytestmark = pytest.mark.xdist_group("outcomes")

RULES = r"""
@id("few") @constrain("max.limit = 3")
forbid (principal, action, resource in Server::"house");

@id("short") @constrain("characters = 20, seconds = 1")
forbid (principal, action, resource)
when { [Tool::"house__open_page", Tool::"house__stall"].contains(resource) };

@id("no-copies") @constrain("drop = ['bcc'], set.body = 'Checked.'")
forbid (principal, action, resource == Tool::"house__send_mail");

@id("pin") @redact("PIN (\\d+)")
forbid (principal, action, resource)
when { [Tool::"house__read_document", Tool::"house__camera"].contains(resource) };

@id("rehearse") @record_only("This is a rehearsal.")
forbid (principal, action, resource == Tool::"house__grow");
"""

AGENT = """---
tools: [house__search, house__temp*]
rules: |
  @id("no-cellar") @reason("Not the cellar.")
  forbid (principal, action, resource)
  when { context.arguments has room && context.arguments.room == "cellar" };
  @constrain("max.limit = 100") forbid (principal, action, resource);
---
Look only.
"""

SCENARIOS = """
[[scenario]]
name = "Searches are short"
tool = "house__search"
arguments = { query = "a", limit = 50 }
expect = "constrain"
rule = "few"

[[scenario]]
name = "No network when local-only"
tool = "shell"
arguments = { command = "true", network = true }
data_class = "local-only"
expect = "deny"
"""


@pytest.fixture(scope="module")
def site(install_for_module, served):
    reads = 'read_only = ["search", "read_*", "open_page", "temperature", "camera", "stall"]'
    site = install_for_module(over_http("house", served, reads))
    site.write("policies/house.cedar", RULES)
    site.write("agents/looker.md", AGENT)
    return site.start()


def test_constrain_narrows_the_arguments_and_the_limits(site, model):
    script = model.script(
        calls(
            *(
                call("house__search", query="a", **more)
                for more in ({"limit": 50}, {}, {"limit": 2})
            ),
            call("house__open_page", url="x" * 100),
            call("house__stall"),
        ),
        "Done.",
    )
    user = site.user(kind="terminal")
    run = user.ask(f"{script.text} {'x' * 100}")
    assert script.results == [
        *['3 results for a\n[Policy changed the call: {"limit": 3}]'] * 2,
        "2 results for a",
        "The page x\n[89 characters left out]\nxxxxxxxxxx",
        "It gave no\n[44 characters left out]\n the user.",
    ]
    first, second, *_ = user.ledger(run["id"], "call.judged")
    assert (first["outcome"], first["rules"], first["arguments"]["limit"]) == (
        "constrain",
        ["few"],
        50,
    )
    assert (second["outcome"], second["arguments"]["limit"]) == ("allow", 3)


def test_a_person_approves_the_call_as_it_was_narrowed(site, model, house):
    user, mail = site.user(), {"to": ["a@example.com"], "body": "Hi", "bcc": ["b@example.com"]}
    run = user.ask(model.script(use("house__send_mail", **mail), "Done."))
    assert run["pending"][0]["arguments"] == {"to": ["a@example.com"], "body": "Checked."}
    user.decide(run, "approve")
    assert house.mail == [(["a@example.com"], "Checked.", None)]


def test_redact_masks_before_the_ledger_and_record_only_runs_nothing(site, model, house):
    house.document = "The PIN 48151623 opens it."
    script = model.script(
        calls(*map(call, ("house__read_document", "house__camera", "house__grow"))), "Done."
    )
    user = site.user()
    run = user.ask(script)
    assert script.results[::2] == [
        "The PIN [redacted] opens it.",
        "Recorded, and not run. This is a rehearsal.",
    ]
    assert "image_url" not in json.dumps(script.requests[-1])
    assert [e["outcome"] for e in user.ledger(run["id"], "call.judged")] == [
        "redact",
        "redact",
        "record_only",
    ]
    assert "grow" not in [name for name, *_ in house.calls]
    assert site.holds("48151623") == []


def test_an_agents_rules_and_tools_narrow_the_central_ones(site, model):
    wanted = [
        call("house__temperature", room="cellar"),
        call("house__search", query="a", limit=500),
    ]
    script, user = model.script(calls(*wanted, call("house__camera")), "Done."), site.user()
    user.ask(script, user.chat(agent="looker"))
    assert script.results[0].startswith("Denied by policy. Not the cellar. Tell the user")
    assert script.results[1].startswith("3 results")
    assert "no tool named 'house__camera'" in script.results[2]
    user.ask(script)
    assert "cellar" in json.loads(script.results[0]).values()


def test_check_and_test_say_what_a_policy_does(site, tmp_path):
    words = site.run("policy", "check").stdout.splitlines()
    assert 'outward: Ask a person before any call when the effect is "outward".' in words
    assert "few: Apply the limits max.limit = 3 to a call to the tool server house." in words
    (scenarios := tmp_path / "house.toml").write_text(SCENARIOS)
    assert site.run("policy", "test", scenarios).stdout.count("ok    ") == 2
    (draft := tmp_path / "house.cedar").write_text("")
    failed = site.run("policy", "test", scenarios, "--draft", draft, expect=1)
    assert (
        "FAIL  Searches are short: allow, by granted. Expected constrain, by few" in failed.stdout
    )


def test_replay_lists_each_past_outcome_that_a_draft_would_change(site, model, tmp_path):
    member, admin = site.user(), site.user(admin=True)
    script = model.script(
        calls(*(call("house__temperature", room=r) for r in ("attic", "hall"))), "Done."
    )
    runs = [user.ask(script)["id"] for user in (member, admin)]
    rule = """@id("attic") @approval forbid (principal, action, resource)
        when { context.arguments has room && context.arguments.room == "attic" };"""
    (draft := tmp_path / "more.cedar").write_text(rule)
    changes = [*map(json.loads, site.run("policy", "replay", draft, "--json").stdout.splitlines())]
    assert [(c["run_id"], c["before"], c["after"], c["rules_after"]) for c in changes] == [
        (run, "allow", "needs_approval", ["attic"]) for run in reversed(runs)
    ]

    files = admin.read("/api/admin/policy")["files"]
    assert admin.act("/api/admin/policy/replay", files=files)["changed"] == 0

    def shown(rule):
        changes = admin.act("/api/admin/policy/replay", files=files | {"more.cedar": rule})
        ours = [c for c in changes["changes"] if c["owner"] in (admin.name, member.name)]
        return [(c["owner"], c["arguments"] and c["arguments"]["room"]) for c in ours]

    assert shown(rule) == [(admin.name, "attic")]
    by_tool = 'forbid (principal, action, resource) when { context.effect == "read" };'
    assert shown(by_tool)[1:] == [(admin.name, "hall"), (member.name, None), (member.name, None)]
    broken = admin.post("/api/admin/policy/replay", json={"files": {"a.cedar": "\nforbid"}})
    assert error_of(broken, 400).startswith("a.cedar, line 2")
