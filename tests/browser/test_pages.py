"""The pages besides the chat, as an admin and as an invited person, on one shared server."""

import io
import json
import re
import secrets
import threading
import wave
from base64 import b64decode
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_faults
from tests.support.clients import documented_lines
from tests.support.installation import Installation, eventually, table
from tests.support.model import Reply, call, calls

pytestmark = pytest.mark.xdist_group("browser")

WINDOW = "context = 32768"
PASSWORD = "correct horse"
PIXEL = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
MARKUP = "<script>document.title = 'ran'</script><b>bold</b>"


class Visitor:
    """One person's browser."""

    def __init__(self, site, context):
        self.site = site
        self.page = context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", self._note_refusal)
        self.main = self.page.get_by_role("main")
        self.dialog = self.page.get_by_role("dialog")

    def _note_refusal(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)

    def open(self, path):
        self.page.goto(self.site.url + path)

    @property
    def front(self):
        return self.dialog if self.dialog.count() else self.main

    def press(self, name):
        self.front.get_by_role("button", name=name, exact=True).click()

    def field(self, label):
        return self.front.get_by_label(label, exact=True)

    def row(self, text):
        return self.front.get_by_role("listitem").filter(has_text=text)

    def finish(self, button):
        self.press(button)
        expect(self.dialog).to_be_hidden()

    def choose(self, button, *files):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(list(files))

    def redeem(self, link, password=PASSWORD):
        self.page.goto(link)
        if self.page.get_by_label("Name").is_editable():
            self.page.get_by_label("Name").fill("admin")
        self.page.get_by_label("Password").fill(password)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_label("Message", exact=True)).to_be_visible()

    def api(self, path, /, **body):
        method = "POST" if body else "GET"
        options = {"data": body or None, "headers": {"Origin": self.site.url}}
        response = self.page.request.fetch(f"{self.site.url}/api{path}", method=method, **options)
        assert response.ok, response.text()
        return response.json() if response.body() else None


def file(name, content, media_type="text/plain"):
    content = content.encode() if isinstance(content, str) else content
    return {"name": name, "mimeType": media_type, "buffer": content}


def silence():
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16000))
    return sound.getvalue()


@pytest.fixture(scope="module")
def site(tmp_path_factory, model):
    with closing(
        Installation(tmp_path_factory.mktemp("pages"), table(model, extra=WINDOW))
    ) as installation:
        yield installation.start()


@pytest.fixture(scope="module")
def admin_session(site, browser):
    with browser.new_context() as context:
        link = eventually(lambda: re.search(r"\S+/welcome#\S+\n", site.output))[0]
        Visitor(site, context).redeem(link)
        return context.storage_state()


@pytest.fixture
def visit(site, browser):
    visitors = []
    with ExitStack() as stack:

        def visit(**options):
            visitors.append(Visitor(site, stack.enter_context(browser.new_context(**options))))
            return visitors[-1]

        yield visit
    assert [error for visitor in visitors for error in visitor.errors] == []


@pytest.fixture
def admin(visit, admin_session):
    return visit(storage_state=admin_session)


@pytest.fixture
def guest(visit, admin):
    guest = visit()
    guest.name = f"guest-{secrets.token_hex(2)}"
    token = admin.api("/admin/accounts", name=guest.name)["link"].partition("#")[2]
    guest.api("/links/redeem", token=token, name=guest.name, password=PASSWORD)
    return guest


@pytest.fixture
def worked(admin, model):
    """A finished run of the admin's, which wrote a file."""
    usage = {"prompt_tokens": 4200, "prompt_tokens_details": {"cached_tokens": 2100}}
    writing = calls(call("write_file", path="notes/list.html", content=MARKUP))
    script = model.script(writing, Reply("It is written.", usage=usage))
    chat = admin.api("/chats", data_class="private")["id"]
    run = admin.api(f"/chats/{chat}/messages", text=script.text)["run_id"]
    eventually(lambda: admin.api(f"/runs/{run}")["state"] == "done")
    return chat, run, script


