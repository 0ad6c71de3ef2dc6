"""The command-line agent lane: a stand-in program, in the real sandbox, behind the real relay."""

import json
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from freehold.accounts import people
from freehold.automation.cli_agents.adapter import FinalResult
from freehold.automation.cli_agents.claude import Claude, Messages
from freehold.automation.cli_agents.codex import Codex, Responses
from freehold.errors import Forbidden
from freehold.ledger import chain
from freehold.monitoring.spans import RunSpans
from tests.support import coding_agent
from tests.support.embedder import searching
from tests.support.installation import OVER, Installation, error_of, eventually, table
from tests.support.model import Reply, use
from tests.support.paid_apis import CACHED, KEY, OUTPUT, PROMPT, PaidApis

pytestmark = pytest.mark.xdist_group("programs")

RELAY = "http://127.0.0.1:3128"


def paid(name, url, api):
    return f"""
        [models.{name}]
        url = "{url}/v1"
        api = "{api}"
        model = "big-one"
        api_key = {{ env = "PAID_KEY" }}
        location = "cloud"
        price = {{ input = 5.0, output = 25.0, cached = 1.0 }}
        max_output = 2000
        groups = ["members"]
    """


@pytest.fixture(scope="module")
def provider(keep):
    return keep(PaidApis())


@pytest.fixture(scope="module")
def lane(keep, tmp_path_factory, model, provider):
    program = tmp_path_factory.mktemp("programs") / "agent"
    program.write_text(f"#!{sys.executable} -IS\n{Path(coding_agent.__file__).read_text()}")
    program.chmod(0o755)
    settings = table(model) + searching(model)
    settings += "[sandbox]\noutput_mib = 1\n"
    settings += paid("for-claude", provider.url, "anthropic")
    settings += paid("for-codex", provider.url, "openai")
    for name, kind, more in (
        ("claude", "claude", 'scopes = ["memory"]\nmax_turns = 4'),
        ("codex", "codex", 'scopes = ["memory"]\nmax_turns = 4'),
        ("plain", "claude", ""),
        ("hasty", "claude", "max_minutes = 0.005"),
        ("brief", "claude", "max_minutes = 0.04"),
    ):
        settings += f'[programs.{name}]\nkind = "{kind}"\nmodel = "for-{kind}"\n{more}\n'
        settings += f'command = ["{program}"]\n'
    installation = keep(Installation(tmp_path_factory.mktemp("home"), settings))
    installation.environment["PAID_KEY"] = KEY
    installation.write("agents/homebody.md", "---\nneeds: {location: local}\n---\nStay.")
    installation.write("agents/hurried.md", "---\nmax_minutes: 0.04\n---\nHurry.")
    return installation.start()


@pytest.fixture(scope="module")
def member(lane):
    return lane.user()


@pytest.fixture
def user(member, provider):
    provider.expect()
    return member


def definition(program, **more):
    return {"title": "Look", "text": "Look around", "cron": "0 3 1 1 *", "program": program} | more


def schedule(user, program, **more):
    return user.act("/api/schedules", **definition(program, **more))["id"]


def tick(user, schedule_id):
    # A run's end is noted a moment after it, and until then its schedule counts as under way.
    def started():
        response = user.post(f"/api/schedules/{schedule_id}/run")
        return response.status_code != 409 and response.json()["run_id"]

    return user.rest(eventually(started))


def approved(user, program):
    return user.decide(tick(user, schedule(user, program)), "approve")


def begin(user, program):
    run = tick(user, schedule(user, program))
    user.act(f"/api/decisions/{run['pending'][0]['id']}", verdict="approve")
    return run["id"]


def bash(command):
    return "Bash", {"command": command}


def change(lane, user, **changes):
    with lane.transaction() as tx:
        people.change(tx, people.named(tx, user.name).id, **changes)


def bills(lane, run_id):
    query = "select open, micros from spending where job = :job and paid order by id"
    return [(bool(is_open), micros) for is_open, micros in lane.sql(query, job=run_id)]


def scratch(lane):
    return list(lane.home.glob("workspaces/+programs/*"))


def is_running(mark):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[:1] == [mark]:
                return True
    return False


