"""A rule or a check that names a tool which does not exist is pointed out at once."""

import json
from contextlib import closing

import pytest

import freehold.app  # noqa: F401 (It imports every package that defines a tool.)
from freehold.tools.registry import BUILT_IN, FEATURE_TOOLS
from freehold.tools.tool import Tool
from tests.support.installation import Installation, error_of, eventually, table
from tests.support.model import shell
from tests.support.outside import Outside

pytestmark = pytest.mark.xdist_group("tool names")

SERVERS = """
[http.oven]
url = "{url}"
groups = ["members"]
tools.preheat = {{ request = "POST /heat", description = "Heat." }}
[http.safe]
url = "{url}"
groups = ["parents"]
tools.unlock = {{ request = "POST /unlock", description = "Unlock." }}
[openapi.down]
url = "{url}"
groups = ["members"]
"""
JOB = {"title": "Bread", "text": "Bake.", "cron": "@yearly"}


def forbid(resource):
    return f"forbid (principal, action, resource)\nwhen {{ resource in {resource} }};"


@pytest.fixture(scope="module")
def site(keep, tmp_path_factory, model, new_database):
    settings = table(model) + SERVERS.format(url=keep(Outside()).url)
    with closing(Installation(tmp_path_factory.mktemp("names"), settings, new_database())) as site:
        yield site.start()


def test_a_draft_an_agent_and_a_schedule_are_refused(site):
    admin = site.user(admin=True)

    def attempts(rule):
        agent = f"---\nrules: {json.dumps(rule)}\n---\nCook."
        yield admin.post("/api/admin/policy/replay", json={"files": {"a.cedar": rule}})
        yield admin.post("/api/schedules", json=JOB | {"rules": rule})
        yield admin.put("/api/admin/agents/cook", json={"text": agent})

    for resource, told in [
        ('Tool::"Shel"', "line 2: there is no tool Shel. Did you mean shell?"),
        ('Tool::"oven__prehead"', "Did you mean oven__preheat?"),
        ('[Tool::"shell", Tool::"owen__preheat"]', "Did you mean oven__preheat?"),
        ('Tool::"oven__*"', 'Server::"oven"'),
        ('Server::"ovens"', "no tool server ovens. Did you mean oven?"),
    ]:
        for reply in attempts(forbid(resource)):
            assert told in error_of(reply, 400)
    assert admin.read("/api/schedules")["items"] == []
    real = '[Tool::"report", Tool::"oven__preheat", Tool::"down__anything"]'
    assert [reply.status_code for reply in attempts(forbid(real))] == [200] * 3

    checked = admin.post("/api/schedules", json=JOB | {"check": {"tool": "oven__heat"}})
    assert "no tool oven__heat. Did you mean oven__preheat?" in error_of(checked, 400)
    not_theirs = admin.post("/api/schedules", json=JOB | {"check": {"tool": "saf__unlok"}})
    assert "safe__unlock" not in error_of(not_theirs, 400)


def test_a_stored_home_with_such_names_starts_and_says_so(site, model):
    owner = site.user()
    job = owner.act("/api/schedules", **JOB, check={"tool": "oven__preheat"})
    stored = job["definition"] | {"check": {"tool": "oven__defrost"}}
    site.sql(
        "UPDATE schedules SET definition = :d WHERE id = :id", d=json.dumps(stored), id=job["id"]
    )
    site.write("policies/house.cedar", forbid('Tool::"pyton"') + forbid('Tool::"shell"'))
    rule = json.dumps(forbid('Tool::"fech"'))
    site.write("agents/baker.md", f"---\nrules: {rule}\n---")
    site.crash()
    admin = site.user(admin=True)
    faults = [
        "house.cedar, line 2: there is no tool pyton. Did you mean python?",
        "The rules of the agent baker, line 2: there is no tool fech. Did you mean fetch?",
        f"A schedule of {owner.name}: check: there is no tool oven__defrost.",
    ]
    eventually(lambda: all(f in str(admin.read("/api/status")["notices"]) for f in faults))
    assert "pyton" not in str(owner.read("/api/status"))
    assert admin.read("/api/admin/policy")["unknown_tools"] == faults[:2]
    admin.ask(script := model.script(shell("true"), "Done."))
    assert "Denied" in script.results[0]
    assert faults[0] in site.run("policy", "check", expect=1).stderr
    report = site.run("doctor", expect=1).stdout
    assert [fault for fault in faults if fault not in report] == []


def test_every_tool_that_only_some_runs_get_is_known():
    def names(tool):
        own = {tool.name} if "name" in vars(tool) and tool.__module__.startswith("freehold") else {}
        return set(own).union(*map(names, tool.__subclasses__()))

    assert names(Tool) - {*BUILT_IN, "find_tools"} == {*FEATURE_TOOLS}