def test_an_invited_person_gets_the_grants_of_their_group_until_disabled(admin, visit):
    admin.open("/admin/groups")
    admin.press("New group")
    admin.field("Name").fill("readers")
    admin.field("library").check()
    admin.field("Tool servers and private assets").fill("tools:calendar")
    admin.finish("Save")
    expect(admin.row("readers")).to_contain_text("library, tools:calendar")

    admin.main.get_by_role("link", name="People").click()
    admin.press("Invite")
    admin.field("Name").fill("reader")
    admin.field("members").uncheck()
    admin.field("readers").check()
    admin.press("Create invitation")
    reader = visit()
    reader.redeem(admin.field("Link").input_value())
    admin.finish("Done")
    assert sorted(reader.api("/me")["grants"]) == ["library", "tools:calendar"]
    reader.open("/admin")
    expect(reader.main).to_contain_text("This page is not open to you")

    admin.press("Edit reader")
    admin.field("Runs per minute").fill("3")
    admin.field("Disabled").check()
    admin.finish("Save")
    expect(admin.row("reader")).to_contain_text(re.compile("Disabled.*3 runs a minute"))
    reader.open("/library")
    expect(reader.page.get_by_role("heading", name="Sign in")).to_be_visible()

    admin.main.get_by_role("link", name="Groups").click()
    admin.press("Delete readers")
    admin.finish("Delete")
    expect(admin.row("readers")).to_be_hidden()


def test_preferences_a_new_password_and_its_reset(admin, guest, visit):
    guest.open("/account")
    guest.field("Guidance").fill("Answer briefly.")
    guest.field("Theme").select_option("dark")
    guest.field("Enter sends").uncheck()
    guest.press("Save")
    expect(guest.main).to_contain_text("Saved.")
    me = guest.api("/me")
    assert me["guidance"] == "Answer briefly."
    assert me["preferences"] == {
        "theme": "dark",
        "enter_sends": False,
        "model": None,
        "voice": None,
    }

    guest.field("Current password").fill("not this one")
    guest.field("New password").fill("battery staple")
    guest.press("Change password")
    expect(guest.main.get_by_role("alert")).to_be_visible()
    guest.field("Current password").fill(PASSWORD)
    guest.press("Change password")
    expect(guest.main).to_contain_text("Your password is changed.")

    admin.open("/admin")
    admin.press(f"Reset password of {guest.name}")
    admin.press("Create link")
    elsewhere = visit()
    elsewhere.redeem(admin.field("Link").input_value(), "a third password")
    assert elsewhere.api("/me")["name"] == guest.name


def test_connecting_a_program_shows_the_documented_lines_with_a_narrow_key(guest, site):
    guest.open("/account")
    for program in ("Claude Code", "Codex", "Home Assistant"):
        guest.press("Connect a program")
        guest.field("Program").select_option(program)
        expect(guest.field("Model").get_by_role("option")).to_have_text(["main"])
        guest.press("Create key")
        expect(guest.dialog).to_contain_text("shown only this once")
        shown = guest.dialog.locator("pre").all_text_contents()
        key = re.search(r"fh-[\w-]+", str(shown))[0]
        if program == "Home Assistant":
            assert shown == [f"{site.url}/ollama", key, "main"]
            assert serious_faults(guest.page) == []
        else:
            assert shown == [documented_lines(program, site.url, key, "main")]
        guest.finish("Done")
        expect(guest.row(program)).to_contain_text("openai")
    paths = ("/ollama/api/tags", "/api/chats")
    assert [site.client(key).get(path).status_code for path in paths] == [200, 403]


def test_a_scoped_key_is_made_by_keyboard_copied_on_plain_http_and_revoked(admin, guest, site):
    guest.page.add_init_script("delete Navigator.prototype.clipboard")
    guest.open("/account")
    keyboard = guest.page.keyboard
    opener = guest.main.get_by_role("button", name="New key")
    opener.press("Enter")
    expect(guest.field("Name")).to_be_focused()
    keyboard.type("editor\n")
    expect(guest.field("Your key")).to_be_focused()
    key = guest.field("Your key").input_value()
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(guest.dialog).to_contain_text("Copied.")
    keyboard.press("Escape")
    expect(opener).to_be_focused()
    guest.field("Guidance").press("ControlOrMeta+v")
    expect(guest.field("Guidance")).to_have_value(key)
    expect(guest.row("editor")).to_contain_text(re.compile("openai.*valid until"))

    program = site.client(key)
    assert (program.get("/v1/models").status_code, program.get("/api/chats").status_code) == (
        200,
        403,
    )
    admin.open("/admin")
    admin.press(f"Keys of {guest.name}")
    admin.press("Revoke editor")
    admin.page.get_by_role("button", name="Revoke", exact=True).click()
    expect(admin.main).to_contain_text("No keys yet.")
    assert program.get("/v1/models").status_code == 401


