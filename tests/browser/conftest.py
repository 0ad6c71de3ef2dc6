from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import launch, sign_in
from tests.support.embedder import searching
from tests.support.installation import Installation, table

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture(scope="session")
def household(tmp_path_factory, model):
    """A server that tests share, each with accounts of its own."""
    settings = f'default_model = "main"\n{table(model)}{table(model, "second")}{searching(model)}'
    with closing(Installation(tmp_path_factory.mktemp("household"), settings)) as installation:
        installation.write("agents/brief.md", "---\ntools: []\n---\nBe brief.")
        yield installation.start()


@pytest.fixture
def member(household):
    return household.user()


@pytest.fixture
def device(browser, household):
    """Open a path on a new device of an account's. No script may fail or break the CSP."""
    errors = []

    def note_refusal(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    with ExitStack() as stack:

        def device(user, path="/", **options):
            context = stack.enter_context(browser.new_context(base_url=household.url, **options))
            sign_in(context, household, user.name)
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", note_refusal)
            page.goto(path)
            return page

        yield device
    assert errors == []
