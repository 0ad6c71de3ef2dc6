"""Check each request against the program's turn limit, its owner's grant and the caps."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from freehold.accounts import people
from freehold.errors import Forbidden
from freehold.ledger.events import Spent
from freehold.models.billing.spending import Bill, BudgetReserved, Size
from freehold.models.model import Model
from freehold.tools.tool import ToolContext
from freehold.worker.probes import ModelProbe, ProbePayer, is_reachable

FREE = Spent(prompt_tokens=0, output_tokens=0)

_BUDGET_RETRY_SECONDS = 0.25
_SUMMED = ("prompt_tokens", "cached_tokens", "cache_written_tokens", "output_tokens", "dollars")


class OutOfTurns(Forbidden):
    def __init__(self, limit: int) -> None:
        super().__init__(f"It reached its limit of {limit} turns (max_turns).")


@dataclass
class MeteredTurn:
    #: None means that the cost is unknown, so the most that it can have cost is charged.
    owed: Spent | None = FREE
    #: The program got a reply. A request that failed is no turn, even if it may have cost money.
    was_answered: bool = False


@dataclass
class TurnMeter:
    model: Model
    max_turns: int
    context: ToolContext
    #: This counts the requests that the provider answered, and those in flight.
    turns: int = 0
    _charges: list[Spent] = field(default_factory=list)

    @property
    def spent(self) -> Spent:
        charges = self._charges
        return Spent(**{name: sum(getattr(one, name) or 0 for one in charges) for name in _SUMMED})

    @asynccontextmanager
    async def turn(self, size: Size) -> AsyncIterator[MeteredTurn]:
        if self.turns >= self.max_turns:
            raise OutOfTurns(self.max_turns)
        self.turns += 1
        context, payer, turn = self.context, self.context.payer, MeteredTurn()
        bill = Bill(self.model, size, context.owner, payer.agent, payer.job)
        try:
            while True:
                try:
                    await context.services.database.write(self._reserve, bill)
                    break
                except BudgetReserved:
                    await asyncio.sleep(_BUDGET_RETRY_SECONDS)
            yield turn
        finally:
            bill.abandoned = True
            if not turn.was_answered:
                self.turns -= 1
            self._charges.append(bill.charge(turn.owed))
            # The program often exits, and this is cancelled, as soon as it has its last reply.
            settling = asyncio.create_task(context.services.database.write(bill.settle, turn.owed))
            try:
                await asyncio.shield(settling)
            except asyncio.CancelledError:
                await settling
                raise

    async def probe(self, *, by_responses: bool) -> bool:
        """Return whether the model answers a greeting, which costs far less than a turn."""
        database, payer = self.context.services.database, self.context.payer
        owner = await database.read(people.get, self.context.owner.id)
        waiter = ProbePayer(payer.account.id, payer.agent, payer.job)
        prober = ModelProbe(database, payer.caps, owner, waiter)
        return await is_reachable(prober.ping(self.model, by_responses=by_responses))

    def _reserve(self, tx: sa.Connection, bill: Bill) -> None:
        bill.owner = owner = people.get(tx, bill.owner.id)
        if refusal := self.model.refusal_reason(owner, self.context.labels.data_class, picked=True):
            raise Forbidden(refusal)
        bill.reserve(tx, self.context.payer.caps, None)
