"""Servers whose models are all offered, and finding them at the first start."""

import asyncio
import json
from contextlib import closing

import pytest
from aiohttp import web

from freehold.models.local.artifacts import Choice
from freehold.models.servers import discovery
from freehold.settings.model_servers import ModelServerSettings
from tests.support.in_process import InProcess
from tests.support.installation import error_of, eventually, free_port, table
from tests.support.model import ScriptedModel
from tests.support.ollama import Ollama

pytestmark = pytest.mark.xdist_group("model-servers")

SERVERS = "/api/admin/model-servers"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def admin(in_process):
    admin = in_process.user(admin=True, kind="terminal")
    yield admin
    for server in admin.read(SERVERS)["items"]:
        admin.delete(f"{SERVERS}/{server['name']}").raise_for_status()


def offered(user):
    return {model["id"] for model in user.read("/v1/models")["data"]}


def lists(server, *ids, **facts):
    server.pages["/v1/models"] = {"data": [{"id": name} | facts for name in ids]}


def test_a_bare_address_with_no_model_id_and_a_name_with_spaces_works(admin, own_model):
    lists(own_model, "qwen3:8b", "/weights/Gemma-4.gguf", "main", "supervisor", "nomic-embed-text")
    typed = own_model.address.removeprefix("http://")
    added = admin.act(SERVERS, name="My GPU box", url=typed, api_key="the-key-of-the-box")
    names = {"qwen3:8b", "Gemma-4", "my-gpu-box/main", "my-gpu-box/supervisor"}
    assert {model["name"] for model in added["models"]} == names
    assert names <= offered(admin)
    assert own_model.requests == []
    assert "the-key-of-the-box" not in admin.get(SERVERS).text

    assert admin.read("/api/options")["default_model"] == "main"
    admin.change("/api/admin/host", default_model="Gemma-4")
    admin.put("/api/admin/models/Gemma-4/tuning", json={"temperature": 0.25}).raise_for_status()
    script = own_model.script("Hello.")
    assert admin.ask(script)["model"] == "Gemma-4"
    sent = script.requests[0]
    assert (sent["model"], sent["temperature"]) == ("/weights/Gemma-4.gguf", 0.25)
    assert own_model.headers[-1]["Authorization"] == "Bearer the-key-of-the-box"

    admin.patch("/api/admin/models/my-gpu-box/main", json={"hidden": True}).raise_for_status()
    assert "my-gpu-box/main" not in offered(admin)
    lists(own_model, "qwen3:8b", "newer")
    eventually(lambda: "newer" in offered(admin))
    assert "Gemma-4" not in offered(admin)
    agent = {"name": "newer", "value": {"text": "---\ndescription: Helps.\n---\nHelp."}}
    assert "names a model" in error_of(admin.put("/api/admin/settings/agents", json=agent), 400)
    assert admin.ask("Hi")["model"] == "main"


def test_a_wrong_address_or_key_is_named_at_its_field_and_changes_nothing(admin, own_model):
    def fault(**given):
        reply = admin.post(SERVERS, json={"url": own_model.address} | given)
        assert reply.status_code == 400, reply.text
        [(field, words)] = reply.json()["error"]["fields"].items()
        return f"{field}: {words}"

    assert "url: " in fault(url="my gpu box")
    assert "outside your network" in fault(url="models.invalid")
    assert "cannot be reached" in fault(url=f"127.0.0.1:{free_port()}")
    assert "lists no models" in fault()
    own_model.pages["/v1/models"] = lambda _: web.Response(status=401)
    assert fault() == "api_key: The server asks for a key."
    assert fault(api_key="wrong").startswith("api_key: The server refuses this key")
    assert admin.read(SERVERS)["items"] == []


