"""Two servers and a worker, each with a home of its own. A lone run goes to the worker."""

import secrets
import shutil
import signal
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from freehold.accounts import groups
from tests.support.house import House
from tests.support.installation import Installation, error_of, eventually, table
from tests.support.model import Reply, ScriptedModel, call, calls, shell, use
from tests.support.seaweed import ENVIRONMENT, bucket_table
from tests.support.serving import Serving, over_http
from tests.support.shop import Shop
from tests.support.tasks import REPORT, rested, submit
from tests.support.unattended import ended, schedule

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def narrow(keep):
    return keep(ScriptedModel())


@pytest.fixture(scope="module")
def site(keep, tmp_path_factory, model, narrow, postgres, seaweed):
    house = keep(Serving(House(legacy=True).streamable_http_app))
    settings = table(model) + table(narrow, "narrow", "parallel = 1") + over_http("house", house)
    settings += "[cluster]\nlease_seconds = 10\ndrain_seconds = 60\n[tasks]\nslots = 1\n"
    settings += bucket_table("s3", seaweed.url, "household")
    site = keep(Installation(tmp_path_factory.mktemp("home"), settings, postgres.new_database()))
    # As in a container, the first home is given its secret too.
    site.environment |= ENVIRONMENT | {"FREEHOLD_MACHINE_SECRET": secrets.token_hex(32)}
    site.write("agents/surfer.md", "---\ntools: [browser]\n---\nBrowse.")
    with site.transaction() as tx:
        groups.put(tx, "surfers", ["browser"])
    site.worker = site.start().another("worker").start()
    site.stop()  # The worker then leads.
    eventually(lambda: site.sql("SELECT 1 FROM pins WHERE name = 'automation'"))
    site.second = site.start().another("serve").start()
    return site


@pytest.fixture
def people(site, model):
    """One person at each server."""
    # Without polls only a wake-up delivers a run, so a test knows where it goes.
    site.sql("UPDATE dbos.queues SET polling_interval_sec = 3600")
    one = site.user("members", "surfers", admin=True, kind="terminal")
    other = site.second.client(one.key, one.name)

    def reaches_the_worker(user):
        claimed = user.ledger(user.ask(model.script("Here."))["id"], "run.claimed")[0]
        return site.sql("SELECT 1 FROM nodes WHERE id = :node AND role = 'worker'", **claimed)

    eventually(lambda: reaches_the_worker(one) and reaches_the_worker(other))
    idle(site)
    return one, other


def idle(site):
    unfinished = "SELECT 1 FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
    eventually(lambda: not site.sql(unfinished))


def holder(site, run_id):
    query = """SELECT role FROM dbos.workflow_status JOIN nodes ON id = executor_id
        WHERE status = 'PENDING' AND starts_with(workflow_uuid, :run)"""
    return eventually(lambda: site.sql(query, run=run_id))[0].role


def start(site, process):
    """Start a process again, and wait until the others know of it and it no longer polls."""
    process.start()
    site.sql("UPDATE dbos.queues SET polling_interval_sec = 3600")
    time.sleep(1.5)  # A heartbeat, and a last poll.


@contextmanager
def without_the_worker(site):
    """Meanwhile a run stays in the server that it was sent to."""
    site.worker.stop()
    time.sleep(1.5)  # A heartbeat.
    yield
    start(site, site.worker)


def text_until(events, ending):
    text = ""
    for name, data, _ in events:
        text += data["text"] if name == "token" else ""
        if text.endswith(ending):
            return text
    raise AssertionError(text)


def test_tokens_stop_and_decisions_cross_between_processes(site, people, model, outside):
    one, other = people
    long = "word " * 3000 + "ünd so on"
    script = model.script(Reply(long, hold=threading.Event()))
    run_id = one.say(script)
    assert holder(site, run_id) == "worker"
    assert text_until(other.events(run_id), "so on") == long
    start(site, late := site.another("serve"))  # It was not there when the text went by.
    assert text_until(late.client(one.key).events(run_id), "so on") == long
    late.stop()

    other.act(f"/api/runs/{run_id}/cancel")
    assert script.abandoned.wait(60)
    assert one.ledger(run_id, "run.ended")[0]["partial"] == long

    run = one.ask(model.script(calls(outside.reach("once")), "Done."))
    following = one.events(run["id"])
    next(following)
    assert other.decide(run, "approve")["answer"] == text_until(following, "Done.")
    following.close()
    assert outside.hits == {"once": 1}
    assert "This is a worker" in error_of(httpx.get(f"{site.worker.url}/api/chats"), 404)


