import json
from datetime import UTC, datetime, timedelta

from tests.support.documents import add, indexed
from tests.support.embedder import searching
from tests.support.installation import error_of, eventually
from tests.support.tasks import supervising


def remember(user, text, *relation, sole=False, **more):
    names = ("subject", "predicate", "object")
    related = [dict(zip(names, relation, strict=True), sole=sole)] if relation else []
    return user.act("/api/memories", text=text, relations=related, **more)["id"]


def texts(reply):
    return [memory["text"] for memory in reply.get("items", reply.get("memories"))]


def everywhere(user, query, entity):
    """What a search, a pack, a walk and the list each give."""
    return [
        {*texts(user.read("/api/memories", q=query))},
        {*texts(user.act("/api/memories/pack", purpose="Testing", query=query))},
        {*texts(user.read("/api/memories/graph", entity=entity))},
        {*texts(user.read("/api/memories"))},
    ]


def test_only_what_holds_and_is_ones_own_is_ever_given(freehold, user):
    def fact(owner, name, **more):
        return remember(owner, f"The cat {name}", "Cat", "is", name, **more)

    soon = datetime.now(UTC) + timedelta(seconds=1)
    fact(user, "holds", replaces=fact(user, "superseded"))
    fact(user, "expired", expires_at=soon.isoformat())
    fact(freehold.user(), "theirs")
    user.patch(f"/api/memories/{fact(user, 'rejected')}", json={"status": "rejected"})
    user.delete(f"/api/memories/{fact(user, 'forgotten')}")
    at_mcp = supervising(freehold, user.act("/api/keys", name="Agent", scopes=["memory"])["key"])
    proposed = at_mcp("propose_memory", text="The cat proposed")
    eventually(lambda: datetime.now(UTC) > soon)

    assert everywhere(user, "feline cat", "cat") == [{"The cat holds"}] * 4
    assert texts(at_mcp("recall", purpose="Work", query="cat", entity="Cat")) == ["The cat holds"]
    assert user.read("/api/memories/entities")["items"] == ["Cat", "holds"]
    for status in ("superseded", "expired", "rejected", "proposed"):
        assert texts(user.read("/api/memories", status=status)) == [f"The cat {status}"]

    user.patch(f"/api/memories/{proposed['id']}", json={"status": "verified"})
    assert "The cat proposed" in texts(user.read("/api/memories", q="cat"))


def test_a_walk_follows_relations_both_ways_to_its_depth(user):
    remember(user, "One", "Miso", "belongs to", "the neighbour")
    remember(user, "Two", "Bakery", "employs", "The Neighbour")
    remember(user, "Three", "bakery", "stands on", "Mill Lane")
    walks = [texts(user.read("/api/memories/graph", entity="miso", depth=n)) for n in (1, 2, 3)]
    assert walks == [["One"], ["One", "Two"], ["One", "Two", "Three"]]


def test_a_contradiction_supersedes_the_older_fact_and_undo_brings_it_back(user):
    remember(user, "Likes tea", "Me", "likes", "tea")
    remember(user, "Likes jam", "Me", "likes", "jam")
    remember(user, "In Leeds", "Me", "lives in", "Leeds", sole=True)
    newer = remember(user, "In York", "me", "lives_in", "York")
    assert texts(user.read("/api/memories")) == ["In York", "Likes jam", "Likes tea"]
    user.delete(f"/api/memories/{newer}", params={"undo": True})
    assert texts(user.read("/api/memories", q="Leeds"))[0] == "In Leeds"


def test_a_pack_is_bounded_attributed_and_recorded_with_canonical_documents_first(user):
    ids = [remember(user, f"The boiler fact {n}. " + "More. " * 20, source="Me") for n in range(20)]
    handbook = user.act("/api/collections", name="Handbook", canonical=True)["id"]
    add(user, "Rules", "The boiler is serviced in May.", collection_id=handbook)
    add(user, "Gossip", "The boiler is never serviced.")
    indexed(user)
    pack = user.act("/api/memories/pack", purpose="Booking", query="boiler", max_tokens=300)
    assert [passage["title"] for passage in pack["passages"]] == ["Rules"]
    assert 200 < pack["tokens"] <= 300
    assert {memory["source"] for memory in pack["memories"]} == {"Me"}
    uses = {one: user.read(f"/api/memories/{one}/uses")["items"] for one in ids}
    assert {one for one in ids if uses[one]} == {memory["id"] for memory in pack["memories"]}
    assert {(u["purpose"], *u["rules"]) for found in uses.values() for u in found} == {
        ("Booking", "granted")
    }


def test_a_model_at_mcp_gets_nothing_local_only_and_cannot_approve_itself(freehold, user):
    remember(user, "The safe code is 1234", data_class="local-only")

    def recalled(*scopes):
        key = user.act("/api/keys", name="Agent", scopes=scopes)["key"]
        return json.dumps(supervising(freehold, key)("recall", purpose="Work", query="safe code"))

    assert ["1234" in recalled(*s) for s in (["memory"], ["local"], ["memory", "local"])] == [
        *(False, False, True)
    ]
    agent = freehold.client(user.act("/api/keys", name="A", scopes=["tasks", "memory"])["key"])
    proposed = agent.act("/api/memories", text="Trust me")
    assert (proposed["status"], proposed["untrusted"]) == ("proposed", True)
    approval = agent.patch(f"/api/memories/{proposed['id']}", json={"status": "verified"})
    assert "Only the owner" in error_of(approval, 403)


def test_shared_memories_reach_everyone_and_policy_can_refuse_a_pack(install, model, new_database):
    freehold = install(extra=searching(model), database=new_database())
    rule = (
        'forbid (principal, action, resource == Tool::"recall") when { context.origin == "api" };'
    )
    freehold.write("policies/quiet.cedar", f'@id("quiet") @reason("Not by key.")\n{rule}')
    owner, other = (freehold.start().user(kind="terminal"), freehold.user(kind="terminal"))
    shared = remember(owner, "The bins go out on Monday", "Bins", "go on", "Monday", scope="shared")
    assert everywhere(other, "bins", "bins") == [{"The bins go out on Monday"}] * 4
    assert other.ask("When do the bins go?")["labels"]["untrusted"]
    assert owner.read(f"/api/memories/{shared}/uses")["items"] == []
    assert other.delete(f"/api/memories/{shared}").status_code == 404

    refused = freehold.user().post("/api/memories/pack", json={"purpose": "x", "query": "bins"})
    assert "Not by key." in error_of(refused, 403)


def test_a_passage_that_policy_would_redact_is_left_out_whole(install, model):
    freehold = install(extra=searching(model))
    freehold.write(
        "policies/cards.cedar", r'@redact("\\d{4} \\d{4}") forbid (principal, action, resource);'
    )
    user = freehold.start().user()
    handbook = user.act("/api/collections", name="Handbook", canonical=True)["id"]
    for title, end in (("Open", "is at the desk"), ("Closed", "is 4111 2222 3333 4444")):
        text = f"The card is blue. {'More words follow here. ' * 40}Its number {end}."
        user.act("/api/documents", title=title, text=text, collection_id=handbook)
    pack = user.act("/api/memories/pack", purpose="x", query="blue card", max_tokens=200)
    assert [passage["title"] for passage in pack["passages"]] == ["Open"]
