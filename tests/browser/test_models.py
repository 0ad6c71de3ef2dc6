"""The models and usage pages, and what routing, caps and host modes look like in a chat."""

import asyncio
import json
import threading
from contextlib import closing
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from freehold.models.billing import spending
from freehold.models.local.artifacts import TINY
from tests.support.browser import press, say, serious_faults
from tests.support.installation import Installation, table
from tests.support.model import Reply, use
from tests.support.serving import Serving
from tests.support.tasks import REPORT, submit

pytestmark = pytest.mark.xdist_group("browser-models")

PHONE = {"width": 375, "height": 740}
#: Progress is reported only for a file of more than 10 MiB.
HALF = bytes(12_000_000)
CLOUD = """
location = "cloud"
groups = ["members"]
context = 32768
max_output = 1000
price = { input = 2, output = 10 }
"""
SETTINGS = """
[cloud]
escalate_to = ["far"]

[artifacts.junk]
repository = "house/junk"
file = "junk.gguf"

[artifacts.gone]
repository = "house/gone"
file = "gone.gguf"

[profiles.own]
artifact = "junk"

[profiles.usual]
"""


class Hub(Serving):
    """It has one file, and stops halfway through it until `go_on` is set."""

    def __init__(self):
        self.go_on = threading.Event()
        super().__init__(lambda: Starlette(routes=[Route("/house/junk/{rest:path}", self._file)]))

    async def _file(self, request):
        size = str(2 * len(HALF))
        headers = {"ETag": '"junk"', "X-Repo-Commit": "0" * 40, "Content-Length": size}
        if request.method == "HEAD":
            return Response(headers=headers)
        return StreamingResponse(self._halves(), headers=headers)

    async def _halves(self):
        # The downloader tells of its progress at most ten times a second.
        await asyncio.sleep(0.2)
        yield HALF
        await asyncio.to_thread(self.go_on.wait, 60)
        yield HALF


@pytest.fixture(scope="module")
def hub(keep):
    return keep(Hub())


@pytest.fixture(scope="module")
def household(tmp_path_factory, model, hub):
    far = table(model, "far", CLOUD)
    dear = table(model, "dear", CLOUD.replace("output = 10 }", "output = 6000 }"))
    settings = f'default_model = "main"\n{table(model)}{table(model, "second")}{far}{dear}'
    with closing(Installation(tmp_path_factory.mktemp("models"), settings + SETTINGS)) as home:
        home.environment["HF_ENDPOINT"] = hub.url
        yield home.start()


@pytest.fixture
def admin(household):
    admin = household.user(admin=True, kind="terminal")
    yield admin
    usual = {"mode": "compute", "default_model": "main"}
    admin.patch("/api/admin/host", json=usual).raise_for_status()


def row(page, title):
    return page.get_by_role("listitem").filter(has=page.locator(f"bdi:text-is('{title}')"))


def models_page(device, user):
    page = device(user)
    page.get_by_role("link", name="Models", exact=True).click()
    return page


def fits(page):
    return page.evaluate(
        "[...document.querySelectorAll('html, .sheet')].every(e => e.scrollWidth <= e.clientWidth)"
    )


def test_an_admin_downloads_weights_and_a_member_sees_them_load(
    household, admin, member, device, hub
):
    household.write(f"models/{TINY.place}", "Never loaded.")
    page = models_page(device, admin)
    expect(row(page, "far")).to_contain_text("$2.00 in, $10.00 out per million tokens")
    press(page, "Download: gone")
    press(page, "Download: junk")
    expect(row(page, "junk")).to_contain_text("of 24 MB")
    expect(row(page, "gone").get_by_role("alert")).to_contain_text("HTTP 404")
    press(page, "Use: tiny")
    expect(row(page, "tiny")).to_contain_text("Chosen")
    press(page, "Make default: second")
    expect(row(page, "second").get_by_text("Default", exact=True)).to_be_visible()
    assert serious_faults(page) == []

    theirs = models_page(device, member)
    theirs.set_viewport_size(PHONE)
    press(theirs, "Keep loaded: own")
    expect(row(theirs, "own").get_by_role("progressbar")).to_have_attribute("max", "24000000")
    expect(theirs.get_by_role("heading", name="Host mode")).to_have_count(0)
    expect(theirs.get_by_role("button", name="Stop")).to_have_count(0)
    assert fits(theirs)
    press(page, "Stop: own")
    expect(row(theirs, "own")).to_contain_text("Not loaded")
    press(theirs, "Keep loaded: own")
    press(theirs, "Release: own")
    expect(row(theirs, "own")).not_to_contain_text("Kept by you")
    hub.go_on.set()
    expect(row(theirs, "own").get_by_role("alert")).to_contain_text("own is not available")
    expect(row(page, "junk")).to_contain_text("Downloaded")


