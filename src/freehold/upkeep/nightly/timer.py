"""Start each nightly backup when it is due, and note how it ended."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from freehold.app import App
from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.processes.child import Child
from freehold.store.backup_history import Failure, changing_history, read_history
from freehold.store.schema import now
from freehold.upkeep.leftovers import remove_leftovers
from freehold.upkeep.nightly.plan import KEY, BackupPlan, plan_in
from freehold.vault import INSTALLATION, mask_credentials

_PROCESS, _LOG = "freehold.upkeep.nightly.process", "tmp/nightly-backup.log"
# Any process can ask for a backup, and it does so through the history's file.
_POLL_SECONDS = 1
_BUSY_SECONDS = 10
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 60, 3600

log = logging.getLogger(__name__)


class BackupTimer:
    def __init__(self, app: App) -> None:
        self._app, self._home = app, app.home
        self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS
        self._plan: BackupPlan | None = None

    async def run_forever(self) -> None:
        """Make the nightly backups until cancelled. Only one process may run this."""
        history = await asyncio.to_thread(read_history, self._home)
        if history.running or history.failure:
            # Freehold stopped in the middle of one, or the restart was meant to mend a failure.
            with suppress(OSError):
                await self._update_history(running=False, requested=True)
        while True:
            try:
                await self._poll()
            except OSError as error:
                log.warning("The state of the nightly backups could not be saved. %s", error)
                await asyncio.sleep(self._next_pause())
            await asyncio.sleep(_POLL_SECONDS)

    async def _poll(self) -> None:
        try:
            plan = plan_in(self._app.settings_store)
        except FreeholdError as error:
            if time.monotonic() >= self._retry_at:
                await self._update_history(requested=False)
                await self._finish({"problem": str(error)}, night=None)
            return
        # A new plan's own request comes a moment after it, and must not make a second backup.
        is_new, self._plan = plan != self._plan, plan
        if plan is None:
            return
        history = await asyncio.to_thread(read_history, self._home)
        # A night that differs is due, even an earlier one: the clock may have been ahead.
        night = plan.night_before(now())
        is_due = night != history.night and time.monotonic() >= self._retry_at
        if history.requested or (is_due and not is_new):
            await self._update_history(requested=False, running=True)
            await self._finish(await self._back_up(), night)

    async def _back_up(self) -> Json:
        orders = {"home": str(self._home)}
        try:
            child = await Child.start(_PROCESS, orders, {}, self._home / _LOG)
        except OSError as error:
            return {"problem": f"Its process could not start: {error.strerror}."}
        try:
            report = await child.ask(None)
        finally:
            await child.stop()
            await asyncio.to_thread(remove_leftovers, self._home)
        return report or {"problem": f"Its process ended early. See {self._home / _LOG}."}

    async def _finish(self, report: Json, night: int | None) -> None:
        if report.get("busy"):
            await self._update_history(running=False, requested=True)
            await asyncio.sleep(_BUSY_SECONDS)
            return
        failure = None
        if problem := report.get("problem"):
            cause = mask_credentials(self._app.vault.mask(problem, INSTALLATION))
            failure = Failure(at=now(), cause=cause)
            log.warning("The nightly backup failed. %s", cause)
        if report.get("written"):
            self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS
        else:
            self._retry_at, night = time.monotonic() + self._next_pause(), None
        await self._update_history(running=False, failure=failure, night=night)

    def _next_pause(self) -> int:
        pause = self._retry_seconds
        self._retry_seconds = min(2 * pause, _LONGEST_RETRY_SECONDS)
        return pause

    async def _update_history(self, **changes: Any) -> None:
        store = self._app.settings_store

        def change() -> None:
            with changing_history(self._home) as history:
                for name, value in changes.items():
                    setattr(history, name, value)
                if not (store.current.backups or KEY in store.problems):  # They are off by now.
                    history.requested, history.failure = False, None

        await asyncio.to_thread(change)
