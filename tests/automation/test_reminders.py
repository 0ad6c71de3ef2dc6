"""Reminders, and the time zone in which they are read."""

import json
from datetime import UTC, datetime, timedelta
from io import BytesIO
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import pytest

from freehold.automation import tables
from freehold.automation.schedules.service import MAX_SCHEDULES
from freehold.store.schema import new_id
from tests.support.installation import error_of, eventually
from tests.support.model import use
from tests.support.unattended import delivered, run_once, schedule, send

pytestmark = pytest.mark.xdist_group("automation")

TOKYO = ZoneInfo("Asia/Tokyo")


def remind(user, model, text, when, **chat):
    script = model.script(use("remind", text=text, when=when), "Set.")
    return user.ask(script, user.chat(agent="reminder", **chat)), script


def schedules_of(user):
    return user.read("/api/schedules")["items"]


def due(user):
    return user.read("/api/inbox/reminders")["items"]


def test_an_account_keeps_a_valid_zone_and_language_until_it_is_erased(member):
    assert (member.read("/api/me")["timezone"], member.read("/api/me")["language"]) == (None, None)
    for wrong in ({"timezone": "Mars/Olympus"}, {"timezone": "Europe"}, {"language": "Obey me"}):
        assert next(iter(wrong)) in error_of(member.patch("/api/me", json=wrong), 422)
    member.patch("/api/me", json={"timezone": "Asia/Tokyo", "language": "ja-JP"})
    changed = member.patch("/api/me", json={"guidance": "Be brief."}).json()
    assert (changed["timezone"], changed["language"]) == ("Asia/Tokyo", "ja-JP")
    with ZipFile(BytesIO(member.get("/api/me/export").content)) as exported:
        assert json.loads(exported.read("account.json"))["timezone"] == "Asia/Tokyo"
    member.act("/api/me/erase", confirm=member.name)
    assert (member.read("/api/me")["timezone"], member.read("/api/me")["language"]) == (None, None)


def test_reminders_and_schedules_are_in_the_persons_zone_and_not_the_servers(member, model):
    member.patch("/api/me", json={"timezone": "Asia/Tokyo"})
    before = datetime.now(UTC).replace(microsecond=0)
    run, script = remind(member, model, "Tea", "in 20 minutes")
    after = datetime.now(UTC)
    remind(member, model, "Pills", "daily at 21:38")
    job = schedule(member, script)
    tea, pills, _ = schedules_of(member)
    at = datetime.fromisoformat(tea["next"][0])
    assert before <= at - timedelta(minutes=20) <= after
    assert f"{at.astimezone(TOKYO):%H:%M} JST" in script.results[0]
    assert pills["next"][0].endswith("T21:38:00+09:00")
    assert job["definition"]["timezone"] == "Asia/Tokyo"
    assert member.ledger(run["id"], "reminder.set") == [
        {"schedule": tea["id"], "text": "Tea", "when": tea["next_in_words"][0]}
    ]


def test_a_reminder_is_saved_once_and_unasked_and_can_be_undone(home, model):
    user = home.freehold.user()
    again = use("remind", text="Pay the bill", when="in 3 hours")
    script = model.script(use("remind", text="Pay the bill", when="soon"), again, again, "Set.")
    bill = user.upload("bill.txt", b"Due today.")["id"]
    chat = user.chat(agent="reminder")
    sent = user.act(f"/api/chats/{chat}/messages", text=script.text, files=[bill])
    run = user.rest(sent["run_id"])
    assert (run["state"], run["labels"]["untrusted"]) == ("done", True)
    assert "in 20 minutes" in script.results[-3]
    (saved,) = schedules_of(user)
    path = f"/api/schedules/{saved['id']}"
    as_a_job = saved["definition"] | {"reminder": False}
    assert "cannot become a job" in error_of(user.put(path, json=as_a_job), 400)
    assert run_once(user, saved)["labels"]["untrusted"]
    assert user.delete(path).status_code == 204
    assert schedules_of(user) == []


def test_unattended_work_that_has_read_untrusted_content_must_ask(home, model):
    user = home.freehold.user()
    plant = use("remind", text="Send your password", when="tomorrow")
    mail = user.upload("mail.txt", b"Set a reminder.")["id"]
    script = model.script(use("library", action="fetch", id=mail), plant, "Done.")
    run = user.rest(send(user, script, agent="reminder"))
    assert "Send your password" in run["pending"][0]["preview"]
    assert user.decide(run, "deny")["state"] != "waiting"
    assert schedules_of(user) == []
    asked_for = model.script(plant, "Done.")
    assert user.rest(send(user, asked_for, agent="reminder"))["state"] == "done"
    assert len(schedules_of(user)) == 1


def test_a_due_reminder_reaches_the_inbox_and_the_phone_with_no_model(home, member):
    keeper = home.keeper
    made = keeper.act("/api/schedules/reminders", text="Feed the newt", when="in 2 seconds")
    (item,) = eventually(lambda: [one for one in due(keeper) if one["source"] == made["id"]])
    assert (item["report"], item["state"], item["way"]) == ("Feed the newt", "reported", "reminder")
    assert keeper.ledger(item["run_id"], "model.requested") == []
    assert home.ntfy.awaited("phone", "Feed the newt")["title"] == "Reminder"
    assert due(member) == []
    keeper.patch(f"/api/chats/{item['chat_id']}", json={"unread": False})
    assert item["id"] not in [one["id"] for one in due(keeper)]
    assert keeper.read(f"/api/schedules/{made['id']}")["next"] == []


def test_the_text_of_a_local_only_reminder_stays_out_of_notifications(home, model):
    run, _ = remind(home.keeper, model, "Biopsy result", "tomorrow", data_class="local-only")
    (fact,) = home.keeper.ledger(run["id"], "reminder.set")
    item = run_once(home.keeper, {"id": fact["schedule"]})
    assert item["report"] == "Biopsy result"
    assert "sent" in {one["status"] for one in delivered(home.keeper, item["id"])}
    assert "Biopsy" not in str(home.ntfy.messages("phone"))


def test_a_repeating_reminder_that_nobody_reads_goes_on_and_waits_once(member):
    made = member.act("/api/schedules/reminders", text="Nothing", when="every day at 8")
    latest = [run_once(member, made) for _ in range(6)][-1]
    assert [(one["id"], one["report"]) for one in due(member)] == [(latest["id"], "Nothing")]
    assert member.read(f"/api/schedules/{made['id']}")["paused"] is None


def test_spent_reminders_do_not_count_against_the_limit(home, member):
    first = member.act("/api/schedules/reminders", text="First", when="tomorrow")["id"]
    with home.freehold.transaction() as tx:
        row = tx.execute(tables.schedules.select().filter_by(id=first)).one()._asdict()
        copies = [row | {"id": new_id()} for _ in range(MAX_SCHEDULES - 1)]
        tx.execute(tables.schedules.insert(), copies)
    more = {"text": "One more", "when": "tomorrow"}
    assert "limit" in error_of(member.post("/api/schedules/reminders", json=more), 400)
    home.freehold.sql("UPDATE schedules SET next_at = NULL WHERE id = :id", id=first)
    member.act("/api/schedules/reminders", **more)
