"""API keys, cookies and one-time links. Only their hashes are stored."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.errors import NotFound, Unauthenticated
from freehold.store.schema import DAY_MS, metadata, now
from freehold.store.statement import Statement, given

Kind = Literal["key", "cookie", "terminal", "link"]

Scope = Literal[
    "openai",
    "chats",
    "decisions",
    "library",
    "admin",
    "tasks",
    "accept",
    "local",
    "knowledge",
    "memory",
    "skills",
    "models",
    "inbox",
    "alerts",
    "schedules",
    "browser",
    "metrics",
]

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("account_id", sa.Text, sa.ForeignKey("accounts.id")),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.BigInteger),
    sa.Column("name", sa.Text, nullable=False, server_default=""),
    sa.Column("scopes", sa.JSON),
)

LIFETIME_DAYS: dict[Kind, int | None] = {"key": None, "cookie": 30, "terminal": 7, "link": 7}

_ID_LENGTH = 16
_VALID = sa.select(tokens).where(
    tokens.c.hash == given("token"),
    tokens.c.expires_at.is_(None) | (tokens.c.expires_at > given("now")),
)
_FIND_VALID = Statement(_VALID.where(tokens.c.kind != "link"))
_LOCK_LINK = Statement(_VALID.where(tokens.c.kind == "link").with_for_update())


class ApiKey(BaseModel):
    id: str
    name: str
    #: What the key may be used for. None allows everything that its account may do.
    scopes: list[Scope] | None
    created_at: datetime
    expires_at: datetime | None


def issue(
    tx: sa.Connection,
    kind: Kind,
    account_id: str | None,
    *,
    name: str = "",
    scopes: Sequence[Scope] | None = None,
    days: float | None = None,
) -> str:
    """Make a token. A link without an account creates the first admin."""
    token = f"fh-{secrets.token_urlsafe(32)}"
    days = days or LIFETIME_DAYS[kind]
    tx.execute(tokens.delete().where(tokens.c.expires_at < now()))
    tx.execute(
        tokens.insert().values(
            hash=_hash(token),
            kind=kind,
            account_id=account_id,
            created_at=now(),
            expires_at=now() + int(days * DAY_MS) if days else None,
            name=name,
            scopes=scopes,
        )
    )
    return token


def identify(tx: sa.Connection, token: str) -> tuple[Account, Kind, ApiKey]:
    row = _FIND_VALID.first(tx, token=_hash(token), now=now())
    if row and not (account := people.get(tx, row["account_id"])).disabled:
        return account, row["kind"], _key(row)
    raise Unauthenticated("This key or sign-in is unknown, has expired, or was disabled.")


def keys_of(tx: sa.Connection, account_id: str, token: str | None = None) -> list[ApiKey]:
    query = sa.select(tokens).filter_by(account_id=account_id, kind="key").order_by("created_at")
    rows = tx.execute(query.filter_by(hash=_hash(token)) if token else query)
    return [*map(_key, rows.mappings())]


def revoke_key(tx: sa.Connection, account_id: str, key_id: str) -> None:
    theirs = tokens.delete().filter_by(account_id=account_id, kind="key")
    has_id = sa.func.substr(tokens.c.hash, 1, _ID_LENGTH) == key_id
    if not tx.execute(theirs.where(has_id)).rowcount:
        raise NotFound("There is no such key.")


def _key(row: Mapping[Any, Any]) -> ApiKey:
    return ApiKey(**row, id=row["hash"][:_ID_LENGTH])


def link_target(tx: sa.Connection, token: str) -> str | None:
    """Return the account that a link is for, holding the link until the transaction ends."""
    if row := _LOCK_LINK.first(tx, token=_hash(token), now=now()):
        account_id: str | None = row["account_id"]
        return account_id
    raise Unauthenticated("This link was already used or has expired. Ask for a new one.")


def revoke(tx: sa.Connection, token: str) -> None:
    tx.execute(tokens.delete().where(tokens.c.hash == _hash(token)))


def revoke_all(tx: sa.Connection, account_id: str | None, *kinds: Kind) -> None:
    tx.execute(tokens.delete().where(tokens.c.account_id == account_id, tokens.c.kind.in_(kinds)))


def _hash(token: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(token.encode()).hexdigest()
