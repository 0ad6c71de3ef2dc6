"""A model, a store or a tool server that is down is waited for, and the work goes on by itself."""

import asyncio
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
from starlette.responses import RedirectResponse, Response

from freehold.accounts import groups, people
from tests.support.clock import Clock
from tests.support.disk import filled, on_a_small_disk
from tests.support.house import House
from tests.support.installation import OVER, error_of, eventually, table
from tests.support.model import OVERLOADED, Reply, ScriptedModel, call, chunk, shell, use
from tests.support.pauses import without_pauses
from tests.support.postgres import Postgres
from tests.support.serving import Serving, over_http
from tests.support.tasks import REPORT, rested, submit
from tests.support.unattended import schedule, send

YEAR = 365 * 86_400
HASTY = "---\ntools: [shell, ask_user]\nmax_minutes: 0.05\nmax_steps: 2\n---\nHurry."


def reason_of(user, run_id):
    return eventually(lambda: user.run(run_id)["deferred"])


def end_of(user, run_id):
    return eventually(lambda: (run := user.run(run_id))["state"] in OVER and run)


def events_of(freehold, kind="%"):
    return freehold.sql("SELECT count(*) FROM events WHERE type LIKE :kind", kind=kind)[0][0]


def test_all_kinds_of_work_outwait_a_model_across_a_crash(install, own_model, new_database):
    freehold = install(table(own_model) + "[subagents]\nsteps = 2\n", database=new_database())
    freehold.write("agents/hasty.md", HASTY)
    user = freehold.start().user()
    errand = own_model.script("Found it.")
    begun = threading.Event()

    def delegate(request):
        own_model.fault = OVERLOADED
        begun.set()
        return use("delegate", task=errand.text)

    parent = user.say(own_model.script(delegate, "Passed on."))
    assert begun.wait(60)
    task = submit(user, own_model.script(REPORT))
    hasty = user.say(own_model.script(shell("true"), "In time."), user.chat(agent="hasty"))
    item, unwanted = send(user, "Water the ferns"), user.say("Never mind")
    waiting = [parent, task["run_id"], hasty, item, unwanted]
    said = [{"role": "user", "content": "Hi"}]
    at_once = user.post("/v1/chat/completions", json={"model": "supervisor", "messages": said})
    assert "Overloaded" in error_of(at_once, 502)
    for run_id in waiting:
        assert "answered 503: Overloaded" in reason_of(user, run_id)
    assert user.read(f"/api/tasks/{task['id']}")["state"] == "running"
    assert freehold.sql("SELECT 1 FROM runs WHERE state IN ('queued', 'running')") == []

    events, asked = events_of(freehold), len(own_model.requests)
    eventually(lambda: len(own_model.requests) > asked)
    assert own_model.requests[-1]["messages"] == [{"role": "user", "content": "Say hello."}]
    assert events_of(freehold) == events

    user.act(f"/api/runs/{waiting.pop()}/cancel")
    with own_model.stopped():
        freehold.crash()
        eventually(lambda: "cannot be reached" in reason_of(user, hasty))
        own_model.fault = None
    assert [end_of(user, run_id)["error"] for run_id in waiting] == [None] * 4
    assert rested(user, task)["state"] == "ready_for_review"
    assert user.run(user.run(parent)["children"][0])["answer"] == "Found it."
    assert user.run(unwanted)["state"] == "cancelled"


def test_a_long_outage_is_marked_once_and_a_clock_jump_does_no_harm(install, own_model):
    freehold = install(table(own_model))
    freehold.write("agents/hasty.md", HASTY.replace("0.05", "5"))
    clock = Clock(freehold)
    user, hold = freehold.start().user(), threading.Event()

    def overdue():
        return freehold.sql("SELECT 1 FROM events WHERE body LIKE :it", it='%"is_overdue":true%')

    script = own_model.script(Reply(calls=[call("ask_user", question="Tea?")], hold=hold), "Tea.")
    run_id = user.say(script, user.chat(agent="hasty"))
    eventually(lambda: script.requests)
    clock.set(3600)
    hold.set()
    asking = user.rest(run_id)
    with own_model.failing(OVERLOADED):
        assert user.decide(asking, answer="Yes")["deferred"]
        asked = len(own_model.requests)
        eventually(lambda: len(own_model.requests) > asked)
        clock.set(YEAR)
        eventually(lambda: len(own_model.requests) > asked + 1)
        assert overdue() == []

        # The time for which Freehold was off counts, and only the system's clock can tell it.
        clock.set(3600 + 16 * 60)
        freehold.crash()
        eventually(overdue)
        asked = len(own_model.requests)
        freehold.crash()
        eventually(lambda: len(own_model.requests) > asked + 1)
        clock.set(-YEAR)
    assert (end_of(user, run_id)["answer"], len(overdue())) == ("Tea.", 1)


