"""With default settings on a disk of 64 MiB, nothing that fills it locks anyone out."""

import os
import threading

import pytest

from tests.support.installation import error_of, eventually, on_one_database
from tests.support.model import Reply, call, calls, shell
from tests.support.small_disk import PASSWORD, SmallDisk

pytestmark = pytest.mark.xdist_group("small-disk")

MIB = 1 << 20
FILLERS = {
    "one call": "fallocate -l 1G f",
    "several writers": "for n in 1 2 3 4; do cat /dev/zero > f$n & done; wait; sleep 100",
    "small files": "n=0; while :; do echo x > f$((n++)); done",
    "empty files": "n=0; while :; do : > f$((n++)); done",
    "deleted files": (
        "while :; do exec {fd}> f; rm f; head -c 1M /dev/zero >&$fd || sleep 100; done"
    ),
}


@pytest.fixture(scope="module")
def disk(keep, tmp_path_factory, model, new_database):
    folder = tmp_path_factory.mktemp("small")
    disk = keep(SmallDisk(folder, model, mebibytes=64, inodes=30_000, database=new_database()))
    disk.admin = disk.start()
    disk.filler, disk.other = (disk.invite(disk.admin, name) for name in ("filler", "other"))
    return disk


def reserved(disk):
    return (disk.home / "cache/reserve/space").stat().st_blocks * 512


def test_a_command_that_would_fill_the_disk_is_stopped_and_all_else_works(disk, model):
    fill_and_go_on(disk, model, "yes > f")


@on_one_database
@pytest.mark.parametrize("command", FILLERS.values(), ids=FILLERS)
def test_every_other_way_of_filling_it_is_stopped_too(disk, model, command):
    fill_and_go_on(disk, model, command)


@on_one_database
def test_chats_go_on_after_a_quota_too_large_has_let_a_command_take_the_last_byte(disk, model):
    def set_quotas(mib):
        quotas = {"workspace_mib": mib, "person_mib": mib}
        assert disk.admin.patch("/api/admin/storage", json=quotas).is_success

    set_quotas(1000)
    fill_and_go_on(disk, model, "yes > a & yes > b & wait; sleep 100")
    set_quotas(None)


def fill_and_go_on(disk, model, command):
    eventually(lambda: reserved(disk) == 8 * MIB)
    script = model.script(shell(command), shell("ls > /dev/null && echo listed"), "Done.")
    run = disk.filler.ask(script)
    assert run["answer"] == "Done."
    assert "Delete files" in script.results[0]
    assert "still running" not in script.results[0]
    assert script.results[1].startswith("listed")

    theirs = model.script(shell("echo kept > note; cat note"), "Done.")
    assert disk.other.ask(theirs)["answer"] == "Done."
    assert theirs.results == ["kept\n[exit code 0]"]
    assert disk.other.upload("note.txt", b"words")["size"] == 5

    cleaning = model.script(shell("find . -delete"), shell("echo again > a; cat a"), "Done.")
    disk.filler.ask(cleaning, run["chat_id"])
    assert cleaning.results[-1] == "again\n[exit code 0]"


@on_one_database
def test_status_and_the_doctor_warn_before_the_disk_is_full(disk):
    assert disk.admin.read("/api/status")["notices"] == []
    with disk.filled(leaving=10 * MIB):
        [notice] = disk.admin.read("/api/status")["notices"]
        assert "almost full, with 10 MiB free of 64 MiB. Free some space" in notice
        assert disk.other.read("/api/status")["notices"] == []
        refused = disk.other.post("/api/files", files={"file": ("big", bytes(9 * MIB))})
        assert "too full to take this file" in error_of(refused, 507)
        disk.fill()
        assert "Delete files or chats" in disk.other.read("/api/status")["notices"][0]
        said = disk.freehold.run("doctor", expect=1).stdout
        assert "FAIL  disk: The home's disk is almost full" in said
        assert "To mend: Free some space" in said


def test_stop_delete_sign_in_restart_and_erase_work_with_no_byte_free(disk, model):
    user, hold = disk.invite(disk.admin, "leaver"), threading.Event()
    writing = calls(call("write_file", path="a", content="a"))
    chat = user.ask(model.script(writing, "word " * 20_000))["chat_id"]
    file, project = user.upload("a", b"a")["id"], user.act("/api/projects", name="Garden")["id"]
    member = user.ask(model.script(writing, "Done."), user.chat(project_id=project))["chat_id"]
    script = model.script(Reply("Late.", hold=hold))
    running = user.say(script)
    eventually(lambda: script.requests)
    eventually(lambda: reserved(disk) == 8 * MIB)

    def at_zero(step):
        disk.fill()
        assert disk.free == 0
        response = step()
        assert response.is_success, response.text

    with disk.filled():
        for number in range(os.statvfs(disk.home).f_favail):
            os.mknod(f"{disk.home}/empty-{number}")
        at_zero(lambda: user.post(f"/api/runs/{running}/cancel"))
        assert user.run(running)["state"] == "cancelled"
        at_zero(lambda: user.delete(f"/api/chats/{chat}/workspace", params={"path": "a"}))
        for path in (f"chats/{chat}", f"files/{file}", f"projects/{project}"):
            at_zero(lambda path=path: user.delete(f"/api/{path}"))
        assert user.get(f"/api/chats/{member}/workspace/content?path=a").text == "a"
        disk.freehold.kill()
        disk.fill()
        disk.freehold.start()
        signing_in = {"name": "leaver", "password": PASSWORD}
        at_zero(lambda: disk.visitor().post("/api/sign-in", json=signing_in))
        at_zero(lambda: user.post("/api/me/erase", json={"confirm": "leaver"}))
        assert user.read("/api/chats")["items"] == []
        for empty in disk.home.glob("empty-*"):
            empty.unlink()
    hold.set()
    eventually(lambda: reserved(disk) == 8 * MIB)
    assert disk.other.ask("Hello")["state"] == "done"
