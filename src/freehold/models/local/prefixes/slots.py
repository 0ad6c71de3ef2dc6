"""Give each request a slot of the engine, and restore its cached prefix there if there is one."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import aiohttp

from freehold.cluster.background import cancel_and_wait
from freehold.models.apis.probe import Probe
from freehold.models.local.prefixes.disk import PrefixSnapshot
from freehold.models.local.prefixes.opening import OWN_TEXT, Opening, Thread
from freehold.models.local.prefixes.tiers import EngineSlot, Tiers, thread_of

T = TypeVar("T")

# A quick tool call comes back within this, so a busy loop is not written to disk at every step.
_IDLE_SECONDS = 1.0
_TRANSFER_SECONDS = 120
_READ_SECONDS = 900
#: A request that arrives while an opening is being read waits for one step of about this long.
_STEP_SECONDS = 0.7
_LEAST_STEP = 8
#: The last tokens before a person's text can merge with that text, so they are not shared.
_UNSAFE_TOKENS = 2


class Slots:
    def __init__(
        self, tiers: Tiers, probe: Probe, namespace: str, links: Path, count: int, *, saves: bool
    ) -> None:
        """Without `saves`, no prefix is stored, and a slot is only emptied between people."""
        self._saves, self._is_closing = saves, False
        self._tiers, self._probe, self._namespace, self._links = tiers, probe, namespace, links
        #: The least recently used slot is first. Its lock is held for a request or a transfer.
        self._locks = {EngineSlot(number): asyncio.Lock() for number in range(count)}
        self._taken: set[EngineSlot] = set()
        self._free = asyncio.Semaphore(count)
        self._saving: dict[EngineSlot, asyncio.Task[None]] = {}
        #: Requests that hold or wait for a slot, and when the last one ended.
        self._requests, self._last_request = 0, 0.0
        self._warming: dict[Opening, asyncio.Task[None]] = {}
        self._one_warming = asyncio.Lock()
        #: Openings that were read, and that no tier had room for.
        self._too_large_to_keep: set[Opening] = set()
        tiers.slots |= {*self._locks}

    @asynccontextmanager
    async def holding(self, thread: Thread | None) -> AsyncIterator[int | None]:
        """Take a slot for a request. Yield its number, or None if the engine has only one."""
        self._requests += 1
        try:
            async with self._taking(thread) as slot:
                if not (thread and thread.id and thread == slot.resident):
                    await self._restore_for(slot, thread)
                try:
                    yield slot.number if len(self._locks) > 1 else None
                finally:
                    slot.unsaved = self._saves and bool(thread and thread.id)
                    self._saving[slot] = asyncio.create_task(self._save_when_idle(slot))
        finally:
            self._requests -= 1
            self._last_request = time.monotonic()
            if thread and thread.opening and thread.opening not in self._too_large_to_keep:
                self._begin_warming(thread.opening)

    async def warm(self, opening: Opening) -> None:
        """Read an opening while no request needs the engine. Cancelling ends only the wait."""
        if warming := self._begin_warming(opening):
            await asyncio.wait([warming])

    async def close(self, *, saving: bool) -> None:
        self._is_closing = True
        await cancel_and_wait(self._warming.values())
        for slot, lock in list(self._locks.items()):
            if saving and slot not in self._taken:
                async with lock:
                    await self._save(slot)
        for task in self._saving.values():
            task.cancel()
        self._tiers.slots -= {*self._locks}

    @asynccontextmanager
    async def _taking(self, thread: Thread | None) -> AsyncIterator[EngineSlot]:
        async with self._free:
            free = [slot for slot in self._locks if slot not in self._taken]
            slot = next((slot for slot in free if thread and slot.resident == thread), free[0])
            self._locks[slot] = self._locks.pop(slot)
            self._taken.add(slot)
            try:
                async with self._locks[slot]:
                    if saving := self._saving.pop(slot, None):
                        saving.cancel()  # It does not hold the lock, so it has not begun.
                    yield slot
            finally:
                self._taken.remove(slot)

    def _begin_warming(self, opening: Opening) -> asyncio.Task[None] | None:
        if self._saves and not self._is_closing and opening not in self._warming:
            self._warming[opening] = task = asyncio.create_task(self._warm(opening))
            task.add_done_callback(lambda _: self._warming.pop(opening))
        return self._warming.get(opening)

    async def _warm(self, opening: Opening) -> None:
        if await self._tiers.opening(self._namespace, opening):
            return
        async with self._one_warming:
            tokens, read, step = await self._tokens_of(opening), 0, _LEAST_STEP
            while read < len(tokens):
                while self._is_busy:  # noqa: ASYNC110
                    await asyncio.sleep(_IDLE_SECONDS / 4)
                # A request that begins with this opening may have read the rest of it.
                if await self._tiers.opening(self._namespace, opening):
                    return
                async with self._taking(thread_of(opening, whole=False)) as slot:
                    if not await _uninterrupted(self._resume(slot, opening)):
                        read = 0
                    read, began = min(read + step, len(tokens)), time.monotonic()
                    if not await self._read(slot, opening, tokens, read):
                        return
                pace = _STEP_SECONDS / max(time.monotonic() - began, _STEP_SECONDS / 2)
                step = max(_LEAST_STEP, int(step * pace))
        if not await self._tiers.opening(self._namespace, opening):
            self._too_large_to_keep.add(opening)

    @property
    def _is_busy(self) -> bool:
        return self._requests > 0 or time.monotonic() < self._last_request + _IDLE_SECONDS

    async def _tokens_of(self, opening: Opening) -> list[int]:
        with suppress(aiohttp.ClientError, TimeoutError):
            tokens = await self._probe.tokens_before(OWN_TEXT, opening.request.body)
            return tokens[:-_UNSAFE_TOKENS]
        return []

    async def _resume(self, slot: EngineSlot, opening: Opening) -> bool:
        """Put in the slot what has been read of an opening, and return whether there was any."""
        part = thread_of(opening, whole=False)
        if slot.resident == part:
            return True
        snapshot = self._tiers.in_memory(self._namespace, part)
        await self._save(slot)
        # A slot that cannot be emptied gets no resident, so that its state is never shared.
        slot.resident = part if await self._slot_action(slot, "erase") else None
        return snapshot is not None and await self._slot_action(slot, "restore", snapshot.path)

    async def _read(
        self, slot: EngineSlot, opening: Opening, tokens: list[int], count: int
    ) -> bool:
        """Evaluate the first tokens of an opening. If that is all of them, keep the state."""
        if slot.resident != thread_of(opening, whole=False):
            return False
        # The token that is sampled is never evaluated, so the state is that of the prompt alone.
        # A recurrent model needs that, as it cannot go back to an earlier token.
        body = {"prompt": tokens[:count], "n_predict": 1, "temperature": 0, "id_slot": slot.number}
        try:
            if await self._probe.ask("/completion", body, seconds=_READ_SECONDS) is None:
                return False
        except (aiohttp.ClientError, TimeoutError):
            return False
        slot.unsaved = True
        if count == len(tokens):
            slot.resident = thread_of(opening)
            await _uninterrupted(self._save(slot))
        return True

    async def _save_when_idle(self, slot: EngineSlot) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        async with self._locks[slot]:
            await self._save(slot)

    async def _restore_for(self, slot: EngineSlot, thread: Thread | None) -> None:
        """Restore the thread's own prefix, or else its opening, or else another of its owner's."""
        opening = thread.opening if thread and self._saves else None
        # Held from here, so that making room for the last prefix does not evict the next.
        state = await self._tiers.find(self._namespace, thread) if thread and thread.id else None
        if opening and not state:
            state = await self._tiers.opening(self._namespace, opening)
            if not state and (tokens := await self._tokens_of(opening)):
                # The request would have to read these tokens anyway. This way they are kept.
                await _uninterrupted(self._resume(slot, opening))
                if await self._read(slot, opening, tokens, len(tokens)):
                    slot.resident = thread
                    return
        await _uninterrupted(self._replace(slot, thread, state))

    async def _replace(
        self, slot: EngineSlot, thread: Thread | None, state: PrefixSnapshot | Path | None
    ) -> None:
        await self._save(slot)
        last, slot.resident = slot.resident, thread
        if thread and state is None:
            if last and last.owner == thread.owner:
                return
            # A person's chats begin alike, so another of theirs saves reading the instructions.
            state = self._tiers.latest_of(self._namespace, thread.owner)
        path = state.path if isinstance(state, PrefixSnapshot) else state
        # Left in place, someone else's prompt would show in how much of this one is cached.
        if not (path and await self._slot_action(slot, "restore", path)):
            await self._slot_action(slot, "erase")

    async def _save(self, slot: EngineSlot) -> None:
        thread, unsaved, slot.unsaved = slot.resident, slot.unsaved, False
        if thread and unsaved and slot in self._tiers.slots:
            snapshot = PrefixSnapshot()
            if await self._slot_action(slot, "save", snapshot.path):
                self._tiers.keep(self._namespace, thread, snapshot)

    async def _slot_action(self, slot: EngineSlot, action: str, file: Path | None = None) -> bool:
        link = self._links / str(slot.number)
        with suppress(aiohttp.ClientError, OSError):
            if file:
                # The engine opens only names in its own folder.
                self._links.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(file)
            path, body = f"/slots/{slot.number}?action={action}", {"filename": link.name}
            return await self._probe.ask(path, body, seconds=_TRANSFER_SECONDS) is not None
        return False


async def _uninterrupted(work: Coroutine[None, None, T]) -> T:
    """Put off a cancellation. The engine would go on with a transfer whose file was closed."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