def test_only_a_schedule_that_names_a_configured_program_has_the_tool(user, model, provider):
    refused = user.post("/api/schedules", json=definition("other"))
    assert "No command-line agent other" in error_of(refused, 403)

    script = model.script(use("run_program", program="claude", prompt="Hello"), Reply("No"))
    assert user.ask(script)["state"] == "done"
    assert "no tool" in script.results[0]
    assert provider.requests == []


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_it_runs_once_approved_and_each_request_is_billed(lane, user, provider, kind):
    provider.expect(bash("echo kept > note; cat /workspace/note"))
    run = tick(user, schedule(user, kind, data_class="public"))
    [asked] = run["pending"]
    assert (asked["tool"], asked["destinations"]) == ("run_program", ["program"])
    assert f"for-{kind}" in asked["preview"]
    assert "the memory" in asked["preview"]
    assert provider.requests == []

    run = user.decide(run, "approve")
    assert (run["state"], run["answer"]) == ("done", "Done.\nkept\n")
    assert "Look around" in json.dumps(provider.requests[0])
    limit = "max_tokens" if kind == "claude" else "max_output_tokens"
    assert [(sent["model"], sent[limit]) for sent in provider.requests] == [("big-one", 2000)] * 2
    assert bills(lane, run["id"]) == [(False, (PROMPT - CACHED) * 5 + CACHED + OUTPUT * 25)] * 2
    assert (run["usage"]["prompt_tokens"], run["usage"]["output_tokens"]) == (2000, 100)
    assert 'spent_dollars_total{model="(program)"} 0.' in lane.user(admin=True).get("/metrics").text
    with lane.transaction() as tx:
        spans = {span.name: span for span in RunSpans(chain.read(tx, run["id"]), b"").spans}
    assert spans["chat (program)"].attributes["gen_ai.usage.output_tokens"] == 100
    [intent] = user.ledger(run["id"], "call.started")
    labels = intent["labels"]
    assert (intent["effect"], labels["untrusted"]) == ("outward", True)
    assert (labels["data_class"], labels["stores"]) == ("private", ["the memory"])
    assert scratch(lane) == []


@pytest.fixture(scope="module")
def standing(member, provider):
    """For each of two programs, a schedule that has a standing approval."""
    provider.expect()
    schedules = {program: schedule(member, program) for program in ("plain", "codex")}
    for one in schedules.values():
        member.decide(tick(member, one), "approve", standing={"scope": "schedule"})
    return schedules


def test_a_standing_approval_holds_for_its_schedule_alone(user, standing):
    assert tick(user, standing["codex"])["state"] == "done"
    assert user.decide(tick(user, schedule(user, "codex")), "deny")["state"] == "failed"


def test_the_key_is_never_inside_even_if_the_provider_quotes_it(lane, user, provider):
    provider.expect(bash("cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '"), 400)
    run = approved(user, "claude")
    seen = json.dumps(provider.requests[1])
    assert "ANTHROPIC_API_KEY" in seen
    assert KEY not in seen
    assert provider.headers[0]["x-api-key"] == KEY
    assert "It said: API Error: 400" in run["error"]
    assert "Not with the key [key]" in run["error"]
    assert lane.holds(KEY) == []


def test_it_reaches_nothing_but_its_model(user, provider):
    curl, direct = "curl -s -w '%{http_code} ' -o /dev/null -d {}", f"{provider.url}/v1/messages"
    provider.expect(
        bash(
            f"{curl} {direct}; {curl} --noproxy '' {direct}; {curl} --noproxy '' -p {direct};"
            f"{curl} {RELAY}/v1/files; {curl} {RELAY}/api/chats; {curl} {RELAY}/mcp"
        )
    )
    assert approved(user, "plain")["answer"] == "Done.\n000 403 000 403 403 403 "
    assert len(provider.requests) == 2


def test_mcp_has_only_its_scopes_and_nothing_local_only(user, provider):
    user.act("/api/memories", text="The boiler is blue")
    user.act("/api/memories", text="The boiler code is 4711", data_class="local-only")
    assert len(user.read("/api/memories", q="boiler")["items"]) == 2
    provider.expect(
        ("mcp__freehold__recall", {"purpose": "check", "query": "boiler"}),
        ("mcp__freehold__propose_memory", {"text": "The boiler is old"}),
        ("mcp__freehold__list_tasks", {}),
    )
    answer = approved(user, "codex")["answer"]
    assert "The boiler is blue" in answer
    assert "boiler code" not in answer
    assert '"status":"proposed"' in answer
    assert "lacks the scope tasks" in answer


def test_work_that_must_stay_local_is_refused_before_anyone_is_asked(user, provider):
    refused = user.post("/api/schedules", json=definition("claude", data_class="local-only"))
    assert "local-only" in error_of(refused, 400)
    assert "needs a local model" in tick(user, schedule(user, "claude", agent="homebody"))["error"]

    file = user.upload("codes.txt", b"4711", data_class="local-only")
    check = {"tool": "library", "arguments": {"action": "fetch", "id": file["id"]}}
    assert "Denied by policy" in tick(user, schedule(user, "claude", check=check))["error"]
    assert provider.requests == []


def test_a_grant_revoked_during_the_wait_counts(lane, provider):
    provider.expect()
    user = lane.user()
    run = tick(user, schedule(user, "claude"))
    change(lane, user, groups=[])
    assert "for-claude is not granted" in user.decide(run, "approve")["error"]
    assert provider.requests == []


