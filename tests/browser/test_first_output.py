"""An admin's way to a first output."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")


def test_the_form_of_outputs_leads_to_the_public_address(household, device):
    page = device(household.user(admin=True), "/admin/settings/outputs")
    page.get_by_role("note").get_by_role("link", name="Public address").click()
    expect(page.get_by_role("heading", name="Public address", level=1)).to_be_visible()
