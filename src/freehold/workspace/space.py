"""Keep count of how much disk space each workspace and each person uses.

Counting a large tree is slow, so counts are kept in memory. A workspace cannot have grown by more
than the disk's free space has shrunk, and asking the disk costs almost nothing. So a large
workspace is counted again only if it may have come near a limit, or if its count is old.

An account is known by its name, and a workspace by its folder's name. Methods that are not
coroutines may block, unless they say otherwise.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from freehold.cluster.bus import Bus
from freehold.configuration.following import Current
from freehold.errors import DiskFull, TooLarge, Unavailable
from freehold.settings.upkeep import QuotaSettings
from freehold.store.disk import Disk, amount
from freehold.store.reserve import Reserve
from freehold.workspace.quotas import ASK_AN_ADMIN, Quotas, SpaceLimit
from freehold.workspace.sizes import ENTRY_BYTES, TreeSize, measure

#: The suffix of the evidence folder beside a task's workspace. The two are counted together.
EVIDENCE = ".+evidence"

#: A workspace with no more entries than this takes about a millisecond to count.
_FEW_ENTRIES = 100
#: A count stays fresh for this long per entry, which is about 200 times as long as counting takes.
_FRESH_SECONDS_PER_ENTRY = 0.001
_HOLDINGS_SECONDS = 60
_RECOUNT_WAIT_SECONDS = 0.5
_RESERVE_SECONDS = 5


@dataclass(frozen=True)
class Holdings:
    account_id: str = ""
    #: The ids after which its workspaces are named.
    ids: frozenset[str] = frozenset()
    library: int = 0
    #: How many bytes of `library` are on S3, and how many are still to be written to the disk.
    in_buckets: int = 0
    arriving: int = 0


@dataclass(frozen=True)
class Count:
    size: TreeSize
    made_at: float
    #: The value of `Space.consumed` when the count began.
    consumed: int

    @property
    def age(self) -> float:
        return time.monotonic() - self.made_at

    @property
    def is_old(self) -> bool:
        return self.age > self.size.entries * _FRESH_SECONDS_PER_ENTRY


@dataclass
class SpaceUsage:
    holdings: Holdings = Holdings()
    read_at: float | None = None
    counts: dict[str, Count] = field(default_factory=dict)
    recount: threading.Thread | None = None

    @property
    def workspaces(self) -> dict[str, int]:
        return {name: count.size.bytes for name, count in self.counts.copy().items()}

    @property
    def total(self) -> int:
        return self.holdings.library + sum(self.workspaces.values())


class Space:
    def __init__(
        self,
        home: Path,
        holdings_of: Callable[[str], Holdings],
        bus: Bus,
        quotas: Current[QuotaSettings],
    ) -> None:
        self.reserve, self._quotas = Reserve(home), quotas
        self.folder = home / "workspaces"
        #: The workspace of each running sandbox, by process id.
        self.sandboxes: dict[int, str] = {}
        #: The sum of every fall in the disk's free space that `disk` has seen.
        self.consumed = 0
        self._home, self._holdings_of, self._bus = home, holdings_of, bus
        self._usages: dict[str, SpaceUsage] = {}
        self._latest = Disk.of(self.folder)
        self._disk_lock = threading.Lock()
        bus.on("counted", self._on_peer_count)

    @property
    def quotas(self) -> Quotas:
        return Quotas(self._quotas())

    async def maintain_reserve(self) -> None:
        while True:
            await asyncio.to_thread(self.reserve.take)
            await asyncio.sleep(_RESERVE_SECONDS)

    async def wait_for_commands(self) -> bool:
        """Wait briefly for a command that filled the disk to stop. Return whether there is room."""
        for _ in range(100):
            if (has_room := Disk.of(self._home).spare > 0) or not self.sandboxes:
                break
            await asyncio.sleep(0.01)
        return has_room

    def disk(self) -> Disk:
        """Measure the workspaces' disk and update `consumed`. This does not block."""
        with self._disk_lock:
            before, now = self._latest, Disk.of(self.folder)
            self.consumed += max(0, before.free_bytes - now.free_bytes)
            inodes = max(0, before.free_inodes - now.free_inodes)
            self.consumed += inodes * max(ENTRY_BYTES, now.bytes_per_inode)
            self._latest = now
        return now

    def cached_usage(self, account: str) -> SpaceUsage:
        """Return the account's cached usage, however old it is. This does not block."""
        return self._usages.setdefault(account, SpaceUsage())

    def measure_usage(
        self, account: str, timeout: float | None = _RECOUNT_WAIT_SECONDS
    ) -> SpaceUsage:
        """Recount the account's usage. Counts that take longer than `timeout` arrive later."""
        usage = self.read_holdings(account)
        if usage.recount and timeout is None:
            usage.recount.join()  # It began too early to show the latest changes.
        if not (usage.recount and usage.recount.is_alive()):
            recount = threading.Thread(target=self._recount, args=[account], daemon=True)
            recount.start()
            usage.recount = recount
        usage.recount.join(timeout)
        return usage

    def recent_usage(self, account: str) -> SpaceUsage:
        """Return the account's usage, refreshed in the background. Only the first call waits."""
        usage = self.cached_usage(account)
        if usage.read_at is None:
            return self.measure_usage(account)
        if time.monotonic() - usage.read_at > _HOLDINGS_SECONDS:
            return self.measure_usage(account, timeout=0)
        return usage

    def read_holdings(self, account: str) -> SpaceUsage:
        usage = self.cached_usage(account)
        # While the database is down, the figures that were last read still apply.
        with suppress(Unavailable):
            usage.holdings, usage.read_at = self._holdings_of(account), time.monotonic()
        return usage

    def count(self, account: str, name: str) -> Count:
        self.disk()
        consumed, counts = self.consumed, self.cached_usage(account).counts
        running = [pid for pid, workspace in self.sandboxes.copy().items() if workspace == name]
        size = measure([self.folder / name, self.folder / f"{name}{EVIDENCE}"], running)
        if name not in counts or counts[name].size != size:
            self._bus.notify("counted", account, name, size.bytes, size.entries)
        counts[name] = count = Count(size, time.monotonic(), consumed)
        return count

    def workspace_limit(self, size: TreeSize, spare: int) -> SpaceLimit:
        """Return the limit of a workspace of this size. This does not block."""
        return self.quotas.of_workspace(size.bytes, self._taken_by(size), spare)

    def person_limit(self, usage: SpaceUsage, spare: int | None) -> SpaceLimit:
        """Return the limit of an account with this usage. This does not block."""
        holdings = usage.holdings
        taken = sum(self._taken_by(count.size) for count in usage.counts.copy().values())
        taken += holdings.library - holdings.in_buckets
        return self.quotas.of_person(holdings.account_id, usage.total, taken, spare)

    def require_library_room(self, account: str, on_disk: bool) -> None:
        """Raise if an upload does not fit. Insert its row first, so that parallel ones count."""

        def exceeded_limit(usage: SpaceUsage) -> SpaceLimit | None:
            spare = Disk.of(self._home / "library").spare - usage.holdings.arriving
            if on_disk and spare < 0:
                return SpaceLimit("disk", 0, spare)
            limit = self.person_limit(usage, spare if on_disk else None)
            return limit if limit.room < 0 else None

        self.recent_usage(account)
        if not exceeded_limit(self.read_holdings(account)):
            return
        if not (limit := exceeded_limit(self.measure_usage(account))):
            return
        if limit.kind == "disk":
            raise DiskFull(f"There is no room for this file. {limit.advice}")
        without = replace(limit, used=limit.used - self.cached_usage(account).holdings.arriving)
        if limit.used - without.used > limit.most:
            quota = amount(limit.most)
            raise TooLarge(f"The upload is over your whole quota of {quota}. {ASK_AN_ADMIN}")
        raise TooLarge(f"There is no room for this file. {without.advice}")

    def _taken_by(self, size: TreeSize) -> int:
        return max(size.bytes, size.entries * self._latest.bytes_per_inode)

    def _recount(self, account: str) -> None:
        usage = self.cached_usage(account)
        folders = (path.name.removesuffix(EVIDENCE) for path in self.folder.glob("*"))
        owned = {name for name in folders if name.partition(".")[0] in usage.holdings.ids}
        for name in usage.counts.copy().keys() - owned:
            if not (self.folder / name).exists():
                usage.counts.pop(name, None)
        for name in owned:
            if (count := usage.counts.get(name)) is None or count.is_old:
                self.count(account, name)

    def _on_peer_count(self, account: str, name: str, size: int, entries: int) -> None:
        count = Count(TreeSize(size, entries), time.monotonic(), self.consumed)
        self.cached_usage(account).counts[name] = count


