"""Work that nobody waits for gives way to work that somebody does."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_LOOK_SECONDS = 0.2


class Precedence:
    def __init__(self) -> None:
        self._at_work: Counter[str] = Counter()
        self._arrivals: set[tuple[str, asyncio.Event]] = set()

    @contextmanager
    def foreground(self, model: str) -> Iterator[None]:
        self._at_work[model] += 1
        for _, arrival in (pair for pair in self._arrivals if pair[0] == model):
            arrival.set()
        try:
            yield
        finally:
            self._at_work[model] -= 1

    async def in_background(self, model: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Ask while the model is free. If someone comes, drop the request, and ask again later."""
        while True:
            while self._at_work[model]:  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_SECONDS)
            self._arrivals.add(mine := (model, asyncio.Event()))
            work, someone = asyncio.ensure_future(attempt()), asyncio.ensure_future(mine[1].wait())
            try:
                await asyncio.wait([work, someone], return_when=asyncio.FIRST_COMPLETED)
            finally:
                self._arrivals.discard(mine)
                work.cancel()
                someone.cancel()
            await asyncio.wait([work])
            if not work.cancelled():
                return work.result()
