"""Remove deleted rows from PostgreSQL's files.

A plain VACUUM frees a row's space and may leave its bytes there. VACUUM FULL writes a new file
without them, but locks the table meanwhile. So it is used only where it is over in a moment.
"""

import asyncio
import time
from contextlib import suppress

import psycopg
import sqlalchemy as sa
from psycopg import sql
from psycopg.rows import TupleRow

from freehold.errors import Unavailable
from freehold.store.snapshot import DISPOSABLE

_MAX_REWRITTEN_BYTES = 64 << 20
#: Other queries queue behind a request for a lock, so it is soon withdrawn.
_LOCK_MILLISECONDS = 500
_REWRITE_SECONDS, _VACUUM_SECONDS, _OLDER_READERS_SECONDS = 2, 60, 3
_STATISTICS = "pg_statistic"

_TABLES = """
    SELECT relname, pg_total_relation_size(oid), EXISTS (
        SELECT FROM pg_stats WHERE schemaname = current_schema() AND tablename = relname
    )
    FROM pg_class
    WHERE relkind = 'r' AND pg_relation_size(oid) > 0 AND relname <> ALL(%s)
        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
"""
_NEXT_TRANSACTION = "SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text"
_OLDER_READERS = """
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
        AND greatest(age(backend_xmin), age(backend_xid)) > age(%s::xid)
"""

Connection = psycopg.AsyncConnection[TupleRow]


async def vacuum(engine: sa.Engine) -> None:
    """Vacuum Freehold's tables. If one is in use for long, raise, so that it is tried again."""
    # It has an asynchronous connection of its own, so that stopping Freehold cancels it at once.
    _, given = engine.dialect.create_connect_args(engine.url)
    options = {**given, "autocommit": True, "connect_timeout": 10}
    try:
        async with await Connection.connect(**options) as db:
            await _wait_for_older_readers(db)
            await db.execute(f"SET lock_timeout = {_LOCK_MILLISECONDS}")
            tables = await (await db.execute(_TABLES, [list(DISPOSABLE)])).fetchall()
            for name, size, is_sampled in tables:
                await _vacuum_table(db, name, size, is_sampled=is_sampled)
            # The planner's samples of each column are rows too, and they have just been replaced.
            await _wait_for_older_readers(db)
            await _vacuum_table(db, _STATISTICS, 0, is_sampled=False)
    except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
        reason = str(error).partition("\n")[0]
        raise Unavailable(f"PostgreSQL's files still hold deleted rows: {reason}.") from error


async def _wait_for_older_readers(db: Connection) -> None:
    """Wait for older transactions to end, since a vacuum keeps the rows that they can see."""
    newest = await (await db.execute(_NEXT_TRANSACTION)).fetchone()
    deadline = time.monotonic() + _OLDER_READERS_SECONDS
    while (await db.execute(_OLDER_READERS, newest)).rowcount:
        if time.monotonic() > deadline:
            raise Unavailable(
                "PostgreSQL's files hold deleted rows until a backup or other transaction ends."
            )
        await asyncio.sleep(0.05)


async def _vacuum_table(db: Connection, name: str, size: int, *, is_sampled: bool) -> None:
    """Try a rewrite, and then a plain vacuum. If both take too long, autovacuum does the work."""
    for full, seconds in ((True, _REWRITE_SECONDS), (False, _VACUUM_SECONDS)):
        if full and size > _MAX_REWRITTEN_BYTES:
            continue
        await db.execute(f"SET statement_timeout = {seconds * 1000}")
        command = sql.SQL("VACUUM (FULL {}, ANALYZE {}) {}")
        with suppress(psycopg.errors.QueryCanceled, psycopg.errors.DiskFull):
            await db.execute(command.format(full, is_sampled, sql.Identifier(name)))
            return
