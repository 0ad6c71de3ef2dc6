"""Setting a password through a one-time link, and signing in with it."""

import asyncio
import unicodedata

import sqlalchemy as sa
from pwdlib import PasswordHash

from freehold.accounts import people, tokens
from freehold.accounts.people import Account, accounts
from freehold.accounts.throttle import SharedThrottle
from freehold.errors import Forbidden, Invalid, Unauthenticated
from freehold.store.database import Database

MIN_LENGTH = 8

_TRIES_PER_NAME = 10
_TRIES_PER_ADDRESS = 100


def new_link(tx: sa.Connection, account_id: str | None) -> str:
    """Return the path of a new one-time link. Its token is in the fragment, which no proxy logs."""
    tokens.revoke_all(tx, account_id, "link")
    return f"/welcome#{tokens.issue(tx, 'link', account_id)}"


def link_account(tx: sa.Connection, token: str) -> Account | None:
    """Return the account whose password a link sets, or None if it creates the first admin."""
    if account_id := tokens.link_target(tx, token):
        if (account := people.get(tx, account_id)).disabled:
            raise Unauthenticated("This account is disabled.")
        return account
    if people.has_admin(tx):
        raise Unauthenticated("This link has expired: the admin account already exists.")
    return None


class Passwords:
    def __init__(self, database: Database, secret: bytes) -> None:
        self._database = database
        self._argon2 = PasswordHash.recommended()
        self._tries = SharedThrottle(database, secret, 900, "Too many wrong passwords.")
        # Each hash takes 64 MiB, and anyone who can reach the port can ask for one.
        self._hashing = asyncio.Semaphore(2)

    async def redeem(self, token: str, name: str, password: str) -> str:
        """Use up a link to set a password, and return a cookie."""
        # Refuse a bad link before the slow hashing.
        await self._database.write(link_account, token)
        hashed = await self._hash_new(password)

        def redeem(tx: sa.Connection) -> str:
            account = link_account(tx, token) or people.add(tx, name, admin=True)
            tokens.revoke(tx, token)
            return _store_hash(tx, account.id, hashed)

        return await self._database.write(redeem)

    async def change(self, account: Account, current: str, new: str, address: str) -> str:
        """Sign the account out everywhere, and return a new cookie."""
        if not await self._check(account.name, current, address):
            raise Forbidden("The current password is wrong.")
        return await self._database.write(_store_hash, account.id, await self._hash_new(new))

    async def sign_in(self, name: str, password: str, address: str) -> str:
        """Check a name and password, and return a new cookie."""
        if account_id := await self._check(name, password, address):
            return await self._database.write(tokens.issue, "cookie", account_id)
        raise Unauthenticated("The name or the password is wrong, or the account is disabled.")

    async def _check(self, name: str, password: str, address: str) -> str | None:
        # Each try is counted before it is made, or a burst would all get through.
        limits = {
            f"from {address}": _TRIES_PER_ADDRESS,
            f"as {people.fold_name(name)}": _TRIES_PER_NAME,
        }
        for key, limit in limits.items():
            await self._tries.take(key, limit)
        account_id, hashed = await self._database.read(_id_and_hash, name)
        if hashed is None:
            await self._hash(password)  # An unknown name takes as long as a wrong password.
        elif await self._verify(password, hashed):
            for key, limit in limits.items():
                await self._tries.give_back(key, limit)
            return account_id
        return None

    async def _hash_new(self, password: str) -> str:
        if len(password) < MIN_LENGTH:
            raise Invalid(f"Choose a password of at least {MIN_LENGTH} characters.")
        return await self._hash(password)

    async def _hash(self, password: str) -> str:
        async with self._hashing:
            return await asyncio.to_thread(self._argon2.hash, _normalize(password))

    async def _verify(self, password: str, hashed: str) -> bool:
        async with self._hashing:
            return await asyncio.to_thread(self._argon2.verify, _normalize(password), hashed)


def _store_hash(tx: sa.Connection, account_id: str, hashed: str) -> str:
    people.change(tx, account_id, password_hash=hashed)
    tokens.revoke_all(tx, account_id, "cookie", "link")
    return tokens.issue(tx, "cookie", account_id)


def _normalize(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


def _id_and_hash(tx: sa.Connection, name: str) -> tuple[str | None, str | None]:
    if (account := people.find(tx, name)) and not account.disabled:
        query = sa.select(accounts.c.password_hash).where(accounts.c.id == account.id)
        return account.id, tx.scalar(query)
    return None, None
