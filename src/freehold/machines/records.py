"""Read and change what the database says about the homes, and about who has each workspace."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from freehold.cluster import nodes, presence
from freehold.cluster import tables as cluster
from freehold.machines.tables import holds, saved, sharing
from freehold.store.database import advisory_lock
from freehold.store.schema import Row, new_id
from freehold.workspace.sizes import TreeSize


class HeldElsewhere(Exception):
    """A process with another home is using the workspace."""

    def __init__(self, node_id: str) -> None:
        self.node_id = node_id


@dataclass(frozen=True)
class Sharing:
    """The row of the table `sharing`, where its columns are explained."""

    sealed_keys: str | None = None
    only_home: str | None = None
    has_joiners: bool = False
    machine: str = ""
    bucket_folder: str = ""

    @property
    def is_complete(self) -> bool:
        """Whether every workspace is in the bucket."""
        return self.has_joiners and self.only_home is None


def read_sharing(tx: sa.Connection, *, lock: bool = False) -> Sharing:
    if lock:
        advisory_lock(tx, sharing.name)
    row = tx.execute(sa.select(sharing)).first()
    if row is None:
        return Sharing()
    return Sharing(row.sealed_keys, row.only_home, row.has_joiners, row.machine, row.bucket_folder)


def change_sharing(tx: sa.Connection, /, **changes: Any) -> None:
    if changes.get("only_home"):
        changes["machine"] = presence.machine()
    defaults = {"id": 1, "machine": "", "bucket_folder": f"workspaces/{new_id()}"}
    first = nodes.insert(tx, sharing).values(defaults | changes)
    tx.execute(first.on_conflict_do_update(index_elements=["id"], set_=changes))


def find(tx: sa.Connection, name: str) -> Row | None:
    return tx.execute(sa.select(saved).filter_by(name=name)).first()


def holders(tx: sa.Connection, name: str) -> dict[str, str]:
    """Return the home of each process that holds the workspace."""
    query = sa.select(holds.c.node_id, cluster.nodes.c.home).join(cluster.nodes)
    return {row.node_id: row.home for row in tx.execute(query.where(holds.c.name == name))}


def holder_elsewhere(tx: sa.Connection, name: str, home_id: str) -> str | None:
    return next((node_id for node_id, home in holders(tx, name).items() if home != home_id), None)


def lock(tx: sa.Connection, name: str) -> Row:
    """Lock a workspace's row for a new turn. The row is made if there is none."""
    turn = secrets.token_hex(8)
    new = nodes.insert(tx, saved).values(name=name, turn=turn)
    locked = new.on_conflict_do_update(index_elements=["name"], set_={"turn": turn})
    return tx.execute(locked.returning(saved)).one()


def add_hold(tx: sa.Connection, name: str, node_id: str) -> None:
    tx.execute(nodes.insert(tx, holds).values(name=name, node_id=node_id).on_conflict_do_nothing())


def change_if_held(tx: sa.Connection, name: str, node_id: str, **changes: Any) -> bool:
    """Change a workspace's row, unless this process has lost it. Return whether it was changed."""
    tx.execute(sa.select(saved.c.name).filter_by(name=name).with_for_update())
    if is_held := node_id in holders(tx, name):
        tx.execute(saved.update().filter_by(name=name).values(changes))
    return is_held


def release(tx: sa.Connection, name: str, node_id: str) -> None:
    tx.execute(sa.select(saved.c.name).filter_by(name=name).with_for_update())
    tx.execute(holds.delete().filter_by(name=name, node_id=node_id))
    if not holders(tx, name):
        tx.execute(saved.delete().filter_by(name=name, manifest=None))


def delete(tx: sa.Connection, name: str) -> None:
    tx.execute(saved.delete().filter_by(name=name))


def names(tx: sa.Connection, start: str = "") -> list[str]:
    return sorted(tx.scalars(sa.select(saved.c.name).where(saved.c.name.startswith(start))))


def sizes_elsewhere(tx: sa.Connection, ids: Collection[str], home_id: str) -> dict[str, TreeSize]:
    """Return the sizes of the workspaces that are named after these ids and are in other homes."""
    named_after = sa.func.split_part(saved.c.name, ".", 1)
    is_wanted = named_after == sa.any_(sa.literal([*ids], sa.ARRAY(sa.Text)))
    query = sa.select(saved).where(is_wanted, saved.c.home.is_distinct_from(home_id))
    return {row.name: TreeSize(row.bytes, row.entries) for row in tx.execute(query)}
