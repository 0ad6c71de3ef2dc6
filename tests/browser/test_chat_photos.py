"""Photos in a chat, and what the chat says was not read."""

from playwright.sync_api import expect

from tests.support.browser import say, serious_faults
from tests.support.model import use
from tests.support.photos import HEIC, red_above_blue, saved


def test_a_phones_photo_is_shown_and_what_was_not_read_is_named(member, device, model):
    page, frame = device(member), red_above_blue()
    moving = saved(frame, "GIF", save_all=True, append_images=[frame.rotate(180)])
    page.locator("input[type=file]").set_input_files(
        [
            {"name": "IMG_1.HEIC", "mimeType": "image/heic", "buffer": HEIC},
            {"name": "<b>wave.gif", "mimeType": "image/gif", "buffer": moving},
        ]
    )
    in_composer = page.get_by_role("list", name="Attachments").locator("img")
    expect(in_composer).to_have_count(2)
    for thumbnail in in_composer.all():
        expect(thumbnail).to_have_js_property("naturalHeight", 128)

    [gif] = member.read("/api/files", q="wave")["items"]
    say(page, model.script(use("read_file", path=f"files/{gif['id'][-6:]}/<b>wave.gif"), "A flag."))
    expect(page.get_by_role("img", name="IMG_1.HEIC")).to_have_js_property("naturalHeight", 128)
    told = "Not read in <b>wave.gif: all but the first frame of the animation"
    expect(page.get_by_role("note")).to_have_text(told)
    assert serious_faults(page) == []
