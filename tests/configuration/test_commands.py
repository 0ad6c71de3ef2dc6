"""`freehold roots` and `freehold settings`, and what the other commands do with stored entries."""

import asyncio

import pytest

from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
from freehold.configuration.sections import Key
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError
from freehold.monitoring.checks import home
from freehold.monitoring.checks.context import CheckContext
from freehold.settings import Settings
from freehold.store.migrate import open_database
from freehold.vault import Vault
from tests.configuration.test_store import CHANGES, entries, faults, save
from tests.support.installation import error_of


def doctors_finding(app):
    context = CheckContext(app.home, app.settings, app.vault, None)
    [check] = [check for check in home.checks(context) if check.name == "stored settings"]
    return check.probe()


def test_the_operator_names_roots_and_undoes_changes_while_the_server_runs(in_process, tmp_path):
    freehold, folder = in_process, tmp_path / "papers"
    folder.mkdir()
    admin = freehold.user(admin=True)
    papers = {"folder": str(folder), "owner": admin.name}
    assert "freehold roots add" in faults(save(admin, "collections", papers, name="a"))["folder"]
    assert "Freehold's home" in freehold.run("roots", "add", freehold.home, expect=1).stderr
    freehold.run("roots", "add", tmp_path)
    assert admin.read("/api/admin/setting-choices")["roots"] == [str(tmp_path)]
    assert freehold.run("roots", "list").stdout == f"{tmp_path}\n"
    assert save(admin, "collections", papers, name="a").status_code == 200

    assert "collections.a is no longer in force" in freehold.run("roots", "remove", tmp_path).stderr
    assert "outside the folders" in entries(admin, "collections")["a"]["problem"]
    assert "collections.a: NOT IN FORCE" in freehold.run("settings", "list").stdout
    with pytest.raises(FreeholdError, match=r"collections\.a is not in force"):
        freehold.call(doctors_finding(freehold.app))
    assert not admin.read(CHANGES)["items"][0]["can_roll_back"]
    assert "Freehold's machine" in error_of(admin.post(f"{CHANGES}/3/roll-back"), 403)

    assert f'before: ["{tmp_path}"]' in freehold.run("settings", "history", "--limit", "1").stdout
    freehold.run("settings", "roll-back", "3")
    assert entries(admin, "collections")["a"]["problem"] is None
    freehold.run("settings", "remove", "collections.a")
    assert entries(admin, "collections") == {}


def test_an_entry_and_its_secret_outlast_a_restore_and_a_move(install, postgres, tmp_path):
    freehold, key = install(), Key("webhooks", "door")
    freehold.run("user", "add", "ann")

    def store_on(database):
        return SettingsStore(freehold.home, Settings(), Vault(freehold.home, database, None))

    hook = {"account": "ann", "text": "Sum it up.", "secret": {"new_secret": "open-sesame"}}
    with open_database(freehold.home, None) as database:
        asyncio.run(SettingsEditor(store_on(database)).save({key: Edit(hook)}, OPERATOR))
    freehold.run("backup", backup := tmp_path / "backup.tar.gz")
    freehold.sql("DELETE FROM setting_changes")
    freehold.run("restore", backup, "--replace")
    url = postgres.new_database()
    (to := tmp_path / "new.toml").write_text(f'database = "{url}"')
    freehold.run("move", to)
    with open_database(freehold.home, url) as database:
        store = store_on(database)
        assert store.vault.reveal(store.current.webhooks["door"].secret, "") == "open-sesame"
        (freehold.home / "secrets.key").unlink()
        told = freehold.run("secret", "reset").stderr
        assert "webhooks.door.secret on the settings page" in told
        assert "must be typed again" in str(store_on(database).problems[key])
