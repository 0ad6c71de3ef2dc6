from concurrent.futures import ThreadPoolExecutor

from tests.support.installation import error_of, eventually
from tests.support.model import calls, shell


def test_chats_and_messages_come_in_pages(user):
    old, new = user.chat(), user.chat()
    for number in range(23):
        user.ask(f"Message {number}", old)
    first = user.read("/api/chats", limit=1)
    second = user.read("/api/chats", limit=1, cursor=first["next"])
    assert [(c["id"], c["title"]) for c in first["items"] + second["items"]] == [
        (old, "Message 0"),
        (new, ""),
    ]
    assert second["next"] is None

    newest = user.read(f"/api/chats/{old}")["messages"]
    oldest = user.read(f"/api/chats/{old}", cursor=newest["next"])["messages"]
    said = [m["text"] for m in oldest["items"] + newest["items"] if m["role"] == "user"]
    assert said == [f"Message {number}" for number in range(23)]
    assert (len(oldest["items"]), oldest["next"]) == (6, None)
    assert len(user.read("/api/runs", state="done")["items"]) == 23


def test_a_message_sent_again_under_its_key_starts_nothing(model, user):
    path, script = f"/api/chats/{user.chat()}/messages", model.script("Once.")

    def send(text):
        return user.post(path, json={"text": text}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as pool:
        [run_id] = {reply.json()["run_id"] for reply in pool.map(send, [script.text] * 8)}
    assert len(user.rest(run_id)["messages"]) == 2
    assert send(script.text).json() == {"run_id": run_id}
    assert "different request" in error_of(send("Something else"), 409)


def test_no_concurrent_message_is_lost(model, user):
    chat, texts = user.chat(), [f"<note {number}>" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        for run_id in set(pool.map(lambda text: user.say(text, chat), texts)):
            assert user.rest(run_id)["state"] == "done"
    last = model.script("Done.")
    user.ask(last, chat)
    assert [last.bodies[0].count(text.encode()) for text in texts] == [1] * 12


def test_any_text_is_kept_as_it_is(model, user):
    odd = "nul \0 quote ' \" ; -- 日本語 🏠 \r\n %s :name"
    script = model.script(odd)
    run = user.ask(f"{odd} {script.text}")
    assert (run["answer"], run["messages"][0]["text"]) == (odd, f"{odd} {script.text}")


def test_deleting_a_chat_erases_it_and_keeps_its_chains_whole(freehold, model, user, outside):
    secret = "the-combination-is-7731"
    done = user.ask(model.script(shell(f"echo {secret} | tee a; mkdir -m 0 locked"), secret))
    waiting = user.ask(model.script(calls(outside.reach(secret))), done["chat_id"])
    assert user.delete(f"/api/chats/{done['chat_id']}").status_code == 204

    for path in (f"chats/{done['chat_id']}", f"runs/{done['id']}", f"runs/{waiting['id']}"):
        assert user.get(f"/api/{path}").status_code == 404
    eventually(lambda: not freehold.workspace(done).exists())
    kept = freehold.sql("SELECT salt, body FROM events WHERE run_id = :run", run=done["id"])
    assert set(kept) == {(None, None)}
    assert not freehold.sql("SELECT 1 FROM decisions WHERE run_id = :run", run=waiting["id"])
    freehold.run("ledger", "verify")
