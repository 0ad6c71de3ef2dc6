"""Create, read, change and delete schedules."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Annotated, Any, Self

import sqlalchemy as sa
import tzlocal
from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR
from freehold.automation import tables
from freehold.automation.inbox import items
from freehold.automation.outbox import Outbox
from freehold.automation.tables import schedules as table
from freehold.chats import titles
from freehold.chats.service import Chats
from freehold.configuration.following import Current
from freehold.errors import Conflict, Forbidden, Invalid, NotFound, describe
from freehold.labels import DataClass, Labels, higher
from freehold.ledger.events import Json, RunEnded
from freehold.ledger.terms import Check
from freehold.policy import standing
from freehold.runs.decisions import Principal
from freehold.settings import Settings
from freehold.store import origins
from freehold.store.database import advisory_lock, after_commit
from freehold.store.schema import Row, new_id, now, to_datetime, to_milliseconds
from freehold.times.poller import Poller
from freehold.times.when import When, in_words
from freehold.tools.missing import ToolNames, mentions_in_schedule
from freehold.tools.servers.server import Server
from freehold.tools.tool import digest_of

MAX_SCHEDULES = 200
_PAUSED_BY_OWNER = "You paused it."

#: A change to one of these fields ends the schedule's standing approvals.
_JOB_FIELDS = {"text", "agent", "check", "program"}
_SHOWN_TIMES = 3
#: Two reminders with one text are the same if their times are closer than this.
_SAME_SECONDS = 60

#: This condition matches a one-time reminder that has been delivered.
IS_DELIVERED = sa.and_(
    sa.func.coalesce(table.c.definition["reminder"].as_boolean(), False),
    table.c.next_at.is_(None),
    table.c.paused.is_(None),
)

Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")]


class Definition(When):
    title: Annotated[
        str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,200}$")
    ]
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
    agent: Name = SUPERVISOR
    check: Check | None = None
    #: This names a command-line agent that does the work in place of a model.
    program: Name | None = None
    #: None stands for the owner's default outputs.
    outputs: Annotated[list[Name], Field(max_length=20)] | None = None
    data_class: DataClass = "private"
    rules: Annotated[str, Field(max_length=20_000)] = ""
    #: A reminder's text is delivered as it is, and no agent or model is involved.
    reminder: bool = False

    @model_validator(mode="after")
    def _a_reminder_does_no_work(self) -> Self:
        if self.reminder and (self.check or self.program or self.rules):
            raise ValueError("a reminder cannot have a check, a program or rules")
        return self


class Edit(Definition):
    #: This is the `digest` that the editor saw. If it is given, a newer edit is never undone.
    base: Annotated[str, Field(max_length=100)] | None = None


class Schedule(BaseModel):
    id: str
    definition: Definition
    digest: str
    #: This says in words when the schedule runs.
    words: str
    next: list[datetime]
    next_in_words: list[str]
    #: This is the reason for the pause, if there is one.
    paused: str | None
    paused_itself: bool
    #: This names the file in the home that defines the schedule, if one does.
    file: str | None
    #: This counts consecutive failures.
    failures: int
    #: This counts the times that it fell due while its last run was still under way.
    skipped: int
    #: This says why its current run cannot work now. The run resumes by itself.
    deferred: str | None


def _digest(definition: Definition) -> str:
    return digest_of(definition.model_dump(mode="json"))


def _to_schedule(row: Row, deferred: str | None) -> Schedule:
    definition = Definition.model_validate(row.definition)
    times = definition.times(datetime.now(UTC), _SHOWN_TIMES) if row.next_at else []
    derived = {"words": definition.words, "next": times, "next_in_words": [*map(in_words, times)]}
    return Schedule(
        **row._asdict() | derived,
        digest=_digest(definition),
        paused_itself=paused_itself(row.paused),
        deferred=deferred,
    )


def listed(tx: sa.Connection, /, person: Principal, **only: str) -> list[Schedule]:
    query = sa.select(table).filter_by(owner_id=person.account.id, **only).order_by(table.c.id)
    rows = [row for row in tx.execute(query) if row.definition["data_class"] in person.classes]
    deferrals = items.deferrals(tx, person)
    return [_to_schedule(row, deferrals.get(row.id)) for row in rows]


def get(tx: sa.Connection, person: Principal, schedule_id: str) -> Schedule:
    if found := listed(tx, person, id=schedule_id):
        return found[0]
    raise NotFound("There is no such schedule.")


def paused_itself(reason: str | None) -> bool:
    """Return whether a schedule with this value of `paused` was paused automatically."""
    return reason not in (None, _PAUSED_BY_OWNER)


def count_self_paused(tx: sa.Connection, owner_id: str) -> int:
    reasons = tx.scalars(sa.select(table.c.paused).filter_by(owner_id=owner_id))
    return sum(map(paused_itself, reasons))


def locked(tx: sa.Connection, schedule_id: str) -> Row | None:
    advisory_lock(tx, schedule_id)
    return tx.execute(sa.select(table).filter_by(id=schedule_id)).first()


def deleted_with_runs(tx: sa.Connection) -> Sequence[str]:
    """Return the ids of deleted schedules that still have an unfinished run."""
    item = tables.items.c
    query = sa.select(item.source).where(item.way == "schedule", item.outcome.is_(None))
    return tx.scalars(query.where(item.source.not_in(sa.select(table.c.id)))).all()


def next_time(definition: When, after: int | None = None) -> int | None:
    times = definition.times(to_datetime(after or now()), 1)
    return to_milliseconds(times[0]) if times else None


def change(tx: sa.Connection, /, schedule_id: str, **changes: Any) -> None:
    tx.execute(table.update().filter_by(id=schedule_id).values(changes))


@dataclass
class Schedules:
    chats: Chats
    outbox: Outbox
    settings: Current[Settings]
    #: This ends whatever a cancelled run still has going. Any thread may call it.
    halt: Callable[[str], object]
    servers: Mapping[str, Server]
    poller: Poller = field(default_factory=Poller)

    def zone_of(self, owner: Account) -> str:
        """Return the account's time zone, or the home's if the account has none."""
        return owner.timezone or self.settings().schedules.timezone or self._machine_zone

    @cached_property
    def _machine_zone(self) -> str:
        try:
            return tzlocal.get_localzone_name() or "UTC"
        except (LookupError, ValueError) as error:
            raise Invalid(
                "This machine's time zone has no name. Set schedules.timezone."
            ) from error

    def create(self, tx: sa.Connection, /, owner: Account, given: Definition, **more: Any) -> str:
        definition = self.checked(owner, given)
        counted = sa.select(sa.func.count()).where(table.c.owner_id == owner.id, ~IS_DELIVERED)
        if tx.execute(counted).scalar_one() >= MAX_SCHEDULES:
            raise Invalid(f"That is past the limit of {MAX_SCHEDULES} schedules. Delete one first.")
        next_at = next_time(definition) if "file" in more else _require_next_time(definition)
        row: Json = {"id": new_id(), "owner_id": owner.id, "labels": {}, "next_at": next_at} | more
        tx.execute(table.insert(), row | {"definition": definition.model_dump(mode="json")})
        after_commit(tx, self.poller.wake)
        return str(row["id"])

    def edit(self, tx: sa.Connection, person: Principal, schedule_id: str, given: Edit) -> None:
        _require_changeable(person, get(tx, person, schedule_id))
        row = _lock_existing(tx, schedule_id)
        new = self.checked(person.account, Definition(**given.model_dump(exclude={"base"})))
        present = _digest(Definition.model_validate(row.definition))
        # The same save can come twice, if its first reply was lost.
        if given.base not in (None, present) and _digest(new) != present:
            raise Conflict(
                "This schedule was changed elsewhere after you opened it, so nothing was saved."
            )
        self.redefine(tx, person.account, row, new)

    def redefine(self, tx: sa.Connection, owner: Account, row: Row, given: Definition) -> None:
        new, old = self.checked(owner, given), Definition.model_validate(row.definition)
        if higher(new.data_class, Labels(**row.labels).data_class) != new.data_class:
            raise Invalid(
                f"data_class: it came from a {row.labels['data_class']} chat, and stays so."
            )
        changes: Json = {"definition": new.model_dump(mode="json")}
        timing = {*When.model_fields}
        if new.model_dump(include=timing) != old.model_dump(include=timing):
            next_at = next_time(new) if row.file else _require_next_time(new)
            changes["next_at"] = None if row.paused else next_at
        if old.reminder and not new.reminder:
            # Its text may be a model's, which nobody has approved as a job for an agent.
            raise Invalid("reminder: a reminder cannot become a job. Make a new schedule.")
        if new.model_dump(include=_JOB_FIELDS) != old.model_dump(include=_JOB_FIELDS):
            standing.end_scope(tx, owner.id, row.id)
            changes["checked"] = None
        if "checked" in changes or (new.rules, new.data_class) != (old.rules, old.data_class):
            changes["changed_at"] = now()
        change(tx, row.id, **changes)
        after_commit(tx, self.poller.wake)

    def delete(self, tx: sa.Connection, person: Principal, schedule_id: str) -> None:
        _require_changeable(person, get(tx, person, schedule_id))
        self.remove(tx, schedule_id)

    def remove(self, tx: sa.Connection, schedule_id: str) -> None:
        """Delete a schedule and stop its run. Its reports stay in the inbox."""
        # A run that ends locks itself and then its schedule, so the same order avoids a deadlock.
        self.stop_runs(tx, schedule_id)
        if (row := locked(tx, schedule_id)) is None:
            return
        self.stop_runs(tx, schedule_id)  # One may have begun before the lock was free.
        standing.end_scope(tx, row.owner_id, row.id)
        if row.definition.get("reminder"):
            self.outbox.drop_unsent(tx, row.id)
        tx.execute(table.delete().filter_by(id=row.id))

    def stop_runs(self, tx: sa.Connection, schedule_id: str) -> None:
        """End the unfinished run of a deleted schedule, which withdraws its decisions."""
        journal = self.chats.journal
        ending = RunEnded(
            state="cancelled", error="It was stopped because its schedule was deleted."
        )
        query = sa.select(tables.items.c.run_id).filter_by(source=schedule_id, outcome=None)
        for run_id in tx.scalars(query).all():
            head, run = journal.lock(tx, run_id)
            if not run.ended:
                journal.end_early(tx, head, run, ending)
                after_commit(tx, partial(self.halt, run_id))

    def set_paused(
        self, tx: sa.Connection, person: Principal, schedule_id: str, paused: bool
    ) -> None:
        row = _lock_existing(tx, get(tx, person, schedule_id).id)
        person.require_human()
        if paused:
            change(tx, row.id, paused=_PAUSED_BY_OWNER, next_at=None)
        elif row.paused:
            job = self.checked(person.account, Definition.model_validate(row.definition))
            next_at = next_time(job) or _missed_time(row, job)
            change(tx, row.id, paused=None, failures=0, resumed_at=now(), next_at=next_at)
            after_commit(tx, self.poller.wake)

    def auto_pause(self, tx: sa.Connection, row: Row, reason: str) -> None:
        if row.paused:
            return
        change(tx, row.id, paused=reason, next_at=None)
        self.outbox.notice(tx, row.owner_id, {"topic": "paused", "schedule": row.id})

    def checked(self, owner: Account, given: Definition) -> Definition:
        """Return a definition that is about to be saved, once the tools that it names exist."""
        owner.require("schedules")
        mentions = mentions_in_schedule(given.rules, given.check)
        ToolNames.for_owner(self.servers, owner).require(mentions)
        return self.runnable(owner, given)

    def runnable(self, owner: Account, given: Definition) -> Definition:
        """Return the definition with its time zone filled in. Raise if the owner cannot run it."""
        owner.require("schedules")
        if not given.reminder:
            self._require_worker(owner, given)
        self.outbox.require(owner, given.outputs or ())
        return given.model_copy(update={"timezone": given.timezone or self.zone_of(owner)})

    def _require_worker(self, owner: Account, given: Definition) -> None:
        """Raise unless the definition's agent, check and program can do the work."""
        agent = self.chats.agents.get(given.agent)
        if agent is None or agent.output:
            names = ", ".join(name for name, one in self.chats.agents.items() if one.listed)
            raise NotFound(f"There is no agent {given.agent}. The agents: {names}.")
        if given.check and not agent.may_call(given.check.tool):
            raise Invalid(f"check: the agent {agent.name} lacks the tool {given.check.tool}.")
        if given.program:
            if given.program not in self.programs(owner):
                raise Forbidden(
                    f"No command-line agent {given.program} is set up for {owner.name}."
                )
            if "local-only" in (given.data_class, agent.data_class):
                raise Invalid("program: local-only work cannot go to a command-line agent.")

    def programs(self, owner: Account) -> list[str]:
        models = self.chats.catalogue.models
        return [
            n for n, one in self.settings().programs.items() if models[one.model].is_granted(owner)
        ]

    def describe(self, owner: Account, fields: Json) -> str:
        definition = self.checked(owner, _parse_definition(fields))
        _require_next_time(definition)
        times = "; ".join(map(in_words, definition.times(datetime.now(UTC), _SHOWN_TIMES)))
        return f"{definition.words}, by the agent {definition.agent}. Next: {times}."

    def adopt(self, tx: sa.Connection, owner_id: str, fields: Json, labels: Labels) -> str:
        """Save an approved proposal. Its text is now trusted, and it keeps its other labels."""
        schedule_id = new_id()
        labels = origins.record_making(tx, labels, f"schedule:{schedule_id}")
        kept = Labels(data_class=labels.data_class, stores=labels.stores).model_dump()
        definition = _parse_definition(fields | {"data_class": labels.data_class})
        return self.create(tx, people.get(tx, owner_id), definition, id=schedule_id, labels=kept)

    def add_reminder(
        self, tx: sa.Connection, owner: Account, text: str, when_fields: Json, labels: Labels
    ) -> tuple[str, str]:
        """Save a reminder, unless the same one is set already. Return its id and time in words.

        Nobody has approved its text, so it keeps all the labels of the chat that it came from.
        """
        chat_labels, schedule_id = labels, new_id()
        labels = origins.record_making(tx, chat_labels, f"schedule:{schedule_id}")
        title = titles.first_words(re.sub(r"[\x00-\x1f]", " ", text)) or "Reminder"
        fields = {"title": title, "text": text, "data_class": labels.data_class, "reminder": True}
        new = self.checked(owner, _parse_definition(when_fields | fields))
        advisory_lock(tx, owner.id)
        waiting = sa.select(table).filter_by(owner_id=owner.id).where(table.c.next_at.is_not(None))
        for row in tx.execute(waiting).all():
            if _is_same_reminder(old := Definition.model_validate(row.definition), new):
                origins.record_making(tx, chat_labels, f"schedule:{row.id}")
                return row.id, old.summary
        return self.create(tx, owner, new, id=schedule_id, labels=labels.model_dump()), new.summary


