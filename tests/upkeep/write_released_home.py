"""Write released_home.tar.xz: a home as the first release left it, and that release's backup of it.

git archive 79b1bab src | tar x -C FOLDER
uv run python -m tests.upkeep.write_released_home FOLDER/src

Only that release's commands and API touch the home. `facts.json` has what its API answered.
"""

import gzip
import json
import socket
import sys
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import httpx

from tests.support.documents import add, add_file, indexed, zipped
from tests.support.embedder import searching
from tests.support.installation import Installation, eventually, table
from tests.support.model import Reply, ScriptedModel, shell, use
from tests.support.tasks import rested, submit
from tests.support.unattended import ended, schedule, send

FIXTURE = Path(__file__).with_name("released_home.tar.xz")
PASSWORD, MODEL_KEY = "a password for the test", "a-key-of-an-added-model"
FORGOTTEN = "The shed's code is 5519-0042."

# Only the default wait for an approval is changed, or the pending one would lapse within a year.
PROGRAM = """
from freehold import settings
settings.RunSettings.model_fields["approval_hours"].default = 24 * 365 * 200
settings.RunSettings.model_rebuild(force=True)
settings.Settings.model_fields["runs"].default = settings.RunSettings()
settings.Settings.model_rebuild(force=True)
from freehold.cli.main import main
main()
"""
SKILL = "---\nname: watering\ndescription: How to water the beds.\n---\n{}"
POLICY = """@id("no-reboot") forbid (principal, action, resource)
when { context.arguments has command && context.arguments.command like "*reboot*" };
"""


def add_people(freehold, owner, member, model):
    link = freehold.run("user", "link", "member").stdout.strip()
    body = {"token": link.partition("#")[2], "password": PASSWORD}
    assert httpx.post(f"{freehold.url}/api/links/redeem", json=body).is_success
    assert owner.put("/api/admin/groups/guests", json={"grants": ["library"]}).is_success
    guest = owner.act("/api/admin/accounts", name="guest", groups=["guests"])
    assert owner.patch(f"/api/admin/accounts/{guest['id']}", json={"disabled": True}).is_success
    assert owner.patch("/api/me", json={"guidance": "Use metric units."}).is_success
    assert owner.put("/api/secrets/weather", json={"value": "a personal secret"}).is_success
    freehold.run("secret", "set", "shared", typed="a secret of the installation")
    owner.act("/api/admin/models", name="added", url=model.url, api_key=MODEL_KEY)
    member.ask(f"Only mine. {model.script('Only yours.').text}")
    return owner.act("/api/keys", name="Tasks only", scopes=["tasks"])


def path_of(file_id, name):
    """Where the release put an attachment in a workspace."""
    return f"files/{file_id[-6:]}/{name}"


def add_chats(owner, model):
    writing = model.script(
        use("write_file", path="list.txt", content="leeks\n"),
        shell("echo onions >> list.txt; cat list.txt"),
        Reply("The list has leeks and onions.", reasoning="Both are written."),
    )
    chat = owner.ask(f"Write a shopping list. {writing.text}")["chat_id"]
    thanked = owner.ask(f"Thank you. {model.script('You are welcome.').text}", chat)
    edited = f"Grüße und danke. {model.script('Gern geschehen.').text}"
    owner.rest(owner.act(f"/api/runs/{thanked['id']}/regenerate", text=edited)["run_id"])
    assert owner.put(f"/api/runs/{thanked['id']}/rating", json={"rating": 1}).is_success
    assert owner.patch(f"/api/chats/{chat}", json={"title": "Shopping", "pinned": True}).is_success

    bill = owner.upload("bill.txt", b"Water: 41.20", data_class="local-only")["id"]
    reading = model.script(use("read_file", path=path_of(bill, "bill.txt")), "It is 41.20.")
    attached = owner.chat(data_class="local-only")
    sent = owner.act(f"/api/chats/{attached}/messages", text=reading.text, files=[bill])
    assert owner.rest(sent["run_id"])["answer"] == "It is 41.20."
    assert "Water" in reading.results[0]

    beds = owner.upload("beds.csv", b"bed,crop\n1,beans\n", space="shared")["id"]
    project = owner.act("/api/projects", name="Garden", instructions="Be brief.", files=[beds])
    planning = model.script(use("write_file", path="plan.md", content="Sow in May.\n"), "Planned.")
    in_project = owner.ask(planning, owner.chat(project_id=project["id"]))["chat_id"]

    deleted = owner.ask(model.script("Soon gone."))["chat_id"]
    assert owner.delete(f"/api/chats/{deleted}").is_success
    files = [
        (chat, "list.txt", "onions"),
        (attached, path_of(bill, "bill.txt"), "Water: 41.20"),
        (in_project, "plan.md", "Sow in May."),
    ]
    return {"shopping": chat, "files": files}


def add_stores(owner, model):
    wrong = owner.act("/api/memories", text="The bins go out on Monday.")["id"]
    owner.act("/api/memories", text="The bins go out on Thursday.", replaces=wrong)
    owner.act("/api/memories", text="The stopcock is under the stairs.", scope="shared")
    forgotten = owner.act("/api/memories", text=FORGOTTEN)["id"]
    eventually(lambda: owner.read("/api/memories", q="shed code")["items"])
    reminded = owner.ask(f"What is the code of the shed? {model.script('I know it.').text}")
    assert owner.delete(f"/api/memories/{forgotten}").is_success

    papers = owner.act("/api/collections", name="Papers")["id"]
    add(owner, "Manual", "The boiler is in the cellar.", collection_id=papers)
    add_file(owner, "lease.md", b"# Lease\n\nThe deposit is returned within thirty days.")
    packed = zipped({"watering/SKILL.md": SKILL.format("At dusk."), "watering/beds.txt": "1, 2"})
    assert owner.post("/api/skills/import", files={"file": ("skill.zip", packed)}).is_success
    base = owner.read("/api/skills/watering/versions")["items"][0]["id"]
    owner.act("/api/skills", text=SKILL.format("At dawn."), base=base)
    indexed(owner)
    return {"reminded": reminded["chat_id"]}


