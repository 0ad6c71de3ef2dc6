"""The dialogs that raise, forget, delete or move a thing say what else that touches."""

from playwright.sync_api import expect

from tests.support.browser import press, serious_faults
from tests.support.model import use


def test_raising_and_deleting_a_file_name_what_was_made_from_it(device, member):
    file = member.upload("lease.txt", b"The lease ends in May.")["id"]
    member.act("/api/documents", file=file)
    member.ask("When does it end?", files=[file])
    page = device(member, "/library")
    dialog = page.get_by_role("dialog")

    press(page, "Make local only lease.txt")
    press(dialog, "Make local only")
    expect(dialog.get_by_role("listitem")).to_have_text(
        ["Chat: When does it end?", "Document: lease"]
    )
    expect(dialog).to_contain_text("no record of having sent it")
    assert serious_faults(page) == []
    press(dialog, "OK")
    press(page, "Delete lease.txt")
    expect(dialog.get_by_role("listitem")).to_have_text("lease, in Documents")


def test_forgetting_names_the_other_versions(device, member):
    older = member.act("/api/memories", text="The key is under the mat.")["id"]
    newer = member.act("/api/memories", text="The key is in the shed.", replaces=older)["id"]
    page = device(member, f"/memory/{newer}")
    press(page, "Forget The key is in the shed.")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text("under the mat")
    press(page.get_by_role("dialog"), "Forget")
    page.wait_for_url("**/memory")
    assert member.get(f"/api/memories/{older}").status_code == 404


def test_a_move_names_the_files_that_it_renamed(device, member, model):
    project = member.act("/api/projects", name="Garden")["id"]
    for content, chat in (("a", member.chat(project_id=project)), ("b", member.chat())):
        member.ask(model.script(use("write_file", path="plan.md", content=content), "Done."), chat)
    page = device(member, f"/chats/{chat}")
    press(page, "Chat options")
    page.get_by_role("menuitem", name="Move to project").click()
    page.get_by_role("dialog").get_by_label("Project").select_option(label="Garden")
    press(page, "Move")
    expect(page.get_by_role("dialog")).to_contain_text("plan.md is now plan-2.md")


def test_a_draft_goes_when_the_account_is_erased_from_elsewhere(device, member):
    page = device(member, "/")
    box = page.get_by_role("textbox", name="Message")
    box.fill("An unsent secret")
    page.reload()
    expect(box).to_have_value("An unsent secret")
    member.act("/api/me/erase", confirm=member.name)
    page.reload()
    expect(box).to_have_value("")
    assert "unsent secret" not in page.evaluate("JSON.stringify(localStorage)")
