from tests.support.installation import error_of
from tests.support.model import Reply, call, calls, shell


def texts(user, chat):
    return [
        m["text"]
        for m in user.read(f"/api/chats/{chat}")["messages"]["items"]
        if m["role"] == "user"
    ]


def test_an_edit_makes_a_branch_and_either_can_be_shown_and_exported(model, user):
    chat = user.chat()
    _, second, _ = (user.ask(text, chat) for text in ("One", "Two", "Three"))
    script = model.script("Another way.")
    edited = user.rest(user.act(f"/api/runs/{second['id']}/regenerate", text=script.text)["run_id"])
    assert edited["siblings"] == [second["id"], edited["id"]]
    assert texts(user, chat) == ["One", script.text]
    assert b"Two" not in script.bodies[0]

    user.patch(f"/api/chats/{chat}", json={"head_id": second["id"]})
    assert texts(user, chat) == ["One", "Two", "Three"]
    assert len(user.read(f"/api/chats/{chat}/export")["runs"]) == 4
    markdown = user.get(f"/api/chats/{chat}/export", params={"format": "markdown"}).text
    assert ("Three" in markdown, "Another way." in markdown) == (True, False)


def test_a_regeneration_knows_its_requests_effects_and_keeps_the_labels(model, user, outside):
    replies = iter([calls(outside.reach("a")), Reply("Nothing to do."), calls(outside.reach("a"))])
    first = user.decide(user.ask(model.script(lambda request: next(replies), "Sent.")), "approve")
    for _ in range(2):
        again = user.rest(user.act(f"/api/runs/{first['id']}/regenerate")["run_id"])
    assert again["pending"][0]["rules"] == ["outward", "repeat"]
    assert again["labels"]["untrusted"]
    assert "in progress" in error_of(user.post(f"/api/runs/{first['id']}/regenerate"), 409)


def test_a_chat_is_marked_pinned_archived_rated_and_found(model, user):
    run = user.ask(model.script("Im Café gibt es 日本語の本, 100%."))
    path = f"/api/chats/{run['chat_id']}"
    assert user.read(path)["unread"]
    changed = user.patch(
        path, json={"unread": False, "pinned": True, "archived": True, "title": "Books"}
    ).json()
    assert (changed["unread"], user.read("/api/chats")["items"]) == (False, [])
    assert user.read("/api/chats", archived=True, pinned=True)["items"] == [changed]
    user.put(f"/api/runs/{run['id']}/rating", json={"rating": -1})
    assert user.run(run["id"])["rating"] == -1

    def found(query):
        return [
            (hit["run_id"], hit["snippet"][:7])
            for hit in user.read("/api/chats/search", q=query)["items"]
        ]

    assert found("CAFE gibt") == found("日本") == found("100%") == [(run["id"], "Im Café")]
    assert (found("books"), found("cafe missing"), found("1%")) == ([(None, "")], [], [])
    assert "only rise" in error_of(user.patch(path, json={"data_class": "public"}), 400)


def test_a_deleted_chat_leaves_no_trace_in_the_home(install, model):
    freehold = install().start()
    user, secret = freehold.user(), "a-very-particular-phrase"
    run = user.ask(f"{secret} {model.script(shell(f'echo {secret} | tee a'), secret).text}")
    user.delete(f"/api/chats/{run['chat_id']}")
    assert [
        p.name
        for p in freehold.home.rglob("*")
        if p.is_file() and secret.encode() in p.read_bytes()
    ] == []


def test_a_projects_chats_share_instructions_files_a_workspace_and_so_labels(model, user, outside):
    file = user.upload("plan.txt", b"the-plan")
    project = user.act(
        "/api/projects", name="Garden", instructions="Think of frost.", files=[file["id"]]
    )
    early, late = user.chat(project_id=project["id"]), user.chat(project_id=project["id"])
    reading = model.script(calls(call("ask_user", question="Ready?")), shell("cat got"), "Read.")
    waiting = user.ask(reading, early)
    system = reading.requests[0]["messages"][0]["content"]
    assert ("Think of frost." in system, file["id"] in system, "the-plan" in system) == (
        True,
        True,
        False,
    )
    assert not waiting["labels"]["untrusted"]

    user.decide(
        user.ask(model.script(calls(outside.reach("a", " > got")), "Got."), late), "approve"
    )
    assert user.ask("Yes", early)["labels"]["untrusted"]
    assert reading.results[1] == "received\n[exit code 0]"
    assert len(user.read("/api/chats", project=project["id"])["items"]) == 2
    user.delete(f"/api/projects/{project['id']}")
    assert user.read(f"/api/chats/{early}")["project_id"] is None


def test_the_timeline_shows_requests_rulings_waits_and_effects(model, user, outside):
    run = user.decide(
        user.ask(model.script(calls(call("nothing"), outside.reach("a")), "Done.")), "approve"
    )
    steps = user.read(f"/api/runs/{run['id']}/timeline")["items"]
    assert [(step["kind"], step["status"]) for step in steps] == [
        ("message", None),
        ("model", "ok"),
        ("call", "error"),
        ("call", "asked"),
        ("decision", "approve"),
        ("call", "ok"),
        ("host", "ok"),
        ("model", "ok"),
        ("end", "done"),
    ]
    assert (steps[5]["effect"], steps[5]["rules"]) == ("outward", ["outward"])
    assert sum(step["prompt_tokens"] or 0 for step in steps) == run["usage"]["prompt_tokens"]
