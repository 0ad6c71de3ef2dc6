import threading

from playwright.sync_api import expect

from tests.support.browser import press, serious_faults, sign_in
from tests.support.installation import free_port, table
from tests.support.model import Reply, use

SETTINGS = '[outputs.notes]\nservice = "vault"\npath = "notes"\ngroups = ["members"]\n'


def test_the_status_page_shows_each_finding_as_it_comes_and_sends_only_when_asked(
    install, model, own_model, page
):
    own_model.otherwise = Reply("Hello", hold=(hold := threading.Event()))
    dead = f'[models.dead]\nurl = "http://127.0.0.1:{free_port()}/v1"\n'
    freehold = install(extra=table(own_model, "slow") + dead + SETTINGS).start()
    admin = freehold.user(admin=True)
    admin.ask(model.script(use("ask_user", question="Which?")))
    sign_in(page.context, freehold, admin.name)
    page.goto(f"{freehold.url}/admin")
    page.get_by_role("link", name="Status").click()

    def row(title):
        return page.get_by_role("listitem").filter(has=page.get_by_text(title, exact=True))

    expect(page.get_by_text("Decisions waiting").locator("..")).to_have_text("Decisions waiting1")
    machines = page.get_by_role("region", name="Machines")
    expect(machines).to_contain_text("serve on ")
    machines.get_by_text("Add a machine").click()
    expect(machines.get_by_text("freehold machine add")).to_be_visible()
    expect(row("Download")).to_contain_text("Works")
    expect(row("Model dead")).to_contain_text("To mend: See that its server is up")
    expect(row("Model slow")).to_contain_text("Trying")
    hold.set()
    expect(page.get_by_text("Failing: model dead.", exact=True)).to_be_visible()
    expect(row("Model slow")).to_contain_text("slow replied")

    assert not (freehold.home / "notes").exists()
    press(page, "Try output notes in full")
    expect(row("Output notes")).to_contain_text("a test message was sent")
    assert len([*freehold.home.glob("notes/*.md")]) == 1
    assert serious_faults(page) == []
