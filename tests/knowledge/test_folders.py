"""Folders that are picked on a person's device, or connected on Freehold's machine."""

import asyncio
import io
import shutil
import threading
import zipfile
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from starlette.responses import Response

from freehold.search.index import partition_of
from freehold.store import revisions
from freehold.store.database import Database
from tests.support.documents import indexed, titles, zipped
from tests.support.embedder import searching
from tests.support.installation import error_of, eventually
from tests.support.model import use
from tests.support.pages import pdf_of
from tests.support.pdfs import FONT
from tests.support.serving import Serving
from tests.support.sound import RATE, SpeechServer, wav

MAY, JUNE = "2021-05-01T10:00:00Z", "2021-06-01T10:00:00Z"
SONG = b"ID3\x03\0\0\0\0\0\x15TALB\0\0\0\x0b\0\0\0Blue Train" + b"\xff\xfb\x90\0" + bytes(400)


def babble():
    """Vowels that pass for speech. A plain tone would never be sent to a speech server."""
    time = np.arange(RATE // 4) / RATE
    syllables = []
    for at, formants in enumerate([(730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410)] * 3):
        pitch = 150 - 5 * at - 80 * time
        phase = 2 * np.pi * np.cumsum(pitch) / RATE
        sound = sum(
            np.sin(n * phase) / n / (1 + ((n * pitch - peak * (0.7 + 2 * time)) / 80) ** 2)
            for n in range(1, 30)
            for peak in formants
        )
        syllables.append(sound / abs(sound).max() * np.sin(4 * np.pi * time) ** 0.5)
    return wav(np.concatenate(syllables) * 16_000)


def pick(user, files, *, agrees=True, **more):
    """Do what the page does. Each file is given with its content and its date."""
    listed = [{"path": p, "size": len(c), "modified_at": at} for p, (c, at) in files.items()]
    compared = user.act("/api/folders/compare", folder="Home", files=listed, **more)
    compared["outcomes"] = {}
    for path in compared["wanted"]:
        content, at = files[path]
        fields = {"folder": "Home", "path": path, "modified_at": at} | more
        fields["delete_earlier_file"] = agrees and path in compared["changed"]
        sent = user.post("/api/folders/files", files={"file": ("x", content)}, data=fields)
        compared["outcomes"][path] = sent.json().get("outcome") or error_of(sent, 400)
    return compared


def by_path(user, **filters):
    indexed(user)
    return {one["path"]: one for one in user.read("/api/documents", **filters)["items"]}


def test_a_folder_that_is_picked_again_is_updated(freehold, user):
    files = {
        "song.mp3": (SONG, MAY),
        "2020/rent.txt": (b"Rent of Thistlewick", MAY),
        "2021/rent.txt": (b"Rent in the attic", MAY),
        "Letter of 1.3.2021": (b"Dear plumber", MAY),
        "blob": (bytes(range(256)), MAY),
        "old.txt": (b"Soon gone", MAY),
        **dict.fromkeys(("a.exe", "b.exe", ".git/x.txt", "Thumbs.db", "a\tb.txt"), (b"x", MAY)),
    }
    first = pick(user, files)
    assert first["left_out"] == {".exe": 2, "with an unusable name": 1}
    assert (first["outcomes"]["blob"], first["wanted"][-1]) == ("left_out", "song.mp3")
    before = by_path(user)
    assert {one["title"] for one in before.values()} == {"rent", "Letter of 1.3.2021", "old"}
    assert before["Home/2020/rent.txt"]["modified_at"] == MAY
    [collection] = user.read("/api/collections")["items"]
    assert [collection[key] for key in ("name", "documents", "skipped")] == ["Home", 4, 1]

    user.change(f"/api/collections/{collection['id']}", name="Papers")
    user.change(f"/api/documents/{before['Home/2020/rent.txt']['id']}", title="First flat")
    files["2020/rent.txt"] = (b"Rent of the cellar", JUNE)
    files["2021/rent.txt"] = (files["2021/rent.txt"][0], JUNE)
    del files["old.txt"], files["blob"]
    second = pick(user, files)
    assert second["outcomes"] == {"2020/rent.txt": "updated", "2021/rent.txt": "unchanged"}
    assert second["changed"] == ["2020/rent.txt", "2021/rent.txt"]
    assert (second["unchanged"], [one["path"] for one in second["gone"]]) == (2, ["Home/old.txt"])
    assert {p: one["id"] for p, one in by_path(user).items()} == {
        p: one["id"] for p, one in before.items()
    }
    assert (titles(user, "cellar"), titles(user, "Thistlewick")) == (["First flat"], [])
    assert len(user.read("/api/files")["items"]) == 4
    assert pick(user, files)["wanted"] == []

    pick(user, files, data_class="local-only")
    assert by_path(user)["Home/2021/rent.txt"]["data_class"] == "local-only"
    with zipfile.ZipFile(io.BytesIO(user.get("/api/me/export").content)) as exported:
        assert exported.read("documents/Papers/Home/2020/First flat.md") == b"Rent of the cellar"
    fields = {"folder": "Home", "path": "../up.txt"}
    assert user.post("/api/folders/files", files={"file": b"x"}, data=fields).status_code == 400


def test_picking_a_folder_again_loses_nothing(freehold, user):
    files = {"bill.txt": (b"Bill of Ashgrove", MAY), "note.txt": (b"Note with a typo", MAY)}
    pick(user, files)
    before = by_path(user)
    bill, note = before["Home/bill.txt"], before["Home/note.txt"]
    corrected = user.upload("note.txt", b"Note, corrected")["id"]
    user.change(f"/api/documents/{note['id']}", file=corrected, delete_earlier_file=True)
    assert pick(user, files)["wanted"] == []
    files["note.txt"] = (files["note.txt"][0], JUNE)
    assert pick(user, files)["outcomes"] == {"note.txt": "unchanged"}
    pick(user, files, data_class="local-only")
    kept = by_path(user)["Home/note.txt"]
    assert (kept["file_id"], kept["data_class"]) == (corrected, "local-only")

    for bad in (b"", b" \n", pdf_of("Cut")[:60]):
        refusal = pick(user, {"bill.txt": (bad, JUNE)})["outcomes"]["bill.txt"]
        assert "earlier version is kept" in refusal
    assert (titles(user, "Ashgrove"), titles(user, "corrected")) == (["bill"], ["note"])
    other = pick(user, {"bill.txt": (b"Bill of Birchfield", JUNE)}, agrees=False)
    assert (other["changed"], other["outcomes"]) == (["bill.txt"], {"bill.txt": "updated"})
    assert user.get(f"/api/files/{bill['file_id']}/content").content == b"Bill of Ashgrove"

    # This is the state of a song that was shared while it waited to be looked at.
    pick(user, {"song.mp3": (SONG, MAY)})
    waiting = by_path(user, state="skipped")["Home/song.mp3"]["id"]
    shared = user.upload("song.mp3", SONG, space="shared")["id"]
    change = "update documents set file_id = :file, state = 'candidate', due_at = 0 where id = :id"
    freehold.sql(change, file=shared, id=waiting)
    user.post(f"/api/collections/{bill['collection_id']}/sync")
    assert by_path(user, state="skipped")["Home/song.mp3"]["problem"] == "It is music."
    assert user.delete(f"/api/files/{shared}").is_success


def test_an_admin_connects_a_folder_and_removes_its_last_note(freehold, user, tmp_path):
    admin = freehold.user(admin=True)
    (notes := tmp_path / "notes").mkdir()
    (tmp_path / ".keys").mkdir()
    (tmp_path / "home").symlink_to(freehold.home)
    (note := notes / "Shed.md").write_text("Needs varnish.")

    def connect(folder, who=admin):
        return who.post("/api/collections", json={"name": "Notes", "folder": str(folder)})

    assert "Only an admin" in error_of(connect(notes, user), 403)
    assert "freehold roots add" in error_of(connect(notes), 400)
    freehold.allow(tmp_path, freehold.home.parent)
    for own in (freehold.home, freehold.home / "library", freehold.home.parent, tmp_path / "home"):
        assert "own data" in error_of(connect(own), 400)
    assert "hidden" in error_of(connect(tmp_path / ".keys"), 400)
    assert "whole path" in error_of(connect("notes"), 400)
    assert "cannot open" in error_of(connect(tmp_path / "absent"), 400)
    collection = f"/api/collections/{connect(notes).json()['id']}"
    assert "connected already" in error_of(connect(tmp_path, freehold.user(admin=True)), 409)

    [found] = eventually(lambda: admin.read("/api/search", q="varnish")["items"])
    assert (found["data_class"], titles(user, "varnish")) == ("private", [])
    document = f"/api/documents/{found['document_id']}"
    admin.change(document, title="Outhouse")
    note.write_text("Needs tar instead.")
    admin.post(f"{collection}/sync")
    eventually(lambda: titles(admin, "tar") == ["Outhouse"])
    assert "Delete it there" in error_of(admin.delete(document), 403)

    note.unlink()
    admin.post(f"{collection}/sync")
    eventually(lambda: admin.read("/api/collections")["items"][0]["is_missing"])
    assert titles(admin, "tar") == ["Outhouse"]
    assert admin.delete(document).is_success
    assert titles(admin, "tar") == []
    eventually(lambda: admin.read("/api/collections")["items"][0]["problem"] is None)

    note.write_text("Needs creosote.")
    admin.post(f"{collection}/sync")
    eventually(lambda: titles(admin, "creosote"))
    assert admin.post("/api/me/erase", json={"confirm": admin.name}).is_success
    assert (freehold.tables_with("creosote"), freehold.tables_with(str(notes))) == ([], [])
    assert note.exists()
    freehold.allow()


def test_photos_and_recordings_hold_up_no_document(install, keep, model, tmp_path):
    from PIL import Image, ImageDraw, ImageFont

    class Slow(SpeechServer):
        async def _reply(self, usual):
            await asyncio.to_thread(may_answer.wait, 60)
            return Response(status_code=503) if is_down else usual

    may_answer, is_down, speech = threading.Event(), True, Slow()
    (tmp_path / "memo.wav").write_bytes(babble())
    (tmp_path / "song.mp3").write_bytes(SONG)
    Image.new("RGB", (64, 64), "teal").save(tmp_path / "sea.jpg")
    pen = ImageDraw.Draw(letter := Image.new("RGB", (640, 130), "white"))
    pen.text(
        (20, 20),
        "No 47\nგთხოვთ გადაიხადოთ ქირა პარასკევამდე",
        "black",
        ImageFont.truetype(FONT, 28),
        spacing=20,
    )
    letter.save(tmp_path / "letter.png")
    (tmp_path / "Agents paper").write_bytes(pdf_of("Agents need a gateway"))
    (tmp_path / "README").write_text("Water the ferns")
    (tmp_path / "script.py").write_text("ferns = 1")
    (tmp_path / "blob").write_bytes(bytes(range(256)))
    url = keep(Serving(speech.app)).url
    settings = f'{searching(model)}[speech.transcription]\nmodel = "ear"\nurl = "{url}/v1"\n'
    settings += f'[collections.all]\nfolder = "{tmp_path}"\ngroup = "members"\nseconds = 0.1\n'
    user = install(extra=settings).start().user()
    eventually(lambda: speech.heard)
    (tmp_path / "late.txt").write_text("Came meanwhile")
    eventually(lambda: titles(user, "meanwhile"))
    may_answer.set()
    assert {path: one["kind"] for path, one in by_path(user).items()} == {
        "Agents paper": "pdf",
        "README": "txt",
        "late.txt": "txt",
    }
    left_out = {path: one["problem"] for path, one in by_path(user, state="skipped").items()}
    assert "503" in left_out.pop("memo.wav")
    assert left_out.pop("letter.png").startswith("Not read: some text, because it is in a script")
    assert left_out == {"song.mp3": "It is music.", "sea.jpg": "It has no text."}

    is_down = False
    (tmp_path / "letter.png").unlink()
    user.post(f"/api/collections/{user.read('/api/collections')['items'][0]['id']}/sync")
    assert "memo.wav" in by_path(user)
    assert titles(user, "heard")[0] == "memo"


def test_a_connected_folder_gives_up_what_the_settings_name_later(install, model, tmp_path):
    for path in ("all/open.txt", "all/token", "all/Clinic/x.txt", "all/Clinic2/y.txt", "keys/a"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("Something about quinces")
    freehold = install(extra=searching(model)).start().allow(tmp_path)
    admin = freehold.user(admin=True)
    connected = admin.act("/api/collections", name="All", folder=str(tmp_path / "all"))["id"]
    eventually(lambda: len(by_path(admin)) == 4)
    indexed(admin)  # A file that is listed but unread would stay pending once its folder is gone.

    freehold.kill()
    later = f'[collections.clinic]\nfolder = "{tmp_path}/all/Clinic"\ngroup = "members"\n'
    later += 'data_class = "local-only"\n'
    for name, file in (("one", "all/token"), ("two", "keys/a")):
        later += f'[collections.{name}]\npaperless = "{model.url}"\ngroup = "members"\n'
        later += f'token = {{ file = "{tmp_path / file}" }}\n'
    freehold.write("freehold.toml", (freehold.home / "freehold.toml").read_text() + later)
    (tmp_path / "all").rename(tmp_path / "unmounted")
    freehold.start()
    assert {*by_path(admin, collection=connected)} == {"open.txt", "Clinic2/y.txt"}
    (tmp_path / "unmounted/new.txt").write_text("Came later")
    (tmp_path / "unmounted").rename(tmp_path / "all")
    admin.post(f"/api/collections/{connected}/sync")
    eventually(lambda: titles(admin, "later"))
    assert {*by_path(admin, collection=connected)} == {"open.txt", "Clinic2/y.txt", "new.txt"}
    keys = {"name": "Keys", "folder": str(tmp_path / "keys")}
    assert "secrets" in error_of(admin.post("/api/collections", json=keys), 400)


@pytest.fixture
def old_home(install, model, new_database, tmp_path):
    """A home with documents that the old reader read, and one at which it failed."""
    (disk := tmp_path / "disk").mkdir()
    (disk / "lease.pdf").write_bytes(pdf_of("Sweep the stairs.", "The stopcock is red. Signed."))
    (disk / "menu.txt").write_bytes("Crème brûlée für alle".encode("utf-16"))
    nested = b"Core"
    for _ in range(7):
        nested = zipped({"a.txt": "Outer words", "z.zip": nested})
    (disk / "deep.zip").write_bytes(nested)
    synced = f'[collections.old]\nfolder = "{tmp_path / "mounted"}"\ngroup = "members"\n'
    freehold = install(extra=searching(model) + synced, database=new_database())
    first, passage = "Sweep the stairs.\n\f", "The  stopcock\nis red."
    with closing(Database(freehold.home, freehold.database)) as database, database.writing() as tx:
        revisions.upgrade(tx, "0014")

        def insert(table, **row):
            tx.execute(sa.table(table, *map(sa.column, row)).insert().values(row))

        private = {"data_class": "private"}
        insert("collections", id="c", name="old", group_name="members", source="folder", **private)
        for name, state in (("lease.pdf", "ready"), ("menu.txt", "failed"), ("deep.zip", "ready")):
            about = (disk / name).stat()
            version = f"{about.st_size} {about.st_mtime_ns} {about.st_mode}"
            row = {"id": name[:-4], "key": name, "title": name[:-4], "version": version}
            insert("documents", collection_id="c", state=state, **row, **private)
        for name, text in {"lease.pdf": first + passage, "deep.zip": "All of it"}.items():
            insert("document_texts", id=name[:-4], text=text, links=sa.literal_column("'[]'"))
        chunk = {"item_id": "lease", "start": len(first), "text": passage, "terms": "stopcock"}
        insert(
            "knowledge_chunks", shelf=partition_of("c", "private"), heading="", **chunk, **private
        )
    return freehold.start()


def test_what_the_old_reader_read_is_read_again(old_home, model, tmp_path):
    user = old_home.user()
    [found] = eventually(lambda: user.read("/api/search", q="stopcock")["items"])
    assert (found["page"], found["kind"], found["path"]) == (2, "pdf", "lease.pdf")
    user.ask(model.script(use("search", query="stopcock"), "Red."))

    (tmp_path / "disk").rename(tmp_path / "mounted")
    user.post("/api/collections/c/sync")
    assert indexed(user)["failed"] == 0
    assert (titles(user, "signed"), titles(user, "brûlée")) == (["lease"], ["menu"])
    assert user.read("/api/documents/deep")["text"] == "All of it"  # Its reading ends at a limit.
    opened = user.get(f"/api{found['link']}").json()
    assert (
        opened["text"][opened["cited"]["start"] : opened["cited"]["end"]] == "The stopcock is red"
    )

    shutil.rmtree(tmp_path / "mounted")
    assert user.delete("/api/collections/c/missing").is_success
    assert indexed(user)["documents"] == 0
