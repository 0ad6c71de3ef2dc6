"""Which outputs are to hear of what. A row commits with the thing that it tells of."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.automation import tables
from freehold.automation.alarm import Alarm
from freehold.automation.inbox import items
from freehold.automation.tables import outbox
from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger.events import Event, Json
from freehold.runs.tables import runs
from freehold.settings import Settings
from freehold.settings.automation import OutputSettings
from freehold.store.database import after_commit
from freehold.store.schema import Page, Row, new_id, time_of

#: In place of an output's name: the Zulip conversation that an item came from, and its sender.
THREAD, SENDER = "Zulip conversation", "Zulip sender"

Kind = Literal["report", "failure", "decision", "notice"]
#: `uncertain` may have arrived. `dropped` was no longer needed.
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
    query = sa.select(outbox).filter_by(owner_id=owner_id, **only).order_by(outbox.c.id.desc())
    rows = tx.execute((query.where(outbox.c.id < cursor) if cursor else query).limit(limit + 1))
    found = [Delivery(**row._asdict(), created_at=time_of(row.id)) for row in rows]
    return Page.of(found, limit, lambda delivery: delivery.id)


def is_owner(output: OutputSettings, account: Account) -> bool:
    return people.fold_name(output.owner or "") == account.name


class Outbox:
    def __init__(self, settings: Settings) -> None:
        self.outputs: Mapping[str, OutputSettings] = settings.outputs
        self._trusted = settings.zulip.trusted_channels if settings.zulip else []
        #: One for each line, whose messages leave one at a time.
        self.alarms = {self.line_of(name): Alarm() for name in (*self.outputs, THREAD)}

    def line_of(self, name: str) -> str:
        """A server's limit is for all its topics together. And ntfy can mistake a request that
        has a key for one that has none, if both come from one address at once."""
        output = self.outputs.get(name)
        return output.url or name if output and output.service != "zulip" else THREAD

    def usable(self, account: Account) -> dict[str, OutputSettings]:
        return {
            name: output
            for name, output in self.outputs.items()
            if is_owner(output, account) or not {*output.groups}.isdisjoint(account.groups)
        }

    def require(self, account: Account, names: Collection[str]) -> None:
        for name in sorted({*names} - (usable := self.usable(account)).keys()):
            raise NotFound(f"There is no output {name}. Yours: {', '.join(usable) or 'none'}.")

    def report(self, tx: sa.Connection, item: Row, *, failed: bool) -> None:
        owner = people.get(tx, item.owner_id)
        names = self._named(owner, item)
        if failed:
            names = self._for_people([*names, *self._usual(owner, item)])
        if item.reply:
            labels = Labels(
                **tx.execute(sa.select(runs.c.labels).filter_by(id=item.run_id)).scalar_one()
            )
            # Others read this conversation, and the answer may hold what only its owner can.
            personal = labels.stores and item.reply.get("channel") not in self._trusted
            names += [self._privately(tx, item, "the answer") if personal else THREAD]
        kind: Kind = "failure" if failed else "report"
        self._add(tx, owner.id, names, kind, {"run": item.run_id}, item.id, item.held_until)

    def task(self, tx: sa.Connection, owner_id: str, run_id: str, *, failed: bool) -> None:
        """Tell the owner that a task's run has ended, with a report or without."""
        names = self._usual(people.get(tx, owner_id), None)
        about = {"topic": "task", "run": run_id}
        if failed:
            self._add(tx, owner_id, self._for_people(names), "failure", about, None)
        else:
            self._add(tx, owner_id, names, "report", about, None)

    def outage(self, tx: sa.Connection, owner_id: str, item: Row | None, overdue: Event) -> None:
        """Tell the owner that a run has waited long. The courier sends one for each outage."""
        owner = people.get(tx, owner_id)
        names = self._for_people(self._usual(owner, item))
        if item:
            names += [SENDER] if item.reply else self._for_people(self._named(owner, item))
        about = {"topic": "outage", "run": overdue.run_id, "seq": overdue.seq}
        self._add(tx, owner_id, names, "notice", about, item.id if item else None)

    def decision(self, tx: sa.Connection, owner_id: str, item: Row | None, about: Json) -> None:
        owner = people.get(tx, owner_id)
        names = self._usual(owner, item)
        if item and not about["chased"]:
            names += self._named(owner, item)
        names = self._for_people(names)
        if item and item.reply:
            names += [SENDER if about["chased"] else self._privately(tx, item, "a question")]
        self._add(tx, owner_id, names, "decision", about, item.id if item else None)

    def notice(
        self,
        tx: sa.Connection,
        owner_id: str,
        about: Json,
        item: Row | None = None,
        only: str | None = None,
    ) -> None:
        """Queue a notice, for the outputs of the item's report if there is an item.

        `about` has a `topic`, for which the words are made as it leaves. Or it has Freehold's own
        words, as a `title`, a `text` and a `path`.
        """
        owner = people.get(tx, owner_id)
        names = self._for_people(self._named(owner, item) if item else self._usual(owner, None))
        self._add(
            tx, owner_id, [only] if only else names, "notice", about, item.id if item else None
        )

    def drop_unsent(self, tx: sa.Connection, source: str) -> None:
        """Drop the messages about a source's items that have not left yet."""
        theirs = outbox.c.item_id.in_(sa.select(tables.items.c.id).filter_by(source=source))
        tx.execute(
            outbox.update().filter_by(status="pending").where(theirs).values(status="dropped")
        )

    def release(self, tx: sa.Connection, item_id: str, *, heard: bool) -> None:
        """Nobody waits any longer. One who has heard the answer needs no notification unasked."""
        tx.execute(tables.items.update().filter_by(id=item_id).values(held_until=0))
        held = outbox.update().filter_by(item_id=item_id, status="pending")
        if heard and (item := items.row_of(tx, item_id)) and item.outputs is None:
            told = outbox.c.output.in_(self._for_people(self.outputs))
            tx.execute(held.where(told, outbox.c.kind == "report").values(status="dropped"))
        tx.execute(held.values(due_at=0))
        for alarm in self.alarms.values():
            after_commit(tx, alarm.ring)

    def _privately(self, tx: sa.Connection, item: Row, what: str) -> str:
        if item.reply.get("users") != [item.reply["sender"]]:
            about = {"title": "", "text": f"I have sent you {what} directly.", "path": ""}
            self._add(tx, item.owner_id, [THREAD], "notice", about, item.id)
        return SENDER

    def _named(self, owner: Account, item: Row) -> list[str]:
        if item.outputs is None:
            return [] if item.reply else self._usual(owner, item)
        usable = [name for name in item.outputs if name in self.usable(owner)]
        return usable if usable or not item.outputs else self._usual(owner, item)

    def _usual(self, owner: Account, item: Row | None) -> list[str]:
        own = (n for n, o in self.outputs.items() if o.default and is_owner(o, owner))
        return [name for name in own if not (item and item.reply and self.line_of(name) == THREAD)]

    def _for_people(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.outputs[name].service != "vault"]

    def _add(
        self,
        tx: sa.Connection,
        owner_id: str,
        names: Iterable[str],
        kind: Kind,
        about: Json,
        item_id: str | None,
        due_at: int = 0,
    ) -> None:
        row = {"owner_id": owner_id, "item_id": item_id, "kind": kind, "about": about}
        for name in dict.fromkeys(names):
            own = {"id": new_id(), "output": name, "status": "pending", "due_at": due_at}
            tx.execute(outbox.insert(), row | own)
            after_commit(tx, self.alarms[self.line_of(name)].ring)
