"""Generated from the OpenAPI document, so that a new route is covered without being named."""

import re
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.documents import add, indexed
from tests.support.embedder import searching
from tests.support.installation import eventually
from tests.support.model import call, calls, use
from tests.support.tasks import rested, submit
from tests.support.unattended import alert, fire, run_once, schedule

PUBLIC = {
    "GET /healthz",
    "GET /api/sign-in",
    "POST /api/sign-in",
    "POST /api/links/check",
    "POST /api/links/redeem",
    "GET /api/oidc/start",
    "GET /api/oidc/callback",
}
# Bodies that would work for the owner, where the empty one would be refused as malformed.
BODIES = [{}, {"text": "x"}, {"verdict": "approve"}, {"name": "x"}, {"rating": 1}, {"path": "a"}]
BODIES += [{"status": "verified"}, {"verdict": "approve", "digest": "x"}]
BODIES += [
    {"data_class": "local-only"},
    {"rating": "noise"},
    {"title": "x", "text": "x", "cron": "@daily"},
]


def routes_of(freehold):
    paths = httpx.get(f"{freehold.url}/openapi.json").json()["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def things_of(user, model, outside):
    """An id for each kind of path. A route of a new kind fails the test until it has one here."""
    run = user.ask(
        model.script(calls(call("write_file", path="a", content="a"), outside.reach("a")))
    )
    approved = user.ask(model.script(calls(outside.reach("b")), "Done."))
    user.decide(approved, "approve", standing={"scope": "chat"})
    assert user.put("/api/secrets/mine-alone", json={"value": "x"}).is_success
    collection = user.act("/api/collections", name="Papers")["id"]
    user.act("/api/skills", text="---\nname: my-own\ndescription: Mine.\n---\nDo it.")
    drafting = model.script(use("propose_skill", skill="a", description="b", body="c"), "Done.")
    user.rest(user.act(f"/api/chats/{user.ask(drafting)['chat_id']}/learn")["run_id"])
    job = schedule(user, model.script("A report."))
    return {
        "schedules": job["id"],
        "inbox": run_once(user, job)["id"],
        "investigations": fire(user, *(alert("A", status=s) for s in ("firing", "resolved")))[
            "investigations"
        ][0],
        "outputs": "not-granted",
        "collections": collection,
        "documents": add(user, "Letter", "A script", collection_id=collection),
        "memories": user.act("/api/memories", text="A script", data_class="local-only")["id"],
        "skills": "my-own",
        "proposals": user.read("/api/proposals")["items"][0]["id"],
        "tasks": rested(user, submit(user, model.script("Done.")))["id"],
        "approvals": user.read("/api/approvals")["items"][0]["id"],
        "secrets": "mine-alone",
        "tool-servers": "not-granted",
        "models": "not-granted",
        "chats": run["chat_id"],
        "runs": run["id"],
        "decisions": run["pending"][0]["id"],
        "files": user.upload("a", b"a")["id"],
        "projects": user.act("/api/projects", name="Garden")["id"],
        "keys": user.act("/api/keys", name="Spare")["id"],
    }


def test_no_route_answers_without_a_key_or_to_a_member_on_admin_matters(freehold, user):
    with httpx.Client(base_url=freehold.url) as nobody:
        for method, path in routes_of(freehold):
            url = re.sub(r"{\w+}", "1", path)
            if f"{method} {path}" not in PUBLIC:
                assert nobody.request(method, url).status_code == 401, path
            if path.startswith("/api/admin/"):
                assert user.request(method, url).status_code == 403, path


def test_no_route_shows_or_changes_another_persons_things_even_for_an_admin(
    freehold, model, user, outside
):
    ids, other = things_of(user, model, outside), freehold.user(admin=True)
    indexed(user)
    eventually(lambda: user.read("/api/investigations")["items"][0]["state"] == "closed")
    before = [user.read(f"/api/{kind}") for kind in ids]
    for method, path in routes_of(freehold):
        if "{" not in path and method == "GET" and "/oidc/" not in path:
            shown = other.get(path, params={"q": "script"}).text
            assert not [thing for thing in ids.values() if thing in shown], path
        elif (method, path) == ("PUT", "/api/secrets/{name}"):
            continue  # It makes one of the caller's own.
        elif "{" in path and not path.startswith(
            ("/api/admin/", "/api/signed/", "/v1/models/", "/hooks/")
        ):
            thing = ids[path.split("/")[2]]
            url = path.format(id=thing, name=thing, seq=4)
            statuses = {
                other.request(method, url, json=b, params={"path": "a"}).status_code for b in BODIES
            }
            assert statuses - {422} == {404}, f"{method} {path}"

    chat = f"/api/chats/{other.chat()}"
    for method, url, body in [
        ("POST", "/api/chats", {"project_id": ids["projects"]}),
        ("PATCH", chat, {"project_id": ids["projects"]}),
        ("PATCH", chat, {"head_id": ids["runs"]}),
        ("POST", f"{chat}/messages", {"text": "x", "files": [ids["files"]]}),
        ("POST", "/api/projects", {"name": "x", "files": [ids["files"]]}),
        ("POST", "/api/collections", {"name": "x", "project_id": ids["projects"]}),
        ("POST", "/api/documents", {"file": ids["files"]}),
        ("POST", "/api/documents", {"text": "x", "collection_id": ids["collections"]}),
        ("POST", "/api/memories", {"text": "x", "replaces": ids["memories"]}),
    ]:
        assert other.request(method, url, json=body).status_code == 404
    assert [user.read(f"/api/{kind}") for kind in ids] == before


def test_schemathesis_finds_no_server_error(install, model, outside, postgres, tmp_path):
    """On PostgreSQL, which refuses more values than SQLite does."""
    freehold = install(extra=searching(model), database=postgres.new_database()).start()
    user = freehold.user(admin=True)
    things_of(user, model, outside)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{freehold.url}/openapi.json",
    ]
    command += ["--header", f"Authorization: Bearer {user.key}", "--checks=not_a_server_error"]
    command += ["--seed=1", "--max-examples=8", "--phases=examples,fuzzing", "--no-color"]
    # A made-up model's address or the hub would be contacted, a run's stream ends only with the
    # run, backups would be written to a made-up folder, and the others could take away the key
    # that the rest are tried with.
    for name in (
        "POST /api/admin/models",
        "POST /api/admin/model-servers",
        "POST /api/admin/pulls",
        "POST /api/admin/pulls/preview",
        "POST /api/admin/artifacts/{name}/pull",
        "PUT /api/admin/backups/plan",
        "POST /api/browser/tabs",
        "POST /v1/audio/speech",
        "GET /api/runs/{id}/speech",
        "GET /api/runs/{id}/events",
        "DELETE /api/keys/{id}",
        "DELETE /api/admin/accounts/{id}/keys/{key_id}",
    ):
        command += ["--exclude-name", name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert user.get("/api/me").is_success
