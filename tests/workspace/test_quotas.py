"""Quotas that an admin has set: 4 MiB for a workspace, and 10 MiB for a person."""

import asyncio
import os

import pytest
from websockets.sync.client import connect

from freehold.cluster.bus import Bus
from freehold.settings import SandboxSettings
from freehold.settings.upkeep import QuotaSettings
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Launch, Sandbox
from freehold.workspace.sizes import ENTRY_BYTES, measure
from freehold.workspace.space import Holdings, Space
from tests.support.installation import Installation, error_of, on_one_database, table
from tests.support.model import shell, use
from tests.support.tasks import git, new_repository

pytestmark = pytest.mark.xdist_group("quotas")

MIB = 1 << 20


@pytest.fixture(scope="module")
def house(keep, tmp_path_factory, model, new_database):
    source = new_repository(tmp_path_factory.mktemp("source"))
    (source / "large").write_bytes(os.urandom(3 * MIB))
    git(source, "add", "-A")
    git(source, "commit", "-m", "Add a large file")
    settings = f'{table(model)}[repositories.large]\npath = "{source}"\n'
    house = keep(Installation(tmp_path_factory.mktemp("home"), settings, new_database())).start()
    house.admin = house.user(admin=True)
    quotas = {"workspace_mib": 4, "person_mib": 10}
    assert house.admin.patch("/api/admin/storage", json=quotas).is_success
    return house


@on_one_database
def test_a_full_workspace_refuses_every_write_and_still_lets_files_be_deleted(house, model):
    user = house.user()
    file = user.upload("photo.bin", bytes(MIB))
    script = model.script(
        shell("for n in $(seq 1000); do head -c 300K /dev/zero > f$n; sleep 0.01; done", wait=0),
        lambda request: use("check_command", id=script.results[0].split()[3].rstrip(":")),
        use("write_file", path="note", content="words"),
        use("library", action="fetch", id=file["id"]),
        shell("echo more >> f1"),
        shell("seq 100000"),
        shell("head -c 200K /dev/zero > f2"),
        "Done.",
    )
    run = user.ask(script)
    _, stopped, written, fetched, appended, printed, _ = script.results
    assert "stopped, because it ran out of space" in stopped
    for result in (stopped, written, fetched, appended):
        assert "of its quota of 4 MiB. Delete files from it" in result
    assert "could not be saved" in printed
    assert (house.workspace(run) / "f1").stat().st_size == 300 << 10
    assert (house.workspace(run) / "f2").stat().st_size == 200 << 10  # A rewrite loses nothing.

    chat, attaching = run["chat_id"], model.script(shell("rm f*"), shell("echo a > a"), "Done.")
    sent = user.act(f"/api/chats/{chat}/messages", text=attaching.text, files=[file["id"]])
    assert user.rest(sent["run_id"])["answer"] == "Done."
    assert str(attaching.requests[0]).count("photo.bin was not copied from the library") == 1
    assert attaching.results[-2:] == ["[exit code 0]", "[exit code 0]"]


@on_one_database
def test_the_terminal_says_why_it_was_stopped_and_the_page_deletes_without_following_links(house):
    user = house.user()
    chat = user.chat()
    (outside := house.home / "reports").mkdir()
    (outside / "kept").write_bytes(bytes(20 * MIB))

    def typed(line):
        address = f"ws://127.0.0.1:{house.port}/api/chats/{chat}/terminal"
        headers = {"Authorization": f"Bearer {user.key}"}
        with connect(address, additional_headers=headers, proxy=None) as socket:
            socket.send(f"{line}\n".encode())
            return b"".join(socket).decode()

    shown = typed(f"mkdir d; ln -s {outside} out; ln -s {outside} d/out; yes > d/f")
    assert "The terminal ran out of space. This workspace holds 4 MiB" in shown
    assert "open the terminal again" in typed("exit")

    def delete(path):
        return user.delete(f"/api/chats/{chat}/workspace", params={"path": path})

    for path in ("out/kept", "..", "d/../..", "/", "missing"):
        assert delete(path).status_code == 400, path
    assert delete("out").is_success
    assert [e["name"] for e in user.read(f"/api/chats/{chat}/workspace")["items"]] == ["d"]
    assert delete(".").is_success
    assert user.read("/api/storage")["used"] == 0
    assert (outside / "kept").exists()