def test_a_model_is_tried_before_it_is_added(admin, own_model):
    admin.open("/admin/models")
    admin.press("Add a model")
    admin.field("Name").fill("second")
    admin.field("Address").fill(own_model.url)
    own_model.otherwise = lambda _: Reply(refusal=(401, {"error": "Wrong key"}))
    admin.press("Try it and add")
    expect(admin.dialog.get_by_role("alert")).to_be_visible()
    own_model.otherwise = lambda _: "Hello."
    admin.finish("Try it and add")
    expect(admin.row("second")).to_contain_text(own_model.url)
    assert "second" in [model["name"] for model in admin.api("/options")["models"]]

    admin.press("Remove second")
    admin.finish("Remove")
    expect(admin.row("second")).to_be_hidden()


def test_only_shared_files_reach_others_and_only_the_owner_changes_them(admin, guest):
    guest.open("/library")
    expect(guest.main).to_contain_text("No files yet.")
    guest.field("Data class").select_option("local-only")
    guest.choose("Upload", file("diary.txt", "Mine"), file("budget.txt", "Also mine"))
    expect(guest.row("diary.txt")).to_contain_text("Local only")
    expect(guest.row("budget.txt")).to_contain_text("9 bytes")
    guest.field("Search files").fill("diary")
    expect(guest.row("budget.txt")).to_be_hidden()
    expect(guest.row("diary.txt")).to_be_visible()
    guest.field("Search files").clear()

    guest.press("Shared")
    expect(guest.main).to_contain_text("Nothing is shared yet.")
    dropped = guest.page.evaluate_handle("""() => {
        const transfer = new DataTransfer();
        transfer.items.add(new File(["Bins on Monday"], "rota.txt"));
        return transfer;
    }""")
    guest.main.dispatch_event("drop", {"dataTransfer": dropped})
    guest.press("Rename rota.txt")
    guest.field("Name").fill("<i>chores.txt")
    guest.finish("Rename")

    admin.open("/library")
    admin.field("Search files").fill("diary")
    expect(admin.main).to_contain_text("No file matches")
    admin.field("Search files").clear()
    admin.press("Shared")
    expect(admin.row("<i>chores.txt").get_by_role("button")).to_have_text(["<i>chores.txt"])
    with admin.page.expect_download() as download:
        admin.main.get_by_role("link", name="Download <i>chores.txt").click()
    assert download.value.path().read_text() == "Bins on Monday"

    guest.press("Delete <i>chores.txt")
    guest.finish("Delete")
    expect(guest.main).to_contain_text("Nothing is shared yet.")


def test_a_long_library_comes_in_pages_and_keeps_its_place(guest, site):
    owner = site.client(guest.api("/keys", name="uploads")["key"])
    for number in range(52):
        owner.post("/api/files", files={"file": (f"{number}.txt", b"x")}).raise_for_status()
    guest.open("/library")
    rows = guest.main.get_by_role("listitem")
    expect(rows).to_have_count(50)
    guest.press("Show more")
    expect(rows).to_have_count(52)
    guest.press("Delete 0.txt")
    guest.finish("Delete")
    expect(rows).to_have_count(51)


def test_previews_show_media_and_keep_markup_as_text(admin):
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg">{MARKUP}</svg>'
    admin.open("/library")
    admin.choose(
        "Upload",
        file("page.html", MARKUP, "text/html"),
        file("drawing.svg", drawing, "image/svg+xml"),
        file("dot.gif", PIXEL, "image/gif"),
        file("quiet.wav", silence(), "audio/wav"),
        file("letter.pdf", "%PDF-1.4\n", "application/pdf"),
        file("blob.bin", bytes(9), "application/octet-stream"),
    )

    def preview(name, selector):
        admin.page.keyboard.press("Escape")
        expect(admin.dialog).to_be_hidden()
        admin.press(name)
        return admin.dialog.locator(selector)

    expect(preview("page.html", "pre")).to_have_text(MARKUP)
    expect(preview("drawing.svg", "pre")).to_have_text(drawing)
    expect(preview("dot.gif", "img")).to_have_js_property("naturalWidth", 1)
    expect(preview("quiet.wav", "audio")).to_have_js_property("duration", 1)
    expect(preview("letter.pdf", "a[target=_blank]")).to_have_text("Open the PDF in a new tab")
    expect(preview("blob.bin", "p")).to_have_text("This file has no preview.")


