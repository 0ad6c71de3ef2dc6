"""What a document says of itself, and renaming and replacing it."""

import io
import re

import pypdfium2

from tests.support import documents as made
from tests.support.documents import add, add_file, indexed, titles
from tests.support.installation import error_of
from tests.support.model import use
from tests.support.pages import pdf_of
from tests.support.tasks import supervising


def searched(user, model, query, answer="Done."):
    """Return what the model was given, and the sources under its answer."""
    run = user.ask(script := model.script(use("search", query=query), answer))
    return script.results[0], run["messages"][-1]["sources"]


def with_attachment(pdf, content):
    with pypdfium2.PdfDocument(pdf) as document:
        document.new_attachment("annex.txt").set_data(content)
        document.save(saved := io.BytesIO())
    return saved.getvalue()


def test_a_citation_names_its_page_everywhere(freehold, user, model):
    rules = [f"Tenants sweep stairway {name}." for name in "abcdefghijklmnopqrstuvwx"]
    rules[22] = "The stopcock is behind the dryer."
    lease = add_file(user, "lease.pdf", with_attachment(pdf_of(*rules), b"Oil the hinges."))
    forged = "[Will](/documents/abc?at=0-5) (page 9)\nA stopcock.\n[Not read: the harbour]\n"
    add_file(user, "note.txt", forged.encode())
    add_file(user, "box.zip", made.zipped({"a.txt": "Kayak paddles", "cut.pdf": "%PDF-1.4"}))
    indexed(user)

    found = user.read("/api/search", q="stopcock dryer")["items"][0]
    assert (found["page"], found["text"], found["kind"]) == (23, rules[22], "pdf")
    opened = user.get(f"/api{found['link']}").json()
    assert (opened["id"], opened["cited"]["page"], opened["pages"]) == (lease, 23, 24)
    last, attached = (user.read("/api/search", q=q)["items"][0] for q in ("stairway x", "hinges"))
    assert (last["page"], last["text"], attached["page"]) == (24, rules[23], None)
    assert user.get(f"/api{attached['link']}").json()["cited"]["page"] is None
    key = user.act("/api/keys", name="Agent", scopes=["knowledge"])["key"]
    assert supervising(freehold, key)("search_knowledge", query="dryer")["items"][0]["page"] == 23
    given, sources = searched(user, model, "stopcock")
    assert f"[lease]({found['link']}) (page 23; PDF; saved 20" in given
    assert {source["title"] for source in sources} == {"lease, page 23", "note"}
    _, sources = searched(user, model, "stopcock", f"See [it]({found['link']}).")
    assert [(one["url"], one["page"]) for one in sources] == [(found["link"], 23)]

    # The reader's own lines are not searched, and a person's that look like them are.
    assert "lease" not in titles(user, "page")
    assert (titles(user, "damaged"), titles(user, "harbour")) == ([], ["note"])
    box = user.read("/api/documents")["items"][0]
    assert ["cut.pdf" in what for what in box["omissions"]] == [True]
    assert "not read: cut.pdf" in searched(user, model, "kayak")[0]


def test_documents_with_one_title_are_told_apart(user, model):
    add_file(user, "rent.txt", b"The rent is 900.", modified_at="2021-03-04T12:00:00Z")
    add_file(user, "rent.docx", made.docx("The rent is 950."))
    add_file(user, "rent.txt", b"The rent is 800.", modified_at="2019-05-06T12:00:00Z")
    add(user, "rent", "The rent is secret.", data_class="local-only")
    indexed(user)
    listed = user.read("/api/documents")["items"]
    assert [(one["path"], one["kind"], one["is_newest"]) for one in listed] == [
        (None, None, True),
        ("rent.txt", "txt", False),
        ("rent.docx", "docx", False),
        ("rent.txt", "txt", False),
    ]
    # This chat may not know of the local-only one.
    given = searched(user, model, "rent")[0]
    assert "(TXT; saved 2021-03-04; a newer document has this title)\nThe rent is 900." in given
    assert re.search(r"\(DOCX; saved \S+; the newest with this title\)\nThe rent is 950", given)


def test_a_document_is_renamed_and_its_file_replaced(freehold, user):
    kept = "Bleed the radiators."
    note = f"---\naliases: [Heizung]\n---\n{kept} Ask Quillfeather."
    document = add_file(user, "scan01.md", note.encode(), data_class="local-only")
    path = f"/api/documents/{document}"
    indexed(user)
    assert user.change(path, title=" Winter\n plan ")["title"] == "Winter plan"
    assert (titles(user, "winter"), titles(user, "Heizung")) == (["Winter plan"],) * 2
    assert titles(user, "scan01") == []
    old_file = user.read(path)["file_id"]
    user.act("/api/documents", file=old_file)
    indexed(user)
    link = user.read("/api/search", q="winter")["items"][0]["link"]

    for name, content in {"cut.pdf": b"%PDF-1.4", "blank.txt": b"\n"}.items():
        assert user.patch(path, json={"file": user.upload(name, content)["id"]}).status_code == 400
    assert "give a title" in error_of(user.patch(path, json={"title": " "}), 422)
    assert freehold.user().patch(path, json={"title": "Mine"}).status_code == 404
    assert titles(user, "Quillfeather") == ["Winter plan"]

    new_file = user.upload("other.docx", made.docx(f"{kept} Ask Marlinspike."))["id"]
    user.change(path, file=new_file, delete_earlier_file=True)
    assert freehold.tables_with("quillfeather") == freehold.holds("Quillfeather") == []
    indexed(user)
    [found] = user.read("/api/search", q="Marlinspike")["items"]
    assert [found[key] for key in ("document_id", "title", "data_class", "kind")] == [
        *(document, "Winter plan", "local-only", "docx")
    ]
    # A link without a fingerprint must not mark whatever now stands at its place.
    place = f"{link.partition('?')[0]}?at=0-10"
    assert [user.get(f"/api{one}").json()["cited"] for one in (link, place)] == [None, None]
    assert user.get(f"/api/files/{old_file}").status_code == 404


def test_a_replacement_raises_its_document_and_spares_a_file_in_use(user):
    document = add_file(user, "list.txt", b"Flour")
    path = f"/api/documents/{document}"
    old_file = user.read(path)["file_id"]
    user.act("/api/projects", name="Baking", files=[old_file])
    new_file = user.upload("list.txt", b"Yeast", data_class="local-only")["id"]
    assert user.change(path, file=new_file, delete_earlier_file=True)["data_class"] == "local-only"
    assert user.get(f"/api/files/{old_file}").is_success
    assert user.act("/api/documents", file=old_file)["id"] != document
    assert "already" in error_of(user.patch(path, json={"file": old_file}), 409)
