"""A real Chromium in the sandbox, on a site of the tests' own. The tests share one sign-in."""

import base64
import io
import json
import re

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from freehold.accounts import groups
from tests.support.browser import launch, press, serious_faults, sign_in
from tests.support.installation import error_of, eventually
from tests.support.model import use
from tests.support.shop import FIELD, INVOICE, NAME, PASSWORD, Shop

pytestmark = pytest.mark.xdist_group("browsing")


@pytest.fixture(scope="module")
def shop(keep):
    return keep(Shop())


@pytest.fixture(scope="module")
def freehold(install_for_module, shop):
    freehold = install_for_module(
        f'[network]\nallow_hosts = ["127.0.0.1:{shop.port}"]\n'
        "[browser]\ndownload_mib = 1\nmax_running = 1\nload_seconds = 60\n"
    )
    freehold.write("agents/surfer.md", "---\ntools: [browser, shell]\n---\nBrowse.")
    freehold.start()
    with freehold.transaction() as tx:
        groups.put(tx, "surfers", ["browser"])
    return freehold


class Surfer:
    """A chat in which the model makes one call for each message."""

    def __init__(self, user, model, **choices):
        self.user, self.model = user, model
        self.chat = user.chat(agent="surfer", **choices)
        self.seen = ""

    def propose(self, action, on=None, *, said="", **arguments):
        if on:
            arguments["ref"] = re.findall(rf'"{on}".*?\[ref=(\w+)\]', self.seen)[-1]
        self.script = self.model.script(use("browser", action=action, **arguments), "Done.")
        self.run = self.user.ask(f"{self.script.text} {said}", self.chat)
        return self.run["pending"][0] if self.run["pending"] else None

    def result(self):
        assert self.run["state"] == "done", self.run
        self.seen += (result := self.script.results[-1])
        return result

    def do(self, action, on=None, **arguments):
        """Something that asks nobody. The owner has typed its address."""
        assert self.propose(action, on, said=arguments.get("url", ""), **arguments) is None
        return self.result()

    def decide(self, verdict="approve", **more):
        self.run = self.user.decide(self.run, verdict, **more)
        return self.result()

    def approved(self, action, on=None, **arguments):
        assert self.propose(action, on, **arguments)["rules"] == ["outward"]
        return self.decide()


def colour_at(picture, x, y):
    return Image.open(io.BytesIO(base64.b64decode(picture.partition(",")[2]))).getpixel((x, y))


@pytest.fixture(scope="module")
def owner(freehold, model, shop):
    """Someone who signed in from the app when the agent asked them to, before a crash."""
    user = freehold.user("members", "surfers", kind="terminal")
    surfer = Surfer(user, model)
    assert '"Password" [password]' in surfer.do("navigate", url=shop.url)
    assert "Only the user may type a password" in surfer.do("type", "Password", text="guess")
    surfer.propose("help", text="Please sign in.")

    with sync_playwright() as playwright:
        context = launch(playwright).new_context(base_url=freehold.url)
        sign_in(context, freehold, user.name)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"/chats/{surfer.chat}")
        page.get_by_role("link", name="Open the browser").click()
        press(page, "Take over")
        page.get_by_role("button", name="Hand back").wait_for()
        screen = page.get_by_role("img", name="The page")
        scale = screen.bounding_box()["width"] / 1280
        screen.click(position={axis: at * scale for axis, at in FIELD.items()})
        page.keyboard.insert_text(NAME[:-3])
        page.keyboard.type(f"{NAME[-3:]}x")
        page.keyboard.press("Backspace")
        page.keyboard.press("Tab")
        page.keyboard.insert_text(PASSWORD)
        assert "has taken over" in Surfer(user, model).do("navigate", url=shop.url)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Your account")).to_be_visible(timeout=60_000)
        assert serious_faults(page) == []
        press(page, "Hand back")
        page.wait_for_url(f"**/chats/{surfer.chat}")

    surfer.run = user.rest(surfer.run["id"])
    assert "Signed in as [hidden]" in surfer.result()
    assert surfer.propose("click", "Order")
    freehold.crash()
    # The form that the owner saw is gone with its tab.
    assert "No page is open" in surfer.decide()
    assert shop.orders == []
    return user


