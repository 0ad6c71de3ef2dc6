"""The example home, as it is but for its addresses."""

import hashlib
import hmac
import json
import re
import shutil
import time
from ast import literal_eval
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from freehold.accounts import people, tokens
from freehold.store.migrate import open_database
from freehold.vault import INSTALLATION, Vault
from tests.support import services
from tests.support.installation import Installation, eventually
from tests.support.model import call, calls, use
from tests.support.prometheus import Prometheus
from tests.support.services import PASSWORD, advisory, entity, event

pytestmark = pytest.mark.xdist_group("homelab")

EXAMPLE = Path(__file__).parents[2] / "examples/homelab"
AGENTS = sorted(path.stem for path in EXAMPLE.glob("agents/*.md"))
HISTORY = {
    'up{job="node"}': [1],
    'smartctl_device_smart_status{device="sda"}': [0],
    'probe_success{instance="https://shop.example/"}': [1],
    'DCGM_FI_DEV_GPU_TEMP{gpu="0"}': [61],
}
NOTES = {
    "notes/Homelab/Audit.md": "lab/site: go.mod",
    "notes/Homelab/Workarounds.md": "Pinned: https://github.com/lab/proxy/issues/7",
    "notes/House/Boiler.md": "- [ ] 2020-01-01 service the boiler, see [[Manual]]",
    "health/2031-05.md": "- 2031-05-01 weight 70 kg\n",
}
REPO = {"owner": "lab", "repo": "site"}
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle r="1"/></svg>'

#: For each agent, its calls, each with what its result must hold.
JOBS = {
    "supervisor": [(call("home__states", search="hall"), "light.hall")],
    "investigator": [(call("metrics__query_range", query="up"), "last 1")],
    "researcher": [(call("notes__search", query="boiler"), "House/Boiler.md")],
    "errand-runner": [
        (call("gitea__comment", **REPO, number="3", body="Safe."), "POST /api/v1/repos/lab/site/is")
    ],
    "engineer": [
        (call("metrics__query", query="up == 0"), "No series."),
        (call("logs__labels", name="job"), "kernel"),
    ],
    "storage-operator": [
        (call("metrics__query", query="smartctl_device_smart_status == 0"), "sda"),
        (call("logs__search", query='{job="kernel"} |= "I/O error"'), "dev sda"),
    ],
    "network-operator": [
        (call("metrics__find_metrics", search="probe"), "probe_success"),
        (call("metrics__query", query='probe_success{instance="https://shop.example/"}'), "} 1"),
    ],
    "observability-operator": [(call("metrics__query", query="count(up)"), "{} 1")],
    "ml-operator": [(call("metrics__query", query="DCGM_FI_DEV_GPU_TEMP"), "} 61")],
    "smart-home-operator": [(call("home__states", state="unavailable"), "sensor.shed")],
    "security": [
        (call("cameras__events", hours=48), "id visit"),
        (call("cameras__snapshot", id="visit"), "An image follows"),
    ],
    "auditor": [
        (call("notes__read", path="Homelab/Audit.md"), "go.mod"),
        (call("gitea__get_file", **REPO, path="go.mod"), "/raw/go.mod"),
        (call("osv__query_batch", ecosystem="Go", packages=["go.example/pad@1.0"]), "GO-1"),
    ],
    "artist": [
        (call("write_file", path="dot.svg", content=SVG), "dot.svg"),
        (call("library", action="publish", path="dot.svg"), "Published"),
    ],
    "property-coordinator": [(call("notes__todos", folder="House"), "service the boiler")],
    "health-tracker": [(call("health__read", path="2031-05.md"), "70 kg")],
    "doc-writer": [
        (call("gitea__get_commit_diff", **REPO, sha="abc"), "/git/commits/abc.diff"),
        (call("write_file", path="docs.diff", content="-80\n+8080\n"), "docs.diff"),
        (call("library", action="publish", path="docs.diff"), "Published"),
    ],
    "vault-keeper": [(call("notes__dead_links"), "[[Manual]]")],
    "dependency-triager": [
        (call("gitea__get_open_pulls"), "type=pulls"),
        (call("gitea__get_pull_diff", **REPO, number="3"), "/pulls/3.diff"),
    ],
    "upstream-watcher": [
        (call("notes__read", path="Homelab/Workarounds.md"), "issues/7"),
        (call("github__get_issue", owner="lab", repo="proxy", number="7"), "/lab/proxy/issues/7"),
    ],
    "cost-commentator": [(call("activity", hours=168), "tokens")],
}


class Echo(services.StandIn):
    """For the servers whose tools are single requests, and for outputs."""

    routes = (("GET /{path:path}", "echo"), ("POST /{path:path}", "echo"))

    def echo(self, request, path):
        return {"id": 1, "asked": f"{request.method} /{path}?{request.url.query}"}