def add_work(owner, model):
    report = model.script("All is quiet.")
    job = schedule(owner, report, title="Look around", cron=None, at="2200-01-01T09:00")
    ended(owner, owner.act(f"/api/schedules/{job['id']}/run")["run_id"])
    paused = schedule(owner, report, title="Weekly", cron="0 9 * * 1", timezone="Europe/Lisbon")
    assert owner.post(f"/api/schedules/{paused['id']}/pause").is_success
    ended(owner, send(owner, model.script("A digest."), agent="supervisor"))

    noting = use("write_file", path="notes.txt", content="Checked.\n")
    task = rested(owner, submit(owner, model.script(noting, use("report", summary="Checked."))))
    assert task["state"] == "ready_for_review"

    standing = owner.ask(model.script(shell("echo allowed", network=True), "Allowed."))
    owner.decide(standing, "approve", standing={"scope": "chat"})
    ordering = model.script(shell("echo ordered >> order.txt", network=True), "Ordered.")
    approval = owner.ask(f"Place the order. {ordering.text}")
    asking = model.script(use("ask_user", question="Which colour?"), "Painted.")
    question = owner.ask(f"Paint the door. {asking.text}")
    assert approval["state"] == question["state"] == "waiting"
    return {
        "schedule": {"id": job["id"], "script": report.text},
        "task": task["id"],
        "approval": {"id": approval["id"], "script": ordering.text},
        "question": {"id": question["id"], "script": asking.text},
    }


def leave_queued(freehold, key, model):
    """Stop with one run cut off in its model call, and with others in the queue behind it."""
    settings = (freehold.home / "freehold.toml").read_text()
    narrow = "runs.concurrency = 1\ncluster.drain_seconds = 0\n"
    freehold.write("freehold.toml", narrow + settings)
    user, holds = freehold.start().client(key), [threading.Event() for _ in range(4)]
    scripts = [model.script(Reply("Late.", hold=hold)) for hold in holds]
    run_ids = [user.say(script) for script in scripts]
    holds[0].set()  # The first never met the queue. The second is taken from it.
    eventually(lambda: scripts[1].requests)
    freehold.stop()
    freehold.write("freehold.toml", settings)
    return {run_id: script.text for run_id, script in zip(run_ids[1:], scripts[1:], strict=True)}


def answers_to(user):
    """What the API says of everything that the account has."""
    lists = ["chats", "runs", "projects", "files", "memories", "collections", "documents", "skills"]
    lists += ["schedules", "inbox", "tasks", "decisions", "approvals", "secrets", "keys"]
    paths = ["/api/me", *(f"/api/{kind}" for kind in lists), "/api/memories?status=superseded"]
    for kind in ("chats", "runs", "documents", "tasks"):
        paths += [f"/api/{kind}/{one['id']}" for one in user.read(f"/api/{kind}")["items"]]
    if user.name == "owner":
        paths += ["/api/skills/watering", "/api/skills/watering/versions", "/api/admin/accounts"]
        paths += ["/api/admin/groups", "/api/admin/secrets"]
    return {path: user.get(path).raise_for_status().json() for path in paths}


def write(source, folder, model):
    (source / "freehold/server/static/assets").mkdir(parents=True, exist_ok=True)
    (home := folder / "home").mkdir()
    freehold = Installation(home)
    freehold.write("freehold.toml", f'default_model = "main"\n{table(model)}{searching(model)}')
    freehold.write("agents/brief.md", "---\ntools: [shell]\n---\nBe brief.")
    freehold.write("policies/house.cedar", POLICY)
    freehold.write("instructions.md", "The house is by the sea.")
    freehold.program = [sys.executable, "-c", PROGRAM]
    freehold.environment["PYTHONPATH"] = str(source)
    freehold.run("user", "add", "owner", "--admin")
    for name in ("member", "latecomer"):
        freehold.run("user", "add", name)
    names = ("owner", "member", "latecomer")
    keys = {name: freehold.run("key", "create", name).stdout.strip() for name in names}
    with closing(freehold.start()):
        owner, member = (freehold.client(keys[name], name) for name in names[:2])
        facts = {"address": model.address, "keys": keys}
        facts["scoped_key"] = add_people(freehold, owner, member, model)["key"]
        facts |= add_chats(owner, model) | add_stores(owner, model) | add_work(owner, model)
        freehold.run("backup", folder / "backup.tar.gz")
        facts["answers"] = {user.name: answers_to(user) for user in (owner, member)}
        freehold.stop()
        facts["queued"] = leave_queued(freehold, keys["latecomer"], model)
    (folder / "facts.json").write_text(json.dumps(facts))
    for log in (*home.glob("freehold.log*"), folder / "home.output"):
        log.unlink()


def require_anonymous(folder, *traces):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for trace in traces:
            assert str(trace).encode() not in content, f"{path} holds {trace}"


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, closing(ScriptedModel()) as model:
        source, folder = Path(sys.argv[1]).resolve(), Path(name)
        write(source, folder, model)
        require_anonymous(folder, folder, source, sys.prefix, Path.cwd(), socket.gethostname())
        with tarfile.open(FIXTURE, "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=anonymous)
