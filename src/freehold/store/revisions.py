"""The versions of the schema."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa

_FOLDER = Path(__file__).with_name("migrations")


def known() -> list[str]:
    return sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def current(tx: sa.Connection) -> str | None:
    if not sa.inspect(tx).has_table("alembic_version"):
        return None
    return tx.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def upgrade(tx: sa.Connection, revision: str = "head") -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command, config

    options = config.Config(attributes={"connection": tx})
    options.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(options, revision)


@cache
def tables_at(revision: str) -> tuple[sa.Table, ...]:
    """Return a revision's tables, each after those that it refers to, without keyword indexes."""
    engine, found = sa.create_engine("sqlite://"), sa.MetaData()
    with engine.begin() as tx:
        upgrade(tx, revision)
        found.reflect(tx, only=lambda name, _: not is_auxiliary(name))
    engine.dispose()
    return tuple(found.sorted_tables)


def is_auxiliary(table: str) -> bool:
    """Return whether a table is Alembic's, or a part of a keyword index."""
    return table == "alembic_version" or "_chunks_words" in table
