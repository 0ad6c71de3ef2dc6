"""Nightly backups: their plan, their rotation, and what Status says of them."""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from freehold.accounts import people
from freehold.errors import FreeholdError
from freehold.library.stores import Stores
from freehold.settings import LibrarySettings
from freehold.store.backup_history import changing_history
from freehold.store.migrate import open_database
from freehold.store.schema import now
from freehold.upkeep.backup import Backup
from freehold.upkeep.nightly.plan import BackupPlan, prepare_folder, rotate
from tests.monitoring.test_checks import by_name
from tests.support.installation import error_of, eventually

BACKUPS, PLAN = "/api/admin/backups", "/api/admin/backups/plan"
PASSPHRASE = "a passphrase for the nights"
DAY = 86_400_000


def settled(admin):
    return eventually(lambda: not (state := admin.read(BACKUPS))["running"] and state, 200)


def status(admin):
    finding = by_name(admin, "backups")["backups"]
    return finding["status"], finding["detail"]


def plan_for(folder, **changes):
    fields = {"folder": str(folder), "mount_point": "/", "time": "02:30", "timezone": "UTC"}
    return BackupPlan(**fields | changes, keep=2)


def test_backups_are_made_rotated_and_made_up(install, new_database, tmp_path):
    freehold = (
        install(database=new_database()).start().allow(tmp_path / "backups", section="backup_roots")
    )
    admin, folder = freehold.user(admin=True), tmp_path / "backups"
    # On PostgreSQL, the requests go to the process that does not make the backups.
    serving = freehold.another("serve", same_home=True).start() if freehold.database else freehold
    admin = serving.client(admin.key)
    # Twelve hours away, so that no night falls due while this runs.
    plan = {"folder": str(folder), "time": f"{(datetime.now(UTC).hour + 12) % 24:02}:00"}
    plan |= {"timezone": "UTC", "keep": 1}
    assert admin.put(PLAN, json=plan | {"passphrase": PASSPHRASE}).json()["running"]
    (folder / "freehold_2020-01-01_0330_abcdef.tar.gz").write_text("Somebody else's.")
    state = settled(admin)
    [first] = state["backups"]
    assert (state["failure"], state["last_good"], first["encrypted"]) == (None, first, True)
    assert status(admin)[0] == "ok"
    assert freehold.holds(PASSPHRASE) == []

    folder.rename(tmp_path / "away")
    admin.post(BACKUPS).raise_for_status()
    state = settled(admin)
    assert "is missing" in state["failure"]["cause"]
    assert (state["last_good"], folder.exists(), status(admin)[0]) == (first, False, "fail")
    assert "is missing" in str(admin.read("/api/status")["notices"])

    # The machine is off while its clock, which was a year ahead, is put right.
    freehold.stop()
    with changing_history(freehold.home) as history:
        (tmp_path / "away").rename(folder)
        history.night, history.failure, history.requested = now() + 365 * DAY, None, False
    if serving is freehold:
        freehold.start()
    eventually(lambda: admin.read(BACKUPS)["last_good"] != first, 200)
    state = settled(admin)
    [second] = state["backups"]
    assert state["failure"] is None
    assert {path.read_bytes()[:8] for path in folder.iterdir()} == {b"Somebody", b"age-encr"}
    assert not Path(first["path"]).exists()
    assert "whole" in freehold.run("restore", "--check", second["path"], typed=PASSPHRASE).stdout

    assert admin.delete(PLAN).is_success
    assert "Choose a folder" in error_of(admin.post(BACKUPS), 409)
    assert admin.read(BACKUPS)["backups"] == [second]


