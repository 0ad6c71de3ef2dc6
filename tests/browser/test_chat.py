import itertools
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, say
from tests.support.installation import eventually
from tests.support.model import Reply, call, calls

pytestmark = pytest.mark.xdist_group("browser")

HAND_OVER = """(box, [how, name, size]) => {
    const data = new DataTransfer(), file = new File(["x"], name);
    data.items.add(Object.defineProperty(file, "size", {value: size}));
    const init = {bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data};
    box.dispatchEvent(how === "drop" ? new DragEvent(how, init) : new ClipboardEvent(how, init));
}"""


def fill_in(page, button):
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password").fill("correct horse")
    page.get_by_role("button", name=button).click()


@pytest.fixture
def served(install, page):
    freehold = install().start()
    page.goto(eventually(lambda: re.search(r"\S+/welcome#\S+\n", freehold.output))[0])
    fill_in(page, "Create the admin account")
    expect(page.get_by_label("Message")).to_be_visible()
    return freehold


def test_sign_in_chat_and_approve_a_call_across_a_crash(served, page, model, outside):
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    fill_in(page, "Sign in")
    writing = call("write_file", path="list.txt", content="eggs")
    say(page, model.script(calls(writing, outside.reach("order")), "Your order is **placed**."))

    card = page.get_by_role("region", name="Approval")
    expect(card).to_contain_text(f"curl -sS {outside.url}/order")
    expect(page.get_by_role("navigation")).to_contain_text("Waiting")
    page.get_by_text("list.txt").first.click()
    expect(page.get_by_text("Wrote 4 bytes to list.txt.")).to_be_visible()
    served.kill()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    served.start()
    assert not outside.hits

    card.get_by_role("button", name="Approve").click()
    expect(page.locator(".markdown strong")).to_have_text("placed")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    assert outside.hits == {"order": 1}


def test_an_unknown_outcome_is_explained(served, page, model, outside):
    say(page, model.script(calls(outside.reach("pay", then="; sleep 60")), "Paid once."))
    press(page, "Approve")
    eventually(lambda: outside.hits)
    served.crash()
    card = page.get_by_role("region", name="Unknown outcome")
    expect(card).to_contain_text("running it again does it twice")
    press(card, "It happened")
    expect(page.get_by_text("Paid once.")).to_be_visible()
    assert outside.hits == {"pay": 1}


def test_a_live_answer_survives_a_reload_and_can_be_stopped(member, device, model):
    page = device(member)
    script = model.script(Reply("Once upon a time", hold=threading.Event()))
    say(page, script)
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    page.reload()
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    assert script.abandoned.wait(60)


def test_a_question_a_failure_and_its_retry(member, device, model):
    page = device(member)
    replies = iter([Reply(refusal=(400, {"error": "Bad day"})), "Green it is."])
    script = model.script(
        calls(call("ask_user", question="Which colour?")), lambda _: next(replies)
    )
    say(page, script)
    page.get_by_label("Your answer").fill("Green")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Bad day")).to_be_visible()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("Green it is.")).to_be_visible()
    assert script.results == ["Green"]


def test_what_a_model_writes_stays_text(member, device, model, outside):
    page = device(member)
    markup = f'<img src="{outside.url}/a" onerror="alert(1)">'
    markup += f" ![b]({outside.url}/b) [c](javascript:alert(1))"
    say(page, model.script(f"Look: {markup} <code> if a<b and <kbd> <button>c End."))
    answer = page.locator(".markdown")
    expect(answer).to_contain_text(re.compile('<img src=".*if a<b and <kbd> <button>c End'))
    assert answer.locator("img, button, [href^=javascript]").count() == 0
    assert not outside.hits


def test_guidance_the_meter_and_one_counted_title(member, device, model):
    page = device(member)
    page.get_by_role("link", name=member.name).click()
    page.get_by_label("Guidance").fill("Call me Captain.")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    page.get_by_role("link", name="New chat").click()

    usage = {"prompt_tokens": 1200, "prompt_tokens_details": {"cached_tokens": 600}}
    script = model.script(Reply("Aye.", usage=usage), '"Planning the garden"')
    page.get_by_label("Message").fill(
        f"{script.text} and a great many words about the garden and the roof"
    )
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation")).to_contain_text("Planning the garden")
    expect(page.locator(".meter")).to_have_text("1,200 tokens, window unknowncounted, 50% cached")
    expect(page.locator(".markdown")).to_have_text("Aye.")

    answer, title = script.requests
    assert "Call me Captain." in answer["messages"][0]["content"]
    assert (title["tools"], title["messages"][:2]) == (answer["tools"], answer["messages"])
    assert member.read("/api/usage")["model_calls"] == 2


def test_a_second_device_picks_up_a_live_answer_and_steers_it(member, device, model):
    hold, chat = threading.Event(), member.chat()
    laptop, phone = device(member, f"/chats/{chat}"), device(member, f"/chats/{chat}")
    expect(phone.get_by_text("Nothing has been said")).to_be_visible()
    script = model.script(Reply("Soup, then", hold=hold), "No onions.")
    say(laptop, script)
    expect(phone.locator(".markdown")).to_have_text("Soup, then")
    say(phone, "Leave out the onions")
    expect(laptop.locator(".said").last).to_have_text("Leave out the onions")
    hold.set()
    for page in (laptop, phone):
        expect(page.locator(".markdown")).to_have_text(["Soup, then", "No onions."])


