"""Where a model runs is asked of its server, and a cloud model is never the default."""

import json
import threading

import pytest
from aiohttp import web

from freehold.accounts import groups
from freehold.models.relays import litellm_relay, ollama_entry, ollama_relay, relay_by_tag
from tests.support.documents import add
from tests.support.embedder import Embedder
from tests.support.installation import error_of, eventually, table
from tests.support.model import Reply, ScriptedModel
from tests.support.ollama import Ollama

pytestmark = pytest.mark.xdist_group("location")

SECRET = "The spare key is under the heron"
PAID = 'location = "cloud"\nprice = { input = 1.0, output = 2.0 }\ngroups = ["members"]'


@pytest.fixture(scope="module")
def server(keep):
    return keep(ScriptedModel())


@pytest.fixture(scope="module")
def ollama(server):
    ollama = Ollama(server)
    ollama.pull("Helper:latest", remote=True)
    for name in ("swapped:latest", "queued:latest", "wordcloud:latest", "vectors:latest"):
        ollama.pull(name)
    return ollama


@pytest.fixture(scope="module")
def embedder(server):
    return Embedder(server)


@pytest.fixture(scope="module")
def house(install_for_module, server, ollama, embedder):
    return install_for_module(
        table(server, "tagged", 'model = "giant:671b-Cloud"')
        + table(server, "alias", 'model = "helper"\nlocation = "local"')
        + table(server, "queued", "parallel = 1")
        + table(server, "wordcloud")
        + f'{embedder.settings}model = "vectors"\n[rerank]\nenabled = false\n'
        + f'[speech.synthesis]\nurl = "{server.url}"\nmodel = "helper"\nvoices = ["low"]\n'
        + f'[images]\nurl = "{server.url}"\nkind = "openai"\nmodel = "helper"\n'
    ).start()


def leaked(server, *names):
    return [r for r in server.requests if r["model"] in names and SECRET in json.dumps(r)]


def listed(user, path="/api/models"):
    return {model["name"]: model for model in user.read(path)["items"]}


@pytest.mark.parametrize("name", ["tagged", "alias"])
def test_a_relayed_model_is_a_cloud_model_with_a_price(house, server, name):
    user = house.user()
    refused = user.post("/api/chats", json={"model": name, "data_class": "local-only"})
    assert "is a cloud model" in error_of(refused, 403)
    shown = listed(user)[name]
    assert (shown["location"], shown["relayed_to"]) == ("cloud", "ollama.com")
    assert (shown["price"]["output"], shown["price_from"]) == (15, "assumed")
    option = {"name": name, "location": "cloud", "can_think": False, "server": None}
    assert option in user.read("/api/options")["models"]
    script = server.script(Reply("Hi", usage={"prompt_tokens": 1000, "completion_tokens": 100}))
    run = user.ask(script, user.chat(model=name))
    assert [reply["dollars"] for reply in user.ledger(run["id"], "model.replied")] == [0.0045]
    assert script.requests[0]["max_tokens"]


def test_the_caps_count_the_price_that_an_admin_sets(house, server):
    admin, path = house.user(admin=True), "/api/admin/models/alias/price"
    assert admin.put(path, json={"input": 1e6, "output": 1e6}).json()["price_from"] == "page"
    alone = {"model": "alias", "messages": [{"role": "user", "content": SECRET}]}
    assert "cap on cloud models" in error_of(admin.post("/v1/chat/completions", json=alone), 429)
    assert leaked(server, "helper") == []
    assert admin.put(path, json={"input": -1, "output": 1}).status_code == 422
    free = admin.put("/api/admin/models/main/price", json={"input": 1, "output": 1})
    assert "has no price" in error_of(free, 409)
    admin.delete(path).raise_for_status()
    assert listed(admin)["alias"]["price_from"] == "assumed"


def test_a_local_model_stays_local_and_is_shown_once(house, ollama):
    user = house.user()
    chat = user.chat(model="wordcloud", data_class="local-only")
    assert [user.ask("Hello", chat)["state"] for _ in range(2)] == ["done", "done"]
    assert ollama.shown.count("wordcloud") == 1


