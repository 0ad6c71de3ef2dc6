"""The table of changes to the settings. An entry's newest row is its value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration.sections import Key
from freehold.store.schema import metadata, now
from freehold.store.statement import Statement

#: Rows that a later one has replaced are kept for this many changes.
KEPT_CHANGES = 1000
#: The author of what was taken over from an older version's home.
UPGRADE = "(upgrade)"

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
_other = table.alias()
_SAME_ENTRY = (_other.c.section == table.c.section, _other.c.name == table.c.name)
_spans = (
    sa.select(table.c.section, table.c.name)
    .add_columns(sa.func.min(table.c.version).label("made"))
    .add_columns(sa.func.max(table.c.version).label("changed"))
    .group_by(table.c.section, table.c.name)
    .subquery()
)
_NEWEST_ROWS = (
    sa.select(table)
    .where(table.c.section == _spans.c.section, table.c.name == _spans.c.name)
    .where(table.c.version == _spans.c.changed)
    .order_by(_spans.c.made, table.c.name)
)


class Entry(NamedTuple):
    #: This is None if the entry was removed.
    value: JsonValue
    version: int


@dataclass(frozen=True)
class Change:
    version: int
    at: int
    author: str
    #: These have the same keys. None means that there was no entry.
    before: dict[Key, JsonValue] = field(default_factory=dict)
    after: dict[Key, JsonValue] = field(default_factory=dict)


def version(tx: sa.Connection) -> int:
    return _VERSION.scalar(tx) or 0


def entries(tx: sa.Connection) -> dict[Key, Entry]:
    """Return each entry's newest row, in the order in which the entries were first made."""
    rows = tx.execute(_NEWEST_ROWS)
    return {Key(row.section, row.name): Entry(_parse(row.value), row.version) for row in rows}


def append(tx: sa.Connection, values: Mapping[Key, JsonValue], author: str) -> int:
    """Record one change, and return its version."""
    newest = version(tx) + 1
    change = {"version": newest, "author": author, "at": now()}
    for key, value in values.items():
        text = None if value is None else orjson.dumps(value).decode()
        tx.execute(table.insert(), change | key._asdict() | {"value": text})
    _forget(tx, newest - KEPT_CHANGES)
    return version(tx)


def changes(tx: sa.Connection, newest: int, count: int) -> list[Change]:
    """Return `count` changes, from the version `newest` back."""
    oldest = max(newest - count, version(tx) - KEPT_CHANGES)
    earlier = sa.select(_other.c.value).where(*_SAME_ENTRY, _other.c.version < table.c.version)
    before = earlier.order_by(_other.c.version.desc()).limit(1).scalar_subquery()
    query = sa.select(table, before.label("value_before"))
    query = query.where(table.c.version <= newest, table.c.version > oldest)
    found: dict[int, Change] = {}
    for row in tx.execute(query.order_by(table.c.version.desc(), table.c.section, table.c.name)):
        change = found.setdefault(row.version, Change(row.version, row.at, row.author))
        key = Key(row.section, row.name)
        change.before[key], change.after[key] = _parse(row.value_before), _parse(row.value)
    return [*found.values()]


def values_of(tx: sa.Connection, section: str) -> list[tuple[str, JsonValue]]:
    """Return the name and value of each of a section's entries, past and present."""
    rows = tx.execute(sa.select(table.c.name, table.c.value).filter_by(section=section))
    return [(row.name, _parse(row.value)) for row in rows]


def has_author(tx: sa.Connection, author: str) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(table.c.author == author))))


def _forget(tx: sa.Connection, oldest: int) -> None:
    """Forget the values that the changes up to this version replaced."""
    if oldest < 1:
        return
    later = _other.c.version > table.c.version, _other.c.version <= oldest
    replaced = table.c.version < oldest, sa.exists().where(*_SAME_ENTRY, *later)
    # An entry's first row stays, without its value, since it gives the entry its place.
    has_earlier = sa.exists().where(*_SAME_ENTRY, _other.c.version < table.c.version)
    tx.execute(table.delete().where(*replaced, has_earlier))
    tx.execute(table.update().where(*replaced, table.c.value.is_not(None)).values(value=None))


def _parse(text: str | None) -> JsonValue:
    return None if text is None else orjson.loads(text)
