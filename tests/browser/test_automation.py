"""Unattended work and agent files in the browser, on one shared installation."""

import re

import pytest
from aiohttp import web
from playwright.sync_api import expect

from freehold.accounts import people, tokens
from tests.support.browser import press, serious_faults, sign_in
from tests.support.installation import eventually, free_port
from tests.support.model import Reply, use

pytestmark = pytest.mark.xdist_group("browser-automation")

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 800}
JOB = {"title": "Water the plants", "text": MARKUP, "cron": "30 7 * * 1-5", "timezone": "UTC"}


@pytest.fixture(scope="module")
def notifications(model):
    """What a stand-in for ntfy has been sent. Its topic is closed to strangers."""
    sent = []
    model.pages["/ntfy/"] = lambda body: sent.append(body) or {}
    model.pages["/ntfy/home/auth"] = lambda _: web.Response(status=403)
    return sent


@pytest.fixture(scope="module")
def household(install_for_module, model, notifications):
    installation = install_for_module(
        f"""[alerts]\ngather_seconds = 0
        [schedules]\nmax_failures = 1
        [outputs.phone]\nservice = "ntfy"\nowner = "owner"
        url = "{model.address}/ntfy"\ntopic = "home"
        """
    )
    installation.port = free_port()
    settings = (installation.home / "freehold.toml").read_text()
    public_url = f'public_url = "http://127.0.0.1:{installation.port}"'
    installation.write("freehold.toml", f"{public_url}\n{settings}")
    installation.write("agents/planner.md", "---\ntools: [schedule, write_file]\n---\nPlan.")
    with installation.transaction() as tx:
        people.add(tx, "owner")
    return installation.start()


