"""The processes of an installation, as the database knows them."""

from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.dialects import postgresql, sqlite

from freehold.cluster.tables import nodes, pins, silent_nodes
from freehold.store.schema import now

#: A `command`, such as `freehold ask`, works on runs itself when no server is running.
Role = Literal["serve", "worker", "command"]


class Member(BaseModel):
    id: str
    role: Role
    machine: str
    #: The id of its home, which is empty on SQLite.
    home: str
    version: str
    started_at: int
    #: The time since its latest heartbeat. It is 0 on SQLite, where there are none.
    silent_ms: int
    draining: bool


def clock(tx: sa.Connection) -> sa.ColumnElement[int]:
    """Return the database's time in milliseconds, since the machines' clocks may differ."""
    if tx.dialect.name == "sqlite":
        return sa.literal(now())
    return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()) * 1000, sa.BigInteger)


def insert(tx: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Return an insert that supports `ON CONFLICT` on either database."""
    return (sqlite if tx.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def alive(tx: sa.Connection) -> list[Member]:
    """Return the processes that have not been removed, the oldest first."""
    silent = sa.literal(0) if tx.dialect.name == "sqlite" else clock(tx) - nodes.c.seen_at
    query = sa.select(nodes, silent.label("silent_ms")).order_by(nodes.c.started_at, nodes.c.id)
    return [Member(**row._asdict()) for row in tx.execute(query)]


def renew(tx: sa.Connection, node_id: str, *, draining: bool) -> list[Member]:
    tx.execute(nodes.update().filter_by(id=node_id).values(seen_at=clock(tx), draining=draining))
    return alive(tx)


def remove(tx: sa.Connection, node_ids: Collection[str]) -> None:
    tx.execute(nodes.delete().where(nodes.c.id.in_(node_ids)))


def remove_silent(tx: sa.Connection, lease_ms: int) -> list[str]:
    """Remove the processes whose leases have lapsed, and return their ids."""
    late = nodes.delete().where(nodes.c.seen_at < clock(tx) - lease_ms).returning(nodes.c.id)
    if gone := list(tx.scalars(late)):
        tx.execute(silent_nodes.insert(), [{"id": node_id} for node_id in gone])
    return gone


def is_gone(node_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return node_id.is_not(None) & ~sa.exists().where(nodes.c.id == node_id)


def is_alive(tx: sa.Connection, node_id: str) -> bool:
    return tx.scalar(sa.select(nodes.c.id).filter_by(id=node_id)) is not None


def went_silent(tx: sa.Connection, node_id: str) -> bool:
    return tx.scalar(sa.select(silent_nodes.c.id).filter_by(id=node_id)) is not None


def pin(tx: sa.Connection, name: str, node_id: str) -> str:
    """Pin a name to this process if no other has it, and return the id of its holder."""
    while not (holder := tx.scalar(sa.select(pins.c.node_id).filter_by(name=name))):
        tx.execute(insert(tx, pins).values(name=name, node_id=node_id).on_conflict_do_nothing())
    return str(holder)


def unpin(tx: sa.Connection, name: str, node_id: str) -> None:
    tx.execute(pins.delete().filter_by(name=name, node_id=node_id))