def test_a_providers_long_list_is_priced_and_granted_only_as_chosen(in_process, admin, own_model):
    text = {"architecture": {"output_modalities": ["text"]}, "context_length": 200_000}
    priced = text | {"pricing": {"prompt": "0.0000005", "completion": "0.000002"}}
    entries = [{"id": f"maker/model-{number}"} | priced for number in range(400)]
    entries += [{"id": "auto", "pricing": {"prompt": "-1", "completion": "-1"}} | text]
    entries += [{"id": "grok", "prompt_text_token_price": 1, "completion_text_token_price": 25_000}]
    entries += [{"id": "painter", "architecture": {"output_modalities": ["image"]}}]
    own_model.pages["/v1/models"] = {"data": entries}
    before = offered(member := in_process.user())
    added = admin.act(SERVERS, name="Router", url=own_model.url, location="cloud")
    assert (len(added["models"]), added["groups"], own_model.requests) == (402, [], [])
    assert offered(member) == before

    models = {model["name"]: model for model in admin.read("/api/models")["items"]}
    one, varying = models["router/maker/model-7"], models["router/auto"]
    assert (one["price"]["output"], one["price_from"], one["window"]) == (2, "server", 200_000)
    assert (varying["price"]["output"], varying["price_from"]) == (15, "assumed")
    assert models["router/grok"]["price"]["output"] == 2.5
    refused = admin.patch("/api/admin/host", json={"default_model": one["name"]})
    assert "cannot be the default" in error_of(refused, 400)

    admin.patch(f"/api/admin/models/{one['name']}", json={"groups": ["members"]})
    assert offered(member) - before == {one["name"]}
    member.act("/v1/chat/completions", model=one["name"], messages=HELLO)
    assert own_model.requests[-1]["model"] == "maker/model-7"


@pytest.mark.parametrize(
    ("typed", "whole"),
    [
        (" gpu-box.lan:11434/ ", "http://gpu-box.lan:11434"),
        ("192.168.1.9:8000/v1/chat/completions", "http://192.168.1.9:8000/v1"),
        ("models.example.com/v1", "https://models.example.com/v1"),
    ],
)
def test_an_address_is_completed(typed, whole):
    assert ModelServerSettings(url=typed, location="local").url == whole


def test_a_known_provider_is_always_in_the_cloud():
    table = ModelServerSettings(url="api.openai.com")
    assert (table.location, table.groups) == ("cloud", [])
    with pytest.raises(ValueError, match="OpenAI runs in the cloud"):
        ModelServerSettings(url="api.openai.com", location="local")


def test_ollama_host_is_read_in_all_its_forms():
    forms = {
        "0.0.0.0": "http://127.0.0.1:11434",
        ":1234": "http://127.0.0.1:1234",
        '"box:99"': "http://box:99",
        "box:nonsense": "http://box:11434",
        "[::]:8000": "http://[::1]:8000",
        "::1": "http://[::1]:11434",
        "[::1]": "http://[::1]:11434",
        "http://box": "http://box:80",
        "https://box/ollama/": "https://box:443/ollama",
    }
    assert {form: discovery.ollama_address(form) for form in forms} == forms


def test_only_known_programs_are_taken_from_the_usual_ports(monkeypatch, keep):
    studio, llama, proxy, website = servers = [keep(ScriptedModel()) for _ in range(4)]
    lists(studio, "qwen")
    studio.pages["/api/v0/models"] = {"data": [{"id": "qwen", "type": "llm", "state": "loaded"}]}
    lists(llama, "gemma.gguf", owned_by="llamacpp")
    llama.pages["/api/tags"] = llama.pages["/v1/models"] | {"models": []}
    lists(proxy, "gpt")
    for path in ("/api/tags", "/v1/models", "/models"):
        website.pages[path] = lambda _: web.Response(text="<html>", content_type="text/html")
    monkeypatch.setattr(discovery, "USUAL_ADDRESSES", [server.address for server in servers])
    assert asyncio.run(discovery.find_servers()) == {}  # OLLAMA_HOST names a closed port.

    monkeypatch.delenv("OLLAMA_HOST")
    found = {name: one.url for name, one in asyncio.run(discovery.find_servers()).items()}
    assert found == {"LM Studio": studio.address, "llama-server": llama.address}


def test_a_new_home_takes_ollamas_models_and_keeps_them_while_it_is_down(
    install, own_model, refusing_hub
):
    ollama = Ollama(own_model)
    ollama.pull("giant:671b-cloud", remote=True, able=["completion", "tools"])
    ollama.pull("vectors:latest", able=["embedding"])
    ollama.pull("plain:1b", able=["completion"])
    ollama.pull("able:4b", able=["completion", "tools"])
    freehold = install("")
    freehold.environment["OLLAMA_HOST"] = own_model.address.replace("http://127.0.0.1", "0.0.0.0")
    freehold.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{refusing_hub.server_port}"
    admin = freehold.start().user(admin=True)

    def models():
        listed = admin.read("/api/models")["items"]
        return {one["name"]: (one["location"], one["granted"], one["default"]) for one in listed}

    expected = {
        "able:4b": ("local", True, True),
        "plain:1b": ("local", True, False),
        "giant:671b-cloud": ("cloud", False, False),
    }
    assert models() == expected
    assert "Found Ollama" in freehold.output
    with own_model.stopped():
        freehold.crash()
        assert models() == expected
        assert "cannot be reached" in str(admin.read("/api/status")["notices"])
        waiting = admin.ask("Hi")  # It does not move on to the server's other models.
        assert (waiting["state"], waiting["model"]) == ("waiting", "able:4b")
    ollama.models = {"newest:9b": {"name": "newest:9b"}} | ollama.models
    eventually(lambda: "newest:9b" in models())
    assert models()["able:4b"] == ("local", True, True)
    assert refusing_hub.asked == []


