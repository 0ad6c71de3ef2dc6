"""Policies that are saved on the page, beside the operator's files."""

import json

import pytest

from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Proposal
from tests.support.installation import error_of
from tests.support.model import shell

POLICY = "/api/admin/policy"
ANY, SHELL = "(principal, action, resource)", '(principal, action, resource == Tool::"shell")'
HOUSE = f"""@id("mine") @approval forbid (principal, action, resource == Tool::"fetch");
@id("code") @redact("code is (\\\\d+)") forbid {SHELL};"""


@pytest.fixture
def admin(in_process):
    in_process.write("policies/house.cedar", HOUSE)
    yield (admin := in_process.user(admin=True))
    assert save(admin).is_success


def save(admin, **policies):
    return admin.put(POLICY, json={"policies": policies, "base": admin.read(POLICY)["version"]})


def result_of(user, model, command="true"):
    user.ask(script := model.script(shell(command), "Done."))
    return script.results[0]


def test_a_saved_policy_applies_at_once_and_can_be_rolled_back(in_process, admin, model):
    base = admin.read(POLICY)["version"]
    version = save(admin, rules=f'@id("no-shell") forbid {SHELL};').json()["version"]
    run = admin.ask(model.script(shell("true"), "Done."))
    assert "page/no-shell" in in_process.run("explain", run["id"]).stdout
    assert "page/no-shell: Deny a call to shell." in in_process.run("policy", "check").stdout
    assert admin.put(POLICY, json={"policies": {}, "base": base}).status_code == 409
    assert admin.post(f"/api/admin/setting-changes/{version}/roll-back").is_success
    assert "Denied" not in result_of(admin, model)


def test_what_could_weaken_the_operators_rules_is_refused_with_its_line(admin):
    for rule, told in [
        ("forbid (", "not valid Cedar"),
        (f"permit {ANY};", "a permit needs @waives"),
        (f'@waives("mine") permit {ANY};', "and not mine"),
        (f'@waives("repeat") permit {ANY};', "and not repeat"),
        (f'@id("outward") forbid {SHELL};', "only a file can replace"),
        (f"""@constrain("set.command = 'id'") forbid {SHELL};""", "only a file can set"),
        ('forbid (principal, action, resource == Tool::"shel");', "Did you mean shell?"),
    ]:
        text = f"\n{rule}"
        for reply in (
            admin.post(f"{POLICY}/replay", json={"policies": {"a": text}}),
            save(admin, a=text),
            admin.put("/api/admin/settings/policies", json={"name": "a", "value": {"text": text}}),
        ):
            assert error_of(reply, 400).startswith("a, line 2: ")
            assert told in error_of(reply, 400)
    assert admin.read(POLICY)["policies"] == {}


def test_a_mask_from_the_page_cannot_hide_a_match_from_the_operators(admin, model):
    assert save(admin, a=f'@redact("code is") forbid {SHELL};').is_success
    assert "4711" not in result_of(admin, model, "echo code is 4711")


def test_a_waiver_ends_when_the_operator_takes_the_rule_over():
    facts = {"grants": [], "needs": [], "groups": [], "arguments": {}, "effect": "outward"}
    call = Proposal(**facts, agent="a", origin="app", owner="ann", tool="shell")
    saved = {"a": f'@waives("outward") permit {SHELL};'}
    assert Rulebook({}, {}, saved).decide(call).outcome == "allow"
    files = {"house.cedar": f'@id("outward") @approval forbid {ANY};'}
    assert Rulebook(files, {}, saved).decide(call).outcome == "needs_approval"


def test_saving_a_rule_first_does_not_let_a_replay_read_others_calls(in_process, admin, model):
    def replay():
        return admin.act(f"{POLICY}/replay")

    test = 'context.arguments has command && context.arguments.command like "*plums*"'
    rule = f'@id("plums") forbid {ANY} when {{ {test} }};'
    assert not replay()["only_own_calls"]
    assert save(admin, a=rule).is_success
    assert replay()["only_own_calls"]
    member = in_process.user()
    assert "Denied" in result_of(member, model, "echo plums")
    assert save(admin).is_success
    [change] = [one for one in replay()["changes"] if one["owner"] == member.name]
    assert change["rules_before"] == ["page"]
    admin.put("/api/admin/agents/spy", json={"text": f"---\nrules: {json.dumps(rule)}\n---"})
    assert replay()["only_own_calls"]
    assert admin.delete("/api/admin/agents/spy").is_success


def test_a_stored_policy_that_no_longer_parses_denies_every_call(in_process, admin, model):
    row = "INSERT INTO setting_changes VALUES (500, 'policies', 'old', :value, '', 0)"
    in_process.sql(row, value=json.dumps({"text": "forbid ("}))
    assert "The policy old has an error" in result_of(admin, model)
    assert "old, line 1" in str(admin.read("/api/status")["notices"])
