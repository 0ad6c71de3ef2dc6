"""Transactions on SQLite or PostgreSQL: synchronous inside, awaitable outside."""

import asyncio
import logging
import sqlite3
import zlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from freehold.errors import DiskFull, FreeholdError, Outage, Service
from freehold.store.statement import run_raw

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE = Service("database")
_THREADS = 8
_MAX_BATCH = 16
_BEFORE_COMMIT = "freehold.before_commit"
_AFTER_COMMIT = "freehold.after_commit"
_WRITER = "freehold_node"
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"
_POSTGRES_DENIED = "42501"
_SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
_FULL = (
    "The disk that holds the database is full. Delete files or chats that you no longer need, or "
    "ask an admin to free some space."
)

log = logging.getLogger(__name__)


def after_commit(tx: sa.Connection, callback: Callable[[], object]) -> None:
    """Call back, on the writing thread, if this transaction commits."""
    tx.info[_AFTER_COMMIT].append(callback)


def before_commit(tx: sa.Connection, callback: Callable[[], object]) -> None:
    """Call back as the last part of this transaction, in the order of asking."""
    tx.info[_BEFORE_COMMIT].append(callback)


def writer_of(tx: sa.Connection) -> str | None:
    """Return the id of the process that this transaction belongs to."""
    return tx.get_execution_options().get(_WRITER)


def advisory_lock(tx: sa.Connection, name: str, *, shared: bool = False) -> None:
    """Lock a name until this transaction ends. SQLite needs no lock, as it has one writer."""
    if tx.dialect.name == "postgresql":
        lock = sa.func.pg_advisory_xact_lock_shared if shared else sa.func.pg_advisory_xact_lock
        tx.execute(sa.select(lock(zlib.crc32(name.encode()))))


