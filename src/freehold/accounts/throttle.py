"""Limits on how often something may be tried."""

import math
import time

from freehold.errors import TooMany

_MAX_KEYS = 50_000


class Throttle:
    """For each key, a bucket that refills in `seconds`."""

    def __init__(self, seconds: float, refusal: str) -> None:
        self._seconds = seconds
        self._refusal = refusal
        #: When each bucket will be full again, the least recently used first.
        self._full_at: dict[str, float] = {}

    def take(self, key: str, limit: int) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, now), now) + self._seconds / limit
        if (wait := math.ceil(full_at - now - self._seconds - 1e-6)) > 0:
            raise TooMany(f"{self._refusal.format(limit=limit)} Try again in {wait} s.", wait)
        self._full_at.pop(key, None)
        self._full_at[key] = full_at
        if len(self._full_at) > _MAX_KEYS:
            del self._full_at[next(iter(self._full_at))]

    def give_back(self, key: str, limit: int) -> None:
        if key in self._full_at:
            self._full_at[key] -= self._seconds / limit
