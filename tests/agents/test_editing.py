from tests.support.installation import error_of, eventually
from tests.support.model import shell

SERVER = """
[alerts]
agent = "cook"
[http.oven]
url = "{outside}"
tools.heat = {{ request = "POST /heat", description = "Heat." }}
"""
COOK = "---\ntools: [shell, oven__heat, oven__grill]\n---\nCook."
NO_SHELL = COOK.replace("---\nC", "rules: 'forbid (principal, action, resource);'\n---\nNever c")


def test_an_agent_is_edited_while_freehold_runs_and_a_missing_tool_is_reported(
    install, model, outside
):
    freehold = install(extra=SERVER.format(outside=outside.url))
    freehold.write("agents/cook.md", COOK)
    admin, path = freehold.start().user(admin=True), "/api/admin/agents/cook"
    assert "cook names oven__grill" in eventually(lambda: admin.read("/api/status")["notices"])[0]
    assert "oven__grill" in freehold.run("doctor", expect=1).stdout

    base = admin.read(path)["digest"]
    for text, told in [
        ("---\ntools: [grill]\n---", "there is no grill"),
        ("---\nhands_to: [waiter]\n---", "no agent waiter"),
        ("---\nrules: 'permit (principal, action, resource);'\n---", "only narrow"),
    ]:
        assert told in error_of(admin.put(path, json={"text": text, "base": base}), 400)
    assert "alerts.agent" in error_of(admin.delete(path), 400)
    assert (freehold.home / "agents/cook.md").read_text() == COOK

    saved = admin.put(
        path, json={"text": NO_SHELL.replace(", oven__grill", ""), "base": base}
    ).json()
    assert saved["missing"] == []
    assert admin.put(path, json={"text": COOK, "base": base}).status_code == 409
    script = model.script(shell("true"), "Done.")
    admin.ask(script, admin.chat(agent="cook"))
    assert "Denied" in script.results[0]
    assert "Never cook." in script.requests[0]["messages"][0]["content"]

    coder = admin.read("/api/admin/agents/coder")
    assert admin.put(
        "/api/admin/agents/coder", json={"text": "Mine.", "base": coder["digest"]}
    ).json()["own_file"]
    admin.delete("/api/admin/agents/coder")
    assert admin.read("/api/admin/agents/coder") == coder
    assert admin.put("/api/admin/agents/a.b", json={"text": "x"}).status_code == 400
