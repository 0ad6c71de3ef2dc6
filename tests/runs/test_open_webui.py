import html
import json
import re

from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.ledger.chain import Head, Ledger
from freehold.runs.projection import project
from freehold.runs.tables import chats
from freehold.store.schema import new_id
from tests.support.installation import error_of
from tests.support.model import use
from tests.support.open_webui import details, export_of, message, picture, send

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
RESULT = {"tool_call_id": "1", "content": "noon"}
PRINTED = {"stdout": "Printed", "stderr": None, "result": None}
LOOP = {"1": message("2", "user", "a", 0), "2": message("1", "assistant", "b", 0)}
EXPORT = json.dumps(
    [
        {"id": "a", "title": "Trip", "chat": {"history": {"messages": MESSAGES, "currentId": "5"}}},
        {"id": "b", "chat": {"history": {"messages": LOOP}}},
    ]
)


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


def counts(user, messages, current=None):
    report = send(user, export_of(messages, current)).json()
    assert report["problems"] == []
    return report["imported"], report["updated"], report["skipped"]


def shown(user):
    [chat] = user.read("/api/chats")["items"]
    return user.read(f"/api/chats/{chat['id']}")


def texts(user):
    return [m["text"] for m in shown(user)["messages"]["items"]]


def every_run(user):
    return user.read(f"/api/chats/{shown(user)['id']}/export", format="json")["runs"]


def exchange(name, parent, at, question, answer, **more):
    return {
        f"{name}?": message(parent, "user", question, at),
        name: message(f"{name}?", "assistant", answer, at, **more),
    }


def test_a_chat_that_has_grown_gains_each_new_message_once(user):
    first = exchange("a", None, 0, "More?", "Yes.") | exchange("b", "a", 0, "More?", "Yes.")
    assert counts(user, first) == (1, 0, 0)
    grown = first | exchange("c", "b", 0, "More?", "Yes.") | exchange("d", "c", 9, "Eggs?", "Si")
    grown["b2"] = message("b?", "assistant", "Yes.", 5)
    assert counts(user, grown, "d") == (0, 1, 0)
    assert texts(user) == ["More?", "Yes."] * 3 + ["Eggs?", "Si"]
    assert counts(user, grown, "d") == counts(user, first) == (0, 0, 1)
    assert len(every_run(user)) == 5

    # One answer was continued, and an early one was edited, which leaves its followers alone.
    grown["d"]["content"], grown["a"]["content"] = "Six a day.", "Certainly."
    assert counts(user, grown, "d") == (0, 1, 0)
    assert texts(user)[-1] == "Six a day."
    assert counts(user, grown, "d") == (0, 0, 1)
    assert len(every_run(user)) == 7


def test_growth_keeps_what_was_done_in_freehold(freehold, user, model, tmp_path):
    messages = exchange("a", None, 0, "Hens?", "Four.")
    counts(user, messages)
    chat = shown(user)["id"]
    assert user.patch(f"/api/chats/{chat}", json={"title": "Mine"}).is_success
    secret = user.upload("plan.txt", b"Sell them.", data_class="local-only")["id"]
    script = model.script(use("ask_user", question="Sure?"), "Sold.")
    said = user.act(f"/api/chats/{chat}/messages", text=script.text, files=[secret])
    waiting = user.rest(said["run_id"])

    messages |= exchange("b", "a", 5, "Ducks?", f"![Two]({picture('red')[1]})")
    assert counts(user, messages, "b") == (0, 1, 0)
    assert user.decide(waiting, answer="Yes")["answer"] == "Sold."
    messages |= exchange("c", "b", 9, "Geese?", "None.")
    (tmp_path / "more.json").write_text(export_of(messages, "c"))
    told = freehold.run("import", tmp_path / "more.json", "--user", user.name).stdout
    assert "Added new messages to 1 chats." in told

    now = shown(user)
    assert (now["title"], texts(user)[-1]) == ("Mine", "Sold.")
    assert now["labels"]["data_class"] == "local-only"
    assert {file["data_class"] for file in user.read("/api/files")["items"]} == {"local-only"}
    [beside] = set(now["runs"][1]["siblings"]) - {waiting["id"]}
    assert user.patch(f"/api/chats/{chat}", json={"head_id": beside}).is_success
    assert texts(user)[-2:] == ["Geese?", "None."]
    assert user.ask(model.script("On."), chat)["labels"]["data_class"] == "local-only"