def test_a_model_that_is_replaced_under_its_name_is_noticed(install, new_database, server, ollama):
    admin = (
        install(extra=table(server, "swapped"), database=new_database()).start().user(admin=True)
    )
    admin.patch("/api/admin/host", json={"default_model": "swapped"}).raise_for_status()
    kept, unpicked = admin.chat(model="swapped", data_class="local-only"), admin.chat()
    assert [admin.ask("Hello", chat)["model"] for chat in (kept, unpicked)] == ["swapped"] * 2

    private = admin.chat(model="swapped")
    ollama.pull("swapped:latest", remote=True)
    moved = admin.ask(SECRET, unpicked)
    assert (moved["state"], moved["model"]) == ("done", "main")
    refused = admin.post(f"/api/chats/{kept}/messages", json={"text": SECRET})
    assert "is a cloud model" in error_of(refused, 403)
    refused = admin.post(f"/api/chats/{private}/messages", json={"text": SECRET})
    assert "pick it again" in error_of(refused, 403)
    assert leaked(server, "swapped") == []
    for path in ("/api/models", "/api/admin/models"):
        models = listed(admin, path)
        assert [name for name in models if models[name]["default"]] == ["main"]
        assert models["swapped"]["preferred"]
    assert any("New chats use main" in n for n in admin.read("/api/status")["notices"])

    ollama.pull("swapped:latest")
    assert listed(admin)["swapped"]["location"] == "local"
    assert admin.ask("Hello again", kept)["state"] == "done"


def test_a_request_that_waits_its_turn_does_not_follow_the_model_to_the_cloud(
    house, server, ollama
):
    user, hold = house.user(), threading.Event()
    first = server.script(Reply("Hm", hold=hold))
    user.say(first, user.chat(model="queued"))
    eventually(lambda: first.requests)
    waiting = user.say(SECRET, user.chat(model="queued", data_class="local-only"))
    eventually(lambda: user.read("/api/models/queued")["calls_waiting"])
    ollama.pull("queued:latest", remote=True)
    hold.set()
    assert "is a cloud model" in user.rest(waiting)["error"]
    assert leaked(server, "queued") == []


def test_an_embedder_that_is_relayed_gets_nothing(house, ollama, embedder):
    user = house.user()
    ollama.pull("vectors:latest", remote=True)
    add(user, "Keys", SECRET)
    assert eventually(lambda: user.read("/api/search", q="heron")["items"])
    assert "runs in the cloud" in user.post("/v1/embeddings", json={"input": SECRET}).text
    assert not [text for text in embedder.texts if "heron" in text]
    ollama.pull("vectors:latest")
    assert user.act("/v1/embeddings", input="Hello")["data"]


def test_speech_and_image_models_that_are_relayed_get_nothing(house, server):
    with house.transaction() as tx:
        groups.put(tx, "artists", ["images", "speech", "library"])
    user, received = house.user("artists"), []
    for path, body in [
        ("/v1/audio/speech", {"model": "default", "voice": "default", "input": SECRET}),
        ("/v1/images/generations", {"prompt": SECRET}),
    ]:
        server.pages[path] = received.append
        assert "runs in the cloud" in user.post(path, json=body).text
    assert received == []


def test_a_cloud_model_is_refused_as_the_default(house, server):
    admin, new = house.user(admin=True), {"name": "new", "url": server.url, "default": True}
    paid = {"location": "cloud", "price": {"input": 1, "output": 1}}
    for reply in (
        admin.post("/api/admin/models", json=new | paid),
        admin.post("/api/admin/models", json=new | {"model": "helper", "location": "local"}),
        admin.patch("/api/admin/host", json={"default_model": "alias"}),
    ):
        assert "cannot be the default" in error_of(reply, 400)
    assert "cannot be the default" in house.run("model", "use", "alias", expect=1).stderr
    assert "relayed to ollama.com" in house.run("model", "list").stdout
    assert "new" not in listed(admin)

    added = admin.act("/api/admin/models", name="new", url=server.url, model="helper")
    assert (added["location"], added["default"]) == ("cloud", False)
    assert listed(admin)["new"]["window"] == 160_000


