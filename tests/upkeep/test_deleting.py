"""Deleting finishes by itself, and says beforehand what else will go."""

import json

from tests.support.documents import add, add_file, indexed
from tests.support.embedder import searching
from tests.support.installation import table
from tests.support.model import shell


def test_what_goes_with_a_file_or_a_groups_collection_is_named(freehold, user):
    other = freehold.user()
    shelf = user.act("/api/collections", name="Recipes", group_name="members")["id"]
    file = user.upload("soup.txt", b"Leek soup", space="shared")["id"]
    user.act("/api/projects", name="Dinner", files=[file])
    other.act("/api/documents", file=file, collection_id=shelf)
    other.act("/api/documents", file=file, title="My own soup")
    add(other, "Pie", "Plum pie", collection_id=shelf)

    of_file = user.read(f"/api/files/{file}/dependents")
    assert (of_file["total"], of_file["of_others"], of_file["projects"]) == (2, 2, ["Dinner"])
    assert [(d["title"], d["added_by"]) for d in of_file["documents"]] == [("soup", other.name)]
    of_shelf = user.read(f"/api/collections/{shelf}/dependents")["documents"]
    assert [(d["title"], d["is_only_copy"]) for d in of_shelf] == [("soup", False), ("Pie", True)]
    for path in (f"files/{file}", f"collections/{shelf}"):
        assert user.delete(f"/api/{path}").is_success


def test_deletions_leave_no_trace_and_an_erasure_goes_on_after_a_crash(
    install, new_database, model
):
    freehold = install(table(model) + searching(model), database=new_database()).start()
    user = freehold.user()
    pasted, filed = add(user, "Note", "a numbat"), add_file(user, "bilby.txt", b"a bilby")
    indexed(user)
    user.delete(f"/api/documents/{pasted}")
    user.delete(f"/api/files/{user.read(f'/api/documents/{filed}')['file_id']}")
    assert freehold.holds("numbat") == freehold.holds("bilby") == []

    runs = [user.ask(model.script(shell("echo dunnart > a"), "Done.")) for _ in range(2)]
    account = user.read("/api/me")["id"]
    freehold.kill()
    freehold.sql("UPDATE events SET body = 'dunnart{' WHERE run_id = :id", id=runs[0]["id"])
    about = json.dumps({"account_id": account})
    freehold.sql("INSERT INTO cleanups VALUES ('1', 'erase account', :about)", about=about)
    freehold.start()
    assert freehold.holds("dunnart") == freehold.tables_with("dunnart") == []
    assert freehold.sql("SELECT * FROM cleanups WHERE kind <> 'vacuum'") == []
