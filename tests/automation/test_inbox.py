import hashlib
import hmac
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from tests.automation.conftest import HOOK_SECRET
from tests.support.installation import error_of
from tests.support.model import Reply, calls, shell, use
from tests.support.unattended import delivered, ended, send

pytestmark = pytest.mark.xdist_group("automation")


def triaged(name, then):
    return lambda request: name if "response_format" in request else then


def system_of(script):
    return script.requests[-1]["messages"][0]["content"]


def test_a_name_or_a_rule_routes_work_with_no_classification(member, model):
    for words in ("Water the ROSES.", "gardener: dig."):
        script = model.script("Watered.")
        item = ended(member, send(member, f"{words} {script.text}"))
        assert (item["agent"], item["report"], len(script.requests)) == ("gardener", "Watered.", 1)
    assert member.read("/api/chats")["items"] == []
    assert member.read("/api/inbox/summary")["unread"] == 2
    member.post("/api/inbox/read")
    assert member.read("/api/inbox/summary")["unread"] == 0


@pytest.mark.parametrize(
    ("answer", "agent"),
    [
        ('{"agent": "gardener"}', "gardener"),
        ('{"agent": "ping"}', "supervisor"),
        ("Hm.", "supervisor"),
    ],
)
def test_triage_can_only_pick_a_described_agent(member, model, answer, agent):
    script = model.script(triaged(answer, "Dug."))
    run = member.rest(send(member, script))
    assert (run["agent"], run["answer"]) == (agent, "Dug.")
    schema = script.requests[0]["response_format"]["json_schema"]["schema"]
    assert {"gardener", "coder"} < {*schema["properties"]["agent"]["enum"]}
    assert member.ask(model.script("More."), run["chat_id"])["agent"] == agent


def test_an_agent_that_rejects_work_hands_it_to_the_supervisor(home, member, model):
    script = model.script(use("hand_over", reason="Not a plant."), shell("echo mended"), "Mended.")
    item = ended(member, send(member, script, agent="gardener"))
    assert (item["agent"], item["report"]) == ("supervisor", "Mended.")
    assert "gardener" in script.requests[0]["messages"][0]["content"]
    assert "gardener" not in system_of(script)
    assert "mended" in script.results[-1]
    asked = member.ledger(item["id"])[-3]
    assert (
        member.get(f"/api/runs/{item['id']}/requests/{asked['seq']}").content == script.bodies[-1]
    )


def test_hops_are_bounded_and_the_chain_still_ends_in_a_report(member, model):
    there, back = (use("hand_over", reason="Yours.", agent=name) for name in ("pong", "ping"))
    script = model.script(there, back, there, back, "Nobody will do it.")
    assert ended(member, send(member, script, agent="ping"))["report"] == "Nobody will do it."
    assert "too often" in script.results[-1]


def test_work_handed_to_a_local_only_agent_becomes_local_only(home, model):
    script = model.script(
        use("hand_over", reason="An errand.", agent="runner"), "The code is 4711."
    )
    item = ended(
        home.keeper, send(home.keeper, script, agent="gardener", outputs=["phone", "team", "notes"])
    )
    assert item["labels"]["data_class"] == "local-only"
    assert [one["status"] for one in delivered(home.keeper, item["id"])] == ["sent"] * 3
    told = str(
        [
            home.ntfy.messages("phone"),
            home.zulip.messages,
            [(p, p.read_text()) for p in home.notes.iterdir()],
        ]
    )
    assert told.count(item["id"]) >= 3
    assert "4711" not in told
    assert script.text not in told
    scoped = home.freehold.client(home.keeper.act("/api/keys", name="A", scopes=["inbox"])["key"])
    assert scoped.get(f"/api/inbox/{item['id']}").status_code == 404
    said = scoped.act("/api/inbox/voice", text=script.text, agent="gardener")
    assert "4711" not in said["speech"]


def test_an_approval_given_for_always_does_not_reach_unattended_work(member, model, outside):
    script = model.script(calls(outside.reach("a")), "Done.")
    member.decide(member.ask(script), "approve", standing={"scope": "always", "pin": []})
    assert member.rest(send(member, script, agent="supervisor"))["state"] == "waiting"
    faults = [Reply(refusal=(400, {"error": {"message": "No."}}))]
    failing = model.script(lambda _: faults.pop() if faults else calls(outside.reach("a")))
    failed = ended(member, send(member, failing, agent="supervisor"))
    assert (
        member.rest(member.act(f"/api/runs/{failed['id']}/retry")["run_id"])["state"] == "waiting"
    )
    assert outside.hits["a"] == 1


def test_bad_work_is_refused_and_the_same_work_is_taken_once(home, member, model):
    for body, status, told in [
        ({"text": " "}, 422, "blank"),
        ({"text": "x", "agent": "nobody"}, 404, "no agent nobody"),
        ({"text": "x", "outputs": ["phone"]}, 404, "no output phone"),
    ]:
        assert told in error_of(member.post("/api/inbox", json=body), status)
    assert "grant inbox" in error_of(
        home.freehold.user("guests").post("/api/inbox", json={"text": "x"}), 403
    )
    twice = [
        member.post("/api/inbox", json={"text": "A tomato"}, headers={"Idempotency-Key": "a"})
        for _ in "ab"
    ]
    assert twice[0].json() == twice[1].json()
    assert len(member.read("/api/inbox")["items"]) == 1


