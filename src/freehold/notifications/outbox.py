"""The one loop that sends stored messages: notifications to people, and tasks' return events.

A message is a row that commits with whatever it reports. It is claimed as `sending` before it
leaves, so after a crash it is `uncertain`, and is sent again only where that does no harm.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

import sqlalchemy as sa

from freehold.cluster.background import cancel_and_wait
from freehold.errors import FreeholdError, Unanswered, Unavailable
from freehold.notifications.channels.base import RetryLater, Unreachable
from freehold.store.schema import Row, now
from freehold.times.poller import Poller
from freehold.vault import Vault

#: This sends one message, and returns or raises as `Channel.send` does.
Send = Callable[[], Awaitable[str]]

UNSENT = ("pending", "sending")

_DATABASE_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class OutboxSender(ABC):
    """Sends a table's rows. Each queue sends one at a time, and no queue waits for another."""

    #: The table has `id`, `status`, `attempts` and `detail`. It also needs `due_at`, unless
    #: every failure that is worth a retry is `Unreachable`.
    table: ClassVar[sa.Table]
    #: These are the pauses between attempts. The last one repeats.
    retry_seconds: ClassVar[tuple[int, ...]]
    #: This part of a long reason is stored.
    kept_detail: ClassVar[slice] = slice(300)

    def __init__(self, vault: Vault, poller: Poller) -> None:
        self.vault, self.poller = vault, poller
        self._sending: dict[str, asyncio.Task[None]] = {}
        #: Each of these queues sends nothing until that time on the monotonic clock.
        self._paused_until: dict[str, float] = {}

    @abstractmethod
    def next_rows(self, tx: sa.Connection) -> dict[str, Row]:
        """Return each queue's next unsent row, which must also have `output` and `due_at`."""

    @abstractmethod
    def prepare(self, tx: sa.Connection, row: Row) -> Send | None:
        """Return the function that sends the row, or None if it is no longer needed."""

    @abstractmethod
    def should_give_up(self, row: Row) -> bool: ...

    def is_repeatable(self, row: Row) -> bool:
        return False

    async def run_forever(self, before_poll: Callable[[], None] | None = None) -> None:
        """Send rows as they fall due. Only one process at a time may run this."""
        try:
            await self.poller.run_forever(self._poll, before_poll)
        finally:
            # A message under way gets a moment to finish, so that it need not become uncertain.
            if tasks := list(self._sending.values()):
                await asyncio.wait(tasks, timeout=2)
                await cancel_and_wait(tasks)

    async def _poll(self) -> int | None:
        # This is noted before the read. Otherwise a row that was read as `sending` and has been
        # sent since would be taken for one that a crash left behind.
        busy = set(self._sending)
        rows = await self.vault.database.read(self.next_rows)
        moment = time.monotonic()
        self._paused_until = {q: until for q, until in self._paused_until.items() if until > moment}
        later = []
        for queue, row in rows.items():
            if queue in busy:
                continue
            if queue in self._paused_until:
                later.append(now() + int((self._paused_until[queue] - moment) * 1000) + 1)
            elif row.due_at > now():
                later.append(row.due_at)
            else:
                self._sending[queue] = asyncio.create_task(self._deliver(queue, row))
        return min(later, default=None)

    async def _deliver(self, queue: str, row: Row) -> None:
        try:
            if row.status == "sending" and not self.is_repeatable(row):
                await self._record(row, "uncertain", "Freehold stopped while it was being sent.")
            else:
                await self._attempt(queue, row)
        except Exception:
            log.exception("The outbox met an internal error; see freehold.log.")
            self._pause(queue, _DATABASE_RETRY_SECONDS)
        finally:
            del self._sending[queue]
            self.poller.wake()

    async def _attempt(self, queue: str, row: Row) -> None:
        try:
            if send := await self.vault.database.write(self._claim, row):
                await self._record(row, "sent", await send())
        except Unavailable:
            self._pause(queue, _DATABASE_RETRY_SECONDS)
        except Unanswered as error:
            if self.is_repeatable(row):
                await self._postpone(queue, row, RetryLater(str(error)))
            else:
                await self._record(row, "uncertain", str(error))
        except RetryLater as error:
            await self._postpone(queue, row, error)
        except FreeholdError as error:
            await self._record(row, "failed", str(error))
        except Exception:
            # One message that cannot be made must not hold up those behind it.
            log.exception("A message to %s met an internal error; see freehold.log.", row.output)
            await self._record(row, "failed", "Freehold met an internal error.")

    def _claim(self, tx: sa.Connection, row: Row) -> Send | None:
        unchanged = self.table.update().filter_by(id=row.id, status=row.status)
        if (send := self.prepare(tx, row)) is None:
            tx.execute(unchanged.values(status="dropped", detail=""))
            return None
        claimed = tx.execute(unchanged.values(status="sending", attempts=row.attempts + 1))
        return send if claimed.rowcount else None

    async def _postpone(self, queue: str, row: Row, error: RetryLater) -> None:
        if self.should_give_up(row):
            await self._record(row, "failed", str(error))
            return
        usual = self.retry_seconds[min(row.attempts, len(self.retry_seconds) - 1)]
        seconds = min(error.seconds or usual, 3600)
        if error.seconds or isinstance(error, Unreachable):
            self._pause(queue, seconds)  # The whole queue waits, and so keeps its order.
            await self._record(row, "pending", str(error))
        else:
            await self._record(row, "pending", str(error), due_at=now() + int(seconds * 1000))

    def _pause(self, queue: str, seconds: float) -> None:
        self._paused_until[queue] = time.monotonic() + seconds

    async def _record(self, row: Row, status: str, detail: str, **more: Any) -> None:
        """Store an outcome. If the database is down, wait for it, so that nothing is lost."""
        detail = self.vault.mask(" ".join(detail.replace("\0", "").split()), "")[self.kept_detail]
        if status in ("failed", "uncertain"):
            log.warning("A message to the output %s is %s. %s", row.output, status, detail)
        change = self.table.update().filter_by(id=row.id)
        values = {"status": status, "detail": detail, **more}
        while True:
            try:
                await self.vault.database.write(lambda tx: tx.execute(change, values))
                return
            except Unavailable:
                await asyncio.sleep(_DATABASE_RETRY_SECONDS)