def test_a_persons_quota_covers_workspaces_and_the_library_and_an_admin_can_raise_it(house, model):
    user = house.user()
    project = user.act("/api/projects", name="Garden")["id"]
    chats = [user.chat(project_id=project), user.chat()]
    for chat, size in zip(chats, ("3M", "2M"), strict=True):
        user.ask(model.script(shell(f"head -c {size} /dev/zero > f"), "Done."), chat)
    user.upload("a", bytes(4 * MIB))
    house.crash()

    def upload():
        return user.post("/api/files", files={"file": ("b", bytes(2 * MIB))})

    assert "This account holds 9 MiB of its quota of 10 MiB" in error_of(upload(), 413)
    huge = user.post("/api/files", files={"file": ("c", bytes(11 * MIB))})
    assert "over your whole quota of 10 MiB" in error_of(huge, 413)
    assert len(user.read("/api/files")["items"]) == 1
    assert "This account holds 9 MiB" in user.read("/api/status")["notices"][0]
    own = user.read("/api/storage")
    assert (own["workspaces"], own["library"], own["quota"]) == (5 * MIB, 4 * MIB, 10 * MIB)
    assert [(one["kind"], one["id"]) for one in own["largest"]] == [
        ("project", project),
        ("chat", chats[1]),
    ]
    script = model.script(shell("yes > f"), "Done.")
    third = user.ask(script)["chat_id"]
    assert "This account holds 10 MiB of its quota" in script.results[0]

    for chat in (third, chats[1]):
        assert user.delete(f"/api/chats/{chat}").is_success
    assert upload().is_success
    error_of(upload(), 413)
    everyone = house.admin.read("/api/admin/storage")["people"]
    [row] = [person for person in everyone if person["name"] == user.name]
    assert row["used"] == 9 * MIB
    path = f"/api/admin/storage/{row['id']}"
    assert house.admin.patch(path, json={"quota_mib": 0}).status_code == 422
    assert house.admin.patch(path, json={"quota_mib": 20}).is_success
    assert upload().is_success


@on_one_database
def test_a_checkout_that_does_not_fit_is_refused_and_leaves_nothing(house):
    user = house.user()
    refused = user.post("/api/tasks", json={"objective": "Look.", "repository": "large"})
    assert "no room for a copy of the repository" in error_of(refused, 413)
    assert user.read("/api/storage")["used"] == 0


def test_a_program_such_as_the_browser_is_stopped_with_the_reason_as_its_last_words(tmp_path):
    async def last_words():
        quotas = QuotaSettings(workspace_mib=1)
        space = Space(tmp_path, lambda name: Holdings(), Bus("node"), lambda: quotas)
        await (sandbox := Sandbox(tmp_path, SandboxSettings())).probe()
        folder = Workspaces(tmp_path, None, space).of("profile", "someone")
        launch = Launch.shell("head -c 20M /dev/zero > download; sleep 100", keeps_stdin_open=True)
        _, errors = await (await sandbox.start(folder, launch)).communicate()
        return errors.decode().splitlines()[-1]

    assert asyncio.run(last_words()).startswith("It ran out of space. This workspace holds")


def test_a_count_goes_to_any_depth_and_counts_a_hard_link_once(tmp_path):
    depth, folder = 300, os.open(tmp_path, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("a-name-that-makes-the-path-long", dir_fd=folder)
        outer, folder = folder, os.open("a-name-that-makes-the-path-long", 0, dir_fd=folder)
        os.close(outer)
    (tmp_path / "file").write_bytes(os.urandom(MIB))
    os.link(tmp_path / "file", "link", dst_dir_fd=folder)
    os.close(folder)
    size = measure([tmp_path])
    assert (size.entries, size.bytes) == (depth + 2, depth * ENTRY_BYTES + MIB)
