"""Fill a PostgreSQL database from a SQLite one, in the caller's transaction."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from freehold.cluster import nodes
from freehold.cluster import tables as cluster_tables
from freehold.errors import FreeholdError
from freehold.search.tables import TABLES, embedders
from freehold.search.vectors import Pgvector, open_vectors
from freehold.settings import ClusterSettings
from freehold.store import revisions, snapshot

#: Where the execution engine keeps its queue, which is made again from the ledger.
_ENGINE_SCHEMA = "dbos"


def new_name() -> str:
    """Return a name for the folder and the schema in which old data is set aside."""
    return f"replaced-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3]


def is_used(tx: sa.Connection) -> bool:
    """Return whether a database of either kind holds anything that would be a loss."""
    present = sa.inspect(tx).has_table
    return any(
        present(name) and tx.execute(sa.select(1).select_from(sa.table(name)).limit(1)).first()
        for name in ("accounts", "heads", "secrets")
    )


def require_no_live_nodes(tx: sa.Connection, cluster: ClusterSettings) -> None:
    """Raise if a process works on this database. One of another home holds no lock in ours."""
    if not sa.inspect(tx).has_table("nodes"):
        return
    # The database may have an older schema, so only columns that every version has are read.
    column = cluster_tables.nodes.c
    is_live = nodes.clock(tx) - column.seen_at < cluster.lease_seconds * 1000
    if machine := tx.scalar(sa.select(column.machine).where(is_live).limit(1)):
        raise FreeholdError(
            f"Freehold on {machine} is still at work on that PostgreSQL database. "
            f"Stop it first. If it has just died, wait {cluster.lease_seconds:g} seconds."
        )


def set_aside(tx: sa.Connection, name: str) -> str | None:
    """Empty the database. If it was in use, move its tables to a new schema and return its name."""
    used, revision = is_used(tx), revisions.current(tx)
    tables = sa.inspect(tx).get_table_names()
    if foreign := _foreign(tx, tables, revision, used=used):
        raise FreeholdError(
            f"The PostgreSQL database has tables of another program, such as {min(foreign)}. "
            "Give Freehold a database of its own."
        )
    quote, schema = tx.dialect.identifier_preparer.quote, name.replace("-", "_")
    tx.exec_driver_sql(f"DROP SCHEMA IF EXISTS {_ENGINE_SCHEMA} CASCADE")
    if used:
        tx.execute(sa.schema.CreateSchema(schema))
    for table in map(quote, tables):
        tx.exec_driver_sql(
            f"ALTER TABLE {table} SET SCHEMA {schema}" if used else f"DROP TABLE {table} CASCADE"
        )
    return schema if used else None


def _foreign(
    tx: sa.Connection, tables: list[str], revision: str | None, *, used: bool
) -> Collection[str]:
    """Return the tables that belong to another program."""
    if not (revision and len(revision) == 4 and "heads" in tables):
        queued = sa.inspect(tx).get_table_names(_ENGINE_SCHEMA)
        return tables or [f"{_ENGINE_SCHEMA}.{name}" for name in queued]
    if revision not in revisions.known():
        # A newer version's tables cannot be told from others, so they may be moved but not dropped.
        if used:
            return []
        revision = "head"
    ours = {table.name for table in revisions.tables_at(revision)}
    ours |= {f"{chunks.name}_near" for chunks, _ in TABLES.values()}
    return [name for name in tables if name not in ours and not revisions.is_auxiliary(name)]


def fill(tx: sa.Connection, source: sa.Connection) -> int:
    """Copy every row into an empty database, and read it back. Return their number."""
    revisions.upgrade(tx)
    tables = snapshot.persistent_tables("head")
    count = sum(_copy(tx, source, table) for table in tables)
    for name, (chunks, _) in TABLES.items():
        sequence = sa.func.pg_get_serial_sequence(chunks.name, "id")
        tx.execute(sa.select(sa.func.setval(sequence, sa.func.max(chunks.c.id))))
        _index_vectors(tx, source, name)
    if differing := differences(tx, source, tables):
        raise FreeholdError(
            f"The table {differing[0]} did not arrive in PostgreSQL as it was sent."
        )
    tx.exec_driver_sql("ANALYZE " + ", ".join(f'"{table.name}"' for table in tables))
    return count


def differences(one: sa.Connection, other: sa.Connection, tables: Sequence[sa.Table]) -> list[str]:
    return [table.name for table in tables if _digest(one, table) != _digest(other, table)]


def _digest(tx: sa.Connection, table: sa.Table) -> int:
    """Return the sum of the rows' hashes, which does not depend on how a database sorts."""
    return sum(
        int.from_bytes(hashlib.sha256(repr(row).encode()).digest())
        for rows in snapshot.rows_of(tx, table)
        for row in rows
    )


def _copy(tx: sa.Connection, source: sa.Connection, table: sa.Table) -> int:
    import psycopg  # A home on SQLite has no use for it, and it takes 8 MiB.

    tx.execute(table.delete())  # A migration may have put in a first row.
    connection, count = tx.connection.driver_connection, 0
    assert connection
    try:
        with connection.cursor().copy(f"COPY {snapshot.columns_of(table)} FROM STDIN") as copy:
            for rows in snapshot.rows_of(source, table):
                count += len(rows)
                for row in rows:
                    copy.write_row(row)
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0]
        raise FreeholdError(f"PostgreSQL did not take the table {table.name}: {reason}.") from error
    return count


def _index_vectors(tx: sa.Connection, source: sa.Connection, name: str) -> None:
    """Move the stored vectors into pgvector, so that nothing has to be embedded again."""
    import numpy as np

    chunks, table = TABLES[name]
    made = tx.execute(sa.select(embedders).filter_by(name=name)).first()
    if not made or not isinstance(vectors := open_vectors(tx, chunks, table), Pgvector):
        return
    vectors.reset(tx, made.width or 1)
    kept = sa.select(chunks.c.id, chunks.c.shelf, table.c.vector).join(table)
    for rows in source.execute(kept.execution_options(yield_per=500)).partitions():
        vectors.add(tx, rows, np.stack([np.frombuffer(row.vector, "<f2") for row in rows]))
    tx.execute(table.delete())
    identity = f"{made.identity.rpartition(' ')[0]} {Pgvector.__name__}"
    tx.execute(embedders.update().filter_by(name=name).values(identity=identity))
