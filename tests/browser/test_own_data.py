import zipfile

from playwright.sync_api import expect

from tests.support.browser import press, serious_faults


def test_a_person_exports_their_data_and_erases_it_by_typing_their_name(device, member, model):
    member.ask(model.script("Remembered."))
    member.patch("/api/me", json={"guidance": "Be brief."})
    page = device(member, "/account")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export everything").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        (chat,) = (name for name in archive.namelist() if name.endswith("chat.md"))
        assert b"Remembered." in archive.read(chat)

    press(page, "Erase everything")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("to confirm").fill("yes")
    press(dialog, "Erase everything")
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing was erased")
    assert serious_faults(page) == []
    dialog.get_by_label("to confirm").fill(member.name)
    press(dialog, "Erase everything")
    expect(page.get_by_text("Your data is erased.")).to_be_visible()
    expect(page.get_by_label("Guidance")).to_be_empty()
    expect(page.locator("a[href^='/chats/']")).to_have_count(0)
    assert member.get("/api/me").status_code == 401
