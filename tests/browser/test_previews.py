"""The preview of a file on the library's page."""

import pytest
from playwright.sync_api import expect

from tests.support import documents as made
from tests.support.browser import serious_faults

pytestmark = pytest.mark.xdist_group("browser")

NOTES = "# Plan\n\n![far](https://example.org/a.png) <img src=x> <script>alert(1)</script>\n"


def test_a_preview_shows_what_a_model_would_read(device, member):
    rows = "".join(f'Shop {n};"a ""b""; c";{n},50\r\n' for n in range(3000))
    for name, content in {
        "Agents paper": made.pdf("Agents plan ahead"),
        "Budget": made.xlsx("Roof tiles"),
        "costs.csv": f"Straße;Notiz;Gebühr\r\n{rows}".encode("cp1252"),
        "Post": made.zipped({"notes.md": NOTES, "cut.pdf": b"%PDF-1.4\n"}),
        "cut.png": b"\x89PNG\r\n\x1a\n" + bytes(20),
    }.items():
        member.upload(name, content)
    page = device(member, "/library")
    dialog = page.get_by_role("dialog")

    def row(name):
        return page.get_by_role("main").get_by_role("listitem").filter(has_text=name)

    def preview(name):
        page.keyboard.press("Escape")
        page.get_by_role("button", name=name, exact=True).click()

    expect(row("Budget")).to_contain_text("Excel spreadsheet")
    expect(row("cut.png").locator("svg")).to_be_visible()

    preview("Agents paper")
    expect(dialog).to_contain_text("Agents plan ahead")
    expect(dialog.get_by_role("link", name="Open the PDF in a new tab")).to_be_visible()
    with page.expect_download() as download:
        dialog.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "Agents paper.pdf"

    preview("Budget")
    expect(dialog.locator("td", has_text="Roof tiles")).to_be_visible()

    preview("costs.csv")
    expect(dialog.locator("tr").nth(1).locator("td")).to_have_text(["Shop 0", 'a "b"; c', "0,50"])
    dialog.locator("button", has_text="Show more").click()
    expect(dialog.locator("tr")).to_have_count(3001)

    preview("Post")
    expect(dialog.get_by_role("listitem").first).to_contain_text("Not read: cut.pdf, because")
    expect(dialog).to_contain_text("<script>alert(1)</script>")
    expect(dialog.locator("img, script")).to_have_count(0)
    assert serious_faults(page) == []

    preview("cut.png")
    expect(dialog).to_contain_text("This picture cannot be shown.")
