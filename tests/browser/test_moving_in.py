"""Imported chats and skills, and citations of documents that have changed."""

import pytest
from playwright.sync_api import expect

from freehold.knowledge.citations import Citation
from tests.support.browser import press, serious_faults
from tests.support.documents import add, zipped
from tests.support.open_webui import details, export_of, message, picture, send

pytestmark = pytest.mark.xdist_group("browser")

PHONE = {"width": 375, "height": 740}


def skill_text(name="tidy-up", body="Sort by date."):
    return f"---\nname: {name}\ndescription: Tidies a folder.\n---\n\n{body}\n"


def test_an_imported_chat_shows_its_images(member, device):
    answer = f"{details('reasoning', '> Draw it.')}Here: ![A hen]({picture('green')[1]})"
    messages = {
        "1": message(None, "user", "Like this", 0, files=[{"url": picture("red")[1]}]),
        "2": message("1", "assistant", answer, 1),
    }
    send(member, export_of(messages))
    page = device(member, viewport=PHONE)
    page.goto(f"/chats/{member.read('/api/chats')['items'][0]['id']}")
    for place in (".turn img", ".reply img"):
        expect(page.locator(place)).to_have_js_property("naturalWidth", 40)
    expect(page.get_by_text("Reasoning", exact=True)).to_be_visible()
    assert serious_faults(page) == []


def test_a_taken_name_is_asked_about_and_a_skill_is_renamed_whole(member, device):
    member.act("/api/skills", text=skill_text(body="Mine"))
    page = device(member, "/skills", viewport=PHONE)
    packed = zipped({"SKILL.md": skill_text(), "run.sh": "ls"})
    page.locator("input[type=file]").set_input_files(
        {"name": "a.zip", "mimeType": "", "buffer": packed}
    )
    expect(page.get_by_role("dialog")).to_contain_text("already have a skill named tidy-up")
    assert serious_faults(page) == []
    page.get_by_label("Name for the imported skill").fill("theirs")
    press(page, "Keep both")

    press(page, "Edit")
    page.get_by_label("SKILL.md").fill(skill_text())
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("already have a skill named tidy-up")
    base = member.read("/api/skills/theirs")["version"]["id"]
    member.act("/api/skills", text=skill_text("elsewhere"), base=base)
    page.get_by_label("SKILL.md").fill(skill_text("sort-out"))
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("theirs is now named elsewhere")
    press(page, "Save")
    expect(page.get_by_role("region", name="Versions")).to_contain_text("renamed from elsewhere")
    expect(page.get_by_text("run.sh")).to_be_visible()

    page.goto("/skills")
    press(page, "New skill")
    page.get_by_label("SKILL.md").fill(skill_text(body="Newer"))
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("You already have tidy-up")
    page.get_by_label("SKILL.md").fill(skill_text("third"))
    press(page, "Save")
    expect(page.get_by_role("heading", name="third")).to_be_visible()
    names = [skill["name"] for skill in member.read("/api/skills")["items"]]
    assert names == ["sort-out", "third", "tidy-up"]


def test_a_citation_says_what_became_of_its_passage(member, device):
    passage = "Pick the quinces in October."
    first = add(member, "Fruit", passage)
    link = Citation.of(first, 0, passage).link
    page = device(member, Citation.of(first, 0, "Pick the pears").link)
    expect(page.get_by_role("main")).to_contain_text("The cited passage is not here")
    expect(page.locator("mark")).to_have_count(0)

    member.delete(f"/api/documents/{first}")
    page.goto(link)
    expect(page.get_by_role("heading", name="The cited document is no longer here")).to_be_visible()
    add(member, "Orchard", "Apples come first.\n\n" * 200 + passage)
    page.reload()
    expect(page.locator("mark")).to_have_text(passage)
    expect(page.get_by_text("has been moved or removed")).to_be_in_viewport()
    assert serious_faults(page) == []
