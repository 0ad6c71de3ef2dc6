"""Find out cheaply whether something that a run waits for is back."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from freehold.accounts import people
from freehold.errors import FreeholdError, Outage, Service
from freehold.ledger.events import Spent
from freehold.library.library import Library
from freehold.models.catalogue import Catalogue
from freehold.models.endpoint import Endpoint
from freehold.models.refusals import is_an_outage
from freehold.models.spending import Bill, CapReached, Crowded
from freehold.models.stream import Unheard
from freehold.research.research import Research
from freehold.runs.state import RunState
from freehold.settings.models import CloudSettings
from freehold.tools.outages import require_room
from freehold.tools.toolbox import Toolbox


@dataclass(frozen=True)
class Waiter:
    """The run for which a probe is made, and which pays for it."""

    account_id: str
    agent: str
    job: str

    @classmethod
    def of(cls, run: RunState) -> Self:
        return cls(run.started.account or run.started.owner, run.started.agent or "", run.job)


@dataclass(frozen=True)
class Probes:
    home: Path
    catalogue: Catalogue
    caps: CloudSettings
    toolbox: Toolbox
    library: Library
    research: Research

    async def is_up(self, service: Service, waiter: Waiter) -> bool:
        """A fault that is no outage counts as up, so that the run meets it and reports it."""
        try:
            await self._reach(service, waiter)
        except FreeholdError as error:
            return not (isinstance(error, Outage) or is_an_outage(error))
        return True

    async def _reach(self, service: Service, waiter: Waiter) -> None:
        account = await self.library.database.read(people.get, waiter.account_id)
        match service.kind:
            case "model":
                await self._greet(service.name, account, waiter)
            case "tools" if server := self.toolbox.servers.get(service.name):
                await server.ping(account)
            case "store":
                # No file has this key. A store that says so is up.
                await self.library.stores.get(service.name, "probe", 0, 1)
            case "search":
                await self.research.ping()
            case "disk":
                require_room(self.home)

    async def _greet(self, name: str, account: people.Account, waiter: Waiter) -> None:
        """Only a reply shows that a model works. An overloaded server still lists its models."""
        model = self.catalogue.named(name, account)
        if not isinstance(endpoint := model.source, Endpoint) or not model.is_granted(account):
            return  # The run's own try starts an engine again, or is refused.
        reply = await endpoint.reply(request := endpoint.greeting(), Unheard(), None)
        model.note_health(answered=True)
        if model.price:
            bill = Bill(model, request, account, waiter.agent, waiter.job)
            with suppress(CapReached, Crowded):
                await self.library.database.write(self._charge, bill, reply)

    def _charge(self, tx: sa.Connection, bill: Bill, spent: Spent) -> None:
        bill.reserve(tx, self.caps, None)
        bill.settle(tx, spent)
