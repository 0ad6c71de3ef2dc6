"""Services that are built anew after a change, and the files that the pages once wrote."""

import asyncio
import json
from pathlib import Path

import pytest

from freehold.configuration import following, history
from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
from freehold.configuration.sections import Key
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError
from freehold.knowledge import collections
from freehold.knowledge.connecting import require_still_allowed
from freehold.policy.files import OLD_LAST_GOOD
from freehold.processes import on_demand
from freehold.services import Services
from freehold.settings import Settings
from freehold.store.migrate import open_database
from freehold.upkeep.nightly.plan import plan_in
from freehold.vault import Vault
from tests.support import migrated
from tests.support.installation import eventually

PASSPHRASE = " a passphrase for the nights"


@pytest.fixture
def vault(tmp_path):
    migrated.provide_sqlite(tmp_path)
    with open_database(tmp_path, None) as database:
        yield Vault(tmp_path, database, None)


def test_a_replaced_service_finishes_its_work_and_then_ends_its_process(
    tmp_path, vault, monkeypatch
):
    monkeypatch.setattr(following, "_IDLE_POLL_SECONDS", 0.01)
    monkeypatch.setattr(on_demand, "_PAUSE_SECONDS", 0)
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "from freehold.processes.on_demand import Parent, serve\n"
        "parent = Parent(keeps_stdin_open=True)\n"
        "serve(parent, lambda request: time.sleep(0.2) or {'pid': os.getpid()})\n"
    )

    async def replace():
        services = Services(tmp_path, Settings(), vault)
        old, reranker = services.embedder, services.reranker
        model = old.embedded[0]
        model.module, model.environment = "slow", {"PYTHONPATH": str(tmp_path)}
        asking = asyncio.create_task(model.ask())
        services.adopt(Settings(embeddings={"query_prefix": "query: "}))
        assert (services.embedder is old, services.reranker is reranker) == (False, True)
        process = Path(f"/proc/{(await asking)['pid']}")
        await asyncio.to_thread(eventually, lambda: not process.exists(), 10)
        await services.close()

    asyncio.run(replace())


def old_files(home, vault, **changes):
    plan = {"folder": str(home / "backups"), "mount_point": "/", "time": "02:30", "keep": 2}
    plan |= {"timezone": "UTC", "sealed_passphrase": vault.seal(PASSPHRASE, "backup passphrase")}
    files = {
        "switches/keyless-search": "",
        "switches/languages": "el\nru",
        "switches/quotas": '{"workspace_mib":null,"person_mib":10,"people":{"ann":20}}',
        "nightly-backups.json": json.dumps(plan | changes),
    }
    (home / "switches").mkdir(exist_ok=True)
    for name, text in files.items():
        (home / name).write_text(text)
    return [home / name for name in files]


def test_the_pages_files_move_into_the_store_once(tmp_path, vault):
    for _ in range(2):  # The second time is as after a crash before the files were deleted.
        files = old_files(tmp_path, vault)
        store = SettingsStore(tmp_path, Settings(), vault)
        assert not any(file.exists() for file in files)
    settings, plan = store.current, plan_in(store)
    assert (settings.keyless_search, settings.languages) == (True, ["el", "ru"])
    assert (settings.quotas.person_mib, settings.quotas.people) == (10, {"ann": 20})
    assert (plan.time, plan.keep, plan.read_passphrase(vault)) == ("02:30", 2, PASSPHRASE)
    with vault.database.reading() as tx:
        assert history.version(tx) == 1


def test_an_old_backup_plan_whose_passphrase_is_lost_says_so(tmp_path, vault):
    old_files(tmp_path, vault, sealed_passphrase="lost")
    with pytest.raises(FreeholdError, match="typed again"):
        plan_in(SettingsStore(tmp_path, Settings(), vault))


def test_folders_from_before_the_roots_keep_their_use_and_gain_no_other(
    tmp_path, tmp_path_factory, vault
):
    disk, papers = tmp_path_factory.mktemp("disk"), tmp_path_factory.mktemp("papers")
    old_files(tmp_path, vault, folder=str(disk))
    (tmp_path / OLD_LAST_GOOD).write_text("{}")
    row = {"id": "1", "name": "Papers", "source": "folder", "data_class": "private"}
    with vault.database.writing() as tx:
        tx.execute(collections.table.insert(), row | {"folder": str(papers), "canonical": False})
    store = SettingsStore(tmp_path, Settings(), vault)

    def save(key, value, author="admin"):
        asyncio.run(SettingsEditor(store).save({key: Edit(value)}, author))

    assert plan_in(store).folder == str(disk)
    require_still_allowed(papers, tmp_path, store.current)
    save(Key("backups"), {"folder": str(disk), "keep": 3})
    for key, value in (
        (Key("backups"), {"folder": str(papers)}),
        (Key("repositories", "a"), {"path": str(disk / "inside")}),
        (Key("mcp", "a"), {"command": ["true"], "writable": [str(papers)]}),
    ):
        with pytest.raises(FreeholdError, match=r"roots add|folder for Freehold's backups"):
            save(key, value)
    with pytest.raises(FreeholdError, match="only by a command"):
        save(Key("backup_roots"), [str(papers)])

    save(Key("imported_folders"), None, OPERATOR)
    save(Key("backup_roots"), None, OPERATOR)
    with pytest.raises(FreeholdError, match="roots add"):
        plan_in(store)
    with pytest.raises(FreeholdError, match="roots add"):
        require_still_allowed(papers, tmp_path, store.current)
