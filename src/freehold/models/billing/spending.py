"""What each call cost. The most that a paid call can cost is reserved before it is sent."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.cluster import nodes
from freehold.errors import FreeholdError
from freehold.ledger.events import Json, Spent
from freehold.models.apis.request import Request, images_in, without_images
from freehold.models.apis.table import APIS
from freehold.models.model import Model
from freehold.settings.models import CloudSettings
from freehold.store.database import advisory_lock, writer_of
from freehold.store.schema import flag, metadata, new_id
from freehold.store.statement import Statement

#: Millionths of a dollar. A price in dollars per million tokens is a price per token in these.
MICROS = 1_000_000

#: A provider may add this many tokens to a prompt, such as its own instructions for tools.
_ADDED_TOKENS = 1000
_IMAGE_TOKENS = 50_000

_CLOSED = {"open": False, "node_id": None}
_HAS_NODE = sa.text("node_id IS NOT NULL")

# A row holds no content, and stays when its chat is deleted. Otherwise deleting would reset a cap.
table = sa.Table(
    "spending",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("day", "owner_id", "agent", "model", "job")
    ),
    flag("paid"),
    # While a row is open, its amounts are the reserved maximum.
    flag("open"),
    *(
        sa.Column(name, sa.BigInteger, nullable=False)
        for name in ("micros", "prompt_tokens", "cached_tokens", "output_tokens")
    ),
    # The process that will settle an open row.
    sa.Column("node_id", sa.Text),
    sa.Index("spending_by_node", "node_id", sqlite_where=_HAS_NODE, postgresql_where=_HAS_NODE),
    sa.Index("spending_by_day", "paid", "day"),
    sa.Index("spending_by_job", "job"),
)

_ADD = Statement(table.insert())


#: With `hopeless`, the request alone is over a daily cap, so waiting for another day cannot help.
Cap = Literal["task", "daily", "hopeless"]


class CapReached(FreeholdError):
    def __init__(self, message: str, cap: Cap, raised_to: float) -> None:
        super().__init__(message)
        self.cap = cap
        #: The dollars that the task would be allowed, if its owner let it go on.
        self.raised_to = raised_to


class BudgetReserved(Exception):
    """Calls in flight have reserved the rest of a cap. This call may fit once they are settled."""


def today() -> str:
    return datetime.now().astimezone().date().isoformat()


def caps_for(account: Account, usual: CloudSettings) -> CloudSettings:
    own = {"person_dollars": account.dollars_per_day, "person_tokens": account.tokens_per_day}
    return usual.model_copy(update={name: n for name, n in own.items() if n is not None})


def close_abandoned(tx: sa.Connection) -> None:
    """Close the open rows of dead processes. Each call may have cost all that was reserved."""
    tx.execute(table.update().where(nodes.is_gone(table.c.node_id)), _CLOSED)


def require_room(
    tx: sa.Connection, row: Json, caps: CloudSettings, task_dollars: float | None, remedy: str
) -> None:
    """Raise unless the row fits under every cap. `remedy` is shown if it alone exceeds one."""
    column = table.c
    of_day, of_task = column.day == row["day"], column.job == row["job"]
    of_agent = of_day & (column.agent == row["agent"])
    of_owner = of_day & (column.owner_id == row["owner_id"])
    # A task's cap can be raised, so it comes last, and is named only when no other is in the way.
    limits = [
        ("The daily cap", of_day, caps.day_dollars, MICROS),
        ("This agent's daily cap", of_agent, caps.agent_dollars, MICROS),
        ("Your daily quota", of_owner, caps.person_tokens, 1),
        ("Your daily quota", of_owner, caps.person_dollars, MICROS),
        ("This task's cap", of_task, task_dollars or caps.task_dollars, MICROS),
    ]
    is_reserved = False
    for name, scope, limit, unit in limits:
        if limit is None:
            continue
        names = ["micros"] if unit == MICROS else ["prompt_tokens", "output_tokens"]
        amount, needed = sum(column[n] for n in names), sum(int(row[n]) for n in names)
        query = sa.select(column.open, sa.func.sum(amount)).where(column.paid, scope)
        used = {bool(is_open): int(n) for is_open, n in tx.execute(query.group_by(column.open))}
        settled, room = used.get(False, 0), round(limit * unit)
        is_reserved |= sum(used.values()) + needed > room
        if settled + needed > room:
            message = (
                f"{name} on cloud models is {_shown(room, unit)}. {_shown(settled, unit)} is used, "
                f"and the next request to {row['model']} can take up to {_shown(needed, unit)}."
            )
            cap: Cap = "daily"
            if needed > room:
                cap, message = "hopeless", message + remedy
            raised_to = max(settled + needed, room + round(caps.task_dollars * MICROS))
            dollars = math.ceil(raised_to / 10_000) / 100
            raise CapReached(message, "task" if scope is of_task else cap, dollars)
    if is_reserved:
        raise BudgetReserved


@dataclass(frozen=True)
class Size:
    """The measures of a request that bound its cost, whether Freehold or a program wrote it."""

    api: str
    #: The length of the body without its images.
    bytes: int
    images: int
    max_output: int

    @classmethod
    def of(cls, request: Request) -> "Size":
        if images := sum(len(images_in(message)) for message in request.messages):
            request = replace(request, messages=[*map(without_images, request.messages)])
        # A request has no limit if it was made for a local model that has since moved to the
        # cloud. Such a request is never sent.
        max_output = request.options.get("max_tokens", 0)
        return cls(request.dialect.api, len(request.body), images, max_output)


@dataclass
class Bill:
    """The cost of one call, which is reserved before the call and settled after it."""

    model: Model
    request: Request | Size
    owner: Account
    agent: str
    #: The task, or the request with its retries and subagents.
    job: str
    id: str = field(default_factory=new_id)
    #: The caller has gone, though a thread may still be about to make the reservation.
    abandoned: bool = False

    def reserve(self, tx: sa.Connection, caps: CloudSettings, task_dollars: float | None) -> None:
        advisory_lock(tx, table.name)
        row = self._row(self._most)
        remedy = " An admin can raise that, or lower the model's max_output."
        require_room(tx, row, caps_for(self.owner, caps), task_dollars, remedy)
        if self.abandoned:
            raise BudgetReserved
        tx.execute(table.insert(), row | {"open": True, "node_id": writer_of(tx)})

    def charge(self, spent: Spent | None) -> Spent:
        """Return the usage with its cost. If the provider gave no counts, assume the maximum."""
        if self.model.price is None:
            return spent or Spent()
        if spent is None or spent.prompt_tokens is None or spent.output_tokens is None:
            spent = self._most
        return spent.model_copy(update={"dollars": self._micros(spent) / MICROS})

    def settle(self, tx: sa.Connection, spent: Spent | None) -> None:
        row = self._row(self.charge(spent))
        if self.model.price:
            advisory_lock(tx, table.name)
            del row["day"]  # A call counts for the day on which it was sent.
            tx.execute(table.update().filter_by(id=self.id, open=True), row | _CLOSED)
        else:
            _ADD.run(tx, **row)

    def release(self, tx: sa.Connection) -> None:
        """Cancel the reservation, and leave no record of a call."""
        advisory_lock(tx, table.name)
        tx.execute(table.delete().filter_by(id=self.id, open=True))

    @cached_property
    def _size(self) -> Size:
        return self.request if isinstance(self.request, Size) else Size.of(self.request)

    @property
    def _most(self) -> Spent:
        # A token is at least a byte, but an image costs by its size on screen.
        size = self._size
        prompt = size.bytes + _ADDED_TOKENS + size.images * _IMAGE_TOKENS
        written = prompt if APIS[size.api].cache_write_price > 1 else 0
        return Spent(
            prompt_tokens=prompt, cache_written_tokens=written, output_tokens=size.max_output
        )

    def _micros(self, spent: Spent) -> int:
        if (price := self.model.price) is None:
            return 0
        prompt, written = spent.prompt_tokens or 0, spent.cache_written_tokens or 0
        cached = min(spent.cached_tokens or 0, prompt)
        api = APIS[self._size.api]
        usual = price.input * api.cache_read_price
        cost = (prompt - cached + written * (api.cache_write_price - 1)) * price.input
        cost += cached * (usual if price.cached is None else min(price.cached, price.input))
        return math.ceil(round(cost + (spent.output_tokens or 0) * price.output, 6))

    def _row(self, spent: Spent) -> Json:
        row = {"id": self.id, "day": today(), "owner_id": self.owner.id, "job": self.job}
        row |= {"agent": self.agent, "model": self.model.name}
        counts = {name: count or 0 for name, count in spent.usage.items()}
        return row | counts | {"paid": bool(self.model.price), "micros": self._micros(spent)}


def _shown(amount: int, unit: int) -> str:
    if unit != MICROS:
        return f"{amount:,} tokens"
    return f"${amount / MICROS:,.{4 if 0 < amount < 10_000 else 2}f}"
