import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults

pytestmark = pytest.mark.xdist_group("browser")


def choose(page, item):
    press(page, "Chat options")
    page.get_by_role("menuitem", name=item, exact=True).click()


def group(page, heading):
    sections = page.locator(".chat-list").filter(has=page.get_by_role("heading", name=heading))
    return sections.get_by_role("link")


def test_read_rename_pin_export_archive_and_delete(member, device):
    chat = member.ask("Fix the gate")["chat_id"]
    page = device(member)
    unread = page.get_by_role("img", name="Unread")
    expect(unread).to_be_visible()
    group(page, "Today").click()
    expect(unread).to_be_hidden()

    page.get_by_role("button", name="Chat options").press("Enter")
    expect(page.get_by_role("menuitem", name="Rename")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Title")).to_be_focused()
    page.keyboard.type("Garden <gate>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Garden <gate>")
    expect(page.get_by_role("button", name="Chat options")).to_be_focused()
    choose(page, "Pin")
    expect(group(page, "Pinned")).to_have_text(["Garden <gate>"])
    with page.expect_download() as download:
        choose(page, "Export as Markdown")
    assert "Fix the gate" in download.value.path().read_text()

    choose(page, "Archive")
    expect(group(page, "Pinned")).to_have_count(0)
    page.get_by_role("link", name="Archive").click()
    page.get_by_role("main").get_by_role("link", name="Garden <gate>").click()
    choose(page, "Delete")
    assert serious_faults(page) == []
    press(page, "Delete")
    expect(page.get_by_role("heading", name="What shall we work on?")).to_be_visible()
    assert member.get(f"/api/chats/{chat}").status_code == 404


def test_chats_are_grouped_by_date(member, device):
    member.ask("Fix the gate")
    page = device(member)
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=4))
    page.reload()
    expect(group(page, "Previous 7 days")).to_have_text(["Fix the gate"])


def test_search_reaches_old_pages_and_other_branches_of_ones_own(household, member, device):
    chat = member.ask("Plan the beds")["chat_id"]
    member.ask("Where does rhubarb go?", chat)
    for number in range(40):
        member.ask(f"Row {number}", chat)
    replaced = member.ask("And the quince?", chat)
    member.rest(member.act(f"/api/runs/{replaced['id']}/regenerate", text="And pears?")["run_id"])

    def search(page, words):
        expect(page.get_by_role("navigation")).to_be_visible()
        page.keyboard.press("Control+k")
        page.get_by_role("combobox", name="Search your chats").fill(words)

    page = device(member)
    for word in ("rhubarb", "quince"):
        search(page, word)
        expect(page.get_by_role("listbox").locator("mark")).to_have_text([word])
        page.keyboard.press("Enter")
        expect(page.locator(".said", has_text=word)).to_be_in_viewport()

    page.reload()
    expect(page.locator(".said")).to_have_count(20)
    page.locator(".said").first.scroll_into_view_if_needed()
    expect(page.get_by_text("Row 1", exact=True)).to_be_attached()

    other = device(household.user(), f"/chats/{chat}")
    expect(other.get_by_role("heading", name="There is no such chat")).to_be_visible()
    search(other, "rhubarb")
    expect(other.get_by_text("No chat has those words.")).to_be_visible()


def test_a_project_takes_new_and_moved_chats(member, device):
    loose = member.ask("Fix the gate")["chat_id"]
    page = device(member)
    press(page, "New project")
    page.get_by_label("Name").fill("Garden")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/projects/"))
    project = page.url.rpartition("/")[2]

    page.goto(f"/?project={project}")
    say(page, "Plan the beds")
    expect(page.locator(".crumb")).to_have_text("Garden")
    page.goto(f"/chats/{loose}")
    choose(page, "Move to project")
    page.get_by_role("combobox", name="Project").select_option("Garden")
    press(page, "Move")
    expect(page.locator(".crumb")).to_have_text("Garden")
    assert len(member.read("/api/chats", project=project)["items"]) == 2


def test_a_phone_reaches_everything_through_the_menu(member, device, model):
    member.ask(model.script(f"```\n{'wide ' * 60}\n```"))
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = device(member, **phone)
    expect(page.get_by_label("Message")).to_be_visible()
    expect(page.get_by_role("navigation")).to_be_hidden()
    press(page, "Menu")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("listbox")).to_be_visible()
    assert serious_faults(page) == []
    page.get_by_role("listbox").get_by_role("option").click()
    expect(page.locator(".code")).to_be_visible()
    expect(page.get_by_role("navigation")).to_be_hidden()
    assert page.evaluate("document.querySelector('main').scrollWidth") == 360
    assert serious_faults(page) == []


def test_a_new_chats_class_outlives_a_reload_and_covers_earlier_attachments(member, device):
    page = device(member)
    page.locator("input[type=file]").set_input_files(
        {"name": "tax.txt", "mimeType": "text/plain", "buffer": b"1"}
    )
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Data class").select_option("local-only")
    page.reload()
    expect(page.get_by_label("Data class")).to_have_value("local-only")
    say(page, "Keep this here")
    expect(page.locator(".markdown")).to_be_visible()
    for kind in ("files", "chats"):
        assert member.read(f"/api/{kind}")["items"][0]["data_class"] == "local-only"