@pytest.fixture(scope="module")
def lab(keep, model, tmp_path_factory):
    files, home = tmp_path_factory.mktemp("srv"), tmp_path_factory.mktemp("home")
    for name, text in NOTES.items():
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_text(text)
    metrics, echo = keep(Prometheus(tmp_path_factory.mktemp("prometheus"), HISTORY)), keep(Echo())
    house = keep(
        services.HomeAssistant([entity("light.hall", "off"), entity("sensor.shed", "unavailable")])
    )
    hosts = {
        "gpu": model.address,
        "prometheus": metrics.url,
        "homeassistant": house.url,
        "loki": keep(services.Loki([(5, {"job": "kernel"}, "I/O error, dev sda")])).url,
        "frigate": keep(services.Frigate([event("visit", time.time() - 9e4)], guarded=True)).url,
    }
    osv = keep(services.Osv([advisory("GO-1", "go.example/pad", "2.0", "Go")]))
    shutil.copytree(EXAMPLE, home, dirs_exist_ok=True)
    settings = re.sub(
        r'(?m)(?<=^url = ")https?://(\w+)[\w.:]+',
        lambda found: hosts.get(found[1], echo.url),
        (home / "freehold.toml").read_text(),
    )
    settings = settings.replace('kind = "osv"', f'kind = "osv"\nurl = "{osv.url}"')
    freehold = keep(Installation(home, settings.replace('"/srv/', f'"{files}/')))
    with open_database(home, None) as database, database.writing() as tx:
        vault = Vault(home, database, None)
        for name in re.findall(r'stored = "(.*?)"', settings):
            mail = echo.url.replace("http", "json")
            vault.store(tx, INSTALLATION, name, mail if name == "mail" else PASSWORD)
        account = people.add(tx, "admin", admin=True, groups=["members", "health"])
        key = tokens.issue(tx, "key", account.id)
    admin = freehold.start().client(key)
    return SimpleNamespace(freehold=freehold, admin=admin, house=house, metrics=metrics)


def send(lab, text, **more):
    return lab.admin.rest(lab.admin.act("/api/inbox", text=text, **more)["run_id"])


def test_it_loads_with_nothing_missing(lab):
    agents = lab.admin.read("/api/admin/agents")["items"]
    assert sorted(agent["name"] for agent in agents if agent["own_file"]) == AGENTS
    assert [agent for agent in agents if agent["missing"]] == []
    notices = lab.admin.read("/api/status")["notices"]
    assert [notice for notice in notices if "bubblewrap" not in notice] == []
    assert {server["state"] for server in lab.admin.read("/api/tool-servers")["items"]} == {"ready"}
    files = {path.name for path in EXAMPLE.glob("schedules/*")}
    # They are read in the background, one after another.
    eventually(lambda: {one["file"] for one in lab.admin.read("/api/schedules")["items"]} == files)


def test_the_readme_names_every_agent_and_secret():
    readme, settings = ((EXAMPLE / name).read_text() for name in ("README.md", "freehold.toml"))
    assert [name for name in AGENTS if f"`{name}`" not in readme] == []
    listed = re.search("for name in (.*);", readme)[1].split()
    assert sorted(listed) == sorted(re.findall(r'stored = "(.*?)"', settings))


def test_only_the_errand_runner_can_write(lab):
    tools = [tool for one in lab.admin.read("/api/tool-servers")["items"] for tool in one["tools"]]
    writes = [tool["name"] for tool in tools if tool["effect"] != "read"]
    holders = {
        (agent["name"], agent["data_class"])
        for agent in lab.admin.read("/api/admin/agents")["items"]
        if any(fnmatchcase(name, pattern) for name in writes for pattern in agent["tools"])
    }
    assert holders == {("errand-runner", "local-only")}


def test_instructions_name_only_their_agents_tools_and_valid_queries(lab):
    queries = []
    for name in AGENTS:
        _, front, text = (EXAMPLE / f"agents/{name}.md").read_text().split("---\n")
        patterns = yaml.safe_load(front)["tools"]
        for tool in re.findall(r"\w+__\w+", text):
            assert any(fnmatchcase(tool, pattern) for pattern in patterns), (name, tool)
        queries += re.findall("`(.*?)`", text)
    reply = lab.metrics.get("query", query=" or ".join(f"({query})" for query in queries))
    assert reply.status_code == 200, reply.text


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_completes_a_job_with_its_tools(lab, model, agent):
    script = model.script(calls(*(wanted for wanted, _ in JOBS[agent])), "Here is the report.")
    run = send(lab, script.text, agent=agent)
    if agent == "errand-runner":
        run = lab.admin.decide(run, "approve")
    assert run["state"] == "done", run
    item = lab.admin.read(f"/api/inbox/{run['id']}")
    assert (item["agent"], item["report"]) == (agent, "Here is the report.")
    assert [found["status"] for found in item["evidence"]] == ["ok"] * len(JOBS[agent])
    for (_, expected), result in zip(JOBS[agent], script.results, strict=True):
        assert expected in result
    # A small model does better with tools that it need not look up. Those of `health` it must.
    declared = {tool["function"]["name"] for tool in script.requests[0]["tools"]}
    assert {name for (name, _), _ in JOBS[agent]} - declared <= {"health__read"}


