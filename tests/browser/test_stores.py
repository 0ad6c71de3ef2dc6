"""Knowledge, memory and skills in the browser, on one shared installation."""

import json
import re
import zlib

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults
from tests.support.installation import eventually
from tests.support.model import ScriptedModel, use

pytestmark = pytest.mark.xdist_group("browser-stores")

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 375, "height": 740}


def embed(request):
    """Texts are as close as the words that they share."""
    vectors = [[0.001] * 512 for _ in request["input"]]
    for vector, text in zip(vectors, request["input"], strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return {"data": [{"embedding": vector} for vector in vectors]}


@pytest.fixture(scope="module")
def household(install_for_module, keep):
    embedder = keep(ScriptedModel())
    embedder.pages["/v1/embeddings"] = embed
    return install_for_module(
        f"""[embeddings]\nurl = "{embedder.url}"
        [rerank]\nenabled = false
        [skills]\nreview_after = 2"""
    ).start()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def upload(page, button, files):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )


def skill_text(step):
    return f"---\nname: make-tea\ndescription: Making tea.\n---\n\n{step}\n"


def propose(body):
    return use("propose_skill", skill="tidy-notes", description="Tidying notes.", body=body)


def test_documents_are_collected_found_and_removed(member, device):
    page = device(member, "/knowledge", viewport=PHONE)
    press(page, "New collection")
    page.get_by_label("Name").fill("House")
    press(page, "Create")
    expect(page.get_by_role("heading", name="House")).to_be_visible()
    note = f"The stopcock is under the sink. {MARKUP} See [[boiler]] and [[attic]]."
    files = {"water.md": note.encode(), "boiler.md": b"Bleed it in autumn.", "scan.pdf": b"%PDF-"}
    upload(page, "Upload", files)
    press(page, "Could not be read (1)")
    expect(page.get_by_role("main").get_by_role("listitem")).to_have_count(1)
    expect(page.get_by_role("alert")).to_be_visible()
    assert serious_faults(page) == []
    press(page, "Remove scan")
    press(page, "Remove")
    expect(page.get_by_text("2 documents")).to_be_visible()
    eventually(lambda: not member.read("/api/knowledge")["pending"])

    page.get_by_label("Search this collection").fill("stopcock")
    expect(page.get_by_text("under the sink")).to_be_visible()
    follow(page, "water")
    expect(page.locator("mark")).to_contain_text(MARKUP)
    with page.expect_download() as download:
        follow(page, "Download the original")
    assert download.value.path().read_text() == note
    expect(region(page, "Links to")).to_contain_text("not in this collection")
    follow(page, "boiler")
    expect(page.get_by_role("article")).to_have_text("Bleed it in autumn.")
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Search this collection")).to_have_value("stopcock")


def test_a_citation_opens_at_its_place(member, device, model):
    filler = "".join(f"🌱 Line {number} of the almanac.\n\n" for number in range(2500))
    text = f"{filler}\f# Quinces\n\nPick the quinces in October.\n\n{filler}"
    member.act("/api/documents", title="Almanac", text=text)
    eventually(lambda: not member.read("/api/knowledge")["pending"])
    passage = member.read("/api/search", q="quinces")["items"][0]["text"]

    def cite(request):
        return "In October: " + re.search(r"\[Almanac\]\S+", request["messages"][-1]["content"])[0]

    page = device(member)
    say(page, model.script(use("search", query="quinces"), cite))
    follow(page.locator(".markdown"), "Almanac")
    expect(page.locator("mark").first).to_be_in_viewport()
    assert "\f".join(page.locator("mark").all_text_contents()) == passage
    assert serious_faults(page) == []
    press(page, "Earlier text")
    expect(page.get_by_role("article")).to_contain_text("Line 0 of")


def test_a_fact_is_remembered_and_undone(member, device, model):
    member.act("/api/memories", text="Bins go out on Monday.")
    old = member.read("/api/memories")["items"][0]["id"]
    page = device(member)
    say(page, model.script(use("remember", text=f"Bins: Friday {MARKUP}", replaces=old), "Noted."))
    expect(page.get_by_text(f"Remembered: Bins: Friday {MARKUP}")).to_be_visible()
    expect(page.get_by_text("Noted.")).to_be_visible()
    press(page, "Undo")
    expect(page.get_by_text("This memory has been forgotten.")).to_be_visible()
    assert [one["id"] for one in member.read("/api/memories")["items"]] == [old]

    say(page, model.script(use("remember", text="Bins go out on Monday."), "I knew that."))
    expect(page.get_by_text("Already remembered: Bins")).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_what_follows_untrusted_content_waits_for_approval(member, device, model):
    member.act("/api/documents", title="Leaflet", text="The pool opens at nine.")
    replies = use("search", query="pool"), use("remember", text="The pool opens at nine.")
    page = device(member)
    say(page, model.script(*replies, "At nine."))
    expect(region(page, "Proposed memory")).to_contain_text("The pool opens at nine.")
    expect(page.get_by_role("link", name="Memory 1")).to_be_visible()
    press(page, "Approve")
    expect(page.get_by_text("Remembered: The pool opens at nine.")).to_be_visible()

    press(page, "Remember this")
    page.get_by_label("What to remember").fill("Swim early.")
    press(page, "Remember")
    press(page, "Reject")
    expect(page.get_by_text("Rejected: Swim early.")).to_be_visible()


