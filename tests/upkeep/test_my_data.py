import io
import json
import zipfile

import psutil

from freehold.runs.tables import ROWS_OF_A_RUN
from freehold.store import revisions
from freehold.store.snapshot import DISPOSABLE
from freehold.upkeep import ownership
from tests.support.documents import add, add_file, indexed, titles, zipped
from tests.support.embedder import searching
from tests.support.installation import error_of, eventually, table
from tests.support.model import calls, shell, use
from tests.support.tasks import REPORT, rested, submit
from tests.support.unattended import alert, fire, run_once, schedule

SECRET = "a secret that is long enough"


def test_every_table_is_accounted_for():
    personal = {table.name for table in ownership.rows_of("")}
    assert personal.isdisjoint(ownership.IMPERSONAL)
    existing = {table.name for table in revisions.tables_at("head")} - {*DISPOSABLE}
    assert personal | {*ownership.IMPERSONAL} == existing, "Name each table in ownership.py."


def test_every_table_that_names_a_run_or_a_chat_is_accounted_for():
    """Retention removes chats and runs, so their rows must go with them or be meant to stay."""
    handled = {table.name for table in ROWS_OF_A_RUN}
    handled |= {"runs", "events", "heads"}  # By `Journal.erase`.
    handled |= {"forgotten", "memory_uses"}  # By `records.forget_chat`.
    handled |= {"memories"}  # A memory outlives the chat that it came from.
    handled |= {*DISPOSABLE}
    for described in revisions.tables_at("head"):
        if {"run_id", "chat_id"} & {*described.c.keys()} and described.name not in handled:
            rules = {key.ondelete for key in described.foreign_keys}
            assert "CASCADE" in rules, f"Deleting a chat leaves its rows in {described.name}."


def make_little(user, model, word):
    said = user.ask(f"{word} {model.script(shell(f'echo {word} > note'), f'Noted: {word}').text}")
    user.upload("a/../b.txt", word.encode())
    add(user, f"About {word}", f"The {word} lives in the cellar.")
    user.act("/api/memories", text=f"I keep a {word}.")
    return said


def make_everything(user, model, outside, word):
    said = make_little(user, model, word)
    assert user.put(f"/api/runs/{said['id']}/rating", json={"rating": 1}).is_success
    user.upload("a/../B.txt", f"second {word}".encode(), space="shared")
    add_file(user, f"{word}.txt", f"A file on the {word}.".encode())
    relation = {"subject": word, "predicate": "eats", "object": "leaves"}
    user.act("/api/memories", text=f"A {word} eats leaves.", scope="shared", relations=[relation])
    skill = f"---\nname: feeding\ndescription: The {word}.\n---\nFeed it."
    packed = zipped({"feeding/SKILL.md": skill, "feeding/menu.txt": word})
    assert user.post("/api/skills/import", files={"file": ("s.zip", packed)}).is_success
    project = user.act("/api/projects", name=f"Zoo {word}", instructions=f"Mind the {word}.")["id"]
    lasting = model.script(shell(f"echo {word} > plan; exec sleep 987.{len(word)}", wait=1), "On.")
    user.ask(lasting, user.chat(project_id=project))
    asked = user.ask(model.script(calls(outside.reach(word)), calls(outside.reach("b")), "Done."))
    assert user.decide(asked, "approve", standing={"scope": "always", "pin": ["command"]})[
        "pending"
    ]
    drafting = model.script(use("propose_skill", skill="a", description=word, body=word), "Done.")
    user.rest(user.act(f"/api/chats/{user.ask(drafting)['chat_id']}/learn")["run_id"])
    run_once(user, schedule(user, model.script(word), title=f"Feed the {word}"))
    rested(user, submit(user, model.script(REPORT), boundaries=word))
    fire(user, alert(word))
    alone = {"model": "main", "messages": [{"role": "user", "content": word}]}
    assert user.post(
        "/v1/chat/completions", json=alone, headers={"Idempotency-Key": word}
    ).is_success
    assert user.put(f"/api/secrets/{word}", json={"value": SECRET}).is_success
    assert user.patch("/api/me", json={"guidance": f"I like the {word}."}).is_success
    user.act("/api/keys", name=word)
    return said


