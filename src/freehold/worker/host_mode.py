"""Keep the engines and the runs in step with the host mode, the models and the day."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from freehold.errors import NotFound, Unavailable
from freehold.ledger.events import RunWoken
from freehold.models.billing.spending import today
from freehold.models.catalogue import Catalogue
from freehold.models.scheduler import Urgency
from freehold.runs import status
from freehold.runs.journal import Journal
from freehold.services import Services

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


def conditions_of(catalogue: Catalogue) -> object:
    """Return the conditions whose change may let a deferred run go on."""
    return catalogue.revision, today()


@dataclass
class HostModeWatcher:
    services: Services
    journal: Journal
    _seen: object = None
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run_forever(self) -> None:
        while True:
            try:
                await self.poll()
            except (Unavailable, OSError) as error:
                log.warning("Deferred runs were not looked at. %s", error)
                await asyncio.sleep(10)
            await asyncio.sleep(_POLL_SECONDS)

    async def poll(self) -> None:
        async with self._lock:
            catalogue = self.services.catalogue
            seen, now = conditions_of(catalogue), catalogue.routing_conditions()
            changed = seen != self._seen
            if changed:
                self.enforce()
            await catalogue.runtime.maintain(lambda name: name not in now.barred, now.default)
            if changed:
                await self.wake_deferred()
                self._seen = seen

    async def wake_deferred(self) -> None:
        """Wake every deferred run. Each is routed afresh, and deferred again if it must be."""
        for run_id in await self.services.database.read(status.deferred):
            with suppress(NotFound):
                await self.services.database.write(self._wake, run_id)

    def enforce(self) -> None:
        """Drop the calls that the mode does not allow. Every change of the mode calls this."""
        now = self.services.catalogue.routing_conditions()
        self.services.model_scheduler.drop(
            lambda slot: (
                slot.model.name in now.barred
                or (slot.urgency is not Urgency.INTERACTIVE and not now.background)
            )
        )
        self.services.model_scheduler.review()

    def _wake(self, tx: sa.Connection, run_id: str) -> None:
        head, run = self.journal.lock(tx, run_id)
        if run.state == "waiting" and not run.calls.blocked:
            self.journal.append(tx, head, [RunWoken()])