def test_uploads_that_fail_say_why_and_a_page_recovers_from_being_offline(admin, tmp_path):
    with (tmp_path / "huge.bin").open("wb") as huge:
        huge.truncate(512 * 1024**2 + 1)
    admin.open("/library")
    admin.choose("Upload", file("early.txt", "Early"))
    expect(admin.row("early.txt")).to_contain_text("5 bytes")
    admin.choose("Upload", tmp_path / "huge.bin")
    expect(admin.row("huge.bin")).to_contain_text("512 MiB at most")
    admin.press("Dismiss")

    admin.page.context.set_offline(True)
    admin.choose("Upload", file("late.txt", "Late"))
    expect(admin.row("late.txt")).to_contain_text("cannot be reached")
    admin.press("Dismiss")
    admin.press("Shared")
    expect(admin.main.get_by_role("alert").last).to_contain_text("cannot be reached")
    expect(admin.main.get_by_role("listitem")).to_have_count(0)
    admin.page.context.set_offline(False)
    expect(admin.main.get_by_role("alert")).to_have_count(0)


def test_the_workspace_is_browsed_published_and_reached_by_terminal(admin, worked):
    chat, _, _ = worked
    admin.open(f"/chats/{chat}/workspace")
    admin.press("notes/")
    admin.press("list.html")
    expect(admin.dialog.locator("pre")).to_have_text(MARKUP)
    admin.finish("Close")
    admin.press("Publish list.html to the library")
    expect(admin.main).to_contain_text("Copied to your library")
    assert [found["size"] for found in admin.api("/files?q=list.html")["items"]] == [len(MARKUP)]

    admin.press("Open a terminal")
    terminal = admin.page.frame_locator("iframe[title=Terminal]")
    expect(terminal.get_by_role("textbox")).to_be_focused()
    expect(terminal.locator(".xterm-rows")).to_contain_text("$")
    admin.page.keyboard.insert_text("echo $((6 * 7))x | tee not")
    admin.page.keyboard.press("Tab")
    admin.page.keyboard.type("sum.txt\n")
    expect(terminal.locator(".xterm-rows")).to_contain_text("42x")
    admin.page.keyboard.press("Shift+Tab")
    expect(admin.main.get_by_role("button", name="Close the terminal")).to_be_focused()
    admin.press("Refresh")
    expect(admin.row("sum.txt")).to_be_visible()

    admin.press("Close the terminal")
    admin.field("Open it for a screen reader").check()
    admin.press("Open a terminal")
    expect(terminal.get_by_role("list")).to_contain_text("$")
    admin.page.keyboard.type("exit\n")
    expect(terminal.get_by_role("list")).to_contain_text("The shell has ended.")


def test_the_timeline_shows_the_exact_request_to_its_owner_alone(admin, guest, worked):
    _, run, script = worked
    admin.open(f"/runs/{run}")
    expect(admin.row("4,200 tokens in")).to_contain_text("50% cached")
    expect(admin.row("policy: allow")).to_contain_text("write_file")
    admin.row("4,200 tokens in").get_by_role("button", name="Exact request").click()
    expect(admin.dialog.get_by_role("heading", level=3)).to_have_text(
        ["system", "user", "assistant", "tool"]
    )
    admin.press("Raw")
    assert admin.dialog.locator("pre").text_content().encode() == script.bodies[1]

    guest.open(f"/runs/{run}")
    expect(guest.main.get_by_role("alert")).to_be_visible()
    expect(guest.main).not_to_contain_text("write_file")


def test_the_timeline_follows_a_run_to_its_end(admin, model):
    script = model.script(Reply("At last.", hold=(hold := threading.Event())))
    chat = admin.api("/chats", data_class="private")["id"]
    run = admin.api(f"/chats/{chat}/messages", text=script.text)["run_id"]
    admin.open(f"/runs/{run}")
    expect(admin.main).to_contain_text("This run is still going.")
    hold.set()
    expect(admin.row("At last.")).to_contain_text("tokens in")
    expect(admin.main).to_contain_text("All that this run did")