def test_ask_on_a_new_home_uses_the_server_that_it_finds(install, own_model, refusing_hub):
    lists(own_model, "gemma.gguf", owned_by="llamacpp")
    freehold = install("")
    freehold.environment["OLLAMA_HOST"] = own_model.address
    freehold.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{refusing_hub.server_port}"
    assert freehold.run("ask", "Hi").stdout == "Hello from the model.\n"
    assert refusing_hub.asked == []


def test_a_model_that_litellm_passes_on_is_not_the_default_and_has_no_group(tmp_path, own_model):
    routes = {"claude": "anthropic/claude", "own": "ollama/qwen"}
    lists(own_model, *routes)
    own_model.pages["/model/info"] = {
        "data": [{"model_name": n, "litellm_params": {"model": to}} for n, to in routes.items()]
    }
    with closing(InProcess(tmp_path, "")) as freehold:
        admin = freehold.start().user(admin=True)
        added = admin.act(SERVERS, url=own_model.address)
        assert freehold.app.settings.chosen_model.name == "own"
        groups = {model["name"]: model["groups"] for model in added["models"]}
        assert groups == {"claude": [], "own": ["members"]}
        assert offered(admin) & {*routes} == {"own"}
        for name in routes:
            admin.patch(f"/api/admin/models/{name}", json={"groups": ["members"]})
        assert offered(admin) >= {*routes}

        own_model.pages["/model/info"]["data"][1]["litellm_params"]["model"] = "groq/qwen"
        refused = admin.post("/v1/chat/completions", json={"model": "own", "messages": HELLO})
        assert refused.is_error
        assert own_model.requests == []
        assert offered(admin) & {*routes} == {"claude"}


def test_a_home_that_has_the_built_in_model_keeps_it_as_its_default(install, own_model):
    Ollama(own_model).pull("able:4b")
    freehold = install("")
    freehold.environment["OLLAMA_HOST"] = own_model.address
    Choice(name="tiny").save(freehold.home)
    assert "You can use embedded, able:4b" in freehold.run("model", "use", "x", expect=1).stderr
    listed = freehold.run("model", "list").stdout.splitlines()
    assert [row.split()[0] for row in listed if row.rstrip().endswith("default")] == ["embedded"]


def test_the_files_of_an_earlier_release_move_into_the_store(tmp_path, own_model, model):
    with closing(InProcess(tmp_path, f'default_model = "main"\n{table(model)}')) as freehold:
        admin = freehold.start().user(admin=True)
        vault = freehold.app.vault
        freehold.stop()
        settings = {"url": own_model.url, "api": "openai", "model": None, "price": None}
        added = {"name": "old", "settings": settings, "sealed_key": vault.seal("its-key", "old")}
        files = {
            "endpoints/0123.json": json.dumps(added),
            "switches/mode": "desktop",
            "switches/model": "old\nmain",
            "switches/tuning": '{"old": {"top_k": 7, "top_p": null}}',
        }
        for name, text in files.items():
            freehold.write(name, text)
        freehold.start()
        assert [name for name in files if (tmp_path / name).exists()] == []
        assert admin.read("/api/status")["mode"] == "desktop"
        assert admin.ask(script := own_model.script("Hello."))["model"] == "old"
        assert script.requests[0]["top_k"] == 7
        assert own_model.headers[-1]["Authorization"] == "Bearer its-key"

        freehold.stop()
        freehold.configure(f'default_model = "other"\n{table(model, "other")}')
        freehold.start()
        assert admin.read("/api/options")["default_model"] == "other"


def test_the_page_cannot_name_a_program_or_a_path_outside_the_roots(admin):
    def refusal(section, value):
        return error_of(
            admin.put(f"/api/admin/settings/{section}", json={"name": "x", "value": value}), 400
        )

    assert "only in freehold.toml" in refusal("profiles", {"program": "sh"})
    assert "only in freehold.toml" in refusal(
        "profiles", {"engine": "llama-server", "flags": {"a": 1}}
    )
    assert "only in freehold.toml" in refusal("profiles", {"engine": "sglang", "artifact": "a"})
    assert "outside the folders" in refusal("artifacts", {"path": "/srv/weights.gguf"})
