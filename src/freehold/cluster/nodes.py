"""The processes of an installation, as the database knows them."""

from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.dialects import postgresql, sqlite

from freehold.cluster.tables import nodes, pins, silent_nodes
from freehold.store.schema import now

#: A `command` does the work itself for want of a server, and soon ends.
Role = Literal["serve", "worker", "command"]


class Member(BaseModel):
    id: str
    role: Role
    machine: str
    version: str
    started_at: int
    #: Since it last said that it is alive. On SQLite it is alone, and need not say.
    silent_ms: int
    draining: bool


def clock(tx: sa.Connection) -> sa.ColumnElement[int]:
    """The database's, since the machines' own may differ."""
    if tx.dialect.name == "sqlite":
        return sa.literal(now())
    return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()) * 1000, sa.BigInteger)


def insert(tx: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """One that can be told what to do on a conflict."""
    return (sqlite if tx.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def alive(tx: sa.Connection) -> list[Member]:
    """All that have not been given up, the oldest first."""
    silent = sa.literal(0) if tx.dialect.name == "sqlite" else clock(tx) - nodes.c.seen_at
    query = sa.select(nodes, silent.label("silent_ms")).order_by(nodes.c.started_at, nodes.c.id)
    return [Member(**row._asdict()) for row in tx.execute(query)]


def renew(tx: sa.Connection, node_id: str, *, draining: bool) -> list[Member]:
    tx.execute(nodes.update().filter_by(id=node_id).values(seen_at=clock(tx), draining=draining))
    return alive(tx)


def remove(tx: sa.Connection, node_ids: Collection[str]) -> None:
    """They have surely ended. Their runs are now nobody's."""
    tx.execute(nodes.delete().where(nodes.c.id.in_(node_ids)))


def give_up(tx: sa.Connection, lease_ms: int) -> list[str]:
    """Remove those that have been silent for too long."""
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
    """Take it if it is free, and return who has it."""
    while not (holder := tx.scalar(sa.select(pins.c.node_id).filter_by(name=name))):
        tx.execute(insert(tx, pins).values(name=name, node_id=node_id).on_conflict_do_nothing())
    return str(holder)


def unpin(tx: sa.Connection, name: str, node_id: str) -> None:
    tx.execute(pins.delete().filter_by(name=name, node_id=node_id))
