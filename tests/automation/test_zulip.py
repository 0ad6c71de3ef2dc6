import re

import pytest

from tests.support.installation import eventually
from tests.support.model import calls, use
from tests.support.unattended import delivered, send

pytestmark = pytest.mark.xdist_group("automation")


@pytest.fixture
def say(home):
    nobody = home.freehold.client("x")
    return lambda body: nobody.post("/hooks/zulip", json=body)


def test_a_mention_is_answered_once_in_its_topic_and_the_topic_is_one_chat(home, model, say):
    script = model.script("Sow in March.")
    body = home.zulip.hook(f"When do I sow tomatoes? {script.text}", 8, channel="garden")
    assert [say(body).json() for _ in "ab"] == [{"response_not_required": True}] * 2
    reply = home.zulip.awaited("Sow in March.")
    assert (reply["type"], reply["to"], reply["topic"]) == ("stream", "6", "a topic")
    assert len(script.requests) == 1
    assert "@**" not in script.requests[0]["messages"][-1]["content"]

    more = model.script("Pick in August.")
    say(home.zulip.hook(more.text, 8, channel="garden"))
    home.zulip.awaited("Pick in August.")
    assert "Sow in March." in str(more.requests)


def test_a_wrong_token_and_an_unknown_sender_start_nothing(home, model, say):
    script = model.script("Hello.")
    assert say(home.zulip.hook(script.text, 7) | {"token": "wrong"}).status_code == 401
    assert "do not know you" in say(home.zulip.hook(script.text, 99)).json()["content"]
    assert home.freehold.sql("SELECT id FROM chats WHERE title = :title", title=script.text) == []


def test_an_answer_from_private_data_goes_to_its_sender_and_not_to_the_channel(home, model, say):
    home.chatter.upload("salary.txt", b"a lot")
    for channel, others, to in [("general", (), [8]), (None, [9], [8]), ("admins", (), "6")]:
        script = model.script(use("library", action="list"), f"The salary, for {channel}.")
        say(home.zulip.hook(f"supervisor: {script.text}", 8, channel, others))
        assert home.zulip.awaited(f"The salary, for {channel}.")["to"] == to
    assert [m["to"] for m in home.zulip.messages if "sent you the answer" in m["content"]] == [
        "7",
        [8, 9],
    ]


def test_links_that_decide_go_only_in_a_direct_message(home, model, outside, say):
    script = model.script(calls(outside.reach("zulip-secret")), "Reached.")
    say(home.zulip.hook(f"supervisor: {script.text}", 8, channel="general", topic="deciding"))
    direct = home.zulip.awaited("zulip-secret")
    assert direct["to"] == [8]
    in_channel = str([m for m in home.zulip.messages if m["type"] == "stream"])
    assert "zulip-secret" not in in_channel
    assert "/tap#" not in in_channel

    nobody = home.freehold.client("x")
    page, token = re.search(r"\[Approve\]\((\S+)#(\S+?)\)", direct["content"]).groups()
    assert nobody.get(page).is_success
    assert nobody.get("/hooks/tap", params={"token": token}).status_code == 405
    assert nobody.post("/hooks/tap/check", content=token).json()["decision"]["pending"]
    assert not outside.hits
    assert nobody.post("/hooks/tap", content=token).is_success
    assert home.zulip.awaited("Reached.")["topic"] == "deciding"
    assert nobody.post("/hooks/tap/check", content=token).status_code == 409


def test_a_question_about_a_mention_is_answered_in_a_direct_message(home, model, say):
    script = model.script(use("ask_user", question="Which bed?"), "Planted in that bed.")
    say(home.zulip.hook(f"supervisor: {script.text}", 8, channel="garden", topic="beds"))
    assert home.zulip.awaited("Which bed?")["to"] == [8]
    say(home.zulip.hook("The one with the roses", 8))
    assert home.zulip.awaited("Planted in that bed.")["to"] == [8]


def test_a_long_report_keeps_its_link_within_zulips_limits(home, member, model):
    script = model.script("Long. " + "a@b.example " * 2000)
    item_id = send(member, f"{script.text} {'tomato ' * 20}", outputs=["team"])
    message = home.zulip.awaited("Long. ")
    assert message["content"].endswith(f"/inbox/{item_id})")
    assert message["content"].count("`") % 2 == 0
    assert (message["to"], message["topic"][-1]) == ("ops", "…")


@pytest.mark.parametrize(("fault", "status", "attempts"), [(429, "sent", 2), (400, "failed", 1)])
def test_a_rate_limit_is_waited_out_and_a_refusal_is_not_retried(
    home, member, model, fault, status, attempts
):
    eventually(
        lambda: not home.freehold.sql("SELECT 1 FROM outbox WHERE status IN ('pending', 'sending')")
    )
    home.zulip.faults.append(fault)
    member.rest(item_id := send(member, model.script("Hello."), agent="storage", outputs=["team"]))
    (delivery,) = delivered(member, item_id)
    assert (delivery["status"], min(2, delivery["attempts"])) == (status, attempts)


@pytest.mark.parametrize(("output", "to"), [("Zulip conversation", "6"), ("Zulip sender", [8])])
def test_a_stored_reply_is_delivered_by_the_name_of_its_output(home, model, say, output, to):
    """These names are in the rows of existing homes, so they must keep their meaning."""
    script = model.script(answer := f"Stored for the {output}.")
    say(home.zulip.hook(f"Tomatoes? {script.text}", 8, channel="garden", topic=output))
    home.zulip.awaited(answer)
    item_id = home.chatter.read("/api/inbox")["items"][0]["id"]
    delivered(home.chatter, item_id)
    home.freehold.sql(
        "UPDATE outbox SET status = 'pending', output = :output WHERE item_id = :id",
        output=output,
        id=item_id,
    )
    home.chatter.post("/api/outputs/notes/test")  # This wakes the sender.
    assert [sent["status"] for sent in delivered(home.chatter, item_id)] == ["sent"]
    assert [m["to"] for m in home.zulip.messages if answer in m["content"]] == ["6", to]
