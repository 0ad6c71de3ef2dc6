"""What was made from what, so that raising the class of one thing can raise all its copies.

The rows hold only ids. They outlast the things that they name, because a memory that a chat drew
from a file is still a copy of that file once the chat has been deleted.
"""

from collections.abc import Collection
from functools import reduce

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from freehold.labels import DataClass, Labels, higher, kind_of, up_to
from freehold.store.database import advisory_lock
from freehold.store.schema import flag, metadata, new_id, now

copies = sa.Table(
    "copies",
    metadata,
    # A later row has a greater id, even if the clock was set back.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Index("copies_by_source", "source", "target"),
    sa.Index("copies_by_target", "target"),
)

# A run may read a thing just before its class rises, and record the copy just after. It then finds
# the new class here.
raised = sa.Table(
    "raised",
    metadata,
    sa.Column("thing", sa.Text, primary_key=True),
    sa.Column("data_class", sa.Text, nullable=False),
    # This is set until the thing's copies have been raised too.
    flag("is_pending"),
)

_LOCK = "origins"


def record_reading(tx: sa.Connection, labels: Labels, target: str) -> Labels:
    """Record that `target` takes in the origins of these labels. Return the labels it then has."""
    sources = labels.origins - {target}
    if not sources:
        return labels.without_origins()
    _record(tx, sources, target)
    classes = tx.scalars(sa.select(raised.c.data_class).where(raised.c.thing.in_(sources)))
    return labels.without_origins() | Labels(data_class=reduce(higher, classes, labels.data_class))


def record_making(tx: sa.Connection, labels: Labels, made: str) -> Labels:
    """Record a new thing. The chat that made it holds the same content, and so is its copy too.

    A file's content also lies in the workspace of that chat's project.
    """
    current = record_reading(tx, labels, made)
    holders = ("chat", "project") if kind_of(made) == "file" else ("chat",)
    for origin in labels.origins:
        if kind_of(origin) in holders:
            _record(tx, [made], origin)
    return current


def record_raising(
    tx: sa.Connection, things: Collection[str], data_class: DataClass, *, is_pending: bool = True
) -> None:
    """Note that these things have at least this class from now on."""
    insert = (sqlite.insert if tx.dialect.name == "sqlite" else postgresql.insert)(raised)
    change = insert.on_conflict_do_update(
        index_elements=[raised.c.thing],
        set_={"data_class": data_class, "is_pending": raised.c.is_pending | is_pending},
        where=sa.or_(*(raised.c.data_class == lower for lower in up_to(data_class))),
    )
    if things:
        row = {"data_class": data_class, "is_pending": is_pending}
        tx.execute(change, [row | {"thing": thing} for thing in things])


def wait_for_recorders(tx: sa.Connection) -> None:
    """Return once every transaction that is recording a copy has ended. SQLite has no others."""
    advisory_lock(tx, _LOCK)


def forget_unless_copied(tx: sa.Connection, thing: str) -> None:
    """Drop the rows of a deleted thing, unless something that was made from it still needs them."""
    if not tx.scalar(sa.select(copies.c.id).where(copies.c.source == thing).limit(1)):
        tx.execute(copies.delete().where(copies.c.target == thing))
        tx.execute(raised.delete().where(raised.c.thing == thing))


def _record(tx: sa.Connection, sources: Collection[str], target: str) -> None:
    advisory_lock(tx, _LOCK, shared=True)
    # A second copy of a source adds nothing, unless the source has taken in something since.
    news = copies.alias()
    has_changed = sa.exists().where(
        news.c.target == copies.c.source, news.c.source != target, news.c.id > copies.c.id
    )
    known = sa.select(copies.c.source).where(
        copies.c.source.in_(sources), copies.c.target == target, ~has_changed
    )
    if fresh := sorted({*sources} - {*tx.scalars(known)}):
        latest = tx.scalar(sa.select(sa.func.max(copies.c.id))) or ""
        row = {"target": target, "at": now()}
        tx.execute(
            copies.insert(), [row | {"id": new_id(after=latest), "source": s} for s in fresh]
        )
