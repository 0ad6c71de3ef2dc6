"""Agents that are written on the page, beside the operator's files."""

import json

from tests.support.installation import error_of, eventually
from tests.support.model import shell

AGENTS, CHANGES = "/api/admin/agents", "/api/admin/setting-changes"
SERVER = """
[alerts]
agent = "cook"
[http.oven]
url = "{outside}"
tools.heat = {{ request = "POST /heat", description = "Heat." }}
"""
COOK = "---\ntools: [shell, oven__heat, oven__grill]\n---\nCook."
NO_SHELL = "---\ntools: [shell]\nrules: 'forbid (principal, action, resource);'\n---\nNever cook."


def edit(admin, name, text):
    base = admin.get(f"{AGENTS}/{name}").json().get("digest")
    return admin.put(f"{AGENTS}/{name}", json={"text": text, "base": base})


def store(admin, section, name, value):
    return admin.put(f"/api/admin/settings/{section}", json={"name": name, "value": value})


def undo_last(admin):
    return admin.post(f"{CHANGES}/{admin.read(CHANGES)['items'][0]['version']}/roll-back")


def test_an_agent_is_checked_on_every_way_in_and_applies_at_once(in_process, model):
    admin = in_process.user(admin=True)
    for text, told in [
        ("---\ntools: [grill]\n---", "there is no grill"),
        ("---\ntools: [oven__heat]\n---", "no tool server oven"),
        ("---\nhands_to: [waiter]\n---", "no agent waiter"),
        ("---\nrules: 'permit (principal, action, resource);'\n---", "only narrow"),
    ]:
        assert told in error_of(edit(admin, "cook", text), 400)
        assert told in error_of(store(admin, "agents", "cook", {"text": text}), 400)
    assert "small letters" in error_of(store(admin, "agents", "../a", {"text": "x"}), 400)
    assert "model" in error_of(edit(admin, "main", "x"), 409)
    assert store(admin, "imported_agents", "cook", "0").status_code == 403
    assert admin.read(CHANGES)["items"] == []

    def result():
        admin.ask(script := model.script(shell("true"), "Done."), admin.chat(agent="cook"))
        return script.results[0], script.requests[0]["messages"][0]["content"]

    first = edit(admin, "cook", "---\ntools: [shell]\n---\nCook.").json()
    assert edit(admin, "cook", NO_SHELL).is_success
    stale = admin.put(f"{AGENTS}/cook", json={"text": "x", "base": first["digest"]})
    assert stale.status_code == 409
    denial, instructions = result()
    assert ("Denied" in denial, "Never cook." in instructions) == (True, True)
    assert undo_last(admin).is_success
    assert "Denied" not in result()[0]
    assert not (in_process.home / "agents").exists()

    coder = admin.read(f"{AGENTS}/coder")
    assert edit(admin, "coder", "Mine.").json()["own_file"]
    admin.delete(f"{AGENTS}/coder")
    assert admin.read(f"{AGENTS}/coder") == coder


def test_an_agent_that_a_setting_names_must_exist_and_stay(in_process):
    admin = in_process.user(admin=True)
    hook = {"account": admin.name, "text": "Hm.", "secret": {"new_secret": "x" * 20}}
    refused = store(admin, "webhooks", "door", hook | {"agent": "porter"})
    assert refused.json()["error"]["fields"].keys() == {"agent"}
    assert edit(admin, "porter", "Open the door.").is_success
    made = admin.read(CHANGES)["items"][0]["version"]
    assert store(admin, "webhooks", "door", hook | {"agent": "porter"}).is_success
    for reply in (admin.delete(f"{AGENTS}/porter"), admin.post(f"{CHANGES}/{made}/roll-back")):
        assert "webhooks.door.agent needs an agent porter" in error_of(reply, 400)


def test_an_older_homes_agents_stay_editable_until_the_operator_edits_them(install, model, outside):
    freehold = install(extra=SERVER.format(outside=outside.url))
    freehold.write("policy-in-force.json", "{}")  # An older version has run here.
    for name in ("cook", "poet", "baker", "tailor", "smith"):
        freehold.write(f"agents/{name}.md", COOK if name == "cook" else "As it was.")
    admin = freehold.start().user(admin=True)
    assert "cook names oven__grill" in eventually(lambda: admin.read("/api/status")["notices"])[0]
    assert admin.read(f"{AGENTS}/cook")["missing"] == ["oven__grill"]
    assert "alerts.agent" in error_of(admin.delete(f"{AGENTS}/cook"), 400)
    assert edit(admin, "poet", "From the page.").is_success
    assert edit(admin, "baker", "From the page.").is_success
    assert admin.delete(f"{AGENTS}/tailor").is_success
    assert (freehold.home / "agents/poet.md").read_text() == "As it was."

    freehold.write("agents/baker.md", "From the operator.")
    (freehold.home / "agents/smith.md").unlink()
    freehold.configure(f'[models.main]\nurl = "{model.url}"')  # The server of cook's tools goes.
    broken = json.dumps({"text": "---\ntools: [gone]\n---"})
    freehold.sql("INSERT INTO setting_changes VALUES (9, 'agents', 'coder', :v, '', 0)", v=broken)
    freehold.crash()
    agents = {agent["name"]: agent for agent in admin.read(AGENTS)["items"]}
    assert agents.keys().isdisjoint({"tailor", "smith"})
    assert admin.read(f"{AGENTS}/poet")["text"] == "From the page."
    assert admin.read(f"{AGENTS}/baker")["text"] == "From the operator."
    assert [name for name in agents if agents[name]["locked"]] == ["baker"]
    for reply in (
        edit(admin, "baker", "Mine."),
        store(admin, "agents", "baker", {"text": "Mine."}),
    ):
        assert "agents/baker.md" in error_of(reply, 409)
    assert agents["cook"]["missing"] == ["oven__heat", "oven__grill"]
    assert (agents["coder"]["tools"], "no gone" in agents["coder"]["problem"]) == ([], True)
    report = freehold.run("doctor", expect=1).stdout
    assert ("oven__grill" in report, "no gone" in report) == (True, True)