def test_a_request_that_always_fails_on_a_working_server_is_given_up(install, model):
    mailbox = Mailbox()
    with closing(Serving(lambda: mailbox)) as mail:
        settings = f"stall_timeout = 0.05\n{mail_table(mail)}"
        settings += f'[services.logs]\nkind = "loki"\nurl = "{mail.url}"\ngroups = ["members"]\n'
        user = without_pauses(install(extra=settings)).start().user()
        script = model.script(Reply("Hm", hold=threading.Event()))
        assert "nothing more" in end_of(user, user.say(script))["error"]
        assert len(script.requests) == 11

        # Loki takes connections while it starts, and says at one route that it is not ready.
        mailbox.status, mailbox.status_of_probes = 503, 200
        labels = model.script(use("logs__labels"), "Listed.")
        starting = send(user, labels, agent="supervisor")
        reading = model.script(use("mail__read"), "Went on.")
        assert end_of(user, send(user, reading, agent="supervisor"))["answer"] == "Went on."
        assert "HTTP 503" in reading.results[0]
        assert "repeating it will not help" in reading.results[0]
        assert mailbox.requests.count("/read") == 7
        eventually(lambda: mailbox.requests.count("/ready") > 7)
        assert "HTTP 503" in reason_of(user, starting)
        assert mailbox.requests.count("/loki/api/v1/labels") == 1


def test_a_cloud_model_is_waited_for_within_its_cap_and_unattended_work_asks_nobody(
    install, own_model
):
    with closing(ScriptedModel()) as cloud:
        terms = 'location = "cloud"\ngroups = ["members"]\nprice = { input = 0.0, output = 1000.0 }'
        caps = '[cloud]\nescalate_to = ["sky"]\ntask_dollars = 0.15\n'
        freehold = install(
            table(own_model) + table(cloud, "sky", f"{terms}\nmax_output = 100") + caps
        )
        user = freehold.start().user()
        half = Reply(raw=[chunk(content="Half"), {"error": {"message": "GPU fell over"}}])
        with own_model.failing(half), cloud.failing(Reply(refusal=(429, {"error": "Slow down"}))):
            paid, item = user.say("Hi", user.chat(model="sky")), send(user, "Water the ferns")
            assert "Slow down" in reason_of(user, paid)
            assert "GPU fell over" in reason_of(user, item)
        assert [end_of(user, run_id)["error"] for run_id in (paid, item)] == [None, None]
        assert not any("ferns" in str(request) for request in cloud.requests)
        # The reply and the probe before it had four tokens each.
        assert freehold.sql("SELECT sum(micros) FROM spending WHERE paid") == [(8000,)]

        with cloud.failing(OVERLOADED):
            capped = user.say("Hi", user.chat(model="sky"))
            assert "Overloaded" in reason_of(user, capped)
            with freehold.transaction() as tx:
                people.change(tx, people.named(tx, user.name).id, dollars_per_day=0.01)
            asked = len(cloud.requests)
        assert "Your daily quota" in end_of(user, capped)["error"]
        assert cloud.requests[asked:] == []


class Mailbox:
    """A plain HTTP service, which notes each request but for probes."""

    def __init__(self):
        self.status, self.status_of_probes, self.requests = 200, None, []

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            status = self.status_of_probes or self.status
            if scope["method"] != "OPTIONS":
                status = self.status
                self.requests.append(scope["path"])
            await Response("One letter.", status)(scope, receive, send)


def mail_table(served):
    return (
        f'[http.mail]\nurl = "{served.url}"\ngroups = ["members"]\nread_only = ["read"]\n'
        'tools.read = { request = "GET /read", description = "Read." }\n'
        'tools.send = { request = "POST /send", description = "Send." }\n'
    )


