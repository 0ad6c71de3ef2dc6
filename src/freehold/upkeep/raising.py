"""Raise the class of everything that was made from a thing whose class has risen.

The result is what would have held if the thing had always had its new class. So a chat that read it
rises, and so does what that chat made afterwards, but not what it had made before.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.automation.tables import schedules
from freehold.errors import FreeholdError
from freehold.knowledge import documents
from freehold.labels import DataClass, Labels, ThingKind, higher, kind_of
from freehold.ledger.events import LabelsRaised, RunWoken
from freehold.library.records import files
from freehold.memory.tables import memories, uses
from freehold.runs import projects
from freehold.runs.decisions import Principal
from freehold.runs.tables import UNFINISHED, chats, runs
from freehold.runs.tables import projects as project_rows
from freehold.skills.personal import versions
from freehold.store import origins
from freehold.store.database import advisory_lock
from freehold.store.origins import copies, raised
from freehold.store.schema import Row
from freehold.upkeep import departures
from freehold.upkeep.departures import Departure, Transfer

_TITLE_CHARACTERS = 200
_ELSEWHERE = Transfer(
    "a cloud model or outside service, from a chat that you cannot see", None, None
)


class Risen(BaseModel):
    kind: ThingKind
    id: str
    title: str


class Raised(BaseModel):
    """What else rose with a thing, and where it had already gone."""

    items: list[Risen]
    #: How many more rose that the caller may not see, such as other people's chats.
    others: int
    left: list[Departure]


class MayHaveRisen(BaseModel):
    """The reply to a change that can raise a class."""

    #: Left out unless the change set the data class.
    raised: Raised | None = Field(None, exclude_if=lambda raised: raised is None)


@dataclass(frozen=True)
class _Kind:
    table: sa.Table
    title: Callable[[Row], str]
    data_class: Callable[[Row], DataClass] = lambda row: row.data_class
    owner: str = "owner_id"


_KINDS: dict[ThingKind, _Kind] = {
    "chat": _Kind(chats, lambda row: row.title),
    "project": _Kind(project_rows, lambda row: row.name, lambda row: row.labels["data_class"]),
    "file": _Kind(files, lambda row: row.name),
    "document": _Kind(documents.table, lambda row: row.title, owner="added_by"),
    "memory": _Kind(memories, lambda row: row.text),
    "skill": _Kind(versions, lambda row: row.name),
    "schedule": _Kind(
        schedules, lambda row: row.definition["title"], lambda row: row.definition["data_class"]
    ),
}


@dataclass
class Raising:
    """Raises the copies of things whose class has risen, and keeps what it did for a report."""

    app: App
    #: The things that rose, each with its owner.
    _risen: dict[str, tuple[Risen, str | None]] = field(default_factory=dict)
    #: Every thing that was reached, with the time from which it has held a copy.
    _reached: dict[str, int] = field(default_factory=dict)
    _transfers: list[Transfer] = field(default_factory=list)
    _offline: set[str] = field(default_factory=set)

    async def follow(self, *only: sa.ColumnElement[bool]) -> None:
        database, app = self.app.database, self.app
        while pending := await database.read(_pending, *only):
            await database.write(self._raise_copies, pending)
            # On PostgreSQL a run may have been recording a copy meanwhile, which the walk missed.
            await database.write(origins.wait_for_recorders)
            if not await database.write(self._raise_copies, pending):
                for workspace_id in self._offline:
                    await app.commands.take_offline(app.workspaces.of(workspace_id))
                await database.write(_mark_done, pending)

    async def report(self, person: Principal, things: Sequence[str]) -> Raised:
        """Follow the raise that the caller has recorded for these things, and say what came of it.

        The first is the one that the person chose. The others hold the same content.
        """
        await self.follow(raised.c.thing.in_(things))
        return await self.app.database.read(self._report, person, things[0])

    def _report(self, tx: sa.Connection, person: Principal, thing: str) -> Raised:
        # A key with scopes must not learn the titles of things that it cannot read.
        owner_id = person.account.id if person.scopes is None and not person.is_a_model else ""
        risen = [one for name, one in self._risen.items() if name != thing]
        own = [item for item, owner in risen if owner == owner_id]
        own_chats = {*tx.scalars(sa.select(chats.c.id).filter_by(owner_id=owner_id))}
        transfers = list(self._transfers)
        for chat_id, since in _ids_of("chat", self._reached).items():
            for transfer in departures.from_runs(tx, self.app, runs.c.chat_id == chat_id):
                if (transfer.at or 0) >= since:
                    # Where and when another person's chat went is their own affair.
                    transfers.append(transfer if chat_id in own_chats else _ELSEWHERE)
        for memory_id in _ids_of("memory", self._reached):
            transfers += departures.from_memories(tx, uses.c.memory_id == memory_id)
        left = departures.summarize(transfers)
        return Raised(items=own, others=len(risen) - len(own), left=left)

    def _raise_copies(self, tx: sa.Connection, pending: dict[str, DataClass]) -> bool:
        """Return whether any thing rose."""
        advisory_lock(tx, raised.name)
        has_risen = False
        for data_class in {*pending.values()}:
            reached = _find_copies(tx, [thing for thing in pending if pending[thing] == data_class])
            origins.record_raising(tx, reached, data_class, is_pending=False)
            self._reached |= reached
            for thing in sorted(reached):
                has_risen |= self._raise(tx, thing, data_class)
        return has_risen

    def _raise(self, tx: sa.Connection, thing: str, data_class: DataClass) -> bool:
        name = kind_of(thing)
        kind = _KINDS[name]
        same = kind.table.c.id == thing.partition(":")[2]
        row = tx.execute(sa.select(kind.table).where(same).with_for_update()).first()
        if row is None:
            return False
        if name == "chat":
            self._raise_unfinished_runs(tx, row.id, data_class)
        if name in ("chat", "project") and data_class == "local-only":
            self._offline.add(row.id)
        old_class = kind.data_class(row)
        if higher(old_class, data_class) == old_class:
            return False
        match name:
            case "project":
                projects.raise_labels(tx, row.id, Labels(data_class=data_class))
            case "document":
                documents.raise_class(tx, self.app.knowledge.index, row.id, data_class)
            case "memory":
                self.app.memories.raise_class(tx, row.id, data_class)
            case "schedule":
                new = {"data_class": data_class}
                changes = {"labels": row.labels | new, "definition": row.definition | new}
                tx.execute(schedules.update().where(same), changes)
            case _:
                tx.execute(kind.table.update().where(same), {"data_class": data_class})
        if name in ("document", "memory"):
            self._transfers += departures.from_index(self.app, old_class, row.id)
        item = Risen(kind=name, id=row.id, title=kind.title(row)[:_TITLE_CHARACTERS])
        if name != "skill" or row.current:
            self._risen[thing] = item, getattr(row, kind.owner)
        return True

    def _raise_unfinished_runs(
        self, tx: sa.Connection, chat_id: str, data_class: DataClass
    ) -> None:
        """Record the new class in unfinished runs, which take their labels from their events."""
        journal = self.app.journal
        under_way = sa.select(runs.c.id).filter_by(chat_id=chat_id).order_by(runs.c.id)
        for run_id in tx.scalars(under_way.where(runs.c.state.in_(UNFINISHED))).all():
            # A run whose chain is broken can record no request, and so sends none.
            with suppress(FreeholdError):
                head, run = journal.lock(tx, run_id)
                labels = run.labels | Labels(data_class=data_class)
                if not run.ended and labels != run.labels:
                    # The model that it waits for may no longer be one that it can use.
                    woken = [RunWoken()] if run.waits_for_outage else []
                    journal.append(tx, head, [LabelsRaised(labels=labels), *woken])


def _find_copies(tx: sa.Connection, roots: Collection[str]) -> dict[str, int]:
    """Return these things and all copies of them, each with the time from which it was one."""
    # For each thing, the id and time of the first row that brought it a copy.
    since, left = dict.fromkeys(roots, ("", 0)), list(roots)
    while left:
        source = left.pop()
        # Only chats and projects change after they are made.
        after = since[source][0] if kind_of(source) in ("chat", "project") else ""
        later = sa.select(copies).where(copies.c.source == source, copies.c.id > after)
        for row in tx.execute(later.order_by(copies.c.id)).all():
            if row.target not in since or (row.id, row.at) < since[row.target]:
                since[row.target] = row.id, row.at
                left.append(row.target)
    return {thing: at for thing, (_, at) in since.items()}


def _ids_of(kind: ThingKind, things: dict[str, int]) -> dict[str, int]:
    return {thing.partition(":")[2]: at for thing, at in things.items() if kind_of(thing) == kind}


def _pending(tx: sa.Connection, *only: sa.ColumnElement[bool]) -> dict[str, DataClass]:
    query = sa.select(raised.c.thing, raised.c.data_class).where(raised.c.is_pending, *only)
    return dict(tx.execute(query).all())


def _mark_done(tx: sa.Connection, followed: dict[str, DataClass]) -> None:
    for thing, data_class in followed.items():
        done = raised.update().filter_by(thing=thing, data_class=data_class)
        tx.execute(done.values(is_pending=False))