def test_a_cap_stops_it_before_the_request_that_could_pass_it(lane, provider):
    user = lane.user()
    # A request reserves its 2000 of output, 1000 and its bytes, and is settled at 1050.
    change(lane, user, tokens_per_day=5000)
    provider.expect(*[bash("true")] * 3)
    run = approved(user, "claude")
    assert "Your daily quota on cloud models is 5,000 tokens. 2,100 tokens is used" in run["error"]
    assert len(provider.requests) == len(bills(lane, run["id"])) == 2


def test_the_turn_limit_holds_for_a_program_that_ignores_it(user, provider):
    provider.expect(*[bash("true")] * 9)
    assert "its limit of 4 turns (max_turns)" in approved(user, "codex")["error"]
    assert len(provider.requests) == 4


SEARCH = json.dumps({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})


@pytest.mark.parametrize(
    ("program", "step", "error", "requests", "paid_for"),
    [
        ("codex", 400, "It said: API Error: 400", 1, 0),
        ("codex", 501, "6 requests in a row failed. The model for-codex answered 501", 6, 0),
        ("claude", bash("echo Oops >/proc/$PPID/fd/2; kill $PPID"), "and no result. Oops", 1, 1),
        ("claude", bash("yes >/proc/$PPID/fd/1"), "MiB (sandbox.output_mib)", 1, 1),
        ("claude", bash(f"curl -d '{SEARCH}' {RELAY}/v1/messages"), "tool web_search", 1, 1),
    ],
)
def test_a_failure_is_told_plainly(lane, user, provider, program, step, error, requests, paid_for):
    provider.expect(step)
    run = approved(user, program)
    assert run["state"] == "failed"
    assert error in run["error"]
    assert len(provider.requests) == requests
    assert len([micros for _, micros in bills(lane, run["id"]) if micros]) == paid_for
    job = user.read(f"/api/inbox/{run['id']}")["source"]
    assert user.read(f"/api/schedules/{job}")["failures"] == 1


def failures_of(user, run):
    job = user.read(f"/api/inbox/{run['id']}")["source"]
    return user.read(f"/api/schedules/{job}")["failures"]


def ended(user, run_id):
    return eventually(lambda: (run := user.run(run_id))["state"] in OVER and run)


@pytest.mark.parametrize(
    ("program", "fault", "reason"),
    [("codex", 429, "for-codex answered 429"), ("claude", "overloaded", "broke off: Overloaded")],
)
def test_one_that_has_done_nothing_outwaits_its_provider_with_its_approval(
    lane, user, provider, program, fault, reason
):
    provider.expect(fault)
    run = approved(user, program)
    assert reason in run["deferred"]
    assert scratch(lane) == []

    provider.expect(bash("echo once"))
    run = ended(user, run["id"])
    assert run["answer"] == "Done.\nonce\n"
    assert "Say hello." in json.dumps(provider.requests[0])
    assert len(user.ledger(run["id"], "decision.opened")) == 1
    assert failures_of(user, run) == 0


def test_one_that_has_begun_is_kept_waiting_and_never_repeated(user, provider):
    steps = [bash("echo one >> log"), 502]
    provider.expect(*steps)
    run_id = begin(user, "claude")
    assert "answered 502" in eventually(lambda: user.run(run_id)["progress"])["text"]
    provider.steps = steps[0], bash("cat log")
    assert ended(user, run_id)["answer"] == "Done.\n\none\n"
    assert len(user.ledger(run_id, "call.started")) == 1


def test_an_outage_that_outlasts_the_time_limit_is_told_and_not_counted(user, provider):
    provider.expect(bash("true"), 503)
    run = user.decide(tick(user, schedule(user, "brief", agent="hurried")), "approve")
    for said in ("for-claude answered 503", "limit of 0.04 minutes", "part of its work"):
        assert said in run["error"]
    assert len(user.ledger(run["id"], "call.started")) == 1
    assert failures_of(user, run) == 0


def test_the_time_limit_ends_it(lane, user, provider):
    provider.expect(bash("sleep 600"))
    assert "0.005 minutes (max_minutes)" in approved(user, "hasty")["error"]
    assert scratch(lane) == []


def hold(user, provider):
    """Start a run that has a process in the background, and a request in flight."""
    mark = f"mark-{secrets.token_hex(4)}"
    provider.expect(bash(f"(exec -a {mark} sleep 600) &>/dev/null &"), "hang")
    run_id = begin(user, "plain")
    eventually(lambda: len(provider.requests) == 2 and is_running(mark))
    return run_id, mark


