import itertools
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.installation import error_of, eventually
from tests.support.model import Reply, calls, shell, use
from tests.support.monitoring import press
from tests.support.unattended import (
    delivered,
    ended,
    items_of,
    make_due,
    now_of,
    run_once,
    schedule,
)

pytestmark = pytest.mark.xdist_group("automation")

NO_NETWORK = """@reason("No network.")
forbid (principal, action, resource) when { context.effect == "outward" };"""


def times(user, cron, timezone, after, count):
    return user.read(
        "/api/schedules/preview", cron=cron, timezone=timezone, after=after, count=count
    )["items"]


def test_a_daily_job_in_the_missing_or_the_repeated_hour_runs_once_that_day(member):
    assert times(member, "30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z", 2) == [
        "2027-03-28T03:00:00+02:00",
        "2027-03-29T02:30:00+02:00",
    ]
    first, second = "2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"
    assert times(member, "30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", 2) == [
        first,
        second,
    ]
    # Asked again when it has run, and from within the hour's second coming.
    for after in (first, "2027-10-31T02:10:00+01:00"):
        assert times(member, "30 2 * * *", "Europe/Berlin", after, 1) == [second]
    zones = ("America/New_York", "Australia/Lord_Howe", "America/Santiago", "Europe/London")
    for zone, cron in itertools.product(zones, ("0 0 * * *", "30 1 * * *", "15 2 * * *")):
        days = Counter(at[:10] for at in times(member, cron, zone, "2027-01-01T12:00:00Z", 365))
        assert (len(days), max(days) <= "2028-01-01") == (365, True)


def test_the_next_times_are_shown_in_words_and_a_bad_schedule_names_its_fault(member, model):
    shown = member.read(
        "/api/schedules/preview",
        cron="30 7 * * 1-5",
        timezone="Europe/Berlin",
        after="2027-01-01T12:00",
    )
    assert shown["words"] == "At 07:30 on Monday through Friday (Europe/Berlin)"
    assert shown["in_words"][0] == "Monday 4 January 2027 at 07:30 CET"
    for fault, told in [
        ({"cron": "* * * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 31 2 *"}, "day"),
        ({"timezone": "../Berlin"}, "time zone"),
        ({"at": "2031-01-01T09:00"}, "either cron or at"),
        ({"cron": None, "at": "2020-01-01T09:00"}, "has passed"),
        ({"agent": "gardener", "check": {"tool": "shell"}}, "lacks the tool shell"),
        ({"rules": "permit (principal, action, resource);"}, "only narrow"),
        ({"program": "claude"}, "No command-line agent"),
    ]:
        refused = member.post(
            "/api/schedules", json={"title": "A", "text": "b", "cron": "@daily"} | fault
        )
        assert refused.is_client_error
        assert told in refused.text
    assert member.read("/api/schedules")["items"] == []


def test_a_schedule_runs_at_its_time_missed_times_coalesce_and_runs_never_overlap(
    freehold, user, model
):
    soon = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
    once = schedule(user, model.script("On time."), cron=None, at=soon)

    hold = threading.Event()
    job = schedule(user, model.script(Reply("Late.", hold=hold)), cron="0 3 * * *")
    make_due(freehold, user, job, ago=30 * 86_400_000)
    make_due(freehold, user, job)
    assert "under way" in error_of(user.post(f"/api/schedules/{job['id']}/run"), 409)
    hold.set()
    (item,) = items_of(user, job)
    assert (ended(user, item["id"])["report"], now_of(user, job)["skipped"]) == ("Late.", 1)

    assert ended(user, eventually(lambda: items_of(user, once))[0]["id"])["report"] == "On time."
    assert now_of(user, once)["next"] == []


def test_an_idle_check_costs_no_tokens_and_a_job_with_nothing_to_say_is_silent(home, model):
    user, script = home.keeper, model.script("(The check.)", "**Nothing to report.**")

    def job(command, **condition):
        return schedule(
            user, script, check={"tool": "shell", "arguments": {"command": command}} | condition
        )

    for idle in (job("echo fine", contains="broken"), job("echo fine", lacks="fine")):
        item = run_once(user, idle)
        assert (item["state"], item["deliveries"], script.requests) == ("idle", [], [])
    changing = job("echo the-reading")
    first, second = run_once(user, changing), run_once(user, changing)
    assert (first["state"], first["deliveries"], second["state"]) == ("silent", [], "idle")
    assert len(script.requests) == 1
    assert "the-reading" in script.results[0]
    assert "The check failed" in run_once(user, job("exit 3"))["error"]


def test_a_change_is_not_swallowed_by_a_run_that_fails(member, model):
    faults = [Reply(refusal=(400, {"error": {"message": "No."}}))]
    script = model.script(lambda _: faults.pop() if faults else "It changed.")
    job = schedule(member, script, check={"tool": "shell", "arguments": {"command": "echo a"}})
    assert [run_once(member, job)["state"] for _ in range(3)] == ["failed", "reported", "idle"]


def test_a_job_that_is_refused_its_command_tells_its_owner_and_pauses(home, model, outside):
    user = home.keeper
    job = schedule(user, model.script(calls(outside.reach("a")), "All is well."), rules=NO_NETWORK)
    for _ in range(3):
        make_due(home.freehold, user, job)
        item = ended(user, items_of(user, job)[0]["id"])
        assert (item["state"], "No network." in item["error"]) == ("failed", True)
    title = job["definition"]["title"]
    assert "refused" in home.ntfy.awaited("phone", f"Failed: {title}")["message"]
    assert "3 times in a row" in home.ntfy.awaited("phone", f"Paused: {title}")["message"]
    assert (now_of(user, job)["next"], outside.hits) == ([], {})
    assert user.act(f"/api/schedules/{job['id']}/resume")["next"]
    user.put(f"/api/schedules/{job['id']}", json=job["definition"] | {"data_class": "local-only"})
    assert "changed since" in error_of(user.post(f"/api/inbox/{item['id']}/retry"), 409)
    assert user.post(f"/api/inbox/{item['id']}/dismiss").is_success
    assert item["id"] not in [one["id"] for one in user.read("/api/inbox", state="failed")["items"]]


