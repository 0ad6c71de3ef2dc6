"""Send the notifications in the outbox, one at a time to each server."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import sqlalchemy as sa

from freehold.accounts import people
from freehold.automation import tables
from freehold.automation.inbox import items
from freehold.automation.messages import MessageComposer
from freehold.automation.outbox import Outbox, conversation_output, sender_output
from freehold.configuration.following import Current
from freehold.errors import NotFound
from freehold.notifications.channels.base import Channel, ChatChannel, Output
from freehold.notifications.outbox import UNSENT, OutboxSender, Send
from freehold.settings.channels import CHAT_SERVICES
from freehold.store.schema import DAY_MS, Row, made_at, now
from freehold.vault import Vault

GIVE_UP_DAYS = 30

#: A message is never given up for its age alone, since the clock may be wrong or Freehold may
#: have been off.
_MIN_ATTEMPTS = 15
#: This maps the output names that stand for replies to their chat services.
_REPLIES = {name(s): s for s in CHAT_SERVICES for name in (conversation_output, sender_output)}


class NotificationSender(OutboxSender):
    table = tables.outbox
    retry_seconds = (5, 15, 60, 300)

    def __init__(
        self,
        vault: Vault,
        outbox: Outbox,
        channels: Current[Mapping[str, Channel]],
        composer: MessageComposer,
    ) -> None:
        super().__init__(vault, outbox.poller)
        self._outbox, self._channels, self._composer = outbox, channels, composer

    def next_rows(self, tx: sa.Connection) -> dict[str, Row]:
        """Return each queue's next row. Among those that are due, decisions come first."""
        column, outputs = self.table.c, defaultdict[str, list[str]](list)
        unsent = sa.select(column.output).where(column.status.in_(UNSENT)).distinct()
        for name in tx.scalars(unsent):
            outputs[self._queue_of(name)].append(name)
        wait = sa.case((column.due_at > now(), column.due_at), else_=0)
        query = sa.select(self.table).where(column.status.in_(UNSENT)).limit(1)
        query = query.order_by(wait, column.kind != "decision", column.id)
        return {
            queue: row
            for queue, names in outputs.items()
            if (row := tx.execute(query.where(column.output.in_(names))).first())
        }

    def prepare(self, tx: sa.Connection, row: Row) -> Send | None:
        owner = people.get(tx, row.owner_id)
        try:
            message = None if owner.disabled else self._composer.compose(tx, owner, row)
        except NotFound:
            return None
        if message is None:
            return None
        chat = self._channels().get(_REPLIES.get(row.output, ""))
        if isinstance(chat, ChatChannel) and (item := items.row_of(tx, row.item_id)):
            privately = row.output == sender_output(item.way)
            return partial(chat.reply, item.reply, message, privately=privately)
        self._outbox.require(owner, [row.output])
        output = Output(row.output, self._outbox.outputs[row.output], owner)
        return partial(self._channels()[output.settings.service].send, output, message)

    def should_give_up(self, row: Row) -> bool:
        is_old = now() - made_at(row.id) > GIVE_UP_DAYS * DAY_MS
        return is_old and row.attempts >= _MIN_ATTEMPTS

    def is_repeatable(self, row: Row) -> bool:
        output = self._outbox.outputs.get(row.output)
        return output is not None and self._channels()[output.service].repeatable

    def _queue_of(self, name: str) -> str:
        """Return the name of an output's queue. Outputs on one server share a queue.

        The server's rate limit is for all of them together. ntfy can also mistake a request with
        a key for one without, if both come at once.
        """
        output = self._outbox.outputs.get(name)
        service = output.service if output else _REPLIES.get(name, "")
        if service in CHAT_SERVICES:
            return conversation_output(service)
        return output.url if output and output.url else name
