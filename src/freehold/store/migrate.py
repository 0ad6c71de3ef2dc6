"""Open the database, and bring it to this version's schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from freehold.errors import FreeholdError
from freehold.store.database import Database

_FOLDER = Path(__file__).with_name("migrations")
_POSTGRES_LOCK = int.from_bytes(b"freehold")


@contextmanager
def open_database(home: Path, url: str | None) -> Iterator[Database]:
    with closing(Database(home, url)) as database:
        # Two commands may meet a new home together, and SQLite cannot switch to WAL for both.
        with FileLock(home / "migrate.lock"):
            _migrate(database)
        yield database


def _migrate(database: Database) -> None:
    known = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
    with database.reading() as tx:
        current = _revision(tx)
    if current == known[-1]:
        return
    if current is not None and current not in known:
        raise FreeholdError(
            f"The database was written by a newer version of Freehold (schema {current}; this "
            f"version knows up to {known[-1]}). Upgrade Freehold. Nothing was changed."
        )

    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command, config

    with database.writing() as tx:
        if not database.is_sqlite:
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
        options = config.Config(attributes={"connection": tx})
        options.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(options, "head")


def _revision(tx: sa.Connection) -> str | None:
    if not sa.inspect(tx).has_table("alembic_version"):
        return None
    return tx.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
