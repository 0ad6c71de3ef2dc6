"""Ready-made databases. Copying one takes a fraction of the time that its migrations take."""

import re
import tempfile
import threading
from functools import cache
from pathlib import Path

import psycopg

from freehold.store.migrate import open_database

#: The addresses that `Postgres.new_database` gives out.
_OF_A_TEST = re.compile(r"(postgresql://freehold@127\.0\.0\.1:\d+)/(test_\w+)")
_HAS_TABLES = "SELECT 1 FROM pg_stat_user_tables LIMIT 1"

_copying = threading.Lock()


def provide_sqlite(home):
    """Give a migrated file to a home that has never been used and names no other database."""
    file, settings = home / "freehold.db", home / "freehold.toml"
    with _copying:
        if file.exists() or (home / "ledger.key").exists():
            return
        if settings.exists() and re.search(rb"(?m)^\s*database\b", settings.read_bytes()):
            return
        file.touch(0o600)
        file.write_bytes(_sqlite_file())


def provide_postgres(url):
    """Replace a test's database with a migrated one, if it is still empty."""
    if not (match := _OF_A_TEST.fullmatch(url)):
        return
    server, name = match.groups()
    with _copying:
        with psycopg.connect(url) as connection:
            if connection.execute(_HAS_TABLES).fetchone():
                return
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'ready'").rowcount:
                connection.execute("CREATE DATABASE ready")
                _migrate_postgres(f"{server}/ready")
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {name} TEMPLATE ready STRATEGY FILE_COPY")


@cache
def _sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        with open_database(Path(folder), None):
            pass
        return Path(folder, "freehold.db").read_bytes()


def _migrate_postgres(url):
    from dbos import run_dbos_database_migrations

    with tempfile.TemporaryDirectory() as folder, open_database(Path(folder), url):
        run_dbos_database_migrations(url)
