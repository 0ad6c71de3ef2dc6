"""The table of accounts, and the functions that read and change it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.accounts import groups as group_table
from freehold.errors import Conflict, Forbidden, Invalid, NotFound
from freehold.settings.values import MEMBERS
from freehold.store.schema import flag, metadata, new_id
from freehold.store.statement import Statement, given

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
    sa.Column("password_hash", sa.Text),
    sa.Column("guidance", sa.JSON, nullable=False, server_default='""'),
    flag("disabled"),
    sa.Column("preferences", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("runs_per_minute", sa.Integer),
    sa.Column("subject", sa.Text),
    sa.Column("dollars_per_day", sa.Float),
    sa.Column("tokens_per_day", sa.BigInteger),
    sa.Column("timezone", sa.Text),
    sa.Column("language", sa.Text),
    sa.Column("erased_at", sa.BigInteger),
    sa.Index("accounts_by_subject", "subject", unique=True),
)

_GET = Statement(sa.select(accounts).where(accounts.c.id == given("account")))
_LOCK = Statement(
    sa.select(accounts.c.id).filter_by(id=given("id")).with_for_update(key_share=True)
)
_NAME = re.compile(r"\w[\w.@+-]{0,63}")

#: The shape of a BCP 47 tag. It enters prompts, so it cannot be free text.
Language = Annotated[str, Field(max_length=35, pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*$")]


class Preferences(BaseModel, frozen=True, extra="forbid"):
    theme: Literal["system", "light", "dark"] = "system"
    enter_sends: bool = True
    model: Annotated[str, Field(max_length=200)] | None = None
    #: The voice for reading aloud. One that is no longer offered is ignored.
    voice: Annotated[str, Field(max_length=200)] | None = None


class AccountSummary(BaseModel, frozen=True):
    """The fields of an account that an admin can see."""

    id: str
    name: str
    admin: bool
    groups: list[str]
    disabled: bool
    sso: bool
    runs_per_minute: int | None
    #: Quotas on cloud models, in place of those in the settings.
    dollars_per_day: float | None
    tokens_per_day: int | None


class Account(AccountSummary, frozen=True):
    grants: list[str]
    #: What the person wants every agent to know.
    guidance: str
    #: When its data was last erased. A browser drops any draft from before that.
    erased_at: int | None = None
    preferences: Preferences
    #: An IANA name, such as Europe/Lisbon. Without one, the home's zone is used.
    timezone: str | None = None
    #: A BCP 47 tag, such as pt-PT.
    language: str | None = None

    def require(self, grant: str) -> None:
        if grant not in self.grants:
            raise Forbidden(f"This needs the grant {grant}, which {self.name} or this key lacks.")


def add(
    tx: sa.Connection, name: str, *, admin: bool = False, groups: Sequence[str] | None = None
) -> Account:
    name = check_name(fold_name(name))
    if find(tx, name):
        raise Conflict(f"There is already an account named {name}.")
    account_id = new_id()
    tx.execute(accounts.insert().values(id=account_id, name=name, admin=admin, groups=[]))
    return change(tx, account_id, groups=[MEMBERS] if groups is None else groups)


def change(tx: sa.Connection, /, account_id: str, **changes: Any) -> Account:
    get(tx, account_id)
    if "groups" in changes:
        changes["groups"] = sorted({check_name(name) for name in changes["groups"]})
        group_table.ensure(tx, changes["groups"])
    if changes:
        tx.execute(accounts.update().where(accounts.c.id == account_id).values(changes))
    return get(tx, account_id)


def lock(tx: sa.Connection, account_id: str) -> None:
    """Make other transactions that lock this account wait until this one ends."""
    _LOCK.run(tx, id=account_id)


def change_keeping_an_admin(tx: sa.Connection, /, account_id: str, **changes: Any) -> Account:
    """Change an account, unless that would leave no enabled admin."""
    admins = sa.select(accounts.c.id).where(accounts.c.admin, ~accounts.c.disabled)
    tx.execute(admins.order_by(accounts.c.id).with_for_update(key_share=True)).all()
    account = change(tx, account_id, **changes)
    if not tx.execute(admins.limit(1)).first():
        raise Conflict("That would leave Freehold with no admin. Make someone else one first.")
    return account


def delete_group(tx: sa.Connection, name: str) -> None:
    if name == MEMBERS:
        raise Conflict("New accounts join members, so it stays. You can take its grants away.")
    if not tx.execute(group_table.groups.delete().filter_by(name=name)).rowcount:
        raise NotFound("There is no such group.")
    for account in everyone(tx):
        if name in account.groups:
            change(tx, account.id, groups={*account.groups} - {name})


def where(tx: sa.Connection, condition: sa.ColumnElement[bool]) -> Account | None:
    row = tx.execute(sa.select(accounts).where(condition)).mappings().first()
    return from_row(tx, row) if row else None


def from_row(tx: sa.Connection, row: Mapping[Any, Any]) -> Account:
    grants = [] if row["disabled"] else group_table.grants_of(tx, row["groups"])
    return Account(**row, sso=row["subject"] is not None, grants=grants)


def everyone(tx: sa.Connection) -> list[Account]:
    rows = tx.execute(sa.select(accounts).order_by(accounts.c.name)).mappings().all()
    return [from_row(tx, row) for row in rows]


def find(tx: sa.Connection, name: str) -> Account | None:
    name = fold_name(name)
    return where(tx, accounts.c.name == name) if _NAME.fullmatch(name) else None


def named(tx: sa.Connection, name: str) -> Account:
    if account := find(tx, name):
        return account
    raise NotFound(f"There is no account named {name}. Create it with: freehold user add {name}")


def get(tx: sa.Connection, account_id: str) -> Account:
    if row := _GET.first(tx, account=account_id):
        return from_row(tx, row)
    raise NotFound("There is no such account.")


def has_admin(tx: sa.Connection) -> bool:
    return where(tx, accounts.c.admin == sa.true()) is not None


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{name!r} is not a valid name. Use up to 64 letters, digits and . @ + - _")
    return name


def fold_name(name: str) -> str:
    # Phones capitalise and pad what is typed.
    return unicodedata.normalize("NFKC", name.strip()).lower()
