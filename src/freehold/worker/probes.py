"""Find out cheaply whether something that a run waits for is back."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from freehold.accounts import people
from freehold.errors import FreeholdError, ModelError, Outage, Service
from freehold.ledger.events import Dialect, Spent
from freehold.models.apis.refusals import is_outage
from freehold.models.apis.stream import NullListener
from freehold.models.billing.spending import Bill, BudgetReserved
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model
from freehold.runs.state import RunState
from freehold.services import Services
from freehold.settings.models import CloudSettings
from freehold.store.database import Database
from freehold.tools.outages import require_room
from freehold.tools.toolbox import Toolbox


@dataclass(frozen=True)
class ProbePayer:
    account_id: str
    agent: str
    job: str
    #: The task's cap, where its owner has raised it.
    task_dollars: float | None = None

    @classmethod
    def of(cls, run: RunState) -> Self:
        started = run.started
        account_id = started.account or started.owner
        return cls(account_id, started.agent or "", run.job, run.routing.task_dollars)


@dataclass(frozen=True)
class Probes:
    services: Services
    toolbox: Toolbox

    async def reach(self, service: Service, waiter: ProbePayer) -> None:
        account = await self.services.database.read(people.get, waiter.account_id)
        match service.kind:
            case "model" | "responses":
                await self._reach_model(service, account, waiter)
            case "tools" if server := self.toolbox.servers.get(service.name):
                await server.ping(account)
            case "store":
                # No file has this key. A store that says so is up.
                await self.services.library.stores.get(service.name, "probe", 0, 1)
            case "search":
                await self.services.research.ping()
            case "images":
                await self.services.images.ping()
            case "disk":
                require_room(self.services.home)

    async def _reach_model(
        self, service: Service, account: people.Account, waiter: ProbePayer
    ) -> None:
        model = self.services.catalogue.named(service.name, account)
        barred = self.services.catalogue.routing_conditions().barred
        if not model.is_granted(account) or model.name in barred:
            return  # The run's own try is refused or deferred, and says why.
        if isinstance(model.source, Endpoint):
            caps = self.services.settings.cloud
            probe = ModelProbe(self.services.database, caps, account, waiter)
            await probe.ping(model, by_responses=service.kind == "responses")
        else:
            await self.services.catalogue.runtime.ping(model.name)


async def is_reachable(probe: Awaitable[object]) -> bool:
    """Return whether the probe met no outage.

    Any other fault, such as a spending cap, counts as an answer. The run then meets that fault
    itself, and reports it.
    """
    try:
        await probe
    except BudgetReserved:
        return False  # It was not sent. It may fit once the calls in flight have been settled.
    except FreeholdError as error:
        return not (isinstance(error, Outage) or is_outage(error))
    return True


@dataclass(frozen=True)
class ModelProbe:
    """Asks a model for a short reply, since an overloaded server still lists its models."""

    database: Database
    caps: CloudSettings
    account: people.Account
    waiter: ProbePayer

    async def ping(self, model: Model, *, by_responses: bool) -> None:
        endpoint = model.source
        assert isinstance(endpoint, Endpoint)
        request, waiter = endpoint.smallest_request(), self.waiter
        if by_responses:  # Some models have no other API.
            request = replace(request, dialect=Dialect(api="responses"))
        send = partial(endpoint.reply, request, NullListener(), None)
        if model.price:
            bill = Bill(model, request, self.account, waiter.agent, waiter.job)
            # A bill's own bound allows for a thousand hidden tokens, which a probe never has.
            # Charged for every probe that is cut short, that would soon use up a cap.
            likely = Spent(
                prompt_tokens=request.estimate, output_tokens=request.options["max_tokens"]
            )
            await self._send_billed(bill, send, likely)
        else:
            await send()
        model.note_health(answered=True)

    async def _send_billed(
        self, bill: Bill, send: Callable[[], Awaitable[Spent]], if_cut_short: Spent
    ) -> None:
        owed: Spent | None = None
        try:
            await self.database.write(bill.reserve, self.caps, self.waiter.task_dollars)
            owed = if_cut_short
            owed = await send()
        except ModelError as error:
            owed = None if error.was_free else owed
            raise
        finally:
            bill.abandoned = True
            close = partial(bill.settle, spent=owed) if owed else bill.release
            # A slow probe is cancelled when another is answered first.
            await asyncio.shield(self.database.write(close))
