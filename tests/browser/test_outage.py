import pytest
from playwright.sync_api import expect

from tests.support.browser import say
from tests.support.model import Reply, chunk

pytestmark = pytest.mark.xdist_group("browser")


def test_a_chat_shows_why_it_waits_and_goes_on_without_the_retry_button(member, device, model):
    page = device(member)
    with model.failing(Reply(raw=[chunk(content="Half a tho"), {"error": "GPU fell over"}])):
        say(page, model.script("A whole thought."))
        expect(page.locator(".deferred")).to_contain_text("GPU fell over")
        expect(page.get_by_role("button", name="Stop waiting")).to_be_visible()
        expect(page.get_by_text("Half a tho")).to_be_hidden()
    expect(page.get_by_text("A whole thought.")).to_be_visible()
    expect(page.locator(".deferred")).to_be_hidden()
