import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.installation import eventually
from tests.support.model import Reply, call, calls

pytestmark = pytest.mark.xdist_group("browser")


def fill_in(page, button):
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password").fill("correct horse")
    page.get_by_role("button", name=button).click()


def say(page, script):
    page.get_by_label("Message").fill(script.text)
    page.keyboard.press("Enter")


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


def test_a_live_answer_survives_a_reload_and_can_be_stopped(served, page, model):
    script = model.script(Reply("Once upon a time", hold=threading.Event()))
    say(page, script)
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    page.reload()
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(page.locator(".markdown")).to_have_text("Once upon a time")
    assert script.abandoned.wait(60)


def test_a_question_a_failure_and_its_retry(served, page, model):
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


def test_what_a_model_writes_stays_text(served, page, model, outside):
    markup = f'<img src="{outside.url}/a" onerror="alert(1)">'
    markup += f" ![b]({outside.url}/b) [c](javascript:alert(1))"
    say(page, model.script(f"Look: {markup} <code> if a<b and <kbd> <button>c End."))
    answer = page.locator(".markdown")
    expect(answer).to_contain_text(re.compile('<img src=".*if a<b and <kbd> <button>c End'))
    assert answer.locator("img, button, [href^=javascript]").count() == 0
    assert not outside.hits


def test_guidance_the_meter_and_one_counted_title(served, page, model):
    page.get_by_role("link", name="admin").click()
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
    assert page.request.get(f"{served.url}/api/usage").json()["model_calls"] == 2
