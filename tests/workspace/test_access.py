"""A person's own way into a workspace, and commands run as Linux users."""

import os
import pwd

from websockets.sync.client import connect

from tests.support.model import call, calls, shell


def terminal(freehold, user, chat, **options):
    address = f"ws://127.0.0.1:{freehold.port}/api/chats/{chat}/terminal"
    return connect(
        address, additional_headers={"Authorization": f"Bearer {user.key}"}, proxy=None, **options
    )


def test_files_are_listed_downloaded_and_published_but_no_link_is_followed_out(
    freehold, model, user
):
    run = user.ask(
        model.script(shell(f"mkdir d; printf words > d/a.txt; ln -s {freehold.home} out"), "Done.")
    )
    path = f"/api/chats/{run['chat_id']}/workspace"
    assert [(e["name"], e["kind"]) for e in user.read(path)["items"]] == [
        ("d", "folder"),
        ("out", "other"),
    ]
    assert user.get(f"{path}/content", params={"path": "d/a.txt"}).content == b"words"
    assert user.act(f"{path}/publish", path="d/a.txt")["size"] == 5
    assert user.get(path, params={"path": "out"}).status_code == 400
    assert user.get(f"{path}/content", params={"path": "out/ledger.key"}).status_code == 400


def test_the_terminal_is_in_ones_own_sandbox_only(freehold, model, user, outside):
    chat = user.ask(model.script(shell("echo from-the-agent > note"), "Done."))["chat_id"]
    with terminal(freehold, user, chat) as socket:
        socket.send('{"rows": 31, "columns": 97}')
        socket.send(
            f"cat note; stty size; ls {freehold.home}; curl -s {outside.url}; exit\n".encode()
        )
        shown = b"".join(socket).decode()
    assert all(part in shown for part in ("from-the-agent", "31 97", "No such file"))
    assert not outside.hits
    with terminal(freehold, freehold.user(), chat) as socket:
        assert b"no such chat" in b"".join(socket)


def test_a_mapped_account_runs_as_its_linux_user_and_any_other_runs_nothing(install, model):
    freehold = install(extra='[sandbox.users]\nmapped = "nobody"')
    freehold.run("user", "add", "mapped")
    mapped = freehold.start().client(freehold.run("key", "create", "mapped").stdout.strip())
    writing = call("write_file", path="d/a", content="")
    probe = "echo more >> d/a && touch d/b /tmp/b && id -u"
    probe += f"; grep CapEff /proc/self/status; ls {freehold.home}"
    script, refused = (
        model.script(calls(writing, call("shell", command=probe)), "Done."),
        model.script(shell("id"), "Done."),
    )
    mapped.ask(script)
    freehold.user().ask(refused)
    assert "runs no command" in refused.results[0]
    if os.geteuid() == 0:
        assert script.results[1].startswith(
            f"{pwd.getpwnam('nobody').pw_uid}\nCapEff:\t{'0' * 16}\n"
        )
        assert "No such file" in script.results[1]
    else:
        assert "run as root" in script.results[1]


def test_a_terminal_or_a_move_gives_the_project_the_chats_labels_and_files(freehold, model, user):
    typed, moved = (user.act("/api/projects", name=name)["id"] for name in "ab")
    with terminal(freehold, user, user.chat(project_id=typed, data_class="local-only")) as socket:
        socket.send(b"exit\n")
        list(socket)
    user.ask(
        model.script(shell("mkdir d; echo theirs > d/a"), "Done."), user.chat(project_id=moved)
    )
    chat = user.chat(data_class="local-only")
    user.ask(model.script(shell("mkdir d; echo mine | tee d/a d/b"), "Done."), chat)
    user.patch(f"/api/chats/{chat}", json={"project_id": moved})
    assert [p["labels"]["data_class"] for p in user.read("/api/projects")["items"]] == [
        "local-only"
    ] * 2
    script = model.script(shell("cat d/a d-2/a d-2/b"), "Done.")
    user.ask(script, chat)
    assert script.results[-1] == "theirs\nmine\nmine\n[exit code 0]"
