"""Open the database, and bring it to this version's schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from freehold.errors import FreeholdError
from freehold.home import NODES, is_file_locked
from freehold.store import revisions
from freehold.store.database import Database, advisory_lock

BACKUPS = "backups"
KEYS = ("ledger.key", "secrets.key", "signing.key")
#: This file is in the home while a restore exchanges the old contents for the new.
HALF_RESTORED = "restore.unfinished"

_KEPT_BACKUPS = 3
#: An upgrade moves these into the database, so going back needs them.
_OLD_SETTINGS = (
    *("endpoints", "endpoints/*.json", "switches", "switches/*"),
    *("nightly-backups.json", "policy-in-force.json"),
)
_ALIVE = sa.text(
    "SELECT DISTINCT machine, version FROM nodes "
    "WHERE seen_at > extract(epoch FROM clock_timestamp()) * 1000 - 60000 ORDER BY 1, 2"
)


@contextmanager
def open_database(home: Path, url: str | None) -> Iterator[Database]:
    if (home / HALF_RESTORED).exists():
        raise FreeholdError(
            "A restore of this home has not finished. If it was interrupted, give the same "
            "command again, with --replace."
        )
    if url is None:
        _require_not_lost(home)
    with closing(Database(home, url)) as database:
        # Two commands may meet a new home together, and SQLite cannot switch to WAL for both.
        with FileLock(home / "migrate.lock"):
            _migrate(home, database)
        yield database


def _require_not_lost(home: Path) -> None:
    """Raise if a used home has no database file. SQLite would create a new one, and hide that."""
    # The key is made after the database, so it must be looked for first.
    was_used, file = (home / "ledger.key").exists(), home / "freehold.db"
    if was_used and not (file.exists() and file.stat().st_size):
        raise FreeholdError(
            f"The database {file} is missing or empty, though this home has been used. If the "
            "data is on PostgreSQL, set database in freehold.toml. If it is lost, run: freehold "
            "restore FILE --replace. To begin again with nothing, delete ledger.key."
        )


def _migrate(home: Path, database: Database) -> None:
    known = revisions.known()
    with database.reading() as tx:
        current = revisions.current(tx)
    if current == known[-1]:
        return
    if current is not None and current not in known:
        raise FreeholdError(
            f"The database was written by a newer version of Freehold (schema {current}; this "
            f"version knows up to {known[-1]}). Upgrade Freehold. Nothing was changed."
        )
    if current is not None:
        # The lock also shows a server that is paused, and so no longer renews its lease.
        if any(map(is_file_locked, home.glob(f"{NODES}/*"))):
            raise FreeholdError(
                "The database needs a migration, but an older Freehold is still running on this "
                "home. Stop it first. Nothing was changed."
            )
        with database.reading() as tx:
            _require_alone(tx)
        try:
            _back_up(home, database, current)
        except (OSError, FreeholdError) as error:
            raise FreeholdError(
                f"The database needs a migration, and the backup that comes first failed, in "
                f"{home / BACKUPS}. Nothing was changed. {getattr(error, 'strerror', error)}"
            ) from error
    with database.writing() as tx:
        advisory_lock(tx, "migration")
        _require_alone(tx)  # Another process may have started during the backup.
        revisions.upgrade(tx)


def _require_alone(tx: sa.Connection) -> None:
    """Refuse to migrate while another process runs, unless it has just done the migration."""
    if tx.dialect.name == "sqlite" or revisions.current(tx) == revisions.known()[-1]:
        return
    if sa.inspect(tx).has_table("nodes") and (alive := tx.execute(_ALIVE).all()):
        where = ", ".join(f"{machine} (version {version})" for machine, version in alive)
        raise FreeholdError(
            f"The database needs a migration, but Freehold is still running on {where}. Stop "
            "every process first. If one has just died, wait a minute. Nothing was changed."
        )


def _back_up(home: Path, database: Database, revision: str) -> None:
    """Back up before a migration. Each schema has one file, so failed attempts evict no others."""
    from freehold.store import archive, snapshot

    folder = home / BACKUPS
    folder.mkdir(exist_ok=True)
    with (
        snapshot.taken(database, folder / ".migrating") as copy,
        archive.writing(folder / f"schema-{revision}.tar.gz", copy.header(whole=False)) as backup,
    ):
        for path in (*(home / key for key in KEYS), copy.finished()):
            if path.exists():
                backup.add_path(path.name, path)
        for path in (path for pattern in _OLD_SETTINGS for path in home.glob(pattern)):
            name = str(path.relative_to(home))
            if path.is_dir():
                backup.add(archive.ArchiveEntry.of(name, path.stat()))
            else:
                backup.add_path(name, path)
    for old in _migration_backups(home)[:-_KEPT_BACKUPS]:
        old.unlink()


def delete_migration_backups(home: Path, before: int) -> None:
    """Delete the backups that migrations made before a time, which is given in milliseconds."""
    for backup in _migration_backups(home):
        if backup.stat().st_mtime * 1000 < before:
            backup.unlink()


def _migration_backups(home: Path) -> list[Path]:
    """Return the backups that were made before migrations, oldest first."""
    backups = (home / BACKUPS).glob("schema-*.tar.gz")
    return sorted(backups, key=lambda path: path.stat().st_mtime_ns)
