"""What the pages say of a model that turns out to run in the cloud."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.test_models import row
from tests.support.browser import press, serious_faults
from tests.support.installation import Installation, table


@pytest.fixture(scope="module")
def household(tmp_path_factory, model):
    giant = table(model, "giant", 'model = "giant:cloud"')
    settings = f'default_model = "giant"\n{giant}{table(model)}'
    with closing(Installation(tmp_path_factory.mktemp("relayed"), settings)) as home:
        yield home.start()


def test_a_relayed_default_is_tagged_truly_and_gets_a_price(household, device):
    page = device(household.user(admin=True), "/models")
    giant = row(page, "giant")
    expect(giant).to_contain_text("For public chatsCloud")
    expect(giant).to_contain_text("passes chats on to ollama.com")
    expect(giant).to_contain_text("(assumed)")
    expect(row(page, "main")).to_contain_text("DefaultLocal")
    press(page, "Set price giant")
    page.get_by_label("Input price").fill("0.5")
    page.get_by_label("Output price").fill("2")
    assert serious_faults(page) == []
    press(page, "Save")
    expect(giant).to_contain_text("$0.50 in, $2.00 out per million tokens")
    expect(giant).not_to_contain_text("(assumed)")

    press(page, "Make default: main")
    expect(giant).not_to_contain_text("For public chats")

    page.goto("/admin/models")
    press(page, "Add a model")
    page.get_by_label("Where it runs").select_option("cloud")
    expect(page.get_by_text("A cloud model cannot be the default")).to_be_visible()
    expect(page.get_by_label("Make it the default")).to_have_count(0)