@pytest.fixture(scope="module")
def owner(household):
    """The account that has an output."""
    with household.transaction() as tx:
        key = tokens.issue(tx, "key", people.named(tx, "owner").id)
    return household.client(key, "owner")


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def expect_text(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def send(user, script):
    return user.rest(user.act("/api/inbox", text=script.text, agent="planner")["run_id"])


def test_work_is_sent_rated_and_retried_or_dismissed(member, device, model):
    flaky = model.script(Reply(refusal=(400, {"error": {"message": "Out of order."}})))
    mended, abandoned = send(member, flaky), send(member, flaky)
    script = model.script(use("write_file", path="a", content="b"), f"**Written.** {MARKUP}")
    page = device(member, "/inbox")
    press(page, "Send work")
    field(page, "What is to be done").fill(script.text)
    field(page, "Agent").select_option("planner")
    press(page, "Send")
    expect_text(page, f"Written. {MARKUP}")
    expect(link(page, "Inbox 3")).to_be_visible()
    assert serious_faults(page) == []

    page.locator(".sheet-rows a").first.click()
    expect(page.get_by_role("region", name="Evidence")).to_contain_text("write_file")
    expect(link(page, "Inbox 2")).to_be_visible()
    press(page, "Acted on")
    expect(page.get_by_role("button", name="Acted on", pressed=True)).to_be_visible()
    assert member.read("/api/inbox")["items"][0]["rating"] == "acted"

    link(page, "2 unattended runs have failed.").click()
    expect_text(page, "Out of order.")
    flaky.replies = ["It works now."]
    press(page.locator(".sheet-rows > li").first, "Dismiss")
    expect(link(page, "1 unattended run has failed.")).to_be_visible()
    expect(page.locator(".sheet-rows > li")).to_have_count(1)
    press(page, "Retry")
    expect_text(page, "No dead letters.")
    assert member.read(f"/api/inbox/{abandoned['id']}")["dismissed"]
    eventually(lambda: member.read(f"/api/inbox/{mended['id']}")["report"] == "It works now.")


def test_a_schedule_is_made_without_cron_edited_and_pauses_itself(member, device, model):
    script = model.script(Reply(refusal=(400, {"error": {"message": "Out of order."}})))
    page = device(member, "/schedules/new", timezone_id="Europe/Berlin", viewport=PHONE)
    field(page, "Title").fill("Backups")
    field(page, "What is to be done").fill(script.text)
    field(page, "How often").select_option("cron")
    field(page, "Cron").fill("0 0 30 2")
    expect(field(page, "Next times")).to_contain_text("five fields")
    field(page, "How often").select_option("weekly")
    field(page, "Day").select_option("Sunday")
    field(page, "Time").fill("06:05")
    expect(field(page, "Next times")).to_contain_text(re.compile(r"Sunday \d+ \w+ \d+ at 06:05 CE"))
    press(page, "Create schedule")
    expect_text(page, "It has not run yet.")
    (made,) = member.read("/api/schedules")["items"]
    assert made["definition"]["cron"] == "5 6 * * 0"
    assert made["definition"]["timezone"] == "Europe/Berlin"

    # What the form does not touch comes back as it was.
    path = f"/api/schedules/{made['id']}"
    check = {"tool": "read_file", "arguments": {"path": "log"}, "contains": None, "lacks": "ok"}
    more = {"check": check, "outputs": [], "data_class": "public", "agent": "note-maker"}
    member.put(path, json=made["definition"] | more).raise_for_status()
    expect_text(page, "lacks “ok”")
    press(page, "Edit")
    expect(field(page, "Day")).to_have_value("0")
    field(page, "How often").select_option("weekdays")
    assert serious_faults(page) == []
    press(page, "Save")
    expect_text(page, "Friday (Europe/Berlin)")
    # The form's own preview has those words too, so the save may still be on its way.
    saved = made["definition"] | more | {"cron": "5 6 * * 1-5"}
    assert eventually(lambda: member.read(path)["definition"] == saved)

    press(page, "Run now")
    link(page, "1 schedule has paused itself.").click()
    link(page, "Backups").click()
    expect_text(page, "It paused itself. It failed")
    expect(page.get_by_role("list", name="Legend")).to_contain_text("Failed: 1")
    press(page, "Keep it paused")
    eventually(lambda: member.read(path)["paused"] == "You paused it.")
    expect(link(page, "1 schedule has paused itself.")).to_be_hidden()


def test_a_stale_form_shows_the_newer_schedule_and_keeps_what_was_typed(member, device):
    job = member.act("/api/schedules", **JOB)
    path = f"/api/schedules/{job['id']}"
    page = device(member, f"/schedules/{job['id']}")
    press(page, "Edit")
    field(page, "Title").fill("Water the ferns")
    member.put(path, json=job["definition"] | {"text": "Use rainwater."}).raise_for_status()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(page.get_by_role("region", name="The newer version")).to_contain_text("Use rainwater.")
    expect(field(page, "Title")).to_have_value("Water the ferns")
    assert member.read(path)["definition"]["text"] == "Use rainwater."

    press(page, "Discard mine and edit this one")
    expect(field(page, "What is to be done")).to_have_value("Use rainwater.")
    field(page, "Title").fill("Water the ferns")
    member.put(path, json=job["definition"] | {"text": "Use tap water."}).raise_for_status()
    press(page, "Save")
    press(page, "Replace it with mine")
    expect(page.get_by_role("button", name="Run now")).to_be_visible()
    saved = member.read(path)["definition"]
    assert (saved["title"], saved["text"]) == ("Water the ferns", "Use rainwater.")


def test_a_link_decides_only_by_its_button_and_only_once(
    owner, household, notifications, page, model
):
    run = send(owner, model.script(use("schedule", **JOB), "It is planned."))
    asked = eventually(lambda: [n for n in notifications if n["title"] == "Approval needed"])[0]
    approve, deny = (action["body"] for action in asked["actions"][:2])
    page.set_viewport_size(PHONE)
    page.goto(f"{household.url}/tap#{approve}")
    for shown in ("Create this schedule?", "At 07:30 on Monday through Friday", MARKUP):
        expect_text(page, shown)
    assert serious_faults(page) == []
    assert owner.run(run["id"])["pending"]

    press(page, "Approve")
    expect_text(page, "Approved")
    assert owner.rest(run["id"])["answer"] == "It is planned."
    assert len(owner.read("/api/schedules")["items"]) == 1
    for token, words in ((deny, "already settled"), (f"x{approve}", "expired, or is not valid")):
        page.goto(f"{household.url}/tap#{token}")
        expect_text(page, words)
        expect(page.get_by_role("button")).to_have_count(0)


def test_an_alert_is_followed_to_its_report_and_an_output_is_tested(
    owner, device, model, notifications
):
    page = device(owner, "/alerts")
    expect_text(page, "/hooks/alertmanager")
    script = model.script("The disk is full.")
    labels = {"alertname": "DiskFull", "job": script.text}
    alert = {"status": "firing", "labels": labels, "annotations": {"summary": MARKUP}}
    owner.act("/hooks/alertmanager", alerts=[alert])
    eventually(lambda: [n for n in notifications if "The disk is full." in n["message"]])
    link(page, "Outputs").click()
    press(page, "Send a test to phone")
    eventually(lambda: [n for n in notifications if n["title"] == "A test from Freehold"])
    link(page, "A report").first.click()
    expect(page.get_by_role("region", name="Report")).to_have_text("The disk is full.")
    expect(page.get_by_role("region", name="Deliveries")).to_contain_text("phoneSent")
    link(page, "Its alerts").click()
    expect_text(page, "1 of 1 firing")
    expect_text(page, MARKUP)


def test_single_sign_on_comes_back_to_the_decision_that_was_asked_for(
    member, household, page, model
):
    run = send(member, model.script(use("schedule", **JOB)))

    def provider(route):
        sign_in(page.context, household, member.name)
        route.fulfill(status=302, headers={"Location": "/"})

    page.route("**/api/sign-in", lambda route: route.fulfill(json={"oidc": "Home"}))
    page.route("**/api/oidc/start", provider)
    page.goto(f"{household.url}/decisions/{run['pending'][0]['id']}")
    link(page, "Continue with Home").click()
    expect(page.get_by_role("region", name="Approval")).to_contain_text("Create this schedule?")


def test_an_agent_file_keeps_its_text_through_a_fault_and_a_rival(household, device):
    admin, path = household.user(admin=True), "/api/admin/agents/coder"
    built_in = admin.read(path)
    page = device(admin, "/admin/agents/coder")
    faulty = "---\ntoolz: []\n---\nMine."
    field(page, "coder.md").fill(faulty)
    press(page, "Save")
    expect(page.locator("[data-problem]")).to_contain_text("toolz")
    expect(field(page, "coder.md")).to_have_value(faulty)

    rival = {"text": "---\ntools: []\n---\nTheirs.", "base": built_in["digest"]}
    admin.put(path, json=rival).raise_for_status()
    field(page, "coder.md").fill(faulty.replace("toolz", "tools"))
    press(page, "Save")
    expect_text(page, "Theirs.")
    press(page, "Save")
    expect_text(page, "Saved, and in force.")
    assert admin.read(path)["text"].endswith("Mine.")

    press(page, "Go back to the built-in")
    press(page.get_by_role("dialog"), "Go back to the built-in")
    expect_text(page, "coderBuilt in")
    assert admin.read(path) == built_in


def test_a_reminder_is_read_in_the_browsers_zone_and_shows_on_any_page(member, device):
    page = device(member, "/schedules", timezone_id="Asia/Tokyo", locale="de-DE")
    page.evaluate(
        """() => { window.notified = []; window.Notification = class {
            static permission = "granted";
            constructor(title, { body }) { notified.push(body); }
        }; }"""
    )
    field(page, "Remind me to").fill("Call the vet")
    me = member.read("/api/me")
    assert (me["timezone"], me["language"]) == ("Asia/Tokyo", "de-DE")
    field(page, "When").fill("whenever")
    press(page, "Set reminder")
    expect_text(page, "was not understood")
    field(page, "When").fill("morgen um 9 Uhr")
    press(page, "Set reminder")
    expect_text(page, "at 09:00 JST.")

    link(page, "Call the vet").click()
    press(page, "Edit")
    field(page, "Remind me to").fill("Call the vet about the newt")
    press(page, "Save")
    expect(page.get_by_role("button", name="Remind me now")).to_be_visible()
    member.act("/api/schedules/reminders", text=f"Tea {MARKUP}", when="in 2 seconds")
    expect(page.get_by_role("alert")).to_contain_text(f"Reminder: Tea {MARKUP}")
    page.wait_for_function("() => notified.length")
    assert page.evaluate("notified") == [f"Tea {MARKUP}"]
    assert serious_faults(page) == []

    # It waits for a device that was closed, whose own zone is only offered.
    phone = device(member, "/account", timezone_id="Europe/Lisbon", viewport=PHONE)
    expect(field(phone, "Time zone")).to_have_value("Asia/Tokyo")
    press(phone, "Use Europe/Lisbon")
    expect(field(phone, "Time zone")).to_have_value("Europe/Lisbon")
    press(phone, "Dismiss")
    expect(page.get_by_text("Reminder: Tea")).to_have_count(0)