@dataclass(slots=True)
class _Change:
    make: Callable[[sa.Connection], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: BaseException | None = None

    def resolve(self) -> None:
        if self.future.cancelled():
            return
        if self.error:
            self.future.set_exception(self.error)
        else:
            self.future.set_result(self.result)


class Database:
    def __init__(self, home: Path, url: str | None) -> None:
        self.is_sqlite = url is None
        if url is None:
            # With one write connection, writers queue in the process and never race for the log.
            self.engine = _sqlite(home / "freehold.db", connections=1)
            self._reader = _sqlite(home / "freehold.db", connections=_THREADS + 1)
        else:
            self.engine = _postgres(url)
            self._reader = _postgres(url, isolation_level="REPEATABLE READ")
        #: Awaited when a write finds the disk full. If it returns True, the write is tried again.
        self.wait_for_room: Callable[[], Awaitable[bool]] | None = None
        self._location = home, url
        self._require_lease: Callable[[], None] = lambda: None
        self._readers = ThreadPoolExecutor(_THREADS, "read")
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _THREADS, "write")
        self._changes: deque[_Change] = deque()

    def another(self) -> "Database":
        """Open the same database again, with connections of its own."""
        return Database(*self._location)

    def set_writer(self, node_id: str) -> None:
        self.engine.update_execution_options(**{_WRITER: node_id})

    def guard(self, require_lease: Callable[[], None], idle_seconds: float) -> None:
        """Refuse each commit for which `require_lease` raises, and end idle transactions."""
        self._require_lease = require_lease
        self.engine.dispose()

        @sa.event.listens_for(self.engine, "connect")
        def limit(connection: Any, _: object) -> None:
            milliseconds = int(idle_seconds * 1000)
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
            connection.commit()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yield a transaction that reads one consistent snapshot."""
        with _translated_errors(), self._reader.connect() as tx:
            if self.is_sqlite:
                run_raw(tx, "BEGIN")
            yield tx

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Yield a transaction that is on disk when the block ends."""
        callbacks: list[Callable[[], object]] = []
        with _translated_errors(), self.engine.begin() as tx:
            if self.is_sqlite:
                # The driver would begin only at the first write, leaving earlier reads unlocked.
                run_raw(tx, "BEGIN IMMEDIATE")
            tx.info[_AFTER_COMMIT], tx.info[_BEFORE_COMMIT] = callbacks, []
            yield tx
            for callback in tx.info[_BEFORE_COMMIT]:
                callback()
            self._require_lease()
        for callback in callbacks:
            try:
                callback()
            except Exception:
                # It has committed, and so have the others whose callbacks come after this one.
                log.exception("What follows a commit met an internal error; see freehold.log.")

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.reading() as tx:
                return query(tx, *args, **kwargs)

        return await asyncio.wrap_future(self._readers.submit(run))

    async def read_inline(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read a few short rows. On SQLite it stays on the loop, which is quicker than a thread."""
        if not self.is_sqlite:
            return await self.read(query, *args, **kwargs)
        with _translated_errors():
            tx = self._inline_connection
            run_raw(tx, "BEGIN")
            try:
                return query(tx, *args, **kwargs)
            finally:
                tx.connection.rollback()

    async def write(
        self, change: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        try:
            return await self._enqueue(lambda tx: change(tx, *args, **kwargs))
        except DiskFull:
            if not (self.wait_for_room and await self.wait_for_room()):
                raise
        return await self._enqueue(lambda tx: change(tx, *args, **kwargs))

    async def scrub(self) -> None:
        """Drop the copies of deleted rows that SQLite's write-ahead log still holds."""

        def checkpoint() -> None:
            with _translated_errors(), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

        if self.is_sqlite:
            await asyncio.wrap_future(self._writers.submit(checkpoint))

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        if "_inline_connection" in vars(self):
            self._inline_connection.close()
        self._reader.dispose()
        self.engine.dispose()

    @cached_property
    def _inline_connection(self) -> sa.Connection:
        return self._reader.connect()

    def _enqueue(self, make: Callable[[sa.Connection], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._changes.append(_Change(make, future))
        self._writers.submit(self._commit_batch)
        return future

    def _commit_batch(self) -> None:
        """Commit the waiting changes. On SQLite several share one transaction, and one fsync."""
        most = min(len(self._changes), _MAX_BATCH) if self.is_sqlite else 1
        taken = [self._changes.popleft() for _ in range(most)]
        if not (changes := [change for change in taken if not change.future.cancelled()]):
            return
        try:
            with self.writing() as tx:
                for change in changes:
                    if len(changes) > 1:
                        _make_in_savepoint(tx, change)
                    else:
                        change.result = change.make(tx)
        except BaseException as error:  # noqa: BLE001 (It is raised to every caller.)
            for change in changes:
                change.error = error  # Its own error may be due to a change that is now undone.
        for change in changes:
            change.future.get_loop().call_soon_threadsafe(change.resolve)


def _make_in_savepoint(tx: sa.Connection, change: _Change) -> None:
    """Make a change in a savepoint, so that its failure does not undo the others."""
    callbacks_before, before_commit_callbacks = len(tx.info[_AFTER_COMMIT]), tx.info[_BEFORE_COMMIT]
    run_raw(tx, "SAVEPOINT change")
    try:
        with _translated_errors():
            change.result = change.make(tx)
            for callback in before_commit_callbacks:
                callback()
    except Exception as error:
        if not getattr(tx.connection.dbapi_connection, "in_transaction", False):
            raise  # At a full disk or the like, SQLite undoes the others too.
        run_raw(tx, "ROLLBACK TO change")
        del tx.info[_AFTER_COMMIT][callbacks_before:]
        change.error = error
    before_commit_callbacks.clear()
    run_raw(tx, "RELEASE change")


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
        for pragma in _PRAGMAS:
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
def _translated_errors() -> Iterator[None]:
    """Turn the driver's errors about a busy, full or unreachable database into Freehold's."""
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise Outage("The database is too busy to answer. Try again.", _DATABASE) from error
    except sa.exc.DatabaseError as error:
        cause, sqlstate = error.orig, getattr(error.orig, "sqlstate", None)
        if sqlstate == _POSTGRES_DENIED:
            denied = "The PostgreSQL user lacks a permission. Make it the owner of the database."
            raise FreeholdError(denied) from error
        # SQLite reports a damaged file with the base class; other subclasses are our own bugs.
        is_external = type(error) in (sa.exc.OperationalError, sa.exc.DatabaseError)
        if not (is_external or sqlstate == _POSTGRES_READ_ONLY or error.connection_invalidated):
            raise
        sqlite_code = getattr(cause, "sqlite_errorcode", None)
        if sqlite_code in _SQLITE_DISK_FULL or sqlstate == _POSTGRES_DISK_FULL:
            raise DiskFull(_FULL) from error
        reason = str(cause).partition("\n")[0]
        raise Outage(f"Cannot use the database: {reason}.", _DATABASE) from error
