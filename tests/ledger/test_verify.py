from tests.support.model import calls, shell

TAMPERING = {
    "UPDATE events SET body = replace(body, 'Done', 'Gone') WHERE run_id = :run": "was altered",
    "UPDATE events SET at = at + 1 WHERE run_id = :run AND seq = 2": "event 2 was altered",
    "UPDATE events SET type = 'run.woken' WHERE run_id = :run AND seq = 2": "event 2 was altered",
    "UPDATE events SET body = NULL, salt = NULL WHERE run_id = :run": "event 1 was altered",
    "DELETE FROM events WHERE run_id = :run AND seq = 3": "event 3 is missing",
    "DELETE FROM events WHERE run_id = :run AND type = 'run.ended'": "but its head is at",
    "DELETE FROM events WHERE run_id = :run": "ends at event 0",
    "DELETE FROM heads WHERE run_id = :run": "head is missing",
    "DELETE FROM events WHERE run_id = :run;"
    "DELETE FROM heads WHERE run_id = :run": "head is missing",
    "DELETE FROM events WHERE run_id = :run AND seq > 3;"
    "UPDATE heads SET seq = 3, hash = (SELECT hash FROM events WHERE run_id = :run AND seq = 3)"
    " WHERE run_id = :run": "head was altered",
    "UPDATE events SET body = NULL, salt = NULL WHERE run_id = :run;"
    "UPDATE heads SET erased = true WHERE run_id = :run": "head was altered",
}


def test_every_edited_or_removed_row_fails_verify(install, model, new_database):
    freehold = install(database=new_database()).start()
    user = freehold.user()
    whole, *victims = [user.ask(model.script("Done."))["id"] for _ in range(len(TAMPERING) + 1)]
    assert freehold.run("ledger", "verify").stdout == "All 12 chains are whole.\n"

    for run_id, statements in zip(victims, TAMPERING, strict=True):
        for statement in statements.split(";"):
            freehold.sql(statement, run=run_id)
    report = freehold.run("ledger", "verify", expect=1).stdout
    assert whole not in report
    for line, run_id, fault in zip(report.splitlines(), victims, TAMPERING.values(), strict=True):
        assert run_id in line
        assert fault in line

    for chat in user.read("/api/chats")["items"]:
        assert user.delete(f"/api/chats/{chat['id']}").status_code == 204
    assert freehold.sql("SELECT seq FROM events WHERE body IS NOT NULL") == []
    assert "head was altered" in freehold.run("ledger", "verify", expect=1).stdout
    assert "its chain is broken" in (freehold.home / "freehold.log").read_text()


def test_a_lost_key_is_not_replaced_silently(install):
    freehold = install()
    freehold.run("ask", "Hello")
    (freehold.home / "ledger.key").unlink()
    assert "ledger.key is missing" in freehold.run("serve", "--port", "0", expect=1).stderr


def test_the_status_tables_are_rebuilt_from_the_ledger(install, model, outside, new_database):
    freehold = install(database=new_database()).start()
    user = freehold.user()
    done = user.decide(user.ask(model.script(calls(outside.reach("a")), "Done.")), "approve")
    waiting = user.ask(
        model.script(shell("true"), calls(outside.reach("b")), "End."), done["chat_id"]
    )
    before = user.read("/api/runs")
    assert "Stop it first" in freehold.run("ledger", "rebuild", expect=1).stderr
    freehold.stop()
    freehold.sql("DELETE FROM decisions")
    freehold.sql("DELETE FROM runs")

    freehold.run("ledger", "rebuild")
    freehold.start()
    assert user.read("/api/runs") == before
    assert user.decide(waiting, "approve")["answer"] == "End."
