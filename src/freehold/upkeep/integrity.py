"""Check that a copy of the database could be restored: its pages, its keys and its chains."""

import tomllib
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from freehold.configuration.old_model_files import require_model_keys
from freehold.errors import FreeholdError
from freehold.ledger.chain import Ledger, heads, verify
from freehold.runs import status
from freehold.store import revisions, snapshot
from freehold.store.archive import ArchiveReader
from freehold.store.database import Database
from freehold.store.migrate import KEYS
from freehold.upkeep import outside_secrets, postgres, trees
from freehold.upkeep.leftovers import CHECK_SCRATCH, backup_lock
from freehold.vault import Vault

SETTINGS = "freehold.toml"
#: This file exists only in a backup. It has a line for each lost or altered library file.
LOST_FILES = "lost-files.txt"

_CHECKED = (*KEYS, SETTINGS, snapshot.DATABASE, outside_secrets.FILE, "endpoints", LOST_FILES)


def broken_chains(copy: Database, home: Path) -> list[str]:
    """Describe each broken chain. Raise if the ledger's key is not in `home`."""
    with copy.reading() as tx:
        run_ids = set(status.all_ids(tx))
        faults = verify(tx, Ledger.open(tx, home), run_ids)
        # A deleted chat has nothing left to lose, and its break can never be mended.
        deleted = set(tx.scalars(sa.select(heads.c.run_id).where(heads.c.erased))) - run_ids
    return [f"Run {run}: {fault}." for run, fault in faults.items() if fault and run not in deleted]


def check_backup(backup: ArchiveReader, home: Path) -> tuple[int, list[str]]:
    """Return the number of entries, and its faults. Raise if it could not be restored."""
    with backup_lock(home), snapshot.scratch(home / CHECK_SCRATCH) as stage:
        entries = 0
        for entry, content in backup:
            entries += 1
            if entry.path.partition("/")[0] in _CHECKED:
                with suppress(FileExistsError):
                    trees.place(stage, entry, content)
        require_database(backup, stage)
        try:
            broken = _check_contents(stage, whole=backup.header.whole)
            return entries, broken + pop_lost_files(stage)
        except FreeholdError as error:
            cause = str(error).replace(f"{stage}/", "its ")
            raise FreeholdError(f"{backup.path} is damaged: {cause}") from error


def pop_lost_files(stage: Path) -> list[str]:
    """Return what an unpacked backup says of its lost library files, and remove that note."""
    with suppress(FileNotFoundError):
        lines = (stage / LOST_FILES).read_text(encoding="utf-8").splitlines()
        (stage / LOST_FILES).unlink()
        return lines
    return []


def require_database(backup: ArchiveReader, stage: Path) -> None:
    """Raise unless the backup, as it was unpacked in `stage`, has an undamaged database."""
    path = stage / snapshot.DATABASE
    if not (path.is_file() and path.stat().st_size):
        raise FreeholdError(f"{backup.path} is damaged: it holds no database.")
    if fault := snapshot.find_damage(path):
        raise FreeholdError(f"{backup.path} holds a damaged database: {fault}.")


def _check_contents(stage: Path, *, whole: bool) -> list[str]:
    with closing(Database(stage, None)) as copy:
        with copy.writing() as tx:
            revisions.upgrade(tx)
            if not postgres.is_used(tx):
                raise FreeholdError("its database is empty, with no account, chat or secret.")
        broken = broken_chains(copy, stage)
        has_key = outside_secrets.place_key(stage, outside_secrets.take(stage))
        if whole and (has_key or not _names_a_key(stage / SETTINGS)):
            require_model_keys(Vault(stage, copy, None), stage)
    return broken


def _names_a_key(settings: Path) -> bool:
    """Return whether the settings keep the key of the secrets outside the home."""
    with suppress(OSError, ValueError):
        return "secrets_key" in tomllib.loads(settings.read_text(encoding="utf-8-sig"))
    return False
