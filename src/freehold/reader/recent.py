"""Cache the results of recent work on files for a few minutes."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_KEPT_SECONDS = 300


async def digest_of(content: bytes) -> bytes:
    return await asyncio.to_thread(lambda: hashlib.sha256(content).digest())


class Recent(Generic[T]):
    """A cache whose values leave by a timer, and the oldest first if they weigh more than `limit`.

    A cache that expires values only when it is next used would keep an erased file's text in
    memory, and an unfinished parser's process alive, for as long as nobody reads another file.
    """

    def __init__(
        self,
        limit: int,
        weight_of: Callable[[T], int] = lambda value: 1,
        on_drop: Callable[[T], None] = lambda value: None,
    ) -> None:
        self._limit, self._weight_of, self._on_drop = limit, weight_of, on_drop
        self._kept: dict[object, tuple[T, asyncio.TimerHandle]] = {}

    def get(self, key: object) -> T | None:
        return self._kept[key][0] if key in self._kept else None

    def take(self, key: object) -> T | None:
        """Remove a value and hand it over, without calling `on_drop`."""
        if key not in self._kept:
            return None
        value, timer = self._kept.pop(key)
        timer.cancel()
        return value

    def keep(self, key: object, value: T) -> None:
        self._drop(key)
        timer = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop, key)
        self._kept[key] = value, timer
        while sum(self._weight_of(kept) for kept, _ in self._kept.values()) > self._limit:
            self._drop(next(iter(self._kept)))

    def clear(self) -> None:
        for key in list(self._kept):
            self._drop(key)

    def _drop(self, key: object) -> None:
        if (value := self.take(key)) is not None:
            self._on_drop(value)
