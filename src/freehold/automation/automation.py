"""The parts of this package, put together, and the loops that keep them going."""

import asyncio
import time
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.automation import tables
from freehold.automation.alarm import Alarm, Look
from freehold.automation.alerts.investigations import Investigations
from freehold.automation.alerts.service import Alerts
from freehold.automation.courier import Courier
from freehold.automation.inbox.service import Inbox
from freehold.automation.messages import Messages
from freehold.automation.notices import Notices
from freehold.automation.outbox import Outbox
from freehold.automation.reminders import Reminders
from freehold.automation.reports import Reports
from freehold.automation.schedules import service
from freehold.automation.schedules.clock import Clock
from freehold.automation.schedules.files import ScheduleFiles
from freehold.automation.schedules.service import SPENT_REMINDER, Schedules
from freehold.automation.schedules.ticker import Ticker
from freehold.automation.taps import Taps
from freehold.chats.service import Chats
from freehold.home import signing_key
from freehold.settings import Settings
from freehold.store.schema import first_id, now
from freehold.vault import Vault
from freehold.worker.stopping import Stopping

KEPT_DAYS = 30

_FILES_MS = _CLOCK_MS = 3000
#: What is old goes by the clock, which has had an hour by then to be put right after a start.
_FIRST_TIDY_SECONDS = 3600


class Automation:
    def __init__(
        self, home: Path, settings: Settings, vault: Vault, chats: Chats, stopping: Stopping
    ) -> None:
        database, journal = vault.database, chats.journal
        loop = asyncio.get_running_loop()

        def halt(run_id: str) -> None:
            asyncio.run_coroutine_threadsafe(stopping.halt(run_id), loop)

        self.outbox = Outbox(settings)
        self.inbox = Inbox(chats, self.outbox, settings.inbox)
        self.schedules = Schedules(chats, self.outbox, settings, halt, stopping.toolbox.servers)
        self.files = ScheduleFiles(home, database, self.schedules)
        self.ticker = Ticker(database, self.schedules, self.inbox, stopping)
        self.alerts = Alerts(settings.alerts)
        self.taps = Taps(signing_key(home), journal)
        self.messages = Messages(
            settings.public_url or "", self.taps, settings.runs.approval_hours, Notices(chats)
        )
        self.courier = Courier(home, settings, vault, self.outbox, self.messages)
        self._database = database
        self._investigations = Investigations(database, self.alerts, self.inbox)
        self._reminders = Reminders(database, journal, self.outbox, settings.runs)
        self._clock = Clock(database)
        self._tidy_at = time.monotonic() + _FIRST_TIDY_SECONDS
        self._looks: dict[Alarm, Look] = {
            self.schedules.alarm: self.ticker.look,
            self.alerts.alarm: self._investigations.look,
            self._reminders.alarm: self._reminders.look,
            **{a: partial(self.courier.look, line) for line, a in self.outbox.alarms.items()},
        }
        listeners = {"schedule": self.ticker.ended, "alert": self._investigations.rested}
        journal.watchers += [Reports(self.outbox, listeners).watch, self._reminders.watch]

    async def run_forever(self) -> None:
        """For one process at a time. Without it, nothing falls due and nothing is sent."""
        await asyncio.to_thread(self.files.look)  # A schedule whose file has changed must not run.
        self._clock.forget()
        looks = self._looks | {
            Alarm(): self._keep_house,
            Alarm(): self._check_clock,
            Alarm(): self._stop_orphans,
        }
        async with asyncio.TaskGroup() as loops:
            for alarm, look in looks.items():
                loops.create_task(alarm.keep(partial(self._noting_the_time, look)))

    def ring(self) -> None:
        """Another process may have stored something."""
        for alarm in self._looks:
            alarm.ring()

    async def _noting_the_time(self, look: Look) -> int | None:
        """Any loop can store a wrong time, also in a jump that is over within seconds."""
        self._clock.note()
        return await look()

    async def _check_clock(self) -> int:
        if self._clock.was_set_back:
            await self._reminders.correct_stored_times()
            await self._clock.correct_stored_times()
            self.ring()
        return now() + _CLOCK_MS

    async def _stop_orphans(self) -> None:
        """Stop the runs of schedules that were deleted without that, as by an earlier version."""
        for schedule_id in await self._database.read(service.deleted_with_runs):
            await self._database.write(self.schedules.stop_runs, schedule_id)

    async def _keep_house(self) -> int:
        await asyncio.to_thread(self.files.look)
        if time.monotonic() > self._tidy_at:
            await self._database.write(_tidy)
            self._tidy_at = time.monotonic() + 86_400
        return now() + _FILES_MS


def _tidy(tx: sa.Connection) -> None:
    outbox, alerts, cases = tables.outbox, tables.alerts, tables.investigations
    before = now() - KEPT_DAYS * 86_400_000
    old_id = first_id(before)
    tx.execute(outbox.delete().where(outbox.c.id < old_id, outbox.c.status != "pending"))
    tx.execute(alerts.delete().where(alerts.c.resolved_at < before))
    timed = tables.schedules.c
    long_spent = SPENT_REMINDER, timed.ticked_at < before, timed.file.is_(None)
    tx.execute(tables.schedules.delete().where(*long_spent))
    has_alerts = sa.exists().where(alerts.c.investigation_id == cases.c.id)
    tx.execute(cases.delete().where(cases.c.id < old_id, cases.c.state == "closed", ~has_alerts))
