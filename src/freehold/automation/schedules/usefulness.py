"""Ratings of reports, and the rule that pauses a schedule whose reports are not useful."""

from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.automation import tables
from freehold.automation.inbox import items
from freehold.automation.inbox.items import Rating
from freehold.automation.schedules import service
from freehold.automation.schedules.service import Schedule, Schedules
from freehold.automation.tables import items as table
from freehold.errors import Conflict
from freehold.runs.decisions import Principal
from freehold.store.schema import DAY_MS, Row, first_id, now, time_of

MIN_RATINGS, RATING_DAYS, MIN_SHARE = 5, 14, 0.3
MAX_NOISE, NOISE_DAYS = 5, 7
PLOTTED_DAYS = 28


class Day(BaseModel):
    """The numbers of runs that began on one day, by rating or outcome."""

    day: date
    useful: int = 0
    acted: int = 0
    noise: int = 0
    unrated: int = 0
    silent: int = 0
    failed: int = 0


class Usefulness(BaseModel):
    days: list[Day]
    #: `share` is the part of the recent `ratings` that say useful or acted on.
    ratings: int
    share: float | None
    recent_noise: int


def rate(
    tx: sa.Connection, schedules: Schedules, person: Principal, item_id: str, rating: Rating | None
) -> None:
    if (item := items.get(tx, person, item_id)).state != "reported":
        raise Conflict("Only a report can be rated.")
    schedule = service.locked(tx, item.source) if item.way == "schedule" else None
    if rating != item.rating:
        tx.execute(table.update().filter_by(id=item_id).values(rating=rating, rated_at=now()))
    items.mark_read(tx, person.account.id, id=item_id)
    if schedule and (reason := reason_to_pause(tx, schedule)):
        schedules.auto_pause(tx, schedule, reason)


def reason_to_pause(tx: sa.Connection, schedule: Row) -> str | None:
    ratings, good, noise = _tally(tx, schedule)
    if noise >= MAX_NOISE:
        return f"{noise} of its reports were marked as noise in {NOISE_DAYS} days."
    if ratings >= MIN_RATINGS and good / ratings < MIN_SHARE:
        return (
            f"Of {ratings} reports rated in {RATING_DAYS} days, {good} were useful or acted on, "
            f"which is under {MIN_SHARE:.0%}."
        )
    return None


def of(tx: sa.Connection, schedule: Schedule) -> Usefulness:
    zone = ZoneInfo(schedule.definition.timezone or "UTC")
    since = first_id(now() - (PLOTTED_DAYS + 1) * DAY_MS)
    query = sa.select(table.c.id, table.c.outcome, table.c.rating).filter_by(source=schedule.id)
    counts = defaultdict[date, Counter[str]](Counter)
    for row in tx.execute(query.where(table.c.id >= since, table.c.way == "schedule")):
        kind = row.rating or ("unrated" if row.outcome == "reported" else row.outcome)
        counts[time_of(row.id).astimezone(zone).date()][kind or ""] += 1
    days = [datetime.now(zone).date() - timedelta(n) for n in reversed(range(PLOTTED_DAYS))]
    row = tx.execute(sa.select(tables.schedules).filter_by(id=schedule.id)).one()
    ratings, good, noise = _tally(tx, row)
    return Usefulness(
        days=[Day(day=day, **counts[day]) for day in days],
        ratings=ratings,
        share=good / ratings if ratings else None,
        recent_noise=noise,
    )


def _tally(tx: sa.Connection, schedule: Row) -> tuple[int, int, int]:
    """Count the recent ratings, the good ones among them, and the latest marks of noise."""
    since = max(now() - RATING_DAYS * DAY_MS, schedule.resumed_at)
    query = sa.select(table.c.rating, table.c.rated_at)
    query = query.filter_by(source=schedule.id, way="schedule")
    rows = tx.execute(query.where(table.c.rating.is_not(None), table.c.rated_at > since)).all()
    noise = [row.rated_at for row in rows if row.rating == "noise"]
    return len(rows), len(rows) - len(noise), sum(at > now() - NOISE_DAYS * DAY_MS for at in noise)