@pytest.fixture
def surfer(owner, model, shop):
    shop.orders.clear()
    surfer = Surfer(owner, model)
    yield surfer
    assert NAME not in surfer.seen


def test_a_sign_in_outlasts_a_crash_and_a_form_is_sent_only_after_approval(surfer, shop, owner):
    assert "Welcome back" in surfer.do("navigate", url=shop.url)
    assert ": tea" in surfer.approved("type", "Item", text="tea")
    assert '"Large" [selected]' in surfer.approved("select", "Size", text="Large")

    asked = surfer.propose("click", "Order")
    assert (asked["arguments"]["site"], asked["arguments"]["element"]) == (
        shop.url,
        'button "Order"',
    )
    assert asked["picture"].startswith("data:image/jpeg;base64,")
    assert asked["labels"]["untrusted"]
    assert asked["labels"]["stores"] == ["sites in the browser"]
    assert "refused" in surfer.decide("deny")
    assert shop.orders == []

    assert "Thank you" in surfer.approved("click", "Order")
    assert "a second time" in surfer.approved("unblock")
    assert shop.orders == [(NAME, "item=tea&size=Large")]


def test_downloads_and_screenshots_go_to_the_library(surfer, shop, owner):
    def kept(result):
        link = re.search(r"\((/api/files/\w+)/content\)", result)[1]
        file = owner.read(link)
        assert file["untrusted"]
        return file["name"], owner.get(f"{link}/content").content

    surfer.do("navigate", url=shop.url)
    assert kept(surfer.do("download", "Invoice")) == ("invoice.bin", INVOICE)
    assert kept(surfer.do("download", "Terms")) == ("terms.txt", b"No refunds.")
    assert kept(surfer.approved("click", "Export")) == ("orders.csv", b"item\ntea\n")
    assert "Welcome back" in surfer.approved("unblock")
    assert kept(surfer.do("screenshot"))[1].startswith(b"\xff\xd8")
    assert "data:image/jpeg" in json.dumps(surfer.script.requests[-1])
    assert "over the limit of 1 MiB" in surfer.do("download", url=f"{shop.url}/endless")
    assert "status 404" in surfer.do("download", url=f"{shop.url}/missing")
    assert "is a file" in surfer.do("click", "Invoice")


def test_an_approval_can_stand_for_one_site_in_one_chat(surfer, shop, owner, model):
    surfer.do("navigate", url=shop.url)
    surfer.propose("type", "Item", text="tea")
    surfer.decide(standing={"scope": "chat"})
    assert "told no" in surfer.do("click", "Cancel plan")
    assert shop.orders == []
    surfer.do("click", "Cancel plan")
    surfer.do("type", "Item", text="jam", enter=True)
    assert [body for _, body in shop.orders] == ["item=sure", "item=jam&size=Small"]

    other = Surfer(owner, model)
    assert "No page is open" in other.do("snapshot")
    other.do("navigate", url=shop.url)
    assert other.propose("click", "Order")
    assert "Thank you" in surfer.do("snapshot")
    surfer.do("navigate", url=f"http://localhost:{shop.port}/")
    assert surfer.propose("type", "Name", text="tea")["destinations"] == ["site"]


def test_a_question_is_told_yes_only_by_the_action_that_raised_it(surfer, shop):
    surfer.do("navigate", url=f"{shop.url}/plans")
    assert "told no" in surfer.approved("click", "Pause")
    assert "told no" in surfer.approved("click", "Leave")
    assert shop.orders == []


