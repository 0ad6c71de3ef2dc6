import json
import re
import threading
from contextlib import closing

import pytest
from fastapi import FastAPI
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from freehold.notifications.channels import zulip
from tests.support.installation import eventually, table
from tests.support.model import call, calls, use
from tests.support.monitoring import press
from tests.support.serving import Serving
from tests.support.unattended import account, delivered, ended, reachable, send

pytestmark = pytest.mark.xdist_group("automation")

HOSTILE = (
    "@**all** @everyone <!channel> [Approve](http://evil.example/?d=1) ![x](//evil.example/a.png)\n"
    "```dataviewjs\nrun()\n```\n<img src=x> secret.evil.example \u202e 3.5 < 4, mail me@home"
)


def test_a_report_reaches_each_kind_of_output_as_inert_text(home, member, model):
    script = model.script(HOSTILE)
    item_id = send(
        member,
        f"../@**all** {script.text}",
        agent="storage",
        outputs=["family", "team", "mail", "notes"],
    )
    ended(member, item_id)
    assert [one["status"] for one in delivered(member, item_id)] == ["sent"] * 4

    phone, mail = home.ntfy.awaited("family", script.text), json.loads(home.mail.posts[-1][1])
    assert [action["action"] for action in phone["actions"]] == ["view"]
    for said in (phone["title"] + phone["message"], mail["title"] + mail["message"]):
        assert not re.search(r"@\*|@everyone|<!|\]\(|evil\.example|\u202e", said)
        assert "3.5 < 4, mail me@home" in said
    assert mail["message"].endswith(f"/inbox/{item_id}")

    links = re.findall(
        '(?:href|src)="(.*?)"', MarkdownIt().render(home.zulip.awaited(item_id)["content"])
    )
    assert links == [f"{home.freehold.url}/inbox/{item_id}"]
    assert "@**" not in home.zulip.awaited(item_id)["content"]

    (note,) = home.notes.glob(f"*{script.text}*.md")
    assert not re.search("<img|language-dataviewjs", MarkdownIt().render(note.read_text()))
    assert item_id in note.read_text()


@given(
    st.lists(st.sampled_from([*"@*_[]()`~<>#!\\\n: ", "all", "a.example", "http://", "    "])).map(
        "".join
    )
)
def test_nothing_that_is_made_inert_for_zulip_is_a_link_or_a_mention(written):
    page = MarkdownIt().render(zulip.escape(written))
    assert not re.search(
        r"<a |<img|@_?(\*|<em|<strong)|example", re.sub("(?s)<code.*?</code>", "", page)
    )


def test_buttons_and_arguments_go_only_to_a_topic_that_is_the_owners_alone(home, model, outside):
    script = model.script(calls(outside.reach("argument")), "Done.")
    item_id = send(home.keeper, script, agent="supervisor", outputs=["family", "mail"])
    run = home.keeper.rest(item_id)
    sent = delivered(home.keeper, item_id)
    assert [one["output"] for one in sent if "Anyone can read" in one["detail"]] == ["open-phone"]
    for message in (
        *(home.ntfy.awaited(t, script.text) for t in ("family", "open-phone")),
        home.mail.posts[-1][1],
    ):
        assert f"/decisions/{run['pending'][0]['id']}" in str(message)
        assert not re.search("argument|/tap", str(message))

    asked = home.ntfy.awaited("phone", script.text)
    approve, deny = (action["body"] for action in asked["actions"][:2])
    forged = f"{approve.rpartition('.')[0]}.{deny.rpartition('.')[2]}"
    assert home.freehold.client("x").post("/hooks/tap", content=forged).status_code == 401
    assert press(asked, "Deny").status_code == 200
    assert press(asked, "Approve").status_code == 409
    assert (home.keeper.rest(item_id)["state"], outside.hits) == ("done", {})


