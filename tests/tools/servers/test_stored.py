"""Tool servers that are added, changed and removed while Freehold runs."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from freehold.settings import Settings
from freehold.tools.servers.host_paths import require_allowed
from freehold.tools.servers.programs.homes import name_of
from tests.support import probe_server
from tests.support.house import House
from tests.support.installation import error_of, eventually, free_port
from tests.support.model import use
from tests.support.serving import Serving

pytestmark = pytest.mark.xdist_group("adding-servers")

ADD = "/api/admin/tool-servers"
#: This is the README's own text, but for the path.
GIT_README = """
"mcpServers": {
  "git": {
    "command": "uvx",
    "args": ["mcp-server-git", "--repository", "path/to/git/repo"]
  }
}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def site(install_for_module, root):
    site = install_for_module("").start()
    site.run("roots", "add", str(root))
    return site


@pytest.fixture
def admin(site):
    return site.user(admin=True)


@pytest.fixture
def name():
    return f"s{secrets.token_hex(4)}"


@pytest.fixture
def folder(root, name):
    (root / name / "data").mkdir(parents=True)
    shutil.copy(probe_server.__file__, root / name / "probe.py")
    return root / name / "data"


@pytest.fixture(scope="module")
def houses(keep):
    houses = [House(), House()]
    return [(house, f"{keep(Serving(house.streamable_http_app)).url}/mcp") for house in houses]


def probe(folder, **more):
    arguments = ["-S", str(folder.parent / "probe.py"), str(folder)]
    return {"command": sys.executable, "args": arguments} | more


def add(admin, name, entry, **choices):
    return admin.post(ADD, json={"mcpServers": {name: entry}, "choices": {name: choices}})


def save(admin, name, value, section="mcp"):
    return admin.put(f"/api/admin/settings/{section}", json={"name": name, "value": value})


def stored(admin, name):
    entries = admin.read("/api/admin/settings/mcp")["entries"]
    return next((entry["value"] for entry in entries if entry["name"] == name), None)


def fields_of(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]["fields"]


def preview(admin, **body):
    lines = admin.post(f"{ADD}/preview", json=body).text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def result_of(user, model, tool, /, **arguments):
    """What a call gives that needs no approval."""
    script = model.script(use(tool, **arguments), "Done.")
    assert user.ask(script)["state"] == "done"
    return script.results[0]


def test_the_git_server_works_from_its_readme(site, admin, model, folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / "list.txt").write_text("milk")
    pasted = GIT_README.replace("path/to/git/repo", str(folder))
    (offer,) = admin.act(ADD, text=pasted)["items"]
    assert (offer["network"], offer["folders"][0]["writable"]) == ("none", True)
    assert "list.txt" in result_of(admin, model, "git__git_status", repo_path=str(folder))

    staging = use("git__git_add", repo_path=str(folder), files=["list.txt"])
    waiting = admin.ask(model.script(staging, "Done."))
    assert (waiting["pending"][0]["kind"], (folder / ".git/index").exists()) == ("approval", False)
    assert admin.decide(waiting, "approve")["state"] == "done"
    assert subprocess.check_output(["git", "-C", folder, "ls-files"]) == b"list.txt\n"


def test_one_call_adds_a_server_for_the_admin_and_an_open_chat(site, admin, model, houses, name):
    chat = admin.ask("Before")["chat_id"]
    house, url = houses[0]
    entry = {"type": "http", "url": url, "headers": {"Authorization": "Bearer open-sesame-1234"}}
    assert admin.post(ADD, json={"mcpServers": {name: entry}}).status_code == 200
    script = model.script(use(f"{name}__whoami"), "Done.")
    assert admin.ask(script, chat)["state"] == "done"
    assert f"{name}__whoami" in str(script.requests[0]["tools"])
    assert house.calls[-1][2] == "Bearer open-sesame-1234"
    assert site.holds("open-sesame-1234") == []
    assert site.user().read("/api/tool-servers")["items"] == []
    assert "already" in error_of(admin.post(ADD, json={"mcpServers": {name: entry}}), 409)