def test_a_paused_worker_loses_its_runs_and_its_lead(site, people, model, outside):
    one, other = people
    effect = outside.reach("sent", "; touch began; sleep 500")
    after = shell("echo newer > state; cat kept")
    cut_script = model.script(shell("echo saved > kept"), calls(effect), after, "Done.")
    cut = one.ask(cut_script)
    one.act(f"/api/decisions/{cut['pending'][0]['id']}", verdict="approve")
    eventually((site.worker.workspace(cut) / "began").exists)
    hold = threading.Event()
    replies = iter(
        [Reply(calls=[call("shell", command="touch stale")], hold=hold), "From the new."]
    )
    script = model.script(lambda request: next(replies))
    run = one.run(one.say(script))
    assert holder(site, cut["id"]) == holder(site, run["id"]) == "worker"
    eventually(lambda: script.requests)

    site.worker.process.send_signal(signal.SIGSTOP)
    hold.set()
    job_script, soon = model.script("Ticked."), datetime.now(UTC) + timedelta(seconds=3)
    job = schedule(other, job_script, cron=None, at=soon.isoformat())
    assert one.rest(run["id"])["answer"] == "From the new."
    unknown = other.rest(cut["id"])["pending"][0]
    assert unknown["kind"] == "unknown_outcome"
    assert "may still land" in unknown["reason"]
    item = eventually(lambda: one.read("/api/inbox", source=job["id"])["items"])[0]
    assert ended(one, item["id"])["state"] == "reported"

    assert other.decide(other.run(cut["id"]), "happened")["answer"] == "Done."
    assert "saved" in cut_script.results[-1]
    (site.worker.workspace(cut) / "state").write_text("from the paused worker's command")

    counted = "SELECT count(*) FROM events WHERE run_id IN (:a, :b)"
    before = site.sql(counted, a=run["id"], b=cut["id"])
    site.worker.process.send_signal(signal.SIGCONT)
    assert site.worker.process.wait(60) == 1
    assert "taken over its runs" in site.worker.output
    assert site.sql(counted, a=run["id"], b=cut["id"]) == before
    assert not (site.worker.workspace(run) / "stale").exists()
    assert len(job_script.requests) == 1
    start(site, site.worker)
    one.ask(reading := model.script(shell("cat state"), "Read."), cut["chat_id"])
    assert "newer" in reading.results[-1]


def test_a_run_goes_to_its_command_and_stop_reaches_it(site, people, model):
    one, other = people
    waiting = "until [ -e go ]; do sleep 0.1; done; echo woke"
    first = model.script(
        shell(waiting, wait=0), shell("exec 9> held; flock 9; sleep 500", wait=0), "Begun."
    )
    with without_the_worker(site):
        run = one.ask(first)
    (site.workspace(run) / "go").touch()
    command_id = first.results[0].split()[3].rstrip(":")
    second = model.script(calls(call("check_command", id=command_id, wait=50)), "Seen.")
    later = other.ask(second, run["chat_id"])
    assert "woke" in second.results[-1]
    assert len({claim["node"] for claim in other.ledger(later["id"], "run.claimed")}) == 2

    third = model.script(shell("flock held echo free", wait=50), "Seen.")
    asking = one.say(third, run["chat_id"])
    other.act(f"/api/runs/{run['id']}/cancel")
    assert one.rest(asking)["answer"] == "Seen."
    assert "free" in third.results[-1]


def test_a_run_goes_to_its_browser_and_to_the_server_that_asked_it(site, people, model, keep):
    one, other = people
    shop, chat = keep(Shop()), one.chat(agent="surfer")
    opening = model.script(use("browser", action="navigate", url=f"{shop.url}/news"), "Open.")
    booking = model.script(use("house__book"), "Booked.")
    with without_the_worker(site):
        one.ask(f"{opening.text} {shop.url}/news", chat)
        asking = one.decide(one.ask(booking), "approve")

    looking = model.script(use("browser", action="snapshot"), "Seen.")
    other.ask(looking, chat)
    other.decide(asking, answer={"guests": 4})
    assert "All is well" in looking.results[-1]
    assert booking.results == ["Booked for 4, window True."]

    (tab,) = other.read("/api/browser")["tabs"]
    assert one.put("/api/browser/hold").is_success
    assert other.get("/api/browser/screen", params={"tab": tab["id"]}).content[:2] == b"\xff\xd8"
    assert "no tab" in error_of(other.get("/api/browser/screen", params={"tab": 1 << 70}), 404)
    profile = "SELECT 1 FROM saved_workspaces WHERE name LIKE '%browser' AND manifest IS NOT NULL"
    eventually(lambda: site.sql(profile))
    assert other.delete("/api/browser").is_success
    assert not site.sql(profile)


