"""A chat's files stay its own as it moves between projects."""

import json
import threading

from tests.support.installation import eventually
from tests.support.model import Reply, shell, use


def project(user):
    return user.act("/api/projects", name="Garden")["id"]


def move(user, chat, project_id):
    return user.change(f"/api/chats/{chat}", project_id=project_id).get("renamed", {})


def write(user, model, chat, path, content):
    return user.ask(model.script(use("write_file", path=path, content=content), "Done."), chat)


def output(user, model, chat, command):
    user.ask(script := model.script(shell(command), "Done."), chat)
    return script.results[-1].removesuffix("[exit code 0]").split()


def test_files_follow_a_chat_out_of_a_project_between_two_and_past_a_deletion(user, model):
    first, second = project(user), project(user)
    chat, stays = user.chat(project_id=first), user.chat(project_id=first)
    making = shell("mkdir -p d/.git/refs; echo echo made > d/x; chmod +x d/x; ln -s d/x link")
    user.ask(model.script(making, "Done."), chat, files=[user.upload("a.txt", b"given\n")["id"]])
    write(user, model, stays, "theirs", "theirs")
    everything = "cat files/*/a.txt; [ -d d/.git/refs ] && ./link; ls theirs 2>/dev/null; true"

    for destination in (second, None, second):
        assert move(user, chat, destination) == {}
        assert output(user, model, chat, everything) == ["given", "made"]
    assert output(user, model, stays, everything) == ["given", "made", "theirs"]
    for gone in (first, second):
        assert user.delete(f"/api/projects/{gone}").is_success
    assert output(user, model, chat, everything) == ["given", "made"]
    assert output(user, model, stays, "ls") == ["theirs"]


def test_a_file_whose_name_is_taken_gets_another_and_the_model_is_told_on_each_branch(user, model):
    shared, chat = project(user), user.chat()
    write(user, model, user.chat(project_id=shared), "list.txt", "theirs")
    wrote = write(user, model, chat, "list.txt", "mine")
    asked = user.ask(script := model.script("Fine."), chat)

    assert move(user, chat, shared) == {"list.txt": "list-2.txt"}
    for start in (lambda: user.say(script, chat), lambda: regenerate(user, asked)):
        user.rest(start())
        assert "list.txt is now list-2.txt" in script.requests[-1]["messages"][-1]["content"]
    [change] = user.run(wrote["id"])["messages"][-1]["changes"]
    assert user.get(change["link"]).text == "mine"
    assert move(user, chat, None) == {"list-2.txt": "list.txt"}
    assert output(user, model, chat, "ls; cat list.txt") == ["list.txt", "mine"]


def test_files_that_leave_a_project_take_its_labels_along(user, model):
    shared = project(user)
    chat, empty = user.chat(project_id=shared), user.chat(project_id=shared)
    write(user, model, chat, "notes", "plain")
    write(user, model, user.chat(project_id=shared, data_class="local-only"), "notes", "secret")
    user.delete(f"/api/projects/{shared}")
    classes = [user.read(f"/api/chats/{one}")["labels"]["data_class"] for one in (chat, empty)]
    assert classes == ["local-only", "private"]


def regenerate(user, run, **more):
    return user.act(f"/api/runs/{run['id']}/regenerate", **more)["run_id"]


def test_regenerating_keeps_a_message_that_was_sent_in_mid_answer(user, model):
    hold, chat = threading.Event(), user.chat()
    script = model.script(Reply("A plan.", hold=hold))
    run = user.say(script, chat)
    eventually(lambda: script.requests)
    file = user.upload("diet.txt", b"no nuts")["id"]
    user.say("Make it vegan", chat, files=[file])
    hold.set()

    again = user.rest(regenerate(user, user.rest(run)))
    said = [m for m in user.run(again["id"])["messages"] if m["role"] == "user"]
    assert [(m["text"], len(m["files"])) for m in said] == [(script.text, 0), ("Make it vegan", 1)]
    assert "Make it vegan" in json.dumps(script.requests[-1])
    user.rest(regenerate(user, again, text=f"{script.text} Something else"))
    assert "vegan" not in json.dumps(script.requests[-1])
