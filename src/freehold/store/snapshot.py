"""Copy either database, as it was at one moment, into a SQLite file."""

import shutil
import sqlite3
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from freehold.errors import DiskFull, FreeholdError
from freehold.store import revisions
from freehold.store.archive import Header
from freehold.store.database import Database
from freehold.store.disk import Disk
from freehold.store.schema import now

DATABASE = "freehold.db"
#: These tables hold only the state of live processes. `holds` is in schemas before 0018.
DISPOSABLE = (
    *("nodes", "silent_nodes", "holds", "pins", "turns", "rates"),
    # A backup has the keys and the workspaces themselves, and these only say where they are.
    *("sharing", "saved_workspaces", "workspace_holds"),
)

Rows = list[tuple[Any, ...]]

_AT_ONCE = 100


@dataclass(frozen=True)
class DatabaseSnapshot:
    folder: Path
    database: Database
    revision: str
    taken_at: int

    def header(self, *, whole: bool) -> Header:
        return Header(
            version=version("freehold"), revision=self.revision, taken_at=self.taken_at, whole=whole
        )

    def finished(self) -> Path:
        """Close the copy, which folds its log into the one file, and return that file."""
        self.database.close()
        return self.folder / DATABASE


@contextmanager
def taken(source: Database, folder: Path) -> Iterator[DatabaseSnapshot]:
    """Yield a snapshot in `folder`, which nobody else may be using."""
    with scratch(folder), closing(Database(folder, None)) as copy:
        with source.reading() as tx:
            taken_at, revision = now(), revisions.current(tx) or ""
            if source.is_sqlite:
                _copy_pages(tx, folder / DATABASE)
            else:
                try:
                    _copy_rows(tx, copy, revision, folder)
                except sa.exc.InternalError as error:  # PostgreSQL reports a damaged page so.
                    raise _damaged(str(error.orig).partition("\n")[0]) from error
        if source.is_sqlite:
            if fault := find_damage(folder / DATABASE):
                raise _damaged(fault)
            _strip(copy, revision)
        yield DatabaseSnapshot(folder, copy, revision, taken_at)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Yield the folder, emptied of whatever a killed command left, and then delete it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def find_damage(path: Path) -> str | None:
    """Check every page and index of a SQLite file, and describe the first damage."""
    try:
        with closing(sqlite3.connect(path)) as database:
            [verdict] = database.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        return str(error)
    return None if verdict == "ok" else str(verdict).splitlines()[-1]


def persistent_tables(revision: str) -> list[sa.Table]:
    return [table for table in revisions.tables_at(revision) if table.name not in DISPOSABLE]


def rows_of(tx: sa.Connection, table: sa.Table) -> Iterator[Rows]:
    """Yield a table's rows in batches, alike from both databases. JSON stays as its text."""
    columns: list[Any] = [
        sa.cast(c, sa.Text) if isinstance(c.type, sa.JSON) else c for c in table.c
    ]
    if table.name == "embedders":
        columns[1] = sa.func.replace(table.c.identity, " Pgvector", " InMemory")
    near = table.name.replace("_vectors", "_chunks_near")
    if near != table.name and sa.inspect(tx).has_table(near):
        query = sa.text(f"SELECT chunk_id, halfvec_send(vector) FROM {near}")
        for rows in tx.execute(query.execution_options(yield_per=_AT_ONCE)).partitions(_AT_ONCE):
            yield [(chunk_id, _little_endian(sent)) for chunk_id, sent in rows]
        return
    kept = sa.select(*columns)
    if table.name == "secrets":
        # Only an encrypted backup may hold what the settings read from variables and files.
        kept = kept.where(~table.c.name.startswith("operator-secret:"))
    for rows in tx.execute(kept.execution_options(yield_per=_AT_ONCE)).partitions():
        yield [tuple(row) for row in rows]


def columns_of(table: sa.Table) -> str:
    return '"{}" ({})'.format(table.name, ", ".join(f'"{column.name}"' for column in table.c))


def _damaged(how: str) -> FreeholdError:
    remedy = "Restore a backup with: freehold restore FILE --replace"
    return FreeholdError(f"The database is damaged: {how}. {remedy}")


def _little_endian(sent: bytes) -> bytes:
    """Convert pgvector's binary form, a 4-byte header and big-endian half floats, to SQLite's."""
    halves = array("H", sent[4:])
    halves.byteswap()
    return halves.tobytes()


def _copy_pages(tx: sa.Connection, path: Path) -> None:
    """Copy pages, which is quicker than rows. The server cannot empty its log meanwhile."""
    source = tx.connection.driver_connection
    assert source
    try:
        with closing(sqlite3.connect(path)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise FreeholdError(f"Cannot copy the database to {path.parent}: {error}.") from error


def _strip(copy: Database, revision: str) -> None:
    """Remove the state of live processes, and the tables that DBOS had before schema 0018."""
    ours = {table.name for table in revisions.tables_at(revision)}
    with copy.writing() as tx:
        tx.exec_driver_sql("PRAGMA defer_foreign_keys=ON")
        for name in sa.inspect(tx).get_table_names():
            if name in DISPOSABLE:
                tx.execute(sa.table(name).delete())
            elif name not in ours and not revisions.is_auxiliary(name):
                tx.execute(sa.schema.DropTable(sa.Table(name, sa.MetaData())))


def _copy_rows(source: sa.Connection, copy: Database, revision: str, folder: Path) -> None:
    with copy.writing() as tx:
        revisions.upgrade(tx, revision)
        for table in persistent_tables(revision):
            tx.execute(table.delete())  # A migration may have put in a first row.
            insert = f"INSERT INTO {columns_of(table)} VALUES ({', '.join('?' * len(table.c))})"
            for rows in rows_of(source, table):
                if Disk.of(folder).spare <= 0:
                    raise DiskFull(f"There is no room in {folder} for a copy of the database.")
                tx.exec_driver_sql(insert, rows)