def _lock_existing(tx: sa.Connection, schedule_id: str) -> Row:
    """Lock a schedule that was just read, and may have been deleted since."""
    if (row := locked(tx, schedule_id)) is None:
        raise NotFound("There is no such schedule.")
    return row


def _require_changeable(person: Principal, schedule: Schedule) -> None:
    person.require_human()
    if schedule.file:
        raise Conflict(f"This schedule is the file schedules/{schedule.file}. Change it there.")


def _parse_definition(fields: Json) -> Definition:
    try:
        return Definition.model_validate({name: value for name, value in fields.items() if value})
    except ValidationError as error:
        raise Invalid(f"{describe(error.errors())}.") from error


def _is_same_reminder(old: Definition, new: Definition) -> bool:
    """Compare loosely, since "in 20 minutes" gives a slightly later time when it is repeated."""
    if not old.reminder or old.text.casefold() != new.text.casefold():
        return False
    if (old.data_class == "local-only") != (new.data_class == "local-only"):
        return False
    moment = datetime.now(UTC)
    # A week of times tells "every day" from "every weekday".
    before, after = old.times(moment, 7), new.times(moment, 7)
    return len(before) == len(after) and all(
        abs(one.timestamp() - other.timestamp()) < _SAME_SECONDS
        for one, other in zip(before, after, strict=True)
    )


def _missed_time(row: Row, once: When) -> int | None:
    """Return a one-time schedule's time, if that passed while the schedule was paused."""
    at = to_milliseconds(once.times(to_datetime(0), 1)[0])
    return at if row.ticked_at < at else None


def _require_next_time(definition: When) -> int:
    if next_at := next_time(definition):
        return next_at
    raise Invalid(f"at: that time has passed in {definition.timezone}.")
