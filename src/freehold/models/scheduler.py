"""Whose call goes to a model next. Someone who waits comes first, and people share alike."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from freehold.cluster.semaphore import ClusterSemaphore
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model

#: How long a place is kept for an interactive run while its tools work.
_KEPT_SECONDS = 30


class Urgency(IntEnum):
    INTERACTIVE = 0
    BACKGROUND = 1
    #: It runs only while nobody else needs the model, and is dropped when someone does.
    SPARE = 2


class SlotRevoked(Exception):
    """The turn was taken away. The work can be done again."""


@dataclass(eq=False)
class Slot:
    model: Model
    owner: str
    #: A run, with its subagents.
    family: str
    urgency: Urgency
    _given: asyncio.Event = field(default_factory=asyncio.Event)
    _task: asyncio.Task[object] | None = None
    _dropped: bool = False
    #: It has a place among the other processes' calls too.
    _begun: bool = False


class ModelScheduler:
    def __init__(self, host_limit: Callable[[], int | None], turns: ClusterSemaphore) -> None:
        self._host_limit, self._turns = host_limit, turns
        #: In order of arrival.
        self._waiting: list[Slot] = []
        self._working: list[Slot] = []
        self._kept: dict[str, tuple[Slot, asyncio.TimerHandle]] = {}
        self._last_served: dict[str, int] = {}
        self._count = itertools.count(1)

    def load(self, model: Model) -> tuple[int, int]:
        """Calls in flight, and calls that wait."""
        working, waiting = (
            sum(t.model is model for t in ts) for ts in (self._working, self._waiting)
        )
        return working, waiting

    @asynccontextmanager
    async def holding(self, turn: Slot) -> AsyncIterator[None]:
        """Wait for the slot, and hold it for the block. Raise `SlotRevoked` if it is taken away."""
        self._waiting.append(turn)
        turn._task = task = asyncio.current_task()
        assert task
        try:
            self.review()
            await turn._given.wait()
            # Each process has engines of its own, while an endpoint is the same for all.
            limit = turn.model.parallel if isinstance(turn.model.source, Endpoint) else None
            async with self._turns.at(f"model {turn.model.name}", limit, turn.urgency):
                turn._begun = True
                yield
        except asyncio.CancelledError:
            if turn._dropped and not task.uncancel():
                raise SlotRevoked from None
            raise
        finally:
            (self._working if turn in self._working else self._waiting).remove(turn)
            if turn.urgency is Urgency.INTERACTIVE:
                self._keep(turn, _KEPT_SECONDS)
            self.review()

    def give_way(self) -> None:
        """Call before each request. A turn can make several, and others must not wait for all."""
        mine = next(turn for turn in self._working if turn._task is asyncio.current_task())
        if urgent := [turn for turn in self._waiting if turn.urgency < mine.urgency]:
            others, limit = [turn for turn in self._working if turn is not mine], self._host_limit()
            if any(self._has_room(turn, others, limit) for turn in urgent):
                raise SlotRevoked

    def leave(self, family: str, after: float = 0) -> None:
        """The run will ask nothing more. With `after`, another of its family soon may."""
        if family in self._kept:
            self._keep(self._kept[family][0], after)
            self.review()

    def drop(self, doomed: Callable[[Slot], bool]) -> None:
        """A paid call in flight is left to finish. Cut off, it would be paid for twice."""
        free = (turn for turn in self._working if turn.model.price is None or not turn._begun)
        for turn in filter(doomed, [*self._waiting, *free]):
            if turn._task and not turn._dropped:
                turn._dropped = True
                turn._task.cancel()

    def review(self) -> None:
        """Give out the places that are free."""
        limit = self._host_limit() if self._waiting else None
        while ready := [
            turn for turn in self._waiting if self._has_room(turn, self._working, limit)
        ]:
            turn = min(ready, key=self._rank)
            self._waiting.remove(turn)
            self._working.append(turn)
            self._last_served[turn.owner] = next(self._count)
            turn._given.set()
        self.drop(self._is_in_the_way)
        others = [t for t in (*self._waiting, *self._working) if t.urgency is not Urgency.SPARE]
        self.drop(
            lambda turn: (
                turn.urgency is Urgency.SPARE
                and turn._given.is_set()
                and any(_compete(turn, other) for other in others)
            )
        )

    def _is_in_the_way(self, turn: Slot) -> bool:
        """It waits for other processes' calls, and keeps a more urgent one from doing so."""
        stalled = self._turns.node.bus.peers and turn._given.is_set() and not turn._begun
        rivals = (other for other in self._waiting if other.model is turn.model)
        return bool(stalled) and any(other.urgency < turn.urgency for other in rivals)

    def _rank(self, turn: Slot) -> tuple[int, int, int]:
        has = sum(t.owner == turn.owner and t.model is turn.model for t in self._working)
        return turn.urgency, has, self._last_served.get(turn.owner, 0)

    def _has_room(self, turn: Slot, working: list[Slot], host_limit: int | None) -> bool:
        ahead, model = list(working), turn.model
        if turn.urgency is not Urgency.INTERACTIVE:
            at_work = {other.family for other in ahead}
            ahead += [kept for family, (kept, _) in self._kept.items() if family not in at_work]
        if turn.urgency is Urgency.SPARE:
            others = (t for t in (*ahead, *self._waiting) if t.urgency is not Urgency.SPARE)
            if any(_compete(turn, other) for other in others):
                return False
        if model.parallel and sum(other.model is model for other in ahead) >= model.parallel:
            return False
        here = (other.model.is_on_this_machine for other in ahead)
        return not (host_limit and model.is_on_this_machine and sum(here) >= host_limit)

    def _keep(self, turn: Slot, seconds: float) -> None:
        if kept := self._kept.pop(turn.family, None):
            kept[1].cancel()
        if seconds:
            timer = asyncio.get_running_loop().call_later(seconds, self.leave, turn.family)
            self._kept[turn.family] = turn, timer


def _compete(one: Slot, other: Slot) -> bool:
    here = one.model.is_on_this_machine and other.model.is_on_this_machine
    return here or (one.model is other.model and one.model.location == "local")
