"""Check that a copy of the database could be restored: its pages, its keys and its chains."""

import tomllib
from contextlib import closing, suppress
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.ledger.chain import Ledger
from freehold.ledger.verify import verify
from freehold.runs import status
from freehold.store import revisions, snapshot
from freehold.store.archive import Reader
from freehold.store.database import Database
from freehold.store.migrate import KEYS
from freehold.upkeep import trees
from freehold.upkeep.leftovers import CHECK_SCRATCH, backup_lock
from freehold.vault import Vault

SETTINGS = "freehold.toml"


def broken_chains(copy: Database, keys: Path) -> list[str]:
    """Describe each broken chain. Raise if the copy is damaged, or its key is not in `keys`."""
    with copy.reading() as tx:
        verdict = tx.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
        if verdict != "ok":
            raise FreeholdError(f"The database is damaged: {verdict.splitlines()[-1]}.")
        faults = verify(tx, Ledger.open(tx, keys), status.all_ids(tx))
    return [f"Run {run_id}: {fault}." for run_id, fault in faults.items() if fault]


def check_backup(backup: Reader, home: Path) -> tuple[int, list[str]]:
    """Return the number of entries and the broken chains. Raise if it could not be restored."""
    with backup_lock(home), snapshot.scratch(home / CHECK_SCRATCH) as stage:
        entries = 0
        for entry, content in backup:
            entries += 1
            if entry.path in (*KEYS, SETTINGS, snapshot.DATABASE):
                with suppress(FileExistsError):
                    trees.place(stage, entry, content)
        database = stage / snapshot.DATABASE
        if not (database.is_file() and database.stat().st_size):
            raise FreeholdError(f"{backup.path} is damaged: it holds no database.")
        try:
            with closing(Database(stage, None)) as copy:
                with copy.writing() as tx:
                    revisions.upgrade(tx)
                broken = broken_chains(copy, stage)
                if backup.header.whole and not _names_a_key(stage / SETTINGS):
                    Vault(stage, copy, None)
        except FreeholdError as error:
            raise FreeholdError(f"{backup.path} is damaged. {error}") from error
    return entries, broken


def _names_a_key(settings: Path) -> bool:
    """Return whether the settings keep the key of the secrets outside the backup."""
    with suppress(OSError, ValueError):
        return "secrets_key" in tomllib.loads(settings.read_text(encoding="utf-8-sig"))
    return False