def test_calls_outwait_a_tool_server_and_an_approved_one_happens_once(install, model, new_database):
    house, mailbox = House(), Mailbox()
    with (
        closing(Serving(house.streamable_http_app)) as mcp,
        closing(Serving(lambda: mailbox)) as mail,
    ):
        search = f'[research]\nsearxng = "{mail.url}"\n'
        freehold = install(
            extra=over_http("house", mcp) + mail_table(mail) + search, database=new_database()
        )
        user = freehold.start().user()
        sending = model.script(use("mail__send"), REPORT)
        asking = user.rest(submit(user, sending)["run_id"])
        mcp.close()
        mail.close()
        assert "mail cannot be reached" in user.decide(asking, "approve")["deferred"]
        job = schedule(user, model.script("Seen."), check={"tool": "house__read_document"})
        checking = user.act(f"/api/schedules/{job['id']}/run")["run_id"]
        assert "house cannot be reached" in reason_of(user, checking)
        # In a chat the model hears of it first, and waits only if it insists.
        insisting = model.script(use("mail__read"), use("mail__read"), "Read.")
        chatting = user.say(insisting)
        assert "mail cannot be reached" in reason_of(user, chatting)
        assert len(insisting.results) == 1

        # Someone else's work has never seen the list of tools, and so has to look one up.
        other, seeking = freehold.user(), model.script(use("find_tools", query="house"), "Found.")
        searching = model.script(use("web_search", query="ferns"), "Searched.")
        others = [send(other, script, agent="supervisor") for script in (seeking, searching)]
        assert "house cannot be reached" in reason_of(other, others[0])
        assert "SearXNG cannot be reached" in reason_of(other, others[1])

        mailbox.status = 503
        mail.start()
        reading = model.script(use("mail__read"), "Read.")
        item = send(user, reading, agent="supervisor")
        assert "HTTP 503" in reason_of(user, item)
        mailbox.status = 200
        freehold.crash()
        mcp.start()
        for run_id in (asking["id"], checking, chatting, item):
            assert end_of(user, run_id)["error"] is None
        assert [end_of(other, run_id)["error"] for run_id in others] == [None, None]
        assert "house__" in seeking.results[0]
        assert "/search" in mailbox.requests
        assert sending.results == reading.results == ["One letter."]
        assert mailbox.requests.count("/send") == 1
        assert len(user.ledger(asking["id"], "decision.opened")) == 1


def test_a_full_disk_is_waited_out_before_repeats_halt_the_run(install, model, postgres):
    freehold = install(database=postgres.new_database())
    settings = (freehold.home / "freehold.toml").read_text()
    prepare = ["sh", "-c", 'printf %s "$0" > $FREEHOLD_HOME/freehold.toml; exec "$@"', settings]
    freehold.program[:0] = [*on_a_small_disk(freehold.home, 32), *prepare]
    user = freehold.start().user()
    inner = psutil.Process(freehold.process.pid).children()[0]

    def until_it_works(request):
        worked = "saved" in request["messages"][-1]["content"]
        return "Saved." if worked else shell("echo milk > list && echo saved")

    with filled(Path(f"/proc/{inner.pid}/root{freehold.home}")):
        run_id = user.say(model.script(until_it_works))
        assert "disk is full" in reason_of(user, run_id)
    assert end_of(user, run_id)["answer"] == "Saved."


class Detour:
    """A site that holds each visitor until it is told to send them on."""

    def __init__(self, target):
        self.target, self.visits, self.go = target, [], threading.Event()

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.visits.append(scope["path"])
            while not self.go.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            await RedirectResponse(self.target + scope["path"])(scope, receive, send)


def test_without_its_database_a_process_reaches_no_site_and_uses_up_no_time(
    install, model, outside
):
    detour, hold = Detour(outside.url), threading.Event()
    with closing(Postgres()) as server, closing(Serving(lambda: detour)) as site:
        settings = "[cluster]\nlease_seconds = 3\n[browser]\nload_seconds = 60\n"
        freehold = install(extra=settings, database=server.new_database())
        freehold.write("agents/hasty.md", HASTY)
        freehold.write("agents/surfer.md", "---\ntools: [browser, fetch]\n---\nBrowse.")
        with freehold.transaction() as tx:
            groups.put(tx, "surfers", ["browser"])
        user = freehold.start().user("members", "surfers")
        visits = [
            use("browser", action="navigate", url=f"{site.url}/browsed"),
            use("fetch", url=f"{site.url}/fetched"),
        ]
        surfing = []
        for visit in visits:
            surfing.append(user.say(model.script(visit, "Seen."), user.chat(agent="surfer")))
            eventually(lambda: len(detour.visits) == len(surfing))
        script = model.script(Reply(calls=[call("ask_user", question="Tea?")], hold=hold), "Tea.")
        hasty = user.say(script, user.chat(agent="hasty"))
        eventually(lambda: script.requests)

        server.stop()
        hold.set()
        time.sleep(3.5)  # Both the lease and the agent's time limit are shorter.
        detour.go.set()
        time.sleep(1)
        assert outside.hits == {}
        server.start()
        eventually(lambda: outside.hits.keys() >= {"browsed", "fetched"})
        assert [end_of(user, run_id)["answer"] for run_id in surfing] == ["Seen."] * 2
        assert user.decide(user.rest(hasty), answer="Yes")["answer"] == "Tea."


def test_a_read_that_crashes_freehold_every_time_is_given_up(install, model):
    detour = Detour("")
    with closing(Serving(lambda: detour)) as site:
        freehold = install(extra=mail_table(site)).start()
        user = freehold.user()
        run_id = user.say(model.script(use("mail__read")))
        for crashes in range(4):
            eventually(lambda crashes=crashes: len(detour.visits) > crashes)
            freehold.crash()
        assert "crashed 3 times" in end_of(user, run_id)["error"]
        detour.go.set()
