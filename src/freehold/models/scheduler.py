"""Decide whose call goes to a model next. Interactive calls come first, and people share alike."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from freehold.cluster.semaphore import ClusterSemaphore
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model

#: How long a slot is kept for an interactive run while its tools work.
_KEPT_SECONDS = 30


class Urgency(IntEnum):
    INTERACTIVE = 0
    BACKGROUND = 1
    #: It runs only while nobody else needs the model, and is dropped when someone does.
    SPARE = 2


class SlotRevoked(Exception):
    """The slot was given to more urgent work. The step can be done again."""


@dataclass(eq=False)
class Slot:
    model: Model
    owner: str
    #: The id of the top-level run, which its subagents share.
    family: str
    urgency: Urgency
    _granted: asyncio.Event = field(default_factory=asyncio.Event)
    _task: asyncio.Task[object] | None = None
    _dropped: bool = False
    #: It also holds the semaphore that all processes share.
    _begun: bool = False


class ModelScheduler:
    def __init__(self, host_limit: Callable[[], int | None], semaphore: ClusterSemaphore) -> None:
        self._host_limit, self._semaphore = host_limit, semaphore
        #: In order of arrival.
        self._waiting: list[Slot] = []
        self._working: list[Slot] = []
        self._kept: dict[str, tuple[Slot, asyncio.TimerHandle]] = {}
        self._last_served: dict[str, int] = {}
        self._count = itertools.count(1)

    def load(self, model: Model) -> tuple[int, int]:
        """Return how many calls to the model are in flight, and how many wait."""
        working = sum(slot.model is model for slot in self._working)
        return working, sum(slot.model is model for slot in self._waiting)

    @asynccontextmanager
    async def holding(self, slot: Slot) -> AsyncIterator[None]:
        """Wait for the slot, and hold it for the block. Raise `SlotRevoked` if it is taken away."""
        self._waiting.append(slot)
        slot._task = task = asyncio.current_task()
        assert task
        try:
            self.review()
            await slot._granted.wait()
            # Each process has engines of its own, while an endpoint is the same for all.
            limit = slot.model.parallel if isinstance(slot.model.source, Endpoint) else None
            async with self._semaphore.at(f"model {slot.model.name}", limit, slot.urgency):
                slot._begun = True
                yield
        except asyncio.CancelledError:
            if slot._dropped and not task.uncancel():
                raise SlotRevoked from None
            raise
        finally:
            (self._working if slot in self._working else self._waiting).remove(slot)
            if slot.urgency is Urgency.INTERACTIVE:
                self._keep(slot, _KEPT_SECONDS)
            self.review()

    def yield_to_urgent_work(self) -> None:
        """Raise `SlotRevoked` if more urgent work waits. Call it before each request of a step."""
        mine = next(slot for slot in self._working if slot._task is asyncio.current_task())
        if urgent := [slot for slot in self._waiting if slot.urgency < mine.urgency]:
            others, limit = [slot for slot in self._working if slot is not mine], self._host_limit()
            if any(self._has_room(slot, others, limit) for slot in urgent):
                raise SlotRevoked

    def leave(self, family: str, after: float = 0) -> None:
        """Free the slot that is kept for a run and its subagents, now or after some seconds."""
        if family in self._kept:
            self._keep(self._kept[family][0], after)
            self.review()

    def drop(self, condition: Callable[[Slot], bool]) -> None:
        """Revoke these slots, but not those of paid calls in flight, which would be paid twice."""
        free = (slot for slot in self._working if slot.model.price is None or not slot._begun)
        for slot in filter(condition, [*self._waiting, *free]):
            if slot._task and not slot._dropped:
                slot._dropped = True
                slot._task.cancel()

    def review(self) -> None:
        """Give out the slots that are free, and revoke those that hold up more urgent work."""
        limit = self._host_limit() if self._waiting else None
        while ready := [
            slot for slot in self._waiting if self._has_room(slot, self._working, limit)
        ]:
            slot = min(ready, key=self._rank)
            self._waiting.remove(slot)
            self._working.append(slot)
            self._last_served[slot.owner] = next(self._count)
            slot._granted.set()
        self.drop(self._blocks_urgent_work)
        others = [s for s in (*self._waiting, *self._working) if s.urgency is not Urgency.SPARE]
        self.drop(
            lambda slot: (
                slot.urgency is Urgency.SPARE
                and slot._granted.is_set()
                and any(_compete(slot, other) for other in others)
            )
        )

    def _blocks_urgent_work(self, slot: Slot) -> bool:
        """Return whether it waits for other processes' calls, ahead of a more urgent call."""
        stalled = self._semaphore.node.bus.peers and slot._granted.is_set() and not slot._begun
        rivals = (other for other in self._waiting if other.model is slot.model)
        return bool(stalled) and any(other.urgency < slot.urgency for other in rivals)

    def _rank(self, slot: Slot) -> tuple[int, int, int]:
        has = sum(s.owner == slot.owner and s.model is slot.model for s in self._working)
        return slot.urgency, has, self._last_served.get(slot.owner, 0)

    def _has_room(self, slot: Slot, working: list[Slot], host_limit: int | None) -> bool:
        ahead, model = list(working), slot.model
        if slot.urgency is not Urgency.INTERACTIVE:
            at_work = {other.family for other in ahead}
            ahead += [kept for family, (kept, _) in self._kept.items() if family not in at_work]
        if slot.urgency is Urgency.SPARE:
            others = (s for s in (*ahead, *self._waiting) if s.urgency is not Urgency.SPARE)
            if any(_compete(slot, other) for other in others):
                return False
        if model.parallel and sum(other.model is model for other in ahead) >= model.parallel:
            return False
        here = (other.model.is_on_this_machine for other in ahead)
        return not (host_limit and model.is_on_this_machine and sum(here) >= host_limit)

    def _keep(self, slot: Slot, seconds: float) -> None:
        if kept := self._kept.pop(slot.family, None):
            kept[1].cancel()
        if seconds:
            timer = asyncio.get_running_loop().call_later(seconds, self.leave, slot.family)
            self._kept[slot.family] = slot, timer


def _compete(one: Slot, other: Slot) -> bool:
    here = one.model.is_on_this_machine and other.model.is_on_this_machine
    return here or (one.model is other.model and one.model.location == "local")
