"""Photos on their way to a model that can see, to one that cannot, and to a page."""

import base64
import io
import random
import zipfile

import pytest
from PIL import Image

from freehold.library.filetypes import with_suffix
from tests.support.installation import error_of, eventually, table
from tests.support.model import Reply, ScriptedModel, call, calls, shell, use
from tests.support.photos import (
    HEIC,
    TEN_BIT_HEIC,
    on_its_side,
    red_above_blue,
    saved,
    shown_in,
    size_if_upright_and_bare,
    written,
)

pytestmark = pytest.mark.xdist_group("photos")

NOTE = saved(written("Boiler service on Friday"), "AVIF")
ONLY_TEXT = "the picture itself (only its text was read)"
NO_TEXT = "the picture itself (no text was found in it)"


@pytest.fixture(scope="module")
def blind(keep):
    (server := keep(ScriptedModel())).pages["/props"] = {
        "default_generation_settings": {"n_ctx": 32768},
        "modalities": {"vision": False},
    }
    return server


@pytest.fixture(scope="module")
def site(install_for_module, model, blind):
    """The model `refusing` does not say that it cannot see until it is sent a picture."""
    return install_for_module(table(blind, "blind") + table(model, "refusing")).start()


def path_of(file):
    return f"files/{file['id'][-6:]}/{with_suffix(file['name'], file['suffix'])}"


def read(user, server, files, chat, then="Read."):
    stored = [user.upload(name, content) for name, content in files.items()]
    script = server.script(calls(*(call("read_file", path=path_of(f)) for f in stored)), then)
    run = user.ask(script, chat, files=[file["id"] for file in stored])
    assert run["state"] == "done", run["error"]
    return script, run["messages"][-1]


def large_photo():
    """It has 48 million pixels and over 10 MB."""
    photo = red_above_blue((6000, 8000))
    noise = random.Random(1).randbytes(6000 * 1600 * 3)
    photo.paste(Image.frombytes("RGB", (6000, 1600), noise), (0, 3200))
    content = on_its_side(photo, quality=95)
    assert len(content) > 10_000_000
    return content


def test_photos_are_seen_upright_small_and_bare_whatever_they_are_called(site, model):
    user = site.user()
    files = {
        "IMG_1.HEIC": HEIC,
        "From the camera": TEN_BIT_HEIC,
        "sideways.txt": on_its_side(red_above_blue()),
        "saved.jpg": on_its_side(red_above_blue(), "AVIF"),
        "large.jpg": large_photo(),
        "cut.heic": HEIC[:-90],
    }
    script, answer = read(user, model, files, user.chat(model="main"))
    sizes = [size_if_upright_and_bare(content) for content in shown_in(script.requests[-1])]
    assert sizes == [(64, 128)] * 4 + [(1176, 1568)]
    assert "cut.heic: It cannot be read" in script.results[-1]
    assert "damaged" in script.results[-1]
    assert not answer["picture_unseen"]


def test_the_pages_of_a_scan_come_a_few_at_a_time(site, model):
    user, pages = site.user(), [Image.new("L", (20, 20), 40 * n) for n in range(6)]
    scan = user.upload("scan.tif", saved(pages[0], "TIFF", save_all=True, append_images=pages[1:]))
    reads = [call("read_file", path=path_of(scan), offset=offset) for offset in (0, 4, 6)]
    script = model.script(calls(*reads), "Read.")
    user.ask(script, user.chat(model="main"), files=[scan["id"]])
    greys = [Image.open(io.BytesIO(c)).getpixel((0, 0))[0] for c in shown_in(script.requests[-1])]
    assert greys == [0, 40, 80, 120, 160, 200]
    assert "continue with offset=4" in script.results[0]
    assert "has only 6" in script.results[2]


def test_a_model_that_cannot_see_gets_the_text_and_a_later_one_the_picture(site, model, blind):
    user = site.user()
    chat = user.chat(model="blind")
    script, answer = read(user, blind, {"note.avif": NOTE}, chat)
    assert "Boiler service on Friday" in script.results[0]
    assert str(script.requests[-1]).count("Boiler") == 1
    assert not shown_in(script.requests[-1])
    assert answer["not_read"] == [f"Not read in note.avif: {ONLY_TEXT}"]
    assert answer["picture_unseen"]

    user.change(f"/api/chats/{chat}", model="main")
    user.ask(later := model.script("Black on white."), chat)
    assert len(shown_in(later.requests[-1])) == 1


def test_a_chat_that_changes_to_a_model_that_cannot_see_keeps_the_text(site, model, blind):
    user = site.user()
    chat = user.chat(model="main")
    script, answer = read(user, model, {"note.avif": NOTE, "door.heic": HEIC}, chat)
    assert "Boiler" not in str(script.requests[-1])
    assert answer["not_read"] == []

    user.change(f"/api/chats/{chat}", model="blind")
    answer = user.ask(first := blind.script("Friday."), chat)["messages"][-1]
    assert (
        "The text in note.avif:\nBoiler service on Friday"
        in first.requests[-1]["messages"][-1]["content"]
    )
    assert answer["not_read"] == [
        f"Not read in note.avif: {ONLY_TEXT}",
        f"Not read in door.heic: {NO_TEXT}",
    ]
    assert answer["picture_unseen"]

    second = blind.script("Yes.")
    assert user.ask(second, chat)["messages"][-1]["not_read"] == []
    before, after = first.requests[-1]["messages"], second.requests[-1]["messages"]
    assert after[: len(before)] == before
    assert str(after).count("Boiler") == 1

    assert user.delete(f"/api/chats/{chat}").is_success
    assert site.tables_with("no text was found") == []