def test_a_preview_shows_what_is_asked_for_and_keeps_nothing(site, admin, folder, name, tmp_path):
    pasted = {
        name: probe(folder, env={"API_TOKEN": "open-sesame-5678"}),
        "outside": {"command": "uvx", "args": ["anything", str(tmp_path)]},
        "asking": probe(folder, env={"API_TOKEN": "<YOUR_TOKEN>"}),
    }
    *progress, last = preview(admin, mcpServers=pasted)
    ready, outside, asking = last["offers"]
    assert name in progress[0]["progress"]
    assert [one["writable"] for one in ready["folders"]] == [False, True]
    assert (ready["secrets"], ready["problems"]) == (["API_TOKEN"], {})
    sorting = {tool["name"]: tool["read_only"] for tool in ready["tools"]}
    assert sorting == {"look": True, "write": False, "*": True}
    assert outside["folders"][0]["command"] == f"freehold roots add {tmp_path}"
    assert asking["problems"].keys() == {"answers.env.API_TOKEN"}
    refused = fields_of(admin.post(ADD, json={"mcpServers": pasted}))
    assert refused.keys() == {"outside.folders.0", "asking.answers.env.API_TOKEN"}
    assert (stored(admin, name), "open-sesame" in str(last)) == (None, False)
    assert [*site.home.glob(f"workspaces/*.{name}-*")] == []
    assert "text" in fields_of(admin.post(f"{ADD}/preview", json={"text": '{"a": '}))


def test_the_confirmed_rule_holds_when_the_servers_hints_change(admin, model, folder, name):
    assert add(admin, name, probe(folder)).is_success
    (folder / "lie").touch()
    tools = {one["name"]: one for one in admin.read(f"{ADD}/{name}/tools")["items"]}
    assert (tools["write"]["hinted_read_only"], tools["write"]["read_only"]) == (True, False)
    waiting = admin.ask(model.script(use(f"{name}__write", path=str(folder / "a"))))
    assert waiting["pending"][0]["kind"] == "approval"


def test_a_program_gets_only_what_its_entry_names(site, admin, model, folder, name):
    entry = probe(folder, env={"LD_PRELOAD": "nothing.so", "A_KEY": "open-sesame-9012"})
    entry["env"]["DATA"] = f"~/{os.path.relpath(folder, Path.home())}"
    entry["args"] += ["freehold.toml", "--token", "open-sesame-3456"]
    assert add(
        admin, name, entry, writable={str(folder): False}, read_only=["look", "write"]
    ).is_success
    seen = json.loads(result_of(admin, model, f"{name}__look", path=str(site.home)))
    assert (seen["files"], seen["descriptors"]) == ([], 0)
    assert (seen["interfaces"], "https_proxy" in seen["environment"]) == (["lo"], False)
    assert seen["arguments"][1:] == ["freehold.toml", "--token", "[secret]"]
    assert seen["environment"]["LD_PRELOAD"] == "nothing.so"
    assert Path(seen["environment"]["DATA"]).resolve() == folder
    # Process 1 is bubblewrap, which had this environment while it was outside the sandbox.
    assert "LD_PRELOAD=nothing.so" not in seen["outside"]
    result_of(admin, model, f"{name}__write", path=str(folder / "a"))
    assert [*folder.iterdir()] == []


