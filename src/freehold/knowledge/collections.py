"""Collections, and who can read and change each."""

from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.errors import Forbidden, Invalid, NotFound
from freehold.labels import DataClass
from freehold.store.schema import flag, metadata, new_id

DEFAULT = "Documents"
MAX_COLLECTIONS = 100

table = sa.Table(
    "collections",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("owner_id", sa.Text),
    sa.Column("project_id", sa.Text),
    sa.Column("group_name", sa.Text),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("data_class", sa.Text, nullable=False),
    flag("canonical"),
    sa.Column("problem", sa.Text),
    sa.Column("folder", sa.Text),
    flag("is_missing"),
)
#: The collections that the settings name.
CONFIGURED = (table.c.source != "library") & table.c.folder.is_(None)


class Collection(BaseModel, from_attributes=True):
    id: str
    name: str
    owner_id: str | None
    #: A collection with neither a project nor a group is private.
    project_id: str | None
    group_name: str | None
    source: Literal["library", "folder", "paperless"]
    #: The lowest data class that its documents can have.
    data_class: DataClass
    #: Whether its passages outrank memories.
    canonical: bool
    #: Why its source could not be read at the last attempt.
    problem: str | None
    #: The path of a folder that was connected on the page.
    folder: str | None
    #: Whether its folder was empty or gone at the last sync. Its documents then stay until removed.
    is_missing: bool

    def is_owned_by(self, account: Account) -> bool:
        return self.owner_id == account.id or (account.admin and bool(self.group_name))

    def is_managed_by(self, account: Account) -> bool:
        return self.is_owned_by(account) and (self.source == "library" or bool(self.folder))


def synced(tx: sa.Connection) -> list[Collection]:
    rows = tx.execute(sa.select(table).where(table.c.source != "library"))
    return [Collection.model_validate(row) for row in rows]


def visible(tx: sa.Connection, account: Account) -> list[Collection]:
    own = (table.c.owner_id == account.id) & table.c.group_name.is_(None)
    query = sa.select(table).where(own | table.c.group_name.in_(account.groups))
    rows = tx.execute(query.order_by(table.c.id)) if "knowledge" in account.grants else ()
    return [Collection.model_validate(row) for row in rows]


def get(
    tx: sa.Connection, account: Account, collection_id: str, *, to_change: bool = False
) -> Collection:
    found = next((one for one in visible(tx, account) if one.id == collection_id), None)
    if found is None:
        raise NotFound("There is no such collection.")
    if to_change and not found.is_managed_by(account):
        raise Forbidden("This collection is someone else's, or is set up in the settings.")
    return found


def create(tx: sa.Connection, /, account: Account, **fields: Any) -> Collection:
    account.require("knowledge")
    if sum(one.owner_id == account.id for one in visible(tx, account)) >= MAX_COLLECTIONS:
        raise Invalid(f"That is past the limit of {MAX_COLLECTIONS} collections.")
    if (group := fields.get("group_name")) and group not in account.groups:
        raise NotFound(f"You are in no group {group}.")
    row = {"id": new_id(), "owner_id": account.id, "source": "library", "data_class": "public"}
    tx.execute(table.insert(), row | fields | {"canonical": False})
    return change(tx, account, row["id"], canonical=fields.get("canonical", False))


def change(
    tx: sa.Connection, /, account: Account, collection_id: str, **changes: Any
) -> Collection:
    found = get(tx, account, collection_id, to_change=True)
    if changes.get("canonical") and found.group_name and not account.admin:
        raise Forbidden("Only an admin can make a group's collection canonical.")
    if changes:
        tx.execute(table.update().filter_by(id=collection_id), changes)
    return get(tx, account, collection_id)


def get_writable(
    tx: sa.Connection, account: Account, collection_id: str | None, name: str = DEFAULT
) -> Collection:
    """Return a collection the account may add to. With no id, find or create one by `name`."""
    account.require("knowledge")
    if collection_id is None:
        people.lock(tx, account.id)
        for one in visible(tx, account):
            is_personal = one.group_name is None and one.project_id is None
            if is_personal and one.name == name and one.source == "library":
                return one
        return create(tx, account, name=name)
    collection = get(tx, account, collection_id)
    if collection.source != "library":
        raise Forbidden("This collection follows its source. Add the document there.")
    if collection.canonical and not collection.is_managed_by(account):
        raise Forbidden("Only its owner or an admin can add to a canonical collection.")
    return collection
