"""What every package's tables share: the metadata, ids, times and paging."""

import secrets
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, Self, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

T = TypeVar("T")

Row = sa.Row[*tuple[Any, ...]]

metadata = sa.MetaData()

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000


def now() -> int:
    """Return the milliseconds since the epoch, which is how times are stored."""
    return time.time_ns() // 1_000_000


def to_datetime(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def to_milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def new_id(*, at: int | None = None, after: str = "") -> str:
    """Return an id that sorts by age, so that it can be a cursor, and always after `after`."""
    microseconds = time.time_ns() // 1000 if at is None else at * 1000
    return f"{max(microseconds, int(after[:13] or '0', 16) + 1):013x}{secrets.token_hex(6)}"


def first_id(at: int) -> str:
    """Return a text that sorts before every id that is made from that time on."""
    return f"{at * 1000:013x}"


def made_at(made_id: str) -> int:
    """Return the time in milliseconds at which an id was made."""
    return int(made_id[:13], 16) // 1000


def time_of(made_id: str) -> datetime:
    return datetime.fromtimestamp(int(made_id[:13], 16) / 1e6, UTC)


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None

    @classmethod
    def of(cls, found: Sequence[T], limit: int, cursor: Callable[[T], str]) -> Self:
        """Make a page from a query that asked for one item more than `limit`."""
        more = len(found) > limit
        return cls(items=list(found[:limit]), next=cursor(found[limit - 1]) if more else None)


def page_of_rows(
    tx: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    cursor: str | None,
    limit: int,
    convert: Callable[[Row], T],
) -> Page[T]:
    """Return a page of a query's rows, the newest first. The cursor is a row's `id`."""
    ids = query.selected_columns.id
    if cursor:
        query = query.where(ids < cursor)
    rows = tx.execute(query.order_by(ids.desc()).limit(limit + 1)).all()
    next_cursor = rows[limit - 1].id if len(rows) > limit else None
    return Page(items=[convert(row) for row in rows[:limit]], next=next_cursor)