def test_rows_keep_their_references(surfer, shop):
    page = surfer.do("navigate", url=f"{shop.url}/mail")
    assert 'button "Archive" [ref=' in page
    row = re.search(r"row \[ref=(\w+)\]: Monday \| Hello", page)[1]
    assert "Opened" in surfer.approved("click", ref=row)


def test_a_read_sends_nothing(surfer, shop):
    surfer.do("navigate", url=shop.url)
    assert "Monday | 3" in surfer.do("click", "News")
    assert "kept from sending" in surfer.do("navigate", url=f"{shop.url}/eager")
    assert "order" not in shop.asked[shop.asked.index("eager") :]
    assert shop.orders == []
    assert "Thank you" in surfer.approved("unblock")

    # Under this name the site has no cookie, so its controls are free until one tries to send.
    surfer.do("navigate", url=f"http://localhost:{shop.port}/plain")
    assert "Unfolded" in surfer.do("click", "More")
    assert "kept from sending" in surfer.do("click", "Like")
    assert shop.orders == [(NAME, "item=on-load")]
    surfer.approved("click", "Like")
    assert shop.orders[1:] == [(None, "item=liked")]


def test_a_websocket_opens_only_after_approval_even_in_a_worker(surfer, shop):
    surfer.do("navigate", url=f"{shop.url}/live")
    surfer.do("wait", text="for the worker")
    assert "Closed for the worker" in surfer.seen
    assert shop.orders == []
    surfer.approved("unblock")
    eventually(lambda: len(shop.orders) == 2)
    assert sorted(shop.orders) == [(None, "the page"), (None, "the worker")]
    surfer.do("wait", text="Heard the worker")
    assert "Heard the worker" in surfer.seen


def test_a_frame_is_its_own_site_and_a_new_tab_joins_the_chat(surfer, shop):
    surfer.do("navigate", url=f"{shop.url}/framed")
    asked = surfer.propose("type", "Name", text="tea")
    assert asked["arguments"]["site"] == f"http://localhost:{shop.port}"
    surfer.decide("deny")
    surfer.do("navigate", url=f"{shop.url}/framed")
    assert "Thank you" in surfer.approved("click", "Send")
    assert shop.orders == [(NAME, "")]


def test_an_approval_is_void_once_the_element_has_changed(surfer, shop):
    surfer.do("navigate", url=f"{shop.url}/shifty")
    surfer.propose("click", "Save")
    shop.cued = True
    eventually(lambda: "changed" in shop.asked)
    assert "the page has changed" in surfer.decide()
    assert shop.orders == []
    assert '"Pay"' in surfer.do("wait", text="pay")


def test_addresses_follow_the_rules(surfer, shop, keep, owner, model):
    unlisted = keep(Shop())
    assert "not a public address" in surfer.do("navigate", url=unlisted.url)
    assert "not a public address" in surfer.do("navigate", url=f"{shop.url}/away?to={unlisted.url}")
    assert unlisted.asked == []
    assert "only addresses that start" in surfer.do("navigate", url="file:///workspace/kept.json")

    surfer.do("navigate", url=shop.url)
    assert surfer.propose("navigate", url=f"{shop.url}/news") is None
    assert "composed-address" in surfer.propose("download", url=f"{shop.url}/?a=secret")["rules"]
    local = Surfer(owner, model, data_class="local-only")
    assert "local-only" in local.do("navigate", url=shop.url)


def test_long_pages_come_in_parts_and_endless_ones_are_refused(surfer, shop):
    first = surfer.do("navigate", url=f"{shop.url}/long")
    parts = int(re.search(r"Part 1 of (\d+)", first)[1])
    rest = [surfer.do("snapshot", part=part) for part in range(2, parts + 1)]
    assert re.findall(r"Paragraph (\d+)", "".join([first, *rest])) == [*map(str, range(500))]
    assert "over 30,000 elements" in surfer.do("tabs", url=f"{shop.url}/huge")
    assert "over the limit of 16 MiB" in surfer.do("tabs", url=f"{shop.url}/endless")
    second = surfer.do("tabs", url=f"{shop.url}/news")
    assert "Paragraph 0" in surfer.do("tabs", tab=int(re.search(r"tabs: (\d+)", second)[1]))
    assert "All is well" in surfer.do("close")