def test_a_cloud_default_in_the_settings_is_shown_as_for_public_chats(install, model):
    settings = f'default_model = "sky"\n{table(model, "sky", PAID)}{table(model)}'
    user = install(settings).start().user()
    options, models = user.read("/api/options"), listed(user)
    assert user.ask("Hi")["model"] == options["default_model"] == "main"
    assert user.ask("Hi", user.chat(data_class="public"))["model"] == options["public_model"]
    assert [(m["default"], m["preferred"]) for m in models.values()] == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize("status", [500, 404])
def test_nothing_is_sent_to_a_server_that_was_not_ready_at_the_start(own_model, install, status):
    """A proxy can answer 404 for a server that is down."""
    ollama = Ollama(own_model)
    ollama.pull("main:latest", remote=True)
    ollama.failure = status
    user = install(table(own_model)).start().user()
    chat = user.chat(model="main", data_class="local-only")
    assert listed(user)["main"]["location_known"] == (status == 404)
    if status == 500:
        alone = {"model": "main", "messages": [{"role": "user", "content": SECRET}]}
        assert "nothing was sent" in user.post("/v1/chat/completions", json=alone).text
    ollama.failure = None
    reply = user.post(f"/api/chats/{chat}/messages", json={"text": SECRET})
    said = user.rest(reply.json()["run_id"])["error"] if reply.is_success else reply.text
    assert "is a cloud model" in said
    assert own_model.requests == []


def test_litellm_is_asked_and_a_server_that_fails_on_unknown_pages_works(own_model, install, keep):
    own_model.pages["/model/info"] = {
        "data": [
            {
                "model_name": "main",
                "litellm_params": {"model": "anthropic/claude"},
                "model_info": {"input_cost_per_token": 4e-6, "output_cost_per_token": 2e-5},
            }
        ]
    }
    odd = keep(ScriptedModel())
    odd.pages = dict.fromkeys(("/api/tags", "/no-such-page"), lambda _: web.Response(status=500))
    odd.pages["/v1/models"] = {"data": []}
    user = install(table(own_model) + table(odd, "odd")).start().user()
    assert user.ask(SECRET)["model"] == "odd"
    assert own_model.requests == []
    assert listed(user)["main"]["price"] == {"input": 4, "output": 20, "cached": None}


@pytest.mark.parametrize(
    ("name", "is_relayed"),
    [
        ("glm:cloud", True),
        ("gpt-oss:120b-CLOUD ", True),
        ("kimi-cloud", True),
        ("registry.ollama.ai/library/COPY", True),
        ("copy:small", False),
        ("wordcloud", False),
        ("cloud:7b", False),
        ("my-cloud:5000/me/model", False),
    ],
)
def test_ollamas_names(name, is_relayed):
    models = [{"name": "copy:latest", "remote_host": "https://ollama.com:443"}]
    relay = relay_by_tag(name) or ollama_relay(name, ollama_entry(models, name))
    assert bool(relay) == is_relayed


@pytest.mark.parametrize(
    ("parameters", "host"),
    [
        ({"model": "ollama_chat/qwen"}, None),
        ({"model": "openai/qwen", "api_base": "http://192.168.1.4:8000/v1"}, None),
        ({"model": "openai/qwen", "api_base": "http://gpu-box.lan/v1"}, None),
        ({"model": "ollama/glm:cloud", "api_base": "http://localhost:11434"}, "ollama.com"),
        ({"model": "openai/x", "api_base": "https://api.example.com/v1?key=k"}, "api.example.com"),
        ({"model": "openai/gpt"}, "openai"),
    ],
)
def test_litellms_deployments(parameters, host):
    deployments = [
        {"model_name": "mine", "litellm_params": {"model": "ollama/llama"}},
        {"model_name": "mine", "litellm_params": parameters},
        {"model_name": "*", "litellm_params": {"model": "groq/*"}},
    ]
    assert getattr(litellm_relay("mine", deployments), "host", None) == host
    assert litellm_relay("other", deployments).host == "groq"


def test_a_server_that_will_not_say_where_its_model_runs_is_sent_nothing(install, own_model):
    own_model.pages["/model/info"] = lambda body: web.Response(status=403)
    own_model.pages["/v1/models"] = {"data": [{"id": "main"}]}
    run = install(table(own_model)).start().user().ask(SECRET)
    assert "will not say where the model runs" in run["error"]
    assert own_model.requests == []
