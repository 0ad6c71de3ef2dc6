import threading

import pytest

from tests.support.installation import eventually
from tests.support.model import Reply, calls, shell
from tests.support.unattended import alert, begun, delivered, ended, fire

pytestmark = pytest.mark.xdist_group("automation")


def test_labels_route_an_alert_and_its_report_has_only_evidence_that_was_fetched(home, model):
    script = model.script(
        shell("echo 97%"), shell("exit 1"), shell("echo past"), "Cause: I read ten logs."
    )
    found = begun(
        home.keeper, fire(home.keeper, alert("PoolFull", job="zfs-exporter", note=script.text))
    )
    item = ended(home.keeper, found["item_id"])
    assert (item["agent"], item["labels"]["untrusted"]) == ("storage", True)
    assert [(call["status"], call["excerpt"][:3]) for call in item["evidence"]] == [
        ("ok", "97%"),
        ("error", "[ex"),
    ]
    assert "All 2 calls are used up" in script.results[2]

    guess = model.script("Cause: I checked everything.")
    fire(home.keeper, alert("Other", note=guess.text))
    assert (
        "Evidence fetched: none." in home.ntfy.awaited("phone", "I checked everything")["message"]
    )


def test_a_repeat_joins_and_resolution_closes(freehold, user, model):
    script = model.script("A cause.")
    first, second = (alert("Down", name, note=script.text) for name in "ab")
    receipt = fire(user, first, second)
    item = ended(user, begun(user, receipt)["item_id"])
    assert item["agent"] == "investigator"
    assert fire(user, first, first, second) == receipt | {"new": 0, "repeated": 3}
    fire(user, first | {"status": "resolved"}, second)
    assert begun(user, receipt)["firing"] == 1
    fire(user, second | {"status": "resolved"})
    fire(user, first)  # Overtaken on its way.
    closed = begun(user, receipt, "closed")
    assert (closed["alerts"], closed["firing"], len(script.requests)) == (2, 0, 1)
    again = fire(user, first | {"startsAt": "2030-02-02T00:00:00Z"})
    assert again["investigations"] != receipt["investigations"]


def test_resolution_withdraws_a_fix_that_nobody_has_approved(home, model, outside):
    hold = threading.Event()
    script = model.script(Reply(calls=calls(outside.reach("fix")).calls, hold=hold))
    firing = alert("Flap", job="zfs", note=script.text)
    receipt = fire(home.keeper, firing)
    item_id = begun(home.keeper, receipt)["item_id"]
    eventually(lambda: script.requests)
    fire(home.keeper, firing | {"status": "resolved"})
    hold.set()
    begun(home.keeper, receipt, "closed")
    assert ended(home.keeper, item_id)["state"] == "cancelled"
    assert delivered(home.keeper, item_id)[-1]["kind"] == "notice"
    home.ntfy.awaited("phone", "Resolved. Alert: Flap")


def test_a_storm_is_all_stored_and_starts_few_runs(member):
    for batch in range(6):
        fire(
            member,
            *(alert(f"Kind{n % 50}", f"{batch}-{n}") for n in range(100)),
            truncatedAlerts=batch,
        )
    found = member.read("/api/investigations")["items"]
    assert (
        sum(one["alerts"] for one in found)
        == len(member.read("/api/alerts", limit=1000)["items"])
        == 600
    )
    # Three of their own, the storm so far, and perhaps what came after that had begun.
    assert [one["storm"] for one in found][::-1] in ([False] * 3 + [True] * n for n in (1, 2))
    eventually(lambda: len(member.read("/api/inbox", state="reported")["items"]) == 4)
    assert len(member.read("/api/runs")["items"]) == 4
    assert found[0]["truncated"] == 5


def test_an_alert_that_is_over_before_its_run_costs_nothing(member):
    brief = alert("Blip", note="\0")
    receipt = fire(
        member, brief, brief | {"status": "resolved"}, alert("Unheard", status="resolved")
    )
    assert begun(member, receipt, "closed")["item_id"] is None
    assert len(member.read("/api/alerts")["items"]) == 2


def test_the_key_of_an_alertmanager_can_do_nothing_else(home, member):
    manager = home.freehold.client(member.act("/api/keys", name="A", scopes=["alerts"])["key"])
    assert fire(manager)["new"] == 0
    assert [manager.get(path).status_code for path in ("/api/inbox", "/api/alerts")] == [403, 403]
