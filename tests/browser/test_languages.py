import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_faults

pytestmark = pytest.mark.xdist_group("browser")


def test_an_admin_adds_a_language_and_is_told_what_to_install(household, device):
    page = device(household.user(admin=True), "/admin/languages")
    page.get_by_label("Another language").select_option(label="Khmer")
    page.get_by_role("button", name="Add", exact=True).click()
    row = page.get_by_role("listitem").filter(has_text="Khmer")
    expect(row).to_contain_text("Needs installing")
    expect(row).to_contain_text("-khm")
    assert serious_faults(page) == []
    page.get_by_role("button", name="Remove Khmer").click()
    expect(row).to_have_count(0)
