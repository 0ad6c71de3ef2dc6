import pytest

from freehold.errors import Invalid
from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Proposal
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
    assert script.results[0] == script.results[2]
    assert script.results[0].startswith("Denied by policy. That folder is off limits. Tell the")
    assert "could not be evaluated" in script.results[3]
    assert (run["pending"][0]["rules"], run["pending"][0]["reason"]) == (
        ["careful"],
        "Removing files needs a look.",
    )


def test_an_account_that_no_rule_permits_is_denied_and_not_asked(install, model, outside):
    user = install(extra='groups = ["guests"]').start().user("guests")
    script = model.script(calls(call("shell", command="true"), outside.reach("a")), "Sorry.")
    assert user.ask(script)["answer"] == "Sorry."
    denial = (
        "Denied by policy. This account lacks the grant workspace. "
        "Tell the user that an admin can give it, under Admin, Groups."
    )
    assert script.results == [denial] * 2


def test_a_local_only_chat_gets_no_network(model, user, outside):
    script = model.script(calls(outside.reach("a")), "Sorry.")
    assert user.ask(script, user.chat(data_class="local-only"))["answer"] == "Sorry."
    assert "local-only" in script.results[0]
    assert not outside.hits


def test_a_broken_policy_is_refused_with_its_line_and_the_last_good_one_stays(install, model):
    freehold = install()
    forbid = 'forbid (principal, action, resource == Tool::"shell");'
    freehold.write("policies/house.cedar", f"\n{forbid}\nforbid (")
    assert "house.cedar, line 3" in freehold.run("serve", "--port", "0", expect=1).stderr
    freehold.write("policies/house.cedar", "")
    admin, script = freehold.start().user(admin=True), model.script(shell("true"), "Done.")

    def is_denied():
        admin.ask(script)
        return script.results[0].startswith("Denied")

    assert not is_denied()
    freehold.write("policies/house.cedar", forbid)
    assert is_denied()
    freehold.write("policies/house.cedar", "// Nothing.\npermit (principal, action, resource)")
    for restart in (lambda: None, freehold.crash):
        restart()
        assert is_denied()
        assert "house.cedar, line 2" in admin.read("/api/admin/policy")["problem"]
        assert "line 2" in admin.read("/api/status")["notices"][-1]
    (freehold.home / "policies/house.cedar").unlink()
    assert not is_denied()
    assert admin.read("/api/admin/policy")["problem"] is None


ANY = "(principal, action, resource)"


@pytest.mark.parametrize(
    ("rule", "line", "cause"),
    [
        (f"forbid {ANY}\nwhen {{\n  context.agent === 1\n}};", 3, "not valid Cedar"),
        (f"forbid {ANY}\nforbid {ANY};", 2, "not valid Cedar"),
        (f"forbid {ANY}", 1, "semicolon"),
        (f"forbid {ANY}\nwhen {{ context.efect == 1 }};", 2, "efect"),
        (f"forbid {ANY} when {{ context.arguments.to == 1 }};", 1, "with has"),
        (f'@id("local-only") permit {ANY};', 1, "fixed"),
        (f"@approval permit {ANY};", 1, "goes on a forbid"),
        (f'@id("a")\n@waive("outward") permit {ANY};', 2, "no @waive"),
        (f'@waives("repeat") permit {ANY};', 1, "not repeat"),
        (f'@redact("(") forbid {ANY};', 1, "unterminated"),
        (f'@constrain("most.a = 1") forbid {ANY};', 1, "most: unknown key"),
        (f"forbid {ANY} when {{ {'(' * 5000} }};", 1, "over 24 levels"),
    ],
)
def test_a_fault_is_named_with_its_line(rule, line, cause):
    before = f'// A comment; with "quotes.\r\n@reason("a; b") forbid {ANY};\r\n'
    with pytest.raises(Invalid, match=f"^house.cedar, line {line + 2}: .*{cause}"):
        Rulebook({"house.cedar": before + rule}, {})


@pytest.mark.parametrize(
    ("condition", "applies", "does_not"),
    [
        ("A.n > 100", 100.01, 100),
        ("A.n", True, False),
        ('A.n like "*.org"', "a.org", "a.com"),
        ('["a", "b"].containsAll(A.n)', ["a", None], ["a", "c"]),
        ("[1, 2].contains(A.n)", 2, 3),
        ('A.n.contains("a")', ["a"], []),
        ('A.n has m && A.n.m == "x"', {"m": "x", "__entity": 1}, {"m": None}),
    ],
)
def test_a_rule_reads_arguments_of_any_type(condition, applies, does_not):
    condition = f"A has n && {condition}".replace("A.", "A .").replace("A ", "context.arguments ")
    rulebook = Rulebook({"a.cedar": f"forbid {ANY} when {{ {condition} }};"}, {})
    facts = {"owner": "a", "groups": [], "grants": [], "needs": [], "agent": "a", "origin": "app"}
    assert [
        rulebook.decide(Proposal(**facts, tool="t", effect="read", arguments={"n": n})).rules
        for n in (applies, does_not)
    ] == [["a:1"], ["granted"]]