def test_a_digest_is_not_mailed_twice_and_the_error_before_it_shows(member, model, outside):
    mail = calls(outside.reach("digest"))
    job = schedule(member, model.script(mail, shell("exit 1"), mail, "Mailed."), outputs=["team"])

    def refuse_the_repeat(run):
        assert "repeat" in run["pending"][0]["rules"]
        member.decide(run, "deny")
        return ended(member, run["id"])

    run = member.rest(member.act(f"/api/schedules/{job['id']}/run")["run_id"])
    standing = {"scope": "schedule", "pin": ["command"]}
    item = refuse_the_repeat(member.decide(run, "approve", standing=standing))
    assert [call["status"] for call in item["evidence"]] == ["ok", "error", "denied"]
    assert outside.hits["digest"] == 1

    # The next run is a new request, and the approval stands for it until the job is changed.
    refuse_the_repeat(member.rest(member.act(f"/api/schedules/{job['id']}/run")["run_id"]))
    assert outside.hits["digest"] == 2
    member.put(f"/api/schedules/{job['id']}", json=job["definition"] | {"text": "Another job."})
    assert member.read("/api/approvals")["items"] == []


@pytest.mark.parametrize(
    ("ratings", "reason"),
    [
        ([None] * 6, None),
        (["noise"] * 4, None),
        (["useful", "acted", "noise", "noise", "noise", "noise"], None),
        (["acted", "noise", "noise", "noise", "noise"], "under 30%"),
        (["useful"] * 3 + ["noise"] * 5, "5 of its reports were marked as noise"),
    ],
)
def test_a_schedule_of_no_use_pauses_itself_and_says_why(member, model, ratings, reason):
    job = schedule(member, model.script("A report."))
    for rating in ratings:
        assert not now_of(member, job)["paused"]
        assert member.put(
            f"/api/inbox/{run_once(member, job)['id']}/rating", json={"rating": rating}
        ).is_success
    paused = now_of(member, job)["paused"]
    assert reason in paused if reason else paused is None
    days = member.read(f"/api/schedules/{job['id']}/usefulness")["days"]
    assert sum(day["noise"] for day in days) == ratings.count("noise")
    assert member.read("/api/inbox/summary")["paused"] == bool(reason)


def test_old_ratings_and_those_from_before_a_resume_do_not_count(home, model):
    user, job = home.keeper, schedule(home.keeper, model.script("Rate me."))

    def noise(count):
        for _ in range(count):
            delivered(user, item_id := run_once(user, job)["id"])
            (report,) = (m for m in home.ntfy.messages("phone") if m["click"].endswith(item_id))
            assert press(report, "Noise").is_success

    noise(4)
    home.freehold.sql("UPDATE inbox_items SET rated_at = rated_at - 15 * 86400000")
    noise(4)
    assert not now_of(user, job)["paused"]
    noise(1)
    assert now_of(user, job)["paused"]
    user.act(f"/api/schedules/{job['id']}/resume")
    noise(1)
    assert not now_of(user, job)["paused"]


def test_a_chat_proposes_a_schedule_and_its_owner_approves_the_exact_text(member, model):
    wanted = {
        "title": "Bins",
        "text": "Remind me of the bins.",
        "cron": "0 19 * * 2",
        "timezone": "Europe/Oslo",
    }
    script = model.script(
        use("find_tools", query="schedule"),
        use("schedule", **wanted | {"cron": "Tuesdays"}),
        use("call_tool", name="schedule", arguments=wanted),
        "Scheduled.",
    )
    run = member.ask(script, member.chat(data_class="local-only"))
    assert '"cron"' in script.results[0]
    assert "five fields" in script.results[1]
    (asked,) = run["pending"]
    assert "At 19:00 on Tuesday (Europe/Oslo)" in asked["preview"]
    assert (asked["can_stand"], run["labels"]["untrusted"]) == (False, False)
    assert member.read("/api/schedules")["items"] == []
    member.decide(run, "approve")
    (job,) = member.read("/api/schedules")["items"]
    assert job["definition"].items() >= (wanted | {"data_class": "local-only"}).items()
    lowered = job["definition"] | {"data_class": "private"}
    assert "stays so" in error_of(member.put(f"/api/schedules/{job['id']}", json=lowered), 400)


def test_a_schedule_follows_its_file_and_a_fault_keeps_the_last_good_one(home, member):
    admin, text = (
        home.freehold.user(admin=True),
        f'---\nowner: {member.name}\ncron: "0 6 * * *"\n---\nSweep.\n',
    )
    path = home.freehold.home / "schedules/sweep.md"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    (job,) = eventually(lambda: member.read("/api/schedules")["items"])
    assert (job["definition"]["title"], job["definition"]["text"]) == ("sweep", "Sweep.")
    assert "sweep.md" in error_of(member.delete(f"/api/schedules/{job['id']}"), 409)

    path.write_text(text.replace('"0 6 * * *"', "*/5 * * * *"))
    (notice,) = eventually(lambda: admin.read("/api/status")["notices"])
    assert "sweep.md" in notice
    assert "quotes" in notice
    assert now_of(member, job) == job
    path.unlink()
    eventually(lambda: not member.read("/api/schedules")["items"])