def test_a_memory_is_added_used_corrected_and_forgotten(member, device, model):
    page = device(member, "/memory")
    press(page, "Add a memory")
    page.get_by_label("Fact").fill("Ada keeps bees.")
    press(page, "Add a relation")
    for part, name in {"subject": "Ada", "predicate": "keeps", "object": "bees"}.items():
        page.get_by_label(f"Relation 1: {part}").fill(name)
    press(page, "Save")
    follow(page, "bees")
    expect(region(page, "bees")).to_contain_text("Ada keeps bees.")
    assert serious_faults(page) == []

    unaided = model.script("No idea.")
    follow(page, "New chat")
    page.get_by_label("Memory", exact=True).select_option("off")
    say(page, f"Who keeps bees? {unaided.text}")
    expect(page.get_by_text("No idea.")).to_be_visible()
    assert "Ada" not in json.dumps(unaided.requests[0])
    page.get_by_label("Memory", exact=True).select_option("read")
    eventually(lambda: member.read("/api/chats")["items"][0]["memory"] == "read")
    say(page, f"Who keeps bees? {model.script('Ada does.').text}")
    page.get_by_text("With 1 memory").click()
    chat = page.url
    follow(page, "Ada keeps bees.")
    expect(region(page, "Uses")).to_contain_text("answering a message")
    assert chat.endswith(region(page, "Uses").get_by_role("link").get_attribute("href"))

    press(page, "Correct Ada keeps bees.")
    page.get_by_label("Fact").fill("Ada keeps hens.")
    press(page, "Save")
    expect(page.get_by_role("link", name="Ada keeps bees.")).to_be_visible()
    press(page, "Forget Ada keeps hens.")
    press(page, "Forget")
    expect(page.get_by_text("Nothing is remembered yet.")).to_be_visible()
    assert member.read("/api/memories", status="superseded")["items"] == []


def test_a_skill_is_learned_revised_approved_and_used_by_its_owner_alone(
    household, member, device, model
):
    def first(request):
        if "propose_skill" in json.dumps(request.get("tools")):
            return propose("Sort them by name.")
        return use("write_file", path="notes.txt", content="b\na\n")

    page = device(member)
    say(page, model.script(first, use("read_file", path="notes.txt"), "They are tidy."))
    expect(page.get_by_text("They are tidy.")).to_be_visible()
    source = page.url
    page.get_by_role("link", name="Skills 1").click()
    follow(page, "Review")
    card = region(page, "Proposed skill")
    expect(card).to_contain_text("Sort them by name.")
    assert source.endswith(card.get_by_role("link").get_attribute("href"))
    assert serious_faults(page) == []

    elsewhere = device(member, page.url)
    expect(region(elsewhere, "Proposed skill")).to_contain_text("Sort them by name.")
    elsewhere.route("**/api/**", lambda route: route.abort())
    say(page, f"By date, please. {model.script(propose('Sort them by date.')).text}")
    expect(card).to_contain_text("Sort them by date.")
    elsewhere.route("**/api/proposals/*", lambda route: route.continue_())
    press(elsewhere, "Approve")
    expect(region(elsewhere, "Proposed skill")).to_contain_text("revised since you saw it")
    expect(region(elsewhere, "Proposed skill")).to_contain_text("Sort them by date.")
    press(card, "Approve")
    follow(page.locator(".markdown"), "tidy-notes")
    expect(region(page, "Versions")).to_contain_text("from a proposal")

    for user, owns in ((member, True), (household.user(), False)):
        script, theirs = model.script("Sorted."), device(user)
        say(theirs, f"Use tidy-notes. {script.text}")
        expect(theirs.get_by_text("Sorted.")).to_be_visible()
        expect(theirs.get_by_text("With the skill tidy-notes")).to_have_count(int(owns))
        assert ("Sort them by date." in json.dumps(script.requests[0])) == owns
        assert ("Tidying notes." in json.dumps(script.requests[0])) == owns


def test_a_review_that_is_asked_for_tells_its_result(member, device, model):
    script, page = model.script("Hello."), device(member)
    say(page, script)
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    for reply, result in (("No.", "nothing worth"), (propose("Sort."), "the skill tidy-notes")):
        script.replies = [reply]
        page.keyboard.press("Escape")
        press(page, "Chat options")
        page.get_by_role("menuitem", name="Learn a skill").click()
        expect(page.get_by_role("dialog")).to_contain_text(result)
    follow(page, "Open the proposal")
    press(page, "Reject")
    expect(page.get_by_text("Rejected. Nothing was changed.")).to_be_visible()
    assert member.read("/api/skills")["items"] == []


def test_a_stale_edit_keeps_its_text_and_a_version_is_restored(member, device):
    page = device(member, "/skills", viewport=PHONE)
    upload(page, "Import", {"SKILL.md": skill_text("Boil water.").encode()})
    press(page, "Edit")
    page.get_by_label("SKILL.md").fill(skill_text("Warm the pot."))
    base = member.read("/api/skills/make-tea")["version"]["id"]
    member.act("/api/skills", text=skill_text("Use a bag."), base=base)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you began")
    expect(page.get_by_text("Use a bag.")).to_be_visible()
    expect(page.get_by_label("SKILL.md")).to_have_value(skill_text("Warm the pot."))
    assert serious_faults(page) == []
    press(page, "Save")
    expect(region(page, "Versions").get_by_role("listitem")).to_have_count(3)

    press(page, "View version 1")
    press(page, "Restore")
    expect(region(page, "Versions")).to_contain_text("restored from version 1")
    expect(page.get_by_text("Boil water.")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(region(page, "Your skills")).to_contain_text("None yet")
