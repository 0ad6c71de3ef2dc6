"""What images and speech cost. A fee is known beforehand, and counts towards the caps."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Invalid, ModelError, Outage, TooMany, Unavailable
from freehold.ledger.events import Json
from freehold.models.apis.refusals import free
from freehold.models.billing import spending
from freehold.models.billing.spending import MICROS, BudgetReserved, CapReached, table
from freehold.settings.models import CloudSettings
from freehold.store.database import Database, advisory_lock
from freehold.store.schema import new_id

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 3600


@dataclass(frozen=True)
class Payer:
    account: Account
    caps: CloudSettings
    agent: str = ""
    #: Fees with the same job share the cap of one task. Outside a run, a job is one API request.
    job: str = field(default_factory=new_id)


@dataclass
class Charge:
    #: The caller corrects this if the server made more or less than was expected.
    units: float


@dataclass(frozen=True)
class Tariff:
    database: Database
    #: What the Usage page calls the service.
    name: str
    dollars_per_unit: float

    def require_room(self, tx: sa.Connection, payer: Payer, units: float) -> None:
        """Raise `TooMany` if that many units would pass a cap."""
        if self.dollars_per_unit:
            with suppress(BudgetReserved):
                self._check(tx, payer, self._row(payer, units))

    @asynccontextmanager
    async def charging(self, payer: Payer | None, units: float) -> AsyncIterator[Charge]:
        """Record the fee before the request leaves, so that it stands after a crash or a stop.

        It is taken back if the request never arrived, or was turned away.
        """
        charge = Charge(units)
        if payer is None or not self.dollars_per_unit:
            yield charge
            return
        row = self._row(payer, units)
        is_this_fee = table.c.id == row["id"]
        while True:
            try:
                await self.database.write(self._record, payer, row)
                break
            except BudgetReserved:
                await asyncio.sleep(_POLL_SECONDS)
        try:
            yield charge
        except FreeholdError as error:
            if _was_free(error):
                await self.database.write(sa.Connection.execute, table.delete().where(is_this_fee))
            raise
        if charge.units != units:
            corrected = table.update().where(is_this_fee).values(micros=self._micros(charge.units))
            await self.database.write(sa.Connection.execute, corrected)

    def _record(self, tx: sa.Connection, payer: Payer, row: Json) -> None:
        advisory_lock(tx, table.name)
        self._check(tx, payer, row)
        tx.execute(table.insert(), row)

    def _check(self, tx: sa.Connection, payer: Payer, row: Json) -> None:
        caps = spending.caps_for(payer.account, payer.caps)
        try:
            spending.require_room(tx, row, caps, None, " An admin can raise that.")
        except CapReached as reached:
            raise TooMany(str(reached), _RETRY_SECONDS) from reached

    def _micros(self, units: float) -> int:
        return math.ceil(round(units * self.dollars_per_unit * MICROS, 6))

    def _row(self, payer: Payer, units: float) -> Json:
        return {
            "id": new_id(),
            "day": spending.today(),
            "owner_id": payer.account.id,
            "agent": payer.agent,
            "job": payer.job,
            "model": self.name,
            "paid": True,
            "micros": self._micros(units),
            "prompt_tokens": 0,
            "cached_tokens": 0,
            "output_tokens": 0,
        }


def unpaid(message: str) -> ModelError:
    """Return the error for a request that never arrived, or that the server turned away."""
    return free(ModelError(message))


def _was_free(error: FreeholdError) -> bool:
    if isinstance(error, Outage):
        return not error.was_sent
    if isinstance(error, ModelError):
        return error.was_free
    return isinstance(error, Invalid | Unavailable)
