import json

import pytest

from tests.support.documents import add, indexed
from tests.support.model import use


def next_prompt(user, model, chat):
    script = model.script(use("history", query="the"), "Done.")
    user.ask(script, chat)
    return json.dumps(script.requests, ensure_ascii=False)


def test_every_version_and_duplicate_goes_also_from_another_persons_chat(freehold, user, model):
    def save(text, **more):
        return user.act("/api/memories", text=text, **more)["id"]

    other, first = freehold.user(), save("The alarm word is pelican.", scope="shared")
    theirs = other.ask("What is the alarm word?")["chat_id"]
    second = save("The alarm word is walrus.", scope="shared", replaces=first)
    twice, apart = save("the alarm word is Walrus"), save("The alarm is in the hall.")
    listed = user.read(f"/api/memories/{second}/versions")["items"]
    assert {memory["id"] for memory in listed} == {first, twice}

    user.delete(f"/api/memories/{second}")
    found = [user.get(f"/api/memories/{one}").status_code for one in (first, twice, apart)]
    assert found == [404, 404, 200]
    sent = next_prompt(other, model, theirs)
    assert "[forgotten]" in sent
    assert "pelican" not in sent


def test_a_rejected_proposal_or_an_undo_does_not_take_the_standing_memory_along(user, model):
    standing = user.act("/api/memories", text="My bank is in Leeds.")["id"]
    add(user, "Letter", "Your bank has moved.")
    proposing = use("remember", text="My bank is in York.", replaces=standing)
    user.ask(model.script(use("search", query="bank"), proposing, "Done."))
    [proposal] = user.read("/api/memories", status="proposed")["items"]
    user.delete(f"/api/memories/{proposal['id']}")
    newer = user.act("/api/memories", text="My bank is in Hull.", replaces=standing)["id"]
    user.delete(f"/api/memories/{newer}", params={"undo": True})
    assert user.read(f"/api/memories/{standing}")["status"] == "verified"


@pytest.mark.parametrize(
    ("memory", "reply", "gone", "kept"),
    [
        ("The bike lock code is 5902-3316", "Dial 5902 3316 on the lock.", "3316", "on the lock"),
        ("The wifi password is correctzebra.", "Type CorrectZebra for wifi.", "ebra", "for wifi"),
        ("I take sertraline.", "You said sertraline, yes.", "sertraline", "You said"),
        (
            "I like short answers and use python for work.",
            "Does it work? Yes.",
            "short answers",
            "Does it work?",
        ),
        ("The passphrase is red moose cold staple.", "Word four: staple.", "staple", "Word four"),
        ("Der Tresorcode lautet 77120", "Der Tresor öffnet mit 77120.", "77120", "öffnet mit"),
    ],
)
def test_a_value_repeated_in_other_words_is_in_no_later_prompt(
    user, model, memory, reply, gone, kept
):
    saved = user.act("/api/memories", text=memory)["id"]
    chat = user.ask(model.script(use("recall", purpose="x", query=memory), reply))["chat_id"]
    user.delete(f"/api/memories/{saved}")
    sent = next_prompt(user, model, chat)
    assert gone not in sent
    assert kept in sent


def test_a_code_leaves_chats_that_never_recalled_it_and_a_regenerated_message(user, model):
    script = model.script("Fine.")
    typed = user.ask(f"{script.text} My locker opens with 40771, by the pool.")
    saved = user.act("/api/memories", text="Locker 40771 is by the pool.")["id"]
    user.delete(f"/api/memories/{saved}")
    sent = next_prompt(user, model, typed["chat_id"])
    user.rest(user.act(f"/api/runs/{typed['id']}/regenerate")["run_id"])
    for prompt in (sent, json.dumps(script.requests[-1])):
        assert "opens with [forgotten], by the pool" in prompt
        assert "40771" not in prompt


def test_a_canonical_passage_comes_once_although_no_memory_matches(user, model):
    handbook = user.act("/api/collections", name="House rules", canonical=True)["id"]
    add(user, "Laundry", "Wool is washed cold, on Sundays.", collection_id=handbook)
    indexed(user)
    script, chat = model.script("Done."), user.chat()
    for _ in range(2):
        user.ask(f"{script.text} How is wool washed?", chat)
    assert json.dumps(script.requests[-1]).count("washed cold") == 1
