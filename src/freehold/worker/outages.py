"""Decide when a run that waits out an outage should try again, and when its owner is told.

Such a run is only rows. One process probes what the runs wait for, and a probe records nothing.
Pauses are measured on the monotonic clock, so setting the system's clock does not change them.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field

import sqlalchemy as sa

from freehold.errors import FreeholdError, Service, Unavailable
from freehold.ledger import chain
from freehold.ledger.events import Body, RunWoken
from freehold.runs import status
from freehold.runs.journal import Journal
from freehold.runs.state import OutageWait, RunState
from freehold.store.database import Database
from freehold.store.schema import now
from freehold.worker.probes import ProbePayer, Probes, is_reachable

OVERDUE_SECONDS = 15 * 60

_POLL_SECONDS = 1
_LONGEST_PROBE_PAUSE = 10
_LONGEST_PAUSE = 20
#: Each try of a run adds events. If so many fail while probes succeed, the tries become rare.
_FREQUENT_TRIES, _RARE_PAUSE = 40, 300
#: A run that was woken may soon wait again, and its outage is then still the same one.
_REMEMBERED_SECONDS = 3600

log = logging.getLogger(__name__)


@dataclass
class _Wait:
    """What is known of one deferred run. The times are monotonic."""

    #: The number of the run's latest event when this was read.
    seq: int
    waiter: ProbePayer
    #: This is None if the run is deferred for another reason.
    outage: OutageWait | None
    began: float = 0
    due: float = 0
    seen: float = 0


@dataclass
class _Watch:
    task: asyncio.Task[None] | None = None
    pause: float = 0
    next_at: float = 0
    answered_at: float = -math.inf


@dataclass
class OutageWatcher:
    database: Database
    journal: Journal
    probes: Probes
    _waits: dict[str, _Wait] = field(default_factory=dict)
    #: The key is a service and an account, since each person has their own tool credentials.
    _watches: dict[tuple[Service, str], _Watch] = field(default_factory=dict)

    async def run_forever(self) -> None:
        try:
            while True:
                await self._poll()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for watch in self._watches.values():
                if watch.task:
                    watch.task.cancel()
            self._watches.clear()

    async def _poll(self) -> None:
        for run_id, seq in (await self.database.read_inline(status.deferred)).items():
            try:
                await self._wake_if_due(run_id, seq)
            except Unavailable:
                raise
            except FreeholdError as error:  # One deleted or damaged run must not hold up the rest.
                log.debug("The deferred run %s was passed over. %s", run_id, error)
        oldest = time.monotonic() - _REMEMBERED_SECONDS
        self._waits = {run_id: wait for run_id, wait in self._waits.items() if wait.seen > oldest}

    async def _wake_if_due(self, run_id: str, seq: int) -> None:
        if (wait := self._waits.get(run_id)) is None or wait.seq != seq:
            if (wait := await self._read(run_id, wait)) is None:
                return
            self._waits[run_id] = wait
        wait.seen = time.monotonic()
        if (outage := wait.outage) is None:
            return
        is_due = wait.seen >= wait.due
        if is_due and any(self._has_answered(service, wait) for service in outage.awaited.services):
            await self.database.write(self._append, run_id, wait, RunWoken(after_probe=True))
        elif wait.seen - wait.began >= OVERDUE_SECONDS and not outage.owner_notified:
            overdue = outage.latest.model_copy(update={"is_overdue": True})
            await self.database.write(self._append, run_id, wait, overdue)

    async def _read(self, run_id: str, earlier: _Wait | None) -> _Wait | None:
        if not (events := await self.database.read(chain.read, run_id)):
            return None
        run = RunState(events)
        outage = run.outage if run.waits_for_outage else None
        wait = _Wait(run.seq, ProbePayer.of(run), outage)
        if outage is None:
            return wait
        if earlier and earlier.outage and earlier.outage.first_seq == outage.first_seq:
            wait.began = earlier.began
        else:
            # Only the system's clock can say how long it waited before this process was watching.
            wait.began = time.monotonic() - max(0, now() - outage.began_at) / 1000
        pause = min(2**outage.tries, _LONGEST_PAUSE)
        pause = pause if outage.tries < _FREQUENT_TRIES else _RARE_PAUSE
        wait.due = time.monotonic() + max(pause, outage.awaited.retry_after)
        return wait

    def _has_answered(self, service: Service, wait: _Wait) -> bool:
        """Return whether a service has answered since the run fell due. If not, probe it."""
        account_id = wait.waiter.account_id if service.kind == "tools" else ""
        watch = self._watches.setdefault((service, account_id), _Watch())
        if watch.answered_at >= wait.due:
            return True
        if watch.task is None and time.monotonic() >= watch.next_at:
            watch.task = asyncio.create_task(self._probe(watch, service, wait.waiter))
        return False

    async def _probe(self, watch: _Watch, service: Service, waiter: ProbePayer) -> None:
        try:
            if await _first_answer(lambda: is_reachable(self.probes.reach(service, waiter))):
                watch.answered_at, watch.pause = time.monotonic(), 0
            else:
                watch.pause = min(watch.pause * 2 or 1, _LONGEST_PROBE_PAUSE)
        except Exception:
            # A faulty probe must not strand the runs. They try for themselves.
            log.exception("A probe of %s met an internal error; see freehold.log.", service.name)
            watch.answered_at, watch.pause = time.monotonic(), _LONGEST_PROBE_PAUSE
        watch.task, watch.next_at = None, time.monotonic() + watch.pause

    def _append(self, tx: sa.Connection, run_id: str, wait: _Wait, body: Body) -> None:
        head, run = self.journal.lock(tx, run_id)
        if run.seq == wait.seq:
            self.journal.append(tx, head, [body])


async def _first_answer(probe: Callable[[], Coroutine[None, None, bool]]) -> bool:
    """Return the first answer to a probe. A slow probe keeps running while new ones are sent.

    Hanging up on it could abort the loading of a model. But if the server's machine was reset, that
    connection stays silent for ever, and only a new one can show that the server is back.
    """
    probes = [asyncio.create_task(probe())]
    try:
        while True:
            done, _ = await asyncio.wait(
                probes, timeout=_LONGEST_PROBE_PAUSE, return_when=asyncio.FIRST_COMPLETED
            )
            if done:
                return done.pop().result()
            for later in probes[1:]:
                later.cancel()
            probes[1:] = [asyncio.create_task(probe())]
    finally:
        for unfinished in probes:
            unfinished.cancel()