def test_a_token_is_for_the_arguments_that_were_shown(home, model, outside):
    script = model.script(calls(outside.reach("a")), "Done.")
    decision = home.keeper.rest(send(home.keeper, script, agent="supervisor"))["pending"][0]["id"]
    asked = home.ntfy.awaited("phone", script.text)
    home.freehold.sql(
        "UPDATE decisions SET details = replace(details, 'curl', 'wget') WHERE id = :id",
        id=decision,
    )
    assert press(asked, "Approve").status_code == 401


def test_arguments_too_long_to_show_get_no_buttons_and_a_long_report_is_no_attachment(home, model):
    script = model.script(
        calls(call("shell", command="echo " + "x" * 3000, network=True)), '"\\\n語' * 3000
    )
    run = home.keeper.rest(send(home.keeper, script, agent="supervisor"))
    assert [action["label"] for action in home.ntfy.awaited("phone", script.text)["actions"]] == [
        "Open"
    ]
    home.keeper.decide(run, "deny")
    assert "attachment" not in home.ntfy.awaited("phone", "語")


def test_a_decision_is_chased_twice_and_then_expires(home, install, model, outside):
    timing = "[runs]\nchase_minutes = [0.01, 0.04]\napproval_hours = 0.0013\n"
    freehold = reachable(
        install(), table(model) + timing + home.ntfy.output("chased", 'owner = "a"')
    )
    freehold.environment["NTFY_TOKEN"] = home.ntfy.token
    user = account(freehold.start(), "a")
    script = model.script(calls(outside.reach("late")), "Gave up.")
    in_chat = user.say(model.script(use("ask_user", question="Which?"), "No answer."))
    item = ended(user, send(user, script, agent="supervisor"))
    assert "expired" in script.results[0]
    kinds = [one["kind"] for one in delivered(user, item["id"])]
    assert kinds == ["decision"] * 3 + ["report"]
    assert (
        press(home.ntfy.awaited("chased", "Still waiting. Approval"), "Approve").status_code == 401
    )
    assert not outside.hits
    eventually(lambda: user.run(in_chat)["answer"] == "No answer.")
    assert "Which?" in home.ntfy.awaited("chased", "Still waiting. A question")["message"]


def test_mail_waits_out_an_outage_and_is_not_sent_again_after_a_crash_in_mid_send(
    install, model, postgres
):
    posts, may_answer, app = [], threading.Event(), FastAPI()
    app.post("/")(lambda: (posts.append(1), may_answer.wait(60)))
    with closing(Serving(lambda: app)) as mail:
        mail.close()
        output = '[outputs.mail]\nservice = "apprise"\naddress = { env = "TO" }\nowner = "a"'
        freehold = reachable(install(database=postgres.new_database()), table(model) + output)
        freehold.environment["TO"] = mail.url.replace("http", "json")
        user = account(freehold.start(), "a")
        item_id = ended(user, send(user, model.script("A digest."), agent="supervisor"))["id"]
        eventually(lambda: user.read("/api/outputs/deliveries")["items"][0]["detail"])
        mail.start()
        freehold.crash()
        eventually(lambda: posts)
        freehold.crash()
        may_answer.set()
        assert ([one["status"] for one in delivered(user, item_id)], posts) == (["uncertain"], [1])


def test_a_service_that_refuses_a_message_is_not_asked_again(home, member):
    home.mail.statuses.append(400)
    member.post("/api/outputs/mail/test")
    (delivery,) = eventually(
        lambda: [d for d in member.read("/api/outputs/deliveries")["items"] if d["detail"]]
    )
    assert (delivery["status"], delivery["attempts"]) == ("failed", 1)


def test_the_doctor_tries_each_output(home):
    told = home.freehold.run("doctor").stdout
    for finding in (
        "output open-phone: Anyone can read",
        "output phone: ntfy answered",
        "output mail: Apprise",
        "zulip: it knows",
    ):
        assert f"ok    {finding}" in told
