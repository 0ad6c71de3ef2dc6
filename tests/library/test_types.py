"""A file keeps its type whatever it is called."""

import asyncio
import gzip
import io
import os
import random
import zipfile
from urllib.parse import unquote

import httpx
from PIL import Image

from freehold.library.filetypes import identify
from tests.support import documents as made
from tests.support.model import call, calls, use
from tests.support.sound import tone, wav

PDF, TABLE = made.pdf("Agents plan ahead"), b"item,cost\nrent,900\n"
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
UNKNOWN = "application/octet-stream"


def saved_as(reply):
    return unquote(reply.headers["content-disposition"].partition("''")[2])


def picture(kind):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def long_docx(text):
    """Nothing in its first kilobytes says that it is more than a zip."""
    with zipfile.ZipFile(io.BytesIO(made.docx(text))) as short:
        body = short.read("word/document.xml")
    filler = random.Random(1).randbytes(50_000)
    return made.zipped({"media/filler.bin": filler, "word/document.xml": body})


def test_an_upload_is_typed_by_its_content_and_a_name_that_fits_is_left_alone(user):
    archive, page = made.zipped({"a.txt": "a"}), b"<html><table><tr><td>1</table>"
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("_rels/.rels", b"<a/>" * (4 << 20))
    endless = packed.getvalue()
    types = '<Types><Default ContentType="application/vnd.ms-word.document.macroEnabled.main+xml"/>'
    macros = made.zipped({"[Content_Types].xml": f"{types}</Types>", "word/document.xml": "<a/>"})
    for name, content, media_type, download in [
        ("Agents paper", PDF, "application/pdf", "Agents paper.pdf"),
        ("Report v1.2", PDF, "application/pdf", "Report v1.2.pdf"),
        ("Lease.final", PDF, "application/pdf", "Lease.final.pdf"),
        ("SCAN.PDF", b"Printed by a fax\n" + PDF, "application/pdf", "SCAN.PDF"),
        ("IMG_7.jpg", HEIC, "image/heic", "IMG_7.jpg.heic"),
        ("cat.jpeg", picture("JPEG"), "image/jpeg", "cat.jpeg"),
        ("cat.txt", picture("PNG"), "image/png", "cat.txt.png"),
        ("Minutes", long_docx("Agreed"), WORD, "Minutes.docx"),
        ("Minutes.doc", long_docx("Agreed"), WORD, "Minutes.doc.docx"),
        ("Form", macros, "application/vnd.ms-word.document.macroenabled.12", "Form.docm"),
        ("Endless", endless, "application/zip", "Endless.zip"),
        ("cut.docx", long_docx("Agreed")[:-900], WORD, "cut.docx"),
        ("Memo", wav(tone(0.01)), "audio/x-wav", "Memo.wav"),
        ("Old logs", gzip.compress(b"a"), UNKNOWN, "Old logs.gz"),
        ("Notes v1.2", b"Buy milk", "text/plain", "Notes v1.2.txt"),
        ("wide.csv", TABLE.decode().encode("utf-16-le"), "text/csv", "wide.csv"),
        ("statement.xls", page, "text/html", "statement.xls"),
        ("Makefile", b"all:\n", "text/plain", "Makefile"),
        ("walk.geojson", b"{}", "text/plain", "walk.geojson"),
        ("game.sb3", archive, UNKNOWN, "game.sb3"),
        ("raw.nef", picture("TIFF"), UNKNOWN, "raw.nef"),
        ("empty.docx", b"", WORD, "empty.docx"),
        ("Dump 2.1", bytes(9), UNKNOWN, "Dump 2.1"),
        ("Holiday", b"MZ" + bytes(99), UNKNOWN, "Holiday"),
    ]:
        file = user.upload(name, content)
        reply = user.get(f"/api/files/{file['id']}/content")
        assert (file["name"], file["media_type"], saved_as(reply)) == (name, media_type, download)


def test_a_renamed_file_has_its_suffix_in_downloads_signed_addresses_and_the_export(user):
    downloads = []
    for name, content, renamed, download in [
        ("paper.pdf", PDF, "Agents paper", "Agents paper.pdf"),
        ("paper.pdf", PDF, "Kept.PDF", "Kept.PDF"),
        ("costs.csv", TABLE, "Costs", "Costs.csv"),
        ("plan.md", b"# Plan", "Plan no. 2.", "Plan no. 2.md"),
        ("route.gpx", b"<gpx/>", "Sunday", "Sunday.gpx"),
        ("list.txt", TABLE, "list.csv", "list.csv"),
        ("note.txt", b"<b>a</b>", "note.html", "note.html.txt"),
        ("setup.bat", b"del *", "Beach.jpg", "Beach.jpg"),
    ]:
        path = f"/api/files/{(file := user.upload(name, content))['id']}"
        assert user.change(path, name=renamed) == file | {"name": renamed}
        assert saved_as(user.get(f"{path}/content")) == download
        assert saved_as(httpx.get(user.act(f"{path}/signed-url")["url"])) == download
        downloads.append(f"files/{download}")
    with zipfile.ZipFile(io.BytesIO(user.get("/api/me/export").content)) as export:
        assert [name for name in export.namelist() if name.startswith("files/")] == downloads


def test_a_page_is_never_shown_as_one_under_any_name(user):
    for name in ("Saved page", "a.pdf", "a.png", "a.mp4"):
        file = user.upload(name, b"<html><script>alert(1)</script>")
        headers = user.get(f"/api/files/{file['id']}/content").headers
        assert headers["content-type"] == UNKNOWN
        assert headers["content-disposition"].startswith("attachment")


def test_working_copies_and_published_files_keep_their_type(model, user):
    paper, costs = user.upload("paper.pdf", PDF)["id"], user.upload("costs.csv", TABLE)["id"]
    user.change(f"/api/files/{paper}", name="Agents paper")
    user.change(f"/api/files/{costs}", name="Costs")
    copies = f"files/{paper[-6:]}/Agents paper.pdf", f"files/{costs[-6:]}/Costs.csv"
    script = model.script(
        calls(call("read_file", path=copies[0]), call("library", action="fetch", id=costs)),
        use("library", action="publish", path=copies[1], title="Sums"),
        use("library", action="fetch", id=paper, path="bare"),
        "Done.",
    )
    chat = user.ask(script, files=[paper])["chat_id"]
    assert "Agents plan ahead" in script.results[0]
    assert copies[1] in script.results[1]
    [sums] = user.read("/api/files", q="Sums")["items"]
    assert (sums["name"], sums["type_name"]) == ("Sums", "CSV table")

    workspace = f"/api/chats/{chat}/workspace"
    reply = user.get(f"{workspace}/content", params={"path": "bare"})
    assert (reply.headers["content-type"], saved_as(reply)) == ("application/pdf", "bare.pdf")
    assert user.read(f"{workspace}/type", path="bare")["type_name"] == "PDF document"


def test_a_zip_is_not_read_whole_to_tell_its_type():
    class Counted(io.BytesIO):
        bytes_read = 0

        def read(self, size=-1):
            self.bytes_read += len(content := super().read(size))
            return content

    with zipfile.ZipFile(file := Counted(made.docx("A")), "a") as archive:
        archive.writestr("word/media/film.bin", os.urandom(2 << 20))
    assert asyncio.run(identify("Letter", file)).suffix == ".docx"
    assert file.bytes_read < 100_000
