"""Tasks and subagents in the browser, on one shared installation."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults
from tests.support.model import Reply, shell, use
from tests.support.tasks import REPORT, git, new_repository, rested, reviewed, submit

pytestmark = pytest.mark.xdist_group("browser-tasks")

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 375, "height": 740}
WORK = f"""sed -i 's/ - / + /' sums.sh; echo '{MARKUP}' > 'café menu.html'; printf '\\0\\1' > logo
seq -f '%0150g' 20000 > long.txt; head -c 3000000 /dev/zero | tr '\\0' x > wide.js"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return new_repository(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def household(install_for_module, source):
    return install_for_module(
        f"""[tasks]\nslots = 1
        [repositories.sums]\npath = "{source}"
        [returns.coder]\ncommand = ["true", "{{thread}}"]"""
    ).start()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def expect_state(page, words):
    expect(page.locator(".sheet-line").get_by_role("status")).to_have_text(words)


def answer(page, text):
    page.get_by_label("Your answer").fill(text)
    press(page, "Answer")


def test_a_task_is_submitted_answered_inspected_and_accepted(member, device, model, source):
    replies = [
        use("checkpoint", text="Found the wrong sign."),
        use("ask_user", question="Plus or times?"),
        *(shell("sh test.sh"), shell(WORK)),
        use("report", summary="Addition now adds.", evidence="Every test passes."),
    ]
    script, _ = reviewed(model, replies, [["The logo is unexplained."], []])
    (source / "test.sh").write_text("exit 3\n")
    page = device(member)
    page.get_by_role("link", name="Tasks").click()
    expect(page.get_by_text("No open tasks")).to_be_visible()
    page.get_by_role("link", name="New task").click()
    page.get_by_label("Objective").fill(script.text)
    page.get_by_label("Repository").select_option("sums")
    page.get_by_label("Return address").select_option("coder")
    page.get_by_label("Thread").fill("t-1")
    page.get_by_label("Review", exact=True).check()
    for name, content in (("large", bytes(11 * 2**20 + 1)), ("patch", git(source, "diff"))):
        (source / name).write_bytes(content)
    page.get_by_label("Hand-over").set_input_files(source / "large")
    press(page, "Start task")
    expect(page.get_by_role("alert")).to_contain_text("11 MiB")
    assert serious_faults(page) == []
    page.get_by_label("Hand-over").set_input_files(source / "patch")
    press(page, "Start task")

    expect_state(page, "Needs you")
    expect(region(page, "Checkpoints")).to_contain_text("Found the wrong sign.")
    answer(page, "Plus.")
    expect_state(page, "Ready for review")
    expect(region(page, "What the agent says")).to_contain_text("Every test passes.")
    for seen in ("sh test.shexit 3", "sums.sh+1 \N{MINUS SIGN}1", "logobinary"):
        expect(region(page, "What Freehold saw")).to_contain_text(seen)
    expect(region(page, "Reviews")).to_contain_text("The logo is unexplained.")
    expect(region(page, "Return events")).to_contain_text("ready for reviewsent")

    changes = region(page, "Changes")
    expect(changes.locator("details", has_text="café menu.html")).to_contain_text(f"+{MARKUP}")
    assert changes.locator("img").count() == 0
    assert serious_faults(page) == []
    changes.get_by_text("wide.js").click()
    expect(changes).to_contain_text("2,998,001 more characters")
    changes.get_by_text("long.txt").click()
    press(changes, "Later lines")
    expect(changes.locator("[data-after='700']")).to_have_text(f"+{700:0150}")
    assert changes.locator(".diff-lines > div").count() < 1100
    with page.expect_download() as download:
        page.get_by_role("link", name="with the hand-over").click()
    assert b"+exit 3" in download.value.path().read_bytes()

    page.get_by_role("link", name="Full chat").click()
    page.get_by_role("link", name="Task", exact=True).click()
    press(page, "Accept")
    expect(page.get_by_role("dialog")).to_contain_text("Nothing is pushed, merged")
    press(page.get_by_role("dialog"), "Accept")
    expect_state(page, "Accepted")


def test_with_every_slot_taken_a_form_is_kept_and_feedback_waits(member, device, model):
    stopped = rested(member, submit(member, model.script("I give up.")))
    rested(member, submit(member, model.script(use("ask_user", question="Which?"))))
    hold = threading.Event()
    submit(member, model.script(Reply(calls=REPORT.calls, hold=hold)))
    page = device(member, "/tasks/new", viewport=PHONE)
    page.get_by_label("Objective").fill("One more.")
    with page.expect_request("**/api/tasks") as sent:
        press(page, "Start task")
    assert sent.value.headers["idempotency-key"]
    expect(page.get_by_role("alert")).to_contain_text("busy")
    expect(page.get_by_label("Objective")).to_have_value("One more.")

    page.goto(f"/tasks/{stopped['id']}")
    expect(page.get_by_role("alert")).to_contain_text("I give up.")
    page.get_by_label("Feedback").fill(model.script(REPORT).text)
    press(page, "Send it back")
    expect_state(page, "Waiting for a slot")
    page.goto("/tasks")
    expect(page.get_by_text("1 of 1 slot in use")).to_be_visible()
    for lane in ("Needs you", "Running", "Waiting for a slot"):
        expect(region(page, lane).get_by_role("link")).to_have_count(1)
    assert serious_faults(page) == []
    hold.set()
    expect(region(page, "Ready for review").get_by_role("link")).to_have_count(2)

    region(page, "Needs you").get_by_role("link").click()
    press(page, "Cancel task")
    press(page.get_by_role("dialog"), "Cancel task")
    expect_state(page, "Cancelled")
    page.go_back()
    page.get_by_text("Closed", exact=True).click()
    expect(page.locator(".task-closed li")).to_contain_text("Cancelled")


def test_a_subagent_asks_in_its_parents_chat_and_its_run_can_be_opened(member, device, model):
    hold = threading.Event()
    child = model.script(use("ask_user", question="Which shelf?"), Reply("The top.", hold=hold))
    page = device(member, f"/chats/{member.chat()}")
    say(page, model.script(use("delegate", task=child.text), "It is on top."))
    expect(page.get_by_text("From a subagent")).to_be_visible()
    assert serious_faults(page) == []
    answer(page, "Any.")
    expect(page.locator(".working")).to_have_text("Waiting for a subagent")
    expect(page.locator(".decision, .badge")).to_have_count(0)

    page.get_by_role("link", name="Open the subagent's run").click()
    expect(page.get_by_role("heading", name="Subagent's timeline")).to_be_visible()
    child_url = page.url
    page.get_by_role("link", name="The run that started it").click()
    expect(page.get_by_text("waits for a subagent")).to_be_visible()
    hold.set()
    page.get_by_role("link", name="Open its run").click()
    expect(page).to_have_url(child_url)
    expect(page.get_by_role("list", name="Steps")).to_contain_text("The top.")