def test_a_project_gives_its_chats_instructions_and_leaves_them_behind(guest, model):
    project = guest.api("/projects", name="Untitled")["id"]
    guest.open(f"/projects/{project}")
    guest.field("Name").fill("Garden")
    guest.field("Instructions").fill("The soil is clay.")
    guest.press("Save")
    expect(guest.main.get_by_role("heading", name="Garden")).to_be_visible()
    guest.choose("Upload", file("beds.txt", "Four"), file("seeds.txt", "Beans"))
    expect(guest.row("seeds.txt")).to_contain_text("5 bytes")
    guest.press("Remove beds.txt")
    expect(guest.row("beds.txt")).to_be_hidden()
    guest.press("Add from the library")
    guest.press("Add beds.txt")
    expect(guest.row("beds.txt")).to_contain_text("Added")
    guest.finish("Close")

    guest.main.get_by_role("link", name="New chat in this project").click()
    script = model.script("Add compost.")
    guest.field("Message").fill(script.text)
    guest.page.keyboard.press("Enter")
    expect(guest.main).to_contain_text("Add compost.")
    assert all(part in script.bodies[0] for part in (b"The soil is clay.", b"beds.txt"))

    guest.open(f"/projects/{project}")
    expect(guest.main.get_by_role("region", name="Chats").get_by_role("link")).to_have_count(1)
    guest.press("Delete this project")
    guest.finish("Delete")
    assert guest.api("/projects")["items"] == []
    assert [chat["project_id"] for chat in guest.api("/chats")["items"]] == [None]


def test_an_open_webui_export_is_imported_once(guest):
    def message(name, parent, children, role, content):
        tree = {"id": name, "parentId": parent, "childrenIds": children}
        return name, tree | {"role": role, "content": content, "timestamp": 1_700_000_000}

    messages = [
        message("q", None, ["a", "b"], "user", "Which bread?"),
        message("a", "q", [], "assistant", "Rye."),
        message("b", "q", [], "assistant", "Spelt."),
    ]
    chat = {"title": "Baking", "history": {"currentId": "b", "messages": dict(messages)}}
    times = {"created_at": 1_700_000_000, "updated_at": 1_700_000_000}
    export = file(
        "chats.json", json.dumps([{"id": "one", "title": "Baking", "chat": chat} | times])
    )

    guest.open("/account")
    guest.choose("Choose an export", file("other.json", "not JSON"))
    expect(guest.row("other.json").get_by_role("alert")).to_be_visible()
    guest.choose("Choose an export", export)
    expect(guest.main).to_contain_text("Imported 1 chat.")
    guest.choose("Choose an export", export)
    expect(guest.main).to_contain_text("Imported 0 chats. Skipped 1.")
    guest.page.get_by_role("link", name="Baking").click()
    expect(guest.main).to_contain_text("Spelt.")


def test_sign_in_offers_the_provider_and_shows_its_failure_as_text(visit):
    stranger = visit()
    stranger.page.route("**/api/sign-in", lambda route: route.fulfill(json={"oidc": "Home"}))
    stranger.open("/?error=<b>Refused</b>")
    expect(stranger.main.get_by_role("alert")).to_contain_text("<b>Refused</b>")
    link = stranger.main.get_by_role("link", name="Continue with Home")
    expect(link).to_have_attribute("href", "/api/oidc/start")
    assert serious_faults(stranger.page) == []


def test_axe_finds_nothing_serious_on_any_page_or_its_dialog(admin, worked):
    chat, run, _ = worked
    project = admin.api("/projects", name="House")["id"]
    admin.api(f"/chats/{chat}/workspace/publish", path="notes/list.html")
    buttons = {
        "/account": "New key",
        "/admin": "Edit admin",
        "/admin/groups": "Edit members",
        "/admin/models": "Add a model",
        "/library": "list.html",
        f"/chats/{chat}/workspace": "notes/",
        f"/runs/{run}": "Exact request",
        f"/projects/{project}": "Add from the library",
    }
    for path, name in buttons.items():
        admin.open(path)
        button = admin.main.get_by_role("button", name=name, exact=True).first
        for step in (button.focus, button.click):
            step()
            expect(admin.main.get_by_text("Loading…")).to_have_count(0)
            assert serious_faults(admin.page) == [], path