def test_slots_and_rates_hold_for_all_processes_together(site, people, model, narrow):
    one, other = people
    hold = threading.Event()
    script = narrow.script(Reply("Narrow.", hold=hold))
    with without_the_worker(site):
        runs = [user.say(script, user.chat(model="narrow")) for user in (one, other)]
        eventually(lambda: len(site.sql("SELECT 1 FROM turns")) == 2)
    runs.append(one.say(script, one.chat(model="narrow")))
    eventually(lambda: len(site.sql("SELECT DISTINCT node_id FROM turns")) == 3 and script.requests)
    assert len(script.requests) == 1
    hold.set()
    assert [one.rest(run_id)["answer"] for run_id in runs] == ["Narrow."] * 3

    hold = threading.Event()
    task = submit(one, model.script(Reply(calls=REPORT.calls, hold=hold)), review=False)
    assert "slots are taken" in error_of(other.post("/api/tasks", json={"objective": "x"}), 429)
    hold.set()
    assert rested(other, task)["state"] == "ready_for_review"

    wrong = {"name": "nobody", "password": "not this one"}
    tries = [httpx.post(f"{s.url}/api/sign-in", json=wrong) for s in (site, site.second) * 6]
    assert [reply.status_code for reply in tries] == [401] * 10 + [429] * 2


def test_what_an_admin_changes_on_one_server_holds_on_all(site, people, model, own_model):
    one, other = people
    assert one.put("/api/admin/agents/poet", json={"text": "---\n---\nRhyme."}).is_success
    one.act("/api/admin/models", name="added", url=own_model.url)
    script = own_model.script("In verse.")
    assert other.ask(script, other.chat(agent="poet", model="added"))["answer"] == "In verse."
    assert "Rhyme." in script.requests[0]["messages"][0]["content"]
    assert other.delete("/api/admin/models/added").is_success
    assert "no model added" in error_of(one.post("/api/chats", json={"model": "added"}), 404)


def test_a_worker_that_is_told_to_stop_finishes_its_step_and_hands_on(site, people, model, outside):
    one = people[0]
    effect = outside.reach("sent", "; touch began; until [ -e go ]; do sleep 0.1; done")
    run = one.ask(model.script(calls(effect), "Done."))
    one.act(f"/api/decisions/{run['pending'][0]['id']}", verdict="approve")
    eventually((site.worker.workspace(run) / "began").exists)
    assert holder(site, run["id"]) == "worker"
    site.worker.process.send_signal(signal.SIGTERM)
    eventually(lambda: httpx.get(f"{site.worker.url}/healthz").status_code == 503)
    assert one.ask(model.script("Elsewhere."))["answer"] == "Elsewhere."

    (site.worker.workspace(run) / "go").touch()
    assert site.worker.process.wait(60) == 0
    assert one.rest(run["id"])["answer"] == "Done."
    assert [call["status"] for call in one.ledger(run["id"], "call.finished")] == ["ok"]
    assert len(one.ledger(run["id"], "run.released")) == 1
    listed = one.read(f"/api/chats/{run['chat_id']}/workspace")["items"]
    assert [entry["name"] for entry in listed] == ["began", "go"]
    start(site, site.worker)


def test_a_run_that_waits_for_a_dead_process_goes_to_another(site, people, model):
    one = people[0]
    site.worker.process.send_signal(signal.SIGSTOP)
    run_id = one.say(model.script("Seen."))
    site.sql(
        """UPDATE dbos.workflow_status SET queue_name = 'node-' || nodes.id FROM nodes
        WHERE role = 'worker' AND starts_with(workflow_uuid, :run)""",
        run=run_id,
    )
    site.worker.kill()
    assert one.rest(run_id)["answer"] == "Seen."
    start(site, site.worker)


def test_a_stream_at_v1_outlasts_a_drain_and_never_repeats_its_text(site, people, model):
    def stream(user, hold):
        script = model.script(Reply("Said once.", hold=hold))
        messages = [{"role": "user", "content": script.text}]
        body = {"model": "supervisor", "stream": True, "messages": messages}
        with user.stream("POST", "/v1/chat/completions", json=body) as reply:
            yield from reply.iter_lines()

    lines = stream(people[1], hold := threading.Event())
    assert any("once." in line for line in lines)
    site.second.process.send_signal(signal.SIGTERM)
    eventually(lambda: httpx.get(f"{site.second.url}/healthz").status_code == 503)
    hold.set()
    assert "data: [DONE]" in list(lines)
    assert site.second.process.wait(60) == 0
    start(site, site.second)

    idle(site)
    lines = stream(people[0], hold := threading.Event())
    assert any("once." in line for line in lines)
    site.worker.crash()
    rest = "".join(lines)
    hold.set()
    assert "cut off" in rest
    assert "Said" not in rest


def test_a_copy_of_a_home_and_a_worker_without_postgres_are_refused(site, install):
    clone = site.another("worker")
    shutil.copytree(site.worker.home / "machine", clone.home / "machine")
    assert "this one is a copy" in clone.run("worker", "--port", "0", expect=1).stderr
    assert "needs PostgreSQL" in install().run("worker", "--port", "0", expect=1).stderr
    assert site.run("ask", "Hello").stdout == "Hello from the model.\n"
