from playwright.sync_api import expect

from tests.support.browser import press, serious_faults, sign_in


def test_an_admin_sets_up_nightly_backups_and_sees_why_one_failed(install, page, tmp_path):
    freehold = install().start().allow(tmp_path / "backups", section="backup_roots")
    admin, folder = freehold.user(admin=True), tmp_path / "backups"
    sign_in(page.context, freehold, admin.name)
    page.goto(f"{freehold.url}/admin")
    page.get_by_role("link", name="Backups").click()
    expect(page.get_by_text("There is no good backup yet.")).to_be_visible()
    page.get_by_label("Folder").fill(str(folder))
    page.get_by_label("Passphrase", exact=True).fill("a long passphrase")
    page.get_by_label("The same again").fill("a slip of the finger")
    press(page, "Save and back up")
    expect(page.get_by_role("alert")).to_have_text("The two passphrases differ.")
    assert serious_faults(page) == []

    page.get_by_label("The same again").fill("a long passphrase")
    press(page, "Save and back up")
    expect(page.get_by_text("The last good backup is from")).to_be_visible()
    [made] = folder.iterdir()
    expect(page.get_by_role("region", name="Your backups")).to_contain_text(made.name)

    folder.rename(tmp_path / "away")
    press(page, "Back up now")
    expect(page.get_by_text(f"failed. The folder {folder} is missing.").last).to_be_visible()
    assert serious_faults(page) == []

    press(page, "Change")
    page.get_by_label("Backups to keep").fill("3")
    press(page, "Save and back up")
    expect(page.get_by_text("keeps the latest 3")).to_be_visible()
    assert admin.read("/api/admin/backups")["plan"]["encrypted"]
