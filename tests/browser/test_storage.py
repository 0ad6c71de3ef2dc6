from playwright.sync_api import expect

from tests.support.browser import press, serious_faults
from tests.support.model import shell


def test_an_admin_sets_a_quota_and_a_person_finds_and_deletes_what_is_large(
    household, member, device, model
):
    making = "mkdir old; head -c 2M /dev/zero > old/a; head -c 1M /dev/zero > video.bin"
    member.ask(model.script(shell(making), "Done."))
    page = device(household.user(admin=True), "/admin")
    page.get_by_role("link", name="Storage").click()
    press(page, f"Quota of {member.name}")
    page.get_by_label("GiB in all").fill("0.003")
    press(page, "Save")
    row = page.get_by_role("listitem").filter(has_text=member.name)
    expect(row).to_contain_text("3 MiB of 3 MiB")
    expect(row).to_contain_text("Full")
    page.get_by_label("GiB for each workspace").fill("30")
    press(page, "Save quotas")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert member.read("/api/storage")["workspace_quota"] == 30 << 30
    assert serious_faults(page) == []

    page = device(member, "/account")
    expect(page.get_by_text("This account holds 3 MiB of its quota of 3 MiB")).to_be_visible()
    page.get_by_role("region", name="Storage").get_by_role("link").click()
    press(page, "Delete old")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("button", name="old/")).to_have_count(0)
    assert member.read("/api/storage")["used"] == 1 << 20
    press(page, "Delete all")
    press(page.get_by_role("dialog"), "Delete all")
    expect(page.get_by_text("No files here yet.")).to_be_visible()
