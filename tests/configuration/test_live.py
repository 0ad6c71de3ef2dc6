"""Each kind of setting is added, changed and removed on a running server, and works at once."""

import hashlib
import hmac
import json
import os
import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from aiohttp import web

from freehold.accounts import groups
from freehold.store.schema import DAY_MS, now
from tests.automation.test_programs import approved, paid
from tests.support import coding_agent, images, zulip
from tests.support.embedder import Embedder
from tests.support.installation import error_of, eventually
from tests.support.model import use
from tests.support.paid_apis import KEY, PaidApis
from tests.support.sound import tone, wav
from tests.support.tasks import git, new_repository, rested, submit
from tests.support.unattended import Phone, alert, begun, fire

pytestmark = pytest.mark.xdist_group("live-settings")

SETTINGS, CHANGES = "/api/admin/settings", "/api/admin/setting-changes"


def secret(text="a secret of some length"):
    return {"new_secret": text}


def save(admin, section, value, name=""):
    reply = admin.put(f"{SETTINGS}/{section}", json={"value": value, "name": name})
    assert reply.status_code == 200, reply.text


def remove(admin, section, name=""):
    reply = admin.delete(f"{SETTINGS}/{section}", params={"name": name})
    assert reply.status_code == 204, reply.text


def refused(admin, section, value, name=""):
    """Return the message at each field, having seen that nothing changed."""
    before = admin.read(CHANGES, limit=1)
    reply = admin.put(f"{SETTINGS}/{section}", json={"value": value, "name": name})
    assert (reply.status_code, admin.read(CHANGES, limit=1)) == (400, before), reply.text
    return reply.json()["error"].get("fields") or {"": error_of(reply, 400)}


def found(user, words):
    return [hit["title"] for hit in user.read("/api/search", q=words)["items"]]