def test_an_operator_changes_things_only_through_the_errand_runner(lab, model):
    turn_on = use("home__call_service", service="light.turn_on", entity="light.hall")
    hand_over = use("hand_over", agent="errand-runner", reason="Turn on light.hall.")
    script = model.script(turn_on, hand_over, turn_on, "It is on.")
    waiting = send(lab, f"Put the hall light on. {script.text}")
    assert "There is no tool named" in script.results[0]
    assert (waiting["labels"]["data_class"], lab.house.done) == ("local-only", [])
    assert lab.admin.decide(waiting, "approve")["answer"] == "It is on."
    assert lab.house.done == [("light.turn_on", {"entity_id": "light.hall"})]


def test_a_check_wakes_the_model_only_where_something_drifted(lab):
    states = {}
    for schedule in lab.admin.read("/api/schedules")["items"]:
        if schedule["definition"]["check"]:
            run = lab.admin.rest(lab.admin.act(f"/api/schedules/{schedule['id']}/run")["run_id"])
            states[Path(schedule["file"]).stem] = lab.admin.read(f"/api/inbox/{run['id']}")["state"]
    idle = ("network-sweep", "observability-sweep", "ml-sweep", "night-watch")
    woken = ("storage-sweep", "dead-links", "old-todos", "dependency-pulls")
    assert states == dict.fromkeys(idle, "idle") | dict.fromkeys(woken, "reported")


def test_a_signed_push_reaches_the_doc_writer(lab):
    body = b'{"ref": "refs/heads/main"}'
    signed = {
        "X-Hub-Signature-256": "sha256="
        + hmac.new(PASSWORD.encode(), body, hashlib.sha256).hexdigest()
    }
    reply = lab.admin.post("/hooks/webhooks/commits", content=body, headers=signed)
    run = lab.admin.rest(reply.json()["run_id"])
    assert (run["agent"], run["state"]) == ("doc-writer", "done")


def render(template, **variables):
    jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    jinja.filters["to_json"] = lambda value: json.dumps(value, ensure_ascii=False)
    return jinja.from_string(template).render(variables).strip()


def native(text):
    """Home Assistant reads an action's rendered data as a literal where it can."""
    with suppress(ValueError, SyntaxError):
        return literal_eval(text)
    return text


def test_the_voice_recipe_carries_any_speech_once_and_speaks_the_answer(lab, model):
    key = lab.admin.act("/api/keys", name="voice", scopes=["inbox"])["key"]
    written = (EXAMPLE / "home-assistant.yaml").read_text()
    recipe = yaml.safe_load(written.replace("!secret freehold_authorization", f"Bearer {key}"))
    command, (ask, answer) = recipe["rest_command"]["freehold"], recipe["automation"][0]["actions"]

    def speak(speech, context):
        trigger = {"slots": {"request": speech}, "device_id": None}
        known = {"trigger": trigger, "context": {"id": context}}
        data = {name: native(render(value, **known)) for name, value in ask["data"].items()}
        headers = {name: render(value, **data) for name, value in command["headers"].items()}
        reply = httpx.request(
            command["method"],
            command["url"].replace("https://freehold.home.arpa", lab.freehold.url),
            headers=headers | {"Content-Type": command["content_type"]},
            content=render(command["payload"], **data).encode(),
            timeout=60,
            verify=False,
        )
        assert reply.status_code == 200, reply.text
        return {"status": reply.status_code, "content": reply.json()}

    script = model.script("The **Küche** light is off.")
    speech = f'is the "Küche" light\'s {{lamp}} on \\ 灯? {script.text}'
    first = speak(speech, "01A")
    lab.admin.rest(first["content"]["run_id"])
    again, say = speak(speech, "01A"), answer["set_conversation_response"]
    assert again["content"]["run_id"] == first["content"]["run_id"]
    (request,) = script.requests
    assert speech in request["messages"][-1]["content"]
    assert render(say, reply=again) == "The Küche light is off."
    assert render(say) == render(say, reply={"status": 401}) == "Freehold did not answer."
    assert speak("42", "01B")["content"]["run_id"] != first["content"]["run_id"]
