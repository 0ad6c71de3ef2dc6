"""Transactions on SQLite or PostgreSQL: synchronous inside, awaitable outside."""

import asyncio
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from freehold.errors import DiskFull, FreeholdError, Unavailable

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 8
_BEFORE_COMMIT = "freehold.before_commit"
_AFTER_COMMIT = "freehold.after_commit"
_WRITER = "freehold_node"
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_DENIED = "42501"
_SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def after_commit(tx: sa.Connection, callback: Callable[[], object]) -> None:
    """Call back, on the writing thread, if this transaction commits."""
    tx.info[_AFTER_COMMIT].append(callback)


def before_commit(tx: sa.Connection, callback: Callable[[], object]) -> None:
    """Call back as the last part of this transaction, in the order of asking."""
    tx.info[_BEFORE_COMMIT].append(callback)


def writer_of(tx: sa.Connection) -> str | None:
    """The node whose transaction it is."""
    return tx.get_execution_options().get(_WRITER)


def take_turn(tx: sa.Connection, name: str) -> None:
    """Wait for every other transaction that has asked for this name. SQLite's always take turns."""
    if tx.dialect.name == "postgresql":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


class Database:
    def __init__(self, home: Path, url: str | None) -> None:
        self.is_sqlite = url is None
        if url is None:
            # One write connection, shared with the execution engine: writers queue in the
            # process, and SQLite's write-ahead log race between connections cannot arise.
            self.engine = _sqlite(home / "freehold.db", connections=1)
            self._reader = _sqlite(home / "freehold.db", connections=_THREADS)
        else:
            self.engine = _postgres(url)
            self._reader = _postgres(url, isolation_level="REPEATABLE READ")
        self._place = home, url
        self._require_lease: Callable[[], None] = lambda: None
        self._readers = ThreadPoolExecutor(_THREADS, "read")
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _THREADS, "write")

    def another(self) -> "Database":
        """The same database, with connections of its own."""
        return Database(*self._place)

    def writes_as(self, node_id: str) -> None:
        self.engine.update_execution_options(**{_WRITER: node_id})

    def guard(self, require_lease: Callable[[], None], idle_seconds: float) -> None:
        """Nothing commits if `require_lease` raises, or once its transaction has stood idle."""
        self._require_lease = require_lease
        self.engine.dispose()

        @sa.event.listens_for(self.engine, "connect")
        def limit(connection: Any, _: object) -> None:
            milliseconds = int(idle_seconds * 1000)
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
            connection.commit()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent snapshot."""
        with _plain_errors(), self._reader.connect() as tx:
            if self.is_sqlite:
                tx.exec_driver_sql("BEGIN")
            yield tx

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends."""
        callbacks: list[Callable[[], object]] = []
        with _plain_errors(), self.engine.begin() as tx:
            if self.is_sqlite:
                # The driver would begin only at the first write, leaving earlier reads unlocked.
                tx.exec_driver_sql("BEGIN IMMEDIATE")
            tx.info[_AFTER_COMMIT], tx.info[_BEFORE_COMMIT] = callbacks, []
            yield tx
            for callback in tx.info[_BEFORE_COMMIT]:
                callback()
            self._require_lease()
        for callback in callbacks:
            callback()

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.reading() as tx:
                return query(tx, *args, **kwargs)

        return await asyncio.wrap_future(self._readers.submit(run))

    async def write(
        self, change: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.writing() as tx:
                return change(tx, *args, **kwargs)

        return await asyncio.wrap_future(self._writers.submit(run))

    async def scrub(self) -> None:
        """Drop the copies of deleted rows that SQLite's write-ahead log still holds."""

        def checkpoint() -> None:
            with _plain_errors(), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

        if self.is_sqlite:
            await asyncio.wrap_future(self._writers.submit(checkpoint))

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        self._reader.dispose()
        self.engine.dispose()


def _sqlite(path: Path, connections: int) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        pool_size=connections,
        max_overflow=0,
        hide_parameters=True,
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # A commit changes a few short rows in many pages, and each page is written whole.
        connection.execute("PRAGMA page_size=2048")
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(url: str, **options: Any) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    wrong = FreeholdError("database: must look like postgresql://USER:PASSWORD@HOST:PORT/NAME.")
    if scheme not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise wrong
    try:
        return sa.create_engine(
            f"postgresql+psycopg://{rest}",
            pool_size=_THREADS,
            max_overflow=1,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 20_000, "keepalives_idle": 10},
            **options,
        )
    except (sa.exc.ArgumentError, ValueError):
        raise wrong from None


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise Unavailable("The database is too busy to answer. Try again.") from error
    except sa.exc.DatabaseError as error:
        if getattr(error.orig, "sqlstate", None) == _POSTGRES_DENIED:
            denied = "The PostgreSQL user lacks a permission. Make it the owner of the database."
            raise FreeholdError(denied) from error
        # SQLite reports a damaged file with the base class; other subclasses are our own bugs.
        outside = type(error) in (sa.exc.OperationalError, sa.exc.DatabaseError)
        if not (outside or error.connection_invalidated):
            raise
        cause = error.orig
        if (
            getattr(cause, "sqlite_errorcode", None) in _SQLITE_DISK_FULL
            or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        ):
            raise DiskFull("The disk that holds the database is full. Free some space.") from error
        reason = str(cause).partition("\n")[0]
        raise Unavailable(f"Cannot use the database: {reason}.") from error