def test_an_admin_adjusts_a_model_and_its_next_request_follows(admin, device, model):
    page = models_page(device, admin)
    press(page, "Adjust second")
    page.get_by_label("Temperature").fill("0.25")
    page.get_by_label("Thinking", exact=True).select_option("off")
    assert serious_faults(page) == []
    press(page, "Save")
    expect(row(page, "second")).to_contain_text("thinking off")
    admin.ask(script := model.script("Hello."), admin.chat(model="second"))
    assert script.requests[0]["temperature"] == 0.25
    admin.put("/api/admin/models/second/tuning", json={}).raise_for_status()


def test_a_mode_defers_a_task_and_a_chat(admin, device, model):
    host = models_page(device, admin)
    expect(row(host, "Studio")).to_contain_text("Freehold loads no model")
    press(host, "Switch: studio")
    expect(host.get_by_text("The host is in studio mode")).to_be_visible()
    expect(row(host, "own")).to_contain_text("Off in this mode")

    page = device(admin)
    page.get_by_label("Model").select_option("own")
    say(page, "Anyone there?")
    expect(page.get_by_text("will go on by itself")).to_be_visible()
    expect(page.get_by_role("log")).to_contain_text("studio does not allow the model own")
    expect(page.get_by_role("log")).not_to_contain_text("subagent")
    assert serious_faults(page) == []
    press(page, "Stop waiting")
    expect(page.get_by_text("Stopped.")).to_be_visible()

    task = submit(admin, model.script(REPORT))
    page.goto("/tasks")
    page.get_by_role("region", name="Will go on by itself").get_by_role("link").click()
    expect(page).to_have_url(f"/tasks/{task['id']}")
    expect(page.get_by_role("main")).to_contain_text("does not allow background work")
    press(host, "Switch: compute")
    expect(host.get_by_text("The host is in")).to_have_count(0)
    expect(page.get_by_text("Ready for review")).to_be_visible()


def test_a_chat_escalates_waits_for_its_quota_and_goes_on(admin, member, device, model):
    people = device(admin, "/admin")

    def set_quota(tokens):
        press(people, f"Edit {member.name}")
        people.get_by_label("Dollars per day").fill("1.5")
        people.get_by_label("Tokens per day").fill(tokens)
        press(people, "Save")
        expect(people.get_by_role("dialog")).to_have_count(0)

    costly = model.script(Reply("Hm.", usage={"prompt_tokens": 29_000, "completion_tokens": 1}))
    member.ask(costly, member.chat(model="far"))
    set_quota("30000")
    expect(row(people, member.name)).to_contain_text("$1.50 a day · 30,000 cloud tokens a day")
    hits = {"device": 1000, "host": 600, "storage": 400}
    usage = {"prompt_tokens": 4000, "completion_tokens": 100}
    usage["prompt_tokens_details"] = {"cached_tokens": 2000}
    pieces = [{"choices": [{"delta": {"content": "Forty-two."}, "finish_reason": "stop"}]}]
    pieces += [{"choices": [], "usage": usage, "sglext": {"cached_tokens_details": hits}}]
    page = device(member)
    expect(page.get_by_label("Model").locator(":checked")).to_have_text("Automatic")
    say(page, model.script(use("escalate", reason="<b>Too hard</b>"), Reply(raw=pieces)))
    card = page.get_by_role("region", name="Approval")
    expect(card.get_by_role("heading")).to_have_text("Send this chat to the cloud model far?")
    expect(card).to_contain_text("<b>Too hard</b>")
    expect(page.locator(".call summary")).to_contain_text("Escalate<b>Too hard</b>")
    assert serious_faults(page) == []
    press(card, "Send to the cloud")
    press(card, "Wait for room")
    expect(page.get_by_text("will go on by itself")).to_be_visible()
    set_quota("")
    expect(page.get_by_text("Forty-two.")).to_be_visible()
    expect(page.get_by_text("Answered by far, a cloud model")).to_be_visible()

    page.get_by_role("link", name="Timeline").click()
    steps = page.get_by_role("list", name="Steps")
    for words in ("Asked for the cloud lane", "Moved to far", "Deferred", "$0.009"):
        expect(steps).to_contain_text(words)
    expect(steps).to_contain_text("cache hits: 1,000 device, 600 host, 400 storage")
    assert serious_faults(page) == []
    page.go_back()
    say(page, model.script("Home again."))
    expect(page.get_by_text("Answered by main")).to_be_visible()


