import base64

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, serious_faults
from tests.support.model import Reply, call, calls

pytestmark = pytest.mark.xdist_group("browser")

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
RICH = r"""# Costs

| Item | Price |
|---|--:|
| Eggs &amp; ham | 3 |

- [x] Count
- [ ] Pay

```python
def total():
    return "<b>3</b>"  # eggs
```

```mermaid
flowchart LR
  Hen --> Egg
```

```mermaid
not a diagram
```

So $\frac{a}{b}$ it is.
"""


@pytest.fixture
def answered(member, device, model):
    def answered(*replies, **options):
        run = member.ask(model.script(*replies))
        return device(member, f"/chats/{run['chat_id']}", **options)

    return answered


def test_a_rich_answer_is_drawn_copied_and_accessible(answered):
    looking = Reply(reasoning="Let me think.", calls=[call("history", query="eggs")])
    page = answered(looking, RICH, permissions=["clipboard-read", "clipboard-write"])
    expect(page.get_by_role("cell")).to_have_text(["Eggs & ham", "3"])
    expect(page.locator(".hljs-string")).to_have_text('"<b>3</b>"')
    expect(page.locator("math mfrac")).to_be_visible()
    diagram = page.get_by_role("img", name="Diagram")
    assert diagram.evaluate("image => image.decode().then(() => image.height)") > 20
    expect(page.get_by_text("This diagram could not be drawn.")).to_be_visible()

    expect(page.get_by_text("Let me think.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me think.")).to_be_visible()
    expect(page.locator(".call summary")).to_have_text("Look back in this chateggsDone")

    page.get_by_role("button", name="Copy code").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("def total():\n")
    press(page, "Copy answer")
    assert page.evaluate("navigator.clipboard.readText()") == RICH.strip()
    page.locator(".call summary").click()
    assert serious_faults(page) == []


def test_maths_is_told_from_prices_and_code(answered):
    prices = ["It costs $5 and $10.", "From $5-$10, or US$3 and 4$ each.", "Set $HOME/$USER now."]
    maths = r"$a$ and \(b\) and $$c$$ and \[d\] but `$e$`" + "\nThen:\n$$\nx\n=\ny\n$$"
    page = answered("\n\n".join([*prices, maths]))
    expect(page.locator("math")).to_have_text(["a", "b", "c", "d", "x=y"])
    assert page.locator(".markdown p").all_inner_texts()[:3] == prices


def test_a_plain_answer_loads_no_heavy_script(answered):
    page = answered("Just **words**, for $5.")
    expect(page.locator(".markdown strong")).to_have_text("words")
    scripts = "performance.getEntriesByType('resource').filter(e => e.name.endsWith('.js'))"
    assert 0 < page.evaluate(f"{scripts}.reduce((sum, e) => sum + e.decodedBodySize, 0)") < 200_000


def test_only_a_library_image_is_shown(member, answered, outside):
    file = member.post("/api/files", files={"file": ("dot.gif", PIXEL, "image/gif")}).json()
    path = f"/api/files/{file['id']}/content"
    page = answered(f"![own]({path}) ![far]({outside.url}{path}) ![other](/api/me)")
    expect(page.get_by_role("link", name="far")).to_be_visible()
    image = page.locator(".markdown img")
    assert image.evaluate("image => image.decode().then(() => image.alt)") == "own"
    assert not outside.hits


def test_decisions_gather_in_one_list_for_their_owner(household, member, device, model, outside):
    steps = calls(outside.reach("read")), calls(outside.reach("send")), "Sent."
    sending = member.decide(member.ask(model.script(*steps)), "approve")
    asking = member.ask(model.script(calls(call("ask_user", question="Which day?")), "Noted."))
    other = device(household.user(), "/decisions")
    expect(other.get_by_text("Nothing waits for you.")).to_be_visible()

    page = device(member)
    page.get_by_role("link", name="Decisions 2").click()
    card = page.get_by_role("region", name="Approval")
    expect(card).to_contain_text(f"curl -sS {outside.url}/send")
    expect(card).to_contain_text("Rule: outward")
    expect(card.locator(".untrusted li")).to_have_text(sending["labels"]["sources"])
    assert sending["labels"]["sources"]
    assert serious_faults(page) == []

    press(card, "Deny")
    expect(page.get_by_role("link", name="Decisions 1")).to_be_visible()
    page.get_by_label("Your answer").fill("Friday")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits for you.")).to_be_visible()
    assert member.rest(asking["id"])["answer"] == "Noted."
    assert outside.hits == {"read": 1}


def test_sharing_a_file_is_previewed_and_then_linked(answered):
    sharing = call("library", action="publish", path="list.txt", shared=True)
    page = answered(calls(call("write_file", path="list.txt", content="eggs"), sharing), "Shared.")
    expect(page.get_by_role("region", name="Approval")).to_contain_text("every account can read")
    press(page, "Approve")
    line = page.locator(".call", has_text="Publish to the library")
    line.click()
    assert page.request.get(line.get_by_role("link").get_attribute("href")).text() == "eggs"


def test_maths_cannot_be_drawn_over_an_approval(answered, outside):
    patch = r"\raisebox{-7em}{\colorbox{white}{\rule{40em}{14em}}}"
    page = answered(
        Reply(rf"Hi $\reflectbox{{\reflectbox{{\smash{{{patch}}}}}}}$", [outside.reach("a")])
    )
    expect(page.locator("math")).to_be_attached()
    command = page.get_by_role("region", name="Approval").get_by_text("curl -sS").first
    on_top = """(shown) => {
        const { x, y, width, height } = shown.getBoundingClientRect();
        return shown.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    assert command.evaluate(on_top)


def test_an_answer_lists_what_was_fetched_and_marks_what_was_only_named(answered, outside):
    page = answered(
        calls(call("fetch", url=f"{outside.url}/note")), f"As {outside.url}/other says."
    )
    expect(page.get_by_label("Sources").get_by_role("listitem")).to_have_text(
        ["Read: note", f"Named, but not fetched here: {outside.url}/other"]
    )


def test_an_admin_switches_the_keyless_search_on_and_off(household, device):
    page = device(household.user(admin=True), "/admin/research")
    page.get_by_role("button", name="Search with DuckDuckGo").click()
    expect(page.get_by_text("Searches go to DuckDuckGo.")).to_be_visible()
    assert serious_faults(page) == []
    page.get_by_role("button", name="Switch it off").click()
    expect(page.get_by_text("Web search is off.")).to_be_visible()
