"""Picking, dropping and connecting a folder, and what its documents show."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults
from tests.support.documents import indexed, titles, zipped
from tests.support.embedder import searching
from tests.support.installation import eventually
from tests.support.model import use
from tests.support.pages import pdf_of

pytestmark = pytest.mark.xdist_group("browser-folders")

PHONE = {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def household(install_for_module, model):
    return install_for_module(searching(model)).start()


@pytest.fixture
def folder(tmp_path):
    files = {
        "2020/rent.txt": b"The rent is 800.",
        "2021/rent.txt": b"The rent is 900.",
        "lease.pdf": pdf_of("Sweep the stairs.", "The stopcock is behind the dryer."),
        "box.zip": zipped({"a.txt": "Kayak paddles", "cut.pdf": "%PDF-1.4"}),
        **dict.fromkeys(("setup.exe", ".DS_Store", ".git/config"), b"x"),
    }
    for path, content in files.items():
        (file := tmp_path / "House" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return tmp_path / "House"


def drop(page, folder):
    """Only a drop that the browser itself makes can hold a folder."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})


def test_a_folder_is_picked_dropped_again_and_cited(household, device, model, folder):
    member = household.user()
    page = device(member, "/knowledge", viewport=PHONE)
    with page.expect_file_chooser() as chooser:
        press(page, "Add a folder")
    chooser.value.set_files(folder)
    expect(page.get_by_text("4 files added.")).to_be_visible()
    expect(page.get_by_text("Left out 1 file that Freehold does not read: 1 .exe")).to_be_visible()
    page.get_by_role("link", name="House").click()
    expect(page.get_by_text("Not read: cut.pdf")).to_be_visible()

    (folder / "2021/rent.txt").write_text("The rent is now 950.")
    (folder / "box.zip").unlink()
    drop(page, folder)
    expect(page.get_by_text("another version of 2021/rent.txt")).to_be_visible()
    press(page, "Replace 1 file")
    expect(page.get_by_text("1 file updated, 2 unchanged.")).to_be_visible()
    newest = page.get_by_role("listitem").filter(has_text="House/2021/rent.txt")
    expect(newest).to_contain_text(re.compile("Newest.*Text · "))
    assert serious_faults(page) == []
    press(page, "Remove what is no longer in the folder")
    press(page, "Remove")
    expect(page.get_by_text("3 documents")).to_be_visible()

    press(newest, "Rename rent")
    page.get_by_label("Title").fill("Rent now")
    press(page, "Rename")
    press(page, "Replace Rent now")
    page.get_by_label("New file").set_input_files(folder / "2020/rent.txt")
    press(page, "Replace")
    eventually(lambda: {*titles(member, "800")} == {"rent", "Rent now"})

    (folder / "2020/rent.txt").write_text("A neighbour's rent is 700.")
    drop(page, folder)
    press(page, "Keep both folders")
    expect(page.get_by_text("House (2)/2020/rent.txt")).to_be_visible()

    indexed(member)
    page.goto("/")
    say(page, model.script(use("search", query="stopcock"), "Behind the dryer."))
    page.get_by_role("link", name="lease, page 2").first.click()
    expect(page.get_by_text("Page 2 of 2")).to_be_visible()
    expect(page.locator("mark")).to_have_text("The stopcock is behind the dryer.")
    expect(page.get_by_role("article")).not_to_contain_text("[Page")


def test_a_folder_is_dropped_elsewhere_and_connected(household, device, folder):
    household.allow(folder)
    admin = household.user(admin=True)
    page = device(admin, "/library")
    expect(page.get_by_text("or drop files here")).to_be_visible()
    drop(page, folder)
    eventually(lambda: len(admin.read("/api/files")["items"]) == 5)
    page.goto("/")
    expect(page.get_by_label("Message")).to_be_visible()
    drop(page, folder / "2020")
    eventually(lambda: len(admin.read("/api/files")["items"]) == 6)

    page.goto("/knowledge")
    press(page, "Connect a folder")
    page.get_by_role("textbox", name="Folder", exact=True).fill(str(folder / "2020"))
    press(page, "Connect")
    expect(page.get_by_role("link", name="rent")).to_be_visible()
    indexed(admin)
    (folder / "2020/rent.txt").unlink()
    press(page, "Sync now")
    press(page, "Remove their documents")
    press(page.get_by_role("dialog"), "Remove their documents")
    expect(page.get_by_text("No documents yet.")).to_be_visible()
