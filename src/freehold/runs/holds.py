"""Which process has each run that needs a worker."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.cluster import nodes
from freehold.cluster.tables import holds
from freehold.runs.tables import runs
from freehold.store.statement import Statement

_RUN, _NODE = sa.bindparam("run", type_=sa.Text), sa.bindparam("node", type_=sa.Text)
_TICKET = sa.bindparam("number", type_=sa.Integer)
_OF_RUN = holds.c.run_id == _RUN
_WANTED = sa.select(runs.c.background, holds.c.ticket).where(runs.c.id == _RUN)
_GET = Statement(_WANTED.outerjoin(holds, holds.c.run_id == runs.c.id))
_ADD, _DROP = Statement(holds.insert()), Statement(holds.delete().where(_OF_RUN))
_OPEN_TO = holds.c.node_id.is_(None) | (holds.c.node_id == _NODE)
_TAKE = holds.update().where(_OF_RUN, holds.c.ticket == _TICKET, _OPEN_TO).values(node_id=_NODE)
_TAKE_AND_TELL = Statement(_TAKE.returning(holds.c.after_silence))
_COLUMNS = sa.select(holds.c.run_id, holds.c.ticket, holds.c.background)


@dataclass(frozen=True, slots=True)
class Hold:
    run_id: str
    #: The event that put the run in need of a worker.
    ticket: int
    background: bool


def wanted(tx: sa.Connection, run_id: str, ticket: int) -> Hold | None:
    """None if that ticket already has a hold."""
    background, known = _GET.run(tx, run=run_id)[0].values()
    if known == ticket:
        return None
    if known:
        drop(tx, run_id)
    return Hold(run_id, ticket, background)


def add(tx: sa.Connection, hold: Hold, node_id: str | None) -> None:
    row = {"run_id": hold.run_id, "ticket": hold.ticket, "background": hold.background}
    _ADD.run(tx, **row, node_id=node_id)


def move(tx: sa.Connection, hold: Hold, node_id: str | None) -> None:
    tx.execute(holds.update().filter_by(run_id=hold.run_id).values(node_id=node_id))


def take(tx: sa.Connection, run_id: str, ticket: int, node_id: str) -> bool | None:
    """Whether its last worker went silent. None if it is another's, or needs no worker."""
    row = _TAKE_AND_TELL.first(tx, run=run_id, number=ticket, node=node_id)
    return bool(row["after_silence"]) if row else None


def drop(tx: sa.Connection, run_id: str) -> None:
    _DROP.run(tx, run=run_id)


def drop_erased(tx: sa.Connection) -> None:
    tx.execute(holds.delete().where(~sa.exists().where(runs.c.id == holds.c.run_id)))


def of_run(tx: sa.Connection, run_id: str) -> Hold:
    return Hold(*tx.execute(_COLUMNS.filter_by(run_id=run_id)).one())


def of_node(tx: sa.Connection, node_id: str, *, lock: bool = False) -> list[Hold]:
    query = _COLUMNS.filter_by(node_id=node_id)
    query = query.with_for_update(skip_locked=True) if lock else query
    return [Hold(*row) for row in tx.execute(query)]


def orphaned(tx: sa.Connection) -> list[Hold]:
    query = _COLUMNS.where(nodes.is_gone(holds.c.node_id)).order_by(holds.c.run_id)
    return [Hold(*row) for row in tx.execute(query.with_for_update(skip_locked=True))]


def queued(tx: sa.Connection, most: int, *, background: bool) -> list[Hold]:
    """Each owner's first, and then each one's second."""
    place = sa.func.row_number().over(partition_by=runs.c.owner_id, order_by=runs.c.id)
    query = _COLUMNS.filter_by(node_id=None, background=background)
    query = query.join(runs, runs.c.id == holds.c.run_id).order_by(place, runs.c.id)
    return [Hold(*row) for row in tx.execute(query.limit(most))]


def give_if_queued(tx: sa.Connection, hold: Hold, node_id: str | None) -> None:
    unclaimed = holds.update().filter_by(run_id=hold.run_id, ticket=hold.ticket, node_id=None)
    tx.execute(unclaimed.values(node_id=node_id))


def loads(tx: sa.Connection, *, background: bool) -> dict[str | None, int]:
    query = sa.select(holds.c.node_id, sa.func.count()).filter_by(background=background)
    return {row.node_id: row[1] for row in tx.execute(query.group_by(holds.c.node_id))}


def unheld(tx: sa.Connection) -> Sequence[str]:
    """Runs that need a worker and have no hold, as after a restore."""
    held = sa.exists().where(holds.c.run_id == runs.c.id)
    query = sa.select(runs.c.id).where(runs.c.state.in_(["queued", "running"]), ~held)
    return tx.scalars(query.order_by(runs.c.id)).all()
