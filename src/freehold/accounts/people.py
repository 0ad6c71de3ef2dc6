"""Accounts and their groups."""

import re
import unicodedata
from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import Conflict, Invalid, NotFound
from freehold.settings import MEMBERS
from freehold.store.schema import metadata, new_id

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
    sa.Column("password_hash", sa.Text),
    sa.Column("guidance", sa.JSON, nullable=False, server_default='""'),
)

_NAME = re.compile(r"\w[\w.@+-]{0,63}")


class Account(BaseModel, frozen=True, from_attributes=True):
    id: str
    name: str
    admin: bool
    groups: list[str]
    #: What the person wants every agent to know.
    guidance: str = ""


def add(
    tx: sa.Connection, name: str, *, admin: bool = False, groups: Sequence[str] = ()
) -> Account:
    name = _fold(name)
    for given in (name, *groups):
        if not _NAME.fullmatch(given):
            raise Invalid(
                f"{given!r} is not a valid name. Use up to 64 letters, digits and . @ + - _"
            )
    if find(tx, name):
        raise Conflict(f"There is already an account named {name}.")
    account = Account(id=new_id(), name=name, admin=admin, groups=sorted({*groups} or {MEMBERS}))
    tx.execute(accounts.insert(), account.model_dump())
    return account


def find(tx: sa.Connection, name: str) -> Account | None:
    name = _fold(name)
    if not _NAME.fullmatch(name):
        return None
    row = tx.execute(sa.select(accounts).where(accounts.c.name == name)).first()
    return Account.model_validate(row) if row else None


def named(tx: sa.Connection, name: str) -> Account:
    if account := find(tx, name):
        return account
    raise NotFound(f"There is no account named {name}. Create it with: freehold user add {name}")


def get(tx: sa.Connection, account_id: str) -> Account:
    row = tx.execute(sa.select(accounts).where(accounts.c.id == account_id)).one()
    return Account.model_validate(row)


def set_guidance(tx: sa.Connection, account_id: str, guidance: str) -> Account:
    tx.execute(accounts.update().where(accounts.c.id == account_id).values(guidance=guidance))
    return get(tx, account_id)


def has_admin(tx: sa.Connection) -> bool:
    return tx.execute(sa.select(accounts.c.id).where(accounts.c.admin).limit(1)).first() is not None


def _fold(name: str) -> str:
    # Phones capitalise and pad what is typed.
    return unicodedata.normalize("NFKC", name.strip()).lower()
