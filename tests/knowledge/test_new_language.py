"""Documents with writing that could not be read are read again for a new language."""

from freehold.knowledge import documents
from freehold.reader.parsers.ocr.languages import PARTLY_READ, WHERE_TO_ADD
from tests.support.documents import add_file, indexed


def test_only_documents_with_unread_writing_are_read_again(freehold, user):
    admin = freehold.user(admin=True)
    omissions = f"some text. Add languages {WHERE_TO_ADD}", PARTLY_READ, "a chart on page 1"
    ids = [add_file(user, f"{at}.txt", f"Invoice {at}".encode()) for at in range(3)]
    indexed(user)
    collection = user.read(f"/api/documents/{ids[0]}")["collection_id"]
    for ask_again in (
        lambda: admin.put("/api/admin/languages/de"),
        lambda: user.post(f"/api/collections/{collection}/sync"),
    ):
        with freehold.transaction() as tx:
            for one, what in zip(ids, omissions, strict=True):
                tx.execute(documents.table.update().filter_by(id=one).values(omissions=[what]))
        listed = {one["id"]: one for one in user.read("/api/collections")["items"]}
        assert listed[collection]["partly_read"] == 2
        ask_again().raise_for_status()
        indexed(user)
        left = [user.read(f"/api/documents/{one}")["omissions"] for one in ids]
        assert left == [[], [], ["a chart on page 1"]]
    admin.delete("/api/admin/languages/de").raise_for_status()