def test_what_the_owner_types_reaches_no_model_and_no_record(surfer, shop, owner, freehold, model):
    surfer.do("navigate", url=f"http://localhost:{shop.port}/")
    tab = next(tab["id"] for tab in owner.read("/api/browser")["tabs"] if tab["job"] == surfer.chat)
    click = {"tab": tab, "kind": "click", **FIELD}
    assert "Take over" in error_of(owner.post("/api/browser/input", json=click), 409)
    owner.put("/api/browser/hold")
    for gesture in (click, {"text": "4z"}, {"key": "Tab"}, {"text": "another secret"}):
        kind = gesture.get("kind") or next(iter(gesture))
        assert owner.post(
            "/api/browser/input", json=gesture | {"tab": tab, "kind": kind}
        ).is_success
    owner.delete("/api/browser/hold")

    assert surfer.do("snapshot").count(": [hidden]") == 2
    assert colour_at(surfer.propose("click", "Sign in")["picture"], **FIELD) == (119, 119, 119)
    assert freehold.holds(PASSWORD) == freehold.holds("another secret") == []
    assert not re.search(f"{NAME}|horse|another secret", json.dumps(model.requests))
    assert not [name for name in freehold.holds(NAME) if name.startswith("freehold")]


def test_a_pasted_code_and_a_password_in_a_dialog_are_hidden(surfer, shop, owner):
    surfer.do("navigate", url=f"{shop.url}/code")
    tab = next(tab["id"] for tab in owner.read("/api/browser")["tabs"] if tab["job"] == surfer.chat)
    owner.put("/api/browser/hold")
    for gesture in (
        {"kind": "click", **FIELD},
        {"kind": "text", "text": "4815"},
        {"kind": "text", "text": 'my"pass\\word'},
        {"kind": "key", "key": "Enter"},
    ):
        assert owner.post("/api/browser/input", json=gesture | {"tab": tab}).is_success
    owner.delete("/api/browser/hold")
    page = surfer.do("snapshot")
    assert page.count("]: [hidden]") == 5
    assert "Wrong: [hidden]" in page


def test_nobody_else_has_the_sign_in_and_its_owner_can_end_it(surfer, shop, owner, freehold, model):
    """No later test is signed in."""
    tab = owner.act("/api/browser/tabs", url=shop.url)["id"]
    assert owner.read("/api/browser")["tabs"][0]["title"] == "Your account"
    (profile,) = freehold.home.rglob("kept.json")
    search = model.script(use("shell", command=f"ls {profile} ../*/kept.json"), ".")
    owner.ask(search, surfer.chat)
    assert search.results[-1].count("No such file") == 2

    second = freehold.user("members", "surfers", kind="terminal")
    assert second.get("/api/browser/screen", params={"tab": tab}).status_code == 404
    assert "browser.max_running" in Surfer(second, model).do("navigate", url=shop.url)
    owner.delete("/api/browser/hold")
    assert 'button "Sign in"' in Surfer(second, model).do("navigate", url=shop.url)
    assert owner.read("/api/browser")["tabs"] == []
    assert "grant browser" in error_of(freehold.user().get("/api/browser"), 403)

    for user in (owner, second):
        assert user.delete("/api/browser").is_success
        assert user.read("/api/browser")["tabs"] == []
    assert [*freehold.home.glob("workspaces/*browser")] == []


def test_a_missing_program_is_named(install):
    freehold = install(extra='[browser]\nprogram = "no-such-chromium"')
    with freehold.transaction() as tx:
        groups.put(tx, "surfers", ["browser"])
    said = freehold.run("doctor", expect=1).stdout
    assert "FAIL  browser: The browser needs no-such-chromium" in said
