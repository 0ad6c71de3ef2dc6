import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import error_of, eventually
from tests.support.model import Reply, use
from tests.support.tasks import REPORT, rested, submit

STEP = use("write_file", path="a", content="a")


def proposing(body):
    return use("propose_skill", skill="make-tea", description="Makes tea.", body=body)


def is_review(request):
    return "propose_skill" in json.dumps(request.get("tools"))


def practice(model, steps, review):
    """A script that uses tools, and that answers the review, which quotes its name."""

    def reply(request):
        if is_review(request):
            return review
        return STEP if sum(m["role"] == "tool" for m in request["messages"]) < steps else "Done."

    return model.script(reply)


def propose(user, model, body="Boil water.", **choices):
    chat = user.ask(practice(model, 0, proposing(body)), user.chat(**choices))["chat_id"]
    assert user.rest(user.act(f"/api/chats/{chat}/learn")["run_id"])["state"] == "done"
    return user.read("/api/proposals")["items"][0]


def settle(user, proposal, verdict="approve"):
    body = {"verdict": verdict, "digest": proposal["digest"]}
    return user.post(f"/api/proposals/{proposal['id']}", json=body)


def skills_of(user):
    return {skill["name"]: skill["text"] for skill in user.read("/api/skills")["items"]}


@pytest.fixture
def user(freehold):
    return freehold.user(kind="terminal")


def test_enough_steps_bring_a_proposal_which_is_revised_and_approved_in_words(user, model):
    script = practice(model, 12, proposing("Boil water."))
    source = user.ask(script)["chat_id"]
    [first] = eventually(lambda: user.read("/api/proposals")["items"])
    chat = user.read(f"/api/chats/{first['id']}")
    assert user.read(f"/api/projects/{chat['project_id']}")["name"] == "Skill Creation"
    assert first["text"] in (shown := chat["messages"]["items"][-1]["text"])
    assert f"(/chats/{source})" in shown
    [review] = filter(is_review, script.requests)
    assert [tool["function"]["name"] for tool in review["tools"]] == ["propose_skill"]

    for unclear in ("yes", "approve, but warm the pot", "do not approve", "approve?"):
        assert user.ask(unclear, first["id"])["answer"] == "Hello from the model."
    user.ask(model.script(proposing("Warm the pot.")), first["id"])
    assert "revised" in error_of(settle(user, first), 409)
    assert skills_of(user) == {}

    assert "Saved as version 1" in user.ask("Yes, approve it.", first["id"])["answer"]
    assert skills_of(user)["make-tea"].endswith("Warm the pot.\n")
    assert user.read("/api/proposals")["items"] == []


def test_of_concurrent_verdicts_exactly_one_wins(user, model):
    proposal = propose(user, model)
    with ThreadPoolExecutor(8) as pool:
        replies = [*pool.map(lambda v: settle(user, proposal, v), ["approve", "reject"] * 4)]
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    [won] = [reply.json()["state"] for reply in replies if reply.is_success]
    assert bool(skills_of(user)) == (won == "approved")


def test_an_amendment_shows_its_diff_and_fails_if_the_skill_has_changed(user, model):
    assert settle(user, propose(user, model)).is_success
    one, rival = propose(user, model, "Use milk."), propose(user, model, "Use lemon.")
    assert "-Boil water.\n+Use milk." in one["diff"]
    with ThreadPoolExecutor(2) as pool:
        replies = [*pool.map(lambda proposal: settle(user, proposal), (one, rival))]
    [lost] = [reply for reply in replies if not reply.is_success]
    assert "has changed" in error_of(lost, 409)
    assert len(user.read("/api/skills/make-tea/versions")["items"]) == 2

    [waiting] = user.read("/api/proposals")["items"]
    assert user.ask("reject", waiting["id"])["answer"] == "Rejected. Nothing was changed."


def test_a_skill_from_a_local_only_chat_stays_out_of_other_chats(user, model):
    assert settle(user, propose(user, model, data_class="local-only")).is_success
    for data_class in ("private", "local-only"):
        user.ask(script := model.script("Done."), user.chat(data_class=data_class))
        assert ("make-tea" in json.dumps(script.requests)) == (data_class == "local-only")


def test_a_review_gives_way_to_an_answer_and_is_asked_for_again(user, model):
    hold = threading.Event()
    script = practice(model, 0, Reply("Nothing to keep.", hold=hold))
    chat = user.ask(script)["chat_id"]
    review = user.act(f"/api/chats/{chat}/learn")["run_id"]
    eventually(lambda: any(map(is_review, script.requests)))
    assert user.ask(model.script("Here."), chat)["answer"] == "Here."
    assert script.abandoned.wait(30)
    hold.set()
    assert user.rest(review)["answer"] == "Nothing to keep."
    assert user.read("/api/proposals")["items"] == []


def test_nothing_is_learned_from_tasks_proposals_or_programs(freehold, user, model):
    task = rested(user, submit(user, model.script(*[STEP] * 12, REPORT)))
    for chat in (task["id"], propose(user, model)["id"]):
        assert "Nothing is learned" in error_of(user.post(f"/api/chats/{chat}/learn"), 409)
    by_key = freehold.user().ask(practice(model, 12, proposing("Unasked.")))
    user.ask(model.script(use("skill"), "I will."))
    lessons = "SELECT chat_id FROM runs WHERE purpose = 'lesson' AND owner_id = :owner"
    eventually(lambda: len(freehold.sql(lessons, owner=user.read("/api/me")["id"])) == 2)
    reviewed = {
        chat for (chat,) in freehold.sql("SELECT chat_id FROM runs WHERE purpose = 'lesson'")
    }
    assert not reviewed & {task["id"], by_key["chat_id"]}


def test_words_do_not_approve_a_revision_that_another_branch_made(user, model):
    proposal = propose(user, model)
    revised = user.ask(model.script(proposing("Use cold water.")), proposal["id"])
    user.rest(user.act(f"/api/runs/{revised['id']}/regenerate", text="Never mind.")["run_id"])
    said = user.post(f"/api/chats/{proposal['id']}/messages", json={"text": "approve"})
    assert "Another branch" in error_of(said, 409)
    assert skills_of(user) == {}


def test_a_key_without_the_scope_local_sees_no_local_only_proposal(freehold, user, model):
    proposal = propose(user, model, data_class="local-only")
    limited = freehold.client(user.act("/api/keys", name="k", scopes=["skills"])["key"])
    assert limited.read("/api/proposals")["items"] == []
    assert settle(limited, proposal).status_code == 404
