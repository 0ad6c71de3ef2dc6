"""Pulling a GGUF from a hub on loopback. `browser/test_welcome.py` pulls into a real Ollama."""

import psutil
import pytest

from tests.support.installation import error_of, eventually
from tests.support.registries import Hub

pytestmark = pytest.mark.xdist_group("engine")

PULLS = "/api/admin/pulls"
HELLO = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}


@pytest.fixture(scope="module")
def hub(keep):
    return keep(Hub())


@pytest.fixture(scope="module")
def house(install_for_module, hub):
    freehold = install_for_module("")
    freehold.environment["HF_ENDPOINT"] = hub.url
    return freehold.start()


def test_a_name_is_looked_up_and_judged_before_anything_is_fetched(house, hub):
    admin = house.user(admin=True)
    hub.repositories["maker/Plain"] = {"model.safetensors": 10**9}
    hub.repositories["maker/Big-GGUF"] = {
        "Big-IQ4_XS.gguf": 10**8,
        "Big-Q4_K_M.gguf": 2 * 10**8,
        "mmproj-F16.gguf": 10**7,
        "BF16/Big-BF16-00001-of-00002.gguf": 10**15,
        "BF16/Big-BF16-00002-of-00002.gguf": 10**15,
    }

    def preview(name):
        found = admin.act(f"{PULLS}/preview", name=name)
        return found["title"].partition(":")[2], found["size"], found["fit"]["verdict"]

    def refusal(name):
        return error_of(admin.post(PULLS, json={"name": name}), 400)

    assert preview("maker/Big-GGUF") == ("Q4_K_M", 21 * 10**7, "fits")
    assert preview("hf.co/maker/Big-GGUF:iq4_xs") == ("IQ4_XS", 11 * 10**7, "fits")
    assert preview("maker/Big-GGUF:BF16") == ("BF16", 2 * 10**15 + 10**7, "no_room")
    assert "the disk has only" in refusal("maker/Big-GGUF:BF16")
    assert "It has BF16, IQ4_XS, Q4_K_M." in refusal("maker/Big-GGUF:Q4")
    assert "has no GGUF" in refusal("maker/Plain")
    assert "Check the spelling" in refusal("maker/Missing")
    assert "OWNER/REPOSITORY" in refusal("just words")
    assert admin.read(PULLS)["items"] == []


def test_a_pull_can_be_cancelled_and_a_whole_one_answers_with_no_restart(house, hub, weights):
    admin, name = house.user(admin=True), "tiny-q8_0"
    hub.repositories["maker/Tiny-GGUF"] = {"Tiny-Q8_0.gguf": weights}
    hub.sending.clear()
    pull = admin.act(PULLS, name="maker/Tiny-GGUF")
    eventually(lambda: [*house.home.glob("models/maker*.download")])
    admin.delete(f"{PULLS}/{pull['id']}").raise_for_status()
    assert [*house.home.glob("models/maker*.download"), *admin.read(PULLS)["items"]] == []

    hub.sending.set()
    pulled = house.run("model", "pull", "maker/Tiny-GGUF:Q8_0")
    assert "It fits." in pulled.stderr
    assert "100% of" in pulled.stderr
    assert pulled.stdout == f"The model {name} is ready.\n"
    assert admin.read("/api/options")["default_model"] == "main"
    assert admin.act("/v1/chat/completions", model=name, **HELLO)["choices"][0]["finish_reason"]

    smaller = {"name": name, "value": {"artifact": name, "context": 2048}}
    admin.put("/api/admin/settings/profiles", json=smaller).raise_for_status()
    assert admin.read(f"/api/models/{name}")["window"] == 2048
    eventually(lambda: not psutil.Process(house.process.pid).children())
    admin.delete(f"/api/admin/models/{name}").raise_for_status()
    assert [*house.home.glob("models/maker*.gguf")] == []


def test_every_part_of_a_split_model_is_fetched(house, hub, tmp_path):
    parts = {f"Q4_0/Split-Q4_0-0000{n}-of-00002.gguf": tmp_path / f"part{n}" for n in (1, 2)}
    for path in parts.values():
        path.write_bytes(b"GGUF" + path.name.encode())
    hub.repositories["maker/Split"] = parts
    admin = house.user(admin=True)
    admin.act(PULLS, name="maker/Split")
    eventually(lambda: admin.read(PULLS)["items"][0]["state"] != "running")
    assert admin.read(PULLS)["items"][0]["model"] == "split-q4_0"
    fetched = sorted(house.home.glob("models/maker--Split*-of-00002.gguf"))
    assert [path.read_bytes() for path in fetched] == [b"GGUFpart1", b"GGUFpart2"]