def test_a_chat_that_was_imported_with_its_markup_gains_only_what_is_new(freehold, user):
    """The first version of the importer kept an answer's markup, and dropped its images."""
    counts(user, {})
    chat, owner = shown(user)["id"], user.read("/api/me")["id"]
    answer = f"{details('reasoning', '> Count.')}Four. ![Hens]({picture('red')[1]})"
    asked = "Hens?\n\n[Attached in Open WebUI, and not in its export: a file]"
    common = {"owner": owner, "chat": chat, "agent": "supervisor", "model": "unknown"}
    bodies = [
        e.RunStarted(**common, origin="import", labels=Labels(data_class="private"), text=asked),
        *(e.RunImported(), e.ModelReplied(text=answer), e.RunEnded(state="done", answer=answer)),
    ]
    with freehold.transaction() as tx:
        ledger, run = Ledger.open(tx, freehold.home), new_id(at=1_700_000_000_000)
        project(tx, ledger.append(tx, Head(run), bodies, 1_700_000_000_000))
        tx.execute(chats.update().filter_by(id=chat).values(head_id=run, cursor=run))

    messages = exchange("a", None, 0, "Hens?", answer)
    messages["a?"]["files"] = [{"type": "image", "url": picture("blue")[1]}]
    assert counts(user, messages) == (0, 0, 1)
    assert counts(user, messages | exchange("b", "a", 5, "Ducks?", "Two."), "b") == (0, 1, 0)
    assert texts(user) == [asked, answer, "Ducks?", "Two."]


def test_older_chats_have_their_reasoning_and_calls_read_from_the_markup(user):
    own = (
        "<details><summary>Hint</summary>Mine</details>\n\n"
        'Write `<details type="reasoning">` and `</details>`, as in:\n\n'
        f"````html\n{details('reasoning', '> Quoted')}![x](data:image/png;base64,AAAA)\n````"
    )
    listed = [{"id": "1", "function": {"name": "clock", "arguments": "{}"}}]
    answer = "".join(
        [
            details("reasoning", "> Is 1 < 2?\n> </details> is a tag."),
            "Looking.\n",
            details("tool_calls", arguments='{"q": "a > \\"b\\""}', result="Tom & Jerry"),
            details("tool_calls", "> clock: noon", content=listed, results=[RESULT]),
            details("tool_calls", html.escape(json.dumps("In the body"))),
            details("reasoning", html.escape("> So 2 > 1.")),
            details(
                "code_interpreter", "```python\nprint('''\n</details>''')\n```", output=PRINTED
            ),
            '<details type="tool_calls" done="false" name="slow">\n',
            "<summary>…</summary>\n</details>\n",
            own,
        ]
    ).replace('done="true" arguments', 'done="true" name="find" arguments')
    messages = exchange("a", None, 0, "Go", answer)
    assert counts(user, messages) == (1, 0, 0)
    _, *steps, last = shown(user)["messages"]["items"]
    assert [
        (m["reasoning"], m["text"], c["tool"], json.loads(c["arguments"]), c["result"])
        for m in steps
        for c in m["calls"]
    ] == [
        ("Is 1 < 2?\n</details> is a tag.", "Looking.", "find", {"q": 'a > "b"'}, "Tom & Jerry"),
        ("", "", "clock", {}, "noon"),
        ("", "", "tool", {}, "In the body"),
        ("So 2 > 1.", "", "python", {"code": "print('''\n</details>''')"}, "Printed"),
        ("", "", "slow", {}, "(No result.)"),
    ]
    assert last["text"] == own
    assert counts(user, messages) == (0, 0, 1)


def test_images_go_to_the_library_once_from_wherever_a_message_has_them(user):
    colours = ("red", "green", "blue", "black", "white")
    contents, (sent, inline, made, plotted, drawn) = zip(*map(picture, colours), strict=True)
    code = {"type": "open_webui:code_interpreter", "code": "plot()", "output": {"stdout": plotted}}
    messages = {
        "1": message(None, "user", "", 0, files=[{"type": "image", "url": sent}]),
        "2": message("1", "assistant", f"See ![a hen]({inline})", 1, files=[{"url": made}]),
        "3": message("2", "user", "Again", 2, files=[{"type": "image", "url": sent}]),
        "4": message("3", "assistant", "Plotted.", 3, output=[code]),
        "5": message("4", "user", "![](data:image/png;base64,A)", 4),
        "6": message("5", "assistant", details("tool_calls", result="ok", files=[drawn]), 5),
    }
    report = send(user, export_of(messages)).json()
    assert report["problems"] == ["An image of chat 1 was left out. Its data is damaged."]
    items = shown(user)["messages"]["items"]
    assert "data:image" not in json.dumps(items)
    assert items[0]["files"] == items[2]["files"]
    links = [f"/api/files/{items[0]['files'][0]['id']}/content"]
    links += re.findall(r"!\[[^\]]+\]\((\S+?)\)", json.dumps(items))
    assert tuple(user.get(link).content for link in links) == contents
    assert counts(user, messages) == (0, 0, 1)
    assert [file["untrusted"] for file in user.read("/api/files")["items"]] == [True] * 5