@dataclass(frozen=True)
class WorkspaceMeter:
    space: Space
    account: str
    name: str

    @property
    def latest(self) -> Count:
        """The workspace's most recent count. This does not block."""
        counts = self.space.cached_usage(self.account).counts
        return counts.get(self.name) or Count(TreeSize(), made_at=0, consumed=0)

    @property
    def possible_growth(self) -> int:
        """The most that the workspace can have grown since it was counted. This does not block."""
        return self.space.consumed - self.latest.consumed

    def limit(self, uncounted: int = 0) -> SpaceLimit:
        """Return the limit with the least room, by the latest counts. This does not block."""
        space, spare = self.space, self.space.disk().spare
        if spare <= 0:
            return SpaceLimit("disk", 0, spare)
        size = self.latest.size
        limits = (
            space.workspace_limit(replace(size, bytes=size.bytes + uncounted), spare),
            space.person_limit(space.cached_usage(self.account), spare),
            SpaceLimit("disk", 0, spare),
        )
        return min(limits, key=lambda limit: limit.room)

    def count(self) -> Count:
        return self.space.count(self.account, self.name)

    def add(self, size: int) -> None:
        """Note bytes that Freehold itself has written. This does not block."""
        counts = self.space.cached_usage(self.account).counts
        if count := counts.get(self.name):
            grown = replace(count.size, bytes=max(0, count.size.bytes + size))
            counts[self.name] = replace(count, size=grown)

    def count_if_stale(self) -> None:
        """Count again if that is cheap, or if the workspace may have come near a limit."""
        limit, is_small = self.limit(), self.latest.size.entries <= _FEW_ENTRIES
        if is_small or limit.is_near or self.possible_growth > limit.room // 10:
            self.count()

    def current_limit(self, wanted: int = 0) -> SpaceLimit:
        """Return the tightest limit, recounting if that may decide whether `wanted` bytes fit."""
        self.space.recent_usage(self.account)
        self.count_if_stale()
        limit = self.limit()
        if limit.kind == "person" and (limit.is_near or limit.room < wanted):
            self.space.measure_usage(self.account)  # They may have deleted something elsewhere.
            return self.limit()
        return limit

    def require_room(self, size: int) -> None:
        if (limit := self.current_limit(size)).room < size:
            raise TooLarge(f"There is no room for {amount(size)} more. {limit.advice}")

    def require_room_for_checkout(self) -> None:
        """Raise if a repository that was just copied, whose size was unknown, filled the room."""
        if (limit := self.current_limit()).is_reached:
            raise TooLarge(f"There is no room for a copy of the repository. {limit.advice}")

    @contextmanager
    def running(self, pid: int) -> Iterator[None]:
        """While the block runs, files that this sandbox holds open are counted."""
        self.space.sandboxes[pid] = self.name
        try:
            yield
        finally:
            self.space.sandboxes.pop(pid, None)
