"""A new home beside a real Ollama, from the one-time link to a first answer."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, serious_faults
from tests.support.installation import eventually
from tests.support.real_ollama import RealOllama
from tests.support.registries import Registry

pytestmark = pytest.mark.xdist_group("engine")

COUNT_CLICKS = "addEventListener('click', (event) => event.isTrusted && noteClick(), true)"


@pytest.fixture
def ollama(tmp_path):
    with closing(RealOllama(tmp_path / "ollama")) as ollama:
        yield ollama


def new_home(install, ollama):
    freehold = install("")
    freehold.environment |= {"OLLAMA_HOST": ollama.host, "HF_HUB_OFFLINE": "1"}
    return freehold.start()


def create_account(page, freehold):
    page.goto(eventually(lambda: re.search(r"(\S+/welcome#\S+)\n", freehold.output))[1])
    for label, text in (("Name", "ada"), ("Password", "a long password")):
        page.get_by_label(label).click()
        page.keyboard.type(text)
    press(page, "Create the admin account")


def test_the_first_answer_takes_four_clicks(install, ollama, weights, page):
    ollama.create("tiny", weights, parameters={"num_predict": 8})
    freehold, clicks = new_home(install, ollama), []
    page.expose_function("noteClick", lambda: clicks.append(page.url))
    page.add_init_script(COUNT_CLICKS)
    create_account(page, freehold)
    expect(page.get_by_role("region", name="Getting started")).to_contain_text(
        "Freehold found Ollama, with 1 model. Chats use tiny:latest."
    )
    press(page, "Explain in a few lines why the sky is blue.")

    def run():
        runs = page.request.get(f"{freehold.url}/api/runs").json()["items"]
        return next((one for one in runs if one["state"] in ("done", "failed")), None)

    ended = eventually(run, 200, longest_pause=0.5)
    assert (ended["state"], ended["model"]) == ("done", "tiny:latest"), ended
    expect(page.get_by_role("main")).to_contain_text(re.findall(r"\w+", ended["answer"])[-1])
    assert len(clicks) == 4
    assert [*freehold.home.glob("models/*.gguf*")] == []


def test_an_ollama_with_no_model_is_offered_one(install, ollama, weights, page):
    freehold = new_home(install, ollama)
    create_account(page, freehold)
    welcome = page.get_by_role("region", name="Getting started")
    expect(welcome).to_contain_text("Freehold found Ollama, but it has no model for chats yet.")
    with closing(Registry(weights)) as registry:
        press(page, "Download a model")
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Model").fill(f"{registry.name}:huge")
        press(dialog, "See if it fits")
        expect(dialog).to_contain_text("Check its name and its tag.")
        dialog.get_by_label("Model").fill(registry.name)
        press(dialog, "See if it fits")
        expect(dialog).to_contain_text("It is a download of 145 MB")
        assert serious_faults(page) == []
        press(dialog, "Download")
        expect(welcome).to_contain_text(f"Chats use {registry.name}:latest.")
    assert [*freehold.home.glob("models/*.gguf*")] == []

    page.goto(f"{freehold.url}/admin/models")
    press(page, "Add a server")
    dialog.get_by_label("Address").fill(f"{ollama.host}/nowhere")
    press(dialog, "Try it and add")
    expect(dialog.get_by_label("Address")).to_have_accessible_description(re.compile("lists no"))
