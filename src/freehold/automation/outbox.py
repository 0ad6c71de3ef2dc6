"""Decide which outputs get which notification, and queue it in the transaction that causes it."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.automation import tables
from freehold.automation.tables import outbox
from freehold.configuration.following import Current
from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger.events import Event, Json
from freehold.notifications.channels.base import is_direct
from freehold.runs.tables import runs
from freehold.settings import Settings
from freehold.settings.channels import CHANNELS, OutputSettings
from freehold.store.database import after_commit
from freehold.store.schema import Page, Row, new_id, page_of_rows, time_of
from freehold.times.poller import Poller

Kind = Literal["report", "failure", "decision", "notice"]
#: An `uncertain` message may have arrived. A `dropped` one was no longer needed.
Status = Literal["pending", "sending", "sent", "failed", "uncertain", "dropped"]


class Delivery(BaseModel):
    id: str
    output: str
    item_id: str | None
    kind: Kind
    status: Status
    attempts: int
    detail: str
    created_at: datetime


def deliveries(
    tx: sa.Connection, /, owner_id: str, cursor: str | None, limit: int, **only: str
) -> Page[Delivery]:
    def convert(row: Row) -> Delivery:
        return Delivery(**row._asdict(), created_at=time_of(row.id))

    query = sa.select(outbox).filter_by(owner_id=owner_id, **only)
    return page_of_rows(tx, query, cursor, limit, convert)


def is_owner(output: OutputSettings, account: Account) -> bool:
    return people.fold_name(output.owner or "") == account.name


def conversation_output(service: str) -> str:
    """Return the output name that stands for the conversation from which an item came."""
    return f"{CHANNELS[service].title} conversation"


def sender_output(service: str) -> str:
    """Return the output name that stands for a direct message to the person who sent an item."""
    return f"{CHANNELS[service].title} sender"


class Outbox:
    def __init__(self, settings: Current[Settings]) -> None:
        self._settings = settings
        #: This wakes the `NotificationSender`.
        self.poller = Poller()

    @property
    def outputs(self) -> Mapping[str, OutputSettings]:
        return self._settings().outputs

    def usable(self, account: Account) -> dict[str, OutputSettings]:
        return {
            name: output
            for name, output in self.outputs.items()
            if is_owner(output, account) or not {*output.groups}.isdisjoint(account.groups)
        }

    def require(self, account: Account, names: Collection[str]) -> None:
        usable = self.usable(account)
        if unknown := set(names) - usable.keys():
            raise NotFound(
                f"There is no output {min(unknown)}. Yours: {', '.join(usable) or 'none'}."
            )

    def report(self, tx: sa.Connection, item: Row, *, failed: bool) -> None:
        owner = people.get(tx, item.owner_id)
        names = self._named(owner, item)
        if failed:
            names = self._notifying([*names, *self._defaults(owner, item)])
        if item.reply:
            names.append(self._output_for_answer(tx, item))
        kind: Kind = "failure" if failed else "report"
        self._add(tx, owner.id, names, kind, {"run": item.run_id}, item, item.held_until)

    def task(self, tx: sa.Connection, owner_id: str, run_id: str, *, failed: bool) -> None:
        """Tell the owner that a task's run has ended, with a report or without."""
        names = self._defaults(people.get(tx, owner_id), None)
        about = {"topic": "task", "run": run_id}
        if failed:
            self._add(tx, owner_id, self._notifying(names), "failure", about)
        else:
            self._add(tx, owner_id, names, "report", about)

    def outage(self, tx: sa.Connection, owner_id: str, item: Row | None, overdue: Event) -> None:
        """Tell the owner that a run has waited long. Only one notice for each outage is sent."""
        owner = people.get(tx, owner_id)
        names = self._notifying(self._defaults(owner, item))
        if item and item.reply:
            names.append(sender_output(item.way))
        elif item:
            names += self._notifying(self._named(owner, item))
        about = {"topic": "outage", "run": overdue.run_id, "seq": overdue.seq}
        self._add(tx, owner_id, names, "notice", about, item)

    def decision(self, tx: sa.Connection, owner_id: str, item: Row | None, about: Json) -> None:
        owner = people.get(tx, owner_id)
        names = self._defaults(owner, item)
        if item and not about["chased"]:
            names += self._named(owner, item)
        names = self._notifying(names)
        if item and item.reply:
            if not about["chased"]:
                self._point_to_direct_message(tx, item, "a question")
            names.append(sender_output(item.way))
        self._add(tx, owner_id, names, "decision", about, item)

    def notice(
        self,
        tx: sa.Connection,
        owner_id: str,
        about: Json,
        item: Row | None = None,
        only: str | None = None,
    ) -> None:
        """Queue a notice, for the outputs of the item's report if there is an item.

        `about` has either a `topic`, from which the text is composed when it is sent, or
        Freehold's own words as a `title`, a `text` and a `path`.
        """
        owner = people.get(tx, owner_id)
        names = self._notifying(self._named(owner, item) if item else self._defaults(owner, None))
        self._add(tx, owner_id, [only] if only else names, "notice", about, item)

    def drop_unsent(self, tx: sa.Connection, source: str) -> None:
        """Drop the unsent messages about a source's items."""
        theirs = outbox.c.item_id.in_(sa.select(tables.items.c.id).filter_by(source=source))
        tx.execute(
            outbox.update().filter_by(status="pending").where(theirs).values(status="dropped")
        )

    def release(self, tx: sa.Connection, item_id: str, *, answered: bool) -> None:
        """Send the messages that were held back while a caller waited for the answer.

        If the caller got the answer, the report does not also go to the default outputs.
        """
        tx.execute(tables.items.update().filter_by(id=item_id).values(held_until=0))
        held = outbox.update().filter_by(item_id=item_id, status="pending")
        item = tx.execute(sa.select(tables.items).filter_by(id=item_id)).first()
        if answered and item and item.outputs is None:
            to_people = outbox.c.output.in_(self._notifying(self.outputs))
            tx.execute(held.where(to_people, outbox.c.kind == "report").values(status="dropped"))
        tx.execute(held.values(due_at=0))
        after_commit(tx, self.poller.wake)

    def _output_for_answer(self, tx: sa.Connection, item: Row) -> str:
        labels = tx.execute(sa.select(runs.c.labels).filter_by(id=item.run_id)).scalar_one()
        bot = self._settings().bots.get(item.way)
        is_trusted = bot is not None and item.reply.get("channel") in bot.trusted_channels
        if is_trusted or not Labels(**labels).stores:
            return conversation_output(item.way)
        # Others read this conversation, and the answer may hold what only its owner may read.
        self._point_to_direct_message(tx, item, "the answer")
        return sender_output(item.way)

    def _point_to_direct_message(self, tx: sa.Connection, item: Row, what: str) -> None:
        if not is_direct(item.reply):
            about = {"title": "", "text": f"I have sent you {what} directly.", "path": ""}
            self._add(tx, item.owner_id, [conversation_output(item.way)], "notice", about, item)

    def _named(self, owner: Account, item: Row) -> list[str]:
        """Return the outputs that an item asked for, or the defaults if none of those is usable."""
        if item.outputs is None:
            return [] if item.reply else self._defaults(owner, item)
        usable = [name for name in item.outputs if name in self.usable(owner)]
        return usable if usable or not item.outputs else self._defaults(owner, item)

    def _defaults(self, owner: Account, item: Row | None) -> list[str]:
        """Return the owner's default outputs, except those of the service that gets the reply."""
        replies_on = item.way if item and item.reply else None
        return [
            name
            for name, output in self.outputs.items()
            if output.default and is_owner(output, owner) and output.service != replies_on
        ]

    def _notifying(self, names: Iterable[str]) -> list[str]:
        """Keep the outputs that notify a person, and leave out those that only store reports."""
        notifying = {name for name, one in self.outputs.items() if CHANNELS[one.service].notifies}
        return [name for name in names if name in notifying]

    def _add(
        self,
        tx: sa.Connection,
        owner_id: str,
        names: Iterable[str],
        kind: Kind,
        about: Json,
        item: Row | None = None,
        due_at: int = 0,
    ) -> None:
        item_id = item.id if item else None
        row = {"owner_id": owner_id, "item_id": item_id, "kind": kind, "about": about}
        for name in dict.fromkeys(names):
            own = {"id": new_id(), "output": name, "status": "pending", "due_at": due_at}
            tx.execute(outbox.insert(), row | own)
            after_commit(tx, self.poller.wake)
