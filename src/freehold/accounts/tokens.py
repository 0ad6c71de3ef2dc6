"""API keys, cookies and one-time links. Only their hashes are stored."""

import hashlib
import secrets
from typing import Literal

import sqlalchemy as sa

from freehold.accounts.people import Account, accounts
from freehold.errors import Unauthenticated
from freehold.store.schema import metadata, now

Kind = Literal["key", "cookie", "terminal", "link"]

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("account_id", sa.Text, sa.ForeignKey("accounts.id")),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.BigInteger),
)

LIFETIME_DAYS: dict[Kind, int | None] = {"key": None, "cookie": 30, "terminal": 7, "link": 7}


def issue(tx: sa.Connection, kind: Kind, account_id: str | None) -> str:
    """Make a token. A link without an account creates the first admin."""
    token, days = f"fh-{secrets.token_urlsafe(32)}", LIFETIME_DAYS[kind]
    tx.execute(tokens.delete().where(tokens.c.expires_at < now()))
    tx.execute(
        tokens.insert().values(
            hash=_hash(token),
            kind=kind,
            account_id=account_id,
            created_at=now(),
            expires_at=days and now() + days * 86_400_000,
        )
    )
    return token


def identify(tx: sa.Connection, token: str) -> tuple[Account, Kind]:
    query = sa.select(accounts, tokens.c.kind).join(tokens).where(_valid(token), ~_is_link())
    if row := tx.execute(query).first():
        return Account.model_validate(row), row.kind
    raise Unauthenticated("This key or sign-in is unknown or has expired.")


def link_target(tx: sa.Connection, token: str) -> str | None:
    """Return the account that a link is for, holding the link until the transaction ends."""
    query = sa.select(tokens.c.account_id).where(_valid(token), _is_link()).with_for_update()
    if row := tx.execute(query).first():
        account_id: str | None = row.account_id
        return account_id
    raise Unauthenticated("This link was already used or has expired. Ask for a new one.")


def revoke(tx: sa.Connection, token: str) -> None:
    tx.execute(tokens.delete().where(tokens.c.hash == _hash(token)))


def revoke_all(tx: sa.Connection, account_id: str | None, *kinds: Kind) -> None:
    tx.execute(tokens.delete().where(tokens.c.account_id == account_id, tokens.c.kind.in_(kinds)))


def _is_link() -> sa.ColumnElement[bool]:
    return tokens.c.kind == "link"


def _valid(token: str) -> sa.ColumnElement[bool]:
    unexpired = tokens.c.expires_at.is_(None) | (tokens.c.expires_at > now())
    return (tokens.c.hash == _hash(token)) & unexpired


def _hash(token: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(token.encode()).hexdigest()
