"""Cached prefixes in memory and on disk. All engines share them, and they outlive an engine."""

import asyncio
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from freehold.models.local.artifacts import usable_memory
from freehold.models.local.prefixes import sglang_pages
from freehold.models.local.prefixes.disk import DiskTier, PrefixSnapshot
from freehold.models.local.prefixes.opening import Opening, Thread
from freehold.settings.models import EngineSettings

_MAX_SNAPSHOTS = 64
_MAX_OPENINGS = 32
_OPENING = "opening-"
#: SGLang writes pages in the background, so some can land after their request has ended.
_LATE_PAGES_SECONDS = 2


def thread_of(opening: Opening, *, whole: bool = True) -> Thread:
    """Return the ownerless thread that caches an opening. A partly read one is not saved."""
    return Thread("", _OPENING + opening.digest, saved=whole)


@dataclass(eq=False)
class EngineSlot:
    number: int
    resident: Thread | None = None
    unsaved: bool = False


class Tiers:
    def __init__(self, home: Path, settings: EngineSettings) -> None:
        self._home = home
        self._deleting_late_pages: asyncio.TimerHandle | None = None
        self._disk = DiskTier(home, 0)
        self.resize(settings)
        #: The slots of the engines that are up.
        self.slots: set[EngineSlot] = set()
        #: The key is a namespace and a thread. The least recently used snapshot is first.
        self._memory: dict[tuple[str, Thread], PrefixSnapshot] = {}
        self._deleted: set[str] = set()
        # One thread, so that a chat's deletion comes after every write that was begun for it.
        self._writer = ThreadPoolExecutor(1, "prefixes")

    def resize(self, settings: EngineSettings) -> None:
        """Set the limits. A tier that is past its new one shrinks when it next stores a prefix."""
        memory = settings.memory_cache_mib
        self._memory_limit = min(usable_memory() // 8, 4 << 30) if memory is None else memory << 20
        self._disk.limit = settings.disk_cache_mib << 20

    def in_memory(self, namespace: str, thread: Thread) -> PrefixSnapshot | None:
        return self._memory.get((namespace, thread))

    def latest_of(self, namespace: str, owner: str) -> PrefixSnapshot | None:
        for (its_namespace, thread), snapshot in reversed(self._memory.items()):
            if its_namespace == namespace and thread.owner == owner:
                return snapshot
        return None

    async def find(self, namespace: str, thread: Thread) -> PrefixSnapshot | Path | None:
        if snapshot := self.in_memory(namespace, thread):
            return snapshot
        if not thread.saved:
            return None
        return await asyncio.wrap_future(self._writer.submit(self._disk.find, thread.id, namespace))

    async def opening(self, namespace: str, opening: Opening) -> PrefixSnapshot | None:
        """Find an opening in either tier, and count it as used in both."""
        thread = thread_of(opening)
        if snapshot := self.in_memory(namespace, thread):
            self._writer.submit(self._disk.touch, thread.id, namespace)
        else:
            loading = self._writer.submit(self._disk.load, thread.id, namespace)
            snapshot = await asyncio.wrap_future(loading)
        if snapshot:
            self._remember(namespace, thread, snapshot)
        return snapshot

    def keep(self, namespace: str, thread: Thread, snapshot: PrefixSnapshot) -> None:
        if thread.id in self._deleted:
            return
        self._remember(namespace, thread, snapshot)
        if thread.saved:
            self._writer.submit(self._disk.store, thread.id, namespace, snapshot)
        if thread.saved and thread.id.startswith(_OPENING):
            self._memory.pop((namespace, replace(thread, saved=False)), None)
            self._writer.submit(self._disk.prune, _OPENING, _MAX_OPENINGS)

    def _remember(self, namespace: str, thread: Thread, snapshot: PrefixSnapshot) -> None:
        self._memory.pop((namespace, thread), None)
        self._memory[namespace, thread] = snapshot
        while (
            sum(kept.size for kept in self._memory.values()) > self._memory_limit
            or len(self._memory) > _MAX_SNAPSHOTS
        ):
            del self._memory[next(iter(self._memory))]

    async def forget(self, chat_id: str, run_ids: Sequence[str] = ()) -> None:
        """Discard a deleted chat's prefixes for good, and those of its subagents' runs."""
        self._deleted |= {chat_id, *run_ids}
        await self.drop([chat_id])

    async def drop(self, chat_ids: Collection[str]) -> None:
        """Discard what is cached for these chats, which may go on."""
        gone = {*chat_ids, *self._deleted}
        self._memory = {key: kept for key, kept in self._memory.items() if key[1].id not in gone}
        for slot in self.slots:
            if slot.resident and slot.resident.id in gone:
                slot.unsaved = False
        for chat_id in chat_ids:
            await asyncio.wrap_future(self._writer.submit(self._disk.delete, chat_id))
        if chat_ids and sglang_pages.folder_of(self._home).exists():
            await self._delete_sglang_pages()

    async def _delete_sglang_pages(self) -> None:
        if self._deleting_late_pages:
            self._deleting_late_pages.cancel()
        self._deleting_late_pages = asyncio.get_running_loop().call_later(
            _LATE_PAGES_SECONDS, self._writer.submit, sglang_pages.delete_all, self._home
        )
        await asyncio.to_thread(sglang_pages.delete_all, self._home)

    def close(self) -> None:
        if self._deleting_late_pages:
            self._deleting_late_pages.cancel()
        self._writer.shutdown()
