import pytest

from tests.support.model import call, calls, shell

RULES = """
@id("no-secrets") @reason("That folder is off limits.")
forbid (principal, action, resource)
when { context.arguments has path && context.arguments.path like "secret/*" };

@id("careful") @approval("Removing files needs a look.")
forbid (principal, action, resource == Tool::"shell")
when { context.arguments has command && context.arguments.command like "rm *" };

forbid (principal, action, resource == Tool::"edit_file")
when { 9223372036854775807 + 1 > 0 };
"""


def test_an_operators_rules_deny_ask_and_fail_closed(install, model):
    freehold = install()
    freehold.write("policies/house.cedar", RULES)
    script = model.script(
        calls(call("write_file", path="x/../secret/a", content="")),
        shell("ln -s secret alias"),
        calls(call("write_file", path="alias/a", content="")),
        calls(call("edit_file", path="a", old="a", new="b")),
        shell("rm alias"),
    )
    run = freehold.start().user().ask(script)
    assert script.results[0] == script.results[2] == "Denied by policy. That folder is off limits."
    assert "could not be evaluated" in script.results[3]
    assert (run["pending"][0]["rules"], run["pending"][0]["reason"]) == (
        ["careful"],
        "Removing files needs a look.",
    )


def test_an_account_that_no_rule_permits_is_denied_and_not_asked(install, model, outside):
    user = install(extra='groups = ["guests"]').start().user("guests")
    script = model.script(calls(call("shell", command="true"), outside.reach("a")), "Sorry.")
    assert user.ask(script)["answer"] == "Sorry."
    assert script.results == ["Denied by policy. No rule permits it for this account."] * 2


def test_a_local_only_chat_gets_no_network(model, user, outside):
    script = model.script(calls(outside.reach("a")), "Sorry.")
    assert user.ask(script, user.chat(data_class="local-only"))["answer"] == "Sorry."
    assert "local-only" in script.results[0]
    assert not outside.hits


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("forbid (principal, action", "not valid Cedar"),
        ("forbid (principal, action, resource) when { context.efect == 1 };", "efect"),
        ('@id("local-only") permit (principal, action, resource);', "fixed"),
        ("@approval permit (principal, action, resource);", "goes on a forbid"),
    ],
)
def test_a_broken_policy_stops_the_start_and_names_its_file(install, rule, cause):
    freehold = install()
    freehold.write("policies/house.cedar", rule)
    message = freehold.run("serve", "--port", "0", expect=1).stderr
    assert "house.cedar" in message
    assert cause in message
