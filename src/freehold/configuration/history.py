"""The table of changes to the settings. An entry's newest row is its value."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration.sections import Key
from freehold.store.schema import Row, metadata, now
from freehold.store.statement import Statement

#: Rows that a later one has replaced are kept for this many changes.
KEPT_CHANGES = 1000

table = sa.Table(
    "setting_changes",
    metadata,
    # The rows of one change have the same version.
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("section", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    # This is JSON, or null where the entry was removed.
    sa.Column("value", sa.Text),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),
)

_VERSION = Statement(sa.select(sa.func.max(table.c.version).label("version")))
_later = table.alias()
_REPLACED_BY = (
    _later.c.section == table.c.section,
    _later.c.name == table.c.name,
    _later.c.version > table.c.version,
)


class Entry(NamedTuple):
    #: This is None if the entry was removed.
    value: JsonValue
    version: int


def version(tx: sa.Connection) -> int:
    return _VERSION.scalar(tx) or 0


def entries(tx: sa.Connection) -> dict[Key, Entry]:
    """Return each entry's newest row, in the order in which the entries were first made."""
    rows = tx.execute(sa.select(table).order_by(table.c.version, table.c.name))
    newest: dict[Key, Row] = {}
    for row in rows:
        newest[Key(row.section, row.name)] = row
    return {key: Entry(value_of(row), row.version) for key, row in newest.items()}


def append(tx: sa.Connection, values: Mapping[Key, JsonValue], author: str) -> int:
    """Record one change, and return its version."""
    change = {"version": version(tx) + 1, "author": author, "at": now()}
    for key, value in values.items():
        text = None if value is None else orjson.dumps(value).decode()
        tx.execute(table.insert(), change | key._asdict() | {"value": text})
    # A row stays while the change that replaced it can be rolled back.
    long_ago = _later.c.version <= version(tx) - KEPT_CHANGES
    tx.execute(table.delete().where(sa.exists().where(*_REPLACED_BY, long_ago)))
    return version(tx)


def changes(tx: sa.Connection, newest: int, count: int) -> list[tuple[Row, JsonValue]]:
    """Return the rows of `count` changes, from `newest` back, each with the value before it."""
    oldest = max(newest - count, version(tx) - KEPT_CHANGES)
    query = sa.select(table).where(table.c.version <= newest, table.c.version > oldest)
    rows = tx.execute(query.order_by(table.c.version.desc(), table.c.section, table.c.name))
    return [(row, _value_before(tx, row)) for row in rows.all()]


def all_values(tx: sa.Connection) -> list[JsonValue]:
    return [value_of(row) for row in tx.execute(sa.select(table.c.value))]


def value_of(row: Row) -> JsonValue:
    return None if row.value is None else orjson.loads(row.value)


def _value_before(tx: sa.Connection, row: Row) -> JsonValue:
    query = sa.select(table.c.value).filter_by(section=row.section, name=row.name)
    earlier = query.where(table.c.version < row.version).order_by(table.c.version.desc())
    found = tx.execute(earlier.limit(1)).first()
    return value_of(found) if found else None