def written(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return str(file.parent)


@pytest.fixture(scope="module")
def provider(keep):
    return keep(PaidApis())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def house(install_for_module, provider, root, tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "claude"
    program.write_text(f"#!{sys.executable} -IS\n{Path(coding_agent.__file__).read_text()}")
    program.chmod(0o755)
    house = install_for_module(paid("paid", provider.url, "anthropic"))
    house.environment |= {"PAID_KEY": KEY, "PATH": f"{program.parent}:{os.environ['PATH']}"}
    house.start().allow(root)
    with house.transaction() as tx:
        groups.put(tx, "members", {*groups.grants_of(tx, ["members"]), "images", "research"})
    return house


@pytest.fixture(scope="module")
def admin(house, model):
    admin = house.user(admin=True, kind="terminal")
    Embedder(model)
    save(admin, "embeddings", {"url": model.url})
    save(admin, "rerank", {"enabled": False})
    return admin


@pytest.fixture
def wrong(own_model):
    """An address at which a server answers, and knows no route."""
    return f"{own_model.address}/wrong"


def test_an_output_needs_the_public_address_and_then_gets_messages(admin, own_model, wrong):
    phone = Phone(own_model)
    own_model.pages["/ntfy/other/auth"] = lambda _: web.Response(status=403)
    own_model.pages["/ntfy/v1/account"] = lambda _: web.Response(status=401)
    output = {"service": "ntfy", "owner": admin.name, "topic": "home"}
    output["url"] = f"{own_model.address}/ntfy"
    assert "Public address" in str(refused(admin, "outputs", output, "phone"))
    assert "host name" in error_of(admin.get("/api/me", headers={"host": "home.example"}), 400)
    assert "http://" in refused(admin, "public_url", "home.example")[""]
    save(admin, "public_url", "https://home.example")
    assert admin.get("/api/me", headers={"host": "home.example"}).is_success

    for field, value in (
        ("url", wrong),
        ("owner", "nobody"),
        ("topic", "a b"),
        ("token", secret()),
    ):
        assert [*refused(admin, "outputs", output | {field: value}, "phone")] == [field]
    save(admin, "outputs", output, "phone")
    assert phone.sent == []
    admin.post("/api/outputs/phone/test").raise_for_status()
    assert phone.awaited("https://home.example/")["topic"] == "home"
    save(admin, "outputs", output | {"topic": "other"}, "phone")
    save(admin, "public_url", "https://house.example")
    admin.post("/api/outputs/phone/test").raise_for_status()
    assert phone.awaited("https://house.example/")["topic"] == "other"

    for address in ("syslog://", "discord://1234567890/abcdefghijklmnop?Template=notes.json"):
        local = {"service": "apprise", "owner": admin.name, "address": secret(address)}
        assert "only in freehold.toml" in refused(admin, "outputs", local, "local")["address"]
    assert "outputs.phone" in error_of(admin.delete(f"{SETTINGS}/public_url"), 409)
    remove(admin, "outputs", "phone")
    assert admin.read("/api/outputs")["items"] == []


def test_notes_stay_under_the_roots_even_if_their_folder_becomes_a_link(admin, root, tmp_path):
    output = {"service": "vault", "owner": admin.name, "path": str(notes := root / "notes")}
    assert "roots" in refused(admin, "outputs", output | {"path": str(tmp_path)}, "notes")["path"]
    save(admin, "outputs", output, "notes")
    admin.post("/api/outputs/notes/test").raise_for_status()
    eventually(lambda: [*notes.glob("*.md")])
    notes.rename(root / "old-notes")
    notes.symlink_to(tmp_path)
    admin.post("/api/outputs/notes/test").raise_for_status()
    eventually(lambda: "roots" in str(admin.read("/api/outputs/deliveries", limit=1)))
    assert [*tmp_path.iterdir()] == []
    remove(admin, "outputs", "notes")


def test_the_zulip_bot_and_a_webhook_take_work(house, admin, model, wrong):
    save(admin, "public_url", house.url)
    with closing(zulip.Zulip()) as server:
        bot = {"url": server.url, "email": zulip.BOT, "accounts": {"7": admin.name}}
        bot |= {"api_key": secret(zulip.KEY), "token": secret(zulip.TOKEN)}
        assert [*refused(admin, "zulip", bot | {"url": wrong})] == ["url"]
        assert [*refused(admin, "zulip", bot | {"accounts": {"7": "nobody"}})] == ["accounts"]

        def write():
            body = server.hook(model.script("The bins go out today.").text, 7)
            return httpx.post(f"{house.url}/hooks/zulip", json=body)

        save(admin, "zulip", bot)
        assert write().is_success
        server.awaited("The bins go out today.")
        save(admin, "zulip", bot | {"accounts": {}})
        assert "I do not know you" in write().text
        remove(admin, "zulip")
        assert write().status_code == 401

    def ring(key):
        signed = f"sha256={hmac.new(key.encode(), b'ring', hashlib.sha256).hexdigest()}"
        headers = {"x-hub-signature-256": signed}
        return httpx.post(f"{house.url}/hooks/webhooks/door", content="ring", headers=headers)

    hook = {"account": admin.name, "text": "Who is it?", "secret": secret("the first secret")}
    assert [*refused(admin, "webhooks", hook | {"account": "nobody"}, "door")] == ["account"]
    save(admin, "webhooks", hook, "door")
    assert ring("the first secret").is_success
    save(admin, "webhooks", hook | {"secret": secret("the second secret")}, "door")
    assert [ring(f"the {which} secret").status_code for which in ("first", "second")] == [401, 200]
    remove(admin, "webhooks", "door")
    assert ring("the second secret").status_code == 401


def test_limits_routes_and_the_time_zone_apply_to_the_next_run(house, admin, model):
    save(admin, "schedules", {"timezone": "Pacific/Auckland"})
    save(admin, "runs", {"approval_hours": 1})
    user, script = house.user(), model.script(use("shell", command="true", network=True), "Done.")
    [decision] = user.ask(script.text)["pending"]
    assert 0 < datetime.fromisoformat(decision["expires_at"]).timestamp() - time.time() <= 3600
    assert "Pacific/Auckland" in str(script.requests[0])
    assert "freehold.toml" in refused(admin, "runs", {"concurrency": 1})["concurrency"]
    assert "freehold.toml" in refused(admin, "browser", {"program": "/bin/sh"})["program"]
    remove(admin, "runs")

    save(admin, "inbox", {"rules": [{"match": "boiler", "agent": "investigator"}]})
    sent = user.act("/api/inbox", text="The boiler is loud.")["run_id"]
    assert user.rest(sent)["agent"] == "investigator"
    save(admin, "alerts", {"agent": "supervisor", "gather_seconds": 0})
    assert begun(user, fire(user, alert("DiskFull")))["agent"] == "supervisor"
    for section in ("inbox", "alerts", "schedules"):
        remove(admin, section)


def test_a_folder_is_indexed_raised_moved_and_dropped(house, admin, root, model, tmp_path):
    shed = {"folder": written(root / "shed/Varnish.md", "Needs varnish."), "owner": admin.name}
    for folder, told in ((tmp_path, "roots add"), (root / "absent", "cannot open")):
        assert (
            told in refused(admin, "collections", shed | {"folder": str(folder)}, "shed")["folder"]
        )
    save(admin, "collections", shed, "shed")
    eventually(lambda: found(admin, "varnish") == ["Varnish"])
    around = refused(admin, "collections", shed | {"folder": str(root)}, "all")
    assert "connected already" in around["folder"]

    def problem():
        (shed,) = [one for one in admin.read("/api/collections")["items"] if one["name"] == "shed"]
        return shed["problem"]

    house.allow()
    assert ("not in force" in problem(), found(admin, "varnish")) == (True, ["Varnish"])
    house.allow(root)
    eventually(lambda: problem() is None)

    run = admin.ask(model.script(use("search", query="varnish"), "It does.").text)
    save(admin, "collections", shed | {"data_class": "local-only"}, "shed")
    assert admin.read(f"/api/chats/{run['chat_id']}")["data_class"] == "local-only"
    save(admin, "collections", shed | {"folder": written(root / "hut/Tar.md", "Tar.")}, "shed")
    eventually(lambda: (found(admin, "varnish"), found(admin, "tar")) == ([], ["Tar"]))
    remove(admin, "collections", "shed")
    assert found(admin, "tar") == []


def test_paperless_and_other_encoders_are_used_at_once(admin, model, own_model, wrong):
    listed = [{"id": number, "modified": "1"} for number in (1, 2)]
    own_model.pages["/api/documents/"] = {"results": listed, "next": None, "count": 2}
    own_model.pages["/api/documents/1/"] = {"title": "Service", "content": "The boiler is fine."}
    own_model.pages["/api/documents/2/"] = {"title": "Bill", "content": "The boiler cost much."}
    papers = {"paperless": own_model.address, "token": secret(), "group": "members"}
    for field, value in (("paperless", wrong), ("group", "nobody")):
        assert [*refused(admin, "collections", papers | {field: value}, "papers")] == [field]
    save(admin, "collections", papers, "papers")
    eventually(lambda: len(found(admin, "furnace")) == 2)

    other = Embedder(own_model, width=64)
    for section in ("embeddings", "rerank"):
        for location in ("local", "cloud"):
            assert [*refused(admin, section, {"url": wrong, "location": location})] == ["url"]
    save(admin, "embeddings", {"url": own_model.url})
    eventually(lambda: any("boiler is fine" in text for text in other.texts))
    eventually(lambda: len(found(admin, "furnace")) == 2)
    for first in ("Bill", "Service"):
        own_model.pages[f"/{first}/rerank"] = lambda body, first=first: {
            "results": [
                {"index": at, "relevance_score": 99 if first in text else -99}
                for at, text in enumerate(body["documents"])
            ]
        }
        save(admin, "rerank", {"url": f"{own_model.address}/{first}"})
        assert found(admin, "boiler")[0] == first
    remove(admin, "collections", "papers")
    save(admin, "embeddings", {"url": model.url})
    save(admin, "rerank", {"enabled": False})


def test_a_task_uses_a_new_repository_and_return_address(admin, root, model, outside, own_model):
    repository = {"path": str(sums := new_repository(root / "sums"))}
    git(sums, "worktree", "add", str(root / "linked"))
    for field, value in (("path", str(root)), ("path", str(root / "linked")), ("revision", "no")):
        assert [*refused(admin, "repositories", repository | {field: value}, "sums")] == [field]
    own_model.pages["/down"] = lambda _: web.Response(status=502)
    address = {"url": f"{outside.url}/events", "secret": secret()}
    down = address | {"url": f"{own_model.address}/down"}
    assert [*refused(admin, "returns", down, "desk")] == ["url"]
    assert [*refused(admin, "returns", {"command": ["true"]}, "desk")] == ["command"]
    save(admin, "repositories", repository, "sums")
    save(admin, "returns", address, "desk")
    assert outside.posts == []

    script = model.script(use("shell", command="true", network=True), "Done.")
    task = submit(admin, script, repository="sums", notify="desk")
    assert rested(admin, task)["state"] == "blocked"
    assert json.loads(eventually(lambda: outside.posts)[0][1])["task_id"] == task["id"]
    save(admin, "repositories", repository | {"groups": []}, "sums")
    remove(admin, "returns", "desk")
    for terms in ({"repository": "sums"}, {"notify": "desk"}):
        assert admin.post("/api/tasks", json={"objective": "Look."} | terms).status_code == 404
    remove(admin, "repositories", "sums")

    save(admin, "tasks", {"slots": 1})
    busy = submit(admin, model.script(use("shell", command="sleep 60"), "Done."))
    assert "all 1 task slots" in error_of(admin.post("/api/tasks", json={"objective": "Go."}), 429)
    admin.post(f"/api/tasks/{busy['id']}/cancel").raise_for_status()
    remove(admin, "tasks")


def test_a_program_reads_only_mounts_under_the_roots(admin, provider, root, tmp_path):
    program = {"kind": "claude", "model": "paid", "mounts": [written(root / "src/a", "Quince")]}
    for field, value in (
        ("mounts", [str(tmp_path)]),
        ("mounts", [str(root / "absent")]),
        ("command", ["sh"]),
        ("model", "main"),
    ):
        [at] = refused(admin, "programs", program | {field: value}, "coder")
        assert at.startswith(field)
    save(admin, "programs", program, "coder")
    provider.expect(("Bash", {"command": f"cat {root}/src/a"}))
    assert "Quince" in approved(admin, "coder")["answer"]
    remove(admin, "programs", "coder")
    job = {"title": "Look", "text": "Look", "cron": "0 3 1 1 *", "program": "coder"}
    assert not admin.post("/api/schedules", json=job).is_success


def test_a_program_and_escalation_use_a_model_of_a_cloud_server(admin, provider):
    server = {"url": provider.url, "api": "anthropic", "api_key": KEY, "groups": ["members"]}
    admin.act("/api/admin/model-servers", name="Maker", location="cloud", **server)
    program = {"kind": "claude", "model": "maker/big-one"}
    assert [*refused(admin, "programs", program | {"model": "maker/typo"}, "coder")] == ["model"]
    assert [*refused(admin, "cloud", {"escalate_to": ["maker/typo"]})] == ["escalate_to"]
    save(admin, "cloud", {"escalate_to": ["maker/big-one"]})
    assert admin.read("/api/models/maker/big-one")["in_lane"]
    save(admin, "programs", program, "coder")
    provider.expect()
    assert approved(admin, "coder")["answer"] == "Done."
    assert provider.requests[0]["model"] == "big-one"
    remove(admin, "programs", "coder")
    save(admin, "cloud", {})
    admin.delete("/api/admin/model-servers/Maker").raise_for_status()


def test_searches_go_to_the_server_that_is_set(admin, model, own_model, wrong):
    assert [*refused(admin, "research", {"searxng": wrong})] == ["searxng"]
    for name in ("first", "second"):
        own_model.pages[f"/{name}/search"] = {"results": [{"url": f"https://{name}.example/"}]}
        save(admin, "research", {"searxng": f"{own_model.address}/{name}"})
        script = model.script(use("web_search", query="quinces"), "Found.")
        assert admin.ask(script.text)["state"] == "done"
        assert f"{name}.example" in str(script.requests[-1])
    remove(admin, "research")
    assert admin.read("/api/admin/research")["provider"] is None


def test_images_come_from_a_pasted_workflow_and_then_from_another_server(admin, wrong):
    def draw():
        return admin.post("/v1/images/generations", json={"prompt": "A quince"})

    with closing(images.Comfy()) as comfy, closing(images.Painter()) as painter:
        pasted = {"name": "plain", "text": images.WORKFLOWS["plain"]}
        server = {"url": comfy.url, "size": "64x64", "pasted_workflows": [pasted]}
        for field, change in (
            ("url", {"url": wrong}),
            ("gpu", {"gpu": "card"}),
            ("workflows", {"workflows": ["workflows/plain.json"]}),
            ("pasted_workflows.0.text", {"pasted_workflows": [pasted | {"text": "{"}]}),
        ):
            assert [*refused(admin, "images", server | change)] == [field]
        save(admin, "gpus", 1, "card")
        save(admin, "images", server | {"gpu": "card"})
        assert draw().is_success
        assert "images" in error_of(admin.delete(f"{SETTINGS}/gpus?name=card"), 409)

        other = {"url": f"{painter.url}/v1", "kind": "openai", "api_key": secret(painter.KEY)}
        save(admin, "images", other)
        assert painter.requests == []
        assert (draw().status_code, len(painter.requests)) == (200, 1)
        remove(admin, "images")
        assert "No image server" in error_of(draw(), 404)


def test_speech_goes_to_the_server_that_is_set(admin, own_model, wrong):
    def say(body):
        said.append(body)
        sound = web.Response(body=wav(tone(0.1)))
        return sound if body else web.Response(status=422)

    said, own_model.pages["/v1/audio/speech"] = [], say
    own_model.pages["/v1/audio/transcriptions"] = lambda _: web.Response(status=401)
    ears = {"url": own_model.url, "model": "ears"}
    assert [*refused(admin, "speech", {"transcription": ears})] == ["transcription.api_key"]
    mouth = {"url": wrong, "model": "mouth", "voices": ["low"]}
    assert [*refused(admin, "speech", {"synthesis": mouth})] == ["synthesis.url"]
    for voice in ("low", "high"):
        save(admin, "speech", {"synthesis": mouth | {"url": own_model.url, "voices": [voice]}})
        spoken = {"model": "default", "input": "Hello.", "voice": "default"}
        admin.post("/v1/audio/speech", json=spoken).raise_for_status()
    assert [body["voice"] for body in said if body] == ["low", "high"]
    remove(admin, "speech")
    assert "high" not in admin.get("/api/speech").text


def test_retention_deletes_old_files_when_it_is_saved(house, admin):
    file = admin.upload("old.txt", b"Long ago")
    old = now() - 9 * DAY_MS
    house.sql("UPDATE files SET created_at = :old WHERE id = :id", old=old, id=file["id"])
    save(admin, "retention", {"file_days": 7})
    eventually(lambda: not house.sql("SELECT id FROM files WHERE id = :id", id=file["id"]))
    remove(admin, "retention")


def test_a_change_in_one_process_is_in_force_in_the_other(
    install, postgres, model, own_model, tmp_path
):
    leader = install(database=postgres.new_database()).start().allow(tmp_path)
    here = leader.user(admin=True)
    there = leader.another("serve", same_home=True).start().client(here.key)
    Embedder(model)
    save(there, "embeddings", {"url": model.url})
    save(there, "rerank", {"enabled": False})
    save(there, "public_url", "https://home.example")
    assert here.get("/api/me", headers={"host": "home.example"}).is_success

    # Only the leader sends messages and reads folders.
    phone, url = Phone(own_model), f"{own_model.address}/ntfy"
    save(
        there, "outputs", {"service": "ntfy", "owner": here.name, "url": url, "topic": "home"}, "p"
    )
    there.post("/api/outputs/p/test").raise_for_status()
    phone.awaited("https://home.example/")
    folder = {"folder": written(tmp_path / "Heat.md", "The boiler is new."), "owner": here.name}
    save(there, "collections", folder, "house")
    eventually(lambda: found(there, "furnace") == ["Heat"])

    other = Embedder(own_model, width=64)
    save(there, "embeddings", {"url": own_model.url})
    eventually(lambda: any("boiler is new" in text for text in other.texts))
    eventually(lambda: found(here, "furnace") == found(there, "furnace") == ["Heat"])
    remove(here, "collections", "house")
    assert found(there, "boiler") == []
