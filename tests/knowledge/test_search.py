import secrets

import openai
import pytest

from tests.support.documents import add, add_file, indexed, titles
from tests.support.installation import error_of
from tests.support.model import use
from tests.support.tasks import supervising

SCRIPTS = {
    "Chinese": ("锅炉每年十月保养一次", "十月保养"),
    "Japanese": ("明日は東京タワーで会議があります", "タワー"),
    "Korean": ("내일 서울에서 회의가 있습니다", "서울"),
    "Thai": ("พรุ่งนี้มีประชุมที่กรุงเทพ", "ประชุม"),
    "Hindi": ("कल दिल्ली में बैठक है", "दिल्ली"),
    "Russian": ("Завтра СОБРАНИЕ в Москве", "собрание"),
    "Arabic": ("الاجتماع غدا في القاهرة", "القاهرة"),
    "German": ("Die Straße zum Café", "cafe"),
}


def test_documents_are_found_by_word_and_by_meaning_and_open_at_their_place(user):
    text = "🌹 a b c d e f g h i j.\n\n" * 200 + "The boiler is serviced each October."
    house, _ = add(user, "House", text), add(user, "Car", "Tyres need air.")
    assert indexed(user)["documents"] == 2
    assert titles(user, "servicing") == titles(user, "furnace") == ["House"]
    [found] = user.read("/api/search", q="boiler")["items"]
    place = {"start": found["start"], "length": found["end"] - found["start"]}
    assert found["start"] > 0
    assert user.read(f"/api/documents/{house}", **place)["text"] == found["text"]
    assert found["link"].startswith(f"/documents/{house}?at={found['start']}-{found['end']}&")

    user.delete(f"/api/documents/{house}")
    assert titles(user, "boiler furnace") == []


def test_keywords_work_in_every_script_and_syntax_stays_text(user):
    for name, (text, _) in SCRIPTS.items():
        add(user, name, text)
    assert {name: titles(user, query)[0] for name, (_, query) in SCRIPTS.items()} == {
        name: name for name in SCRIPTS
    }
    assert titles(user, '" OR shelf:* NEAR(x) -- \\ {} % \0') == []


def test_the_chat_the_page_and_mcp_get_the_same_passage(freehold, user, model):
    add(user, "House", "The boiler is serviced each October.")
    [found] = user.read("/api/search", q="boiler")["items"]
    script = model.script(use("search", query="boiler"), "In October.")
    assert user.ask(script)["labels"]["untrusted"]
    assert script.results == [f"[House]({found['link']})\n{found['text']}"]

    key = user.act("/api/keys", name="Agent", scopes=["knowledge"])["key"]
    [there] = supervising(freehold, key)("search_knowledge", query="boiler")["items"]
    assert there["link"] == found["link"]
    assert "lacks the scope" in supervising(freehold, user.key)("search_knowledge", query="boiler")


def test_a_collection_reaches_its_owner_its_project_or_its_group(freehold, model):
    admin, group = freehold.user(admin=True), f"g{secrets.token_hex(4)}"
    assert admin.put(f"/api/admin/groups/{group}", json={"grants": []}).is_success
    owner, member = freehold.user("members", group), freehold.user("members", group)
    project = owner.act("/api/projects", name="Garden")["id"]
    audiences = {"Own": {}, "Project": {"project_id": project}, "Group": {"group_name": group}}
    for name, audience in audiences.items():
        collection = owner.act("/api/collections", name=name, **audience)["id"]
        add(owner, name, "About the boiler.", collection_id=collection)
    indexed(owner)

    def in_chat(user, **choices):
        script = model.script(use("search", query="boiler"), "Done.")
        user.ask(script, user.chat(**choices))
        return {name for name in audiences if f"[{name}]" in script.results[0]}

    assert {*titles(owner, "furnace")} == in_chat(owner, project_id=project) == {*audiences}
    assert in_chat(owner) == {"Own", "Group"}
    assert {*titles(member, "furnace")} == in_chat(member) == {"Group"}
    assert titles(admin, "boiler") == []
    assert member.delete(f"/api/collections/{collection}").status_code == 403
    assert (
        admin.post("/api/collections", json={"name": "x", "group_name": group}).status_code == 404
    )

    assert owner.delete(f"/api/collections/{collection}").is_success
    assert titles(member, "boiler") == []


def test_other_peoples_better_matches_take_no_place_from_ones_own(freehold, user):
    add(other := freehold.user(), "Theirs", ("furnace " * 200 + "\n\n") * 250)
    add(user, "Mine", "Among much else, a boiler.")
    indexed(other), indexed(user)
    assert titles(user, "furnace", limit=1) == ["Mine"]


def test_a_document_follows_its_library_file(user, model):
    document = add_file(user, "will.txt", b"The cellar key")
    indexed(user)
    file = f"/api/files/{user.read(f'/api/documents/{document}')['file_id']}"
    user.patch(file, json={"data_class": "local-only"})
    indexed(user)
    script = model.script(use("search", query="cellar"), "Done.")
    user.ask(script)
    assert script.results == ["No document matches."]
    user.ask(script, user.chat(data_class="local-only"))
    assert "The cellar key" in script.results[0]

    user.delete(file)
    assert (titles(user, "cellar"), indexed(user)["documents"]) == ([], 0)


def test_embeddings_are_served_to_the_official_client(freehold, user):
    with openai.OpenAI(base_url=f"{freehold.url}/v1", api_key=user.key) as client:
        reply = client.embeddings.create(model="default", input=["boiler", "furnace", "tyres"])
    one, same, other = (item.embedding for item in reply.data)
    assert one == same != other
    refused = user.post("/v1/embeddings", json={"model": "another", "input": "x"})
    assert "default" in error_of(refused, 400)


@pytest.mark.parametrize("body", [{}, {"text": "a", "file": "b"}])
def test_a_document_has_a_text_or_a_file(user, body):
    assert "either text or file" in error_of(user.post("/api/documents", json=body), 422)
