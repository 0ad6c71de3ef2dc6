"""What an owner is told, and what stops or goes on, when things change under unattended work."""

import asyncio
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from freehold.accounts import people, tokens
from freehold.automation.outbox import Outbox
from freehold.automation.reports import Reports
from freehold.ledger.chain import Ledger
from freehold.ledger.events import RunWaiting
from freehold.runs.journal import Journal
from freehold.runs.live import Live
from freehold.server.requests import COOKIE
from freehold.settings import load_settings
from tests.support.installation import PROGRAM, Installation, error_of, eventually, table
from tests.support.model import Reply, ScriptedModel, calls, shell, use
from tests.support.monitoring import press
from tests.support.tasks import rested, steer, submit
from tests.support.unattended import (
    Phone,
    account,
    alert,
    begun,
    ended,
    fire,
    items_of,
    make_due,
    now_of,
    reachable,
    run_once,
    schedule,
    send,
)

pytestmark = pytest.mark.xdist_group("notices")

BAD_REQUEST = Reply(refusal=(400, {"error": {"message": "Out of order."}}))
YEAR = 366 * 86_400
SETTINGS = """
[alerts]
gather_seconds = 0
routes = [{ labels = { job = "zfs" }, agent = "storage" }]
"""
TYPED_RULE = """@id("what-i-typed")
@waives("outward")
permit (principal, action, resource == Tool::"shell") when { context.typed.contains("command") };
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, model, new_database):
    with closing(ScriptedModel()) as server:
        phone, home = Phone(server), tmp_path_factory.mktemp("home")
        with closing(Installation(home, database=new_database())) as freehold:
            reachable(freehold, table(model) + SETTINGS + phone.table)
            freehold.write("agents/storage.md", "---\ntools: [shell]\n---\nMind the disks.")
            freehold.write("policies/typed.cedar", TYPED_RULE)
            owner = account(freehold.start(), "owner", admin=True)
            yield SimpleNamespace(freehold=freehold, phone=phone, owner=owner)


def settled_deliveries(user):
    def settled():
        sent = user.read("/api/outputs/deliveries", limit=200)["items"]
        return not {"pending", "sending"} & {one["status"] for one in sent} and sent

    return eventually(settled)


def test_a_task_tells_its_owner_when_it_asks_is_ready_fails_or_gives_up(site, model):
    owner, phone = site.owner, site.phone
    script = model.script(
        use("ask_user", question="Oak or ash?"), use("report", summary="Ash it is.")
    )
    task = submit(owner, script)
    assert phone.awaited("Oak or ash?")["title"] == "A question for you"
    assert steer(owner, rested(owner, task), "Ash.")["state"] == "ready_for_review"
    ready = phone.awaited("Ash it is.")
    assert ready["title"] == f"A task is ready for review: {script.text}"
    assert ready["click"].endswith(f"/tasks/{task['id']}")

    for reply, title, text in [
        (BAD_REQUEST, "A task failed", "Out of order."),
        ("I would rather not.", "A task stopped without a report", "I would rather not."),
    ]:
        told = phone.awaited(submit(owner, model.script(reply))["id"])
        assert (told["title"].partition(":")[0], text in told["message"]) == (title, True)


def test_the_text_of_a_local_only_task_stays_out_of_its_notifications(site, model):
    owner, phone = site.owner, site.phone
    script = model.script(use("ask_user", question="Which scan?"), use("report", summary="A scan."))
    task = rested(owner, submit(owner, script, data_class="local-only"))
    phone.awaited(task["pending"][0]["id"])
    steer(owner, task, "The last.")
    assert phone.awaited(task["id"])["title"] == "A task is ready for review"
    assert phone.about("scan") + phone.about(script.text) == []


def test_an_objective_is_not_typed_even_on_the_page_but_feedback_is(site, model, outside):
    with site.freehold.transaction() as tx:
        cookie = tokens.issue(tx, "cookie", people.named(tx, "owner").id)
    page = site.freehold.client("unused")
    page.headers = {"Cookie": f"{COOKIE}={cookie}", "Origin": site.freehold.url}
    command = f"curl -sS {outside.url}/typed"
    script = model.script(shell(command, network=True), use("report", summary="Done."))
    task = rested(page, page.act("/api/tasks", objective=f"{script.text} Run {command}"))
    assert (task["state"], task["pending"][0]["typed"], outside.hits) == ("blocked", [], {})
    page.decide(page.run(task["run_id"]), "deny")
    assert steer(page, task, f"{script.text} Run {command}")["state"] == "ready_for_review"
    assert outside.hits == {"typed": 1}


def test_no_run_of_a_deleted_schedule_goes_on_by_any_route(site, model, outside):
    owner = site.owner
    script = model.script(BAD_REQUEST)
    job = schedule(owner, script)
    failed = run_once(owner, job)
    script.replies = [calls(outside.reach("ghost")), "Done."]
    waiting = owner.rest(owner.act(f"/api/schedules/{job['id']}/run")["run_id"])
    decision = waiting["pending"][0]["id"]
    buttons = site.phone.awaited(decision)
    assert owner.delete(f"/api/schedules/{job['id']}").status_code == 204

    assert press(buttons, "Approve").status_code == 409
    assert owner.post(f"/api/decisions/{decision}", json={"verdict": "approve"}).status_code == 409
    for path in (f"/api/inbox/{failed['id']}/retry", f"/api/runs/{failed['id']}/retry"):
        assert "deleted" in error_of(owner.post(path), 409)
    for run in (failed, waiting):
        assert owner.post(f"/api/runs/{run['id']}/regenerate", json={}).status_code == 409
    stopped = owner.read(f"/api/inbox/{waiting['id']}")
    assert (stopped["state"], "schedule was deleted" in stopped["error"]) == ("cancelled", True)
    assert "deleted" in owner.read(f"/api/inbox/{failed['id']}")["retry_refusal"]
    assert outside.hits == {}


def test_a_save_from_a_stale_form_undoes_nothing(site, model):
    job = schedule(site.owner, model.script("Fine."))

    def save(**changes):
        return site.owner.put(f"/api/schedules/{job['id']}", json=job["definition"] | changes)

    newer = save(cron="0 5 1 1 *", base=job["digest"]).json()
    assert "changed elsewhere" in error_of(save(title="Stale", base=job["digest"]), 409)
    assert now_of(site.owner, job) == newer
    assert save(cron="0 5 1 1 *", base=job["digest"]).json() == newer
    assert save(title="With no base").json()["definition"]["title"] == "With no base"


def test_an_alert_for_another_host_is_examined_after_the_report_too(site, model):
    owner, receipts = site.owner, []
    for host in ("attic", "cellar", "shed"):
        script = model.script(f"The cause is in the {host}.")
        receipts.append(fire(owner, alert("Unreachable", host, note=script.text)))
        site.phone.awaited(f"The cause is in the {host}.")
    assert len({receipt["investigations"][0] for receipt in receipts}) == 3
    # Prometheus gives a new start to an alert that still fires when it restarts.
    restarted = alert("Unreachable", "shed", started="2030-01-01T00:05:00Z")
    assert fire(owner, restarted)["investigations"] == receipts[-1]["investigations"]
    later = [fire(owner, alert("Unreachable", host)) for host in ("porch", "garage")]
    assert begun(owner, later[0], "gathering")["alerts"] == 2

    script = model.script("Many are slow.")
    fire(owner, *(alert("Slow", f"host-{n}", note=script.text) for n in range(15)))
    assert "Not examined one by one: 3 of 15" in site.phone.awaited("Many are slow.")["message"]


def test_an_alert_that_resolves_while_its_fix_waits_says_what_was_found(site, model, outside):
    owner = site.owner
    fix = Reply("The scrub has filled the pool.", calls=[outside.reach("fix")])
    firing = alert("PoolFull", job="zfs", note=model.script(shell("echo 97%"), fix).text)
    receipt = fire(owner, firing)
    item_id = begun(owner, receipt)["item_id"]
    assert owner.rest(item_id)["pending"]
    fire(owner, firing | {"status": "resolved"})
    item = ended(owner, item_id)
    told = site.phone.awaited("Resolved. Alert: PoolFull")["message"]
    for said in (item["error"] + item["report"], told):
        assert "The scrub has filled the pool." in said
        assert "resolved while a fix was waiting for approval" in said
    assert outside.hits == {}


def mark_overdue(freehold, run_id, reason):
    """Append the event by which a run says that an outage has kept it waiting for long."""
    no_queue = SimpleNamespace(waiting_or_ended=lambda tx, run_id: None)

    async def append():
        journal = Journal(ledger, Live(), no_queue, print)
        journal.watchers.append(Reports(Outbox(lambda: load_settings(freehold.home)), {}).watch)
        overdue = RunWaiting(deferred=reason, is_overdue=True)
        with freehold.transaction() as tx:
            journal.append(tx, journal.lock(tx, run_id)[0], [overdue])

    with freehold.transaction() as tx:
        ledger = Ledger.open(tx, freehold.home)
    asyncio.run(append())


def test_a_lasting_outage_is_told_once_and_does_not_count_against_a_schedule(site, model):
    freehold, owner, phone = site.freehold, site.owner, site.phone
    owner.patch("/api/admin/host", json={"mode": "desktop"}).raise_for_status()
    job = schedule(owner, model.script("The digest."))
    make_due(freehold, owner, job)
    (item,) = items_of(owner, job)
    task = submit(owner, model.script(use("report", summary="Late.")))
    secret = model.script("Fine.")
    kept_in = send(owner, secret, agent="supervisor", data_class="local-only")
    for run_id in (item["id"], task["run_id"], kept_in):
        assert owner.rest(run_id)["deferred"]
    for _ in range(4):
        make_due(freehold, owner, job)

    mark_overdue(freehold, item["id"], "The model main is down: request 1.")
    mark_overdue(freehold, task["run_id"], "The model main is down: request 2.")
    mark_overdue(freehold, kept_in, "The server notes is down.")
    # Another process stored those notices, so this wakes the courier.
    owner.post("/api/outputs/phone/test")
    settled_deliveries(owner)
    first, second = phone.about("by an outage")
    assert "The model main is down" in first["message"]
    assert first["click"].endswith(item["id"])
    assert (second["click"].endswith(kept_in), phone.about(secret.text)) == (True, [])
    assert now_of(owner, job)["deferred"] == "The model main is down: request 1."

    owner.patch("/api/admin/host", json={"mode": "compute"}).raise_for_status()
    assert ended(owner, item["id"])["report"] == "The digest."
    after = now_of(owner, job)
    assert (after["failures"], after["paused"], after["deferred"]) == (0, None, None)
    assert len(items_of(owner, job)) == 1


@pytest.mark.parametrize(
    ("new_database", "restarts"), [("sqlite", True), ("postgres", False)], indirect=["new_database"]
)
def test_everything_keeps_its_time_after_a_start_with_the_clock_a_year_ahead(
    install, model, own_model, new_database, restarts, tmp_path, outside
):
    phone, offset = Phone(own_model), tmp_path / "offset"
    settings = f"{table(model)}[alerts]\ngather_seconds = 1\nper_hour = 1\n{phone.table}"
    freehold = reachable(install(database=new_database()), settings)
    owner = account(freehold.start(), "owner", kind="key")  # Unlike a terminal's, it never expires.
    in_an_hour = datetime.now(UTC) + timedelta(hours=1)
    daily = schedule(owner, model.script("Swept."), cron=f"0 {(in_an_hour.hour + 2) % 24} * * *")
    reminder = schedule(owner, model.script(), cron=None, at=in_an_hour.isoformat(), reminder=True)
    waiting = owner.ask(model.script(calls(outside.reach("late")), "Done."))
    planned = freehold.sql("SELECT id, next_at FROM schedules ORDER BY id")
    freehold.stop()

    offset.write_text(str(YEAR))
    freehold.program = [sys.executable, Path(__file__).with_name("wrong_clock.py"), offset]
    phone.is_down = True
    freehold.start()
    eventually(lambda: [one for one in items_of(owner, daily) if one["report"]])
    (early,) = eventually(lambda: owner.read("/api/inbox/reminders")["items"])
    eventually(lambda: all(one["detail"] for one in owner.read("/api/outputs/deliveries")["items"]))
    ahead = fire(owner, alert("Early"))
    if restarts:
        freehold.stop()
        freehold.program, phone.is_down = list(PROGRAM), False
        freehold.start()
    else:
        (right := tmp_path / "right").write_text("0")
        phone.is_down = False
        right.replace(offset)

    eventually(lambda: freehold.sql("SELECT id, next_at FROM schedules ORDER BY id") == planned)
    assert now_of(owner, reminder)["next"] == reminder["next"]
    phone.awaited("Swept.")
    begun(owner, ahead)
    assert not begun(owner, fire(owner, alert("OnTime")))["storm"]
    owner.patch(f"/api/chats/{early['chat_id']}", json={"unread": False})
    assert owner.read("/api/inbox/reminders")["items"] == []
    assert owner.decide(waiting, "approve")["state"] == "done"
    assert outside.hits == {"late": 1}
