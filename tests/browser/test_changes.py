"""What the page shows of a run's plan, its code and what it changed."""

import threading
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults
from tests.support.model import Reply, call, calls, use


def test_the_plan_is_live_and_what_changed_can_be_downloaded_or_undone(device, member, model):
    steps, go_on = ["Write the list", "Set a reminder"], threading.Event()
    script = model.script(
        use("plan", steps=steps),
        calls(
            call("python", code="text = 'milk'\nopen('list.txt', 'w').write(text)"),
            call("plan", steps=steps, done=[1]),
        ),
        Reply("Nearly.", [call("remind", text="Buy milk", when="in 2 hours")], hold=go_on),
        "All set.",
    )
    page = device(member)
    say(page, script)
    plan = page.get_by_role("list", name="Plan")
    expect(plan.get_by_role("img", name="Done")).to_have_count(1)
    expect(plan.get_by_role("img", name="To do")).to_have_count(1)
    go_on.set()

    changes = page.get_by_role("list", name="What was changed")
    with page.expect_download() as download:
        changes.get_by_role("link", name="list.txt").click()
    assert Path(download.value.path()).read_text() == "milk"
    page.get_by_text("Run Python").click()
    expect(page.get_by_text("text = 'milk'")).to_be_visible()
    assert serious_faults(page) == []
    press(changes, "Undo")
    expect(changes).to_contain_text("This reminder has been removed: Buy milk")
    assert member.read("/api/schedules")["items"] == []

    say(page, model.script("You are welcome."))
    expect(page.get_by_text("Nothing was changed")).to_be_visible()
