import pytest

from tests.support import documents as made
from tests.support.documents import add_file, indexed, titles
from tests.support.embedder import searching
from tests.support.model import use

pytestmark = pytest.mark.xdist_group("formats")

FORMATS = {
    "letter.pdf": (made.pdf, "The gutters were cleared"),
    "scan.pdf": (made.scan, "Invoice for twelve lanterns"),
    "minutes.docx": (made.docx, "Nobody opposed the motion"),
    "talk.pptx": (made.pptx, "Bees prefer lavender"),
    "costs.xlsx": (made.xlsx, "Gravel delivery"),
    "novel.epub": (made.epub, "A harpoon lay on deck"),
    "reply.eml": (made.mail, "Meet at the café"),
    "page.html": (lambda t: f"<meta charset=cp1252><p>{t}".encode("cp1252"), "Crème brûlée"),
    "list.csv": (lambda text: f"item;count\r\n{text};3\r\n".encode("utf-8-sig"), "Brass hinges"),
    "note.md": (lambda text: f"# Note\n\n{text}".encode(), "Prune roses early"),
    "plain.txt": (str.encode, "Tyres need air"),
}


@pytest.fixture(scope="module")
def freehold(install_for_module, model):
    return install_for_module(searching(model)).start()


def test_every_format_is_found_by_a_phrase_inside_it(user):
    added = {name: add_file(user, name, make(text)) for name, (make, text) in FORMATS.items()}
    assert indexed(user) == {"documents": len(FORMATS), "pending": 0, "failed": 0, "problem": None}
    for name, (_, text) in FORMATS.items():
        found = user.read("/api/search", q=text)["items"][0]
        assert (found["document_id"], text in found["text"]) == (added[name], True)


def test_read_file_reads_a_document(user, model):
    file = user.upload("minutes.docx", made.docx("Nobody opposed the motion"))
    script = model.script(use("read_file", path=f"files/{file['id'][-6:]}/minutes.docx"), "Done.")
    user.rest(
        user.act(f"/api/chats/{user.chat()}/messages", text=script.text, files=[file["id"]])[
            "run_id"
        ]
    )
    assert "Nobody opposed the motion" in script.results[0]


def test_a_file_that_cannot_be_read_is_listed_with_the_reason(user):
    reasons = {
        "cut.pdf": (made.pdf("Whole")[:40], "damaged"),
        "cut.doc": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "damaged"),
        "program.txt": (bytes(range(256)), "neither text nor"),
        "blank.md": (b"\n\n", "no text"),
    }
    added = {add_file(user, name, content): why for name, (content, why) in reasons.items()}
    add_file(user, "fine.txt", b"Still readable")
    assert indexed(user)["failed"] == len(reasons)
    for document in user.read("/api/documents", state="failed")["items"]:
        assert added[document["id"]] in document["problem"]
    assert titles(user, "readable") == ["fine"]


def test_a_note_as_windows_saves_it_is_the_same_note(user):
    note = "---\ntitle: Boiler\ntags: [heating]\n---\nSee [[Plumber|the plumber]].\n"
    saved = (note.encode(), note.replace("\n", "\r\n").encode("utf-8-sig"))
    added = [add_file(user, "a.md", content) for content in saved]
    indexed(user)
    clean, windows = (user.read(f"/api/documents/{one}") for one in added)
    assert clean["text"] == "title: Boiler\ntags: heating\nSee the plumber (Plumber).\n"
    assert [windows[key] for key in ("title", "text")] == ["Boiler", clean["text"]]


def test_reading_is_bounded_in_memory(install, model):
    freehold = install(extra=f"{searching(model)}[knowledge]\nconvert_memory_mib = 20").start()
    add_file(user := freehold.user(), "scan.pdf", made.scan("Too much work"))
    assert indexed(user)["failed"] == 1
    assert "memory" in user.read("/api/documents")["items"][0]["problem"]


def test_code_in_a_note_stays_as_it_is_and_adding_a_file_again_keeps_its_class(user):
    code = '```sh\nif [[ $# -gt 0 || -f a ]]; then\n```\nUse `rows[["a"]]`. See '
    file = user.upload("note.md", f"{code}[[#Terms]] and [[Boiler#Parts|it]].".encode())["id"]
    added = user.act("/api/documents", file=file, data_class="local-only")["id"]
    user.act("/api/documents", file=file)
    indexed(user)
    note = user.read(f"/api/documents/{added}")
    assert note["text"] == f"{code}Terms and it (Boiler Parts)."
    assert (note["data_class"], [link["name"] for link in note["links"]]) == (
        "local-only",
        ["Boiler"],
    )