def test_a_server_that_refuses_the_picture_gets_its_text(site, model):
    def reply(request):
        refusal = Reply(refusal=(500, {"error": {"message": "image input is not supported"}}))
        return refusal if shown_in(request) else "Friday."

    user = site.user()
    script, answer = read(user, model, {"note.avif": NOTE}, user.chat(model="refusing"), reply)
    assert "Boiler service on Friday" in str(script.requests[-1]["messages"][-1])
    assert answer["not_read"] == [f"Not read in note.avif: {ONLY_TEXT}"]


def test_a_clients_pictures_are_fitted_but_keep_their_size_for_a_model_alone(site, model):
    user, plain = site.user(), saved(red_above_blue((900, 1800)), "PNG")

    def send(name, *contents):
        script = model.script("Seen.")
        addresses = [f"data:image/jpeg;base64,{base64.b64encode(c).decode()}" for c in contents]
        parts = [{"type": "image_url", "image_url": {"url": address}} for address in addresses]
        said = {"role": "user", "content": [{"type": "text", "text": script.text}, *parts]}
        return script, user.post("/v1/chat/completions", json={"model": name, "messages": [said]})

    contents = HEIC, on_its_side(red_above_blue((900, 1800))), plain
    for name, size in (("supervisor", (784, 1568)), ("main", (900, 1800))):
        shown = shown_in(send(name, *contents)[0].requests[-1])
        assert [*map(size_if_upright_and_bare, shown)] == [(64, 128), size, size]
    assert shown[-1] == plain
    assert "damaged" in error_of(send("main", HEIC[:-90])[1], 400)


def test_thumbnails_of_files_and_working_copies(freehold, user, model):
    photo, letter = user.upload("Front door", HEIC), user.upload("letter.jpg", b"Dear Sir")
    chat = user.ask(model.script("Yes."), files=[photo["id"]])["chat_id"]
    in_library, in_chat = (
        f"/api/files/{photo['id']}/thumbnail",
        f"/api/chats/{chat}/workspace/thumbnail",
    )
    for url, size, expected in ((in_library, 32, (16, 32)), (in_chat, 2048, (64, 128))):
        response = user.get(url, params={"size": size, "path": path_of(photo)})
        assert response.headers["content-type"] == "image/jpeg"
        assert Image.open(io.BytesIO(response.content)).size == expected
    assert size_if_upright_and_bare(response.content)

    assert "is not a picture" in error_of(user.get(f"/api/files/{letter['id']}/thumbnail"), 400)
    assert user.get(in_library, params={"size": 2049}).is_client_error
    assert user.get(in_chat, params={"path": "missing.jpg"}).is_client_error
    assert freehold.user().get(in_library, params={"size": 32}).status_code == 404
    user.delete(f"/api/files/{photo['id']}")
    assert user.get(in_library, params={"size": 32}).status_code == 404


def ended(user, run_id):
    return eventually(lambda: (run := user.run(run_id))["state"] == "done" and run)


def with_a_damaged_member():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("rent.txt", "The rent is 900.")
        archive.writestr("plan.txt", "The plan")
    return content.getvalue().replace(b"The plan", b"No plans")


def test_what_was_not_read_is_told_once_under_the_answer_and_is_erased_with_it(
    freehold, user, model
):
    file = user.upload("lease.zip", with_a_damaged_member())
    reading = use("read_file", path=path_of(file))
    child = model.script(reading, reading, "900.")
    for script in (child, model.script(use("delegate", task=child.text), "900.")):
        run = ended(user, user.say(script, files=[file["id"]]))
        [sentence] = run["messages"][-1]["not_read"]
        assert sentence.startswith("Not read in lease.zip: plan.txt, because it is damaged")
        chat = f"/api/chats/{run['chat_id']}"
        assert user.read(chat)["messages"]["items"][-1]["not_read"] == [sentence]
        assert sentence in user.get(f"{chat}/export", params={"format": "markdown"}).text
        assert freehold.tables_with("plan.txt, because")
        assert user.delete(chat).is_success
        assert freehold.tables_with("plan.txt, because") == []


def test_the_terminal_is_told_what_was_not_read(site, model):
    make = f"echo {base64.b64encode(with_a_damaged_member()).decode()} | base64 -d > lease.zip"
    script = model.script(shell(make), use("read_file", path="lease.zip"), "900.")
    printed = site.run("ask", "--model", "main", script.text)
    assert printed.stdout == "900.\n"
    assert "\nNot read in lease.zip: plan.txt, because it is damaged" in printed.stderr
