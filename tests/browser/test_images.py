import re

from playwright.sync_api import expect

from tests.support.browser import press, say, serious_faults, sign_in
from tests.support.images import Comfy, comfy_table, equip
from tests.support.installation import eventually
from tests.support.model import use


def test_an_image_shows_its_progress_can_be_stopped_and_appears_once(
    install_for_module, keep, model, page
):
    comfy = keep(Comfy())
    site = equip(install_for_module(comfy_table(comfy.url, extra='size = "640x384"'))).start()
    user = site.user()
    sign_in(page.context, site, user.name)
    page.goto(f"{site.url}/chats/{user.chat(agent='artist')}")

    comfy.going.clear()
    say(page, model.script(use("image", prompt="A stork"), "Done."))
    bar = page.get_by_role("progressbar", name="Step 2 of 4")
    expect(bar).to_have_js_property("value", 0.5)
    press(page, "Stop")
    eventually(lambda: comfy.interrupted)
    expect(bar).to_have_count(0)

    say(page, model.script(use("image", prompt="A heron at dawn"), "There you are."))
    expect(bar).to_be_visible()
    comfy.going.set()
    expect(page.get_by_text("There you are.")).to_be_visible()
    heron = page.get_by_role("img", name="A heron at dawn.png")
    expect(heron).to_have_js_property("naturalWidth", 640)

    def repeat(request):
        return re.search(r"!\[.*\)", request["messages"][-1]["content"])[0] + " As asked."

    say(page, model.script(use("image", prompt="An egret"), repeat))
    expect(page.get_by_text("As asked.")).to_be_visible()
    page.reload()
    expect(heron).to_be_visible()
    expect(page.get_by_role("img", name="An egret.png")).to_have_count(1)
    assert serious_faults(page) == []