def test_a_cap_is_raised_and_a_specialist_answers(member, device, model):
    answer = {"reason": "It <i>barks</i>.", "label": "dog", "confidence": "high"}
    material = model.script(json.dumps(answer)).text
    consult = use("consult", specialist="classifier", job="Cat or dog?", text=material)
    chat = member.chat(model="dear")
    member.ask(model.script("At a price."), chat)
    page = device(member, "/decisions", viewport=PHONE)
    expect(page.get_by_role("heading", name="Let this task spend more?")).to_be_visible()
    assert serious_faults(page) == []
    page.get_by_role("button", name="Raise the cap to $").click()
    page.get_by_text("Nothing waits for you.").wait_for()
    page.goto(f"/chats/{chat}")
    expect(page.get_by_text("At a price.")).to_be_visible()

    page.goto("/")
    say(page, model.script(consult, "A dog."))
    expect(page.get_by_text("A dog.", exact=True)).to_be_visible()
    page.get_by_text("classifier: Cat or dog?").click()
    expect(page.get_by_role("definition").filter(has_text="barks")).to_have_text(answer["reason"])
    expect(page.get_by_text("Answered by")).to_have_count(0)
    assert serious_faults(page) == []
    page.get_by_role("link", name="Open the specialist's run").click()
    expect(page.get_by_role("heading", name="Specialist's timeline")).to_be_visible()


def test_a_download_of_unknown_size_a_protocol_and_a_scope(admin, device, model):
    page = device(admin, "/account")
    download = {"title": "Big", "done": 0, "total": 0}
    status = admin.read("/api/status") | {"starting": True, "download": download}
    page.route("**/api/status", lambda route: route.fulfill(json=status))
    press(page, "New key")
    page.get_by_role("dialog").get_by_label("Name").fill("watcher")
    page.get_by_label("models", exact=True).check()
    press(page, "Create key")
    expect(page.get_by_label("Your key")).to_be_visible()
    assert "models" in admin.read("/api/keys")["items"][0]["scopes"]

    page.goto("/admin/models")
    bar = page.get_by_role("progressbar", name="Downloading Big. Messages will wait")
    expect(bar).to_have_js_property("position", -1)
    press(page, "Add a model")
    page.get_by_label("Name").fill("other")
    page.get_by_label("Address").fill(model.url)
    page.get_by_label("Protocol").select_option("Anthropic Messages API")
    press(page, "Try it and add")
    # The scripted model speaks only the OpenAI API.
    expect(page.get_by_role("dialog").locator("[data-problem]")).to_contain_text("404")


def test_usage_is_plotted_for_oneself_and_for_everyone(household, admin, member, device):
    def spent(user, ago, agent, model, micros):
        return {
            "id": f"{user.name}{ago}{agent}{model}",
            "day": str(date.fromisoformat(spending.today()) - timedelta(ago)),
            "owner_id": owners[user.name],
            "agent": agent,
            "model": model,
            "job": "job",
            "paid": micros > 0,
            "open": False,
            "micros": micros,
            "prompt_tokens": 10_000 * (1 + ago % 5),
            "cached_tokens": 2000 if micros else 9000,
            "output_tokens": 500,
        }

    owners = {user.name: user.read("/api/me")["id"] for user in (admin, member)}
    rows = [spent(admin, ago, "supervisor", "far", 250_000) for ago in range(10)]
    rows += [spent(admin, ago, f"<agent {ago % 7}>", "main", 0) for ago in range(40)]
    rows += [spent(member, 1, "", "far", 1_000_000)]
    with household.transaction() as tx:
        tx.execute(spending.table.insert(), rows)

    page = device(admin, "/account", viewport=PHONE)
    page.get_by_role("link", name="Usage and cost by day").click()
    totals = page.get_by_role("region", name="Totals")
    expect(totals.get_by_role("row", name="far")).to_contain_text("$2.50")
    expect(page.get_by_text("$0.25 of everyone's daily cap of $30.00")).to_be_visible()
    expect(page.get_by_role("img", name="Cost per day").locator("rect")).to_have_count(10)
    assert fits(page)
    assert serious_faults(page) == []
    press(page, "7 days")
    press(page, "Agent")
    expect(page.get_by_role("list", name="Legend")).to_contain_text("3 others")
    expect(totals.get_by_role("row", name="supervisor")).to_contain_text("$1.75")
    page.get_by_text("The numbers for each day").click()
    expect(page.get_by_role("region", name="Each day").get_by_text("<agent 3>")).to_have_count(1)
    assert serious_faults(page) == []
    press(page, "Everyone's")
    expect(totals.get_by_role("row", name=member.name)).to_contain_text("$1.00")

    theirs = models_page(device, member)
    theirs.get_by_role("link", name="Usage").click()
    expect(theirs.get_by_role("row", name="Total")).to_contain_text("$1.00")
    expect(theirs.get_by_role("button", name="Everyone's")).to_have_count(0)
