from tests.support.documents import add_file
from tests.support.embedder import searching
from tests.support.installation import eventually, table
from tests.support.model import calls
from tests.support.tasks import REPORT, rested, submit


def test_only_what_is_old_finished_and_unused_is_removed(install, new_database, model, outside):
    settings = table(model) + searching(model)
    freehold = install(settings, database=new_database()).start()
    user, script = freehold.user(), model.script("Ephemeral words.")

    def attach(name, **changes):
        chat, file = user.chat(), user.upload(name, b"x")["id"]
        assert user.patch(f"/api/chats/{chat}", json=changes).is_success
        text = model.script("Seen.").text
        user.rest(user.act(f"/api/chats/{chat}/messages", text=text, files=[file])["run_id"])
        return chat

    def names(kind, field):
        return {one[field] for one in user.read(f"/api/{kind}")["items"]}

    gone, pinned = attach("in a chat that goes"), attach("in a pinned chat", pinned=True)
    waiting = user.ask(model.script(calls(outside.reach("a")), "Done."))
    unreviewed = rested(user, submit(user, model.script(REPORT)))["id"]
    user.act(
        "/v1/chat/completions", model="main", messages=[{"role": "user", "content": script.text}]
    )
    user.act("/api/projects", name="Garden", files=[user.upload("in a project", b"x")["id"]])
    add_file(user, "document.txt", b"A text.")
    user.upload("unused", b"x")
    chats, files = names("chats", "id"), names("files", "name")
    owner, long_ago = user.read("/api/me")["id"], "0" * 25
    for key, result in (("spent", long_ago), ("fresh", waiting["id"])):
        freehold.sql(
            "INSERT INTO idempotency_keys VALUES (:o, :k, '', :r)", o=owner, k=key, r=result
        )
    freehold.sql("UPDATE tokens SET expires_at = 1 WHERE kind = 'link'")
    freehold.sql("UPDATE files SET created_at = 1 WHERE name IN ('unused', 'in a chat that goes')")

    def restart(retention):
        freehold.stop()
        freehold.configure(f"{settings}[retention]\n{retention}")
        freehold.start()

    # After a jump of the clock, nothing counts as old.
    freehold.write("cache/tidied", "1 0")
    restart("run_days = 1\nfile_days = 1")
    eventually(lambda: (freehold.home / "cache/tidied").read_text() != "1 0")
    assert names("files", "name") == files
    (freehold.home / "cache/tidied").unlink()

    restart("run_days = 1\nfile_days = 1")
    eventually(lambda: names("files", "name") == files - {"unused"})
    assert names("chats", "id") == chats
    assert freehold.sql("SELECT key FROM idempotency_keys") == [("fresh",)]
    assert freehold.sql("SELECT * FROM tokens WHERE expires_at = 1") == []

    freehold.sql(
        "UPDATE heads SET seal = 'x' WHERE run_id IN (SELECT id FROM runs WHERE chat_id = :chat)",
        chat=gone,
    )
    restart("run_days = 1e-9\nfile_days = 1e-9")
    kept = {"in a pinned chat", "in a project", "document.txt"}
    eventually(lambda: names("files", "name") == kept)
    assert names("chats", "id") == {pinned, waiting["chat_id"], unreviewed}
    assert not (freehold.home / "workspaces" / gone).exists()
    eventually(lambda: len([*(freehold.home / "library").iterdir()]) == 3)
    eventually(lambda: not freehold.holds("Ephemeral"))
    assert freehold.sql("SELECT * FROM runs WHERE chat_id IS NULL") == []
    assert user.decide(waiting, "approve")["answer"] == "Done."
    assert "1 of 5 chains are broken" in freehold.run("ledger", "verify", expect=1).stderr
