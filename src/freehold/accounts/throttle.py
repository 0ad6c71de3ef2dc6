"""Limits on how often something may be tried."""

import hmac
import math
import time

import sqlalchemy as sa

from freehold.cluster import nodes
from freehold.cluster.tables import rates
from freehold.errors import FreeholdError, TooMany
from freehold.store.database import Database

_MAX_KEYS = 50_000


class Throttle:
    """A rate limit for one process. Each key has a token bucket that refills in `seconds`."""

    def __init__(self, seconds: float, refusal: str) -> None:
        self._seconds = seconds
        self._refusal = refusal
        #: When each bucket will be full again, the least recently used first.
        self._full_at: dict[str, float] = {}

    def take(self, key: str, limit: int) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, now), now) + self._seconds / limit
        self.require_room(full_at - now, limit)
        self._full_at.pop(key, None)
        self._full_at[key] = full_at
        if len(self._full_at) > _MAX_KEYS:
            del self._full_at[next(iter(self._full_at))]

    def give_back(self, key: str, limit: int) -> None:
        if key in self._full_at:
            self._full_at[key] -= self._seconds / limit

    def require_room(self, full_in: float, limit: int) -> None:
        if (wait := math.ceil(full_in - self._seconds - 1e-6)) > 0:
            raise TooMany(f"{self._refusal.format(limit=limit)} Try again in {wait} s.", wait)


class SharedThrottle:
    """A rate limit that all the processes of an installation share."""

    def __init__(self, database: Database, secret: bytes, seconds: float, refusal: str) -> None:
        self._database, self._secret, self._seconds = database, secret, seconds
        self._local = Throttle(seconds, refusal)

    async def take(self, key: str, limit: int) -> None:
        # Whoever is past the limit here is past it everywhere, and costs the database nothing.
        self._local.take(key, limit)
        if not self._database.is_sqlite:
            try:
                await self._database.write(self._take, key, limit)
            except FreeholdError:
                self._local.give_back(key, limit)
                raise

    async def give_back(self, key: str, limit: int) -> None:
        self._local.give_back(key, limit)
        if not self._database.is_sqlite:
            earlier = rates.c.full_at - self._seconds / limit
            change = rates.update().filter_by(key=self._hashed(key)).values(full_at=earlier)
            await self._database.write(lambda tx: tx.execute(change))

    def _hashed(self, key: str) -> str:
        """Return the key's HMAC, since people sometimes type their password as their name."""
        return hmac.digest(self._secret, key.encode(errors="replace"), "sha256").hex()

    def _take(self, tx: sa.Connection, key: str, limit: int) -> None:
        now, step = _seconds(tx), self._seconds / limit
        first = nodes.insert(tx, rates).values(key=self._hashed(key), full_at=now + step)
        later = {"full_at": sa.func.greatest(rates.c.full_at, now) + step}
        taking = first.on_conflict_do_update(index_elements=["key"], set_=later)
        full_in = tx.execute(taking.returning(rates.c.full_at - now)).scalar_one()
        self._local.require_room(full_in, limit)


def drop_full_buckets(tx: sa.Connection) -> None:
    tx.execute(rates.delete().where(rates.c.full_at < _seconds(tx)))


def _seconds(tx: sa.Connection) -> sa.ColumnElement[float]:
    return sa.cast(nodes.clock(tx), sa.Double) / 1000.0