def test_a_voice_gets_plain_words_and_a_slow_answer_follows_by_notification(home, model):
    def say(script, **more):
        return home.keeper.act("/api/inbox/voice", text=script.text, conversation="kitchen", **more)

    marked_up = (
        "# Heating\nIt is **on**, at `21` degrees. See [this](http://a.example).\n```\ncode\n```"
    )
    first = say(model.script(marked_up), agent="supervisor", wait=60)
    assert (first["speech"], first["finished"]) == (
        "Heating. It is on, at 21 degrees. See this.",
        True,
    )
    assert {one["status"] for one in delivered(home.keeper, first["run_id"])} == {"dropped"}

    question = model.script(use("ask_user", question="Which room?"), "Warmer in the hall.")
    assert say(question, wait=60)["speech"] == "Which room?"
    assert "Heating" in json.dumps(question.requests[0])
    answer = home.keeper.act("/api/inbox/voice", text="The hall", conversation="kitchen", wait=60)
    assert answer["speech"] == "Warmer in the hall."

    hold = threading.Event()
    assert not say(model.script(Reply("A slow answer.", hold=hold)), wait=0)["finished"]
    hold.set()
    home.ntfy.awaited("phone", "A slow answer.")


def test_a_spoken_answer_keeps_its_class_and_an_approval_swallows_no_request(home, model, outside):
    def say(text, **more):
        return home.keeper.act("/api/inbox/voice", text=text, conversation="hall", wait=60, **more)

    waiting = say(model.script(calls(outside.reach("a"))).text, agent="supervisor")
    asking = say(
        model.script(use("ask_user", question="Which?"), "Noted.").text,
        agent="supervisor",
        outputs=["notes"],
    )
    assert asking["run_id"] != waiting["run_id"]
    assert say("The roses", data_class="local-only")["run_id"] == asking["run_id"]
    assert ended(home.keeper, asking["run_id"])["labels"]["data_class"] == "local-only"
    assert ("notes", "sent") in [
        (d["output"], d["status"]) for d in delivered(home.keeper, asking["run_id"])
    ]


def signed(body, delivery="msg_1", age=0, secret=HOOK_SECRET):
    at = datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(secret).sign(delivery, at, body)
    return {
        "webhook-id": delivery,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": signature,
    }


def test_a_webhook_is_signed_stored_untrusted_and_taken_once(home, model):
    script, nobody = (
        model.script(use("hand_over", reason="Give me more tools."), "It broke."),
        home.freehold.client("x"),
    )
    body, path = json.dumps({"log": script.text}), "/hooks/webhooks/builds"
    for headers in (
        {},
        signed(body, age=400),
        signed("other"),
        signed(body, secret="whsec_b3RoZXI="),
    ):
        assert nobody.post(path, content=body, headers=headers).status_code == 401
    assert (
        nobody.post("/hooks/webhooks/other", content=body, headers=signed(body)).status_code == 401
    )
    assert "1 MiB" in error_of(nobody.post(path, content=b"x" * 1_100_000), 413)
    assert home.hooked.read("/api/inbox")["items"] == []

    first, again = (nobody.post(path, content=body, headers=signed(body)).json() for _ in "ab")
    assert first == again
    item = ended(home.hooked, first["run_id"])
    assert (item["report"], item["agent"], item["labels"]["untrusted"]) == (
        "It broke.",
        "storage",
        True,
    )

    quiet = model.script("NOTHING").text.encode()
    digest = hmac.new(HOOK_SECRET.encode(), quiet, hashlib.sha256).hexdigest()
    github = {"X-Hub-Signature-256": f"sha256={digest}"}
    first, again = (
        nobody.post(path, content=quiet, headers=github | {"X-GitHub-Delivery": n}).json()
        for n in "ab"
    )
    assert first == again
    assert ended(home.hooked, first["run_id"])["state"] == "silent"


def test_a_dead_letter_is_listed_notified_and_retried_without_repeating_its_effect(
    home, model, outside
):
    user, faults = home.keeper, [Reply(refusal=(400, {"error": {"message": "Out of order."}}))]
    script = model.script(
        calls(outside.reach("once")), lambda _: faults[0] if faults else "Through."
    )
    item_id = send(user, script, agent="supervisor")
    user.decide(user.rest(item_id), "approve")
    assert "Out of order" in home.ntfy.awaited("phone", f"Failed: {script.text}")["message"]
    assert item_id in [item["id"] for item in user.read("/api/inbox", state="failed")["items"]]
    faults.clear()
    user.act(f"/api/inbox/{item_id}/retry")
    assert (ended(user, item_id)["report"], outside.hits["once"]) == ("Through.", 1)
    home.ntfy.awaited("phone", "Through.")
    assert item_id not in [item["id"] for item in user.read("/api/inbox", state="failed")["items"]]
    assert user.post(f"/api/inbox/{item_id}/retry").status_code == 409


def test_the_historian_reads_the_ledger_but_not_what_is_local_only(member, model, outside):
    member.decide(member.ask(model.script(calls(outside.reach("a")), "I mailed it.")), "approve")
    raised = member.ask(model.script("A diagnosis."))["chat_id"]
    member.patch(f"/api/chats/{raised}", json={"data_class": "local-only"})
    script = model.script(use("activity"), "A digest.")
    item = ended(member, send(member, script, agent="historian"))
    assert "2 done" in script.results[0]
    assert "[shell: ok] I mailed it." in script.results[0]
    assert "diagnosis" not in script.results[0]
    assert (item["labels"]["data_class"], item["labels"]["untrusted"]) == ("private", True)
