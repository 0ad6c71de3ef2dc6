"""The settings page, whose forms are made from the schemas."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, serious_faults, sign_in

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture
def admin(in_process):
    return in_process.user(admin=True)


@pytest.fixture
def settings(page, in_process, admin):
    sign_in(page.context, in_process, admin.name)
    page.goto(f"{in_process.url}/admin/settings")
    return page


def field(page, label):
    return page.get_by_label(label, exact=True)


def follow(page, link):
    page.get_by_role("main").get_by_role("link", name=link, exact=True).click()


def stored(admin, section):
    return [entry["value"] for entry in admin.read(f"/api/admin/settings/{section}")["entries"]]


def test_the_form_of_every_section_opens(settings, admin):
    sections = [one for one in admin.read("/api/admin/settings")["items"] if one["group"]]
    expect(settings.locator(".setting-group a")).to_have_count(len(sections))
    for section in sections:
        # A click and a wait for each would take several times as long.
        settings.evaluate(
            "path => { history.pushState(null, '', path); dispatchEvent(new Event('popstate')) }",
            f"/admin/settings/{section['id']}",
        )
        if section["named"]:
            settings.locator(f"[aria-label='Add to {section['title']}']").dispatch_event("click")
        elif section["entries"]:
            continue  # The file locks it.
        form = settings.locator(f".sheet:has(h1:text-is('{section['title']}')) form")
        form.locator("label, legend").first.wait_for(state="attached")


def test_an_entry_is_added_with_a_secret_edited_past_a_conflict_and_rolled_back(settings, admin):
    page = settings
    field(page, "Search the settings").fill("webhooks instructions")
    expect(page.locator(".setting-group a")).to_have_text(["Webhooks"])
    follow(page, "Webhooks")
    press(page, "Add to Webhooks")
    field(page, "Name").fill("door")
    field(page, "Secret").fill("open-sesame-1234")
    field(page, "Account").select_option(admin.name)
    press(page, "Save")
    expect(field(page, "Instructions")).to_be_focused()
    expect(page.locator(".field-problem")).to_have_text(["This is required."])
    assert serious_faults(page) == []
    field(page, "Instructions").fill("Sum it up.")
    press(page, "Save")
    press(page, "Edit door")
    [first] = stored(admin, "webhooks")
    assert first.keys() == {"account", "secret", "text"}
    expect(page.get_by_role("button", name="Replace Secret")).to_be_visible()

    field(page, "Instructions").fill("Mine.")
    theirs = first | {"data_class": "local-only"}
    admin.put("/api/admin/settings/webhooks", json={"name": "door", "value": theirs})
    press(page, "Save")
    press(page, "Load it and keep my edits")
    expect(field(page, "Privacy")).to_have_value("local-only")
    press(page, "Save")
    expect(page.get_by_text("door is saved")).to_be_visible()
    assert stored(admin, "webhooks") == [theirs | {"text": "Mine."}]

    follow(page, "History")
    newest = page.get_by_role("listitem").filter(has_text="Changed door in Webhooks").first
    expect(newest.get_by_role("row").last).to_have_text("InstructionsSum it up.Mine.")
    newest.get_by_role("button").click()
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.get_by_text("is rolled back")).to_be_visible()
    assert stored(admin, "webhooks") == [theirs]


def test_lists_of_tables_keep_what_was_typed_and_show_errors_that_are_folded_away(settings, admin):
    page = settings
    follow(page, "Alerts")
    press(page, "Add to Routes")
    route = page.get_by_role("group", name="Routes 1")
    press(route, "Add to Labels")
    field(route, "Name").fill("severity")
    field(route, "Value").fill("critical")
    field(route, "Agent").select_option("investigator")
    page.get_by_text("Advanced").click()
    field(page, "Tool calls").fill("many")
    page.get_by_text("Advanced").click()
    press(page, "Save")
    expect(page.get_by_text("This must be a whole number.")).to_be_visible()

    page.once("dialog", lambda question: question.dismiss())
    follow(page, "History")
    field(page, "Tool calls").fill("5")
    press(page, "Save")
    expect(page.get_by_text("It is in force now.")).to_be_visible()
    routes = [{"labels": {"severity": "critical"}, "agent": "investigator"}]
    assert stored(admin, "alerts") == [{"routes": routes, "max_calls": 5}]
