"""Send what is in the outbox, one message at a time to each service."""

import asyncio
import logging
import time
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.accounts.throttle import Throttle
from freehold.automation.inbox import items
from freehold.automation.messages import Messages
from freehold.automation.outbox import SENDER, THREAD, Outbox
from freehold.automation.tables import outbox as table
from freehold.errors import FreeholdError, NotFound, Unanswered, Unavailable
from freehold.home import located
from freehold.notifications.channels.apprise import Apprise
from freehold.notifications.channels.notes import Notes
from freehold.notifications.channels.ntfy import Ntfy, new_pace
from freehold.notifications.channels.output import Message, Output, RetryLater, Unreachable
from freehold.notifications.channels.zulip import Bot, Zulip
from freehold.settings import Settings
from freehold.settings.automation import OutputSettings
from freehold.store.schema import Row, made_at, now
from freehold.vault import Vault

RETRY_SECONDS = (5, 15, 60, 300)
GIVE_UP_DAYS = 30

#: Age alone gives no message up, since the clock may be wrong or Freehold may have been off.
_LEAST_ATTEMPTS = 15

log = logging.getLogger(__name__)


def output_of(
    home: Path, name: str, settings: OutputSettings, vault: Vault, pace: Throttle | None = None
) -> Output:
    """Any but Zulip, where it depends on whose message it is."""
    if settings.address:
        return Apprise(name, settings.address, vault)
    return (
        Notes(located(home, settings.path))
        if settings.path
        else Ntfy(name, settings, vault, pace or new_pace())
    )


class Courier:
    def __init__(
        self, home: Path, settings: Settings, vault: Vault, outbox: Outbox, messages: Messages
    ) -> None:
        self.bot = Bot(settings.zulip, vault) if settings.zulip else None
        self._vault = vault
        self._database = vault.database
        self._outbox = outbox
        self._messages = messages
        pace = new_pace()
        self._outputs = {
            name: output_of(home, name, output, vault, pace)
            for name, output in settings.outputs.items()
            if output.service != "zulip"
        }
        #: For each line, when its service will take a message again, on the monotonic clock.
        self._held_until: dict[str, float] = {}

    async def look(self, line: str) -> int | None:
        """Send the line's next message."""
        if (seconds := self._held_until.get(line, 0) - time.monotonic()) > 0:
            return now() + int(seconds * 1000) + 1
        row = await self._database.read(self._next, line)
        if row is None or row.due_at > now():
            return int(row.due_at) if row else None
        if row.status == "sending" and not self._is_repeatable(row):
            await self._note(row, "uncertain", "Freehold stopped while it was being sent.")
        else:
            # A shutdown gives it a moment, or it would be uncertain for no good reason.
            sending = asyncio.create_task(self._try(line, row))
            try:
                await asyncio.shield(sending)
            except asyncio.CancelledError:
                await asyncio.wait([sending], timeout=2)
                sending.cancel()
                raise
        return 0

    async def _try(self, line: str, row: Row) -> None:
        try:
            if (ready := await self._database.write(self._take, row)) is None:
                return await self._note(row, "dropped", "")
            await self._note(row, "sent", await ready[0].send(ready[1]))
        except Unavailable:
            raise
        except Unanswered as error:
            if self._is_repeatable(row):
                return await self._put_off(line, row, RetryLater(str(error)))
            await self._note(row, "uncertain", str(error))
        except RetryLater as error:
            await self._put_off(line, row, error)
        except FreeholdError as error:
            await self._note(row, "failed", str(error))
        except Exception:
            # One message that cannot be made must not hold up those behind it.
            log.exception("A message to %s met an internal error; see freehold.log.", row.output)
            await self._note(row, "failed", "Freehold met an internal error.")
        return None

    async def _put_off(self, line: str, row: Row, error: RetryLater) -> None:
        is_old = now() - made_at(row.id) > GIVE_UP_DAYS * 86_400_000
        if is_old and row.attempts >= _LEAST_ATTEMPTS:
            return await self._note(row, "failed", str(error))
        seconds = min(
            error.seconds or RETRY_SECONDS[min(row.attempts, len(RETRY_SECONDS) - 1)], 3600
        )
        due_at = now() + int(seconds * 1000)
        if error.seconds or isinstance(error, Unreachable):  # The messages keep their order.
            self._held_until[line], due_at = time.monotonic() + seconds, row.due_at
        return await self._note(row, "pending", str(error), due_at=due_at)

    async def _note(self, row: Row, status: str, detail: str, **more: int) -> None:
        detail = self._vault.mask(" ".join(detail.replace("\0", "").split()), "")[:300]
        if status in ("failed", "uncertain"):
            log.warning("A message to the output %s is %s. %s", row.output, status, detail)
        change = table.update().filter_by(id=row.id).values(status=status, detail=detail, **more)
        await self._database.write(lambda tx: tx.execute(change))

    def _is_repeatable(self, row: Row) -> bool:
        return row.output in self._outputs and self._outputs[row.output].repeatable

    def _next(self, tx: sa.Connection, line: str) -> Row | None:
        """Of those that are due, a decision comes first. With none due, the one that is next."""
        names = [name for name in self._outputs if self._outbox.line_of(name) == line]
        mine = table.c.output.in_(names) if names else table.c.output.not_in(self._outputs)
        query = sa.select(table).where(table.c.status.in_(["pending", "sending"]), mine)
        wait = sa.case((table.c.due_at > now(), table.c.due_at), else_=0)
        return tx.execute(
            query.order_by(wait, table.c.kind != "decision", table.c.id).limit(1)
        ).first()

    def _take(self, tx: sa.Connection, row: Row) -> tuple[Output, Message] | None:
        owner = people.get(tx, row.owner_id)
        try:
            message = None if owner.disabled else self._messages.of(tx, owner, row)
        except NotFound:
            return None
        taking = table.update().filter_by(id=row.id, status=row.status)
        if (
            not message
            or not tx.execute(taking.values(status="sending", attempts=row.attempts + 1)).rowcount
        ):
            return None
        return self._output(tx, owner, row), message

    def _output(self, tx: sa.Connection, owner: Account, row: Row) -> Output:
        if row.output in (THREAD, SENDER) and self.bot and (item := items.row_of(tx, row.item_id)):
            if row.output == SENDER:
                return Zulip(self.bot, [item.reply["sender"]])
            return Zulip(
                self.bot, item.reply.get("users") or item.reply["stream"], item.reply.get("topic")
            )
        self._outbox.require(owner, [row.output])
        settings = self._outbox.outputs[row.output]
        if settings.service == "zulip" and self.bot:
            return Zulip(self.bot, settings.channel or [self.bot.user_of(owner)], settings.topic)
        return self._outputs[row.output]