def test_a_person_exports_and_erases_all_that_is_theirs_and_nothing_else(
    install, new_database, model, outside, tmp_path
):
    settings = table(model) + searching(model) + "[alerts]\ngather_seconds = 600\n"
    freehold = install(settings, database=new_database()).start()
    user, other = freehold.user(kind="terminal"), freehold.user(admin=True)
    said, own_id = make_everything(user, model, outside, "quokka"), user.read("/api/me")["id"]
    make_little(other, model, "wombat")
    other.upload("for all", b"wombat", space="shared")
    (freehold.workspace(said) / "out").symlink_to(freehold.home / "ledger.key")
    for path in (f"workspaces/{own_id}.+browser/Cookies", f"cache/prefixes/{said['chat_id']}.a.b"):
        freehold.write(path, f"quokka {SECRET}")
    indexed(user)

    with zipfile.ZipFile(io.BytesIO(user.get("/api/me/export").content)) as archive:
        exported = {name: archive.read(name).decode() for name in archive.namelist()}

    def at(ending):
        return "".join(text for name, text in exported.items() if name.endswith(ending))

    assert (at("files/a_.._b.txt"), at("files/a_.._B (2).txt")) == ("quokka", "second quokka")
    assert "Noted: quokka" in at("/chat.md")
    assert at("/workspace/note") == at("Zoo quokka/workspace/plan") == "quokka\n"
    assert "lives in the cellar" in at("documents/Documents/About quokka.md")
    assert "I keep a quokka." in at("memories.md")
    assert at("skills/feeding/menu.txt") == "quokka"
    assert json.loads(at("schedules.jsonl"))["definition"]["title"] == "Feed the quokka"
    steps = [json.loads(line)["body"] for line in at("events.jsonl").splitlines()]
    assert "Noted: quokka" in [step.get("answer") for step in steps]
    assert "out': it is a link" in at("left-out.txt")
    hashes = freehold.sql("SELECT hash FROM tokens UNION SELECT sealed FROM secrets")
    for kept_out in ("wombat", SECRET, *(row[0] for row in hashes)):
        assert kept_out not in at("")

    limited = freehold.client(user.act("/api/keys", name="x", expires_in_days=1)["key"])
    assert limited.get("/api/me/export").status_code == 403
    assert limited.post("/api/me/erase", json={"confirm": user.name}).status_code == 403
    assert "Nothing was erased" in error_of(user.post("/api/me/erase", json={"confirm": "y"}), 400)

    def sleeping():
        children = psutil.Process(freehold.process.pid).children(recursive=True)
        return [child for child in children if child.name() == "sleep"]

    assert sleeping()
    assert len(freehold.tables_with("quokka")) >= 20
    erased = user.act("/api/me/erase", confirm=user.name)
    assert erased.items() >= {"files": 3, "documents": 2, "memories": 2, "kept": []}.items()
    assert "the host 127.0.0.1" in [place["to"] for place in erased["left"]]
    assert freehold.tables_with("quokka") == freehold.holds("quokka") == []
    eventually(lambda: not sleeping())
    assert {*freehold.tables_with(own_id)} - {"pins"} == {"accounts", "tokens", "spending"}
    assert user.ask(model.script("Afresh."))["answer"] == "Afresh."
    assert titles(other, "cellar") == ["About wombat"]

    freehold.run("user", "export", other.name, file := tmp_path / "other.zip")
    with zipfile.ZipFile(file) as archive:
        assert archive.read("files/for all") == b"wombat"
        assert "wombat" in archive.read("memories.md").decode()
    other_id = other.read("/api/me")["id"]
    freehold.user(admin=True).patch(f"/api/admin/accounts/{other_id}", json={"disabled": True})
    assert "Nothing was erased" in freehold.run("user", "erase", other.name, expect=1).stderr
    freehold.sql("UPDATE files SET store = 'gone' WHERE name = 'for all'")
    told = freehold.run("user", "erase", other.name, typed=other.name, expect=1).stderr
    assert "All is erased but some files" in told
    assert freehold.tables_with("wombat") == []
    assert freehold.holds("wombat")
    freehold.sql("UPDATE files SET store = 'folder'")
    freehold.crash()  # The rest goes at the next start, and nobody has to ask again.
    assert freehold.tables_with("wombat") == freehold.holds("wombat") == []
    freehold.run("ledger", "verify")