def test_a_bad_plan_is_refused_and_status_tells_the_age(install, tmp_path):
    freehold = install().start().allow(tmp_path)
    admin = freehold.user(admin=True)
    (tmp_path / "file").touch()
    freehold.allow(tmp_path / "disk/backups", tmp_path / "file", section="backup_roots")
    for wrong, code, told in (
        ({"folder": "backups"}, 400, "whole path"),
        ({"folder": f"{tmp_path}/disk/backups"}, 400, "Is its disk connected?"),
        ({"folder": f"{tmp_path}/file"}, 400, "not a folder"),
        ({"folder": f"{freehold.home}/workspaces/.."}, 400, "can go only to"),
        ({"folder": f"{tmp_path}/a b"}, 400, f"freehold roots add --backups '{tmp_path}/a b'"),
        ({"folder": f"{tmp_path.parent}/elsewhere"}, 400, "freehold roots add"),
        ({"passphrase": " begins with a space"}, 400, "a space"),
        ({"passphrase": ""}, 400, "at least 8"),
        ({"keep": 0}, 422, "keep"),
        ({"time": "24:00"}, 422, "time"),
        ({"timezone": "Nowhere"}, 422, "time zone"),
    ):
        assert told in error_of(
            admin.put(PLAN, json={"folder": f"{freehold.home}/backups"} | wrong), code
        )
    scoped = freehold.client(admin.act("/api/keys", name="Watching", scopes=["admin"])["key"])
    assert scoped.put(PLAN, json={"folder": str(tmp_path)}).status_code == 403
    assert admin.read(BACKUPS)["plan"] is None
    assert not (tmp_path.parent / "elsewhere").exists()

    assert status(admin)[0] == "note"
    freehold.run("backup", file := tmp_path / "by-hand.tar.gz")
    assert status(admin) == ("ok", f"the last good backup is less than a minute old: {file}")
    for age, told in ((9 * DAY, "is 9 days old"), (-DAY, "dated in the future")):
        with changing_history(freehold.home) as history:
            history.backups[-1].taken_at = now() - age
        assert status(admin)[0] == "note"
        assert told in status(admin)[1]

    folder = tmp_path / "nightly"
    freehold.run("roots", "add", "--backups", folder)
    for path in (tmp_path, folder, folder / "inside"):
        near = {"name": "All", "folder": str(path)}
        assert "Freehold's backups" in error_of(admin.post("/api/collections", json=near), 400)
    # The second time, the folder has been lost, as on a new machine.
    for secret in ({"passphrase": PASSPHRASE}, {}):
        assert admin.put(PLAN, json={"folder": str(folder)} | secret).json()["plan"]["encrypted"]
        assert settled(admin)["failure"] is None
        assert len([*folder.iterdir()]) == 1
        shutil.rmtree(folder)


def test_only_good_backups_of_the_same_data_push_out_a_good_one(install, tmp_path):
    home = install().home
    plan = plan_for(tmp_path)

    def back_up(database, *, faults=(), nightly=True, at=DAY):
        stores = Stores(home, LibrarySettings(), None)
        job = Backup(home, database, stores, print, nightly=nightly, faults=[*faults])
        written = job.write(plan.new_path(at))
        if nightly:
            rotate(home, written, plan.keep)
        return written

    with open_database(home, None) as database:
        with database.writing() as tx:
            people.add(tx, "first")
        by_hand, overwritten = back_up(database, nightly=False), back_up(database)
        overwritten.write_text("Now somebody else's.")
        # The clock runs backwards.
        good = [back_up(database, at=days * DAY) for days in (900, 20, 10)]
        bad = [back_up(database, faults=["A chain is broken."]) for _ in range(3)]
        assert {*tmp_path.iterdir()} == {by_hand, overwritten, *good[1:], *bad[1:]}
        assert {path.suffix for path in bad} == {".incomplete"}

    for name in ("freehold.db", "ledger.key"):
        (home / name).unlink()
    with open_database(home, None) as database:
        with database.writing() as tx:
            people.add(tx, "first")
        anew = [back_up(database) for _ in range(2)]
    assert {*tmp_path.iterdir()} == {by_hand, overwritten, *good[1:], *bad[1:], *anew}


def test_a_folder_without_its_disk_is_not_used(tmp_path):
    (bare := tmp_path / "bare").mkdir()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as on_another_disk:
        (folder := tmp_path / "backups").symlink_to(on_another_disk)
        plan = plan_for(folder, mount_point=str(prepare_folder(tmp_path / "home", folder)))
        plan.require_folder()
    folder.unlink()
    folder.symlink_to(bare)
    with pytest.raises(FreeholdError, match="is not mounted"):
        plan.require_folder()


@pytest.mark.parametrize("start", ["2031-03-28T12:00Z", "2031-10-24T12:00Z"])
def test_each_night_is_due_once_when_the_clocks_change(start):
    plan = plan_for("/unused", timezone="Europe/Berlin")
    began = int(datetime.fromisoformat(start).timestamp() * 1000)
    nights = [plan.night_before(at) for at in range(began, began + 4 * DAY, 600_000)]
    assert (nights, len({*nights})) == (sorted(nights), 5)