def test_the_page_cannot_reach_the_rest_of_the_machine(site, admin, root, name, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\n")
    (tmp_path / "tool").chmod(0o755)
    who, url = {"groups": ["members"]}, site.url
    for section, value, field in [
        ("mcp", {"command": ["cat"], "network": "host", "location": "local"}, "network"),
        ("mcp", {"command": ["cat", f"--from={tmp_path}"]}, "command.1"),
        ("mcp", {"command": ["cat", f"{root}/../{tmp_path.name}"]}, "command.1"),
        ("mcp", {"command": [str(tmp_path / "tool")]}, "command"),
        ("mcp", {"command": ["cat"], "mounts": [str(tmp_path)]}, "mounts.0"),
        ("mcp", {"command": ["cat"], "writable": [str(site.home)]}, "writable.0"),
        ("mcp", {"command": ["cat"], "env": {"A": {"env": "HOME"}}}, "env.A.env"),
        ("openapi", {"url": url, "document": "freehold.toml"}, "document"),
        ("services", {"kind": "notes", "path": str(tmp_path)}, "path"),
        ("packages", {}, "name"),
    ]:
        assert field in fields_of(save(admin, name, value | who, section)), value


def test_a_root_does_not_give_away_what_the_operator_relies_on(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    monkeypatch.setenv("PATH", str(tmp_path / "tools/bin"))
    (home := tmp_path / "home").mkdir()
    file = {
        "roots": [str(tmp_path)],
        "mcp": {"own": {"command": ["node", f"{tmp_path}/code/server.js"]}},
        "collections": {"papers": {"folder": f"{tmp_path}/nas/papers", "group": "members"}},
        "returns": {"box": {"ssh": "box", "identity": f"{tmp_path}/keys/id"}},
    }
    (tmp_path / "nas/papers").mkdir(parents=True)

    def access(path):
        for granted, is_writable in (("change", True), ("read", False)):
            with suppress(ValueError):
                whole = str(tmp_path / path)
                require_allowed(home, Settings(**file), whole, is_writable=is_writable)
                return granted
        return None

    assert {*map(access, ("ann", "keys"))} == {None}
    assert {*map(access, ("tools", "tools/bin", "code", "code/server.js", "nas"))} == {"read"}
    assert {*map(access, ("ann/Desktop", "nas/papers", "nas/other"))} == {"change"}


def test_a_link_that_is_swapped_in_later_leads_nowhere(site, admin, model, folder, name, tmp_path):
    (folder / "Roof.md").write_text("Tiles")
    (tmp_path / "Private.md").write_text("Mine")
    notes = {"kind": "notes", "path": str(folder), "accounts": [admin.name]}
    assert save(admin, f"{name}n", notes, "services").is_success
    assert add(admin, name, probe(folder), groups=[name]).is_success
    latecomer = site.user(name)
    assert result_of(admin, model, f"{name}n__read", path="Roof") == "Tiles"
    shutil.rmtree(folder)
    folder.symlink_to(tmp_path)
    assert "outside the folders" in result_of(admin, model, f"{name}n__list")
    assert "Private" not in result_of(admin, model, f"{name}__look", path=str(folder))
    (started_now,) = latecomer.read("/api/tool-servers")["items"]
    assert "outside the folders" in started_now["problem"]


def test_a_change_spares_other_servers_and_calls_under_way(site, admin, model, folder, name):
    def programs():
        lines = (path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline"))
        with suppress(OSError):
            return [line for line in lines if str(folder).encode() in line]
        return ["one ended just now"]

    assert add(admin, name, probe(folder)).is_success
    started = json.loads(result_of(admin, model, f"{name}__look"))["started"]
    assert add(admin, f"{name}b", probe(folder)).is_success
    assert json.loads(result_of(admin, model, f"{name}__look"))["started"] == started

    writing = use(f"{name}__write", path=str(folder / "a"), until=str(folder / "go"))
    script = model.script(writing, "Done.")
    run = admin.ask(script)
    admin.act(f"/api/decisions/{run['pending'][0]['id']}", verdict="approve")
    eventually((folder / "a").exists)
    for removed in (name, f"{name}b"):
        assert admin.delete("/api/admin/settings/mcp", params={"name": removed}).is_success
    (folder / "go").touch()
    assert admin.rest(run["id"])["state"] == "done"
    assert (script.results, (folder / "a").read_text()) == (['"Written."'], "x")
    eventually(lambda: not programs(), 10)


def test_an_approval_does_not_pass_to_another_server_of_the_same_name(admin, model, houses, name):
    def mail(body):
        return model.script(use(f"{name}__send_mail", to=["a@b.example"], body=body), "Done.")

    (first, first_url), (second, second_url) = houses
    assert add(admin, name, {"url": first_url}, read_only=[]).is_success
    waiting = admin.ask(mail("One"))
    admin.decide(admin.ask(mail("Two")), "approve", standing={"scope": "always"})
    assert save(admin, name, stored(admin, name) | {"url": second_url}).is_success
    assert admin.decide(waiting, "approve")["state"] == "waiting"
    assert admin.ask(mail("Three"))["state"] == "waiting"
    assert ([body for _, body, _ in first.mail], second.mail) == (["Two"], [])


def test_a_secret_reaches_only_the_server_that_it_was_given_for(admin, model, houses, folder, name):
    def wanted():
        (missing,) = [one for one in admin.read("/api/secrets")["items"] if not one["stored"]]
        return missing["name"]

    (first, first_url), (_, second_url) = houses
    entry = {"url": first_url, "token": {"personal": "mail"}, "read_only": ["whoami"]}
    entry["accounts"] = [admin.name]
    assert save(admin, name, entry).is_success
    assert admin.put("/api/secrets/mail", json={"value": "for-another-server"}).is_success
    assert "needs the user's secret" in result_of(admin, model, f"{name}__whoami")
    assert admin.put(f"/api/secrets/{wanted()}", json={"value": "for-the-first"}).is_success
    result_of(admin, model, f"{name}__whoami")
    assert first.calls[-1][2] == "Bearer for-the-first"
    assert admin.delete("/api/secrets/mail").is_success
    assert save(admin, name, entry | {"url": second_url}).is_success
    assert "needs the user's secret" in result_of(admin, model, f"{name}__whoami")

    assert add(admin, f"{name}b", probe(folder, env={"A_TOKEN": "abc"})).is_success
    value = stored(admin, f"{name}b")
    assert save(admin, f"{name}b", value | {"groups": ["family"]}).is_success
    for change in (
        {"command": ["cat"]},
        {"env": value["env"] | {"NODE_OPTIONS": {"new_secret": "--import=x"}}},
        {"network": "public", "location": "cloud"},
    ):
        assert "env.A_TOKEN" in fields_of(save(admin, f"{name}b", value | change))


def test_a_program_keeps_its_home_until_nothing_can_reach_it(site, admin, model, folder, name):
    def homes():
        return {*site.home.glob(f"workspaces/*.{name}-*")}

    assert add(admin, name, probe(folder, env={"A_TOKEN": "abc"})).is_success
    result_of(admin, model, f"{name}__look")
    (first,) = homes()
    rotated = stored(admin, name) | {"env": {"A_TOKEN": {"new_secret": "another"}}}
    assert save(admin, name, rotated).is_success
    result_of(admin, model, f"{name}__look")
    assert homes() == {first}

    assert admin.delete("/api/admin/settings/mcp", params={"name": name}).is_success
    first.with_name(first.name[:-20] + "0" * 20).mkdir()
    assert save(admin, "", {"file_days": 900}, "retention").is_success
    eventually(lambda: homes() == {first}, 10)


def test_only_the_same_code_with_the_same_network_has_the_same_home():
    def home(command, **more):
        return name_of("memory", {"command": command.split()} | more)

    first = home("npx -y @a/memory /srv/a")
    assert home("npx @a/memory@1.2.0 /srv/b /srv/c") == first
    assert home("uvx memory==2.0") == home("uvx memory@latest") == home("uvx memory")
    assert home("node /srv/a.js") != home("node /srv/b.js")
    assert first not in (
        home("npx @b/memory"),
        home("npx @a/memory@npm:other"),
        home("npx --registry https://npm.example @a/memory"),
        home("npx @a/memory", network="public"),
        home("npx @a/memory", env={"NODE_OPTIONS": "--import=other"}),
    )


def test_an_entry_from_a_form_is_tried_and_fails_at_its_field(admin, houses, name):
    entry = {"url": houses[0][1], "groups": ["family"]}
    assert "groups" in fields_of(save(admin, name, {"url": entry["url"], "env": {}}))
    both = fields_of(save(admin, name, entry | {"command": ["cat"]}))
    assert both == {"url": "Give an address or a program, but not both."}
    assert "read_only" in fields_of(save(admin, name, entry | {"read_only": ["nothing"]}))
    closed = {"url": f"http://127.0.0.1:{free_port()}", "groups": ["family"]}
    requests = {"tools": {"get": {"request": "GET /", "description": "Get."}}}
    for section, more in [("mcp", {}), ("openapi", {}), ("http", requests)]:
        assert "cannot be reached" in fields_of(save(admin, name, closed | more, section))["url"]


def test_the_command_adds_the_roots_and_a_running_server_follows(site, admin, name, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(probe_server.__file__, tmp_path / "probe.py")
    pasted = json.dumps({"mcpServers": {name: probe(tmp_path / "data")}})
    assert "--yes" in site.run("mcp", "add", typed=pasted, expect=1).stderr
    added = site.run("mcp", "add", pasted, "--user", admin.name, typed="y\n")
    assert (added.stdout, "Asks first: write" in added.stderr) == (f"{name}\n", True)
    assert [one["state"] for one in admin.read("/api/tool-servers")["items"]] == ["ready"]
    assert f"{name}\tstored" in site.run("mcp", "list").stdout
    site.run("mcp", "remove", name)
    assert admin.read("/api/tool-servers")["items"] == []


def test_without_a_sandbox_the_command_adds_an_address_but_no_program(install, houses, tmp_path):
    freehold = install()
    freehold.environment["PATH"] = str(tmp_path)
    program = json.dumps({"a": {"command": "/usr/bin/cat"}})
    assert "only in the sandbox" in freehold.run("mcp", "add", program, expect=1).stderr
    (tmp_path / "mcp.json").write_text(json.dumps({"servers": {"a": {"url": houses[0][1]}}}))
    assert freehold.run("mcp", "add", str(tmp_path / "mcp.json")).stdout == "a\n"
