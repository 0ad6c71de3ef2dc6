"""Setting a password through a one-time link, and signing in with it."""

import asyncio
import unicodedata

import sqlalchemy as sa
from pwdlib import PasswordHash

from freehold.accounts import people, tokens
from freehold.accounts.people import Account, accounts
from freehold.errors import Invalid, Unauthenticated
from freehold.store.database import Database

MIN_LENGTH = 8


def new_link(tx: sa.Connection, account_id: str | None) -> str:
    """The path of a one-time link. The token is in the fragment, which no proxy logs."""
    tokens.revoke_all(tx, account_id, "link")
    return f"/welcome#{tokens.issue(tx, 'link', account_id)}"


def link_account(tx: sa.Connection, token: str) -> Account | None:
    """Whose password a link sets, or None if it creates the first admin."""
    if account_id := tokens.link_target(tx, token):
        return people.get(tx, account_id)
    if people.has_admin(tx):
        raise Unauthenticated("This link has expired: the admin account already exists.")
    return None


class Passwords:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._argon2 = PasswordHash.recommended()
        # Each hash takes 64 MiB, and anyone who can reach the port can ask for one.
        self._hashing = asyncio.Semaphore(2)

    async def redeem(self, token: str, name: str, password: str) -> str:
        """Use up a link to set a password, and return a cookie."""
        if len(password) < MIN_LENGTH:
            raise Invalid(f"Choose a password of at least {MIN_LENGTH} characters.")
        hashed = await self._hash(password)

        def redeem(tx: sa.Connection) -> str:
            account = link_account(tx, token) or people.add(tx, name, admin=True)
            tx.execute(
                accounts.update().where(accounts.c.id == account.id), {"password_hash": hashed}
            )
            tokens.revoke(tx, token)
            tokens.revoke_all(tx, account.id, "cookie")
            return tokens.issue(tx, "cookie", account.id)

        return await self._database.write(redeem)

    async def sign_in(self, name: str, password: str) -> str:
        """Return a cookie."""
        account_id, hashed = await self._database.read(_stored, name)
        if hashed is None:
            await self._hash(password)  # An unknown name takes as long as a wrong password.
        elif await self._verify(password, hashed):
            return await self._database.write(tokens.issue, "cookie", account_id)
        raise Unauthenticated("The name or the password is wrong.")

    async def _hash(self, password: str) -> str:
        async with self._hashing:
            return await asyncio.to_thread(self._argon2.hash, _normal(password))

    async def _verify(self, password: str, hashed: str) -> bool:
        async with self._hashing:
            return await asyncio.to_thread(self._argon2.verify, _normal(password), hashed)


def _normal(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


def _stored(tx: sa.Connection, name: str) -> tuple[str | None, str | None]:
    if account := people.find(tx, name):
        query = sa.select(accounts.c.password_hash).where(accounts.c.id == account.id)
        return account.id, tx.scalar(query)
    return None, None
