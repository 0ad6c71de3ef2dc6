"""Correct stored times after the clock has been ahead.

A clock that is ahead cannot be told from a long time switched off. It shows only afterwards, as
times in the database that have not come yet.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.automation import tables
from freehold.automation.schedules import service
from freehold.automation.schedules.service import Definition
from freehold.runs.tables import chats, runs
from freehold.store.database import Database
from freehold.store.schema import Row, first_id, now

#: A clock that is set back by less than this only repeats a few minutes, and no job runs again.
TOLERANCE_MS = 5 * 60_000

#: None of these is ever further ahead than the tolerance, unless the clock was wrong.
_NEVER_AHEAD = (
    tables.schedules.c.ticked_at,
    tables.schedules.c.resumed_at,
    tables.schedules.c.changed_at,
    tables.items.c.held_until,
    tables.items.c.rated_at,
    tables.outbox.c.due_at,
    tables.alerts.c.resolved_at,
    # These two decide what is unread, and so whether a reminder can be dismissed.
    runs.c.rested_at,
    chats.c.seen_at,
)


@dataclass
class ClockGuard:
    database: Database
    _latest_seen: int = sys.maxsize

    def assume_set_back(self) -> None:
        """Force a check of the stored times, since another process may have had a wrong clock."""
        self._latest_seen = sys.maxsize

    def observe(self) -> None:
        self._latest_seen = max(self._latest_seen, now())

    @property
    def was_set_back(self) -> bool:
        return self._latest_seen > _horizon()

    async def correct_stored_times(self) -> None:
        began = now()
        for schedule_id in await self.database.read(_mistimed_schedules):
            await self.database.write(_reschedule, schedule_id)
        columns = tables.investigations.c
        made_ahead = (columns.state == "gathering") & (columns.id > first_id(_horizon()))
        too_late = [
            (columns.starts_at, made_ahead),
            *((column, column > _horizon()) for column in _NEVER_AHEAD),
        ]
        for column, condition in too_late:
            if await self.database.read(_any_row, condition):
                await self.database.write(_set_to_now, column, condition)
        self._latest_seen = began


def _horizon() -> int:
    return now() + TOLERANCE_MS


def _any_row(tx: sa.Connection, condition: sa.ColumnElement[bool]) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(condition))))


def _set_to_now(
    tx: sa.Connection, column: sa.ColumnElement[int], condition: sa.ColumnElement[bool]
) -> None:
    tx.execute(sa.update(column.table).where(condition).values({column: now()}))


def _mistimed_schedules(tx: sa.Connection) -> Sequence[str]:
    rows = tx.execute(sa.select(tables.schedules))
    return [row.id for row in rows if _correct_next_time(row) != row.next_at]


def _reschedule(tx: sa.Connection, schedule_id: str) -> None:
    if row := service.locked(tx, schedule_id):
        service.change(tx, row.id, next_at=_correct_next_time(row))


def _correct_next_time(row: Row) -> int | None:
    """Return when a schedule is next due. One that ran early still runs at its proper time."""
    if row.paused:
        return None
    job, stored = Definition.model_validate(row.definition), row.next_at
    upcoming, horizon = service.next_time(job), _horizon()
    if not job.cron and stored:
        # It was put off for a run that was still under way, or has not been due yet.
        return (upcoming or now()) if stored > horizon else int(stored)
    later = service.next_time(job, after=horizon)
    passed_over = later is not None and (stored is None or stored > later)
    return upcoming if passed_over or row.ticked_at > horizon else stored