def test_stop_ends_it_and_the_request_in_flight_stands_at_its_most(lane, user, provider):
    run_id, mark = hold(user, provider)
    user.post(f"/api/runs/{run_id}/cancel").raise_for_status()
    eventually(lambda: not is_running(mark) and not scratch(lane))
    is_open, micros = bills(lane, run_id)[1]
    assert not is_open
    assert micros > 2000 * 25


def test_after_a_crash_its_outcome_is_unknown_and_it_does_not_run_again(
    lane, user, provider, standing
):
    run_id, mark = hold(user, provider)
    lane.kill()
    eventually(lambda: not is_running(mark))
    assert scratch(lane)
    settings = (lane.home / "freehold.toml").read_text()
    lane.write("freehold.toml", settings.replace('["memory"]', '["memory", "knowledge"]'))
    lane.start()
    run = user.rest(run_id)
    assert [asked["kind"] for asked in run["pending"]] == ["unknown_outcome"]
    assert "installation_unknown_outcomes 1.0" in lane.user(admin=True).get("/metrics").text
    assert scratch(lane) == []
    assert bills(lane, run_id)[1][1] > 2000 * 25
    assert user.decide(run, "skip")["state"] == "failed"
    assert len(provider.requests) == 2

    # The restart also gave one program a new scope, which nobody has approved.
    provider.expect()
    assert tick(user, standing["plain"])["state"] == "done"
    assert tick(user, standing["codex"])["state"] == "waiting"


def vet(wire, **body):
    return wire().sanitize(json.dumps(body).encode(), "big-one", 2000)


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


LINK = "https://pictures.example/one.png"
LINKED = {"type": "image", "source": {"type": "url", "url": LINK}}


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        (Messages, {"mcp_servers": [{"type": "url", "url": LINK}]}),
        (Messages, {"tools": [{"type": "code_execution_20250825"}]}),
        (Messages, {"messages": said({"type": "tool_result", "content": [LINKED]})}),
        (Messages, {"messages": said({"type": "document", "source": {"type": "base64"}})}),
        (Messages, {"system": [{"type": "text", "cache_control": {"ttl": "1h"}}]}),
        (Messages, {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        (Messages, {"messages": [1]}),
        (Responses, {"previous_response_id": "resp_1"}),
        (Responses, {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        (Responses, {"tools": [{"type": "tool_search"}]}),
        (Responses, {"tool_choice": {"type": "image_generation"}}),
        (Responses, {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        (Responses, {"input": [{"id": "msg_1"}]}),
        (Responses, {"input": said({"type": "input_image", "image_url": LINK})}),
        (Responses, {"input": said({"type": "input_file", "file_url": LINK})}),
    ],
)
def test_what_costs_more_than_its_tokens_or_reaches_another_host_is_refused(wire, body):
    with pytest.raises(Forbidden):
        vet(wire, **body)


def test_the_model_and_the_output_are_pinned_and_dearer_options_are_left_out():
    sent = vet(Responses, model="dearer", input="Hi", service_tier="priority", store=True).body
    pinned = {"model": "big-one", "max_output_tokens": 2000, "store": False}
    assert json.loads(sent) == {"input": "Hi"} | pinned
    sent = vet(Messages, model="dearer", max_tokens=10, speed="fast").body
    assert json.loads(sent) == {"model": "big-one", "max_tokens": 10}
    betas = {"anthropic-beta": "context-1m-2025-08-07, effort-2025-11-24"}
    assert Messages().headers(betas, KEY)["anthropic-beta"] == "effort-2025-11-24"


def test_an_image_is_reserved_as_one_and_not_by_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 100_000}}
    size = vet(Messages, messages=said(image)).size
    assert size.images == 1
    assert size.bytes < 200


def test_a_stream_that_breaks_off_has_no_counts():
    wire = Messages()
    wire.read_usage({"type": "message_start", "message": {"usage": {"input_tokens": 9}}})
    wire.read_usage({"type": "message_delta", "usage": {"output_tokens": 3, "input_tokens": None}})
    assert wire.spent is None
    wire.read_usage({"type": "message_stop"})
    assert (wire.spent.prompt_tokens, wire.spent.output_tokens) == (9, 3)


def test_endings_that_the_stand_in_does_not_have():
    assert Claude().ending([{"type": "result", "subtype": "error_max_turns"}]).out_of_turns
    broken = {"type": "result", "subtype": "error_during_execution", "errors": ["No disk"]}
    assert Claude().ending([broken]) == FinalResult("No disk", failed=True)
    retried = [{"type": "error", "message": "Reconnecting"}]
    retried += [{"type": "item.completed", "item": {"type": "agent_message", "text": "Fine"}}]
    assert Codex().ending([*retried, {"type": "turn.completed"}]) == FinalResult("Fine")
    assert Codex().ending(retried).failed
