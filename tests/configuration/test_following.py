"""Services that are built anew after a change, and the files that the pages once wrote."""

import asyncio
import json
from pathlib import Path

import pytest

from freehold.configuration import following, history
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError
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


@pytest.mark.parametrize(
    ("change", "told"),
    [({"sealed_passphrase": "lost"}, "typed again"), ({"folder": "/mnt/disk"}, "roots add")],
)
def test_an_old_backup_plan_that_cannot_be_followed_says_why(tmp_path, vault, change, told):
    old_files(tmp_path, vault, **change)
    with pytest.raises(FreeholdError, match=told):
        plan_in(SettingsStore(tmp_path, Settings(), vault))
