"""Tokens and money by day, and by person, agent or model."""

import calendar
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import accounts
from freehold.models.billing.spending import MICROS, table, today
from freehold.store.schema import first_id

Grouping = Literal["person", "agent", "model"]

_COUNTS = ("calls", "prompt_tokens", "cached_tokens", "output_tokens")


class Amounts(BaseModel):
    calls: int
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    #: The share of the prompt tokens that were cached.
    cached_share: float | None
    dollars: float


class UsageGroup(Amounts):
    #: Grouped by agent, it is empty for titles and for requests to a model alone.
    name: str
    days: dict[date, Amounts]


class UsageReport(BaseModel):
    first_day: date
    last_day: date
    total: Amounts
    groups: list[UsageGroup]
    today_dollars: float
    month_dollars: float
    #: What the whole month will cost, at the daily mean so far.
    projected_dollars: float


def report(tx: sa.Connection, owner_id: str | None, by: Grouping, days: int) -> UsageReport:
    """Sum one owner's usage, or with None everyone's. A call counts once it has ended."""
    last = date.fromisoformat(today())
    first, month = last - timedelta(days - 1), last.replace(day=1)
    name = accounts.c.name if by == "person" else table.c[by]
    sums = (sa.func.sum(table.c[n]).label(n) for n in (*_COUNTS[1:], "micros"))
    query = sa.select(table.c.day, name.label("name"), sa.func.count().label("calls"), *sums)
    query = query.join(accounts, accounts.c.id == table.c.owner_id).where(
        table.c.paid.in_([True, False]), table.c.day >= str(min(first, month)), ~table.c.open
    )
    query = query.where(table.c.owner_id == owner_id) if owner_id else query
    rows = tx.execute(query.group_by(table.c.day, name)).all()
    shown = [row for row in rows if row.day >= str(first)]
    named = defaultdict(list)
    for row in shown:
        named[row.name].append(row)
    groups = [
        UsageGroup(name=name, days={row.day: _sum([row]) for row in own}, **dict(_sum(own)))
        for name, own in named.items()
    ]
    so_far = _sum(row for row in rows if row.day >= str(month)).dollars
    return UsageReport(
        first_day=first,
        last_day=last,
        total=_sum(shown),
        groups=sorted(groups, key=lambda group: (-group.dollars, -group.prompt_tokens)),
        today_dollars=_sum(row for row in rows if row.day == str(last)).dollars,
        month_dollars=so_far,
        projected_dollars=so_far / last.day * calendar.monthrange(last.year, last.month)[1],
    )


def by_agent(
    tx: sa.Connection, owner_id: str, since: int, until: int
) -> list[tuple[str, int, float]]:
    """Return each agent's tokens and dollars between two times."""
    sums = sa.func.sum(table.c.prompt_tokens + table.c.output_tokens), sa.func.sum(table.c.micros)
    query = sa.select(table.c.agent, *sums).filter_by(owner_id=owner_id, open=False)
    query = query.where(table.c.id.between(first_id(since), first_id(until)))
    rows = tx.execute(query.group_by(table.c.agent).order_by(table.c.agent))
    return [(agent, int(tokens), int(micros) / MICROS) for agent, tokens, micros in rows]


def _sum(found: Iterable[Any]) -> Amounts:
    rows = list(found)
    counts = {name: sum(int(getattr(row, name)) for row in rows) for name in (*_COUNTS, "micros")}
    prompt = counts["prompt_tokens"]
    share = min(1, counts["cached_tokens"] / prompt) if prompt else None
    return Amounts(dollars=counts.pop("micros") / MICROS, cached_share=share, **counts)
