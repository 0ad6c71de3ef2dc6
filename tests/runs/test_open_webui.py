import json

from tests.support.installation import error_of


def message(parent, role, content, at, **more):
    return {
        "parentId": parent,
        "role": role,
        "content": content,
        "timestamp": 1_700_000_000 + at,
        **more,
    }


OUTPUT = [
    {"type": "reasoning", "content": [{"type": "output_text", "text": "Hm."}]},
    {"type": "function_call", "call_id": "c", "name": "note", "arguments": '{"a":1}'},
    {"type": "function_call_output", "call_id": "c", "output": [{"text": "saved"}]},
    {"type": "message", "content": [{"text": "Noted, café."}]},
]
MESSAGES = {
    "1": message(None, "user", "Save a note", 0, files=[{"name": "list.txt"}]),
    "2": message("1", "assistant", "stale", 0, output=OUTPUT),
    "3": message("2", "user", "Then?", 5),
    "4": message("3", "assistant", "", 5, error={"content": "It broke"}),
    "5": message("3", "assistant", "Second try \udc00🏠", 6),
    "6": message("2", "user", "Edited", 9),
}
LOOP = {"1": message("2", "user", "a", 0), "2": message("1", "assistant", "b", 0)}
EXPORT = json.dumps(
    [
        {"id": "a", "title": "Trip", "chat": {"history": {"messages": MESSAGES, "currentId": "5"}}},
        {"id": "b", "chat": {"history": {"messages": LOOP}}},
    ]
)


def send(user, content):
    return user.post("/api/imports/open-webui", files={"file": ("export.json", content)})


def test_an_export_comes_in_with_its_branches_once_and_can_be_continued(
    freehold, model, user, tmp_path
):
    report = send(user, EXPORT.encode()).json()
    assert (report["imported"], len(report["problems"])) == (1, 1)
    [chat] = user.read("/api/chats")["items"]
    assert (chat["title"], chat["unread"], chat["updated_at"][:10]) == ("Trip", False, "2023-11-14")
    shown = user.read(f"/api/chats/{chat['id']}")
    asked, calling, *rest = shown["messages"]["items"]
    assert "list.txt" in asked["text"]
    assert (calling["reasoning"], calling["calls"][0]["result"]) == ("Hm.", "saved")
    assert [m["text"] for m in rest] == ["Noted, café.", "Then?", "Second try \ufffd🏠"]
    assert [user.run(run)["error"] for run in shown["runs"][1]["siblings"]] == [
        "It broke",
        None,
        None,
    ]

    (tmp_path / "again.json").write_text(EXPORT, encoding="utf-8-sig")
    again = freehold.run("import", tmp_path / "again.json", "--user", user.name, expect=1)
    assert again.stdout == "Imported 0 chats. 1 were already here.\n"

    script = model.script("Onwards.")
    assert user.ask(script, chat["id"])["labels"]["untrusted"]
    roles = [m["role"] for m in script.requests[0]["messages"]]
    assert roles == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
        "user",
    ]
    freehold.run("ledger", "verify")


def test_what_is_not_an_export_is_named(user):
    for content in (b"", b"{}", EXPORT.encode("utf-16"), EXPORT.encode()[:50]):
        assert "not a chat export" in error_of(send(user, content), 400)