def test_edit_regenerate_switch_and_rate(member, device, model):
    numbers = itertools.count(1)
    script = model.script(lambda _: f"Take {next(numbers)}")
    first = member.ask(script)
    page = device(member, f"/chats/{first['chat_id']}")
    answers, position = page.locator(".markdown"), page.locator(".branches")
    press(page, "Regenerate")
    expect(position).to_have_text("2 / 2")
    expect(answers).to_have_text(["Take 2"])

    press(page, "Edit")
    page.get_by_label("Edited text").fill(f"{script.text} again")
    page.keyboard.press("Enter")
    expect(position).to_have_text("3 / 3")
    expect(page.locator(".said")).to_have_text([f"{script.text} again"])
    say(page, script)
    expect(answers).to_have_text(["Take 3", "Take 4"])

    press(page, "Previous version")
    expect(answers).to_have_text(["Take 2"])
    page.keyboard.press("Enter")
    expect(answers).to_have_text(["Take 1"])
    press(page, "Good answer")
    expect(page.get_by_role("button", name="Good answer", pressed=True)).to_be_visible()
    assert member.run(first["id"])["rating"] == 1


def test_attachments_by_button_drop_and_paste(member, device, model):
    page = device(member)
    with page.expect_file_chooser() as chooser:
        press(page, "Attach files")
    chooser.value.set_files({"name": "<b>list.txt", "mimeType": "text/plain", "buffer": b"eggs"})
    chips = page.get_by_role("list", name="Attachments").get_by_role("link")
    expect(chips).to_have_text(["<b>list.txt"])
    page.get_by_label("Message").evaluate(HAND_OVER, ["drop", "dropped.txt", 1])
    expect(chips).to_have_count(2)
    page.get_by_label("Message").evaluate(HAND_OVER, ["paste", "pasted.txt", 1])
    expect(chips).to_have_count(3)

    page.get_by_label("Message").evaluate(HAND_OVER, ["drop", "huge.bin", 513 << 20])
    expect(page.get_by_role("alert")).to_contain_text("512 MiB at most")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    press(page, "Remove huge.bin")
    full = {"error": {"message": "The disk is full."}}
    page.route("**/api/files", lambda route: route.fulfill(status=507, json=full))
    page.get_by_label("Message").evaluate(HAND_OVER, ["drop", "late.txt", 1])
    expect(page.get_by_role("alert")).to_have_text("The disk is full.")
    press(page, "Remove late.txt")
    press(page, "Remove dropped.txt")

    script = model.script("Got them.")
    say(page, script)
    expect(page.locator(".markdown")).to_have_text("Got them.")
    sent = page.locator(".turn").get_by_role("link")
    expect(sent).to_have_text(["<b>list.txt", "pasted.txt"])
    assert member.get(sent.first.get_attribute("href")).content == b"eggs"
    assert "pasted.txt" in str(script.requests[0]["messages"][-1])


def test_a_draft_outlives_a_failed_send_and_a_reload(member, device):
    page = device(member)
    box = page.get_by_label("Message")
    expect(page.get_by_label("Model")).to_be_visible()
    page.context.set_offline(True)
    say(page, "Buy eggs")
    expect(page.locator(".composer").get_by_role("alert")).to_contain_text("cannot be reached")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_text("Offline.")).to_be_visible()
    page.context.set_offline(False)
    page.reload()
    expect(box).to_have_value("Buy eggs")
    box.press("Enter")
    expect(page.locator(".said")).to_have_text("Buy eggs")
    page.get_by_role("link", name="New chat").click()
    expect(page.get_by_role("heading", name="What shall we work on?")).to_be_visible()
    expect(box).to_have_value("")


def test_preferences_and_pickers(member, device):
    preferences = {"theme": "dark", "enter_sends": False, "model": "second"}
    member.patch("/api/me", json={"preferences": preferences}).raise_for_status()
    page = device(member)
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 26, 24)")
    page.get_by_label("Agent").select_option("brief")
    page.get_by_label("Data class").select_option("Public")
    say(page, "One")
    expect(page.get_by_label("Message")).to_have_value("One\n")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()

    def choices():
        (chat,) = member.read("/api/chats")["items"]
        return chat["agent"], chat["model"], chat["data_class"]

    assert choices() == ("brief", "second", "public")
    page.get_by_label("Model").select_option("Automatic")
    page.get_by_label("Data class").select_option("Local only")
    press(page, "Cancel")
    expect(page.get_by_label("Data class")).to_have_value("public")
    page.get_by_label("Data class").select_option("Private")
    press(page, "Restrict")
    press(page, "OK")
    expect(page.get_by_role("option", name="Public")).to_be_disabled()
    assert eventually(lambda: choices() == ("brief", None, "private"))


def test_what_an_account_lacks_is_not_offered(household, member, device):
    guest = household.user("guests")
    for user, count in ((member, 1), (guest, 0)):
        page = device(user)
        expect(page.get_by_label("Message")).to_be_visible()
        expect(page.get_by_role("link", name="Library")).to_have_count(count)
        expect(page.get_by_role("button", name="Attach files")).to_have_count(count)
        expect(page.get_by_role("link", name="Admin", exact=True)).to_have_count(0)
    page.goto("/admin")
    expect(page.get_by_role("heading", name="not open to you")).to_be_visible()
